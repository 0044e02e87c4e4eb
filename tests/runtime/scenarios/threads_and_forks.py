"""From an empty cache and a cold start, eight threads compile and call; the main thread forks."""

import gc
import os
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, Event

import numpy as np
import onnx.parser

import treadle

MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    g (float[n, m] x, int64[1] axes) => (float[a, b] y) { s = Mul(x, x) y = ReduceSum(s, axes) }""")
X = np.random.default_rng(0).integers(-9, 9, (400, 300)).astype(np.float32)
AXES = np.array([1])
PARENT = os.getpid()
tracing, forked, start = Event(), Event(), Barrier(8)
program, session = treadle.compile(MODEL), treadle.InferenceSession(MODEL.SerializeToString())


def pause_in_parent():
    if os.getpid() == PARENT:
        tracing.set()
        forked.wait()


class Pause:
    __call__ = staticmethod(pause_in_parent)
    __slots__ = ()


@treadle.jit
def squares(x, pause):
    pause()
    return (x * x).sum(1, keepdims=True)


PAUSE = Pause()
CALLS = (
    lambda x: squares(x, PAUSE),
    lambda x: program(x, AXES),
    lambda x: session.run(None, {"x": x, "axes": AXES})[0],
)


def check_results(seed, rounds):
    x = X + seed
    expected = (x * x).sum(1, keepdims=True)
    for step in range(rounds):
        np.testing.assert_array_equal(CALLS[(seed + step) % 3](x), expected)


def run_caller(seed):
    start.wait()
    check_results(seed, 300)


def fork_child(rounds):
    """The child blocks until EOF on its pipe, so the parent cannot depend on its exit."""
    if child := os.fork():
        return child
    try:
        os.close(write_fd)
        assert gc.isenabled()
        check_results(0, rounds)
        os.read(read_fd, 1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def count_workers():
    names = [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]
    return names.count("treadle\n")


read_fd, write_fd = os.pipe()
with ThreadPoolExecutor(8) as pool:
    jobs = [pool.submit(run_caller, seed) for seed in range(8)]
    tracing.wait()
    children = [fork_child(3)]
    forked.set()
    while gc.isenabled() and not all(job.done() for job in jobs):  # Until a compile is running.
        time.sleep(0.001)
    children.append(fork_child(3))
    while len(children) < int(sys.argv[1]) and not all(job.done() for job in jobs):
        children.append(fork_child(3))
        time.sleep(0.3)
    for job in jobs:
        job.result()
children.append(fork_child(3))
os.close(write_fd)
assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
assert gc.isenabled() and count_workers() <= 1
assert len(list(Path(os.environ["TREADLE_CACHE_DIR"], "runtime").iterdir())) == 1
print("done")
