"""Arithmetic, logic, casts and activations."""

import math
from functools import reduce

from xdsl.ir import SSAValue

from treadle.dialects.graph import GeluOp, SigmoidOp, get_constant_array
from treadle.dialects.graph.base import broadcast_shapes
from treadle.dialects.types import FLOAT32, FLOAT64, INT64, get_dtype, get_dtype_kind
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.activations import apply_leaky_relu, softplus
from treadle.frontends.shaping import check_broadcasts_to, shape_of, widen_for_reduction

_FUNCTIONS = {
    "Abs": "abs", "Acos": "acos", "Acosh": "acosh", "Add": "add", "And": "and", "Asin": "asin",
    "Asinh": "asinh", "Atan": "atan", "Atanh": "atanh", "BitwiseAnd": "and", "BitwiseNot": "not",
    "BitwiseOr": "or", "BitwiseXor": "xor", "Ceil": "ceil", "Cos": "cos", "Cosh": "cosh",
    "Equal": "eq", "Erf": "erf", "Exp": "exp", "Expm1": "expm1", "Floor": "floor", "Greater": "gt",
    "GreaterOrEqual": "ge", "Less": "lt", "LessOrEqual": "le", "Log1p": "log1p",
    "Mul": "mul", "Neg": "neg", "Not": "not", "Or": "or", "Round": "round", "Sign": "sign",
    "Sin": "sin", "Sinh": "sinh", "Sqrt": "sqrt", "Sub": "sub", "Tan": "tan", "Tanh": "tanh",
    "Where": "select", "Xor": "xor",
}  # fmt: skip


def make_elementwise_importer(function: str) -> Importer:
    return lambda b, node: b.apply(function, *node.inputs())


def _reduce_inputs(b: FoldingBuilder, function: str, node: Node) -> SSAValue:
    return reduce(lambda left, right: b.apply(function, left, right), node.inputs())


def divide(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.apply(
        "div" if get_dtype_kind(get_dtype(node.input())) == "f" else "trunc_div", *node.inputs()
    )


def modulo(b: FoldingBuilder, node: Node) -> SSAValue:
    if (truncates := node.integer("fmod")) not in (0, 1):
        raise InvalidProgramError(f"`fmod` must be 0 or 1, not {truncates}")
    return b.apply("rem" if truncates else "mod", *node.inputs())


def _is_scalar_three(x: SSAValue) -> bool:
    return (array := get_constant_array(x)) is not None and array.size == 1 and array.item() == 3


def power(b: FoldingBuilder, node: Node) -> SSAValue:
    base, exponent = node.inputs()
    dtype = compute_dtype = get_dtype(base)
    if get_dtype_kind(dtype) == "f" and _is_scalar_three(exponent):
        # ONNX Runtime and PyTorch multiply twice, which rounds differently from `pow`.
        x = widen_for_reduction(b, base)
        cube = b.cast(b.apply("mul", b.apply("mul", x, x), x), dtype)
        return b.reshape(cube, broadcast_shapes(shape_of(base), shape_of(exponent)))
    if get_dtype_kind(get_dtype(exponent)) != "f":
        compute_dtype = (
            dtype if get_dtype_kind(dtype) == "f" or get_dtype(exponent) == dtype else INT64
        )
    elif get_dtype_kind(dtype) != "f":
        compute_dtype = FLOAT64
    if get_dtype_kind(compute_dtype) == "f" and get_dtype(exponent) != compute_dtype:
        compute_dtype = FLOAT64 if FLOAT64 in (compute_dtype, get_dtype(exponent)) else FLOAT32
    return b.cast(
        b.apply("pow", b.cast(base, compute_dtype), b.cast(exponent, compute_dtype)), dtype
    )


def shift(b: FoldingBuilder, node: Node) -> SSAValue:
    left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return b.apply("shl" if left else "shr", *node.inputs())


def cast(b: FoldingBuilder, node: Node) -> SSAValue:
    node.ignore("saturate", "round_mode")  # These apply only to 8-bit floats.
    like = node.optional(1)
    return b.cast(node.input(), node.dtype("to") if like is None else get_dtype(like))


def clip(b: FoldingBuilder, node: Node) -> SSAValue:
    x = node.input()
    for limit, function in (("min", "max"), ("max", "min")):
        if node.has(limit):
            x = b.apply(function, x, b.reshape(node.tensor(limit, get_dtype(x)), ()))
    return x


def is_infinite(b: FoldingBuilder, node: Node) -> SSAValue:
    x = node.input()
    # Nothing equals NaN.
    above = math.inf if node.flag("detect_positive") else math.nan
    below = -math.inf if node.flag("detect_negative") else math.nan
    return b.apply("or", b.apply("eq", x, above), b.apply("eq", x, below))


def leaky_relu(b: FoldingBuilder, node: Node) -> SSAValue:
    x, slopes = node.input(), node.optional(1)
    slope = node.number("alpha") if slopes is None else check_broadcasts_to(slopes, shape_of(x))
    return apply_leaky_relu(b, x, slope)


def gelu(b: FoldingBuilder, node: Node) -> SSAValue:
    approximate = node.choice("approximate", "none", "tanh") == "tanh"
    return b.emit(GeluOp, node.input(), approximate=approximate)


def dropout(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    """Inference only."""
    x = node.input()
    if node.flag("training_mode") and node.number("ratio", 0.5):
        raise UnsupportedError("training mode is random, and is not supported")
    node.ignore("ratio", "seed")
    if not node.has_output(1):
        return [x]
    mask_value = b.constant(True) if node.opset >= 10 else b.constant(1, get_dtype(x))
    return [x, b.broadcast(mask_value, shape_of(x))]


def get_optional_element(b: FoldingBuilder, node: Node) -> SSAValue:
    """Only of a plain tensor."""
    return node.input()


def has_element(b: FoldingBuilder, node: Node) -> SSAValue:
    """Only of a plain tensor."""
    return b.constant(node.optional(0) is not None)


IMPORTERS: dict[str, Importer] = {
    **{op_type: make_elementwise_importer(function) for op_type, function in _FUNCTIONS.items()},
    "BitShift": shift,
    "Cast": cast,
    "CastLike": cast,
    "Clip": clip,
    "Div": divide,
    "Dropout": dropout,
    "Gelu": gelu,
    "Identity": lambda b, node: node.values(),
    "IsInf": is_infinite,
    "IsNaN": lambda b, node: b.apply("ne", node.input(), node.input()),
    "LeakyRelu": leaky_relu,
    "Max": lambda b, node: _reduce_inputs(b, "max", node),
    "Mean": lambda b, node: b.apply("div", _reduce_inputs(b, "add", node), len(node.inputs())),
    "Min": lambda b, node: _reduce_inputs(b, "min", node),
    "Mod": modulo,
    "OptionalGetElement": get_optional_element,
    "OptionalHasElement": has_element,
    "PRelu": leaky_relu,
    "Pow": power,
    "Reciprocal": lambda b, node: b.apply("div", 1, node.input()),
    "Relu": lambda b, node: b.apply("max", node.input(), 0),
    "Sigmoid": lambda b, node: b.emit(SigmoidOp, node.input()),
    "Softplus": lambda b, node: softplus(b, node.input()),
    "Sum": lambda b, node: _reduce_inputs(b, "add", node),
}
