"""The compiler options. Each is defined once, for Python and for the command line."""

import argparse
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Self

import numpy as np

from treadle.backend_interface import Backend
from treadle.errors import OptionError
from treadle.runtime.target import TARGETS
from treadle.runtime.threads import MAX_THREADS

Shapes = Mapping[str, tuple[int, ...]]


def _make_int_parser(low: int, high: int) -> Callable[[object], int]:
    def check(value: object) -> int:
        if isinstance(value, int | np.integer) and type(value) is not bool and low <= value <= high:
            return int(value)
        raise ValueError(f"a whole number from {low} to {high}")

    return check


def _parse_target(value: object) -> str:
    if not isinstance(value, str) or value not in ("host", *TARGETS):
        raise ValueError(f"one of host, {', '.join(TARGETS)}")
    return value


def _parse_bool(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("True or False")
    return value


def _parse_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a name")
    return value


def _parse_names(value: object) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (_parse_name(value),)
    return tuple(map(_parse_name, value))


def _parse_directory(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("the path of a folder")
    return Path(value)


def _parse_paths(value: object) -> tuple[Path, ...]:
    """Return absolute paths, because the working directory may change before compilation."""
    items = value if isinstance(value, list | tuple) else [value]
    paths = [item.__file__ if isinstance(item, ModuleType) else item for item in items]
    valid = [Path(path) for path in paths if isinstance(path, str | os.PathLike) and path != ""]
    if len(valid) < len(paths):
        raise ValueError("a list of pass files, or of folders that hold them")
    return tuple(path.absolute() for path in valid)


def _parse_shapes(value: object) -> Shapes:
    size = _make_int_parser(0, 2**63 - 1)
    if isinstance(value, Mapping | list):
        with suppress(TypeError, ValueError):
            return {
                _parse_name(name): tuple(map(size, shape)) for name, shape in dict(value).items()
            }
    raise ValueError("sizes by input name, such as {'ids': (1, 128)}")


def _parse_file(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("the path of a file")
    return Path(value).absolute()


def _parse_backends(value: object) -> tuple[str | Backend, ...]:
    items = value.split(",") if isinstance(value, str) else value
    backends = tuple(items) if isinstance(items, list | tuple) else (items,)
    names = [getattr(x, "name", None) if isinstance(x, Backend) else x for x in backends]
    if not (names and all(isinstance(name, str) and name != "builtin" for name in names)):
        raise ValueError("a list of backends' names, or of treadle.Backend instances with a name")
    if len(set(names)) < len(names):
        raise ValueError("each backend once")
    return backends


def _parse_overrides(value: object) -> Mapping[str, str]:
    """The command line passes a list of NAME=BACKEND strings."""
    with suppress(TypeError, ValueError, AttributeError):
        if isinstance(value, list | tuple):
            value = dict(text.rsplit("=", 1) for text in value)
        if isinstance(value, Mapping):
            return {_parse_name(name): _parse_name(backend) for name, backend in value.items()}
    raise ValueError("backends' names by name, such as {'Det': 'onnxruntime'} or Det=onnxruntime")


def _parse_named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, shape = text.rpartition("=")
    sizes = shape.split("x") if shape else []
    if not name or not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZES, such as ids=1x128, got {text!r}")
    return name, tuple(map(int, sizes))


def _option[T](
    default: T, check: Callable[[object], T], help: str, *flags: str, **parsing: object
) -> T:
    """`check` returns a value's normal form, or raises a ValueError that says what it expects.

    `flags` and `parsing` go to argparse. The flag is the option's name unless some are given.
    """
    metadata = {"check": check, "flags": flags, "parsing": {"help": help, **parsing}}
    return field(default=default, metadata=metadata)


def _flag(help: str) -> bool:
    return _option(False, _parse_bool, help, action="store_true")


@dataclass(frozen=True)
class Options:
    opt_level: int = _option(
        2, _make_int_parser(0, 2), "how hard to optimize: 0, 1 or 2 (default: 2)",
        "-O", "--opt-level", type=int, metavar="LEVEL",
    )  # fmt: skip
    target: str = _option(
        "host",
        _parse_target,
        f"the processor: host (the default), {', '.join(TARGETS)}",
        metavar="NAME",
    )
    threads: int | None = _option(
        None, _make_int_parser(1, MAX_THREADS), "threads per call (default: all usable CPUs)",
        type=int, metavar="N",
    )  # fmt: skip
    fp_contract: bool = _flag("let a product go unrounded into a sum, and fold scales into weights")
    entry: str | None = _option(
        None, _parse_name, "the function to compile (default: @main, or the only public one)",
        metavar="NAME",
    )  # fmt: skip
    shapes: Shapes | None = _option(  # noqa: RUF009
        None, _parse_shapes, "fix the shape of an input, as in ids=1x128",
        "--shape", type=_parse_named_shape, action="append", metavar="NAME=SIZES",
    )  # fmt: skip
    backends: tuple[str | Backend, ...] | None = _option(
        None, _parse_backends,
        "who runs nodes, by preference: native (the default), numpy, onnxruntime",
        metavar="NAME[,NAME]",
    )  # fmt: skip
    op_backends: Mapping[str, str] | None = _option(
        None, _parse_overrides, "run the nodes of this type on this backend",
        "--op-backend", action="append", metavar="TYPE=BACKEND",
    )  # fmt: skip
    node_backends: Mapping[str, str] | None = _option(
        None, _parse_overrides, "run the node of this name on this backend",
        "--node-backend", action="append", metavar="NODE=BACKEND",
    )  # fmt: skip
    times: Path | None = _option(  # noqa: RUF009
        None,
        _parse_file,
        "choose backends by what `treadle bench --profile` measured",
        metavar="FILE",
    )
    disable: tuple[str, ...] = _option(
        (), _parse_names, "leave out a pass", action="append", metavar="PASS"
    )
    passes: tuple[Path, ...] = _option(
        (), _parse_paths, "run the pattern passes in this folder, or this one file",
        "--pass-dir", action="append", metavar="DIR",
    )  # fmt: skip
    require_match: bool = _option(
        True, _parse_bool, "go on even if no pattern pass matches",
        "--no-require-match", action="store_false",
    )  # fmt: skip
    report_matches: bool = _flag("print each pattern pass's number of matches")
    verify_each: bool = _flag("run the program after every pass, and compare it with NumPy")
    print_after_all: bool = _flag("print the IR after every pass")
    print_after: tuple[str, ...] = _option(
        (), _parse_names, "print the IR after this pass", action="append", metavar="PASS"
    )
    print_changed: bool = _flag("print the IR after each pass that changed it")
    dump_dir: Path | None = _option(  # noqa: RUF009
        None, _parse_directory, "write the IR after each pass into this folder", metavar="FOLDER"
    )
    time_passes: bool = _flag("report each pass's time and the number of ops that it left")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not option.default:
                try:
                    object.__setattr__(self, option.name, option.metadata["check"](value))
                except ValueError as expected:
                    raise OptionError(
                        f"expected {expected}, got {value!r}", f"option {option.name}"
                    ) from None

    @property
    def preferred(self) -> tuple[str | Backend, ...]:
        return self.backends or ("native",)

    @property
    def has_overrides(self) -> bool:
        return bool(self.op_backends or self.node_backends or self.times)

    @property
    def is_mixed(self) -> bool:
        return self.has_overrides or self.preferred != ("native",)

    def without_backends(self) -> Self:
        return replace(self, backends=None, op_backends=None, node_backends=None, times=None)

    def for_one_backend(self) -> Self:
        """Return the options for a partition. `shapes` and `entry` apply to the whole program."""
        return replace(self.without_backends(), shapes=None, entry=None)

    def require_native(self, what: str) -> None:
        if self.is_mixed:
            raise OptionError(f"{what} holds only native code, and cannot use other backends")

    @property
    def watches_passes(self) -> bool:
        """Whether the passes must run, so that a program cached by its source cannot be used."""
        return self.is_instrumented or bool(self.passes)

    @property
    def is_instrumented(self) -> bool:
        printing = self.print_after_all or self.print_after or self.print_changed
        return bool(self.verify_each or printing or self.dump_dir or self.time_passes)

    @property
    def cache_key(self) -> str:
        """The options that affect the generated code."""
        code_options = self.opt_level, self.target, self.fp_contract, self.disable
        return repr((*code_options, self.entry, self.shapes))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> Self:
        names = [option.name for option in fields(cls)]
        for name in keywords:
            if name not in names:
                similar = get_close_matches(name, names, n=1)
                hint = f"did you mean {similar[0]!r}?" if similar else f"use {', '.join(names)}"
                raise OptionError(f"unknown option {name!r}; {hint}")
        construct: Callable[..., Self] = cls  # `__post_init__` checks the types.
        return construct(**keywords)

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser, omit: Collection[str] = ()) -> None:
        group = parser.add_argument_group("compiler options")
        for option in fields(cls):
            if option.name not in omit:
                flags = option.metadata["flags"] or ["--" + option.name.replace("_", "-")]
                group.add_argument(
                    *flags, dest=option.name, default=None, **option.metadata["parsing"]
                )

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> Self:
        given = {option.name: getattr(args, option.name, None) for option in fields(cls)}
        return cls.from_keywords({name: given[name] for name in given if given[name] is not None})
