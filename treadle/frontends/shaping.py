"""Shape helpers shared by the frontends' operators."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle.dialects.graph import ArgsortOp, GraphBuilder, SortOp
from treadle.dialects.graph.base import broadcast_shapes
from treadle.dialects.index import Index, Ranges, maximum, minimum
from treadle.dialects.types import (
    FLOAT32,
    FLOAT64,
    INT64,
    Shape,
    format_shape,
    get_dtype,
    get_dtype_kind,
    spec_of,
)
from treadle.errors import ShapeError


def shape_of(x: SSAValue) -> Shape:
    return spec_of(x).shape


def rank_of(x: SSAValue) -> int:
    return spec_of(x).rank


def get_shape_checking_rank(x: SSAValue, min_rank: int, max_rank: int | None = None) -> Shape:
    if rank_of(x) < min_rank:
        raise ShapeError(f"needs a tensor of rank {min_rank} or more, not {spec_of(x)}")
    if max_rank is not None and rank_of(x) > max_rank:
        raise ShapeError(f"needs a tensor of rank {max_rank} or less, not {spec_of(x)}")
    return shape_of(x)


def reshape_along_axis(b: GraphBuilder, values: SSAValue, axis: int, shape: Shape) -> SSAValue:
    """Reshape `values` (one, or one per index of `axis`) to broadcast against `shape`."""
    if spec_of(values).size == 1:
        return b.reshape(values, ())
    if not 0 <= axis < len(shape):
        raise ShapeError(
            f"{spec_of(values)} lies along axis {axis}, which {format_shape(shape)} lacks"
        )
    return b.reshape(values, (shape[axis], *[1] * (len(shape) - axis - 1)))


def check_broadcasts_to(x: SSAValue, shape: Shape) -> SSAValue:
    """Return `x`. Raise ShapeError unless it broadcasts to exactly `shape`."""
    if broadcast_shapes(shape_of(x), shape) != shape:
        raise ShapeError(f"{spec_of(x)} must broadcast to {format_shape(shape)}")
    return x


def flip(b: GraphBuilder, x: SSAValue, axis: int) -> SSAValue:
    extent = shape_of(x)[axis]
    return b.slice(x, {axis: (extent - 1, extent, -1)})


def build_sorted_prefix(
    b: GraphBuilder, x: SSAValue, axis: int, count: Index, *, descending: bool
) -> list[SSAValue]:
    """Return the first `count` elements in stable sorted order, and their indices.

    The caller must ensure that `axis` has at least `count` elements.
    """

    def flip_if_descending(y: SSAValue) -> SSAValue:
        """Flip `y` if `descending`. Flipping before and after the sort keeps ties stable."""
        return flip(b, y, axis) if descending else y

    source, last = flip_if_descending(x), shape_of(x)[axis] - 1
    available = Ranges().simplify(minimum(count, last + 1))
    no_padding = (0,) * rank_of(x)

    def take_prefix(ordered: SSAValue) -> SSAValue:
        """Slice `count` elements. The padding, empty in a valid call, avoids a bounds proof."""
        prefix = b.slice(flip_if_descending(ordered), {axis: (0, available, 1)})
        return b.pad(prefix, no_padding, replace_shape_axis(no_padding, axis, count - available))

    order, values = (take_prefix(b.emit(op, source, axis=axis)) for op in (ArgsortOp, SortOp))
    return [values, b.apply("sub", b.size(last, INT64), order) if descending else order]


def _clamp_nonnegative(width: Index) -> Index:
    return Ranges().simplify(maximum(width, 0))


def crop(b: GraphBuilder, x: SSAValue, low: Sequence[Index], high: Sequence[Index]) -> SSAValue:
    """Remove the elements that negative widths in `low` and `high` specify."""
    slices = {}
    for axis, (extent, before, after) in enumerate(zip(shape_of(x), low, high, strict=True)):
        start = _clamp_nonnegative(-before)
        slices[axis] = (start, extent - start - _clamp_nonnegative(-after), 1)
    return b.slice(x, slices)


def pad_or_crop(
    b: GraphBuilder,
    x: SSAValue,
    low: Sequence[Index],
    high: Sequence[Index],
    fill: SSAValue | float = 0,
) -> SSAValue:
    """Pad the trailing axes, by widths that may be negative."""
    low, high = ([*[0] * (rank_of(x) - len(side)), *side] for side in (low, high))
    before, after = (list(map(_clamp_nonnegative, side)) for side in (low, high))
    return crop(b, b.pad(x, before, after, fill), low, high)


def widen_for_reduction(b: GraphBuilder, x: SSAValue) -> SSAValue:
    """Cast `x` to a float type in which a reduction is unlikely to overflow."""
    if get_dtype_kind(dtype := get_dtype(x)) != "f":
        return b.cast(x, FLOAT64)
    return b.cast(x, FLOAT32) if dtype.itemsize < 4 else x


def replace_shape_axis(shape: Shape, axis: int, *entries: Index) -> Shape:
    """Return `shape` with `entries` in place of `axis`."""
    return (*shape[:axis], *entries, *shape[axis + 1 :])


def split_axis(b: GraphBuilder, x: SSAValue, axis: int, parts: Sequence[Index]) -> SSAValue:
    return b.reshape(x, replace_shape_axis(shape_of(x), axis, *parts))
