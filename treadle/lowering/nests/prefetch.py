"""Distributes prefetches of upcoming data evenly over a compute-bound loop."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from treadle.dialects.index import Index, Ranges, ceil_div, product, substitute, var, variables
from treadle.dialects.index.ranges import Bounds
from treadle.dialects.loop import LANE, DomainOp, LoopBuilder, PrefetchOp, StageOp
from treadle.dialects.loop.analysis import (
    CACHE_LINE_BYTES,
    Read,
    collect_reductions,
    find_panel_read,
)
from treadle.dialects.types import flatten, get_dtype, spec_of
from treadle.lowering.nests.memory import Buffer
from treadle.lowering.nests.regions import TILE, Regions
from treadle.lowering.nests.sweep import RegisterTile, get_loop_dimensions

_MAX_LINES_PER_STEP = 8


class _Stream(NamedTuple):
    """Consecutive elements of a buffer."""

    memory: SSAValue
    start: Index
    length: Index


@dataclass(frozen=True)
class Prefetcher:
    block: Block
    """The body of the innermost loop."""
    loops: Mapping[str, Index]
    """The trip count of each loop that the prefetches are distributed over, outermost first."""
    streams: Sequence[_Stream]

    def emit(self, b: LoopBuilder, tile: RegisterTile) -> None:
        step = flatten([tile.progress[name] for name in self.loops], [*self.loops.values()])
        for memory, start, length in self.streams:
            rate = _compute_rate(length, product(self.loops.values()))
            line = CACHE_LINE_BYTES // get_dtype(memory).itemsize
            if rate is None or rate > line * _MAX_LINES_PER_STEP:
                continue
            first = substitute(substitute(start, tile.points[0]), {LANE: 0}) + step * rate
            for offset in range(0, rate, line):
                b.emit(PrefetchOp, [memory], index=(tile.ranges.simplify(first + offset),), level=2)


@dataclass(frozen=True)
class L1Prefetcher:
    """Prefetches into L1 a few iterations ahead of the load that reads a panel."""

    block: Block
    memory: SSAValue
    address: Index
    width: int

    def emit(self, b: LoopBuilder, tile: RegisterTile) -> None:
        offsets = range(0, self.width, CACHE_LINE_BYTES // get_dtype(self.memory).itemsize)
        starts = dict.fromkeys(substitute(start, {LANE: 0}) for start in tile.at(self.address))
        if len(starts) * len(offsets) <= _MAX_LINES_PER_STEP:
            for position in (start + offset for start in starts for offset in offsets):
                b.emit(PrefetchOp, [self.memory], index=(tile.ranges.simplify(position),), level=1)


def _compute_rate(length: Index, steps: Index) -> int | None:
    """Return elements per iteration. Symbolic sizes usually cancel, so any large value works."""
    sizes = dict.fromkeys(variables(length, steps), 1 << 12)
    length, steps = substitute(length, sizes), substitute(steps, sizes)
    rate = ceil_div(length, steps) if steps else None
    return rate if isinstance(rate, int) else None


def plan_prefetches(
    stage: StageOp, regions: Regions, buffers: Mapping[SSAValue, Buffer]
) -> Iterator[Prefetcher | L1Prefetcher]:
    if stage.lead and (read := find_panel_read(stage)) and not read.load.loaded_indices:
        buffer = buffers[read.source]
        if isinstance(width := buffer.shape[-1], int):
            address = buffer.address(read.index) + stage.lead.data * width
            yield L1Prefetcher(read.domains[-1].block, buffer.memory, address, width)
    if stage.prefetch:
        yield _build_prefetcher(stage, stage.prefetch.data, regions, buffers)


def _build_prefetcher(
    stage: StageOp, kind: str, regions: Regions, buffers: Mapping[SSAValue, Buffer]
) -> Prefetcher:
    box = zip(stage.names, regions.stage_regions[stage], strict=True)
    loops = _get_trip_counts(
        stage, {name: interval.capacity for name, interval in box}, stage.loop_order
    )
    read = find_panel_read(stage) if kind == "panel" else None
    outermost = [op for op in collect_reductions(stage) if op.parent is stage.block]
    reductions = read.domains[1:] if read else outermost[:1]
    if read:
        # A symbolic number of rows may be a single step, so each step fetches the whole panel.
        static = {name for name, extent in stage.axes.data if isinstance(extent, int)}
        loops = {name: n for name, n in loops.items() if name in static - variables(*read.index)}
    for reduction in reductions:
        ranges = Ranges().with_axes(stage.axes.data)
        extents = {name: ranges.compute_upper_bound(extent) for name, extent in reduction.axes.data}
        loops |= _get_trip_counts(reduction, extents, reduction.names)
    streams = [_find_next_panel(read, buffers)] if read else [*_find_next_tile(regions, buffers)]
    return Prefetcher((stage, *reductions)[-1].block, loops, streams)


def _get_trip_counts(
    domain: DomainOp, extents: Mapping[str, Index], order: Sequence[str]
) -> dict[str, Index]:
    dimensions = get_loop_dimensions(domain, {name: (0, n) for name, n in extents.items()}, order)
    return {d.names[0]: ceil_div(d.extent, d.step) for d in dimensions}


def _find_next_panel(read: Read, buffers: Mapping[SSAValue, Buffer]) -> _Stream:
    inner = {name: extent for loop in read.domains[1:] for name, extent in loop.axes.data}
    shape, buffer = spec_of(read.source).shape, buffers[read.source]
    length = product(shape[-len(inner) - 1 :])
    start = substitute(buffer.address(read.index), dict.fromkeys(inner, 0))
    return _Stream(buffer.memory, start + length, length)


def _find_next_tile(regions: Regions, buffers: Mapping[SSAValue, Buffer]) -> Iterator[_Stream]:
    """Yield the next tile's range of each input of which a tile reads one contiguous range."""
    for tensor, needs in regions.required_regions.items():
        if isinstance(tensor.owner, Block) and needs:
            buffer = buffers[tensor]
            start = regions.ranges.simplify(buffer.address([low for low, _ in needs[0]]))
            lengths = [_get_max_length(bounds, regions.ranges) for bounds in needs[0]]
            outer_axis = [axis for axis, length in enumerate(lengths) if length != 1][:1]
            is_contiguous = all(lengths[n + 1 :] == [*buffer.shape[n + 1 :]] for n in outer_axis)
            if is_contiguous and TILE in variables(start):
                next_start = substitute(start, {TILE: var(TILE) + 1})
                yield _Stream(buffer.memory, next_start, product(lengths))


def _get_max_length(bounds: Bounds, ranges: Ranges) -> Index:
    return ranges.compute_upper_bound(ranges.simplify(bounds[1] - bounds[0] + 1))
