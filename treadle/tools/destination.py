"""Validates a command's output paths before compilation starts."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from treadle.errors import TreadleError


def list_input_paths(args: argparse.Namespace) -> list[Path]:
    """The model, the arrays and the pass files that a command line names."""
    passes = [file for path in map(Path, args.passes or ()) for file in (path, *path.glob("*.py"))]
    return [args.model, *(path for _, path in getattr(args, "input", ())), *passes]


def check_weights_not_overwritten(path: Path, sources: Sequence[Path]) -> None:
    """Raise TreadleError if `path` or its weights file would overwrite one of `sources`."""
    for written in (path, path.with_name(f"{path.name}.weights")) if sources else ():
        check_destination(written, sources)


def check_destination(path: Path, sources: Iterable[Path]) -> None:
    if path.is_dir():
        raise TreadleError("cannot write the file: it is a folder", str(path))
    if not path.parent.is_dir():
        raise TreadleError(f"cannot write the file: there is no folder {path.parent}", str(path))
    if path.is_file() and any(source.exists() and path.samefile(source) for source in sources):
        raise TreadleError("the output would overwrite this input", str(path))
