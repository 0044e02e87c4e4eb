"""A symbolic model compiles once, and is specialized only on the sizes or values that need it."""

import numpy as np
import pytest
from onnx_models import assert_same, normal, run_in_onnx_runtime
from onnx_text import check_calls_and_count_compiles, parse_onnx_graph, spy_on_compiles

import treadle
from treadle.builds.conditions import decode_constraint, encode_constraint
from treadle.dialects.graph import GraphOp
from treadle.dialects.index import evaluate, maximum, minimum, var
from treadle.dialects.interpreter import interpret
from treadle.dialects.printing import format_ir
from treadle.frontends.mlir import parse_text
from treadle.frontends.onnx import import_model
from treadle.options import Options
from treadle.passes.specialize import get_size_constraints

TABLE = """
g (float[batch, length] x) => (float[?, ?] y)
<float[1, 6] table = {1, 2, 3, 4, 5, 6}, int64[1] zero = {0}, int64[1] one = {1}> {
  length = Shape<start = 1>(x)
  used = Slice(table, zero, length, one)
  y = Add(x, used)
}"""


def test_shape_arithmetic_folds_into_dimensions():
    model = parse_onnx_graph("""
    g (float[a, b, 12] x) => (float[?, ?, ?, ?] y)
    <int64[1] first = {0}, int64[1] last = {-1}, int64[1] four = {4}, int64[1] one = {1}> {
      shape = Shape(x)
      rows = Slice(shape, first, last)
      narrow = Cast<to = 6>(rows)
      wide = Cast<to = 7>(narrow)
      unknown = Equal(wide, last)
      chosen = Where(unknown, one, wide)
      width = Gather(shape, last)
      heads = Div(width, four)
      least = Min(heads, four)
      wanted = Concat<axis = 0>(chosen, least, last)
      y = Reshape(x, wanted)
    }""")
    module = import_model(model, {})
    (op,) = (op for op in module.walk() if isinstance(op, GraphOp))
    assert (op.name, op.spec.shape) == ("graph.reshape", (var("a"), var("b"), 3, 4))
    assert get_size_constraints(module, Options()) == ()


def test_sizes_used_as_data_stay_symbolic():
    model = parse_onnx_graph("""
    g (float[batch, length] x) => (float[?, ?, ?] y, int64[2] shape, float[?] ramp, bool[2] unit)
    <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] axis = {1},
     float start = {0}, float step = {2}> {
      shape = Shape(x)
      length = Gather(shape, one)
      places = Range(zero, length, one)
      column = Unsqueeze(places, axis)
      causal = LessOrEqual(places, column)
      lengths = Unsqueeze(length, front)
      cube = Concat<axis = 0>(shape, lengths)
      blank = ConstantOfShape(cube)
      rows = Unsqueeze(x, axis)
      spread = Expand(rows, cube)
      y = Where(causal, spread, blank)
      end = Cast<to = 1>(length)
      ramp = Range(start, end, step)
      unit = Equal(shape, one)
    }""")
    calls = [(normal(*shape),) for shape in [(2, 5), (1, 1), (3, 0), (1, 33)]]
    assert check_calls_and_count_compiles(model, *calls) == 1


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_of_symbolic_axis_needs_no_specialization(step):
    ends = [0, 2, -1, -3, 2**31 - 1, 2**63 - 1, -(2**63)]
    for start, end in ((start, end) for start in ends for end in ends):
        model = parse_onnx_graph(f"""
        g (float[n] x) => (float[?] y) <int64[1] i = {{{start}}}, int64[1] j = {{{end}}},
        int64[1] axis = {{0}}, int64[1] step = {{{step}}}> {{ y = Slice(x, i, j, axis, step) }}""")
        module = import_model(model, {})
        module.verify()
        for n in range(6):
            assert all(evaluate(c, {"n": n}) >= 0 for c in get_size_constraints(module, Options()))
            # Unlike in Python, a start before the axis means its first element in either direction.
            expected = normal(n)[max(start, -n) : end : step]
            assert_same(interpret(module, [normal(n)]), [expected])


def test_table_slice_accepts_lengths_up_to_table_size():
    calls = [(normal(2, length),) for length in (6, 1, 0, 4)]
    assert check_calls_and_count_compiles(parse_onnx_graph(TABLE), *calls) == 1
    with spy_on_compiles() as counter, pytest.raises(treadle.ShapeError) as caught:
        treadle.compile(parse_onnx_graph(TABLE))(normal(1, 7))
    assert counter.call_count == 0
    assert "shapes [1, 7] and [1, 6] do not broadcast" in str(caught.value)
    assert str(caught.value).endswith("given input 'x' of shape [1, 7]")


def test_printed_graph_preserves_shape_constraints():
    program = treadle.compile(parse_text(format_ir(import_model(parse_onnx_graph(TABLE), {}))))
    assert_same([program(normal(2, 3))], [normal(2, 3) + np.float32([1, 2, 3])])
    with pytest.raises(treadle.ShapeError, match=r"input 'x' of shape \[2, 7\]: .* requires"):
        program(normal(2, 7))


