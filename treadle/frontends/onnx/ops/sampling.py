"""Operators that interpolate an image at data-dependent coordinates."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.graph.base import check_dims_equal
from treadle.dialects.index import Index, maximum, product
from treadle.dialects.types import INT64, Shape, format_shape, get_dtype, get_dtype_kind
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static, require_static_shape
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.parts import divide_extent, insert_axis, unstack_tensor
from treadle.frontends.onnx.ops.windows import read_windows
from treadle.frontends.shaping import (
    get_shape_checking_rank,
    rank_of,
    reshape_along_axis,
    shape_of,
    widen_for_reduction,
)

_CUBIC_A = -0.75
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


def _clamp(b: FoldingBuilder, x: SSAValue, extent: Index) -> SSAValue:
    last = b.apply("sub", b.size(extent, get_dtype(x)), 1)
    return b.apply("max", b.apply("min", x, last), 0)


def _reflect_coordinate(b: FoldingBuilder, x: SSAValue, extent: Index, corners: bool) -> SSAValue:
    """Reflect `x` about the outermost pixels' centres if `corners`, else about their edges."""
    border = 0 if corners else 0.5
    span = b.apply("max", b.apply("sub", b.size(extent, get_dtype(x)), int(corners)), 1)
    phase = b.apply("mod", b.apply("add", x, border), b.apply("add", span, span))
    return b.apply("sub", b.apply("sub", span, b.apply("abs", b.apply("sub", phase, span))), border)


def _compute_tap_weight(b: FoldingBuilder, distance: SSAValue, mode: str) -> SSAValue:
    def polynomial(first: float, *others: float) -> SSAValue:
        start = b.constant(first, get_dtype(distance))
        return reduce(lambda y, c: b.apply("add", b.apply("mul", y, distance), c), others, start)

    if mode != "cubic":
        return polynomial(-1, 1)
    near = polynomial(_CUBIC_A + 2, -_CUBIC_A - 3, 0, 1)
    far = polynomial(_CUBIC_A, -5 * _CUBIC_A, 8 * _CUBIC_A, -4 * _CUBIC_A)
    return b.apply("select", b.apply("le", distance, 1), near, far)


