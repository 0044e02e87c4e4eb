"""Lowers elementwise functions that have instructions, with NumPy's edge-case semantics."""

from collections.abc import Sequence
from math import isnan

from xdsl.dialects import arith, math
from xdsl.ir import Operation, SSAValue

from treadle.dialects import loop
from treadle.dialects.types import BOOL, FLOAT16_DTYPES, FLOAT32, DType, get_dtype
from treadle.errors import UnsupportedError
from treadle.lowering.casts import cast
from treadle.lowering.division import divide
from treadle.lowering.emitter import Emitter
from treadle.runtime.target import Target

_FLOAT_OPS: dict[str, type[Operation]] = {
    "add": arith.AddfOp,
    "sub": arith.SubfOp,
    "mul": arith.MulfOp,
    "div": arith.DivfOp,
    "fma": math.FmaOp,
    "neg": arith.NegfOp,
    "abs": math.AbsFOp,
    "max": arith.MaximumfOp,
    "min": arith.MinimumfOp,
    "sqrt": math.SqrtOp,
    "floor": math.FloorOp,
    "ceil": math.CeilOp,
    "round": math.RoundEvenOp,
    "trunc": math.TruncOp,
    "copysign": math.CopySignOp,
}
_INTEGER_OPS: dict[str, type[Operation]] = {
    "add": arith.AddiOp,
    "sub": arith.SubiOp,
    "mul": arith.MuliOp,
    "and": arith.AndIOp,
    "or": arith.OrIOp,
    "xor": arith.XOrIOp,
}
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


def apply_function(
    e: Emitter, op: loop.FunctionOp, operands: Sequence[SSAValue], target: Target
) -> SSAValue:
    name, dtype = op.FUNCTION.name, get_dtype(op.operands[-1])
    if name == "select":
        return e.select(*operands)
    if dtype in FLOAT16_DTYPES:
        wide = _apply_float(e, op, [cast(e, x, dtype, FLOAT32) for x in operands], target)
        return wide if op.FUNCTION.predicate else cast(e, wide, FLOAT32, dtype)
    if dtype.kind == "f":
        return _apply_float(e, op, operands, target)
    if name in ("floor_div", "trunc_div", "mod", "rem"):
        return divide(e, op, operands[0], operands[1], target)
    return _apply_integer(e, name, dtype, *operands)


def _apply_float(
    e: Emitter, op: loop.FunctionOp, operands: Sequence[SSAValue], target: Target
) -> SSAValue:
    name = op.FUNCTION.name
    if op.FUNCTION.predicate:
        return e.cmpf(_FLOAT_PREDICATES[name], *operands)
    if name in ("max", "min") and target.architecture == "x86_64":
        return _emit_x86_min_max(e, op, *operands)
    if name not in _FLOAT_OPS:
        raise _make_unexpanded_error()
    return e.op(_FLOAT_OPS[name], *operands)


def _emit_x86_min_max(e: Emitter, op: loop.FunctionOp, a: SSAValue, b: SSAValue) -> SSAValue:
    """`maxps` is `a > b ? a : b`, which propagates a NaN in `b`, so only `a` needs a test."""
    a_is_number, b_is_number = (
        isinstance(x.owner, loop.ConstantOp) and not isnan(x.owner.number.value)
        for x in op.operands
    )
    if not a_is_number:
        # In a reduction the first operand is the accumulator: keep the test off its critical path.
        a, b = b, a
        if not b_is_number:
            b = e.select(e.cmpf("uno", a, a), a, b)
    return e.select(e.cmpf("ogt" if op.FUNCTION.name == "max" else "olt", a, b), a, b)


def _apply_integer(e: Emitter, name: str, dtype: DType, *operands: SSAValue) -> SSAValue:
    signed, width = dtype.kind == "i", dtype.itemsize * 8
    a, b = operands[0], operands[-1]
    match name:
        case _ if name in _INTEGER_OPS:
            return e.op(_INTEGER_OPS[name], a, b)
        case "eq" | "ne":
            return e.cmpi(name, a, b)
        case "lt" | "le" | "gt" | "ge":
            return e.cmpi(("s" if signed else "u") + name, a, b)
        case "max":
            return e.op(arith.MaxSIOp if signed else arith.MaxUIOp, a, b)
        case "min":
            return e.op(arith.MinSIOp if signed else arith.MinUIOp, a, b)
        case "neg":
            return e.op(arith.SubiOp, 0, a)
        case "abs":
            return e.op(math.AbsIOp, a) if signed else a
        case "not":
            return e.op(arith.XOrIOp, a, True if dtype == BOOL else -1)
        case "shr" if signed:
            return e.op(arith.ShRSIOp, a, e.op(arith.MinUIOp, b, width - 1))
        case "shl" | "shr":
            shifted = e.op(arith.ShLIOp if name == "shl" else arith.ShRUIOp, a, b)
            return e.select(e.cmpi("ult", b, width), shifted, 0)
    raise _make_unexpanded_error()


def _make_unexpanded_error() -> UnsupportedError:
    return UnsupportedError("has no instruction; run expand-math first")
