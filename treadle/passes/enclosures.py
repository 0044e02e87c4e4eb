"""Arrays with an error radius for each element, and the rules that propagate the radii.

A radius estimates how far a correct compiler may move an element: it may reorder sums, fuse
multiply-adds and approximate elementary functions.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    get_dtype_kind,
    get_float_info,
)

type Evaluate = Callable[..., Array]

UNSPECIFIED = np.inf
"""The radius of an element that may have any value, NaN included."""
ANY_FINITE = 1e307
"""The radius of an element that may have any value but an infinity or a NaN."""
EITHER_ZERO = 5e-324
"""The radius of a zero that may have either sign."""

_ELEMENTARY_ULPS = 4
_SHORT_SCALE = 16
_ARITHMETIC = {"add", "sub", "mul", "fma", "div", "sqrt"}
_UNROUNDED = {
    *("neg", "abs", "sign", "max", "min", "floor", "ceil", "round", "trunc", "select"),
    *("copysign", "nextafter", "rem", "mod", "floor_div"),
}
_EITHER_ZERO_RESULTS = {"max", "min", "sign", "mod", "floor_div"}


@dataclass(frozen=True)
class Enclosure:
    value: Array
    """What NumPy computes."""
    radius: Array
    """float64, with the shape of `value`. It is 0 where every correct result has the same bits."""

    @classmethod
    def create(cls, value: ArrayLike, radius: ArrayLike = 0.0) -> Self:
        value, radius = np.asarray(value), np.asarray(radius, FLOAT64)
        if radius.any():
            is_specified = radius < UNSPECIFIED
            radius = np.where(is_specified, np.where(np.isfinite(value), radius, 0), UNSPECIFIED)
        return cls(value, np.broadcast_to(radius, value.shape))

    @property
    def is_exact(self) -> bool:
        return not self.radius.any()

    @property
    def is_inexact(self) -> Array:
        """For each element, whether more than the sign of a zero is uncertain."""
        return np.asarray(self.radius > EITHER_ZERO)

    def compute_corners(self) -> list[Array]:
        """The least and the greatest possible arrays, widened; just one if they are the same."""
        value, is_inexact = _widen(self.value), self.is_inexact
        if self.is_exact:
            return [value]
        if not _is_float(value):
            limits = (0, 1) if value.dtype == BOOL else _get_integer_limits(value.dtype)
            return [np.where(is_inexact, np.array(end, value.dtype), value) for end in limits]
        is_zero, is_unspecified = (self.radius > 0) & (value == 0), self.radius == UNSPECIFIED
        low = np.where(is_inexact, value - self.radius, np.where(is_zero, -0.0, value))
        high = np.where(is_inexact, value + self.radius, np.where(is_zero, 0.0, value))
        # NaN is the greatest value in a sort, and `max` and `min` both propagate it.
        return [np.where(is_unspecified, -np.inf, low), np.where(is_unspecified, np.nan, high)]

    def include(self, other: Array) -> Enclosure:
        """Widen the radius until it holds `other`."""
        return Enclosure.create(
            self.value, np.maximum(self.radius, measure_distance(self.value, other))
        )

    def drop_finite_radii(self) -> Enclosure:
        return Enclosure.create(self.value, _mark_unspecified(self.radius == UNSPECIFIED))

    def allow_either_zero(self) -> Enclosure:
        if not _is_float(self.value):
            return self
        return Enclosure.create(
            self.value, np.maximum(self.radius, (self.value == 0) * EITHER_ZERO)
        )


def measure_distance(first: Array, second: Array) -> Array:
    """The least radius around `first` that holds `second`."""
    if not _is_float(first):
        return np.where(first == second, 0, UNSPECIFIED)
    first, second = _widen(first), _widen(second)
    distance = np.asarray(np.abs(first - second))
    distance[np.isnan(distance)] = UNSPECIFIED
    distance[np.isnan(first) & np.isnan(second)] = 0
    is_equal = first == second
    distance[is_equal] = 0
    distance[is_equal & (np.signbit(first) != np.signbit(second))] = EITHER_ZERO
    return distance


def enclose_monotonic(evaluate: Evaluate, operands: Sequence[Enclosure], dtype: DType) -> Enclosure:
    """For an op that only selects elements, and whose result never falls as an operand rises."""
    value = np.asarray(evaluate(*[x.value for x in operands])).astype(dtype, copy=False)
    if all(x.is_exact for x in operands):
        return Enclosure.create(value)
    corners = [x.compute_corners() for x in operands]
    low, high = (np.asarray(evaluate(*[ends[end] for ends in corners])) for end in (0, -1))
    return Enclosure.create(value).include(low).include(high)


def enclose_function(
    name: str, operands: Sequence[Enclosure], dtype: DType, *, bit_exact: bool = False
) -> Enclosure:
    """With `bit_exact`, `+ - * / sqrt` of exact operands are exact, as they are in NumPy."""
    meaning = FUNCTIONS[name].meaning
    value = np.asarray(meaning(*[x.value for x in operands])).astype(dtype, copy=False)
    radius = _propagate_radii(name, operands)
    if name == "copysign":  # The sign of a NaN is unspecified.
        radius = np.where(np.isnan(operands[1].value), UNSPECIFIED, radius)
    if _is_float(value) and name not in _UNROUNDED:
        rounding = _bound_rounding(name, [x.value for x in operands], value)
        if bit_exact and name in _ARITHMETIC - {"fma"}:
            rounding = np.where(radius > EITHER_ZERO, rounding, 0)
        radius = np.where(rounding > 0, radius + rounding, radius)
    result = Enclosure.create(value, radius)
    return result.allow_either_zero() if name in _EITHER_ZERO_RESULTS else result


def enclose_cast(x: Enclosure, dtype: DType) -> Enclosure:
    value = x.value.astype(dtype)
    if not _is_float(x.value):
        radius = np.minimum(x.radius, 1) if x.value.dtype == BOOL else x.radius
        return Enclosure.create(
            value, radius if _is_float(value) else _mark_unspecified(radius > 0)
        )
    distances = [measure_distance(value, end.astype(dtype)) for end in x.compute_corners()]
    radius = np.where(x.radius > 0, reduce(np.maximum, distances), 0)
    if dtype == BOOL:
        radius = np.maximum(radius, _mark_unspecified(x.is_inexact & (np.abs(x.value) <= x.radius)))
    elif not _is_float(value):
        low, high = _get_integer_limits(dtype)
        whole = np.trunc(_widen(x.value))
        radius = np.where((whole >= low) & (whole < high + 1), radius, UNSPECIFIED)
    return Enclosure.create(value, np.where(x.radius == UNSPECIFIED, UNSPECIFIED, radius))


def enclose_sum(
    evaluate: Evaluate, operands: Sequence[Enclosure], dtype: DType, *, bit_exact: bool = False
) -> Enclosure:
    """For an op that adds elements of its float operands, in any order.

    With `bit_exact`, a sum that no order can change is exact. A scale moved into it would not be.
    """

    def sum_over(transform: Callable[[Enclosure], Array]) -> Array:
        return np.asarray(evaluate(*[np.asarray(transform(x), FLOAT64) for x in operands]))

    value = np.asarray(evaluate(*[x.value for x in operands])).astype(dtype, copy=False)
    magnitude = sum_over(lambda x: _compute_finite_magnitude(x.value))
    term_count = sum_over(lambda x: x.value != 0)
    rounding = _bound_summation(value, sum_over(lambda x: x.value), magnitude, term_count)
    propagated = sum_over(lambda x: np.where(x.is_inexact, x.radius, 0))
    radius = propagated + rounding
    if bit_exact:
        is_short = sum_over(lambda x: ~_is_short(x.value)) == 0
        is_exact = (is_short & _fits_exactly(magnitude, dtype)) | (term_count <= 2)
        radius = np.where(is_exact & (propagated == 0), 0, radius)
    return Enclosure.create(value, radius).allow_either_zero()


def enclose_product(evaluate: Evaluate, operands: Sequence[Enclosure], dtype: DType) -> Enclosure:
    """For an op that multiplies elements of its float operands, in any order."""
    value = np.asarray(evaluate(*[x.value for x in operands])).astype(dtype, copy=False)
    least = [np.abs(_widen(x.value)) for x in operands]
    epsilon, limit = _get_epsilon(dtype), _get_safe_limit(dtype)
    greatest = [a * (1 + 2 * epsilon) + x.radius for a, x in zip(least, operands, strict=True)]
    is_safe = evaluate(*[np.maximum(a, 1) for a in greatest]) < limit
    is_safe &= evaluate(*[np.where(a == 0, 1, np.minimum(a, 1)) for a in least]) > 1 / limit
    radius = np.where(is_safe, evaluate(*greatest) - evaluate(*least), UNSPECIFIED)
    return Enclosure.create(value, radius).allow_either_zero()


def enclose_contraction(
    contract: Evaluate,
    left: Enclosure,
    right: Enclosure,
    depth: int,
    *,
    is_tiled: bool,
    bit_exact: bool,
) -> Enclosure:
    """For float sums of `depth` products. `is_tiled` lets Winograd spread errors among outputs."""
    dtype, values = left.value.dtype, [_widen(left.value), _widen(right.value)]
    value = np.asarray(contract(left.value, right.value)).astype(dtype, copy=False)
    # Whether infinite terms give an infinity or a NaN depends on how factors are grouped.
    a, b = (np.where(np.isnan(x), 0, x) for x in values)
    magnitude = contract(np.abs(a), np.abs(b))
    if is_tiled:
        magnitude = np.maximum(magnitude, _compute_finite_magnitude(magnitude).max(initial=0))
    radius = _bound_summation(value, contract(*values), magnitude, np.array(depth))
    radius += np.where(magnitude > 0, _get_smallest_normal(dtype), 0)
    if left.is_inexact.any() or right.is_inexact.any():
        radius += _propagate_through_factor(contract, left, b, right.radius)
        radius += _propagate_through_factor(lambda y, x: contract(x, y), right, a, left.radius)
    elif bit_exact and not is_tiled and all(_is_short(x).all() for x in values):
        radius = np.where(_fits_exactly(magnitude * _SHORT_SCALE, dtype), 0, radius)
    return Enclosure.create(value, radius).allow_either_zero()


def _propagate_through_factor(
    contract: Evaluate, x: Enclosure, other: Array, other_radius: Array
) -> Array:
    """The errors of `x` count as independent, or as sharing one sign.

    The worst case would grow by the square root of the depth in every layer of a network.
    """
    if not x.is_inexact.any():
        return np.zeros(())
    radius = np.where(x.is_inexact, x.radius, 0)
    squares = np.where(x.is_inexact, np.maximum(radius**2, _get_smallest_normal(FLOAT64)), 0)
    independent = np.sqrt(contract(squares, (np.abs(other) + other_radius) ** 2))
    return np.asarray(np.maximum(independent, np.abs(contract(radius, other)) / 4))


def _propagate_radii(name: str, operands: Sequence[Enclosure]) -> Array:
    """How far the operands' radii can move an elementwise function, before it is rounded."""
    if all(x.is_exact for x in operands):
        return np.zeros(())
    meaning = FUNCTIONS[name].meaning
    center = np.asarray(meaning(*[_widen(x.value) for x in operands]))
    corners = itertools.product(*[x.compute_corners() for x in operands])
    radius = reduce(np.maximum, (measure_distance(center, meaning(*ends)) for ends in corners))
    if name == "select" or operands[0].value.dtype == BOOL:
        return radius
    is_unspecified = reduce(np.logical_or, [x.radius == UNSPECIFIED for x in operands])
    return np.where(is_unspecified | _is_beyond_corners(name, operands), UNSPECIFIED, radius)


