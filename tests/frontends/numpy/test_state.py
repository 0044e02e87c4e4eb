"""Stateful functions match NumPy at each call, with a bounded number of traces."""

import collections
import configparser
import contextvars
import copy
import itertools
import logging
import math
import mmap
import multiprocessing
import queue
import time
import types
import weakref

import numpy as np
import pytest
from numpy_cases import CASES, INPUTS, assert_same, call_eagerly
from scipy import interpolate, sparse, special

from treadle import UnsupportedError, cond, fori_loop, jit
from treadle.frontends.numpy.faults import TracingError
from treadle.jitted import dispatcher

X = np.arange(4.0)
RATE = 0.5
pytestmark = pytest.mark.usefixtures("builds")


@pytest.fixture
def traces(monkeypatch):
    calls, trace = [], dispatcher.trace_function
    monkeypatch.setattr(dispatcher, "trace_function", lambda *args: calls.append(1) or trace(*args))
    return calls


class Simulation:
    def __init__(self, size):
        self.u, self.m = np.linspace(0, 1, size) ** 2, np.zeros(size)
        self.dt, self.t, self.steps, self.clock = 0.1, 0.0, 0, np.float32(0)
        self.last = self.dt

    def diffuse(self, dt):
        curve = np.zeros_like(self.u)
        curve[1:-1] = self.u[2:] - 2 * self.u[1:-1] + self.u[:-2]
        self.u += self.dt * curve / (1 + self.u.max() + self.u[0])
        self.t += self.dt
        self.steps += 1

    def adam(self, dt):
        self.steps += 1
        self.m[...] = 0.9 * self.m + 0.1 * np.sin(self.u)
        self.u -= dt * self.m / (1 - 0.9**self.steps)

    def drive(self, dt):
        self.t += dt
        self.clock += dt
        self.last, self.done = dt, True
        return self.u * math.sin(self.t) * (2 if self.t > 0.5 else 3) + self.clock

    def alternate(self, dt):
        self.steps += 1
        return self.u * (dt if self.steps % 2 else -dt)

    def grow(self, dt):
        self.steps += 1
        parts = [1] * self.steps
        return self.u[: self.steps] * dt, self.u.astype("f4") * self.steps, len(parts), self.steps

    def reset(self, dt):
        self.t = 0.0 if self.t > 0.35 else self.t + dt
        self.steps = (self.steps + 1) % 3
        return np.roll(self.u, self.steps) + self.t


@pytest.mark.parametrize("size", [8, 1000])
@pytest.mark.parametrize(
    ("method", "most"),
    [("diffuse", 3), ("adam", 3), ("drive", 5), ("alternate", 3), ("grow", 12), ("reset", 8)],
)
def test_object_state_matches_eager_execution(method, most, size, traces):
    actual, expected = Simulation(size), Simulation(size)
    jitted = jit(getattr(Simulation, method))
    for step in range(12):
        dt = 0.1 if step < 2 else 0.1 + step / 100
        assert_same(jitted(actual, dt), getattr(expected, method)(dt))
        assert_same(dict(sorted(vars(actual).items())), dict(sorted(vars(expected).items())))
        actual.done = expected.done = step > 0
    assert len(traces) <= most


def test_changing_variables_stop_causing_retracing(traces, monkeypatch):
    weights, scale, model = np.eye(4), 1.0, types.SimpleNamespace(bias=X + 1, gain=2.0)

    def function(x):
        return (x @ (weights * RATE) + model.bias) * model.gain * math.sqrt(scale)

    jitted = jit(function)
    for step in range(8):
        weights, scale = (weights + step).copy(), scale + 1
        model.bias, model.gain = model.bias * 2, model.gain / 3
        monkeypatch.setitem(globals(), "RATE", RATE / 2)
        assert_same(jitted(X), function(X))
    assert len(traces) == 2
    for weights, scale in ((np.ones((4, 1)), 2.0), (np.ones((4, 1), "f4"), 4), (X + 1, 1.5)):  # noqa: B007
        assert_same(jitted(X), function(X))


def test_one_alias_of_captured_array_may_be_rebound():
    first = second = X + 1
    aliases = (first,)
    functions = [lambda x: x * first + second, lambda x: x * first + aliases[0]]
    jitted = [jit(function) for function in functions]
    for step in range(6):
        first = first + 1
        second = first if step % 3 else second
        assert_same([f(X) for f in jitted], [f(X) for f in functions])


