"""Times a call, and repeats the rounds that other load on the machine made noisy."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

ROUND_SECONDS = 0.25
MAX_REPEATS = 2
DISTURBED_SLOWDOWN = 1.2


def measure_median_seconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass
class Calibration:
    """Detects other load on the machine by timing a fixed loop on all cores."""

    loop: Callable[[], tuple[float, float]]
    """Returns the slowest core's elapsed seconds and CPU seconds."""
    undisturbed: float = math.inf

    def is_quiet(self) -> bool:
        # CPU time excludes other processes, so even a constant load is detected.
        elapsed, cpu_seconds = self.loop()
        self.undisturbed = min(self.undisturbed, cpu_seconds)
        return elapsed <= DISTURBED_SLOWDOWN * self.undisturbed


def run_rounds(
    turns: Sequence[Callable[[], None]], rounds: int, is_quiet: Callable[[], bool]
) -> tuple[int, bool]:
    """Return the number of repeats, and whether some round remained noisy.

    A round is repeated whole, so that every engine is measured equally often.
    """
    repeats, disturbed = 0, False
    for _ in range(rounds):
        for attempt in range(1 + MAX_REPEATS):
            repeats += attempt > 0
            quiet = is_quiet()
            for measure in turns:
                measure()
                quiet &= is_quiet()
            if quiet:
                break
        else:
            disturbed = True
    return repeats, disturbed
