"""Remainders, integer powers and other functions that need no approximation."""

import math

from treadle.lowering.math.vector import (
    Vector,
    Vectors,
    apply,
    apply_slow_path,
    clamp_below,
    copysign,
    fma,
    repeat,
    sqrt,
    where,
)

FAST_EXPONENT_BITS = 4


def sign(x: Vector) -> Vector:
    if x.dtype.kind == "u":
        return where(x > 0, 1, x)
    # `abs` turns -0 into 0 as NumPy does, and keeps NaN.
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def nextafter(x: Vector, toward: Vector) -> Vector:
    outward = (toward > x) ^ (x < 0)
    neighbour = where(outward, x.bits + 1, x.bits - 1).as_float
    min_subnormal = x.smallest_normal * 2.0**-x.fraction_bits
    neighbour = where(x.equals(0), copysign(min_subnormal, toward), neighbour)
    return where((x < toward) | (x > toward), neighbour, where(x.equals(x), toward, x))


def hypot(x: Vector, y: Vector) -> Vector:
    """Operands whose squares would overflow or underflow are scaled by a power of two."""
    swap = abs(y) > abs(x)
    small, large = where(swap, abs(x), abs(y)), where(swap, abs(y), abs(x))

    def norm(a: Vector, b: Vector) -> Vector:
        return sqrt(fma(a, a, b * b))

    def rescale() -> Vectors:
        factor = 2.0 ** (3 * x.bias // 4)
        scale = where(large > 1, 1 / factor, x.full(factor))
        result = norm(large * scale, small * scale) / scale
        return [where(large.equals(math.inf) | small.equals(math.inf), math.inf, result)]

    limit = 2.0 ** (x.bias // 3)
    return apply_slow_path(~((large > 1 / limit) & (large < limit)), rescale, [norm(large, small)])[
        0
    ]


def integer_pow(base: Vector, exponent: Vector) -> Vector:
    """Exponentiation by squaring. A negative `exponent` gives the exact power, truncated."""

    def step(result: Vector, square: Vector, rest: Vector) -> Vectors:
        return where((rest & 1).equals(0), result, result * square), square * square, rest >> 1

    def finish() -> Vectors:
        power = repeat(base.width - FAST_EXPONENT_BITS, step, result, square, rest)[0]
        return [where((exponent < 0) & abs(base).differs(1), 0, power)]

    result, square, rest = repeat(FAST_EXPONENT_BITS, step, base.full(1), base, exponent)
    return apply_slow_path(rest.differs(0), finish, [result])[0]


def _short_remainder(a: Vector, b: Vector) -> Vector:
    """Exact for positive `a` and `b` whose quotient fits in the significand."""
    r = fma(-apply("trunc", a / b), b, a)
    # The quotient may have been rounded up to the next integer.
    return where(r < 0, r + b, r)


def rem(x: Vector, y: Vector) -> Vector:
    a, b = abs(x), abs(y)
    digits, exponent_field = x.fraction_bits - 2, x.bits_of(math.inf)

    def long_division() -> Vectors:
        normal = where(b < b.smallest_normal, b * 2.0**b.fraction_bits, b)
        significand = ((normal.bits & (2**b.fraction_bits - 1)) | b.bits_of(1)).as_float

        def step(r: Vector) -> Vectors:
            binade = (r.bits & exponent_field).as_float * 2.0**-digits
            return [_short_remainder(r, clamp_below(significand * binade, b))]

        return repeat((2 * x.bias + x.fraction_bits) // (digits - 1), step, a)

    (reduced,) = apply_slow_path(a > b * 2.0**x.fraction_bits, long_division, [a])
    return where(a < b, x, copysign(_short_remainder(reduced, b), x))


def _crosses_zero(r: Vector, y: Vector) -> Vector:
    """Whether flooring the quotient differs from truncating it, given the remainder `r`."""
    return r.differs(0) & ((r < 0) ^ (y < 0))


def mod(x: Vector, y: Vector) -> Vector:
    """If the floored quotient is exact or one too high, a multiply-add gives the remainder."""

    def from_rem() -> Vectors:
        r = rem(x, y)
        return [where(_crosses_zero(r, y), r + y, r)]

    quotient = apply("floor", x / y)
    r = fma(-quotient, y, x)
    r = r + where(r * copysign(1, y) < 0, y, 0)
    is_fast_path = (abs(quotient) < 2.0**x.fraction_bits) & (abs(y) < math.inf)
    return copysign(apply_slow_path(~is_fast_path, from_rem, [r])[0], y)


def floor_div(x: Vector, y: Vector) -> Vector:
    """Return the quotient consistent with `mod`, rounded at the same steps as NumPy's."""
    r = rem(x, y)
    quotient = (x - r) / y
    quotient = where(_crosses_zero(r, y), quotient - 1, quotient)
    floor = apply("floor", quotient)
    nearest = where(quotient - floor > 0.5, floor + 1, floor)
    return where(y.equals(0), x / y, copysign(nearest, x / y))
