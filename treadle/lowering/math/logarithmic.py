"""Logarithms, and the functions that are built on `x = 2^n m` with `m` near one."""

import math
from fractions import Fraction

from treadle.dialects.types import FLOAT64
from treadle.lowering.math.coefficients import (
    CBRT,
    LN2,
    LOG,
    LOG10_2,
    LOG10_E,
    LOG_TAIL,
    SHORT_EXP2,
    SHORT_LOG,
)
from treadle.lowering.math.exponential import LOG_2, exp_of_sum
from treadle.lowering.math.vector import (
    Operand,
    Table,
    Vector,
    Vectors,
    apply_slow_path,
    clamp,
    copysign,
    fast_two_sum,
    fma,
    polynomial,
    power_of_two,
    rint,
    sqrt,
    two_product,
    where,
)


def _split_normal(x: Vector) -> Vectors:
    low_bits = x.bits_of(math.sqrt(0.5))
    shifted = x.bits + (x.bits_of(1) - low_bits)
    # AVX2 cannot convert 64-bit integers, so the exponent is placed in a float's low bits.
    stored = ((shifted >> x.fraction_bits) | x.bits_of(x.rounder)).as_float
    m = (shifted & (2**x.fraction_bits - 1)) + low_bits
    return stored - (x.rounder + x.bias), m.as_float


def _split(x: Vector) -> Vectors:
    """Return `n`, and `m` in `sqrt(1/2)` to `sqrt(2)`. `n` is `log(x)` where that is not finite."""

    def slow_path() -> Vectors:
        n, m = _split_normal(x * 2.0**x.fraction_bits)
        n = where(x > 0, n - x.fraction_bits, where(x < 0, math.nan, x.full(-math.inf)))
        return where(x < 1, n, x), m

    low_bits = x.bits_of(x.smallest_normal)
    return apply_slow_path(
        x.bits - low_bits >= x.bits_of(math.inf) - low_bits, slow_path, _split_normal(x)
    )


def _log_near_one(m: Vector, table: Table = LOG) -> Vector:
    """`2 atanh(s)` for `s = f / (2 + f)`. As `2 s = f - s f`, the exact `f` can lead the sum."""
    f = m - 1
    s = f / (m + 1)
    square = s * s
    return fma(s, fma(square, polynomial(square, table), -f), f)


def log(x: Vector) -> Vector:
    n, m = _split(x)
    return fma(n, LOG_2, _log_near_one(m))


def log2(x: Vector) -> Vector:
    n, m = _split(x)
    return fma(_log_near_one(m), 1 / LOG_2, n)


def log10(x: Vector) -> Vector:
    """Both constants are split into high and low parts, so that powers of ten give integers."""
    n, m = _split(x)
    log_m = _log_near_one(m)
    (two, two_rest), (e, e_rest) = LOG10_2[x.width], LOG10_E[x.width]
    return fma(n, two, fma(log_m, e, fma(log_m, e_rest, n * two_rest)))


def _log1p(x: Vector, doublings: Operand = 0) -> Vector:
    """`log((1 + x) 2^doublings)`, with a first-order correction for the rounding of `1 + x`."""
    total, error = fast_two_sum(1, x)
    n, m = _split(total)
    correction = where(abs(n) < x.fraction_bits + 1, error / total, 0)
    return fma(n + doublings, LOG_2, _log_near_one(m) + correction)


def log1p(x: Vector) -> Vector:
    return copysign(_log1p(x), x)


def _log_of_root_sum(x: Vector, less_one: Vector) -> Vector:
    """`log1p(less_one)`, or `log(2 x)` where that is the same and `x^2` may have overflowed."""
    huge = x > 2.0 ** (x.fraction_bits + 1)
    return _log1p(where(huge, x, less_one), where(huge, x.full(1), 0))


