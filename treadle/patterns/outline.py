"""The first step of matching: compares only ops, to find candidate bindings for parameters.

Reshapes, broadcasts, casts, attributes and the values of constants are all ignored here.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from treadle.dialects.graph import FunctionOp, GraphBuilder, TransposeOp
from treadle.patterns.reports import Miss, MissReason
from treadle.patterns.spellings import get_equivalent_forms
from treadle.patterns.terms import Term, find_reachable_terms
from treadle.patterns.tracing import Traced

type Bindings = Mapping[Term, tuple[Term, ...]]
"""Maps each visited term of the pattern to its candidate terms in the graph."""


def format_located_term(term: Term) -> str:
    return f"{term} at {term.place}" if term.place else str(term)


def build_miss(
    reason: MissReason, progress: int, pattern: Term, target: Term, expected: str, actual: str
) -> Miss:
    return Miss(
        reason,
        progress,
        format_located_term(pattern),
        format_located_term(target),
        expected,
        actual,
    )


def enumerate_pairings(pattern: Term, target: Term) -> Iterator[tuple[Term, Term, Sequence[Term]]]:
    """Yield equivalent forms of both terms with the same op, and each order of graph operands."""
    for first in get_equivalent_forms(pattern):
        for second in get_equivalent_forms(target):
            is_same_op = first.op and second.op and first.name == second.name
            if is_same_op and len(first.inputs) == len(second.inputs):
                yield from ((first, second, order) for order in _list_operand_orders(second))


def _list_operand_orders(term: Term) -> list[tuple[Term, ...]]:
    commutes = isinstance(term.op, FunctionOp) and term.op.FUNCTION.commutative
    distinct = commutes and term.inputs[0] is not term.inputs[1]
    return [term.inputs, term.inputs[::-1]] if distinct else [term.inputs]


class Outline:
    def __init__(self, pattern: Traced, candidates: Callable[[Term], Sequence[Term]]) -> None:
        """`candidates` returns the terms that may be outputs together with a given one."""
        self._pattern, self._candidates = pattern, candidates
        self._common_op_counts: dict[tuple[Term, Term], int] = {}
        # Start from the output with the most ops, which may determine the others.
        sizes = [
            len(list(find_reachable_terms([x], lambda term: term.inputs))) for x in pattern.outputs
        ]
        self._order = sorted(range(len(sizes)), key=lambda n: -sizes[n])
        self._root: Term | None = None
        self._failures: dict[Term, tuple[int, Term, Term, str]] = {}

    def find_candidate_matches(
        self, root: Term
    ) -> Iterator[tuple[list[tuple[Term, ...]], list[Term]]]:
        """Yield the candidates for each parameter, and the outputs, of each match at `root`."""
        self._root, seen = root, set()
        for bindings, found in self._match_outputs(self._order, [root], {}):
            choices = [bindings[parameter] for parameter in self._pattern.inputs]
            outputs = [found[n] for n in range(len(found))]
            if (key := (*choices, *outputs)) not in seen:
                seen.add(key)
                yield choices, outputs

    def nearest_miss(self) -> Miss | None:
        """Return the failure at the root that has the most ops in common with the pattern."""
        anchor = self._pattern.outputs[self._order[0]]
        if not self._failures:
            return None
        root = max(
            self._failures, key=lambda r: (self._count_common_ops(anchor, r), self._failures[r][0])
        )
        progress, pattern, target, expected = self._failures[root]
        progress += self._count_common_ops(anchor, root)
        return build_miss(MissReason.OP, progress, pattern, target, expected, target.name)

    def _match_outputs(
        self, order: Sequence[int], candidates: Sequence[Term], bindings: Bindings
    ) -> Iterator[tuple[Bindings, dict[int, Term]]]:
        position, *rest = order
        for candidate in candidates:
            for extended in self._match(self._pattern.outputs[position], candidate, bindings):
                if not rest:
                    yield extended, {position: candidate}
                    continue
                for final, found in self._match_outputs(
                    rest, self._candidates(candidate), extended
                ):
                    if all(other.number != candidate.number for other in found.values()):
                        yield final, {position: candidate, **found}

    def _match(self, pattern: Term, operand: Term, bindings: Bindings) -> Iterator[Bindings]:
        pattern, target = pattern.core, operand.core
        if pattern.is_fixed:
            if target.is_fixed:
                yield bindings
            else:
                self._record_failure(bindings, pattern, target, "a constant")
        elif pattern.op is None:
            yield from self._bind(pattern, [x for x in operand.layers if not x.is_sealed], bindings)
        elif pattern in bindings and bindings[pattern][0].number == target.number:
            yield bindings
        else:
            entered, paired = {**bindings, pattern: (target,)}, False
            for form, _, operands in enumerate_pairings(pattern, target):
                paired = True
                yield from self._match_all(form.inputs, operands, entered)
            if isinstance(pattern.op, TransposeOp) and pattern.inputs[0].op is None:
                yield from self._bind(
                    pattern.inputs[0], _invert_transpose(pattern.op, operand), entered
                )
            if not paired:
                self._record_failure(bindings, pattern, target, pattern.name)

    def _match_all(
        self, pattern: Sequence[Term], target: Sequence[Term], bindings: Bindings
    ) -> Iterator[Bindings]:
        if not pattern:
            yield bindings
            return
        for extended in self._match(pattern[0], target[0], bindings):
            yield from self._match_all(pattern[1:], target[1:], extended)

    def _bind(
        self, parameter: Term, choices: Sequence[Term], bindings: Bindings
    ) -> Iterator[Bindings]:
        numbers = {choice.number for choice in choices}
        if kept := tuple(x for x in bindings.get(parameter, choices) if x.number in numbers):
            yield {**bindings, parameter: kept}
        elif choices and parameter in bindings:
            first = format_located_term(bindings[parameter][0].core)
            self._record_failure(
                bindings, parameter, choices[-1], f"the same value at each use: {first}"
            )

    def _record_failure(
        self, bindings: Bindings, pattern: Term, target: Term, expected: str
    ) -> None:
        assert self._root is not None
        if len(bindings) > self._failures.get(self._root, (-1,))[0]:
            self._failures[self._root] = len(bindings), pattern, target, expected

    def _count_common_ops(self, pattern: Term, target: Term) -> int:
        """Count the ops that are equal at the same position, even below an op that differs."""
        key = pattern, target = pattern.core, target.core
        if key not in self._common_op_counts:
            operand_counts = [
                sum(map(self._count_common_ops, pattern.inputs, order, strict=False))
                for order in (_list_operand_orders(target) if pattern.op and target.op else [()])
            ]
            self._common_op_counts[key] = max(operand_counts) + (
                pattern.op is not None and pattern.name == target.name
            )
        return self._common_op_counts[key]


def _invert_transpose(op: TransposeOp, term: Term) -> list[Term]:
    """Return terms whose transpose may be `term`, since exporters merge and fold transposes."""
    rank = term.spec.rank
    if rank < 2 or not (term.flat.is_fixed or isinstance(term.flat.op, TransposeOp)):
        return []
    inverses = [(*range(rank - 2), rank - 1, rank - 2), (*range(rank),)[::-1]]
    if rank == len(op.axes.data):
        inverses.insert(0, tuple(np.argsort(op.axes.data).tolist()))
    return [
        term.graph.derive(term, partial(GraphBuilder.transpose, axes=axes), term)
        for axes in dict.fromkeys(inverses)
    ]
