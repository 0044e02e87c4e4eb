"""Merge sort of records in memory, by vector networks.

A network sorts each block in registers. Then passes merge adjacent runs, half a block per
iteration, alternating between the two sides of a double buffer.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.index import Index, minimum, var
from treadle.dialects.loop import LoopBuilder, PrefetchOp
from treadle.dialects.loop.analysis import CACHE_LINE_BYTES
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import get_dtype
from treadle.lowering.opaque.lines import emit_loop
from treadle.lowering.opaque.network import Records, merge_blocks, precedes, sort_block

_MAX_PASSES = 44
"""Enough for any slice that fits in a 48-bit address space."""
_PREFETCH_DISTANCE = 3


def count_merge_passes(runs: int) -> int:
    return max(runs - 1, 0).bit_length()


@dataclass(frozen=True)
class RecordSpan:
    """A range of whole blocks of records. Methods return the offset of the side with the result."""

    b: LoopBuilder
    fields: Values
    half: int
    """The record count of half a block. A merge reads that far beyond the end of its side."""
    blocks: Index
    second_side: Index
    is_long: bool
    start: Index = 0

    def load(self, position: Index, offsets: Values, lanes: int | None) -> Records:
        return [self.b.reload(x, self.start + position, offsets, lanes) for x in self.fields]

    def store(self, records: Records, position: Index, offsets: Values = ()) -> None:
        for value, field in zip(records, self.fields, strict=True):
            self.b.store(value, field, self.start + position, offsets)

    def pad(self, filled: Index) -> None:
        """Set the blocks that `filled` records will not fill to the maximum record."""
        size = 2 * self.half
        max_record, full_blocks = self._make_max_record(size), filled // size
        emit_loop(
            self.b,
            "i0",
            self.blocks - full_blocks,
            lambda n: self.store(max_record, (full_blocks + n) * size),
        )

    def _make_max_record(self, lanes: int) -> Records:
        dtypes = map(get_dtype, self.fields)
        return [self.b.constant(np.iinfo(dtype).max, dtype, lanes) for dtype in dtypes]

    def select(self, count: int) -> SSAValue:
        """Put the `count` smallest records first, in order. They must fit in half a block.

        The per-lane minima give an upper bound on their keys, so most iterations skip the sort.
        """
        b, max_record = self.b, self._make_max_record(self.half)

        def fold_blocks(step: Callable[[Records, Records], Records], initial: Records) -> Records:
            def body(carried: Records) -> Records:
                return step(carried, self.load(var("i0") * self.half, (), self.half))

            return b.loop("i0", self.blocks * 2, body, initial)

        minima = fold_blocks(
            lambda carried, new: [b.apply("min", *carried, new[0])], max_record[:1]
        )
        limit = b.extract(sort_block(b, minima, max_record[:1])[0][0], count - 1)

        def keep_smallest(carried: Records, new: Records) -> Records:
            has_candidate = b.any(b.apply("le", new[0], limit))
            return b.branch(has_candidate, lambda: sort_block(b, carried, new)[0], lambda: carried)

        self.store(fold_blocks(keep_smallest, max_record), 0)
        return b.index(0)

    def sort(self) -> SSAValue:
        emit_loop(self.b, "i0", self.blocks, self._sort_block)
        return self.merge(self.blocks, 1, self.b.index(0))

    def _sort_block(self, block: Index) -> None:
        starts = [block * 2 * self.half, (block * 2 + 1) * self.half]
        halves = sort_block(self.b, *[self.load(start, (), self.half) for start in starts])
        for records, start in zip(halves, starts, strict=True):
            self.store(records, start)

    def merge(self, runs: Index, run_blocks: Index, first_side: SSAValue) -> SSAValue:
        """Merge `runs` sorted runs of `run_blocks` blocks each into one."""
        b = self.b
        passes = (
            count_merge_passes(runs) if isinstance(runs, int) else minimum(runs - 1, _MAX_PASSES)
        )
        if passes == 0:
            return first_side

        def run_pass(state: Values) -> Values:
            side, run = state
            unfinished = b.apply("lt", run, b.index(self.blocks * 2 * self.half))
            return b.branch(unfinished, lambda: self._merge_pass(side, run), lambda: state)

        initial = [first_side, b.index(run_blocks * 2 * self.half)]
        return b.loop("i0", passes, run_pass, initial)[0]

    def _merge_pass(self, side: SSAValue, run: SSAValue) -> Values:
        """Merge each pair of runs into the other side. Every iteration writes half a block.

        An iteration merges the largest records so far with the next of the run with the smaller
        head. When both runs are exhausted, it writes those records and starts the next pair.
        """
        b, half = self.b, self.half
        other = b.apply("sub", b.index(self.second_side), side)
        end = b.apply("add", side, b.index(self.blocks * 2 * half))
        output = var("v0") + var("i1") * half

        def start_pair(start: SSAValue) -> Values:
            middle = b.apply("min", b.apply("add", start, run), end)
            stop = b.apply("min", b.apply("add", middle, run), end)
            carried = self.load(var("v0"), [start], half)
            return [b.apply("add", start, half), middle, middle, stop, *carried]

        def step(state: Values) -> Values:
            left, left_end, right, right_end, *carried = state
            has_left, has_right = b.apply("lt", left, left_end), b.apply("lt", right, right_end)

            def merge() -> Values:
                heads = [self.load(var("v0"), [cursor], None) for cursor in (left, right)]
                left_first = b.apply("or", precedes(b, *heads), b.apply("not", has_right))
                takes_left = b.apply("and", has_left, left_first)
                cursor = b.apply("select", takes_left, left, right)
                moved = b.apply("select", takes_left, b.index(half), 0)
                lower, upper = merge_blocks(b, carried, self.load(var("v0"), [cursor], half))
                self.store(lower, output, [other])
                self._prefetch(var("v0"), cursor)
                self._prefetch(output, other)
                next_right = b.apply("sub", b.apply("add", right, half), moved)
                return [b.apply("add", left, moved), left_end, next_right, right_end, *upper]

            def finish() -> Values:
                self.store(carried, output, [other])
                return start_pair(right_end)

            return b.branch(b.apply("or", has_left, has_right), merge, finish)

        b.loop("i1", self.blocks * 2, step, start_pair(side))
        return [other, b.apply("add", run, run)]

    def _prefetch(self, position: Index, offset: SSAValue) -> None:
        """Which run is read next depends on data, so the hardware prefetcher cannot predict it."""
        if self.is_long:
            for field in self.fields:
                for n in range(0, self.half, CACHE_LINE_BYTES // get_dtype(field).itemsize):
                    ahead = self.start + position + _PREFETCH_DISTANCE * self.half + n
                    self.b.emit(PrefetchOp, [field, offset], index=(ahead,), level=1)
