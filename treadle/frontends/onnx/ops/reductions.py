"""Reductions, cumulative sums and products, and the softmax family."""

import math
from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.graph import ArgReduceOp, GraphOp, LogSoftmaxOp, ReduceOp, ScanOp, SoftmaxOp
from treadle.dialects.graph.composites import build_shifted_logsumexp
from treadle.dialects.index import product
from treadle.dialects.types import FLOAT16_DTYPES, INT64, Shape, get_dtype
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.shaping import (
    flip,
    rank_of,
    replace_shape_axis,
    shape_of,
    widen_for_reduction,
)

type Reduction = Callable[[FoldingBuilder, SSAValue, Sequence[int]], SSAValue]
"""Removes the reduced axes from the result."""


def _compute_keepdims_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))


def make_reduce_importer(reduction: Reduction) -> Importer:
    def importer(b: FoldingBuilder, node: Node) -> SSAValue:
        shape = shape_of(x := node.input())
        default_axes = () if node.flag("noop_with_empty_axes") else range(len(shape))
        axes = node.axes(len(shape), ()) or default_axes
        result = b.cast(reduction(b, x, axes), get_dtype(x))
        return (
            b.reshape(result, _compute_keepdims_shape(shape, axes))
            if node.flag("keepdims")
            else result
        )

    return importer


