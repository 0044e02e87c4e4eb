"""Compare `com.microsoft` operators, and models from ONNX Runtime's tools, with ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import (
    assert_same,
    draw_bytes,
    interpret_onnx_model,
    make_model,
    make_single_node_model,
    merge_model_cases,
    normal,
    run_compiled_model,
    run_in_onnx_runtime,
)
from onnx_optimizer import add_default_attributes, assert_matches_onnx_runtime, optimize_model
from onnxruntime import quantization

import treadle
from treadle.errors import UnsupportedError
from treadle.frontends.onnx.ops.microsoft import IN_ONNX_DOMAIN, OPERATORS

X, IMAGE, TABLES = (
    normal(2, 3, 32),
    draw_bytes(2, 3, 4, 6),
    [np.cos(normal(9, 8)), np.sin(normal(9, 8))],
)
KEYS, VALUES, PAST = normal(2, 3, 16), normal(2, 3, 16, seed=1), list(normal(2, 2, 1, 6, 16))
WEIGHTS, BYTES = normal(32, 96) / 4, draw_bytes(32, 96, dtype=np.int8) // 2
SCALE, ZERO = np.float32(0.0231), np.uint8(37)
QUANTIZATION, OTHER_QUANTIZATION = (SCALE, ZERO), (np.float32(0.0173), np.uint8(101))


def make_int32(*values):
    return np.array(values, np.int32)


def make_case(op_type, x, *constants, domain="com.microsoft", **attributes):
    return make_single_node_model(op_type, x, *constants, domain=domain, **attributes), x


def make_gqa_case(x, *operands, **attributes):
    heads = {"num_heads": 2, "kv_num_heads": 1}
    return make_case("GroupQueryAttention", x, *operands, outputs=3, **heads, **attributes)


def make_matmul_nbits_case(bits, *operands, **attributes):
    codes, scales = draw_bytes(5, 2, 2 * bits) * 3, normal(5, 2) / 2**bits
    sizes = {"K": 30, "N": 5, "bits": bits, "block_size": 16}
    return make_case("MatMulNBits", X[..., :30], codes, scales, *operands, **sizes, **attributes)


MASK = make_int32([1, 1, 0], [0, 1, 1])
STEP = X[:, :1], KEYS[:, :1], VALUES[:, :1]
EMBEDDINGS = normal(5, 8), normal(4, 8), normal(2, 8), normal(8), normal(8, seed=1)
CASES = [
    make_case("Attention", X, WEIGHTS, normal(96), num_heads=4),
    make_case("Attention", X, WEIGHTS, normal(96), MASK, None, normal(1, 2, 3, 3), num_heads=2),
    make_case("Attention", X, WEIGHTS, normal(96), make_int32(2, 3), num_heads=2,
              qkv_hidden_sizes=[16, 16, 64]),
    make_case("Attention", X, WEIGHTS, normal(96), make_int32(2, 3, 0, 1), num_heads=2, scale=0.1),
    make_case("Attention", X, WEIGHTS, normal(96), None, normal(2, 2, 2, 4, 16), outputs=2,
              num_heads=2, unidirectional=1),
    make_case("QAttention", draw_bytes(2, 3, 32), BYTES, normal(96), SCALE / 8, SCALE, MASK, ZERO,
              num_heads=2),
    make_case("MultiHeadAttention", X, normal(2, 5, 32), normal(2, 5, 8), normal(72), num_heads=2),
    make_case("MultiHeadAttention", X, *normal(2, 2, 2, 3, 16), None, MASK, num_heads=2,
              mask_filter_value=-2.0),
    make_case("MultiHeadAttention", X, X / 2, -X, None, None, normal(2, 2, 3, 7),
              *normal(2, 2, 2, 4, 16), outputs=3, num_heads=2, unidirectional=1),
    make_gqa_case(X, KEYS, VALUES, None, None, make_int32(2, 2), make_int32(3), softcap=2.0,
                  scale=0.5),
    make_gqa_case(normal(2, 3, 64), None, None, *PAST, make_int32(2, 2), make_int32(3), *TABLES,
                  do_rotary=1),
    make_gqa_case(*STEP, *PAST, make_int32(6, 3), make_int32(7), *TABLES, do_rotary=1,
                  rotary_interleaved=1),
    make_gqa_case(*STEP, *PAST, make_int32(4, 5), make_int32(6), local_window_size=2,
                  smooth_softmax=1),
    make_gqa_case(*STEP, *PAST, make_int32(6, 6), make_int32(7), *TABLES, np.array([[8], [2]]),
                  normal(2, 1, 1, 7), normal(2), do_rotary=1),
    make_gqa_case(X[:1], KEYS[:1], VALUES[:1], *(x[:1] for x in PAST), make_int32(8), make_int32(9),
                  *TABLES, do_rotary=1),
    make_gqa_case(X, KEYS, VALUES, None, None, make_int32(2, 2), make_int32(3), *TABLES,
                  np.array([[2, 0, 7], [1, 1, 1]]), do_rotary=1),
    make_gqa_case(X[:, :1], KEYS[:, :0], VALUES[:, :0], *PAST, make_int32(5, 3), make_int32(6)),
    make_gqa_case(X[:1], KEYS[:1, :0], VALUES[:1, :0], *(x[:1] for x in PAST), make_int32(4),
                  make_int32(5), *TABLES, do_rotary=1, local_window_size=2),
    make_case("RotaryEmbedding", X, np.array([4]), *TABLES),
    make_case("RotaryEmbedding", X, np.array([[4, 0, 1], [8, 2, 2]]), *TABLES, num_heads=1,
              rotary_embedding_dim=16),
    make_case("RotaryEmbedding", normal(2, 4, 3, 16), np.array([1]), *TABLES, interleaved=1),
    make_case("SkipLayerNormalization", X, X[:1], *normal(3, 32), outputs=["y", "", "", "sum"]),
    make_case("SkipLayerNormalization", X, X**2, normal(32), epsilon=0.1),
    make_case("SkipSimplifiedLayerNormalization", X, X**2, *normal(2, 32),
              outputs=["y", "", "", "sum"]),
    make_case("SimplifiedLayerNormalization", X, normal(3, 32), domain="", axis=1),
    make_case("LayerNormalization", X, *normal(2, 32), domain="", opset=12),
    make_case("EmbedLayerNormalization", MASK * 3, 1 - MASK, *EMBEDDINGS,
              make_int32([1, 1, 0], [1, 0, 0]), outputs=3),
    make_case("EmbedLayerNormalization", MASK, None, *EMBEDDINGS[:2], None, *EMBEDDINGS[3:], None,
              make_int32([3, 1, 0]), outputs=2),
    make_case("Gelu", X),
    make_case("BiasGelu", X, normal(32)),
    make_case("FastGelu", X, normal(32)),
    make_case("QuickGelu", X, alpha=1.0),
    make_case("FusedMatMul", X, KEYS, transA=1, alpha=0.5),
    make_case("FusedMatMul", X, normal(5, 3, 32), transBatchA=1, transBatchB=1, transB=1),
    make_case("FusedGemm", X[0], WEIGHTS, normal(96), activation="LeakyRelu", activation_alpha=0.3),
    make_case("FusedConv", normal(1, 2, 5, 5), normal(3, 2, 2, 2), normal(3), activation="Clip",
              activation_params=[0.0, 1.5]),
    make_matmul_nbits_case(2),
    make_matmul_nbits_case(4, draw_bytes(5), None, normal(5)),
    make_matmul_nbits_case(4, normal(5, 2)),
    make_matmul_nbits_case(8, draw_bytes(10)),
    make_case("GatherBlockQuantized", draw_bytes(5, 16), MASK, normal(5, 2), block_size=16),
    make_case("GatherBlockQuantized", draw_bytes(5, 32), MASK, normal(5, 2), draw_bytes(5, 2),
              bits=8, block_size=16),
    make_case("GatherBlockQuantized", draw_bytes(5, 16), make_int32(-6, -5, -1, 4, 5, 2**31 - 1),
              normal(5, 2), block_size=16),
    make_case("MatMulNBits", X, draw_bytes(0, 2, 8), normal(5, 2), K=32, N=5, block_size=16),
    make_case("MatMulNBits", X, draw_bytes(5, 2, 0), normal(0), None, None, normal(5), K=32, N=5,
              block_size=16),
    make_case("DynamicQuantizeMatMul", X, BYTES, abs(normal(96)) / 99, None, normal(96)),
    make_case("MatMulIntegerToFloat", draw_bytes(3, 32), BYTES, SCALE, SCALE, ZERO, np.int8(3),
              normal(96)),
    make_case("QGemm", draw_bytes(3, 32), *QUANTIZATION, BYTES.T, SCALE, np.int8(0),
              draw_bytes(96, dtype=np.int32), transB=1),
    make_case("QGemm", draw_bytes(32, 3), *QUANTIZATION, BYTES, SCALE, np.int8(1), None, SCALE * 9,
              ZERO, transA=1, alpha=0.5),
    make_case("QLinearAdd", IMAGE, *QUANTIZATION, draw_bytes(6), *OTHER_QUANTIZATION,
              *OTHER_QUANTIZATION),
    make_case("QLinearMul", IMAGE, *QUANTIZATION, draw_bytes(6), *OTHER_QUANTIZATION,
              *OTHER_QUANTIZATION),
    make_case("QLinearSigmoid", IMAGE, *QUANTIZATION, *OTHER_QUANTIZATION),
    make_case("QLinearLeakyRelu", IMAGE, *QUANTIZATION, *OTHER_QUANTIZATION, alpha=0.2),
    make_case("QLinearSoftmax", IMAGE, *QUANTIZATION, np.float32(1 / 256), np.uint8(0), axis=1,
              attributes={"opset": 13}),
    make_case("QLinearAveragePool", IMAGE, *QUANTIZATION, *OTHER_QUANTIZATION, kernel_shape=[2, 2],
              pads=[1, 0, 1, 0]),
    make_case("QLinearAveragePool", IMAGE, *QUANTIZATION, *OTHER_QUANTIZATION, kernel_shape=[3, 3],
              strides=[2, 2], ceil_mode=1, count_include_pad=1),
    make_case("QLinearGlobalAveragePool", IMAGE, *QUANTIZATION, *OTHER_QUANTIZATION,
              channels_last=1),
    make_case("QLinearConcat", SCALE, ZERO, IMAGE, *QUANTIZATION, IMAGE, *OTHER_QUANTIZATION,
              axis=1),
    make_case("QLinearWhere", IMAGE > 50, IMAGE, *QUANTIZATION, IMAGE, *OTHER_QUANTIZATION,
              *OTHER_QUANTIZATION),
    make_case("QuantizeLinear", X, SCALE / 99, np.int16(-3)),
    make_case("DequantizeLinear", draw_bytes(3, 4, dtype=np.uint16), normal(4),
              draw_bytes(4, dtype=np.uint16)),
]  # fmt: skip


def get_op_type(case):
    return case[0].graph.node[0].op_type


@pytest.mark.parametrize("case", CASES, ids=get_op_type)
def test_operator_matches_onnx_runtime(case):
    assert_matches_onnx_runtime(*case, rtol=1e-4)


def test_every_operator_has_a_case():
    assert set(map(get_op_type, CASES)) == {*OPERATORS, *IN_ONNX_DOMAIN}


@pytest.mark.parametrize("case", CASES, ids=get_op_type)
def test_explicit_schema_defaults_do_not_change_the_result(case):
    implicit, x = case
    assert_same(
        interpret_onnx_model(add_default_attributes(implicit), x),
        interpret_onnx_model(implicit, x),
        0,
        0,
    )


def test_optimizer_saves_schema_defaults():
    """The comparisons of optimized models rely on this."""
    optimized = optimize_model(make_gqa_case(*STEP, *PAST, make_int32(4, 5), make_int32(6))[0])
    (node,) = optimized.graph.node
    assert helper.get_node_attr_value(node, "smooth_softmax") == -1


def test_first_case_of_each_operator_matches_when_compiled():
    first_cases = {
        get_op_type(case): case for case in CASES[::-1] if case[0].opset_import[0].version > 12
    }
    combined_model, inputs = merge_model_cases(first_cases.values())
    assert_same(
        run_compiled_model(combined_model, *inputs),
        run_in_onnx_runtime(combined_model, *inputs),
        1e-4,
        1e-5,
    )


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            make_case("Attention", X, WEIGHTS, num_heads=2, do_rotary=1),
            "`do_rotary` is not supported",
        ),
        (
            make_case("Attention", X, WEIGHTS, *[None] * 4, make_int32(1), num_heads=2),
            "optional input 'c5'",
        ),
        (make_case("SkipLayerNormalization", X, X, normal(32), outputs=2), "optional output 'y1'"),
        (make_case("Gelu", X, novel=1), "the attribute `novel`"),
        (make_case("MoE", X), "this operator of the domain 'com.microsoft'"),
        (make_matmul_nbits_case(4, None, make_int32(*range(30))), "`g_idx` is not supported"),
    ],
)
def test_import_rejects_unsupported_features(case, message):
    with pytest.raises(UnsupportedError, match=message):
        interpret_onnx_model(*case)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_four_bit_weights_match_onnx_runtime(dtype):
    codes, zeros = (
        draw_bytes(3, 33).astype(dtype),
        draw_bytes(3, 3).astype(dtype),
    )
    nodes = [
        helper.make_node("DequantizeLinear", ["codes", "x", "zeros"], ["y"], block_size=16),
        helper.make_node(
            "GatherBlockQuantized",
            ["codes", "rows", "x"],
            ["z"],
            domain="com.microsoft",
            block_size=16,
        ),
    ]
    x, weights = normal(3, 3), {"codes": codes, "zeros": zeros, "rows": [2, 0]}
    model = make_model(nodes, {"x": x}, weights, ["y", "z"])
    assert_same(interpret_onnx_model(model, x), run_in_onnx_runtime(model, x))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_growing_kv_cache_compiles_once(dtype, monkeypatch):
    """The lengths come from the mask, as in the models that ONNX Runtime's model builder writes."""
    node, tables = (
        helper.make_node,
        {"cos": TABLES[0].astype(dtype), "sin": TABLES[1].astype(dtype)},
    )
    nodes = [
        node("ReduceSum", ["mask", "ones"], ["lengths"], keepdims=0),
        node("Sub", ["lengths", "one"], ["last64"]),
        node("Cast", ["last64"], ["last"], to=onnx.TensorProto.INT32),
        node("Shape", ["mask"], ["shape"]),
        node("Gather", ["shape", "one"], ["total64"]),
        node("Cast", ["total64"], ["total"], to=onnx.TensorProto.INT32),
        node(
            "GroupQueryAttention",
            ["x", "", "", "keys", "values", "last", "total", *tables],
            ["y", "all_keys", "all_values"],
            domain="com.microsoft",
            num_heads=2,
            kv_num_heads=1,
            do_rotary=1,
        ),
    ]
    cache = [np.zeros((1, 1, 0, 16), dtype)] * 2
    inputs = {
        "x": (cache[0], [1, "new", 64]),
        "mask": (np.array(1), [1, "total"]),
        **dict.fromkeys(["keys", "values"], (cache[0], [1, 1, "past", 16])),
    }
    layer = make_model(nodes, inputs, {"one": 1, "ones": [1], **tables}, nodes[-1].output)
    program, tolerance = treadle.compile(layer), 1e-5 if dtype == np.float32 else 4e-3
    for new in (3, 1, 1, 2):
        mask = np.ones((1, cache[0].shape[2] + new), np.int64)
        arrays = [normal(1, new, 64, seed=mask.size).astype(dtype), mask, *cache]
        _, *cache = results = program(*arrays)
        assert_same(results, run_in_onnx_runtime(layer, *arrays), tolerance, tolerance)
        monkeypatch.setattr("treadle.frontends.onnx.importer._ModelImporter", None)


