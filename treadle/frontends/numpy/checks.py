"""Run-time checks that raise what NumPy or Python would raise for the same data."""

from typing import Any

import numpy as np

from treadle.dialects.graph import GatherOp
from treadle.dialects.types import BOOL, INT32, INT64, DType
from treadle.frontends.numpy.bounds import compute_bounds, get_dtype_bounds
from treadle.frontends.numpy.tracer import Tracer


def check_index(index: Any, limit: int, error: str, message: str) -> None:
    """Raise `CHECK_ERRORS[error]` unless `0 <= index < limit`. `{}` in `message` is the index."""
    trace, b = index.owner, index.builder
    if trace.check_mask is not None:
        index = np.where(trace.check_mask, index, index.dtype.type(0))
    table = b.broadcast(b.constant(False, BOOL), [limit])
    b.emit(GatherOp, table, index.value, axis=0, forwards=True, error=(error, message))


def raise_if(condition: Any, error: str, message: str) -> None:
    """Raise `CHECK_ERRORS[error]` if any element of the traced `condition` is true."""
    check_index(condition.astype(INT32), 1, error, message)


def check_nonnegative(x: Any, message: str) -> None:
    """Raise ValueError if an element of the signed integer `x` is negative."""
    if compute_bounds(x.value).low < 0:
        check_index(np.minimum(x, 0), 1, "domain", message)


def check_no_overflow(result: Any, operands: list[Any], message: str) -> None:
    """Raise OverflowError if finite `operands` gave an infinite `result`."""
    overflows = np.isinf(result)
    for operand in operands:
        overflows = overflows & np.isfinite(operand)
    raise_if(overflows, "overflow", message)


def check_integer_conversion(scalar: Tracer, dtype: DType) -> None:
    """Raise Python's error if `scalar` is not representable in the integer `dtype`."""
    low, high = get_dtype_bounds(dtype)
    x: Any = scalar.owner.array(scalar.value)
    if x.dtype.kind == "f":
        raise_if(x != x, "domain", f"cannot convert float NaN to {dtype}")
        x = np.trunc(x.astype(np.float64))
        message = f"cannot convert a float outside [{low}, {high}] to {dtype}"
        raise_if((x < low) | (x >= high + 1), "overflow", message)
    elif x.dtype.kind in "iu" and not compute_bounds(x.value).is_within(low, high):
        invalid = np.where((x < low) | (x > high), x.astype(INT64), 0)
        check_index(invalid, 1, "overflow", f"integer {{}} is out of bounds for {dtype}")
