"""Elementwise ops, with PyTorch's promotion and the roundings of its vectorized CPU kernels."""

import math
from functools import partial

from xdsl.ir import SSAValue

from treadle.dialects.graph import ConstantOp, GeluOp, SigmoidOp
from treadle.dialects.types import (
    BOOL,
    FLOAT16,
    FLOAT16_DTYPES,
    FLOAT64,
    INT64,
    get_dtype_kind,
    spec_of,
)
from treadle.errors import UnsupportedError
from treadle.frontends.torch.builder import AtenBuilder, Operand, Rule
from treadle.frontends.torch.scalars import convert_scalar, convert_single_element, get_limits

_SAME_NAME = """
    acos acosh asin asinh atan atan2 atanh copysign cos cosh erf exp exp2 expm1 hypot
    log log10 log1p log2 neg sin sinh sqrt tan tanh
"""
_RENAMED = {
    "maximum": "max",
    "max.other": "max",
    "minimum": "min",
    "min.other": "min",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "not",
    "bitwise_left_shift": "shl",
    "bitwise_right_shift": "shr",
    "__lshift__": "shl",
    "__rshift__": "shr",
}


def apply_function(name: str, b: AtenBuilder, *operands: Operand) -> SSAValue:
    return b.apply(name, *map(b.promote, operands))


def apply_comparison(name: str, b: AtenBuilder, x: Operand, y: Operand) -> SSAValue:
    return b.apply(name, b.operand(x, b.get_promoted_dtype()), b.operand(y, b.get_promoted_dtype()))


def apply_logical(name: str, b: AtenBuilder, *operands: Operand) -> SSAValue:
    return b.apply(name, *(b.operand(x, BOOL) for x in operands))


def apply_rounding(name: str, b: AtenBuilder, x: SSAValue) -> SSAValue:
    return b.compute(name, x) if get_dtype_kind(b.working) == "f" else x


def round_decimals(b: AtenBuilder, x: SSAValue, decimals: int) -> SSAValue:
    scale_op, unscale_op = ("mul", "div") if decimals >= 0 else ("div", "mul")
    scale = 10.0 ** abs(decimals)
    return b.compute(unscale_op, b.compute("round", b.compute(scale_op, x, scale)), scale)


def _multiply_add(b: AtenBuilder, x: Operand, y: Operand, addend: Operand) -> SSAValue:
    if get_dtype_kind(b.working) == "f":
        return b.compute("fma", x, y, addend)
    return b.compute("add", addend, b.compute("mul", x, y))


def add(b: AtenBuilder, x: Operand, y: Operand, alpha: Operand = 1) -> SSAValue:
    if b.working == BOOL:
        return b.compute("or", x, b.compute("and", y, alpha))
    if alpha in (1, -1):
        return apply_function("add" if alpha == 1 else "sub", b, x, y)
    factor = convert_scalar(b, "alpha", alpha, b.spec.dtype)
    return _multiply_add(b, b.promote(y), factor, b.promote(x))


def subtract(b: AtenBuilder, x: Operand, y: Operand, alpha: Operand) -> SSAValue:
    return add(b, x, y, b.apply("neg", alpha) if isinstance(alpha, SSAValue) else -alpha)


def _is_scalar(x: Operand) -> bool:
    return not isinstance(x, SSAValue) or spec_of(x).size == 1


def _promote_factors(b: AtenBuilder, x: Operand, y: Operand) -> tuple[SSAValue, SSAValue]:
    """The kernels of mul and div read a scalar `y` before it is rounded to a 16-bit float."""
    return b.promote(x), b.operand(y) if _is_scalar(y) else b.promote(y)


def multiply(b: AtenBuilder, x: Operand, y: Operand) -> SSAValue:
    return b.apply("and" if b.working == BOOL else "mul", *_promote_factors(b, x, y))


def add_product(b: AtenBuilder, x: SSAValue, y: SSAValue, z: SSAValue, value: Operand) -> SSAValue:
    factor = convert_scalar(b, "value", value, b.working)
    scaled = b.promote(y) if value == 1 else b.apply("mul", factor, b.promote(y))
    return _multiply_add(b, scaled, b.promote(z), b.promote(x))


def add_quotient(b: AtenBuilder, x: SSAValue, y: SSAValue, z: SSAValue, value: Operand) -> SSAValue:
    scaled = b.apply("mul", convert_scalar(b, "value", value, b.working), b.promote(y))
    return b.apply("add", b.promote(x), b.apply("div", scaled, b.promote(z)))


def interpolate(b: AtenBuilder, start: SSAValue, end: SSAValue, weight: SSAValue) -> SSAValue:
    """Starts from the nearer of `start` and `end`, so that weights of 0 and 1 are exact."""
    start, end = b.promote(start), b.promote(end)
    is_near_start = b.apply("lt", b.apply("abs", weight), 0.5)
    slope = b.where(is_near_start, weight, b.apply("sub", weight, 1))
    return b.apply("fma", slope, b.apply("sub", end, start), b.where(is_near_start, start, end))


