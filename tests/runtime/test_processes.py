"""Process-level behaviour: threads, forks, signals, resource limits and interpreter exit."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle.runtime.toolchain import find_toolchain

SCENARIOS = Path(__file__).with_name("scenarios")
MLP = Path(__file__).parents[2] / "examples" / "mlp.mlir"
TIMEOUT_SECONDS = 180


@pytest.fixture
def temp_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setenv("TREADLE_NUM_THREADS", "2")
    return directory


@contextmanager
def start_python(*arguments):
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    # A shell's background job ignores SIGINT, and children inherit that unless it has a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_scenario(scenario, *arguments):
    with start_python(SCENARIOS / f"{scenario}.py", *arguments) as process:
        output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, output + errors
    return errors


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_in_use(directory):
    """Return whether the command line of any process contains `directory`."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if os.fsencode(directory) in path.read_bytes():
                return True
    return False


def test_cold_start_supports_threads_and_forks(temp_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "cache"))
    run_scenario("threads_and_forks", 2)
    assert not list(temp_directory.iterdir())


def test_pytorch_backend_supports_threads_and_fork(temp_directory):
    run_scenario("pytorch")


def test_interpreter_exits_cleanly_during_calls_and_subprocesses(temp_directory):
    assert run_scenario("exit_in_flight") == ""
    wait_until(lambda: not is_in_use(temp_directory))
    assert not list(temp_directory.iterdir())


def test_failed_allocation_raises_memory_error(tmp_path):
    run_scenario("out_of_memory", tmp_path / "table.treadle")


def test_calls_compiles_and_loads_leak_no_resources():
    run_scenario("soak", 5000, 6, 100)


def test_sigint_terminates_tools_and_their_children(temp_directory, tmp_path, monkeypatch):
    tools, started = find_toolchain(), tmp_path / "started"
    (tmp_path / "mlir-opt").symlink_to(tools.mlir_opt)
    (tmp_path / "mlir-translate").symlink_to(tools.mlir_translate)
    (tmp_path / "clang").write_text(f"""#!/bin/sh
[ "$1" = --version ] && exec echo clang version {tools.version}
sh -c ': > "$TMPDIR/own"; : > "$0"; sleep {2 * TIMEOUT_SECONDS}; :' {started} "$TMPDIR"
exit 1
""")
    (tmp_path / "clang").chmod(0o755)
    monkeypatch.setenv("TREADLE_LLVM", str(tmp_path))
    with start_python("-m", "treadle", "run", MLP, "-O0") as process:
        wait_until(lambda: started.exists() or process.poll() is not None)
        assert is_in_use(temp_directory)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=TIMEOUT_SECONDS) == ("", "")
        assert process.returncode == 130
        wait_until(lambda: not is_in_use(temp_directory))
    assert not list(temp_directory.iterdir())


def test_concurrent_and_killed_writers_do_not_corrupt_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    treadle.compile(MLP, opt_level=0).save(saved := tmp_path / "mlp.treadle")
    rewrite = f"""
import numpy as np
from pathlib import Path
from treadle.runtime import cache
from treadle.runtime.artifact import Artifact
from treadle.runtime.image import map_image

cache.MAX_ENTRIES, image = 2, map_image(Path({str(saved)!r}))
for step in range(10**9):
    fill = np.full(1 << 21, step % 3, np.uint8)
    found = cache.cached_artifact(
        [str(step % 3)], lambda: Artifact(image.signature, image.library, ((0, fill),))
    )
    assert np.array_equal(found.weights[0][1], fill) and found.library == image.library
    if step == 9:
        print("running", flush=True)
"""
    for _ in range(2):  # The second pair starts from what the first left when it was killed.
        with start_python("-c", rewrite) as first, start_python("-c", rewrite) as second:
            for process in first, second:
                assert process.stdout.readline() == "running\n", process.stderr.read()
            assert first.poll() is None and second.poll() is None
    assert len(list((tmp_path / "programs").iterdir())) <= 4
    x = np.ones((2, 4), np.float32)
    np.testing.assert_equal(treadle.compile(MLP, opt_level=0)(x), treadle.load(saved)(x))
