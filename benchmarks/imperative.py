"""Times the imperative programs, unchanged, under NumPy, Numba and Treadle.

python benchmarks/imperative.py [--small] [NAME ...]
"""

import argparse
import copy
import inspect
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence

import imperative_programs
import numba
import numpy as np
from imperative_programs import PROGRAMS
from numba.extending import register_jitable
from timing import measure_median_seconds

import treadle

COLUMNS = "{:22}{:>10}{:>10}{:>11}{:>10}{:>10}{:>9}{:>11}"


def time_first_call(
    function: Callable[..., object], arguments: Sequence[object]
) -> tuple[float, list]:
    """Return the first call's seconds, and its results and possibly mutated arguments."""
    copies, start = copy.deepcopy(arguments), time.perf_counter()
    result = function(*copies)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else [result]
    return seconds, [x for x in (*results, *copies) if x is not None]


def time_steady_call(function: Callable[..., object], arguments: Sequence[object]) -> float:
    """Every call starts from the same values, and restoring them is part of each engine's time."""
    copies = copy.deepcopy(arguments)

    def call() -> None:
        for array, original in zip(copies, arguments, strict=True):
            if isinstance(array, np.ndarray):
                array[...] = original
        function(*copies)

    return measure_median_seconds(call)


def measure_engine(
    function: Callable[..., object], arguments: Sequence[object], expected: Sequence[object]
) -> tuple[float, float]:
    """Return the seconds per call and the compile seconds."""
    first, actual = time_first_call(function, arguments)
    for actual_value, expected_value in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_value, expected_value, rtol=1e-6, atol=1e-9)
    seconds = time_steady_call(function, arguments)
    return seconds, first - seconds


def format_row(name: str, small: bool) -> str:
    program = PROGRAMS[name]
    arguments = program.arguments(program.small if small else program.large)
    _, expected = time_first_call(program.function, arguments)
    numpy_seconds = time_steady_call(program.function, arguments)
    treadle_seconds, treadle_compile = measure_engine(
        treadle.jit(program.function), arguments, expected
    )
    try:
        numba_seconds, numba_compile = measure_engine(
            numba.njit(program.function), arguments, expected
        )
        numba_cells = (
            f"{numba_seconds * 1e3:.2f}",
            f"{numpy_seconds / numba_seconds:.1f}x",
            f"{numba_compile:.1f}",
        )
    except numba.NumbaError, AssertionError:  # It asserts that a mask has one dimension.
        numba_cells = "failed", "-", "-"
    times = f"{numpy_seconds * 1e3:.2f}", numba_cells[0], f"{treadle_seconds * 1e3:.2f}"
    return COLUMNS.format(
        name,
        *times,
        numba_cells[1],
        f"{numpy_seconds / treadle_seconds:.1f}x",
        numba_cells[2],
        f"{treadle_compile:.1f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    parser.add_argument("--small", action="store_true", help="use the sizes of the tests")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"no program is named {min(unknown)!r}")
    warnings.simplefilter("ignore", numba.NumbaWarning)
    for _, helper in inspect.getmembers(imperative_programs, inspect.isfunction):
        register_jitable(helper)
    print(f"{'':22}{'ms per call':>31}{'speedup over NumPy':>20}{'seconds to compile':>20}")
    print(COLUMNS.format("", "NumPy", *["Numba", "Treadle"] * 3))
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["TREADLE_CACHE_DIR"] = empty_cache
        for compiler in (treadle.jit, numba.njit):  # Neither is charged for starting up.
            compiler(lambda x: x + 1)(np.ones(3))
        for name in options.names or PROGRAMS:
            print(format_row(name, options.small), flush=True)


if __name__ == "__main__":
    main()
