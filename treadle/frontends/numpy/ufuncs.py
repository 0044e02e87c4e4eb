"""Ufunc calls: NumPy resolves the loop dtypes, and an elementwise op or a formula is recorded."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from treadle.dialects.types import BOOL, FLOAT16, FLOAT32, Array, DType
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.checks import check_nonnegative
from treadle.frontends.numpy.complex_functions import (
    COMPLEX_RULES,
    compute_complex_power,
    multiply_fused,
)
from treadle.frontends.numpy.contractions import GUFUNCS
from treadle.frontends.numpy.control import while_loop
from treadle.frontends.numpy.numbers import NumberTracer, is_traced_python_int
from treadle.frontends.numpy.special import SPECIAL_UFUNC_RULES
from treadle.frontends.numpy.trace import (
    Rule,
    Rules,
    Trace,
    get_operand_trace,
    get_promotion_operand,
    require_supported_values,
    result_type,
)
from treadle.frontends.numpy.tracer import Tracer, find_tracers

type Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

_COMPARISONS = {
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip
_SAME_NAME = (
    "add", "sign", "sqrt", "floor", "ceil", "trunc", "copysign", "nextafter", "exp", "exp2",
    "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt",
    "hypot",
)  # fmt: skip
_PRIMITIVES = _COMPARISONS | {name: name for name in _SAME_NAME} | {
    "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "absolute": "abs",
    "fabs": "abs", "maximum": "max", "minimum": "min", "floor_divide": "floor_div",
    "remainder": "mod", "fmod": "rem", "power": "pow", "float_power": "pow", "rint": "round",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not",
    "left_shift": "shl", "right_shift": "shr", "arcsin": "asin", "arccos": "acos",
    "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh", "arccosh": "acosh",
    "arctanh": "atanh",
}  # fmt: skip
_NEGATIVE_POWER = "Integers to negative integer powers are not allowed, got the exponent {}"
_ON_BOOL = {"add": "or", "multiply": "and"}
_OUTER_KEEPS_NUMBERS_WEAK = np.add.outer(np.zeros(1, FLOAT32), 1.0).dtype == FLOAT32
"""True since NumPy 2.6."""
_IDENTITY_KINDS = {
    "absolute": "bu", "floor": "biu", "ceil": "biu", "trunc": "biu", "positive": "biufc",
    "conjugate": "iuf",
}  # fmt: skip


def _make_logaddexp(exp: np.ufunc, scale: float) -> Callable[[Array, Array], object]:
    def formula(a: Array, b: Array) -> object:
        difference = np.where(a == b, 0, -abs(a - b))  # The difference of equal infinities is NaN.
        return np.maximum(a, b) + np.log1p(exp(difference)) * scale

    return formula


def _reciprocal(x: Array) -> object:
    if x.dtype.kind == "f":
        return 1 / x
    with np.errstate(all="ignore"):
        of_zero = np.reciprocal(x.dtype.type(0))
    return np.where(x == 0, of_zero, x * (abs(x) == 1))


def _ldexp(x: Array, exponent: Array) -> Array:
    """Multiply by exact powers of two, the furthest from 1 last, so that only one step rounds."""
    limits = np.finfo(x.dtype)
    low, high = limits.minexp, limits.maxexp - 1
    powers = get_operand_trace(x).tracer(np.ldexp(x.dtype.type(1), np.arange(low, high + 1)))
    last = np.clip(exponent, low, high)
    middle = np.clip(exponent - last, low, high)
    for part in (np.clip(exponent - last - middle, low, high), middle, last):
        x = x * powers[part - low]
    return x


def _frexp(x: Array) -> object:
    is_finite_nonzero = np.isfinite(x) & (x != 0)
    estimate = np.where(is_finite_nonzero, np.floor(np.log2(abs(x))) + 1, 0).astype(np.int32)
    mantissa = abs(_ldexp(x, -estimate))
    exponent = np.where(is_finite_nonzero, estimate + (mantissa >= 1) - (mantissa < 0.5), 0)
    return _ldexp(x, -exponent), exponent


def _spacing(x: Array) -> object:
    upward = np.full_like(x, np.inf)
    # NumPy steps away from zero, except in float16.
    toward = upward if x.dtype == FLOAT16 else np.where(x < 0, -upward, upward)
    return np.where(np.isinf(x), np.nan, np.nextafter(x, toward) - x)


def _bitwise_count(x: Array) -> object:
    bits = _unsigned_abs(x)
    ones = np.iinfo(bits.dtype).max
    bits = bits - ((bits >> 1) & ones // 3)
    bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
    return ((bits + (bits >> 4)) & ones // 17) * (ones // 255) >> 8 * (x.itemsize - 1)


def _unsigned_abs(x: Array) -> Array:
    return abs(x).astype(f"u{x.itemsize}")


def _gcd(a: Array, b: Array) -> Array:
    def step(pair: Sequence[Array]) -> Sequence[Array]:
        x, y = pair
        return [np.where(y == 0, x, y), x % y]  # A remainder by zero is zero.

    start: Sequence[Array] = [*np.broadcast_arrays(_unsigned_abs(a), _unsigned_abs(b))]
    return while_loop(lambda pair: pair[1].any(), step, start)[0]


def _nextafter_float16(x: Array, toward: Array) -> object:
    """Float16 `nextafter`: add just over half an ULP, so that rounding gives the next value."""
    max_finite = float(np.finfo(FLOAT16).max)
    step = np.maximum(abs(x) * (2.0**-11 + 2.0**-21), 2.0**-24)
    step = np.where(toward > x, step, -step)
    moved = np.where(np.isinf(x), max_finite, x + step)
    moved = np.where(x == 0, moved, np.copysign(moved, x))
    return np.where(x == toward, x, np.where(toward != toward, toward, moved))


def _heaviside(x: Array, at_zero: Array) -> object:
    sign = np.sign(x)
    step = np.maximum(sign, 0)
    return np.where(x == 0, at_zero, step)


def _modf(x: Array) -> object:
    integral = np.trunc(x)
    fraction = np.where(np.isinf(x), 0, x - integral)
    return np.copysign(fraction, x), integral


_FORMULAS: dict[str, Rule] = {
    "square": lambda x: x * x,
    "reciprocal": _reciprocal,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf if x.dtype.kind == "f" else np.zeros_like(x, bool),
    "isfinite": lambda x: abs(x) < np.inf if x.dtype.kind == "f" else np.ones_like(x, bool),
    "signbit": lambda x: np.copysign(1, x) < 0,
    "logical_not": lambda x: ~x.astype(bool),
    "logical_and": lambda a, b: a.astype(bool) & b.astype(bool),
    "logical_or": lambda a, b: a.astype(bool) | b.astype(bool),
    "logical_xor": lambda a, b: a.astype(bool) ^ b.astype(bool),
    "fmax": lambda a, b: np.where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | (b != b), a, b),
    "heaviside": _heaviside,
    "logaddexp": _make_logaddexp(np.exp, 1),
    "logaddexp2": _make_logaddexp(np.exp2, 1 / math.log(2)),
    "divmod": lambda a, b: (a // b, a % b),
    "modf": _modf,
    "ldexp": _ldexp,
    "frexp": _frexp,
    "spacing": _spacing,
    "gcd": _gcd,
    "lcm": lambda a, b: _unsigned_abs(a) // _gcd(a, b) * _unsigned_abs(b),
    "bitwise_count": _bitwise_count,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (x.dtype.type(np.pi) / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / x.dtype.type(np.pi))),
    **GUFUNCS,
    **SPECIAL_UFUNC_RULES,
}
_POWERS: dict[complex, Rule] = {
    -1: np.reciprocal,
    0: np.ones_like,
    0.5: np.sqrt,
    1: np.positive,
    2: np.square,
}
"""The scalar exponents for which NumPy's `power` does not call `pow`."""


