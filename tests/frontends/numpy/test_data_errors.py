"""Errors that depend on the data: a jitted function raises what the plain function raises."""

import itertools
import math
import operator

import numpy as np
import pytest
from numpy_cases import assert_same, call_eagerly, call_interpreted

from treadle import TreadleError, cond, fori_loop, jit
from treadle.dialects.graph import GatherOp
from treadle.frontends.numpy.program import trace_function

NAN, INF = math.nan, math.inf
SPECIAL_FLOATS = [-INF, -1e308, -800.0, -2.0, -1.0, -0.0, 0.5, 1.0, 3.0, 710.0, 1e308, INF, NAN]


def parse_function(expression):
    namespace = {"np": np, "math": math, "fori_loop": fori_loop, "cond": cond}
    return eval(f"lambda x, y: {expression}", namespace)


def assert_same_outcome(function, *args, run=call_interpreted):
    """Assert that `run` returns or raises as `function` does; return whether it raised."""
    try:
        expected = call_eagerly(function, *args)
    except (ArithmeticError, ValueError, IndexError) as error:
        with pytest.raises(type(error), match=r"^(<string>|.*\.py):\d+:\d+: ") as actual:
            run(function, *args)
        assert isinstance(actual.value, TreadleError)
        return True
    assert_same(run(function, *args), expected, str(args))
    return False


@pytest.mark.parametrize(
    ("expression", "valid", "invalid"),
    [
        ("x ** y", ([2, 1], [0, 5]), ([2, 1], [3, -1])),
        ("(-2) ** y[1]", ([0], [-1, 5]), ([0], [3, -1])),
        ("(x[x > 0] ** y[x > 0]).sum()", ([2, 0], [3, -1]), ([2, 1], [3, -1])),
        ("np.power(x, y, out=x * 0, where=x > 0)", ([2, 0], [3, -1]), ([2, 1], [3, -1])),
        ("(x ** y, x)[1] + 1", ([2], [3]), ([2], [-3])),
        ("(x[y], x)[1] + 1", ([2], [0]), ([2], [3])),
        ("x[x > y].max()", ([-INF, -3.0], [0.0, -INF]), ([1.0, 2.0], [2.0, 2.0])),
        ("x[x > y].min()", ([4, 3], [0, 3]), ([1, 2], [2, 2])),
        ("np.nanargmin(np.stack([x, y]), 1)", ([NAN, 1], [2.0, 1]), ([NAN, NAN], [2.0, 1])),
        ("np.choose(x, [y, -y])", ([0, 1], [5, 6]), ([0, -1], [5, 6])),
        ("np.unravel_index(x, (2, 3))", ([5], [0]), ([6], [0])),
        ("np.ravel_multi_index((x, y), (2, 3))", ([1], [2]), ([1], [3])),
        ("np.bincount(x, y, 3)", ([2, 0], [1.0, 2]), ([2, -1], [1.0, 2])),
        ("np.average(x, weights=y)", ([1, 2], [1, 3]), ([1, 2], [1, -1])),
        ("np.digitize(x, y)", ([1], [3, 3, 0]), ([1], [0, 3, 2])),
        ("np.histogram(x, y)", ([1], [0, 3, 3]), ([1], [0, 3, 2])),
        ("np.histogram(x, 3)", ([1.0, 2], [0]), ([1, INF], [0])),
        ("np.histogram(x, 3)", ([1.0, 1], [0]), ([1, 1 + 2**-52], [0])),
        ("x.__setitem__(0, y[0]) or x", ([1], [-(2.0**63)]), ([1], [2.0**63])),
        ("x.__setitem__(0, y[0]) or x", ([1], [-2.5]), ([1], [NAN])),
        ("(z := x.astype('i1')).fill(y[0]) or z", ([1], [-128]), ([1], [128])),
        ("fori_loop(0, y[0], lambda i, z: z + i, x.astype('i1'))", ([1], [128]), ([1], [129])),
        ("fori_loop(1, 4, lambda i, s: s + 1 / (i - 2), 0.0) + x", None, ([1], [0])),
        ("cond(x[0] > 0, lambda: math.log(y[0]), lambda: 0.0)", ([0], [0.0]), ([1], [0.0])),
        ("[math.sqrt(x[n]) for n in range(200)][-1]", ([1] * 200, [0]), ([-1] + [1] * 199, [0])),
    ],
)
def test_invalid_data_raises_numpys_error(expression, valid, invalid):
    function = parse_function(expression)
    assert valid is None or not assert_same_outcome(function, *map(np.array, valid))
    assert assert_same_outcome(function, *map(np.array, invalid))


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "log",
        "log2",
        "log10",
        "log1p",
        "exp",
        "exp2",
        "expm1",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "sinh",
        "cosh",
        "acosh",
        "atanh",
    ],
)
def test_math_function_checks_its_domain_and_range(builds, name):
    function = parse_function(f"math.{name}(x[0])")
    jitted = jit(function)
    for number in SPECIAL_FLOATS:
        assert_same_outcome(function, np.array([number]), 0, run=lambda _, *args: jitted(*args))


