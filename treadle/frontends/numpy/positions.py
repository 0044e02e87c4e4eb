"""Functions that search, convert or update by index, in plain NumPy that runs on tracers."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from treadle.dialects.types import INT64, Array
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.checks import check_index, raise_if
from treadle.frontends.numpy.flat import Flat
from treadle.frontends.numpy.statistics import is_all_nan
from treadle.frontends.numpy.trace import (
    Rules,
    get_operand_trace,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import Tracer

_MAX_UNROLLED_COUNT = 16


def _check_range(function: str, index: Array, size: int) -> Array:
    """Return `index` as int64. An element outside `[0, size)` raises ValueError."""
    index_int64 = index.astype(INT64, casting="same_kind")
    check_index(index_int64, size, "index_domain", f"np.{function}: index {{}} is out of bounds")
    return index_int64


def unravel_index(indices: Array, shape: Any) -> object:
    sizes = [*map(operator.index, shape if np.iterable(shape) else [shape])]
    flat = _check_range("unravel_index", indices, math.prod(sizes))
    return tuple(flat // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


def ravel_multi_index(multi_index: Any, dims: Sequence[int]) -> object:
    trace = get_operand_trace(multi_index)
    flat: Array | int = 0
    for index, size in zip(multi_index, map(operator.index, dims), strict=True):
        coordinate: Any = trace.tracer(index)
        flat = flat * size + _check_range("ravel_multi_index", coordinate, size)
    return flat


def ix(*args: object) -> object:
    vectors = [*map(get_operand_trace(args).tracer, args)]
    if any(x.ndim != 1 or x.dtype.kind not in "iu" for x in vectors):
        raise UnsupportedError("np.ix_ can be traced only on vectors of integers")
    return tuple(
        x.reshape(-1, *[1] * (len(vectors) - 1 - n))[(None,) * n] for n, x in enumerate(vectors)
    )


def choose(a: Array, choices: Any) -> object:
    index = _check_range("choose", a, len(choices))
    options = [*choices]
    return np.select([index == n for n in range(len(options))], options, options[0])[()]


def isin(element: Array, test_elements: Array, *, invert: bool = False) -> object:
    tests, found = test_elements.ravel(), np.zeros_like(element, bool)
    if tests.size <= _MAX_UNROLLED_COUNT:
        for test in tests:
            found = found | (element == test)
    else:
        ordered = np.sort(tests)
        found = ordered[np.minimum(np.searchsorted(ordered, element), tests.size - 1)] == element
    return (found != invert)[...]


def lexsort(keys: Any) -> object:
    key_arrays: list[Any] = [*map(get_operand_trace(keys).tracer, keys)]
    first, *others = key_arrays
    order = np.argsort(first)
    for key in others:
        order = np.take_along_axis(order, np.argsort(np.take_along_axis(key, order, -1)), -1)
    return order


def _partition(
    sort: Callable[..., object],
    a: Tracer,
    kth: Any,
    axis: int | None = -1,
    *,
    descending: bool | None = None,
) -> object:
    """Implement partitioning by `sort`: a sorted array is partitioned around every `kth`."""
    size = a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)]
    if not all(-size <= k < size for k in np.asarray(kth).ravel()):
        raise ValueError(f"kth(={kth}) out of bounds ({size})")
    return sort(a, axis, descending=descending)


def _nan_arg_reduce(
    arg_reduce: Callable[..., Array], a: Array, axis: int | None = None, *, keepdims: bool = False
) -> object:
    if a.dtype.kind != "f":
        return arg_reduce(a, axis, keepdims=keepdims)
    fill_value = -np.inf if arg_reduce is np.argmax else np.inf
    indices = arg_reduce(np.where(a != a, fill_value, a), axis, keepdims=keepdims)
    message = f"np.nan{arg_reduce.__name__}: All-NaN slice encountered"
    raise_if(is_all_nan(a, axis, keepdims), "index_domain", message)
    return indices


def _take_constant_indices(x: Array, indices: Array, axis: int) -> Array:
    """Take `indices` along `axis`, by slicing if they form few contiguous ranges (faster)."""
    ranges = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    if len(ranges) > _MAX_UNROLLED_COUNT or not indices.size:
        return np.take(x, indices, axis)
    leading_slices = [slice(None)] * axis
    return np.concatenate(
        [x[(*leading_slices, slice(run[0], run[-1] + 1))] for run in ranges], axis
    )


def _normalize_arguments(x: Array, axis: int | None, selector: Any) -> tuple[Array, int, Any]:
    x = x.ravel() if axis is None else x
    concrete_index = selector if isinstance(selector, slice) else np.asarray(selector).tolist()
    return x, normalize_axis_index(axis or 0, x.ndim), concrete_index


def delete(arr: Array, obj: Any, axis: int | None = None) -> object:
    x, axis, selector = _normalize_arguments(arr, axis, obj)
    return _take_constant_indices(x, np.delete(np.arange(x.shape[axis]), selector), axis)


def insert(arr: Array, obj: Any, values: Any, axis: int | None = None) -> object:
    x, axis, selector = _normalize_arguments(arr, axis, obj)
    trace, size = get_operand_trace(x), x.shape[axis]
    inserted: Any = trace.array(trace.cast(values, x.dtype))
    inserted = inserted[(None,) * (x.ndim - inserted.ndim) + (...,)]
    inserted = np.moveaxis(inserted, 0, axis) if type(selector) is int else inserted
    count = np.insert(np.zeros(size), selector, 0).size - size
    count = inserted.shape[axis] if count == 1 else count
    inserted = np.broadcast_to(inserted, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    indices = np.insert(np.arange(size), selector, size + np.arange(count))
    return _take_constant_indices(np.concatenate([x, inserted], axis), indices, axis)


def put(a: Any, ind: Tracer, v: Any, mode: str = "raise") -> None:
    require_supported_values(mode=(mode, ["raise"]))
    values = ind.owner.array(ind.owner.cast(v, result_type(a))).reshape(-1)
    if values.size not in (1, ind.size):
        raise UnsupportedError("np.put can be traced with one value, or one for each index")
    Flat(ind.owner.destination(a))[ind.reshape(-1)] = values


RULES: Rules = {
    np.unravel_index: unravel_index,
    np.ravel_multi_index: ravel_multi_index,
    np.ix_: ix,
    np.choose: choose,
    np.isin: isin,
    np.lexsort: lexsort,
    np.partition: partial(_partition, np.sort),
    np.argpartition: partial(_partition, np.argsort),
    np.nanargmax: partial(_nan_arg_reduce, np.argmax),
    np.nanargmin: partial(_nan_arg_reduce, np.argmin),
    np.delete: delete,
    np.insert: insert,
    **dict.fromkeys((np.put, "put"), put),
}
