"""Operations on concrete arrays, which NumPy evaluates eagerly.

The results are still tracers, so that traced values can be written to them later.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from treadle.dialects.types import Array, DType
from treadle.frontends.numpy.memory import Layout, Memory
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer
from treadle.frontends.numpy.trees import get_tree_leaves, map_leaves

if TYPE_CHECKING:
    from treadle.frontends.numpy.trace import Trace

_MUTATED_ARGUMENT_INDEX: dict[object, int] = {
    **dict.fromkeys(("__setitem__", "put", "partition"), 0),
    **dict.fromkeys((np.copyto, np.put, np.place, np.putmask, np.put_along_axis), 0),
    np.fill_diagonal: 0,
    "at": 1,
}
"""Maps each mutating function to the index of the argument that it modifies."""
_VIEW_FUNCTIONS = {
    "__getitem__", "reshape", "transpose", np.reshape, np.ravel, np.transpose, np.matrix_transpose,
    np.swapaxes, np.moveaxis, np.rollaxis, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d,
    np.atleast_3d, np.flip, np.flipud, np.fliplr, np.rot90, np.split, np.array_split, np.hsplit,
    np.vsplit, np.dsplit, np.real, np.asarray, np.asanyarray, np.ascontiguousarray, np.einsum,
    np.broadcast_to,
}  # fmt: skip
METADATA_FUNCTIONS = {
    np.shape,
    np.ndim,
    np.size,
    np.zeros_like,
    np.ones_like,
    np.empty_like,
    np.iscomplexobj,
}
"""The functions that read no elements."""
_ZEROING_EQUIVALENTS: dict[object, Callable[..., object]] = {
    np.empty: np.zeros,
    np.empty_like: np.zeros_like,
}


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8)


def find_write_targets(
    key: object, args: Sequence[object], kwargs: Mapping[str, object]
) -> list[Tracer]:
    if key is np.nan_to_num and not (args[1] if len(args) > 1 else kwargs.get("copy", True)):
        return [x for x in args[:1] if type(x) is Tracer]
    written = (
        [*args[_MUTATED_ARGUMENT_INDEX[key] :][:1]]
        if key in _MUTATED_ARGUMENT_INDEX
        else get_tree_leaves(kwargs.get("out"))
    )
    return [x for x in written if isinstance(x, Tracer)]


def get_memory_order(array: Array) -> list[int]:
    """Return the permutation that makes `array` C-contiguous, or the identity if none does."""
    axes = list(range(array.ndim))
    order = sorted(axes, key=lambda axis: -array.strides[axis])
    permuted = not array.flags.c_contiguous and array.transpose(order).flags.c_contiguous
    return order if permuted else axes


def track(trace: Trace, array: Array) -> Tracer:
    """Return a tracer with a new `Memory` that holds the elements of `array`."""
    memory, stored = Memory(None, trace.scope), array.transpose(get_memory_order(array))
    memory.known = stored
    if not stored.flags.c_contiguous:
        memory.known, memory.ordered = stored.copy(), False
        memory.known.flags.writeable = array.flags.writeable
        array = memory.known
    layout = None if array.flags.c_contiguous else Layout.within(array, memory.known)
    return Tracer(trace, array.dtype, array.shape, memory, layout).with_concrete_elements(array)


def evaluate(
    trace: Trace, key: object, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    targets = find_write_targets(key, args, kwargs)
    operands: list[tuple[Tracer, Array]] = []
    others: list[Array] = []

    def unwrap(leaf: object) -> object:
        if not isinstance(leaf, Tracer):
            if hasattr(type(leaf), "__array__") and not isinstance(leaf, np.generic):
                others.append(np.asarray(leaf))
            return leaf
        if (array := leaf.known) is None:
            return leaf.owner.static(leaf)
        is_metadata_only = key in METADATA_FUNCTIONS and any(x is leaf for x in args[:1])
        is_view = is_metadata_only or (
            key in _VIEW_FUNCTIONS and not any(x is leaf for x in args[1:2])
        )
        if isinstance(leaf, ScalarTracer) or not (is_view or any(leaf is x for x in targets)):
            array = leaf.owner.export(leaf)
        operands.append((leaf, array))
        return array

    for target in targets:
        target.owner.register_write(target.memory)
        target.memory.value = None
    first, *rest = [map_leaves(unwrap, x) for x in args] or [None]
    keywords = {name: map_leaves(unwrap, x) for name, x in kwargs.items()}
    if callable(key):
        result = _ZEROING_EQUIVALENTS.get(key, key)(*[first, *rest][: len(args)], **keywords)
    else:
        result = getattr(first, str(key))(*rest, **keywords)
    if not trace.active:
        return result
    wrapped = map_leaves(lambda leaf: _wrap_result(trace, leaf, operands, others), result)
    for operand, _ in operands if key in _VIEW_FUNCTIONS else ():
        if any(getattr(x, "memory", None) is not operand.memory for x in get_tree_leaves(wrapped)):
            operand.owner.freeze(operand.memory)
    return wrapped


def _wrap_result(
    trace: Trace, array: object, operands: Sequence[tuple[Tracer, Array]], others: Sequence[Array]
) -> object:
    if type(array) is not np.ndarray or not (is_supported(array.dtype) and array.dtype.isnative):
        return array
    for operand, passed in operands:
        if array is passed:
            return operand
        base = operand.memory.known
        if base is not None and np.may_share_memory(array, base):
            if array.dtype != operand.dtype:
                return operand.owner.export(operand, array)
            layout = Layout.within(array, base)
            start = layout.offset * array.itemsize
            view = np.ndarray(array.shape, array.dtype, base.data, start, array.strides)
            view.flags.writeable = array.flags.writeable
            return operand.create_view(layout).with_concrete_elements(view)
    owner = array.base if isinstance(array.base, np.ndarray) else array
    if not owner.flags.owndata or any(np.may_share_memory(array, x) for x in others):
        return array
    return track(trace, array)
