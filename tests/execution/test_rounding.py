"""By default, the source's products are rounded where the source rounds them."""

from fractions import Fraction

import numpy as np
import pytest

import treadle
from treadle.dialects import graph
from treadle.dialects.types import FLOAT32, FLOAT64, Spec
from treadle.options import Options
from treadle.pipeline import lower


def generate_values(shape, dtype):
    return np.random.default_rng(0).uniform(0.1, 3, shape).astype(dtype)


def compute_cancelling_formulas(x, square, period):
    """With `square == x * x`, each is zero or positive only if its products are rounded."""
    return (
        np.sqrt(square - x**2),
        np.sqrt(x * x - square),
        x * period + -(period * x),
        x - period * np.floor(x / period),
        x * x + period * period,
    )


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_elementwise_arithmetic_matches_numpy_bitwise(dtype):
    x, period = generate_values((2, 1001), dtype)
    arguments = x, x * x, period
    actual = treadle.jit(compute_cancelling_formulas)(*arguments)
    np.testing.assert_array_equal(actual, compute_cancelling_formulas(*arguments), strict=True)


def test_variance_of_constant_rows_is_not_negative():
    def compute_deviation(x):
        return np.sqrt((x * x).mean(1) - x.mean(1) ** 2)

    x = generate_values((1000, 1), FLOAT32).repeat(4, 1)
    np.testing.assert_array_equal(treadle.jit(compute_deviation)(x), np.zeros(1000))


@pytest.mark.parametrize("length", [2, 64, 300_000])
@pytest.mark.parametrize("axis", [0, 1])
def test_products_are_rounded_before_they_are_summed(length, axis):
    """The products are 1 and -1 once rounded, so every order of additions gives zero."""
    x = np.tile(np.array([3, 7], FLOAT32), (9, length // 2))
    y = np.tile(np.array([1 / 3, -1 / 7], FLOAT32), (9, length // 2))
    x, y = (np.ascontiguousarray(np.moveaxis(each, 1, axis)) for each in (x, y))
    assert (abs(x * y) == 1).all()
    assert not treadle.jit(lambda x, y: (x * y).sum(axis))(x, y).any()


def test_fp_contract_keeps_the_rounding_error_of_a_product():
    x, y = np.full(16, 3, FLOAT32), np.full(16, 1 / 3, FLOAT32)
    actual = treadle.jit(lambda x, y: x * y - 1, fp_contract=True)(x, y)
    assert actual.tolist() == [3 * float(y[0]) - 1] * 16


@pytest.mark.parametrize("fp_contract", [False, True])
def test_only_contractions_composites_and_fp_contract_fuse(fp_contract):
    def has_fma(build):
        b = graph.ProgramBuilder()
        module = b.finish([("y", build(b, b.input("x", Spec(FLOAT32, (64, 64)))))])
        lower(module, Options(fp_contract=fp_contract), "nests")
        return any(op.name == "loop.fma" for op in module.walk())

    assert has_fma(lambda b, x: b.matmul(x, x))
    assert has_fma(lambda b, x: b.emit(graph.LayerNormOp, x, x, x, axes=(1,), epsilon=0.1))
    assert has_fma(lambda b, x: b.apply("add", b.apply("mul", x, x), x)) == fp_contract
    assert has_fma(lambda b, x: b.reduce("add", b.apply("mul", x, x), [1])) == fp_contract


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_small_powers_are_rounded_once(dtype):
    x, exponents = generate_values(2000, dtype), (3, 4, 7, 12)
    b = graph.ProgramBuilder()
    base = b.input("x", Spec(dtype, x.shape))
    powers = treadle.compile(b.finish([(f"y{n}", b.apply("pow", base, n)) for n in exponents]))(x)
    for exponent, actual in zip(exponents, powers, strict=True):
        exact = [Fraction(value) ** exponent for value in x.tolist()]
        np.testing.assert_array_equal(actual, np.array([*map(float, exact)], dtype))


def test_scale_after_matmul_preserves_exact_zero():
    weights = np.arange(1, 33, dtype=FLOAT32) * np.array([[1], [6], [-7]], FLOAT32)
    b = graph.ProgramBuilder()
    product = b.matmul(b.input("x", Spec(FLOAT32, (2, 3))), b.constant(weights))
    module = b.finish([("y", b.apply("mul", product, 0.7))])
    assert not treadle.compile(module)(np.ones((2, 3), FLOAT32)).any()
    assert treadle.compile(module, fp_contract=True)(np.ones((2, 3), FLOAT32)).any()


@pytest.mark.parametrize(
    ("shape", "axis"), [((300_000,), None), ((50, 60), None), ((9, 3000), 1), ((70_000, 3), 0)]
)
def test_float_products_preserve_order(shape, axis):
    """If multiplied separately, the even factors would overflow and the odd ones underflow."""
    factors = np.where(np.indices(shape)[-1 if axis is None else axis] % 2, 2.0**-40, 2.0**40)
    x = (factors * np.random.default_rng(0).uniform(0.999, 1.001, shape)).astype(FLOAT32)
    np.testing.assert_array_equal(treadle.jit(lambda x: x.prod(axis))(x), x.prod(axis))
