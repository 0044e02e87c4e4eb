"""The activations that recurrent and fused operators name in an attribute."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder, SigmoidOp


class Activation(NamedTuple):
    build: Callable[..., SSAValue]
    """Takes the builder, the operand, and a parameter for each default."""
    defaults: tuple[float, ...] = ()
    parameter_names: tuple[str, ...] = ("alpha", "beta")


def apply_clip(b: GraphBuilder, x: SSAValue, low: float, high: float) -> SSAValue:
    return b.apply("min", b.apply("max", x, low), high)


def apply_leaky_relu(b: GraphBuilder, x: SSAValue, slope: SSAValue | float) -> SSAValue:
    return b.apply("select", b.apply("lt", x, 0), b.apply("mul", x, slope), x)


def softplus(b: GraphBuilder, x: SSAValue) -> SSAValue:
    # ONNX's body, `log(exp(x) + 1)`, overflows.
    tail = b.apply("exp", b.apply("neg", b.apply("abs", x)))
    return b.apply("add", b.apply("max", x, 0), b.apply("log1p", tail))


def _affine(b: GraphBuilder, x: SSAValue, slope: float, offset: float) -> SSAValue:
    return b.apply("add", b.apply("mul", x, slope), offset)


def _elu(b: GraphBuilder, x: SSAValue, alpha: float) -> SSAValue:
    return b.apply("select", b.apply("lt", x, 0), b.apply("mul", b.apply("expm1", x), alpha), x)


def _scaled_tanh(b: GraphBuilder, x: SSAValue, outer: float, inner: float) -> SSAValue:
    return b.apply("mul", b.apply("tanh", b.apply("mul", x, inner)), outer)


def _build_celu(b: GraphBuilder, x: SSAValue, alpha: float) -> SSAValue:
    negative = b.apply("mul", b.apply("expm1", b.apply("div", x, alpha)), alpha)
    return b.apply("select", b.apply("lt", x, 0), negative, x)


def _build_hard_sigmoid(b: GraphBuilder, x: SSAValue, alpha: float, beta: float) -> SSAValue:
    return apply_clip(b, _affine(b, x, alpha, beta), 0, 1)


ACTIVATIONS = {
    "Identity": Activation(lambda b, x: x),
    "Affine": Activation(_affine, (1, 0)),
    "Clip": Activation(apply_clip, (float("-inf"), float("inf"))),
    "Elu": Activation(_elu, (1,)),
    "HardSigmoid": Activation(_build_hard_sigmoid, (0.2, 0.5)),
    "LeakyRelu": Activation(apply_leaky_relu, (0.01,)),
    "Relu": Activation(lambda b, x: b.apply("max", x, 0)),
    "ScaledTanh": Activation(_scaled_tanh, (1, 1)),
    "Sigmoid": Activation(lambda b, x: b.emit(SigmoidOp, x)),
    "Softplus": Activation(softplus),
    "Softsign": Activation(lambda b, x: b.apply("div", x, b.apply("add", b.apply("abs", x), 1))),
    "Tanh": Activation(lambda b, x: b.apply("tanh", x)),
    "ThresholdedRelu": Activation(
        lambda b, x, threshold: b.apply("select", b.apply("gt", x, threshold), x, 0), (1,)
    ),
}

FUSED_ACTIVATIONS = ACTIVATIONS | {
    "Celu": Activation(_build_celu, (1,)),
    "HardSwish": Activation(lambda b, x: b.apply("mul", x, _build_hard_sigmoid(b, x, 1 / 6, 0.5))),
    "ParametricSoftplus": Activation(
        lambda b, x, alpha, beta: b.apply("mul", softplus(b, b.apply("mul", x, beta)), alpha),
        (1, 1),
    ),
    "Selu": Activation(
        lambda b, x, alpha, gamma: b.apply("mul", _elu(b, x, alpha), gamma),
        (1.6732632, 1.050701),
        ("alpha", "gamma"),
    ),
}
"""FusedGemm and FusedConv accept these, of which recurrent operators accept only `ACTIVATIONS`."""


def apply_activation(
    b: GraphBuilder, x: SSAValue, name: str, parameters: Sequence[float]
) -> SSAValue:
    build, defaults, _ = FUSED_ACTIVATIONS[name]
    return build(b, x, *parameters[: len(defaults)], *defaults[len(parameters) :])
