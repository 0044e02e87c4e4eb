"""Ops that read or write at indices that tensors supply.

Outside of subscripts, most ops reject a negative index.
"""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.graph import GatherOp, ScanOp, ScatterOp
from treadle.dialects.graph.base import broadcast_shapes
from treadle.dialects.types import BOOL, INT64, get_dtype, spec_of
from treadle.errors import UnsupportedError
from treadle.frontends.shaping import rank_of, replace_shape_axis, shape_of
from treadle.frontends.torch.builder import AtenBuilder, Operand, Rule
from treadle.frontends.torch.ops.elementwise import add, multiply
from treadle.frontends.torch.scalars import convert_scalar

Subscript = Sequence[SSAValue | None]
_MAX_BOUNDARIES = 256
_COMBINERS = {
    None: "set", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul",
    "amax": "max", "amin": "min",
}  # fmt: skip


def index_select(b: AtenBuilder, x: SSAValue, dim: int, indices: SSAValue) -> SSAValue:
    x, axis = b.resolve_dim(x, dim)
    return b.emit(GatherOp, x, indices, axis=axis, forwards=True)


def write_slices(
    combine: str,
    b: AtenBuilder,
    x: SSAValue,
    dim: int,
    indices: SSAValue,
    source: SSAValue,
    factor: Operand = 1,
) -> SSAValue:
    x, axis = b.resolve_dim(x, dim)
    flat_indices = b.flat(indices)
    if factor != 1:
        alpha = convert_scalar(b, "alpha", factor, get_dtype(x))
        source = multiply(b, source, alpha)
    updates = b.reshape(
        b.cast(source, get_dtype(x)),
        replace_shape_axis(shape_of(x), axis, spec_of(flat_indices).size),
    )
    return _scatter(b, x, updates, [flat_indices], combine, axis, forwards=True)


def index_fill(
    b: AtenBuilder, x: SSAValue, dim: int, indices: SSAValue, value: Operand
) -> SSAValue:
    """A negative index counts from the end."""
    (x, axis), flat_indices = b.resolve_dim(x, dim), b.flat(indices)
    shape = replace_shape_axis(shape_of(x), axis, spec_of(flat_indices).size)
    updates = b.broadcast(convert_scalar(b, "value", value, get_dtype(x)), shape)
    return _scatter(b, x, updates, [flat_indices], "set", axis)


def _scatter(
    b: AtenBuilder,
    x: SSAValue,
    updates: SSAValue,
    indices: Sequence[SSAValue],
    combine: str,
    axis: int = 0,
    *,
    forwards: bool | None = None,
) -> SSAValue:
    if get_dtype(x) == BOOL:
        combine = {"add": "max", "mul": "min"}.get(combine, combine)
    return b.emit(ScatterOp, x, updates, *indices, combine=combine, axis=axis, forwards=forwards)


def _build_coordinates(b: AtenBuilder, x: SSAValue, axis: int, indices: SSAValue) -> list[SSAValue]:
    axis_indices = b.resolve_dim(indices, 0)[0]
    return [
        axis_indices if a == axis else b.positions(shape_of(axis_indices), a)
        for a in range(rank_of(x))
    ]


def gather(b: AtenBuilder, x: SSAValue, dim: int, indices: SSAValue, _: bool) -> SSAValue:
    x, axis = b.resolve_dim(x, dim)
    return b.emit(GatherOp, x, *_build_coordinates(b, x, axis, indices), axis=0, forwards=True)


def scatter(
    b: AtenBuilder,
    x: SSAValue,
    dim: int,
    indices: SSAValue,
    source: Operand,
    reduction: str | None = None,
    include_self: bool = True,
) -> SSAValue:
    if reduction not in _COMBINERS:
        raise UnsupportedError(f"cannot reduce with `{reduction}`")
    if 0 in shape_of(indices):
        return x
    x, axis = b.resolve_dim(x, dim)
    coordinates = _build_coordinates(b, x, axis, indices)
    shape = shape_of(coordinates[axis])
    updates = convert_scalar(b, "value", source, get_dtype(x))
    if rank_of(updates):
        updates = b.slice(updates, {a: (0, extent, 1) for a, extent in enumerate(shape)})
    updates, combine = b.broadcast(updates, shape), _COMBINERS[reduction]
    if not include_self:
        neutral = b.build_filled_tensor(
            get_reducer_identity(combine, get_dtype(x)), spec_of(updates)
        )
        x = _scatter(b, x, neutral, coordinates, "set", forwards=True)
    return _scatter(b, x, updates, coordinates, combine, forwards=True)


