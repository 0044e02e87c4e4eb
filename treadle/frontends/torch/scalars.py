"""The range check with which eager converts a `Scalar` argument to a dtype."""

import math

import numpy as np
import torch
from xdsl.ir import SSAValue

from treadle.dialects.index import Expr
from treadle.dialects.types import (
    BOOL,
    FLOAT16_DTYPES,
    FLOAT64,
    INT64,
    DType,
    get_dtype,
    get_dtype_kind,
)
from treadle.frontends.torch.builder import AtenBuilder, Operand


def get_limits(dtype: DType) -> tuple[float, float]:
    """The minimum and maximum finite values of `dtype`."""
    if dtype == BOOL:
        return 0, 1
    if get_dtype_kind(dtype) == "f":
        return -(largest := torch.finfo(getattr(torch, dtype.name)).max), largest
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def convert_scalar(b: AtenBuilder, name: str, value: Operand, dtype: DType) -> SSAValue:
    """Convert the argument `name` to `dtype`. The call raises if `value` overflows `dtype`."""
    if dtype == BOOL:
        return b.operand(value, dtype)
    low, high = get_limits(dtype)
    if low == 0 and not _is_float(value):
        low = -high  # A negative integer wraps to an unsigned dtype.
    is_float = get_dtype_kind(dtype) == "f"
    if isinstance(value, int | float):
        in_range = low <= value <= high if is_float else low <= value < high + 1
        if not in_range and (math.isfinite(value) or not is_float):
            b.emit_runtime_check(
                b.constant(True), _describe_overflow(b, f"`{name}` = {value}", dtype)
            )
    elif isinstance(value, Expr | SSAValue):
        source = b.operand(value, INT64) if isinstance(value, Expr) else value
        if (overflows := _detect_overflow(b, source, low, high, is_float)) is not None:
            b.emit_runtime_check(overflows, _describe_overflow(b, f"`{name}`", dtype))
    return b.operand(value, dtype)


def convert_single_element(b: AtenBuilder, value: Operand) -> SSAValue:
    """Convert `value` as eager does to fill one element: only a 16-bit float may overflow."""
    dtype = b.spec.dtype
    return (
        b.operand(value, dtype)
        if dtype in FLOAT16_DTYPES
        else convert_scalar(b, "value", value, dtype)
    )


def _is_float(value: Operand) -> bool:
    if isinstance(value, SSAValue):
        return get_dtype_kind(get_dtype(value)) == "f"
    return isinstance(value, float)


def _detect_overflow(
    b: AtenBuilder, value: SSAValue, low: float, high: float, is_float: bool
) -> SSAValue | None:
    """Whether `value` is outside [`low`, `high`] at run time, or None if it cannot be."""
    source_low, source_high = get_limits(get_dtype(value))
    source_is_float = _is_float(value)
    if low <= source_low and source_high <= high and (is_float or not source_is_float):
        return None
    if is_float:
        magnitude = b.apply("abs", b.cast(value, FLOAT64))
        return b.apply("and", b.apply("gt", magnitude, high), b.apply("lt", magnitude, math.inf))
    if source_is_float:
        value = b.cast(value, FLOAT64)
        bounds = b.apply("ge", value, low), b.apply("lt", value, float(high + 1))
    else:
        low, high = max(low, source_low), min(high, source_high)
        bounds = b.apply("ge", value, low), b.apply("le", value, high)
    return b.apply("not", b.apply("and", *bounds))


def _describe_overflow(b: AtenBuilder, argument: str, dtype: DType) -> str:
    return f"{b.node.target}: {argument} cannot be converted to type {dtype} without overflow"
