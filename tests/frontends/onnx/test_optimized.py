"""Graphs in which ONNX Runtime's optimizer fused nodes."""

import numpy as np
import pytest
from onnx import helper
from onnx_models import (
    assert_same,
    draw_bytes,
    interpret_onnx_model,
    make_model,
    make_single_node_model,
    normal,
    run_in_onnx_runtime,
)
from onnx_optimizer import optimize_model

COMMON_ACTIVATIONS = [
    ("HardSigmoid", {}),
    ("HardSigmoid", {"beta": 0.3}),
    ("LeakyRelu", {"alpha": 0.3}),
    ("Relu", {}),
    ("Sigmoid", {}),
    ("Tanh", {}),
]
GEMM_ACTIVATIONS = [
    ("Elu", {"alpha": 0.3}),
    ("ParametricSoftplus", {"alpha": 0.3, "beta": 1.7}),
    ("ScaledTanh", {"alpha": 0.3, "beta": 1.7}),
    ("Selu", {}),
    ("Selu", {"gamma": 0.3}),
    ("Softplus", {}),
    ("Softsign", {}),
    ("ThresholdedRelu", {"alpha": 0.3}),
]
CONV_ACTIVATIONS = [("Clip", {}), ("Clip", {"min": -0.5, "max": 0.3})]
OPERANDS = {
    "Gemm": (normal(4, 3), normal(3, 8)),
    "Conv": (normal(1, 2, 4, 4), normal(3, 2, 2, 2)),
}


def assert_fused_model_matches(model, x, fused_op_type):
    optimized = optimize_model(model)
    assert fused_op_type in [node.op_type for node in optimized.graph.node]
    assert_same(interpret_onnx_model(optimized, x), run_in_onnx_runtime(optimized, x))


@pytest.mark.parametrize(
    ("op_type", "activation", "attributes"),
    [
        *(("Gemm", *item) for item in COMMON_ACTIVATIONS + GEMM_ACTIVATIONS),
        *(("Conv", *item) for item in COMMON_ACTIVATIONS + CONV_ACTIVATIONS),
    ],
)
def test_fused_activation_matches_onnx_runtime(op_type, activation, attributes):
    x, weights = OPERANDS[op_type]
    nodes = [
        helper.make_node(op_type, ["x", "weights", "bias"], ["product"]),
        helper.make_node(activation, ["product"], ["y"], **attributes),
    ]
    constants = {"weights": weights, "bias": normal(8 if op_type == "Gemm" else 3)}
    model = make_model(nodes, {"x": x}, constants, opset=9)
    assert_fused_model_matches(model, x, f"Fused{op_type}")


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Gemm", {"activation": "Celu", "activation_alpha": 0.3}),
        ("Conv", {"activation": "HardSwish"}),
    ],
)
def test_kernel_only_activation_matches_onnx_runtime(op_type, attributes):
    x, weights = OPERANDS[op_type]
    model = make_single_node_model(
        f"Fused{op_type}", x, weights, domain="com.microsoft", **attributes
    )
    assert_same(interpret_onnx_model(model, x), run_in_onnx_runtime(model, x))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("AveragePool", {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
        ("AveragePool", {"kernel_shape": [3, 7], "strides": [2, 2], "count_include_pad": 1}),
        ("GlobalAveragePool", {}),
        ("LeakyRelu", {}),
        ("Sigmoid", {}),
        ("Softmax", {}),
    ],
)
def test_fused_quantized_operator_matches_onnx_runtime(op_type, attributes):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "zero"], ["real_x"]),
        helper.make_node(op_type, ["real_x"], ["real_y"], **attributes),
        helper.make_node("QuantizeLinear", ["real_y", "y_scale", "zero"], ["y"]),
    ]
    x = draw_bytes(1, 2, 6, 6)
    constants = {"x_scale": np.float32(0.0231), "y_scale": np.float32(1 / 256), "zero": np.uint8(0)}
    assert_fused_model_matches(make_model(nodes, {"x": x}, constants), x, f"QLinear{op_type}")
