"""Ops that combine many elements into one: reductions, windows and contractions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from treadle.dialects.functions import (
    DOTS,
    FUNCTIONS,
    REDUCERS,
    check_reducer,
    get_reducer_identity,
    sum_packed_products,
)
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
from treadle.dialects.graph.elementwise import FUNCTION_OPS
from treadle.dialects.index import Index, Ranges, maximum, product
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.program import evaluate_shape
from treadle.dialects.settings import Flag, Int, Ints, Word
from treadle.dialects.types import Array, DType, Shape, Spec, spec_of
from treadle.errors import InvalidProgramError, ShapeError


def _reduce(reducer: str, array: Array, axes: Sequence[int]) -> Array:
    initial = get_reducer_identity(reducer, array.dtype)
    return np.asarray(REDUCERS[reducer].reduce(array, tuple(axes), array.dtype, initial=initial))


@irdl_op_definition
class ReduceOp(PrimitiveOp):
    """Reduces `axes` with `add`, `mul`, `max` or `min`. Only a float product keeps its order."""

    name = "graph.reduce"
    KIND: ClassVar = Kind.REDUCTION
    POSITIONAL: ClassVar = ("reducer",)
    reducer = prop_def(Word)
    axes = prop_def(Ints)
    contract = opt_prop_def(Flag)
    """If its operand is a `graph.mul`, a sum need not round those products."""

    def infer(self, *specs: Spec) -> Spec:
        check_reducer(self.reducer.data, specs[0].dtype)
        check_axes(self.axes.data, specs[0])
        result_dims = (dim for axis, dim in enumerate(specs[0].shape) if axis not in self.axes.data)
        return Spec(specs[0].dtype, tuple(result_dims))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return _reduce(self.reducer.data, arrays[0], self.axes.data)

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        source, axes = self.operands[0], sorted(self.axes.data)
        shape, producer = spec_of(source).shape, source.owner

        def build_term(reduced: Shape) -> SSAValue:
            inner, outer = iter(reduced), iter(index)
            element = tuple(next(inner if a in axes else outer) for a in range(len(shape)))
            if self.contract and self.contract.data and isinstance(producer, FUNCTION_OPS["mul"]):
                return producer.compute(b, element)
            return b.load(source, element)

        return b.reduce(self.reducer.data, tuple(shape[axis] for axis in axes), build_term)


class ContractionOp(PrimitiveOp, ABC):
    """Each element of the result is a sum of products of the two operands' elements."""

    KIND: ClassVar = Kind.CONTRACTION
    ARITY: ClassVar = 2
    exact_int8 = opt_prop_def(Flag)
    """Each i32 operand is known to fit i8 or ui8, and no partial sum can overflow."""
    dot = opt_prop_def(Word)
    """The dot-product function that replaces the multiplication, for packed i32 operands."""

    @property
    def multiply_function(self) -> str:
        return self.dot.data if self.dot else "mul"

    def result_dtype(self, *specs: Spec) -> DType:
        if self.dot and self.dot.data not in DOTS:
            raise InvalidProgramError(f"`dot` is one of {', '.join(DOTS)}, not {self.dot.data}")
        return FUNCTIONS[self.multiply_function].result_dtype([get_common_dtype(*specs)] * 2)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        if 0 in (shape := evaluate_shape(self.spec.shape, sizes)):
            return np.empty(shape)
        if self.dot:
            return sum_packed_products(self.dot.data, self.contract, *arrays)
        return self.contract(*arrays)

    @abstractmethod
    def contract(self, *arrays: Array) -> Array:
        """Compute the contraction of `arrays` in NumPy with ordinary multiplication."""

    @property
    @abstractmethod
    def depth(self) -> Index:
        """The number of products in each sum."""


@irdl_op_definition
class MatmulOp(ContractionOp):
    """NumPy's `matmul` on operands of rank two or more."""

    name = "graph.matmul"

    @property
    def depth(self) -> Index:
        return spec_of(self.operands[0]).shape[-1]

    def infer(self, *specs: Spec) -> Spec:
        left, right = specs
        if min(left.rank, right.rank) < 2:
            raise ShapeError(f"takes matrices or stacks of them, not {left} and {right}")
        dtype = self.result_dtype(*specs)
        check_dims_equal(
            left.shape[-1], right.shape[-2], f"inner sizes of {left} and {right} differ"
        )
        batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
        return Spec(dtype, (*batch, left.shape[-2], right.shape[-1]))

    def contract(self, *arrays: Array) -> Array:
        return np.asarray(arrays[0] @ arrays[1])

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        left, right = self.operands

        def load_element(matrices: SSAValue, row: Index, column: Index) -> SSAValue:
            batch = broadcast_index(index[:-2], spec_of(matrices).shape[:-2])
            return b.load(matrices, (*batch, row, column))

        def build_term(k: Shape) -> SSAValue:
            factors = load_element(left, index[-2], k[0]), load_element(right, k[0], index[-1])
            return b.apply(self.multiply_function, *factors)

        return b.reduce("add", spec_of(left).shape[-1:], build_term)


