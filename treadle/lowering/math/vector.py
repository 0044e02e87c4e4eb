"""A vector type with Python's operators, for writing algorithms in mathematical notation.

Each operator builds one `loop` op and rounds once. Nothing is fused unless it is written `fma`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from treadle.dialects.loop import IfOp, LoopBuilder
from treadle.dialects.types import DType, get_dtype, get_lane_count

type Operand = Vector | float
type Vectors = Sequence[Vector]
type Algorithm = Callable[..., Vector | Vectors]
type Table = Mapping[int, Sequence[float]]

LONG_POLYNOMIAL = 8


class Library:
    """The functions added to a module so far: one for each algorithm and vector type."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.functions: dict[str, FuncOp] = {}

    def call(self, algorithm: Algorithm, *operands: Vector, inline: bool = True) -> Vectors:
        first = operands[0]
        name = f"treadle.{algorithm.__name__}.{first.dtype}x{get_lane_count(first.value)}"
        if name not in self.functions:
            self.functions[name] = self._define_function(name, algorithm, operands)
            if not inline:
                self.functions[name].attributes["no_inline"] = UnitAttr()
        results = self.functions[name].function_type.outputs.data
        call = CallOp(name, [x.value for x in operands], results)
        first.builder.insert(call)
        return [first.wrap(result) for result in call.results]

    def _define_function(self, name: str, algorithm: Algorithm, operands: Vectors) -> FuncOp:
        block = Block(arg_types=[x.value.type for x in operands])
        builder = LoopBuilder(block)
        outputs = algorithm(*(Vector(argument, builder, self) for argument in block.args))
        results = [x.value for x in ([outputs] if isinstance(outputs, Vector) else outputs)]
        builder.insert(ReturnOp(*results))
        signature = (block.arg_types, [result.type for result in results])
        function = FuncOp(name, signature, Region(block), "private")
        self.module.body.block.add_op(function)
        return function


def _make_operator(name: str, *, swap: bool = False) -> Callable[[Vector, Operand], Vector]:
    return lambda self, other: apply(name, other, self) if swap else apply(name, self, other)


@dataclass(frozen=True, eq=False)
class Vector:
    value: SSAValue
    builder: LoopBuilder
    library: Library

    __add__, __radd__ = _make_operator("add"), _make_operator("add", swap=True)
    __sub__, __rsub__ = _make_operator("sub"), _make_operator("sub", swap=True)
    __mul__, __rmul__ = _make_operator("mul"), _make_operator("mul", swap=True)
    __truediv__, __rtruediv__ = _make_operator("div"), _make_operator("div", swap=True)
    __and__, __or__, __xor__ = _make_operator("and"), _make_operator("or"), _make_operator("xor")
    __lshift__, __rshift__ = _make_operator("shl"), _make_operator("shr")
    __lt__, __le__ = _make_operator("lt"), _make_operator("le")
    __gt__, __ge__ = _make_operator("gt"), _make_operator("ge")
    equals, differs = _make_operator("eq"), _make_operator("ne")

    def __neg__(self) -> Vector:
        return apply("neg", self)

    def __abs__(self) -> Vector:
        return apply("abs", self)

    def __invert__(self) -> Vector:
        return apply("not", self)

    def wrap(self, value: SSAValue) -> Vector:
        return Vector(value, self.builder, self.library)

    def full(self, number: float) -> Vector:
        """Return the constant `number` with this vector's type."""
        return self.wrap(self.builder.constant(number, self.dtype, get_lane_count(self.value)))

    def cast(self, dtype: DType) -> Vector:
        return self.wrap(self.builder.cast(self.value, dtype))

    @property
    def dtype(self) -> DType:
        return get_dtype(self.value)

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def bits(self) -> Vector:
        """The same bits as unsigned integers."""
        return self.wrap(self.builder.bitcast(self.value, np.dtype(f"uint{self.width}")))

    @property
    def as_float(self) -> Vector:
        return self.wrap(self.builder.bitcast(self.value, np.dtype(f"float{self.width}")))

    @property
    def fraction_bits(self) -> int:
        return int(np.finfo(self.dtype).nmant)

    @property
    def bias(self) -> int:
        """The exponent bias, which is also the maximum exponent."""
        return int(np.finfo(self.dtype).maxexp) - 1

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, and leaves that integer in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(f"uint{self.width}"))


