"""User-facing errors. Each gives a location, the violated rule and the values."""


class TreadleError(Exception):
    """An error in the user's program, files or configuration, as opposed to a bug in Treadle."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class InputFileError(TreadleError):
    """A file is missing, unreadable or malformed."""


class InvalidProgramError(TreadleError, ValueError):
    """A program violates a rule of its dialect or source language."""


class ShapeError(TreadleError, ValueError):
    """Shapes or axes are incompatible."""


class DTypeError(TreadleError, TypeError):
    """An element type is not one that the operation or program accepts."""


class ArgumentError(TreadleError, TypeError):
    """A call has missing, extra or unknown arguments."""


class OptionError(TreadleError, ValueError):
    """An option has an invalid value."""


class BoundsError(TreadleError, IndexError):
    """An index is out of range."""


class CheckError(TreadleError):
    """A run-time check of the data failed. Each subclass is also the source's exception class."""


class DomainError(CheckError, ValueError):
    """A value is outside the domain of an operation."""


class IndexDomainError(DomainError, BoundsError):
    """An operation that selects an element has no valid index."""


class ZeroDivisorError(CheckError, ZeroDivisionError):
    """A divisor is zero where the source does not return an infinity."""


class ResultOverflowError(CheckError, OverflowError):
    """A result does not fit its type where the source does not wrap or return an infinity."""


class UnsupportedError(TreadleError, NotImplementedError):
    """The program is valid, but uses something that Treadle cannot compile."""


class ToolchainError(TreadleError, RuntimeError):
    """The LLVM tools are missing or unusable."""


class BackendError(TreadleError, RuntimeError):
    """A backend other than the native one has failed."""


class PassFileError(TreadleError, ValueError):
    """A user's pattern pass is malformed, or changes what the program computes."""


class NoMatchError(TreadleError, RuntimeError):
    """None of the user's pattern passes changed the program."""


class CompilerBugError(Exception):
    """A pass miscompiled the program. The message is complete, so no traceback is shown."""


CHECK_ERRORS: dict[str, type[CheckError]] = {
    "domain": DomainError,
    "index_domain": IndexDomainError,
    "zero_divisor": ZeroDivisorError,
    "overflow": ResultOverflowError,
}
"""Keyed by the `error` attribute of a check. Saved programs store these keys."""


def make_check_error(
    index: int, limit: int, error: str = "", message: str = "", location: str | None = None
) -> TreadleError:
    """Build the error for an `index` outside `limit`. `index` replaces the first `{}`."""
    if error:
        return CHECK_ERRORS[error](message.replace("{}", str(index), 1), location)
    return BoundsError(f"index {index} is out of bounds for an axis of size {limit}", location)
