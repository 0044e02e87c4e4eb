"""Data movement functions. NumPy validates their arguments on zero-stride dummy arrays."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from treadle.dialects.types import Array
from treadle.frontends.edges import pad_with_edges
from treadle.frontends.numpy.trace import (
    Rule,
    Rules,
    get_operand_trace,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import Tracer
from treadle.frontends.numpy.trees import get_tree_leaves
from treadle.frontends.numpy.ufuncs import Casting
from treadle.frontends.numpy.views import (
    Ints,
    astype,
    broadcast_arrays,
    broadcast_to,
    diagonal,
    reindex_tracer,
)


def meshgrid(*xi: object, sparse: bool = False, indexing: str = "xy") -> object:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    trace, axes = get_operand_trace(*xi), list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    vectors = [
        trace.tracer(x).reshape([-1 if n == axis else 1 for n in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(trace.array(x.value) for x in (vectors if sparse else broadcast_arrays(*vectors)))


def concatenate(
    arrays: Sequence[object],
    axis: int | None = 0,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Tracer:
    trace = get_operand_trace(*arrays)
    parts = [trace.tracer(x).reshape(-1) if axis is None else trace.tracer(x) for x in arrays]
    if not all(x.ndim for x in parts):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    common_dtype = result_type(*arrays) if dtype is None else dtype
    if numbers := [x for x in arrays if type(x) is int]:
        # NumPy decides whether an out-of-range int may wrap. All other promotion is safe.
        np.concatenate([np.zeros(0, common_dtype), *numbers], None)
    rule: Casting = "unsafe" if dtype is None and casting == "same_kind" else casting
    values = [astype(x, common_dtype, casting=rule).value for x in parts]
    return trace.array(trace.builder.concat(values, normalize_axis_index(axis or 0, parts[0].ndim)))


def stack(arrays: Sequence[object], axis: int = 0, *, dtype: DTypeLike | None = None) -> Tracer:
    trace = get_operand_trace(*arrays)
    parts = list(map(trace.tracer, arrays))
    if len({x.shape for x in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    common_dtype = np.result_type(*{x.dtype for x in parts}) if dtype is None else dtype
    values = [astype(x, common_dtype, casting="same_kind").value for x in parts]
    return trace.array(trace.builder.stack(values, normalize_axis_index(axis, parts[0].ndim + 1)))


def _make_stacking_rule(promote_rank: Callable[[ArrayLike], Array], axis: int) -> Rule:
    def rule(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None) -> Tracer:
        parts = [promote_rank(x) for x in tup]
        return concatenate(parts, min(axis, parts[0].ndim - 1), dtype=dtype)

    return rule


def append(arr: Tracer, values: Tracer, axis: int | None = None) -> Tracer:
    # Python numbers are not weakly typed here.
    return concatenate([x.owner.array(x.value) for x in (arr, values)], axis)


def block(arrays: list[Any]) -> object:
    def get_depth(item: object) -> int:
        return 1 + get_depth(item[0]) if isinstance(item, list) else 0

    trace, levels = get_operand_trace(arrays), get_depth(arrays)
    rank = max(levels, *[trace.tracer(x).ndim for x in get_tree_leaves(arrays)])

    def join_blocks(item: object, level: int) -> Tracer:
        if type(item) is tuple or isinstance(item, list) != bool(level):
            raise ValueError("np.block takes lists that are nested to one depth")
        if isinstance(item, list):
            return concatenate([join_blocks(part, level - 1) for part in item], -level)
        return trace.tracer(item)[(None,) * (rank - np.ndim(trace.tracer(item))) + (...,)]

    return join_blocks(arrays, levels).copy()


def roll(a: Tracer, shift: Ints, axis: Ints | None = None) -> Tracer:
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    x, axes = a.astype(a.dtype), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if isinstance(shift, Tracer) and not (shift.ndim or shift.is_host_computable):
        for current_axis in axes:
            size = x.shape[current_axis]
            x = x.take(
                (x.owner.array(x.builder.iota(size)) - shift.astype(int)) % size, current_axis
            )
        return x
    for distance, current_axis in np.broadcast(shift, axes):
        if x.size and (split_index := -int(distance) % x.shape[current_axis]):
            head, tail = np.split(x, [split_index], current_axis)
            x = concatenate([tail, head], current_axis)
    return x


def rot90(m: Array, k: int = 1, axes: tuple[int, int] = (0, 1)) -> object:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = np.flip(m, second).swapaxes(first, second)
    return m[...]


def tile(A: Tracer, reps: Ints) -> Tracer:
    counts = [*map(operator.index, np.atleast_1d(np.asarray(reps)))]
    x = A[(None,) * (len(counts) - A.ndim) + (...,)]
    counts = [1] * (x.ndim - len(counts)) + counts
    shape = [*map(operator.mul, x.shape, counts, strict=True)]
    return reindex_tracer(x, shape, lambda index: [*map(operator.mod, index, x.shape, strict=True)])


def repeat(a: Tracer, repeats: Ints, axis: int | None = None) -> object:
    x = a.reshape(-1) if axis is None or not a.ndim else a
    current_axis = normalize_axis_index(axis or 0, x.ndim)
    if np.asarray(repeats).size != 1:
        return np.take(
            x, np.repeat(np.arange(x.shape[current_axis]), np.asarray(repeats)), current_axis
        )
    counts = [
        np.repeat(0, np.asarray(repeats)).size if n == current_axis else 1 for n in range(x.ndim)
    ]
    shape = [*map(operator.mul, x.shape, counts, strict=True)]
    return reindex_tracer(
        x, shape, lambda index: [*map(operator.floordiv, index, counts, strict=True)]
    )


def _compute_diagonal_offsets(x: Tracer) -> Tracer:
    """Return column index minus row index, for each element of a matrix."""
    rows, columns = (x.builder.positions(x.shape[-2:], axis) for axis in (0, 1))
    return x.owner.array(x.builder.apply("sub", columns, rows))


def diag(v: Tracer, k: int = 0) -> object:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonal(v, k)
    row = pad(v, (max(k, 0), max(-k, 0)))
    return _mask_triangle(operator.eq, row, k)


def _mask_triangle(compare: Callable[[Tracer, int], Array], m: Tracer, k: int = 0) -> object:
    if not m.ndim:
        raise TypeError("a triangle needs at least one axis")
    x = broadcast_to(m, m.shape * 2) if m.ndim == 1 else m
    return np.where(compare(_compute_diagonal_offsets(x), k), x, x.dtype.type(0))


def pad(array: Tracer, pad_width: Any, mode: str = "constant", **kwargs: object) -> Tracer:
    require_supported_values(mode=(mode, ["constant", "edge", "reflect", "symmetric", "wrap"]))
    for keyword in kwargs:
        require_supported_values(
            keyword=(keyword, ["constant_values"] if mode == "constant" else [None])
        )
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, [np.zeros(2, int)] * array.ndim
        for axis, width in by_axis.items():
            pad_width[axis] = np.broadcast_to(np.asarray(width), 2)
    pairs = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2))
    if pairs.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (pairs < 0).any():
        raise ValueError("index can't contain negative values")
    low, high = pairs.T.tolist()
    if mode == "constant":
        return _pad_constant(array, low, high, kwargs.get("constant_values", 0))
    sides = list(zip(array.shape, low, high, strict=True))
    if any(size == 0 and before + after for size, before, after in sides):
        raise ValueError(f"can't extend an empty axis using the mode '{mode}'")
    return array.owner.array(pad_with_edges(array.builder, array.value, mode, low, high))


def _pad_constant(x: Tracer, low: Sequence[int], high: Sequence[int], values: object) -> Tracer:
    b, value = x.builder, x.value
    fill_values = x.owner.array(x.owner.cast(values, x.dtype))
    if not fill_values.ndim:
        return x.owner.array(b.pad(value, low, high, fill_values.value))
    fill_values, no_padding = broadcast_to(fill_values, (x.ndim, 2)), [0] * x.ndim
    for axis in range(x.ndim):
        before, after = ([n * (a == axis) for a, n in enumerate(side)] for side in (low, high))
        value = b.pad(value, before, no_padding, fill_values[axis, 0].value)
        value = b.pad(value, no_padding, after, fill_values[axis, 1].value)
    return x.owner.array(value)


_DUCK_TYPED = (
    np.flip, np.moveaxis, np.rollaxis, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit,
    np.shape, np.ndim, np.size,
)  # fmt: skip
"""NumPy's implementations of these use only attributes that a tracer supports."""

RULES: Rules = {
    **{function: inspect.unwrap(function) for function in _DUCK_TYPED},
    np.meshgrid: meshgrid,
    np.concatenate: concatenate,
    np.stack: stack,
    np.hstack: _make_stacking_rule(np.atleast_1d, 1),
    np.vstack: _make_stacking_rule(np.atleast_2d, 0),
    np.dstack: _make_stacking_rule(np.atleast_3d, 2),
    np.column_stack: _make_stacking_rule(
        lambda x: np.reshape(x, (-1, 1) if np.ndim(x) < 2 else np.shape(x)), 1
    ),
    np.append: append,
    np.block: block,
    np.unstack: lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)),
    np.roll: roll,
    np.flipud: lambda m: np.flip(m, 0),
    np.fliplr: lambda m: np.flip(m, 1),
    np.rot90: rot90,
    np.tile: tile,
    np.repeat: repeat,
    np.trace: lambda a, offset=0, axis1=0, axis2=1, dtype=None: np.sum(
        diagonal(a, offset, axis1, axis2), -1, dtype
    ),
    np.diag: diag,
    np.tril: partial(_mask_triangle, operator.le),
    np.triu: partial(_mask_triangle, operator.ge),
    np.pad: pad,
}
