"""Compiles random programs, runs them between guard pages, and compares them with the oracle."""

import argparse
import faulthandler
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from fuzzer.shrinking import shrink
from fuzzer.trials import generate_trial, load

_TIMEOUT_SECONDS = 900
"""The time limit for one program, including its shrinking."""
_REPORT_INTERVAL = 100


class Outcome(NamedTuple):
    failure_message: str | None
    machine: str = ""
    elements: int = 0
    """The number of elements compared, over all outputs of all calls."""


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="fuzzer", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="replay these .mlir files instead")
    parser.add_argument("--count", type=int, default=1000, help="how many programs (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="of the first program (default: 0)")
    parser.add_argument("--jobs", type=int, default=1, help="programs at a time (default: 1)")
    parser.add_argument(
        "--finds", type=Path, default=Path("build/finds"), help="a folder (default: build/finds)"
    )
    args = parser.parse_args(arguments)
    sources = args.files or range(args.seed, args.seed + args.count)
    machines, elements, empty_count, failure_count = Counter(), 0, 0, 0
    for done_count, outcome in enumerate(_run_trials(sources, args.finds, args.jobs), 1):
        if outcome.failure_message:
            failure_count += 1
            print(outcome.failure_message, flush=True)
        else:
            machines[outcome.machine] += 1
            elements += outcome.elements
            empty_count += not outcome.elements
        if done_count % _REPORT_INTERVAL == 0 or done_count == len(sources):
            compared = f"{elements} elements were compared, none in {empty_count} programs"
            print(
                f"{done_count - failure_count} of {done_count} programs match; {compared}",
                flush=True,
            )
    print(", ".join(f"{count} for {machine}" for machine, count in sorted(machines.items())))
    print(f"{sum(os.times()[:4]) / max(len(sources), 1):.2f} CPU seconds per program")
    return int(failure_count > 0)


def _run_trials(sources, output_directory, jobs):
    """Yield each outcome. Each job has its own process, so a crash identifies its program."""
    idle = SimpleQueue()

    def spawn_worker():
        return ProcessPoolExecutor(1, get_context("spawn"))

    def run_in_worker(source):
        worker = idle.get()
        try:
            return worker.submit(_run_trial, source, output_directory).result()
        except BrokenProcessPool:
            worker = spawn_worker()
            return Outcome(f"{source}: the process that ran it died or hung")
        finally:
            idle.put(worker)

    for _ in range(jobs):
        idle.put(spawn_worker())
    with ThreadPoolExecutor(jobs) as threads:
        yield from threads.map(run_in_worker, sources)
    for _ in range(jobs):
        idle.get().shutdown()


def _run_trial(source, output_directory):
    faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
    try:
        trial = load(source) if isinstance(source, Path) else generate_trial(source)
        if not (failure := trial.run()):
            return Outcome(None, trial.settings.get("machine", "host"), trial.count_elements())
        if not isinstance(source, Path):
            trial, failure = shrink(trial, failure)
            trial.save(source := output_directory / f"{source}.mlir", failure.message)
        return Outcome(f"{source}: {failure.kind}: {failure.message}")
    finally:
        faulthandler.cancel_dump_traceback_later()
