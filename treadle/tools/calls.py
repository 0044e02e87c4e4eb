"""What `treadle run` and `treadle bench` share: a compiled model, and arrays to call it with."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.api import compile_source
from treadle.backend_interface import describe_value
from treadle.errors import OptionError, ShapeError
from treadle.options import Options, Shapes
from treadle.passes.seeding import Inputs, generate_random_inputs
from treadle.program import Program
from treadle.runtime.array_files import read_array
from treadle.runtime.artifact import Array, Port
from treadle.runtime.executable import Executable
from treadle.sources import Source
from treadle.tools.models import add_model_argument, open_model

if TYPE_CHECKING:
    from treadle.backends.program import MixedProgram


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--input", type=_parse_named_file, action="append", default=[], metavar="NAME=FILE.npy",
        help="an input's values; inputs that are not given are seeded",
    )  # fmt: skip
    parser.add_argument(
        "--seed",
        type=parse_nonnegative_int,
        default=0,
        metavar="N",
        help="for seeded inputs (default: 0)",
    )
    Options.add_arguments(parser)


def parse_nonnegative_int(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _parse_named_file(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not (name and file):
        raise argparse.ArgumentTypeError(f"expected NAME=FILE.npy, got {text!r}")
    return name, Path(file).expanduser()  # A shell does not expand a ~ after `NAME=`.


def prepare_call(args: argparse.Namespace) -> tuple[Executable | MixedProgram, list[Array]]:
    options, (source, user_inputs) = Options.from_arguments(args), open_call(args)
    program = compile_source(source, options, user_inputs)
    if isinstance(program, Program):
        return prepare_native_call(program, user_inputs, args.seed)
    return program, program.seeded(user_inputs, args.seed)


def open_call(args: argparse.Namespace) -> tuple[Source, dict[str, Array]]:
    """Return the model and the arrays from `--input`."""
    source, user_inputs = open_model(args.model), _read_inputs(args.input)
    return source.with_overridden_inputs(user_inputs), user_inputs


def prepare_native_call(
    program: Program, user_inputs: Inputs, seed: int
) -> tuple[Executable, list[Array]]:
    try:
        arrays = generate_random_inputs(
            program.usual_inputs, user_inputs, None, seed, program.conditions
        )
    except ShapeError:  # `user_inputs` may be valid, but need their own specialization.
        arrays = generate_random_inputs(program.inputs, user_inputs, seed=seed)
    executable = program.executable_for(arrays)
    # Only the compiled program's signature has the limits of integer inputs.
    arrays = generate_random_inputs(
        executable.signature.inputs, user_inputs, _get_input_shapes(program, arrays), seed
    )
    return program.executable_for(arrays), arrays


def _get_input_shapes(program: Program, arrays: Sequence[Array]) -> Shapes:
    return {port.name: array.shape for port, array in zip(program.inputs, arrays, strict=True)}


def describe_port_value(port: Port, array: Array) -> str:
    return f"{port.name}: {describe_value(array)}"


def _read_inputs(files: Sequence[tuple[str, Path]]) -> dict[str, Array]:
    arrays = {}
    for name, path in files:
        if name in arrays:
            raise OptionError(f"input '{name}' is given twice", "--input")
        arrays[name] = read_array(path)
    return arrays
