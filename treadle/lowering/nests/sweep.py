"""Emits loops that visit a region one register tile at a time, including the remainders."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.index import Index, Ranges, ceil_div, minimum, product, substitute, var
from treadle.dialects.index.ranges import split_min_operands
from treadle.dialects.loop import LANE, DomainOp, LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import Shape, unflatten

_MIN_OVERLAP_STEPS = 4
"""From this trip count on, an overlapping last iteration costs less than remainder code."""
_SUM_FAN_IN = 64
_MIN_OUTER_BLOCK_LIMIT = 1 << 16
"""Short blocks get another level, so that the outermost sum stays short."""


@dataclass(frozen=True)
class RegisterTile:
    """The elements that are computed together: each point is one scalar or one vector."""

    points: tuple[Mapping[str, Index], ...]
    ranges: Ranges
    lanes: int | None = None
    mask: SSAValue | None = None
    """The lanes that exist and pass every guard."""
    may_be_empty: bool = False
    """Whether the mask can be all false, which makes even a scalar load unsafe."""
    progress: Mapping[str, Index] = field(default_factory=dict)
    """The iteration number of each enclosing loop, keyed by its first axis."""

    def at(self, index: Index) -> list[Index]:
        return [self.ranges.simplify(substitute(index, point)) for point in self.points]


@dataclass(frozen=True)
class Dimension:
    """One loop: over one axis, or over several that are flattened into one."""

    names: tuple[str, ...]
    starts: Shape
    extents: Shape
    step: int
    is_vector: bool
    may_overlap: bool = False
    """Whether a step may start anywhere, and may repeat elements."""
    is_guarded: bool = False
    """Whether its body has masks, which LLVM scalarizes in a vector of an odd length."""
    short_step: int = 1
    """The step for a remainder of unknown length, which is padded with the last element."""

    @property
    def extent(self) -> Index:
        return product(self.extents)

    def coordinates(self, position: Index) -> dict[str, Index]:
        offsets = unflatten(position, self.extents)
        return {n: s + x for n, s, x in zip(self.names, self.starts, offsets, strict=True)}


def get_loop_dimensions(
    domain: DomainOp, intervals: Mapping[str, tuple[Index, Index]], order: Sequence[str]
) -> list[Dimension]:
    """Return the loops of `domain`, given the start and extent of each axis in `intervals`."""
    shared = {group[0]: group for group in domain.flattened_axis_groups}
    groups = [shared.get(name, (name,)) for name in order if name not in domain.inner_axes]
    return [
        Dimension(
            names,
            tuple(intervals[name][0] for name in names),
            tuple(intervals[name][1] for name in names),
            domain.get_register_tile_extent(names[0]),
            names == domain.vector_axes,
        )
        for names in groups
    ]


class _Segment(NamedTuple):
    """Steps of `width` elements. Step `n` starts at `min(start + n * width, latest)`."""

    start: Index
    steps: Index
    width: int
    masked: bool = False
    max_start: Index | None = None
    at_most_once: bool = False
    clamped: bool = False


def _split_segments(dimension: Dimension, ranges: Ranges) -> list[_Segment]:
    extent, step = ranges.simplify(dimension.extent), dimension.step
    if step == 1:
        return [_Segment(0, extent, 1)]
    full, remainder = ranges.simplify(extent // step), ranges.simplify(extent % step)
    main = _Segment(0, full, step)
    ragged = {
        x: rest for x in split_min_operands(extent) if (rest := ranges.simplify(x % step)) != 0
    }
    if not ragged:
        return [main]
    (length, width), *others = ragged.items()
    exact = isinstance(width, int) and not others
    min_steps = _MIN_OVERLAP_STEPS if exact and not dimension.is_guarded else 1
    if dimension.may_overlap and ranges.can_prove_at_most(step * min_steps, extent):
        return [_Segment(0, ceil_div(extent, step), step, max_start=extent - step)]
    if exact and isinstance(width, int):
        return [main, _Segment(length - width, remainder // width, width, at_most_once=True)]
    if dimension.is_vector:
        return [
            main,
            _Segment(full * step, minimum(remainder, 1), step, masked=True, at_most_once=True),
        ]
    short = dimension.short_step
    return [main, _Segment(full * step, ceil_div(remainder, short), short, clamped=short > 1)]


type Visit = Callable[[RegisterTile, Values], Values]
type Step = Callable[[Index, Ranges, Values], Values]


@dataclass(frozen=True)
class TiledLoopEmitter:
    """Builds the loops, threading `carried` values through every visit."""

    b: LoopBuilder
    visit: Visit
    block_steps: int | None = None
    """Splits long loops into nested blocks of this many iterations, each with a partial sum."""
    is_undecided: Callable[[Values], SSAValue] | None = None
    """If given, blocks pass the carried values on instead, and are skipped once this is false."""

    def run(self, dimensions: Sequence[Dimension], tile: RegisterTile, carried: Values) -> Values:
        if not dimensions:
            return self.visit(tile, carried)
        for segment in _split_segments(dimensions[0], tile.ranges):
            carried = self._emit_segment(dimensions, segment, tile, carried)
        return carried

    def _emit_segment(
        self,
        dimensions: Sequence[Dimension],
        segment: _Segment,
        tile: RegisterTile,
        carried: Values,
    ) -> Values:
        dimension, *inner = dimensions

        def step(number: Index, ranges: Ranges, carried: Values) -> Values:
            position = segment.start + (0 if segment.at_most_once else number * segment.width)
            if segment.max_start is not None:
                position = minimum(position, segment.max_start)
            progress = {**tile.progress, dimension.names[0]: position // dimension.step}
            inside = replace(tile, ranges=ranges, progress=progress)
            expanded = self._expand_tile(dimension, segment, position, inside)
            return self.run(inner, expanded, carried)

        count = tile.ranges.simplify(segment.steps)
        blocks = [] if segment.at_most_once else self._get_block_sizes(count, inner, tile.ranges)
        return self._emit_blocks(dimension.names[0], 0, count, blocks, step, tile.ranges, carried)

    def _expand_tile(
        self, dimension: Dimension, segment: _Segment, position: Index, tile: RegisterTile
    ) -> RegisterTile:
        if not dimension.is_vector:
            positions = [position + n for n in range(segment.width)]
            if segment.clamped:
                positions[1:] = [minimum(x, dimension.extent - 1) for x in positions[1:]]
            steps = [*map(dimension.coordinates, positions)]
            return replace(tile, points=tuple({**p, **s} for p in tile.points for s in steps))
        position += var(LANE)
        ranges = tile.ranges.with_axes([(LANE, segment.width)])
        constraint = tile.ranges.simplify(dimension.extent - 1 - position)
        mask = self.b.holds(constraint, segment.width) if segment.masked else None
        points = tuple({**point, **dimension.coordinates(position)} for point in tile.points)
        return RegisterTile(points, ranges, segment.width, mask, progress=tile.progress)

    def _get_block_sizes(
        self, count: Index, inner: Sequence[Dimension], ranges: Ranges
    ) -> list[int]:
        """Return the lengths of nested blocks, outermost first: a shallow pairwise sum."""
        if self.block_steps is None:
            return []
        inner_steps = ranges.compute_upper_bound(product(ceil_div(d.extent, d.step) for d in inner))
        size = max(self.block_steps // inner_steps, 1) if isinstance(inner_steps, int) else 1
        max_count, sizes = ranges.interval(count)[1], []
        max_size = max(self.block_steps * _SUM_FAN_IN, _MIN_OUTER_BLOCK_LIMIT)
        while size * 2 <= max_count and size <= max_size:
            sizes.append(size)
            size *= _SUM_FAN_IN
        return sizes[::-1]

    def _emit_blocks(
        self,
        axis: str,
        first: Index,
        count: Index,
        blocks: list[int],
        step: Step,
        ranges: Ranges,
        carried: Values,
    ) -> Values:
        def block(number: Index, ranges: Ranges, totals: Values) -> Values:
            start = number * blocks[0]
            length = ranges.simplify(minimum(blocks[0], count - start))
            run = partial(self._emit_blocks, axis, first + start, length, blocks[1:], step, ranges)
            if self.is_undecided:
                return self.b.branch(self.is_undecided(totals), lambda: run(totals), lambda: totals)
            parts = run([self.b.constant_like(0, total) for total in totals])
            return [self.b.apply("add", *pair) for pair in zip(totals, parts, strict=True)]

        if blocks:
            return self._emit_loop(axis, ceil_div(count, blocks[0]), block, ranges, carried)
        return self._emit_loop(
            axis, count, lambda n, *rest: step(first + n, *rest), ranges, carried
        )

    def _emit_loop(
        self, axis: str, count: Index, step: Step, ranges: Ranges, carried: Values
    ) -> Values:
        count = ranges.simplify(count)
        if isinstance(count, int) and count <= 1:
            return step(0, ranges, carried) if count == 1 else carried
        name = axis
        while name in ranges.bounds:
            name += "_0"
        inside = ranges.with_axes([(name, count)])
        return self.b.loop(name, count, lambda values: step(var(name), inside, values), carried)
