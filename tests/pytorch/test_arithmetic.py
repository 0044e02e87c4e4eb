"""Elementwise arithmetic is bitwise equal to eager mode."""

import math

import pytest
import torch
from torch.nn import functional
from torch_checks import compile_strictly, interpret_function

FLOAT_DTYPES = torch.float32, torch.float64, torch.float16, torch.bfloat16


def make_operands(dtype):
    """Return three tensors sized to avoid eager's scalar tail loops, which round differently."""
    special = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 1, -3, 60000])
    triples = torch.cartesian_prod(special, special, special).T
    return torch.cat([triples, torch.randn(3, 512, dtype=torch.float64) * 3], 1).to(dtype).unbind()


def assert_same_bits(actual, expected):
    torch.testing.assert_close(list(actual), list(expected), rtol=0, atol=0, equal_nan=True)
    signs = ([x.signbit() & ~x.isnan() for x in results] for results in (actual, expected))
    torch.testing.assert_close(*signs)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_scalar_operands_are_rounded_as_in_eager(dtype):
    def function(x, scalar, counts, near_ties):
        return (
            *(x + 0.1, x - 0.1, 0.1 - x, x * 0.1, x / 0.1, 0.1 / x, x + 1e5, x % 0.3, x // 0.3),
            *(x + scalar, x * scalar, scalar * x, scalar / x, x * counts, x + counts),
            *(x > 0.1, x.clamp(-0.1, 0.1), torch.where(x > 0, x, 0.1), x.nan_to_num(0.1, 1e39)),
            *(x.div(0.1, rounding_mode="trunc"), functional.threshold(x, 0.1, 0.3)),
            *(near_ties.to(dtype), x + (1 + 2**-8 + 2**-30), x + (1 + 2**-11 + 2**-30)),
        )

    near_ties = 1 + torch.arange(64).double() / 2**11 + torch.tensor([[-1], [0], [1]]) / 2**30
    inputs = make_operands(dtype)[0], torch.tensor(0.1), torch.arange(2000, 3024), near_ties
    assert_same_bits(interpret_function(function, *inputs), function(*inputs))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_compound_ops_are_fused_as_in_eager(dtype):
    def function(x, y, z):
        return (
            *(x * y + z, x.add(y, alpha=0.3), torch.rsub(x, y, alpha=0.3), x.lerp(y, z)),
            *(x.lerp(y, 0.7), x.addcmul(y, z, value=0.3), x.addcdiv(y, z, value=0.3)),
            *(x.clone().addcmul_(y, z, value=0.3), x.clone().addcdiv_(y, z, value=0.3)),
            *(x**2, x**3, x**-1, x**-2, x / 3, torch.stack([x, y]).mean(0)),
        )

    inputs = make_operands(dtype)
    assert_same_bits(compile_strictly(function)(*inputs), function(*inputs))


def test_scalar_that_changes_between_calls_is_rounded_as_in_eager():
    def function(x, scalar):
        return x + scalar, scalar - x, scalar * x, x / scalar

    compiled_function, x = (
        compile_strictly(function, dynamic=True),
        make_operands(torch.bfloat16)[0].clone(),
    )
    for scalar in 0.1, 0.7:
        assert_same_bits(compiled_function(x, scalar), function(x, scalar))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_roots_of_special_values_match_eager(dtype):
    def function(x):
        return x**0.5, x**-0.5, x.rsqrt()

    x = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 4, -4, 0.25], dtype=dtype)
    assert_same_bits(interpret_function(function, x), function(x))


def test_zero_alpha_ignores_the_product():
    def function(bias, x):
        return (
            torch.addmm(bias, x, x, alpha=0),
            torch.addmm(x, x, x, alpha=0, beta=0),
            torch.addmv(bias[0], x, x[0], alpha=0, beta=2),
            torch.baddbmm(bias, x[None], x[None], alpha=0),
        )

    inputs = torch.randn(32, 32), torch.full((32, 32), math.inf)
    assert_same_bits(interpret_function(function, *inputs), function(*inputs))


def test_variance_avoids_overflow_and_is_zero_for_equal_values():
    def function(x):
        return [x.std(1), x.var(1), *torch.std_mean(x, 1), *torch.var_mean(x, 1, correction=0)]

    x = torch.tensor([[3e38] * 3, [0.1] * 3, [-(2.0**70), 0, 2.0**70]])
    assert_same_bits(interpret_function(function, x), function(x))
