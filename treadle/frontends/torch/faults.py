"""Errors for invalid tensor values, with the exception types that eager raises."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from treadle.errors import BoundsError, TreadleError


class DataError(TreadleError, RuntimeError):
    """An op received invalid values, such as an integer divisor of zero."""


class TensorIndexError(BoundsError, RuntimeError):
    """Eager raises an IndexError for some ops, and a RuntimeError for others."""


@dataclass(frozen=True)
class Check:
    failed: SSAValue
    """A boolean scalar."""
    message: str
    place: str | None
