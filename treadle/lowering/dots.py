"""Dot products of elements packed in i32s, by a target instruction or else by shifts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, llvm, vector
from xdsl.ir import SSAValue

from treadle.dialects import loop
from treadle.dialects.functions import DOTS
from treadle.dialects.types import INT32, DType, get_lane_count
from treadle.lowering.emitter import Emitter, get_register_type
from treadle.runtime.target import Target
from treadle.runtime.toolchain import MIN_LLVM_VERSION, find_toolchain


class _Intrinsic(NamedTuple):
    name: str
    accumulates: bool = True
    """Whether its first operand is a sum to add to."""
    unpacked_since: int = MIN_LLVM_VERSION
    """Before this version of LLVM, its operands are vectors of packed i32s."""
    returns_i16: bool = False
    """Whether it returns two i16 sums in each i32, which a `dot2` with ones must add."""


# By the function and the bytes in a register.
_INTRINSICS = {
    ("dot2", 32): _Intrinsic("llvm.x86.avx2.pmadd.wd", accumulates=False),
    ("dot2", 64): _Intrinsic("llvm.x86.avx512.pmaddw.d.512", accumulates=False),
    ("dot4n", 32): _Intrinsic("llvm.x86.avx2.pmadd.ub.sw", False, returns_i16=True),
    ("dot4n", 64): _Intrinsic("llvm.x86.avx512.pmaddubs.w.512", False, returns_i16=True),
    ("dot4u", 32): _Intrinsic("llvm.x86.avx512.vpdpbusd.256", unpacked_since=22),
    ("dot4u", 64): _Intrinsic("llvm.x86.avx512.vpdpbusd.512", unpacked_since=22),
    ("dot4", 16): _Intrinsic("llvm.aarch64.neon.sdot"),
}


def _find_intrinsic(dot: loop.FunctionOp, target: Target) -> _Intrinsic | None:
    is_native = dot.FUNCTION.name in target.dots and get_lane_count(dot.result)
    return _INTRINSICS[dot.FUNCTION.name, target.vector_bytes] if is_native else None


def find_dot_op(op: loop.FunctionOp, target: Target) -> loop.FunctionOp | None:
    """Return `op` if it is a dot product, or an addend of `op` that is an accumulating one."""
    if op.FUNCTION.name in DOTS:
        return op
    for term in op.operands if op.FUNCTION.name == "add" else ():
        if isinstance(dot := term.owner, loop.FunctionOp) and term.has_one_use():
            intrinsic = _find_intrinsic(dot, target)
            if intrinsic and intrinsic.accumulates:
                return dot
    return None


def lower_dot(
    e: Emitter,
    op: loop.FunctionOp,
    dot: loop.FunctionOp,
    values: Mapping[SSAValue, SSAValue],
    target: Target,
) -> SSAValue:
    """Lower `dot`. If `op` accumulates it, the earlier lowering of `dot` is left to LLVM's DCE."""
    operands, dtypes = [values[x] for x in dot.operands], DOTS[dot.FUNCTION.name]
    if (intrinsic := _find_intrinsic(dot, target)) is None:
        return _emulate_dot(e, operands, dtypes)
    if op is not dot:
        operands.insert(0, next(values[x] for x in op.operands if x is not dot.result))
    elif intrinsic.accumulates:
        operands.insert(0, e.constant(0, operands[0].type))
    registers = zip(*[e.registers(x, target.lanes(INT32.itemsize)) for x in operands], strict=True)
    return e.join(
        [_call_intrinsic(e, intrinsic, dtypes[0], [*x]) for x in registers],
        get_lane_count(dot.result),
    )


def _call_intrinsic(
    e: Emitter, intrinsic: _Intrinsic, dtype: DType, operands: list[SSAValue]
) -> SSAValue:
    result_type, min_version = operands[0].type, intrinsic.unpacked_since
    size = (lanes := get_lane_count(operands[0]) or 1) * INT32.itemsize
    if min_version == MIN_LLVM_VERSION or find_toolchain().version >= min_version:
        type = get_register_type(dtype, size // dtype.itemsize)
        operands[-2:] = [e.op(vector.BitcastOp, x, to=type) for x in operands[-2:]]
    if intrinsic.returns_i16:
        i16_type = get_register_type(DOTS["dot2"][0], 2 * lanes)
        sums = e.add(llvm.CallIntrinsicOp(intrinsic.name, operands, [i16_type])).results[0]
        intrinsic, operands = _INTRINSICS["dot2", size], [sums, e.constant(1, i16_type)]
    return e.add(llvm.CallIntrinsicOp(intrinsic.name, operands, [result_type])).results[0]


def _emulate_dot(e: Emitter, operands: Sequence[SSAValue], dtypes: Sequence[DType]) -> SSAValue:
    bits = 8 * dtypes[0].itemsize
    total = e.constant(0, operands[0].type)
    for shift in range(0, 32, bits):
        factors = [
            e.op(
                arith.ShRSIOp if dtype.kind == "i" else arith.ShRUIOp,
                e.op(arith.ShLIOp, operand, shift),
                32 - bits,
            )
            for operand, dtype in zip(operands, dtypes, strict=True)
        ]
        total = e.op(arith.AddiOp, total, e.op(arith.MuliOp, *factors))
    return total
