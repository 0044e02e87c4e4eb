import itertools
import random

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from treadle.dialects.index import evaluate, minimum, var
from treadle.dialects.loop import LaunchOp, LoopBuilder
from treadle.dialects.types import Spec, make_tensor_type, spec_of
from treadle.passes.plan_memory import PlanMemoryPass, compute_arena_bytes

M, N = var("M"), var("N")


def plan_launches(steps):
    """Plan one launch per step, given as (sizes of its results, indices of its operands)."""
    block, tensors = Block(), []
    for sizes, reads in steps:
        types = [make_tensor_type(Spec(np.dtype("int8"), (size,))) for size in sizes]
        tensors += (
            LoopBuilder(block)
            .emit(LaunchOp, [tensors[n] for n in reads], types, kernel="k")
            .results
        )
    block.add_op(ReturnOp(tensors[-1]))
    entry = FuncOp("main", ([], [tensors[-1].type]), Region(block))
    PlanMemoryPass().apply(Context(), ModuleOp([entry]))
    return entry, tensors, [x.owner.offsets.data[x.index] for x in tensors]


@pytest.mark.parametrize("seed", range(20))
def test_live_buffers_never_overlap(seed):
    rng, steps, live_starts, live_ends = random.Random(seed), [], [], []
    sizes = [0, 1, 100, 4096, 20000, 65536, 65600]
    if seed % 2:
        sizes += [N, N * 64, N * 256, M * N * 4, (N - 2) * 128, N * 64 + 64, minimum(M, N), N // 3]
    for time in range(60):
        reads = rng.sample(
            range(len(live_starts))[-rng.choice([3, 3, 40]) :], min(len(live_starts), 2)
        )
        steps.append((rng.choices(sizes, k=rng.choice([1, 1, 2])), reads))
        live_starts += [time] * len(steps[-1][0])
        live_ends += [time] * len(steps[-1][0])
        for n in reads:
            live_ends[n] = time
    entry, tensors, offsets = plan_launches(steps)
    assert offsets.pop() == -1
    for m, n in [(0, 0), (1, 1), (1000, 3), (2, 4097)]:
        values = {"M": m, "N": n}
        starts = [evaluate(offset, values) for offset in offsets]
        lengths = [max(evaluate(spec_of(x).size, values), 0) for x in tensors[:-1]]
        ends = np.add(starts, lengths)
        assert all(start >= 0 and start % 64 == 0 for start in starts)
        assert max(ends) <= evaluate(compute_arena_bytes(entry), values)
        for a, b in itertools.combinations(range(len(offsets)), 2):
            if live_starts[b] <= live_ends[a]:
                assert min(ends[a], ends[b]) <= max(starts[a], starts[b])


@pytest.mark.parametrize("size", [1 << 20, N * 1024])
def test_long_chain_alternates_between_two_staggered_buffers(size):
    entry, _, offsets = plan_launches([([size], [n - 1] if n else []) for n in range(3000)])
    first, second = (evaluate(offset, {"N": 1024}) for offset in set(offsets[:-1]))
    assert 256 <= (first - second) % 4096 <= 4096 - 256
    assert evaluate(compute_arena_bytes(entry), {"N": 1024}) <= 2 * ((1 << 20) + 4096)


def test_most_recently_freed_memory_is_reused_first():
    steps = [([64], []), ([64], [0]), ([64], [0]), ([], [1]), ([64], [2]), ([64], [3])]
    _, _, offsets = plan_launches(steps)
    assert offsets[:4] == [0, 64, 128, 64]
