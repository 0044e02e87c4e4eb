"""Selection, rounding, differences and other formulas, in plain NumPy that runs on tracers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from treadle.dialects.types import BOOL, FLOAT64, Array
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.numbers import NumberTracer, is_traced_python_int
from treadle.frontends.numpy.reductions import normalize_reduction_axes
from treadle.frontends.numpy.trace import (
    Axes,
    Rules,
    get_operand_trace,
    get_promotion_operand,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import Tracer


def where(condition: Tracer, *choices: object) -> object:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    trace, dtype = condition.owner, result_type(*choices)
    if int in map(type, choices):  # Let NumPy decide whether an out-of-range int wraps.
        np.where(True, *[x if type(x) is int else np.zeros((), dtype) for x in choices])
    values = [trace.cast(np.array(x) if type(x) is int else x, dtype) for x in choices]
    return trace.array(trace.builder.apply("select", trace.cast(condition, BOOL), *values))


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> object:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    trace = get_operand_trace(*condlist, *choicelist)
    result: object = trace.array(trace.cast(default, result_type(*choicelist, default)))
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if result_type(condition) != BOOL:
            raise TypeError(f"a condition must be bool, not {result_type(condition)}")
        result = where(trace.tracer(condition), choice, result)
    return result


def clip(
    a: Array,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> object:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("give either `a_min` and `a_max`, or `min` and `max`")
    low, high = a_min if min is None else min, a_max if max is None else max
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        low = _clamp_python_int(np.maximum, low, int(limits.min))
        high = _clamp_python_int(np.minimum, high, int(limits.max))
    x = a.astype(result_type(a.astype(a.dtype), *[n for n in (low, high) if n is not None]))
    x = x if low is None else np.maximum(x, low)
    return x[()] if high is None else np.minimum(x, high)


def _clamp_python_int(ufunc: np.ufunc, bound: Any, limit: int) -> Any:
    """`clip` ignores a Python int beyond the dtype's `limit`, where a ufunc would raise."""
    if type(bound) is int:
        return None if (bound <= limit if ufunc is np.maximum else bound >= limit) else bound
    if is_traced_python_int(bound) and abs(limit) < 2**63 - 1:
        return NumberTracer.of(ufunc(bound, limit))
    return bound


def round_(a: Array, decimals: int = 0) -> object:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()[()]
    if decimals == 0:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return rounded.astype(a.dtype)


def isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> object:
    y: Any = b if isinstance(b, float) else float(b) if type(b) is int else np.multiply(b, 1.0)
    close = (
        abs(np.subtract(a, y)) <= atol + rtol * (abs(y) if isinstance(y, float) else np.abs(y))
    ) & np.isfinite(y) | np.equal(a, y)
    return close | np.isnan(a) & np.isnan(y) if equal_nan else close


def nan_to_num(
    x: Array,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> object:
    result = x.copy()
    if x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        high, low = (
            limits.max if posinf is None else posinf,
            limits.min if neginf is None else neginf,
        )
        for special, value in ((x != x, nan), (x == np.inf, high), (x == -np.inf, low)):
            result = np.where(special, value, result).astype(x.dtype)
    if not copy and x.ndim:
        x[...] = result
        return x
    return result[()]


def piecewise(x: Array, condlist: Any, funclist: Sequence[Any]) -> object:
    """Each function in `funclist` receives a `Selection`, which supports what `x[mask]` does."""
    conditions = [*condlist] if isinstance(condlist, list | tuple) else [condlist]
    masks = [
        np.broadcast_to(get_operand_trace(x).tracer(c).astype(BOOL), x.shape) for c in conditions
    ]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(np.stack(masks), 0))
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = piece(x[mask]) if callable(piece) else piece
    return result


def unwrap(p: Array, *, axis: int = -1, period: float = 2 * np.pi) -> object:
    if p.dtype.kind != "f":
        raise UnsupportedError("np.unwrap can be traced only on floats")
    jump, half = np.diff(p, axis=axis), period / 2
    wrapped = (jump + half) % period - half
    wrapped = np.where((wrapped == -half) & (jump > 0), half, wrapped)
    correction = np.where(abs(jump) < half, 0, wrapped - jump).cumsum(axis)
    return np.concatenate(
        [_slice_axis(p, axis, 0, 1), _slice_axis(p, axis, 1, None) + correction], axis
    )


def vander(x: Array, N: int | None = None, increasing: bool = False) -> object:
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    count, powers = x.size if N is None else N, [np.ones_like(x, np.promote_types(x.dtype, int))]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :count]


