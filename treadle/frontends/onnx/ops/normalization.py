"""Normalization layers."""

from functools import partial

from xdsl.ir import SSAValue

from treadle.dialects.graph import BatchNormOp, LayerNormOp
from treadle.dialects.index import product
from treadle.dialects.settings import Number
from treadle.dialects.types import FLOAT32, FLOAT64, DType, get_dtype, spec_of
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.pooling import lp_norm
from treadle.frontends.shaping import (
    get_shape_checking_rank,
    rank_of,
    reshape_along_axis,
    shape_of,
    widen_for_reduction,
)
from treadle.frontends.windows import Window, pool


def _read_stash_type(node: Node) -> DType:
    return node.dtype("stash_type", FLOAT32)


def get_compute_dtype(node: Node, x: SSAValue) -> DType:
    return FLOAT64 if FLOAT64 in (_read_stash_type(node), get_dtype(x)) else FLOAT32


def _format_epsilon(node: Node) -> str:
    return Number.format_literal(node.number("epsilon"))


def layer_norm(
    b: FoldingBuilder,
    node: Node,
    first_axis: int,
    x: SSAValue,
    gain: SSAValue,
    bias: SSAValue | None,
) -> SSAValue:
    bias = b.constant(0, get_dtype(x)) if bias is None else bias
    operands = (b.cast(operand, get_compute_dtype(node, x)) for operand in (x, gain, bias))
    axes, epsilon = tuple(range(first_axis, rank_of(x))), _format_epsilon(node)
    return b.cast(b.emit(LayerNormOp, *operands, axes=axes, epsilon=epsilon), get_dtype(x))


def _compute_moments(b: FoldingBuilder, x: SSAValue, axes: list[int]) -> tuple[SSAValue, SSAValue]:
    mean = b.mean(x, axes, keepdims=True)
    centred = b.apply("sub", x, mean)
    return mean, b.mean(b.apply("mul", centred, centred), axes, keepdims=True)


def compute_inverse_std(b: FoldingBuilder, node: Node, variance: SSAValue) -> SSAValue:
    return b.apply("div", 1, b.apply("sqrt", b.apply("add", variance, node.number("epsilon"))))


def layer_normalization(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    x = node.input()
    axis = node.axis(rank_of(x))
    result = layer_norm(b, node, axis, x, node.input(1), node.optional(2))
    if not (node.has_output(1) or node.has_output(2)):
        return [result]
    mean, variance = _compute_moments(
        b, b.cast(x, _read_stash_type(node)), list(range(axis, rank_of(x)))
    )
    return [result, mean, compute_inverse_std(b, node, variance)]


def group_normalization(b: FoldingBuilder, node: Node) -> SSAValue:
    batch, channels, *extents = get_shape_checking_rank(x := node.input(), 2)
    if (groups := node.integer("num_groups")) < 1 or require_static(channels) % groups != 0:
        raise ShapeError(f"cannot split the channels of {spec_of(x)} into {groups} groups")
    # Before opset 21, the channels of a group share their scale and bias.
    group_size = channels // groups
    affine = (groups, group_size if node.opset >= 21 else 1, 1)
    gain, bias = (b.reshape(node.input(index), affine) for index in (1, 2))
    grouped = b.reshape(x, (batch, groups, group_size, product(extents)))
    return b.reshape(layer_norm(b, node, 2, grouped, gain, bias), shape_of(x))


def instance_normalization(b: FoldingBuilder, node: Node) -> SSAValue:
    shape = get_shape_checking_rank(x := node.input(), 3)
    gain, bias = (reshape_along_axis(b, node.input(index), 1, shape) for index in (1, 2))
    return layer_norm(b, node, 2, x, gain, bias)


def batch_normalization(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    """Training mode only from opset 14."""
    shape = shape_of(node.input())
    dtypes = {get_dtype(operand) for operand in node.inputs()}
    compute_dtype = dtypes.pop() if len(dtypes) == 1 else FLOAT64 if FLOAT64 in dtypes else FLOAT32
    x, *statistics = (b.cast(operand, compute_dtype) for operand in node.inputs())
    if node.integer("spatial", 1):
        statistics = [reshape_along_axis(b, values, 1, shape) for values in statistics]
    gain, bias, *moments = statistics
    momentum, running = node.number("momentum"), []
    if node.flag("training_mode"):
        current = _compute_moments(b, x, [axis for axis in range(len(shape)) if axis != 1])
        for original, old, new in zip(node.inputs()[3:], moments, current, strict=True):
            mixed = b.apply("add", b.apply("mul", old, momentum), b.apply("mul", new, 1 - momentum))
            running.append(b.cast(b.reshape(mixed, shape_of(original)), get_dtype(original)))
        moments = list(current)
    elif any(node.output_names[1:]):
        raise UnsupportedError("the outputs of training need `training_mode`, from opset 14")
    result = b.emit(BatchNormOp, x, gain, bias, *moments, epsilon=_format_epsilon(node))
    return [b.cast(result, get_dtype(node.input())), *running]


def normalize_mean_variance(b: FoldingBuilder, node: Node) -> SSAValue:
    # The body of opset 13 takes the root of `mean(x * x) - mean(x) ** 2`, which can be negative.
    x = widen_for_reduction(b, node.input())
    mean, variance = _compute_moments(b, x, sorted(node.axes(rank_of(x)) or range(rank_of(x))))
    deviation = b.apply("add", b.apply("sqrt", variance), node.number("epsilon", 1e-9))
    return b.cast(b.apply("div", b.apply("sub", x, mean), deviation), get_dtype(node.input()))


def lp_normalization(b: FoldingBuilder, node: Node) -> SSAValue:
    x = widen_for_reduction(b, node.input())
    reduce_sum = partial(b.reduce, "add", axes=[node.axis(rank_of(x))], keepdims=True)
    norm = lp_norm(b, x, node.integer("p"), reduce_sum)
    result = b.apply("select", b.apply("eq", norm, 0), 0, b.apply("div", x, norm))
    return b.cast(result, get_dtype(node.input()))


def local_response_normalization(b: FoldingBuilder, node: Node) -> SSAValue:
    shape, size = (
        get_shape_checking_rank(x := widen_for_reduction(b, node.input()), 2),
        node.integer("size"),
    )
    windows = [Window(size, 1, 1, (size - 1) // 2, size // 2), *[Window(1, 1, 1)] * len(shape[2:])]
    square_sum = pool(b, "add", b.apply("mul", x, x), windows)
    scale = b.apply(
        "add", b.apply("mul", square_sum, node.number("alpha") / size), node.number("bias")
    )
    return b.cast(
        b.apply("div", x, b.apply("pow", scale, node.number("beta"))), get_dtype(node.input())
    )


IMPORTERS: dict[str, Importer] = {
    "BatchNormalization": batch_normalization,
    "GroupNormalization": group_normalization,
    "InstanceNormalization": instance_normalization,
    "LRN": local_response_normalization,
    "LayerNormalization": layer_normalization,
    "LpNormalization": lp_normalization,
    "MeanVarianceNormalization": normalize_mean_variance,
}
