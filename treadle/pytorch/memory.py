"""Allocates tensors and creates views without PyTorch's dispatcher.

Newly mapped memory costs a page fault per page, which is more than most kernels spend filling it.
So the storage of a large tensor requests huge pages, and is reused once it has no references.
It is ordinary PyTorch storage, which the user may resize or share.
"""

import ctypes
import math
import mmap
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import torch
from torch._C._dynamo import guards

Ints = tuple[int, ...]
LARGE_BYTES = 1 << 20
MAX_POOL_BYTES = 256 << 20

# PyTorch's type stubs leave these out. Sizes must be plain tuples, which `torch.Size` is not.
allocate: Callable[..., torch.Tensor] = guards._empty_strided_cpu  # type: ignore[attr-defined]
view: Callable[..., torch.Tensor] = guards._reinterpret_tensor  # type: ignore[attr-defined]
_get_storage_address: Callable[[torch.Tensor], int] = torch._C._storage_address  # type: ignore[attr-defined]
_get_data_address: Callable[[torch.Tensor], int] = torch._C._data_address  # type: ignore[attr-defined]


class _Block(NamedTuple):
    key: tuple[int, torch.dtype, bool]
    tensor: torch.Tensor
    address: int

    def is_free(self) -> bool:
        unused = torch._C._storage_Use_Count(_get_storage_address(self.tensor)) == 1
        # Resizing the storage, or sharing it with another process, changes its address.
        return unused and _get_data_address(self.tensor) == self.address


_blocks: list[_Block] = []
"""In most-recently-used order."""
_lock = Lock()
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def allocate_large(shape: Ints, strides: Ints, dtype: torch.dtype) -> torch.Tensor:
    """Return an uninitialized tensor. `shape` and `strides` must be dense and non-overlapping."""
    key = math.prod(shape), dtype, torch.is_inference_mode_enabled()
    if not LARGE_BYTES <= key[0] * dtype.itemsize <= MAX_POOL_BYTES or not _lock.acquire(False):
        return allocate(shape, strides, dtype)
    try:
        free = (n for n, block in enumerate(_blocks) if block.key == key and block.is_free())
        index = next(free, None)
        _blocks.insert(0, _allocate_block(key) if index is None else _blocks.pop(index))
        return view(_blocks[0].tensor, shape, strides, 0)
    finally:
        _lock.release()


def _allocate_block(key: tuple[int, torch.dtype, bool]) -> _Block:
    tensor = allocate((key[0],), (1,), key[1])
    excess = sum(block.tensor.nbytes for block in _blocks) + tensor.nbytes - MAX_POOL_BYTES
    while excess > 0:
        excess -= _blocks.pop().tensor.nbytes
    address = tensor.data_ptr()
    padding = -address % mmap.PAGESIZE
    _madvise(address + padding, tensor.nbytes - padding, mmap.MADV_HUGEPAGE)
    return _Block(key, tensor, address)
