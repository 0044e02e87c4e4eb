"""The circular functions and their inverses."""

import math

from treadle.dialects.types import FLOAT64, get_lane_count
from treadle.lowering.math.coefficients import ASIN, ATAN, COT, INVERSE_PI, PI, SIN, TABLE_SCALE
from treadle.lowering.math.vector import (
    Vector,
    Vectors,
    apply_slow_path,
    clamp,
    copysign,
    fast_two_sum,
    fma,
    odd_series,
    polynomial,
    repeat,
    rint,
    sqrt,
    two_product,
    two_sum,
    where,
)


def reduce_huge(x: Vector, step: Vector, phase: Vector) -> Vectors:
    """`_reduce` for any `x`, by Payne and Hanek's method.

    It multiplies by all the bits of `1 / pi` that can matter, one float64 of them at a time.
    Each product is exact, and drops its even integer part before it joins the sum.
    """
    b, words = x.builder, INVERSE_PI[x.width]
    step, phase = step.cast(FLOAT64), phase.cast(FLOAT64)
    scaled = x.cast(FLOAT64) * 2.0**-TABLE_SCALE / step

    def add_word(table: Vector, n: Vector, high: Vector, low: Vector) -> Vectors:
        word = x.wrap(b.splat(b.extract(table.value, 0), get_lane_count(x.value)))
        for term in two_product(scaled, word):
            high, error = two_sum(high, fma(rint(term * 0.5), -2, term))
            n = n + rint(high)
            high, low = fast_two_sum(high - rint(high), low + error)
        rotated = b.shuffle(table.value, table.value, [*range(1, len(words)), 0])
        return x.wrap(rotated), n, high, low

    table = x.wrap(b.vector([b.constant(word, FLOAT64) for word in words]))
    _, n, high, low = repeat(len(words), add_word, table, phase.full(0), phase, phase.full(0))
    pi, pi_rest, _ = PI[64]
    r = fma(high, pi, fma(high, pi_rest, low * pi)) * step
    return n.cast(x.dtype) + x.rounder, r.cast(x.dtype)


def _reduce(x: Vector, step: float, phase: float = 0) -> Vectors:
    """For `x = (n - phase) step pi + r`, a float whose last bit is that of `n`, and `r`."""
    if phase:
        rounded = fma(x, 1 / (step * math.pi), phase) + x.rounder
        multiple = rounded - x.rounder - phase
    else:
        rounded = fma(x, 1 / (step * math.pi), x.rounder)
        multiple = rounded - x.rounder
    r = x
    for piece in PI[x.width]:
        r = fma(multiple, -step * piece, r)
    return apply_slow_path(
        abs(x) > 2.0 ** (x.fraction_bits - 8),
        lambda: x.library.call(reduce_huge, x, x.full(step), x.full(phase), inline=False),
        [rounded, r],
    )


def _sine(x: Vector, phase: float) -> Vector:
    """`sin(x + phase pi)`, from one polynomial over half a period."""
    rounded, r = _reduce(x, 1, phase)
    sine = clamp(odd_series(r, SIN), 1)  # Rounding could exceed one, the domain of `acos`.
    return (sine.bits ^ (rounded.bits << (x.width - 1))).as_float


def sin(x: Vector) -> Vector:
    return _sine(x, 0)


def cos(x: Vector) -> Vector:
    return _sine(abs(x), 0.5)


def tan(x: Vector) -> Vector:
    rounded, r = _reduce(x, 0.5)
    r_cot_r = fma(r * r, polynomial(r * r, COT), 1)
    even = (rounded.bits & 1).equals(0)
    return where(even, r, -r_cot_r) / where(even, r_cot_r, r)


def _folded_asin(x: Vector) -> tuple[Vector, Vector]:
    """Return the mask `|x| > 0.5`, and `acos(|x|) / 2` where it is set, else `asin(|x|)`."""
    large = abs(x) > 0.5
    square = where(large, fma(abs(x), -0.5, 0.5), x * x)
    root = where(large, sqrt(square), abs(x))
    return large, fma(root * square, polynomial(square, ASIN), root)


def asin(x: Vector) -> Vector:
    large, angle = _folded_asin(x)
    return copysign(where(large, fma(angle, -2, math.pi / 2), angle), x)


def acos(x: Vector) -> Vector:
    large, angle = _folded_asin(x)
    near_end = where(x < 0, fma(angle, -2, math.pi), angle + angle)
    return where(large, near_end, math.pi / 2 - copysign(angle, x))


def atan(x: Vector) -> Vector:
    steep = abs(x) > 1
    angle = odd_series(where(steep, 1 / abs(x), abs(x)), ATAN)
    return copysign(where(steep, math.pi / 2 - angle, angle), x)


def atan2(y: Vector, x: Vector) -> Vector:
    steep = abs(y) > abs(x)
    small, large = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    # Two zeros have slope zero, and two infinities slope one.
    slope = where(small.equals(large), where(large > 0, 1, large), small / large)
    angle = odd_series(slope, ATAN)
    angle = where(steep, math.pi / 2 - angle, angle)
    return copysign(where(copysign(1, x) < 0, math.pi - angle, angle), y)
