"""Translates NumPy's exceptions to Treadle's, and attaches the location in the user's code."""

import dis
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import islice, takewhile
from types import CodeType, FrameType
from typing import NamedTuple

import numpy as np

from treadle.errors import BoundsError, DTypeError, ShapeError, TreadleError, UnsupportedError


class TracingError(TreadleError, TypeError):
    """The function uses a traced value or external state in a way that cannot be compiled."""


class AxisError(ShapeError, np.exceptions.AxisError):
    """An axis is out of range."""


class NumberOverflowError(TreadleError, OverflowError):
    """A Python integer is out of range for the dtype of the other operand."""


_INTERNAL_PACKAGES = ("numpy", "treadle", "contextlib", "copy")
_TRANSLATIONS: dict[type[Exception], type[TreadleError]] = {
    np.exceptions.AxisError: AxisError,
    IndexError: BoundsError,
    ValueError: ShapeError,
    TypeError: DTypeError,
    OverflowError: NumberOverflowError,
}


class SourceLocation(NamedTuple):
    path: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


UNKNOWN_LOCATION = SourceLocation("", 0, 0)
_LOCATION_CACHE: dict[tuple[int, int], tuple[SourceLocation, CodeType]] = {}


@cache
def _is_user_module(module: str) -> bool:
    return module.partition(".")[0] not in _INTERNAL_PACKAGES


def get_user_location() -> SourceLocation:
    """Return the location of the innermost running expression outside Treadle and NumPy."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_user_module(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    if frame is None:
        return UNKNOWN_LOCATION
    # Keyed by id, as hashing code is slow. The entry holds the code, so the id is not reused.
    key = id(frame.f_code), frame.f_lasti
    if (entry := _LOCATION_CACHE.get(key)) is None:
        if len(_LOCATION_CACHE) >= 1 << 12:
            _LOCATION_CACHE.clear()
        entry = _LOCATION_CACHE[key] = _get_code_location(frame.f_code, frame.f_lasti), frame.f_code
    return entry[0]


def _get_code_location(code: CodeType, offset: int) -> SourceLocation:
    line, _, column, _ = next(islice(code.co_positions(), offset // 2, None))
    return SourceLocation(code.co_filename, line or code.co_firstlineno, (column or 0) + 1)


def format_user_location() -> str | None:
    return None if (location := get_user_location()) == UNKNOWN_LOCATION else str(location)


def make_trace_limit_error(cause: str, location: SourceLocation | None = None) -> UnsupportedError:
    """Return the error for an overlong trace, at `location` or the outermost running loop."""
    frames = [] if location else [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    tracing = takewhile(lambda frame: frame.f_code.co_name != "trace_function", frames)
    loops = [
        _find_enclosing_loop(x) for x in tracing if _is_user_module(x.f_globals.get("__name__", ""))
    ]
    return UnsupportedError(
        f"{cause}; write the loop with treadle.fori_loop, work on whole arrays, or call a "
        "jitted step from a Python loop",
        str(location or next(filter(None, reversed(loops)), get_user_location())),
    )


def _find_enclosing_loop(frame: FrameType) -> SourceLocation | None:
    starts = [
        jump.argval
        for jump in dis.get_instructions(frame.f_code)
        if "BACKWARD" in jump.opname and jump.argval <= frame.f_lasti <= jump.offset
    ]
    return _get_code_location(frame.f_code, min(starts)) if starts else None


_REJECTIONS: ContextVar[list[Exception]] = ContextVar("refusals")


def refusal(error: Exception) -> Exception:
    """Mark `error` as a rejection: an error that NumPy would not raise."""
    _REJECTIONS.get([]).append(error)
    return error


@contextmanager
def reraise_caught_rejections() -> Iterator[None]:
    """Re-raise a rejection that the user's code catches, since it then diverges from NumPy."""
    token = _REJECTIONS.set(rejections := list[Exception]())
    try:
        yield
    finally:
        _REJECTIONS.reset(token)
    for error in rejections:
        handler = error.__traceback__
        if handler and _is_user_module(handler.tb_frame.f_globals.get("__name__", "")):
            raise error


def translate_numpy_error(error: Exception) -> Exception:
    """Return `error` with the user's location, as both a Treadle error and NumPy's type."""
    if isinstance(error, TreadleError):
        error.place = error.place or format_user_location()
        return refusal(error) if isinstance(error, UnsupportedError | TracingError) else error
    treadle_type = next(
        treadle_type
        for numpy_type, treadle_type in _TRANSLATIONS.items()
        if isinstance(error, numpy_type)
    )
    return treadle_type(str(error).strip(), format_user_location())


TRANSLATED_ERRORS: tuple[type[Exception], ...] = (TreadleError, *_TRANSLATIONS)
