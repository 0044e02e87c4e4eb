"""Chooses the number of threads that a program runs on."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treadle.errors import OptionError

MAX_THREADS = 256  # As in pool.c.
_OPENMP_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


def resolve_thread_count(requested: int | None = None) -> int:
    """Return `requested`, else TREADLE_NUM_THREADS, else the number of usable CPUs."""
    if requested is not None:
        return _parse_thread_count(str(requested), "threads")
    if setting := os.environ.get("TREADLE_NUM_THREADS"):
        return _parse_thread_count(setting, "TREADLE_NUM_THREADS")
    return min([MAX_THREADS, len(get_usable_cpus()), *read_cgroup_quotas()])


def get_usable_cpus() -> set[int]:
    """The calling thread's affinity, or all OpenMP places if libgomp bound it to the first.

    libgomp does that as it loads, which `import torch` causes. affinity.c has the same rule.
    """
    cpus = os.sched_getaffinity(0)
    if any(name in os.environ for name in _OPENMP_BINDING_VARIABLES):
        place_lists = [_read_openmp_places(path) for path in _find_openmp_libraries()]
        # A copy that was loaded later has a subset of the places of an earlier copy.
        for places in sorted(place_lists, key=lambda places: sum(map(len, places))):
            if places and places[0] == cpus:
                cpus = cpus.union(*places)
    return cpus


def _find_openmp_libraries() -> set[str]:
    """The path of each loaded copy of libgomp. Python packages bundle their own."""
    mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {line.split(maxsplit=5)[-1] for line in mappings if "libgomp" in line}


def _read_openmp_places(library_path: str) -> list[set[int]]:
    places = []
    with suppress(OSError, AttributeError):  # The file was deleted, or predates OpenMP 4.5.
        library = ctypes.PyDLL(library_path, os.RTLD_NOLOAD)
        for index in range(library.omp_get_num_places()):
            cpu_ids = (ctypes.c_int * library.omp_get_place_num_procs(index))()
            library.omp_get_place_proc_ids(index, cpu_ids)
            places.append(set(cpu_ids))
    return places


def _parse_thread_count(text: str, location: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= MAX_THREADS:
        raise OptionError(
            f"expected a whole number from 1 to {MAX_THREADS}, got '{text}'", location
        )
    return int(text)


def read_cgroup_quotas(
    membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """Yield the CPU quota of each cgroup that contains this process."""
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                root, names = mount, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                root, names = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            inner = Path(group.lstrip("/"))
            for directory in (inner, *inner.parents):
                with suppress(OSError, ValueError):
                    texts = [(root / directory / name).read_text() for name in names]
                    quota, period = " ".join(texts).split()
                    if quota.isdecimal():  # No limit is "max" or "-1".
                        yield math.ceil(int(quota) / int(period))
