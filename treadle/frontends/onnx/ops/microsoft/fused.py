"""Activations, standalone or fused after a matmul or convolution."""

from xdsl.ir import SSAValue

from treadle.dialects.graph import GeluOp, SigmoidOp
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.activations import FUSED_ACTIVATIONS, apply_activation
from treadle.frontends.onnx.ops.convolution import convolve
from treadle.frontends.onnx.ops.linear import gemm
from treadle.frontends.onnx.ops.microsoft.signature import Operator
from treadle.frontends.onnx.ops.parts import move_axis
from treadle.frontends.shaping import rank_of


def make_gelu_importer(approximate: bool) -> Importer:
    def importer(b: FoldingBuilder, node: Node) -> SSAValue:
        x = b.apply("add", node.input(), node.input(1)) if node.has("bias") else node.input()
        return b.emit(GeluOp, x, approximate=approximate)

    return importer


def quick_gelu(b: FoldingBuilder, node: Node) -> SSAValue:
    x = node.input()
    return b.apply("mul", x, b.emit(SigmoidOp, b.apply("mul", x, node.number("alpha", 1.702))))


def fused_matmul(b: FoldingBuilder, node: Node) -> SSAValue:
    def transpose_operand(x: SSAValue, letter: str) -> SSAValue:
        if node.flag(f"transBatch{letter}") and rank_of(x) > 1:
            x = move_axis(b, x, 0, -2)
        return move_axis(b, x, -1, -2) if node.flag(f"trans{letter}") and rank_of(x) > 1 else x

    result = b.matmul(transpose_operand(node.input(), "A"), transpose_operand(node.input(1), "B"))
    return result if (alpha := node.number("alpha", 1)) == 1 else b.apply("mul", result, alpha)


def fused_gemm(b: FoldingBuilder, node: Node) -> SSAValue:
    activation = node.choice("activation", *FUSED_ACTIVATIONS)
    _, defaults, names = FUSED_ACTIVATIONS[activation]
    node.ignore("activation_alpha", "activation_beta", "activation_gamma")
    pairs = zip(names, defaults, strict=False)
    parameters = [node.number(f"activation_{name}", default) for name, default in pairs]
    return apply_activation(b, gemm(b, node), activation, parameters)


def fused_conv(b: FoldingBuilder, node: Node) -> SSAValue:
    result = convolve(b, node, node.input(), node.input(1), node.optional(2))
    if node.has("Z"):
        result = b.apply("add", result, node.input(3))
    parameters = (
        node.array("activation_params").ravel().tolist() if node.has("activation_params") else []
    )
    return apply_activation(b, result, node.choice("activation", *FUSED_ACTIVATIONS), parameters)


OPERATORS = {
    "BiasGelu": Operator(make_gelu_importer(approximate=False), "X bias"),
    "FastGelu": Operator(make_gelu_importer(approximate=True), "X bias"),
    "FusedConv": Operator(fused_conv, "X W B Z", {"group": 1}),
    "FusedGemm": Operator(fused_gemm, "A B C", {"alpha": 1.0, "beta": 1.0}),
    "FusedMatMul": Operator(fused_matmul, "A B"),
    "Gelu": Operator(make_gelu_importer(approximate=False), "X"),
    "QuickGelu": Operator(quick_gelu, "X"),
}
