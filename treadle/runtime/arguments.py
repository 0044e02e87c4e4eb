"""Validates a call's arguments and converts them to the arrays that a program takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from treadle.errors import ArgumentError, DTypeError, ShapeError
from treadle.runtime.artifact import Array, Port


def prepare_arguments(
    ports: Sequence[Port], positional: Sequence[object], named: Mapping[str, object]
) -> list[Array]:
    """Return a contiguous, aligned array with the dtype and shape of each of `ports`."""
    values = order_arguments([port.name for port in ports], positional, named)
    arrays = [_as_array(port, value) for port, value in zip(ports, values, strict=True)]
    bind_symbols(ports, [array.shape for array in arrays])
    return [
        np.require(array, port.dtype, ("C_CONTIGUOUS", "ALIGNED"))
        for port, array in zip(ports, arrays, strict=True)
    ]


def to_native_byte_order(value: object) -> Array:
    """Convert `value` to native byte order, which code that reads its raw bytes assumes."""
    array = np.asarray(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def order_arguments(
    names: Sequence[str], positional: Sequence[object], named: Mapping[str, object]
) -> list[object]:
    """Return the value for each of `names`, by Python's argument binding rules."""
    rest = names[len(positional) :]
    if len(positional) > len(names):
        reason = f"too many arguments ({len(positional)})"
    elif unknown := [name for name in named if name not in names]:
        reason = f"there is no input '{unknown[0]}'"
    elif repeated := [name for name in named if name not in rest]:
        reason = f"input '{repeated[0]}' is given twice"
    elif missing := [name for name in rest if name not in named]:
        reason = f"input '{missing[0]}' is missing"
    else:
        return [*positional, *(named[name] for name in rest)]
    raise ArgumentError(f"{reason}; the program takes ({', '.join(names)})")


def name_arguments(
    ports: Sequence[Port],
    optional: frozenset[str],
    positional: Sequence[object],
    named: Mapping[str, object],
) -> dict[str, object]:
    """Return all arguments by name, for a call that also passes the `optional` inputs."""
    names = [*(port.name for port in ports), *sorted(optional)]
    return dict(zip(names, order_arguments(names, positional, named), strict=True))


def _format_location(port: Port) -> str:
    return f"input '{port.name}'"


def _as_array(port: Port, value: object) -> Array:
    if type(value) in (bool, int, float) and not port.shape:
        return _from_python_scalar(port, value)
    # Dropping a mask would silently change the answer.
    masked = type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray)
    if masked or not hasattr(value, "__array__"):
        raise ArgumentError(
            f"expected a plain array of {port.dtype}, got {type(value).__name__}",
            _format_location(port),
        )
    array = np.asarray(value)
    if not np.can_cast(array.dtype, port.dtype, "equiv"):
        raise DTypeError(f"expected {port.dtype}, got {array.dtype.name}", _format_location(port))
    return array


def _from_python_scalar(port: Port, value: object) -> Array:
    """As in NumPy, a Python number adopts any dtype of its own kind or a wider kind."""
    rejected_types = {"b": (int, float), "i": (float,), "u": (float,)}.get(port.dtype.kind, ())
    if type(value) in rejected_types:
        raise DTypeError(
            f"expected {port.dtype}, got the {type(value).__name__} {value}", _format_location(port)
        )
    try:
        return np.array(value, port.dtype)
    except OverflowError:
        raise DTypeError(f"{value} does not fit in {port.dtype}", _format_location(port)) from None


def bind_symbols(ports: Sequence[Port], shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
    """Return the size of each symbol of `ports`. Raise ShapeError if `shapes` do not match."""
    bound: dict[str, tuple[int, Port, int]] = {}
    for port, shape in zip(ports, shapes, strict=True):
        if len(shape) != len(port.shape) or any(
            not isinstance(expected, str) and expected != actual
            for expected, actual in zip(port.shape, shape, strict=True)
        ):
            expected_shape = ", ".join(map(str, port.shape))
            raise ShapeError(
                f"expected shape [{expected_shape}], got {list(shape)}", _format_location(port)
            )
        for axis, (symbol, actual) in enumerate(zip(port.shape, shape, strict=True)):
            if isinstance(symbol, str):
                size, first, first_axis = bound.setdefault(symbol, (actual, port, axis))
                if size != actual:
                    raise ShapeError(
                        f"'{symbol}' is {actual} on axis {axis}, "
                        f"but {size} on axis {first_axis} of {_format_location(first)}",
                        _format_location(port),
                    )
    return {symbol: size for symbol, (size, _, _) in bound.items()}


def pin_shapes(ports: Sequence[Port], shapes: Mapping[str, tuple[int, ...]]) -> tuple[Port, ...]:
    """Return `ports` with each symbol that `shapes` binds replaced by its size."""
    sizes = bind_named_shapes(ports, shapes)
    return tuple(
        replace(port, shape=tuple(sizes.get(d, d) if isinstance(d, str) else d for d in port.shape))
        for port in ports
    )


def bind_named_shapes(
    ports: Sequence[Port], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, int]:
    """Return the sizes of the symbols that `shapes` binds. It may omit inputs."""
    names = [port.name for port in ports]
    order_arguments(names, (), dict.fromkeys([*names, *shapes]))  # Rejects unknown names.
    fixed = [port for port in ports if port.name in shapes]
    return bind_symbols(fixed, [shapes[port.name] for port in fixed])
