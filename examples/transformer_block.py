"""Compile a transformer block that is plain NumPy, check it against NumPy, and time both."""

import time
import timeit

import numpy as np

import treadle

LENGTH, WIDTH, HEADS = 128, 256, 4


def layer_norm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def attention(x, to_qkv, to_output):
    q, k, v = (x @ to_qkv).reshape(LENGTH, 3, HEADS, -1).transpose(1, 2, 0, 3)
    scores = q @ k.transpose(0, 2, 1) * (WIDTH // HEADS) ** -0.5
    return (softmax(scores) @ v).transpose(1, 0, 2).reshape(LENGTH, WIDTH) @ to_output


def block(x, to_qkv, to_output, expand, contract):
    x = x + attention(layer_norm(x), to_qkv, to_output)
    return x + gelu(layer_norm(x) @ expand) @ contract


def milliseconds(function, arguments):
    """The median over half a second of calls."""
    times, deadline = [], time.perf_counter() + 0.5
    while time.perf_counter() < deadline:
        times.append(timeit.timeit(lambda: function(*arguments), number=1))
    return 1000 * np.median(times)


def main():
    random = np.random.default_rng(0)
    shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
    weights = [random.standard_normal(shape, np.float32) * shape[0] ** -0.5 for shape in shapes]
    arguments = random.standard_normal((LENGTH, WIDTH), np.float32), *weights

    fast = treadle.jit(block)
    start = time.perf_counter()
    result = fast(*arguments)
    first_call = time.perf_counter() - start
    # Before NumPy runs: its BLAS threads spin for a while after each call, and would compete.
    ours = milliseconds(fast, arguments)

    expected = block(*arguments)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
    theirs = milliseconds(block, arguments)

    print(f"A transformer block: {LENGTH} tokens, width {WIDTH}, {HEADS} heads, float32")
    print(f"First call, with the compile  {first_call:8.2f} s")
    print(f"Largest difference from NumPy {np.abs(result - expected).max():8.1e}")
    print(f"NumPy                         {theirs:8.2f} ms")
    print(f"Treadle                       {ours:8.2f} ms ({theirs / ours:.1f}x)")


if __name__ == "__main__":
    main()
