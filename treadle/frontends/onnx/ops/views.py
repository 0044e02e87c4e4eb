"""Operators that only move elements."""

from itertools import accumulate, zip_longest

from xdsl.ir import SSAValue

from treadle.dialects.graph.base import broadcast_shapes, check_dims_equal
from treadle.dialects.index import (
    Expr,
    Index,
    Ranges,
    ceil_div,
    maximum,
    minimum,
    product,
    variables,
)
from treadle.dialects.types import Shape, format_shape, get_dtype, spec_of
from treadle.errors import InvalidProgramError, ShapeError
from treadle.frontends.edges import pad_with_edges
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.shaping import crop, get_shape_checking_rank, pad_or_crop, rank_of, shape_of

_UNBOUNDED_THRESHOLD = 10**9
"""Exporters write a bound like this, or larger, for the end of an axis."""


def reshape(b: FoldingBuilder, node: Node) -> SSAValue:
    x, target = node.input(), node.sizes("shape")
    dims, source = list(map(b.extent, target)), spec_of(x)
    message = f"cannot reshape {source} to {format_shape(target)}"
    if not node.flag("allowzero"):
        if 0 in dims[source.rank :]:
            raise ShapeError(message)
        dims = [source.shape[axis] if dim == 0 else dim for axis, dim in enumerate(dims)]
        for dim, copied in zip_longest(dims, source.shape[: len(dims)]):
            if (
                isinstance(dim, Expr)
                and dim != copied
                and b.assumptions.has_only_input_symbols(dim)
            ):
                b.assumptions.assume(dim - 1)  # A zero would mean the operand's size.
    others = product(dim for dim in dims if dim != -1)
    if dims.count(-1) > 1 or (-1 in dims and others == 0):
        raise ShapeError(message)
    if (source.size % others if -1 in dims else source.size - others) != 0:
        # Most likely two inputs share a dimension under different names.
        for old, new in zip(source.shape, dims, strict=False):
            if all(isinstance(dim, Expr) and dim.factor for dim in (old, new)):
                check_dims_equal(old, new, message)
    if -1 in dims:
        if source.size % others != 0 and not (variables(source.size) and isinstance(others, int)):
            raise ShapeError(message)
        dims[dims.index(-1)] = source.size // others
    return b.reshape(x, dims)


def flatten(b: FoldingBuilder, node: Node) -> SSAValue:
    shape = shape_of(x := node.input())
    axis = len(shape) if node.integer("axis") == len(shape) else node.axis(len(shape))
    return b.reshape(x, (product(shape[:axis]), product(shape[axis:])))


def squeeze(b: FoldingBuilder, node: Node) -> SSAValue:
    shape = shape_of(x := node.input())
    for dim in () if node.has("axes") else shape:
        if isinstance(dim, Expr):
            b.assumptions.assume_nonzero(dim - 1)
    axes = node.axes(len(shape), [axis for axis, dim in enumerate(shape) if dim == 1])
    what = f"the axes {format_shape(axes)} of {spec_of(x)} must have size 1"
    for axis in axes:
        check_dims_equal(shape[axis], 1, what)
    return b.reshape(x, [dim for axis, dim in enumerate(shape) if axis not in axes])


def unsqueeze(b: FoldingBuilder, node: Node) -> SSAValue:
    dims = list(shape_of(x := node.input()))
    for axis in sorted(node.axes(len(dims) + len(node.sizes("axes")))):
        dims.insert(axis, 1)
    return b.reshape(x, dims)


