"""Time and memory of a whole compile, on graphs of 2,000 and 20,000 ops.

    python benchmarks/compile_scaling.py

The smaller is as large as the largest benchmark model. Each compile has a process of its own.
"""

import multiprocessing
import resource
import time

from graph_passes import GRAPHS, SIZES, build

from treadle.options import Options
from treadle.pipeline import compile_module


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_compile(layer, size):
    compile_module(build(layer, 1), Options())  # Imports the passes.
    module, before = build(layer, size), get_peak_megabytes()
    start = time.perf_counter()
    compile_module(module, Options())
    return time.perf_counter() - start, get_peak_megabytes() - before


def main():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for layer in GRAPHS:
            small, large = (pool.apply(measure_compile, (layer, size)) for size in SIZES)
            seconds = f"{small[0]:6.1f} s {large[0]:6.1f} s {large[0] / small[0]:5.1f}x"
            print(
                f"{layer.__name__:14} {seconds} {small[1]:6.0f} MB {large[1]:6.0f} MB", flush=True
            )


if __name__ == "__main__":
    main()
