"""Pass instrumentation that options enable: IR dumps and timing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from treadle.dialects.printing import format_ir
from treadle.options import Options
from treadle.passes.manager import PassManager, PassRun


@dataclass(frozen=True)
class WatchedOptions(Options):
    """Options that bypass the cache, so that every pass runs and `watch` can instrument it."""

    watch: Callable[[PassManager], None] = field(
        kw_only=True, metadata={"check": lambda watch: watch}
    )
    """Called before the first pass of each compile, to add its instruments."""

    @property
    def is_instrumented(self) -> bool:
        return True


@contextmanager
def attach_instruments(manager: PassManager, options: Options) -> Iterator[None]:
    """Add the instruments that `options` enable to `manager`. Timings are printed on exit."""
    if options.print_after_all or options.print_after or options.print_changed or options.dump_dir:
        manager.instruments.append(Dumper(options))
    if isinstance(options, WatchedOptions):
        options.watch(manager)
    timer = Timer()
    if options.time_passes:
        manager.instruments.append(timer)
    yield
    if options.time_passes:
        print(timer.report(), file=sys.stderr)


@dataclass(frozen=True)
class Dumper:
    """Prints IR to stderr or into `dump_dir`. `dump_dir` alone selects every pass."""

    options: Options

    def __call__(self, run: PassRun) -> None:
        if not self._should_dump(run):
            return
        text = f"// IR after {run.applied}\n{format_ir(run.module, elide=True)}"
        if output_directory := self.options.dump_dir:
            output_directory.mkdir(parents=True, exist_ok=True)
            (output_directory / f"{run.number:02}-{run.applied.name}.mlir").write_text(
                text, "utf-8"
            )
        else:
            print(text, file=sys.stderr)

    def _should_dump(self, run: PassRun) -> bool:
        options = self.options
        if options.print_after_all or not (options.print_after or options.print_changed):
            return True
        return run.applied.name in options.print_after or (options.print_changed and run.changed)


@dataclass
class Timer:
    runs: list[PassRun] = field(default_factory=list)

    def __call__(self, run: PassRun) -> None:
        self.runs.append(run)

    def report(self) -> str:
        def format_row(seconds: float, verify_seconds: float, ops: object, title: str) -> str:
            return f"{seconds * 1e3:9.1f} {verify_seconds * 1e3:10.1f} {ops:>7}  {title}"

        lines = ["  pass ms  verify ms     ops  pass"]
        for run in self.runs:
            title = run.applied.name + ("" if run.changed else " (no change)")
            lines.append(format_row(run.seconds, run.verify_seconds, run.op_count, title))
        verify_seconds = sum(run.verify_seconds for run in self.runs)
        lines.append(format_row(sum(run.seconds for run in self.runs), verify_seconds, "", "total"))
        return "\n".join(lines)
