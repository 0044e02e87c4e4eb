"""Seeded programs of nested loops, branches, slice updates and run-time sizes, over integers."""

import random

import numpy as np

from random_programs.draft import RandomProgram
from treadle.dialects import graph
from treadle.dialects.index import maximum, var
from treadle.dialects.types import INT32, Spec


class _LoopGenerator:
    """All tensors in a pool have one square type, so that any may reuse another's buffer."""

    def __init__(self, seed, side):
        self.rng, self.side, self.b = random.Random(seed), side, graph.ProgramBuilder()
        self.short = min(side, 5) if isinstance(side, int) else side

    def pick(self, pool):
        return self.rng.choice(pool[-self.rng.choice([1, 1, 2, 3, 99]) :])

    def body(self, pool, counters, depth, results):
        pool = list(pool)
        kinds = [
            self.elementwise,
            self.mix_elements,
            self.update,
            self.update,
            self.update_row,
            self.scatter,
        ]
        for _ in range(self.rng.randint(1, 4) + (not depth)):
            if depth < 2 and self.rng.random() < 0.35:
                nest = self.rng.choice(
                    [self.build_for_loop, self.build_for_loop, self.build_while_loop, self.branch]
                )
                pool += nest(pool, counters, depth + 1)
            else:
                pool.append(self.rng.choice(kinds)(pool, counters))
        if self.rng.random() < 0.3:
            return [self.pick(pool) for _ in range(results)]
        return self.rng.sample((pool * results)[-results - self.rng.randint(0, 1) :], results)

    def create_scalar(self, pool, modulus):
        return self.b.apply("mod", self.b.reduce("add", self.pick(pool), [0, 1]), modulus)

    def elementwise(self, pool, counters):
        tripled = self.b.apply("mul", self.pick(pool), 3)
        return self.b.apply(self.rng.choice(["add", "xor"]), tripled, self.pick(pool))

    def mix_elements(self, pool, counters):
        b, x, y = self.b, self.pick(pool), self.pick(pool)
        match self.rng.randrange(3):
            case 0:
                return b.apply("sub", b.transpose(x, [1, 0]), y)
            case 1:
                return b.apply("sub", x, b.reduce("add", y, [self.rng.randrange(2)], keepdims=True))
        return b.apply("add", b.matmul(x, y), self.pick(pool))

    def update(self, pool, counters):
        b, x = self.b, self.pick(pool)
        cuts = self.rng.choices([0, 2, 2, 17], k=2)
        shape = [maximum(self.side - cut, 0) if cut else self.side for cut in cuts]
        step = self.rng.choice([1, 1, 1, -1]) if isinstance(self.side, int) else 1

        def choose_region(step=1):
            starts = [0 if n == self.side else self.rng.randint(0, 2) for n in shape]
            return {
                axis: (start if step > 0 else start + n - 1, n, step)
                for axis, (start, n) in enumerate(zip(starts, shape, strict=True))
            }

        region = choose_region(step)
        first = (
            b.slice(x, self.rng.choice([region, choose_region()])) if self.rng.random() < 0.5 else 5
        )
        return b.update_slice(
            x, region, b.apply("add", first, b.slice(self.pick(pool), choose_region()))
        )

    def choose_index(self, pool, counters):
        if counters and self.rng.random() < 0.8:
            return self.rng.choice(counters)
        return self.b.bind_index(self.b.apply("sub", self.create_scalar(pool, 5), 2), self.side)

    def update_row(self, pool, counters):
        b, x = self.b, self.pick(pool)
        i, j, k = (self.choose_index(pool, counters) for _ in range(3))
        source = b.slice(self.pick(pool), {0: (j, 1, 1), 1: (0, k, 1)})
        total = b.reduce("add", b.slice(x, {0: (i, 1, 1), 1: (0, j, 1)}), [0, 1])
        return b.update_slice(x, {0: (i, 1, 1), 1: (0, k, 1)}, b.apply("add", source, total))

    def scatter(self, pool, counters):
        b = self.b
        rows = b.apply("mod", b.reduce("add", self.pick(pool), [1]), 3)
        return b.emit(
            graph.ScatterOp, self.pick(pool), self.pick(pool), rows, combine="add", axis=0
        )

    def choose_initial_values(self, pool):
        return [self.pick(pool) for _ in range(self.rng.randint(1, 3))]

    def build_for_loop(self, pool, counters, depth):
        choices = [self.b.bind_size(self.create_scalar(pool, 4)), 0, 1, 2, 3, self.short, *counters]
        extent = self.rng.choice(choices)
        is_valid_index = extent == self.short

        def body(counter, carried):
            inner = [*counters, counter] if is_valid_index else counters
            return self.body([*pool, *carried], inner, depth, len(carried))

        return self.b.for_loop(extent, self.choose_initial_values(pool), body)

    def build_while_loop(self, pool, counters, depth):
        b, count = self.b, self.create_scalar(pool, 4)

        def body(carried):
            remaining = b.apply("sub", carried[0], 1)
            tensors = self.body([*pool, *carried[1:]], counters, depth, len(carried) - 1)
            return [b.apply("gt", remaining, 0), remaining, *tensors]

        return b.while_loop(
            b.apply("gt", count, 0), [count, *self.choose_initial_values(pool)], body
        )[1:]

    def branch(self, pool, counters, depth):
        results = self.rng.randint(1, 2)
        condition = self.b.apply("gt", self.create_scalar(pool, 7), 2)

        def body():
            return self.body(pool, counters, depth, results)

        return self.b.branch(condition, body, body)


def generate_loop_program(seed, side=19):
    """Return a random loop program. Some have a symbolic `side`, and some overwrite inputs."""
    generator = _LoopGenerator(seed, var("N") if seed % 4 == 3 else side)
    pool = [generator.b.input(name, Spec(INT32, (generator.side,) * 2)) for name in "xy"]
    outputs = list(zip("abc", generator.body(pool, [], 0, 3), strict=True))
    overwrites = generator.rng.choice([{}, {}, {0: 0}, {0: 1, 2: 0}])
    inputs = np.random.default_rng(seed).integers(-99, 99, (2, side, side), np.int32)
    return RandomProgram(generator.b.finish(outputs, overwrites=overwrites), [list(inputs)])
