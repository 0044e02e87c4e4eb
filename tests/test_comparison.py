"""The comparator accepts only rounding error; seeded inputs match their parameters' types."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from treadle.comparison import assert_matches, compare, references
from treadle.errors import ArgumentError, ShapeError
from treadle.passes.seeding import generate_random_inputs
from treadle.runtime.artifact import Port


def reference(function, *inputs):
    return references(lambda arrays: [function(*arrays)], inputs)[0]


def generate_normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.float32, np.float64])
def test_reordered_matmul_passes_and_dropped_term_fails(dtype):
    a, b = generate_normal((20, 64), dtype), generate_normal((64, 20), dtype, seed=1)
    expected = reference(lambda a, b: (a @ b).astype(a.dtype), a, b)
    assert compare(sum(np.outer(a[:, k], b[k]) for k in reversed(range(64))), expected) is None
    assert "elements are wrong" in compare((a[:, 1:] @ b[1:]).astype(dtype), expected)


@pytest.mark.parametrize("seed", range(5))
def test_reordered_sum_passes_across_magnitudes(seed):
    a, b = generate_normal((40, 64), seed=seed), generate_normal((64, 40), seed=seed + 5)
    actual = np.exp(sum(np.outer(a[:, k], b[k]) for k in range(64)))
    assert compare(actual, reference(lambda a, b: np.exp(a @ b), a, b)) is None


def test_result_more_accurate_than_oracle_passes():
    x = np.full((1 << 20, 2), 0.1, np.float32)
    expected = reference(lambda x: x.mean(axis=0), x)
    assert abs(expected.oracle[0] - 0.1) > 1e-4
    assert compare(np.float32([0.1, 0.1000001]), expected) is None


def test_error_of_100_ulps_fails():
    x = 1 + np.abs(generate_normal(100)) / 10
    wrong = np.sqrt(x)
    wrong[42] += 100 * np.spacing(wrong[42])
    with pytest.raises(AssertionError, match=r"output 0: element \[42\].*1 of 100"):
        assert_matches(wrong, [reference(np.sqrt, x)])


def test_huge_element_does_not_mask_other_errors():
    x = np.float32([0.1, 0.2, 0.3, 3e30])
    assert "element [1]" in compare(np.float32([0.1, 0.25, 0.3, 3e30]), reference(np.abs, x))


@pytest.mark.parametrize(
    ("actual", "right"),
    [
        ([np.nan, -np.inf, 0], True),
        ([0, -np.inf, 0], False),
        ([np.nan, np.inf, 0], False),
        ([np.nan, -3e38, 0], False),
        ([np.nan, -np.inf, np.nan], False),
    ],
)
def test_special_values_must_match(actual, right):
    assert (compare(np.float32(actual), reference(np.log, np.float32([-1, 0, 1]))) is None) == right


def test_integers_shapes_and_types_are_exact():
    big = np.array([0, 2**62])
    expected = reference(np.abs, big)
    assert f"element [1] is {2**62 + 1}" in compare(big + np.array([0, 1]), expected)
    assert compare(big[:1], expected) == "it is int64[1], expected int64[2]"
    assert compare(big.astype(np.uint64), expected) == "it is uint64[2], expected int64[2]"


PORTS = [
    Port("x", np.dtype("float32"), ("rows", "columns")),
    Port("ids", np.dtype("uint64"), ("columns", 50), (5, 7)),
    Port("flag", np.dtype("bool"), ()),
]


def test_seeded_inputs_are_deterministic_and_within_limits():
    first = generate_random_inputs(PORTS)
    np.testing.assert_equal(first, generate_random_inputs(PORTS))
    assert [x.dtype for x in first] == [port.dtype for port in PORTS]
    assert set(first[1].flat) == {5, 6, 7}
    assert not np.array_equal(first[0], generate_random_inputs(PORTS, seed=1)[0])


def test_explicit_inputs_and_shapes_bind_dimensions():
    x = generate_normal((2, 3))
    inputs = generate_random_inputs(PORTS, {"x": x})
    assert np.array_equal(inputs[0], x) and inputs[1].shape == (3, 50)
    assert generate_random_inputs(PORTS, shapes={"ids": (4, 50)})[0].shape[1] == 4
    with pytest.raises(ShapeError, match="'columns' is 4"):
        generate_random_inputs(PORTS, {"x": x}, {"ids": (4, 50)})
    with pytest.raises(ArgumentError, match="there is no input 'z'"):
        generate_random_inputs(PORTS, {"z": x})


def test_float64_only_nan_is_compared_with_oracle():
    x = np.float32([0.1, 0.3, 0.7, 0.9, 1.1])
    (reference,) = references(lambda xs: [np.exp(np.sqrt(xs[0] * xs[0] - xs[1]))], [x, x * x])
    is_undefined = np.isnan(reference.exact)
    assert is_undefined.any()
    assert compare(np.float32(1 + 2**-22 * is_undefined), reference) is None
    assert compare(np.float32(1 + 0.01 * is_undefined), reference)
