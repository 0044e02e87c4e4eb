"""Groups stages into kernels, wherever the cost model says that sharing tiles is faster."""

from dataclasses import dataclass, replace
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.index import variables
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import StageOp
from treadle.dialects.loop.analysis import collect_reductions, find_panel_read, get_tensor_consumers
from treadle.dialects.program import SizeHints, collect_function_blocks, get_entry_function
from treadle.dialects.types import spec_of
from treadle.passes.remarks import remark
from treadle.passes.stages.cloning import erase_unused_ops
from treadle.passes.stages.groups import Group, Placement, Summaries
from treadle.passes.stages.outline import Outliner
from treadle.runtime.target import find_target

_UNBOUNDED_REPETITION = 1000
_PREFETCH_DISTANCE = 8
_MAX_SIBLINGS = 8
_MIN_SIZE_RATIO = 8
_MAX_SLOWDOWN_FOR_MEMORY = 3
"""The estimated slowdown that is accepted for a fusion that keeps memory use linear."""


@dataclass(frozen=True)
class FuseStagesPass(ModulePass):
    """Moves every stage into a kernel, and chooses its tile. Equal kernels become one function.

    ```
    %m = loop.stage [i0: 512] { loop.reduce max [r0: 64] { %x[i0, r0] } }
    %y = loop.stage [i0: 512, i1: 64] { %x[i0, i1] - %m[i0] }
    ```
    becomes
    ```
    %y = loop.launch @max_sub with %x
    func.func private @max_sub(%x) {
      %m = loop.stage [i0: 512] place = tile {...}
      %y = loop.stage [i0: 512, i1: 64] tile = [i0: 32] {...}
    }
    ```
    """

    name = "fuse-stages"
    target: str = "host"
    max_stages: int = 24

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        erase_unused_ops(function)
        summaries = Summaries(SizeHints(function), find_target(self.target))
        outliner = Outliner(op)
        fusers = (
            _Fuser(body, summaries, self.max_stages) for body in collect_function_blocks(function)
        )
        for group in (group for fuser in fusers for group in fuser.form_groups()):
            _write_schedule(group)
            outliner.outline(
                group.stages, [stage for stage in group.stages if stage in group.results]
            )


class _Fuser:
    """Walks from consumers to producers. A kernel runs at the position of its last stage."""

    def __init__(self, body: Block, summaries: Summaries, max_stages: int) -> None:
        self.body, self.summaries, self.max_stages = body, summaries, max_stages
        self.positions = {op: position for position, op in enumerate(body.ops)}
        self.group_of: dict[Operation, Group] = {}

    def form_groups(self) -> list[Group]:
        for op in reversed(self.positions):
            if isinstance(op, StageOp):
                self._assign_group(op)
        for argument in self.body.args:
            self._merge_consumers(argument)
        groups = set(self.group_of.values())
        return sorted(groups, key=self._get_position)

    def _get_position(self, group: Group) -> int:
        return self.positions[group.stages[-1]]

    def _find_consumer_groups(self, tensor: SSAValue) -> list[Group]:
        groups = {self.group_of[op] for op in get_tensor_consumers(tensor) if op in self.group_of}
        return sorted((g for g in groups if tensor.owner not in g.stages), key=self._get_position)

    def _register_group(self, group: Group) -> None:
        self.group_of.update(dict.fromkeys(group.stages, group))

    def _assign_group(self, stage: StageOp) -> None:
        alone = Group.of(self.summaries, stage)
        self._register_group(alone)
        consumers = self._find_consumer_groups(stage.result)
        if 1 < len(consumers) <= _MAX_SIBLINGS:
            together = consumers[0]
            for other in consumers[1:]:
                together = self._fuse_horizontally(together, other, stage.result)
            if self._try_fusion(stage, self._fuse_producer(together, stage), [alone, *consumers]):
                return
        if consumers and self._try_fusion(
            stage, self._fuse_producer(consumers[0], stage), [alone, consumers[0]]
        ):
            return
        self._merge_consumers(stage.result)

    def _merge_consumers(self, tensor: SSAValue) -> None:
        """Fuse horizontally, so that a tensor is read from memory once."""
        consumers = self._find_consumer_groups(tensor)
        for earlier, later in pairwise(consumers):
            earlier = self.group_of[earlier.stages[0]]
            self._try_fusion(
                later.stages[-1], self._fuse_horizontally(earlier, later, tensor), [earlier, later]
            )

    def _fuse_producer(self, group: Group, stage: StageOp) -> Group:
        results = dict(group.results)
        if not all(consumer in group.stages for consumer in get_tensor_consumers(stage.result)):
            results[stage] = group.get_tensor_placement(stage.result)
        return replace(group, stages=(stage, *group.stages), results=results)

    def _fuse_horizontally(self, first: Group, second: Group, shared: SSAValue) -> Group:
        """Merge two groups. Grid axes are matched by how they index `shared`, then by extent."""
        pairs = zip(
            first.get_tensor_placement(shared), second.get_tensor_placement(shared), strict=True
        )
        matching = {old: new for old, new in pairs if old is not None and new is not None}
        for old, extent in enumerate(first.grid):
            candidates = [n for n, other in enumerate(second.grid) if other == extent]
            if candidates := [
                n for n in candidates if n not in matching.values() and old not in matching
            ]:
                matching[old] = candidates[0]

        def remap_placement(placement: Placement) -> Placement:
            return tuple(None if axis is None else matching.get(axis) for axis in placement)

        stages = sorted((*first.stages, *second.stages), key=self.positions.__getitem__)
        results = {stage: remap_placement(placement) for stage, placement in first.results.items()}
        results = {
            s: p for s, p in results.items() if not {*get_tensor_consumers(s.result)} <= {*stages}
        }
        return replace(second, stages=(*stages,), results={**results, **second.results})

    def _try_fusion(self, stage: StageOp, fused: Group, parts: list[Group]) -> bool:
        if reason := self._find_rejection_reason(fused, parts):
            remark(stage, f"not fused with {_describe_other_groups(stage, parts)}: {reason}")
        else:
            self._register_group(fused)
        return reason is None

    def _find_rejection_reason(self, fused: Group, parts: list[Group]) -> str | None:
        if len(fused.stages) > self.max_stages:
            return f"a kernel holds at most {self.max_stages} stages"
        if any(0 in spec_of(stage.result).shape for stage in fused.stages):
            return "there is nothing to compute"
        outside = [
            op
            for s in fused.results
            for op in get_tensor_consumers(s.result)
            if op not in fused.stages
        ]
        for op in outside:
            group = self.group_of.get(op)
            if (self._get_position(group) if group else self.positions[op]) < self._get_position(
                fused
            ):
                return "another kernel needs it sooner"
        unfused_cycles = sum(part.cycles for part in parts)
        if fused.cycles > unfused_cycles * (
            _MAX_SLOWDOWN_FOR_MEMORY if _saves_memory(fused, parts) else 1
        ):
            return (
                f"it would take about {fused.cycles:.3g} cycles, against {unfused_cycles:.3g} apart"
            )
        if fused.repetition_at_scale > _UNBOUNDED_REPETITION:
            return "every tile would compute it whole, and the tiles grow in number with the sizes"
        return None


