"""Detects whether the elements of a captured array, tensor or buffer have changed."""

from typing import cast

import numpy as np

from treadle.dialects.types import Array


class Snapshot:
    """A copy of an array's bytes. There is no cheaper way to detect a write."""

    def __init__(self, source: object) -> None:
        self.source, current = source, _to_ndarray(source)
        self.layout = current.dtype, current.shape, current.strides
        self.content = bytearray(current.ravel("K").tobytes())

    def holds(self) -> bool:
        current = _to_ndarray(self.source)
        return (
            current.dtype,
            current.shape,
            current.strides,
        ) == self.layout and self.content == current.ravel("K")


def _to_ndarray(source: object) -> Array:
    """Return `source` as an ndarray. A tensor that requires gradients must be detached first."""
    detach = getattr(type(source), "detach", None)
    return np.asarray(detach(source) if detach else source)


def has_elements(value: object) -> bool:
    if hasattr(type(value), "__array__"):
        return True
    try:
        memoryview(cast(bytes, value)).release()
    except TypeError, ValueError:
        return False
    return True
