"""The `math` module and some of Python's builtins, on traced scalars."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from treadle.dialects.types import FLOAT64
from treadle.frontends.numpy.bounds import compute_bounds
from treadle.frontends.numpy.checks import check_no_overflow, raise_if
from treadle.frontends.numpy.numbers import PYTHON_NUMBERS, NumberTracer, compute_in_python
from treadle.frontends.numpy.python_arithmetic import is_complex_power
from treadle.frontends.numpy.trace import result_type
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer, find_tracers

_UFUNC_NAMES = (
    "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan",
    "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "hypot",
    "fabs", "copysign", "pow", "isnan", "isinf", "isfinite", "radians", "degrees", "fmax", "fmin",
    "signbit",
)  # fmt: skip
_UFUNCS: Mapping[str, np.ufunc] = {name: getattr(np, name) for name in _UFUNC_NAMES}
_MAX_FLOAT, _BELOW_ONE = sys.float_info.max, math.nextafter(1, 0)
_DOMAINS: Mapping[str, tuple[float, float, str]] = {
    "sqrt": (0, math.inf, "a nonnegative input"),
    **dict.fromkeys(("log", "log2", "log10"), (math.ulp(0), math.inf, "a positive input")),
    "log1p": (-_BELOW_ONE, math.inf, "an input greater than -1"),
    **dict.fromkeys(("sin", "cos", "tan"), (-_MAX_FLOAT, _MAX_FLOAT, "a finite input")),
    **dict.fromkeys(("asin", "acos"), (-1, 1, "an input in [-1, 1]")),
    "acosh": (1, math.inf, "an input of at least 1"),
    "atanh": (-_BELOW_ONE, _BELOW_ONE, "an input strictly between -1 and 1"),
}
"""The minimum and maximum input of each function that can raise ValueError."""
_FINITE_RANGES: Mapping[str, tuple[float, float]] = {
    **dict.fromkeys(("exp", "exp2", "expm1"), (-math.inf, 709)),
    **dict.fromkeys(("sinh", "cosh"), (-709, 709)),
}
"""For each function that can raise OverflowError, inputs for which it does not."""


def call_math(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    scalars = [x for x in args if isinstance(x, ScalarTracer)]
    all_numbers = all(map(_is_number, args))
    if scalars and all_numbers and not kwargs:
        trace, ufunc = scalars[0].owner, _UFUNCS.get(function.__name__)
        if all(x.host_expression for x in scalars):
            return compute_in_python(trace, function, args)
        if ufunc and ufunc.nin == len(args) and all(x.dtype.kind != "c" for x in scalars):
            with trace.recording_rule():
                operands = [trace.result(trace.cast(x, FLOAT64)) for x in args]
                result: Tracer = ufunc(*operands)
                _check_math_result(function.__name__, result, operands)
            return NumberTracer.of(result)
    return function(*args, **kwargs)


def _check_math_result(name: str, result: Tracer, operands: list[Any]) -> None:
    """Emit checks that raise, like `math`, where the ufunc's `result` is NaN or infinite."""
    x = operands[0]
    if name in _DOMAINS:
        low, high, expected = _DOMAINS[name]
        if not compute_bounds(x.value).is_within(low, high):
            raise_if((x < low) | (x > high), "domain", f"math.{name}: expected {expected}")
    elif name == "pow":
        y = operands[1]
        is_invalid = is_complex_power(x, y) | (x == 0) & (y < 0) & (y > -math.inf)
        expected = "a nonnegative base or a whole exponent, and no negative power of zero"
        raise_if(is_invalid, "domain", f"math.pow: expected {expected}")
    if name == "pow" or (
        name in _FINITE_RANGES and not compute_bounds(x.value).is_within(*_FINITE_RANGES[name])
    ):
        check_no_overflow(result, operands, f"math.{name}: the result is out of range")


def trace_min_max(
    builtin: Callable[..., object], compare: np.ufunc, *args: Any, **kwargs: Any
) -> object:
    """Trace `builtin` (`max` or `min`) if the dtype does not depend on the selected scalar."""
    if len(args) == 1 and not kwargs:
        items = [*args[0]]
        return trace_min_max(builtin, compare, *items) if len(items) > 1 else builtin(items)
    traced = [x for x in args if isinstance(x, ScalarTracer) and x.host_expression is None]
    if traced and len(args) > 1 and not kwargs and all(map(_is_number, args)):
        strong_dtypes = {
            x.dtype for x in args if type(x) is ScalarTracer or issubclass(type(x), np.generic)
        }
        if (strong_dtypes or {traced[0].dtype}) == {result_type(*args)}:
            selected = args[0]
            for x in args[1:]:
                selected = np.where(compare(x, selected), x, selected)[()]
            return selected if strong_dtypes else NumberTracer.of(selected)
    return builtin(*args, **kwargs)


def trace_builtin_sum(iterable: Iterable[Any], /, start: Any = 0) -> object:
    """Trace `sum`, which uses compensated summation as long as the items are Python numbers."""
    items, numbers = iter(iterable), [start]
    if _is_host_number(start):
        for item in items:
            if not _is_host_number(item):
                items = chain([item], items)
                break
            if len(numbers) == 1 and type(item) is type(numbers[0]) is int:
                numbers[0] += item  # Exact, so a long range need not be stored.
            else:
                numbers.append(item)
        if tracers := find_tracers(numbers):
            numbers = [compute_in_python(tracers[0].owner, _sum_numbers, numbers)]
    return sum(chain(numbers[1:], items), numbers[0])


def _sum_numbers(start: float, *numbers: float) -> float:
    return sum(numbers, start)


def _is_host_number(value: object) -> bool:
    return (
        value.host_expression is not None
        if type(value) is NumberTracer
        else type(value) in PYTHON_NUMBERS
    )


def _is_number(value: object) -> bool:
    return isinstance(value, (ScalarTracer, np.generic, *PYTHON_NUMBERS))
