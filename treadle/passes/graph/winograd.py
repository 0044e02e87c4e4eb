"""Winograd's minimal filtering: a 3x3 convolution with up to four times fewer multiplications."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    ConvOp,
    GraphBuilder,
    PadOp,
    ReduceOp,
    ReduceWindowOp,
    get_constant_array,
)
from treadle.dialects.index import ceil_div
from treadle.dialects.types import FLOAT32, Array, Shape, spec_of
from treadle.passes.graph.contracting_builder import ContractingBuilder
from treadle.passes.graph.fast_path import add_fast_path
from treadle.passes.graph.matching import get_constant_scalar
from treadle.passes.graph.rules import apply_rules, collect_graph_ops
from treadle.passes.remarks import remark

_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
"""Interpolation points by output tile size. Points near 1 minimize rounding error."""
_TRANSFORM_COST = 28
"""The cost of transforming one element, in multiply-adds, including its memory traffic."""
_WEIGHT_COST = 10
"""The same for reading one weight from memory."""
_MAX_COST_RATIO = 0.85
_LANES = 16
"""Winograd vectorizes along the output channels, whereas a direct convolution can use any axis."""
_MAX_ENERGY_RATIO = 64
"""The limit on a tile's sum of squares, relative to that of each 3x3 window in it.

Rounding errors follow the magnitude of the whole tile. The ratio is 4 for uniform data, and stayed
below 17 in ResNet-50 on photographs.
"""
_MAX_WEIGHT = 2.0**40
_MIN_CHANNEL_SCALE = 2.0**-20
"""With these two limits, no transform overflows unless the guard's sum of squares does."""


@dataclass(frozen=True)
class WinogradPass(ModulePass):
    """Computes a float32 3x3 convolution with constant filters tile by tile, where that is faster.

    Within a tile, every input's rounding error reaches every output. So a run-time guard selects
    the direct form if any tile holds a non-finite value, or one much larger than one of its
    windows.

    ```
    %y = graph.conv %x, %filters
    ```
    becomes, with the filters transformed at compile time,
    ```
    %y = graph.if %is_uniform {
      %v = (sums of slices of %x)
      %m = graph.matmul %v, %transformed
      graph.yield (sums of slices of %m)
    } else {
      graph.yield (graph.conv %x, %filters)
    }
    ```
    """

    name = "winograd"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for conv in collect_graph_ops(op):
            if isinstance(conv, ConvOp) and (filters := _get_eligible_filters(conv)) is not None:
                if tile_size := _choose_tile_size(conv, filters):
                    _rewrite_convolution(conv, filters, tile_size)
                else:
                    remark(conv, "no Winograd: its transforms would cost more than they save")
        apply_rules(op, [])  # Erases the ops that were replaced.


def _get_eligible_filters(op: ConvOp) -> Array | None:
    filters = get_constant_array(op.operands[1])
    is_plain = {*op.strides.data, *op.dilations.data, op.groups.data} == {1}
    if filters is None or filters.shape[2:] != (3, 3) or filters.dtype != FLOAT32 or not is_plain:
        return None
    return filters if 0 < np.abs(filters).max(initial=0) <= _MAX_WEIGHT else None


def _choose_tile_size(op: ConvOp, filters: Array) -> int | None:
    """Return the cheapest output tile size, or None if the direct form is about as fast."""
    batch, _, height, width = op.spec.shape
    if not (isinstance(height, int) and isinstance(width, int) and op.spec.size != 0):
        return None
    count = batch if isinstance(batch, int) else 1
    costs = {
        tile_size: _estimate_cost(tile_size, count, height, width, filters) for tile_size in _POINTS
    }
    tile_size = min(costs, key=costs.__getitem__)
    direct_cost = filters.size * max(count * height * width, _WEIGHT_COST)
    return tile_size if costs[tile_size] < _MAX_COST_RATIO * direct_cost else None


def _rewrite_convolution(op: ConvOp, filters: Array, tile_size: int) -> None:
    images, (*_, height, width) = op.operands[0], op.spec.shape

    def build_tiled(b: GraphBuilder) -> SSAValue:
        tiled = _convolve(ContractingBuilder(b.insert, b.location), images, filters, tile_size)
        return b.slice(tiled, {2: (0, height, 1), 3: (0, width, 1)})

    add_fast_path(op, lambda b: _build_guard(b, images, filters, tile_size), build_tiled)


