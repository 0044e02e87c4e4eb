"""Helpers that rules use to match values."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from treadle.dialects.graph import FUNCTION_OPS, BroadcastOp, get_constant_array
from treadle.dialects.types import Array, Shape, spec_of


def operands_of(value: SSAValue, function: str) -> Sequence[SSAValue]:
    """Return the operands of the elementwise `function` if it produces `value`, else ()."""
    op = value.owner
    return op.operands if isinstance(op, Operation) and type(op) is FUNCTION_OPS[function] else ()


def strip_broadcast(value: SSAValue) -> SSAValue:
    return value.owner.operands[0] if isinstance(value.owner, BroadcastOp) else value


def get_static_shape(shape: Shape) -> tuple[int, ...] | None:
    numbers = tuple(dim for dim in shape if isinstance(dim, int))
    return numbers if len(numbers) == len(shape) else None


def get_broadcast_constant(value: SSAValue) -> Array | None:
    """The elements of a constant or of a static broadcast of one, without copying them."""
    array = get_constant_array(source := strip_broadcast(value))
    if array is None or source is value:
        return array
    shape = get_static_shape(spec_of(value).shape)
    return None if shape is None else np.broadcast_to(array, shape)


def get_constant_scalar(value: SSAValue) -> float | None:
    """The number in a constant of one element."""
    array = get_constant_array(value)
    return None if array is None or array.size != 1 else array.item()


def get_operand_orders(pair: Sequence[SSAValue]) -> list[tuple[SSAValue, SSAValue]]:
    """Return both orders of a commutative function's operands, or [] if `pair` is empty."""
    return [(pair[0], pair[1]), (pair[1], pair[0])] if pair else []
