"""Evaluates graph ops on small tensors whose elements are expressions over symbolic sizes.

Such a tensor is an object array of `Index`. NumPy's layout operations work on it unchanged.
"""

import operator
from collections.abc import Callable

import numpy as np

from treadle.dialects import graph
from treadle.dialects.graph.constants import get_referenced_sizes
from treadle.dialects.index import Expr, Index, Ranges, maximum, minimum
from treadle.dialects.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, Array, DType
from treadle.frontends.onnx.assumptions import Assumptions

_EXACT_IN_FLOAT32 = 2**24


class _UndecidedError(Exception):
    pass


def is_symbolic(array: Array) -> bool:
    return array.dtype == object


def fold(op: graph.GraphOp, arrays: list[Array], assumptions: Assumptions | None) -> Array | None:
    """Return `op`'s result, or None. Speculation and float folding require `assumptions`."""
    try:
        return _cast_if_concrete(_Folder(assumptions).run(op, arrays), op.spec.dtype)
    except _UndecidedError, OverflowError:
        return None


def _cast_if_concrete(array: Array, dtype: DType) -> Array:
    array = np.asarray(array, object)
    return array if any(isinstance(x, Expr) for x in array.flat) else array.astype(dtype)


def _as_indices(array: Array) -> Array:
    if is_symbolic(array):
        return array
    if array.dtype.kind not in "biu" and not all(float(x).is_integer() for x in array.flat):
        raise _UndecidedError
    return np.asarray(np.frompyfunc(int, 1, 1)(array), object)


class _Folder:
    def __init__(self, assumptions: Assumptions | None) -> None:
        self.assumptions = assumptions
        self.functions: dict[str, Callable[..., Index]] = {
            "add": operator.add,
            "sub": operator.sub,
            "mul": operator.mul,
            "neg": operator.neg,
            "min": minimum,
            "max": maximum,
            "abs": lambda a: maximum(a, -a),
            "floor": lambda a: a,
            "ceil": lambda a: a,
            "div": self.divide_exactly,
            "floor_div": self.floor_divide,
            "trunc_div": self.truncate_divide,
            "mod": lambda a, b: a % self.require_positive(b),
            "rem": lambda a, b: a - self.truncate_divide(a, b) * b,
            "ge": lambda a, b: self.is_nonnegative(a - b),
            "gt": lambda a, b: self.is_nonnegative(a - b - 1),
            "le": lambda a, b: self.is_nonnegative(b - a),
            "lt": lambda a, b: self.is_nonnegative(b - a - 1),
            "eq": lambda a, b: not self.is_nonzero(a - b),
            "ne": lambda a, b: self.is_nonzero(a - b),
            "select": lambda condition, a, b: a if condition else b,
        }

    def run(self, op: graph.GraphOp, arrays: list[Array]) -> Array:
        dtype = op.spec.dtype
        if isinstance(op, graph.SizeOp):
            return np.array(op.size.data, object)
        if get_referenced_sizes(op) or dtype not in (BOOL, INT32, INT64, FLOAT32, FLOAT64):
            raise _UndecidedError
        if isinstance(op, graph.ViewOp | graph.ConcatOp):
            return op.evaluate({}, *map(_as_indices, arrays))
        if isinstance(op, graph.GatherOp) and not any(map(is_symbolic, arrays[1:])):
            return op.evaluate({}, *arrays)
        if isinstance(op, graph.ReduceOp) and op.reducer.data in self.functions and arrays[0].size:
            combine = np.frompyfunc(self.functions[op.reducer.data], 2, 1, identity=None)
            return self.require_exact(
                np.asarray(combine.reduce(arrays[0], op.axes.data), object), dtype
            )
        if isinstance(op, graph.CastOp):
            function = self.is_nonzero if dtype == BOOL else self.functions["floor"]
        elif isinstance(op, graph.FunctionOp) and op.FUNCTION.name in self.functions:
            function = self.functions[op.FUNCTION.name]
        else:
            raise _UndecidedError
        elementwise = np.frompyfunc(
            lambda *args: Ranges().simplify(function(*args)), len(arrays), 1
        )
        return self.require_exact(np.asarray(elementwise(*map(_as_indices, arrays)), object), dtype)

    def require_exact(self, array: Array, dtype: DType) -> Array:
        """Return `array`. Floats are treated as integers only if they are exact in float32."""
        for element in array.flat if dtype.kind == "f" else ():
            if self.assumptions is None or not self.is_nonnegative(
                _EXACT_IN_FLOAT32 - maximum(element, -element)
            ):
                raise _UndecidedError
        return array

    def is_nonnegative(self, index: Index) -> bool:
        if (known := Ranges().evaluate_constraint(index)) is not None:
            return known
        return self.require_assumptions(index).speculate_nonnegative(index)

    def is_nonzero(self, index: Index) -> bool:
        if isinstance(index, int):
            return index != 0
        if not any(Ranges().proves_non_negative(side - 1) for side in (index, -index)):
            self.require_assumptions(index).assume_nonzero(index)
        return True

    def require_assumptions(self, index: Index) -> Assumptions:
        if self.assumptions is None or not self.assumptions.has_only_input_symbols(index):
            raise _UndecidedError
        return self.assumptions

    def require_positive(self, b: Index) -> Index:
        if not self.is_nonnegative(b - 1):
            raise _UndecidedError
        return Ranges().simplify(maximum(b, 1))

    def floor_divide(self, a: Index, b: Index) -> Index:
        positive = self.require_positive(b)
        return a // b if a % b == 0 else a // positive

    def truncate_divide(self, a: Index, b: Index) -> Index:
        return self.floor_divide(a, b) if self.is_nonnegative(a) else -self.floor_divide(-a, b)

    def divide_exactly(self, a: Index, b: Index) -> Index:
        if (quotient := self.floor_divide(a, b)) * b != a:
            raise _UndecidedError
        return quotient
