"""Run every expanded function natively: ULP error, exact values, and lane independence."""

from functools import cache

import mpmath
import numpy as np
import pytest
import ulps
from native import build_map_module, compile_nests

from treadle.dialects.functions import FUNCTIONS
from treadle.lowering.math.expand import FLOAT_ALGORITHMS, ExpandMathPass

FLOATS = (np.float32, np.float64)
EXACT = sorted(FLOAT_ALGORITHMS.keys() - set(ulps.APPROXIMATED))
each_float = pytest.mark.parametrize("dtype", FLOATS)
compile_cached = cache(ulps.compile_function)


def assert_same_bits(actual, expected):
    """Any NaN matches any other."""
    actual, expected = (np.where(x == x, x, np.nan) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


@each_float
@pytest.mark.parametrize("name", ulps.APPROXIMATED)
def test_error_is_within_three_ulps(name, dtype):
    operands = ulps.generate_arguments(name, dtype, 8_000 if name == "erf" else 50_000)
    error, worst_input = ulps.find_worst_case(name, compile_cached(name, dtype), operands)
    assert error <= 3, f"{name}{worst_input}"


def test_ulp_errors_detects_each_kind_of_error():
    exact = np.array([1, 2.0**-149, 0, np.nan, 1, 1e300])
    actual = np.array([1 + 2.0**-21, 2.0**-147, -0.0, 1, np.nan, 3e38], np.float32)
    assert ulps.compute_ulp_errors(actual, exact).tolist() == [4, 3, np.inf, np.inf, np.inf, np.inf]


@each_float
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_match_numpy_bitwise(name, dtype):
    operands = ulps.generate_arguments(name, dtype, 50_000)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name].meaning(*operands)
    assert_same_bits(compile_cached(name, dtype)(*operands), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("name", ["sign", "pow"])
def test_integer_functions_match_reference(name, dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    random_values = rng.integers(info.min, info.max, 40, dtype)
    values = np.concatenate([np.arange(-3, 20).astype(dtype), random_values])
    values = np.append(values, np.array([info.min, info.max], dtype))
    operands = [x.ravel() for x in np.meshgrid(values, values)][: FUNCTIONS[name].arity]
    expected = FUNCTIONS[name].meaning(*operands)
    np.testing.assert_array_equal(compile_cached(name, dtype)(*operands), expected, strict=True)


@each_float
@pytest.mark.parametrize("lanes", [None, 5, 32])
def test_result_is_independent_of_lane_count_and_other_lanes(lanes, dtype):
    """Covers each slow path: after sorting, most vectors take one path in all of their lanes."""
    names = ["exp", "log", "cos", "pow", "hypot", "rem"]

    def build(b, *values):
        return [b.apply(name, *values[: FUNCTIONS[name].arity]) for name in names]

    operands = ulps.generate_arguments("hypot", dtype, 4_000)
    order = np.argsort(operands[0])
    program = compile_nests(
        build_map_module(build, [np.dtype(dtype)] * 2, lanes), [ExpandMathPass()]
    )
    for name, result in zip(names, program(*(x[order] for x in operands)), strict=True):
        assert_same_bits(
            result, compile_cached(name, dtype)(*operands[: FUNCTIONS[name].arity])[order]
        )


def find_nearest_multiples_of_half_pi(dtype):
    """For each exponent, the float that continued fractions find closest to such a multiple."""
    info = np.finfo(dtype)
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        with mpmath.workprec(1400):
            rest, previous, best = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while (following := int(1 / rest) * best + previous) < 2 ** (info.nmant + 1):
                rest, previous, best = mpmath.frac(1 / rest), best, following
        yield np.ldexp(dtype(best), exponent)


@each_float
def test_argument_reduction_is_accurate_at_worst_cancellation(dtype):
    x = np.array(list(find_nearest_multiples_of_half_pi(dtype)))
    for name in ("sin", "cos", "tan"):
        error, worst_input = ulps.find_worst_case(name, compile_cached(name, dtype), [x])
        assert error <= 3, f"{name}{worst_input}"


@each_float
def test_bounded_functions_stay_within_one(dtype):
    offsets = np.linspace(-2, 2, 100_001) * np.sqrt(np.finfo(dtype).eps)
    large = np.linspace(3, 30, 100_001)
    cases = {"sin": offsets + np.pi / 2, "cos": offsets, "tanh": large, "erf": large}
    for name, x in cases.items():
        assert np.abs(compile_cached(name, dtype)(np.append(x, -x).astype(dtype))).max() == 1


@each_float
def test_representable_results_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers, small = np.ldexp(dtype(1), exponents), np.arange(1, 11)
    bases, degrees = (x.ravel() for x in np.meshgrid(np.arange(-10, 11), np.arange(8)))
    cases = [
        ("exp2", [exponents], powers),
        ("log2", [powers], exponents),
        ("log10", [10**small], small),
        ("cbrt", [np.arange(-200, 200) ** 3], np.arange(-200, 200)),
        ("pow", [bases, degrees], bases**degrees),
        ("pow", [small**2, np.full(10, 0.5)], small),
        ("hypot", [3 * small, 4 * small], 5 * small),
        ("exp", [[0, -1e9, -np.inf]], [1, 0, 0]),
        ("cos", [[0, np.pi]], [1, -1]),
        ("cosh", [[0]], [1]),
    ]
    for name, operands, expected in cases:
        actual = compile_cached(name, dtype)(*(np.array(x, dtype) for x in operands))
        np.testing.assert_array_equal(actual, expected, err_msg=name)


@each_float
def test_mod_is_exact_where_quotient_rounds_to_integer(dtype):
    random = np.random.default_rng(0)
    y = random.standard_normal(20_000).astype(dtype)
    magnitudes = 2.0 ** random.integers(0, np.finfo(dtype).nmant + 3, y.size)
    multiples = np.rint(random.standard_normal(y.size) * magnitudes).astype(dtype) * y
    x = np.nextafter(multiples, random.choice([-np.inf, np.inf], y.size).astype(dtype))
    assert_same_bits(compile_cached("mod", dtype)(x, y), x % y)
