"""Folds adjacent ops into scans, sorts and scatters, since stages cannot be fused with them."""

import math
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    ArgsortOp,
    CastOp,
    GatherOp,
    GraphBuilder,
    ScanOp,
    ScatterOp,
    SliceOp,
    SortOp,
)
from treadle.dialects.graph.indexing import OrderingOp, is_in_bounds_iota
from treadle.dialects.index import Index, Ranges, product
from treadle.dialects.types import INT64, get_dtype_kind, spec_of
from treadle.passes.graph.rules import apply_rules, rebuild, rule


@rule(ScanOp)
def fold_scan_input_cast(op: ScanOp, b: GraphBuilder) -> SSAValue | None:
    cast = op.operands[0].owner
    if op.within or not isinstance(cast, CastOp):
        return None
    return rebuild(op, b, *cast.operands, within=cast.to.data)


@rule(CastOp)
def fold_scan_output_cast(op: CastOp, b: GraphBuilder) -> SSAValue | None:
    scan = op.operands[0].owner
    if not isinstance(scan, ScanOp) or scan.to or not scan.result.has_one_use():
        return None
    return rebuild(scan, b, *scan.operands, to=op.to.data)


@rule(SliceOp)
def form_top_k(op: SliceOp, b: GraphBuilder) -> SSAValue | None:
    """sort(x)[:5] needs only the five least elements, and sort(x)[-5:] the five greatest."""
    sort = op.operands[0].owner
    if not isinstance(sort, OrderingOp) or sort.keep or not sort.result.has_one_use():
        return None
    axis, runs = sort.axis.data, op.runs
    (start, count, step), length = runs[axis], sort.spec.shape[axis]
    ends = start, start + (count - 1) * step
    low, high = ends if step > 0 else ends[::-1]
    counts = _find_top_k_count(high + 1, length), -_find_top_k_count(length - low, length)
    if (keep := min(filter(None, counts), key=abs, default=None)) is None:
        return None
    runs[axis] = start - low * (keep < 0), count, step
    return b.slice(rebuild(sort, b, *sort.operands, keep=keep), runs)


def _find_top_k_count(required_length: Index, length: Index) -> int:
    """Return the k for which top-k keeps `required_length` elements (5 for `min(5, n)`), or 0."""
    ranges = Ranges()
    bound = ranges.interval(required_length)[1]
    if not 1 <= bound < math.inf or ranges.can_prove_at_most(length, max_count := int(bound)):
        return 0
    return (
        max_count
        if OrderingOp.compute_top_k_length(max_count, length) == ranges.simplify(required_length)
        else 0
    )


@rule(OrderingOp)
def reduce_top_one(op: OrderingOp, b: GraphBuilder) -> SSAValue | None:
    """The last element of a sorted slice is its maximum, and the first its non-NaN minimum."""
    x, axis = op.operands[0], op.axis.data
    dtype, shape = spec_of(x)
    if op.spec.shape[axis] != 1:
        return None
    is_first = bool(op.keep and op.keep.data > 0)
    end = partial(b.reduce, "min" if is_first else "max", axes=[axis], keepdims=True)
    if get_dtype_kind(dtype) == "f" and is_first:
        is_number = b.apply("eq", x, x)
        least = end(b.apply("select", is_number, x, math.inf))
        has_number = b.reduce("max", is_number, [axis], keepdims=True)
        best = b.apply("select", has_number, least, math.nan)
    else:
        best = end(x)
    if isinstance(op, SortOp):
        return best
    both_nan = b.apply("and", b.apply("ne", x, x), b.apply("ne", best, best))
    found = b.apply("or", b.apply("eq", x, best), both_nan)
    neutral_index = b.size(shape[axis] if is_first else 0, INT64)
    return end(b.apply("select", found, b.positions(shape, axis), neutral_index))


@rule(SortOp)
def ignore_reversal(op: SortOp, b: GraphBuilder) -> SSAValue | None:
    view, axis = op.operands[0].owner, op.axis.data
    if not isinstance(view, SliceOp) or view.runs[axis][2] != -1:
        return None
    source = view.operands[0]
    sizes = enumerate(spec_of(source).shape)
    runs = {n: (size - 1, size, -1) if n == axis else (0, size, 1) for n, size in sizes}
    return rebuild(op, b, source) if view.runs == runs else None


@rule(SortOp)
def reuse_argsort(op: SortOp, b: GraphBuilder) -> SSAValue | None:
    """sort(x) = x[argsort(x)], where that has been computed anyway."""
    x, axis = op.operands[0], op.axis.data
    for order in (use.operation for use in x.uses):
        is_matching = isinstance(order, ArgsortOp) and order.properties == op.properties
        if is_matching and order.parent is op.parent and order.is_before_in_block(op):
            indices = [b.positions(spec_of(x).shape, n) for n in range(op.spec.rank)]
            indices[axis] = order.results[0]
            return b.emit(GatherOp, x, *indices, axis=0, in_bounds=True)
    return None


@rule(ScatterOp)
def mark_disjoint_rows(op: ScatterOp, b: GraphBuilder) -> SSAValue | None:
    """In x[arange(n)[:, None], j] = y, the rows of y update disjoint rows of x."""
    shapes = [spec_of(index).shape for index, _ in op.get_index_limits()]
    rows, *inner = shapes[0] or (1,)
    is_first_axis = len(shapes[0]) == max(map(len, shapes)) and product(inner) == 1
    if (
        op.apart
        or rows == 1
        or not is_first_axis
        or not is_in_bounds_iota(*op.get_index_limits()[0])
    ):
        return None
    return rebuild(op, b, *op.operands, apart=True)


@dataclass(frozen=True)
class FuseOpaquePass(ModulePass):
    """Let a scan do the casts around it, and a sort find only the end of it that is used.

    A sort that keeps one element becomes reductions. The pass also marks the scatters whose rows
    can run in parallel.

    Before:
        %s = graph.sort %x axis = 0 : tensor<1000xf32>
        %y = graph.slice %s starts = [995] steps = [1] shape = [5]

    After:
        %y = graph.sort %x axis = 0 keep = -5 : tensor<5xf32>
    """

    name = "fuse-opaque"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(
            op, (fold_scan_input_cast, fold_scan_output_cast, form_top_k, mark_disjoint_rows)
        )
        apply_rules(op, (reuse_argsort,))
        apply_rules(op, (ignore_reversal, reduce_top_one))
