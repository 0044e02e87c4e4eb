"""SciPy's special functions, as formulas over NumPy's."""

import math
import sys
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from treadle.dialects.types import FLOAT64, Array
from treadle.frontends.numpy.trace import Axes, Rule, Rules, get_operand_trace

_PIVOT, _DEGREE = 3.75, 24
_ERFC_UNDERFLOWS = 28.0


@cache
def _fit_tail_coefficients() -> list[float]:
    """Fit `(1 + 2x) exp(x²) erfc(x)` in `(x - pivot) / (x + pivot)`, highest power first."""

    def scaled_erfcx(y: Array) -> Array:
        x = _PIVOT * (1 + y) / (1 - y)
        return np.asarray((1 + 2 * x) * sys.modules["scipy.special"].erfcx(x))

    # A fit to many points averages out their rounding errors.
    points = chebyshev.chebpts1(4096)
    series = chebyshev.chebfit(points, scaled_erfcx(points), _DEGREE)
    series += chebyshev.chebfit(
        points, scaled_erfcx(points) - chebyshev.chebval(points, series), _DEGREE
    )
    return [float(c) for c in chebyshev.cheb2poly(series)[::-1]]


def _erfc(argument: Array) -> Array:
    x = np.minimum(abs(argument.astype(FLOAT64)), _ERFC_UNDERFLOWS)
    y = (x - _PIVOT) / (x + _PIVOT)
    total, *others = _fit_tail_coefficients()
    for coefficient in others:
        total = total * y + coefficient
    tail = total / (1 + 2 * x) * np.exp(-(x * x))
    result: Array = np.where(argument < 0, 2 - tail, tail)
    return result


def _erf(x: Array) -> object:
    trace = get_operand_trace(x)
    return trace.array(trace.builder.apply("erf", trace.tracer(x).value))


def _to_float(x: Array) -> Array:
    return x if x.dtype.kind in "fc" else x.astype(FLOAT64)


def _subtract_max(x: Array, axis: Axes) -> tuple[Array, Array]:
    """Return `x` minus its maximum along `axis` (0 if not finite), and the subtracted value."""
    maximum = x.max(axis, keepdims=True)
    maximum = np.where(np.isfinite(maximum), maximum, 0)
    return x - maximum, maximum


def _softmax(x: Array, axis: Axes = None) -> object:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _log_softmax(x: Array, axis: Axes = None) -> object:
    shifted, _ = _subtract_max(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _logsumexp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> object:
    """One maximum is excluded from the sum, so that `log1p` preserves tiny other terms."""
    shifted, maximum = _subtract_max(_to_float(a), axis)
    is_maximum = shifted == 0
    others = np.where(is_maximum, 0, np.exp(shifted)).sum(axis, keepdims=True)
    total = (
        np.log1p(others + (is_maximum.sum(axis, keepdims=True) - 1).astype(others.dtype)) + maximum
    )
    return total if keepdims else total.squeeze(axis)[()]


_FUNCTIONS: dict[str, Rule] = {
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
}
"""The functions of `scipy.special` that are not ufuncs."""


def get_scipy_rules() -> Rules:
    module = sys.modules.get("scipy.special")
    return {getattr(module, name): x for name, x in _FUNCTIONS.items() if hasattr(module, name)}


SPECIAL_UFUNC_RULES: dict[str, Rule] = {
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
    "erf": _erf,
    "erfc": _erfc,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "ndtr": lambda x: 0.5 * _erfc(x.astype(FLOAT64) * -math.sqrt(0.5)),
}
