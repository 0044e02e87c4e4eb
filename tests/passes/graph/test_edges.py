"""Edge cases that the sizes and values of generated programs do not reach."""

import itertools

import numpy as np
import pytest

import treadle
from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.graph import ConstantOp, ProgramBuilder
from treadle.dialects.interpreter import interpret
from treadle.dialects.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT64, Spec
from treadle.frontends.mlir import parse_text
from treadle.options import Options
from treadle.passes.graph.intervals import Interval, Intervals
from treadle.passes.graph.rules import collect_graph_ops
from treadle.pipeline import lower

EDGE_VALUES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.0,
    3.0,
    4.0,
    2.0**-24,
    2.0**-149,
    np.inf,
    -np.inf,
    np.nan,
]


def format_elements(array):
    """Return reprs of the elements, which distinguish signed zeros but not NaN payloads."""
    return [repr(number) for number in array.astype(np.float64).ravel().tolist()]


def assert_unchanged_by_passes(module, inputs):
    expected = interpret(module, inputs)
    lower(module, Options(), "graph")
    assert [*map(format_elements, interpret(module, inputs))] == [*map(format_elements, expected)]


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("function", ["add", "sub", "mul", "div"])
def test_float_identities_are_exact(function, dtype):
    b = ProgramBuilder()
    x = b.input("x", Spec(dtype, (len(EDGE_VALUES),)))
    results = [b.apply(function, *pair) for c in [*EDGE_VALUES, 2.0] for pair in ((x, c), (c, x))]
    module = b.finish([(f"y{i}", y) for i, y in enumerate(results)])
    assert_unchanged_by_passes(module, [np.array(EDGE_VALUES, dtype)])


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, 5, 12, -1, 0.5])
def test_small_powers_preserve_special_cases(exponent):
    values = np.array([0.0, 4.0, 1e-30, 1.1e-12, 1.3e-12, 1e18, 1e30, np.inf, np.nan], FLOAT32)
    values = np.concatenate([values, -values])
    b = ProgramBuilder()
    x = b.input("x", Spec(FLOAT32, values.shape))
    module = b.finish([("y", b.apply("pow", x, exponent))])
    assert_unchanged_by_passes(module, [values])
    assert "graph.pow" not in {op.name for op in collect_graph_ops(module)}


@pytest.mark.parametrize("terms", [[], [-0.0], [-0.0, -0.0], [1e8, 1.0, -1e8, 1.0]], ids=str)
def test_short_sums_preserve_numpy_order_and_sign(terms):
    b = ProgramBuilder()
    module = b.finish([("y", b.reduce("add", b.input("x", Spec(FLOAT32, (len(terms),))), [0]))])
    assert_unchanged_by_passes(module, [np.array(terms, FLOAT32)])


@pytest.mark.parametrize("name", [f.name for f in FUNCTIONS.values() if "i" in f.kinds])
def test_intervals_are_sound_for_every_int8_pair(name):
    ends = itertools.combinations_with_replacement([-128, -7, -1, 0, 1, 3, 100, 127], 2)
    b = ProgramBuilder()
    left, right = (b.input(side, Spec(np.dtype(np.int8), ())) for side in ("left", "right"))
    arity = FUNCTIONS[name].arity
    y = b.apply(name, *[b.apply("lt", left, right), left, right][-arity:])
    module = b.finish([("y", y)])
    for first, second in itertools.product(list(ends), repeat=2):
        intervals = Intervals(module)
        intervals.clear()
        intervals.update({left: Interval(*first), right: Interval(*second)})
        xs, ys = (np.arange(low, high + 1).astype(np.int8) for low, high in (first, second))
        with np.errstate(all="ignore"):
            values = FUNCTIONS[name].meaning(*[xs[:, None] < ys, xs[:, None], ys][-arity:])
        assert intervals[y].low <= values.min() <= values.max() <= intervals[y].high


def test_views_of_weights_are_not_copied_or_hashed():
    weights = np.random.default_rng(0).normal(size=(1024, 1024))
    b = ProgramBuilder()
    matrix = b.transpose(b.reshape(b.constant(weights), [2048, 512]), [1, 0])
    module = b.finish([("y", b.matmul(b.input("x", Spec(FLOAT64, (3, 512))), matrix))])
    lower(module, Options(), "graph")
    constant, _ = collect_graph_ops(module)
    assert isinstance(constant, ConstantOp)
    assert np.shares_memory(constant.array, weights)
    assert "digest" not in vars(constant.elements.data)


def test_deep_graph_does_not_hit_recursion_limit():
    b = ProgramBuilder()
    x = unused = b.input("x", Spec(INT64, (3,)))
    for _ in range(1100):
        x, unused = b.apply("mod", x, 1009), b.apply("mul", unused, unused)
    module = b.finish([("y", x)])
    assert_unchanged_by_passes(module, [np.array([-5, 0, 2**40])])
    assert "graph.mul" not in {op.name for op in collect_graph_ops(module)}


@pytest.mark.parametrize("outside", [-1, 4])
def test_call_rejects_input_outside_declared_range(outside):
    source = """
    func.func @main(%table: tensor<4xf32>, %ids: tensor<2xi64>) -> tensor<2xf32>
        attributes {treadle.ranges = {ids = [0, 3]}} {
      %y = graph.gather %table, %ids axis = 0
      func.return %y : tensor<2xf32>
    }"""
    program = treadle.compile(parse_text(source, "lookup.mlir"))
    table = np.array([5, 6, 7, 8], FLOAT32)
    assert program(table, np.array([3, 0])).tolist() == [8, 5]
    with pytest.raises(IndexError, match=rf"input 'ids': {outside} is outside .* \[0, 3\]"):
        program(table, np.array([0, outside]))
