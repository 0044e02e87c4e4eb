"""Scatters. A tile owns a band of columns, so it applies its updates in order with no races.

Where many updates are combined into a small tensor, as in a histogram, a tile takes a chunk of the
updates instead, and a table of its own. A second kernel combines the tables.

The error of a sequential sum grows with its length, so long float32 sums are kept in float64, and
a table of float64 sums is flushed into a second one after each block of updates.
"""

from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from treadle.dialects.graph.base import broadcast_index, broadcast_shapes
from treadle.dialects.graph.indexing import ScatterOp
from treadle.dialects.index import Index, Ranges, ceil_div, maximum, minimum, product, var
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.loop.analysis import CACHE_LINE_BYTES
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import (
    FLOAT64,
    Shape,
    Spec,
    flatten,
    get_dtype,
    get_dtype_kind,
    get_lane_count,
    spec_of,
    unflatten,
)
from treadle.lowering.opaque.lines import (
    AxisSlices,
    Step,
    combine,
    emit_loop,
    emit_parallel_bands,
    emit_vector_loop,
    make_identity,
    prefetch_next_row,
)
from treadle.runtime.target import Target

# These fix the order of additions, so they must not depend on the target's number of cores.
_MAX_TABLES = 8
_MIN_CHUNK_SIZE = 4096
_UPDATES_PER_ENTRY = 8
_MAX_TABLE_BYTES = 1 << 19
_MAX_ROW_BYTES = 1024
_LONG_SUM_TERMS = 1024
"""From this many updates per element, a float64 copy of the whole tensor costs little."""
_BLOCK_UPDATES = 1 << 14


def plan_scatter_steps(op: ScatterOp, target: Target) -> list[Step]:
    """Return the kernels of `op`. The result buffer already holds the original tensor."""
    scatter = _Scatter(op, target)
    if scatter.tables == 1 and scatter.accumulator == op.spec.dtype:
        return [Step(scatter.update_bands, [op.spec], [0])]
    if scatter.tables == 1:
        sums = Spec(scatter.accumulator, op.spec.shape)
        return [Step(scatter.accumulate_bands, [op.spec, sums], [0, -1])]
    tables = Spec(scatter.accumulator, (scatter.tables, scatter.table_stride))
    return [
        Step(scatter.fill_tables, [op.spec, tables], [0, -1]),
        Step(scatter.combine_tables, [op.spec], [0]),
    ]


