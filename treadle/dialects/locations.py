"""Source locations of ops, and their formatting in error messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation

from treadle.errors import TreadleError


def make_file_location(path: str, line: int, column: int) -> LocationAttr:
    return FileLineColLoc(StringAttr(path), IntAttr(line), IntAttr(column))


def make_named_location(name: str) -> LocationAttr:
    return NameLoc(StringAttr(name), NoneAttr())


def make_fused_location(locations: Sequence[LocationAttr]) -> LocationAttr:
    """Combine the `locations` of fused ops. Errors report the first."""
    first, *others = dict.fromkeys(locations)
    return FusedLoc(ArrayAttr([first, *others]), NoneAttr()) if others else first


def format_location(location: Attribute) -> str | None:
    match location:
        case FileLineColLoc():
            return f"{location.filename.data}:{location.line.data}:{location.column.data}"
        case NameLoc():
            return format_location(location.location) or location.desc.data
        case CallSiteLoc():
            return format_location(location.callee)
        case FusedLoc(locations=ArrayAttr() as parts):
            return next(filter(None, map(format_location, parts.data)), None)
    return None


def get_op_location(op: Operation | None) -> str | None:
    """Return the formatted location of `op`, or of its nearest ancestor that has one."""
    while op is not None:
        if location := format_location(op.location):
            return location
        op = op.parent_op()
    return None


def get_op_name(op: object) -> str:
    """Return the name of `op`, or "" for a block (the owner of a block argument)."""
    if isinstance(op, UnregisteredOp):
        return op.op_name.data
    return op.name if isinstance(op, Operation) else ""


@contextmanager
def attach_error_location(op: Operation) -> Iterator[None]:
    """Attach the location of `op` to any TreadleError that has no location yet."""
    try:
        yield
    except TreadleError as error:
        set_error_location(error, op)
        raise


def set_error_location(error: TreadleError, op: Operation) -> None:
    if error.place is None:
        error.place = get_op_location(op)
        if not error.message.startswith(get_op_name(op)):
            error.message = f"{get_op_name(op)}: {error.message}"
