"""The `treadle` command."""

import argparse
from collections.abc import Sequence
from importlib import import_module

from treadle import __version__
from treadle.tools.exits import run_with_error_reporting

COMMANDS = {
    "run": "compile a model and run it",
    "compile": "write a model at any level, from graph to shared object",
    "bench": "time a model's calls",
    "explain": "write a page that shows what the compiler did to a model",
    "doctor": "check the LLVM toolchain, or fetch one",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle", description="Compile .onnx and .mlir files to native CPU code."
    )
    parser.add_argument("--version", action="version", version=f"treadle {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # Imported here, where a Ctrl-C while NumPy loads is already handled.
        module = import_module(f"treadle.tools.{name}")
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        module.add_arguments(command)
        command.set_defaults(job=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    def job() -> int:
        args = build_parser().parse_args(argv)
        code: int = args.job(args)
        return code

    return run_with_error_reporting("treadle", job)
