"""Random sequences of views, writes and reads agree with NumPy."""

import math
import random

import numpy as np
import pytest
from numpy_cases import assert_same, call_interpreted

from treadle import UnsupportedError, jit


def make_inputs():
    grid = np.arange(24).reshape(2, 3, 4)
    return grid.copy(), np.asfortranarray(grid[0] * 5), np.array([1, 0])


def make_random_subscript(rng, shape):
    def make_index(size):
        start, stop = sorted(rng.randint(0, size) for _ in range(2))
        step = rng.choice([1, 1, 2, -1, -2])
        choices = [":", f"::{step}", f"{start}:{stop + 1}", f"{start}:", "None, :"]
        return rng.choice(choices + [str(rng.randrange(-size, size))] * 2 if size else choices)

    return ", ".join([*map(make_index, shape[: rng.randint(0, len(shape))]), "..."])


def make_random_statement(rng, arrays):
    """Return a view or write statement over `arrays`, which NumPy may reject."""
    new, (name, other) = f"v{len(arrays)}", rng.choices(list(arrays), k=2)
    shape = arrays[name].shape
    part, size = f"{name}[{make_random_subscript(rng, shape)}]", math.prod(shape)
    source = f"{other}[{make_random_subscript(rng, arrays[other].shape)}]"
    rows = rng.choice([n for n in range(1, size + 1) if size % n == 0] or [1])
    views = [
        part, part, f"{name}.transpose({rng.sample(range(len(shape)), len(shape))})", f"{name}.T",
        f"{name}.reshape({rows}, -1)", f"{name}.reshape({rows}, -1, order='F')", f"{name}.ravel()",
        f"np.flip({name})[...]", f"{name}.diagonal()", f"{name}[i[0], ...]", f"{name}.squeeze()",
        f"np.asarray({name})", f"{name}.copy()", f"({name} + {other})[...]", f"{name}[..., i]",
        f"np.zeros({shape}, int)", f"np.arange({size}).reshape({shape})",
    ]  # fmt: skip
    writes = [
        f"{part} = {rng.randrange(99)}", f"{part} = {source}", f"{part} += {source}",
        f"{part} -= {other}.sum() % 7", f"{name} *= -1", f"np.add({source}, 1, out={part})",
        f"{name}[{name} % 3 == 0] += 1", f"{name}[i] = {source}", f"{name}[..., i[1]] += 2",
        f"{name} += 0; np.add.at({name}, i, 5)",  # `at` alone would write to a read-only view.
    ]  # fmt: skip
    return f"{new} = {rng.choice(views)}" if rng.random() < 0.5 else rng.choice(writes)


def make_random_function(seed, length):
    rng, lines = random.Random(seed), []
    scope = dict(zip("abi", make_inputs(), strict=True), np=np)
    while len(lines) < length:
        arrays = {name: x for name, x in scope.items() if name[0] in "abv"}
        line = make_random_statement(rng, arrays)
        try:
            exec(line, scope)
        except ValueError, IndexError:
            continue
        lines.append(line)
    returned = ", ".join(name for name in scope if name[0] == "v")
    source = "\n    ".join(["def function(a, b, i):", *lines, f"return [{returned}]"])
    exec(source, scope := {"np": np})
    return scope["function"], source


def compare_with_numpy(run, seed, length):
    """Return False if tracing rejects the program; only a reshape of unknown layout may do so."""
    (function, source), actual_args, expected_args = (
        make_random_function(seed, length),
        make_inputs(),
        make_inputs(),
    )
    try:
        actual = run(function, *actual_args)
    except UnsupportedError as error:
        assert "order in memory" in str(error), source
        return False
    assert_same((actual, actual_args), (function(*expected_args), expected_args), source)
    return True


def test_random_view_sequences_match_numpy_in_interpreter():
    assert sum(compare_with_numpy(call_interpreted, seed, 20) for seed in range(600)) > 500


@pytest.mark.parametrize("seed", range(3))
def test_random_view_sequences_match_numpy_when_compiled(seed):
    assert compare_with_numpy(lambda function, *args: jit(function)(*args), seed, 20)
