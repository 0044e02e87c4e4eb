"""`treadle bench MODEL... --pass-dir DIR`: the speed-up from pattern passes, over many graphs."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from treadle.errors import CompilerBugError, OptionError, TreadleError
from treadle.options import Options
from treadle.patterns.apply import load_passes
from treadle.patterns.reports import counting_matches
from treadle.runtime.artifact import Array
from treadle.runtime.timing import time_interleaved
from treadle.tools import calls

PENALTY = 0.1
"""The score of a graph that fails or gives incorrect results."""
_TOLERANCES = (0.0, *(float(f"1e{exponent}") for exponent in range(-15, 0)))


class Result(NamedTuple):
    verdict: str
    tolerance: float = math.inf
    speed_up: float | None = None

    @property
    def score(self) -> float:
        return self.speed_up or PENALTY


def score(models: Sequence[Path], args: argparse.Namespace) -> None:
    options = Options.from_arguments(args)
    load_passes(options.passes)  # Report a malformed pass once, not once per graph.
    width = max(len(str(model)) for model in ("graph", *models))

    def print_row(model: object, *cells: object) -> None:
        print("{:{}}  {:>7}  {:>9}  {:>8}  {:>5}  {}".format(str(model), width, *cells).rstrip())

    print_row("graph", "matches", "tolerance", "speed-up", "score", "")
    scores = []
    for model in models:
        with counting_matches() as counts:
            try:
                result = _measure(argparse.Namespace(**vars(args) | {"model": model}))
            except OptionError:
                raise
            except (TreadleError, CompilerBugError) as error:
                print(f"{model}: {error}", file=sys.stderr)
                result = Result("failed")
        tolerance = {0: "exact", math.inf: "none"}.get(result.tolerance, f"{result.tolerance:.0e}")
        speed_up = f"{result.speed_up:.2f}x" if result.speed_up else "-"
        notes = [result.verdict, *(f"{name}={count}" for name, count in counts.items())]
        print_row(
            model, counts.total(), tolerance, speed_up, f"{result.score:.2f}", " ".join(notes)
        )
        scores.append(result.score)
    print(f"geometric mean: {statistics.geometric_mean(scores):.3f}")


def _measure(args: argparse.Namespace) -> Result:
    baseline_options = {
        "passes": None,
        "disable": _list_disabled_builtin_passes(args),
        "print_after": None,
        "dump_dir": None,
    }
    baseline, inputs = calls.prepare_call(argparse.Namespace(**vars(args) | baseline_options))
    rewritten, _ = calls.prepare_call(args)
    expected, actual = (_as_tuple(program(*inputs)) for program in (baseline, rewritten))
    if not any(np.isfinite(output).any() for output in expected):
        raise TreadleError("no output has a finite number to compare; give inputs with --input")
    tolerances = list(map(find_min_tolerance, actual, expected, strict=True))
    allowed = [
        _get_default_tolerance(x) if args.tolerance is None else args.tolerance for x in expected
    ]
    if any(tolerance > limit for tolerance, limit in zip(tolerances, allowed, strict=True)):
        return Result("wrong", max(tolerances))
    programs = [partial(program, *inputs) for program in (baseline, rewritten)]
    before, after = map(statistics.median, time_interleaved(programs, args.seconds))
    return Result("ok", max(tolerances), before / after)


def _list_disabled_builtin_passes(args: argparse.Namespace) -> list[str]:
    user_passes = [step.name for step in load_passes(Options.from_arguments(args).passes)]
    return [name for name in args.disable or () if name not in user_passes]


def _as_tuple(outputs: Array | tuple[Array, ...]) -> tuple[Array, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def find_min_tolerance(actual: Array, expected: Array) -> float:
    """Return the smallest power of ten that bounds each error over |element| + mean |element|."""
    if expected.dtype.kind in "biu" or actual.shape != expected.shape:
        return 0 if np.array_equal(actual, expected) else math.inf
    actual_f64, expected_f64 = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.abs(expected_f64[np.isfinite(expected_f64)])
    mean_magnitude = float(np.sum(finite / max(finite.size, 1)))
    tolerances = (
        t
        for t in _TOLERANCES
        if np.allclose(actual_f64, expected_f64, t, t * mean_magnitude, equal_nan=True)
    )
    return next(tolerances, math.inf)


def _get_default_tolerance(output: Array) -> float:
    """Return a tolerance of half the significant digits of `output.dtype`."""
    if output.dtype.kind in "biu":
        return 0
    return max(t for t in _TOLERANCES if t * t <= float(np.spacing(output.dtype.type(1))))
