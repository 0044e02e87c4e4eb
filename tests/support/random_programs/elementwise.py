"""Moves that add elementwise ops."""

import ml_dtypes
import numpy as np

from random_programs.draft import is_float
from treadle.dialects import graph
from treadle.dialects.functions import DOT4N_MAX_MAGNITUDE, FUNCTIONS, PACKED_I32
from treadle.dialects.types import (
    BOOL,
    ELEMENT_TYPES,
    FLOAT16_DTYPES,
    INT32,
    INT64,
    get_dtype,
    get_dtype_kind,
    spec_of,
)

_SMOOTH = {"add", "sub", "mul", "fma", "neg", "abs", "max", "min", "tanh", "sin", "erf", "atan"}
_SIGNED_ZERO_SENSITIVE = {"atan2", "pow"}
_COMMON = ("add", "add", "sub", "mul", "mul", "div", "max", "pow", "neg", "mod", "and")


def _accepts_dtype(function, dtype):
    if function.name == "select" or (function.name == "nextafter" and dtype in FLOAT16_DTYPES):
        return False
    return (
        dtype == INT32 if function.kinds == PACKED_I32 else get_dtype_kind(dtype) in function.kinds
    )


def _apply_function(b, name, x):
    smooth = name in _SMOOTH or not is_float(x)
    if (x in b.fuzzy and not smooth) or (x in b.unsigned and name in _SIGNED_ZERO_SENSITIVE):
        return None
    if name in ("neg", "not") and b.chance(0.3):
        x = b.apply(name, x)
    operands = [
        x,
        *[b.choose_operand(x, computed=smooth) for _ in range(FUNCTIONS[name].arity - 1)],
    ]
    operands = operands[:: -1 if smooth and b.chance(0.3) else 1]
    if name == "dot4n":
        operands[1] = b.apply("and", operands[1], (DOT4N_MAX_MAGNITUDE - 1) * 0x01010101)
    return b.apply(name, *operands)


def apply_common_function(b, x):
    name = b.pick(_COMMON)
    return _apply_function(b, name, x) if _accepts_dtype(FUNCTIONS[name], get_dtype(x)) else None


def apply_any_function(b, x):
    """Apply a uniformly chosen function to `x`, or to a new input if it does not accept `x`."""
    function = b.pick(FUNCTIONS.values())
    if _accepts_dtype(function, get_dtype(x)) and (y := _apply_function(b, function.name, x)):
        return y
    if not (dtypes := [dtype for dtype in ELEMENT_TYPES if _accepts_dtype(function, dtype)]):
        return None
    return _apply_function(b, function.name, b.argument(b.pick(dtypes), spec_of(x).shape))


def apply_to_extreme_values(b, x):
    """Apply a function to inputs of any magnitude. Its result is too extreme to be an operand."""
    dtype, shape = spec_of(x)
    if not is_float(x):
        return None
    limits = ml_dtypes.finfo(dtype)

    def sample(shape):
        exponents = b.numbers.integers(limits.minexp - limits.nmant, limits.maxexp, shape)
        return np.ldexp(b.numbers.uniform(-1, 1, shape), exponents)

    function = b.pick(row for row in FUNCTIONS.values() if _accepts_dtype(row, dtype))
    b.apply(function.name, *[b.argument(dtype, shape, sample) for _ in range(function.arity)])
    return x


def multiply_add(b, x):
    if get_dtype(x) == BOOL:
        return None
    terms = [b.apply("mul", x, b.choose_operand(x)), b.choose_operand(x)]
    return b.apply(b.pick(("add", "sub")), *b.random.sample(terms, 2))


def apply_expensive_chain(b, x):
    """Add enough ops that the value is materialized rather than recomputed."""
    if get_dtype(x) == BOOL:
        return None
    for number in (1, 2, 3):
        x = b.apply("max", b.apply("sub", x, number), b.apply("sub", number, x))
    return x


def select(b, x):
    condition = b.fresh(BOOL, spec_of(x).shape[b.pick((0, 0, 1, 5)) :])
    if x not in b.fuzzy and b.chance(0.5):
        condition = b.apply(b.pick(("lt", "ge")), x, b.choose_operand(x, computed=False))
    if b.chance(0.2):
        condition = b.apply("not", condition)
    return b.apply("select", condition, x, b.choose_operand(x))


def convert(b, x):
    dtype = b.dtype()
    if x in b.fuzzy:
        # Widening would show a difference in rounding as a large error.
        narrower = get_dtype_kind(dtype) == "f" and dtype.itemsize < get_dtype(x).itemsize
        return b.cast(x, dtype) if narrower else None
    if is_float(x) and dtype.kind in "iu":
        x = b.apply("abs", x) if dtype.kind == "u" else x
        x = b.apply("select", b.apply("lt", b.apply("abs", x), 100), x, 0)
    y = b.cast(x, dtype)
    return None if is_float(y) and b.largest(y) > 1e4 and b.chance(0.8) else y


def add_index_expression(b, x):
    axis, (dtype, shape) = b.axis(x), spec_of(x)
    if dtype == BOOL:
        return None
    numbers = b.apply("mul", b.positions(shape, axis), b.pick((1, 3, -2)))
    numbers = b.apply("add", numbers, b.size(shape[axis], INT64))
    name = b.pick(("mod", "floor_div", "min", "rem", "trunc_div"))
    return b.apply("add", x, b.cast(b.apply(name, numbers, b.pick((2, 5, 16))), dtype))


def apply_mask(b, x):
    """Apply a diagonal or triangular mask to `x`."""
    shape = spec_of(x).shape
    rows, columns = (b.positions(shape, b.axis(x)) for _ in range(2))
    name, rows = b.pick(("lt", "le", "gt", "ge", "eq")), b.apply("add", rows, b.pick((0, 1, -3)))
    return b.apply("select", b.apply(name, rows, columns), x, b.choose_operand(x))


def activate(b, x):
    if not is_float(x):
        return None
    if b.chance(0.4):
        return b.emit(graph.SigmoidOp, x)
    return b.emit(graph.GeluOp, x, approximate=b.chance(0.5))


MOVES = {
    apply_common_function: 10, apply_any_function: 12, apply_to_extreme_values: 1, multiply_add: 3,
    apply_expensive_chain: 2, select: 2, convert: 4, add_index_expression: 2, apply_mask: 1,
    activate: 1,
}  # fmt: skip
