"""Linear quantization. Matmuls and convolutions are exact, on operands cast to i32."""

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import get_constant_array
from treadle.dialects.index import ceil_div
from treadle.dialects.types import FLOAT32, INT32, DType, get_dtype, get_dtype_kind, spec_of
from treadle.errors import DTypeError, ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.convolution import convolve
from treadle.frontends.shaping import (
    check_broadcasts_to,
    rank_of,
    replace_shape_axis,
    reshape_along_axis,
    shape_of,
)

INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)


def subtract_zero_point(b: FoldingBuilder, x: SSAValue, zero: SSAValue | None) -> SSAValue:
    """`x - zero` as i32."""
    if get_dtype_kind(get_dtype(x)) not in "iu":
        raise DTypeError(f"quantized values must be integers, not {spec_of(x)}")
    wide = b.cast(x, INT32)
    if zero is None or ((known := get_constant_array(zero)) is not None and not known.any()):
        return wide
    return b.apply("sub", wide, b.cast(check_broadcasts_to(zero, shape_of(x)), INT32))


def round_and_saturate(
    b: FoldingBuilder, x: SSAValue, zero: SSAValue | None, dtype: DType
) -> SSAValue:
    """`round(x) + zero`, clamped to the range of `dtype`."""
    if get_dtype_kind(dtype) not in "iu" or dtype.itemsize > 2:
        raise DTypeError(f"quantizes to integers of 8 or 16 bits, not to {dtype}")
    x, limits = b.apply("round", b.cast(x, FLOAT32)), np.iinfo(dtype)
    if zero is not None:
        x = b.apply("add", x, b.cast(zero, FLOAT32))
    return b.cast(b.apply("min", b.apply("max", x, limits.min), limits.max), dtype)