def apply_division(name: str, b: AtenBuilder, x: Operand, y: Operand) -> SSAValue:
    """An integer divisor is checked at run time, unless it is a nonzero constant."""
    divisor = b.operand(y)
    is_nonzero = isinstance(divisor.owner, ConstantOp) and divisor.owner.array.all()
    if get_dtype_kind(b.working) != "f" and not is_nonzero:
        b.emit_runtime_check(
            b.apply("eq", divisor, 0), "ZeroDivisionError: an integer is divided by zero"
        )
    return b.compute(name, x, divisor)


def fmod(b: AtenBuilder, x: Operand, y: Operand) -> SSAValue:
    return apply_division("rem", b, b.promote(x), b.promote(y))


def remainder(b: AtenBuilder, x: Operand, y: Operand) -> SSAValue:
    """A zero result has the sign of `x`, where NumPy's has that of `y`."""
    result = apply_division("mod", b, x := b.promote(x), b.promote(y))
    if get_dtype_kind(b.working) != "f":
        return result
    return b.where(b.apply("eq", result, 0), b.apply("copysign", result, x), result)


def divide(b: AtenBuilder, x: Operand, y: Operand, mode: str | None = None) -> SSAValue:
    operands = _promote_factors(b, x, y)
    if mode == "floor":
        return apply_division("floor_div", b, *operands)
    if get_dtype_kind(b.working) != "f":
        return apply_division("trunc_div", b, *operands)
    quotient = b.apply("div", *operands)
    if mode is None:
        return quotient
    return b.apply("trunc", quotient if _is_scalar(y) else b.promote(quotient))


def raise_to_scalar(b: AtenBuilder, x: SSAValue, exponent: Operand) -> SSAValue:
    """Eager has a formula for each of a few exponents, in every dtype but float16."""
    if get_dtype_kind(b.working) != "f":
        return _raise_integer_to_scalar(b, x, exponent)
    if b.spec.dtype in FLOAT16_DTYPES:
        rounded_exponent = convert_scalar(b, "exponent", exponent, b.spec.dtype)
    else:
        rounded_exponent = b.operand(exponent)
    x = b.promote(x)
    if b.spec.dtype != FLOAT16 and isinstance(exponent, int | float):
        match exponent:
            case 0.5:
                return b.apply("sqrt", x)
            case -0.5:
                return b.apply("div", 1, b.apply("sqrt", x))
            case -1:
                return b.apply("div", 1, x)
            case 2:
                return b.apply("mul", x, x)
            case 3:
                return b.apply("mul", b.promote(b.apply("mul", x, x)), x)
            case -2:
                return b.apply("div", 1, b.promote(b.apply("mul", x, x)))
    return b.compute("pow", x, rounded_exponent)


def _raise_integer_to_scalar(b: AtenBuilder, x: SSAValue, exponent: Operand) -> SSAValue:
    message = "Integers to negative integer powers are not allowed"
    if not isinstance(exponent, int | float):
        b.emit_runtime_check(b.apply("lt", b.operand(exponent, INT64), 0), message)
    elif exponent < 0:
        b.emit_runtime_check(b.constant(True), f"{message}, got `exponent` = {exponent}")
    return b.compute("pow", x, convert_scalar(b, "exponent", exponent, b.spec.dtype))


def clamp(b: AtenBuilder, x: SSAValue, low: SSAValue | None, high: SSAValue | None) -> SSAValue:
    clamped = b.promote(x) if low is None else b.apply("max", b.promote(x), b.promote(low))
    return clamped if high is None else b.apply("min", clamped, b.promote(high))


def clamp_to_scalars(
    b: AtenBuilder, x: SSAValue, low: Operand | None, high: Operand | None
) -> SSAValue:
    return clamp(b, x, _convert_bound(b, "min", low), _convert_bound(b, "max", high))


def _convert_bound(b: AtenBuilder, name: str, bound: Operand | None) -> SSAValue | None:
    """For integers, a `min` below the dtype's range or a `max` above it has no effect."""
    if bound is None:
        return None
    if get_dtype_kind(b.spec.dtype) in "iu":
        low, high = get_limits(b.spec.dtype)
        if isinstance(bound, int | float):
            bound = max(bound, low) if name == "min" else min(bound, high)
        elif b.spec.dtype != INT64:
            function_name, limit = ("max", low) if name == "min" else ("min", high)
            bound = b.apply(function_name, b.operand(bound, INT64), limit)
    return convert_scalar(b, name, bound, b.spec.dtype)


