"""Python loops are rerolled, and `cond`, `while_loop` and `fori_loop` are native."""

import copy
import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy_cases import assert_same, call_interpreted

from treadle import DTypeError, ShapeError, UnsupportedError, cond, fori_loop, jit, while_loop
from treadle.frontends.numpy import replay, tape
from treadle.frontends.numpy.faults import TracingError
from treadle.frontends.numpy.program import trace_function

PROGRAMS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/imperative_programs.py"))[
    "PROGRAMS"
]
X = np.linspace(0.1, 1, 200)


def trace_op_names(function, *args):
    return [op.name for op in trace_function(function, args, {}).module.walk()]


def assert_matches_numpy(run, function, *args):
    actual_args, expected_args = copy.deepcopy(args), copy.deepcopy(args)
    assert_same(
        (run(function, *actual_args), actual_args),
        (function(*expected_args), expected_args),
        ulps=1000,
    )


def run_jitted(function, *args):
    return jit(function)(*args)


@pytest.mark.parametrize("name", PROGRAMS)
def test_benchmark_program_matches_numpy(name):
    program = PROGRAMS[name]
    assert_matches_numpy(run_jitted, program.function, *program.arguments(program.small))


@pytest.mark.parametrize("steps", [40, 41])
def test_large_stencil_is_double_buffered(steps):
    jacobi, grid = PROGRAMS["jacobi"].function, np.random.default_rng(0).random((70, 71))
    assert_matches_numpy(run_jitted, jacobi, grid, steps)
    (loop,) = [
        x for x in trace_function(jacobi, (grid, steps), {}).module.walk() if x.name == "graph.for"
    ]
    assert len(loop.results) == 2


def record_history(x, n):
    previous, current, samples = x, x * 2, []
    for t in range(n):
        previous, current = current, (current + previous) * 0.5 + t
        samples.append(current[:3] * 2)
    return np.stack(samples, 1), samples[5], previous


def sample_periodically(x, n):
    frames = []
    for t in range(n):
        x[1:] += 0.01 * x[:-1]
        if t % 5 == 4:
            frames.append(x.sum())
    return np.array(frames)


def integrate_time(x, n, dt=0.5):
    t = x[0] * 0
    while n:
        x, t, n = x * np.cos(t) + 1, t + dt, n - 1
    return x


