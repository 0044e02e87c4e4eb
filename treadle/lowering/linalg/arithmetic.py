"""Lowers arith and math ops to functions that have NumPy's semantics.

MLIR's integers have no sign: each op says how it reads its operands. A set `i1` read as signed is
-1. Every rule works on operands read that way, and its result is narrowed to the op's type.
"""

from collections.abc import Callable

import numpy as np
from xdsl.ir import Operation, SSAValue

from treadle.dialects.locations import get_op_name
from treadle.dialects.loop import ConstantOp, LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import BOOL, FLOAT32, FLOAT64, DType, get_dtype, get_dtype_kind
from treadle.lowering.linalg.reading import (
    get_int_property,
    get_scalar_dtype,
    make_unsupported_error,
)
from treadle.lowering.linalg.rounding import RoundingMode, truncate_float

type Rule = Callable[..., SSAValue]

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf exp exp2
    expm1 floor fma log log10 log1p log2 sin sinh sqrt tan tanh trunc"""
_FUNCTIONS = {
    **{f"math.{name}": name for name in _SAME_NAME.split()},
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "fi"},
    **{f"arith.{name}{kind}": name for name in ("max", "min") for kind in ("si", "ui")},
    **{f"arith.{name}i": name for name in ("and", "or", "xor", "shl")},
    "arith.divf": "div", "arith.remf": "rem", "arith.negf": "neg",
    "arith.divsi": "trunc_div", "arith.divui": "trunc_div", "arith.floordivsi": "floor_div",
    "arith.remsi": "rem", "arith.remui": "rem", "arith.shrsi": "shr", "arith.shrui": "shr",
    "math.absf": "abs", "math.absi": "abs", "math.powf": "pow", "math.ipowi": "pow",
    "math.roundeven": "round",
}  # fmt: skip
_CASTS = {
    *(f"arith.{name}" for name in ("extf", "extsi", "extui", "truncf", "trunci", "fptosi")),
    *(f"arith.{name}" for name in ("sitofp", "uitofp", "index_cast", "index_castui")),
    "builtin.unrealized_conversion_cast",
}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "lt", "le", "gt", "ge")
_FIRST_UNSIGNED_COMPARISON = 6
_OPTIONAL_FLAGS = {"fastmath", "overflowFlags", "isExact", "nonNeg"}
"""These only allow other results, so they may be ignored."""
_READ_ATTRIBUTES = {
    "arith.cmpi": "predicate",
    "arith.cmpf": "predicate",
    "arith.truncf": "roundingmode",
}


def lower_scalar_op(b: LoopBuilder, op: Operation, operands: Values) -> SSAValue:
    name, dtype = get_op_name(op), get_scalar_dtype(op.results[0])
    if dtype == BOOL and name in ("math.ctlz", "math.cttz"):
        return b.apply("not", *operands)
    if name == "arith.select" or (dtype == BOOL and _FUNCTIONS.get(name) in ("and", "or", "xor")):
        return b.apply(_FUNCTIONS.get(name, "select"), *operands)
    operands = [cast_operand(b, x, unsigned=reads_unsigned(op)) for x in operands]
    if name in _FUNCTIONS:
        result = b.apply(_FUNCTIONS[name], *operands)
    elif name in _RULES:
        result = _RULES[name](b, *operands)
    elif "roundingmode" in op.properties:
        result = truncate_float(
            b, operands[0], dtype, RoundingMode(get_int_property(op, "roundingmode"))
        )
    elif name in _CASTS:
        result = operands[0]
    elif name == "arith.fptoui":
        result = b.cast(operands[0], np.dtype(f"u{dtype.itemsize}"))
    elif name == "arith.cmpi":
        result = b.apply(COMPARISONS[get_int_property(op, "predicate")], *operands)
    elif name == "arith.cmpf":
        result = _compare_floats(b, get_int_property(op, "predicate"), *operands)
    else:
        raise make_unsupported_error(op, "this op cannot be imported")
    if unknown := op.properties.keys() - _OPTIONAL_FLAGS - {_READ_ATTRIBUTES.get(name)}:
        raise make_unsupported_error(op, f"the attribute `{min(unknown)}` cannot be imported")
    return narrow_result(b, result, dtype)


def reads_unsigned(op: Operation) -> bool:
    name = get_op_name(op)
    if name == "arith.cmpi":
        return get_int_property(op, "predicate") >= _FIRST_UNSIGNED_COMPARISON
    return name.endswith(("ui", "uitofp", "ctlz", "cttz", "ctpop"))


def cast_operand(b: LoopBuilder, value: SSAValue, *, unsigned: bool) -> SSAValue:
    """Cast `value` to a type that supports arithmetic, as signed or `unsigned`."""
    dtype = get_dtype(value)
    if dtype == BOOL:
        byte = b.cast(value, np.dtype("u1" if unsigned else "i1"))
        return byte if unsigned else b.apply("neg", byte)
    if get_dtype_kind(dtype) == "f":
        return value if dtype == FLOAT64 else b.cast(value, FLOAT32)
    return b.cast(value, np.dtype(f"u{dtype.itemsize}")) if unsigned else value


def narrow_result(b: LoopBuilder, value: SSAValue, dtype: DType) -> SSAValue:
    """Truncating to `i1` keeps the lowest bit, where NumPy's cast would test for zero."""
    if dtype == BOOL and get_dtype(value) != BOOL:
        value = b.apply("and", b.cast(value, np.dtype("i1")), 1)
    return b.cast(value, dtype)


def is_nan(b: LoopBuilder, x: SSAValue) -> SSAValue:
    return b.apply("ne", x, x)


