"""Sixty matmuls and convolutions whose shapes are drawn at random, to catch gaps between cases."""

import math
from functools import partial

import numpy as np
from case import CodeCase, formula, layer

_MOST_MULTIPLY_ADDS = 2e9
_FEWEST_MULTIPLY_ADDS = 2e5


def _size(rng: np.random.Generator, low: int, high: int) -> int:
    """Log-uniform. Half of the sizes are round, as those of real models are."""
    size = round(math.exp(rng.uniform(math.log(low), math.log(high))))
    unit = 1 << max(size.bit_length() - 2, 0) if rng.random() < 0.5 else 1
    return round(size / unit) * unit


def _named(name: str, function: partial) -> partial:
    function.__name__ = name
    return function


def _product(transposed: bool, xp, a, b):
    return a @ (xp.swapaxes(b, -1, -2) if transposed else b)


def _module(kind: str, arguments: tuple[int, ...], options: dict[str, int], nn):
    return getattr(nn, kind)(*arguments, **options)


def _matmul(rng: np.random.Generator) -> tuple[CodeCase, int]:
    batch = _size(rng, 2, 64) if rng.random() < 0.3 else 1
    rows, depth, columns = (_size(rng, 4, 3000) for _ in range(3))
    transposed = rng.random() < 0.3
    stack = (batch,) * (batch > 1)
    right = (columns, depth) if transposed else (depth, columns)
    name = f"matmul_{batch}x{rows}x{depth}x{columns}{'_t' * transposed}"
    define = formula("sweep", (*stack, rows, depth), (*stack, *right))
    return define(_named(name, partial(_product, transposed))), batch * rows * depth * columns


def _linear(rng: np.random.Generator) -> tuple[CodeCase, int]:
    rows, depth, columns = _size(rng, 1, 2000), _size(rng, 16, 8000), _size(rng, 8, 8000)
    build = partial(_module, "Linear", (depth, columns), {})
    case = layer("sweep", (rows, depth))(_named(f"linear_{rows}x{depth}x{columns}", build))
    return case, rows * depth * columns


def _convolution(rng: np.random.Generator) -> tuple[CodeCase, int]:
    rank = int(rng.choice([1, 2, 2, 2, 2, 3]))
    side = _size(rng, *{1: (100, 8000), 2: (7, 224), 3: (6, 40)}[rank])
    inputs, outputs = _size(rng, 3, 512), _size(rng, 8, 512)
    window, stride = int(rng.choice([1, 3, 3, 3, 5, 7])), int(rng.choice([1, 1, 2]))
    form = str(rng.choice(["plain"] * 4 + ["depthwise", "grouped", "dilated", "transposed"]))
    groups, dilation = {"depthwise": outputs, "grouped": 4}.get(form, 1), 1 + (form == "dilated")
    inputs = outputs if form == "depthwise" else math.ceil(inputs / groups) * groups
    outputs = math.ceil(outputs / groups) * groups
    options = {"stride": stride, "padding": window // 2 * dilation, "dilation": dilation}
    kind = f"Conv{'Transpose' * (form == 'transposed')}{rank}d"
    build = partial(_module, kind, (inputs, outputs, window), {**options, "groups": groups})
    name = f"conv{rank}d_{form}_{inputs}x{side}x{outputs}_k{window}s{stride}"
    case = layer("sweep", (1, inputs, *[side] * rank))(_named(name, build))
    positions = (side if form == "transposed" else side // stride) ** rank
    return case, positions * window**rank * inputs * outputs // groups


def draw_cases(seed: int) -> list[CodeCase]:
    rng, cases = np.random.default_rng(seed), []
    for draw in [_matmul] * 15 + [_linear] * 15 + [_convolution] * 30:
        work = 0
        while not _FEWEST_MULTIPLY_ADDS <= work <= _MOST_MULTIPLY_ADDS:
            case, work = draw(rng)
        cases.append(case)
    return cases
