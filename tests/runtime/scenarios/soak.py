"""Fail if memory, mappings or descriptors grow over many calls and released programs.

    python tests/runtime/scenarios/soak.py CALLS COMPILES LOADS

The full run is 100000 1000 1000.
"""

import gc
import os
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import onnx.parser

import treadle

MAX_GROWTH = {"kilobytes": 4096, "objects": 500, "mappings": 8, "descriptors": 0, "threads": 0}
MODEL = """<ir_version: 10, opset_import: ["": 21]> g (float[n] x, int64[m] i) => (float[m] y)
    <float c = {%d}> { scaled = Mul(x, c) y = Gather(scaled, i) }"""
X = np.arange(50_000, dtype=np.float32)
IDS, INVALID_IDS = np.arange(20_000), np.array([len(X)])
NUMBERS = count(2)


def measure_usage():
    gc.collect()
    return {
        "kilobytes": int(Path("/proc/self/statm").read_text().split()[1]) * 4,
        "objects": len(gc.get_objects()),
        "mappings": Path("/proc/self/maps").read_text().count("\n"),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
        "threads": len(list(Path("/proc/self/task").iterdir())),
    }


def is_leak_free(step, iteration_count):
    for _ in range(iteration_count // 10 + 2):
        step()
    before = measure_usage()
    for _ in range(iteration_count):
        step()
    growth = {name: now - before[name] for name, now in measure_usage().items()}
    print(step.__name__, iteration_count, growth, flush=True)
    return all(growth[name] <= MAX_GROWTH[name] for name in MAX_GROWTH)


def main(directory, calls, compiles, loads):
    os.environ["TREADLE_CACHE_DIR"] = str(directory)
    program = treadle.compile(model := onnx.parser.parse_model(MODEL % 1), threads=2)
    session = treadle.InferenceSession(model.SerializeToString())
    jitted = treadle.jit(lambda x, a: (x * a, x.sum()))
    program.save(directory / "saved.treadle")

    def call():
        program(X, IDS)
        session.run(None, {"x": X[:9:2], "i": [1]})
        jitted(X[:2000], 2.0)
        with suppress(IndexError):
            program(X[:9], i=INVALID_IDS)

    def compile_and_drop():
        if (n := next(NUMBERS)) % 2:
            assert treadle.jit(lambda x: x * n)(X)[1] == n
        else:
            assert treadle.compile(onnx.parser.parse_model(MODEL % n))(X, IDS)[1] == n

    def load_and_drop():
        assert treadle.load(directory / "saved.treadle")(X, IDS)[1] == 1

    steps = (call, calls), (compile_and_drop, compiles), (load_and_drop, loads)
    return [is_leak_free(*step) for step in steps].count(False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), *map(int, sys.argv[1:])))
