"""Times calls while another process takes one of two cores, warm starts, and rejected calls.

    python benchmarks/runtime_limits.py [MODEL.onnx]

It fails if a call takes over 2.2 times as long as on two free cores, or if ONNX Runtime is faster
at opening the model (against `treadle.load` and a cached `InferenceSession`) or at rejecting
an input that is too long.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnx_files
import onnxruntime
import torch

import treadle

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
MAX_SLOWDOWN = 2.2
ROUNDS = 3
ROUND_SECONDS = 0.7

OPEN = """
import sys, time
from {} as open_model
start = time.perf_counter()
model = open_model(sys.argv[1])
print(time.perf_counter() - start)
"""


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layers(x, w):
    """Many short kernels, each of which waits for the one before."""
    for _ in range(20):
        x = np.tanh(x @ w)
    return x


def generate_calls():
    def normal(*shape):
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    jit = treadle.jit(threads=2)
    yield "softmax 64x1000", partial(jit(softmax), normal(64, 1000))
    yield "softmax 4096x1000", partial(jit(softmax), normal(4096, 1000))
    yield "matmul 1024", partial(jit(lambda x: x @ x), normal(1024, 1024))
    yield "20 layers 128x256", partial(jit(layers), normal(128, 256), normal(256, 256) / 16)
    compiled = torch.compile(lambda x: x.softmax(-1), backend="treadle")
    yield "torch softmax", partial(compiled, torch.from_numpy(normal(1024, 1000)))


@contextmanager
def occupy_core(core):
    spin = f"import os\nos.sched_setaffinity(0, [{core}])\nprint(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def measure_mean_seconds(call):
    """Use the mean: a median would hide the few calls that wait for a preempted thread."""
    call()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
        call()
        count += 1
    return elapsed / count


def check_contention_slowdown(name, call, cores):
    free, busy = [], []
    for number in range(ROUNDS):
        free.append(measure_mean_seconds(call))
        with occupy_core(cores[number % 2]):
            busy.append(measure_mean_seconds(call))
    free, busy = statistics.median(free), statistics.median(busy)
    print(f"{name:18} free {free * 1e3:8.3f} ms, busy {busy * 1e3:8.3f} ms: {busy / free:.2f}x")
    return busy <= MAX_SLOWDOWN * free


def time_open(opener, path):
    """Return the seconds to open `path` in a new process, excluding imports."""
    return float(subprocess.check_output([sys.executable, "-c", OPEN.format(opener), path]))


def check_load_time(model, directory):
    treadle.compile(model).save(saved := directory / "model.treadle")
    os.environ["TREADLE_CACHE_DIR"] = str(cache := directory / "cache")
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(cache, ignore_errors=True)
        load_times = [time_open("treadle import load", saved) for _ in ("first", "later")]
        rounds.append([*load_times, time_open("onnxruntime import InferenceSession", model)])
    first, later, baseline = np.median(rounds, axis=0) * 1e3
    print(f"load: first {first:.1f} ms, later {later:.1f} ms; ONNX Runtime {baseline:.1f} ms")
    return max(first, later) <= baseline


def check_warm_session(model):
    openers = "treadle import InferenceSession", "onnxruntime import InferenceSession"
    time_open(openers[0], model)  # Fills the cache.
    rounds = [[time_open(opener, model) for opener in openers] for _ in range(ROUNDS)]
    milliseconds, baseline = np.median(rounds, axis=0) * 1e3
    print(f"warm session: {milliseconds:.1f} ms; ONNX Runtime {baseline:.1f} ms")
    return milliseconds <= baseline


def time_rejections(session):
    """Return the mean seconds to reject a sequence longer than MiniLM's 512 positions."""
    lengths, start = range(513, 533), time.perf_counter()
    for length in lengths:
        ids = np.ones((1, length), np.int64)
        with suppress(treadle.ShapeError, onnxruntime.capi.onnxruntime_pybind11_state.Fail):
            session.run(None, {port.name: ids for port in session.get_inputs()})
            raise AssertionError(f"a sequence of length {length} was accepted")
    return (time.perf_counter() - start) / len(lengths)


def check_rejections(model):
    onnxruntime.set_default_logger_severity(4)
    sessions = treadle.InferenceSession(model), onnxruntime.InferenceSession(model)
    milliseconds, baseline = (time_rejections(session) * 1e3 for session in sessions)
    print(f"rejected call: {milliseconds:.2f} ms; ONNX Runtime {baseline:.2f} ms")
    return milliseconds <= baseline


def main(source=MINILM):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        return "this needs two cores"
    os.sched_setaffinity(0, cores)
    passed = [check_contention_slowdown(name, call, cores) for name, call in generate_calls()]
    passed.append(check_warm_session(model := onnx_files.fetch(source)))
    if source == MINILM:
        passed.append(check_rejections(model))
    with tempfile.TemporaryDirectory() as directory:
        passed.append(check_load_time(model, Path(directory)))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
