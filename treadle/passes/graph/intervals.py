"""Interval analysis: the least and greatest value that each integer or bool tensor can hold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from treadle.dialects import graph
from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.index import Index, Ranges, product
from treadle.dialects.program import get_input_names, get_input_ranges, get_module_functions
from treadle.dialects.types import BOOL, INT64, DType, get_dtype_kind, spec_of
from treadle.passes.graph.rules import collect_graph_ops


@dataclass(frozen=True)
class Interval:
    """Both bounds are inclusive. Any interval is valid for an empty tensor."""

    low: int
    high: int
    below: Index | None = None
    """A size that every value is also less than."""

    @staticmethod
    def around(values: Iterable[int]) -> Interval:
        ordered = sorted(values)
        return Interval(ordered[0], ordered[-1])

    @property
    def ends(self) -> tuple[int, int]:
        return self.low, self.high

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def fits(self, dtype: DType) -> bool:
        whole = get_dtype_interval(dtype)
        return whole.low <= self.low and self.high <= whole.high

    def is_always_below(self, extent: Index) -> bool:
        bounds = [self.high + 1] if self.below is None else [self.high + 1, self.below]
        return any(Ranges().can_prove_at_most(bound, extent) for bound in bounds)

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __mul__(self, other: Interval) -> Interval:
        return Interval.around(a * b for a in self.ends for b in other.ends)

    def __str__(self) -> str:
        return f"[{self.low}, {self.high}]"


@cache
def get_dtype_interval(dtype: DType) -> Interval:
    if dtype == BOOL:
        return Interval(0, 1)
    return Interval(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def compute_size_interval(size: Index) -> Interval:
    low, high = Ranges().interval(size)
    return Interval(
        int(max(low, get_dtype_interval(INT64).low)), int(min(high, get_dtype_interval(INT64).high))
    )


def _union(*parts: Interval) -> Interval:
    return Interval.around(end for part in parts for end in part.ends)


def _bound_indices(extent: Index) -> Interval:
    return Interval(0, max(compute_size_interval(extent).high - 1, 0), extent)


def _bound_quotient(a: Interval, b: Interval) -> Interval:
    """Bound `a / b` under either rounding mode. Division by zero gives zero."""
    if b.low <= 0:
        return Interval(0 if min(a.low, b.low) >= 0 else -a.magnitude, a.magnitude)
    floors = [x // y for x in a.ends for y in b.ends]
    return Interval(min(floors), max(floors) + (a.low < 0))


def _bound_mod(a: Interval, b: Interval) -> Interval:
    """Bound `a mod b`, which has the sign of the divisor."""
    high = max(b.high - 1, 0)
    return Interval(min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high)


def _bound_rem(a: Interval, b: Interval) -> Interval:
    """Bound `a rem b`, which has the sign of the dividend."""
    limit = max(b.magnitude - 1, 0)
    return Interval(max(min(a.low, 0), -limit), min(max(a.high, 0), limit))


def _bound_and(a: Interval, b: Interval) -> Interval | None:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return Interval(0, min(masks)) if masks else None


def _bound_or(a: Interval, b: Interval) -> Interval | None:
    ones = (1 << max(a.high, b.high).bit_length()) - 1
    return Interval(0, ones) if min(a.low, b.low) >= 0 else None


def _make_shift_transfer(
    shift: Callable[[int, int], int],
) -> Callable[[Interval, Interval], Interval | None]:
    def bound_shift(a: Interval, by: Interval) -> Interval | None:
        if by.low < 0 or by.high >= 64:
            return None
        return Interval.around(shift(x, n) for x in a.ends for n in by.ends)

    return bound_shift


_TRANSFER_FUNCTIONS: dict[str, Callable[..., Interval | None]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a + -b,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "abs": lambda a: Interval(max(a.low, -a.high, 0), a.magnitude),
    "sign": lambda a: Interval(max(min(a.low, 1), -1), max(min(a.high, 1), -1)),
    "max": lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
    "min": lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high), a.below or b.below),
    "floor_div": _bound_quotient,
    "trunc_div": _bound_quotient,
    "mod": _bound_mod,
    "rem": _bound_rem,
    "and": _bound_and,
    "or": _bound_or,
    "xor": _bound_or,
    "shl": _make_shift_transfer(int.__lshift__),
    "shr": _make_shift_transfer(int.__rshift__),
    "select": lambda _, a, b: _union(a, b),
}
"""Transfer functions over unbounded integers. Other functions have the full range of their type."""


def _bound_reduction(reducer: str, x: Interval, count: Interval, dtype: DType) -> Interval | None:
    if reducer in ("add", "mul"):
        return x * count if reducer == "add" else None
    start = int(get_reducer_identity(reducer, dtype))
    return x if count.low > 0 else _union(x, Interval(start, start))


class Intervals(dict[SSAValue, Interval]):
    """Seeded by element types, constants and declared input ranges. Floats have no interval."""

    def __init__(self, module: ModuleOp) -> None:
        super().__init__()
        for function in get_module_functions(module).values():
            for name, ends in get_input_ranges(function).items():
                self[function.args[get_input_names(function).index(name)]] = Interval(*ends)
        # In this order, no lookup has to recurse.
        for op in collect_graph_ops(module):
            if get_dtype_kind(op.spec.dtype) != "f":
                self.__missing__(op.result)

    def __missing__(self, value: SSAValue) -> Interval:
        dtype, op = spec_of(value).dtype, value.owner
        exact = self._bound_without_overflow(op) if isinstance(op, graph.GraphOp) else None
        self[value] = exact if exact and exact.fits(dtype) else get_dtype_interval(dtype)
        return self[value]

    def partial_sums(self, op: graph.ContractionOp) -> Interval:
        """Bound every partial sum of `op`, in any order, assuming no overflow."""
        left, right = op.operands
        return self[left] * self[right] * Interval(0, compute_size_interval(op.depth).high)

    def _bound_without_overflow(self, op: graph.GraphOp) -> Interval | None:
        """The result's interval if integers did not wrap; None if nothing is known."""
        match op:
            case graph.ConstantOp(array=array):
                return Interval(int(array.min()), int(array.max())) if array.size else None
            case graph.IotaOp():
                return _bound_indices(op.size.data)
            case graph.SizeOp():
                return compute_size_interval(op.size.data)
            case graph.ArgsortOp() | graph.ArgReduceOp():
                return _bound_indices(spec_of(op.operands[0]).shape[op.axis.data])
        if any(get_dtype_kind(spec_of(x).dtype) == "f" for x in op.operands):
            return None
        first, dtype = self[op.operands[0]], op.spec.dtype
        match op:
            case graph.FunctionOp() if transfer := _TRANSFER_FUNCTIONS.get(op.FUNCTION.name):
                return transfer(*[self[x] for x in op.operands])
            case graph.CastOp() | graph.ViewOp() | graph.GatherOp() | graph.SortOp():
                return first
            case graph.ConcatOp() | graph.PadOp():
                return _union(*[self[x] for x in op.operands])
            case graph.ScatterOp() if op.combine.data in ("set", "max", "min"):
                return _union(first, self[op.operands[1]])
            case graph.ContractionOp(dot=None):
                return self.partial_sums(op)
            case graph.ReduceOp():
                count = product(spec_of(op.operands[0]).shape[axis] for axis in op.axes.data)
                return _bound_reduction(op.reducer.data, first, compute_size_interval(count), dtype)
            case graph.ReduceWindowOp():
                count = product(op.window.data)
                return _bound_reduction(op.reducer.data, first, compute_size_interval(count), dtype)
            case graph.ScanOp(within=None, to=None):
                longest = max(compute_size_interval(op.spec.shape[op.axis.data]).high, 1)
                return _bound_reduction(op.reducer.data, first, Interval(1, longest), dtype)
        return None