def _sum_of_squares(b: FoldingBuilder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    return b.reduce("add", b.apply("mul", x, x), axes)


def _log_sum_exp(b: FoldingBuilder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    x = widen_for_reduction(b, x)
    max_value = b.reduce("max", x, axes, keepdims=True)
    # Subtracting an infinite maximum would give NaN.
    max_value = b.apply("select", b.apply("lt", b.apply("abs", max_value), math.inf), max_value, 0)
    total = b.reduce("add", b.apply("exp", b.apply("sub", x, max_value)), axes)
    return b.apply("add", b.apply("log", total), b.reshape(max_value, shape_of(total)))


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda b, x, axes: b.reduce("add", b.apply("abs", x), axes),
    "ReduceL2": lambda b, x, axes: b.apply(
        "sqrt", _sum_of_squares(b, widen_for_reduction(b, x), axes)
    ),
    "ReduceLogSum": lambda b, x, axes: b.apply(
        "log", b.reduce("add", widen_for_reduction(b, x), axes)
    ),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda b, x, axes: b.reduce("max", x, axes),
    "ReduceMean": lambda b, x, axes: b.mean(widen_for_reduction(b, x), axes),
    "ReduceMin": lambda b, x, axes: b.reduce("min", x, axes),
    "ReduceProd": lambda b, x, axes: b.reduce("mul", x, axes),
    "ReduceSum": lambda b, x, axes: b.reduce("add", x, axes),
    "ReduceSumSquare": _sum_of_squares,
}


def make_arg_reduce_importer(reducer: str) -> Importer:
    def importer(b: FoldingBuilder, node: Node) -> SSAValue:
        shape = shape_of(x := node.input())
        axis, last = node.axis(len(shape)), node.flag("select_last_index")
        indices = b.emit(ArgReduceOp, flip(b, x, axis) if last else x, reducer=reducer, axis=axis)
        if last:
            indices = b.apply("sub", b.size(shape[axis] - 1, INT64), indices)
        return (
            b.reshape(indices, replace_shape_axis(shape, axis, 1))
            if node.flag("keepdims")
            else indices
        )

    return importer


def make_cumulative_importer(reducer: str) -> Importer:
    def importer(b: FoldingBuilder, node: Node) -> SSAValue:
        shape = shape_of(x := node.input())
        axis, reverse = node.axis(len(shape)), node.flag("reverse")
        x = flip(b, x, axis) if reverse else x
        if node.flag("exclusive"):
            before = [int(other == axis) for other in range(len(shape))]
            shifted = b.pad(
                x, before, [0] * len(shape), get_reducer_identity(reducer, get_dtype(x))
            )
            x = b.slice(shifted, {axis: (0, shape[axis], 1)})
        totals = b.emit(ScanOp, x, reducer=reducer, axis=axis)
        return flip(b, totals, axis) if reverse else totals

    return importer


def read_softmax_axes(node: Node, opset: int) -> tuple[int, ...]:
    """Return the softmax axes. Before opset 13, all axes from `axis` on are flattened into one."""
    axis = node.axis(rank := rank_of(node.input()))
    return tuple(range(axis, axis + 1 if opset >= 13 else rank))


def softmax(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.emit(SoftmaxOp, node.input(), axes=read_softmax_axes(node, node.opset))


def log_softmax(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.emit(LogSoftmaxOp, node.input(), axes=read_softmax_axes(node, node.opset))


def _match_operands(x: SSAValue, name: str) -> Sequence[SSAValue]:
    return x.owner.operands if isinstance(x.owner, GraphOp) and x.owner.name == name else ()


def rebuild_softmax_in_float32(b: FoldingBuilder, x: SSAValue) -> SSAValue | None:
    """Recompute `x` in float32 if it is a 16-bit softmax, possibly masked; else return None."""
    if isinstance(op := x.owner, SoftmaxOp) and get_dtype(x) in FLOAT16_DTYPES:
        return b.emit(SoftmaxOp, widen_for_reduction(b, op.operands[0]), axes=op.axes.data)
    match _match_operands(x, "graph.select"):
        case [masked, fill, softmax_result] if isinstance(softmax_result.owner, SoftmaxOp):
            if (wide := rebuild_softmax_in_float32(b, softmax_result)) is not None:
                return b.apply("select", masked, widen_for_reduction(b, fill), wide)
    return None


def _match_keepdims_reduction(x: SSAValue, reducer: str) -> tuple[SSAValue, tuple[int, ...]] | None:
    """Return the operand and axes if `x` is a `reducer` reduction with keepdims, else None."""
    for reduced in _match_operands(x, "graph.reshape"):
        if isinstance(op := reduced.owner, ReduceOp) and op.reducer.data == reducer:
            source, axes = op.operands[0], op.axes.data
            if shape_of(x) == _compute_keepdims_shape(shape_of(source), axes):
                return source, axes
    return None


def logarithm(b: FoldingBuilder, node: Node) -> SSAValue:
    # Before opset 29, ONNX decomposes LogSoftmax with `log(sum(exp(x - max(x))))`, which rounds to
    # 0 for a likely class.
    total = node.input()
    if summed := _match_keepdims_reduction(total, "add"):
        for shifted in _match_operands(summed[0], "graph.exp"):
            match _match_operands(shifted, "graph.sub"):
                case [x, max_value] if _match_keepdims_reduction(max_value, "max") == (
                    x,
                    summed[1],
                ):
                    accurate = build_shifted_logsumexp(
                        b, widen_for_reduction(b, shifted), summed[1]
                    )
                    return b.cast(accurate, get_dtype(total))
    return b.apply("log", total)


def hardmax(b: FoldingBuilder, node: Node) -> SSAValue:
    shape, axes = shape_of(x := node.input()), read_softmax_axes(node, node.opset)
    before, after = shape[: axes[0]], shape[axes[-1] + 1 :]
    merged = (*before, product(shape[axis] for axis in axes), *after)
    indices = b.emit(ArgReduceOp, b.reshape(x, merged), reducer="max", axis=axes[0])
    hot = b.apply("eq", b.reshape(indices, (*before, 1, *after)), b.positions(merged, axes[0]))
    return b.reshape(b.cast(hot, get_dtype(x)), shape)


IMPORTERS: dict[str, Importer] = {
    **{op_type: make_reduce_importer(reduction) for op_type, reduction in _REDUCTIONS.items()},
    "ArgMax": make_arg_reduce_importer("max"),
    "ArgMin": make_arg_reduce_importer("min"),
    "CumProd": make_cumulative_importer("mul"),
    "CumSum": make_cumulative_importer("add"),
    "Hardmax": hardmax,
    "Log": logarithm,
    "LogSoftmax": log_softmax,
    "Softmax": softmax,
}
