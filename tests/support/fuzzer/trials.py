"""One trial: a program, the inputs of its calls, and how it is compiled."""

import json
import random
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from random_programs import LARGE, LONG, SMALL, generate_loop_program, random_program
from schedules import assert_deterministic, assert_expected, compute_expected_outputs, run_natively
from xdsl.dialects.builtin import ModuleOp

from fuzzer.checks import assert_enclosed, assert_exact_bits
from treadle.dialects.interpreter import bind_sizes, interpret
from treadle.dialects.printing import format_ir
from treadle.dialects.program import get_entry_function, get_input_names, get_input_ranges
from treadle.errors import BoundsError, UnsupportedError
from treadle.frontends.mlir import parse_file
from treadle.passes.draw_checks import draw_inputs, enclose, measure_cost
from treadle.passes.error_analysis import Mode
from treadle.passes.input_ports import compute_input_limits, get_input_ports
from treadle.passes.seeding import generate_random_inputs
from treadle.runtime.array_files import read_archive
from treadle.runtime.target import TARGETS, check_host_supports_target

EMULATED = ("aarch64", "aarch64-dotprod")
_SETTINGS = "// settings: "
_DRAW_COUNT = 4


class TrialFailure(NamedTuple):
    kind: str
    """A shrunk program reproduces this failure if its `kind` is equal."""
    message: str


@dataclass(frozen=True)
class Trial:
    module: ModuleOp
    calls: list[list[np.ndarray]]
    settings: dict
    """For `run_natively`."""
    draw_count: int = 0
    """The count of trailing calls, with inputs too ill-conditioned for `treadle.comparison`."""

    def run(self):
        """Return a `TrialFailure`, or None if every output of every call is correct."""
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                self._check_calls()
        except Exception as error:
            function_name = traceback.extract_tb(error.__traceback__)[-1].name
            message = "\n".join([str(error), *getattr(error, "__notes__", ())])
            return TrialFailure(f"{type(error).__name__} in {function_name}", message)
        return None

    def is_draw(self, call_index):
        return call_index >= len(self.calls) - self.draw_count

    def _check_calls(self):
        mode = Mode.DEFAULT if self.settings.get("fp_contract") else Mode.BIT_EXACT
        all_runs = run_natively(self.module.clone(), self.calls, **self.settings)
        for index, (inputs, runs) in enumerate(zip(self.calls, all_runs, strict=True)):
            if not self.is_draw(index):
                assert_expected(runs[0], compute_expected_outputs(self.module, inputs))
            if (enclosures := enclose(self.module, inputs, mode=mode)) is not None:
                assert runs[0] is not None, "only the program found a bad index"
                if mode is Mode.BIT_EXACT:
                    assert_exact_bits(runs[0], enclosures)
                assert_enclosed(runs[0], enclosures)
            assert_deterministic(runs)

    def count_elements(self):
        elements = 0
        for inputs in self.calls:
            with suppress(BoundsError):
                elements += sum(y.size for y in interpret(self.module, inputs))
        return elements

    def seeded_inputs(self):
        """Return seeded inputs, which need no file, with the shapes of the first call."""
        entry = get_entry_function(self.module)
        return _generate_inputs(entry, bind_sizes(entry.args, self.calls[0]))

    def save(self, path, remark):
        """Write the program, and beside it the inputs of its first call unless they are seeded."""
        entry, inputs = get_entry_function(self.module), self.calls[0]
        settings = {**self.settings, "sizes": bind_sizes(entry.args, inputs)}
        settings |= {"draw_count": 1} if self.is_draw(0) else {}
        comments = "".join(f"// {line}\n" for line in remark.splitlines())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{_SETTINGS}{json.dumps(settings)}\n{comments}{format_ir(self.module)}")
        path.with_suffix(".npz").unlink(missing_ok=True)
        if [x.tobytes() for x in inputs] != [x.tobytes() for x in self.seeded_inputs()]:
            np.savez(
                path.with_suffix(".npz"), **dict(zip(get_input_names(entry), inputs, strict=True))
            )


def load(path):
    """Load a saved trial, or any other `.mlir` file of graph ops."""
    module, first_line = parse_file(path), path.read_text().partition("\n")[0]
    settings = (
        json.loads(first_line.removeprefix(_SETTINGS)) if first_line.startswith(_SETTINGS) else {}
    )
    sizes, draw_count = settings.pop("sizes", {}), settings.pop("draw_count", 0)
    saved_inputs = read_archive(inputs) if (inputs := path.with_suffix(".npz")).exists() else {}
    return Trial(
        module,
        [_generate_inputs(get_entry_function(module), sizes, saved_inputs)],
        settings,
        draw_count,
    )


def _generate_inputs(entry, sizes, saved_inputs=None):
    ports = get_input_ports(entry, sizes)
    shapes = {port.name: tuple(sizes.get(dim, dim) for dim in port.shape) for port in ports}
    return generate_random_inputs(ports, saved_inputs, shapes if sizes else None)


def list_native_targets():
    targets = ["host"]
    for name in TARGETS:
        with suppress(UnsupportedError):
            check_host_supports_target(name)
            targets.append(name)
    return targets


def generate_trial(seed):
    rng = random.Random(f"trial {seed}")
    fp_contract = rng.random() < 0.2
    if rng.random() < 0.05:
        program = generate_loop_program(seed, rng.choice((3, 8, 19, 33)))
    else:
        scale = rng.choices((SMALL, LARGE, LONG), (55, 35, 10))[0]
        steps = rng.randint(2, 12 if scale is SMALL else 7)
        control_flow = rng.random() < 0.25
        program = random_program(
            seed, steps, scale, control_flow=control_flow, fp_contract=fp_contract
        )
    machine = rng.choice(EMULATED if rng.random() < 0.12 else list_native_targets())
    settings = {
        "machine": machine,
        "target": rng.choice([*TARGETS]) if rng.random() < 0.1 else machine,
        "opt_level": rng.choices((0, 1, 2), (10, 15, 75))[0],
    }
    if fp_contract:
        settings["fp_contract"] = True
    if rng.random() < 0.25:
        settings["schedule_seed"] = seed
    if rng.random() < 0.3:
        settings["cache_divisor"] = rng.choice((8, 32))
    if len(program.calls) > 1 and rng.random() < 0.15:
        program = program._replace(calls=[rng.choice(program.calls)])
        settings["fix_shapes"] = True
    draws = _choose_draws(program, seed)
    calls = [*program.calls, *_make_out_of_range_calls(program, rng), *draws]
    return Trial(program.module, calls, settings, len(draws))


def _choose_draws(program, seed):
    """Return some of the inputs that `--verify-each` would derive from the first call's."""
    draws = [draw.inputs for draw in draw_inputs(program.module, program.inputs, seed)]
    random.Random(seed).shuffle(draws)
    baseline_cost = measure_cost(program.module, program.inputs)
    usable = (x for x in draws if enclose(program.module, x, baseline_cost) is not None)
    return [*islice(usable, _DRAW_COUNT)]


def _make_out_of_range_calls(program, rng):
    """Return the first call with an out-of-range index, if the program takes indices."""
    entry, inputs = get_entry_function(program.module), [x.copy() for x in program.inputs]
    indices = compute_input_limits(entry).keys() - get_input_ranges(entry).keys()
    for name, x in zip(get_input_names(entry), inputs, strict=True):
        if name in indices and x.size:
            limits = np.iinfo(x.dtype)
            x.flat[rng.randrange(x.size)] = rng.choice((limits.min, limits.max))
            return [inputs] if compute_expected_outputs(program.module, inputs) is None else []
    return []
