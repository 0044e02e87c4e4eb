"""Integer division, which never traps and has no vector instruction."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from treadle.dialects import loop, upstream
from treadle.dialects.types import FLOAT32, FLOAT64, DType, get_dtype, get_lane_count
from treadle.lowering.emitter import Emitter
from treadle.runtime.target import Target


def divide(e: Emitter, op: loop.FunctionOp, a: SSAValue, b: SSAValue, target: Target) -> SSAValue:
    """Emit `op`. Dividing by 0 or -1 may trap, so there the quotient is `a * b`, remainder 0."""
    name, signed = op.FUNCTION.name, get_dtype(op.result).kind == "i"
    may_trap = e.cmpi("ule", e.op(arith.AddiOp, b, 1), 1) if signed else e.cmpi("eq", b, 0)
    divisor = e.select(may_trap, 1, b)
    quotient = _emit_quotient(e, op, a, divisor, target)
    remainder = e.op(arith.SubiOp, a, e.op(arith.MuliOp, quotient, divisor))
    if signed and name in ("floor_div", "mod"):
        signs_differ = e.cmpi("slt", e.op(arith.XOrIOp, remainder, divisor), 0)
        rounded_up = e.op(arith.AndIOp, e.cmpi("ne", remainder, 0), signs_differ)
        remainder = e.select(rounded_up, e.op(arith.AddiOp, remainder, divisor), remainder)
        quotient = e.op(arith.AddiOp, quotient, e.resize(rounded_up, get_dtype(a), signed=True))
    if name in ("mod", "rem"):
        return remainder
    return e.select(may_trap, e.op(arith.AndIOp, e.op(arith.SubiOp, 0, a), b), quotient)


def _emit_quotient(
    e: Emitter, op: loop.FunctionOp, a: SSAValue, b: SSAValue, target: Target
) -> SSAValue:
    """Emit `a / b`, truncated. Float division is exact if `a` fits with one bit to spare."""
    dtype, constant = get_dtype(op.result), op.operands[1].owner
    signed = dtype.kind == "i"

    def divide_ints() -> SSAValue:
        return e.op(arith.DivSIOp if signed else arith.DivUIOp, a, b)

    def divide_floats(float_dtype: DType) -> SSAValue:
        wide = (
            e.convert(upstream.SIToFPOp if signed else upstream.UIToFPOp, x, float_dtype)
            for x in (a, b)
        )
        to_integer = upstream.FPToSIOp if signed else upstream.FPToUIOp
        return e.convert(to_integer, e.op(arith.DivfOp, *wide), get_dtype(a))

    def divide_if_exact(float_dtype: DType, otherwise: Callable[[], SSAValue]) -> SSAValue:
        limit = 1 << np.finfo(float_dtype).nmant
        shifted = e.op(arith.AddiOp, a, limit // 2) if signed else a
        return e.branch(
            e.any(e.cmpi("uge", shifted, limit)), otherwise, partial(divide_floats, float_dtype)
        )

    number = abs(int(constant.number.value)) if isinstance(constant, loop.ConstantOp) else None
    # LLVM shifts for a power of two, and multiplies by any other constant in lanes up to 32 bits.
    is_cheap = number is not None and (dtype.itemsize < 8 or number.bit_count() == 1)
    if is_cheap or not get_lane_count(a):
        return divide_ints()
    if dtype.itemsize < 4:
        return divide_floats(FLOAT32)
    if dtype.itemsize == 4:
        return divide_if_exact(FLOAT32, partial(divide_floats, FLOAT64))
    # AVX2 cannot convert 64-bit integers.
    return divide_ints() if target.vector_bytes == 32 else divide_if_exact(FLOAT64, divide_ints)