def _read_quantization_parameters(
    b: FoldingBuilder, node: Node
) -> tuple[SSAValue, SSAValue | None]:
    """Return the per-tensor, per-axis or per-block scale and zero point, shaped to broadcast."""
    shape, block = shape_of(node.input()), node.integer("block_size", 0)

    def expand(values: SSAValue) -> SSAValue:
        if spec_of(values).size == 1:
            node.ignore("axis")
            return b.reshape(values, ())
        axis = node.axis(len(shape), default=1)
        if block < 1:
            return reshape_along_axis(b, values, axis, shape)
        if shape_of(values) != replace_shape_axis(shape, axis, ceil_div(shape[axis], block)):
            raise ShapeError(
                f"{spec_of(values)} does not fit {spec_of(node.input())} in blocks of {block}"
            )
        return b.reindex(
            values, shape, lambda index: replace_shape_axis(index, axis, index[axis] // block)
        )

    zero = node.optional(2)
    return expand(node.input(1)), None if zero is None else expand(zero)


def quantize(b: FoldingBuilder, node: Node) -> SSAValue:
    """To integers of 8 or 16 bits."""
    node.ignore("saturate")  # It applies only to 8-bit floats.
    scale, zero = _read_quantization_parameters(b, node)
    precision = node.dtype("precision", get_dtype(scale))
    precision = precision if get_dtype_kind(precision) == "f" else FLOAT32
    ratio = b.apply("div", b.cast(node.input(), precision), b.cast(scale, precision))
    dtype = node.dtype("output_dtype", UINT8 if zero is None else get_dtype(zero))
    return round_and_saturate(b, ratio, zero, dtype)


def dequantize(b: FoldingBuilder, node: Node) -> SSAValue:
    """From integers; those of 4 or 2 bits must be initializers."""
    scale, zero = _read_quantization_parameters(b, node)
    centered = b.cast(subtract_zero_point(b, node.input(), zero), FLOAT32)
    result = b.apply("mul", centered, b.cast(scale, FLOAT32))
    return b.cast(result, node.dtype("output_dtype", get_dtype(scale)))


def quantize_dynamically(b: FoldingBuilder, x: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue]:
    """Return the quantized `x`, its scale and its zero point."""
    # ONNX's body divides by zero on a tensor of zeros.
    all_axes = range(rank_of(x))
    low, high = (b.apply(end, b.reduce(end, x, all_axes), 0) for end in ("min", "max"))
    scale = b.apply("div", b.apply("sub", high, low), 255)
    scale = b.apply("select", b.apply("eq", high, low), 1, scale)
    zero = round_and_saturate(b, b.apply("neg", b.apply("div", low, scale)), None, UINT8)
    return round_and_saturate(b, b.apply("div", x, scale), zero, UINT8), scale, zero


def _reshape_per_row(b: FoldingBuilder, values: SSAValue) -> SSAValue:
    """Reshape the scales or zero points of a left operand: a vector has one for each row."""
    size = spec_of(values).size
    return (
        b.reshape(values, (size, 1))
        if rank_of(values) == 1 and size != 1
        else reshape_per_column(b, values)
    )


def reshape_per_column(b: FoldingBuilder, values: SSAValue) -> SSAValue:
    return b.reshape(values, ()) if spec_of(values).size == 1 else values


def _integer_matmul(b: FoldingBuilder, node: Node, right: int, zeros: tuple[int, int]) -> SSAValue:
    """`right` and `zeros` are the input indices of the right operand and the zero points."""
    rows, columns = map(node.optional, zeros)
    return b.matmul(
        subtract_zero_point(b, node.input(), None if rows is None else _reshape_per_row(b, rows)),
        subtract_zero_point(
            b, node.input(right), None if columns is None else reshape_per_column(b, columns)
        ),
    )


def _integer_conv(
    b: FoldingBuilder, node: Node, right: int, zeros: tuple[int, int], bias: SSAValue | None
) -> SSAValue:
    """`right` and `zeros` are the input indices of the filters and the zero points."""
    x, filters = node.input(), node.input(right)
    zero, by_filter = map(node.optional, zeros)
    x = subtract_zero_point(b, x, None if zero is None else b.reshape(zero, ()))
    by_filter = (
        None if by_filter is None else reshape_along_axis(b, by_filter, 0, shape_of(filters))
    )
    return convolve(b, node, x, subtract_zero_point(b, filters, by_filter), bias)


def _requantize(b: FoldingBuilder, node: Node, sums: SSAValue, *scales: SSAValue) -> SSAValue:
    """Requantize `sums` with the output scale and zero point at inputs 6 and 7 of `node`."""
    left, right, result = (b.cast(x, FLOAT32) for x in (*scales, b.reshape(node.input(6), ())))
    factor = b.apply("div", b.apply("mul", left, right), result)
    scaled = b.apply("mul", b.cast(sums, FLOAT32), check_broadcasts_to(factor, shape_of(sums)))
    zero = b.reshape(node.input(7), ())
    return round_and_saturate(b, scaled, zero, get_dtype(zero))


def qlinear_matmul(b: FoldingBuilder, node: Node) -> SSAValue:
    sums = _integer_matmul(b, node, 3, (2, 5))
    return _requantize(
        b, node, sums, _reshape_per_row(b, node.input(1)), reshape_per_column(b, node.input(4))
    )


def qlinear_conv(b: FoldingBuilder, node: Node) -> SSAValue:
    sums = _integer_conv(b, node, 3, (2, 5), node.optional(8))
    by_filter = reshape_along_axis(b, node.input(4), 1, shape_of(sums))
    return _requantize(b, node, sums, b.reshape(node.input(1), ()), by_filter)


IMPORTERS: dict[str, Importer] = {
    "ConvInteger": lambda b, node: _integer_conv(b, node, 1, (2, 3), None),
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": lambda b, node: quantize_dynamically(b, node.input()),
    "MatMulInteger": lambda b, node: _integer_matmul(b, node, 1, (2, 3)),
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
}
