"""Exhausted address space is a MemoryError, and exit code 1, however it was first reported."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from treadle.errors import InputFileError, ShapeError
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.runtime.workspace import ToolFailedError, run_tools

MLP = Path(__file__).parents[2] / "examples" / "mlp.mlir"
RUN_WITH_HEADROOM = """
import resource, sys, numpy
from treadle.tools.cli import main
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (int(sys.argv[1]) << 20),) * 2)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def memory_limit():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1 << 46, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize("megabytes", [2, 60], ids=["imports", "LLVM tools"])
def test_command_reports_exhausted_address_space(tmp_path, megabytes):
    environment = {**os.environ, "TREADLE_CACHE_DIR": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", RUN_WITH_HEADROOM, str(megabytes), "run", MLP]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert "treadle: error: out of memory" in result.stderr


@pytest.mark.parametrize(
    "error",
    [
        ImportError("_ext.so: failed to map segment from shared object"),
        RuntimeError("can't start new thread"),
        SystemError("error return without exception set"),
    ],
)
def test_ambiguous_errors_are_translated_only_under_a_limit(request, error):
    with pytest.raises(type(error)), translate_allocation_errors():
        raise error
    request.getfixturevalue("memory_limit")
    with pytest.raises(MemoryError, match="ulimit -v"), translate_allocation_errors():
        raise error


def test_chained_allocation_error_is_translated():
    with pytest.raises(MemoryError), translate_allocation_errors():
        try:
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
        except OSError:
            raise InputFileError("cannot read the tensor") from None


def test_unrelated_errors_pass_through(memory_limit):
    try:
        raise MemoryError
    except MemoryError:
        with pytest.raises(ShapeError), translate_allocation_errors():
            raise ShapeError("node 'out of memory' has rank 2") from None


def test_tool_that_crashes_is_out_of_memory_only_under_a_limit(request):
    crash = ["/bin/sh", "-c", "kill -KILL $$"]
    with pytest.raises(ToolFailedError):
        run_tools(crash)
    request.getfixturevalue("memory_limit")
    with pytest.raises(MemoryError, match="/bin/sh ended with status -9"):
        run_tools(crash)
