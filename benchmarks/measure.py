"""Everything that is measured on one case: time per call, cold compiles and memory."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from case import Case
from catalog import Catalog, warm_up
from engines import ENGINES
from machine import Machine
from report import Entry, Row
from store import Prepared
from timing import Calibration, run_rounds
from worker import Host, Worker, WorkerError

# Inductor keeps its precompiled headers under TMPDIR, wherever its cache is.
CACHE_VARIABLES = ("TREADLE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")


@contextmanager
def _record_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        entry.failed = str(error)


def _time_first_call(worker: Worker, engine: str, case: Case, prepared: Prepared) -> float:
    seconds = worker.ask(Host.build, engine, case.name, prepared)
    worker.ask(Host.verify, prepared)
    return seconds


class BenchmarkRunner:
    def __init__(self, workers: dict[str, Worker], rounds: int) -> None:
        self.workers = workers
        self.rounds = rounds
        self.machine = Machine()
        self.calibration = Calibration(self.machine.calibration_loop)

    def run(self, case: Case, prepared: Prepared) -> Row:
        row = Row(case.name, case.suite, prepared.flops, prepared.traffic)
        for engine, worker in self.workers.items():
            if ENGINES[engine].runs(case, prepared):
                entry = row.entries[engine] = Entry()
                with _record_failure(entry):
                    worker.ask(Host.import_engine, engine)
                    entry.first_call = _time_first_call(worker, engine, case, prepared)
        measurements = [
            partial(self._time_engine, self.workers[engine], entry)
            for engine, entry in row.entries.items()
            if not entry.failed
        ]
        row.repeats, row.disturbed = run_rounds(
            measurements, self.rounds, self.calibration.is_quiet
        )
        row.peak_flops = self.machine.peak_flops
        row.bandwidth = self.machine.bandwidth(prepared.traffic)
        return row

    @staticmethod
    def _time_engine(worker: Worker, entry: Entry) -> None:
        if not entry.failed:
            with _record_failure(entry):
                entry.seconds = min(entry.seconds or math.inf, worker.ask(Host.time_calls))


@contextmanager
def _start_cold_worker(catalog: Catalog) -> Iterator[Worker]:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache_directory,
        Worker(catalog, dict.fromkeys(CACHE_VARIABLES, cache_directory)) as worker,
    ):
        yield worker


def add_cold_compiles(row: Row, catalog: Catalog, prepared: Prepared, small: Prepared) -> None:
    case = catalog.named(row.name)
    for engine in row.figures("seconds"):
        entry = row.entries[engine]
        with _record_failure(entry):
            with _start_cold_worker(catalog) as worker:
                entry.cold_import = worker.ask(Host.import_engine, engine)
                entry.cold_first = _time_first_call(worker, engine, case, prepared)
            with _start_cold_worker(catalog) as worker:
                worker.ask(Host.import_engine, engine)
                _time_first_call(worker, engine, warm_up, small)
                entry.cold_second = _time_first_call(worker, engine, case, prepared)


def add_memory(row: Row, catalog: Catalog, prepared: Prepared) -> None:
    """The result is not checked again here: the reference would count as the engine's memory."""
    for engine in row.figures("seconds"):
        entry = row.entries[engine]
        with _record_failure(entry), Worker(catalog) as worker:
            worker.ask(Host.build, engine, row.name, prepared)
            entry.peak_memory, entry.running_memory = worker.ask(Host.peak_memory)
