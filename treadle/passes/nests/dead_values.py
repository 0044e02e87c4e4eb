"""Erases the ops, loops and ifs that have no effect and whose results nothing uses.

%0 = loop.load %x[0] : f32            %0 = loop.load %x[0] : f32
%1 = loop.neg %0 : f32          =>    loop.store %0, %y[0]
loop.store %0, %y[0]
"""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from treadle.dialects.loop import ParallelOp
from treadle.passes.nests.editing import has_effects
from treadle.passes.nests.granularity import FunctionPass


@dataclass(frozen=True)
class RemoveDeadValuesPass(FunctionPass):
    """Erase what has no effect and no use."""

    name = "remove-dead-values"

    def rewrite_function(self, function: FuncOp) -> bool:
        return _erase_dead_ops(function.body.block)


def _erase_dead_ops(block: Block) -> bool:
    """Erase dead ops. Users are erased before their operands, so one backward walk suffices."""
    erased = False
    for op in reversed(list(block.ops)[:-1]):
        used = any(result.first_use for result in op.results)
        # A kernel's `loop.parallel` is kept even if it has no effects.
        if not used and type(op) is not ParallelOp and not has_effects(op):
            block.erase_op(op)
            erased = True
        else:
            for region in op.regions:
                erased |= _erase_dead_ops(region.block)
    return erased
