"""Times each kernel in a separately loaded copy of a program, so normal calls have no overhead."""

import ctypes
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treadle.runtime.arguments import prepare_arguments
from treadle.runtime.executable import Executable
from treadle.runtime.loader import bind

_CLOCK = np.dtype([("launcher", np.uintp), ("launches", np.int64), ("nanoseconds", np.int64)])
"""`struct kernel_clock` of entry.c."""
_SYMBOL_BYTES = 24
_MIN_CALLS, _MAX_CALLS = 3, 2000


class KernelTime(NamedTuple):
    """The totals over all launches of a kernel in one program call."""

    seconds: float
    launches: int


def time_kernels(
    executable: Executable, inputs: Sequence[object], seconds: float, percentile: float = 50
) -> dict[str, KernelTime]:
    """Return the time of each kernel that ran, slowest first. `inputs` are not modified."""
    signature, library = executable.signature, executable.library
    arrays = prepare_arguments(signature.inputs, inputs, {})
    overwritten = dict(signature.overwrites).values()

    def make_arguments() -> list[object]:
        return [array.copy() if n in overwritten else array for n, array in enumerate(arrays)]

    executable(*make_arguments())  # Only this call checks the ranges of the inputs.
    # Each kernel has a symbol in the library, so there cannot be more of them than this.
    clocks = np.zeros(len(library) // _SYMBOL_BYTES, _CLOCK)
    weights, threads = executable.weights, executable.threads
    call = bind(signature, library, weights, threads, executable.spare_runtime, clocks)
    call(*make_arguments())
    used = clocks[: np.count_nonzero(clocks["launcher"])]
    launches = used["launches"].tolist()
    totals, deadline = [used["nanoseconds"].copy()], time.perf_counter() + seconds
    while len(totals) <= _MIN_CALLS or (
        len(totals) <= _MAX_CALLS and time.perf_counter() < deadline
    ):
        call(*make_arguments())
        totals.append(used["nanoseconds"].copy())
    durations = np.percentile(np.diff(totals, axis=0), percentile, axis=0) / 1e9
    return {
        _get_kernel_name(int(used["launcher"][n])): KernelTime(float(durations[n]), launches[n])
        for n in np.argsort(-durations)
    }


def _get_kernel_name(launcher: int) -> str:
    symbol_info = (ctypes.c_char_p * 4)()  # A `Dl_info`, whose third word is the symbol's name.
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(launcher), symbol_info)
    name: bytes | None = symbol_info[2]
    assert name, "every launcher is exported"
    return name.decode().removesuffix(".launch")
