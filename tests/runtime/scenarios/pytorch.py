"""Eight threads share a compiled function, and then a child calls it without OpenMP's threads."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

torch.set_num_threads(2)
compiled = torch.compile(lambda x: x * x + 1, backend="treadle")


def check_results(seed):
    x = np.full((600, 500), seed, np.float32)
    results = [compiled(torch.from_numpy(x + step)) for step in range(10)]
    return all((y.numpy() == (seed + step) ** 2 + 1).all() for step, y in enumerate(results))


with ThreadPoolExecutor(8) as pool:
    assert all(pool.map(check_results, range(8)))
assert check_results(8)
if not (child := os.fork()):
    os._exit(not check_results(9))
assert os.waitpid(child, 0)[1] == 0