def _describe_other_groups(stage: StageOp, parts: list[Group]) -> str:
    """Name each other group by its first stage that consumes `stage`, or else by its last stage."""
    consumers = set(get_tensor_consumers(stage.result))
    others = [
        next((other for other in part.stages if other in consumers), part.stages[-1])
        for part in parts
        if stage not in part.stages
    ]
    names = (
        get_op_location(other) or f"%{other.result.name_hint or 'unnamed'}" for other in others
    )
    return " and ".join(dict.fromkeys(names)) or "itself"


def _saves_memory(fused: Group, parts: list[Group]) -> bool:
    """Return whether fusion removes a tensor far larger than the results (attention scores)."""
    before, after = ([s.result for group in x for s in group.results] for x in (parts, [fused]))
    if any(map(_is_quadratic, before)):
        return not any(map(_is_quadratic, after))
    max_bytes_before, max_bytes_after = (
        max(map(fused.summaries.bytes, x)) for x in (before, after)
    )
    return max_bytes_before >= max(
        fused.summaries.target.l3_bytes / 2, max_bytes_after * _MIN_SIZE_RATIO
    )


def _is_quadratic(tensor: SSAValue) -> bool:
    sizes = [name for extent in spec_of(tensor).shape for name in variables(extent)]
    return len(set(sizes)) < len(sizes)


def _should_stream(group: Group, result: StageOp) -> bool:
    """Return whether `result` would be evicted before its next use and has no reduction. A matmul
    has time to hide ordinary stores.
    """
    l3_bytes = group.summaries.target.l3_bytes
    is_large = group.bytes_moved >= l3_bytes and group.summaries.bytes(result.result) > l3_bytes / 8
    return is_large and not collect_reductions(result)


def _write_schedule(group: Group) -> None:
    target, own = group.summaries.target, {stage.result for stage in group.stages}
    looping = []
    for stage in group.stages:
        if group.find_enclosing_stage(stage):
            stage.update_settings(place="use")
        else:
            looping.append(stage)
            stage.update_settings(place=None if stage in group.results else "tile")
        if stage in group.results:
            stage.update_settings(tile=group.get_result_tile(stage) or None)
            stage.update_settings(stream=_should_stream(group, stage) or None)
        read = find_panel_read(stage) if stage.unroll else None
        if read and target.slow_l2:
            stage.update_settings(lead=_PREFETCH_DISTANCE)
        # Memory bandwidth is unused while a stage computes on cached data, so it prefetches.
        if read and read.source not in own:
            # With a single panel, it is the rows that are streamed from memory.
            is_single = spec_of(stage.result).shape[-1] == stage.get_register_tile_extent(
                stage.names[-1]
            )
            rows_bytes = max(map(group.summaries.bytes, stage.sources()))
            is_rows = is_single and rows_bytes > max(
                group.summaries.bytes(read.source), target.l3_bytes / 4
            )
            stage.update_settings(prefetch="tile" if is_rows else "panel")
    is_cached = group.bytes_moved <= target.l2_bytes * target.cores
    # The hardware prefetcher cannot predict a gather, and little overlaps with a stalled one.
    busy = looping[1:] or [x for x in looping if any(load.loaded_indices for load in x.loads())]
    if busy and not is_cached and not any(stage.prefetch for stage in looping):
        max(busy, key=group.estimate_stage_cycles).update_settings(prefetch="tile")
