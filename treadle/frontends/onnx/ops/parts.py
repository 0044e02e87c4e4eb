"""Helpers that split, stack and resize tensors. A negative axis counts from the end."""

from collections.abc import Sequence
from itertools import accumulate

from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder
from treadle.dialects.index import Index, Ranges, maximum
from treadle.dialects.types import format_shape, spec_of
from treadle.errors import ShapeError
from treadle.frontends.shaping import rank_of, replace_shape_axis, shape_of


def move_axis(b: GraphBuilder, x: SSAValue, source: int, destination: int) -> SSAValue:
    """NumPy's `moveaxis`."""
    axes = list(range(rank_of(x)))
    axes.insert(destination % rank_of(x), axes.pop(source))
    return b.transpose(x, axes)


def divide_extent(x: SSAValue, axis: int, count: int) -> Index:
    """Return the size of each of `count` equal parts of `axis`."""
    extent = shape_of(x)[axis]
    if count < 1 or extent % count != 0:
        raise ShapeError(f"cannot split axis {axis % rank_of(x)} of {spec_of(x)} in {count}")
    return extent // count


def split_tensor(
    b: GraphBuilder, x: SSAValue, axis: int, lengths: int | Sequence[Index]
) -> list[SSAValue]:
    """Split `x` along `axis` into slices of `lengths`, or into that many equal slices."""
    if isinstance(lengths, int):
        lengths = [divide_extent(x, axis, lengths)] * lengths
    *starts, total = accumulate(lengths, initial=0)
    if total != shape_of(x)[axis]:
        raise ShapeError(f"cannot split {spec_of(x)} into parts of {format_shape(lengths)}")
    intervals = zip(starts, lengths, strict=True)
    return [b.slice(x, {axis % rank_of(x): (start, length, 1)}) for start, length in intervals]


def unstack_tensor(b: GraphBuilder, x: SSAValue, axis: int, count: int) -> list[SSAValue]:
    """Return the `count` slices of `x` along `axis`, with that axis removed."""
    shape = replace_shape_axis(shape_of(x), axis % rank_of(x))
    return [b.reshape(part, shape) for part in split_tensor(b, x, axis, [1] * count)]


def insert_axis(b: GraphBuilder, x: SSAValue, axis: int) -> SSAValue:
    shape = list(shape_of(x))
    shape.insert(axis % (len(shape) + 1), 1)
    return b.reshape(x, shape)


def stack_tensors(b: GraphBuilder, parts: Sequence[SSAValue], axis: int) -> SSAValue:
    columns = [insert_axis(b, part, axis) for part in parts]
    return b.concat(columns, axis % rank_of(columns[0]))


def resize_axis(
    b: GraphBuilder, x: SSAValue, axis: int, extent: Index, fill: float = 0
) -> SSAValue:
    """Truncate `axis` of `x`, or pad its end with `fill`, to the size `extent`."""
    axis %= rank_of(x)
    missing = Ranges().simplify(maximum(extent - shape_of(x)[axis], 0))
    zeros = (0,) * rank_of(x)
    return b.slice(
        b.pad(x, zeros, replace_shape_axis(zeros, axis, missing), fill), {axis: (0, extent, 1)}
    )
