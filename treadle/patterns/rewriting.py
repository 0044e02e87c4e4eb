"""Substitutes replacements for matches."""

from collections.abc import Sequence

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.graph import GraphBuilder
from treadle.dialects.program import get_return_op, get_used_values
from treadle.passes.graph.rules import rebuild
from treadle.patterns.search import Match
from treadle.patterns.terms import Term, TermGraph


def replace_matches(graph: TermGraph, matches: Sequence[Match]) -> None:
    """Replace `matches` in `graph`. The matched ops remain, unused."""
    _Rewriter(graph, matches).run()


class _Rewriter:
    def __init__(self, graph: TermGraph, matches: Sequence[Match]) -> None:
        self._graph = graph
        self._matches = {x: match for match in matches for terms in match.outputs for x in terms}
        # A partially matched composite is replaced by its remaining parts.
        self._stale = {graph.whole.get(x, x) for x in self._matches}
        self._values: dict[Term, SSAValue] = {}
        self._built: list[Operation] = []

    def run(self) -> None:
        changed = [(x.value, self._materialize(x)) for x in self._graph.roots if x in self._stale]
        changed += [(x.value, self._materialize(x)) for x in self._stale if x.flat is not x]
        for old, new in changed:
            assert old is not None
            old.replace_all_uses_with(new)
        _insert_topologically(self._graph.block, self._built)

    def _make_builder(self, term: Term) -> GraphBuilder:
        return GraphBuilder(self._built.append, term.host.location if term.host else UNKNOWN_LOC)

    def _materialize(self, term: Term) -> SSAValue:
        if term in self._values:
            return self._values[term]
        if term in self._matches:
            self._inline_replacement(self._matches[term])
        elif term.value is not None and term not in self._stale:
            return term.value
        else:
            assert term.op is not None
            operands = map(self._materialize, term.inputs)
            self._values[term] = rebuild(term.op, self._make_builder(term), *operands)
        return self._values[term]

    def _inline_replacement(self, match: Match) -> None:
        function = match.replacement.function
        values: dict[SSAValue, SSAValue]
        values = dict(zip(function.args, map(self._materialize, match.inputs), strict=True))
        self._built += [op.clone(values) for op in list(function.body.ops)[:-1]]
        for result, terms in zip(get_return_op(function).operands, match.outputs, strict=True):
            for term in terms:
                self._values[term] = self._make_builder(term).reshape(
                    values[result], term.spec.shape
                )


def _insert_topologically(block: Block, built: Sequence[Operation]) -> None:
    """Insert `built` into `block`, keeping its order except to move producers before consumers."""
    order = list(block.ops)
    for op in order:
        block.detach_op(op)
    unscheduled = {*order, *built}
    pending = [order[-1], *reversed(built), *reversed(order[:-1])]
    while pending:
        owners = (
            [x.owner for x in get_used_values(pending[-1])] if pending[-1] in unscheduled else []
        )
        if dependencies := [op for op in owners if isinstance(op, Operation) and op in unscheduled]:
            pending += reversed(dependencies)
        elif (op := pending.pop()) in unscheduled:
            unscheduled.remove(op)
            block.add_op(op)
