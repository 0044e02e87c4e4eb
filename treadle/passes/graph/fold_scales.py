"""Moves a constant scale for each output channel into the weights of a convolution or matmul."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    BatchNormOp,
    ContractionOp,
    ConvOp,
    FunctionOp,
    GraphBuilder,
    GraphOp,
    get_constant_array,
)
from treadle.dialects.types import FLOAT32, FLOAT64, Array
from treadle.passes.graph.matching import get_operand_orders, operands_of, strip_broadcast
from treadle.passes.graph.rules import apply_rules, rebuild, rule
from treadle.passes.remarks import remark

MAX_SCALE = 2.0**16
"""Scaling the terms instead of the sum changes the overflow threshold by at most this factor."""
MAX_WEIGHTS = 1 << 22
"""Copying more weights than this costs more than one multiplication for each result does."""


@dataclass(frozen=True)
class _Layer:
    """A contraction with constant weights and perhaps a constant bias, all used only once."""

    contraction: ContractionOp
    weights: Array
    bias: Array | None = None

    @staticmethod
    def match_producer(value: SSAValue, user: GraphOp) -> _Layer | None:
        if not value.has_one_use():
            return None
        for product, bias in get_operand_orders(operands_of(value, "add")):
            layer = _Layer._match_without_bias(product, user)
            if layer and (vector := layer.get_channel_vector(bias)) is not None:
                return _Layer(layer.contraction, layer.weights, vector)
        return _Layer._match_without_bias(value, user)

    @staticmethod
    def _match_without_bias(value: SSAValue, user: GraphOp) -> _Layer | None:
        op = value.owner
        if not isinstance(op, ContractionOp) or not value.has_one_use() or op.spec != user.spec:
            return None
        weights = get_constant_array(op.operands[1])
        if weights is None or weights.dtype not in (FLOAT32, FLOAT64):
            return None
        small = weights.size <= MAX_WEIGHTS
        return _Layer(op, weights) if small and op.operands[1].has_one_use() else None

    @property
    def trailing_axes(self) -> int:
        """How many axes of the result follow its channels."""
        return self.weights.ndim - 2 if isinstance(self.contraction, ConvOp) else 0

    def get_channel_vector(self, value: SSAValue) -> Array | None:
        """Return `value` as an f64 vector if it is a constant that varies only by channel."""
        array = get_constant_array(strip_broadcast(value))
        if array is None:
            return None
        channels = array.shape[-1 - self.trailing_axes] if array.ndim > self.trailing_axes else 1
        return array.reshape(-1).astype(np.float64) if array.size == channels else None

    def build_rescaled(self, b: GraphBuilder, scale: Array, shift: Array | None) -> SSAValue | None:
        """Build `contraction * scale + shift`; None if a constant would overflow or underflow."""
        op, dtype = self.contraction, self.weights.dtype
        if not np.all((abs(scale) >= 1 / MAX_SCALE) & (abs(scale) <= MAX_SCALE)):
            remark(op, "scale not folded: it is zero, extreme or not finite")
            return None
        trailing = self.weights.ndim - 1 if isinstance(op, ConvOp) else 0
        weights = self.weights * scale.astype(dtype).reshape(-1, *[1] * trailing)
        # A weight that underflowed to zero would turn an infinite input into NaN.
        underflowed = (abs(weights) < np.finfo(dtype).smallest_normal) & (self.weights != 0)
        offsets = [] if shift is None else [shift.astype(dtype)]
        if underflowed.any() or not all(np.isfinite(x).all() for x in (weights, *offsets)):
            remark(op, "scale not folded: a weight or bias would underflow or not be finite")
            return None
        b.location = op.location
        result = rebuild(op, b, op.operands[0], b.constant(weights))
        for offset in offsets:
            result = b.apply(
                "add", result, b.constant(offset.reshape(-1, *[1] * self.trailing_axes))
            )
        return result


@rule("mul")
def fold_scale(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """(x @ w + bias) * s = x @ (w * s) + bias * s"""
    for value, factor in get_operand_orders(op.operands):
        layer = _Layer.match_producer(value, op)
        # A negative scale would give a sum of zero the other sign.
        if layer and (scale := layer.get_channel_vector(factor)) is not None and np.all(scale >= 0):
            with np.errstate(all="ignore"):
                return layer.build_rescaled(
                    b, scale, None if layer.bias is None else layer.bias * scale
                )
    return None


@rule(BatchNormOp)
def fold_batch_norm(op: BatchNormOp, b: GraphBuilder) -> SSAValue | None:
    """batch_norm(conv(x, w)) = conv(x, w * s) + (bias - mean * s), s = gain / sqrt(var + eps)"""
    if not (layer := _Layer.match_producer(op.operands[0], op)):
        return None
    vectors = [v for x in op.operands[1:] if (v := layer.get_channel_vector(x)) is not None]
    if len(vectors) < 4:
        return None
    gain, bias, mean, variance = vectors
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + op.epsilon.value)
        centre = mean if layer.bias is None else mean - layer.bias
        return layer.build_rescaled(b, scale, bias - centre * scale)


RULES = (fold_scale, fold_batch_norm)


@dataclass(frozen=True)
class FoldScalesPass(ModulePass):
    """Fold batch norms and constant scales into the constant weights before them.

    It rounds each weight again, so only `fp_contract` puts it in the pipeline. It skips the fold
    when a scale is zero, extreme or not finite, and when a weight would overflow or underflow. A
    division is never folded: it has to be correctly rounded.

    Before:
        %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
        %s = graph.constant dense<[10.0, 0.5]> : tensor<2xf32>
        %p = graph.matmul %x, %w
        %y = graph.mul %p, %s

    After:
        %w = graph.constant dense<[[10.0, 1.0], [30.0, 2.0]]> : tensor<2x2xf32>
        %y = graph.matmul %x, %w
    """

    name = "fold-scales"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