def sinc(x: Array) -> object:
    angle = np.pi * x
    safe = np.where(angle == 0, np.finfo(angle.dtype).eps, angle)
    return np.sin(safe) / safe


def polyval(p: Array, x: Array) -> object:
    result = np.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


def _slice_axis(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), slice(start, stop))]


def diff(
    a: Array,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> object:
    if n == 0:
        return a
    if n < 0 or not a.ndim:
        raise ValueError(f"cannot take a difference of order {n} of the shape {a.shape}")
    axis = normalize_axis_index(axis, a.ndim)
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [x for x in (prepend, a, append) if x is not None]
    x = np.concatenate([x if np.ndim(x) else np.broadcast_to(x, edge) for x in parts], axis)
    subtract = np.not_equal if x.dtype == BOOL else np.subtract
    for _ in range(n):
        x = subtract(_slice_axis(x, axis, 1, None), _slice_axis(x, axis, None, -1))
    return x


def gradient(f: Array, *varargs: Array | float, axis: Axes = None, edge_order: int = 1) -> object:
    require_supported_values(edge_order=(edge_order, [1, 2]))
    axes, x = (
        normalize_reduction_axes(axis, f.ndim),
        f.astype(FLOAT64) if f.dtype.kind in "iu" else f,
    )
    if any(map(np.ndim, varargs)):
        raise UnsupportedError("np.gradient can be traced only with one scalar spacing per axis")
    if len(varargs) not in (0, 1, len(axes)):
        raise TypeError(f"{len(varargs)} spacings do not fit {len(axes)} axes")
    steps = varargs if len(varargs) == len(axes) else (varargs or (1.0,)) * len(axes)
    slopes = [
        _differentiate_axis(x, along, step, edge_order)
        for along, step in zip(axes, steps, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _differentiate_axis(x: Array, axis: int, step: Array | float, edge_order: int) -> Array:
    if (size := x.shape[axis]) <= edge_order:
        raise ValueError(f"a gradient needs more than {edge_order} elements, not {size}")

    def compute_edge_difference(start: int, weights: tuple[float, float, float]) -> Any:
        a, b, *others = (
            _slice_axis(x, axis, n, n + 1) for n in range(start, start + edge_order + 1)
        )
        if not others:
            return (b - a) / step
        first, second, third = (weight / step for weight in weights)
        return first * a + second * b + third * others[0]

    interior = (_slice_axis(x, axis, 2, None) - _slice_axis(x, axis, None, -2)) / (2.0 * step)
    before = compute_edge_difference(0, (-1.5, 2.0, -0.5))
    after = compute_edge_difference(size - 1 - edge_order, (0.5, -2.0, 1.5))
    return np.concatenate([before, interior, after], axis, dtype=x.dtype)


def trapezoid(y: Array, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> object:
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return ((_slice_axis(y, axis, 1, None) + _slice_axis(y, axis, None, -1)) * dx / 2.0).sum(axis)


def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> object:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = np.moveaxis(a, axisa, 0), np.moveaxis(b, axisb, 0)
    if (len(u), len(v)) != (3, 3):
        raise ValueError(f"a traced cross product takes 3 components, not {len(u)} and {len(v)}")
    return np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


RULES: Rules = {
    np.where: where,
    np.select: select,
    np.clip: clip,
    **dict.fromkeys((np.round, np.around), round_),
    np.fix: lambda x: np.trunc(x),
    np.isclose: isclose,
    np.allclose: lambda *args, **kwargs: np.all(np.isclose(*args, **kwargs)),
    np.array_equal: lambda a1, a2: np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2)),
    np.isposinf: lambda x: np.equal(x, np.inf),
    np.isneginf: lambda x: np.equal(x, -np.inf),
    np.iscomplexobj: lambda x: result_type(x).kind == "c",
    np.isrealobj: lambda x: result_type(x).kind != "c",
    np.angle: lambda z, deg=False: np.arctan2(np.imag(z), np.real(z)) * (180 / np.pi if deg else 1),
    np.result_type: lambda *items: np.result_type(
        *[get_promotion_operand(x) if isinstance(x, Tracer) else x for x in items]
    ),
    np.nan_to_num: nan_to_num,
    np.piecewise: piecewise,
    np.unwrap: unwrap,
    np.vander: vander,
    np.ediff1d: lambda ary: np.diff(np.ravel(ary)),
    np.isreal: lambda x: np.equal(np.imag(x), 0),
    np.iscomplex: lambda x: np.not_equal(np.imag(x), 0),
    np.sinc: sinc,
    np.polyval: polyval,
    np.diff: diff,
    np.gradient: gradient,
    np.trapezoid: trapezoid,
    np.cross: cross,
}
