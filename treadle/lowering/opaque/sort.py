"""Sorts and argsorts: a tile encodes one 1-D slice as records, sorts them, and decodes them.

An argsort's records end in their index, which makes it stable. A small top-k selects its records
instead of sorting; to select the largest, the records are complemented. A single long slice is
sorted in parts sized for the threads and caches, which further kernels merge.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from xdsl.ir import SSAValue

from treadle.dialects.graph.indexing import ArgsortOp, OrderingOp
from treadle.dialects.index import Index, Ranges, ceil_div, maximum, minimum, var
from treadle.dialects.loop import LANE, LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import INT32, INT64, Spec, get_lane_count, spec_of
from treadle.lowering.opaque.keys import from_key, get_key_dtype, to_key
from treadle.lowering.opaque.lines import AxisSlices, Step, emit_vector_loop, split_tile
from treadle.lowering.opaque.merging import RecordSpan, count_merge_passes
from treadle.lowering.opaque.network import Records
from treadle.runtime.target import Target

_BLOCK_REGISTERS = 16
"""On AVX2 a few of them spill, which costs less than the latency that they hide."""
_INDEX_BITS = 32
"""The index bits of an i64 that packs a 32-bit key and its index."""
_MAX_TOP_K = 128
_MIN_PART_BYTES = 1 << 15
_CYCLES_PER_RECORD = 8
_PASSES_PER_KERNEL = 4


def plan_sort_steps(op: OrderingOp, target: Target) -> list[Step]:
    source = spec_of(op.operands[0])
    outer, length, inner = AxisSlices.along(source.shape, op.axis.data)
    may_pack = isinstance(op, ArgsortOp) and get_key_dtype(source.dtype) == INT32
    fits = (
        Ranges().evaluate_constraint(constraint := (1 << _INDEX_BITS) - length)
        if may_pack
        else False
    )
    if fits is None:
        sorters = [_Sorter(op, target, packed) for packed in (True, False)]
        return [Step(partial(_sort_lines, sorters, constraint), [op.spec])]
    sorter = _Sorter(op, target, fits)
    if outer * inner == 1 and not sorter.top_k:
        size = sorter.blocks * 2 * sorter.half * sorter.record_bytes
        threads = maximum(minimum(target.cores, size // _MIN_PART_BYTES), 1)
        cache_blocks = ceil_div(size, threads * target.l2_bytes // 4)
        split_depth = count_merge_passes(cache_blocks) if isinstance(cache_blocks, int) else 0
        if (parts := threads * 2**split_depth) != 1:
            return _PartitionedSort(
                sorter, parts, split_depth, ceil_div(sorter.blocks, parts)
            ).steps()
    return [Step(partial(_sort_lines, [sorter], 0), [op.spec])]


def _sort_lines(
    sorters: Sequence[_Sorter], constraint: Index, b: LoopBuilder, buffers: Values
) -> None:
    """Emit the kernel. Given two `sorters`, use the first where `constraint >= 0`."""
    tiles, first = [sorter.prepare(b, buffers) for sorter in sorters], sorters[0]

    def sort_line() -> None:
        if len(tiles) == 1:
            tiles[0]()
        else:
            b.branch(b.holds(constraint), *tiles)

    cycles = first.blocks * 2 * first.half * _CYCLES_PER_RECORD
    b.parallel("t0", first.lines.outer * first.lines.inner, cycles, sort_line)


class _Sorter:
    def __init__(self, op: OrderingOp, target: Target, packed: bool) -> None:
        source, self.spec = spec_of(op.operands[0]), op.spec
        self.lines, self.output_lines = (
            AxisSlices.along(x.shape, op.axis.data) for x in (source, op.spec)
        )
        self.keeps_largest = bool(op.keep and op.keep.data < 0)
        length, key = self.lines.length, get_key_dtype(source.dtype)
        self.is_argsort, self.packed = isinstance(op, ArgsortOp), packed
        self.dtypes = [INT64] if self.packed else [INT64, INT64] if self.is_argsort else [key]
        self.record_bytes = sum(dtype.itemsize for dtype in self.dtypes)
        self.is_long = not Ranges().can_prove_at_most(
            2 * length * self.record_bytes, target.l2_bytes
        )

        lanes = target.lanes(self.dtypes[-1].itemsize)
        self.half = lanes * _BLOCK_REGISTERS // 2 // len(self.dtypes)
        self.top_k = abs(op.keep.data) if op.keep else 0
        if self.top_k > _MAX_TOP_K or Ranges().can_prove_at_most(length, 8 * self.top_k):
            self.top_k = 0
        if self.top_k:
            self.half = max(1 << (self.top_k - 1).bit_length(), lanes)
        while isinstance(length, int) and self.half >= max(length, 4):
            self.half //= 2
        self.blocks = ceil_div(length, 2 * self.half)
        self.lanes = min(lanes, self.half) if self.lines.inner == 1 else 1

    def prepare(self, b: LoopBuilder, buffers: Values) -> Callable[[], Values]:
        """Allocate the scratch, and return a function that builds one tile."""
        (source, result), lines, side = buffers, self.lines, self.blocks * 2 * self.half
        scratch = [b.alloc(dtype, 2 * side + self.half) for dtype in self.dtypes]
        span = RecordSpan(b, scratch, self.half, self.blocks, side, self.is_long)

        def sort_line() -> Values:
            self.read(source, span, lines.length)
            self.write(result, span, span.select(n) if (n := self.top_k) else span.sort())
            return ()

        return sort_line

    def read(self, source: SSAValue, span: RecordSpan, count: Index) -> None:
        b, (matrix, column) = span.b, self._get_slice()

        def move(row: Index, lanes: int | None) -> None:
            position = self.lines.position(matrix, span.start + row, column)
            records = self._to_records(b, b.load(source, [position], lanes=lanes), span.start + row)
            span.store(self._complement(b, records), row)

        span.pad(count)
        emit_vector_loop(b, count, self.lanes, move)

    def write(self, result: SSAValue, span: RecordSpan, side: SSAValue) -> None:
        b, output_lines, (matrix, column) = span.b, self.output_lines, self._get_slice()

        def move(row: Index, lanes: int | None) -> None:
            records = self._complement(b, span.load(var("v0") + row, [side], lanes))
            row = output_lines.length - 1 - row if self.keeps_largest else row
            b.store(
                self._from_records(b, records), result, output_lines.position(matrix, row, column)
            )

        emit_vector_loop(b, output_lines.length, 1 if self.keeps_largest else self.lanes, move)

    def _get_slice(self) -> tuple[Index, Index]:
        return (0, 0) if self.lines.outer * self.lines.inner == 1 else split_tile(self.lines.inner)

    def _complement(self, b: LoopBuilder, records: Records) -> Records:
        return [b.apply("not", field) for field in records] if self.keeps_largest else records

    def _to_records(self, b: LoopBuilder, element: SSAValue, row: Index) -> Records:
        key, lanes = to_key(b, element, merge_zeros=self.is_argsort), get_lane_count(element)
        if not self.is_argsort:
            return [key]
        position = b.index(row + var(LANE) if lanes else row, INT64, lanes)
        if not self.packed:
            return [b.cast(key, INT64), position]
        return [b.apply("or", b.apply("shl", b.cast(key, INT64), _INDEX_BITS), position)]

    def _from_records(self, b: LoopBuilder, records: Records) -> SSAValue:
        if self.packed:
            return b.apply("and", records[0], (1 << _INDEX_BITS) - 1)
        return records[1] if self.is_argsort else from_key(b, records[0], self.spec.dtype)


@dataclass(frozen=True)
class _PartitionedSort:
    """One 1-D slice split into equal parts, whose records are stored in tensors between kernels."""

    sorter: _Sorter
    count: Index
    split_depth: int
    """How many times each thread's chunk is halved so that a part fits in L2."""
    blocks: Index

    @property
    def length(self) -> Index:
        return self.blocks * 2 * self.sorter.half

    def steps(self) -> list[Step]:
        size = 2 * self.count * self.length + self.sorter.half
        sides = Spec(INT64, (self.count,))  # The buffer side of each sorted part.
        fields = [sides, *[Spec(dtype, (size,)) for dtype in self.sorter.dtypes]]
        tied = range(len(fields))
        rounds = [*range(0, self.split_depth, _PASSES_PER_KERNEL), self.split_depth]
        return [
            Step(self._build_sort, fields),
            *[
                Step(partial(self._build_merge, *passes), fields, tied)
                for passes in pairwise(rounds)
            ],
            Step(self._build_final_merge, [self.sorter.spec, *fields], [-1, *tied]),
        ]

    def _get_span(self, b: LoopBuilder, buffers: Values, parts: Index) -> RecordSpan:
        """Return the range of `parts` consecutive parts that the current tile owns."""
        sorter, fields = self.sorter, buffers[-len(self.sorter.dtypes) :]
        start = 0 if parts == self.count else var("t0") * parts * self.length
        blocks, side = parts * self.blocks, self.count * self.length
        is_long = sorter.is_long and not (parts == 1 and self.split_depth)
        return RecordSpan(b, fields, sorter.half, blocks, side, is_long, start)

    def _merge_parts(
        self, span: RecordSpan, buffers: Values, parts: Index, passes_done: int
    ) -> SSAValue:
        b = span.b
        side = b.load(buffers[-len(span.fields) - 1], [0])
        side = b.apply("sub", b.index(span.second_side), side) if passes_done % 2 else side
        return span.merge(parts // 2**passes_done, self.blocks * 2**passes_done, side)

    def _build_sort(self, b: LoopBuilder, buffers: Values) -> None:
        part = self._get_span(b, buffers, 1)

        def sort_part() -> None:
            filled = maximum(minimum(self.sorter.lines.length - part.start, self.length), 0)
            self.sorter.read(buffers[0], part, filled)
            b.store(part.sort(), buffers[1], var("t0"))

        b.parallel("t0", self.count, self.length * _CYCLES_PER_RECORD, sort_part)

    def _build_merge(self, first_pass: int, end_pass: int, b: LoopBuilder, buffers: Values) -> None:
        span = self._get_span(b, buffers, parts := 1 << end_pass)

        def merge() -> None:
            self._merge_parts(span, buffers, parts, first_pass)

        b.parallel("t0", self.count // parts, self.length * parts, merge)

    def _build_final_merge(self, b: LoopBuilder, buffers: Values) -> None:
        whole = self._get_span(b, buffers, self.count)

        def finish() -> None:
            side = self._merge_parts(whole, buffers, self.count, self.split_depth)
            self.sorter.write(buffers[len(whole.fields) + 1], whole, side)

        b.parallel("t0", 1, whole.second_side, finish)
