"""Unrolls short elementwise loops, so that consecutive iterations can fuse."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import ForOp, GraphOp, Kind, YieldOp
from treadle.dialects.index import Index, var
from treadle.dialects.program import get_entry_function, substitute_sizes, walk_tensor_ops

_MAX_STEPS = 8
_MAX_OPERATIONS = 32
"""With this much arithmetic, an iteration is no longer bound by memory or synchronization."""
_FUSABLE_KINDS = (Kind.SOURCE, Kind.ELEMENTWISE, Kind.BROADCAST, Kind.INJECTIVE)


@dataclass(frozen=True)
class MergeStepsPass(ModulePass):
    """Unrolls a loop by up to eight steps, if each element's state depends on no other element.

    The state then stays in registers from step to step. Steps that are left over follow the loop.

    Before:
        %y = graph.for k < 17 carry(%h = %x) {
          %n = graph.mul %h, %w

    After:
        %z = graph.for k < 2 carry(%h = %x) {
          %n1 = graph.mul %h, %w
          ...
          %n8 = graph.mul %n7, %w
        }
        %y = graph.mul %z, %w
    """

    name = "merge-steps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in list(walk_tensor_ops(get_entry_function(op).body.block)):
            if isinstance(loop, ForOp) and isinstance(extent := loop.extent.data, int):
                steps = min(_choose_unroll_factor(loop), extent // 2)
                if steps > 1:
                    _unroll_loop(loop, extent, steps)


def _choose_unroll_factor(loop: ForOp) -> int:
    state: set[SSAValue] = set(loop.block.args)
    operation_count = 0
    for op in list(loop.block.ops)[:-1]:
        if (
            not isinstance(op, GraphOp)
            or op.KIND not in _FUSABLE_KINDS
            or op.get_indices_to_check()
        ):
            return 1
        operation_count += op.KIND is Kind.ELEMENTWISE
        if not state.isdisjoint(op.operands):
            if op.KIND is not Kind.ELEMENTWISE:
                return 1
            state.add(op.result)
    return min(_MAX_STEPS, _MAX_OPERATIONS // operation_count) if operation_count else 1


def _unroll_loop(loop: ForOp, extent: int, steps: int) -> None:
    iterations, block = extent // steps, Block(arg_types=loop.block.arg_types)
    counters = [var(loop.variable.data) * steps + n for n in range(steps)]
    following = _copy_steps(loop, counters, block.args, InsertPoint.at_end(block))
    block.add_op(YieldOp.create(operands=following))
    merged = ForOp.create(
        operands=loop.operands,
        result_types=loop.result_types,
        properties=loop.properties,
        attributes=loop.attributes,
        regions=[Region(block)],
    )
    merged.update_settings(extent=iterations)
    merged.location = loop.location
    Rewriter.insert_op(merged, InsertPoint.before(loop))
    remainder = range(iterations * steps, extent)
    results = _copy_steps(loop, remainder, merged.results, InsertPoint.before(loop))
    Rewriter.replace_op(loop, (), results)


def _copy_steps(
    loop: ForOp, counters: Sequence[Index], carried: Sequence[SSAValue], insert_point: InsertPoint
) -> Sequence[SSAValue]:
    for counter in counters:
        values: dict[SSAValue, SSAValue] = dict(zip(loop.block.args, carried, strict=True))
        for op in list(loop.block.ops)[:-1]:
            Rewriter.insert_op(copy := op.clone(values), insert_point)
            substitute_sizes(copy, {loop.variable.data: counter})
            values.update(zip(op.results, copy.results, strict=True))
        carried = [values.get(x, x) for x in loop.following]
    return carried