def apply(name: str, *operands: Operand) -> Vector:
    vector = next(x for x in operands if isinstance(x, Vector))
    values = [x.value if isinstance(x, Vector) else x for x in operands]
    return vector.wrap(vector.builder.apply(name, *values))


def fma(a: Operand, b: Operand, c: Operand) -> Vector:
    return apply("fma", a, b, c)


def sqrt(x: Vector) -> Vector:
    return apply("sqrt", x)


def rint(x: Vector) -> Vector:
    return apply("round", x)


def copysign(magnitude: Operand, sign: Vector) -> Vector:
    return apply("copysign", magnitude, sign)


def where(condition: Vector, then: Operand, otherwise: Operand) -> Vector:
    assert isinstance(then, Vector) or isinstance(otherwise, Vector), "one must give the type"
    return apply("select", condition, then, otherwise)


def clamp_below(x: Vector, low: Operand) -> Vector:
    """Propagates a NaN in `x`. Unlike NumPy's `maximum`, this is one x86 instruction."""
    return where(x < low, low, x)


def clamp_above(x: Vector, high: Operand) -> Vector:
    return where(x > high, high, x)


def clamp(x: Vector, limit: float) -> Vector:
    return clamp_above(clamp_below(x, -limit), limit)


def horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Evaluate the polynomial with `coefficients`, lowest degree first, at `x`."""
    total = x.full(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def evaluate(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's rule, but a long polynomial runs as two independent chains to reduce latency."""
    if len(coefficients) < LONG_POLYNOMIAL:
        return horner(x, coefficients)
    even, odd = (horner(x * x, coefficients[first::2]) for first in (1, 2))
    return fma(fma(odd, x, even), x, coefficients[0])


def polynomial(x: Vector, table: Table) -> Vector:
    return evaluate(x, table[x.width])


def odd_series(x: Vector, table: Table) -> Vector:
    """`x + x^3 P(x^2)`. Where `P(0)` is negative, the added zero makes it keep the sign of -0."""
    square = x * x
    return fma(fma(x, square, 0), polynomial(square, table), x)


def power_of_two(rounded: Vector) -> Vector:
    """`2^n`, given `n + bias + rounder`."""
    return (rounded.bits << rounded.fraction_bits).as_float


def two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Return the rounded sum and its exact rounding error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def fast_two_sum(large: Operand, small: Vector) -> tuple[Vector, Vector]:
    """`two_sum` in half the steps, for a first term that is the larger or zero."""
    total = large + small
    return total, (large - total) + small


def two_product(a: Vector, b: Operand) -> tuple[Vector, Vector]:
    product = a * b
    return product, fma(a, b, -product)


def apply_slow_path(mask: Vector, slow_path: Callable[[], Vectors], default: Vectors) -> Vectors:
    """Return `slow_path()` in the lanes of `mask`, run only if any is set, else `default`."""
    results = mask.builder.branch(
        mask.builder.any(mask.value),
        lambda: [where(mask, *pair).value for pair in zip(slow_path(), default, strict=True)],
        lambda: [x.value for x in default],
    )
    branch = results[0].owner
    assert isinstance(branch, IfOp)
    branch.attributes["rare"] = UnitAttr()
    return [mask.wrap(result) for result in results]


def repeat(count: int, step: Callable[..., Vectors], *state: Vector) -> Vectors:
    """Emit a loop that replaces `state` with `step(*state)` `count` times. It cannot be nested."""
    wrap = state[0].wrap
    results = state[0].builder.loop(
        "i0",
        count,
        lambda carried: [x.value for x in step(*map(wrap, carried))],
        [x.value for x in state],
    )
    return [wrap(result) for result in results]
