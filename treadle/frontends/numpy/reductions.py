"""Reductions, scans and sorts."""

import math
import operator
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from treadle.dialects.graph import ArgReduceOp, ArgsortOp, ScanOp, SortOp
from treadle.dialects.types import BOOL, DType
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.trace import Axes, Rule, Rules, require_supported_values
from treadle.frontends.numpy.tracer import Tracer
from treadle.frontends.numpy.ufuncs import as_mask

_REDUCERS: dict[np.ufunc, str] = {
    np.add: "add",
    np.multiply: "mul",
    np.maximum: "max",
    np.minimum: "min",
}
_BOOL_REDUCERS: dict[np.ufunc, str] = {
    **dict.fromkeys((np.add, np.maximum, np.logical_or, np.bitwise_or), "max"),
    **dict.fromkeys((np.multiply, np.minimum, np.logical_and, np.bitwise_and), "min"),
}
_REORDERABLE = (
    np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2, np.logical_xor, np.bitwise_and,
    np.bitwise_or, np.bitwise_xor,
)  # fmt: skip
_SORT_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def normalize_reduction_axes(axis: Axes, rank: int) -> tuple[int, ...]:
    if axis is None or (rank == 0 and axis in (0, -1)):
        return tuple(range(rank))
    return normalize_axis_tuple(axis, rank)


def compute_reduced_shape(shape: Sequence[int], axes: Sequence[int], keepdims: bool) -> list[int]:
    return [1 if a in axes else n for a, n in enumerate(shape) if keepdims or a not in axes]


def flatten_axes_to_last(x: Tracer, axes: Sequence[int]) -> Tracer:
    """Return `x` with `axes` flattened into one trailing axis."""
    moved = x.transpose([*(axis for axis in range(x.ndim) if axis not in axes), *axes])
    return moved.reshape(
        *compute_reduced_shape(x.shape, axes, False), math.prod(x.shape[a] for a in axes)
    )


def get_ufunc_reducer(ufunc: np.ufunc, dtype: DType) -> str | None:
    return (_BOOL_REDUCERS if dtype == BOOL else _REDUCERS).get(ufunc)


def reduce(
    ufunc: np.ufunc,
    array: Tracer,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: object = None,
    where: object = True,
) -> Tracer:
    trace, axes = array.owner, normalize_reduction_axes(axis, array.ndim)
    x = array.astype(ufunc.reduce(np.zeros(1, array.dtype), dtype=dtype).dtype)
    reducer = get_ufunc_reducer(ufunc, x.dtype)
    if reducer is None and ufunc not in _REORDERABLE:
        raise UnsupportedError(f"{ufunc.__name__}.reduce cannot be traced: its order matters")
    initial_value = None if initial is None else trace.array(trace.cast(initial, x.dtype))
    is_empty = any(x.shape[a] == 0 for a in axes)
    if is_empty or where is not True:
        # NumPy returns the identity, or raises if `ufunc` has none.
        empty_array = np.zeros(0, x.dtype)
        fill_value = (
            initial_value
            if initial_value is not None and ufunc.identity is None
            else ufunc.reduce(empty_array, 0, x.dtype)
        )
        mask = np.broadcast_to(as_mask(trace, where), x.shape)
        filled = np.broadcast_to(fill_value, compute_reduced_shape(x.shape, axes, True))
        x = trace.tracer(filled if is_empty else np.where(mask, x, fill_value))
    if reducer:
        result = trace.array(x.builder.reduce(reducer, x.value, axes))
    else:
        result = _reduce_pairwise(ufunc, flatten_axes_to_last(x, axes))
    if initial_value is not None:
        result = ufunc(initial_value, result)
    return trace.result(result.reshape(compute_reduced_shape(array.shape, axes, keepdims)).value)


