"""Removes graph ops whose results are not used."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from treadle.passes.graph.rules import apply_rules


@dataclass(frozen=True)
class GraphDcePass(ModulePass):
    """Remove unused graph ops.

    Unlike xDSL's `dce`, it keeps a gather or scatter that may have to raise an `IndexError`.

    Before:
        %unused = graph.exp %x
        %y = graph.neg %x
        func.return %y

    After:
        %y = graph.neg %x
        func.return %y
    """

    name = "graph-dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, ())