def call(
    ufunc: np.ufunc,
    *inputs: object,
    out: Sequence[object] | None = None,
    where: object = True,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
    axis: int | None = None,
) -> object:
    name, trace = ufunc.__name__, get_operand_trace(*inputs, *out or (), where)
    is_supported = name in _PRIMITIVES or name in _FORMULAS or name in _IDENTITY_KINDS
    if (
        not is_supported
        or getattr(
            sys.modules.get("scipy.special") if name in SPECIAL_UFUNC_RULES else np, name, None
        )
        is not ufunc
    ):
        if not out and where is True and all(x.host_expression for x in find_tracers(inputs)):
            return ufunc(
                *[trace.static(x) if isinstance(x, Tracer) else x for x in inputs], dtype=dtype
            )
        raise UnsupportedError(f"{name} cannot be traced: call it outside the jitted function")
    targets = [x if x is None else trace.destination(x) for x in out or [None] * ufunc.nout]
    has_python_int = name in _COMPARISONS and any(map(is_traced_python_int, inputs))
    if has_python_int and result_type(*inputs).kind in "iu":
        # The comparison is exact, even if the int overflows the other operand's dtype.
        inputs = tuple(trace.result(x.value) if is_traced_python_int(x) else x for x in inputs)
    operand_dtypes = (
        *map(_get_operand_dtype, inputs),
        *[x if x is None else x.dtype for x in targets],
    )
    loop = _resolve_loop_dtypes(
        ufunc, operand_dtypes, None if dtype is None else np.dtype(dtype), casting
    )
    if name == "vecdot" and axis is not None:
        inputs = tuple(
            map(partial(np.moveaxis, source=axis, destination=-1), map(trace.tracer, inputs))
        )
    else:
        require_supported_values(axis=(axis, [None]))
    with trace.masking_checks(None if where is True else as_mask(trace, where)):
        computed = _compute_ufunc(trace, ufunc, inputs, loop[: ufunc.nin])
    values = computed if isinstance(computed, tuple) else (computed,)
    results = [
        _store_result(trace.result(trace.cast(value, result_dtype)), target, where)
        for value, result_dtype, target in zip(values, loop[ufunc.nin :], targets, strict=True)
    ]
    return tuple(results) if ufunc.nout > 1 else results[0]


