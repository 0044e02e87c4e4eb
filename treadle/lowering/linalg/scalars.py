"""Rebuilds scalar values inside a stage, on demand, from wherever they are defined."""

import operator
from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import AffineMapAttr, FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Operation, SSAValue

from treadle.dialects.index import Index, Ranges, maximum, minimum, var
from treadle.dialects.locations import get_op_location, get_op_name
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.types import Shape
from treadle.errors import UnsupportedError
from treadle.lowering.linalg.arithmetic import lower_scalar_op
from treadle.lowering.linalg.reading import (
    convert_affine_expr,
    get_int_property,
    get_scalar_dtype,
    get_static_shape,
    make_unsupported_error,
)

type Scalar = SSAValue | Index
"""An `index` stays an expression for as long as it can, so that reads at it are not gathers."""

_INDEX_OPS: dict[str, Callable[[Index, Index], Index]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": minimum,
    "arith.maxsi": maximum,
}


class Scalars:
    """The values of the iteration at `point`. `arguments` maps each block argument to a getter."""

    def __init__(
        self,
        b: LoopBuilder,
        point: Shape = (),
        ranges: Ranges | None = None,
        arguments: Mapping[SSAValue, Callable[[], Scalar]] | None = None,
    ) -> None:
        self.b = b
        self.point = point
        self.ranges = ranges or Ranges()
        self.arguments = arguments or {}
        self._cache: dict[SSAValue, Scalar] = {}

    def value(self, original: SSAValue) -> SSAValue:
        return self._as_value(self.scalar(original))

    def scalar(self, original: SSAValue) -> Scalar:
        pending = [original]
        while pending:
            if (current := pending[-1]) in self._cache:
                pending.pop()
            elif current in self.arguments:
                self._cache[current] = self.arguments[current]()
            elif not isinstance(op := current.owner, Operation):
                message = f"the program's inputs must be tensors, not {current.type}"
                raise UnsupportedError(message, get_op_location(op.parent_op()))
            elif missing := [x for x in _get_scalar_operands(op) if x not in self._cache]:
                pending += missing
            else:
                self._cache[current] = self._rebuild_op(op)
        return self._cache[original]

    def is_inside(self, position: Scalar, extent: int) -> bool:
        return not isinstance(position, SSAValue) and self.ranges.can_prove_in_bounds(
            position, extent
        )

    def _as_value(self, scalar: Scalar) -> SSAValue:
        return scalar if isinstance(scalar, SSAValue) else self.b.index(scalar)

    def _rebuild_op(self, op: Operation) -> Scalar:
        name, operands = get_op_name(op), [self._cache[x] for x in _get_scalar_operands(op)]
        indices = tuple(x for x in operands if not isinstance(x, SSAValue))
        symbolic = len(indices) == len(operands)
        if len(op.results) != 1 or op.regions:
            raise make_unsupported_error(op, "this op cannot be imported")
        if name == "arith.constant":
            return self._convert_constant(op)
        if name == "linalg.index":
            return self.point[get_int_property(op, "dim")]
        if name == "tensor.extract":
            return self._convert_extract(op, operands)
        if name == "tensor.dim" and isinstance(axis := operands[0], int):
            shape = get_static_shape(op.operands[0], op)
            if 0 <= axis < len(shape):
                return shape[axis]
        if name == "affine.apply" and symbolic:
            attribute = op.properties["map"]
            assert isinstance(attribute, AffineMapAttr)
            dims = attribute.data.num_dims
            return convert_affine_expr(
                op, attribute.data.results[0], indices[:dims], indices[dims:]
            )
        if name in _INDEX_OPS and symbolic:
            index = _INDEX_OPS[name](*indices)
            if max(map(abs, self.ranges.interval(index))) < 2**62:  # Otherwise it may wrap.
                return index
        return lower_scalar_op(self.b, op, [self._as_value(x) for x in operands])

    def _convert_constant(self, op: Operation) -> Scalar:
        number = op.properties["value"]
        if not isinstance(number, IntegerAttr | FloatAttr):
            raise make_unsupported_error(op, f"a scalar of {op.results[0].type} cannot be imported")
        if isinstance(op.results[0].type, IndexType):
            return int(number.value.data)
        return self.b.constant(number.value.data, get_scalar_dtype(op.results[0]))

    def _convert_extract(self, op: Operation, indices: Sequence[Scalar]) -> SSAValue:
        """Load at `indices`, clamped. A separate check reports those that are out of range."""
        index: list[Index] = []
        loaded: list[SSAValue] = []
        for position, extent in zip(indices, get_static_shape(op.operands[0], op), strict=True):
            if extent == 0:
                return self.b.constant(0, get_scalar_dtype(op.results[0]))
            if isinstance(position, SSAValue):
                index.append(var(f"v{len(loaded)}"))
                loaded.append(self.b.apply("min", self.b.apply("max", position, 0), extent - 1))
            elif self.is_inside(position, extent):
                index.append(position)
            else:
                index.append(minimum(maximum(position, 0), extent - 1))
        return self.b.load(op.operands[0], index, loaded)


def _get_scalar_operands(op: Operation) -> Sequence[SSAValue]:
    return op.operands[1:] if get_op_name(op) in ("tensor.extract", "tensor.dim") else op.operands
