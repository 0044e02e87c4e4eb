"""Brings a graph into its canonical form."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from treadle.passes.graph import arithmetic, fold_constants, views
from treadle.passes.graph.control import simplify_control
from treadle.passes.graph.rules import apply_rules

RULES = (*arithmetic.RULES, *views.RULES, *fold_constants.RULES)


@dataclass(frozen=True)
class SimplifyGraphPass(ModulePass):
    """Fold constants, apply exact identities, cancel views and remove what is left unused.

    It also takes a branch whose condition is constant, and stops carrying what a loop leaves alone.
    For floats, `x * 0`, `x + 0` and `x / 3` stay as they are.

    Before:
        %t = graph.transpose %x axes = [1, 0]
        %u = graph.transpose %t axes = [1, 0]
        %y = graph.pow %u, %two

    After:
        %y = graph.mul %x, %x
    """

    name = "simplify-graph"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
        while simplify_control(op):
            apply_rules(op, RULES)
