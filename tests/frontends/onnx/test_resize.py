"""The source index that Resize and Upsample read at scales that float32 cannot represent."""

import numpy as np
import pytest
import torch
from onnx_models import (
    assert_same,
    interpret_onnx_model,
    make_single_node_model,
    run_in_onnx_runtime,
)
from onnx_text import check_calls_and_count_compiles
from torch.nn.functional import interpolate

from treadle.dialects.interpreter import interpret
from treadle.frontends.onnx import import_model

SCALES = 0.2, 1 / 3, 0.6, 0.7, 1.2, 1.6, 10 / 3
NEAREST_MODES = "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
TRANSFORMS = (
    *("asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("tf_half_pixel_for_nn", "align_corners"),
)
FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def make_ramp(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def assert_node_matches(op_type, x, *constants, **attributes):
    model = make_single_node_model(op_type, x, *constants, **attributes)
    assert_same(interpret_onnx_model(model, x), run_in_onnx_runtime(model, x))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("nearest_mode", NEAREST_MODES)
def test_nearest_matches_onnx_runtime(transform, nearest_mode):
    attributes = {"coordinate_transformation_mode": transform, "nearest_mode": nearest_mode}
    for scale in SCALES:
        assert_node_matches("Resize", make_ramp(7, 60), None, np.float32([scale] * 2), **attributes)


@pytest.mark.parametrize(("op_type", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_nearest_before_opset_11_matches_onnx_runtime(op_type, opset):
    for scale in SCALES[4:] if op_type == "Upsample" else SCALES:
        assert_node_matches(op_type, make_ramp(7, 60), np.float32([scale] * 2), opset=opset)


@pytest.mark.parametrize(("numerator", "denominator"), [(1, 5), (1, 3), (8, 5)])
def test_nearest_reads_the_index_of_the_rational_scale(numerator, denominator):
    x = make_ramp(60)
    model = make_single_node_model(
        "Resize", x, None, np.float32([numerator / denominator]), **FLOOR
    )
    indices = np.arange(60 * numerator // denominator) * denominator // numerator
    assert_same(interpret_onnx_model(model, x), [x[indices]])


@pytest.mark.parametrize("declared_shape", [None, ["n"]], ids=["static", "symbolic"])
@pytest.mark.parametrize(
    ("length", "size", "is_exact"), [(14, 4, True), (20, 12, True), (224, 270, False)]
)
def test_nearest_with_sizes_is_exact_unless_onnx_runtime_and_pytorch_agree(
    declared_shape, length, size, is_exact
):
    x = make_ramp(length)
    model = make_single_node_model("Resize", (x, declared_shape), None, None, [size], **FLOOR)
    exact, (in_runtime,) = x[np.arange(size) * length // size], run_in_onnx_runtime(model, x)
    in_pytorch = interpolate(torch.from_numpy(x)[None, None], size).numpy().ravel()
    agreed = np.where(in_runtime == in_pytorch, in_runtime, exact)
    assert not np.array_equal(in_runtime, exact)
    assert np.array_equal(agreed, exact) == is_exact
    assert_same(interpret(import_model(model, {}), [x]), [agreed])


@pytest.mark.parametrize("nearest_mode", NEAREST_MODES)
def test_nearest_crop_matches_onnx_runtime(nearest_mode):
    roi = np.float32([0.2, 0.2, 0.8, 1.2])
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize"}
    attributes["nearest_mode"] = nearest_mode
    assert_node_matches("Resize", make_ramp(11, 60), roi, None, [7, 36], **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(1.1, 1.1), (1.1, 1.6)])
def test_input_is_copied_only_if_no_size_changes(mode, scales):
    assert_node_matches("Resize", make_ramp(7, 7), None, np.float32(scales), mode=mode)


@pytest.mark.parametrize(("scale", "lengths"), [(0.2, [20]), (1.125, [16, 7, 24])])
def test_symbolic_size_matches_onnx_runtime(scale, lengths):
    model = make_single_node_model(
        "Resize", (make_ramp(1), ["n"]), None, np.float32([scale]), **FLOOR
    )
    calls = [(make_ramp(length),) for length in lengths]
    assert check_calls_and_count_compiles(model, *calls) == min(len(lengths), 2)
