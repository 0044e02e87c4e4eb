"""Idioms of real exporters, each reduced to a few nodes."""

import numpy as np
import pytest
from onnx_models import (
    assert_same,
    interpret_onnx_model,
    make_single_node_model,
    normal,
    run_in_onnx_runtime,
)
from onnx_text import check_calls_and_count_compiles, parse_onnx_graph

import treadle
from treadle import limits, pipeline
from treadle.dialects.interpreter import interpret
from treadle.dialects.program import get_entry_function
from treadle.frontends.onnx import import_model
from treadle.frontends.onnx.ops.stretching import CORNER_ALIGNED_TRANSFORMS


def assert_interpreted_matches(model, *arrays):
    assert_same(interpret_onnx_model(model, *arrays), run_in_onnx_runtime(model, *arrays))


@pytest.mark.parametrize("threshold", [-9, 1.5, 9])
def test_top_k_of_thresholded_values_matches_onnx_runtime(threshold):
    model = parse_onnx_graph("""g (float[n] x, float least) => (top, places, first)
      <int64[1] zero = {0}, int64[1] five = {5}> {
      passes = Greater(x, least)  kept = Compress(x, passes)  found = Shape(kept)
      both = Concat<axis = 0>(five, found)  k = ReduceMin(both)
      top, places = TopK(kept, k)  first = Slice(kept, zero, five) }""")
    arrays = normal(40), np.array(threshold, np.float32)
    assert_interpreted_matches(model, *arrays)
    assert_same(interpret(import_model(model, {}), arrays), run_in_onnx_runtime(model, *arrays))


def test_loop_appends_to_sequence():
    model = parse_onnx_graph("""g (float[t, 3] x, float[3] start) => (y, last)
      <int64 zero = {0}, bool go = {1}> {
      shape = Shape(x)  steps = Gather(shape, zero)  none = SequenceEmpty()
      last, all = Loop(steps, go, start, none)
        <body = b (int64 i, bool c, float[3] h, seq(float[3]) l)
        => (bool d, float[3] next, seq(float[3]) same) {
        d = Identity(c)  row = Gather(x, i)  next = Add(h, row)
        longer = SequenceInsert(l, next)  same = Identity(longer) }>
      y = ConcatFromSequence<axis = 0, new_axis = 1>(all) }""")
    program = treadle.compile(model)
    arrays = normal(4, 3), normal(3)
    assert_same(program(*arrays), run_in_onnx_runtime(model, *arrays))


def test_stft_accepts_signal_without_component_axis():
    x = normal(2, 40)
    assert_interpreted_matches(make_single_node_model("STFT", x, np.int64(4), normal(8)), x)


def test_float16_softmax_is_rounded_once():
    x = (normal(50, 64) * 3).astype(np.float16)
    exact = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(-1, keepdims=True)
    result = treadle.compile(make_single_node_model("Softmax", x))(x)
    assert (abs(result - exact) / np.spacing(result)).max() < 0.51


def test_unsupported_operator_in_size_dependent_branch_fails_only_if_reachable():
    model = parse_onnx_graph("""g (float[n] x) => (y) <int64 one = {1}> {
      count = Size(x)  single = Equal(count, one)
      y = If(single) <then_branch = a () => (u) { t = Neg(x)  u = RandomNormalLike(t) },
                      else_branch = b () => (v) { v = Neg(x) }> }""")
    with pytest.raises(treadle.UnsupportedError, match=r"node 1 \(RandomNormalLike\) in node 2"):
        import_model(model, {})
    assert_same(interpret_onnx_model(model, normal(3)), [-normal(3)])


def test_unsupported_operator_in_loop_is_reported_before_value_specialization():
    model = parse_onnx_graph("""
      g (float[4] x, int64[2] shape, bool c) => (y) { r = Reshape(x, shape)
      y = Loop(, c, r) <body = b (i, going, a) => (going, u) { u = RandomNormalLike(a) }> }""")
    with pytest.raises(treadle.UnsupportedError, match=r"\(RandomNormalLike\) in node 1 \(Loop\)"):
        import_model(model, {})


def make_symbolic_image_model(op_type, *constants, **attributes):
    model = make_single_node_model(op_type, normal(1, 2, 3, 3), *constants, **attributes)
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True):
        dim.dim_param = name
    return model


