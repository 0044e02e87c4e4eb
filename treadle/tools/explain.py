"""`treadle explain`: one page that shows what the compiler did to a model, and what that costs."""

import argparse
from pathlib import Path

from treadle.api import compile_source
from treadle.compiling import compile_natively
from treadle.options import Options
from treadle.program import Program
from treadle.runtime.artifact import Array
from treadle.runtime.executable import Executable
from treadle.tools import bench, calls
from treadle.tools.destination import check_destination, list_input_paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    calls.add_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE.html", help="the page to write"
    )
    bench.add_seconds_argument(parser, default=1)


def run(args: argparse.Namespace) -> int:
    from treadle.explain import explain  # It imports the compiler.

    check_destination(args.output, list_input_paths(args))
    options, title = Options.from_arguments(args), args.model.name
    source, user_inputs = calls.open_call(args)

    def prepare(recording_options: Options) -> tuple[Executable, list[Array]]:
        return calls.prepare_native_call(
            compile_natively(source, recording_options, user_inputs), user_inputs, args.seed
        )

    program = compile_source(source, options, user_inputs) if options.is_mixed else None
    if program is None or isinstance(program, Program):
        report = explain(title, options.without_backends(), prepare, args.seconds)
    else:
        from treadle.backends.explain import explain_mixed

        report = explain_mixed(title, program, program.seeded(user_inputs, args.seed), args.seconds)
    report.save(args.output)
    return 0
