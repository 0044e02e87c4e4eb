"""Identities of elementwise ops. For floats, each holds for NaN, infinities and both zeros."""

import math
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import BroadcastOp, CastOp, FunctionOp, GraphBuilder, GraphOp
from treadle.dialects.types import BOOL, FLOAT16_DTYPES, DType, get_dtype_kind, spec_of
from treadle.passes.graph.matching import (
    get_constant_scalar,
    get_operand_orders,
    operands_of,
    strip_broadcast,
)
from treadle.passes.graph.rules import rebuild, rule

_MAX_EXPONENT = 12
"""Up to this exponent, products take at most half the instructions of `pow`."""


@rule(FunctionOp, CastOp)
def sink_broadcast(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    """f(broadcast(x)) = broadcast(f(x))"""
    if not any(isinstance(x.owner, BroadcastOp) for x in op.operands):
        return None
    return b.broadcast(rebuild(op, b, *map(strip_broadcast, op.operands)), op.spec.shape)


def _is_neutral(function: str, number: float, dtype: DType) -> bool:
    if function in ("mul", "div", "pow", "trunc_div"):
        return number == 1
    if get_dtype_kind(dtype) == "f":
        # -0 + 0 is +0, so the zero to add is the negative one and to subtract the positive.
        sign = {"add": -1, "sub": 1}.get(function)
        return number == 0 and math.copysign(1, number) == sign
    if function == "and":
        return bool(number == np.invert(np.zeros((), dtype)))
    return number == (1 if function == "floor_div" else 0)


@rule("add", "sub", "mul", "div", "pow", "floor_div", "trunc_div", "and", "or", "xor", "shl", "shr")
def drop_neutral_operand(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """x * 1 = x, x - 0 = x, x | 0 = x, ..."""
    for x, other in get_operand_orders(op.operands)[: 2 if op.FUNCTION.commutative else 1]:
        number = get_constant_scalar(other)
        if number is not None and _is_neutral(op.FUNCTION.name, number, op.spec.dtype):
            return b.broadcast(x, op.spec.shape)
    return None


@rule("mul", "and", "or")
def absorb_operand(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """x * 0 = 0 for integers, x & 0 = 0, x | true = true"""
    absorbing = int(op.FUNCTION.name == "or")
    for x in op.operands:
        if get_constant_scalar(x) == absorbing and get_dtype_kind(op.spec.dtype) in (
            "b" if absorbing else "biu"
        ):
            return b.broadcast(x, op.spec.shape)
    return None


@rule("neg", "not")
def cancel_involution(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """-(-x) = x, ~~x = x"""
    inner = operands_of(op.operands[0], op.FUNCTION.name)
    return inner[0] if inner else None


@rule("div")
def multiply_by_exact_reciprocal(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """x / 4 = x * 0.25"""
    x, divisor = op.operands
    number = get_constant_scalar(divisor)
    if number is None or abs(math.frexp(number)[0]) != 0.5:
        return None
    with np.errstate(all="ignore"):
        if float(np.array(1 / number, op.spec.dtype)) * number != 1:
            return None
    return b.broadcast(b.apply("mul", x, 1 / number), op.spec.shape)


def _build_compensated_power(b: GraphBuilder, x: SSAValue, exponent: int) -> SSAValue:
    """Carry the rounding error of each product, so that the result is rounded once, like `pow`'s.

    With plain products, `r ** 3 - x ** 3` could be negative at `x == r` where `r` is folded.
    """
    high = b.apply("mul", x, x)
    low = b.apply("fma", x, x, b.apply("neg", high))
    for _ in range(exponent - 3):
        product = b.apply("mul", high, x)
        error = b.apply("fma", high, x, b.apply("neg", product))
        high, low = product, b.apply("fma", low, x, error)
    correction = b.apply("mul", low, x)
    is_finite = b.apply("lt", b.apply("abs", correction), math.inf)
    power = b.apply("fma", high, x, b.apply("select", is_finite, correction, -0.0))
    # Beyond the cube, a correction that underflows can give a zero the wrong sign.
    return b.apply("copysign", power, x) if exponent > 3 and exponent % 2 else power


@rule("pow")
def expand_small_power(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """x ** 2 = x * x, and likewise for other small integers, -1 and 0.5"""
    x, exponent = op.operands[0], get_constant_scalar(op.operands[1])
    is_float, is_small = (
        get_dtype_kind(op.spec.dtype) == "f",
        exponent in range(2, _MAX_EXPONENT + 1),
    )
    if exponent is None:
        return None
    if exponent == 2 or (is_small and not is_float):
        power = reduce(partial(b.apply, "mul"), [x] * int(exponent))
    elif is_small and op.spec.dtype not in FLOAT16_DTYPES:  # `legalize` widens those first.
        power = _build_compensated_power(b, x, int(exponent))
    elif exponent == -1 and is_float:
        power = b.apply("div", 1, x)
    elif exponent == 0.5:
        # Unlike `sqrt`, `pow` takes -0 to +0 and -inf to +inf.
        root = b.apply("abs", b.apply("sqrt", x))
        power = b.apply("select", b.apply("eq", x, -math.inf), math.inf, root)
    else:
        return None
    return b.broadcast(power, op.spec.shape)


@rule("select")
def resolve_select(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """select(true, x, y) = x, select(c, x, x) = x, select(~c, x, y) = select(c, y, x)"""
    condition, chosen, other = op.operands
    if (known := get_constant_scalar(condition)) is not None or chosen is other:
        return b.broadcast(chosen if known else other, op.spec.shape)
    if negated := operands_of(condition, "not"):
        return b.apply("select", negated[0], other, chosen)
    return None


def _is_lossless_cast(source: DType, target: DType) -> bool:
    # NumPy calls i64 to f64 safe, although it rounds.
    return source == BOOL or (target.itemsize > source.itemsize and np.can_cast(source, target))


@rule(CastOp)
def collapse_casts(op: CastOp, b: GraphBuilder) -> SSAValue | None:
    """cast(widen(x)) = cast(x)"""
    middle, target = op.operands[0], op.to.data
    if spec_of(middle).dtype == target:
        return middle
    if not isinstance(middle.owner, CastOp):
        return None
    x = middle.owner.operands[0]
    source = spec_of(x).dtype
    # 16-bit floats are converted to other types through f32 in any case.
    direct = source == target or (source not in FLOAT16_DTYPES and target not in FLOAT16_DTYPES)
    return b.cast(x, target) if direct and _is_lossless_cast(source, middle.owner.to.data) else None


RULES = (
    sink_broadcast,
    drop_neutral_operand,
    absorb_operand,
    cancel_involution,
    multiply_by_exact_reciprocal,
    expand_small_power,
    resolve_select,
    collapse_casts,
)