def _is_beyond_corners(name: str, operands: Sequence[Enclosure]) -> Array | bool:
    """Whether the function has a pole, a period or a single point between the operands' corners."""
    x, y = operands[0], operands[-1]
    if not _is_float(x.value):
        return False
    a, b = _widen(x.value), _widen(y.value)
    match name:
        case "div" | "floor_div":
            return np.asarray(y.is_inexact & (np.abs(b) <= y.radius))
        case "mod" | "rem":
            return np.asarray(y.is_inexact | (x.is_inexact & (x.radius > np.abs(b) / 4)))
        case "pow":
            return np.asarray(x.is_inexact & (np.abs(a) <= x.radius) & (b < y.radius))
        case "sin" | "cos" | "tan":
            return np.asarray(x.radius > 0.1)
        case "eq" | "ne":
            is_inexact = x.is_inexact | y.is_inexact
            return np.asarray(is_inexact & (np.abs(a - b) <= x.radius + y.radius))
    return name == "nextafter" and np.asarray((x.radius > 0) | y.is_inexact)


def _bound_rounding(name: str, operands: Sequence[Array], value: Array) -> Array:
    """The error of one elementwise function itself, also when it is fused or regrouped."""
    dtype, operands = value.dtype, [*map(_widen, operands)]
    magnitude, epsilon = _compute_finite_magnitude(value), _get_epsilon(dtype)
    is_finite = reduce(np.logical_and, map(np.isfinite, operands))
    if name in ("add", "sub"):
        magnitude = sum(map(np.abs, operands), np.zeros(()))
        rounding = np.where(np.isinf(value), UNSPECIFIED, epsilon * magnitude)
    elif name in _ARITHMETIC:
        is_zero = reduce(np.logical_or, [x == 0 for x in operands[:2]])
        magnitude = np.abs(_widen(value)) + (2 * np.abs(operands[2]) if name == "fma" else 0)
        rounding = epsilon * magnitude + _get_smallest_normal(dtype)
        rounding = np.where(magnitude > _get_safe_limit(dtype), UNSPECIFIED, rounding)
        rounding = np.where(is_zero, 0, rounding)
    else:
        rounding = _ELEMENTARY_ULPS * epsilon * magnitude + _get_smallest_normal(dtype)
        # An overflow is part of the program's meaning only if float64 has it too.
        if (is_infinite := np.isinf(value)).any():
            overflows = is_infinite & np.isfinite(FUNCTIONS[name].meaning(*operands))
            rounding = np.where(overflows, UNSPECIFIED, rounding)
        return np.asarray(rounding)
    if name in ("add", "sub", "mul"):
        is_exact = reduce(np.logical_and, map(_is_short, operands))
        is_exact = is_exact & _fits_exactly(magnitude * _SHORT_SCALE, dtype)
        if name == "mul":  # A mask of 0 and 1 multiplies the least float.
            is_exact = is_exact | (np.abs(operands[0]) == 1) | (np.abs(operands[1]) == 1)
        is_finite = is_finite & ~is_exact
    return np.where(is_finite, rounding, 0)


