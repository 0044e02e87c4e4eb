"""Folds the conditions that loop ranges determine, and the ifs, selects and masks that use them.

loop.for i0 < 8 {                     loop.for i0 < 8 {
  %in = loop.holds 7 - i0 : i1          %in = loop.constant true : i1
  loop.if %in {                  =>     loop.store %a, %y[i0]
    loop.store %a, %y[i0]
"""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from treadle.dialects.loop import (
    FUNCTION_OPS,
    ConstantOp,
    HoldsOp,
    IfOp,
    LoadOp,
    LoopBuilder,
    StoreOp,
)
from treadle.dialects.types import BOOL, get_lane_count
from treadle.passes.nests.editing import inline, replace
from treadle.passes.nests.granularity import StatementPass
from treadle.passes.nests.scope import Scope

_SELECT = FUNCTION_OPS["select"]
_MASKABLE = (LoadOp, StoreOp)


@dataclass(frozen=True)
class FoldIfsPass(StatementPass):
    """Fold the conditions that ranges decide, and the ifs, selects and masks that use them."""

    name = "fold-ifs"

    def rewrite_statement(self, op: Operation, scope: Scope) -> bool:
        if type(op) is HoldsOp and (truth := _evaluate_condition(op.result, scope)) is not None:
            replace(
                op, [LoopBuilder.before_op(op).constant(truth, BOOL, get_lane_count(op.result))]
            )
        elif type(op) is IfOp and (truth := _evaluate_condition(op.condition, scope)) is not None:
            replace(op, inline((op.then_body if truth else op.else_body).block, op))
        elif (
            type(op) is _SELECT
            and (truth := _evaluate_condition(op.operands[0], scope)) is not None
        ):
            replace(op, [op.operands[1 if truth else 2]])
        elif isinstance(op, _MASKABLE) and op.mask and _evaluate_condition(op.mask, scope):
            op.set_operands(op.operands[:-1])
        else:
            return False
        return True


def _evaluate_condition(condition: SSAValue, scope: Scope) -> bool | None:
    """Return the value of `condition` in every lane within `scope`, or None if it is unknown."""
    test = condition.owner
    if type(test) is ConstantOp:
        return bool(test.number.value)
    if type(test) is not HoldsOp:
        return None
    if scope.proves_non_negative(test.index.data, test):
        return True
    return False if scope.proves_non_negative(-test.index.data - 1, test) else None
