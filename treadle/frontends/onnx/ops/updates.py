"""Operators that write blocks into a larger tensor."""

from xdsl.ir import SSAValue

from treadle.dialects.graph import ScatterOp
from treadle.dialects.index import product
from treadle.dialects.types import INT64, get_dtype, spec_of
from treadle.errors import ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static, require_static_shape
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.parts import divide_extent
from treadle.frontends.onnx.ops.windows import read_windows
from treadle.frontends.shaping import (
    get_shape_checking_rank,
    pad_or_crop,
    rank_of,
    reshape_along_axis,
    shape_of,
)


def col2im(b: FoldingBuilder, node: Node) -> SSAValue:
    batch, _, count = get_shape_checking_rank(x := node.input(), 3, 3)
    extents = node.sizes("image_shape")
    block = require_static_shape(node.sizes("block_shape", len(extents)))
    windows, rank = read_windows(node, block), len(block)
    padded = [w.low + extent + w.high for w, extent in zip(windows, extents, strict=True)]
    positions = [(n - w.span) // w.stride + 1 for w, n in zip(windows, padded, strict=True)]
    if count != product(positions):
        raise ShapeError(f"the image has {product(positions)} blocks, but {spec_of(x)} has {count}")
    planes, shape = (
        (batch, divide_extent(x, 1, require_static(product(block)))),
        (*block, *positions),
    )
    pixels = [
        b.apply(
            "add",
            b.apply("mul", b.positions(shape, axis), window.dilation),
            b.apply("mul", b.positions(shape, rank + axis), window.stride),
        )
        for axis, window in enumerate(windows)
    ]
    zeros = b.broadcast(b.constant(0, get_dtype(x)), (*planes, *padded))
    image = b.emit(ScatterOp, zeros, b.reshape(x, planes + shape), *pixels, combine="add", axis=2)
    return pad_or_crop(b, image, [-w.low for w in windows], [-w.high for w in windows])


def tensor_scatter(b: FoldingBuilder, node: Node) -> SSAValue:
    cache, update = node.input(), node.input(1)
    shape = get_shape_checking_rank(update, rank_of(cache), rank_of(cache))
    if (axis := node.axis(len(shape))) == 0:
        raise ShapeError("`axis` cannot be 0, which is the batch")
    *leading, slots = (b.positions(shape[: axis + 1], other) for other in range(axis + 1))
    if (starts := node.optional(2)) is not None:
        slots = b.apply("add", slots, reshape_along_axis(b, starts, 0, shape[: axis + 1]))
    if node.choice("mode", "linear", "circular") == "circular":
        slots = b.apply("mod", slots, b.size(shape_of(cache)[axis], INT64))
    return b.emit(ScatterOp, cache, update, *leading, slots, combine="set", axis=0)


IMPORTERS: dict[str, Importer] = {"Col2Im": col2im, "TensorScatter": tensor_scatter}
