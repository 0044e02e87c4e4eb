"""Kernels follow PyTorch's thread settings. Run with OMP_PROC_BIND=true."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np

import treadle
from treadle.runtime.threads import get_usable_cpus

process_cpus = os.sched_getaffinity(0)
sine = treadle.jit(lambda x: np.sin(x))
sine(np.ones(4))  # Too small to start a worker.
torch = import_module("torch")  # libgomp binds this thread to one CPU as it loads.


class Underflow(torch.nn.Module):
    def forward(self, x):
        return x.sin() * 1e-40


def list_threads():
    return {path.name for path in Path("/proc/self/task").iterdir()}


def count_nonzero_bits(tensor):
    return np.count_nonzero(tensor.numpy().view(np.int32))


def check_pool_workers_use_all_cpus():
    assert len(os.sched_getaffinity(0)) == 1
    assert get_usable_cpus() == process_cpus
    threads_before = list_threads()
    sine(x.numpy())
    workers = list_threads() - threads_before
    assert workers or len(process_cpus) == 1
    assert all(os.sched_getaffinity(int(worker)) == process_cpus for worker in workers)


def check_call_starts_no_thread():
    threads_before = list_threads()
    program(x)
    assert list_threads() <= threads_before


def check_float_mode_is_applied_and_restored():
    subnormal_count = count_nonzero_bits(program(x))
    torch.set_flush_denormal(True)
    assert all(count_nonzero_bits(program(x)) == 0 for _ in range(5))
    torch.set_flush_denormal(False)
    assert count_nonzero_bits(Underflow()(x)) == subnormal_count == len(x)


x = torch.ones(1 << 20)
program = treadle.compile(torch.export.export(Underflow(), (x,)))
check_pool_workers_use_all_cpus()
torch.set_num_threads(2)
check_float_mode_is_applied_and_restored()
torch.set_num_threads(1)
ThreadPoolExecutor(1).submit(check_call_starts_no_thread).result()
