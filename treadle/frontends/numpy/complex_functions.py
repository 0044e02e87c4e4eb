"""The ufuncs on complex numbers, as formulas over real ones, with C's special values."""

import math
from typing import Any

import numpy as np

from treadle.dialects.types import Array
from treadle.frontends.numpy.trace import Rule, get_operand_trace

_MAX_MULTIPLIED_EXPONENT = 99
"""NumPy computes integer powers up to this magnitude by repeated multiplication."""
_COMPLEX_NAN = complex(math.nan, math.nan)


def _make_complex(real: object, imag: object) -> Any:
    trace = get_operand_trace(real, imag)
    return trace.array(trace.builder.pair(trace.tracer(real).value, trace.tracer(imag).value))


def _fma(*operands: object) -> Any:
    trace = get_operand_trace(*operands)
    return trace.array(trace.builder.apply("fma", *[trace.tracer(x).value for x in operands]))


def multiply_fused(a: Array, b: Array) -> Any:
    """Return `a * b`, rounded as in NumPy's array loop on a processor with fused multiply-add."""
    return _make_complex(
        _fma(a.real, b.real, -(a.imag * b.imag)), _fma(a.real, b.imag, a.imag * b.real)
    )


def _multiply_unfused(a: Any, b: Any) -> Any:
    return a.owner.array(a.builder.apply("mul", a.value, b.value))


def _compute_smith_terms(z: Array) -> tuple[Array, Array, Array]:
    """Whether the real part is the larger, the smaller part over the larger, and |z|² / larger."""
    is_real_larger = abs(z.real) >= abs(z.imag)
    large, small = (
        np.where(is_real_larger, z.real, z.imag),
        np.where(is_real_larger, z.imag, z.real),
    )
    ratio = small / large
    return is_real_larger, ratio, large + small * ratio


