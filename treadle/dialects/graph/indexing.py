"""Ops whose accesses depend on data or on preceding elements: gather, scatter, scan and sort."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from treadle.dialects.functions import REDUCERS, check_reducer
from treadle.dialects.graph.base import (
    GraphOp,
    Kind,
    PrimitiveOp,
    Sizes,
    broadcast_index,
    broadcast_shapes,
    check_axes,
    get_common_dtype,
)
from treadle.dialects.graph.constants import IotaOp, get_constant_array
from treadle.dialects.graph.views import ReshapeOp
from treadle.dialects.index import Index, Ranges, minimum, var
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.settings import CustomError, Flag, Int, Word, get_custom_error
from treadle.dialects.types import (
    BFLOAT16,
    FLOAT64,
    INT64,
    Array,
    DType,
    ElementType,
    Shape,
    Spec,
    flatten,
    get_dtype_kind,
    spec_of,
)
from treadle.errors import DTypeError, ShapeError, make_check_error


class IndexedOp(GraphOp, ABC):
    """Indexes its first operand as NumPy's `x[:, ..., i, j]` does, starting at `axis`.

    The index tensors broadcast together. A negative index counts from the end, or with `forwards`
    is out of bounds.
    """

    ARITY: ClassVar = None
    FIRST_INDEX: ClassVar = 1
    axis = prop_def(Int)
    forwards = opt_prop_def(Flag)
    in_bounds = opt_prop_def(Flag)
    """Every index is known to be non-negative and in bounds, so none is checked."""
    error = opt_prop_def(CustomError)

    @property
    def is_proven_in_bounds(self) -> bool:
        return bool(self.in_bounds and self.in_bounds.data)

    @property
    def wraps(self) -> bool:
        return not (self.forwards and self.forwards.data)

    def get_index_limits(self) -> list[tuple[SSAValue, Index]]:
        extents = spec_of(self.operands[0]).shape[self.axis.data :]
        return list(zip(self.operands[self.FIRST_INDEX :], extents, strict=False))

    def get_indices_to_check(self) -> Sequence[tuple[SSAValue, Index]]:
        return (
            ()
            if self.is_proven_in_bounds
            else [x for x in self.get_index_limits() if not is_in_bounds_iota(*x)]
        )

    def infer_indexed_shape(self, *specs: Spec) -> Shape:
        data, indices, axis = specs[0], specs[self.FIRST_INDEX :], self.axis.data
        if not indices:
            raise ShapeError("needs at least one tensor of indices")
        check_axes(range(axis, axis + len(indices)), data)
        for spec in indices:
            if spec.dtype.kind not in "iu":
                raise DTypeError(f"indices must be integers, not {spec}")
        index_shape = broadcast_shapes(*[spec.shape for spec in indices])
        return data.shape[:axis] + index_shape + data.shape[axis + len(indices) :]

    def build_subscript(self, *arrays: Array) -> tuple[Any, ...]:
        indices = [index.astype(np.int64) for index in arrays[self.FIRST_INDEX :]]
        for index, limit in zip(indices, arrays[0].shape[self.axis.data :], strict=False):
            if (invalid := index[(index < (-limit if self.wraps else 0)) | (index >= limit)]).size:
                raise make_check_error(int(invalid.max()), limit, *get_custom_error(self))
        return (*[slice(None)] * self.axis.data, *indices)

    def position(self, b: LoopBuilder, index: SSAValue, limit: Index) -> SSAValue:
        """Convert the checked `index` to a non-negative i64, adding `limit` if it is negative."""
        index = b.cast(index, INT64)
        if self.is_proven_in_bounds or not self.wraps:
            return index
        return b.apply(
            "select", b.apply("lt", index, 0), b.apply("add", index, b.index(limit)), index
        )


def is_in_bounds_iota(indices: SSAValue, limit: Index) -> bool:
    """Return whether `indices` is 0, 1, 2, ... and below `limit`, so that it need not be loaded."""
    if not Ranges().can_prove_at_most(spec_of(indices).size, limit):
        return False
    while isinstance(indices.owner, ReshapeOp):
        indices = indices.owner.operands[0]
    if (array := get_constant_array(indices)) is not None:
        return np.array_equal(array.ravel(), np.arange(array.size))
    return isinstance(indices.owner, IotaOp)


@irdl_op_definition
class GatherOp(IndexedOp, PrimitiveOp):
    """Reads the first operand at the indices that follow it.

    With `error = domain("got {}")`, an index out of bounds raises that error and not an
    IndexError, as it does for a scatter. An unused gather is then an assertion on its indices.
    """

    name = "graph.gather"
    KIND: ClassVar = Kind.INJECTIVE

    def infer(self, *specs: Spec) -> Spec:
        return Spec(specs[0].dtype, self.infer_indexed_shape(*specs))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return np.asarray(arrays[0][self.build_subscript(*arrays)])

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        data, axis, limits = self.operands[0], self.axis.data, self.get_index_limits()
        end = len(index) - (spec_of(data).rank - axis - len(limits))
        coordinates: list[Index] = []
        loaded: list[SSAValue] = []
        for indices, limit in limits:
            shape = spec_of(indices).shape
            source_index = broadcast_index(index[axis:end], shape)
            if is_in_bounds_iota(indices, limit):
                coordinates.append(flatten(source_index, shape))
            else:
                coordinates.append(var(f"v{len(loaded)}"))
                loaded.append(self.position(b, b.load(indices, source_index), limit))
        return b.load(data, (*index[:axis], *coordinates, *index[end:]), loaded)


@irdl_op_definition
class ScatterOp(IndexedOp):
    """A copy of the first operand, with the second written at the indices that follow.

    `combine` is `set` or a reducer. Updates apply in row-major order, so with `set` the last wins.
    `apart` asserts that index rows address disjoint elements, so they may run in parallel.
    With `accumulator_type = f64`, each float sum accumulates in float64 and is rounded once.
    """

    name = "graph.scatter"
    KIND: ClassVar = Kind.OPAQUE
    POSITIONAL: ClassVar = ("combine",)
    FIRST_INDEX: ClassVar = 2
    combine = prop_def(Word)
    apart = opt_prop_def(Flag)
    accumulator_type = opt_prop_def(ElementType)

    def infer(self, *specs: Spec) -> Spec:
        indexed_shape = self.infer_indexed_shape(*specs)
        if specs[1].shape != indexed_shape:
            raise ShapeError(
                f"the updates must be {Spec(specs[0].dtype, indexed_shape)}: {specs[1]}"
            )
        if self.combine.data != "set":
            check_reducer(self.combine.data, specs[0].dtype)
        if self.accumulator_type:
            dtype, accumulator = specs[0].dtype, self.accumulator_type.data
            if (self.combine.data, get_dtype_kind(dtype), accumulator) != ("add", "f", FLOAT64):
                raise DTypeError(
                    "`accumulator_type` must be float64, for `add` on floats; got "
                    f"{accumulator} for `{self.combine.data}` on {dtype}"
                )
        return Spec(get_common_dtype(*specs[:2]), specs[0].shape)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        result = arrays[0].astype(FLOAT64 if self.accumulator_type else arrays[0].dtype)
        if self.combine.data == "set":
            result[self.build_subscript(*arrays)] = arrays[1]
        else:
            REDUCERS[self.combine.data].at(result, self.build_subscript(*arrays), arrays[1])
        return result


@irdl_op_definition
class ScanOp(GraphOp):
    """The inclusive scan of `reducer` along `axis`.

    The elements are first cast to `within`, and the results to `to`, if those are given.
    """

    name = "graph.scan"
    KIND: ClassVar = Kind.OPAQUE
    POSITIONAL: ClassVar = ("reducer",)
    reducer = prop_def(Word)
    axis = prop_def(Int)
    within = opt_prop_def(ElementType)
    to = opt_prop_def(ElementType)

    def working(self, input_dtype: DType) -> DType:
        return self.within.data if self.within else input_dtype

    def infer(self, *specs: Spec) -> Spec:
        check_reducer(self.reducer.data, dtype := self.working(specs[0].dtype))
        check_axes([self.axis.data], specs[0])
        return Spec(self.to.data if self.to else dtype, specs[0].shape)

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        x = arrays[0].astype(self.working(arrays[0].dtype), copy=False)
        return REDUCERS[self.reducer.data].accumulate(x, self.axis.data, x.dtype)


def _make_sortable(array: Array) -> Array:
    """Widen a bfloat16 `array` to float32, because NumPy does not sort a bfloat16 NaN last."""
    return array.astype(np.float32) if array.dtype == BFLOAT16 else array


class OrderingOp(GraphOp, ABC):
    KIND: ClassVar = Kind.OPAQUE
    axis = prop_def(Int)
    keep = opt_prop_def(Int)

    @staticmethod
    def compute_top_k_length(keep: int, length: Index) -> Index:
        return Ranges().simplify(minimum(abs(keep), length))

    def infer_result_shape(self, source: Spec) -> Shape:
        check_axes([axis := self.axis.data], source)
        if not self.keep:
            return source.shape
        keep, length = self.keep.data, source.shape[axis]
        if keep == 0 or (isinstance(length, int) and length < abs(keep)):
            raise ShapeError(f"cannot keep {keep} along axis {axis} of {source}")
        return (
            *source.shape[:axis],
            self.compute_top_k_length(keep, length),
            *source.shape[axis + 1 :],
        )

    def kept(self, ordered: Array) -> Array:
        if not self.keep:
            return ordered
        selection = slice(n, None) if (n := self.keep.data) < 0 else slice(n)
        return ordered.take(range(ordered.shape[self.axis.data])[selection], self.axis.data)


@irdl_op_definition
class SortOp(OrderingOp):
    """Sorts ascending along an axis, with NaN last.

    `keep` retains only the first `keep` elements along `axis` or, if negative, the last `-keep`.
    An axis of symbolic length that is shorter at run time is retained in full.
    """

    name = "graph.sort"

    def infer(self, *specs: Spec) -> Spec:
        return Spec(specs[0].dtype, self.infer_result_shape(specs[0]))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return self.kept(np.sort(_make_sortable(arrays[0]), self.axis.data).astype(arrays[0].dtype))


@irdl_op_definition
class ArgsortOp(OrderingOp):
    """The i64 indices that sort the operand as `graph.sort` does. The sort is stable."""

    name = "graph.argsort"

    def infer(self, *specs: Spec) -> Spec:
        return Spec(INT64, self.infer_result_shape(specs[0]))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return self.kept(np.argsort(_make_sortable(arrays[0]), self.axis.data, kind="stable"))
