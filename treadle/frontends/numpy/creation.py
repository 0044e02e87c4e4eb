"""Array creation and fill functions that NumPy does not dispatch to a tracer."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from treadle.dialects.types import BOOL
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.trace import (
    Rules,
    get_operand_trace,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import Tracer
from treadle.frontends.numpy.ufuncs import Casting
from treadle.frontends.numpy.views import Ints, ascontiguousarray, full_like


def array(
    object: object,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
) -> Tracer:
    trace = get_operand_trace(object)
    x = trace.tracer(object)
    orders = ["K", None, *"C" * bool(copy)]
    require_supported_values(order=(order, orders), copy=(copy, [True, None]))
    if copy or type(x) is not Tracer or (dtype is not None and x.dtype != dtype):
        x = trace.array(trace.cast(x, x.dtype if dtype is None else dtype))
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def asarray(
    a: object, dtype: DTypeLike | None = None, order: str | None = None, *, copy: bool | None = None
) -> Tracer:
    x = array(a, dtype, copy=copy, order=None if order == "C" else order)
    return ascontiguousarray(x) if order == "C" and x.ndim else x


def full(shape: Ints, fill_value: object, dtype: DTypeLike | None = None) -> object:
    sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    trace = get_operand_trace(fill_value, shape)
    return full_like(trace.tracer(fill_value), fill_value, dtype, shape=sizes)


def linspace(
    start: object,
    stop: object,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
) -> object:
    trace, count = get_operand_trace(start, stop, num), operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    compute_dtype = result_type(start, stop, 0.0)
    first, last = (trace.result(trace.cast(end, compute_dtype)) for end in (start, stop))
    span: Any = np.where(first == last, 0, last - first)[()]  # 0 for equal infinities.
    interval_count = count - 1 if endpoint else count
    indices = trace.array(trace.builder.iota(count))[(..., *[None] * span.ndim)]
    position, step = (
        indices.astype(compute_dtype),
        span / interval_count if interval_count > 0 else np.nan,
    )
    # Use both of NumPy's formulas, so that bin edges are bitwise identical.
    offsets = (
        np.where(np.any(step == 0), position / interval_count * span, position * step)
        if interval_count > 0
        else position * span
    )
    points = offsets + first
    if endpoint and count > 1:
        points = np.where(indices == interval_count, last, points)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if retstep else points


def copyto(dst: object, src: object, casting: Casting = "same_kind", where: object = True) -> None:
    target = get_operand_trace(dst, src, where).destination(dst)
    if not np.can_cast(result_type(src, target), target.dtype, casting):
        raise TypeError(f"cannot cast {result_type(src)} to {target.dtype} by the rule '{casting}'")
    values = target.owner.array(target.owner.cast(src, target.dtype))
    target[...] = values if where is True else np.where(target.owner.tracer(where), values, target)


def putmask(a: object, mask: object, values: object) -> None:
    trace = get_operand_trace(a, mask, values)
    target, source = trace.destination(a), trace.tracer(values)
    if source.size not in (1, target.size):
        raise UnsupportedError("np.putmask can be traced with one value, or one for each element")
    condition = trace.tracer(mask).astype(BOOL).reshape(target.shape)
    copyto(target, source.reshape(target.shape if source.size > 1 else ()), "unsafe", condition)


def fill_diagonal(a: object, val: object) -> None:
    trace = get_operand_trace(a, val)
    target = trace.destination(a)
    if target.ndim != 2:
        raise UnsupportedError("np.fill_diagonal can be traced only on a matrix")
    values = trace.array(trace.cast(val, target.dtype)).reshape(-1)
    rows, columns = (trace.array(trace.builder.positions(target.shape, axis)) for axis in (0, 1))
    diagonal = values[0] if values.size == 1 else values[columns % values.size]
    target[...] = np.where(rows == columns, diagonal, target)


RULES: Rules = {
    np.array: array,
    **dict.fromkeys((np.asarray, np.asanyarray), asarray),
    np.full: full,
    np.linspace: linspace,
    np.copyto: copyto,
    np.putmask: putmask,
    np.fill_diagonal: fill_diagonal,
}
