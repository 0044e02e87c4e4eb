"""The symbolic dimensions of a graph: their bounds, hints and how to compute their values."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node, Proxy
from torch.utils._sympy.functions import FloorDiv, Mod, PythonMod
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.reference import PythonReferenceAnalysis

from treadle.frontends.torch.sizes import SYMBOLIC, to_sympy_expr
from treadle.frontends.torch.tensors import get_example_value


@dataclass(frozen=True)
class Symbol:
    """Its value is `(n - offset) // scale`, where `n` is read from the input `source`."""

    source: Node
    method: str | None
    """`size` or `stride`, or None if `source` is itself the scalar."""
    axis: int
    scale: int
    offset: int
    hint: int
    least: float


Symbols = Mapping[sympy.Symbol, Symbol]


def _list_layout_scalars(value: object) -> Iterator[tuple[str | None, int, object]]:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        yield from (("size", axis, size) for axis, size in enumerate(value.shape))
        yield from (("stride", axis, stride) for axis, stride in enumerate(value.stride()))
    elif isinstance(value, SYMBOLIC):
        yield None, 0, value


def find_symbols(graph: Graph) -> Symbols:
    """Return the symbols that the inputs determine. All others are data-dependent."""
    found: dict[sympy.Symbol, Symbol] = {}
    for node in graph.find_nodes(op="placeholder"):
        for method, axis, scalar in _list_layout_scalars(get_example_value(node)):
            if not isinstance(scalar, torch.SymInt) or (shape_env := scalar.node.shape_env) is None:
                continue
            offset, term = to_sympy_expr(scalar).as_coeff_Add()
            scale, symbol = term.as_coeff_Mul()
            if symbol in shape_env.backed_var_to_val and scale.is_Integer and symbol not in found:
                hint, minimum = (
                    shape_env.backed_var_to_val[symbol],
                    shape_env.var_to_range[symbol].lower,
                )
                numbers = int(scale), int(offset), int(hint)
                found[symbol] = Symbol(node, method, axis, *numbers, float(minimum))
    return found


def trace_sympy_expr(term: sympy.Expr, known: dict[sympy.Expr, Any]) -> Any:
    """Evaluate `term` as a number, or as a proxy computed from the values of `known` symbols."""
    if all(isinstance(x, FloorDiv | Mod | PythonMod) for x in term.atoms(sympy.Function)):
        return sympy_interp(PythonReferenceAnalysis, known, term)
    # `sympy_interp` cannot trace `/`, `int` or most of `math`, so print source code, as guards do.
    symbols = sorted(term.free_symbols, key=str)
    source = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(term)}"
    names = {"__name__": __name__, "math": math, "torch": torch}
    function: Callable[..., object] = eval(source, names)
    function.__name__ = "scalar"  # FX cannot name a lambda that has no source file.
    arguments: list[Proxy] = [known[symbol] for symbol in symbols]
    if not arguments:
        return function()
    return arguments[0].tracer.create_proxy("call_function", function, tuple(arguments), {})
