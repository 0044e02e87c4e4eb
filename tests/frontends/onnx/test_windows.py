"""Pooling and padding attributes that ONNX Runtime accepts beyond the specification."""

import numpy as np
import pytest
from onnx_models import (
    assert_same,
    interpret_onnx_model,
    make_single_node_model,
    normal,
    run_in_onnx_runtime,
)
from onnx_optimizer import assert_matches_onnx_runtime
from onnx_text import check_calls_and_count_compiles, parse_onnx_graph

from treadle.dialects.interpreter import interpret
from treadle.errors import InvalidProgramError
from treadle.frontends.onnx import import_model

POOLINGS = [
    ("AveragePool", {"opset": 11}),
    ("AveragePool", {"opset": 11, "count_include_pad": 1}),
    ("AveragePool", {"opset": 19, "count_include_pad": 1}),
    ("LpPool", {}),
    ("MaxPool", {"outputs": 2}),
]
WINDOWS = {
    "large_kernel": {"kernel_shape": [3, 2], "strides": [3, 2]},
    "large_kernel_with_pads": {"kernel_shape": [5, 8], "strides": [3, 2], "pads": [1, 0, 0, 1]},
    "large_kernel_valid": {"kernel_shape": [3, 7], "strides": [2, 2], "auto_pad": "VALID"},
    "large_kernel_empty_result": {"kernel_shape": [4, 2], "strides": [2, 2]},
    **{
        f"pads_with_{mode or 'empty'}": {
            "kernel_shape": [2, 3],
            "strides": [1, 2],
            "auto_pad": mode,
            "pads": [1, 2, 0, 1],
        }
        for mode in ("", "VALID", "SAME_UPPER", "SAME_LOWER")
    },
}


@pytest.mark.parametrize(("op_type", "attributes"), POOLINGS)
@pytest.mark.parametrize("window", WINDOWS)
def test_pooling_matches_onnx_runtime(op_type, attributes, window):
    x = normal(1, 3, 2, 6)
    assert_matches_onnx_runtime(
        make_single_node_model(op_type, x, **attributes, **WINDOWS[window]), x
    )


@pytest.mark.parametrize("op_type", ["AveragePool", "LpPool", "MaxPool"])
def test_ceil_mode_applies_to_valid_padding(op_type):
    x = normal(1, 2, 6)
    model = make_single_node_model(
        op_type, x, kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1
    )
    assert_matches_onnx_runtime(model, x)


def test_kernel_larger_than_a_symbolic_size_specializes_only_that_size():
    model = parse_onnx_graph("""g (float[1, 2, h, w] x) => (y) {
      y = AveragePool<kernel_shape = [3, 2], strides = [3, 2]>(x) }""")
    calls = [(normal(1, 2, *size),) for size in [(3, 8), (2, 8), (2, 21), (7, 5)]]
    assert check_calls_and_count_compiles(model, *calls) == 2


def test_pooling_accepts_kernel_larger_than_data_dependent_size():
    model = parse_onnx_graph("""g (float[1, 1, 6] x, bool[6] mask) => (y) {
      selected = Compress<axis = 2>(x, mask)
      y = MaxPool<kernel_shape = [3], strides = [3]>(selected) }""")
    module, x = import_model(model, {}), normal(1, 1, 6)
    for count in 1, 2, 3, 5, 6:
        mask = np.arange(6) < count
        assert_same(interpret(module, [x, mask]), run_in_onnx_runtime(model, x, mask))


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_convolution_rejects_pads_with_auto_pad(op_type):
    x = normal(1, 1, 5)
    model = make_single_node_model(op_type, x, normal(1, 1, 3), auto_pad="SAME_UPPER", pads=[2, 1])
    with pytest.raises(InvalidProgramError, match=r"not both: got \[2, 1\] and SAME_UPPER"):
        interpret_onnx_model(model, x)