def test_large_capture_is_guarded_only_if_concretized(traces):
    table = np.linspace(1, 2, 1000)

    def patched(x):
        twice = table * 2
        twice[0] = 5
        return x[0] * twice

    unguarded = [
        lambda x: x[0] * np.exp(-table) / table.sum(),
        lambda x: table[1:] * table[0],
        patched,
    ]
    guarded = [
        lambda x: x[: int(table[0] * 2)],
        lambda x: x * (2 if (table * 2).max() > 5 else 3),
        lambda x: x * np.unique(np.floor(table * 3)).sum(),
        lambda x: x * math.floor(math.sqrt(table.sum())),
        lambda x: x[(table * 2 > 3)[:4]],
        lambda x: x * np.linalg.inv((table + 1)[:4].reshape(2, 2)).sum(),
    ]
    for function in (*unguarded, *guarded):
        jitted, table[...] = jit(function), np.linspace(1, 2, 1000)
        traces.clear()
        for _ in range(3):
            assert_same(jitted(X + 1), function(X + 1), ulps=1e4)
            table += 0.6
        assert len(traces) == (1 if function in unguarded else 3)


def test_iterators_and_queues_advance_at_each_call():
    counter, pending = itertools.count(), queue.Queue()
    scale_by_counter, scale_by_queue = (
        jit(lambda x: x * next(counter)),
        jit(lambda x: x * pending.get()),
    )
    for n in range(3):
        pending.put(n)
        assert_same([scale_by_counter(X), scale_by_queue(X)], [X * n, X * n])


def test_clock_dependent_result_is_rejected():
    def timed(x):
        start = time.perf_counter()
        print(time.perf_counter() - start)
        return x + 1

    assert_same(jit(timed)(X), X + 1)
    with pytest.raises(TracingError, match="clock"):
        jit(lambda x: x * time.perf_counter_ns())(X)


def test_replaced_callee_code_causes_retracing():
    def helper(x):
        return x + 1

    jitted = jit(lambda x: helper(x))
    jitted(X)
    helper.__code__ = (lambda x: x + 2).__code__
    assert_same(jitted(X), X + 2)


def test_mutation_of_container_with_untracked_alias_is_rejected():
    settings = {"table": X + 1, "gain": 1}
    hidden = collections.deque([settings])

    def function(x):
        settings["gain"] = 2
        return x * hidden[0]["gain"]

    with pytest.raises(UnsupportedError, match="changes 'settings'"):
        jit(function)(X)


def test_storing_tracer_in_attribute_is_rejected_and_preserves_state():
    def step(self, x):
        self.u = self.u + x

    state = Simulation(4)
    before = copy.deepcopy(state)
    with pytest.raises(UnsupportedError, match=r"u\[...\] = value"):
        jit(step)(state, X)
    assert_same(state.u, before.u)


def test_concrete_tracers_do_not_leak_into_containers_or_cells():
    cache, table = {}, None

    @jit
    def function(x):
        nonlocal table
        if table is None:
            table, cache["rows"] = np.arange(4.0), [np.ones(4)]
        return x * table + cache["rows"][0]

    assert_same([function(X), function(X)], [X * X + 1] * 2)
    assert type(table) is type(cache["rows"][0]) is np.ndarray


def test_array_identity_is_guarded():
    other = X + 1

    def function(a, b):
        return a + b * (2 if a is b else 3) * (5 if b is other else 7)

    jitted = jit(function)
    for a, b in [(X, X), (X, X + 0), (X, other), (other, other), (X + 2, X)] * 2:
        assert_same(jitted(a, b), function(a, b))


@pytest.mark.parametrize("order", [1, -1])
def test_caught_arithmetic_exception_selects_branch(order):
    def function(x, s):
        try:
            return x * (1 / s) * math.log(s) * int(s)
        except ZeroDivisionError:
            return x
        except ValueError:
            return -x

    jitted, root = jit(function), jit(lambda x, s: x * s**0.5)
    for s in [0.0, 2.0, -1.0, math.nan, 3.0][::order]:
        assert_same([jitted(X, s), root(X, s)], [function(X, s), X * s**0.5])


@pytest.mark.parametrize(
    "attempt", [lambda x: float(x.sum()), np.unique, lambda x: len(x[x > 0]), lambda x: x.strides]
)
def test_traced_function_cannot_suppress_tracing_errors(attempt):
    def function(x):
        try:
            return x * attempt(x)
        except Exception:
            return x

    with pytest.raises((TracingError, UnsupportedError)):
        jit(function)(X)