def apply_threshold(b: AtenBuilder, x: SSAValue, threshold: Operand, value: Operand) -> SSAValue:
    is_below = b.compute("le", x, convert_scalar(b, "threshold", threshold, b.working))
    return b.where(is_below, convert_scalar(b, "value", value, b.spec.dtype), x)


def fill_masked(b: AtenBuilder, x: SSAValue, mask: SSAValue, value: Operand) -> SSAValue:
    return where(b, mask, convert_scalar(b, "value", value, b.spec.dtype), x)


def replace_non_finite(
    b: AtenBuilder, x: SSAValue, nan: float | None, positive: float | None, negative: float | None
) -> SSAValue:
    """Unlike a fill value, a replacement may overflow the dtype."""
    if get_dtype_kind(b.working) != "f":
        return x
    low, high = get_limits(b.spec.dtype)
    result = where(b, b.apply("ne", x, x), 0 if nan is None else nan, x)
    result = where(b, b.apply("eq", x, math.inf), high if positive is None else positive, result)
    return where(b, b.apply("eq", x, -math.inf), low if negative is None else negative, result)


def sign(b: AtenBuilder, x: SSAValue) -> SSAValue:
    """Return the sign of `x`, which is 0 for NaN."""
    if b.working == BOOL:
        return x
    return b.compute("sub", b.apply("gt", x, 0), b.apply("lt", x, 0))


def apply_ignoring_nan(name: str, b: AtenBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    x, y = b.promote(x), b.promote(y)
    return b.apply(name, b.where(b.apply("eq", x, x), x, y), b.where(b.apply("eq", y, y), y, x))


def next_after(b: AtenBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    if b.spec.dtype in FLOAT16_DTYPES:
        raise UnsupportedError(f"is not supported on {b.spec.dtype}")
    return b.compute("nextafter", x, y)


def where(b: AtenBuilder, condition: SSAValue, x: Operand, y: Operand) -> SSAValue:
    return b.where(b.cast(condition, BOOL), b.operand(x, b.spec.dtype), y)


def select(b: AtenBuilder, condition: SSAValue, *choices: Operand) -> SSAValue:
    """An exported program keeps the overloads that take a Python number."""
    x, y = (v if isinstance(v, SSAValue) else convert_single_element(b, v) for v in choices)
    return where(b, condition, x, y)


RULES: dict[str, Rule] = {
    **{name: partial(apply_function, name) for name in _SAME_NAME.split()},
    **{name: partial(apply_function, graph_name) for name, graph_name in _RENAMED.items()},
    **{name: partial(apply_comparison, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"logical_{name}": partial(apply_logical, name) for name in ("and", "or", "xor", "not")},
    **{name: partial(apply_rounding, name) for name in ("ceil", "floor", "round", "trunc")},
    "abs": lambda b, x: x if b.working == BOOL else b.compute("abs", x),
    "add": add,
    "addcdiv": add_quotient,
    "addcmul": add_product,
    "clamp.default": clamp_to_scalars,
    "clamp.Tensor": clamp,
    "div": divide,
    "floor_divide": lambda b, x, y: divide(b, x, y, "floor"),
    "fmax": partial(apply_ignoring_nan, "max"),
    "fmin": partial(apply_ignoring_nan, "min"),
    "fmod": fmod,
    "gelu": lambda b, x, approximation: b.emit(
        GeluOp, b.operand(x), approximate=approximation == "tanh"
    ),
    "hardtanh": clamp_to_scalars,
    "isinf": lambda b, x: b.apply("eq", b.apply("abs", b.cast(x, FLOAT64)), math.inf),
    "isnan": lambda b, x: b.apply("ne", x, x),
    "lerp.Scalar": lambda b, x, y, weight: interpolate(
        b, x, y, convert_scalar(b, "weight", weight, b.working)
    ),
    "lerp.Tensor": lambda b, x, y, weight: interpolate(b, x, y, b.promote(weight)),
    "masked_fill": fill_masked,
    "mul": multiply,
    "nan_to_num": replace_non_finite,
    "nextafter": next_after,
    "pow": partial(apply_function, "pow"),
    "pow.Tensor_Scalar": raise_to_scalar,
    "prims.fma": partial(apply_function, "fma"),
    "reciprocal": lambda b, x: b.compute("div", 1, x),
    "relu": lambda b, x: b.compute("max", x, 0),
    "remainder": remainder,
    "round.decimals": round_decimals,
    "rsqrt": lambda b, x: b.compute("div", 1, b.compute("sqrt", x)),
    "sigmoid": lambda b, x: b.emit(SigmoidOp, b.operand(x)),
    "sign": sign,
    "signbit": lambda b, x: b.apply("lt", b.apply("copysign", 1, b.cast(x, FLOAT64)), 0),
    "sub": subtract,
    "threshold": apply_threshold,
    "true_divide": divide,
    "where": select,
}
