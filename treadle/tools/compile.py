"""`treadle compile`: stop at any level, and write the program as it is there."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from treadle.api import compile_source
from treadle.errors import OptionError
from treadle.options import Options
from treadle.runtime.files import open_output_file
from treadle.tools.destination import (
    check_destination,
    check_weights_not_overwritten,
    list_input_paths,
)
from treadle.tools.models import add_model_argument, open_model

# Every command imports this module, so the compiler is imported only where it is used.
if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from treadle.dialects.index import Index
    from treadle.pipeline import Level


class OutputFormat(NamedTuple):
    level: Level
    """The last level that Treadle's passes lower the program to."""
    suffix: str


FORMS = {
    "graph": OutputFormat("graph", ".graph.mlir"),
    "loop": OutputFormat("loop", ".loop.mlir"),
    "nests": OutputFormat("nests", ".nests.mlir"),
    "affine": OutputFormat("affine", ".affine.mlir"),
    "llvm-dialect": OutputFormat("affine", ".llvm.mlir"),
    "llvm": OutputFormat("affine", ".ll"),
    "asm": OutputFormat("affine", ".s"),
    "so": OutputFormat("affine", ".so"),
    "a": OutputFormat("affine", ".a"),
    "saved": OutputFormat("affine", ".treadle"),
}
LIBRARIES = ("so", "a")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--emit", type=_parse_formats, metavar="FORM[,FORM]",
        help=f"{', '.join(FORMS)} (default: what the suffix of OUT suggests, or so)",
    )  # fmt: skip
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT",
        help="where to write (default: standard output); several forms each add a suffix to it",
    )  # fmt: skip
    parser.add_argument(
        "--name",
        type=_parse_c_identifier,
        help="what a library's C names begin with (default: from OUT)",
    )
    parser.add_argument(
        "--sysroot", type=Path, metavar="FOLDER",
        help="the root of the target system's headers and libraries",
    )  # fmt: skip
    Options.add_arguments(parser, omit=["threads"])


def _parse_formats(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in FORMS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(FORMS)}")
    return [name for name in FORMS if name in names]


def _parse_c_identifier(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a C identifier")
    return text


def run(args: argparse.Namespace) -> int:
    options, source = Options.from_arguments(args), open_model(args.model)
    options.require_native("what `treadle compile` writes")
    destinations = _resolve_destinations(
        args.emit, None if args.output == Path("-") else args.output
    )
    headers = {
        _get_header_path(path)
        for output_format in LIBRARIES
        if (path := destinations.get(output_format))
    }
    if conflicts := headers.intersection(destinations.values()):
        raise OptionError(f"{conflicts.pop()} is the name of the library's header")
    for path in filter(None, [*destinations.values(), *headers]):
        check_destination(path, list_input_paths(args))
        check_weights_not_overwritten(path, source.data_paths)
    if args.sysroot and not args.sysroot.is_dir():
        raise OptionError(f"there is no folder {args.sysroot}", "--sysroot")

    from treadle.passes.specialize import get_size_constraints
    from treadle.pipeline import lower

    lowered: dict[Level, ModuleOp] = {}
    for output_format, destination in destinations.items():
        if output_format == "saved" and destination:
            compile_source(source, options).save(destination)
            continue
        if (level := FORMS[output_format].level) not in lowered:
            lowered[level] = source.read(options)
            constraints = get_size_constraints(lowered[level], options)
            lower(lowered[level], options, level)
        if output_format in LIBRARIES and destination:
            _write_library(lowered[level], constraints, output_format == "a", destination, args)
        else:
            _emit(lowered[level], output_format, options.target, destination)
    return 0


def _resolve_destinations(formats: list[str] | None, output: Path | None) -> dict[str, Path | None]:
    """Map each format to its output path, or to None for standard output."""
    if formats is None:
        name = output.name.lower() if output else ""
        suggested = (
            output_format for output_format in FORMS if name.endswith(FORMS[output_format].suffix)
        )
        formats = [next(suggested, "graph" if name.endswith(".mlir") else "so")]
    if output is None and any(output_format in (*LIBRARIES, "saved") for output_format in formats):
        raise OptionError(
            "give -o for a library or a saved file, or --emit a text form such as asm"
        )
    if output is None or len(formats) == 1:
        return dict.fromkeys(formats, output)
    return {
        output_format: Path(f"{output}{FORMS[output_format].suffix}") for output_format in formats
    }


def _emit(module: ModuleOp, output_format: str, target: str, destination: Path | None) -> None:
    from treadle.dialects.printing import format_ir, write_ir
    from treadle.lowering import native

    match output_format, destination:
        case "asm", _:
            text = native.emit_assembly(module, target)
        case "llvm", _:
            text = native.emit_llvm_ir(module)
        case "llvm-dialect", _:
            text = native.emit_llvm_dialect(module)
        case _, Path() as path:
            return write_ir(module, path)
        case _:
            text = format_ir(module, elide=True)
    if destination is None:
        return print(text, end="")
    with open_output_file(destination) as file:
        file.write(text.encode())
    return None


def _get_header_path(library: Path) -> Path:
    return library.with_name(re.sub(r"\.(so(\.\d+)*|a|h)$", "", library.name) + ".h")


def _write_library(
    module: ModuleOp,
    constraints: Sequence[Index],
    static: bool,
    path: Path,
    args: argparse.Namespace,
) -> None:
    from treadle.deploy.c_interface import sanitize_c_identifier
    from treadle.deploy.library import Library

    header = _get_header_path(path)
    name = args.name or sanitize_c_identifier(header.stem.removeprefix("lib"))
    name = name if name.isidentifier() else f"model_{name}"
    library = Library(module, constraints, name, args.target or "host", args.sysroot)
    content = library.build(static)
    with open_output_file(path) as file:
        file.write(content)
        if path.is_file() or not path.exists():  # No header is written for a device.
            with open_output_file(header) as header_file:
                header_file.write(library.interface.header().encode())