def _divide(a: Array, b: Array) -> Any:
    """Smith's method, with NumPy's operations in NumPy's order."""
    is_real_larger, ratio, denominator = _compute_smith_terms(b)
    real = np.where(is_real_larger, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = np.where(is_real_larger, a.imag - a.real * ratio, a.imag * ratio - a.real)
    is_zero = b == 0
    scale = np.where(is_zero, np.inf, 1 / denominator)
    return _make_complex(
        np.where(is_zero, a.real, real) * scale, np.where(is_zero, a.imag, imag) * scale
    )


def _compute_reciprocal(z: Array) -> object:
    is_real_larger, ratio, denominator = _compute_smith_terms(z)
    real = np.where(z == 0, np.inf, np.where(is_real_larger, 1, ratio) / denominator)
    return _make_complex(real, -np.where(is_real_larger, ratio, 1) / denominator)


def _halve_if_large(x: Array) -> tuple[Array, Array]:
    """Halve large `x`: `exp(x)` may overflow where its product with a sine does not."""
    is_large = abs(x) > math.floor(math.log(np.finfo(x.dtype).max))
    return is_large, np.where(is_large, x / 2, x)


def _compute_exp(z: Array) -> Any:
    x, y = z.real, z.imag
    is_large, reduced = _halve_if_large(x)
    magnitude = np.exp(reduced)
    extra_factor = np.where(is_large, magnitude, 1)
    real, imag = magnitude * np.cos(y) * extra_factor, magnitude * np.sin(y) * extra_factor
    has_no_phase = np.isinf(x) & ~np.isfinite(y)
    imag = np.where(has_no_phase & (x < 0), np.copysign(0, y), imag)
    return _make_complex(np.where(has_no_phase, magnitude, real), np.where(y == 0, y, imag))


def _compute_log(z: Array) -> Any:
    x, y, limits = abs(z.real), abs(z.imag), np.finfo(z.real.dtype)
    large, small = np.maximum(x, y), np.minimum(x, y)
    # Scaled, the magnitude neither overflows nor loses bits as a subnormal number.
    is_huge, is_tiny = large > limits.max / 2, large < limits.tiny
    shift = np.where(is_huge, -1, np.where(is_tiny, limits.nmant, 0)).astype(x.dtype)
    scale = np.where(is_huge, 0.5, np.where(is_tiny, 1 / limits.eps, 1))
    magnitude = np.hypot(x * scale, y * scale)
    # Near the unit circle, the magnitude is too coarse to give the logarithm or even its sign.
    square = large * large
    excess = _fma(small, small, square - 1) + _fma(large, large, -square)
    is_near_one = (magnitude > 0.75) & (magnitude < 1.25) & ~is_tiny
    real = np.where(is_near_one, np.log1p(excess) / 2, np.log(magnitude) - shift * math.log(2))
    return _make_complex(real, np.arctan2(z.imag, z.real))


def _compute_sqrt(z: Array) -> object:
    x, y, limits = z.real, z.imag, np.finfo(z.real.dtype)
    is_tiny = np.maximum(abs(x), abs(y)) < limits.tiny / limits.eps
    # Half of a square keeps the sum below from overflowing and from being subnormal.
    scale = np.where(is_tiny, 0.5 / limits.eps**2, 0.125)
    root = np.sqrt(np.hypot(x * scale, y * scale) + abs(x) * scale)
    large = np.where(np.isinf(y), np.inf, root * np.where(is_tiny, limits.eps, 2))
    small = np.where(np.isinf(y) | (large == 0), large, abs(y) / (2 * large))
    is_negative = x < 0
    return _make_complex(
        np.where(is_negative, small, large), np.copysign(np.where(is_negative, large, small), y)
    )


def compute_complex_power(base: Any, exponent: Any) -> object:
    """`base ** exponent`. The exponent is a Python complex if it is a constant."""
    if type(exponent) is not complex:
        count = exponent.real
        is_integer = (exponent == np.trunc(count)) & (abs(count) <= _MAX_MULTIPLIED_EXPONENT)
        product = _raise_to_traced_integer(base, np.where(is_integer, count, 1).astype(np.int32))
        power = np.where(is_integer, product, _compute_exp(_multiply_by_log(exponent, base)))
    elif exponent == 0:
        return np.ones_like(base)
    elif exponent in range(-_MAX_MULTIPLIED_EXPONENT, _MAX_MULTIPLIED_EXPONENT + 1):
        power = _raise_to_integer(base, int(exponent.real))
    else:
        power = _compute_exp(_multiply_by_log(base.owner.tracer(exponent, base.dtype), base))
    at_zero = np.where(exponent.real > 0, base.dtype.type(0), _COMPLEX_NAN)
    return np.where(exponent == 0, 1, np.where(base == 0, at_zero, power))


def _multiply_by_log(factor: Any, z: Array) -> Any:
    """C's product, in which an infinite operand gives an infinity even if the other part is NaN."""
    logarithm = _compute_log(z)
    product = _multiply_unfused(factor, logarithm)
    directions = [
        _make_complex(*[_get_direction(part, np.isinf(x)) for part in (x.real, x.imag)])
        for x in (factor, logarithm)
    ]
    direction = _multiply_unfused(*directions)
    is_nan = np.isnan(product.real) & np.isnan(product.imag)
    infinity = _make_complex(direction.real * np.inf, direction.imag * np.inf)
    return np.where(is_nan & (np.isinf(factor) | np.isinf(logarithm)), infinity, product)


def _get_direction(part: Array, is_infinite: Array) -> Array:
    """A part of a complex number, with an infinite number scaled to ±1 and NaN taken as zero."""
    is_dropped = is_infinite | np.isnan(part)
    return np.where(is_dropped, np.copysign(np.isinf(part).astype(part.dtype), part), part)


def _raise_to_integer(base: Any, exponent: int) -> Any:
    one = base.owner.tracer(1, base.dtype)
    product: Any = None if 1 <= exponent <= 3 else one  # As in NumPy: `1 * z` can be NaN.
    square = base
    for bit in range(abs(exponent).bit_length()):
        if abs(exponent) >> bit & 1:
            product = square if product is None else _multiply_unfused(product, square)
        square = _multiply_unfused(square, square)
    return _divide(one, product) if exponent < 0 else product


def _raise_to_traced_integer(base: Any, exponent: Array) -> Any:
    one = base.owner.tracer(1, base.dtype)
    product, square = one, base
    for bit in range(_MAX_MULTIPLIED_EXPONENT.bit_length()):
        product = np.where(abs(exponent) >> bit & 1, _multiply_unfused(product, square), product)
        square = _multiply_unfused(square, square)
    for small in (1, 2, 3):  # NumPy does not multiply these by 1, which could turn inf to NaN.
        product = np.where(exponent == small, _raise_to_integer(base, small), product)
    return np.where(exponent < 0, _divide(one, product), product)


def _compute_hyperbolic(x: Array, y: Array, *, is_sinh: bool) -> tuple[Array, Array]:
    """The parts of sinh or cosh of `x + iy`."""
    is_large, reduced = _halve_if_large(x)
    sinh, cosh = np.sinh(reduced), np.cosh(reduced)
    extra_factor = np.where(is_large, 2 * cosh, 1)
    first, second = (sinh, cosh) if is_sinh else (cosh, sinh)
    real, imag = first * np.cos(y) * extra_factor, second * np.sin(y) * extra_factor
    has_no_phase = ~np.isfinite(y)
    real = np.where(has_no_phase & (np.isinf(x) | (first == 0)), abs(first), real)
    imag = np.where(has_no_phase & (second == 0), second, imag)
    return real, np.where(y == 0, np.where(np.signbit(second), -y, y), imag)


COMPLEX_RULES: dict[str, Rule] = {
    "absolute": lambda z: np.hypot(z.real, z.imag),
    "conjugate": lambda z: _make_complex(z.real, -z.imag),
    "divide": _divide,
    "reciprocal": _compute_reciprocal,
    "square": lambda z: multiply_fused(z, z),
    "exp": _compute_exp,
    "log": _compute_log,
    "sqrt": _compute_sqrt,
    "sinh": lambda z: _make_complex(*_compute_hyperbolic(z.real, z.imag, is_sinh=True)),
    "cosh": lambda z: _make_complex(*_compute_hyperbolic(z.real, z.imag, is_sinh=False)),
    "sin": lambda z: _make_complex(*_compute_hyperbolic(z.imag, z.real, is_sinh=True)[::-1]),
    "cos": lambda z: _make_complex(*_compute_hyperbolic(-z.imag, z.real, is_sinh=False)),
    "isinf": lambda z: np.isinf(z.real) | np.isinf(z.imag),
    "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
}
