"""Matrix products and determinants."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle.dialects.graph import ArgReduceOp
from treadle.dialects.graph.base import check_dims_equal
from treadle.dialects.index import Index
from treadle.dialects.types import FLOAT16_DTYPES, FLOAT64, INT64, get_dtype, get_dtype_kind
from treadle.frontends.einsum import einsum
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.parts import insert_axis
from treadle.frontends.onnx.ops.reductions import rebuild_softmax_in_float32
from treadle.frontends.shaping import (
    check_broadcasts_to,
    get_shape_checking_rank,
    shape_of,
    widen_for_reduction,
)


def matmul(b: FoldingBuilder, node: Node) -> SSAValue:
    left, right = node.inputs()
    # The matmul accumulates in float32, so rounding attention weights first would only add error.
    if (
        get_dtype(left) == get_dtype(right)
        and (weights := rebuild_softmax_in_float32(b, left)) is not None
    ):
        return b.cast(b.matmul(weights, widen_for_reduction(b, right)), get_dtype(left))
    return b.matmul(left, right)


def gemm(b: FoldingBuilder, node: Node) -> SSAValue:
    def read_operand(index: int, transposed: str, *ranks: int) -> SSAValue:
        axes = list(range(len(get_shape_checking_rank(x := node.input(index), *ranks))))
        return b.transpose(x, axes[:-2] + axes[-2:][::-1]) if node.flag(transposed) else x

    left = read_operand(0, "transA", 1) if node.opset >= 29 else read_operand(0, "transA", 2, 2)
    dtype, alpha, beta = get_dtype(node.input()), node.number("alpha"), node.number("beta")
    compute_dtype = (
        dtype if get_dtype_kind(dtype) == "f" or (alpha == 1 and beta in (0, 1)) else FLOAT64
    )

    def apply_scale(x: SSAValue, factor: float) -> SSAValue:
        return (
            b.cast(x, compute_dtype)
            if factor == 1
            else b.apply("mul", b.cast(x, compute_dtype), factor)
        )

    result = apply_scale(b.matmul(left, read_operand(1, "transB", 2, 2)), alpha)
    if beta and (bias := node.optional(2)) is not None:
        result = b.apply(
            "add", result, apply_scale(check_broadcasts_to(bias, shape_of(result)), beta)
        )
    return b.cast(result, dtype)


def einstein_sum(b: FoldingBuilder, node: Node) -> SSAValue:
    dtype = get_dtype(node.input())
    operands = [widen_for_reduction(b, x) if dtype in FLOAT16_DTYPES else x for x in node.inputs()]
    return b.cast(einsum(b, node.text("equation"), operands), dtype)


def determinant(b: FoldingBuilder, node: Node) -> SSAValue:
    *batch, size, columns = get_shape_checking_rank(x := widen_for_reduction(b, node.input()), 2)
    check_dims_equal(size, columns, "the matrices must be square")
    column_axis = (row_axis := len(batch)) + 1

    def eliminate(k: Index, carried: Sequence[SSAValue]) -> list[SSAValue]:
        """Gaussian elimination of one column, with its largest remaining element as the pivot."""
        matrix, result = carried
        rows, current_row, interval = b.positions((size, size), 0), b.size(k, INT64), (k, 1, 1)
        magnitudes = b.apply("abs", b.slice(matrix, {column_axis: interval}))
        magnitudes = b.apply("select", b.apply("ge", rows, current_row), magnitudes, -1)
        pivot_row = insert_axis(
            b, b.emit(ArgReduceOp, magnitudes, reducer="max", axis=row_axis), -1
        )
        order = b.apply("select", b.apply("eq", rows, pivot_row), current_row, rows)
        order = b.apply("select", b.apply("eq", rows, current_row), pivot_row, order)
        matrix = b.take_along_axis(matrix, order, row_axis)
        pivot = b.slice(matrix, {row_axis: interval, column_axis: interval})
        factors = b.apply("div", b.slice(matrix, {column_axis: interval}), pivot)
        factors = b.apply("select", b.apply("eq", pivot, 0), 0, factors)
        matrix = b.apply(
            "sub", matrix, b.apply("mul", factors, b.slice(matrix, {row_axis: interval}))
        )
        signed = b.apply(
            "select", b.apply("eq", pivot_row, current_row), pivot, b.apply("neg", pivot)
        )
        return [matrix, b.apply("mul", result, b.reshape(signed, batch))]

    ones = b.broadcast(b.constant(1, get_dtype(x)), batch)
    result = ones if size == 0 else b.for_loop(size, [x, ones], eliminate)[1]
    return b.cast(result, get_dtype(node.input()))


IMPORTERS: dict[str, Importer] = {
    "Det": determinant,
    "Einsum": einstein_sum,
    "Gemm": gemm,
    "MatMul": matmul,
}
