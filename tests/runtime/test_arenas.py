"""Idle arenas are bounded, and steady calls reuse them. Untouched arenas cost no memory."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from stand_ins import build_stub_library, make_stub_port

import treadle
from treadle.runtime.artifact import Artifact, Signature
from treadle.runtime.executable import Executable
from treadle.runtime.externals import ExternalCall

IDLE_LIMIT_MEGABYTES = 256


def load_program(callback=None):
    """Return a function from an arena's megabytes to the number of earlier calls that used it."""
    treadle.register_external("arena callback", callback)
    calls = (ExternalCall("arena callback", 0, (), ()).encode(),)
    signature = Signature(
        (make_stub_port("x", "i1", "n"),), (make_stub_port("count", "i8"),), ("n",), calls=calls
    )
    code = build_stub_library("arena", CALLS=int(bool(callback)))
    executable = Executable.from_artifact(Artifact(signature, code), threads=1)
    return lambda megabytes: int(executable(np.zeros(megabytes, "i1")))


def get_mapped_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[0]) * 4096 >> 20


@pytest.fixture(autouse=True)
def free_idle_memory():
    with pytest.raises(MemoryError):  # A failed allocation frees all idle blocks.
        code = build_stub_library("measures", ARENA=1 << 60, SCRATCH=0, EXTENT=1)
        Executable.from_artifact(Artifact(Signature((), (make_stub_port("y", "f8", "n"),)), code))()


@pytest.mark.parametrize(("megabytes", "kept_count"), [(100, 2), (300, 1)])
def test_burst_of_calls_leaves_bounded_memory(megabytes, kept_count):
    barrier = threading.Barrier(8)
    program = load_program(lambda: [barrier.wait(60), None][1])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: barrier.wait(60), range(8)))  # Maps the threads' own memory.
        before = get_mapped_megabytes()
        assert list(pool.map(program, [megabytes] * 8)) == [0] * 8
        assert round((get_mapped_megabytes() - before) / megabytes) == kept_count


def test_programs_share_one_arena():
    programs = [load_program() for _ in range(10)]
    assert [program(200) for program in programs] == list(range(10))


def test_arenas_are_reused_while_other_calls_run():
    """Nested calls hold their arenas at once, as concurrent calls do."""
    depth, innermost_counts = 0, []

    def recurse():
        nonlocal depth
        depth += 1
        if depth < 3:
            program(200)
        elif depth == 3:
            innermost_counts.extend(leaf(200) for _ in range(3))

    leaf, program = load_program(), load_program(recurse)
    program(200)
    assert innermost_counts == [0, 1, 2]


def test_oversized_arena_is_kept_only_while_it_is_needed():
    program = load_program()
    before = get_mapped_megabytes()
    assert [program(1000) for _ in range(3)] == [0, 1, 2]
    time.sleep(1.05)  # A longer delay has the same effect.
    program(1)
    assert get_mapped_megabytes() - before < IDLE_LIMIT_MEGABYTES


def test_dropping_a_program_frees_its_arena():
    program = load_program()
    before = get_mapped_megabytes()
    program(1000)
    del program
    assert get_mapped_megabytes() - before < IDLE_LIMIT_MEGABYTES
