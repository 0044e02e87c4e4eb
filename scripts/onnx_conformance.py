"""Runs the tests that ship in the onnx package on natively compiled code.

These are its deterministic operator tests and its nine `light` networks, at their own tolerances.
The exit code is 1 if any gives a wrong value or crashes.
"""

import argparse
import json
import random
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner

from treadle import onnx_backend
from treadle.errors import UnsupportedError

OUTCOMES = ("passed", "refused", "wrong", "crashed")
CHEAPEST_NETWORK = "test_squeezenet"
RANDOM = re.compile(r"test_bernoulli|test_training_dropout(?!_zero_ratio)")


@cache
def collect_cases() -> dict[str, TestCase]:
    with warnings.catch_warnings(action="ignore"):
        cases = [*collect_testcases(None), *load_model_tests(kind="real")]
    return {case.name: case for case in cases if not RANDOM.match(case.name)}


def load_network(case: TestCase) -> TestCase:
    """Return `case` with its `light` network and the ramp inputs that ONNX's runner generates."""
    path = Path(DATA_DIR, "light", Path(case.url).name)
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in weights]
    inputs = [Runner.generate_dummy_data(port, random=False) for port in ports]
    outputs = [onnx.load_tensor(file) for file in sorted(path.parent.glob(f"{path.stem}_output_*"))]
    return replace(case, model=model, data_sets=[(inputs, outputs)])


def as_arrays(values: list) -> list:
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]


def run_case(name: str) -> tuple[str, str]:
    """Return the outcome of case `name` and the reason."""
    case = collect_cases()[name]
    case = case if case.kind == "node" else load_network(case)
    ((inputs, expected),) = case.data_sets
    try:
        results = onnx_backend.run_model(case.model, as_arrays(inputs))
    except UnsupportedError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", repr(error)
    try:
        Runner.assert_similar_outputs(
            [np.asarray(x) for x in as_arrays(expected)],
            results,
            case.rtol,
            case.atol,
        )
    except AssertionError as error:
        return "wrong", str(error)
    return "passed", ""


def run_cases_in_subprocess(names: list[str]):
    """Run the cases in a child process, and report one that kills it as "crashed"."""
    remaining = names[::-1]
    while remaining:
        with ProcessPoolExecutor(1, get_context("fork")) as worker:
            try:
                while remaining:
                    name = remaining.pop()
                    yield name, *worker.submit(run_case, name).result()
            except BrokenProcessPool:
                yield name, "crashed", "the process died"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only cases whose name matches")
    parser.add_argument("--sample", type=int, help="only this many, and one network")
    parser.add_argument("--record", type=Path, help="keep outcomes here, and skip what has passed")
    parser.add_argument("--verbose", action="store_true", help="also say why each is refused")
    args = parser.parse_args()

    cases = collect_cases()
    names = [name for name in sorted(cases) if re.search(args.pattern, name)]
    if args.sample:
        operators = [name for name in names if cases[name].kind == "node"]
        names = [*random.Random(0).sample(operators, args.sample), CHEAPEST_NETWORK]
    outcomes = json.loads(args.record.read_text()) if args.record and args.record.exists() else {}
    for name, outcome, reason in run_cases_in_subprocess(
        [n for n in names if outcomes.get(n) != "passed"]
    ):
        outcomes[name] = outcome
        if args.record:
            args.record.write_text(json.dumps(outcomes, indent=0))
        if outcome != "passed" and (outcome != "refused" or args.verbose):
            print(f"{outcome} {name}: {' '.join(reason.split())[:300]}", flush=True)
    for kind, title in (("node", "operator tests"), ("real", "light networks")):
        counts = Counter(outcomes[name] for name in names if cases[name].kind == kind)
        print(f"{counts.total()} {title}:", ", ".join(f"{counts[x]} {x}" for x in OUTCOMES))
    return any(outcomes[name] in ("wrong", "crashed") for name in names)


if __name__ == "__main__":
    sys.exit(main())