@pytest.mark.parametrize("binary", [operator.truediv, operator.floordiv, operator.mod, math.pow])
def test_python_float_operator_raises_like_python(builds, binary):
    def function(x):
        a, b = (math.copysign(number, number) for number in x)
        return math.pow(a, b) if binary is math.pow else binary(a, b)

    jitted = jit(function)
    for pair in itertools.product(SPECIAL_FLOATS, repeat=2):
        assert_same_outcome(function, np.array(pair), run=lambda _, x: jitted(x))


def test_python_float_power_raises_instead_of_changing_type():
    def function(x):
        return math.copysign(x[0], x[0]) ** math.copysign(x[1], x[1])

    for pair in (0.0, -1.0), (1e200, 2.0), (-2.0, 3.0), (0.0, -INF), (-INF, 0.5):
        assert_same_outcome(function, np.array(pair))
    with pytest.raises(ValueError, match="make the base complex"):
        call_interpreted(function, np.array([-8.0, 0.5]))


@pytest.mark.parametrize(
    ("body", "max_count"), [("s * (i + 1)", 20), ("s + s", 62), ("s << 1", 62), ("3**i", 40)]
)
def test_python_int_raises_instead_of_wrapping(body, max_count):
    function = parse_function(f"fori_loop(0, x[0], lambda i, s: {body}, 1)")
    assert not assert_same_outcome(function, np.array([max_count]), 0)
    with pytest.raises(OverflowError, match="does not fit int64"):
        call_interpreted(function, np.array([max_count + 1]), 0)


def test_python_int_to_a_negative_power_is_not_truncated():
    function = parse_function("fori_loop(1, 4, lambda i, s: s + 2 ** -i + i ** -1, x)")
    assert not assert_same_outcome(function, np.zeros(2), 0)
    with pytest.raises(ValueError, match="power -1 is a float"):
        call_interpreted(
            parse_function("fori_loop(0, 3, lambda i, s: s + 2 ** -i, x)"), np.zeros(2), 0
        )


def test_loop_counter_compares_and_clips_beyond_the_dtype():
    function = parse_function("fori_loop(254, 259, lambda i, z: z + (x < i) + x.clip(0, i), y)")
    assert not assert_same_outcome(function, np.uint8([1, 255]), np.zeros(2, int))


@pytest.mark.parametrize(
    "expression",
    [
        "math.sqrt(x[0] ** 2 + abs(x[1]))",
        "math.sqrt(x @ x) + math.sqrt(np.square(x).mean())",
        "math.log(1 + np.exp(x[0])) + math.acos(x.clip(-1, 1)[0])",
        "1 / (1 + math.exp(-abs(x[0]))) + math.fabs(x[0]) / y",
        "fori_loop(1, 9, lambda i, s: s + (2 * i - 1) / i + i % 3, x)",
        "x.astype(int) ** 3 + 2 ** (x.astype(int) % 5)",
    ],
)
def test_provably_valid_data_is_not_checked(expression):
    module = trace_function(parse_function(expression), (np.ones(3), 0.5), {}).module
    assert not any(isinstance(op, GatherOp) for op in module.walk())


def test_compiled_checks_raise_in_order_and_keep_documented_classes():
    def function(x, exponents):
        return math.sqrt(x[0]) + x[x > 1].max() + (2**exponents).sum()

    jitted, exponents = jit(function), np.array([1, 2])
    assert jitted(np.array([4.0, 5.0]), exponents) == 13
    with pytest.raises(ValueError, match=r"\.py:\d+:\d+: math.sqrt: expected a nonnegative"):
        jitted(np.array([-4.0, 0.0]), -exponents)
    with pytest.raises(IndexError, match="selects 0 elements"):
        jitted(np.zeros(2), -exponents)
    with pytest.raises(ValueError, match="got the exponent -1"):
        jitted(np.array([4.0, 5.0]), -exponents)
