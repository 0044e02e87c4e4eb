"""Views and copies of an array, which share its memory exactly where NumPy's do."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from treadle.dialects.index import Index
from treadle.dialects.program import evaluate_shape
from treadle.dialects.types import Array, Shape
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.complexes import get_complex_parts
from treadle.frontends.numpy.faults import format_user_location
from treadle.frontends.numpy.memory import Layout, Memory
from treadle.frontends.numpy.trace import Rule, Rules, get_operand_trace, require_supported_values
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer
from treadle.frontends.numpy.ufuncs import Casting

type Ints = int | Sequence[int]


def _reshape_view(x: Tracer, shape: Sequence[int], *, strided: bool = True) -> Tracer:
    """Return a view where NumPy would, else a copy. Without `strided`, `x` must be contiguous."""
    value, layout = x.builder.reshape(x.value, shape), x.layout.reshaped(shape)
    is_trivial = strided and [n for n in shape if n != 1] == [n for n in x.shape if n != 1]
    if not (is_trivial or x.memory.ordered):
        return _reshape_ambiguous(x, shape)
    if layout is None or not (
        strided or layout.non_singleton_axes == Layout.whole(shape).non_singleton_axes
    ):
        return x.owner.array(value)
    return x.create_view(layout, value)


def _reshape_ambiguous(x: Tracer, shape: Sequence[int]) -> Tracer:
    """Reshape where NumPy may view or copy: a write to either array invalidates the other."""
    version = x.memory.version
    message = (
        f"whether the reshape at {format_user_location()} shares memory with its operand depends "
        "on an order in memory that is not known, and one of them has been written to; "
        "reshape a .copy()"
    )

    def pull() -> SSAValue:
        if x.memory.version != version:
            raise UnsupportedError(message, format_user_location())
        return x.builder.reshape(x.value, shape)

    def push(value: SSAValue) -> None:
        memory: Memory | None = x.memory if x.writable else None
        while memory is not None:
            x.owner.register_write(memory)
            memory.value, memory.known, memory.fault = None, None, message
            memory = memory.link and memory.link.parent

    result = x.owner.create_linked_view(x, pull, push)
    result.writable = True
    return result


def ravel(a: Tracer, order: str = "C") -> Tracer:
    require_supported_values(order=(order, ["C", "F"]))
    return _reshape_view((a if order == "C" else transpose(a))[...], [a.size], strided=False)


def ascontiguousarray(a: Tracer, dtype: DTypeLike | None = None) -> Tracer:
    x = a[...].astype(a.dtype if dtype is None else dtype, copy=False)
    return _reshape_view(x, x.shape or [1], strided=False)


def reshape(a: Tracer, shape: Ints, order: str = "C", *, copy: bool | None = None) -> Tracer:
    require_supported_values(order=(order, ["C", "F"]), copy=(copy, [None, True]))
    x = a.astype(a.dtype) if copy else a
    sizes = np.broadcast_to(0, a.size).reshape(shape).shape
    return (
        _reshape_view(x, sizes)
        if order == "C"
        else transpose(_reshape_view(transpose(x), sizes[::-1]))
    )


def transpose(a: Tracer, axes: Sequence[int] | None = None) -> Tracer:
    a.blank.transpose(axes)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return a.create_view(a.layout.transposed(order), a.builder.transpose(a.value, order))


def swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    return transpose(a, [{first: second, second: first}.get(n, n) for n in range(a.ndim)])


def squeeze(a: Tracer, axis: int | tuple[int, ...] | None = None) -> Tracer:
    return _reshape_view(a, a.blank.squeeze(axis).shape)


def expand_dims(a: Tracer, axis: int | tuple[int, ...]) -> Tracer:
    return _reshape_view(a, np.expand_dims(a.blank, axis).shape)


def _promote_rank(function: Callable[[Array], Array], *arrays: object) -> object:
    tracers = map(get_operand_trace(*arrays).tracer, arrays)
    results = tuple(_reshape_view(x, function(x.blank).shape) for x in tracers)
    return results if len(results) > 1 else results[0]


def broadcast_to(array: Tracer, shape: Ints) -> Tracer:
    sizes, (source_shape, strides, offset) = np.broadcast_to(array.blank, shape).shape, array.layout
    source_strides = (
        0 if size == 1 else stride for size, stride in zip(source_shape, strides, strict=True)
    )
    layout = Layout(sizes, (*[0] * (len(sizes) - len(source_shape)), *source_strides), offset)
    return array[...].create_view(
        layout, array.builder.broadcast(array.value, sizes), writable=False
    )


def broadcast_arrays(*args: object) -> tuple[Tracer, ...]:
    arrays = list(map(get_operand_trace(*args).tracer, args))
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(broadcast_to(x, shape) for x in arrays)


def _make_strided_view(
    x: Tracer, shape: Sequence[int], source: Callable[[Shape], Sequence[Index]]
) -> Tracer:
    """Return a read-only view of `x`. The index map `source` must be affine."""

    def compute_offset(index: Shape) -> int:
        return sum(
            map(operator.mul, evaluate_shape(source(index), {}), x.layout.strides, strict=True)
        )

    origin, *units = (
        compute_offset(tuple(row)) for row in np.eye(len(shape) + 1, len(shape), -1, int).tolist()
    )
    layout = Layout(tuple(shape), tuple(n - origin for n in units), x.layout.offset + origin)
    return x.create_view(layout, reindex_tracer(x, shape, source).value, writable=False)


def reindex_tracer(
    x: Tracer, shape: Sequence[int], source: Callable[[Shape], Sequence[Index]]
) -> Tracer:
    if 0 in shape:
        return full_like(x, 0, shape=shape)
    return x.owner.array(x.builder.reindex(x.value, [*map(operator.index, shape)], source))


def windows(x: Tracer, window_shape: Ints, axis: int | tuple[int, ...] | None = None) -> Tracer:
    shape = sliding_window_view(x.blank, window_shape, axis).shape
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)

    def map_index(index: Shape) -> list[Index]:
        source_index = list(index[: x.ndim])
        for window_axis, offset in zip(axes, index[x.ndim :], strict=True):
            source_index[window_axis] += offset
        return source_index

    return _make_strided_view(x, shape, map_index)


def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    shape, offset = a.blank.diagonal(offset, axis1, axis2).shape, operator.index(offset)
    starts = {axis1 % a.ndim: max(-offset, 0), axis2 % a.ndim: max(offset, 0)}

    def map_index(index: Shape) -> list[Index]:
        others = iter(index)
        return [index[-1] + starts[n] if n in starts else next(others) for n in range(a.ndim)]

    return _make_strided_view(a, shape, map_index)


def astype(
    a: Tracer,
    dtype: DTypeLike,
    *,
    casting: Casting | Literal["same_value"] = "unsafe",
    copy: bool = True,
) -> Tracer:
    if casting == "same_value":
        raise UnsupportedError("casting='same_value' cannot be traced: it depends on the data")
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(f"cannot cast {a.dtype} to {np.dtype(dtype)} by the rule '{casting}'")
    if not copy and a.dtype == dtype:
        return a
    value = a.owner.cast(a, dtype)
    return a.owner.result(value) if isinstance(a, ScalarTracer) else a.owner.array(value)


def copy(a: Tracer, order: str = "C") -> Tracer:
    require_supported_values(order=(order, ["C", "K"]))
    result = astype(a, a.dtype)
    result.memory.ordered = order == "C" or a.is_row_major
    return result


def full_like(
    a: Tracer, fill_value: object, dtype: DTypeLike | None = None, *, shape: Ints | None = None
) -> Tracer:
    fill = a.owner.array(a.owner.cast(fill_value, a.dtype if dtype is None else dtype))
    return a.owner.array(broadcast_to(fill, a.shape if shape is None else shape).value)


def _make_fill_rule(number: int) -> Rule:
    def rule(
        a: Tracer, dtype: DTypeLike | None = None, order: str = "K", *, shape: Ints | None = None
    ) -> Tracer:
        require_supported_values(order=(order, ["K", "C"]))
        return full_like(a, number, dtype, shape=shape)

    return rule


def _get_complex_part(part: int, val: Tracer) -> Tracer:
    """Return the real part of `val` if `part` is 0, else the imaginary part."""
    if val.dtype.kind != "c":
        return full_like(val, 0)[()] if part else val

    def pull() -> SSAValue:
        return get_complex_parts(val.value)[part]

    def push(value: SSAValue) -> None:
        real, imag = get_complex_parts(val.value)
        val.overwrite(val.builder.pair(*((real, value) if part else (value, imag))))

    if isinstance(val, ScalarTracer):
        return val.owner.result(pull())
    view = val.owner.create_linked_view(val, pull, push)
    view.memory.ordered = False
    return view


RULES: Rules = {
    **dict.fromkeys((np.reshape, "reshape"), reshape),
    **dict.fromkeys((np.transpose, "transpose"), transpose),
    **dict.fromkeys((np.astype, "astype"), astype),
    **{f: partial(_promote_rank, f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    np.ravel: ravel,
    np.ascontiguousarray: ascontiguousarray,
    np.matrix_transpose: lambda x: swapaxes(x, -1, -2),
    np.swapaxes: swapaxes,
    np.squeeze: squeeze,
    np.expand_dims: expand_dims,
    np.broadcast_to: broadcast_to,
    np.broadcast_arrays: broadcast_arrays,
    "copy": copy,
    np.copy: lambda a, order="K": copy(a, order)[...],
    np.real: partial(_get_complex_part, 0),
    np.imag: partial(_get_complex_part, 1),
    np.full_like: full_like,
    **dict.fromkeys((np.zeros_like, np.empty_like), _make_fill_rule(0)),
    np.ones_like: _make_fill_rule(1),
    sliding_window_view: windows,
    np.diagonal: diagonal,
}
