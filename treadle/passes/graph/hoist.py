"""Loop-invariant code motion for graph ops and stages."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import ControlOp, GraphOp, RepeatOp
from treadle.dialects.loop import StageOp
from treadle.dialects.program import get_entry_function, get_op_variables, walk_tensor_ops


@dataclass(frozen=True)
class HoistTensorsPass(ModulePass):
    """Compute before a loop the graph ops and stages that depend on nothing inside it.

    A read at indices that the loop must first check stays where it is.

    Before:
        %y = graph.for k < 8 carry(%h = %x) {
          %e = graph.exp %w
          %n = graph.mul %h, %e

    After:
        %e = graph.exp %w
        %y = graph.for k < 8 carry(%h = %x) {
          %n = graph.mul %h, %e
    """

    name = "hoist-tensors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in reversed(list(walk_tensor_ops(get_entry_function(op).body.block))):
            if isinstance(loop, RepeatOp):
                binders = [x for x in (loop, *loop.block.ops) if isinstance(x, ControlOp)]
                varying = {name for binder in binders for name in binder.get_bound_sizes()}
                for inner in list(loop.block.ops):
                    if _is_invariant(inner, loop) and all(
                        map(varying.isdisjoint, map(get_op_variables, inner.walk()))
                    ):
                        loop.block.detach_op(inner)
                        Rewriter.insert_op(inner, InsertPoint.before(loop))


def _is_invariant(op: Operation, loop: RepeatOp) -> bool:
    if isinstance(op, StageOp):
        sources, is_safe = op.sources(), not any(load.loaded_indices for load in op.loads())
    elif isinstance(op, GraphOp):
        sources, is_safe = list(op.operands), not op.get_indices_to_check()
    else:
        return False
    return is_safe and not any(loop.is_ancestor(source.owner) for source in sources)