def transpose(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.transpose(x := node.input(), node.integers("perm", range(rank_of(x))[::-1]))


def expand(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.broadcast(x := node.input(), broadcast_shapes(shape_of(x), node.shape("shape")))


def concat(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.concat(node.inputs(), node.axis(rank_of(node.input())))


def split(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    x, count = node.input(), len(node.output_names)
    axis = node.axis(rank_of(x))
    extent = shape_of(x)[axis]
    if node.integer("num_outputs", count) != count:
        raise InvalidProgramError(f"`num_outputs` differs from the {count} outputs")
    if node.has("split"):
        lengths = node.sizes("split", count)
    else:
        # The last part may be shorter from opset 18 on.
        chunk_size = ceil_div(extent, count)
        lengths = (
            *[chunk_size] * (count - 1),
            extent - chunk_size * (count - 1) if node.opset >= 18 else chunk_size,
        )
    lengths = tuple(map(b.extent, lengths))
    *starts, total = accumulate(lengths, initial=0)
    check_dims_equal(
        total, extent, f"parts of {format_shape(lengths)} do not add up to the size {extent}"
    )
    return [b.slice(x, {axis: (start, n, 1)}) for start, n in zip(starts, lengths, strict=True)]


def _normalize_bound(b: FoldingBuilder, bound: Index, extent: Index) -> Index:
    """Convert the slice `bound`, which may be negative, to an offset from the start of its axis."""
    if isinstance(bound, int) and isinstance(extent, Expr) and abs(bound) >= _UNBOUNDED_THRESHOLD:
        if abs(bound) < _UNBOUNDED_THRESHOLD**2 and b.assumptions.has_only_input_symbols(extent):
            b.assumptions.assume(abs(bound) - 1 - extent)
        return extent if bound > 0 else -1
    from_start = Ranges().evaluate_constraint(bound)
    if from_start is None:
        from_start = b.assumptions.speculate_nonnegative(bound)
    return bound if from_start else bound + extent


def _normalize_slice(
    b: FoldingBuilder, extent: Index, start: Index, end: Index, step: int
) -> tuple[Index, Index, int]:
    """Convert ONNX's bounds, which may be negative or out of range, to (start, count, step)."""
    start, end = (_normalize_bound(b, bound, extent) for bound in (start, end))
    simplify = Ranges().simplify
    if step > 0:
        # A slice that starts beyond its end is empty, so each bound is clamped on one side only.
        start, end = simplify(maximum(start, 0)), simplify(minimum(end, extent))
        count = ceil_div(end - start, step)
    else:
        start, end = simplify(minimum(maximum(start, 0), extent - 1)), simplify(maximum(end, -1))
        count = ceil_div(start - end, -step)
    count = simplify(maximum(count, 0))
    return 0 if count == 0 else start, count, 1 if count in (0, 1) else step


def slice_(b: FoldingBuilder, node: Node) -> SSAValue:
    shape = shape_of(x := node.input())
    axes = node.axes(len(shape), range(len(node.sizes("starts"))))
    starts, ends = node.sizes("starts", len(axes)), node.sizes("ends", len(axes))
    if 0 in (steps := node.integers("steps", [1] * len(axes))):
        raise InvalidProgramError(f"`steps` has a zero: {format_shape(steps)}")
    bounds = zip(axes, starts, ends, steps, strict=True)
    return b.slice(
        x, {axis: _normalize_slice(b, shape[axis], i, j, step) for axis, i, j, step in bounds}
    )


def tile(b: FoldingBuilder, node: Node) -> SSAValue:
    shape = shape_of(x := node.input())
    tiled = [dim * n for dim, n in zip(shape, node.sizes("repeats", len(shape)), strict=True)]

    def map_index(index: Shape) -> list[Index]:
        return [i if n == dim else i % dim for i, dim, n in zip(index, shape, tiled, strict=True)]

    return b.reindex(x, tiled, map_index)


def pad(b: FoldingBuilder, node: Node) -> SSAValue:
    x, mode = node.input(), node.choice("mode", "constant", "edge", "reflect", "wrap")
    axes = node.axes(rank := rank_of(x), range(rank))
    pads = node.sizes("pads", 2 * len(axes))
    low, high = (
        [side[axes.index(axis)] if axis in axes else 0 for axis in range(rank)]
        for side in (pads[: len(axes)], pads[len(axes) :])
    )
    if mode == "constant":
        name = "value" if node.opset < 11 else "constant_value"
        fill = b.reshape(node.tensor(name, get_dtype(x)), ()) if node.has(name) else 0
        return pad_or_crop(b, x, low, high, fill)
    node.ignore("value")
    shape = shape_of(x := crop(b, x, low, high))
    low, high = ([maximum(width, 0) for width in side] for side in (low, high))
    for dim, before, after in zip(shape, low, high, strict=True):
        if mode == "reflect" and isinstance(dim, Expr) and (before, after) != (0, 0):
            b.assumptions.assume(dim - 1 - maximum(before, after))
    return pad_with_edges(b, x, mode, low, high)


def _read_block_size(node: Node) -> int:
    if (size := node.integer("blocksize")) < 1:
        raise InvalidProgramError(f"`blocksize` must be positive, not {size}")
    return size


def depth_to_space(b: FoldingBuilder, node: Node) -> SSAValue:
    batch, depth, height, width = get_shape_checking_rank(x := node.input(), 4, 4)
    size = _read_block_size(node)
    channels = depth // size**2
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = b.reshape(x, (batch, size, size, channels, height, width))
        blocks = b.transpose(blocks, (0, 3, 4, 1, 5, 2))
    else:
        blocks = b.reshape(x, (batch, channels, size, size, height, width))
        blocks = b.transpose(blocks, (0, 1, 4, 2, 5, 3))
    return b.reshape(blocks, (batch, channels, height * size, width * size))


def space_to_depth(b: FoldingBuilder, node: Node) -> SSAValue:
    batch, channels, height, width = get_shape_checking_rank(x := node.input(), 4, 4)
    size = _read_block_size(node)
    rows, columns = height // size, width // size
    blocks = b.reshape(x, (batch, channels, rows, size, columns, size))
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    return b.reshape(b.transpose(blocks, order), (batch, channels * size**2, rows, columns))


IMPORTERS: dict[str, Importer] = {
    "Concat": concat,
    "DepthToSpace": depth_to_space,
    "Expand": expand,
    "Flatten": flatten,
    "Pad": pad,
    "Reshape": reshape,
    "Slice": slice_,
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