class WindowOp(PrimitiveOp, ABC):
    """Slides a window over the trailing axes, without padding: pad the operand first."""

    strides = prop_def(Ints)
    dilations = prop_def(Ints)

    def positions(self, extents: Shape, window: Shape) -> Shape:
        strides, dilations = self.strides.data, self.dilations.data
        check_lengths(len(extents), window=window, strides=strides, dilations=dilations)
        if any(not isinstance(n, int) or n < 1 for n in (*window, *strides, *dilations)):
            raise ShapeError("the window's sizes, strides and dilations must be positive numbers")
        return tuple(
            Ranges().simplify(maximum((extent - (size - 1) * dilation - 1) // stride + 1, 0))
            for extent, size, stride, dilation in zip(
                extents, window, strides, dilations, strict=True
            )
        )

    def compute_input_index(self, position: Shape, offset: Shape) -> Shape:
        steps = zip(position, self.strides.data, offset, self.dilations.data, strict=True)
        return tuple(i * stride + k * dilation for i, stride, k, dilation in steps)

    def windows(self, array: Array, window: Sequence[int]) -> Array:
        """Return a view of `array` with window positions as trailing axes, then window axes."""
        spans = [(n - 1) * d + 1 for n, d in zip(window, self.dilations.data, strict=True)]
        view = sliding_window_view(array, spans, tuple(range(-len(window), 0)))
        steps = (*[1] * (array.ndim - len(window)), *self.strides.data, *self.dilations.data)
        return view[tuple(slice(None, None, step) for step in steps)]


@irdl_op_definition
class ReduceWindowOp(WindowOp):
    """Pooling: reduces a window at each position along the trailing axes."""

    name = "graph.reduce_window"
    KIND: ClassVar = Kind.REDUCTION
    POSITIONAL: ClassVar = ("reducer",)
    reducer = prop_def(Word)
    window = prop_def(Ints)

    def infer(self, *specs: Spec) -> Spec:
        (dtype, shape), window = specs[0], self.window.data
        check_reducer(self.reducer.data, dtype)
        leading = max(len(shape) - len(window), 0)
        return Spec(dtype, shape[:leading] + self.positions(shape[leading:], window))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        if 0 in (shape := evaluate_shape(self.spec.shape, sizes)):
            return np.empty(shape)
        window = self.window.data
        return _reduce(self.reducer.data, self.windows(arrays[0], window), range(-len(window), 0))

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        leading = len(index) - len(self.window.data)

        def build_term(offset: Shape) -> SSAValue:
            inner = self.compute_input_index(index[leading:], offset)
            return b.load(self.operands[0], index[:leading] + inner)

        return b.reduce(self.reducer.data, self.window.data, build_term)


@irdl_op_definition
class ConvOp(ContractionOp, WindowOp):
    """Correlates images `[batch, channel, ...]` with filters `[out, channel / groups, ...]`."""

    name = "graph.conv"
    groups = prop_def(Int)

    @property
    def depth(self) -> Index:
        return product(spec_of(self.operands[1]).shape[1:])

    def infer(self, *specs: Spec) -> Spec:
        (images, filters), groups = specs, self.groups.data
        description = f"{images} and {filters} in {groups} groups"
        if images.rank != filters.rank or images.rank < 3 or groups < 1:
            raise ShapeError(f"cannot convolve {description}")
        dtype = self.result_dtype(*specs)
        check_dims_equal(
            images.shape[1], filters.shape[1] * groups, f"channels of {description} differ"
        )
        check_dims_equal(filters.shape[0] % groups, 0, f"filters are left over with {description}")
        positions = self.positions(images.shape[2:], filters.shape[2:])
        return Spec(dtype, (images.shape[0], filters.shape[0], *positions))

    def contract(self, *arrays: Array) -> Array:
        images, filters = (np.split(x, self.groups.data, 1 - i) for i, x in enumerate(arrays))
        window = arrays[1].shape[2:]
        depth = math.prod(arrays[1].shape[1:])

        def convolve_group(x: Array, w: Array) -> Array:
            # Not `tensordot`: with a single weight of 0, it would drop a NaN in the image.
            patches = np.moveaxis(self.windows(x, window), 1, 1 + len(window))
            shape = patches.shape[: 1 + len(window)]
            result = patches.reshape(math.prod(shape), depth) @ w.reshape(len(w), depth).T
            return np.asarray(result).reshape(*shape, len(w))

        parts = [*map(convolve_group, images, filters, strict=True)]
        return np.moveaxis(np.concatenate(parts, -1), -1, 1)

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        images, filters = self.operands
        outputs, channels, *window = spec_of(filters).shape
        batch, output = index[:2]
        group = output // (outputs // self.groups.data) if self.groups.data > 1 else 0

        def build_term(k: Shape) -> SSAValue:
            pixel = (batch, group * channels + k[0], *self.compute_input_index(index[2:], k[1:]))
            return b.apply(
                self.multiply_function, b.load(images, pixel), b.load(filters, (output, *k))
            )

        return b.reduce("add", (channels, *window), build_term)
