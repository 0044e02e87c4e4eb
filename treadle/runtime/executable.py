"""A compiled program, loaded and ready to call."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from types import NotImplementedType
from typing import Self

import numpy as np

from treadle.errors import BoundsError
from treadle.runtime.arguments import prepare_arguments
from treadle.runtime.artifact import Array, Artifact, Signature
from treadle.runtime.loader import Outputs, TryCall, bind
from treadle.runtime.threads import resolve_thread_count

HUGE_PAGE = 2 << 20


class Executable:
    """Call it with arrays, by position or by name. Calls are thread-safe."""

    def __init__(
        self,
        signature: Signature,
        library: bytes,
        weights: Array,
        threads: int | None = None,
        spare_runtime: bytes = b"",
    ) -> None:
        """`weights` is the whole block, aligned to 64 bytes. It is not copied."""
        self.signature, self.library, self.weights = signature, library, weights
        self.spare_runtime = spare_runtime
        """A fallback C runtime library, for a machine that has none cached."""
        self.threads = resolve_thread_count(threads)
        self.try_call = bind(signature, library, weights, self.threads, spare_runtime)
        """The C entry. Returns NotImplemented unless its positional arguments match exactly."""
        if signature.ranges:
            self.try_call = _add_range_checks(signature, self.try_call)

    @classmethod
    def from_artifact(cls, artifact: Artifact, threads: int | None = None) -> Self:
        return cls(artifact.signature, artifact.library, pack_weights(artifact.weights), threads)

    def __call__(self, /, *args: object, **named: object) -> Outputs:
        outputs = NotImplemented if named else self.try_call(*args)
        if outputs is NotImplemented:
            outputs = self.try_call(*prepare_arguments(self.signature.inputs, args, named))
        assert not isinstance(outputs, NotImplementedType)
        return outputs

    def __repr__(self) -> str:
        inputs = ", ".join(map(str, self.signature.inputs))
        outputs = ", ".join(map(str, self.signature.outputs))
        return f"<Executable ({inputs}) -> ({outputs})>"


def _add_range_checks(signature: Signature, try_call: TryCall) -> TryCall:
    """Check declared ranges, because generated code omits the bounds checks that they imply."""

    def call_with_range_checks(*args: object) -> Outputs | NotImplementedType:
        arrays = prepare_arguments(signature.inputs, args, {})
        for input_index, low, high in signature.ranges:
            array, location = arrays[input_index], f"input '{signature.inputs[input_index].name}'"
            for value in (int(array.min()), int(array.max())) if array.size else ():
                if not low <= value <= high:
                    raise BoundsError(
                        f"{value} is outside its declared range {[low, high]}", location
                    )
        return try_call(*arrays)

    return call_with_range_checks


def pack_weights(weights: Sequence[tuple[int, Array]]) -> Array:
    """Copy `weights` into one aligned block whose size is a multiple of 64 bytes."""
    end = max((offset + array.nbytes for offset, array in weights), default=0)
    size = end + -end % 64
    block = allocate_page_aligned(size)
    for offset, array in weights:
        dtype = array.dtype.newbyteorder("=")
        block[offset : offset + array.nbytes].view(dtype).reshape(array.shape)[...] = array
    return block


def allocate_page_aligned(size: int) -> Array:
    """Allocate `size` zeroed, page-aligned bytes."""
    # Linux aligns a mapping to a huge page only if its length is a multiple of `HUGE_PAGE`.
    length = size + -size % HUGE_PAGE if size >= HUGE_PAGE else mmap.PAGESIZE + size
    try:
        memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError(f"cannot allocate {size} bytes of weights") from None
    prefer_huge_pages(memory)
    return np.frombuffer(memory, np.uint8, size)


def prefer_huge_pages(memory: mmap.mmap) -> None:
    with suppress(OSError):  # The kernel may not support huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
