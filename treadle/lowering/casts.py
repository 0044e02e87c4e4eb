"""NumPy's `astype`, rounded once, with no call of a library."""

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import SSAValue

from treadle.dialects import upstream
from treadle.dialects.types import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT16_DTYPES,
    FLOAT32,
    FLOAT64,
    INT32,
    DType,
    get_dtype_kind,
)
from treadle.lowering.emitter import Emitter, get_bits_dtype, get_register_dtype


def cast(e: Emitter, value: SSAValue, source: DType, dtype: DType) -> SSAValue:
    if source == dtype:
        return value
    if source in FLOAT16_DTYPES:
        return cast(e, _widen_16_bit(e, value, source), FLOAT32, dtype)
    if dtype in FLOAT16_DTYPES:
        return _narrow_to_16_bit(e, _round_to_float32(e, value, source, dtype), dtype)
    if get_dtype_kind(source) == "f":
        return _cast_float(e, value, dtype)
    if dtype == BOOL:
        return e.cmpi("ne", value, 0)
    if get_dtype_kind(dtype) == "f":
        return e.convert(
            upstream.SIToFPOp if source.kind == "i" else upstream.UIToFPOp, value, dtype
        )
    return e.resize(value, dtype, signed=source.kind == "i")


def _cast_float(e: Emitter, value: SSAValue, dtype: DType) -> SSAValue:
    if dtype == BOOL:
        return e.cmpf("une", value, 0.0)
    if dtype.kind == "f":
        return e.convert(arith.ExtFOp if dtype == FLOAT64 else arith.TruncFOp, value, dtype)
    # Processors convert to 32 bits or more. A value that does not fit is poison until frozen.
    wide = INT32 if dtype.itemsize < 4 else dtype
    op_type = upstream.FPToSIOp if wide.kind == "i" else upstream.FPToUIOp
    converted = e.op(upstream.FreezeOp, e.convert(op_type, value, get_register_dtype(wide)))
    return e.resize(converted, dtype, signed=True)


def _widen_16_bit(e: Emitter, bits: SSAValue, source: DType) -> SSAValue:
    if source == FLOAT16:
        return e.convert(arith.ExtFOp, e.bitcast(bits, FLOAT16), FLOAT32)
    return e.bitcast(e.op(arith.ShLIOp, e.resize(bits, INT32, signed=False), 16), FLOAT32)


def _narrow_to_16_bit(e: Emitter, value: SSAValue, dtype: DType) -> SSAValue:
    if dtype == FLOAT16:
        return e.bitcast(e.convert(arith.TruncFOp, value, FLOAT16), get_bits_dtype(dtype))
    bits = e.bitcast(value, INT32)
    tie_breaker = e.op(arith.AndIOp, e.op(arith.ShRUIOp, bits, 16), 1)
    rounded = e.op(arith.AddiOp, e.op(arith.AddiOp, bits, 0x7FFF), tie_breaker)
    quiet = e.op(arith.OrIOp, bits, 0x400000)
    chosen = e.select(e.cmpf("uno", value, value), quiet, rounded)
    return e.resize(e.op(arith.ShRUIOp, chosen, 16), dtype, signed=False)


def _round_to_float32(e: Emitter, value: SSAValue, source: DType, narrow_dtype: DType) -> SSAValue:
    """Return a float32 that rounds to the same 16-bit float as `value` itself would.

    Rounding twice equals rounding once if the first step is exact or *rounds to odd*: truncates,
    then sets the last bit if anything was lost.
    """
    # An integer that float32 cannot hold overflows float16 either way.
    if source == FLOAT64 or (
        narrow_dtype == BFLOAT16 and source.kind in "iu" and source.itemsize > 2
    ):
        if source.kind != "f" and source.itemsize == 8:
            value = _round_to_odd_53_bits(e, value, source)
        return _round_to_odd_float32(e, cast(e, value, source, FLOAT64))
    return cast(e, value, source, FLOAT32)


def _round_to_odd_53_bits(e: Emitter, value: SSAValue, source: DType) -> SSAValue:
    low = (1 << 11) - 1
    sticky = e.op(arith.AddiOp, e.op(arith.AndIOp, value, low), low)
    odd = e.op(arith.AndIOp, e.op(arith.OrIOp, value, sticky), ~low)
    magnitude = e.op(math.AbsIOp, value) if source.kind == "i" else value
    return e.select(e.cmpi("ult", magnitude, 1 << (np.finfo(FLOAT64).nmant + 1)), value, odd)


def _round_to_odd_float32(e: Emitter, value: SSAValue) -> SSAValue:
    nearest = e.convert(arith.TruncFOp, value, FLOAT32)
    widened = e.convert(arith.ExtFOp, nearest, FLOAT64)
    rounded_up = e.cmpf("ogt", e.op(math.AbsFOp, widened), e.op(math.AbsFOp, value))
    truncated = e.op(
        arith.SubiOp, e.bitcast(nearest, INT32), e.resize(rounded_up, INT32, signed=False)
    )
    inexact = e.resize(e.cmpf("one", widened, value), INT32, signed=False)
    return e.bitcast(e.op(arith.OrIOp, truncated, inexact), FLOAT32)
