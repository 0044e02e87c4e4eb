"""Merges graph ops that compute the same tensor."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import FunctionOp, GraphOp
from treadle.passes.graph.rules import collect_graph_ops


def _compute_op_key(op: GraphOp) -> Hashable:
    commutes = isinstance(op, FunctionOp) and op.FUNCTION.commutative
    operands = frozenset(op.operands) if commutes else tuple(op.operands)
    return type(op), operands, frozenset(op.properties.items())


@dataclass(frozen=True)
class GraphCsePass(ModulePass):
    """Compute each distinct tensor once.

    Unlike xDSL's `cse`, it knows which functions commute. `form-fma` relies on that: `x * s` and
    `s * x` must be one product, or one of them could be rounded and the other not.

    Before:
        %a = graph.mul %x, %s
        %b = graph.mul %s, %x
        %y = graph.sub %a, %b

    After:
        %a = graph.mul %x, %s
        %y = graph.sub %a, %a
    """

    name = "graph-cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        known: dict[Hashable, list[GraphOp]] = defaultdict(list)
        for candidate in collect_graph_ops(op):
            equivalent_ops = known[_compute_op_key(candidate)]
            if first := next(
                (x for x in equivalent_ops if x.parent and x.parent.is_ancestor(candidate)), None
            ):
                Rewriter.replace_op(candidate, (), first.results)
            else:
                equivalent_ops.append(candidate)
