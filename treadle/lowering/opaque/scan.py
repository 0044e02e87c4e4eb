"""Prefix scans in NumPy's sequential order, parallelized across independent 1-D slices."""

from treadle.dialects.graph.indexing import ScanOp
from treadle.dialects.index import Index, ceil_div, minimum, var
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import get_dtype
from treadle.lowering.opaque.lines import (
    AxisSlices,
    combine,
    emit_loop,
    emit_parallel_bands,
    emit_vector_loop,
    get_band_width,
    make_identity,
    prefetch_next_row,
)
from treadle.runtime.target import Target

_CHAINS = 4
"""The number of independent accumulators that hides the latency of an addition."""


def build_scan(op: ScanOp, target: Target, b: LoopBuilder, buffers: Values) -> None:
    lines = AxisSlices.along(op.spec.shape, op.axis.data)
    lanes = target.lanes(op.working(get_dtype(buffers[0])).itemsize)
    if isinstance(lines.inner, int) and 0 < lines.inner <= lanes * _CHAINS:
        _scan_in_registers(b, op, buffers, lines, lines.inner, lanes)
    else:
        _scan_row_by_row(b, op, buffers, lines, target)


def _scan_in_registers(
    b: LoopBuilder, op: ScanOp, buffers: Values, lines: AxisSlices, columns: int, lanes: int
) -> None:
    """Hold a whole row in one value, and interleave the scans of several matrices."""
    source, result = buffers
    reducer, dtype = op.reducer.data, op.working(get_dtype(source))
    width = columns if columns > 1 else None
    group_size = max(_CHAINS * lanes // max(columns, lanes), 1)
    if isinstance(lines.outer, int):
        group_size = max(min(group_size, lines.outer), 1)
    # A partial last tile repeats its final matrix.
    matrices = [minimum(var("t0") * group_size + n, lines.outer - 1) for n in range(group_size)]

    def step(totals: Values) -> Values:
        positions = [lines.position(matrix, var("i0")) for matrix in matrices]
        terms = [b.cast(b.load(source, [position], lanes=width), dtype) for position in positions]
        totals = [combine(b, reducer, *pair) for pair in zip(totals, terms, strict=True)]
        for total, position in zip(totals, positions, strict=True):
            b.store(b.cast(total, op.spec.dtype), result, position)
        return totals

    def build_tile() -> None:
        b.loop("i0", lines.length, step, [make_identity(b, reducer, dtype, width)] * group_size)

    b.parallel("t0", ceil_div(lines.outer, group_size), lines.length * _CHAINS, build_tile)


def _scan_row_by_row(
    b: LoopBuilder, op: ScanOp, buffers: Values, lines: AxisSlices, target: Target
) -> None:
    """Combine each row of a band with the totals of the preceding rows, which stay cached."""
    source, result = buffers
    dtype = op.working(get_dtype(source))
    totals = b.alloc(dtype, get_band_width(lines, dtype, target))

    def build_band(matrix: Index, first: Index, width: Index) -> None:
        def fill(row: Index, column: Index, count: int | None) -> None:
            position = lines.position(matrix, row, first + column)
            for buffer in buffers if count else ():
                prefetch_next_row(b, buffer, position, lines, write=buffer is result)
            total = b.cast(b.load(source, [position], lanes=count), dtype)
            if row != 0:
                total = combine(b, op.reducer.data, b.reload(totals, column, lanes=count), total)
            b.store(total, totals, column)
            b.store(b.cast(total, op.spec.dtype), result, position)

        def fill_row(row: Index) -> None:
            emit_vector_loop(
                b,
                width,
                target.lanes(dtype.itemsize),
                lambda column, count: fill(row, column, count),
            )

        emit_loop(b, "i0", minimum(lines.length, 1), lambda _: fill_row(0))
        emit_loop(b, "i0", lines.length - 1, lambda row: fill_row(row + 1))

    emit_parallel_bands(b, lines, dtype, target, lines.length, build_band)
