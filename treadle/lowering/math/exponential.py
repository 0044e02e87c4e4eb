"""Exponentials, and the functions that are built on `x = n log(2) + r` with a small `r`."""

import math
from collections.abc import Sequence

from treadle.lowering.math.coefficients import ERF, EXP, EXP2, EXPM1, LN2, TANH
from treadle.lowering.math.vector import (
    Vector,
    apply_slow_path,
    clamp,
    clamp_above,
    clamp_below,
    copysign,
    evaluate,
    fast_two_sum,
    fma,
    horner,
    odd_series,
    polynomial,
    power_of_two,
    where,
)

LOG_2 = math.log(2)


def _reduce_argument(x: Vector, pieces: Sequence[float], shift: int = 0) -> tuple[Vector, Vector]:
    """For `x = n * sum(pieces) + r`, return `power_of_two`'s input for `2^(n + shift)`, and `r`."""
    rounder = x.rounder + x.bias + shift
    rounded = fma(x, 1 / sum(pieces), rounder)
    for piece in pieces:
        x = fma(rounded - rounder, -piece, x)
    return rounded, x


def _headroom(x: Vector) -> int:
    """Return the exponent offset of scales, which keeps the smallest of them normal.

    One product then rounds to a subnormal result. At `_min_exponent(x)` the scale's bits are zero,
    so -inf and other very negative arguments cost nothing extra.
    """
    return x.fraction_bits + 1


def _min_exponent(x: Vector) -> int:
    return -x.bias - _headroom(x)


def _scale(lowered: Vector, rounded: Vector) -> Vector:
    """Multiply `lowered` by the power of two in `rounded`, which may exceed the exponent range."""
    max_rounded, step = rounded.rounder + 2 * rounded.bias, 2 * _headroom(rounded)

    def scale_twice() -> list[Vector]:
        result = lowered * power_of_two(rounded - step) * 2.0**step
        return [where(rounded > max_rounded + step, math.inf, result)]

    return apply_slow_path(rounded > max_rounded, scale_twice, [lowered * power_of_two(rounded)])[0]


def _exponential(r: Vector, rounded: Vector, coefficients: Sequence[float]) -> Vector:
    lowered = [c * 2.0 ** -_headroom(r) for c in (1, *coefficients)]
    return _scale(evaluate(r, lowered), rounded)


def exp(x: Vector) -> Vector:
    rounded, r = _reduce_argument(
        clamp_below(x, _min_exponent(x) * LOG_2), LN2[x.width], _headroom(x)
    )
    return _exponential(r, rounded, EXP[x.width])


def exp2(x: Vector) -> Vector:
    x = clamp_below(x, _min_exponent(x))
    rounder = x.rounder - _min_exponent(x)
    rounded = x + rounder
    return _exponential(x - (rounded - rounder), rounded, EXP2[x.width])


def exp_of_sum(high: Vector, low: Vector) -> Vector:
    """`exp(high + low)`, close enough to correctly rounded that representable powers are exact."""
    ln2, ln2_rest = LN2[high.width]
    rounded, r = _reduce_argument(
        clamp_below(high, _min_exponent(high) * LOG_2), [ln2], _headroom(high)
    )
    n = rounded - (high.rounder - _min_exponent(high))
    low = fma(n, -ln2_rest, low)
    head, error = fast_two_sum(1, r)
    tail = fma(r * r, polynomial(r, EXPM1), error)
    return _scale((head + fma(low, head + tail, tail)) * 2.0 ** -_headroom(high), rounded)


def _small_expm1(r: Vector) -> Vector:
    return fma(r * r, polynomial(r, EXPM1), r)


def _is_negligible(x: Vector) -> Vector:
    """Return a mask of the lanes where `x^2` is negligible relative to `x`."""
    return abs(x) < 2.0 ** -_headroom(x)


def expm1(x: Vector) -> Vector:
    """`2^n expm1(r) + (2^n - 1)`, computed at half scale because `2^n` alone may overflow."""
    bounded = clamp_above(clamp_below(x, -2 * _headroom(x)), (x.bias + 1.25) * LOG_2)
    rounded, r = _reduce_argument(bounded, LN2[x.width], -1)
    half = power_of_two(rounded)
    return where(_is_negligible(x), x, 2 * fma(half, _small_expm1(r), half - 0.5))


def _hyperbolic_parts(x: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """For `|x| = a + r`: `sinh(a) / 2`, `cosh(a) / 2`, `sinh(r)` and `cosh(r) - 1`."""
    rounded, r = _reduce_argument(clamp_above(abs(x), (x.bias + 2.25) * LOG_2), LN2[x.width], -2)
    positive_exp = power_of_two(rounded)
    negative_exp = (1 / 16) / positive_exp
    square, coefficients = r * r, EXPM1[x.width]
    sinh_r = fma(r * square, horner(square, coefficients[1::2]), r)
    return (
        positive_exp - negative_exp,
        positive_exp + negative_exp,
        sinh_r,
        square * horner(square, coefficients[::2]),
    )


def sinh(x: Vector) -> Vector:
    sinh_a, cosh_a, sinh_r, cosh_r_less_1 = _hyperbolic_parts(x)
    half = sinh_a + fma(cosh_a, sinh_r, sinh_a * cosh_r_less_1)
    return where(_is_negligible(x), x, copysign(2 * half, x))


def cosh(x: Vector) -> Vector:
    sinh_a, cosh_a, sinh_r, cosh_r_less_1 = _hyperbolic_parts(x)
    return 2 * (cosh_a + fma(sinh_a, sinh_r, cosh_a * cosh_r_less_1))


def tanh(x: Vector) -> Vector:
    """The addition formula, with `tanh(n log(2) / 2) = (2^n - 1) / (2^n + 1)`.

    One piece of log(2) is enough: the function flattens faster than that error grows.
    """
    rounded, r = _reduce_argument(clamp(x, _headroom(x)), [LOG_2 / 2])
    scale, tanh_r = power_of_two(rounded), odd_series(r, TANH)
    # Not `scale - 1`, which would lose the sign of a zero.
    below, above = -(1 - scale), 1 + scale
    return fma(tanh_r, above, below) / fma(tanh_r, below, above)


def erf(x: Vector) -> Vector:
    """`-expm1(log(erfc(|x|)))`, where one polynomial gives the logarithm over the whole range."""
    a = clamp_above(abs(x), 4 if x.width == 32 else 6)  # From here on the result is one.
    t = a if x.width == 32 else a / (a + 8)
    rounded, r = _reduce_argument(fma(-a, polynomial(t, ERF), -a), [LOG_2])
    scale = power_of_two(rounded)
    return copysign(fma(scale, _small_expm1(r), scale - 1), x)
