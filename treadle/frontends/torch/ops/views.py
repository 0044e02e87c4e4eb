"""Ops that only move elements."""

from collections.abc import Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder, ScatterOp
from treadle.dialects.index import Index, Ranges, maximum
from treadle.dialects.types import INT64, Shape, get_dtype
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.edges import pad_with_edges
from treadle.frontends.shaping import flip, pad_or_crop, rank_of, replace_shape_axis, shape_of
from treadle.frontends.torch.builder import AtenBuilder, Operand, Rule, require_static_size
from treadle.frontends.torch.scalars import convert_scalar
from treadle.frontends.torch.tensors import find_memory_order, get_example_value, owns_storage


def build_strided_view(
    b: GraphBuilder, memory: SSAValue, shape: Shape, strides: Sequence[Index], offset: Index
) -> SSAValue:
    def map_index(index: Shape) -> list[Index]:
        return [sum((i * stride for i, stride in zip(index, strides, strict=True)), offset)]

    return b.reindex(memory, shape, map_index)


def as_strided(
    b: AtenBuilder, x: SSAValue, _: object, strides: Sequence[Index], offset: Index | None
) -> SSAValue:
    source = b.node.all_input_nodes[0]
    if (order := find_memory_order(get_example_value(source))) is None:
        raise UnsupportedError("its operand has gaps or repeats in memory")
    # `offset` is relative to the storage, in which an input may start at any offset.
    if offset is not None and not owns_storage(source):
        raise UnsupportedError("it addresses the storage of an input or a view")
    return build_strided_view(b, b.flat(b.transpose(x, order)), b.shape, strides, offset or 0)


def normalize_index(index: Index, extent: Index) -> Index:
    """Return `index` as a non-negative index. A negative one counts from the end."""
    if (is_non_negative := Ranges().evaluate_constraint(index)) is None:
        raise ShapeError(f"the position {index} may have either sign")
    return index if is_non_negative else Ranges().simplify(maximum(index + extent, 0))


def slice_or_gather(
    b: AtenBuilder, x: SSAValue, axis: int, start: Index, count: Index, step: int
) -> SSAValue:
    try:
        return b.slice(x, {axis: (start, count, step)})
    except ShapeError:  # PyTorch's guards constrain the sizes more than their expressions do.
        offsets = b.apply("mul", b.iota(count), step)
        return b.gather(x, [b.apply("add", offsets, b.size(start, INT64))], axis)


def slice_(
    b: AtenBuilder, x: SSAValue, dim: int, start: Index | None, end: object, step: Index
) -> SSAValue:
    first = normalize_index(start or 0, shape_of(x)[dim])
    return slice_or_gather(b, x, dim % rank_of(x), first, b.shape[dim], require_static_size(step))


def select(b: AtenBuilder, x: SSAValue, dim: int, index: Index) -> SSAValue:
    return slice_or_gather(b, x, dim % rank_of(x), normalize_index(index, shape_of(x)[dim]), 1, 1)


def split(b: AtenBuilder, x: SSAValue, counts: Sequence[Index], dim: int) -> list[SSAValue]:
    axis = dim % rank_of(x)
    return [
        slice_or_gather(b, x, axis, sum(counts[:n]), count, 1) for n, count in enumerate(counts)
    ]


def diagonal(b: AtenBuilder, x: SSAValue, offset: int, dim1: int, dim2: int) -> SSAValue:
    return _extract_diagonal(b, x, b.shape, offset, dim1, dim2)


def diagonal_scatter(b: AtenBuilder, x: SSAValue, part: SSAValue, *diagonal_args: int) -> SSAValue:
    indices = _extract_diagonal(b, b.build_linear_indices(b.shape), shape_of(part), *diagonal_args)
    return b.emit(ScatterOp, b.flat(x), b.cast(part, get_dtype(x)), indices, combine="set", axis=0)


def _extract_diagonal(
    b: AtenBuilder, x: SSAValue, result: Shape, offset: int, dim1: int, dim2: int
) -> SSAValue:
    shape = shape_of(x)
    starts = {dim1 % len(shape): max(-offset, 0), dim2 % len(shape): max(offset, 0)}

    def map_index(index: Shape) -> list[Index]:
        rest = iter(index)
        return [index[-1] + starts[a] if a in starts else next(rest) for a in range(len(shape))]

    return b.reindex(x, result, map_index)


