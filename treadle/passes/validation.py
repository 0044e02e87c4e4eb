"""Translation validation: run the program after every pass, and compare it with the original."""

import shlex
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.passes import ModulePass

from treadle.comparison import Evaluator, Reference, compare, references
from treadle.dialects.graph import ControlOp, GraphOp
from treadle.dialects.interpreter import bind_sizes, interpret
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import CheckOp, KeepOp, LaunchOp, StageOp
from treadle.dialects.printing import write_ir
from treadle.dialects.program import get_entry_function, get_module_functions, get_output_names
from treadle.dialects.types import Array, get_dtype_kind
from treadle.errors import (
    BoundsError,
    CheckError,
    CompilerBugError,
    ToolchainError,
    TreadleError,
    UnsupportedError,
)
from treadle.options import Options
from treadle.passes.draw_checks import compare_loosely, enclose_draws
from treadle.passes.input_ports import get_input_ports
from treadle.passes.manager import PassRun, UserPass
from treadle.passes.seeding import Inputs, generate_random_inputs
from treadle.runtime.array_files import write_archive
from treadle.runtime.artifact import Artifact
from treadle.runtime.executable import Executable

_INTERPRETED = (GraphOp, ControlOp, StageOp, LaunchOp, CheckOp, KeepOp, ReturnOp)
_NATIVE_NOTE = "; it was run after the mandatory passes left"


class _Step(NamedTuple):
    applied: ModulePass
    before: ModuleOp
    after: ModuleOp


