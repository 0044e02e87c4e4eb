"""Means, variances, quantiles and norms, in plain NumPy that runs on tracers."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from treadle.dialects.types import FLOAT16, FLOAT32, FLOAT64, Array, DType
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.checks import raise_if
from treadle.frontends.numpy.complexes import get_component_dtype
from treadle.frontends.numpy.reductions import (
    compute_reduced_shape,
    flatten_axes_to_last,
    normalize_reduction_axes,
)
from treadle.frontends.numpy.trace import (
    Axes,
    Rule,
    Rules,
    get_operand_trace,
    require_supported_values,
)
from treadle.frontends.numpy.tracer import Tracer

type Mask = Array | bool


def _count_elements(a: Array, axis: Axes, keepdims: bool, where: Mask) -> Array | int:
    if where is True:
        return math.prod(a.shape[n] for n in normalize_reduction_axes(axis, a.ndim))
    counts: Array = np.add.reduce(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return counts


def _resolve_float_dtype(a: Array, requested: DTypeLike | None) -> DType:
    default = a.dtype if a.dtype.kind in "fc" else FLOAT64
    return default if requested is None else np.dtype(requested)


def _divide(total: Array, count: Array | int) -> Array:
    """Return `total / count` in the dtype of `total`, which may be too narrow for `count`."""
    wide_dtype = FLOAT64 if total.dtype.kind not in "fc" else np.promote_types(total.dtype, FLOAT32)
    quotient: Array = np.divide(total, count, dtype=wide_dtype)
    return quotient.astype(total.dtype)


def mean(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Mask = True,
) -> Array:
    if dtype is None and a.dtype == FLOAT16:
        return mean(a, axis, FLOAT32, keepdims=keepdims, where=where).astype(FLOAT16)
    dtype = _resolve_float_dtype(a, dtype)
    total = np.add.reduce(a, axis, dtype, keepdims=keepdims, where=where)
    return _divide(total, _count_elements(a, axis, keepdims, where))


def _square_magnitude(x: Array) -> Array:
    squares: Array = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
    return squares


def _compute_variance(
    take_sqrt: bool,
    skip_nan: bool,
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Mask = True,
    correction: float | None = None,
) -> object:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    if skip_nan := skip_nan and a.dtype.kind == "f":
        where = (a == a) & where
    dtype = _resolve_float_dtype(a, dtype)
    squares = _square_magnitude(a - mean(a, axis, dtype, keepdims=True, where=where))
    total = np.add.reduce(squares, axis, get_component_dtype(dtype), keepdims=keepdims, where=where)
    degrees_of_freedom = _count_elements(a, axis, keepdims, where) - (
        ddof if correction is None else correction
    )
    divisor = np.where(degrees_of_freedom > 0, degrees_of_freedom, np.nan if skip_nan else 0)
    variance = _divide(total, divisor)
    return np.sqrt(variance).astype(variance.dtype) if take_sqrt else variance


def nanmean(
    a: Array, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> object:
    return mean(a, axis, dtype, keepdims=keepdims, where=a == a)


def _make_nan_replacing_rule(function: Rule, fill_value: int) -> Rule:
    def rule(a: Array, *args: object, **kwargs: object) -> object:
        return function(np.where(a != a, a.dtype.type(fill_value), a), *args, **kwargs)

    return rule


def _reduce_ignoring_nan(
    ufunc: np.ufunc, fill_value: float, a: Array, axis: Axes = None, *, keepdims: bool = False
) -> object:
    if a.dtype.kind != "f":
        return ufunc.reduce(a, axis, keepdims=keepdims)
    extremum = ufunc.reduce(np.where(a != a, fill_value, a), axis, keepdims=keepdims)
    return np.where(is_all_nan(a, axis, keepdims), np.nan, extremum)[()]


def is_all_nan(a: Array, axis: Axes, keepdims: bool) -> Array | np.bool_:
    return np.all(a != a, axis, keepdims=True) if keepdims else np.all(a != a, axis)


def ptp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> object:
    high, low = (f.reduce(a, axis, keepdims=keepdims) for f in (np.maximum, np.minimum))
    return high - low


def average(
    a: Array,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> object:
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total = np.full_like(result, _count_elements(a, axis, keepdims, True))[()]
        return (result, total) if returned else result
    scale, axes = get_operand_trace(a).tracer(weights), normalize_reduction_axes(axis, a.ndim)
    if scale.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if scale.shape != tuple(a.shape[n] for n in axes):
            raise ValueError(f"weights of shape {scale.shape} do not fit axes {axes} of {a.shape}")
        others = tuple(n for n in range(a.ndim) if n not in axes)
        scale = scale.transpose(np.argsort(axes)).reshape(
            compute_reduced_shape(a.shape, others, True)
        )
    dtype = np.result_type(a.dtype, scale.dtype, *[FLOAT64] * (a.dtype.kind != "f"))
    total = np.add.reduce(scale, axis, dtype, keepdims=keepdims)
    raise_if(total == 0, "zero_divisor", "np.average: weights sum to zero, can't be normalized")
    weighted: Array = a.astype(dtype) * scale.astype(dtype)
    result = np.add.reduce(weighted, axis, keepdims=keepdims) / total
    return (result, np.broadcast_to(total, result.shape).copy()[()]) if returned else result


def _propagate_nan(sorted_values: Array, result: Array) -> Array:
    last = sorted_values[..., -1]
    return np.where(last != last, np.nan, result) if sorted_values.dtype.kind == "f" else result


def median(a: Tracer, axis: Axes = None, *, keepdims: bool = False) -> object:
    axes = normalize_reduction_axes(axis, a.ndim)
    sorted_values = np.sort(flatten_axes_to_last(a, axes))
    size = sorted_values.shape[-1]
    middle = mean(sorted_values[..., (size - 1) // 2 : size // 2 + 1], -1)
    result = _propagate_nan(sorted_values, middle) if size else middle
    return result.reshape(compute_reduced_shape(a.shape, axes, keepdims))[()]


def nanmedian(a: Tracer, axis: Axes = None, *, keepdims: bool = False) -> object:
    if a.dtype.kind != "f" or not a.size:
        return median(a, axis, keepdims=keepdims)
    axes = normalize_reduction_axes(axis, a.ndim)
    sorted_values = np.sort(flatten_axes_to_last(a, axes))
    count = np.sum(sorted_values == sorted_values, -1, keepdims=True)
    middle = np.take_along_axis(
        sorted_values, np.concatenate([(count - 1) // 2, count // 2], -1), -1
    )
    result = np.where(count[..., 0] % 2, middle[..., 0], mean(middle, -1))
    return result.reshape(compute_reduced_shape(a.shape, axes, keepdims))[()]


def _quantile(
    q_scale: int,
    a: Tracer,
    q: float | Sequence[float],
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> object:
    require_supported_values(method=(method, ["linear"]))
    fractions = np.asarray(q, FLOAT64).ravel() / q_scale
    example = (np.percentile if q_scale == 100 else np.quantile)(np.zeros(1, a.dtype), q)
    axes = normalize_reduction_axes(axis, a.ndim)
    sorted_values = np.sort(flatten_axes_to_last(a, axes))
    results = []
    for position in fractions * (sorted_values.shape[-1] - 1):
        index, weight = int(position), float(position % 1)
        low, high = (
            sorted_values[..., min(n, sorted_values.shape[-1] - 1)].astype(example.dtype)
            for n in (index, index + 1)
        )
        interpolated = (
            low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)
        )
        # NumPy treats an integer `q` as an index, and does not interpolate.
        exact = q_scale == 1 and np.asarray(q).dtype.kind in "iu"
        results.append(_propagate_nan(sorted_values, low if exact else interpolated))
    return np.stack(results).reshape(
        [*np.shape(q), *compute_reduced_shape(a.shape, axes, keepdims)]
    )[()]


def norm(
    x: Array, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> object:
    x = x if x.dtype.kind in "fc" else x.astype(FLOAT64)
    axes = normalize_reduction_axes(axis, x.ndim)
    if (ord is not None or axis is not None) and len(axes) not in (1, 2):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        if axis is None and x.dtype == FLOAT16:  # NumPy's dot product sums in float32.
            total = np.add.reduce(np.square(x, dtype=FLOAT32), axes, keepdims=keepdims)
            return np.sqrt(total.astype(FLOAT16))
        return np.sqrt(np.add.reduce(_square_magnitude(x), axes, keepdims=keepdims))
    if len(axes) == 2:
        if ord not in (1, -1, np.inf, -np.inf):
            raise UnsupportedError(f"the matrix norm {ord!r} cannot be traced; 'fro', 1, inf can")
        x = abs(x).sum(axes[ord not in (1, -1)], keepdims=True)
        ord = np.inf if ord in (1, np.inf) else -np.inf
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == np.inf:
        return np.maximum.reduce(abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.minimum.reduce(abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return np.add.reduce(x != 0, axes, get_component_dtype(x.dtype), keepdims=keepdims)
    return np.add.reduce(abs(x) ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


RULES: Rules = {
    np.mean: mean,
    np.var: partial(_compute_variance, False, False),
    np.std: partial(_compute_variance, True, False),
    np.nanvar: partial(_compute_variance, False, True),
    np.nanstd: partial(_compute_variance, True, True),
    np.nanmean: nanmean,
    np.nansum: _make_nan_replacing_rule(np.sum, 0),
    np.nanprod: _make_nan_replacing_rule(np.prod, 1),
    np.nancumsum: _make_nan_replacing_rule(np.cumsum, 0),
    np.nancumprod: _make_nan_replacing_rule(np.cumprod, 1),
    np.nanmax: partial(_reduce_ignoring_nan, np.maximum, -np.inf),
    np.nanmin: partial(_reduce_ignoring_nan, np.minimum, np.inf),
    np.ptp: ptp,
    np.count_nonzero: lambda a, axis=None, *, keepdims=False: np.sum(
        a != 0, axis, keepdims=keepdims
    ),
    np.average: average,
    np.median: median,
    np.nanmedian: nanmedian,
    np.quantile: partial(_quantile, 1),
    np.percentile: partial(_quantile, 100),
    np.linalg.norm: norm,
}
