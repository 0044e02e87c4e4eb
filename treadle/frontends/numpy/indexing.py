"""Reading and writing `x[index]`."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from xdsl.ir import SSAValue

from treadle.dialects.graph import ScatterOp
from treadle.dialects.types import BOOL, INT64, Array
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.checks import check_integer_conversion
from treadle.frontends.numpy.control import cond, fori_loop
from treadle.frontends.numpy.memory import Layout
from treadle.frontends.numpy.numbers import NumberTracer
from treadle.frontends.numpy.reductions import get_ufunc_reducer
from treadle.frontends.numpy.trace import (
    Rules,
    as_plain_array,
    get_operand_trace,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer, find_tracers

_MAX_COPIES_PER_UPDATE = 32
"""Converting this many elements and back takes about as long as one iteration of a loop."""


class Subscript(NamedTuple):
    """A parsed index: slice, then add and drop unit axes, then gather."""

    runs: dict[int, tuple[int, int, int]]
    """The start, count and step along each axis of the array."""
    shape: list[int]
    arrays: dict[int, Tracer]
    """Keyed by axis of `shape`."""
    adjacent: bool
    """Whether the index arrays are adjacent in the subscript. If not, their axes come first."""


def get_index_items(index: object) -> tuple[object, ...]:
    return index if isinstance(index, tuple) else (index,)


def _normalize_index_item(item: object) -> object:
    """Convert `item` to None, `...`, a slice, an int, an integer array or a concrete mask."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    array: Tracer | Array
    if not find_tracers([item]):
        array = as_plain_array(item)
    elif (
        isinstance(item, Tracer)
        and item.known is not None
        and (item.dtype == BOOL or not item.memory.sources)
    ):
        array = np.array(item)
    else:
        array = get_operand_trace(item).tracer(item)
    if isinstance(item, list | tuple) and not array.size:
        return array.astype(INT64)
    if array.dtype == BOOL and (isinstance(array, Tracer) or not array.ndim):
        raise UnsupportedError(
            "a lone bool, or a traced mask beside other arrays, cannot be an index; write "
            "np.where(mask, a, b)"
        )
    if array.dtype.kind not in "biu":
        raise IndexError(f"an index must be of integer or boolean type, not {array.dtype}")
    return array if isinstance(array, Tracer) or array.ndim else operator.index(array)


