"""Reads upstream ops by name and property, whether or not xDSL has a definition of them."""

import math
import operator

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    TensorType,
)
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from treadle.dialects.index import Index, ceil_div
from treadle.dialects.locations import get_op_location, get_op_name
from treadle.dialects.types import BOOL, INT64, Array, DType, Shape, get_dtype
from treadle.errors import ShapeError, UnsupportedError

_AFFINE = {
    Kind.Add: operator.add,
    Kind.Mul: operator.mul,
    Kind.Mod: operator.mod,
    Kind.FloorDiv: operator.floordiv,
    Kind.CeilDiv: ceil_div,
}


def make_unsupported_error(op: Operation, reason: str) -> UnsupportedError:
    return UnsupportedError(f"{get_op_name(op)}: {reason}", get_op_location(op))


def get_int_property(op: Operation, name: str) -> int:
    attribute = op.properties[name]
    assert isinstance(attribute, IntegerAttr)
    return int(attribute.value.data)


def get_int_list_property(op: Operation, name: str) -> list[int]:
    attribute = op.properties[name]
    assert isinstance(attribute, DenseArrayBase)
    return [int(number) for number in attribute.get_values()]


def get_scalar_dtype(value: SSAValue) -> DType:
    return INT64 if isinstance(value.type, IndexType) else get_dtype(value)


def get_static_shape(value: SSAValue, op: Operation) -> tuple[int, ...]:
    if not isinstance(value.type, TensorType) or DYNAMIC_INDEX in value.type.get_shape():
        raise make_unsupported_error(
            op, f"only tensors of static shape can be imported, not {value.type}"
        )
    return value.type.get_shape()


def convert_affine_expr(
    op: Operation, expression: AffineExpr, dims: Shape, symbols: Shape = ()
) -> Index:
    match expression:
        case AffineConstantExpr():
            return expression.value
        case AffineDimExpr():
            return dims[expression.position]
        case AffineBinaryOpExpr(kind=kind, lhs=lhs, rhs=rhs):
            left, right = (convert_affine_expr(op, side, dims, symbols) for side in (lhs, rhs))
            if kind not in (Kind.Add, Kind.Mul) and not (isinstance(right, int) and right > 0):
                raise make_unsupported_error(
                    op, f"the divisor in {expression} must be a positive number"
                )
            result: Index = _AFFINE[kind](left, right)
            return result
    assert isinstance(expression, AffineSymExpr)
    return symbols[expression.position]


def get_constant_array(op: Operation) -> Array:
    """Return the array of the `arith.constant` tensor `op`."""
    shape, dtype = get_static_shape(op.results[0], op), get_dtype(op.results[0])
    value = op.properties["value"]
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise make_unsupported_error(op, "a constant must be dense, with its elements in the file")
    content = value.data.data
    if len(content) != math.prod(shape) * dtype.itemsize:
        raise ShapeError(f"{len(content)} bytes are not the elements of {op.results[0].type}")
    array = np.frombuffer(content, np.uint8 if dtype == BOOL else dtype).reshape(shape)
    return array.astype(dtype, copy=False)


def find_side_effects(op: Operation) -> list[Operation]:
    """Return the calls in `op`, itself included, and the non-terminators without results."""
    return [
        inner
        for inner in op.walk()
        if get_op_name(inner) == "func.call" or not (inner.results or inner.next_op is None)
    ]
