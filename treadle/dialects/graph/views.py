"""Data movement ops. They lower to index arithmetic."""

from abc import ABC, abstractmethod
from itertools import accumulate
from typing import ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from treadle.dialects.graph.base import (
    Kind,
    PrimitiveOp,
    Sizes,
    broadcast_index,
    broadcast_shapes,
    check_axes,
    check_dims_equal,
    check_lengths,
    get_common_dtype,
)
from treadle.dialects.index import (
    Index,
    Ranges,
    evaluate,
    minimum,
    product,
    substitute,
    var,
    variables,
)
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.loop.builder import make_axis_names
from treadle.dialects.program import evaluate_shape
from treadle.dialects.settings import Indices, Int, Ints
from treadle.dialects.types import Array, Shape, Spec, flatten, format_shape, spec_of, unflatten
from treadle.errors import ShapeError


class ViewOp(PrimitiveOp, ABC):
    """Each element of the result is one element of the operand."""

    KIND: ClassVar = Kind.INJECTIVE

    @abstractmethod
    def map_source_index(self, index: Shape) -> Shape: ...

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        return b.load(self.operands[0], self.map_source_index(index))

    def check_in_bounds(self, source: Spec, shape: Shape) -> None:
        names = make_axis_names(len(shape))
        ranges = Ranges().with_axes(zip(names, shape, strict=True))
        index = self.map_source_index(tuple(map(var, names)))
        if unknown := [name for name in variables(*index) - set(names) if not is_size_name(name)]:
            raise ShapeError(f"the result has no axis {min(unknown)}")
        for axis, (coordinate, extent) in enumerate(zip(index, source.shape, strict=True)):
            if 0 not in shape and not ranges.can_prove_in_bounds(coordinate, extent):
                raise ShapeError(
                    f"over {format_shape(shape)}, {coordinate} can leave axis {axis} of {source}"
                )


@irdl_op_definition
class BroadcastOp(ViewOp):
    """NumPy's `broadcast_to`."""

    name = "graph.broadcast"
    KIND: ClassVar = Kind.BROADCAST
    shape = prop_def(Indices)

    def infer(self, *specs: Spec) -> Spec:
        if broadcast_shapes(specs[0].shape, self.shape.data) != self.shape.data:
            raise ShapeError(f"cannot broadcast {specs[0]} to {format_shape(self.shape.data)}")
        return Spec(specs[0].dtype, self.shape.data)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0], evaluate_shape(self.shape.data, sizes))

    def map_source_index(self, index: Shape) -> Shape:
        return broadcast_index(index, spec_of(self.operands[0]).shape)


@irdl_op_definition
class ReshapeOp(ViewOp):
    """The same elements, in row-major order, in another shape."""

    name = "graph.reshape"
    shape = prop_def(Indices)

    def infer(self, *specs: Spec) -> Spec:
        result = Spec(specs[0].dtype, self.shape.data)
        check_dims_equal(specs[0].size, result.size, f"{specs[0]} and {result} differ in size")
        return result

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return arrays[0].reshape(evaluate_shape(self.shape.data, sizes))

    def map_source_index(self, index: Shape) -> Shape:
        """Map each group of axes separately, so that its divisions use only its own sizes."""
        new, old = self.shape.data, spec_of(self.operands[0]).shape
        boundaries = {product(new[axis:]): axis for axis in range(len(new) + 1)}
        source: Shape = ()
        start = 0
        for end in range(1, len(old) + 1):
            if (boundary := boundaries.get(product(old[end:]), -1)) >= start:
                linear_index = flatten(index[start:boundary], new[start:boundary])
                source, start = source + unflatten(linear_index, old[len(source) : end]), boundary
        return source


@irdl_op_definition
class TransposeOp(ViewOp):
    """Axis `n` of the result is axis `axes[n]` of the operand."""

    name = "graph.transpose"
    axes = prop_def(Ints)

    def infer(self, *specs: Spec) -> Spec:
        check_axes(self.axes.data, specs[0])
        check_lengths(specs[0].rank, axes=self.axes.data)
        return Spec(specs[0].dtype, tuple(specs[0].shape[axis] for axis in self.axes.data))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return arrays[0].transpose(self.axes.data)

    def map_source_index(self, index: Shape) -> Shape:
        return tuple(index[self.axes.data.index(axis)] for axis in range(len(index)))


@irdl_op_definition
class SliceOp(ViewOp):
    """Along each axis, `shape` elements from `starts`, `steps` apart. A step may be negative."""

    name = "graph.slice"
    starts = prop_def(Indices)
    steps = prop_def(Ints)
    shape = prop_def(Indices)

    @property
    def runs(self) -> dict[int, tuple[Index, Index, int]]:
        """The start, count and step along each axis."""
        return dict(enumerate(zip(self.starts.data, self.shape.data, self.steps.data, strict=True)))

    def infer(self, *specs: Spec) -> Spec:
        shape = self.shape.data
        check_lengths(specs[0].rank, starts=self.starts.data, steps=self.steps.data, shape=shape)
        self.check_in_bounds(specs[0], shape)
        return Spec(specs[0].dtype, shape)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        starts, shape = (
            evaluate_shape(self.starts.data, sizes),
            evaluate_shape(self.shape.data, sizes),
        )
        slices = zip(starts, self.steps.data, shape, strict=True)
        indices = np.ix_(*[start + step * np.arange(n) for start, step, n in slices])
        return np.asarray(arrays[0][indices])

    def map_source_index(self, index: Shape) -> Shape:
        slices = zip(self.starts.data, self.steps.data, index, strict=True)
        return tuple(start + step * i for start, step, i in slices)


