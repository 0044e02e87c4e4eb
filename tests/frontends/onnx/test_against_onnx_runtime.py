"""Cases that ONNX's node tests omit: old opsets and combinations of attributes."""

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx_models import (
    assert_same,
    draw_bytes,
    interpret_onnx_model,
    make_array_value_info,
    make_model,
    make_single_node_model,
    merge_model_cases,
    normal,
    run_compiled_model,
    run_in_onnx_runtime,
)
from onnx_optimizer import assert_matches_onnx_runtime
from pass_files import format_pass_lambdas, rewrite, write_pass

from treadle.dialects.graph import ConvOp
from treadle.dialects.interpreter import interpret
from treadle.dialects.types import spec_of
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.onnx import import_model

X, IMAGE = normal(3, 4, 5), normal(2, 4, 5, 6)
PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def assert_node_matches(op_type, x, *constants, **attributes):
    assert_matches_onnx_runtime(make_single_node_model(op_type, x, *constants, **attributes), x)


def make_case(op_type, opset, x, *constants, **attributes):
    return pytest.param(
        op_type, x, constants, {"opset": opset, **attributes}, id=f"{op_type}-{opset}"
    )


def make_float32(*values):
    return np.array(values, np.float32)


CASES = [
    *(
        make_case(op_type, opset, X, **axis)
        for op_type in ("Softmax", "LogSoftmax", "Hardmax")
        for opset in (7, 11, 13)
        for axis in ({}, {"axis": 0})
    ),
    *(
        make_case(op_type, 7, X)
        for op_type in ("Elu", "Selu", "HardSigmoid", "Softsign", "LeakyRelu", "Clip", "Dropout")
    ),
    make_case("ThresholdedRelu", 10, X, alpha=0.3),
    make_case("Shrink", 9, X, bias=0.2),
    make_case("MeanVarianceNormalization", 9, IMAGE),
    make_case("Softplus", 7, make_float32(-200, -20, 0, 20, 200)),
    make_case("Not", 7, X > 0),
    make_case("PRelu", 7, X, normal(4, 1)),
    make_case("Clip", 7, X, min=-0.5, max=0.25),
    make_case("Clip", 11, X, None, np.float32(0.25)),
    make_case("Div", 14, np.array([-7, 7, -8]), np.array([2, -2, 2])),
    make_case("Pow", 15, make_float32(-2, 3), np.array([3, -2])),
    make_case("Pow", 15, X[0, 0], make_float32([3])),
    make_case("Conv", 11, IMAGE, normal(2, 4, 3, 3), auto_pad="", pads=[1, 0, 2, 1]),
    *(
        make_case(
            "AffineGrid", 20, normal(size[0], rank, rank + 1), size, align_corners=align_corners
        )
        for rank, size in [(2, [1, 1, 2, 3]), (2, [2, 3, 1, 4]), (3, [1, 2, 3, 1, 2])]
        for align_corners in (0, 1)
    ),
    make_case("Squeeze", 7, normal(1, 3, 1)),
    make_case("Squeeze", 11, normal(1, 3, 1), axes=[-1]),
    make_case("Unsqueeze", 11, X, axes=[-1, 0]),
    make_case("Split", 7, X, outputs=2, axis=2, split=[1, 4]),
    make_case("Split", 13, X, outputs=2, axis=1),
    make_case("Slice", 9, X, starts=[-3, 1], ends=[100, -1], axes=[2, 1]),
    make_case("Slice", 13, X, [-1, 9], [-(2**63), 2], [2, 0], [-2, 1]),
    make_case("Pad", 7, X, pads=[0, 1, 2, 1, 0, -1], value=2.5),
    make_case("Pad", 7, X, pads=[0, 3, 2, 1, 0, 4], mode="reflect"),
    make_case("Pad", 13, X, [0, -1, 2, 1, 2, -2], mode="edge"),
    make_case("Pad", 19, X, [3, 2], None, [-1], mode="wrap"),
    make_case("Tile", 7, X, [2, 1, 3]),
    make_case("TopK", 9, X.round(), outputs=2, k=3),
    make_case("TopK", 11, X.round(), [2], outputs=2, axis=1, largest=0),
    make_case("ReduceSum", 11, X, axes=[-1, 0], keepdims=0),
    make_case("ReduceMean", 13, draw_bytes(3, 4, dtype=np.int32), axes=[1]),
    make_case("ReduceLogSumExp", 18, X * 100, [1]),
    make_case("GatherElements", 13, X, draw_bytes(2, 3, 7, dtype=np.int64) % 10 - 5, axis=2),
    make_case("Gemm", 7, X[0], normal(4, 3), normal(3), transA=1, alpha=0.5, beta=2.0),
    make_case("MatMul", 13, X, normal(5)),
    make_case("BatchNormalization", 7, X, *abs(normal(4, 4, 5)), spatial=0),
    make_case("BatchNormalization", 9, IMAGE, *abs(normal(4, 4)), epsilon=0.01),
    make_case("LayerNormalization", 17, X, normal(4, 5), axis=1),
    make_case("LRN", 13, IMAGE, size=3, alpha=0.5),
    make_case("GlobalLpPool", 7, IMAGE, p=3),
    make_case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
    make_case("Upsample", 9, IMAGE, make_float32(1, 1, 2, 3), mode="linear"),
    make_case("Resize", 10, IMAGE, make_float32(1, 1, 0.6, 1.7)),
    make_case("Resize", 10, IMAGE, make_float32(1, 1, 0.6, 1.7), mode="linear"),
    make_case("Resize", 11, IMAGE, make_float32(), make_float32(), [2, 4, 7, 4], mode="cubic"),
    make_case("Resize", 13, IMAGE, None, make_float32(1, 1, 1.1, 2), mode="linear"),
    make_case("DynamicQuantizeLinear", 11, X, outputs=3),
    make_case("DynamicQuantizeLinear", 11, X * 0, outputs=3),
    make_case("DequantizeLinear", 10, draw_bytes(3, 4), np.float32(0.5), np.uint8(7)),
    make_case(
        "MatMulInteger",
        10,
        draw_bytes(2, 3, 4),
        draw_bytes(4, 5),
        np.uint8(9),
        draw_bytes(5),
    ),
    make_case(
        "ConvInteger",
        10,
        draw_bytes(1, 2, 5),
        draw_bytes(3, 2, 2),
        np.uint8(9),
        np.uint8(4),
        pads=[1, 2],
    ),
]


