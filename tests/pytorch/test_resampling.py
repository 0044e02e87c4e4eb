"""`interpolate` and `grid_sample` read the pixels that eager reads."""

import math

import pytest
import torch
from torch.nn import functional
from torch_checks import assert_same, compile_strictly, interpret_function

import treadle


@pytest.mark.parametrize(
    ("shape", "linear_mode"),
    [((1, 2, 7), "linear"), ((1, 1, 7, 6), "bilinear"), ((1, 1, 3, 140), "bilinear")],
)
def test_scale_factor_that_keeps_or_doubles_size_matches_eager(shape, linear_mode):
    def function(x):
        return [
            functional.interpolate(x, scale_factor=scale, mode=mode)
            for mode in ("nearest", "nearest-exact", linear_mode)
            for scale in (1.1, 2.1, 0.7)
        ]

    x = torch.randn(shape, dtype=torch.float64)
    assert_same(interpret_function(function, x), function(x))


def test_uint8_interpolation_uses_eagers_fixed_point():
    def function(x):
        return [
            functional.interpolate(x, scale_factor=(1.1, 1.6), mode=mode)
            for mode in ("bilinear", "bicubic")
        ]

    x = torch.randint(256, (1, 3, 7, 23), dtype=torch.uint8)
    assert_same(interpret_function(function, x), function(x), tolerance=0)


def test_linear_interpolation_preserves_infinity():
    def function(x):
        return [functional.interpolate(x, size=(3, 3), mode="bilinear")]

    x = torch.full((1, 1, 4, 4), -math.inf)
    assert_same(interpret_function(function, x), function(x))


def test_nearest_upsample_matches_eager_in_backward_and_export():
    layer, x = torch.nn.Upsample(scale_factor=1.1), torch.randn(2, 3, 7, 5, requires_grad=True)
    actual, expected = compile_strictly(layer)(x), layer(x)
    assert_same(actual, expected)
    assert_same(*(torch.autograd.grad(y.sum(), x) for y in (actual, expected)))
    program = treadle.compile(torch.export.export(layer, (x.detach(),)), strict=True)
    assert_same(program(x), expected.detach())


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 0), (torch.bfloat16, 0)]
)
def test_grid_sample_rounds_coordinates_as_eager(dtype, tolerance):
    def function(x, grid):
        return [
            functional.grid_sample(x, grid, "nearest", "zeros", False),
            functional.grid_sample(x, grid, "nearest", "reflection", True),
            functional.grid_sample(x, grid, "bilinear", "reflection", False),
            functional.grid_sample(x, grid, "bicubic", "border", True),
        ]

    x, grid = torch.randn(2, 2, 5, 41).to(dtype), torch.randn(2, 8, 16, 2).to(dtype)
    assert_same(interpret_function(function, x, grid), function(x, grid), tolerance)
