"""Identities of the ops that only move elements."""

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import (
    BroadcastOp,
    ConcatOp,
    GatherOp,
    GraphBuilder,
    GraphOp,
    PadOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
    ViewOp,
)
from treadle.dialects.index import Ranges, var
from treadle.dialects.types import spec_of
from treadle.errors import ShapeError
from treadle.passes.graph.matching import get_broadcast_constant, strip_broadcast
from treadle.passes.graph.rules import rebuild, rule


@rule(BroadcastOp, ReshapeOp, SliceOp, PadOp)
def drop_identity_view(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    """A view of the whole operand, in its own shape and order, is the operand."""
    if isinstance(op, SliceOp) and any(run[::2] != (0, 1) for run in op.runs.values()):
        return None
    return op.operands[0] if spec_of(op.operands[0]) == op.spec else None


@rule(BroadcastOp, ReshapeOp)
def merge_shape_changes(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    """reshape(reshape(x)) = reshape(x), and likewise for broadcasts"""
    inner = op.operands[0].owner
    if not isinstance(inner, type(op)):
        return None
    build = b.broadcast if isinstance(op, BroadcastOp) else b.reshape
    return build(inner.operands[0], op.spec.shape)


@rule(TransposeOp)
def merge_transposes(op: TransposeOp, b: GraphBuilder) -> SSAValue | None:
    """transpose(transpose(x, p), q) = transpose(x, p[q])"""
    inner = op.operands[0].owner
    if not isinstance(inner, TransposeOp):
        return None
    return b.transpose(inner.operands[0], [inner.axes.data[axis] for axis in op.axes.data])


@rule(TransposeOp)
def convert_transpose_to_reshape(op: TransposeOp, b: GraphBuilder) -> SSAValue | None:
    """Moving only axes of size 1 leaves the elements in order."""
    shape = spec_of(op.operands[0]).shape
    moved = [axis for axis in op.axes.data if shape[axis] != 1]
    return b.reshape(op.operands[0], op.spec.shape) if moved == sorted(moved) else None


@rule(ViewOp)
def fold_splat_view(op: ViewOp, b: GraphBuilder) -> SSAValue | None:
    """view(broadcast(scalar)) = broadcast(scalar)"""
    scalar = strip_broadcast(op.operands[0])
    if scalar is op.operands[0] or spec_of(scalar).size != 1:
        return None
    return b.broadcast(b.reshape(scalar, ()), op.spec.shape)


@rule(SliceOp)
def merge_slices(op: SliceOp, b: GraphBuilder) -> SSAValue | None:
    """x[2::2][1::3] = x[4::6]"""
    inner = op.operands[0].owner
    if not isinstance(inner, SliceOp):
        return None
    starts = inner.map_source_index(op.starts.data)
    runs = {
        axis: (starts[axis], count, step * inner.steps.data[axis])
        for axis, (_, count, step) in op.runs.items()
    }
    try:
        return b.slice(inner.operands[0], runs)
    except ShapeError:
        return None  # With symbolic sizes, the verifier may fail to prove the merged slice valid.


@rule(SliceOp)
def slice_one_part(op: SliceOp, b: GraphBuilder) -> SSAValue | None:
    """A slice of a concatenation that stays within one part is a slice of that part."""
    joined = op.operands[0].owner
    if not isinstance(joined, ConcatOp):
        return None
    axis, runs = joined.axis.data, op.runs
    start, count, step = runs[axis]
    ranges = Ranges().with_axes([("i0", count)])
    for part in joined.operands:
        extent = spec_of(part).shape[axis]
        if ranges.can_prove_in_bounds(start + step * var("i0"), extent):
            return b.slice(part, {**runs, axis: (start, count, step)})
        start -= extent
    return None


@rule(ConcatOp)
def drop_empty_parts(op: ConcatOp, b: GraphBuilder) -> SSAValue | None:
    """concat(x, []) = x"""
    parts = [x for x in op.operands if spec_of(x).shape[op.axis.data] != 0] or op.operands[:1]
    return b.concat(parts, op.axis.data) if len(parts) < max(len(op.operands), 2) else None


@rule(GatherOp)
def convert_gather_to_slice(op: GatherOp, b: GraphBuilder) -> SSAValue | None:
    """x[[1, 3, 5]] = x[1:6:2]"""
    (indices, extent), *others = op.get_index_limits()
    array = get_broadcast_constant(indices)
    if others or array is None or not array.size or not isinstance(extent, int):
        return None
    if int(array.min()) < (-extent if op.wraps else 0) or int(array.max()) >= extent:
        return None
    positions = array.ravel().astype(np.int64) % extent
    step = int(positions[1] - positions[0]) if positions.size > 1 else 1
    if np.any(np.diff(positions) != step):
        return None
    run = int(positions[0]), positions.size, step
    return b.reshape(b.slice(op.operands[0], {op.axis.data: run}), op.spec.shape)


@rule(GatherOp)
def merge_gathers(op: GatherOp, b: GraphBuilder) -> SSAValue | None:
    """x[i][:, j] = x[i[:, None], j]"""
    inner = op.operands[0].owner
    if not isinstance(inner, GatherOp) or len(inner.operands) != 2 or len(op.operands) != 2:
        return None
    (x, rows), columns = inner.operands, op.operands[1]
    if inner.wraps != op.wraps or inner.error != op.error:
        return None
    if not inner.result.has_one_use() or op.axis.data != inner.axis.data + spec_of(rows).rank:
        return None
    rows = b.reshape(rows, (*spec_of(rows).shape, *[1] * spec_of(columns).rank))
    proven = (inner.is_proven_in_bounds and op.is_proven_in_bounds) or None
    return rebuild(inner, b, x, rows, columns, in_bounds=proven)


RULES = (
    drop_identity_view,
    merge_shape_changes,
    merge_transposes,
    convert_transpose_to_reshape,
    fold_splat_view,
    merge_slices,
    slice_one_part,
    drop_empty_parts,
    convert_gather_to_slice,
    merge_gathers,
)
