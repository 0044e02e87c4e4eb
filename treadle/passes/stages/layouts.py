"""Stores intermediate tensors with the axis that is best to vectorize innermost."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import IfOp, get_constant_array, get_yield_op
from treadle.dialects.index import Ranges, product, variables
from treadle.dialects.loop import LoadOp, LoopBuilder, StageOp
from treadle.dialects.loop.analysis import collect_stage_reads, get_tensor_consumers, has_guards
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.types import Shape, spec_of
from treadle.passes.stages.cloning import Cloner, collect_stages
from treadle.passes.stages.vector_axes import choose_innermost_axis, estimate_min_cost
from treadle.passes.stages.vectorize import compute_scheduling_key
from treadle.passes.stages.work import StageModel
from treadle.runtime.target import Target, find_target

_MANY_CHANNELS = 32
_MANY_READS = 100


@dataclass(frozen=True)
class ChooseLayoutsPass(ModulePass):
    """Moves the output channels of a contraction with weights innermost, and updates its consumers.

    Nothing is copied: the stage writes in the new order, and its consumers' indices are permuted.

    ```
    %y = loop.stage [i0: 64, i1: 49] { loop.reduce add [r0: 32] { %w[i0, r0] * %x[r0, i1] } }
    ```
    becomes
    ```
    %y = loop.stage [i0: 49, i1: 64] { loop.reduce add [r0: 32] { %w[i1, r0] * %x[r0, i0] } }
    ```
    """

    name = "choose-layouts"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        hints, target = SizeHints(function), find_target(self.target)
        chosen: dict[Hashable, str | None] = {}
        downstream: set[SSAValue] = set()
        for stage in collect_stages(function):
            if stage.parent is None or not (tensor := _find_internal_tensor(stage)):
                continue
            if not (_has_weights(stage) or downstream.intersection(stage.sources())):
                _choose_layout_for_consumer(stage, hints, target)
                continue
            if (key := compute_scheduling_key(stage)) not in chosen:
                chosen[key] = choose_innermost_axis(StageModel(stage, hints, target))
            inner = [name for name, extent in stage.axes.data if extent != 1][-1:]
            if (axis := chosen[key]) and [axis] != inner:
                tensor = _move_innermost(tensor, stage.names.index(axis))
            downstream.add(tensor)


def _find_internal_tensor(stage: StageOp) -> SSAValue | None:
    """Return the tensor whose layout `stage` may choose: its result, or that of the if yielding it.

    The first body of a branch chooses for both.
    """
    tensor: SSAValue = stage.result
    branch = stage.parent_op()
    if isinstance(branch, IfOp) and not branch.inputs and len(branch.results) == 1:
        yielded = _get_yielded(branch)
        if yielded[0] is tensor and all(
            isinstance(x.owner, StageOp) and x.has_one_use() for x in yielded
        ):
            tensor = branch.results[0]
    return tensor if all(isinstance(use.operation, LoadOp) for use in tensor.uses) else None


def _get_yielded(branch: IfOp) -> list[SSAValue]:
    return [get_yield_op(body.block).operands[0] for body in branch.regions]


def _has_weights(stage: StageOp) -> bool:
    return any(
        read.domains[1:] and get_constant_array(read.source) is not None
        for read in collect_stage_reads(stage)
    )


def _choose_layout_for_consumer(stage: StageOp, hints: SizeHints, target: Target) -> None:
    """Move the reduced channels of a padded image innermost if that helps; it is a copy anyway."""
    consumer, *others = get_tensor_consumers(stage.result) or [stage]
    if others or not (
        has_guards(stage) and isinstance(consumer, StageOp) and _has_weights(consumer)
    ):
        return
    read, *others_reads = (x for x in collect_stage_reads(consumer) if x.source is stage.result)
    name, channels = read.axes[-1]
    channel_axes = [n for n, index in enumerate(read.index[:-1]) if name in variables(index)]
    if others_reads or not read.domains[1:] or not channel_axes:
        return
    reads = hints.estimate(product(extent for _, extent in read.axes))
    is_profitable = reads >= _MANY_READS * hints.estimate(spec_of(stage.result).size)
    if hints.estimate(channels) < _MANY_CHANNELS or not is_profitable:
        return
    before, axis = estimate_min_cost(StageModel(consumer, hints, target)), channel_axes[0]
    moved = _move_innermost(stage.result, axis)
    if estimate_min_cost(StageModel(consumer, hints, target)) > before:
        for _ in read.index[axis + 1 :]:
            moved = _move_innermost(moved, axis)


def _move_innermost(tensor: SSAValue, axis: int) -> SSAValue:
    """Replace the result of a stage or a branch by one with `axis` last, and update its loads."""
    for use in tensor.uses:
        if isinstance(load := use.operation, LoadOp):
            load.update_settings(index=_permute(load.index.data, axis))
    if isinstance(tensor.owner, IfOp):
        first, _ = (_move_innermost(x, axis) for x in _get_yielded(tensor.owner))
        return Rewriter.replace_value_with_new_type(tensor, first.type)
    stage = tensor.owner
    assert isinstance(stage, StageOp)

    def build_element(index: Shape) -> SSAValue:
        ranges = Ranges().with_axes(zip(map(str, index), shape, strict=True))
        return Cloner(b).element(stage, (*index[:axis], index[-1], *index[axis:-1]), ranges)

    b, shape = LoopBuilder.before_op(stage), _permute(spec_of(tensor).shape, axis)
    result = b.stage(shape, build_element).result
    Rewriter.replace_op(stage, [], [result])
    return result


def _permute(items: Shape, axis: int) -> Shape:
    return *items[:axis], *items[axis + 1 :], items[axis]
