"""Runs passes, verifies the IR after each, and notifies instruments."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from treadle.dialects.locations import get_op_location
from treadle.dialects.printing import format_ir
from treadle.errors import CompilerBugError, OptionError, PassFileError, TreadleError
from treadle.passes.progress import report_progress
from treadle.passes.verification import Verifier

MAX_ROUNDS = 16
_MAX_EXCERPT_LINES = 20


class UserPass(ModulePass, ABC):
    """A pass whose failures are reported as user errors, not as compiler bugs."""

    @property
    @abstractmethod
    def place(self) -> str:
        """The source location to report if the pass changes the program's results."""


class Fixpoint:
    """Passes that run in turn until none of them changes anything."""

    def __init__(self, *passes: Step) -> None:
        self.passes = passes

    def __str__(self) -> str:
        return f"fixpoint({format_pipeline(self.passes)})"


type Step = ModulePass | Fixpoint


def format_pipeline(steps: Iterable[Step]) -> str:
    return ",".join(map(str, steps))


def flatten_passes(steps: Iterable[Step]) -> Iterator[ModulePass]:
    for step in steps:
        yield from flatten_passes(step.passes) if isinstance(step, Fixpoint) else (step,)


def exclude_passes(steps: Iterable[Step], names: Collection[str]) -> list[Step]:
    return [
        Fixpoint(*exclude_passes(step.passes, names)) if isinstance(step, Fixpoint) else step
        for step in steps
        if isinstance(step, Fixpoint) or step.name not in names
    ]


@dataclass(frozen=True)
class PassRun:
    """The record of one pass execution, after which the module was verified."""

    applied: ModulePass
    module: ModuleOp
    number: int
    changed: bool
    op_count: int
    seconds: float
    verify_seconds: float


type Instrument = Callable[[PassRun], None]


class PassManager:
    def __init__(self, context: Context, module: ModuleOp) -> None:
        """Verify `module`. Errors now are attributed to the user, and later ones to a pass."""
        self.context = context
        self.module = module
        self.instruments: list[Instrument] = []
        self._count = 0
        self._verifier = Verifier()
        self._verifier.verify(module)

    def accept_changes(self) -> None:
        """Verify edits made outside any pass, so that they are not attributed to the next pass."""
        self._verifier.verify(self.module)

    def run(self, steps: Iterable[Step]) -> bool:
        """Run `steps` and return whether the module changed."""
        changed = False
        for step in steps:
            changed |= (
                self._run_to_fixpoint(step)
                if isinstance(step, Fixpoint)
                else self._apply_pass(step)
            )
        return changed

    def _run_to_fixpoint(self, group: Fixpoint) -> bool:
        steps: Sequence[Step] = group.passes
        unchanged, last_to_change = 0, None
        for iteration in range(MAX_ROUNDS * len(steps)):
            step = steps[iteration % len(steps)]
            if self.run([step]):
                unchanged, last_to_change = 0, step
            elif (unchanged := unchanged + 1) == len(steps):
                break
        if unchanged < len(steps):
            raise CompilerBugError(
                f"{group} did not converge: {last_to_change} still changes the IR "
                f"after {MAX_ROUNDS} rounds"
            )
        return last_to_change is not None

    def _apply_pass(self, step: ModulePass) -> bool:
        report_progress(f"running {step.name}")
        start = time.perf_counter()
        try:
            step.apply(self.context, self.module)
        except Exception as error:
            if isinstance(error, TreadleError) and not isinstance(error, OptionError):
                error.place = error.place or get_op_location(self.module.body.block.first_op)
            error.add_note(f"while running the pass {step}")
            raise
        end = time.perf_counter()
        changed = self._verify_after(step)
        self._count += 1
        run = PassRun(
            step, self.module, self._count, changed, self._verifier.op_count,
            seconds=end - start, verify_seconds=time.perf_counter() - end,
        )  # fmt: skip
        try:
            for instrument in self.instruments:
                instrument(run)
        except CompilerBugError as bug:
            if isinstance(step, UserPass):
                raise PassFileError(str(bug), step.place) from None
            raise
        return changed

    def _verify_after(self, step: ModulePass) -> bool:
        try:
            return self._verifier.verify(self.module)
        except TreadleError as error:
            assert self._verifier.failing_op is not None
            # The generic form can be printed even for an invalid op.
            lines = format_ir(self._verifier.failing_op, elide=True, generic=True).splitlines()
            if len(lines) > _MAX_EXCERPT_LINES:
                lines[_MAX_EXCERPT_LINES - 2 : -1] = ["  ..."]
            excerpt = "".join(f"\n  {line}" for line in lines)
            raise CompilerBugError(f"{step.name} left invalid IR: {error}{excerpt}") from None