def _group_indexed_axes(x: SSAValue, subscript: Subscript) -> tuple[list[int], list[SSAValue], int]:
    """Return a permutation that makes the indexed axes adjacent, the indices, and their axis."""
    axes = [axis for axis, indices in enumerate(subscript) if indices is not None]
    tensors = [indices for indices in subscript if indices is not None]
    if any(map(_is_mask, tensors)):
        raise UnsupportedError("a mask selects a number of elements that depends on data")
    if axes[-1] - axes[0] < len(axes):
        return list(range(rank_of(x))), tensors, axes[0]
    return axes + [axis for axis in range(rank_of(x)) if axis not in axes], tensors, 0


def _is_mask(indices: SSAValue) -> bool:
    return get_dtype(indices).kind in "bu"


def index(b: AtenBuilder, x: SSAValue, subscript: Subscript) -> SSAValue:
    order, indices, axis = _group_indexed_axes(x, subscript)
    return b.gather(b.transpose(x, order), indices, axis)


def index_put(
    b: AtenBuilder, x: SSAValue, subscript: Subscript, values: SSAValue, accumulate: bool
) -> SSAValue:
    values, (*skipped, last) = b.cast(values, get_dtype(x)), subscript
    if last and _is_mask(last) and not any(skipped) and spec_of(values).size == 1:
        trailing = [1] * (rank_of(x) - len(skipped) - rank_of(last))
        mask = b.cast(b.reshape(last, (*shape_of(last), *trailing)), BOOL)
        value = b.reshape(values, ())
        return b.where(mask, b.cast(add(b, x, value), get_dtype(x)) if accumulate else value, x)
    order, indices, axis = _group_indexed_axes(x, subscript)
    x = b.transpose(x, order)
    index_shape = broadcast_shapes(*map(shape_of, indices))
    shape = (*shape_of(x)[:axis], *index_shape, *shape_of(x)[axis + len(indices) :])
    extra_rank = max(rank_of(values) - len(shape), 0)
    updates = b.broadcast(b.reshape(values, shape_of(values)[extra_rank:]), shape)
    combine = "add" if accumulate else "set"
    written = _scatter(b, x, updates, indices, combine, axis)
    return b.transpose(written, [order.index(a) for a in range(len(order))])


def masked_scatter(b: AtenBuilder, x: SSAValue, mask: SSAValue, source: SSAValue) -> SSAValue:
    mask = b.broadcast(mask, b.shape)
    prefix_counts = b.emit(ScanOp, b.cast(b.flat(mask), INT64), reducer="add", axis=0)
    indices = b.reshape(b.apply("max", b.apply("sub", prefix_counts, 1), 0), b.shape)
    if spec_of(source).size == 0:
        raise UnsupportedError("its source is empty")
    return b.where(mask, b.gather(b.flat(source), [indices]), x)


def search_sorted(
    b: AtenBuilder,
    bounds: SSAValue,
    x: Operand,
    _: bool,
    right: bool,
    side: str | None = None,
    sorter: SSAValue | None = None,
) -> SSAValue:
    """A linear search: counts the `bounds` before each value, so their number is limited."""
    if sorter:
        bounds = b.take_along_axis(bounds, sorter, rank_of(bounds) - 1)
    *batch, count = shape_of(bounds)
    if not isinstance(count, int) or count > _MAX_BOUNDARIES:
        raise UnsupportedError(f"takes at most {_MAX_BOUNDARIES} boundaries")
    values = b.operand(x, b.get_promoted_dtype())
    rows = b.reshape(
        b.cast(bounds, b.get_promoted_dtype()), (*batch, 1, count) if batch else (count,)
    )
    column = b.reshape(values, (*shape_of(values), 1))
    after = b.apply("gt" if right or side == "right" else "ge", rows, column)
    return b.reduce("add", b.operand(b.apply("not", after)), [rank_of(after) - 1])


RULES: dict[str, Rule] = {
    "bucketize": lambda b, x, bounds, narrow, right: search_sorted(b, bounds, x, narrow, right),
    "embedding": lambda b, table, indices, *_: index_select(b, table, 0, indices),
    "gather": gather,
    "index.Tensor": index,
    "index_add.default": partial(write_slices, "add"),
    "index_copy.default": partial(write_slices, "set"),
    "index_fill.int_Scalar": index_fill,
    "index_fill.int_Tensor": index_fill,
    "index_put": index_put,
    "index_select": index_select,
    "masked_scatter": masked_scatter,
    "scatter": scatter,
    "scatter_add": lambda b, x, dim, indices, source: scatter(b, x, dim, indices, source, "add"),
    "scatter_reduce": scatter,
    "searchsorted": search_sorted,
    "take": lambda b, x, indices: b.gather(b.flat(x), [indices]),
}
