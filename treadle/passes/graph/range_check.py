"""Writes what interval analysis proves into the graph, where lowering can use it."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    CastOp,
    ContractionOp,
    FunctionOp,
    GatherOp,
    GraphBuilder,
    GraphOp,
    ReduceOp,
)
from treadle.dialects.graph.indexing import IndexedOp, is_in_bounds_iota
from treadle.dialects.index import Index
from treadle.dialects.locations import attach_error_location
from treadle.dialects.types import BOOL, INT32, INT64, spec_of
from treadle.errors import InvalidProgramError
from treadle.passes.graph.arithmetic import collapse_casts
from treadle.passes.graph.fold_constants import evaluate_constant
from treadle.passes.graph.intervals import Interval, Intervals, compute_size_interval
from treadle.passes.graph.rules import Rule, apply_rules, collect_graph_ops, rebuild, rule
from treadle.passes.remarks import remark

_BYTE_DTYPES = np.dtype(np.int8), np.dtype(np.uint8)
_64_BIT_DTYPES = INT64, np.dtype(np.uint64)


def _is_valid_index(op: GraphOp, index: Interval, extent: Index) -> bool:
    from_end = compute_size_interval(extent).low if isinstance(op, IndexedOp) and op.wraps else 0
    return index.is_always_below(extent) and -index.low <= from_end


def _multiplies_bytes(op: ContractionOp, intervals: Intervals) -> bool:
    if op.spec.dtype != INT32 or op.dot:
        return False
    return all(any(map(intervals[x].fits, _BYTE_DTYPES)) for x in op.operands)


def _describe_unproven_property(op: GraphOp, intervals: Intervals) -> str | None:
    """Describe the property of `op` that `intervals` cannot prove, or return None."""
    for indices, extent in op.get_indices_to_check():
        if not _is_valid_index(op, intervals[indices], extent):
            return f"indices in {intervals[indices]} may leave an axis of size {extent}"
    if isinstance(op, ContractionOp) and _multiplies_bytes(op, intervals):
        sums = intervals.partial_sums(op)
        if not sums.fits(INT32):
            return f"a sum of {op.depth} 8-bit products lies in {sums} and may overflow i32"
    return None


def make_range_rules(intervals: Intervals) -> tuple[Rule, ...]:
    def is_narrow_i64(x: SSAValue) -> bool:
        return spec_of(x).dtype == INT64 and intervals[x].fits(INT32)

    @rule(IndexedOp)
    def mark_in_bounds(op: IndexedOp, b: GraphBuilder) -> SSAValue | None:
        if op.is_proven_in_bounds or _describe_unproven_property(op, intervals):
            return None

        def normalize_index(index: SSAValue, extent: Index) -> SSAValue:
            if intervals[index].low >= 0:
                return index
            wide = b.cast(index, INT64)
            wrapped = b.apply("add", wide, b.size(extent, INT64))
            return b.apply("select", b.apply("lt", wide, 0), wrapped, wide)

        indices = [normalize_index(*pair) for pair in op.get_index_limits()]
        return rebuild(op, b, *op.operands[: op.FIRST_INDEX], *indices, in_bounds=True)

    @rule(ContractionOp)
    def mark_exact_int8(op: ContractionOp, b: GraphBuilder) -> SSAValue | None:
        if (
            op.exact_int8
            or not _multiplies_bytes(op, intervals)
            or _describe_unproven_property(op, intervals)
        ):
            return None
        return rebuild(op, b, *op.operands, exact_int8=True)

    @rule("floor_div", "mod")
    def truncate_division(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
        """Without negative operands, the processor's division needs no correction."""
        if op.spec.dtype.kind not in "iu" or any(intervals[x].low < 0 for x in op.operands):
            return None
        return b.apply("rem" if op.FUNCTION.name == "mod" else "trunc_div", *op.operands)

    @rule(FunctionOp)
    def narrow_arithmetic(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
        """Twice the lanes, and AVX2 lacks 64-bit products, extrema and conversions."""
        numbers = [x for x in (*op.operands, op.result) if spec_of(x).dtype != BOOL]
        if not numbers or not all(map(is_narrow_i64, numbers)):
            return None
        operands = [b.cast(x, INT32) if x in numbers else x for x in op.operands]
        return b.cast(rebuild(op, b, *operands), op.spec.dtype)

    @rule(GatherOp)
    def narrow_indices(op: GatherOp, b: GraphBuilder) -> SSAValue | None:
        wide = [
            x for x, n in op.get_index_limits() if is_narrow_i64(x) and not is_in_bounds_iota(x, n)
        ]
        if not wide:
            return None
        data, *indices = op.operands
        return rebuild(op, b, data, *[b.cast(x, INT32) if x in wide else x for x in indices])

    @rule(ReduceOp)
    def narrow_count(op: ReduceOp, b: GraphBuilder) -> SSAValue | None:
        """NumPy adds up bools and bytes in 64 bits, which few arrays are long enough to need."""
        cast, dtype = op.operands[0].owner, op.spec.dtype
        if op.reducer.data != "add" or dtype not in _64_BIT_DTYPES or not isinstance(cast, CastOp):
            return None
        if spec_of(cast.operands[0]).dtype in _64_BIT_DTYPES or not intervals[op.result].fits(
            INT32
        ):
            return None
        return b.cast(rebuild(op, b, b.cast(cast.operands[0], INT32)), dtype)

    narrowing = narrow_arithmetic, narrow_indices, narrow_count
    return mark_in_bounds, mark_exact_int8, truncate_division, *narrowing


@dataclass(frozen=True)
class RangeCheckPass(ModulePass):
    """Use the ranges of integer tensors to drop bounds checks and to pick cheaper arithmetic.

    It sets `in_bounds` on gathers and scatters and `exact_int8` on matmuls and convolutions,
    narrows i64 to i32, and turns `floor_div` and `mod` into `trunc_div` and `rem`. With `strict`,
    an index that may be out of bounds, or a sum of 8-bit products that may overflow, is an error.

    Before, with `treadle.ranges = {ids = [0, 99]}` and a table of 100 rows:
        %y = graph.gather %table, %ids axis = 0

    After:
        %0 = graph.cast %ids to = i32
        %y = graph.gather %table, %0 axis = 0 in_bounds = true
    """

    name = "range-check"
    strict: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        intervals = Intervals(op)
        for checked in collect_graph_ops(op):
            if message := _describe_unproven_property(checked, intervals):
                if self.strict:
                    with attach_error_location(checked):
                        raise InvalidProgramError(message)
                remark(checked, message)
        apply_rules(op, (*make_range_rules(intervals), collapse_casts, evaluate_constant))
