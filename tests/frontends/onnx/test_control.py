"""If, Loop and Scan, compiled and compared with ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import normal
from onnx_text import check_calls_and_count_compiles, parse_onnx_graph

import treadle
from treadle.frontends.onnx import import_model


def import_op_names(model):
    return {op.name for op in import_model(model, {}).walk()}


def make_if_model(condition, else_expression):
    return parse_onnx_graph(f"""
    g (float[n] x, bool flag) => (float[?] y) <float zero = {{0}}, int64 three = {{3}}> {{
      total = ReduceSum<keepdims = 0>(x)
      positive = Greater(total, zero)
      size = Size(x)
      long = Greater(size, three)
      y = If({condition}) <
        then_branch = a () => (float[?] u) <float two = {{2}}> {{ u = Mul(x, two) }},
        else_branch = b () => (float[?] v) {{ v = {else_expression} }}>
    }}""")


def test_data_dependent_if_compiles_once():
    model = make_if_model("positive", "Neg(x)")
    calls = [(sign * abs(normal(n)), np.array(True)) for n in (2, 19) for sign in (1, -1)]
    assert "graph.if" in import_op_names(model)
    assert check_calls_and_count_compiles(model, *calls) == 1


@pytest.mark.parametrize("condition", ["long", "flag"])
def test_branches_of_different_shapes_are_inlined(condition):
    calls = [(normal(n), np.array(n > 3)) for n in (5, 2, 9)]
    model = make_if_model(condition, "Concat<axis = 0>(x, x)")
    assert check_calls_and_count_compiles(model, *calls) == 2


def test_unsupported_node_in_branch_is_named():
    with pytest.raises(treadle.UnsupportedError, match=r"node 0 \(Nothing\) in node 4 \(If\): "):
        treadle.compile(make_if_model("positive", "Nothing(x)"))


def test_loop_with_symbolic_trip_count_compiles_once():
    model = parse_onnx_graph("""
    g (float[n, 3] x, float[3] start) => (float[3] last, float[?, 3] all) <int64 zero = {0}> {
      shape = Shape(x)
      trips = Gather(shape, zero)
      last, all = Loop(trips, , start) <body = b (int64 i, bool go, float[3] sum)
          => (bool on, float[3] next, float[3] seen) {
        on = Identity(go)
        row = Gather(x, i)
        next = Add(sum, row)
        seen = Neg(next)
      }>
    }""")
    assert "graph.for" in import_op_names(model)
    assert (
        check_calls_and_count_compiles(model, *[(normal(n, 3), normal(3)) for n in (4, 1, 9)]) == 1
    )


def test_loop_with_data_dependent_exit_compiles_once():
    model = parse_onnx_graph("""
    g (float x) => (float last, float[?] all) <int64 most = {6}, float limit = {100}> {
      small = Less(x, limit)
      last, all = Loop(most, small, x) <body = b (int64 i, bool go, float now)
          => (bool on, float next, float seen) {
        next = Mul(now, now)
        on = Less(next, limit)
        seen = Identity(now)
      }>
    }""")
    calls = [(np.array(x, np.float32),) for x in (2, 1, 50, 200)]
    assert check_calls_and_count_compiles(model, *calls) == 1


def test_trip_count_input_is_specialized_only_if_shapes_vary():
    def make_loop_model(step):
        return parse_onnx_graph(f"""
        g (int64 trips, float[n] x) => (float[?] y) {{
          y = Loop(trips, , x) <body = b (int64 i, bool go, float[?] now)
              => (bool on, float[?] next) {{ on = Identity(go)  next = {step} }}>
        }}""")

    calls = [(np.array(trips), normal(n)) for trips, n in [(3, 2), (0, 2), (3, 5)]]
    assert check_calls_and_count_compiles(make_loop_model("Add(now, x)"), *calls) == 1
    assert check_calls_and_count_compiles(make_loop_model("Concat<axis = 0>(now, x)"), *calls) == 2


def test_scan_supports_axes_and_reverse_directions():
    model = parse_onnx_graph("""
    g (float[2] start, float[2, n] a, float[m, 2] b) => (float[2] last, float[2, ?] all) {
      last, all = Scan(start, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
          scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
          body = step (float[2] state, float[2] u, float[2] v) => (float[2] next, float[2] seen) {
        scaled = Mul(state, u)
        next = Add(scaled, v)
        seen = Identity(next)
      }>
    }""")
    calls = [(normal(2), normal(2, n), normal(n, 2, seed=1)) for n in (5, 1, 12)]
    assert check_calls_and_count_compiles(model, *calls) == 1
