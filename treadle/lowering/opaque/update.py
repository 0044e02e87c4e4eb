"""Slice updates and copies. A tile moves one band of one row."""

from treadle.dialects.graph import CopyOp, UpdateSliceOp
from treadle.dialects.index import Index
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import compute_row_major_strides, flatten, get_dtype, spec_of, unflatten
from treadle.lowering.opaque.lines import AxisSlices, emit_parallel_bands, emit_vector_loop
from treadle.runtime.target import Target


def build_copy(op: CopyOp, target: Target, b: LoopBuilder, buffers: Values) -> None:
    _copy_strided(b, buffers, 0, [(op.spec.size, 1)], target)


def build_update(op: UpdateSliceOp, target: Target, b: LoopBuilder, buffers: Values) -> None:
    """Build the kernel of `op`. The result buffer already holds the original tensor."""
    axes: list[tuple[Index, Index]] = []
    strides = (
        stride * n
        for stride, n in zip(compute_row_major_strides(op.spec.shape), op.steps.data, strict=True)
    )
    for extent, stride in zip(spec_of(op.operands[1]).shape, strides, strict=True):
        if axes and axes[-1][1] == extent * stride:
            axes[-1] = axes[-1][0] * extent, stride
        elif extent != 1:
            axes.append((extent, stride))
    _copy_strided(b, buffers[1:], flatten(op.starts.data, op.spec.shape), axes or [(1, 1)], target)


def _copy_strided(
    b: LoopBuilder, buffers: Values, start: Index, axes: list[tuple[Index, Index]], target: Target
) -> None:
    """Copy a whole buffer to the view at offset `start` with the (extent, stride) pairs `axes`."""
    source, result = buffers
    extents, (*strides, step) = zip(*axes, strict=True)
    lines = AxisSlices.along(extents, len(strides), axes=0)
    lanes = target.lanes(get_dtype(source).itemsize) if step == 1 else 1

    def copy_band(row: Index, first: Index, width: Index) -> None:
        point = unflatten(row, extents[:-1])
        origin = start + sum(i * stride for i, stride in zip(point, strides, strict=True))

        def copy_vector(column: Index, count: int | None) -> None:
            value = b.load(source, [lines.position(row, 0, first + column)], lanes=count)
            b.store(value, result, origin + (first + column) * step)

        emit_vector_loop(b, width, lanes, copy_vector)

    emit_parallel_bands(b, lines, get_dtype(source), target, 1, copy_band)
