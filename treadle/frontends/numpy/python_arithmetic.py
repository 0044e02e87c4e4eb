"""Python's operators on numbers that the program computes, with the errors that Python raises."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from treadle.dialects.types import BOOL, FLOAT64, INT64
from treadle.frontends.numpy.bounds import compute_bounds, compute_exact_bounds, get_dtype_bounds
from treadle.frontends.numpy.checks import check_no_overflow, check_nonnegative, raise_if
from treadle.frontends.numpy.tracer import Tracer, find_tracers

if TYPE_CHECKING:
    from treadle.frontends.numpy.trace import Trace

_LOGICAL = ("and", "or", "xor")
_DIVISIONS = {"truediv": "/", "floordiv": "//", "mod": "%"}
_OVERFLOW_OPS = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "pow": "**", "neg": "-", "abs": "abs",
    "lshift": "<<",
}  # fmt: skip
"""The operators whose result may need more than 64 bits."""


def apply_operator(trace: Trace, name: str, operands: Sequence[object]) -> Tracer:
    """Apply operator `name` to Python numbers, traced or not, and return a NumPy scalar."""
    trace.check_active()
    with trace.recording_rule():
        # An int beyond int64 is converted if another operand is a float, else raises OverflowError.
        has_float = any(x.dtype.kind in "fc" for x in find_tracers(operands))
        int_dtype = FLOAT64 if has_float else INT64
        values = [
            trace.result(trace.tracer(x, int_dtype if type(x) is int else None).value)
            for x in operands
        ]
        if name not in _LOGICAL:
            values = [x.astype(INT64) if x.dtype == BOOL else x for x in values]
        if name in _DIVISIONS:
            _check_divisor(name, operands[1], values[1])
        elif name == "pow":
            values = _prepare_power(*values)
        elif name in ("lshift", "rshift"):
            check_nonnegative(values[1], "negative shift count {}")
        result: Tracer = getattr(operator, f"__{name}__")(*values)
        if result.dtype == INT64 and name in _OVERFLOW_OPS:
            _check_fits_int64(name, result, values)
        elif name == "pow" or (name == "abs" and values[0].dtype.kind == "c"):
            check_no_overflow(
                result, values, f"the result of `{_OVERFLOW_OPS[name]}` is out of range"
            )
        return result


def _check_divisor(name: str, operand: object, divisor: Tracer) -> None:
    if isinstance(operand, Tracer) and operand.host_expression is not None:
        is_nonzero = divisor.owner.steps.evaluate_and_guard(bool, operand.host_expression)
    else:
        is_nonzero = divisor.dtype.kind != "c" and not compute_bounds(divisor.value).contains(0)
    if not is_nonzero:
        raise_if(divisor == 0, "zero_divisor", f"division by zero in `{_DIVISIONS[name]}`")


def _prepare_power(base: Any, exponent: Any) -> list[Tracer]:
    """Check `base` and `exponent`, and convert an integer `base` if the result is a float."""
    kinds = {base.dtype.kind, exponent.dtype.kind}
    bounds = None if "c" in kinds else compute_bounds(exponent.value)
    if kinds == {"i"} and bounds and bounds.high >= 0:
        message = "an int to the power {} is a float, and the type cannot depend on the data"
        check_nonnegative(exponent, f"{message}; make the base a float")
        return [base, exponent]
    if not bounds or bounds.low < 0:
        is_pole = (base == 0) & ((exponent.real < 0) | (exponent.imag != 0))
        message = "zero to a negative or complex power"
        raise_if(is_pole & (exponent != -np.inf), "zero_divisor", message)
    is_integral = not bounds or (bounds.low == bounds.high and bounds.low % 1 == 0)
    if not is_integral and exponent.dtype.kind == "f" and compute_bounds(base.value).low < 0:
        message = "a negative number to a fractional power is complex; make the base complex"
        raise_if(is_complex_power(base, exponent), "domain", message)
    return [base.astype(FLOAT64) if kinds == {"i"} else base, exponent]


def is_complex_power(base: Any, exponent: Any) -> object:
    return (np.floor(exponent) < exponent) & (base < 0) & (base > -np.inf)


def _check_fits_int64(name: str, result: Tracer, operands: Sequence[Any]) -> None:
    bounds = compute_exact_bounds(result.value)
    if bounds and bounds.is_within(*get_dtype_bounds(INT64)):
        return
    if name == "lshift":
        overflows = result >> operands[1] != operands[0]
    elif name == "floordiv":
        if not compute_bounds(operands[1].value).contains(-1):
            return
        overflows = (operands[0] == -(2**63)) & (operands[1] == -1)
    else:
        # A result that wrapped is off by at least 2**64, and a float estimate by far less.
        estimate = getattr(operator, name)(*[x.astype(FLOAT64) for x in operands])
        overflows = abs(estimate - result) > 2.0**62
    message = f"the result of `{_OVERFLOW_OPS[name]}` does not fit int64, which holds a traced int"
    raise_if(overflows, "overflow", message)
