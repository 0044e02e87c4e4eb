"""Einstein summation, lowered to matmuls."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder
from treadle.dialects.graph.base import DimensionMismatchError
from treadle.dialects.index import Index, evaluate, product, variables
from treadle.dialects.types import spec_of
from treadle.errors import InvalidProgramError, ShapeError

_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_TYPICAL_SIZE = 128
"""The value assumed for a symbolic dimension when choosing the contraction order."""


class _Term(NamedTuple):
    value: SSAValue
    labels: Sequence[Hashable]
    """One for each axis: a letter, or a negative index for an axis under `...`."""

    def get_axes(self, labels: Sequence[Hashable]) -> list[int]:
        return [self.labels.index(label) for label in labels]


def einsum(b: GraphBuilder, equation: str, operands: Sequence[SSAValue]) -> SSAValue:
    """NumPy's `einsum` on one dtype. The pair with the smallest result is contracted first."""
    terms, output = _parse_equation(equation, operands)
    sizes = _infer_label_sizes(terms)
    terms = [_deduplicate_labels(b, term, sizes) for term in terms]

    def find_live_labels(term_indices: Sequence[int]) -> list[Hashable]:
        others = [term.labels for n, term in enumerate(terms) if n not in term_indices]
        needed = set(output).union(*others)
        return [*dict.fromkeys(x for n in term_indices for x in terms[n].labels if x in needed)]

    def count_elements(pair: Sequence[int]) -> int:
        size = product(sizes[label] for label in find_live_labels(pair))
        return int(evaluate(size, dict.fromkeys(variables(size), _TYPICAL_SIZE)))

    terms = [_sum_unused_labels(b, term, find_live_labels([n])) for n, term in enumerate(terms)]
    while len(terms) > 1:
        pair = min(combinations(range(len(terms)), 2), key=count_elements)
        contracted = _contract(b, terms[pair[0]], terms[pair[1]], find_live_labels(pair), sizes)
        terms = [contracted, *(term for n, term in enumerate(terms) if n not in pair)]
    return b.transpose(terms[0].value, terms[0].get_axes(output))


def _parse_equation(
    equation: str, operands: Sequence[SSAValue]
) -> tuple[list[_Term], list[Hashable]]:
    def expand_ellipsis(text: str, ellipsis_rank: int) -> list[Hashable]:
        before, dots, after = text.partition("...")
        return [*before, *range(-ellipsis_rank if dots else 0, 0), *after]

    inputs, arrow, output = equation.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(operands) or not all(map(_SUBSCRIPTS.fullmatch, [*texts, output])):
        raise InvalidProgramError(f"{equation!r} is not an equation for {len(operands)} operands")
    terms, max_ellipsis_rank = [], 0
    for text, x in zip(texts, operands, strict=True):
        ellipsis_rank = spec_of(x).rank - len(text.replace("...", ""))
        terms.append(_Term(x, expand_ellipsis(text, ellipsis_rank)))
        max_ellipsis_rank = max(max_ellipsis_rank, ellipsis_rank)
        if len(terms[-1].labels) != spec_of(x).rank:
            raise ShapeError(f"the subscripts {text!r} do not fit {spec_of(x)}")
    if not arrow:
        unique_labels = [x for x, count in Counter(inputs).items() if count == 1 and x.isalpha()]
        output = "..." + "".join(sorted(unique_labels))
    letters = output.replace("...", "")
    if len(set(letters).intersection(inputs)) < len(letters):
        raise InvalidProgramError(f"the result of {equation!r} repeats or invents a subscript")
    return terms, expand_ellipsis(output, max_ellipsis_rank)


def _infer_label_sizes(terms: Sequence[_Term]) -> dict[Hashable, Index]:
    sizes: dict[Hashable, Index] = {}
    for value, labels in terms:
        term_sizes: dict[Hashable, Index] = {}
        for label, size in zip(labels, spec_of(value).shape, strict=True):
            previous = sizes.get(label, 1)
            if term_sizes.setdefault(label, size) != size or (
                previous != size and 1 not in (previous, size)
            ):
                specs = " and ".join(str(spec_of(term.value)) for term in terms)
                message = f"the subscript {label!r} has two sizes in {specs}"
                raise DimensionMismatchError(
                    message, size, previous if term_sizes[label] == size else term_sizes[label]
                )
            sizes[label] = previous if size == 1 else size
    return sizes


def _deduplicate_labels(b: GraphBuilder, term: _Term, sizes: Mapping[Hashable, Index]) -> _Term:
    """Take the diagonal of repeated labels, and drop size-1 axes that only broadcast."""
    pairs = zip(term.labels, spec_of(term.value).shape, strict=True)
    labels = [*dict.fromkeys(label for label, size in pairs if size == sizes[label])]
    if len(labels) == len(term.labels):
        return term
    value = b.reindex(
        term.value,
        [sizes[label] for label in labels],
        lambda index: [index[labels.index(a)] if a in labels else 0 for a in term.labels],
    )
    return _Term(value, labels)


def _sum_unused_labels(b: GraphBuilder, term: _Term, live_labels: Sequence[Hashable]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in live_labels]
    return _Term(b.reduce("add", term.value, axes), live_labels)


def _contract(
    b: GraphBuilder,
    left: _Term,
    right: _Term,
    live_labels: Sequence[Hashable],
    sizes: Mapping[Hashable, Index],
) -> _Term:
    batch = [x for x in live_labels if x in left.labels and x in right.labels]
    rows = [x for x in live_labels if x not in right.labels]
    columns = [x for x in live_labels if x not in left.labels]
    summed = [x for x in left.labels if x not in live_labels]

    def reshape_to_matrices(
        term: _Term, row_labels: list[Hashable], column_labels: list[Hashable]
    ) -> SSAValue:
        groups = [*([label] for label in batch), row_labels, column_labels]
        ordered = b.transpose(term.value, term.get_axes(batch + row_labels + column_labels))
        return b.reshape(ordered, [product(sizes[label] for label in group) for group in groups])

    factors = reshape_to_matrices(left, rows, summed), reshape_to_matrices(right, summed, columns)
    result = b.matmul(*factors) if summed else b.apply("mul", *factors)
    labels = batch + rows + columns
    return _Term(b.reshape(result, [sizes[label] for label in labels]), labels)
