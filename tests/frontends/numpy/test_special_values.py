"""The frontend's formulas against NumPy on infinities, signed zeros and extreme magnitudes."""

import numpy as np
import pytest
from numpy_cases import assert_same, call_eagerly, call_interpreted

from treadle import jit


def make_special_floats(dtype):
    limits = np.finfo(dtype)
    overflow = np.log(limits.max) + 0.3, np.sqrt(limits.max) * 2, limits.max, np.inf
    magnitudes = np.array([0, limits.smallest_subnormal, limits.tiny, 0.6, 0.8, 1, 3, *overflow])
    return np.array([*magnitudes, *-magnitudes, np.nan], dtype)


def parse_function(expression):
    return eval(f"lambda x, y: {expression}", {"np": np})


def assert_same_special_values(actual, expected):
    """Assert equal NaNs, infinities and signs, and finite parts within 16 ULP of the magnitude."""
    assert actual.dtype == expected.dtype
    limits = np.finfo(expected.dtype)
    for part in np.real, np.imag:
        actual_part, expected_part = part(actual), part(expected)
        is_finite, is_number = np.isfinite(expected_part), ~np.isnan(expected)
        np.testing.assert_array_equal(actual_part[~is_finite], expected_part[~is_finite])
        assert (np.signbit(actual_part) == np.signbit(expected_part))[is_number].all()
        scale = np.fmax(abs(expected.real), abs(expected.imag))[is_finite]
        error = abs(actual_part[is_finite] - expected_part[is_finite])
        assert (error <= 16 * (limits.eps * scale + limits.smallest_subnormal)).all()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "expression",
    [
        *(f"np.{name}(x)" for name in ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh")),
        *("x / y", "1 / x", "x ** 0.5", "x ** 3", "x ** -2", "x ** 7", "x ** (y == y)"),
    ],
)
def test_complex_function_has_numpys_special_values(expression, dtype):
    parts = make_special_floats(np.finfo(dtype).dtype)
    x = np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()
    function, y = parse_function(expression), np.random.default_rng(0).permutation(x)
    assert_same_special_values(call_interpreted(function, x, y), call_eagerly(function, x, y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "expression",
    [
        "np.interp(x, [-1, 0, 0.7, 1, 4], [np.inf, np.inf, 1, -np.inf, 2])",
        "np.interp(x, [0, np.inf], [1, 1]) + np.interp(x, [1], [2], 0, 5)",
        "np.gradient(np.stack([x, x, y]), axis=0)",
        "np.gradient(np.stack([x, y, y]), 4.0, axis=0, edge_order=2)",
        "np.float_power(x, 0.5)",
        "np.power(x, 0.5)",
        "x ** np.where(y[0] == y[0], 0.5, 1).astype(x.dtype)",
        "np.stack([n ** 0.5 for n in x[:23]])",
        "x ** 3",
        "x ** 4",
        "np.einsum('i,i->i', x.clip(-3, 3).round(), y)",
    ],
)
def test_real_formula_has_numpys_special_values(expression, dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[make_special_floats(dtype)] * 2))
    function = parse_function(expression)
    assert_same_special_values(call_interpreted(function, x, y), call_eagerly(function, x, y))


@pytest.mark.parametrize(
    ("expression", "x", "y"),
    [
        ("np.digitize(x, y)", np.array([-1.0, 2]), np.zeros(0)),
        ("np.digitize(x, y, True)", np.array([-1.0, 2]), np.array([2.0])),
        ("np.convolve(x, y, 'valid')", np.float16([300, 300]), np.float16([300, -300])),
        ("np.log(x).real * y", np.array([1 + 1e-10j]), 1e20),
    ],
)
def test_edge_case_matches_numpy(expression, x, y):
    function = parse_function(expression)
    assert_same(call_interpreted(function, x, y), call_eagerly(function, x, y))


def test_linspace_between_equal_infinities_is_constant():
    ends = np.array([np.inf, -np.inf])
    actual = call_interpreted(lambda x: np.linspace(x, x, 3), ends)
    np.testing.assert_array_equal(actual, [ends] * 3)


def test_ufunc_at_computes_in_the_promoted_dtype():
    def function(bytes_, floats, wide_integers, wide_floats, indices):
        results = [bytes_.copy() for _ in range(4)] + [floats[:3].copy(), floats.copy()]
        np.minimum.at(results[0], indices, wide_integers)
        np.maximum.at(results[1], indices, wide_integers)
        np.maximum.at(results[2], indices, wide_integers % 100)
        np.subtract.at(results[3], indices, wide_integers)
        np.add.at(results[4], indices[1:], wide_floats)
        np.add.at(results[5], indices[1:], wide_floats)
        return results

    targets = np.int8([100, 5, -3]), np.ones(200, np.float32)
    arguments = *targets, np.array([300, 50, -200, 7]), np.array([1e-10 - 1, 2, 3]), [0, 0, 1, -1]
    assert_same(jit(function)(*arguments), function(*arguments), ulps=0)


def test_product_overflows_only_where_numpys_does():
    jitted = jit(lambda x: (x.prod(), x.prod(1)))
    for pair in [1e6, 1e-6], [1.01, 0.99], [1e6, 0]:
        x = np.tile(np.float32(pair), (3, 128))
        assert_same(jitted(x), (x.prod(), x.prod(1)), ulps=400, floor=0)


def test_accumulations_are_at_least_as_accurate_as_numpys():
    def function(x, weights):
        float16_weights = weights[:5000].astype(np.float16)
        few_bins, many_bins = (np.histogram(x, n, (0, 1), weights=weights)[0] for n in (2, 10**5))
        return (
            few_bins,
            many_bins,
            weights.cumsum(),
            float16_weights.cumsum(),
            float16_weights.reshape(-1, 2).sum(0),
        )

    x, weights = np.zeros(400_000, np.float32), np.full(400_000, 0.1, np.float32)
    total, half_weight = x.size * float(weights[0]), float(np.float16(0.1))
    exact_results = (
        *(np.pad([total], (0, n - 1)) for n in (2, 10**5)),
        np.arange(1, x.size + 1) * float(weights[0]),
        np.arange(1, 5001) * half_weight,
        np.full(2, 2500 * half_weight),
    )
    results = zip(jit(function)(x, weights), function(x, weights), exact_results, strict=True)
    for actual, expected, exact in results:
        assert actual.dtype == expected.dtype
        assert abs(actual - exact).max() <= abs(expected - exact).max()