def _resolve_loop_dtypes(
    ufunc: np.ufunc,
    operand_dtypes: tuple[DType | type | None, ...],
    dtype: DType | None,
    casting: Casting,
) -> Sequence[DType]:
    if dtype is not None:
        signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
        return ufunc.resolve_dtypes(operand_dtypes, signature=signature, casting=casting)
    return ufunc.resolve_dtypes(operand_dtypes, casting=casting)


def _get_operand_dtype(operand: object) -> DType | type:
    example = get_promotion_operand(operand)
    if isinstance(example, np.dtype):
        return example
    return (
        BOOL
        if isinstance(example, bool)
        else next(t for t in (int, float, complex) if isinstance(example, t))
    )


def _store_result(result: Tracer, target: Tracer | None, where: object) -> Tracer:
    if target is None:
        if where is not True:
            raise UnsupportedError("`where` without `out` leaves elements unset; use np.where")
        return result
    if where is True and result.shape == target.shape:
        target.overwrite(target.builder.cast(result.value, target.dtype))
        return target
    stored = result.astype(target.dtype)
    selected = stored if where is True else np.where(as_mask(target.owner, where), stored, target)
    target.overwrite(target.owner.tracer(np.broadcast_to(selected, target.shape)).value)
    return target


def as_mask(trace: Trace, where: object) -> Tracer:
    mask = trace.tracer(where)
    if mask.dtype != BOOL:
        raise TypeError(f"`where` must be bool, not {mask.dtype}")
    return mask


