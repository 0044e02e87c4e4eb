"""A candidate kernel: stages that share one grid of tiles, and their estimated cost."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.index import Index, evaluate, variables
from treadle.dialects.loop import StageOp
from treadle.dialects.loop.analysis import Read, compute_structural_key, find_covering_read
from treadle.dialects.program import SizeHints
from treadle.dialects.types import Shape, get_dtype, spec_of
from treadle.passes.stages.spans import (
    Span,
    Spans,
    compose,
    compute_index_span,
    make_full_span,
    make_identity_span,
    union,
)
from treadle.passes.stages.tile_sizes import Footprint, Member, Problem, Tile, find_best_tile
from treadle.passes.stages.work import OpCost, StageModel
from treadle.runtime.target import Target

type Placement = tuple[int | None, ...]
"""For each axis of a kernel's result, the grid axis that tiles it."""

_ASYMPTOTIC_SIZE = 1 << 24


class Summary(NamedTuple):
    """The properties of a stage that grouping needs."""

    cycles: float
    at_scale: int
    """The total iteration count if every symbolic size is `_ASYMPTOTIC_SIZE`."""
    steps: tuple[int, ...]
    untiled_axes: frozenset[int]
    reads: tuple[tuple[int, Spans, int | None], ...]
    """For each load: which source, its spans, and the outermost axis along which it is reread."""


class Summaries:
    def __init__(self, hints: SizeHints, target: Target) -> None:
        self.hints, self.target = hints, target
        self._by_structure: dict[Hashable, Summary] = {}
        self._by_stage: dict[StageOp, tuple[Summary, list[SSAValue]]] = {}
        self._shapes: dict[SSAValue, tuple[tuple[int, ...], int]] = {}

    def of(self, stage: StageOp) -> tuple[Summary, list[SSAValue]]:
        """Return the summary of `stage`, and the source tensors that it refers to by index."""
        if stage not in self._by_stage:
            is_stage_result = [isinstance(x.owner, StageOp) for x in stage.sources()]
            if (
                key := (compute_structural_key([stage]), *is_stage_result)
            ) not in self._by_structure:
                self._by_structure[key] = self._summarize(stage)
            self._by_stage[stage] = self._by_structure[key], stage.sources()
        return self._by_stage[stage]

    def footprint(self, tensor: SSAValue, spans: Spans) -> Footprint:
        if tensor not in self._shapes:
            shape = tuple(max(self.hints.estimate(dim), 1) for dim in spec_of(tensor).shape)
            self._shapes[tensor] = shape, get_dtype(tensor).itemsize
        return Footprint(*self._shapes[tensor], spans)

    def shape(self, tensor: SSAValue) -> tuple[int, ...]:
        return self.footprint(tensor, ()).shape

    def bytes(self, tensor: SSAValue) -> int:
        return math.prod(self.shape(tensor)) * get_dtype(tensor).itemsize

    def _summarize(self, stage: StageOp) -> Summary:
        model, sources = StageModel(stage, self.hints, self.target), stage.sources()
        reads = tuple(
            (
                sources.index(w.read.source),
                self._compute_read_spans(model, w.read),
                _find_reread_axis(model, w),
            )
            for w in model.work
            if w.read
        )
        steps = {name: stage.get_register_tile_extent(name) for name in stage.names}
        for first, *inner in stage.flattened_axis_groups:
            steps[first] //= math.gcd(steps[first], model.count(inner))
        untiled_axes = frozenset(map(stage.names.index, stage.inner_axes))
        nests = {(stage, *work.loops) for work in model.work}
        axes = ([name for domain in nest for name in domain.names] for nest in nests)
        at_scale = max(
            math.prod(_evaluate_at_scale(model.exact_extents[x]) for x in xs) for xs in axes
        )
        return Summary(model.cycles(), at_scale, (*steps.values(),), untiled_axes, reads)

    def _compute_read_spans(self, model: StageModel, read: Read) -> Spans:
        axes = {name: make_full_span(extent) for name, extent in model.extents.items()}
        axes |= {
            name: make_identity_span(position) for position, name in enumerate(model.stage.names)
        }
        for name, index in read.load.loaded_indices.items():
            axes[name] = _compute_gather_span(model, index, read.source)
        spans = (compute_index_span(index, axes, self.hints) for index in read.index)
        return tuple(
            span if span and span.high - span.low < extent else make_full_span(extent)
            for span, extent in zip(spans, self.shape(read.source), strict=True)
        )