@pytest.mark.parametrize(
    "transform", ["asymmetric", "half_pixel", "half_pixel_symmetric", *CORNER_ALIGNED_TRANSFORMS]
)
@pytest.mark.parametrize("mode", ["linear", "floor", "ceil", "round_prefer_floor"])
@pytest.mark.parametrize("target", [[np.float32([1, 1, 0.5, 1.25])], [None, [1, 2, 8, 1]]])
def test_resize_of_symbolic_sizes_matches_static_sizes(transform, mode, target):
    attributes = {"mode": mode} if mode == "linear" else {"nearest_mode": mode}
    attributes["coordinate_transformation_mode"] = transform
    model = make_symbolic_image_model("Resize", None, *target, **attributes)
    module = import_model(model, {})
    for x in normal(1, 2, 4, 5), normal(1, 2, 13, 8):
        assert_same(interpret(module, [x]), interpret_onnx_model(model, x))


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pad_of_symbolic_sizes_matches_onnx_runtime(mode):
    model = make_symbolic_image_model("Pad", [0, 1, 2, 0, 0, 0, 3, 1], mode=mode)
    module = import_model(model, {})
    for x in normal(1, 2, 4, 2), normal(1, 2, 9, 8):
        assert_same(interpret(module, [x]), run_in_onnx_runtime(model, x))


def test_skip_connection_with_symbolic_sizes_compiles_once():
    model = parse_onnx_graph("""
      g (float[1, 1, h, w] x) => (y) <int64[8] pads = {0, 0, 1, 2, 0, 0, 2, 1}> {
      padded = Pad<mode = "reflect">(x, pads)
      small = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(padded)
      sizes = Shape(x)  back = Resize<mode = "linear">(small, , , sizes)  y = Add(back, x) }""")
    assert check_calls_and_count_compiles(model, [normal(1, 1, 7, 20)], [normal(1, 1, 12, 3)]) == 1


def test_size_expression_after_pooling_chain_is_simplified():
    pools = [f"x{n + 1} = MaxPool<kernel_shape = [3], strides = [2]>(x{n})" for n in range(7)]
    model = parse_onnx_graph(f"g (float[1, 1, t] x0) => (x7) {{ {' '.join(pools)} }}")
    module = import_model(model, {})
    (result,) = get_entry_function(module).function_type.outputs
    assert str(result).count("max") == 1
    for x in normal(1, 1, 255), normal(1, 1, 700):
        assert_same(interpret(module, [x]), run_in_onnx_runtime(model, x))


def test_sizes_are_specialized_if_expressions_exceed_length_limit(monkeypatch):
    def compile_module(module, *arguments):
        if "?" in str(get_entry_function(module).function_type):
            limits.INDEX_LENGTH.check(2**20)
        return unpatched(module, *arguments)

    unpatched = pipeline.compile_module
    monkeypatch.setattr(pipeline, "compile_module", compile_module)
    program, x = (
        treadle.compile(parse_onnx_graph("outgrown (float[n] x) => (y) { y = Neg(x) }")),
        normal(3),
    )
    assert_same([program(x)], [-x])


def test_pad_restores_symbolic_size_after_pooling():
    model = parse_onnx_graph("""g (float[1, 1, t] x) => (y) <int64[3] zeros = {0, 0, 0}> {
      small = MaxPool<kernel_shape = [2], strides = [2]>(x)  both = Concat<axis = 2>(small, small)
      wanted = Shape(x)  got = Shape(both)  lacking = Sub(wanted, got)
      pads = Concat<axis = 0>(zeros, lacking)  padded = Pad(both, pads)  y = Add(padded, x) }""")
    module = import_model(model, {})
    for x in normal(1, 1, 6), normal(1, 1, 9):
        assert_same(interpret(module, [x]), run_in_onnx_runtime(model, x))


def test_non_max_suppression_accepts_symbolic_box_count():
    model = parse_onnx_graph("""g (float[1, 4, h, w] x) => (y)
      <int64[3] rows = {1, 4, -1}, int64[1] axes = {1}, int64 most = {5}, float overlap = {0.3}> {
      cells = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  flat = Reshape(cells, rows)
      boxes = Transpose<perm = [0, 2, 1]>(flat)  scores = ReduceSum(flat, axes)
      y = NonMaxSuppression(boxes, scores, most, overlap) }""")
    x = normal(1, 4, 6, 9)
    assert_same(interpret(import_model(model, {}), [x]), run_in_onnx_runtime(model, x))
