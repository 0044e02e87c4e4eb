import ctypes
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from stand_ins import build_stub_library, make_stub_port

import treadle
from treadle.errors import OptionError
from treadle.runtime.artifact import Artifact, Signature
from treadle.runtime.executable import Executable
from treadle.runtime.threads import read_cgroup_quotas, resolve_thread_count


def make_tile_runner(threads):
    """Return a function that asserts each tile runs once per round, and returns its thread IDs."""
    symbols = ("tiles", "cycles", "rounds", "together")
    outputs = make_stub_port("runs", "i1", "tiles"), make_stub_port("threads", "i4", "tiles")
    signature = Signature((make_stub_port("plan", "i1", *symbols, 0),), outputs, symbols)
    executable = Executable.from_artifact(
        Artifact(signature, build_stub_library("census")), threads
    )

    def run_tiles(tiles, cycles=10_000, rounds=1, together=1):
        runs, thread_ids = executable(np.empty((tiles, cycles, rounds, together, 0), "i1"))
        assert (runs == rounds).all()
        return thread_ids

    return run_tiles


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_every_tile_runs_once(threads):
    take = make_tile_runner(threads)
    for tiles in 0, 1, 2, 7, 64, 1009:
        for cycles in 0, 30, 10_000, 1 << 40:
            assert len(set(take(tiles, cycles, rounds=100))) <= threads


def test_tile_count_may_exceed_job_capacity():
    assert make_tile_runner(2)((1 << 24) + 5, cycles=1).all()


def test_small_kernels_run_on_calling_thread():
    assert set(make_tile_runner(4)(90, cycles=100)) == {threading.get_native_id()}


def test_initial_tile_assignment_is_stable():
    take = make_tile_runner(3)
    first = take(3, together=3)
    assert first[0] == threading.get_native_id() and len(set(first)) == 3
    assert list(take(300, together=3)[::100]) == list(first)


def test_concurrent_callers_may_use_different_thread_counts():
    programs = [make_tile_runner(2), make_tile_runner(6)]

    def call(seed):
        for step in range(50):
            assert len(programs[(seed + step) % 2](17 + seed, rounds=20)) == 17 + seed

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(call, range(8)))


def test_idle_workers_sleep_and_wake_again():
    take = make_tile_runner(2)
    worker = take(2, together=2)[1]
    status = Path(f"/proc/self/task/{worker}/status")
    deadline = time.monotonic() + 20
    while "sleeping" not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    switches = status.read_text().partition("voluntary_ctxt_switches")[2]
    time.sleep(0.2)
    assert status.read_text().partition("voluntary_ctxt_switches")[2] == switches
    assert take(2, together=2)[1] == worker


def test_workers_use_caller_rounding_mode():
    libm, x = ctypes.CDLL("libm.so.6"), np.arange(1, 1 << 20, dtype=np.float32)
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[os.uname().machine]
    serial, parallel = (treadle.jit(lambda x: np.sqrt(x), threads=n) for n in (1, 4))
    nearest = serial(x)
    assert np.array_equal(parallel(x), nearest)
    libm.fesetround(upward)
    try:
        expected = serial(x)
        assert all(np.array_equal(parallel(x), expected) for _ in range(100))
    finally:
        libm.fesetround(0)
    assert not np.array_equal(expected, nearest)
    assert all(np.array_equal(parallel(x), nearest) for _ in range(100))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_spawns_new_workers():
    take = make_tile_runner(3)

    def use_three_threads():
        assert len(set(take(3, together=3))) == 3

    use_three_threads()
    child = multiprocessing.get_context("fork").Process(target=use_three_threads, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_pool_respects_affinity_and_quota(monkeypatch):
    monkeypatch.delenv("TREADLE_NUM_THREADS", raising=False)
    make_tile_runner(1)

    def check_pinned_workers():
        os.sched_setaffinity(0, cpus := {min(os.sched_getaffinity(0))})
        assert len(set(make_tile_runner(None)(64, rounds=100))) == 1
        assert all(os.sched_getaffinity(x) == cpus for x in make_tile_runner(3)(3, together=3))

    child = multiprocessing.get_context("fork").Process(target=check_pinned_workers, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr("treadle.runtime.threads.read_cgroup_quotas", lambda: [5, 3])
    assert resolve_thread_count() == 3


def test_thread_count_follows_argument_environment_and_affinity(monkeypatch):
    monkeypatch.delenv("TREADLE_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3})
    assert resolve_thread_count() == 1
    monkeypatch.setenv("TREADLE_NUM_THREADS", "5")
    assert (resolve_thread_count(), resolve_thread_count(3)) == (5, 3)
    with pytest.raises(OptionError, match=r"threads: expected .* got '0'"):
        resolve_thread_count(0)
    monkeypatch.setenv("TREADLE_NUM_THREADS", "many")
    with pytest.raises(OptionError, match=r"TREADLE_NUM_THREADS: expected .* got 'many'"):
        resolve_thread_count()


def test_cgroup_quotas_reads_v1_and_v2(tmp_path):
    files = {
        "membership": "2:cpu,cpuacct:/old\n1:memory:/pod\n0::/pod/job\n",
        "cpu/old/cpu.cfs_quota_us": "400000\n",
        "cpu/old/cpu.cfs_period_us": "100000\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "pod/job/cpu.max": "max 100000\n",
        "cpu.max": "",
        "pod/cpu.max": "150000 100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(read_cgroup_quotas(tmp_path / "membership", tmp_path)) == [4, 2]