def _compute_ufunc(
    trace: Trace, ufunc: np.ufunc, inputs: Sequence[object], dtypes: Sequence[DType]
) -> object:
    name, kind = ufunc.__name__, dtypes[0].kind
    if (
        name in _COMPARISONS
        and (folded := _fold_out_of_range_comparison(trace, ufunc, inputs)) is not None
    ):
        return folded
    operands = [trace.array(trace.cast(*pair)) for pair in zip(inputs, dtypes, strict=True)]
    if ufunc.signature is None and len({x.shape for x in operands if x.shape}) > 1:
        np.broadcast_shapes(*[x.shape for x in operands])
    if name in _COMPARISONS and dtypes[0] != dtypes[1]:  # int64 with uint64.
        a, b = operands
        negatives: list[Any] = [np.minimum(x, 0) for x in operands]
        by_sign = ufunc(*[x.astype(np.int64) for x in negatives])
        return np.where((a < 0) | (b < 0), by_sign, ufunc(*[x.astype(np.uint64) for x in operands]))
    if kind in _IDENTITY_KINDS.get(name, ""):
        return operands[0]
    formula = (kind == "c" and COMPLEX_RULES.get(name)) or _FORMULAS.get(name)
    if _PRIMITIVES.get(name) == "pow":
        return _compute_power(name, inputs, *operands)
    if name == "multiply" and kind == "c" and any(x.ndim for x in operands):
        formula = multiply_fused
    if name == "nextafter" and dtypes[0] == FLOAT16:
        formula = _nextafter_float16
    if formula is None:
        primitive = _ON_BOOL[name] if kind == "b" and name in _ON_BOOL else _PRIMITIVES[name]
        return trace.array(trace.builder.apply(primitive, *[x.value for x in operands]))
    if formula is not _spacing:  # NumPy's float16 loops round only their result.
        operands = [x.astype(FLOAT32) if x.dtype == FLOAT16 else x for x in operands]
    return formula(*operands)


def _compute_power(name: str, inputs: Sequence[object], base: Any, exponent: Any) -> object:
    trace, kind = get_operand_trace(base), base.dtype.kind
    constant = None if find_tracers(inputs[1:]) else np.asarray(inputs[1], base.dtype)
    if kind == "i" and constant is not None and (constant < 0).any():
        raise ValueError(_NEGATIVE_POWER.format(constant.min()))
    if kind == "i" and base.size:
        check_nonnegative(exponent, _NEGATIVE_POWER)
    number = constant.item() if constant is not None and constant.ndim == 0 else None
    if kind == "c":
        return compute_complex_power(base, exponent if number is None else number)
    # `sqrt` differs from `pow` at -0 and -inf. NumPy uses it for an array to a scalar 0.5, but
    # in float16 only from the operator.
    uses_sqrt = name == "power" and kind == "f" and not exponent.ndim
    uses_sqrt &= not isinstance(inputs[0], np.generic | float | int)
    uses_sqrt &= base.dtype != FLOAT16 or type(inputs[1]) is NumberTracer
    if number in _POWERS and (number != 0.5 or uses_sqrt):
        return _POWERS[number](base)
    result = trace.array(trace.builder.apply("pow", base.value, exponent.value))
    if uses_sqrt and number is None and not trace.is_pattern:
        root = np.where(base == 0, base, np.nan)
        return np.where((exponent == 0.5) & ((base == 0) | (base == -np.inf)), root, result)
    return result


def _fold_out_of_range_comparison(
    trace: Trace, ufunc: np.ufunc, inputs: Sequence[object]
) -> Tracer | None:
    """Return the constant result of comparing an integer array to an out-of-range Python int."""
    for array, number in (inputs, inputs[::-1]):
        if type(number) is int and isinstance(array, Tracer) and array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            if not limits.min <= number <= limits.max:
                result = ufunc(*[x if x is number else array.dtype.type(0) for x in inputs])
                return trace.tracer(np.broadcast_to(result, array.shape))
    return None


def outer(ufunc: np.ufunc, a: object, b: object, dtype: DTypeLike | None = None) -> object:
    x, y = map(get_operand_trace(a, b).tracer, (a, b))
    if _OUTER_KEEPS_NUMBERS_WEAK and not (x.ndim and y.ndim):
        return call(ufunc, a, b, dtype=dtype)
    return call(ufunc, x[(..., *[None] * y.ndim)], y[...], dtype=dtype)


RULES: Rules = {"__call__": call, "outer": outer}
