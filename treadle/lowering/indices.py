"""Lowers scalar index expressions to `affine.apply` where possible, and `arith` elsewhere."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import NamedTuple

from xdsl.dialects import affine, arith, builtin
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap

from treadle.dialects.index import Call, Index, Ranges, product, var, variables
from treadle.dialects.index.expr import Monomial, get_factor_variables, get_terms
from treadle.dialects.index.ranges import Bounds
from treadle.dialects.types import get_dtype
from treadle.errors import InvalidProgramError
from treadle.lowering.emitter import INDEX, Emitter


class Variable(NamedTuple):
    value: SSAValue
    depth: int
    ranges: Ranges
    """The variable ranges in the block that defines it."""
    is_dimension: bool
    """Whether affine maps may use it, although it is not defined in the outermost block."""


class IndexLowering:
    """Computes each index once, in the outermost block where its variables are defined."""

    def __init__(self, e: Emitter, size: Callable[[str], SSAValue | None]) -> None:
        self.e = e
        self.ranges = Ranges()
        """The variable ranges in the innermost block. Code that closes a block must restore it."""
        self._lookup_size = size
        self._sizes_only = self.ranges
        self._variables: dict[str, Variable] = {}

    def bind(self, name: str, value: SSAValue, bounds: Bounds, *, is_dimension: bool) -> None:
        self.ranges = self.ranges.within({name: bounds})
        self._variables[name] = Variable(value, self.e.depth, self.ranges, is_dimension)

    def _find_scope(self, names: frozenset[str]) -> tuple[int, Ranges]:
        bound = [self._variables[name] for name in names if name in self._variables]
        if not bound:
            return 0, self._sizes_only
        inner = max(bound, key=lambda variable: (variable.depth, len(variable.ranges.bounds)))
        return inner.depth, inner.ranges

    def get_scope_depth(self, index: Index) -> int:
        return self._find_scope(variables(index))[0]

    def value(self, index: Index) -> SSAValue:
        if isinstance(index, int):
            return self.e.constant(index, INDEX)
        if (cached := self.e.recall(index)) is not None:
            return cached
        depth, ranges = self._find_scope(index.variables)
        with self.e.at(depth):
            if isinstance(factor := index.factor, Call):
                args = [self.value(arg) for arg in factor.args]
                value = apply_call(self.e, factor, args, ranges)
            elif factor:
                value = self._lookup_variable(factor)
            elif self.is_affine(index):
                affine_map, operands = self.affine_map([index])
                value = self.e.op(affine.ApplyOp, *operands, to=INDEX, map=affine_map)
            else:
                value = self._emit_polynomial(index)
            return self.e.cache_value(index, value)

    def _emit_polynomial(self, index: Index) -> SSAValue:
        """Split off one term at a time, so that indices that differ only in it share the rest."""
        *others, (monomial, coefficient) = get_terms(index)
        factors = [var(factor) for factor in monomial]
        if others:
            last = product(factors) * coefficient
            return self.e.op(arith.AddiOp, self.value(index - last), self.value(last))
        return multiply(self.e, [self.value(factor) for factor in factors], coefficient)

    def integer(self, index: Index) -> SSAValue:
        """Return `index` as an i64."""
        if isinstance(index, int):
            return self.e.constant(index, builtin.i64)
        with self.e.at(self.get_scope_depth(index)):
            return self.e.op(arith.IndexCastOp, self.value(index), to=builtin.i64)

    def _lookup_variable(self, name: str) -> SSAValue:
        value = self._variables[name].value if name in self._variables else self._lookup_size(name)
        if value is None:
            raise InvalidProgramError(f"no input of the program has a dimension {name}")
        return value

    def _is_symbol(self, factor: str) -> bool:
        return self._find_scope(get_factor_variables(factor))[0] == 0

    def is_affine(self, index: Index) -> bool:
        """Return whether each term of `index` is at most one affine loop variable times sizes."""
        for monomial, _ in get_terms(index):
            varying = [self._variables.get(f) for f in monomial if not self._is_symbol(f)]
            if len(varying) > 1 or not all(v and v.is_dimension for v in varying):
                return False
        return True

    def affine_map(self, indices: Sequence[Index]) -> tuple[AffineMapAttr, list[SSAValue]]:
        terms = tuple(map(get_terms, indices))
        factors = dict.fromkeys(f for result in terms for monomial, _ in result for f in monomial)
        dimensions = tuple(f for f in factors if not self._is_symbol(f))
        symbols = tuple(f for f in factors if f not in dimensions)
        operands = [self.value(var(factor)) for factor in dimensions + symbols]
        return _build_affine_map(terms, dimensions, symbols), operands


@lru_cache(maxsize=1 << 12)
def _build_affine_map(
    results: tuple[tuple[tuple[Monomial, int], ...], ...],
    dimensions: tuple[str, ...],
    symbols: tuple[str, ...],
) -> AffineMapAttr:
    def build_term(monomial: Monomial, coefficient: int) -> AffineExpr:
        parts = [AffineExpr.dimension(dimensions.index(f)) for f in monomial if f in dimensions]
        parts += [AffineExpr.symbol(symbols.index(f)) for f in monomial if f in symbols]
        if coefficient != 1 or not parts:
            parts.append(AffineExpr.constant(coefficient))
        # xDSL's `*` rejects multiplication by a symbol.
        return reduce(partial(AffineBinaryOpExpr, AffineBinaryOpKind.Mul), parts)

    add = partial(AffineBinaryOpExpr, AffineBinaryOpKind.Add)
    sums = [reduce(add, [build_term(*t) for t in terms or [((), 0)]]) for terms in results]
    return AffineMapAttr(AffineMap(len(dimensions), len(symbols), tuple(sums)))


def multiply(e: Emitter, factors: Sequence[SSAValue], coefficient: int) -> SSAValue:
    value = reduce(partial(e.op, arith.MuliOp), factors)
    return value if coefficient == 1 else e.op(arith.MuliOp, value, coefficient)


def apply_call(e: Emitter, call: Call, args: Sequence[SSAValue], ranges: Ranges) -> SSAValue:
    """Emit `call`, a `min`, `max`, `floordiv` or `mod`, on scalar or vector `args`."""
    if call.function in ("min", "max"):
        return reduce(
            partial(e.op, arith.MinSIOp if call.function == "min" else arith.MaxSIOp), args
        )
    dividend, divisor = args
    if not isinstance(call.args[1], int):
        # The divisor is zero only where the result is unused, but the division still executes.
        divisor = e.op(arith.MaxSIOp, divisor, 1)
    if ranges.proves_non_negative(call.args[0]):
        return e.op(arith.RemUIOp if call.function == "mod" else arith.DivUIOp, dividend, divisor)
    # For a negative x, floor(x / d) is ~(~x / d).
    width = 64 if dividend.type == INDEX else get_dtype(dividend).itemsize * 8
    sign = e.op(arith.ShRSIOp, dividend, width - 1)
    flipped = e.op(arith.DivUIOp, e.op(arith.XOrIOp, dividend, sign), divisor)
    quotient = e.op(arith.XOrIOp, flipped, sign)
    if call.function == "floordiv":
        return quotient
    return e.op(arith.SubiOp, dividend, e.op(arith.MuliOp, quotient, divisor))
