"""Lets a program read a non-contiguous or reversed argument in place, without a copy."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treadle.dialects.types import Array
from treadle.frontends.numpy.memory import Layout

MIN_SPAN_ELEMENTS = 4096
"""A smaller array takes less time to copy than a program for its strides would save."""
MAX_SPAN_LAYOUTS = 8
"""Strides are compiled in, so a function falls back to copying after this many layouts."""


class Span(NamedTuple):
    """The memory from an array's lowest address to its highest, and the array's layout in it."""

    size: int
    layout: Layout
    of: Callable[[Array], Array]
    """Returns the span as a flat array. The argument must have the layout's shape and strides."""


class Spans:
    """Decides which arguments of one function are read in place."""

    def __init__(self) -> None:
        self._layouts: set[Layout] = set()

    def find(self, array: Array) -> Span | None:
        if array.flags.c_contiguous or array.size < MIN_SPAN_ELEMENTS:
            return None
        if not array.dtype.isnative or any(n % array.itemsize for n in array.strides):
            return None
        strides = tuple(n // array.itemsize for n in array.strides)
        axis_offsets = [
            (size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)
        ]
        layout = Layout(array.shape, strides, -sum(n for n in axis_offsets if n < 0))
        if len(self._layouts) < MAX_SPAN_LAYOUTS:
            self._layouts.add(layout)
        if layout not in self._layouts:
            return None
        size = sum(map(abs, axis_offsets)) + 1
        buffer_type: Any = ctypes.c_char * (size * array.itemsize)
        byte_offset = layout.offset * array.itemsize

        def get_span(argument: Array) -> Array:
            # Several times faster than `as_strided`. The call's slots keep the memory alive.
            memory = buffer_type.from_address(argument.ctypes.data - byte_offset)
            flat: Array = np.frombuffer(memory, argument.dtype)
            return flat

        return Span(size, layout, get_span)