@pytest.mark.parametrize(("op_type", "x", "constants", "attributes"), CASES)
def test_operator_matches_onnx_runtime(op_type, x, constants, attributes):
    assert_node_matches(op_type, x, *constants, **attributes)


def make_recurrent_case(op_type, gates, count, *states, **attributes):
    weights = normal(count, 2 * gates, 5), normal(count, 2 * gates, 2), normal(count, 4 * gates)
    outputs = 3 if op_type == "LSTM" else 2
    return make_case(
        op_type, 21, X, *weights, *states, outputs=outputs, hidden_size=2, **attributes
    )


LENGTHS, GRID = np.array([3, 1, 2, 3], np.int32), normal(2, 3, 4, 2) * 1.5
BOXES = make_float32([0, 0, 5, 4], [1.2, 0.7, 3.1, 2], [-3, -2, 9, 11], [4, 3, 2, 1])
BATCH_INDICES = np.array([0, 1, 1, 0])
RECURRENT_AND_SAMPLING_CASES = [
    make_recurrent_case("RNN", 1, 1, LENGTHS, direction="reverse", activations=["Softsign"]),
    make_recurrent_case("GRU", 3, 2, LENGTHS, normal(2, 4, 2), direction="bidirectional", clip=0.8),
    make_recurrent_case("GRU", 3, 1, linear_before_reset=1),
    make_recurrent_case("LSTM", 4, 2, LENGTHS, *normal(2, 2, 4, 2), normal(2, 6),
                        direction="bidirectional"),
    make_recurrent_case("LSTM", 4, 1, input_forget=1,
                        activations=["HardSigmoid", "Tanh", "LeakyRelu"],
                        activation_alpha=[0.3, 0.1], activation_beta=[0.4]),
    *(
        make_case("GridSample", 21, IMAGE, GRID, mode=mode, padding_mode=padding,
                  align_corners=(i + j) % 2)
        for i, mode in enumerate(["linear", "nearest", "cubic"])
        for j, padding in enumerate(["zeros", "border", "reflection"])
    ),
    make_case("RoiAlign", 21, IMAGE, BOXES[:3], BATCH_INDICES[:3], output_height=2, output_width=3),
    make_case("RoiAlign", 21, IMAGE, BOXES, BATCH_INDICES, mode="max", spatial_scale=0.5,
              coordinate_transformation_mode="output_half_pixel"),
    make_case("Col2Im", 21, normal(2, 12, 12), [5, 6], [2, 3], strides=[2, 1], dilations=[1, 2],
              pads=[1, 0, 0, 2]),
    make_case("Einsum", 21, X, normal(5, 5), normal(1, 2), equation="...ij, jj, ik"),
    make_case("Det", 21, np.concatenate([normal(3, 5, 5), np.ones((1, 5, 5), np.float32)])),
    make_case("DFT", 21, normal(2, 5, 3, 1), 8, 1, onesided=1),
    make_case("STFT", 21, normal(2, 40, 1), 7, normal(16)),
    make_case("NonZero", 21, X.round()),
    make_case("NonZero", 21, X * 0),
    make_case("Compress", 21, X, [True, False, True], axis=-1),
    make_case("Unique", 21, X.round(), outputs=4, sorted=0),
    make_case("Unique", 21, draw_bytes(2, 9, 2, dtype=np.int64) % 2, outputs=4, axis=1),
    make_case("NonMaxSuppression", 21, normal(2, 30, 4), normal(2, 3, 30), [2**63 - 1],
              make_float32(0.1), make_float32(-1)),
    make_case("NonMaxSuppression", 21, abs(normal(1, 30, 4)), normal(1, 2, 30), [4],
              center_point_box=1),
]  # fmt: skip


