"""Evaluates a stage on whole NumPy arrays: each axis is an `arange`, and the body broadcasts."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.functions import REDUCERS, get_reducer_identity
from treadle.dialects.index import Index, evaluate
from treadle.dialects.index.expr import Integers
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop.stages import ReduceOp, StageOp
from treadle.dialects.loop.values import (
    CastOp,
    ConstantOp,
    FunctionOp,
    HoldsOp,
    IfOp,
    IndexOp,
    LoadOp,
    YieldOp,
    get_yielded_values,
)
from treadle.dialects.program import evaluate_shape
from treadle.dialects.types import FLOAT64, Array, DType, get_dtype_kind, spec_of
from treadle.errors import BoundsError, UnsupportedError

_MAX_CHUNK_POINTS = 1 << 22


def evaluate_stage(
    stage: StageOp,
    tensors: Mapping[SSAValue, Array],
    sizes: Mapping[str, int],
    dtype_for: Callable[[SSAValue], DType],
) -> Array:
    shape = evaluate_shape(spec_of(stage.result).shape, sizes)
    result = np.empty(shape, dtype_for(stage.result))
    if result.size:
        result[...] = Scope.create(stage, tensors, sizes, dtype_for).run(stage.block)
    return result


@dataclass(frozen=True)
class Scope:
    tensors: Mapping[SSAValue, Array]
    values: dict[SSAValue, Array]
    variables: Mapping[str, Integers]
    shape: tuple[int, ...]
    """The shape of the iteration domain being evaluated. Each reduction prepends an axis."""
    active: Array
    """The mask of the points that satisfy all enclosing guards."""
    dtype_for: Callable[[SSAValue], DType]

    @classmethod
    def create(
        cls,
        stage: StageOp,
        tensors: Mapping[SSAValue, Array],
        sizes: Mapping[str, int],
        dtype_for: Callable[[SSAValue], DType],
    ) -> Scope:
        shape = evaluate_shape(spec_of(stage.result).shape, sizes)
        axes = dict(zip(stage.names, np.indices(shape, sparse=True), strict=True))
        return cls(tensors, {}, {**sizes, **axes}, shape, np.array(True), dtype_for)

    def restrict(self, condition: Array) -> Scope:
        return replace(self, active=self.active & condition)

    def run(self, block: Block) -> Array:
        for op in block.ops:
            if not isinstance(op, YieldOp):
                value = np.asarray(self.evaluate(op))
                self.values[op.results[0]] = value.astype(self.dtype_for(op.results[0]), copy=False)
        return self.values[get_yielded_values(block)[0]]

    def _evaluate_index(self, index: Index) -> Array:
        return np.asarray(evaluate(index, self.variables))

    def evaluate(self, op: Operation) -> Array:
        match op:
            case FunctionOp():
                return op.FUNCTION.meaning(*[self.values[x] for x in op.operands])
            case ConstantOp():
                return np.array(op.number.value)
            case IndexOp():
                return self._evaluate_index(op.index.data)
            case HoldsOp():
                return self._evaluate_index(op.index.data) >= 0
            case CastOp():
                return self.values[op.operands[0]]
            case LoadOp():
                return self._load(op)
            case IfOp():
                taken = self.values[op.condition]
                then = self.restrict(taken).run(op.then_body.block)
                otherwise = self.restrict(~taken).run(op.else_body.block)
                return np.where(taken, then, otherwise)
            case ReduceOp():
                return self._reduce(op)
        raise UnsupportedError(f"{op.name} cannot be part of a stage", get_op_location(op))

    def _load(self, op: LoadOp) -> Array:
        tensor = self.tensors[op.source]
        loaded = {name: self.values[x].astype(np.int64) for name, x in op.loaded_indices.items()}
        index = []
        for expression, extent in zip(op.index.data, tensor.shape, strict=True):
            coordinate = np.asarray(evaluate(expression, {**self.variables, **loaded}))
            out_of_bounds = (coordinate < 0) | (coordinate >= extent)
            if out_of_bounds.any() and (out_of_bounds & self.active).any():
                raise BoundsError(
                    f"{expression} leaves an axis of size {extent}", get_op_location(op)
                )
            index.append(np.where(out_of_bounds, 0, coordinate))
        return np.asarray(tensor[tuple(index)]) if tensor.size else np.zeros((), tensor.dtype)

    def _reduce(self, op: ReduceOp) -> Array:
        reducer, dtype = REDUCERS[op.reducer.data], self.dtype_for(op.result)
        # The order is unspecified, so accumulate floats in float64: accurate orders approach that.
        accumulator_dtype = FLOAT64 if get_dtype_kind(dtype) == "f" else dtype
        identity_value = np.array(get_reducer_identity(op.reducer.data, dtype), accumulator_dtype)
        total = identity_value
        for chunk, in_bounds in self.split_reduction(op):
            terms = np.where(in_bounds, chunk.run(op.block), identity_value)
            total = reducer(total, reducer.reduce(terms, 0, dtype=accumulator_dtype))
        return total

    def split_reduction(self, op: ReduceOp) -> Iterator[tuple[Scope, Array]]:
        """Yield a scope for each chunk of the terms of `op`, with the mask of in-bounds terms."""
        extents = [self._evaluate_index(extent) for _, extent in op.axes.data]
        limits = [max(int(extent.max()), 0) for extent in extents]
        chunk_size = max(_MAX_CHUNK_POINTS // math.prod(self.shape), 1)
        for first in range(0, math.prod(limits), chunk_size):
            flat = np.arange(first, min(first + chunk_size, math.prod(limits)))
            column = (-1, *[1] * len(self.shape))
            points = [x.reshape(column) for x in np.unravel_index(flat, limits)] if limits else []
            in_bounds = np.ones(len(flat), bool).reshape(column)
            for point, extent in zip(points, extents, strict=True):
                in_bounds = in_bounds & (point < extent)
            chunk = replace(
                self,
                variables={**self.variables, **dict(zip(op.names, points, strict=True))},
                shape=(len(flat), *self.shape),
                active=self.active & in_bounds,
            )
            yield chunk, in_bounds