_FLOAT_PREDICATES = ("", "=", ">", ">=", "<", "<=", "<>", "<=>")
"""The orderings for which each of `cmpf`'s first eight predicates holds."""


def decode_float_predicate(predicate: int) -> tuple[str, bool]:
    """Return the orderings for which `predicate` holds, and whether it holds for a NaN operand."""
    if predicate < len(_FLOAT_PREDICATES):
        return _FLOAT_PREDICATES[predicate], False
    return (*_FLOAT_PREDICATES[1:-1], "", "<=>")[predicate - len(_FLOAT_PREDICATES)], True


def _compare_floats(b: LoopBuilder, predicate: int, x: SSAValue, y: SSAValue) -> SSAValue:
    orderings, if_unordered = decode_float_predicate(predicate)
    if if_unordered:
        orderings = "".join(sign for sign in "<=>" if sign not in orderings)
    tests = {"=": "eq", ">": "gt", ">=": "ge", "=>": "ge", "<": "lt", "<=": "le"}
    if orderings in tests:
        holds = b.apply(tests[orderings], x, y)
    elif orderings:
        holds = b.apply(
            "or", b.apply("lt", x, y), b.apply("gt" if orderings == "<>" else "ge", x, y)
        )
    else:
        holds = b.constant(False, BOOL)
    return b.apply("not", holds) if if_unordered else holds


def _emit_min_max(b: LoopBuilder, function: str, x: SSAValue, y: SSAValue) -> SSAValue:
    """Emit `maximumf` or `minimumf`: NaN propagates, and -0.0 is less than 0.0."""
    result = b.apply(function, x, y)
    if any(isinstance(v.owner, ConstantOp) and v.owner.number.value != 0 for v in (x, y)):
        return result
    zeros = b.apply("and", b.apply("eq", x, 0), b.apply("eq", y, 0))
    if function == "max":
        return b.apply("select", zeros, b.apply("add", x, y), result)
    return b.apply("select", zeros, b.apply("neg", b.apply("sub", b.apply("neg", x), y)), result)


def _emit_min_max_num(b: LoopBuilder, function: str, x: SSAValue, y: SSAValue) -> SSAValue:
    """Emit `maxnumf` or `minnumf`, which ignore a NaN operand."""
    both = b.apply("select", is_nan(b, y), x, b.apply(function, x, y))
    return b.apply("select", is_nan(b, x), y, both)


def _round_half_away(b: LoopBuilder, x: SSAValue) -> SSAValue:
    truncated = b.apply("trunc", x)
    away = b.apply("add", truncated, b.apply("copysign", 1, x))
    return b.apply(
        "select", b.apply("ge", b.apply("abs", b.apply("sub", x, truncated)), 0.5), away, truncated
    )


def _raise_to_integer(b: LoopBuilder, x: SSAValue, exponent: SSAValue) -> SSAValue:
    base = b.cast(x, FLOAT64)
    power = b.apply("pow", base, b.cast(exponent, FLOAT64))
    # Every float64 beyond 2**53 is even.
    is_odd = b.apply("ne", b.apply("and", exponent, 1), 0)
    return b.apply("select", is_odd, b.apply("copysign", power, base), power)


def _ceil_div(b: LoopBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    inexact = b.cast(b.apply("ne", b.apply("mod", x, y), 0), get_dtype(x))
    return b.apply("add", b.apply("floor_div", x, y), inexact)


def _count_ones(b: LoopBuilder, x: SSAValue) -> SSAValue:
    """Count the set bits of `x` by adding adjacent fields of 1, 2, 4, ... bits."""
    bits = get_dtype(x).itemsize * 8
    for width in (1 << n for n in range(bits.bit_length() - 1)):
        mask = ((1 << bits) - 1) // ((1 << width) + 1)
        x = b.apply("add", b.apply("and", x, mask), b.apply("and", b.apply("shr", x, width), mask))
    return x


def _count_leading_zeros(b: LoopBuilder, x: SSAValue) -> SSAValue:
    for n in range((get_dtype(x).itemsize * 8).bit_length() - 1):
        x = b.apply("or", x, b.apply("shr", x, 1 << n))
    return _count_ones(b, b.apply("not", x))


_RULES: dict[str, Rule] = {
    "arith.maximumf": lambda b, x, y: _emit_min_max(b, "max", x, y),
    "arith.minimumf": lambda b, x, y: _emit_min_max(b, "min", x, y),
    "arith.maxnumf": lambda b, x, y: _emit_min_max_num(b, "max", x, y),
    "arith.minnumf": lambda b, x, y: _emit_min_max_num(b, "min", x, y),
    "arith.ceildivsi": _ceil_div,
    "arith.ceildivui": _ceil_div,
    "math.round": _round_half_away,
    "math.rsqrt": lambda b, x: b.apply("div", 1, b.apply("sqrt", x)),
    "math.fpowi": _raise_to_integer,
    "math.clampf": lambda b, x, low, high: _emit_min_max(
        b, "max", _emit_min_max(b, "min", x, high), low
    ),
    "math.isnan": is_nan,
    "math.isinf": lambda b, x: b.apply("eq", b.apply("abs", x), np.inf),
    "math.isfinite": lambda b, x: b.apply("lt", b.apply("abs", x), np.inf),
    "math.ctpop": _count_ones,
    "math.ctlz": _count_leading_zeros,
    "math.cttz": lambda b, x: _count_ones(
        b, b.apply("and", b.apply("not", x), b.apply("sub", x, 1))
    ),
}