def _build_guard(b: GraphBuilder, images: SSAValue, filters: Array, tile_size: int) -> SSAValue:
    """Test that every window meets `_MAX_ENERGY_RATIO`. NaN, inf or all-zero ones fail."""

    def sum_windows(x: SSAValue, size: int, stride: int) -> SSAValue:
        geometry = {"window": (size, size), "strides": (stride, stride), "dilations": (1, 1)}
        return b.emit(ReduceWindowOp, x, reducer="add", **geometry)

    channel_scales = np.abs(filters).max(axis=(0, 2, 3)) / np.abs(filters).max()
    energy = _build_pixel_energy(b, images, channel_scales.clip(_MIN_CHANNEL_SCALE))
    windows = sum_windows(energy, 3, 1)
    _, height, width = shape = spec_of(windows).shape
    tiles = sum_windows(
        b.pad(energy, [0] * 3, [0, -height % tile_size, -width % tile_size]),
        tile_size + 2,
        tile_size,
    )
    enclosing = b.reindex(tiles, shape, lambda i: (i[0], i[1] // tile_size, i[2] // tile_size))
    is_uniform = b.apply("lt", enclosing, b.apply("mul", windows, _MAX_ENERGY_RATIO))
    return b.reduce("min", is_uniform, [0, 1, 2])


def _build_pixel_energy(b: GraphBuilder, images: SSAValue, channel_scales: Array) -> SSAValue:
    """The sum over channels of `(images * channel_scales) ** 2`."""
    if isinstance(pad := images.owner, PadOp) and get_constant_scalar(pad.operands[1]) == 0:
        low, high = list(pad.low.data), list(pad.high.data)
        if low.pop(1) == high.pop(1) == 0:
            return b.pad(_build_pixel_energy(b, pad.operands[0], channel_scales), low, high)
    scaled = b.apply("mul", images, b.constant(channel_scales.reshape(-1, 1, 1)))
    return b.emit(ReduceOp, b.apply("mul", scaled, scaled), reducer="add", axes=(1,), contract=True)


def _estimate_cost(tile_size: int, batch: int, height: int, width: int, filters: Array) -> float:
    outputs, inputs = filters.shape[:2]
    tiles = batch * math.ceil(height / tile_size) * math.ceil(width / tile_size)
    products = inputs * math.ceil(outputs / _LANES) * _LANES * (tiles + _WEIGHT_COST)
    return float((tile_size + 2) ** 2 * (products + tiles * (inputs + outputs) * _TRANSFORM_COST))


def _compute_transforms(tile_size: int) -> tuple[Array, Array, Array]:
    """Toom-Cook's matrices for the image, the filter and the result."""

    def build_evaluation_matrix(terms: int) -> Array:
        finite = np.vander(_POINTS[tile_size], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    image = np.linalg.inv(build_evaluation_matrix(tile_size + 2)).T
    # With the last coefficient of each row at 1, a row needs one multiplication fewer.
    scales = np.array([row[np.abs(row) > 1e-9][-1:] for row in image])
    return (
        (image / scales).round(12),
        build_evaluation_matrix(3) * scales,
        build_evaluation_matrix(tile_size).T,
    )


def _convolve(b: GraphBuilder, images: SSAValue, filters: Array, tile_size: int) -> SSAValue:
    """Channels stay innermost throughout, so that every step is on whole vectors."""
    for_image, for_filter, for_result = _compute_transforms(tile_size)
    batch, channels, height, width = spec_of(images).shape
    down, across = ceil_div(height - 2, tile_size), ceil_div(width - 2, tile_size)
    height_left, width_left = down * tile_size + 2 - height, across * tile_size + 2 - width
    padded = b.pad(images, [0] * 4, [0, 0, height_left, width_left])
    span = tile_size + 2

    shape: Shape = (span, batch, down, width + width_left, channels)
    rows = b.reindex(padded, shape, lambda i: (i[1], i[4], i[2] * tile_size + i[0], i[3]))
    rows = _apply_matrix(b, for_image, rows, 0)
    shape = (span, span, batch, down, across, channels)
    tiles = b.reindex(rows, shape, lambda i: (i[0], i[2], i[3], i[4] * tile_size + i[1], i[5]))
    tiles = _apply_matrix(b, for_image, tiles, 1)

    taps = filters.transpose(2, 3, 1, 0).reshape(9, -1)
    weights = np.kron(for_filter, for_filter).astype(FLOAT32) @ taps
    products = b.matmul(tiles, b.constant(weights.reshape(span, span, 1, 1, -1, len(filters))))

    result = _apply_matrix(b, for_result, _apply_matrix(b, for_result, products, 0), 1)
    shape = (batch, len(filters), down * tile_size, across * tile_size)
    return b.reindex(
        result,
        shape,
        lambda i: (
            i[2] % tile_size,
            i[3] % tile_size,
            i[0],
            i[2] // tile_size,
            i[3] // tile_size,
            i[1],
        ),
    )


def _apply_matrix(b: GraphBuilder, matrix: Array, x: SSAValue, axis: int) -> SSAValue:
    """Multiply a small matrix onto an axis, leaving out its zeros and ones."""
    slices = [b.slice(x, {axis: (n, 1, 1)}) for n in range(matrix.shape[1])]

    def build_weighted_sum(row: Array) -> SSAValue:
        terms = sorted(zip(row.tolist(), slices, strict=True), key=lambda term: term[0] != 1)
        scaled = [part if c == 1 else b.apply("mul", part, c) for c, part in terms if c]
        return reduce(lambda left, right: b.apply("add", left, right), scaled)

    return b.concat([build_weighted_sum(row) for row in matrix], axis)
