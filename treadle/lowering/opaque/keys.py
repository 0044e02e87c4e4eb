"""Order-preserving signed integer keys, on which `min` and `max` are lossless."""

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.loop import LoopBuilder
from treadle.dialects.types import FLOAT32, INT32, INT64, DType, get_dtype, get_dtype_kind
from treadle.lowering.opaque.lines import widen_float


def get_key_dtype(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def to_key(b: LoopBuilder, value: SSAValue, *, merge_zeros: bool) -> SSAValue:
    """Convert `value` to a key. NaN becomes the maximum key, whose bits are also a NaN."""
    dtype = get_dtype(value)
    key = get_key_dtype(dtype)
    if get_dtype_kind(dtype) == "f":
        value = b.apply("add", widen_float(b, value), 0.0) if merge_zeros else widen_float(b, value)
        ordered = _mirror_negatives(b, b.bitcast(value, key))
        return b.apply("select", b.apply("ne", value, value), np.iinfo(key).max, ordered)
    if dtype.kind == "u" and dtype.itemsize == key.itemsize:
        return b.apply("xor", b.bitcast(value, key), np.iinfo(key).min)
    return b.cast(value, key)


def from_key(b: LoopBuilder, key: SSAValue, dtype: DType) -> SSAValue:
    if get_dtype_kind(dtype) == "f":
        wide = dtype if dtype.itemsize == 8 else FLOAT32
        return b.cast(b.bitcast(_mirror_negatives(b, key), wide), dtype)
    if dtype.kind == "u" and dtype.itemsize == get_dtype(key).itemsize:
        return b.bitcast(b.apply("xor", key, np.iinfo(get_dtype(key)).min), dtype)
    return b.cast(key, dtype)


def _mirror_negatives(b: LoopBuilder, bits: SSAValue) -> SSAValue:
    """Convert `bits` between sign-and-magnitude and two's complement order, in either direction."""
    limits = np.iinfo(get_dtype(bits))
    return b.apply("xor", bits, b.apply("and", b.apply("shr", bits, limits.bits - 1), limits.max))