def test_type_introspection_matches_concrete_values():
    def function(x, s):
        try:
            scale = float(x)
        except TypeError:
            scale = 2
        values = [x, s, x[0]]
        sized = [hasattr(a, name) for a in values for name in ("__len__", "shape")]
        return (
            x * scale,
            sized,
            [isinstance(a, collections.abc.Iterable) for a in values],
            s == "no",
        )

    assert_same(jit(function)(X, 1.5), function(X, 1.5))


def test_results_preserve_fortran_order_as_in_numpy():
    def function(a, b):
        return a * 2 + b[0], np.where(a > 1, a, 0)[1:], a + b, a.T * 2, a @ b.T, a.copy(), a * 1j

    a, b = np.asfortranarray(np.arange(12.0).reshape(3, 4)), np.ones((3, 4))
    actual, expected = jit(function)(a, b), function(a, b)
    assert_same(actual, expected)
    assert [np.argmin(x.strides) for x in actual] == [np.argmin(x.strides) for x in expected]


@pytest.mark.parametrize("family", ["indexing", "positions"])
def test_expressions_track_mutated_captured_arrays(family):
    scope = copy.deepcopy(INPUTS) | {"np": np, "special": special, "__name__": "user"}
    function = eval(f"lambda: [{', '.join(CASES[family])}]", scope)
    jitted = jit(function)
    for _ in range(2):
        assert_same(call_eagerly(jitted), call_eagerly(function))
        scope["x"][...] = scope["x"][::-1] * 2


def test_control_flow_body_cannot_mutate_outer_variable():
    state = types.SimpleNamespace(t=0.0)

    def tick(*values):
        state.t += 1
        return values[-1] * RATE

    for function in (lambda x: fori_loop(0, 3, tick, x), lambda x: cond(x[0] > 1, tick, abs, x)):
        with pytest.raises(UnsupportedError, match="changes 't'"):
            jit(function)(X)


@pytest.mark.parametrize("size", [4, 1000])
def test_library_object_state_is_guarded(size, traces):
    matrix, ones = sparse.eye(size).tocsr(), np.ones(size)
    curve = interpolate.make_interp_spline(X, X**2)
    gain, log = contextvars.ContextVar("gain", default=1), logging.getLogger("simulation")

    def f(x):
        log.debug("step")
        return x + matrix @ ones + matrix.diagonal() + curve(1.5) * gain.get(), curve(9.0) + x

    jitted = jit(f)
    changes = [
        lambda: None,
        lambda: matrix.data.fill(3),
        lambda: setattr(matrix, "data", matrix.data * 2),
        lambda: curve.c.fill(5),
        lambda: setattr(curve, "extrapolate", False),
        lambda: gain.set(7),
    ]
    for change in changes:
        change()
        for _ in range(3):
            assert_same(jitted(ones), f(ones))
    assert len(traces) == len(changes)


def test_library_may_canonicalize_its_own_arrays():
    unsorted = sparse.csr_matrix(([1.0, 2.0], [1, 0], [0, 2, 2]), shape=(2, 2))
    jitted = jit(lambda x: x * unsorted.max())
    assert_same([jitted(X), jitted(X)], [X * 2, X * 2])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_module_weights_are_tracked(dtype):
    import torch

    model = torch.nn.ModuleDict({"head": torch.nn.Linear(4, 4, dtype=getattr(torch, dtype))})

    def f(x):
        return x @ model.head.weight.detach().float().numpy()

    jitted = jit(f)
    for _ in range(2):
        assert_same(jitted(X), f(X))
        model.head.reset_parameters()


def test_state_in_buffers_views_and_weak_references_is_guarded(traces):
    shared, number = mmap.mmap(-1, 32), multiprocessing.Value("d", 1.0)
    table, config, owner = {"a": 1}, configparser.ConfigParser(), Simulation(4)
    config["solver"] = {"steps": "1"}
    values, find, user_list = table.values(), weakref.ref(owner), collections.UserList([1])

    def f(x):
        scale = number.value * sum(values) * config.getint("solver", "steps") * find().dt
        return x * scale * user_list[0] + np.frombuffer(shared)

    jitted = jit(f)
    changes = [
        lambda: None,
        lambda: shared.write(X.tobytes()),
        lambda: setattr(number, "value", 3),
        lambda: table.update(a=5),
        lambda: config.set("solver", "steps", "7"),
        lambda: setattr(owner, "dt", 0.5),
        lambda: user_list.insert(0, 2),
    ]
    for change in changes:
        change()
        for _ in range(3):
            assert_same(jitted(X), f(X))
    assert len(traces) == len(changes)
