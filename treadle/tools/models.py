"""The model that a command is given: a file, or MLIR text on standard input."""

import argparse
import sys
from functools import cache
from pathlib import Path
from typing import BinaryIO

from treadle.sources import Source, open_source

STANDARD_INPUT = "<stdin>"


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL",
        help="a .onnx or .mlir file, or - for MLIR on standard input",
    )  # fmt: skip


def open_model(path: Path) -> Source:
    if path != Path("-"):
        return open_source(path)
    from treadle.frontends.mlir import decode, parse_text

    return open_source(
        parse_text(decode(_read_all(sys.stdin.buffer), STANDARD_INPUT), STANDARD_INPUT)
    )


@cache
def _read_all(stream: BinaryIO) -> bytes:
    """Cached, since a command may compile its model more than once."""
    return stream.read()
