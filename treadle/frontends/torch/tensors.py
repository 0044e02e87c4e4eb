"""Converts PyTorch's element types and memory layouts to Treadle's."""

from typing import Any

import numpy as np
import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint, statically_known_true

from treadle.dialects.types import BFLOAT16, ELEMENT_TYPES, Array, DType
from treadle.errors import UnsupportedError

_DTYPES: dict[torch.dtype, DType] = {
    getattr(torch, dtype.name): dtype for dtype in ELEMENT_TYPES if hasattr(torch, dtype.name)
}


def get_example_value(node: Node) -> Any:
    """Return the fake tensor or scalar that represented the value of `node` during tracing."""
    return node.meta.get("val")


def convert_torch_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"{dtype} is not a supported element type")
    return _DTYPES[dtype]


def as_array(tensor: torch.Tensor) -> Array:
    """Return a view of `tensor`. `Tensor.numpy` would make its storage non-resizable."""
    if tensor.dtype == torch.bfloat16:
        return np.from_dlpack(tensor.detach().view(torch.int16)).view(BFLOAT16)
    return np.from_dlpack(tensor.detach())


def find_memory_order(tensor: torch.Tensor) -> list[int] | None:
    """Return the axes from outermost to innermost, or None if `tensor` has gaps or overlaps."""
    order = list(range(tensor.ndim))
    if statically_known_true(tensor.numel() == 0):
        return order
    non_unit_axes = [axis for axis in order if not statically_known_true(tensor.shape[axis] == 1)]
    by_stride = sorted(non_unit_axes, key=lambda axis: -optimization_hint(tensor.stride()[axis]))
    expected = 1
    for axis in reversed(by_stride):
        if not statically_known_true(tensor.stride()[axis] == expected):
            return None
        expected *= tensor.shape[axis]
    for index, axis in zip(non_unit_axes, by_stride, strict=True):
        order[index] = axis
    return order


def is_read_in_place(tensor: torch.Tensor) -> bool:
    """Whether native code can read `tensor` directly. Otherwise it must be made contiguous."""
    static = all(isinstance(size, int) for size in (*tensor.shape, *tensor.stride()))
    return static or find_memory_order(tensor) is not None


def owns_storage(node: Node) -> bool:
    """Whether the result of `node` is newly allocated, and has storage offset 0."""
    is_allocated = isinstance(node.target, OpOverload) and not node.target.is_view
    return is_allocated and statically_known_true(get_example_value(node).storage_offset() == 0)