@irdl_op_definition
class ReindexOp(ViewOp):
    """Element `[i0, i1, ...]` is the operand at `index`: windows, rolls, repeats, diagonals."""

    name = "graph.reindex"
    POSITIONAL: ClassVar = ("index",)
    index = prop_def(Indices)
    shape = prop_def(Indices)

    def infer(self, *specs: Spec) -> Spec:
        check_lengths(specs[0].rank, index=self.index.data)
        self.check_in_bounds(specs[0], self.shape.data)
        return Spec(specs[0].dtype, self.shape.data)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        shape = evaluate_shape(self.shape.data, sizes)
        if 0 in shape:
            return np.empty(shape, arrays[0].dtype)
        axes = dict(zip(make_axis_names(len(shape)), np.indices(shape, sparse=True), strict=True))
        index = tuple(evaluate(coordinate, {**sizes, **axes}) for coordinate in self.index.data)
        return np.broadcast_to(arrays[0][index], shape)

    def map_source_index(self, index: Shape) -> Shape:
        axes = dict(zip(make_axis_names(len(index)), index, strict=True))
        return tuple(substitute(coordinate, axes) for coordinate in self.index.data)


@irdl_op_definition
class PadOp(PrimitiveOp):
    """Pads the first operand with the second, a scalar: `low` before and `high` after."""

    name = "graph.pad"
    KIND: ClassVar = Kind.INJECTIVE
    ARITY: ClassVar = 2
    low = prop_def(Indices)
    high = prop_def(Indices)

    def infer(self, *specs: Spec) -> Spec:
        source, fill = specs
        low, high = self.low.data, self.high.data
        check_lengths(source.rank, low=low, high=high)
        if fill.rank or not all(map(Ranges().proves_non_negative, low + high)):
            raise ShapeError("takes a scalar to fill with, and widths of zero or more")
        widths = zip(low, source.shape, high, strict=True)
        return Spec(get_common_dtype(*specs), tuple(a + dim + b for a, dim, b in widths))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        result = np.full(evaluate_shape(self.spec.shape, sizes), arrays[1])
        slices = zip(evaluate_shape(self.low.data, sizes), arrays[0].shape, strict=True)
        result[tuple(slice(start, start + extent) for start, extent in slices)] = arrays[0]
        return result

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        source, fill = self.operands
        inner = [i - low for i, low in zip(index, self.low.data, strict=True)]
        constraints = [i for i, low in zip(inner, self.low.data, strict=True) if low != 0]
        after = zip(inner, spec_of(source).shape, self.high.data, strict=True)
        constraints += [dim - 1 - i for i, dim, high in after if high != 0]
        in_bounds = minimum(*constraints) if constraints else 0
        return b.select_if_nonnegative(
            in_bounds, lambda: b.load(source, inner), lambda: b.load(fill, ())
        )


@irdl_op_definition
class ConcatOp(PrimitiveOp):
    """Concatenates its operands along `axis`."""

    name = "graph.concat"
    KIND: ClassVar = Kind.INJECTIVE
    ARITY: ClassVar = None
    axis = prop_def(Int)

    def infer(self, *specs: Spec) -> Spec:
        axis, shape = self.axis.data, list(specs[0].shape)
        check_axes([axis], specs[0])
        for spec in specs[1:]:
            description = f"cannot join {specs[0]} and {spec} along axis {axis}"
            if spec.rank != len(shape):
                raise ShapeError(description)
            for other, dim in enumerate(spec.shape):
                if other != axis:
                    check_dims_equal(shape[other], dim, description)
            shape[axis] += spec.shape[axis]
        return Spec(get_common_dtype(*specs), tuple(shape))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis.data)

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        axis = self.axis.data
        extents = [spec_of(x).shape[axis] for x in self.operands]
        starts: list[Index] = [0, *accumulate(extents)]

        def build_selection(first: int, last: int) -> SSAValue:
            if first == last:
                offset = 0 if extents[first] == 1 else index[axis] - starts[first]
                return b.load(self.operands[first], (*index[:axis], offset, *index[axis + 1 :]))
            middle = (first + last + 1) // 2
            in_first_half = starts[middle] - 1 - index[axis]
            return b.select_if_nonnegative(
                in_first_half,
                lambda: build_selection(first, middle - 1),
                lambda: build_selection(middle, last),
            )

        return build_selection(0, len(extents) - 1)
