"""Composite ops, which legalization expands into simpler ops through `GraphBuilder`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.graph.base import GraphOp, Kind, Sizes, check_axes, get_common_dtype
from treadle.dialects.graph.base import broadcast_shapes as broadcast
from treadle.dialects.graph.builder import GraphBuilder
from treadle.dialects.graph.reductions import MatmulOp
from treadle.dialects.index import ceil_div, minimum
from treadle.dialects.settings import Flag, Int, Ints, Number, Word
from treadle.dialects.types import INT32, INT64, Array, Spec, get_dtype_kind, spec_of
from treadle.errors import DTypeError, ShapeError


class CompositeOp(GraphOp, ABC):
    KIND: ClassVar = Kind.COMPOSITE

    @abstractmethod
    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        """Build the result from simpler ops, in the element type of `operands`."""

    def formula(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        """Build the textbook form, which users' patterns match. `expand` may be more accurate."""
        return self.expand(b, *operands)


class FloatCompositeOp(CompositeOp, ABC):
    """The result has the type of the first operand, to which any others broadcast."""

    def infer(self, *specs: Spec) -> Spec:
        if get_dtype_kind(get_common_dtype(*specs)) != "f":
            raise DTypeError(f"is not defined on {specs[0].dtype}")
        if broadcast(*[spec.shape for spec in specs]) != specs[0].shape:
            raise ShapeError(f"{' and '.join(map(str, specs[1:]))} must broadcast to {specs[0]}")
        return specs[0]


class NormalizingOp(FloatCompositeOp, ABC):
    axes = prop_def(Ints)

    def infer(self, *specs: Spec) -> Spec:
        check_axes(self.axes.data, specs[0])
        return super().infer(*specs)

    def subtract_max(self, b: GraphBuilder, x: SSAValue) -> SSAValue:
        return b.apply("sub", x, b.reduce("max", x, self.axes.data, keepdims=True))

    def subtract_array_max(self, x: Array) -> Array:
        return np.asarray(x - x.max(self.axes.data, keepdims=True, initial=-np.inf))


@irdl_op_definition
class SoftmaxOp(NormalizingOp):
    """`exp(x) / sum(exp(x))` over `axes`, without overflow."""

    name = "graph.softmax"

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        weights = np.exp(self.subtract_array_max(arrays[0]))
        return np.asarray(weights / weights.sum(self.axes.data, keepdims=True))

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        weights = b.apply("exp", self.subtract_max(b, operands[0]))
        total = b.reduce("add", weights, self.axes.data, keepdims=True)
        return b.apply("mul", weights, b.apply("div", 1, total))


