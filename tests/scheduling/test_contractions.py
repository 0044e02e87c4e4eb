"""The variants of matmul, convolution and attention that have dedicated schedules."""

import itertools

import numpy as np
import pytest
from schedules import check_natively, list_module_kernels

import treadle
from treadle.dialects import graph
from treadle.dialects.index import evaluate, var
from treadle.dialects.interpreter import interpret
from treadle.dialects.loop import ReduceOp, StageOp
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import BFLOAT16, FLOAT16, FLOAT32, INT64, Spec, get_dtype
from treadle.options import Options
from treadle.passes.plan_memory import PlanMemoryPass, compute_arena_bytes
from treadle.pipeline import lower

TARGETS = ("x86-64-v3", "x86-64-v4")
N, P = var("N"), var("P")


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, FLOAT32) for shape in shapes]


def build_module(build, *shapes):
    b = graph.ProgramBuilder()
    outputs = build(b, *[b.input(f"x{n}", Spec(FLOAT32, shape)) for n, shape in enumerate(shapes)])
    return b.finish([(f"y{n}", y) for n, y in enumerate(outputs)])


def schedule_module(module, target="x86-64-v3"):
    lower(module, Options(target=target), "loop")
    return module


def conv(b, x, filters, stride=1, groups=1):
    padded = b.pad(x, [0, 0, 1, 1], [0, 0, 1, 1])
    weights = b.constant(filters, FLOAT32)
    return b.emit(
        graph.ConvOp, padded, weights, strides=(stride,) * 2, dilations=(1, 1), groups=groups
    )


@pytest.mark.parametrize("target", TARGETS)
def test_grouped_depthwise_and_ragged_convolutions_match_oracle(target):
    def build(b, x):
        grouped, depthwise, narrow = normal((36, 3, 3, 3), (12, 1, 5, 5), (13, 12, 3, 3))
        return [
            conv(b, x, grouped, groups=4),
            conv(b, x, depthwise, groups=12),
            conv(b, x, depthwise[..., :3, :3], stride=2, groups=12),
            conv(b, x, narrow, stride=2),
        ]

    shape = (1, 12, 23, 57)
    check_natively(build_module(build, shape), [normal(shape)], target=target)


@pytest.mark.parametrize(("channels", "side"), [(64, 18), (128, 10)])
def test_winograd_error_is_bounded(channels, side):
    x, filters = normal((1, channels, side, side + 1), (channels, channels, 3, 3))
    module = build_module(lambda b, x: [conv(b, x, filters)], x.shape)
    (exact,) = interpret(module, [x], widen=True)
    rewritten = module.clone()
    lower(rewritten, Options(), "graph")
    assert any(isinstance(op, graph.MatmulOp) for op in rewritten.walk())
    assert np.abs(treadle.compile(module)(x) - exact).max() <= 2e-5 * np.abs(exact).max()


@pytest.fixture(scope="module")
def convolutions():
    """Two layers with and without Winograd: a 3x3 convolution with an epilogue, then a 1x1."""
    filters, mixing, bias = normal((64, 64, 3, 3), (64, 64, 1, 1), (64, 1, 1))

    def build(b, x):
        y = b.apply("add", conv(b, x, filters / 24), b.constant(bias))
        y = b.apply("mul", y, b.emit(graph.SigmoidOp, y))
        attributes = {"strides": (1, 1), "dilations": (1, 1), "groups": 1}
        return [b.emit(graph.ConvOp, y, b.constant(mixing / 8), **attributes)]

    module = build_module(build, (N, 64, 22, 23))
    return treadle.compile(module), treadle.compile(module, disable="winograd")


def test_winograd_runs_on_ordinary_data_of_any_scale(convolutions):
    guarded, direct = convolutions
    for scale in (1e-6, 1, 1e6):
        x = normal((2, 64, 22, 23))[0] * scale
        actual, expected = guarded(x), direct(x)
        assert not np.array_equal(actual, expected)
        assert np.abs(actual - expected).max() <= 2e-5 * np.abs(expected).max()


@pytest.mark.parametrize("outlier", [30, 1e3, -1e8, 1e20, 1e37, np.inf, np.nan])
@pytest.mark.parametrize(
    ("channels", "rows", "columns"),
    [(5, (9, 10), (7, 8)), (slice(None), (21, 22), (22, 23)), (slice(None), (0, 22), (6, 23))],
)
def test_winograd_confines_outlier_to_its_window(convolutions, outlier, channels, rows, columns):
    guarded, _ = convolutions
    (x,) = normal((2, 64, 22, 23))
    expected = guarded(x)
    x[1, channels, slice(*rows), slice(*columns)] = outlier
    is_outside = np.ones(expected.shape, bool)
    is_outside[1, :, max(rows[0] - 1, 0) : rows[1] + 1, columns[0] - 1 : columns[1] + 1] = False
    np.testing.assert_allclose(guarded(x)[is_outside], expected[is_outside], rtol=0, atol=1e-4)


def test_winograd_keeps_a_window_of_zeros_exact(convolutions):
    guarded, direct = convolutions
    (x,) = normal((1, 64, 22, 23))
    x[..., 5:8, 9:12] = 0
    np.testing.assert_array_equal(guarded(x)[..., 6, 10], direct(x)[..., 6, 10])


@pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT16])
def test_16_bit_weights_support_any_row_count(dtype):
    weights = normal((203, 190))[0].astype(dtype).astype(FLOAT32)
    module = build_module(lambda b, x: [b.matmul(x, b.constant(weights.T, FLOAT32))], (N, 190))
    constants = [
        op for op in schedule_module(module.clone()).walk() if isinstance(op, graph.ConstantOp)
    ]
    assert [get_dtype(op.result) for op in constants] == [dtype]
    check_natively(module, [normal((rows, 190)) for rows in (0, 1, 3, 4, 11, 12, 29)])


def attention(mask):
    def build(b, q, k, v):
        scores = b.apply("mul", b.matmul(q, b.transpose(k, (0, 2, 1))), 0.25)
        return [b.matmul(b.emit(graph.SoftmaxOp, mask(b, scores), axes=(2,)), v)]

    return build


def mask_by_index(b, scores):
    _, queries, keys = scores.owner.spec.shape
    last = b.apply("add", b.reshape(b.iota(queries), (queries, 1)), b.size(keys - queries, INT64))
    return b.apply("select", b.apply("le", b.iota(keys), last), scores, -np.inf)


def mask_by_constant(b, scores):
    return b.apply("add", scores, b.constant(np.triu(np.full((300, 300), -np.inf), 5), FLOAT32))


@pytest.mark.parametrize(
    ("mask", "queries", "keys", "sizes"),
    [
        (mask_by_constant, 300, 300, [(300, 300)]),
        (mask_by_index, 200, 333, [(200, 333)]),
        (mask_by_index, N, P, [(1, 1), (1, 200), (70, 70), (150, 333)]),
    ],
)
def test_causal_attention_skips_masked_scores(mask, queries, keys, sizes):
    module = build_module(attention(mask), (2, queries, 16), *[(2, keys, 16)] * 2)
    reductions = [op for op in schedule_module(module.clone()).walk() if isinstance(op, ReduceOp)]
    assert sum(bool(op.until) for op in reductions) == 3
    check_natively(module, [normal((2, n, 16), (2, m, 16), (2, m, 16)) for n, m in sizes])


@pytest.mark.parametrize("mask", [mask_by_constant, mask_by_index])
def test_causal_attention_preserves_nans(mask):
    module = build_module(attention(mask), *[(2, 300, 16)] * 3)
    compiled = treadle.compile(module)
    cases = [{2: np.nan}, {2: np.inf}, {1: np.nan}, {1: -np.inf}, {0: 1e20, 1: 1e20}, {}]
    for outliers, key in itertools.product(cases, (70, 299)):
        inputs = normal(*[(2, 300, 16)] * 3)
        for operand, outlier in outliers.items():
            inputs[operand][1, key if operand else 3, 5] = outlier
        (expected,) = interpret(module, inputs)
        np.testing.assert_allclose(compiled(*inputs), expected, atol=1e-5, err_msg=str(outliers))


def test_guarded_attention_layers_share_their_kernels():
    def count_kernels(layer_count):
        def build(b, q, k, v):
            for _ in range(layer_count):
                (v,) = attention(mask_by_constant)(b, q, v, v)
            return [v]

        return len(list_module_kernels(schedule_module(build_module(build, *[(2, 300, 16)] * 3))))

    assert count_kernels(3) == count_kernels(5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("mask", [mask_by_index, lambda b, scores: scores])
@pytest.mark.parametrize(("heads", "length"), [(4, 8192), (12, 2048), (3, N)])
def test_attention_does_not_materialize_all_scores(target, mask, heads, length):
    module = schedule_module(build_module(attention(mask), *[(heads, length, 64)] * 3), target)
    PlanMemoryPass().apply(None, module)
    operand_bytes = heads * length * 64 * 4
    assert (
        evaluate(compute_arena_bytes(get_entry_function(module)) - 3 * operand_bytes, {"N": 8192})
        < 0
    )
    tiles = [
        op.tile_sizes for op in list_module_kernels(module)[-1].walk() if isinstance(op, StageOp)
    ]
    assert tiles[-1]["i1"] <= 128


def test_only_large_result_uses_nontemporal_stores():
    rows = np.arange(5_000_000, dtype=FLOAT32).reshape(-1, 1000)
    module = build_module(lambda b, x: [b.apply("add", x, 1), b.reduce("max", x, [1])], rows.shape)
    stages = [op for op in schedule_module(module.clone()).walk() if isinstance(op, StageOp)]
    assert [len(op.names) for op in stages if op.stream] == [2]
    shifted, largest = treadle.compile(module, target="x86-64-v3")(rows)
    np.testing.assert_array_equal(shifted, rows + 1)
    np.testing.assert_array_equal(largest, rows[:, -1])


@pytest.mark.parametrize("overwrites", [{}, {0: 0}])
def test_overwritten_input_uses_no_nontemporal_stores(overwrites):
    b, spec = graph.ProgramBuilder(), Spec(FLOAT32, (5000, 1024))
    _, source = b.input("room", spec), b.input("source", spec)
    module = b.finish([("sum", b.apply("add", source, 1))], overwrites=overwrites)
    lower(module, Options(target="x86-64-v3"), "nests")
    assert any("stream" in op.properties for op in module.walk()) == (not overwrites)
