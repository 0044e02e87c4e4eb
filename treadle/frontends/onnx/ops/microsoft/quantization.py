"""Quantized operators. Integer matmuls are exact; the others compute on dequantized values."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from treadle.dialects.graph import SoftmaxOp
from treadle.dialects.graph.base import check_dims_equal
from treadle.dialects.index import ceil_div
from treadle.dialects.types import FLOAT32, INT64, get_dtype, get_dtype_kind, spec_of
from treadle.errors import DTypeError, InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.activations import apply_activation
from treadle.frontends.onnx.ops.microsoft.signature import Operator, reject_unsupported
from treadle.frontends.onnx.ops.parts import insert_axis, move_axis, resize_axis
from treadle.frontends.onnx.ops.pooling import average_windows, read_node_windows
from treadle.frontends.onnx.ops.quantization import (
    INT8,
    UINT8,
    dequantize,
    quantize,
    quantize_dynamically,
    reshape_per_column,
    round_and_saturate,
    subtract_zero_point,
)
from treadle.frontends.onnx.ops.reductions import read_softmax_axes
from treadle.frontends.shaping import (
    check_broadcasts_to,
    get_shape_checking_rank,
    rank_of,
    shape_of,
    widen_for_reduction,
)

type Quantized = tuple[SSAValue, SSAValue, SSAValue | None]
"""Quantized values, their scale and their zero point."""


def _read_quantized(node: Node, first: int) -> Quantized:
    return node.input(first), node.input(first + 1), node.optional(first + 2)


def _subtract_zero_point(b: FoldingBuilder, x: Quantized) -> SSAValue:
    return subtract_zero_point(b, x[0], None if x[2] is None else reshape_per_column(b, x[2]))


def _dequantize_input(b: FoldingBuilder, node: Node, first: int = 0) -> SSAValue:
    x = _read_quantized(node, first)
    return b.apply("mul", b.cast(_subtract_zero_point(b, x), FLOAT32), b.reshape(x[1], ()))


def _quantize_output(b: FoldingBuilder, node: Node, x: SSAValue, first: int) -> SSAValue:
    """Quantize `x` with the scale at input `first` and the zero point at input `first + 1`."""
    ratio = b.apply("div", x, b.reshape(node.input(first), ()))
    if (zero := node.optional(first + 1)) is None:
        return round_and_saturate(b, ratio, None, get_dtype(node.input()))
    return round_and_saturate(b, ratio, b.reshape(zero, ()), get_dtype(zero))


def compute_dequantized_matmul(
    b: FoldingBuilder, left: Quantized, right: Quantized, offset: SSAValue | None = None
) -> SSAValue:
    """Return the dequantized matmul in float32. `offset` is added to the integer accumulators."""
    sums = b.matmul(_subtract_zero_point(b, left), _subtract_zero_point(b, right))
    if offset is not None:
        sums = b.apply("add", sums, check_broadcasts_to(offset, shape_of(sums)))
    scale = b.apply("mul", *(reshape_per_column(b, b.cast(x[1], FLOAT32)) for x in (left, right)))
    return b.apply("mul", b.cast(sums, FLOAT32), check_broadcasts_to(scale, shape_of(sums)))


def _add_bias(b: FoldingBuilder, x: SSAValue, bias: SSAValue | None, like: SSAValue) -> SSAValue:
    if bias is not None:
        x = b.apply("add", x, check_broadcasts_to(widen_for_reduction(b, bias), shape_of(x)))
    return b.cast(x, get_dtype(like))


def integer_matmul_to_float(b: FoldingBuilder, node: Node) -> SSAValue:
    left, right = ((node.input(n), node.input(n + 2), node.optional(n + 4)) for n in (0, 1))
    return _add_bias(b, compute_dequantized_matmul(b, left, right), node.optional(6), node.input(2))


def dynamic_matmul(b: FoldingBuilder, node: Node) -> SSAValue:
    result = compute_dequantized_matmul(
        b, quantize_dynamically(b, node.input()), _read_quantized(node, 1)
    )
    return _add_bias(b, result, node.optional(4), node.input())


def gemm(b: FoldingBuilder, node: Node) -> SSAValue:
    def read_operand(first: int, transposed: str) -> Quantized:
        values, scale, zero = _read_quantized(node, first)
        get_shape_checking_rank(values, 2, 2)
        return move_axis(b, values, 0, 1) if node.flag(transposed) else values, scale, zero

    result = compute_dequantized_matmul(
        b, read_operand(0, "transA"), read_operand(3, "transB"), node.optional(6)
    )
    result = b.apply("mul", result, node.number("alpha", 1))
    return _quantize_output(b, node, result, 7) if node.has("y_scale") else result


def make_binary_importer(function: str) -> Importer:
    return lambda b, node: _quantize_output(
        b, node, b.apply(function, _dequantize_input(b, node), _dequantize_input(b, node, 3)), 6
    )


def make_unary_importer(compute: Callable[[FoldingBuilder, Node, SSAValue], SSAValue]) -> Importer:
    return lambda b, node: _quantize_output(
        b, node, compute(b, node, _dequantize_input(b, node)), 3
    )


def make_pooling_importer(pool: Callable[[FoldingBuilder, Node, SSAValue], SSAValue]) -> Importer:
    def compute(b: FoldingBuilder, node: Node, x: SSAValue) -> SSAValue:
        get_shape_checking_rank(x, 3)
        channels = -1 if node.flag("channels_last") else 1
        return move_axis(b, pool(b, node, move_axis(b, x, channels, 1)), 1, channels)

    return make_unary_importer(compute)


def _compute_average(b: FoldingBuilder, node: Node, x: SSAValue) -> SSAValue:
    windows, include_pad = read_node_windows(b, node, x), node.flag("count_include_pad")
    # Unlike AveragePool, this divides every partial window by the kernel size.
    return average_windows(b, x, windows, include_pad, include_overhang=True)


def _softmax(b: FoldingBuilder, node: Node, x: SSAValue) -> SSAValue:
    return b.emit(SoftmaxOp, x, axes=read_softmax_axes(node, node.integer("opset")))


def concat(b: FoldingBuilder, node: Node) -> SSAValue:
    parts = [_dequantize_input(b, node, first) for first in range(2, max(len(node.inputs()), 3), 3)]
    return _quantize_output(b, node, b.concat(parts, node.axis(rank_of(parts[0]))), 0)


def where(b: FoldingBuilder, node: Node) -> SSAValue:
    return _quantize_output(
        b,
        node,
        b.apply(
            "select", node.input(), _dequantize_input(b, node, 1), _dequantize_input(b, node, 4)
        ),
        7,
    )


def _unpack_codes(b: FoldingBuilder, packed: SSAValue, bits: int) -> SSAValue:
    """Unpack the `bits`-wide codes along the last axis, lowest bits first, to float32."""
    if get_dtype(packed) != UINT8:
        raise DTypeError(f"packed codes must be uint8, not {spec_of(packed)}")
    shifts = b.constant(range(0, 8, bits), UINT8)
    codes = b.apply("and", b.apply("shr", insert_axis(b, packed, -1), shifts), 2**bits - 1)
    *outer, count = shape_of(packed)
    return b.cast(b.reshape(codes, (*outer, count * (8 // bits))), FLOAT32)


def _dequantize_blocks(
    b: FoldingBuilder, node: Node, packed: SSAValue, scales: SSAValue, zeros: SSAValue | None
) -> SSAValue:
    """Dequantize the rows of `packed`, with a scale and a zero point for each block of a row."""
    bits, block = node.integer("bits", 4), node.integer("block_size")
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"`bits` is {bits}, not one of 2, 4, 8")
    # Initializers of ONNX's own 4-bit types arrive unpacked, and their zero point is zero.
    is_packed, blocks = get_dtype(packed) != INT8, shape_of(scales)[-1]
    codes = _unpack_codes(b, packed, bits) if is_packed else b.cast(packed, FLOAT32)

    def expand_blocks(values: SSAValue) -> SSAValue:
        values = b.cast(values, FLOAT32)
        return b.reindex(values, shape_of(codes), lambda i: (*i[:-1], i[-1] // block))

    if zeros is not None and is_packed and get_dtype_kind(get_dtype(zeros)) != "f":
        zeros = resize_axis(b, _unpack_codes(b, zeros, bits), -1, blocks)
    centered = b.apply(
        "sub", codes, is_packed << (bits - 1) if zeros is None else expand_blocks(zeros)
    )
    return b.apply("mul", centered, expand_blocks(scales))


def _check_positive(node: Node, *names: str) -> None:
    for name in names:
        if node.integer(name) < 1:
            raise InvalidProgramError(f"`{name}` must be positive, not {node.integer(name)}")


def matmul_n_bits(b: FoldingBuilder, node: Node) -> SSAValue:
    """2, 4 or 8 bits, without `g_idx`."""
    reject_unsupported(node, inputs=["g_idx"], flags=["weight_prepacked"])
    node.ignore("accuracy_level")  # It permits lower accuracy, but never requires it.
    _check_positive(node, "N", "K", "block_size")
    columns, depth = node.integer("N"), node.integer("K")

    if spec_of(node.input(1)).size == 0:  # The schema defines this as an omitted projection.
        node.ignore("bits")
        *batch, input_depth = get_shape_checking_rank(node.input(), 1)
        check_dims_equal(input_depth, depth, "the last dimension of `A` must be `K`")
        product = b.broadcast(b.constant(0, FLOAT32), (*batch, columns))
        return _add_bias(b, product, node.optional(5), node.input())

    def reshape_to_rows(x: SSAValue) -> SSAValue:
        return b.reshape(x, (columns, spec_of(x).size // columns))

    scales = b.reshape(node.input(2), (columns, ceil_div(depth, node.integer("block_size"))))
    zeros = reshape_to_rows(node.input(3)) if node.has("zero_points") else None
    rows = _dequantize_blocks(b, node, reshape_to_rows(node.input(1)), scales, zeros)
    weights = move_axis(b, b.slice(rows, {1: (0, depth, 1)}), 0, 1)
    return _add_bias(
        b, b.matmul(widen_for_reduction(b, node.input()), weights), node.optional(5), node.input()
    )


def gather_blocks(b: FoldingBuilder, node: Node) -> SSAValue:
    """Rows of integers that are quantized along their last axis."""
    rank = len(get_shape_checking_rank(node.input(), 2))
    if (node.axis(rank, "gather_axis", 0), node.axis(rank, "quantize_axis", 1)) != (0, rank - 1):
        raise UnsupportedError("only gathers along the first axis, with blocks along the last")
    _check_positive(node, "block_size")
    if get_dtype_kind(get_dtype(node.input(1))) != "i":
        raise DTypeError(f"`indices` must be signed integers, not {spec_of(node.input(1))}")
    indices, row_count = b.cast(node.input(1), INT64), shape_of(node.input())[0]
    clamped = b.apply("min", indices, b.size(row_count - 1, INT64))
    clamped = b.apply("max", clamped, b.size(-row_count, INT64))
    packed, scales = (b.gather(node.input(n), [clamped]) for n in (0, 2))
    zeros = b.gather(node.input(3), [clamped]) if node.has("zero_points") else None
    rows = _dequantize_blocks(b, node, packed, scales, zeros)
    # Unlike Gather, this gives zeros for an index that is out of range.
    in_range = b.reshape(b.apply("eq", clamped, indices), (*shape_of(indices), *[1] * (rank - 1)))
    return b.cast(b.apply("select", in_range, rows, 0), get_dtype(scales))


_UNARY = "X X_scale X_zero_point Y_scale Y_zero_point"
_BINARY = "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point"

OPERATORS = {
    "DequantizeLinear": Operator(dequantize, "x scale zero_point"),
    "DynamicQuantizeMatMul": Operator(dynamic_matmul, "A B b_scale b_zero_point bias"),
    "GatherBlockQuantized": Operator(
        gather_blocks, "data indices scales zero_points", {"block_size": 128}
    ),
    "MatMulIntegerToFloat": Operator(
        integer_matmul_to_float, "A B a_scale b_scale a_zero_point b_zero_point bias"
    ),
    "MatMulNBits": Operator(matmul_n_bits, "A B scales zero_points g_idx bias"),
    "QGemm": Operator(gemm, "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point"),
    "QLinearAdd": Operator(make_binary_importer("add"), _BINARY),
    "QLinearAveragePool": Operator(make_pooling_importer(_compute_average), _UNARY),
    "QLinearConcat": Operator(concat, "Y_scale Y_zero_point ..."),
    "QLinearGlobalAveragePool": Operator(
        make_pooling_importer(lambda b, node, x: b.mean(x, range(2, rank_of(x)), keepdims=True)),
        _UNARY,
    ),
    "QLinearLeakyRelu": Operator(
        make_unary_importer(
            lambda b, node, x: apply_activation(b, x, "LeakyRelu", [node.number("alpha", 0.01)])
        ),
        _UNARY,
    ),
    "QLinearMul": Operator(make_binary_importer("mul"), _BINARY),
    "QLinearSigmoid": Operator(
        make_unary_importer(lambda b, node, x: apply_activation(b, x, "Sigmoid", [])), _UNARY
    ),
    "QLinearSoftmax": Operator(make_unary_importer(_softmax), _UNARY, {"axis": -1}),
    "QLinearWhere": Operator(
        where, "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point"
    ),
    "QuantizeLinear": Operator(quantize, "x scale zero_point"),
}
