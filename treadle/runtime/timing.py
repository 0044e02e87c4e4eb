"""Times calls."""

import time
from collections.abc import Callable, Sequence

_WARM_UP_FRACTION = 0.2
_MIN_CALLS = 3


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """Return the duration of each call, after a warm-up."""
    _time_repeatedly(call, seconds * _WARM_UP_FRACTION)
    return _time_repeatedly(call, seconds)


def time_interleaved(calls: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    """Interleave `calls`, so that drift in the machine's speed affects all of them equally."""
    round_count = 5
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(round_count):
        for call_times, call in zip(times, calls, strict=True):
            call_times += time_calls(call, seconds / round_count / len(calls))
    return times


def _time_repeatedly(call: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < _MIN_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return times