@pytest.mark.parametrize(("op_type", "x", "constants", "attributes"), RECURRENT_AND_SAMPLING_CASES)
def test_recurrent_and_sampling_operators_match_onnx_runtime(op_type, x, constants, attributes):
    assert_node_matches(op_type, x, *constants, **attributes)


def test_first_case_of_each_operator_matches_when_compiled():
    first_cases = {
        op_type: (make_single_node_model(op_type, x, *constants, **attributes), x)
        for op_type, x, constants, attributes in (
            item.values for item in RECURRENT_AND_SAMPLING_CASES[::-1]
        )
    }
    combined_model, inputs = merge_model_cases(first_cases.values())
    assert_same(
        run_compiled_model(combined_model, *inputs), run_in_onnx_runtime(combined_model, *inputs)
    )


@pytest.mark.parametrize(("length", "parts"), [(600, 1), (1030, 2), (521, 2)])
def test_long_dft_matches_numpy(length, parts):
    """Against NumPy: ONNX Runtime loses digits unless the length is a power of two."""
    x = normal(2, length, parts)
    expected = np.fft.fft(x.astype(float) @ [1, 1j][:parts]).astype(np.complex64)
    (result,) = interpret_onnx_model(make_single_node_model("DFT", x), x)
    assert_same([result], [np.stack([expected.real, expected.imag], -1)], atol=1e-4)


def test_symbolic_sizes_need_no_specialization():
    """The first input of each case has a symbolic batch size, or for STFT a symbolic length."""
    for op_type, x, constants, attributes in (item.values for item in RECURRENT_AND_SAMPLING_CASES):
        model = make_single_node_model(op_type, x, *constants, **attributes)
        dims = model.graph.input[0].type.tensor_type.shape.dim
        dims[1 if op_type == "STFT" else 0].dim_param = "n"
        assert_same(interpret(import_model(model, {}), [x]), run_in_onnx_runtime(model, x))