def asinh(x: Vector) -> Vector:
    a = abs(x)
    return copysign(_log_of_root_sum(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x)


def acosh(x: Vector) -> Vector:
    t = where(x < 1, math.nan, x - 1)
    return _log_of_root_sum(x, t + sqrt(fma(t, t, t + t)))


def atanh(x: Vector) -> Vector:
    a = where(abs(x) > 1, math.nan, abs(x))
    return copysign(0.5 * _log1p(fma(a + a, a / (1 - a), a + a)), x)


def cbrt(x: Vector) -> Vector:
    n, m = _split(abs(x))
    thirds, rounder = rint(n * (1 / 3)), x.rounder + x.bias
    cube = m * power_of_two(fma(thirds, -3, n) + rounder)
    root = polynomial(cube, CBRT)
    for _ in range(x.width // 32):  # Each Halley iteration triples the correct digits.
        residual = fma(root * root, root, -cube)
        root = fma(-root, residual / fma(cube, 3, residual + residual), root)
    return where(abs(n) < math.inf, copysign(root * power_of_two(thirds + rounder), x), x)


def _log_extended(n: Vector, m: Vector) -> tuple[Vector, Vector]:
    """Return `log(2^n m)` as a sum of two float64s, accurate to about 65 bits."""
    f = m - 1
    s = f / (m + 1)
    s_rest = fma(-s, f, fma(s, -2, f)) / (m + 1)
    square, square_rest = two_product(s, s)
    cube, cube_rest = two_product(square, s)
    cube_rest = fma(square_rest, s, cube_rest)
    term, rest = two_product(cube, 2 / 3)
    rest = fma(cube, float(Fraction(2, 3) - Fraction(2 / 3)), fma(cube_rest, 2 / 3, rest))
    rest = fma(s_rest + s_rest, fma(square, square, square) + 1, rest)
    rest = fma(cube * square, polynomial(square, LOG_TAIL), rest)

    ln2, ln2_rest = LN2[m.width]
    total, total_rest = two_product(n, ln2)
    rest = fma(n, ln2_rest, total_rest) + rest
    for addend in (s + s, term):
        total, error = fast_two_sum(total, addend)
        rest = rest + error
    return fast_two_sum(total, rest)


def _power_in_float64(x: Vector, y: Vector) -> Vector:
    """`2^(y log2(x))` for float32. The exponential magnifies errors, so it needs extra bits."""
    n, m, y = (value.cast(FLOAT64) for value in (*_split(x), y))
    exponent = clamp(y * fma(_log_near_one(m, SHORT_LOG), 1 / LOG_2, n), 2 * x.bias)
    rounder = y.rounder + y.bias
    rounded = exponent + rounder
    r = exponent - (rounded - rounder)
    return (fma(polynomial(r, SHORT_EXP2), r, 1) * power_of_two(rounded)).cast(x.dtype)


def _power_in_pairs(x: Vector, y: Vector) -> Vector:
    """`exp(y log(x))` for float64, whose extra bits come from sums of two floats."""
    n, m = _split(x)
    log_x, log_rest = _log_extended(n, m)
    high, low = two_product(y, where(abs(n) < math.inf, log_x, n))
    return exp_of_sum(high, where(abs(high) < x.bias, fma(y, log_rest, low), 0))


def float_pow(x: Vector, y: Vector) -> Vector:
    magnitude = (_power_in_pairs if x.dtype == FLOAT64 else _power_in_float64)(abs(x), y)

    def slow_path() -> Vectors:
        is_integer = rint(y).equals(y)
        odd = is_integer & rint(y * 0.5).differs(y * 0.5)
        result = where(abs(x).equals(1) & is_integer | x.equals(1) | y.equals(0), 1, magnitude)
        result = where(odd, copysign(result, x), result)
        return [where((x < 0) & (x > -math.inf) & ~is_integer, math.nan, result)]

    is_fast_path = (x > 0) & (x + abs(y) < math.inf)
    return apply_slow_path(~is_fast_path, slow_path, [magnitude])[0]
