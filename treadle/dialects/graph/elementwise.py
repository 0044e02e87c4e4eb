"""Elementwise ops. Operands broadcast as in NumPy, but are never promoted: casts are explicit."""

from abc import ABC
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from treadle.dialects.functions import FUNCTIONS, Function
from treadle.dialects.graph.base import Kind, PrimitiveOp, Sizes, broadcast_shapes, load_broadcast
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.types import Array, ElementType, Shape, Spec


class FunctionOp(PrimitiveOp, ABC):
    """Applies a function of the elementwise table."""

    KIND: ClassVar = Kind.ELEMENTWISE
    FUNCTION: ClassVar[Function]

    def infer(self, *specs: Spec) -> Spec:
        dtype = self.FUNCTION.result_dtype([spec.dtype for spec in specs])
        return Spec(dtype, broadcast_shapes(*[spec.shape for spec in specs]))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return self.FUNCTION.meaning(*arrays)

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        return b.apply(self.FUNCTION.name, *[load_broadcast(b, x, index) for x in self.operands])


FUNCTION_OPS = {
    name: FunctionOp.define_variant(f"graph.{name}", FUNCTION=function, ARITY=function.arity)
    for name, function in FUNCTIONS.items()
}


@irdl_op_definition
class CastOp(PrimitiveOp):
    """NumPy's `astype`. A float outside an integer type's range gives an unspecified value."""

    name = "graph.cast"
    KIND: ClassVar = Kind.ELEMENTWISE
    to = prop_def(ElementType)

    def infer(self, *specs: Spec) -> Spec:
        return Spec(self.to.data, specs[0].shape)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return arrays[0]

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        return b.cast(b.load(self.operands[0], index), self.to.data)
