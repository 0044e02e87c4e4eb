"""`treadle-opt`: reads IR, runs passes and prints the result, as `mlir-opt` does."""

import argparse
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.arg_spec import ArgSpec
from xdsl.xdsl_opt_main import xDSLOptMain

from treadle.dialects.printing import format_ir, write_ir
from treadle.errors import OptionError, TreadleError
from treadle.frontends.mlir import decode, parse_text, read_text, weight_files
from treadle.options import Options
from treadle.passes.collector import pause_garbage_collector
from treadle.passes.discovery import discover_passes
from treadle.passes.entry import select_entry
from treadle.passes.manager import (
    PassManager,
    Step,
    exclude_passes,
    flatten_passes,
    format_pipeline,
)
from treadle.passes.pipeline_syntax import make_unknown_pass_error, parse_pipeline
from treadle.passes.remarks import use_remark_listener
from treadle.pipeline import LEVELS, pipeline, run_passes
from treadle.runtime.array_files import read_archive
from treadle.runtime.files import open_output_file
from treadle.tools.destination import check_weights_not_overwritten
from treadle.tools.diagnostics import Diagnostic, verify_expected_diagnostics
from treadle.tools.exits import EXIT_USER_ERROR, run_with_error_reporting

_NAMED_PIPELINES = {"O0": 0, "O1": 1, "O2": 2}
_SPLIT_MARKER = "// -----"
_MLIR_FLAG_ALIASES = {
    "--mlir-timing": "--time-passes",
    "--mlir-print-ir-after-all": "--print-after-all",
    "--mlir-print-ir-after": "--print-after",
    "--mlir-print-ir-after-change": "--print-changed",
    "--mlir-print-ir-tree-dir": "--dump-dir",
}
_EPILOG = """\
Each pass is also a flag: --PASS, or --PASS='option=1 other=2'. Passes run in the order given.
Every flag may be written with one dash. --mlir-timing and --mlir-print-ir-after-all work too.

The IR's structure is always verified after each pass, which is all that --verify-each does in
mlir-opt. Here --verify-each goes further: after each pass it runs the program, compares the
results with NumPy's on the original, and names the first pass that changed them."""