def _reduce_pairwise(ufunc: np.ufunc, x: Tracer) -> Tracer:
    remainders = [] if ufunc.identity is None else [ufunc.reduce(np.zeros(0, x.dtype), 0, x.dtype)]
    while (size := x.shape[-1]) > 1:
        if size % 2:
            remainders.append(x[..., -1:])
        x = ufunc(x[..., : size // 2], x[..., size // 2 : size // 2 * 2])
    for remainder in remainders:
        x = ufunc(x, remainder)
    return x


def _make_reduction_rule(ufunc: np.ufunc) -> Rule:
    def rule(
        a: Tracer,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: object = None,
        where: object = True,
    ) -> Tracer:
        return reduce(ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where)

    return rule


def accumulate(
    ufunc: np.ufunc, array: Tracer, axis: int = 0, dtype: DTypeLike | None = None
) -> Tracer:
    x = array.astype(ufunc.accumulate(np.zeros(1, array.dtype), dtype=dtype).dtype)
    if (reducer := get_ufunc_reducer(ufunc, x.dtype)) is None:
        raise UnsupportedError(
            f"{ufunc.__name__}.accumulate cannot be traced; add, multiply, maximum and minimum can"
        )
    axis = normalize_axis_index(axis, x.ndim)
    return x.owner.array(x.builder.emit(ScanOp, x.value, reducer=reducer, axis=axis))


def _normalize_axis(x: Tracer, axis: int | None) -> tuple[Tracer, int]:
    """Return `x` and the normalized `axis`. As in NumPy, `axis=None` flattens `x`."""
    if axis is None or not x.ndim:
        x = x.reshape(-1)
    return x, normalize_axis_index(axis or 0, x.ndim)


def _accumulate_along_axis(
    ufunc: np.ufunc, a: Tracer, axis: int | None = None, dtype: DTypeLike | None = None
) -> Tracer:
    return accumulate(ufunc, *_normalize_axis(a, axis), dtype)


def _arg_reduce(
    reducer: str, a: Tracer, axis: int | None = None, *, keepdims: bool = False
) -> Tracer:
    x, normalized_axis = _normalize_axis(a, axis)
    indices = x.builder.emit(ArgReduceOp, x.value, reducer=reducer, axis=normalized_axis)
    shape = compute_reduced_shape(a.shape, normalize_reduction_axes(axis, a.ndim), keepdims)
    return a.owner.result(a.builder.reshape(indices, shape))


def _sort(
    op: type[SortOp | ArgsortOp],
    a: Tracer,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Tracer:
    """Always stable, which satisfies every `kind`."""
    require_supported_values(kind=(kind, _SORT_KINDS))
    x, axis = _normalize_axis(a, axis)
    keys = _reverse_sort_order(x) if descending else x
    result = x.owner.array(x.builder.emit(op, keys.value, axis=axis))
    return _reverse_sort_order(result) if descending and op is SortOp else result


def _reverse_sort_order(x: Tracer) -> Tracer:
    """Return keys that sort in reverse. Unlike a flip, this keeps NaN last and ties stable."""
    return x.owner.tracer(-x if x.dtype.kind in "fc" else ~x)


def top_k(
    a: Tracer, k: int, /, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> object:
    if mode not in ("largest", "smallest"):
        raise ValueError(f'mode(="{mode}") must be either "largest" or "smallest".')
    x = a.reshape(-1) if axis is None else a
    axis = normalize_axis_index(axis or 0, x.ndim)
    if not 0 <= (k := operator.index(k)) <= x.shape[axis]:
        raise ValueError(f"k(={k}) must be between 0 and {x.shape[axis]}")
    prefix = (*[slice(None)] * axis, slice(k))
    sorted_arrays = (_sort(op, x, axis, descending=mode == "largest") for op in (SortOp, ArgsortOp))
    return tuple(array[prefix].copy() for array in sorted_arrays)


def minmax(
    a: Tracer,
    axis: Axes = None,
    *,
    out: object = None,
    keepdims: bool = False,
    initial: object = None,
    where: object = True,
) -> object:
    if out is not None:
        raise UnsupportedError("np.minmax cannot be traced with `out`; assign its results")
    initial_values = initial if isinstance(initial, tuple) else (initial, initial)
    return tuple(
        reduce(ufunc, a, axis, keepdims=keepdims, initial=value, where=where)
        for ufunc, value in zip((np.minimum, np.maximum), initial_values, strict=True)
    )


RULES: Rules = {
    "reduce": reduce,
    "accumulate": accumulate,
    np.sum: _make_reduction_rule(np.add),
    np.prod: _make_reduction_rule(np.multiply),
    np.any: _make_reduction_rule(np.logical_or),
    np.all: _make_reduction_rule(np.logical_and),
    **dict.fromkeys((np.max, np.amax), _make_reduction_rule(np.maximum)),
    **dict.fromkeys((np.min, np.amin), _make_reduction_rule(np.minimum)),
    np.cumsum: partial(_accumulate_along_axis, np.add),
    np.cumprod: partial(_accumulate_along_axis, np.multiply),
    np.argmax: partial(_arg_reduce, "max"),
    np.argmin: partial(_arg_reduce, "min"),
    **dict.fromkeys((np.sort, "sort"), partial(_sort, SortOp)),
    np.argsort: partial(_sort, ArgsortOp),
    # NumPy 2.5 lacks these.
    **{getattr(np, rule.__name__): rule for rule in (top_k, minmax) if hasattr(np, rule.__name__)},
}
