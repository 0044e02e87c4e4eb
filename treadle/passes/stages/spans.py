"""A quick numeric model of bounds inference: how much of a tensor one tile of a kernel touches."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from treadle.dialects.index import Call, Index, product, var, variables
from treadle.dialects.index.expr import get_factor_variables, get_terms
from treadle.dialects.program import SizeHints


class Span(NamedTuple):
    """The positions `sum(slope * coordinate) + [low, high]` along one axis of a tensor.

    The coordinates are a stage's axes, or the axes of the grid of tiles.
    """

    slopes: tuple[tuple[int, float], ...]
    low: float
    high: float
    follows: int | None = None
    """The coordinate that the position always equals, whatever the symbolic sizes are."""

    def length(self, tile: Sequence[float]) -> float:
        distance = self.high - self.low
        for coordinate, slope in self.slopes:
            distance += abs(slope) * (tile[coordinate] - 1)
        # A mean tile has fractional sizes; only a division rounds positions down.
        return (distance if all(slope % 1 == 0 for _, slope in self.slopes) else distance // 1) + 1


type Spans = tuple[Span, ...]


def make_full_span(extent: int) -> Span:
    return Span((), 0, max(extent - 1, 0))


def make_identity_span(coordinate: int) -> Span:
    return Span(((coordinate, 1),), 0, 0, coordinate)


def _sum_scaled_spans(
    scaled: Sequence[tuple[float, Span]], low: float = 0, high: float = 0
) -> Span:
    slopes: dict[int, float] = {}
    for scale, span in scaled:
        for coordinate, slope in span.slopes:
            slopes[coordinate] = slopes.get(coordinate, 0) + scale * slope
        ends = scale * span.low, scale * span.high
        low, high = low + min(ends), high + max(ends)
    return Span(tuple(sorted(slopes.items())), low, high)


def compose(read: Span, consumer_spans: Spans) -> Span:
    """Express `read`, a span over a stage's axes, in the coordinates of that stage's spans."""
    if read.follows is not None:
        return consumer_spans[read.follows]
    return _sum_scaled_spans(
        [(slope, consumer_spans[axis]) for axis, slope in read.slopes], read.low, read.high
    )


def union(first: Span, second: Span, extent: int) -> Span:
    if first == second:
        return first
    if first.slopes != second.slopes:
        return make_full_span(extent)
    return Span(first.slopes, min(first.low, second.low), max(first.high, second.high))


def compute_index_span(index: Index, axes: Mapping[str, Span], hints: SizeHints) -> Span | None:
    """Return the span of `index`, or None if only the whole axis is known to contain it."""
    if not isinstance(index, int) and index.factor and index.factor in axes:
        return axes[index.factor]
    scaled = []
    for monomial, coefficient in get_terms(index):
        varying = [f for f in monomial if not get_factor_variables(f).isdisjoint(axes)]
        scale = hints.estimate(product(var(f) for f in monomial if f not in varying)) * coefficient
        span = _compute_factor_span(varying[0], axes, hints) if varying else Span((), 1, 1)
        if span is None or len(varying) > 1:
            return None
        scaled.append((scale, span))
    # Bounds are inferred term by term, so terms that would cancel add up instead.
    signs = {(axis, scale * slope > 0) for scale, span in scaled for axis, slope in span.slopes}
    return _sum_scaled_spans(scaled) if len(signs) == len(dict(signs)) else None


def _compute_factor_span(factor: str, axes: Mapping[str, Span], hints: SizeHints) -> Span | None:
    if not isinstance(factor, Call):
        return axes[factor]
    varying = [arg for arg in factor.args if not variables(arg).isdisjoint(axes)]
    if factor.function == "mod":
        return make_full_span(hints.estimate(factor.args[1]))
    if len(varying) > 1 or (inner := compute_index_span(varying[0], axes, hints)) is None:
        return None
    divisor = hints.estimate(factor.args[1]) if factor.function == "floordiv" else 1
    return _sum_scaled_spans([(1 / max(divisor, 1), inner)])
