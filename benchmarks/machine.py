"""Peak FLOP rate and bandwidth, measured by running probe.c on all the cores in use."""

import ctypes
import os
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from treadle.runtime.toolchain import find_toolchain

STEPS = 8_000_000  # About 15 ms: longer than a scheduler time slice, to detect contention.
STREAMED_BYTES = 1 << 28
PAGE_BYTES = 4096
ATTEMPT_COUNT = 5


class Machine:
    def __init__(self) -> None:
        self.cores = sorted(os.sched_getaffinity(0))
        self.probe = _build_probe()
        self.peak_flops = 0.0
        """The best rate of any calibration loop so far."""

    def calibration_loop(self) -> tuple[float, float]:
        flops, elapsed, cpu_seconds = self._run_on_all_cores(
            lambda _: self.probe.multiply_add(STEPS)
        )
        self.peak_flops = max(self.peak_flops, flops / elapsed)
        return elapsed, cpu_seconds

    def bandwidth(self, size: int) -> float:
        """Return the bytes read per second from a working set of `size` bytes."""
        bytes_per_core = max(size // len(self.cores) // PAGE_BYTES, 1) * PAGE_BYTES
        passes = max(STREAMED_BYTES // bytes_per_core, 2)
        # Distinct pages: the kernel may map or merge equal ones onto one, which stays in cache.
        buffer = np.arange((bytes_per_core * len(self.cores) + PAGE_BYTES) // 8, dtype=np.uint64)
        start = buffer.ctypes.data + -buffer.ctypes.data % PAGE_BYTES

        def read(index: int) -> int:
            return self.probe.stream(start + index * bytes_per_core, bytes_per_core, passes)

        runs = [self._run_on_all_cores(read) for _ in range(ATTEMPT_COUNT)]
        return max(count / elapsed for count, elapsed, _ in runs)

    def _run_on_all_cores(self, work: Callable[[int], int]) -> tuple[int, float, float]:
        """Return the total work count, the elapsed seconds, and the slowest core's CPU seconds."""
        barrier = threading.Barrier(len(self.cores))

        def run_pinned(index: int) -> tuple[int, float, float, float]:
            os.sched_setaffinity(0, {self.cores[index]})
            barrier.wait()
            start, cpu_seconds = time.perf_counter(), time.thread_time()
            count = work(index)
            return count, start, time.perf_counter(), time.thread_time() - cpu_seconds

        with ThreadPoolExecutor(len(self.cores)) as pool:
            runs = pool.map(run_pinned, range(len(self.cores)))
            counts, starts, ends, cpu_times = zip(*runs, strict=True)
        return sum(counts), max(ends) - min(starts), max(cpu_times)


def _build_probe() -> ctypes.CDLL:
    is_x86 = os.uname().machine == "x86_64"
    target = ["-march=native", "-mprefer-vector-width=512"] if is_x86 else ["-mcpu=native"]
    flags = ["-O2", "-ffp-contract=fast", *target]
    code = find_toolchain().link_library([Path(__file__).with_name("probe.c")], flags)
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        Path(library.name).write_bytes(code)
        probe = ctypes.CDLL(library.name)
    probe.multiply_add.argtypes = [ctypes.c_size_t]
    probe.stream.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
    probe.multiply_add.restype = probe.stream.restype = ctypes.c_size_t
    return probe