class _Scatter:
    def __init__(self, op: ScatterOp, target: Target) -> None:
        self.op, self.target, self.dtype, self.size = op, target, op.spec.dtype, op.spec.size
        self.shapes = [spec_of(tensor).shape for tensor, _ in op.get_index_limits()]
        self.limits = [limit for _, limit in op.get_index_limits()]
        self.index_shape = broadcast_shapes(*self.shapes)
        self.lines = AxisSlices.along(op.spec.shape, op.axis.data, len(self.shapes))
        self.is_disjoint = bool(self.index_shape and op.apart and op.apart.data)
        self.tables = self._count_tables()
        self.is_float_sum = op.combine.data == "add" and get_dtype_kind(self.dtype) == "f"
        self.accumulator = FLOAT64 if op.accumulator_type or self._has_long_sums() else self.dtype
        self.lanes = target.lanes(self.accumulator.itemsize)
        self.block_rows = self._count_block_rows()
        # The padding prevents false sharing of a pair of cache lines.
        padding = 2 * CACHE_LINE_BYTES // self.accumulator.itemsize
        self.table_stride = self.size * (2 if self.block_rows else 1) + padding

    def _has_long_sums(self) -> bool:
        if not self.is_float_sum or self.is_disjoint:
            return False
        threshold = _LONG_SUM_TERMS * self.lines.length
        return self.tables != 1 or Ranges().can_prove_at_most(threshold, product(self.index_shape))

    def _count_block_rows(self) -> int | None:
        """Return the iterations of the first index axis between flushes; None to never flush."""
        if self.tables == 1 or not self.is_float_sum or self.dtype != FLOAT64:
            return None
        rows, step_updates = self.lines.length, product(self.index_shape[1:])
        assert isinstance(rows, int)
        updates = max(_BLOCK_UPDATES, _UPDATES_PER_ENTRY * rows)
        return max(updates // max(step_updates, 1), 1) if isinstance(step_updates, int) else None

    def _count_tables(self) -> Index:
        size, row, itemsize = self.size, self.lines.inner, self.dtype.itemsize
        if self.op.combine.data in ("set", "mul") or self.is_disjoint or self.lines.outer != 1:
            return 1
        if not (isinstance(size, int) and isinstance(row, int) and self.index_shape):
            return 1
        chunk_size = max(_MIN_CHUNK_SIZE, _UPDATES_PER_ENTRY * size)
        chunk_count = minimum(
            product(self.index_shape) * row // chunk_size, self.index_shape[0], _MAX_TABLES
        )
        # A symbolic count of updates may be small, and even one table then costs its size.
        max_bytes = _MAX_TABLE_BYTES if isinstance(chunk_count, int) else _MIN_CHUNK_SIZE * itemsize
        fits = size * itemsize <= max_bytes and row * itemsize <= _MAX_ROW_BYTES
        return maximum(chunk_count, 1) if fits else 1

    def update_bands(self, b: LoopBuilder, buffers: Values) -> None:
        index_shape, lines = self.index_shape, self.lines
        parts = index_shape[0] if self.is_disjoint else 1

        def build_band(number: Index, first: Index, width: Index) -> None:
            matrix, part = unflatten(number, (lines.outer, parts))
            update = partial(self._apply_update, b, buffers[1:], 0, matrix, first, width)
            _for_each_point(b, index_shape, (part,) if self.is_disjoint else (), update)

        rows = product(index_shape[1:] if self.is_disjoint else index_shape)
        bands = lines._replace(outer=lines.outer * parts)
        emit_parallel_bands(b, bands, self.dtype, self.target, rows, build_band)

    def accumulate_bands(self, b: LoopBuilder, buffers: Values) -> None:
        """`update_bands` on a copy of each band in the accumulator's type."""
        _, *operands, result, sums = buffers
        lines = self.lines

        def build_band(matrix: Index, first: Index, width: Index) -> None:
            def convert(source: SSAValue, destination: SSAValue) -> None:
                def move(row: Index, column: Index, lanes: int | None) -> None:
                    offset = lines.position(matrix, row, first + column)
                    value = b.reload(source, offset, lanes=lanes)
                    b.store(b.cast(value, get_dtype(destination)), destination, offset)

                emit_loop(
                    b,
                    "i0",
                    lines.length,
                    lambda i: emit_vector_loop(b, width, self.lanes, partial(move, i)),
                )

            convert(result, sums)
            update = partial(self._apply_update, b, [*operands, sums], 0, matrix, first, width)
            _for_each_point(b, self.index_shape, (), update)
            convert(sums, result)

        rows = product(self.index_shape) + 2 * lines.length
        emit_parallel_bands(b, lines, self.accumulator, self.target, rows, build_band)

    def fill_tables(self, b: LoopBuilder, buffers: Values) -> None:
        _, *operands, _, tables = buffers
        (length, *others), width = self.index_shape, self.lines.inner
        chunk_size, start = ceil_div(length, self.tables), var("t0") * self.table_stride
        first = var("t0") * chunk_size
        rows = minimum(chunk_size, length - first)

        def fill(table: Index, first: Index, rows: Index) -> None:
            def clear(offset: Index, lanes: int | None) -> None:
                value = make_identity(b, self.op.combine.data, self.accumulator, lanes)
                b.store(value, tables, table + offset)

            update = partial(self._apply_update, b, [*operands, tables], table, 0, 0, width)
            emit_vector_loop(b, self.size, self.lanes, clear)
            emit_loop(
                b, "i0", rows, lambda i: _for_each_point(b, self.index_shape, (first + i,), update)
            )

        def flush(offset: Index, lanes: int | None) -> None:
            term = b.reload(tables, start + self.size + offset, lanes=lanes)
            self._write(b, term, tables, start + offset)

        def fill_block(block_rows: int, block: Index) -> None:
            done = block * block_rows
            fill(start + self.size, first + done, minimum(block_rows, rows - done))
            emit_vector_loop(b, self.size, self.lanes, flush)

        def build_tile() -> None:
            fill(start, first, 0 if self.block_rows else rows)
            if self.block_rows:
                block_count = ceil_div(rows, self.block_rows)
                emit_loop(
                    b,
                    f"i{len(self.index_shape)}",
                    block_count,
                    partial(fill_block, self.block_rows),
                )

        b.parallel(
            "t0", self.tables, chunk_size * product(others) * (width // self.lanes + 2), build_tile
        )

    def combine_tables(self, b: LoopBuilder, buffers: Values) -> None:
        _, tables, result = buffers

        def combine_entry(offset: Index, lanes: int | None) -> None:
            def add_table(totals: Values) -> Values:
                term = b.load(tables, [var("i0") * self.table_stride + offset], lanes=lanes)
                return [combine(b, self.op.combine.data, totals[0], term)]

            initial = b.cast(b.reload(result, offset, lanes=lanes), self.accumulator)
            (total,) = b.loop("i0", self.tables, add_table, [initial])
            b.store(b.cast(total, self.dtype), result, offset)

        cycles = self.tables * self.size // self.lanes
        b.parallel(
            "t0", 1, cycles, lambda: emit_vector_loop(b, self.size, self.lanes, combine_entry)
        )

    def _apply_update(
        self,
        b: LoopBuilder,
        buffers: Values,
        start: Index,
        matrix: Index,
        first: Index,
        width: Index,
        point: Shape,
    ) -> None:
        """Apply a band of one row of updates to the tensor at `start` in the last buffer."""
        updates, *indices, result = buffers
        loaded = [
            self.op.position(b, b.load(index, [flatten(broadcast_index(point, shape), shape)]), n)
            for index, shape, n in zip(indices, self.shapes, self.limits, strict=True)
        ]
        row = flatten([var(f"v{n}") for n in range(len(loaded))], self.limits)
        update_lines = self.lines._replace(length=product(self.index_shape))
        origin = update_lines.position(matrix, flatten(point, self.index_shape), first)

        def move(column: Index, lanes: int | None) -> None:
            if lanes:
                prefetch_next_row(b, updates, origin + column, update_lines)
            position = start + self.lines.position(matrix, row, first + column)
            self._write(
                b, b.load(updates, [origin + column], lanes=lanes), result, position, loaded
            )

        emit_vector_loop(b, width, self.lanes, move)

    def _write(
        self,
        b: LoopBuilder,
        value: SSAValue,
        buffer: SSAValue,
        position: Index,
        loaded: Values = (),
    ) -> None:
        if (reducer := self.op.combine.data) != "set":
            total = b.reload(buffer, position, loaded, get_lane_count(value))
            value = combine(b, reducer, total, b.cast(value, get_dtype(buffer)))
        b.store(value, buffer, position, loaded)


def _for_each_point(
    b: LoopBuilder, shape: Shape, outer: Shape, build: Callable[[Shape], None]
) -> None:
    axis = len(outer)
    if axis == len(shape):
        build(outer)
    else:
        emit_loop(
            b, f"i{axis}", shape[axis], lambda i: _for_each_point(b, shape, (*outer, i), build)
        )