def test_constraints_round_trip_exactly():
    a, b = var("a"), var("b")
    for constraint in 0, -3, a, minimum(a * b // 4, 7) - maximum(a % b, b - 2) * a + 1:
        assert decode_constraint(encode_constraint(constraint)) == constraint


def test_distinct_and_unnamed_dimensions_unify_or_broadcast():
    model = parse_onnx_graph("""
    g (float[rows, ?] a, float[?, i0] b, float[min, 3] c) => (float[?, ?] y) {
      sum = Add(a, b)
      y = MatMul(sum, c)
    }""")

    def make_inputs(rows, other_rows, depth):
        return normal(rows, depth), normal(other_rows, depth, seed=1), normal(depth, 3)

    assert (
        check_calls_and_count_compiles(
            model, make_inputs(2, 2, 4), make_inputs(1, 1, 1), make_inputs(5, 5, 9)
        )
        == 1
    )
    assert (
        check_calls_and_count_compiles(
            model, make_inputs(2, 1, 4), make_inputs(7, 1, 3), make_inputs(3, 3, 3)
        )
        == 1
    )
    with pytest.raises(treadle.ShapeError, match=r"input 'a' of shape \[2, 4\], input 'b' of"):
        treadle.compile(model)(*make_inputs(2, 3, 4))


def test_divisibility_constraint_is_checked():
    model = parse_onnx_graph("""
    g (float[1, 1, n] x) => (float[?, ?] pairs, float[1, 1, ?] y)
    <int64[2] paired = {-1, 2}, int64[3] twice = {1, 1, 2}> {
      pairs = Reshape(x, paired)
      peaks = MaxPool<kernel_shape = [2], strides = [2]>(x)
      repeated = Tile(peaks, twice)
      y = Sub(x, repeated)
    }""")
    assert check_calls_and_count_compiles(model, *[(normal(1, 1, n),) for n in (2, 8, 38)]) == 1
    with pytest.raises(treadle.ShapeError, match=r"cannot reshape float32\[1, 1, 7\]"):
        treadle.compile(model)(normal(1, 1, 7))


def test_space_to_depth_and_top_k_need_no_specialization():
    model = parse_onnx_graph("""
    g (float[1, 1, h, w] x) => (float[?, ?, ?, ?] y, int64[?, ?, ?, ?] at) <int64[1] k = {2}> {
      patches = SpaceToDepth<blocksize = 2>(x)
      y, at = TopK(patches, k)
    }""")
    assert check_calls_and_count_compiles(model, (normal(1, 1, 2, 4),), (normal(1, 1, 6, 22),)) == 1
    for shape in (3, 4), (2, 2):
        with pytest.raises(treadle.ShapeError, match="given input 'x'"):
            treadle.compile(model)(normal(1, 1, *shape))


def test_size_constrained_to_one_compiles_once():
    model = parse_onnx_graph("""
    g (float[n] x) => (float[2] y, float[3] z) <float[2] a = {1, 2}, float[3] b = {3, 4, 5}> {
      y = Add(x, a)
      z = Add(x, b)
    }""")
    assert check_calls_and_count_compiles(model, (normal(1),)) == 1


def test_zero_in_computed_shape_copies_input_dimension():
    model = parse_onnx_graph("""
    g (float[3, 2] x, float[n] like) => (float[?, ?] y) <int64[1] rest = {-1}> {
      rows = Shape(like)
      wanted = Concat<axis = 0>(rows, rest)
      y = Reshape(x, wanted)
    }""")
    check_calls_and_count_compiles(model, *[(normal(3, 2), normal(n)) for n in (2, 0, 6)])


def test_squeeze_without_axes_specializes_on_unit_dimensions():
    model = parse_onnx_graph("g (float[n, m] x) => (y) { y = Squeeze(x) }")
    calls = [(normal(*shape),) for shape in [(2, 3), (1, 3), (1, 4), (5, 2)]]
    assert check_calls_and_count_compiles(model, *calls) == 2


def test_only_required_sizes_are_specialized():
    model = parse_onnx_graph("""
    g (float[batch, n] x) => (float[?, ?] y) <float[2] scales = {1, 1.7}> {
      y = Resize(x, , scales)
    }""")
    calls = [(normal(*shape),) for shape in [(2, 3), (5, 3), (2, 4), (1, 3)]]
    assert check_calls_and_count_compiles(model, *calls) == 2


def test_shape_determining_value_is_specialized():
    model = parse_onnx_graph("""
    g (float[batch, 6] x, int64[2] split) => (float[?, ?, ?] y) <int64[1] copy = {0}> {
      wanted = Concat<axis = 0>(copy, split)
      y = Reshape(x, wanted)
    }""")
    with spy_on_compiles() as counter:
        program, split = treadle.compile(model), np.zeros(2, np.int64)
        for batch, split[:] in (2, (2, 3)), (4, (2, 3)), (4, (6, 1)), (1, (2, 3)):
            x = normal(batch, 6)
            assert_same([program(x, split)], run_in_onnx_runtime(model, x, split))
    assert counter.call_count == 2
    with pytest.raises(treadle.ShapeError, match="differ in size"):
        program(normal(2, 6), np.array([5, 1]))


def test_large_input_is_never_specialized():
    model = parse_onnx_graph("""
    g (int64[batch, length] mask) => (float[?] y) <int64[1] axis = {1}> {
      total = ReduceSum(mask)
      shape = Squeeze(total, axis)
      y = ConstantOfShape(shape)
    }""")
    with pytest.raises(treadle.UnsupportedError, match="values of 'mask', which is too large"):
        treadle.compile(model)


def test_symbolic_top_k_uses_partial_sort(capsys):
    model = parse_onnx_graph("""
      g (float[n] x) => (float[5] most, int64[5] i, float[5] least, int64[5] j)
        <int64[1] k = {5}> { most, i = TopK(x, k)  least, j = TopK<largest = 0>(x, k) }""")
    program = treadle.compile(model, print_after=["fuse-opaque"])
    sorts = [line for line in capsys.readouterr().err.splitlines() if "sort " in line]
    assert sorts
    assert all("keep = " in line for line in sorts)
    for x in (normal(n).round(1) for n in (5, 6, 17, 1000)):
        assert_same(program(x), run_in_onnx_runtime(model, x))
    with pytest.raises(treadle.ShapeError, match="TopK"):
        program(normal(4))