class BatchReader(quantization.CalibrationDataReader):
    def __init__(self, *batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_network_matches_onnx_runtime(form, tmp_path):
    node, x = helper.make_node, normal(2, 4, 8, 8)
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["a"], pads=[1] * 4),
        node("Relu", ["a"], ["b"]),
        node("Add", ["b", "x"], ["c"]),
        node("Sigmoid", ["c"], ["d"]),
        node("Mul", ["c", "d"], ["e"]),
        node("MaxPool", ["e"], ["f"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Concat", ["f", "f"], ["g"], axis=1),
        node("GlobalAveragePool", ["g"], ["h"]),
        node("Flatten", ["h"], ["i"]),
        node("Gemm", ["i", "weights", "offset"], ["y"]),
    ]
    weights = {"filters": normal(4, 4, 3, 3) / 4, "bias": normal(4), "weights": normal(8, 5)}
    network = make_model(nodes, {"x": x}, {**weights, "offset": normal(5)})
    del network.opset_import[1:]
    path = tmp_path / "quantized.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(network, path, weight_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_static(
            network,
            path,
            BatchReader({"x": x}),
            quantization.QuantFormat[form],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    (expected,) = run_in_onnx_runtime(path, x)
    # A tie that rounds the other way moves a result by one of its 255 levels.
    assert_same(run_compiled_model(path, x), [expected], 0, np.ptp(expected) / 200)
    optimized = optimize_model(onnx.load(path))
    assert_same(interpret_onnx_model(optimized, x), [expected], 0, np.ptp(expected) / 200)