def update_triangular(x, n):
    for i in range(n // 4):
        for j in range(i + 1):
            x[i] += x[j : i + 1].mean() / 99
    return x


def update_piecewise(x, n):
    for t in range(n):
        x[min(t, n // 2)] += x[n - t] * (1 if t < n // 4 else 2)
    return x


def branch_in_loop(x, n):
    for t in range(n):
        x = cond(x[t] > 0.5, lambda x: x * 0.9, lambda x: x + 0.1, x)
    return x


@pytest.mark.parametrize(
    "function",
    [
        record_history,
        sample_periodically,
        integrate_time,
        update_triangular,
        update_piecewise,
        branch_in_loop,
    ],
)
def test_op_count_does_not_grow_with_trip_count(function):
    assert_matches_numpy(call_interpreted, function, X, 80)
    assert len(trace_op_names(function, X, 160)) <= len(trace_op_names(function, X, 80)) < 200


STATEMENTS = [
    "a[t] += b[t + 1]", "a[t : t + 3] = b[:3] - s", "b[:t] -= a[1 : t + 1]", "a, b = b, a",
    "s = s + a[t:].sum() % 5", "b[2 * t] = t", "a = a[::-1] % 11 + t * t", "kept.append(s)",
    "kept.append(a[t])", "old = a.copy()", "b = (old + b) % 13", "s = b[39 - t]", "a[a > 9] -= t",
    "if t % 3 == 0: a[1:] += 1", "if t == 7: old = b * 2", "if t > 9: s = s - 1",
    "for k in range(t): b[k] += a[t - k] % 3", "for k in range(4): a[k + t] -= s + k",
    "for k in range(t, 18): kept.append(b[k])", "b[a[t] % 40] += 1", "a = np.roll(a, t)",
]  # fmt: skip


def make_random_loop(seed):
    body = random.Random(seed).choices(STATEMENTS, k=5)
    lines = ["s, old, kept = a[0], b + 1, [b[0]]", "for t in range(18):"]
    lines += [*(f"    {line}" for line in body), "return a, b, s, old, np.array(kept)"]
    exec("\n    ".join(["def function(a, b):", *lines]), scope := {"np": np})
    return scope["function"], np.arange(40) % 7, np.arange(40) % 5


def test_random_loops_match_numpy():
    for seed in range(30):
        assert_matches_numpy(call_interpreted, *make_random_loop(seed))
    assert sum("graph.for" in trace_op_names(*make_random_loop(seed)) for seed in range(10)) > 5


def test_irregular_offsets_stay_unrolled():
    def function(x):
        for t in range(60):
            x[t * t % 97] += x[t]

    assert_matches_numpy(call_interpreted, function, X)
    assert "graph.for" not in trace_op_names(function, X)


def test_op_limit_errors_name_source_line(monkeypatch):
    def function(x):
        for t in range(10**9 if len(x) > 99 else 50):
            x = x + x[t * t % 97]
        return x

    line = function.__code__.co_firstlineno
    monkeypatch.setattr(tape, "MAX_TRACED_OPS", 500)
    monkeypatch.setattr(replay, "MAX_COMPILED_OPS", 99)
    with pytest.raises(UnsupportedError, match=rf"test_loops.py:{line + 1}:.* 500 .*fori_loop"):
        trace_op_names(function, X)
    with pytest.raises(UnsupportedError, match=rf"test_loops.py:{line + 2}:.* 99 "):
        trace_op_names(function, X[:99])


def run_explicit_control_flow(x, n):
    def newton(state):
        root, count = state
        return (root + x / root) / 2, count + 1

    def smooth(i, state):
        state["y"][i] = (state["y"][i - 1] + x[i] * i) / 2
        state["total"] += state["y"][i] * 1j
        return state

    def halve(y):
        y /= 2
        return y

    root, count = while_loop(lambda s: abs(s[0] ** 2 - x).max() > 1e-4, newton, (x, 0))
    filtered = fori_loop(1, n, smooth, {"y": np.zeros(len(x), x.dtype), "total": 0})
    chosen = [cond(x.sum() > limit, halve, np.negative, x) for limit in (0, 999)]
    nested = fori_loop(0, 3, lambda i, s: fori_loop(0, i, lambda j, s: s + x[i + j], s), 0.0)
    prefixes = fori_loop(1, 5, lambda i, s: s + x[:i].sum(), 0.0)
    return root, count, filtered, chosen, nested, prefixes


def test_explicit_control_flow_matches_eager_execution():
    assert_matches_numpy(run_jitted, run_explicit_control_flow, X.astype(np.float32), np.int64(9))
    names = trace_op_names(run_explicit_control_flow, X, np.int64(9))
    assert (names.count("graph.while"), names.count("graph.if")) == (4, 2)


def leak_through_list(x):
    kept = []
    cond(x[0] > 0, lambda: kept.append(x + 1), lambda: None)
    return kept[0]


def leak_through_new_attribute(x):
    box = SimpleNamespace()
    cond(x[0] > 0, lambda: setattr(box, "kept", x + 1), lambda: None)
    return box.kept


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: while_loop(np.any, lambda y: y[1:], x), ShapeError, r"\[200\] and also"),
        (lambda x: cond(x[0] > 0, np.sin, np.isnan, x), DTypeError, "float64.* and also bool"),
        (lambda x: cond(x > 0, np.sin, np.cos, x), ShapeError, "one bool"),
        (lambda x: cond(x[0] > 0, lambda: (x,), lambda: x), ShapeError, "the state is"),
        (lambda x: cond(x[0] > 0, lambda: x.fill(0), lambda: None), TracingError, "from outside"),
        (lambda x: fori_loop(0, x[0], lambda i, y: y, x), DTypeError, "integers"),
        (leak_through_list, UnsupportedError, "changes 'kept'"),
        (leak_through_new_attribute, TracingError, "outlived the body"),
    ],
)
def test_invalid_control_flow_is_rejected(function, error, message):
    with pytest.raises(error, match=message):
        trace_op_names(function, X)
