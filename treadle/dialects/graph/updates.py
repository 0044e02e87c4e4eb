"""Ops that replace part of a tensor. The update is in place if the original tensor is dead."""

from typing import ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition, prop_def

from treadle.dialects.graph.base import GraphOp, Kind, Sizes, get_common_dtype
from treadle.dialects.graph.views import SliceOp
from treadle.dialects.program import evaluate_shape
from treadle.dialects.settings import Indices, Ints
from treadle.dialects.types import Array, Spec
from treadle.errors import ShapeError


@irdl_op_definition
class CopyOp(GraphOp):
    """Copies a tensor to a new buffer. The compiler inserts these; see `insert_copies`."""

    name = "graph.copy"
    KIND: ClassVar = Kind.OPAQUE

    def infer(self, *specs: Spec) -> Spec:
        return specs[0]

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return arrays[0]


@irdl_op_definition
class UpdateSliceOp(GraphOp):
    """A copy of the first operand, with the second in place of a `graph.slice` of its shape."""

    name = "graph.update_slice"
    KIND: ClassVar = Kind.OPAQUE
    ARITY: ClassVar = 2
    starts = prop_def(Indices)
    steps = prop_def(Ints)

    def infer(self, *specs: Spec) -> Spec:
        target, update = specs
        if 0 in self.steps.data:
            raise ShapeError("a step cannot be zero")
        settings = {"starts": self.starts.data, "steps": self.steps.data, "shape": update.shape}
        SliceOp.create(properties=SliceOp.wrap(settings)).infer(target)
        return Spec(get_common_dtype(target, update), target.shape)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        result, update = arrays[0].copy(), arrays[1]
        slices = zip(
            evaluate_shape(self.starts.data, sizes), self.steps.data, update.shape, strict=True
        )
        result[np.ix_(*[start + step * np.arange(n) for start, step, n in slices])] = update
        return result