def _bound_summation(value: Array, exact: Array, magnitude: Array, term_count: Array) -> Array:
    """The error of a sum in any order. `magnitude` is the sum of the terms' magnitudes."""
    epsilon = _get_epsilon(value.dtype)
    accumulator_epsilon = min(epsilon, _get_epsilon(FLOAT32))
    error = (epsilon + accumulator_epsilon * np.sqrt(term_count)) * magnitude
    error = error + measure_distance(value, exact)
    return np.asarray(np.where(magnitude < _get_safe_limit(value.dtype), error, UNSPECIFIED))


def _is_short(array: Array) -> Array:
    """Whether each element is a small multiple of 1/16. Arithmetic on those rarely rounds."""
    scaled = _widen(array) * _SHORT_SCALE
    return np.asarray((np.rint(scaled) == scaled) & (np.abs(scaled) <= _SHORT_SCALE**3))


def _fits_exactly(magnitude: Array, dtype: DType) -> Array:
    """Whether `dtype` holds every multiple of 1/16 up to `magnitude`."""
    return np.asarray(magnitude * _SHORT_SCALE * _get_epsilon(dtype) <= 1)


def _get_safe_limit(dtype: DType) -> float:
    """Beyond this magnitude, a scale applied in another order can overflow."""
    return float(2.0 ** (get_float_info(dtype).maxexp * 5 / 6))


def _get_epsilon(dtype: DType) -> float:
    return float(get_float_info(dtype).eps)


def _get_smallest_normal(dtype: DType) -> float:
    return float(get_float_info(dtype).smallest_normal)


def _get_integer_limits(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _compute_finite_magnitude(array: Array) -> Array:
    return np.where(np.isfinite(array), np.abs(_widen(array)), 0)


def _mark_unspecified(condition: Array) -> Array:
    return np.where(condition, UNSPECIFIED, 0)


def _is_float(array: Array) -> bool:
    return get_dtype_kind(array.dtype) == "f"


def _widen(array: Array) -> Array:
    return np.asarray(array, FLOAT64) if _is_float(array) else array
