"""Times the graph passes, with their verification, on graphs of 2,000 and 20,000 ops.

    python benchmarks/graph_passes.py

It fails if ten times the ops take more than twelve times as long.
"""

import gc
import sys
import time

import numpy as np

from treadle.dialects import graph
from treadle.dialects.index import var
from treadle.dialects.types import FLOAT32, INT64, Spec
from treadle.options import Options
from treadle.pipeline import lower

SIZES = 2_000, 20_000
MAX_RATIO = 12
REPEATS = 3
WIDTH, HEADS = 64, 4
LENGTH = var("length")


def encoder_layer(b, x, random):
    def weights(*shape):
        return b.constant(random.normal(size=shape), FLOAT32)

    def linear(x):
        product = b.matmul(x, b.transpose(weights(WIDTH, WIDTH), [1, 0]))
        return b.apply("add", product, weights(WIDTH))

    def heads(axes):
        return b.transpose(b.reshape(linear(x), [LENGTH, HEADS, WIDTH // HEADS]), axes)

    def norm(x):
        return b.emit(
            graph.LayerNormOp, x, weights(WIDTH), weights(WIDTH), axes=(1,), epsilon="0.1"
        )

    scores = b.apply("div", b.matmul(heads([1, 0, 2]), heads([1, 2, 0])), 4)
    mixed = b.matmul(b.emit(graph.SoftmaxOp, scores, axes=(2,)), heads([1, 0, 2]))
    x = norm(b.apply("add", x, linear(b.reshape(b.transpose(mixed, [1, 0, 2]), [LENGTH, WIDTH]))))
    return norm(b.apply("add", x, linear(b.emit(graph.GeluOp, linear(x), approximate=False))))


def view_chain(b, x, random):
    """Cancels to nothing."""
    return b.apply("mul", b.transpose(b.apply("neg", x), [1, 0]), 1)


def index_chain(b, x, random):
    """Every op is narrowed to i32."""
    return b.apply("mod", b.apply("add", b.apply("mul", x, 31), 7), 1009)


GRAPHS = {encoder_layer: FLOAT32, view_chain: FLOAT32, index_chain: INT64}


def build(layer, size):
    b, random, ops = graph.ProgramBuilder(), np.random.default_rng(0), []
    b.insert = lambda op: (b.block.add_op(op), ops.append(op))
    x = b.input("x", Spec(GRAPHS[layer], (LENGTH, WIDTH)))
    while len(ops) < size:
        x = layer(b, x, random)
    return b.finish([("y", x)])


def time_graph_passes(layer, size):
    module = build(layer, size)
    gc.collect()
    start = time.process_time()
    lower(module, Options(), "graph")
    return time.process_time() - start


def main():
    max_ratio = 0
    for layer in GRAPHS:
        runs = [[time_graph_passes(layer, size) for size in SIZES] for _ in range(REPEATS)]
        small, large = np.min(runs, axis=0)
        max_ratio = max(max_ratio, large / small)
        print(f"{layer.__name__:14} {small:6.2f} s {large:6.2f} s {large / small:5.1f}x")
    return int(max_ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