def unfold(b: AtenBuilder, x: SSAValue, dim: int, size: int, step: int) -> SSAValue:
    if not rank_of(x):
        return x
    axis = dim % rank_of(x)
    return b.reindex(x, b.shape, lambda i: replace_shape_axis(i[:-1], axis, i[axis] * step + i[-1]))


def repeat(b: AtenBuilder, x: SSAValue, _: object) -> SSAValue:
    shape, added = shape_of(x), len(b.shape) - rank_of(x)
    return b.reindex(
        x, b.shape, lambda index: [i % n for i, n in zip(index[added:], shape, strict=True)]
    )


def flip_axes(b: AtenBuilder, x: SSAValue, dims: Sequence[int]) -> SSAValue:
    axes = [dim % rank_of(x) for dim in dims] if rank_of(x) else []
    return reduce(lambda flipped, axis: flip(b, flipped, axis), axes, x)


def concatenate(b: AtenBuilder, parts: Sequence[SSAValue], dim: int) -> SSAValue:
    non_empty = [b.cast(x, b.spec.dtype) for x in parts if 0 not in shape_of(x)]
    return b.concat(non_empty, dim % len(b.shape))


def pad(b: AtenBuilder, x: SSAValue, widths: Sequence[Index], fill: Operand) -> SSAValue:
    only_crops = all(isinstance(width, int) and width <= 0 for width in widths)
    value = convert_scalar(b, "value", 0 if only_crops else fill, get_dtype(x))
    return pad_or_crop(b, x, widths[-2::-2], widths[::-2], value)


def pad_edges(mode: str, b: AtenBuilder, x: SSAValue, widths: Sequence[Index]) -> SSAValue:
    leading_zeros = [0] * (rank_of(x) - len(widths) // 2)
    return pad_with_edges(
        b, x, mode, [*leading_zeros, *widths[-2::-2]], [*leading_zeros, *widths[::-2]]
    )


def slice_scatter(
    b: AtenBuilder,
    x: SSAValue,
    part: SSAValue,
    dim: int,
    start: Index | None,
    end: object,
    step: Index,
) -> SSAValue:
    axis, part = dim % rank_of(x), b.cast(part, get_dtype(x))
    extent, count = b.shape[axis], shape_of(part)[axis]
    if count == 0:
        return x
    first = normalize_index(start or 0, extent)
    if step != 1:
        indices = b.apply(
            "add", b.apply("mul", b.iota(count), require_static_size(step)), b.size(first, INT64)
        )
        return b.emit(ScatterOp, x, part, indices, combine="set", axis=axis)
    after = first + count
    parts = [
        slice_or_gather(b, x, axis, 0, first, 1),
        part,
        slice_or_gather(b, x, axis, after, extent - after, 1),
    ]
    return concatenate(b, parts, axis)


def broadcast_in_dim(b: AtenBuilder, x: SSAValue, _: object, axes: Sequence[int]) -> SSAValue:
    sizes = dict(zip(axes, shape_of(x), strict=True))
    return b.reshape(x, [sizes.get(axis, 1) for axis in range(len(b.shape))])


_RESHAPES = ("_unsafe_view", "alias", "detach", "expand", "squeeze", "unsqueeze", "view.default")

VIEWS: dict[str, Rule] = {
    **dict.fromkeys(_RESHAPES, lambda b, x, *_: x),
    "as_strided": as_strided,
    "diagonal": diagonal,
    "permute": lambda b, x, dims: b.transpose(x, [dim % len(dims) for dim in dims]),
    "prims.broadcast_in_dim": broadcast_in_dim,
    "select": select,
    "slice": slice_,
    "split_with_sizes": split,
    "unfold": unfold,
}
"""Ops whose results alias the operand's memory."""

RULES: dict[str, Rule] = {
    **VIEWS,
    "cat": concatenate,
    "constant_pad_nd": pad,
    "diagonal_scatter": diagonal_scatter,
    "flip": flip_axes,
    **{f"reflection_pad{n}d.default": partial(pad_edges, "reflect") for n in (1, 2, 3)},
    "repeat": repeat,
    **{f"replication_pad{n}d.default": partial(pad_edges, "edge") for n in (1, 2, 3)},
    "slice_scatter": slice_scatter,
}
