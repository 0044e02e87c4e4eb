"""Bounds inference: the region of each stage that one tile of a kernel computes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.index import (
    Index,
    Ranges,
    ceil_div,
    maximum,
    minimum,
    product,
    substitute,
    var,
    variables,
)
from treadle.dialects.index.ranges import Bounds, split_min_operands
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import ReduceOp, StageOp
from treadle.dialects.loop.analysis import (
    AxisList,
    Read,
    collect_reductions,
    collect_stage_reads,
    is_blocked,
)
from treadle.dialects.types import Shape, spec_of, unflatten
from treadle.errors import InvalidProgramError

TILE = "t0"
_STOP_STEP = 64
"""A reduction that stops early does so after whole vectors."""


class Run(NamedTuple):
    """An interval of one axis."""

    start: Index
    extent: Index
    capacity: Index
    """The maximum extent over all tiles."""


type TileRegion = tuple[Run, ...]


@dataclass(frozen=True)
class Regions:
    tiles: Index
    ranges: Ranges
    stage_regions: dict[StageOp, TileRegion]
    required_regions: Mapping[SSAValue, list[list[Bounds]]]
    """For each tensor, the region that each of its loads requires in one tile."""
    stops: Mapping[ReduceOp, Index]
    """The extents, in one tile, of the reductions that may stop early."""


def infer_regions(stages: list[StageOp], results: list[StageOp]) -> Regions:
    """Tile `results` as scheduled; every other stage computes the region that is read of it."""
    counts = _count_tiles(results)
    ranges = Ranges().with_axes([(TILE, product(counts))])
    regions = _propagate_bounds(stages, results, counts, unflatten(var(TILE), counts), ranges)
    if reread := [stage for stage in results if regions.required_regions[stage.result]]:
        # With a variable for each axis of the grid, the prover knows that no tile is empty.
        grid = {f"t{axis + 1}": count for axis, count in enumerate(counts)}
        per_axis = _propagate_bounds(
            stages, results, counts, (*map(var, grid),), Ranges().with_axes(grid.items())
        )
        for stage in reread:
            _check_covered(
                stage,
                per_axis.stage_regions[stage],
                per_axis.required_regions[stage.result],
                per_axis.ranges,
            )
    return regions


def _propagate_bounds(
    stages: list[StageOp], results: list[StageOp], counts: Shape, coordinates: Shape, ranges: Ranges
) -> Regions:
    needs: dict[SSAValue, list[list[Bounds]]] = defaultdict(list)
    boxes, stops = {}, {}
    for stage in reversed(stages):
        if stage in results:
            boxes[stage] = _get_tile_region(stage, coordinates, ranges)
        elif needs[stage.result]:
            boxes[stage] = _compute_hull(stage, needs[stage.result], ranges)
        else:
            continue
        spans = (get_interval_bounds(interval) for interval in boxes[stage])
        inside = ranges.within(dict(zip(stage.names, spans, strict=True)))
        for reduction in collect_reductions(stage):
            if reduction.until:
                latest = maximum(inside.extremes(reduction.until.data, stage.names)[1], 1)
                rounded = ceil_div(ranges.simplify(latest), _STOP_STEP) * _STOP_STEP
                stops[reduction] = ranges.simplify(minimum(rounded, reduction.axes.data[0][1]))
        for read in collect_stage_reads(stage):
            needs[read.source].append(
                _get_required_region(read, inside.with_axes(get_reduced_axes(read, stops)))
            )
    return Regions(product(counts), ranges, boxes, needs, stops)


def get_reduced_axes(read: Read, stops: Mapping[ReduceOp, Index]) -> AxisList:
    """Return the axes of the reductions that enclose `read`, with their extents in one tile."""
    reductions = (domain for domain in read.domains if isinstance(domain, ReduceOp))
    return tuple((name, stops.get(op, n)) for op in reductions for name, n in op.axes.data)


def get_interval_bounds(interval: Run) -> Bounds:
    return interval.start, interval.start + interval.extent - 1


def _count_tiles(results: list[StageOp]) -> tuple[Index, ...]:
    grids = {
        tuple(
            ceil_div(dict(stage.axes.data)[axis], size) for axis, size in stage.tile_sizes.items()
        )
        for stage in results
    }
    if len(grids) > 1:
        message = "the results of a kernel must be cut into the same numbers of tiles"
        raise InvalidProgramError(message, get_op_location(results[0]))
    return grids.pop()


def _get_tile_region(stage: StageOp, coordinates: tuple[Index, ...], ranges: Ranges) -> TileRegion:
    intervals = {name: Run(0, extent, extent) for name, extent in stage.axes.data}
    for (name, size), coordinate in zip(stage.tile_sizes.items(), coordinates, strict=True):
        start = ranges.simplify(coordinate * size)
        intervals[name] = Run(
            start, ranges.simplify(minimum(size, intervals[name].extent - start)), size
        )
    return tuple(intervals.values())


def _get_required_region(read: Read, inside: Ranges) -> list[Bounds]:
    names = [name for name, _ in read.axes]
    return [
        (0, extent - 1) if _is_loaded(index, read) else inside.extremes(index, names)
        for index, extent in zip(read.index, spec_of(read.source).shape, strict=True)
    ]


def _is_loaded(index: Index, read: Read) -> bool:
    return not variables(index).isdisjoint(read.load.loaded_indices)


def _compute_hull(stage: StageOp, needs: list[list[Bounds]], ranges: Ranges) -> TileRegion:
    intervals = []
    for (name, extent), required in zip(stage.axes.data, zip(*needs, strict=True), strict=True):
        # Guarded reads may be out of the stage's bounds.
        first = ranges.simplify(maximum(minimum(*[low for low, _ in required]), 0))
        last = ranges.simplify(maximum(*[high for _, high in required]))
        if name in stage.inner_axes:
            first, last = 0, extent - 1
        elif (step := stage.get_register_tile_extent(name)) > 1 and is_blocked(stage, name):
            first = ranges.simplify(first // step) * step
        lengths = [x - first + 1 for x in (*split_min_operands(last), extent - 1)]
        length = ranges.simplify(minimum(*[x for y in lengths for x in split_min_operands(y)]))
        intervals.append(
            Run(
                first,
                ranges.simplify(maximum(length, 0)),
                _compute_capacity(length, extent, ranges),
            )
        )
    return tuple(intervals)


def _compute_capacity(length: Index, extent: Index, ranges: Ranges) -> Index:
    # Rounded divisions make lengths differ by one between tiles; `compute_upper_bound` misses it.
    candidates = [substitute(x, {TILE: 0}) + 1 for x in split_min_operands(length)]
    proven = [candidate for candidate in candidates if ranges.can_prove_at_most(length, candidate)]
    return Ranges().simplify(
        maximum(minimum(extent, ranges.compute_upper_bound(length), *proven), 0)
    )


def _check_covered(
    stage: StageOp, region: TileRegion, needs: list[list[Bounds]], ranges: Ranges
) -> None:
    for required in needs:
        for name, interval, (low, high) in zip(stage.names, region, required, strict=True):
            first, last = get_interval_bounds(interval)
            is_same = high in (last, first + maximum(interval.extent, 0) - 1)
            # An extent may itself be a minimum, which the prover would decompose too late.
            ends = {*split_min_operands(last)} - {*split_min_operands(high)}
            covered = ranges.can_prove_at_most(first, low) and (
                is_same or all(ranges.can_prove_at_most(high, end) for end in ends)
            )
            if name in stage.tile_sizes and not covered:
                raise InvalidProgramError(
                    f"a tile computes {first} to {last} of {name}, but reads {low} to {high}",
                    get_op_location(stage),
                )
