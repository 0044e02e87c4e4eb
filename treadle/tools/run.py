"""`treadle run`: compile a model, call it once, and describe or save what it returns."""

import argparse
import reprlib
from pathlib import Path

import numpy as np

from treadle.errors import OptionError, UnsupportedError
from treadle.runtime.array_files import write_archive
from treadle.runtime.artifact import Array
from treadle.tools import calls
from treadle.tools.destination import check_destination, list_input_paths

_MAX_LISTED_ELEMENTS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    calls.add_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.npz", help="save the outputs")


def run(args: argparse.Namespace) -> int:
    if args.output:
        check_destination(args.output, list_input_paths(args))
        if args.output.suffix.lower() == ".npy":
            raise OptionError("the outputs are saved as a .npz archive", str(args.output))
    executable, inputs = calls.prepare_call(args)
    result = executable(*inputs)
    outputs = result if isinstance(result, tuple) else (result,)
    if args.output:
        names = [port.name for port in executable.signature.outputs]
        for name in (name for name, x in zip(names, outputs, strict=True) if not _is_numeric(x)):
            raise UnsupportedError("only tensors of numbers can be saved", f"output '{name}'")
        write_archive(args.output, zip(names, outputs, strict=True))
    files = dict(args.input)
    for port, array in zip(executable.signature.inputs, inputs, strict=True):
        print(f"input   {calls.describe_port_value(port, array)}  {files.get(port.name, 'seeded')}")
    for port, array in zip(executable.signature.outputs, outputs, strict=True):
        print(f"output  {calls.describe_port_value(port, array)}  {_summarize_array(array)}")
    return 0


def _is_numeric(value: object) -> bool:
    """Another backend may return strings, or a sequence."""
    return isinstance(value, np.ndarray) and value.dtype != object


def _summarize_array(array: Array) -> str:
    if not _is_numeric(array):
        return " ".join(reprlib.repr(array).split())
    is_float = array.dtype.kind not in "biu"
    format_spec = ".6g" if is_float else "d"
    values = array.astype(np.float64).ravel() if is_float else array.ravel()
    if values.size <= _MAX_LISTED_ELEMENTS:
        return f"[{', '.join(format(value, format_spec) for value in values.tolist())}]"
    finite = values[np.isfinite(values)]
    parts = []
    if finite.size:
        low, high = finite.min().item(), finite.max().item()
        mean = np.sum(finite.astype(np.float64) / finite.size)
        parts += [f"min {low:{format_spec}}", f"mean {mean:.6g}", f"max {high:{format_spec}}"]
    for name, test in ("NaN", np.isnan), ("infinite", np.isinf):
        if count := np.count_nonzero(test(values)):
            parts.append(f"{count} {name}")
    return ", ".join(parts)
