"""One program for calls that differ only in their sizes, or in the values of constants.

Every new call signature is traced with its concrete sizes, so Python may use them freely. The call
is dispatched to a general program only if that program, at those sizes, equals the trace.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

from treadle.dialects.graph.constants import Elements
from treadle.dialects.index import Expr, Index, maximum, product, substitute, var
from treadle.dialects.types import Array, Spec
from treadle.frontends.numpy.replay import Recording

Column = tuple[int, ...]
"""The values of one shape parameter across several traces."""

_MAX_HINT_RATIO = 32
"""A program is tuned for its size hints, and accepts sizes within this factor of them."""
_MAX_DIVISOR = 8


def _get_spec(leaf: Spec | Elements) -> Spec:
    return leaf if isinstance(leaf, Spec) else leaf.spec


def has_same_structure(a: Recording, b: Recording) -> bool:
    """Return whether `a` and `b` differ at most in their shape parameters and constants."""

    def get_leaf_types(recording: Recording) -> list[object]:
        return [(_get_spec(x).dtype, _get_spec(x).rank) for x in recording.leaves]

    return (
        a.body == b.body and a.overwrites == b.overwrites and get_leaf_types(a) == get_leaf_types(b)
    )


def bind(general: Recording, trace: Recording) -> Mapping[int, Array] | None:
    """Return the constants to pass to `general`, by input index; None if `trace` does not match."""
    if not has_same_structure(general, trace):
        return None
    pairs = list(zip(general.leaves, trace.leaves, strict=True))
    expected = [*general.numbers, *(n for leaf in general.leaves for n in _get_spec(leaf).shape)]
    actual = [*trace.numbers, *(n for leaf in trace.leaves for n in _get_spec(leaf).shape)]
    sizes = {
        n.factor: size
        for n, size in zip(expected, actual, strict=True)
        if isinstance(n, Expr) and n.factor and n.factor in general.hints and isinstance(size, int)
    }
    if (
        any(
            not hint / _MAX_HINT_RATIO <= sizes.get(s, 0) <= hint * _MAX_HINT_RATIO
            for s, hint in general.hints.items()
        )
        or [substitute(n, sizes) for n in expected] != actual
        or any(
            isinstance(general_leaf, Elements) and general_leaf != trace_leaf
            for general_leaf, trace_leaf in pairs
        )
    ):
        return None
    inputs = [trace_leaf for general_leaf, trace_leaf in pairs if isinstance(general_leaf, Spec)]
    return {n: x.array for n, x in enumerate(inputs) if isinstance(x, Elements)}


def generalize(traces: Sequence[Recording]) -> Recording | None:
    """Turn constants that differ between `traces` into inputs, and sizes into symbols.

    `traces` satisfy `has_same_structure`, newest last. Return None if a size fits no formula.
    """
    newest, fitter = traces[-1], _SizeFitter()
    leaves: list[Spec | Elements] = []
    for versions in zip(*[trace.leaves for trace in traces], strict=True):
        if all(leaf == versions[-1] for leaf in versions):
            leaves.append(versions[-1])
        else:
            dims = zip(*[_get_spec(leaf).shape for leaf in versions], strict=True)
            leaves.append(
                Spec(_get_spec(versions[-1]).dtype, tuple(map(fitter.fit_dimension, dims)))
            )
    numbers = list(map(fitter.fit_number, zip(*[trace.numbers for trace in traces], strict=True)))
    if None in numbers:
        return None
    return replace(
        newest,
        numbers=tuple(n for n in numbers if n is not None),
        leaves=tuple(leaves),
        hints={name: max(column[-1], 1) for name, column in fitter.symbols.items()},
    )


class _SizeFitter:
    def __init__(self) -> None:
        self.symbols: dict[str, Column] = {}

    def fit_dimension(self, values: Sequence[Index]) -> Index:
        if (expression := self.fit_number(values)) is None:
            expression = var(name := f"size{len(self.symbols)}")
            self.symbols[name] = _filter_integers(values)
        return expression

    def fit_number(self, values: Sequence[Index]) -> Index | None:
        if len(set(values)) == 1:
            return values[0]
        if len(column := _filter_integers(values)) < len(values):
            return None
        for term, terms in self._enumerate_terms():
            low, high = terms.index(min(terms)), terms.index(max(terms))
            if low != high:
                slope = (column[high] - column[low]) // (terms[high] - terms[low])
                intercept = column[low] - slope * terms[low]
                if column == tuple(slope * n + intercept for n in terms):
                    return _build_size(term, slope, intercept)
        return None

    def _enumerate_terms(self) -> Iterator[tuple[Index, Column]]:
        for degree in (1, 2, 3):
            for names in combinations_with_replacement(self.symbols, degree):
                factors = zip(*[self.symbols[name] for name in names], strict=True)
                yield product(map(var, names)), tuple(map(math.prod, factors))
        for name, column in self.symbols.items():
            for divisor in range(2, _MAX_DIVISOR + 1):
                for shift in range(divisor):
                    quotients = tuple((n + shift) // divisor for n in column)
                    yield (var(name) + shift) // divisor, quotients


def _build_size(term: Index, slope: int, intercept: int) -> Index:
    """Return a nonnegative size, factored so that a reshape's size is a product of other sizes."""
    if min(slope, intercept) >= 0:
        return term * slope + intercept
    common = math.gcd(slope, intercept)
    return maximum(term * (slope // common) + intercept // common, 0) * common


def _filter_integers(values: Sequence[Index]) -> Column:
    return tuple(n for n in values if isinstance(n, int))