def _evaluate_at_scale(extent: Index) -> int:
    return max(int(evaluate(extent, dict.fromkeys(variables(extent), _ASYMPTOTIC_SIZE))), 1)


def _compute_gather_span(model: StageModel, index: SSAValue, source: SSAValue) -> Span:
    """Return a gather's span. A stage is computed whole; of other tensors only indexed rows are
    read.
    """
    moving = [n for n, name in enumerate(model.stage.names) if name in model.axes_of[index]]
    if (
        isinstance(source.owner, StageOp)
        or not moving
        or model.axes_of[index] - {*model.stage.names}
    ):
        return make_full_span(2**62)
    return Span(((max(moving, key=lambda n: model.extents[model.stage.names[n]]), 1),), 0, 0)


def _find_reread_axis(model: StageModel, work: OpCost) -> int | None:
    """Return the outermost loop that a load is invariant in, if other loops lie between them."""
    loops = [name for name in model.stage.loop_order if model.extents[name] > 1]
    ignored = [name for name in loops if name not in work.axes]
    is_outer = ignored and (ignored[0] != loops[-1] or len(ignored) == len(loops))
    return model.stage.names.index(ignored[0]) if is_outer else None


@dataclass(frozen=True, eq=False)
class Group:
    summaries: Summaries
    stages: tuple[StageOp, ...]
    """In program order."""
    grid: Shape
    results: Mapping[StageOp, Placement]
    """The stages that are used outside, each of whose elements belongs to exactly one tile."""

    @classmethod
    def of(cls, summaries: Summaries, stage: StageOp) -> Group:
        shape = spec_of(stage.result).shape
        return cls(summaries, (stage,), shape, {stage: tuple(range(len(shape)))})

    @cached_property
    def _inferred(self) -> tuple[dict[SSAValue, Spans], set[int]]:
        """The spans of every tensor that the kernel accesses, and the tileable grid axes."""
        spans: dict[SSAValue, Spans] = {}
        tileable = set(range(len(self.grid)))
        for stage in reversed(self.stages):
            summary, sources = self.summaries.of(stage)
            shape, needed = self.summaries.shape(stage.result), spans.get(stage.result)
            if stage in self.results:
                placement = tuple(
                    axis
                    if n not in summary.untiled_axes and (not needed or needed[n].follows == axis)
                    else None
                    for n, axis in enumerate(self.results[stage])
                )
                tileable.intersection_update(placement)
                own = [
                    make_full_span(n) if a is None else make_identity_span(a)
                    for a, n in zip(placement, shape, strict=True)
                ]
            else:
                own = [
                    make_full_span(shape[n]) if n in summary.untiled_axes else s
                    for n, s in enumerate(needed or ())
                ]
            spans[stage.result] = tuple(own)
            for position, read, _ in summary.reads:
                source = sources[position]
                required = tuple(compose(span, spans[stage.result]) for span in read)
                earlier, extents = spans.get(source, required), self.summaries.shape(source)
                spans[source] = tuple(map(union, earlier, required, extents, strict=True))
        return spans, tileable

    def get_tensor_placement(self, tensor: SSAValue) -> Placement:
        """Return the grid axis for each axis of `tensor` that the kernel reads exactly tile by
        tile.
        """
        shape, spans = spec_of(tensor).shape, self._inferred[0][tensor]
        axes = [s.follows if s.follows is not None and self.grid[s.follows] == n else None
                for s, n in zip(spans, shape, strict=True)]  # fmt: skip
        return tuple(axis if axes.count(axis) == 1 else None for axis in axes)

    @cached_property
    def _solution(self) -> tuple[float, Tile]:
        spans, tileable = self._inferred
        summaries, grid = (
            self.summaries,
            [max(self.summaries.hints.estimate(n), 1) for n in self.grid],
        )
        alignments = [1 if axis in tileable else extent for axis, extent in enumerate(grid)]
        members = []
        for stage in self.stages:
            summary, sources = summaries.of(stage)
            own = spans[stage.result]
            for span, step in zip(own, summary.steps, strict=True):
                for axis, slope in span.slopes if len(span.slopes) == 1 else ():
                    if axis in tileable and 0 < abs(slope) <= 1:
                        alignments[axis] = math.lcm(alignments[axis], round(step / abs(slope)))
            rereads = tuple(
                (summaries.footprint(sources[n], tuple(compose(s, own) for s in read)), axis)
                for n, read, axis in summary.reads
                if axis is not None
            )
            footprint = summaries.footprint(stage.result, own)
            members.append(Member(footprint, summary.cycles, summary.steps, rereads))
        scratch = {stage.result for stage in self.stages if stage not in self.results}
        traffic = [summaries.footprint(x, s) for x, s in spans.items() if x not in scratch]
        consumers = Counter(x for stage in self.stages for x in summaries.of(stage)[1])
        kept = [
            summaries.footprint(x, s) for x, s in spans.items() if x in scratch or consumers[x] > 1
        ]
        must_cut = [a in tileable and not isinstance(n, int) for a, n in enumerate(self.grid)]
        return find_best_tile(
            Problem(
                (*grid,),
                (*alignments,),
                (*must_cut,),
                (*members,),
                (*kept,),
                (*traffic,),
                summaries.target,
            )
        )

    @property
    def cycles(self) -> float:
        return self._solution[0]

    @property
    def repetition_at_scale(self) -> int:
        """The recomputation factor if all symbolic sizes are `_ASYMPTOTIC_SIZE`."""
        (spans, tileable), tile_sizes = self._inferred, self._solution[1]
        symbolic = (axis for axis in tileable if variables(self.grid[axis]))
        tiles = {
            axis: -(-_evaluate_at_scale(self.grid[axis]) // tile_sizes[axis]) for axis in symbolic
        }
        needed = done = 0
        for stage in self.stages:
            followed = {axis for span in spans[stage.result] for axis, _ in span.slopes}
            work = self.summaries.of(stage)[0].at_scale
            needed += work
            done += work * math.prod(n for axis, n in tiles.items() if axis not in followed)
        return done // needed

    def find_enclosing_stage(self, stage: StageOp) -> StageOp | None:
        """Return the first consumer of `stage`, if `stage` can be computed inside its loops."""
        consumers = (other for other in self.stages if stage.result in self.summaries.of(other)[1])
        first = next(consumers, None)
        return first if first and find_covering_read(stage, first) else None

    def estimate_stage_cycles(self, stage: StageOp) -> float:
        """Return the compute cycles of `stage`, including the stages computed inside it."""
        summary, _ = self.summaries.of(stage)
        inside = [s for s in self.stages if self.find_enclosing_stage(s) is stage]
        own = summary.cycles * math.prod(self.summaries.shape(stage.result))
        return own + sum(map(self.estimate_stage_cycles, inside))

    @property
    def bytes_moved(self) -> int:
        """The size of its inputs and results."""
        outside = self._inferred[0].keys() - {
            s.result for s in self.stages if s not in self.results
        }
        return sum(map(self.summaries.bytes, outside))

    def get_result_tile(self, result: StageOp) -> list[tuple[str, int]]:
        """Return the `tile` attribute of `result`: the tiled axes in grid order, with sizes."""
        tileable, placement = self._inferred[1], self.results[result]
        return [
            (result.names[placement.index(axis)], tile_size)
            for axis, (tile_size, extent) in enumerate(
                zip(self._solution[1], self.grid, strict=True)
            )
            if axis in tileable and (not isinstance(extent, int) or tile_size < extent)
        ]