class TreadleOpt(xDSLOptMain):
    """xDSL's driver registers the dialects and passes of every installed package."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._multiverse = Universe.get_multiverse()
        self._treadle_passes = discover_passes()
        self._whole_program = False
        super().__init__("Run passes on MLIR text.", list(self._normalize_arguments(argv)))

    def register_all_passes(self) -> None:
        self.available_passes = self._multiverse.all_passes | self._treadle_passes

    def _normalize_arguments(self, argv: Sequence[str]) -> Iterator[str]:
        """Convert `mlir-opt`-style arguments to flags that argparse accepts."""
        for argument in argv:
            match = re.fullmatch(r"--?([A-Za-z][\w-]+)(?:(=)(.*))?", argument, re.DOTALL)
            if match is None:
                yield argument
                continue
            name, equals, value = match.groups("")
            if name in self._treadle_passes | self._multiverse.all_passes or re.match(r"O\d", name):
                yield f"--passes={name}" + (f"{{{value}}}" if value else "")
            else:
                yield _MLIR_FLAG_ALIASES.get(f"--{name}", f"--{name}") + equals + value

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.prog, arg_parser.epilog, arg_parser.allow_abbrev = "treadle-opt", _EPILOG, False
        arg_parser.formatter_class = argparse.RawDescriptionHelpFormatter
        arg_parser.usage = "%(prog)s [FILE] [-p PIPELINE | --PASS ... | -O2] [-o FILE] [flags]"
        add = arg_parser.add_argument
        add("input_file", nargs="?", default="-", metavar="FILE", help="or - for standard input")
        add("-o", "--output-file", default="-", metavar="FILE",
            help="or - for standard output; large constants go to FILE.weights")  # fmt: skip
        add("-p", "--passes", "--pass-pipeline", dest="pipelines", action="append", default=[],
            metavar="PIPELINE",
            help="such as a,b{option=1},fixpoint(c,d) or builtin.module(a,b); O0, O1 and O2 "
            "are the compiler's own pipelines, and O2{to=loop} stops at a level")  # fmt: skip
        add("--target", dest="processor", default="host", metavar="NAME",
            help="the processor that O0, O1 and O2 compile for (default: host)")  # fmt: skip
        add("--inputs", metavar="FILE.npz", help="inputs for --verify-each, by name")
        for *flags, summary in (
            ("--list-passes", "list Treadle's passes"),
            ("--print-pipeline", "--dump-pass-pipeline", "print the pipeline, for -p, and stop"),
            ("--remarks", "print what the passes did, and why they declined"),
            ("--split-input-file", f"treat the pieces between `{_SPLIT_MARKER}` lines apart"),
            ("--verify-diagnostics", "check the expected-error and expected-remark comments"),
            ("--print-op-generic", "--mlir-print-op-generic", "print ops in the generic form"),
            ("--print-debuginfo", "--mlir-print-debuginfo", "print each op's location"),
            ("--allow-unregistered-dialect", "accept unknown ops in the generic form"),
        ):
            add(*flags, action="store_true", help=summary)
        add("--version", action="version", version=f"treadle-opt {version('treadle')}")
        Options.add_arguments(arg_parser, omit=("opt_level", "target", "threads", "shapes"))
        # The driver reads these. Its `target` is the format of the output.
        arg_parser.set_defaults(
            target="mlir", frontend=None, disable_verify=False, syntax_highlight=False
        )

    def setup_pipeline(self) -> None:
        namespace = argparse.Namespace(**vars(self.args) | {"target": self.args.processor})
        self.options = Options.from_arguments(namespace)
        self._user_passes = {step.name: step for step in _load_user_passes(self.options)}
        steps = [s for text in self.args.pipelines for s in parse_pipeline(text, self._resolve)]
        if not any(step.name in self._user_passes for step in flatten_passes(steps)):
            steps[:0] = self._user_passes.values()
        for name in (*self.options.disable, *self.options.print_after):
            if name not in {*self.available_passes, *self._user_passes}:
                raise make_unknown_pass_error(name, list(self._treadle_passes))
        if self.args.inputs and not self.options.verify_each:
            raise OptionError("--inputs is for --verify-each")
        self.steps = exclude_passes(steps, self.options.disable)

    def _resolve(self, spec: ArgSpec) -> Sequence[Step]:
        if spec.name in self._user_passes and not spec.parameters:
            return [self._user_passes[spec.name]]
        if spec.name in self.available_passes:
            return [self.available_passes[spec.name]().from_spec(spec)]
        if spec.name not in _NAMED_PIPELINES:
            raise make_unknown_pass_error(
                spec.name, [*self._treadle_passes, *self._user_passes, *_NAMED_PIPELINES]
            )
        settings = {"target": self.options.target, "from": LEVELS[0], "to": LEVELS[-1]}
        settings |= {key: ",".join(map(str, values)) for key, values in spec.parameters.items()}
        first, last = ([level for level in LEVELS if level == settings[k]] for k in ("from", "to"))
        if len(settings) > 3 or not (first and last):
            raise OptionError(f"{spec.name} takes target=NAME, and from= or to={'|'.join(LEVELS)}")
        self._whole_program = True
        level = _NAMED_PIPELINES[spec.name]
        options = replace(self.options, opt_level=level, target=settings["target"], disable=())
        return pipeline(options, first[0], last[0])

    def execute(self) -> int:
        if self.args.list_passes:
            for name, load in sorted(self._treadle_passes.items()):
                print(f"{name:26} {(inspect.getdoc(load()) or ' ').splitlines()[0]}")
            return 0
        if self.args.print_pipeline:
            print(format_pipeline(self.steps))
            return 0
        modules: list[ModuleOp] = []
        errors: list[Diagnostic] = []
        filename = "<stdin>" if self.args.input_file == "-" else self.args.input_file
        for chunk in self._split_input(filename):
            diagnostics: list[Diagnostic] = []
            modules += filter(None, [self._process(chunk, filename, diagnostics)])
            if self.args.verify_diagnostics:
                diagnostics = verify_expected_diagnostics(chunk, filename, diagnostics)
            for diagnostic in diagnostics:
                print(diagnostic, file=sys.stderr)
            errors += [item for item in diagnostics if item.severity == "error"]
        if not errors or self.args.output_file == "-":
            self._write(modules)
        return EXIT_USER_ERROR if errors else 0

    def _split_input(self, filename: str) -> Iterator[str]:
        """Yield each chunk, prefixed with blank lines so that its line numbers match the file."""
        from_stdin = self.args.input_file == "-"
        text = decode(sys.stdin.buffer.read(), filename) if from_stdin else read_text(filename)
        marker = re.compile(rf"^[ \t]*{_SPLIT_MARKER}[ \t\r]*$", re.MULTILINE)
        line_count = 0
        for chunk in marker.split(text) if self.args.split_input_file else [text]:
            yield "\n" * line_count + chunk
            line_count += chunk.count("\n")

    def _process(self, text: str, filename: str, diagnostics: list[Diagnostic]) -> ModuleOp | None:
        def record_remark(op: Operation, message: str) -> None:
            diagnostics.append(Diagnostic.remark(op, message))

        remarks_enabled = self.args.remarks or (
            self.args.verify_diagnostics and "expected-remark" in text
        )
        try:
            with (
                pause_garbage_collector(),
                use_remark_listener(record_remark if remarks_enabled else None),
            ):
                module = parse_text(text, filename, self.ctx)
                if self.args.output_file not in ("-", self.args.input_file):
                    weights = [Path(file.path) for file in weight_files(module)]
                    check_weights_not_overwritten(Path(self.args.output_file), weights)
                self.apply_passes(module)
        except TreadleError as error:
            if isinstance(error, OptionError):
                raise
            diagnostics.append(Diagnostic("error", error.place or filename, error.message))
            return None
        return module

    def apply_passes(self, prog: ModuleOp) -> None:
        manager = PassManager(self.ctx, prog)
        if self._whole_program or self.options.entry or self.options.verify_each:
            select_entry(prog, self.options.entry)
            manager.accept_changes()
        inputs = read_archive(Path(self.args.inputs)) if self.args.inputs else None
        run_passes(manager, self.steps, self.options, inputs)

    def _write(self, modules: Sequence[ModuleOp]) -> None:
        generic, locations = self.args.print_op_generic, self.args.print_debuginfo
        if self.args.output_file != "-" and len(modules) == 1:
            write_ir(modules[0], self.args.output_file, generic=generic, locations=locations)
            return
        texts = [format_ir(module, generic=generic, locations=locations) for module in modules]
        text = f"{_SPLIT_MARKER}\n".join(texts)
        if self.args.output_file == "-":
            sys.stdout.write(text)
        elif modules:
            with open_output_file(Path(self.args.output_file)) as file:
                file.write(text.encode())


def _load_user_passes(options: Options) -> Sequence[ModulePass]:
    if not options.passes:
        return ()
    from treadle.patterns.apply import load_passes  # The NumPy frontend is slow to import.

    return load_passes(options.passes)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    return run_with_error_reporting("treadle-opt", lambda: TreadleOpt(arguments).execute())


if __name__ == "__main__":
    sys.exit(main())
