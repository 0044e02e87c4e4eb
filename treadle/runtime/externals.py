"""The external functions that compiled programs may call, by name."""

import ctypes
import json
import math
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from treadle.errors import DTypeError, ShapeError, UnsupportedError
from treadle.runtime.arguments import to_native_byte_order
from treadle.runtime.artifact import Array

_FUNCTIONS: dict[str, Callable[..., object]] = {}

Expected = tuple[np.dtype[np.generic], tuple[int, ...]]


def register_external(name: str, function: Callable[..., object]) -> None:
    """`function` takes arrays, and returns one array or a tuple. A name may be registered again."""
    _FUNCTIONS[name] = function


def is_registered(name: str) -> bool:
    return name in _FUNCTIONS


def _format_location(name: str) -> str:
    return f"external function '{name}'"


def call_registered(
    name: str, arrays: Sequence[Array | None], count: int, keywords: Mapping[str, object]
) -> list[Array]:
    """Call the function `name` on copies of `arrays`. It must return `count` arrays."""
    location = _format_location(name)
    if name not in _FUNCTIONS:
        raise UnsupportedError("it is not registered in this process", location)
    copies = [None if array is None else np.array(array, order="C") for array in arrays]
    returned = _FUNCTIONS[name](*copies, **keywords)
    if not isinstance(returned, tuple | list):
        returned = () if returned is None else (returned,)
    if len(returned) != count:
        raise ShapeError(f"returned {len(returned)} arrays, not {count}", location)
    return list(map(to_native_byte_order, returned))


def call_external(name: str, arrays: Sequence[Array], results: Sequence[Expected]) -> list[Array]:
    outputs, location = call_registered(name, arrays, len(results), {}), _format_location(name)
    for output, (dtype, shape) in zip(outputs, results, strict=True):
        if output.dtype != dtype:
            raise DTypeError(f"returned {output.dtype}, not {dtype}", location)
        if output.shape != shape:
            raise ShapeError(
                f"returned the shape {list(output.shape)}, not {list(shape)}", location
            )
    return outputs


class ExternalCall(NamedTuple):
    """One external call site. Its buffers are the arguments, then the results."""

    name: str
    argument_count: int
    dtypes: Sequence[str]
    ranks: Sequence[int]

    def encode(self) -> str:
        return json.dumps(self)

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(*json.loads(text))


def call_in_memory(calls: Sequence[ExternalCall], number: int, buffers: int, extents: int) -> None:
    """Implement `runtime->call`. `buffers` and `extents` are the addresses of C arrays."""
    name, count, dtypes, ranks = calls[number]
    dims = iter((ctypes.c_int64 * sum(ranks)).from_address(extents))
    addresses = (ctypes.c_size_t * len(ranks)).from_address(buffers)
    views = [
        _view_memory(address, dtype, tuple(islice(dims, rank)))
        for address, dtype, rank in zip(addresses, dtypes, ranks, strict=True)
    ]
    results = views[count:]
    outputs = call_external(name, views[:count], [(x.dtype, x.shape) for x in results])
    for result, output in zip(results, outputs, strict=True):
        result[...] = output


def _view_memory(address: int, name: str, shape: tuple[int, ...]) -> Array:
    dtype = np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memoryview(memory))
