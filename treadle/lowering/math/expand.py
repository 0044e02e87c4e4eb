"""Replaces the elementwise functions that hardware lacks with calls of our own vector code.

    %y = loop.exp %x : vector<5xf32>

becomes

    %0 = loop.shuffle %x, %x [0, 1, 2, 3, 4, 0, 1, 2] : vector<8xf32>
    %1 = func.call @treadle.exp.float32x8(%0) : (vector<8xf32>) -> vector<8xf32>
    %y = loop.shuffle %1, %1 [0, 1, 2, 3, 4] : vector<5xf32>

Each function is emitted once for a vector type, and LLVM inlines it. Scalars and odd lengths are
padded to whole registers, which takes no longer to run and lets them share one definition.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.locations import set_error_location
from treadle.dialects.loop import FunctionOp, LoopBuilder
from treadle.dialects.types import FLOAT32, FLOAT64, get_dtype, get_dtype_kind, get_lane_count
from treadle.errors import UnsupportedError
from treadle.lowering.math import arithmetic, exponential, logarithmic, trigonometric
from treadle.lowering.math.vector import Algorithm, Library, Vector
from treadle.runtime.target import Target, find_target

FLOAT_ALGORITHMS: dict[str, Algorithm] = {
    "sign": arithmetic.sign,
    "nextafter": arithmetic.nextafter,
    "hypot": arithmetic.hypot,
    "rem": arithmetic.rem,
    "mod": arithmetic.mod,
    "floor_div": arithmetic.floor_div,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "erf": exponential.erf,
    "log": logarithmic.log,
    "log2": logarithmic.log2,
    "log10": logarithmic.log10,
    "log1p": logarithmic.log1p,
    "asinh": logarithmic.asinh,
    "acosh": logarithmic.acosh,
    "atanh": logarithmic.atanh,
    "cbrt": logarithmic.cbrt,
    "pow": logarithmic.float_pow,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": trigonometric.asin,
    "acos": trigonometric.acos,
    "atan": trigonometric.atan,
    "atan2": trigonometric.atan2,
}
INTEGER_ALGORITHMS: dict[str, Algorithm] = {"sign": arithmetic.sign, "pow": arithmetic.integer_pow}


def _find_algorithm(op: FunctionOp) -> Algorithm | None:
    dtype = get_dtype(op.result)
    if get_dtype_kind(dtype) != "f":
        return INTEGER_ALGORITHMS.get(op.FUNCTION.name)
    algorithm = FLOAT_ALGORITHMS.get(op.FUNCTION.name)
    if algorithm and dtype not in (FLOAT32, FLOAT64):
        error = UnsupportedError(f"expand-math takes float32 or float64, not {dtype}; run legalize")
        set_error_location(error, op)
        raise error
    return algorithm


def _resize(b: LoopBuilder, value: SSAValue, lanes: int | None) -> SSAValue:
    """Resize `value` by repeating lanes, since arbitrary padding could trigger a slow path."""
    if (lane_count := get_lane_count(value)) is None:
        return b.splat(value, lanes)
    if lanes is None:
        return b.extract(value, 0)
    return b.shuffle(value, value, [lane % lane_count for lane in range(lanes)])


def _expand_op(op: FunctionOp, algorithm: Algorithm, library: Library, target: Target) -> None:
    assert op.parent is not None
    b = LoopBuilder(op.parent, before=op)
    b.location = op.location
    lanes, register = get_lane_count(op.result), target.lanes(get_dtype(op.result).itemsize)
    padded = -(-(lanes or 1) // register) * register
    operands = [Vector(_resize(b, x, padded), b, library) for x in op.operands]
    (result,) = library.call(algorithm, *operands)
    Rewriter.replace_op(op, [], [_resize(b, result.value, lanes)])


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    name = "expand-math"

    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        library, target = Library(op), find_target(self.target)
        for use in [inner for inner in op.walk() if isinstance(inner, FunctionOp)]:
            if algorithm := _find_algorithm(use):
                _expand_op(use, algorithm, library, target)
