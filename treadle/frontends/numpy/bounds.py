"""Lower and upper bounds of values on the tape, which show that a run-time check cannot fail.

`range-check` does this for integer indices in the graph. This analysis also covers floats, and
runs before the check is recorded.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import (
    CastOp,
    FunctionOp,
    GatherOp,
    MatmulOp,
    ReduceOp,
    ReshapeOp,
    ViewOp,
)
from treadle.dialects.types import BOOL, DType
from treadle.frontends.numpy.tape import Constant, Node, Value, as_tape_values

_MAX_DEPTH = 8


class Bounds(NamedTuple):
    """A closed interval. It does not exclude NaN, which any float may be."""

    low: float
    high: float

    def is_within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    def contains(self, number: float) -> bool:
        return self.low <= number <= self.high


_NONNEGATIVE, _UNIT = Bounds(0, math.inf), Bounds(-1, 1)


def _compute_abs_bounds(x: Bounds) -> Bounds:
    return Bounds(max(x.low, -x.high, 0), max(-x.low, x.high))


def _compute_product_bounds(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return Bounds(min(corners), max(corners))


_TRANSFER_FUNCTIONS: dict[str, Callable[..., Bounds | None]] = {
    "add": lambda a, b: Bounds(a.low + b.low, a.high + b.high),
    "sub": lambda a, b: Bounds(a.low - b.high, a.high - b.low),
    "mul": _compute_product_bounds,
    "div": lambda a, b: _NONNEGATIVE if a.low >= 0 < b.low else None,
    "mod": lambda a, b: Bounds(0, b.high) if b.low > 0 else None,
    "neg": lambda x: Bounds(-x.high, -x.low),
    "abs": _compute_abs_bounds,
    "max": lambda a, b: Bounds(max(a.low, b.low), max(a.high, b.high)),
    "min": lambda a, b: Bounds(min(a.low, b.low), min(a.high, b.high)),
    "select": lambda _, a, b: Bounds(min(a.low, b.low), max(a.high, b.high)),
    "sqrt": lambda x: Bounds(min(max(x.low, 0), 1), max(x.high, 1)),
    **dict.fromkeys(("exp", "exp2", "hypot"), lambda *_: _NONNEGATIVE),
    **dict.fromkeys(("sin", "cos", "tanh", "erf"), lambda _: _UNIT),
}
"""These ignore rounding and integer overflow."""


def get_dtype_bounds(dtype: DType) -> Bounds:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return Bounds(int(limits.min), int(limits.max))
    return Bounds(0, 1) if dtype == BOOL else Bounds(-math.inf, math.inf)


def compute_bounds(tensor: SSAValue, depth: int = _MAX_DEPTH) -> Bounds:
    (value,) = as_tape_values([tensor])
    dtype = value.spec.dtype
    dtype_bounds, exact = get_dtype_bounds(dtype), compute_exact_bounds(value, depth)
    if exact is None or not exact.is_within(*dtype_bounds):  # An integer wraps, or an end is NaN.
        return dtype_bounds
    if dtype.kind != "f":
        return Bounds(math.floor(exact.low), math.ceil(exact.high))
    with np.errstate(over="ignore"):  # Rounding is monotonic.
        return Bounds(*[float(dtype.type(end)) for end in exact])


def compute_exact_bounds(tensor: SSAValue, depth: int = _MAX_DEPTH) -> Bounds | None:
    """Return the bounds of `tensor` before its last op rounds or wraps, or None if unknown."""
    (value,) = as_tape_values([tensor])
    if value.declared_bounds:
        return Bounds(*value.declared_bounds)
    if isinstance(value, Constant) and value.array.size:
        return Bounds(value.array.min().item(), value.array.max().item())
    if not isinstance(value, Node) or isinstance(op := value.form.op, str) or depth == 0:
        return None
    operands = value.operands
    if issubclass(op, FunctionOp) and (transfer := _TRANSFER_FUNCTIONS.get(op.FUNCTION.name)):
        if op.FUNCTION.name == "mul" and operands[0] is operands[1]:
            magnitude = _compute_abs_bounds(compute_bounds(operands[0], depth - 1))
            return _compute_product_bounds(magnitude, magnitude)
        return transfer(*[compute_bounds(x, depth - 1) for x in operands])
    if issubclass(op, (ViewOp, GatherOp, CastOp)) and value.spec.dtype != BOOL:
        return compute_bounds(operands[0], depth - 1)
    if op is ReduceOp and dict(value.form.settings)["reducer"] == "add":
        return _NONNEGATIVE if compute_bounds(operands[0], depth - 1).low >= 0 else None
    is_dot = op is MatmulOp and value.spec.size == 1
    return _NONNEGATIVE if is_dot and len({*map(_strip_reshape, operands)}) == 1 else None


def _strip_reshape(value: Value) -> Value:
    return value.operands[0] if isinstance(value, Node) and value.form.op is ReshapeOp else value
