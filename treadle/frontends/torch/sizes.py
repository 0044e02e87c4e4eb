"""PyTorch's symbolic sizes, which are SymPy expressions, as index expressions.

Nothing here compares a `SymInt`, since that would add a guard to the user's program.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import add, floordiv, mod

import sympy
import torch
from torch.utils._pytree import tree_leaves

from treadle.dialects.index import Index, Ranges, maximum, minimum, product
from treadle.errors import ShapeError

Size = int | torch.SymInt
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_FUNCTIONS: dict[str, Callable[..., Index]] = {
    "Add": lambda *terms: reduce(add, terms),
    "Mul": lambda *factors: product(factors),
    "Max": maximum,
    "Min": minimum,
}
_DIVISIONS = {"FloorDiv": floordiv, "CleanDiv": floordiv, "Mod": mod, "PythonMod": mod}


def to_sympy_expr(value: object) -> sympy.Expr:
    return value.node.expr if isinstance(value, SYMBOLIC) else sympy.sympify(value)


def collect_free_symbols(example: object) -> set[sympy.Symbol]:
    """Return the symbols in the scalars, tensor sizes and strides of the pytree `example`."""
    scalars: list[object] = []
    for leaf in tree_leaves(example):
        strided = isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided
        scalars += [*leaf.shape, *leaf.stride()] if strided else [leaf]
    return {s for x in scalars if isinstance(x, SYMBOLIC) for s in to_sympy_expr(x).free_symbols}


class SizeConverter:
    """Converts sizes, given each symbol's binding: an integer or an index expression."""

    def __init__(self, bindings: Mapping[sympy.Symbol, Index]) -> None:
        self._bindings = bindings
        self._constants = {s: sympy.Integer(n) for s, n in bindings.items() if isinstance(n, int)}
        self._ranges = Ranges()
        self.used: set[sympy.Symbol] = set()

    def index(self, size: Size) -> Index:
        if isinstance(size, int):
            return size
        self.used |= to_sympy_expr(size).free_symbols
        return self._ranges.simplify(
            self._convert_term(to_sympy_expr(size).xreplace(self._constants))
        )

    def shape(self, sizes: Iterable[Size]) -> tuple[Index, ...]:
        return tuple(map(self.index, sizes))

    def _convert_term(self, term: sympy.Expr) -> Index:
        name = type(term).__name__
        if term.is_Integer:
            return int(term)
        if term in self._bindings:
            return self._bindings[term]
        if term.is_Pow and term.exp.is_Integer and term.exp > 0:
            return product([self._convert_term(term.base)] * int(term.exp))
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(self._convert_term, term.args))
        if name in _DIVISIONS:
            dividend, divisor = map(self._convert_term, term.args)
            if divisor != 0 and self._ranges.proves_non_negative(divisor):
                quotient: Index = _DIVISIONS[name](dividend, divisor)
                return quotient
        raise ShapeError(f"the size {term} is not a polynomial")
