"""Searching, binning, interpolating and correlating, in plain NumPy that runs on tracers."""

import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from treadle.dialects.graph import ReduceOp, ScatterOp
from treadle.dialects.types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, Array
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.checks import raise_if
from treadle.frontends.numpy.creation import linspace
from treadle.frontends.numpy.memory import Layout
from treadle.frontends.numpy.reductions import get_ufunc_reducer
from treadle.frontends.numpy.trace import (
    Rules,
    get_operand_trace,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import Tracer


def _precedes(a: Array, b: Array) -> Array:
    """Return whether `a` precedes `b` in sort order, in which NaN comes last."""
    return (a < b) | ((b != b) & (a == a)) if a.dtype.kind == "f" else a < b


def searchsorted(a: Array, v: Array, side: str = "left") -> Any:
    require_supported_values(side=(side, ["left", "right"]))
    if a.ndim != 1:
        raise ValueError(f"can only search an array of one axis, not of the shape {a.shape}")
    dtype = np.result_type(a.dtype, v.dtype)
    a, v = a.astype(dtype), v.astype(dtype)

    def is_before_insertion(index: Array) -> Array:
        return _precedes(a[index], v) if side == "left" else ~_precedes(v, a[index])

    low, length = np.zeros_like(v, INT64), a.size
    while length > 1:
        half = length // 2
        low, length = low + is_before_insertion(low + half) * half, length - half
    return (low + is_before_insertion(low) if length else low)[()]


def digitize(x: Array, bins: Array, right: bool = False) -> object:
    side = "left" if right else "right"
    if bins.ndim != 1 or bins.size < 2:
        return searchsorted(bins, x, side)
    is_monotonic = np.all(bins[:-1] <= bins[1:]) | np.all(bins[:-1] >= bins[1:])
    message = "np.digitize: bins must be monotonically increasing or decreasing"
    raise_if(~is_monotonic, "domain", message)
    is_decreasing = bins[0] > bins[-1]
    increasing_index = searchsorted(np.where(is_decreasing, bins[::-1], bins), x, side)
    return np.where(is_decreasing, bins.size - increasing_index, increasing_index)[()]


def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None) -> object:
    if xp.shape != fp.shape or xp.ndim != 1 or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}")
    x, xp, fp = (array.astype(FLOAT64) for array in (x, xp, fp))
    if xp.size == 1:
        inside = fp[0]
    else:
        below = np.maximum(searchsorted(xp, x, "right") - 1, 0)
        above = np.minimum(below + 1, xp.size - 1)
        x0, x1, y0, y1 = xp[below], xp[above], fp[below], fp[above]
        slope = (y1 - y0) / (x1 - x0)
        from_left, from_right = slope * (x - x0) + y0, slope * (x - x1) + y1
        # Like NumPy, avoid the NaN that an infinite end point gives.
        fallback = np.where(np.isnan(from_right) & (y0 == y1) & (x == x), y0, from_right)
        inside = np.where(x == x0, y0, np.where(np.isnan(from_left), fallback, from_left))
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    return np.where(x > xp[-1], fp[-1] if right is None else right, inside)[()]


def _sum_by_bin(bins: Any, weights: Any, length: int, **attributes: object) -> Any:
    """Sum `weights` by bin, or count if None. Like NumPy, accumulate floats in float64."""
    trace, b = get_operand_trace(bins), bins.builder
    dtype = INT64 if weights is None else weights.dtype
    updates = b.broadcast(b.constant(1, INT64), bins.shape) if weights is None else weights.value
    operands = b.broadcast(b.constant(0, dtype), [length]), updates, bins.value
    combine, accumulator = get_ufunc_reducer(np.add, dtype), FLOAT64 if dtype.kind == "f" else None
    attributes.update(combine=combine, axis=0, accumulator_type=accumulator)
    return trace.array(b.emit(ScatterOp, *operands, **attributes))


def _count_bins(x: Any) -> int:
    """Return `max(x) + 1`. If `x` is an argument, Python computes it at each call."""
    if not isinstance(x, Tracer) or x.known is not None:
        return _compute_max_plus_one(np.asarray(x))
    argument = x.memory.given
    if (
        argument is None
        or x.memory.writes
        or x.layout != Layout.whole([np.asarray(argument.example).size])
    ):
        raise UnsupportedError(
            "the length of np.bincount depends on numbers that the function computes; give "
            "`minlength`"
        )
    return x.owner.steps.evaluate_and_guard(_compute_max_plus_one, argument)


def _compute_max_plus_one(numbers: Array) -> int:
    return int(numbers.max()) + 1 if numbers.size else 0


def bincount(x: Any, weights: ArrayLike | None = None, minlength: int = 0) -> object:
    trace = get_operand_trace(x, weights)
    length, x = operator.index(minlength) or _count_bins(x), trace.tracer(x)
    if x.ndim != 1 or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError("np.bincount takes a vector, and weights of the same length")
    indices = x.astype(INT64, casting="safe")
    weight_array = (
        None if weights is None else trace.tracer(weights).astype(FLOAT64, casting="safe")
    )
    error = "index_domain", "np.bincount: the value {} is negative, or not below `minlength`"
    return _sum_by_bin(indices, weight_array, length, forwards=True, error=error)


