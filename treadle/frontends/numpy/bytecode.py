"""Static analysis of a Python function's bytecode."""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

_LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[2]),
)
_CONSTANT_LOAD_OPS = ("LOAD_CONST", "LOAD_COMMON_CONSTANT", "LOAD_SMALL_INT")
ANNOTATE_ATTRIBUTES = ("__annotate__", "__annotate_func__")
"""Attributes that hold the annotation function. That of a class can access all its members."""


class NameUses(NamedTuple):
    """The names used by a function and its nested functions."""

    names: frozenset[str]
    read: frozenset[str]
    """The names that are not only assigned, incremented or appended to."""
    assigned: frozenset[str]
    """The globals and closure variables that it rebinds."""
    globals: Sequence[str]
    imports: Sequence[str]
    compares_identity: bool
    """Whether it applies `is` to two objects, other than a constant or a type."""
    needs_real_globals: bool
    """Whether it accesses the globals dictionary in a way that bypasses `__getitem__`."""


@lru_cache(maxsize=1 << 10)
def analyze_name_uses(code: CodeType) -> NameUses:
    bodies = list(_walk_code(code))
    names = frozenset(name for body in bodies for name in body.co_names)
    listings = [[i for i in dis.get_instructions(x) if i.opname != "EXTENDED_ARG"] for x in bodies]

    def get_operands(*opnames: str) -> list[str]:
        return [i.argval for instructions in listings for i in instructions if i.opname in opnames]

    return NameUses(
        names,
        frozenset(name for instructions in listings for name in _find_read_names(instructions)),
        frozenset(get_operands("STORE_GLOBAL", "STORE_DEREF")),
        get_operands("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"),
        get_operands("IMPORT_NAME"),
        any(map(_compares_identity, listings)),
        bool(names & {"globals", "eval", "exec"} or get_operands("LOAD_NAME", "DELETE_GLOBAL")),
    )


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _find_read_names(instructions: Sequence[dis.Instruction]) -> Iterator[str]:
    targets = {_get_start_position(i) for i in instructions if i.opname.startswith("STORE_")} - {
        None
    }
    for instruction, following in pairwise(instructions):
        is_append = following.opname == "LOAD_ATTR" and following.argval in (
            "append",
            "add",
            "extend",
        )
        if (
            isinstance(instruction.argval, str)
            and not is_append
            and _get_start_position(instruction) not in targets
        ):
            yield instruction.argval


def _get_start_position(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    positions = instruction.positions
    return (
        None
        if positions is None or positions.col_offset is None
        else (positions.lineno, positions.col_offset)
    )


def _compares_identity(instructions: Sequence[dis.Instruction]) -> bool:
    # One instruction may load both operands, so identify a `type` call by its start position.
    types = {
        _get_start_position(i)
        for i in instructions
        if (i.opname, i.argval) == ("LOAD_GLOBAL", "type")
    } - {None}
    return any(
        test.opname == "IS_OP"
        and right.opname not in _CONSTANT_LOAD_OPS
        and not (left.opname == "CALL" and _get_start_position(test) in types)
        for left, right, test in zip(instructions, instructions[1:], instructions[2:], strict=False)
    )


def is_library_module(module: ModuleType | None, own_package: str) -> bool:
    """Return whether `module` is installed code, assumed immutable, outside `own_package`."""
    if module is None:
        return False
    package = module.__name__.partition(".")[0]
    if package in ("numpy", "treadle", *sys.builtin_module_names):
        return True
    path = vars(module).get("__file__") or ""
    return package not in (own_package, "__main__") and path.startswith(_LIBRARY_DIRECTORIES)