def _gather_weighted_taps(
    b: FoldingBuilder,
    image: SSAValue,
    leading: Sequence[SSAValue],
    coords: Sequence[SSAValue],
    mode: str = "linear",
    padding: str = "zeros",
    corners: bool = False,
) -> SSAValue:
    """Return the terms that sum to `image[*leading, *coords]`, on one new axis per coordinate."""
    rank, taps = max(map(rank_of, (*leading, *coords))), _TAPS[mode]
    indices, weights, in_bounds_masks = [], [], []
    for axis, (coord, extent) in enumerate(
        zip(coords, shape_of(image)[len(leading) :], strict=True)
    ):
        if mode == "nearest":
            coord = b.apply("round", coord)
        steps = b.positions((*[taps] * len(coords), *[1] * rank), axis)
        steps = b.cast(b.apply("sub", steps, (taps - 1) // 2), get_dtype(coord))
        pixel = b.apply("add", b.apply("floor", coord), steps)
        weights.append(_compute_tap_weight(b, b.apply("abs", b.apply("sub", coord, pixel)), mode))
        if padding == "reflection":
            pixel = _reflect_coordinate(b, pixel, extent, corners)
        nearest = _clamp(b, pixel, extent)
        in_bounds_masks.append(b.apply("eq", nearest, pixel))
        indices.append(_clamp(b, b.cast(nearest, INT64), extent))  # NaN passes the first clamp.
    values = b.gather(image, [*leading, *indices])
    if padding == "zeros":
        values = b.apply("select", reduce(partial(b.apply, "and"), in_bounds_masks), values, 0)
    return b.apply("mul", values, reduce(partial(b.apply, "mul"), weights))


def grid_sample(b: FoldingBuilder, node: Node) -> SSAValue:
    """Integers only by `nearest`."""
    batch, channels, *extents = get_shape_checking_rank(
        x := widen_for_reduction(b, node.input()), 3
    )
    modes = ("bilinear", "nearest", "bicubic") if node.opset < 20 else _TAPS
    mode, corners = node.choice("mode", *modes).removeprefix("bi"), node.flag("align_corners")
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    if get_dtype_kind(dtype := get_dtype(node.input())) != "f" and mode != "nearest":
        raise UnsupportedError(f"{mode} interpolation of {dtype} is not supported")
    grid = b.cast(node.input(1), get_dtype(x))
    check_dims_equal(
        get_shape_checking_rank(grid, rank_of(x), rank_of(x))[0], batch, "each image needs a grid"
    )
    coords = []
    for unit, extent in zip(unstack_tensor(b, grid, -1, len(extents))[::-1], extents, strict=True):
        span = b.apply("sub", b.size(extent, get_dtype(x)), int(corners))
        doubled = b.apply("mul", b.apply("add", insert_axis(b, unit, 1), 1), span)
        coord = b.apply("mul", doubled if corners else b.apply("sub", doubled, 1), 0.5)
        if padding == "border" and mode != "cubic":
            coord = _clamp(b, coord, extent)
        coords.append(coord)
    shape = (batch, channels, *shape_of(grid)[1:-1])
    leading = [b.positions(shape, 0), b.positions(shape, 1)]
    terms = _gather_weighted_taps(b, x, leading, coords, mode, padding, corners)
    return b.cast(b.reduce("add", terms, range(len(extents))), dtype)


def build_affine_grid(b: FoldingBuilder, node: Node) -> SSAValue:
    # ONNX's function body squeezes away a batch of size 1.
    dtype = get_dtype(theta := widen_for_reduction(b, node.input()))
    size, align_corners = node.shape("size"), node.flag("align_corners")
    extents, rank = size[2:], len(size) - 2
    if rank not in (2, 3) or shape_of(theta)[1:] != (rank, rank + 1):
        raise ShapeError(
            "needs `theta` [N, 2, 3] with 4 entries in `size`, or [N, 3, 4] with 5; got "
            f"{format_shape(shape_of(theta))} and {format_shape(size)}"
        )
    check_dims_equal(
        batch := shape_of(theta)[0], size[0], "`theta` and `size` need the same batch size"
    )
    matrices = b.reshape(theta, (batch, *[1] * rank, rank, rank + 1))
    *columns, translation = unstack_tensor(b, matrices, -1, rank + 1)
    terms = []
    for axis, column in zip(reversed(range(rank)), columns, strict=True):
        extent = extents[axis]
        indices = b.cast(b.positions((*extents, 1), axis), dtype)
        span = maximum(extent - 1, 1) if align_corners else extent
        # With `align_corners`, ONNX Runtime puts the only pixel of an axis at 1.
        center = 2 * (extent - 1) - span if align_corners else extent - 1
        centered = b.apply("sub", b.apply("mul", indices, 2), b.size(center, dtype))
        coordinates = b.apply("div", centered, b.size(span, dtype))
        terms.append(b.apply("mul", coordinates, column))
    grid = reduce(partial(b.apply, "add"), [*terms, translation])
    return b.cast(b.broadcast(grid, (batch, *extents, rank)), get_dtype(node.input()))


class _Bins(NamedTuple):
    """How the boxes of RoiAlign are divided along one axis."""

    starts: SSAValue
    width: SSAValue
    samples: SSAValue
    """The number of samples in each bin of a box."""
    max_samples: Index


def _compute_bins(b: FoldingBuilder, node: Node, boxes: SSAValue, shape: Shape, axis: int) -> _Bins:
    start, end = unstack_tensor(b, boxes, -1, 4)[3 - axis :: 2]
    length, dtype = b.apply("sub", end, start), get_dtype(boxes)
    transform = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    if transform == "half_pixel":
        start = b.apply("sub", start, 0.5)
    else:
        length = b.apply("max", length, 1)
    width = b.apply("div", length, b.size(shape[axis], dtype))
    starts = b.apply("add", start, b.apply("mul", b.cast(b.positions(shape, axis), dtype), width))
    if (ratio := node.integer("sampling_ratio")) > 0:
        return _Bins(starts, width, b.constant(ratio, dtype), ratio)
    samples = b.apply("ceil", width)
    max_samples = b.apply("max", b.reduce("max", samples, range(4)), 0)
    return _Bins(starts, width, samples, b.bind_size(b.cast(max_samples, INT64)))


def roi_align(b: FoldingBuilder, node: Node) -> SSAValue:
    dtype = get_dtype(x := widen_for_reduction(b, node.input()))
    _, channels, *extents = get_shape_checking_rank(x, 4, 4)
    count = get_shape_checking_rank(boxes := b.cast(node.input(1), dtype), 2, 2)[0]
    shape = (count, channels, node.integer("output_height"), node.integer("output_width"))
    boxes = b.apply("mul", b.reshape(boxes, (count, 1, 1, 1, 4)), node.number("spatial_scale"))
    y_bins, x_bins = (_compute_bins(b, node, boxes, shape, axis) for axis in (2, 3))
    leading = [b.reshape(node.input(2), (count, 1, 1, 1)), b.positions(shape, 1)]
    reducer = "add" if node.choice("mode", "avg", "max") == "avg" else "max"

    def accumulate_sample(sample_index: Sequence[Index], total: SSAValue) -> list[SSAValue]:
        """Accumulate the sample at `sample_index` into each bin that has that sample."""
        coords, used, inside = [], [], []
        for bins, index, extent in zip((y_bins, x_bins), sample_index, extents, strict=True):
            offset = b.apply("mul", b.apply("add", b.size(index, dtype), 0.5), bins.width)
            coord = b.apply("add", bins.starts, b.apply("div", offset, bins.samples))
            coords.append(_clamp(b, coord, extent))
            used.append(b.apply("lt", b.size(index, dtype), bins.samples))
            before_end = b.apply("le", coord, b.size(extent, dtype))
            inside.append(b.apply("and", b.apply("ge", coord, -1), before_end))
        sample = b.reduce(
            reducer, _gather_weighted_taps(b, x, leading, coords, padding="border"), [0, 1]
        )
        updated = b.apply(reducer, total, b.apply("select", b.apply("and", *inside), sample, 0))
        return [b.apply("select", b.apply("and", *used), updated, total)]

    def accumulate_row(row: Index, totals: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return b.for_loop(
            x_bins.max_samples, totals, lambda column, xs: accumulate_sample((row, column), *xs)
        )

    initial = b.broadcast(b.constant(get_reducer_identity(reducer, dtype), dtype), shape)
    (total,) = b.for_loop(y_bins.max_samples, [initial], accumulate_row)
    if reducer == "add":
        total = b.apply("div", total, b.apply("mul", y_bins.samples, x_bins.samples))
    is_empty = b.apply("le", b.apply("min", y_bins.samples, x_bins.samples), 0)
    return b.cast(b.apply("select", is_empty, 0, total), get_dtype(node.input()))


def deform_conv(b: FoldingBuilder, node: Node) -> SSAValue:
    batch, channels, *extents = get_shape_checking_rank(
        x := widen_for_reduction(b, node.input()), 3
    )
    rank, filters = len(extents), widen_for_reduction(b, node.input(1))
    outputs, _, *kernel = get_shape_checking_rank(filters, rank + 2, rank + 2)
    windows, groups = read_windows(node, require_static_shape(kernel)), node.integer("group")
    per_axis = zip(extents, windows, strict=True)
    positions = [(n + w.low + w.high - w.span) // w.stride + 1 for n, w in per_axis]
    # The axes are: the batch, the offsets' groups, the channels of each, the kernel, the positions.
    offset_groups = node.integer("offset_group")
    shape = (batch, offset_groups, divide_extent(x, 1, offset_groups), *kernel, *positions)
    offsets = b.reshape(
        widen_for_reduction(b, node.input(2)), (batch, offset_groups, 1, *kernel, rank, *positions)
    )
    coords = []
    for axis, offset in enumerate(unstack_tensor(b, offsets, 3 + rank, rank)):
        window = windows[axis]
        tap = b.apply("mul", b.positions(shape, 3 + axis), window.dilation)
        corner = b.apply("mul", b.positions(shape, 3 + rank + axis), window.stride)
        pixel = b.apply("sub", b.apply("add", corner, tap), require_static(window.low))
        coords.append(b.apply("add", b.cast(pixel, get_dtype(x)), offset))
    leading = [b.positions(shape, axis) for axis in range(3)]
    terms = _gather_weighted_taps(b, b.reshape(x, (*shape[:3], *extents)), leading, coords)
    columns = b.reduce("add", terms, range(rank))
    if (mask := node.optional(4)) is not None:
        columns = b.apply(
            "mul",
            columns,
            b.reshape(widen_for_reduction(b, mask), (batch, offset_groups, 1, *shape[3:])),
        )
    depth = channels // groups * product(kernel)
    matrices = b.reshape(filters, (groups, divide_extent(filters, 0, groups), depth))
    result = b.matmul(matrices, b.reshape(columns, (batch, groups, depth, product(positions))))
    result = b.reshape(result, (batch, outputs, *positions))
    if (bias := node.optional(3)) is not None:
        result = b.apply(
            "add", result, reshape_along_axis(b, widen_for_reduction(b, bias), 1, shape_of(result))
        )
    return b.cast(result, get_dtype(node.input()))


IMPORTERS: dict[str, Importer] = {
    "AffineGrid": build_affine_grid,
    "DeformConv": deform_conv,
    "GridSample": grid_sample,
    "RoiAlign": roi_align,
}
