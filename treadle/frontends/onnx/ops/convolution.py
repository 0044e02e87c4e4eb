"""Convolution and its transpose, over any number of axes."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle import limits
from treadle.dialects.graph import ConvOp
from treadle.dialects.types import Shape, spec_of
from treadle.errors import ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static_shape
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.windows import (
    auto_pad,
    distribute_padding,
    read_convolution_windows,
    resolve_auto_pad,
)
from treadle.frontends.shaping import get_shape_checking_rank, reshape_along_axis, shape_of
from treadle.frontends.windows import (
    Window,
    get_window_attributes,
    pad_for_windows,
    transposed_convolution,
)


def _get_kernel_shape(x: SSAValue, filters: SSAValue) -> tuple[int, ...]:
    rank = len(get_shape_checking_rank(x, 3))
    return require_static_shape(get_shape_checking_rank(filters, rank, rank)[2:])


def convolve(
    b: FoldingBuilder, node: Node, x: SSAValue, filters: SSAValue, bias: SSAValue | None
) -> SSAValue:
    windows = read_convolution_windows(node, _get_kernel_shape(x, filters))
    windows = resolve_auto_pad(node, shape_of(x)[2:], windows)
    groups = node.integer("group")
    result = b.emit(
        ConvOp,
        pad_for_windows(b, x, windows),
        filters,
        groups=groups,
        **get_window_attributes(windows),
    )
    return _add_bias(b, result, bias)


def _add_bias(b: FoldingBuilder, x: SSAValue, bias: SSAValue | None) -> SSAValue:
    return x if bias is None else b.apply("add", x, reshape_along_axis(b, bias, 1, shape_of(x)))


def conv_transpose(b: FoldingBuilder, node: Node) -> SSAValue:
    x, filters, groups = node.input(), node.input(1), node.integer("group")
    kernel = _get_kernel_shape(x, filters)
    if groups < 1 or shape_of(filters)[0] % groups != 0:
        raise ShapeError(f"cannot split the filters {spec_of(filters)} into {groups} groups")
    windows, extents = _compute_transposed_geometry(node, shape_of(x)[2:], kernel)
    limits.PARTS.check(math.prod(window.stride for window in windows))
    result = transposed_convolution(b, x, filters, groups, windows, extents)
    return _add_bias(b, result, node.optional(2))


def _compute_transposed_geometry(
    node: Node, extents: Shape, kernel: Sequence[int]
) -> tuple[list[Window], Shape]:
    """Return the windows, whose padding is cropped from the result, and the result's extents."""
    windows, mode = read_convolution_windows(node, kernel), auto_pad(node)
    extra = node.integers("output_padding", [0] * len(kernel))
    full_extents = [
        (extent - 1) * window.stride + window.span + padding
        for extent, window, padding in zip(extents, windows, extra, strict=True)
    ]
    if node.has("output_shape"):
        output_extents = node.sizes("output_shape", len(kernel))
    elif mode.startswith("SAME"):
        output_extents = tuple(
            n * window.stride for n, window in zip(extents, windows, strict=True)
        )
    else:
        return windows, tuple(
            n - w.low - w.high for n, w in zip(full_extents, windows, strict=True)
        )
    per_axis = zip(windows, full_extents, output_extents, strict=True)
    return [
        distribute_padding(window, n - output_extent, mode) for window, n, output_extent in per_axis
    ], output_extents


IMPORTERS: dict[str, Importer] = {
    "Conv": lambda b, node: convolve(b, node, node.input(), node.input(1), node.optional(2)),
    "ConvTranspose": conv_transpose,
}