def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> object:
    trace, x = get_operand_trace(a), a.reshape(-1)
    x = x.astype(np.uint8) if x.dtype == BOOL else x
    if isinstance(bins, str):
        raise UnsupportedError(f"the number of bins={bins!r} depends on the data; give a number")
    edges: Any
    if np.ndim(bins):
        edges = trace.tracer(bins).copy()
        raise_if(edges[:-1] > edges[1:], "domain", "np.histogram: bins must increase monotonically")
        index = searchsorted(edges[1:-1], x, "right")
    else:
        edges = _compute_uniform_edges(x, operator.index(bins), range)
        x, count = x.astype(edges.dtype), edges.size - 1
        estimate = np.clip(
            ((x - edges[0]) / (edges[-1] - edges[0]) * count).astype(INT64), 0, count - 1
        )
        index = np.clip(estimate - (x < edges[estimate]) + (x >= edges[estimate + 1]), 0, count - 1)
    inside = (x >= edges[0]) & (x <= edges[-1])
    weight_array = None if weights is None else trace.tracer(weights).reshape(a.shape).reshape(-1)
    counts = _sum_by_bin(np.where(inside, index, edges.size - 1), weight_array, edges.size)[
        :-1
    ].copy()
    return counts / np.diff(edges).astype(FLOAT64) / counts.sum() if density else counts, edges


def _compute_uniform_edges(x: Array, count: int, limits: Any) -> object:
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is None and x.size:
        low, high = x.min(), x.max()
        dtype = x.dtype if x.dtype.kind == "f" else FLOAT64
        margin = (low == high).astype(dtype) / 2
        message = "np.histogram: the autodetected range is not finite"
        raise_if(~(np.isfinite(low) & np.isfinite(high)), "domain", message)
        edges: Any = linspace(low - margin, high + margin, count + 1, dtype=dtype)
        message = f"np.histogram: the range of the data is too narrow for {count} bins"
        raise_if(edges[:-1] >= edges[1:], "domain", message)
        return edges
    concrete_limits = limits and tuple(
        n.owner.static(n) if getattr(n, "host_expression", None) else n for n in limits
    )
    return get_operand_trace(x).tracer(
        np.histogram_bin_edges(np.zeros(0, x.dtype), count, concrete_limits)
    )


def _is_finite(x: Tracer) -> bool:
    """Return whether `x` is provably finite at every call."""
    elements = None if x.memory.sources else x.memory.known
    return x.dtype.kind in "biu" or (elements is not None and bool(np.isfinite(elements).all()))


def correlate(a: Array, v: Array, mode: str = "valid") -> Any:
    require_supported_values(mode=(mode, ["valid", "same", "full"]))
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(f"expected two vectors with elements, not {a.shape} and {v.shape}")
    if a.size < v.size:
        return correlate(v, a, mode)[::-1].conj().copy()
    width, dtype = v.size - 1, result_type(a, v)
    if dtype == FLOAT16:  # NumPy's dot product rounds only its result.
        return correlate(a.astype(FLOAT32), v.astype(FLOAT32), mode).astype(FLOAT16)
    padding = {"valid": (0, 0), "same": (v.size // 2, width // 2), "full": (width, width)}[mode]
    can_pad_zeros = not width or mode == "valid" or _is_finite(get_operand_trace(v).tracer(v))
    products: Any = (
        sliding_window_view(np.pad(a, padding) if can_pad_zeros else a, v.size) * v.conj()
    )
    attributes = {"reducer": get_ufunc_reducer(np.add, dtype), "axes": (1,), "contract": True}
    middle = products.owner.array(products.builder.emit(ReduceOp, products.value, **attributes))
    if can_pad_zeros:
        return middle

    def correlate_boundary(part: Array, pad_width: tuple[int, int]) -> Any:
        """Correlate a boundary `part`, masking the padding, since zero times infinity is NaN."""
        if not any(pad_width):
            return middle[:0]
        inside, values = (
            sliding_window_view(np.pad(x, pad_width), v.size)
            for x in (np.ones_like(part, BOOL), part)
        )
        return np.sum(values * v.conj(), -1, dtype, where=inside)

    before, after = padding
    return np.concatenate(
        [
            correlate_boundary(a[:width], (before, 0)),
            middle,
            correlate_boundary(a[-width:], (0, after)),
        ]
    )


def convolve(a: Array, v: Array, mode: str = "full") -> object:
    longer, shorter = map(np.atleast_1d, (v, a) if v.size > a.size else (a, v))
    return correlate(longer, shorter[::-1].conj(), mode)


def cov(
    m: Array,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Any:
    blocks: list[Any] = [m] if y is None else [m, get_operand_trace(m).tracer(y)]
    if any(block.ndim > 2 for block in blocks):
        raise ValueError("m or y has more than 2 dimensions")
    rows = [np.atleast_2d(x if rowvar or x.ndim < 2 else x.T) for x in blocks]
    data = np.concatenate(rows, dtype=FLOAT64)
    centered = data - data.mean(1, keepdims=True)
    degrees_of_freedom = data.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(
        centered @ centered.T * (1 / degrees_of_freedom if degrees_of_freedom > 0 else np.inf)
    )


def corrcoef(x: Array, y: ArrayLike | None = None, rowvar: bool = True) -> object:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    stddev = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / stddev[:, None] / stddev, -1, 1)


RULES: Rules = {
    np.searchsorted: searchsorted,
    np.digitize: digitize,
    np.interp: interp,
    np.bincount: bincount,
    np.histogram: histogram,
    np.correlate: correlate,
    np.convolve: convolve,
    np.cov: cov,
    np.corrcoef: corrcoef,
}
