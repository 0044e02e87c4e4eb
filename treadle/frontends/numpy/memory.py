"""The memory that an array shares with its views, and the layout of each view in it."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder, ScatterOp
from treadle.dialects.index import Index
from treadle.dialects.program import evaluate_shape
from treadle.dialects.types import Array, spec_of
from treadle.frontends.numpy.steps import HostExpression

type Ints = tuple[int, ...]
type AxisSlices = Mapping[int, tuple[int, int, int]]
"""The start, count and step along each axis."""


def compute_row_major_strides(shape: Sequence[int]) -> Ints:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Layout(NamedTuple):
    """An ndarray's offset and strides, counted in elements."""

    shape: Ints
    strides: Ints
    offset: int = 0

    @classmethod
    def whole(cls, shape: Sequence[int]) -> Layout:
        return cls(tuple(shape), compute_row_major_strides(shape))

    @classmethod
    def within(cls, view: Array, base: Array) -> Layout:
        start = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        strides = tuple(stride // view.itemsize for stride in view.strides)
        return cls(view.shape, strides, start // view.itemsize)

    @property
    def non_singleton_axes(self) -> list[tuple[int, int]]:
        """The size and stride of each axis whose size is not 1."""
        return [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] != 1]

    @property
    def is_row_major(self) -> bool:
        strides = [abs(stride) for _, stride in self.non_singleton_axes if stride]
        return strides == sorted(set(strides), reverse=True)

    def transposed(self, axes: Sequence[int]) -> Layout:
        shape, strides = (tuple(x[axis] for axis in axes) for x in (self.shape, self.strides))
        return Layout(shape, strides, self.offset)

    def sliced(self, runs: AxisSlices, shape: Sequence[int]) -> Layout:
        """Slice by `runs`. `shape` equals their counts, except for axes of size 1."""
        offset, strides = self.offset, []
        for axis, (start, count, step) in runs.items():
            offset += start * self.strides[axis]
            if count != 1:
                strides.append(step * self.strides[axis])
        return Layout(tuple(shape), tuple(0 if n == 1 else strides.pop(0) for n in shape), offset)

    def reshaped(self, shape: Sequence[int]) -> Layout | None:
        """Return the layout reshaped to `shape`, or None if NumPy would copy."""
        if 0 in shape:
            return Layout.whole(shape)
        axes, strides = self.non_singleton_axes, list[int]()
        remaining, stride = 1, 1
        for size in reversed(shape):
            while remaining % size:
                outer_size, outer_stride = axes.pop()
                if remaining == 1:
                    stride = outer_stride
                elif outer_stride != stride * remaining:
                    return None
                remaining *= outer_size
            strides.append(stride)
            remaining, stride = remaining // size, stride * size
        return Layout(tuple(shape), tuple(reversed(strides)), self.offset)

    def as_basic_slice(self, base_shape: Ints) -> tuple[AxisSlices, list[int]] | None:
        """Return this layout as a slice of row-major `base_shape`, and its non-unit axes there."""
        base_strides = compute_row_major_strides(base_shape)
        pairs = enumerate(zip(base_shape, base_strides, strict=True))
        runs = {axis: (self.offset // stride % size, 1, 1) for axis, (size, stride) in pairs}
        axes: list[int] = []
        for size, stride in self.non_singleton_axes:
            for axis, (start, count, _) in runs.items():
                step, remainder = divmod(stride, base_strides[axis])
                if (
                    step
                    and not remainder
                    and count == 1
                    and 0 <= start + (size - 1) * step < base_shape[axis]
                ):
                    runs[axis] = start, size, step
                    axes.append(axis)
                    break
            else:
                return None
        return runs, axes


def _list_candidate_shapes(memory: SSAValue, layout: Layout) -> list[Ints]:
    """Return the shapes of `memory` in which `layout` may be a basic slice."""
    shape = evaluate_shape(spec_of(memory).shape, {})
    size = math.prod(shape)
    split_strides = sorted(
        {size, 1, *(abs(stride) or 1 for _, stride in layout.non_singleton_axes)}, reverse=True
    )
    reshaped = tuple(outer // inner for outer, inner in pairwise(split_strides))
    return [
        base_shape for base_shape in (shape, reshaped, (size,)) if math.prod(base_shape) == size
    ]


def read(b: GraphBuilder, memory: SSAValue, layout: Layout) -> SSAValue:
    if 0 in layout.shape:
        return b.broadcast(b.constant(0, spec_of(memory).dtype), layout.shape)
    for base_shape in _list_candidate_shapes(memory, layout):
        if box := layout.as_basic_slice(base_shape):
            (runs, axes), value = box, b.slice(b.reshape(memory, base_shape), box[0])
            if axes != sorted(axes):
                value = b.transpose(value, [*axes, *(a for a in runs if a not in axes)])
            return b.reshape(value, layout.shape)

    def map_index(index: Sequence[Index]) -> list[Index]:
        return [sum((i * n for i, n in zip(index, layout.strides, strict=True)), layout.offset)]

    return b.reindex(b.reshape(memory, [spec_of(memory).size]), layout.shape, map_index)


def write(b: GraphBuilder, memory: SSAValue, layout: Layout, value: SSAValue) -> SSAValue:
    """Return `memory` with the elements at `layout` replaced by `value`."""
    if 0 in layout.shape:
        return memory
    spec = spec_of(memory)
    for base_shape in _list_candidate_shapes(memory, layout):
        if box := layout.as_basic_slice(base_shape):
            runs, axes = box
            if axes != sorted(axes):
                value = b.reshape(value, [size for size, _ in layout.non_singleton_axes])
                value = b.transpose(value, np.argsort(axes).tolist())
            value = b.reshape(value, [count for _, count, _ in runs.values()])
            return b.reshape(b.update_slice(b.reshape(memory, base_shape), runs, value), spec.shape)
    operands = b.reshape(memory, [spec.size]), value, read(b, b.iota(spec.size), layout)
    return b.reshape(b.emit(ScatterOp, *operands, combine="set", axis=0), spec.shape)


class Scope:
    """The function, or a body of `cond` or of a loop. Values recorded in it cannot escape."""

    open = True


class Link(NamedTuple):
    """Links a view that no `Layout` describes to its parent memory."""

    parent: Memory
    pull: Callable[[], SSAValue]
    push: Callable[[SSAValue], None]


class Export:
    """The `base` of an ndarray that exposes concrete memory. It lives as long as any view does."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__


class Memory:
    known: Array | None = None
    """The concrete elements, until a traced value is written to them."""
    origin: Array | None = None
    """The array that was captured from outside the function."""
    sources: frozenset[int] = frozenset()
    """The ids of the captured arrays that the concrete elements are, or were computed from."""
    live = False
    """Whether the program must recompute what NumPy computes from the concrete elements."""
    column_major = False
    """Whether NumPy would store it in Fortran order, because an argument is in that order."""
    slot: int | None = None
    """The slot that holds the caller's array, if this is an argument or was captured."""
    given: HostExpression | None = None
    """The caller's array, if this is an argument."""
    name = ""
    link: Link | None = None
    exports: WeakSet[Export] | None = None
    ordered = True
    """Whether NumPy would certainly keep the elements in the order that the layouts assume."""
    writes = 0
    synced_version = 0
    """The parent's version when the value was last synchronized with the parent."""
    fault: str | None = None
    """The reason why the elements can no longer be read."""

    def __init__(self, value: SSAValue | None, scope: Scope) -> None:
        self.value, self.scope, self.value_scope = value, scope, scope

    @property
    def version(self) -> int:
        return self.writes + (self.link.parent.version if self.link else 0)