def build_shifted_logsumexp(b: GraphBuilder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    """Build `log(sum(exp(x)))` for `max(x) == 0`, with `log1p` so that 1 absorbs no small terms."""
    is_max = b.apply("eq", x, 0)
    rest = b.reduce("add", b.apply("select", is_max, 0, b.apply("exp", x)), axes, keepdims=True)
    max_count = b.reduce("add", b.cast(is_max, spec_of(x).dtype), axes, keepdims=True)
    return b.apply("log1p", b.apply("add", rest, b.apply("sub", max_count, 1)))


@irdl_op_definition
class LogSoftmaxOp(NormalizingOp):
    """`x - log(sum(exp(x)))` over `axes`, without overflow, and accurate near zero."""

    name = "graph.log_softmax"

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        shifted = self.subtract_array_max(arrays[0])
        is_max, axes = shifted == 0, self.axes.data
        rest = np.where(is_max, 0, np.exp(shifted)).sum(axes, keepdims=True)
        ties = is_max.sum(axes, rest.dtype, keepdims=True) - 1
        return np.asarray(shifted - np.log1p(rest + ties))

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        shifted = self.subtract_max(b, operands[0])
        return b.apply("sub", shifted, build_shifted_logsumexp(b, shifted, self.axes.data))


@irdl_op_definition
class LayerNormOp(NormalizingOp):
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`, with statistics over `axes`."""

    name = "graph.layer_norm"
    ARITY: ClassVar = 3
    epsilon = prop_def(Number)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        (x, gain, bias), axes = arrays, self.axes.data
        if not x.size:
            return x
        deviation = np.sqrt(x.var(axes, keepdims=True) + self.epsilon.value)
        return np.asarray((x - x.mean(axes, keepdims=True)) / deviation * gain + bias)

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        (x, gain, bias), axes = operands, self.axes.data
        centred = b.apply("sub", x, b.mean(x, axes, keepdims=True))
        variance = b.mean(b.apply("mul", centred, centred), axes, keepdims=True)
        scale = b.apply("div", 1, b.apply("sqrt", b.apply("add", variance, self.epsilon.value)))
        return b.apply("add", b.apply("mul", b.apply("mul", centred, scale), gain), bias)


@irdl_op_definition
class BatchNormOp(FloatCompositeOp):
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`, of `x, gain, bias, mean, var`."""

    name = "graph.batch_norm"
    ARITY: ClassVar = 5
    epsilon = prop_def(Number)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        x, gain, bias, mean, variance = arrays
        return np.asarray((x - mean) / np.sqrt(variance + self.epsilon.value) * gain + bias)

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        x, gain, bias, mean, variance = operands
        scale = b.apply("div", gain, b.apply("sqrt", b.apply("add", variance, self.epsilon.value)))
        return b.apply("add", b.apply("mul", b.apply("sub", x, mean), scale), bias)


@irdl_op_definition
class SigmoidOp(FloatCompositeOp):
    """`1 / (1 + exp(-x))`."""

    name = "graph.sigmoid"

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-arrays[0])))

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        return b.apply("div", 1, b.apply("add", 1, b.apply("exp", b.apply("neg", operands[0]))))


def _compute_gelu_by_erfc(x: Array) -> Array:
    """Use `erfc`: `1 + erf` cancels even in float64, which would hide a float64 GELU's error."""
    return np.asarray(x / 2 * np.vectorize(math.erfc, otypes=[np.float64])(x * -math.sqrt(0.5)))


@irdl_op_definition
class GeluOp(FloatCompositeOp):
    """`x` times the normal distribution's CDF at `x`, or that CDF's usual `tanh` approximation."""

    name = "graph.gelu"
    approximate = prop_def(Flag)
    SLOPE: ClassVar = math.sqrt(2 / math.pi)
    CUBIC: ClassVar = 0.044715
    _EXPONENT: ClassVar = (-2 * SLOPE * CUBIC, -2 * SLOPE)
    """`(1 + tanh(u)) / 2` cancels for negative `u`, so it is computed as `1 / (1 + exp(-2 u))`."""

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        x = arrays[0]
        if self.approximate.data:
            slope = FUNCTIONS["fma"].meaning(x * x, *np.array(self._EXPONENT, x.dtype))
            return np.asarray(x / (1 + np.exp(x * slope)))
        return np.asarray(x / 2 * (1 + FUNCTIONS["erf"].meaning(np.asarray(x * math.sqrt(0.5)))))

    def evaluate_wide(self, sizes: Sizes, *arrays: Array) -> Array:
        if self.approximate.data:
            return self.evaluate(sizes, *arrays)
        return _compute_gelu_by_erfc(arrays[0])

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        x = operands[0]
        if not self.approximate.data:
            return self.formula(b, x)
        slope = b.apply("fma", b.apply("mul", x, x), *self._EXPONENT)
        return b.apply("div", x, b.apply("add", 1, b.apply("exp", b.apply("mul", x, slope))))

    def formula(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        x = operands[0]
        if self.approximate.data:
            cubic = b.apply("mul", b.apply("mul", x, x), self.SLOPE * self.CUBIC)
            step = b.apply("tanh", b.apply("mul", x, b.apply("add", cubic, self.SLOPE)))
        else:
            step = b.apply("erf", b.apply("mul", x, math.sqrt(0.5)))
        return b.apply("mul", x, b.apply("add", b.apply("mul", step, 0.5), 0.5))


@irdl_op_definition
class DenseOp(FloatCompositeOp):
    """`activation(x @ weights + bias)`: `none`, `relu`, `tanh`, `sigmoid`, `gelu`, `gelu_tanh`."""

    name = "graph.dense"
    ARITY: ClassVar = 3
    ACTIVATIONS: ClassVar = ("none", "relu", "tanh", "sigmoid", "gelu", "gelu_tanh")
    activation = prop_def(Word)

    def infer(self, *specs: Spec) -> Spec:
        if self.activation.data not in self.ACTIVATIONS:
            choices = ", ".join(self.ACTIVATIONS)
            raise DTypeError(f"has no activation `{self.activation.data}`; choose from {choices}")
        return super().infer(MatmulOp.create().infer(*specs[:2]), specs[2])

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        x, weights, bias = arrays
        total = np.asarray(x @ weights + bias)
        match activation := self.activation.data:
            case "relu":
                return np.asarray(np.maximum(total, 0))
            case "tanh":
                return np.asarray(np.tanh(total))
            case "sigmoid":
                return SigmoidOp.create().evaluate(sizes, total)
            case "gelu" | "gelu_tanh":
                settings = GeluOp.wrap({"approximate": activation == "gelu_tanh"})
                return GeluOp.create(properties=settings).evaluate(sizes, total)
        return total

    def evaluate_wide(self, sizes: Sizes, *arrays: Array) -> Array:
        x, weights, bias = arrays
        if self.activation.data == "gelu":
            return _compute_gelu_by_erfc(x @ weights + bias)
        return self.evaluate(sizes, *arrays)

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        x, weights, bias = operands
        total = b.apply("add", b.emit(MatmulOp, x, weights), bias)
        match activation := self.activation.data:
            case "relu":
                return b.apply("max", total, 0)
            case "tanh":
                return b.apply("tanh", total)
            case "sigmoid":
                return b.emit(SigmoidOp, total)
            case "gelu" | "gelu_tanh":
                return b.emit(GeluOp, total, approximate=activation == "gelu_tanh")
        return total


_CHUNK_SIZE = 512


@irdl_op_definition
class ArgReduceOp(CompositeOp):
    """NumPy's `argmax` or `argmin` along an axis: the first such element, or the first NaN."""

    name = "graph.arg_reduce"
    POSITIONAL: ClassVar = ("reducer",)
    reducer = prop_def(Word)
    axis = prop_def(Int)

    def infer(self, *specs: Spec) -> Spec:
        axis, shape = self.axis.data, specs[0].shape
        check_axes([axis], specs[0])
        if self.reducer.data not in ("max", "min"):
            raise DTypeError(f"finds the `max` or the `min`, not `{self.reducer.data}`")
        if shape[axis] == 0:
            raise ShapeError(f"axis {axis} of {specs[0]} is empty")
        return Spec(INT64, shape[:axis] + shape[axis + 1 :])

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        find = np.argmax if self.reducer.data == "max" else np.argmin
        return np.asarray(find(arrays[0], self.axis.data))

    def expand(self, b: GraphBuilder, *operands: SSAValue) -> SSAValue:
        x, axis = operands[0], self.axis.data
        *outer, length = spec_of(x).shape
        if axis < len(outer) or not isinstance(length, int) or length < 16 * _CHUNK_SIZE:
            return self._find_extremum_index(b, x, axis)
        # For a long axis, find the chunk that contains the extremum, then search only that chunk.
        last = length - _CHUNK_SIZE
        shape = (*outer, ceil_div(length, _CHUNK_SIZE), _CHUNK_SIZE)
        chunks = b.reindex(
            x, shape, lambda i: (*i[:-2], minimum(i[-2] * _CHUNK_SIZE, last) + i[-1])
        )
        chunk = self._find_extremum_index(b, b.reduce(self.reducer.data, chunks, [axis + 1]), axis)
        start = b.apply("min", b.apply("mul", chunk, _CHUNK_SIZE), last)
        indices = b.apply("add", b.reshape(start, (*outer, 1)), b.iota(_CHUNK_SIZE))
        return b.apply(
            "add", start, self._find_extremum_index(b, b.take_along_axis(x, indices, axis), axis)
        )

    def _find_extremum_index(self, b: GraphBuilder, x: SSAValue, axis: int) -> SSAValue:
        dtype, shape = spec_of(x)
        is_extremum = b.apply("eq", x, b.reduce(self.reducer.data, x, [axis], keepdims=True))
        if get_dtype_kind(dtype) == "f":
            is_extremum = b.apply("or", is_extremum, b.apply("ne", x, x))
        index_dtype = INT32 if isinstance(extent := shape[axis], int) and extent < 2**31 else INT64
        indices = b.cast(b.positions(shape, axis), index_dtype)
        candidates = b.apply("select", is_extremum, indices, b.size(extent, index_dtype))
        return b.cast(b.reduce("min", candidates, [axis]), INT64)
