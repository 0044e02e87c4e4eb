"""Exit while daemon threads are in short calls, in an infinite loop, and waiting for a tool."""

import time
from itertools import count
from threading import Event, Thread

import numpy as np

import treadle
from treadle.runtime.workspace import Workspace

X = np.ones(200_000)
started = Event()


@treadle.jit
def count_up(x, limit):
    return treadle.while_loop(lambda y: y[0] != limit, lambda y: y + 1, x)


def call(limit):
    for _ in count():
        count_up(X, limit)


def wait_for_a_tool():
    with Workspace() as workspace:
        finish = workspace.start(["/bin/sh", "-c", "sleep 100; :", workspace.folder])
        started.set()
        finish()


assert count_up(X, 3.0)[-1] == 3
for limit in 3.0, 9.0, 0.5:
    Thread(target=call, args=[limit], daemon=True).start()
Thread(target=wait_for_a_tool, daemon=True).start()
started.wait()
time.sleep(0.2)
print("done")