def _is_mask(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == BOOL


def _count_indexed_axes(item: object) -> int:
    if type(item) is np.ndarray and _is_mask(item):
        return item.ndim
    return int(item is not None and item is not ...)


def _check_bounds(positions: Array | np.generic | int, axis: int, size: int) -> None:
    if type(positions) is int and -size <= positions < size:
        return
    index_array = np.asarray(positions)
    for position in (index_array.min(), index_array.max()) if index_array.size else ():
        if not -size <= int(position) < size:
            raise IndexError(f"index {position} is out of bounds for axis {axis} with size {size}")


def _parse_index(x: Tracer, index: object) -> Subscript:
    items = [_normalize_index_item(item) for item in get_index_items(index)]
    indexed_count = sum(map(_count_indexed_axes, items))
    if indexed_count > x.ndim:
        raise IndexError(
            f"too many indices: the array has {x.ndim} axes, and {indexed_count} were indexed"
        )
    if (ellipses := sum(item is ... for item in items)) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    runs: dict[int, tuple[int, int, int]] = {}
    shape: list[int] = []
    arrays: dict[int, Tracer] = {}
    for item in items if ellipses else [*items, ...]:
        axis = len(runs)
        if item is None:
            shape.append(1)
        elif item is ... or isinstance(item, slice):
            for run in (
                [item] if isinstance(item, slice) else [slice(None)] * (x.ndim - indexed_count)
            ):
                selected = range(x.shape[len(runs)])[run]
                runs[len(runs)] = (
                    (selected.start, len(selected), selected.step) if selected else (0, 0, 1)
                )
                shape.append(len(selected))
        elif type(item) is int:
            _check_bounds(item, axis, x.shape[axis])
            runs[axis] = (item % x.shape[axis], 1, 1)
        else:
            assert isinstance(item, np.ndarray | Tracer)
            if _is_mask(item) and item.shape != x.shape[axis : axis + item.ndim]:
                raise IndexError(f"a mask of shape {item.shape} does not match {x.shape}")
            for positions in np.nonzero(np.asarray(item)) if _is_mask(item) else [item]:
                size = x.shape[len(runs)]
                if not isinstance(positions, Tracer):
                    _check_bounds(positions, len(runs), size)
                arrays[len(shape)] = x.owner.tracer(positions)
                runs[len(runs)] = (0, size, 1)
                shape.append(size)
    if not arrays:
        return Subscript(runs, shape, arrays, True)
    try:
        np.broadcast_shapes(*[array.shape for array in arrays.values()])
    except ValueError as error:
        raise IndexError(str(error)) from None
    advanced_positions = [
        n for n, i in enumerate(items) if isinstance(i, int | Tracer | np.ndarray)
    ]
    return Subscript(
        runs,
        shape,
        arrays,
        advanced_positions[-1] - advanced_positions[0] < len(advanced_positions),
    )


def getitem(x: Tracer, index: object) -> Tracer:
    trace, b, subscript = x.owner, x.builder, _parse_index(x, index)
    runs, shape, arrays, _ = subscript
    is_scalar = len(shape) == len(arrays) and not any(
        item is ... for item in get_index_items(index)
    )
    if not arrays:
        value = b.reshape(b.slice(x.value, runs), shape)
        if is_scalar or isinstance(x, ScalarTracer):
            return trace.result(value) if is_scalar else trace.array(value)
        return x.create_view(x.layout.sliced(runs, shape), value)

    def gather() -> SSAValue:
        view, axis = _get_indexed_view(x, subscript)
        return b.gather(view.value, [i.value for i in arrays.values()], axis)

    if is_scalar or not _has_only_scalar_indices(subscript):
        result = trace.result(gather())
        result.memory.ordered = min(arrays) == 0 and all(i.is_row_major for i in arrays.values())
        return result
    view = trace.create_linked_view(
        x, gather, lambda value: _put_at_scalars(x, subscript, trace.array(value))
    )
    is_contiguous = (
        x.layout.sliced(runs, shape).non_singleton_axes == Layout.whole(shape).non_singleton_axes
    )
    view.memory.ordered = x.memory.ordered and is_contiguous and max(arrays) < len(arrays)
    return view


def _has_only_scalar_indices(subscript: Subscript) -> bool:
    return all(isinstance(array, ScalarTracer) for array in subscript.arrays.values())


def _get_indexed_view(x: Tracer, subscript: Subscript) -> tuple[Tracer, int]:
    """Return the view of `x` in which the indexed axes are adjacent, and the first such axis."""
    runs, shape, arrays, adjacent = subscript
    value = x.builder.reshape(x.builder.slice(x.value, runs), shape)
    view = x.create_view(x.layout.sliced(runs, shape), value)
    if adjacent:
        return view, min(arrays)
    return view.transpose([*arrays, *(a for a in range(len(shape)) if a not in arrays)]), 0


def setitem(x: Tracer, index: object, value: object) -> None:
    trace, subscript = x.owner, _parse_index(x, index)
    if isinstance(x, ScalarTracer):
        raise TypeError(f"a {x.dtype} scalar cannot be written to")
    # NumPy converts these scalars by way of a Python int, and casts any other value.
    is_checked = type(value) is NumberTracer or (
        x.dtype.kind == "i" and _has_only_scalar_indices(subscript)
    )
    if is_checked and x.dtype.kind in "iu" and isinstance(value, ScalarTracer):
        check_integer_conversion(value := trace.result(trace.tracer(value).value), x.dtype)
    if not subscript.arrays:
        layout = x.layout.sliced(subscript.runs, subscript.shape)
        # `x[index] += y` ends by assigning the view, which it has just changed, to itself.
        if not (isinstance(value, Tracer) and value.memory is x.memory and value.layout == layout):
            update = _broadcast_update(trace.array(trace.cast(value, x.dtype)), layout.shape)
            x.create_view(layout).overwrite(update)
    elif _has_only_scalar_indices(subscript):
        _put_at_scalars(x, subscript, trace.array(trace.cast(value, x.dtype)))
    else:
        _scatter("set", x, subscript, value)


def _put_at_scalars(x: Tracer, subscript: Subscript, update: Tracer) -> None:
    runs, shape, arrays, _ = subscript
    non_unit_axes = [axis for axis, (_, count, _) in runs.items() if count != 1]
    if any(shape[position] == 1 for position in arrays):
        return _scatter("set", x, subscript, update)
    axes = tuple(non_unit_axes[sum(n != 1 for n in shape[:position])] for position in arrays)
    value = _broadcast_update(
        update, [n for position, n in enumerate(shape) if position not in arrays]
    )
    block = x.builder.reshape(value, [1 if a in axes else run[1] for a, run in runs.items()])
    starts, _, steps = zip(*runs.values(), strict=True)
    indices = [index.value for index in arrays.values()]
    x.overwrite(
        x.builder.update_at(x.value, block, *indices, axes=axes, starts=starts, steps=steps)
    )
    return None


def _scatter(combine: str, x: Tracer, subscript: Subscript, value: object) -> None:
    trace, indices = x.owner, subscript.arrays.values()
    view, axis = _get_indexed_view(x, subscript)
    index_shape = np.broadcast_shapes(*[index.shape for index in indices])
    shape = (*view.shape[:axis], *index_shape, *view.shape[axis + len(indices) :])
    operands = view.value, _broadcast_update(trace.array(trace.cast(value, x.dtype)), shape)
    positions = [index.value for index in indices]
    view.overwrite(x.builder.emit(ScatterOp, *operands, *positions, combine=combine, axis=axis))


def _broadcast_update(update: Tracer, shape: Sequence[int]) -> SSAValue:
    if update.shape in ((), tuple(shape)):
        return update.builder.broadcast(update.value, shape)
    extra_rank = max(update.ndim - len(shape), 0)
    trimmed = np.squeeze(update, tuple(range(extra_rank)))
    return update.owner.tracer(np.broadcast_to(trimmed, shape)).value


def at(ufunc: np.ufunc, a: object, indices: object, b: object = None) -> None:
    trace = get_operand_trace(a, indices, b)
    x = trace.tracer(trace.destination(a))
    if not (subscript := _parse_index(x, indices)).arrays:
        view = x[(*get_index_items(indices), *[...] * (... not in get_index_items(indices)))]
        ufunc(view, *[b] * (b is not None), out=view, casting="unsafe")
        return
    combine = get_ufunc_reducer(np.add if ufunc is np.subtract else ufunc, x.dtype)
    if combine is None or not np.can_cast(result_type(b, x), x.dtype, "same_kind"):
        raise UnsupportedError(
            f"{ufunc.__name__}.at cannot be traced on these types; add, subtract, multiply, "
            "maximum and minimum can, with values of the array's kind"
        )
    # NumPy computes in the promoted dtype, and casts each result.
    values: Any = trace.array(trace.cast(b, result_type(b, x)))
    is_integer, is_extremum = x.dtype.kind in "iu", combine in ("max", "min")
    update_count = math.prod(np.broadcast_shapes(*[i.shape for i in subscript.arrays.values()]))

    def scatter(target: Tracer) -> Tracer:
        _scatter(combine, target, subscript, -values if ufunc is np.subtract else values)
        return target

    apply_in_order = partial(_apply_in_order, ufunc, subscript, values)
    # Wrapping commutes with sums and products, and rounding with extrema.
    if values.dtype == x.dtype or is_integer != is_extremum or not update_count:
        scatter(x)
    elif is_integer:
        fits = np.all(values.astype(x.dtype) == values)
        x.overwrite(cond(fits, scatter, apply_in_order, x).value)
    elif x.size <= update_count * _MAX_COPIES_PER_UPDATE:
        x.overwrite(trace.cast(scatter(x.astype(values.dtype)), x.dtype))
    else:
        apply_in_order(x)


def _apply_in_order(ufunc: np.ufunc, subscript: Subscript, values: Tracer, x: Tracer) -> Tracer:
    """`ufunc.at` as a loop that casts after each update. Returns `x`."""
    view, axis = _get_indexed_view(x, subscript)
    arrays: list[Any] = [*subscript.arrays.values()]
    indices = np.broadcast_arrays(*arrays)
    before, after = view.shape[:axis], view.shape[axis + len(indices) :]
    terms = x.owner.array(_broadcast_update(values, (*before, *indices[0].shape, *after)))
    terms, leading = terms.reshape(*before, indices[0].size, *after), [slice(None)] * axis
    flat_indices = [index.reshape(-1) for index in indices]

    def apply_update(step: Any, state: Tracer) -> Tracer:
        index = (*leading, *[flat[step] for flat in flat_indices])
        state[index] = ufunc(state[index], terms[(*leading, step)]).astype(x.dtype)
        return state

    view.overwrite(fori_loop(0, indices[0].size, apply_update, view).value)
    return x


def put_along_axis(arr: object, indices: Tracer, values: object, axis: int) -> None:
    x = indices.owner.destination(arr)
    x[_build_axis_indices(x, indices, axis)] = values


def take(a: Tracer, indices: object, axis: int | None = None, *, mode: str = "raise") -> Tracer:
    require_supported_values(mode=(mode, ["raise", "wrap", "clip"]))
    x = a.reshape(-1) if axis is None else a
    axis = normalize_axis_index(axis or 0, x.ndim)
    index_array = a.owner.tracer(indices) if find_tracers([indices]) else as_plain_array(indices)
    positions = index_array.astype(INT64, casting="same_kind" if index_array.size else "unsafe")
    if mode != "raise":
        positions = (
            positions % x.shape[axis]
            if mode == "wrap"
            else np.clip(positions, 0, x.shape[axis] - 1)
        )
    return a.owner.result(x[(*[slice(None)] * axis, positions)].value)


def take_along_axis(arr: Tracer, indices: Tracer, axis: SupportsIndex | None = -1) -> Tracer:
    x = arr.reshape(-1) if axis is None else arr
    return x[_build_axis_indices(x, indices, axis or 0)]


def _build_axis_indices(x: Tracer, indices: Tracer, axis: SupportsIndex) -> tuple[Tracer, ...]:
    target_axis = normalize_axis_index(operator.index(axis), x.ndim)
    if x.ndim != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    others = (x.owner.array(x.builder.positions(x.shape, a)) for a in range(x.ndim))
    return tuple(indices if a == target_axis else other for a, other in enumerate(others))


RULES: Rules = {
    "at": at,
    np.put_along_axis: put_along_axis,
    np.take: take,
    np.take_along_axis: take_along_axis,
}
