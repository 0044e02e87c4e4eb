"""A process that hosts one engine, and is suspended between requests."""

import multiprocessing
import os
import pkgutil
import re
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from accuracy import check, check_quantized
from catalog import Catalog
from engines import ENGINES, Call
from store import Prepared
from timing import measure_median_seconds

EXIT_SECONDS = 3


class WorkerError(Exception):
    """The engine raised an error, gave a wrong result or died."""


class Host:
    """The child process's state. `Worker.ask` calls its methods remotely."""

    call: Call

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def prepare(self, name: str, directory: Path) -> Prepared:
        from prepare import prepare

        return prepare(self.catalog.named(name), directory)

    def import_engine(self, engine: str) -> float:
        start = time.perf_counter()
        for name in ENGINES[engine].imports:
            pkgutil.resolve_name(name)
        return time.perf_counter() - start

    def build(self, engine: str, name: str, prepared: Prepared) -> float:
        """Return the seconds to compile case `name` and call it once."""
        source = ENGINES[engine].source(self.catalog.named(name), prepared)
        inputs = prepared.inputs()
        start = time.perf_counter()
        self.call = ENGINES[engine].build(source, inputs)
        self.first_result = self.call()
        return time.perf_counter() - start

    def verify(self, prepared: Prepared) -> None:
        result, self.first_result = self.first_result, None
        if prepared.peer_errors is None:
            check(result, prepared.reference())
        else:
            check_quantized(result, prepared.reference(), prepared.peer_errors)

    def time_calls(self) -> float:
        return measure_median_seconds(self.call)

    def peak_memory(self) -> tuple[int, int]:
        """Return the peak resident bytes since the process started, and during steady calls."""
        self.first_result = None
        compiling = _read_peak_rss()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak: see proc(5).
        self.time_calls()
        running = _read_peak_rss()
        return max(compiling, running), running


def _read_peak_rss() -> int:
    # Not ru_maxrss, which a new process inherits from its parent.
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def _serve(pipe: Connection, catalog: Catalog, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    host = Host(catalog)
    while True:
        try:
            method, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(method(host, *arguments))
        except Exception as error:
            pipe.send(WorkerError(" ".join(f"{type(error).__name__}: {error}".split())[:200]))


class Worker:
    """Starts its process at the first request, and again after a crash."""

    def __init__(self, catalog: Catalog, environment: dict[str, str] | None = None) -> None:
        self.arguments = catalog, environment or {}
        self.process: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process:
            # Closing the pipe makes the process exit normally, so that the engine can clean up.
            self.pipe.close()
            if self.process.is_alive():
                os.kill(self.process.pid, signal.SIGCONT)
            self.process.join(EXIT_SECONDS)
            self.process.kill()
            self.process.join()
            self.process = None

    def ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        if not self.process:
            context = multiprocessing.get_context("spawn")
            self.pipe, child_pipe = context.Pipe()
            self.process = context.Process(target=_serve, args=(child_pipe, *self.arguments))
            self.process.start()
            child_pipe.close()
        try:
            os.kill(self.process.pid, signal.SIGCONT)
            self.pipe.send((method, arguments))
            response = self.pipe.recv()
        except EOFError, ConnectionError, ProcessLookupError:
            self.__exit__()
            raise WorkerError("the process died") from None
        os.kill(self.process.pid, signal.SIGSTOP)
        if isinstance(response, WorkerError):
            raise response
        return response
