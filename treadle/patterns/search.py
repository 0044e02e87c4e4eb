"""Finds the non-overlapping matches of one pass in one block."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, product

from treadle.dialects.types import Spec
from treadle.errors import PassFileError
from treadle.patterns.conditions import Matched
from treadle.patterns.equality import Equality
from treadle.patterns.files import PassFile
from treadle.patterns.lifting import SizeNeededError
from treadle.patterns.outline import Outline, build_miss, format_located_term
from treadle.patterns.reports import Miss, MissReason, nearest
from treadle.patterns.terms import Term, TermGraph, find_reachable_terms
from treadle.patterns.tracing import Traced, trace

_MAX_CHOICES = 256


@dataclass(frozen=True, eq=False)
class Match:
    inputs: Sequence[Term]
    outputs: Sequence[Sequence[Term]]
    """For each result, the terms that hold it: a graph may compute one more than once."""
    replacement: Traced


class Search:
    def __init__(self, source: PassFile, graph: TermGraph) -> None:
        self.matches: list[Match] = []
        self._source, self._graph = source, graph
        self._pattern, self._replacement = (
            cache(self._trace_pattern),
            cache(self._trace_replacement),
        )
        self._claimed: set[Term] = set()
        self._replaced: dict[Term, Match] = {}
        self._best_miss: Miss | None = None
        self._outline = Outline(source.outline, self._list_unclaimed)
        for root in graph.roots:
            if root not in self._claimed:
                self._match_at(root)

    def nearest_miss(self) -> Miss | None:
        return self._best_miss or self._outline.nearest_miss()

    def _list_unclaimed(self, root: Term) -> list[Term]:
        return [term for term in self._graph.roots if self._is_free(term, root)]

    def _is_free(self, term: Term, anchor: Term) -> bool:
        return (
            term not in self._claimed and self._graph.stretch[term] == self._graph.stretch[anchor]
        )

    def _match_at(self, root: Term) -> None:
        for choices, outputs in self._outline.find_candidate_matches(root):
            for inputs in islice(product(*choices), _MAX_CHOICES):
                try:
                    mismatch = self._try_match(inputs, outputs)
                except SizeNeededError as error:
                    expected = "fixed sizes here; the `shapes` option fixes them"
                    mismatch = self._make_miss(
                        MissReason.SYMBOLIC_SIZE, outputs, expected, str(error)
                    )
                if mismatch is None:
                    return
                self._best_miss = nearest([self._best_miss, mismatch])

    def _make_miss(
        self, reason: MissReason, outputs: Sequence[Term], expected: str, actual: str
    ) -> Miss:
        return build_miss(
            reason, 0, self._source.outline.outputs[0].flat, outputs[0], expected, actual
        )

    def _try_match(self, inputs: Sequence[Term], outputs: Sequence[Term]) -> Miss | None:
        """Record the match and return None, or return the reason why it fails."""
        specs = tuple(x.spec for x in inputs)
        if isinstance(pattern := self._pattern(specs), str):
            return self._make_miss(MissReason.SHAPE, outputs, pattern, self._format_specs(specs))
        equality = Equality(dict(zip(pattern.inputs, inputs, strict=True)))
        if difference := next(
            filter(None, map(equality.difference, pattern.outputs, outputs, strict=True)), None
        ):
            return difference
        if condition := self._source.condition:
            with self._source.locate_user_errors("`condition`", condition):
                is_satisfied = bool(condition(*map(Matched.of, inputs)))
            if not is_satisfied:
                expected = f"that the condition at {self._source.place_of(condition)} holds"
                return self._make_miss(
                    MissReason.CONDITION, outputs, expected, self._format_specs(specs)
                )
        duplicates = [self._find_duplicates(x) if len(outputs) > 1 else [x] for x in outputs]
        output_terms = {x for terms in duplicates for x in terms}
        inner = self._find_inner_terms(inputs, output_terms)
        if violation := self._check_legality(inputs, outputs, output_terms, inner):
            return violation
        self.matches.append(Match(inputs, duplicates, self._replacement(specs)))
        self._claimed.update(inner)
        self._replaced.update(dict.fromkeys(output_terms, self.matches[-1]))
        return None

    def _find_duplicates(self, output: Term) -> list[Term]:
        return [x for x in self._graph.twins[output.number] if self._is_free(x, output)]

    def _find_inner_terms(self, inputs: Sequence[Term], output_terms: Iterable[Term]) -> list[Term]:
        """Return the terms that the replacement makes dead, including the outputs."""
        # A derived input represents the term that it was derived from.
        input_numbers = {(x.inputs[0] if x.is_sealed else x).number for x in inputs}

        def get_operands(term: Term) -> list[Term]:
            return [x for x in term.inputs if x.number not in input_numbers and not x.is_fixed]

        return list(find_reachable_terms(output_terms, get_operands))

    def _check_legality(
        self,
        inputs: Sequence[Term],
        outputs: Sequence[Term],
        output_terms: set[Term],
        inner: list[Term],
    ) -> Miss | None:
        inner_set = set(inner)
        for term in inner:
            users = [user for user in term.users if user not in inner_set]
            if term in self._claimed or (users and term.flat not in output_terms):
                actual = (
                    f"also used by {format_located_term(users[0])}"
                    if users
                    else "part of another match"
                )
                pattern_term = next(
                    (x for x in self._list_pattern_terms() if x.name == term.name),
                    self._list_pattern_terms()[0],
                )
                expected = "no use outside the match, since the pattern does not return it"
                return build_miss(MissReason.OUTSIDE_USE, 0, pattern_term, term, expected, actual)
        for name, term in zip(self._source.parameters, inputs, strict=True):
            dependencies = (
                find_reachable_terms([term], self._get_dependencies)
                if len(output_terms) > 1
                else [term]
            )
            if result := next((x for x in dependencies if x in output_terms), None):
                actual = f"`{name}` is computed from {format_located_term(result)}"
                return self._make_miss(
                    MissReason.CYCLE, outputs, "inputs that need no result", actual
                )
        return None

    def _list_pattern_terms(self) -> list[Term]:
        return list(find_reachable_terms(self._source.outline.outputs, lambda term: term.inputs))

    def _get_dependencies(self, term: Term) -> Sequence[Term]:
        """Return the operands that `term` will have once the matches so far are replaced."""
        return self._replaced[term].inputs if term in self._replaced else term.inputs

    def _format_specs(self, specs: Sequence[Spec]) -> str:
        return ", ".join(map("{}: {}".format, self._source.parameters, specs, strict=True))

    def _trace_pattern(self, specs: tuple[Spec, ...]) -> Traced | str:
        try:
            with self._source.locate_user_errors("it does not", self._source.pattern):
                traced = trace(self._source.pattern, specs)
        except PassFileError as error:
            return f"inputs that the pattern accepts ({error})"
        if len(traced.outputs) != len(self._source.outline.outputs):
            return f"inputs for which the pattern has {len(self._source.outline.outputs)} results"
        return traced

    def _trace_replacement(self, specs: tuple[Spec, ...]) -> Traced:
        source, pattern = self._source, self._pattern(specs)
        assert isinstance(pattern, Traced)
        with source.locate_user_errors(
            f"`replacement`, for {self._format_specs(specs)}", source.replacement
        ):
            traced = trace(source.replacement, specs)
        source.check_result_count(traced)
        for n, (new, old) in enumerate(zip(traced.outputs, pattern.outputs, strict=True), 1):
            if new.spec != old.spec:
                raise PassFileError(
                    f"result {n} of `replacement` is {new.spec}, but that of `pattern` is "
                    f"{old.spec}, for {self._format_specs(specs)}",
                    source.place_of(source.replacement),
                )
        return traced