class Validator:
    """An instrument. Graphs and stages run in the interpreter, and anything lower natively."""

    def __init__(
        self,
        module: ModuleOp,
        options: Options,
        given: Inputs | None,
        prepare: Callable[[ModuleOp], None],
        finish: Callable[[ModuleOp, Collection[str]], Artifact],
    ) -> None:
        """`prepare` infers shapes; `finish` completes compilation, skipping the named passes."""
        self._options, self._prepare, self._finish = options, prepare, finish
        self._lowered_by: set[str] = set()
        self._before = module.clone()
        original = self._clone_and_prepare(module)
        entry = get_entry_function(original)
        if not all(isinstance(arg.type, TensorType) for arg in entry.args):
            raise UnsupportedError(
                "--verify-each needs an entry on tensors", get_op_location(entry)
            )
        self._output_names = get_output_names(entry)
        self._ports = get_input_ports(entry)
        self._inputs, self._expected = self._choose_inputs(original, entry, given or {})
        self._draws = enclose_draws(original, self._inputs) if _is_interpretable(original) else []
        self._unchecked: list[_Step] = []

    def __call__(self, run: PassRun) -> None:
        if not _is_interpretable(run.module):
            self._lowered_by.add(run.applied.name)
        if not run.changed:
            return
        step = _Step(run.applied, self._before, run.module.clone())
        module = self._clone_and_prepare(run.module)
        is_native = not _is_interpretable(module)
        evaluator = cache(partial(self._build_evaluator, module))
        if problem := self._find_problem(evaluator, self._inputs, compare, self._expected):
            self._raise_miscompilation(step, self._inputs, problem + _NATIVE_NOTE * is_native)
        self._before = step.after
        self._unchecked.append(step)
        # The interpreter is slow, so for built-in passes the check on additional inputs is
        # deferred.
        if is_native or isinstance(run.applied, UserPass):
            self._check_draws(evaluator)

    def finish(self) -> None:
        """Check the passes whose check on the additional inputs was deferred."""
        if self._unchecked:
            self._check_draws(partial(self._interpret_step, self._unchecked[-1]))

    def _check_draws(self, evaluator: Callable[[], Evaluator]) -> None:
        """Check the latest pass. Attribute a failure to the first pass whose output shows it."""
        (*earlier, latest), self._unchecked = self._unchecked, []
        for draw, expected in self._draws:
            check = partial(
                self._find_problem, inputs=draw.inputs, check=compare_loosely, expected=expected
            )
            if not (problem := check(evaluator)):
                continue
            suffix = f"; the inputs are {draw.description}"
            for step in earlier:
                if first_problem := check(partial(self._interpret_step, step)):
                    self._raise_miscompilation(step, draw.inputs, first_problem + suffix)
            is_native = not _is_interpretable(self._clone_and_prepare(latest.after))
            self._raise_miscompilation(
                latest, draw.inputs, problem + suffix + _NATIVE_NOTE * is_native
            )

    def _interpret_step(self, step: _Step) -> Evaluator:
        return partial(interpret, self._clone_and_prepare(step.after))

    def _raise_miscompilation(self, step: _Step, inputs: Sequence[Array], problem: str) -> NoReturn:
        raise CompilerBugError(
            f"{step.applied.name} changed what the program computes: {problem}\n"
            f"Reproduce it with: {self._write_reproducer(step, inputs)}"
        )

    def _clone_and_prepare(self, module: ModuleOp) -> ModuleOp:
        copy = module.clone()
        self._prepare(copy)
        return copy

    def _build_evaluator(self, module: ModuleOp) -> Evaluator:
        if _is_interpretable(module):
            return partial(interpret, module)
        executable = Executable.from_artifact(self._finish(module, self._lowered_by))

        def call(inputs: Sequence[Array]) -> Sequence[Array]:
            overwrites = executable.signature.overwrites
            outputs = executable(*[x.copy() if overwrites else x for x in inputs])
            return outputs if isinstance(outputs, tuple) else [outputs]

        return call

    def _choose_inputs(
        self, original: ModuleOp, entry: FuncOp, given: Inputs
    ) -> tuple[list[Array], list[Reference]]:
        """Return inputs on which `original` neither raises nor returns only NaNs, if any exist."""
        inputs = generate_random_inputs(self._ports, given, self._options.shapes)
        ports = get_input_ports(entry, bind_sizes(entry.args, inputs))
        interpretable = _is_interpretable(original)
        oracle = self._build_evaluator(original.clone())
        # Loop nests have no float64 evaluation, so they are compared with their own first run.
        exact = partial(interpret, original, widen=True) if interpretable else None
        found = None
        for max_value in (None, 1, 0):
            if max_value is not None:
                ports = [
                    replace(port, limits=_narrow_limits(port.limits, max_value)) for port in ports
                ]
            inputs = generate_random_inputs(ports, given, self._options.shapes)
            if max_value is not None:
                inputs = [
                    x if p.name in given else _rescale_to_unit_interval(x)
                    for p, x in zip(ports, inputs, strict=True)
                ]
            try:
                expected = references(oracle, inputs, exact or _bind_inputs(inputs, oracle))
            except (BoundsError, CheckError) as error:
                if max_value == 0 and found is None:
                    error.message += "; --verify-each needs inputs on which the program runs"
                    raise
                continue
            if not any(_is_all_nan(reference.oracle) for reference in expected):
                return inputs, expected
            found = found or (inputs, expected)
        assert found is not None
        return found

    def _find_problem[Expected](
        self,
        evaluator: Callable[[], Evaluator],
        inputs: Sequence[Array],
        check: Callable[[Array, Expected], str | None],
        expected: Sequence[Expected],
    ) -> str | None:
        """Describe the first mismatch. `evaluator` compiles on first call, which can fail."""
        try:
            outputs = evaluator()(inputs)
        except ToolchainError, UnsupportedError:
            raise
        except TreadleError as error:
            return f"now it fails with: {error}"
        if len(outputs) != len(expected):
            return f"it has {len(outputs)} outputs, not {len(expected)}"
        for name, output, reference in zip(self._output_names, outputs, expected, strict=True):
            if mismatch := check(output, reference):
                return f"in output '{name}', {mismatch}"
        return None

    def _write_reproducer(self, step: _Step, arrays: Sequence[Array]) -> str:
        if parent := self._options.dump_dir:
            parent.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(prefix="treadle-reproducer-", dir=parent)).absolute()
        program, inputs = directory / "before.mlir", directory / "inputs.npz"
        write_ir(step.before, program)
        write_archive(inputs, zip([port.name for port in self._ports], arrays, strict=True))
        flags = ["-p", str(step.applied), "--verify-each", "--inputs", str(inputs)]
        command = shlex.join(["treadle-opt", str(program), *flags])
        (directory / "command.sh").write_text(f"{command}\n", "utf-8")
        return command


def _is_interpretable(module: ModuleOp) -> bool:
    ops = (op for function in get_module_functions(module).values() for op in function.body.ops)
    return all(isinstance(op, _INTERPRETED) for op in ops)


def _bind_inputs(inputs: Sequence[Array], oracle: Evaluator) -> Evaluator:
    return lambda _: oracle(inputs)


def _narrow_limits(limits: tuple[int, int] | None, max_value: int) -> tuple[int, int]:
    """Return the subrange of `limits` that is nearest to zero, up to `max_value`."""
    low, high = limits or (0, max_value)
    return min(max(0, low), high), min(max(max_value, low), high)


def _rescale_to_unit_interval(array: Array) -> Array:
    """Map floats into (0, 1), where logarithms, roots and arcsines are all defined."""
    if get_dtype_kind(array.dtype) != "f":
        return array
    return np.asarray(0.5 + 0.4 * np.tanh(array.astype(np.float64))).astype(array.dtype)


def _is_all_nan(array: Array) -> bool:
    return bool(array.size and np.all(array != array))