def test_resize_by_integer_scales_keeps_sizes_symbolic():
    cases = []
    for mode in ("nearest", "linear", "cubic"):
        for transform in ("asymmetric", "half_pixel"):
            attributes = {"mode": mode, "coordinate_transformation_mode": transform}
            model = make_single_node_model(
                "Resize", IMAGE, None, make_float32(1, 1, 2, 3), **attributes
            )
            model.graph.input[0].CopyFrom(
                make_array_value_info("x", IMAGE, ["n", 4, "height", "width"])
            )
            cases.append((model, IMAGE))
    combined_model, inputs = merge_model_cases(cases)
    results = interpret(import_model(combined_model, {}), inputs)
    assert_same(results, run_in_onnx_runtime(combined_model, *inputs))


def test_sequence_operators_match_onnx_runtime():
    node = helper.make_node
    nodes = [
        node("SplitToSequence", ["x", "two"], ["columns"], axis=2),
        node("SequenceAt", ["columns", "last"], ["rest"]),
        node("SequenceErase", ["columns"], ["pairs"]),
        node("SequenceInsert", ["pairs", "x", "last"], ["more"]),
        node("ConcatFromSequence", ["more"], ["joined"], axis=-1),
        node("SplitToSequence", ["x"], ["rows"], axis=1, keepdims=0),
        node("ConcatFromSequence", ["rows"], ["stacked"], axis=-1, new_axis=1),
        node("SplitToSequence", ["x", "lengths"], ["runs"], axis=1),
        node("SequenceAt", ["runs", "last"], ["run"]),
        node("SequenceEmpty", [], ["none"]),
        node("SequenceInsert", ["none", "x"], ["one"]),
        node("SequenceLength", ["one"], ["count"]),
        node("SequenceConstruct", ["x", "rest"], ["both"]),
        node("ConcatFromSequence", ["both"], ["longer"], axis=2),
    ]
    inputs, constants = {"x": (X, ["n", 4, 5])}, {"two": 2, "last": -1, "lengths": [1, 3]}
    model = make_model(nodes, inputs, constants, ["joined", "stacked", "run", "count", "longer"])
    assert_same(interpret(import_model(model, {}), [X]), run_in_onnx_runtime(model, X))
    with pytest.raises(UnsupportedError, match="'rows' is a sequence"):
        import_model(make_model(nodes, inputs, constants, ["rows"]), {})


def test_ambiguous_average_pool_is_rejected():
    window = {"kernel_shape": [2], "dilations": [3], "strides": [2], "ceil_mode": 1}
    with pytest.raises(UnsupportedError, match="disagree"):
        interpret_onnx_model(
            make_single_node_model("AveragePool", X, count_include_pad=1, **window), X
        )


def test_pow_of_three_is_bitwise_equal_to_two_multiplications():
    x = normal(1000)
    model = make_single_node_model("Pow", x, np.float32(3))
    assert_same(interpret_onnx_model(model, x), run_in_onnx_runtime(model, x), rtol=0, atol=0)


def test_pow_of_three_matches_a_pattern_with_a_power(tmp_path):
    module = import_model(make_single_node_model("Pow", X, np.float32(3)), {})
    assert rewrite(module, write_pass(tmp_path, format_pass_lambdas("x", "x**3"))).matches == 1


def test_mean_variance_normalization_is_accurate_with_large_mean():
    x = IMAGE / 10 + 1000
    centered = x - x.mean((0, 2, 3), np.float64, keepdims=True)
    expected = (centered / centered.std((0, 2, 3), keepdims=True)).astype(np.float32)
    # The mean is rounded to a multiple of 6e-5, and the deviation is 0.1.
    assert_same(
        interpret_onnx_model(make_single_node_model("MeanVarianceNormalization", x), x),
        [expected],
        atol=2e-3,
    )


def test_mean_variance_normalization_with_empty_axes_reduces_all():
    model = make_single_node_model("MeanVarianceNormalization", X)
    model.graph.node[0].attribute.add(name="axes", type=AttributeProto.INTS)
    assert_same(interpret_onnx_model(model, X), [(X - X.mean()) / X.std()])


def test_affine_grid_rejects_theta_of_another_rank():
    with pytest.raises(ShapeError, match=r"got \[1, 3, 4\] and \[1, 1, 2, 3\]"):
        interpret_onnx_model(
            make_single_node_model("AffineGrid", theta := normal(1, 3, 4), [1, 1, 2, 3]), theta
        )


