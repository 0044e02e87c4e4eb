"""Scalar arguments outside the range of the tensor's dtype."""

import math
import sys

import pytest
import torch
from torch.nn import functional
from torch_checks import assert_same, compile_strictly, interpret_function


def assign_masked(x, value):
    result = x.clone()
    result[x > 1] = value
    return result


FUNCTIONS = {
    "masked_fill": lambda x, value: x.masked_fill(x > 1, value),
    "masked_fill_tensor": lambda x, value: x.masked_fill(x > 1, torch.tensor(value)),
    "setitem": assign_masked,
    "full_like": torch.full_like,
    "full_scalar": lambda x, value: torch.full((), value, dtype=x.dtype),
    "where": lambda x, value: torch.where(x > 1, x, value),
    "index_fill": lambda x, value: x.index_fill(0, torch.tensor([1]), value),
    "scatter": lambda x, value: x.scatter(0, torch.tensor([1]), value),
    "pad": lambda x, value: functional.pad(x, (1, 0), value=value),
    "crop": lambda x, value: functional.pad(x, (-1, 0), value=value),
    "clamp_min": lambda x, value: x.clamp(min=value),
    "clamp_max": lambda x, value: x.clamp(max=value),
    "threshold": lambda x, value: functional.threshold(x, 1, value),
    "alpha": lambda x, value: x.sub(x, alpha=value),
    "pow": torch.pow,
}
VALUES = {
    torch.float16: (-1e9, 65510.0, -math.inf),
    torch.uint8: (-1, -256, 256),
    torch.int32: (-2, sys.maxsize),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_overflow_raises_exactly_where_eager_does(name):
    for dtype, values in VALUES.items():
        for value in values:
            check_against_eager(name, torch.arange(4).to(dtype), value)


def check_against_eager(name, x, value):
    def function(x):
        return FUNCTIONS[name](x, value)

    try:
        expected = function(x)
    except RuntimeError:
        with pytest.raises(RuntimeError, match=r"overflow|negative integer|representable range"):
            interpret_function(function, x)
    else:
        assert_same(interpret_function(function, x), [expected], tolerance=0)


def test_error_names_location_argument_and_value():
    message = r"test_scalar_ranges.py:\d+:.*masked_fill.*`value` = -1000000000.0 .* float16"
    with pytest.raises(RuntimeError, match=message):
        compile_strictly(assign_masked)(torch.ones(3).half(), -1e9)


def test_dynamic_scalars_are_checked_at_each_call():
    def function(x, fill, exponent, bound):
        return x.masked_fill(x > 1, fill), x**exponent, x.clamp(max=bound)

    compiled_function, x = (
        compile_strictly(function, dynamic=True),
        torch.arange(4, dtype=torch.int8),
    )
    for scalars in (127, 3, 2), (5, 4, 1000):
        assert_same(compiled_function(x, *scalars), function(x, *scalars))
    with pytest.raises(RuntimeError, match="`value` cannot be converted to type int8"):
        compiled_function(x, 128, 3, 2)
    with pytest.raises(RuntimeError, match="negative integer powers"):
        compiled_function(x, 127, -3, 2)
