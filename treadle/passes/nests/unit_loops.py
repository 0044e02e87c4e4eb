"""Replaces a `loop.for` that runs once by its body, and drops one that never runs.

%y = loop.for i0 < 1 carry(%a = %x) {
  %0 = loop.load %b[i0 + 4] : f32         =>    %0 = loop.load %b[4] : f32
  %1 = loop.add %a, %0 : f32                    %y = loop.add %x, %0 : f32
  loop.yield %1
}
"""

from dataclasses import dataclass

from xdsl.ir import Operation

from treadle.dialects.loop import ForOp
from treadle.passes.nests.editing import bind_variables, inline, replace
from treadle.passes.nests.granularity import StatementPass
from treadle.passes.nests.scope import Scope


@dataclass(frozen=True)
class RemoveUnitLoopsPass(StatementPass):
    """Inline the loops that run once, and drop those that never run."""

    name = "remove-unit-loops"

    def rewrite_statement(self, op: Operation, scope: Scope) -> bool:
        if type(op) is not ForOp:
            return False
        extent = op.extent.data
        if not scope.proves_non_negative(1 - extent, op):
            return False
        if scope.proves_non_negative(-extent, op):
            replace(op, op.initial)
            return True
        if not scope.proves_non_negative(extent - 1, op):
            return False
        bind_variables(op, {op.variable.data: 0})
        replace(op, inline(op.block, op, op.initial))
        return True