def test_deform_conv_matches_onnx_runtime():
    offsets, mask = normal(2, 24, 3, 4) * 2, normal(2, 12, 3, 4)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}
    operands = normal(6, 2, 2, 3), offsets, normal(6), mask
    assert_node_matches("DeformConv", IMAGE, *operands, group=2, offset_group=2, **window)


def test_log_softmax_keeps_tiny_log_probabilities_and_ties():
    x = make_float32([0, -30, -30], [5, 5, -np.inf])
    expected = make_float32([-2 * np.exp(-30), -30, -30], [-np.log(2), -np.log(2), -np.inf])
    assert_same(run_compiled_model(make_single_node_model("LogSoftmax", x), x), [expected], atol=0)


def make_random_window(seed):
    """Return a generator, and input extents, a kernel and attributes that ONNX Runtime accepts."""
    rng = np.random.default_rng(seed)
    rank, padding = seed % 3 + 1, PADDINGS[seed % 4] if seed % 5 < 3 else "NOTSET"
    kernel, strides, dilations = rng.integers(1, 4, (3, rank))
    if padding.startswith("SAME"):
        strides, dilations = np.minimum(strides, kernel), np.ones(rank, int)
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "auto_pad": padding}
    if padding == "NOTSET":
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
    return rng, rng.integers(7, 11, rank).tolist(), kernel.tolist(), attributes


@pytest.mark.parametrize("seed", range(40))
def test_conv_matches_onnx_runtime(seed):
    rng, extents, kernel, attributes = make_random_window(seed)
    groups = int(rng.choice([1, 2, 4]))
    filters, bias = normal(8, 4 // groups, *kernel), normal(8) if seed % 2 else None
    assert_node_matches("Conv", normal(2, 4, *extents), filters, bias, group=groups, **attributes)


@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose_matches_onnx_runtime(seed):
    rng, extents, kernel, attributes = make_random_window(seed)
    groups, strides = int(rng.choice([1, 2, 4])), np.array(attributes["strides"])
    if seed % 7 == 0 and attributes.pop("pads", None):
        attributes["output_shape"] = ((np.array(extents) - 1) * strides + 1).tolist()
    else:
        attributes["output_padding"] = rng.integers(0, strides).tolist()
    x, filters = normal(2, 4, *extents), normal(4, 3, *kernel)
    assert_node_matches("ConvTranspose", x, filters, normal(3 * groups), group=groups, **attributes)


def test_conv_transpose_with_many_phases_matches_onnx_runtime():
    attributes = {"strides": [4, 3], "pads": [5, 0, 2, 1], "output_padding": [1, 2]}
    assert_node_matches("ConvTranspose", IMAGE, normal(4, 3, 8, 3), **attributes)


def test_conv_transpose_uses_each_tap_in_one_phase():
    model = make_single_node_model(
        "ConvTranspose", IMAGE, normal(4, 3, 4, 4), strides=[2, 2], pads=[1] * 4
    )
    convolutions = [op for op in import_model(model, {}).walk() if isinstance(op, ConvOp)]
    shapes = [(spec_of(op.operands[1]).shape, op.spec.shape) for op in convolutions]
    assert shapes == [((3, 4, 2, 2), (2, 3, 5, 6))] * 4


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("seed", range(30))
def test_pooling_matches_onnx_runtime(op_type, seed):
    rng, extents, kernel, attributes = make_random_window(seed)
    if "pads" in attributes:
        attributes["ceil_mode"] = int(rng.integers(2))
    attributes |= {
        "MaxPool": {"outputs": 2, "storage_order": int(rng.integers(2))},
        "AveragePool": {"count_include_pad": int(rng.integers(2))},
        "LpPool": {"p": int(rng.integers(1, 4))},
    }[op_type]
    if attributes.get("ceil_mode") and attributes.get("count_include_pad"):
        del attributes["dilations"]  # The importer rejects this combination as ambiguous.
    # Rounding makes ties, which MaxPool's indices must break in the same way.
    assert_node_matches(op_type, normal(2, 3, *extents).round(), kernel_shape=kernel, **attributes)
