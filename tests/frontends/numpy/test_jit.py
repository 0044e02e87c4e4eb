"""When `jit` traces, compiles and reuses. The interpreter runs the graphs here, for speed."""

import collections
import functools
import inspect
import math
import pickle
import random
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from numpy_cases import assert_same
from scipy import stats

from treadle import ArgumentError, OptionError, UnsupportedError, jit
from treadle.frontends.numpy.faults import TracingError
from treadle.jitted import variants
from treadle.jitted.dispatcher import Dispatcher
from treadle.options import Options

X = np.arange(4, dtype=np.float32)
SCALE = 2.0
pytestmark = pytest.mark.usefixtures("builds")


def assert_tracks_changes(function, *changes):
    """Assert that the jitted `function` matches the plain one after each of `changes`."""
    jitted = jit(function)
    for change in (lambda: None, *changes):
        change()
        for _ in range(2):
            assert_same(jitted(X), function(X))


def test_decorator_forms_preserve_function_metadata():
    def halve(x, by=2):
        """Documented."""
        return x / by

    for jitted in (jit(halve), jit()(halve), jit(opt_level=1, static_argnames="by")(halve)):
        assert (jitted.__name__, jitted.__doc__, jitted.__wrapped__) == (
            "halve",
            "Documented.",
            halve,
        )
        assert inspect.signature(jitted) == inspect.signature(halve)
        assert_same(jitted(X, by=4), X / 4)


def test_jit_rejects_invalid_options():
    with pytest.raises(OptionError, match="opt_level"):
        jit(opt_levle=1)
    with pytest.raises(OptionError, match="no parameter 'axes'"):
        jit(lambda x, axis: x, static_argnames=["axes"])


def test_floats_are_inputs_and_other_scalars_are_static(builds):
    traces = []

    @jit
    def function(x, factor):
        traces.append(factor)
        return x * factor

    for factor in (0.5, 1.5, -0.0, 2, 2, True, 1, np.float64(3), np.float64(4)):
        assert_same(function(X, factor), X * factor)
    assert len(traces) == 5


def test_float_arithmetic_follows_python_semantics():
    jitted = jit(lambda x, a: (x * (1 / a), a**2))
    assert_same(jitted(X, 3.0), (X * (1 / 3.0), 9.0))
    with pytest.raises(ZeroDivisionError):
        jitted(X, 0.0)
    with pytest.raises(OverflowError):
        jitted(X, 1e200)


def test_static_arguments_allow_branching():
    def function(x, bias):
        return x * np.copysign(1, bias) if bias <= 0 else x + bias

    jitted = jit(function, static_argnames="bias")
    for bias in (1.5, 0.0, -0.0, np.float32(2), np.float32(3)):
        assert_same(jitted(X, bias), function(X, bias))
        assert_same(jitted(bias=bias, x=X), function(X, bias))


def test_concretized_scalar_becomes_static():
    traces = []

    def function(x, bias, n):
        traces.append(None)
        return x[: int(n * 2)] * math.sqrt(-bias) if bias <= 0 else x + bias

    jitted, calls = jit(function), [(1.5, 1), (2.5, 1), (-1.0, 1), (-4.0, 1), (-4.0, 2), (3.0, 2)]
    for bias, n in calls * 2:
        assert_same(
            jitted(X, bias, np.int64(n)), X[: n * 2] * (-bias) ** 0.5 if bias < 0 else X + bias
        )
    assert len(traces) == 3


def test_cache_key_includes_keyword_order_and_nesting():
    jitted = jit(lambda a, b: (a - X, b))
    assert_same(jitted(a=X, b=X * 3), (X - X, X * 3))
    assert_same(jitted(b=X, a=X * 3), (X * 2, X))
    assert_same(jitted(X, {"p": X, "q": 1.0}), (X - X, {"p": X, "q": 1.0}))
    assert list(jitted(X, {"q": X, "p": 1.0})[1]) == ["q", "p"]


def test_nested_jit_calls_compile_to_one_program(builds):
    inner = jit(lambda x, n: x * n)

    @jit
    def outer(x):
        return inner(x, 3) + jit(lambda n: x + n)(1)

    assert_same(outer(X), X * 3 + (X + 1))
    assert len(builds) == 1


def test_globals_of_callees_are_tracked(monkeypatch):
    @functools.cache
    def helper():
        return jit(lambda x: [row * SCALE for row in x][1])

    assert_tracks_changes(
        lambda x: helper()(x), lambda: monkeypatch.setitem(globals(), "SCALE", 5.0)
    )


def test_changing_capture_stops_recompiling(builds):
    weights, rate = np.arange(4.0), 0.5
    jitted = jit(lambda x: x * (weights + 1) * rate)
    for step in range(6):
        weights[step % 4] += 1
        rate *= 0.5
        assert_same(jitted(X), X * (weights + 1) * rate)
    assert len(builds) == 2


def test_instance_and_class_attributes_are_tracked():
    class Layer:
        gain = 2

        def __init__(self):
            self.weights = [np.eye(4)[::-1], np.ones(4)]

        @property
        def shift(self):
            return self.weights[1] * self.gain

        def plain(self, x):
            return x @ self.weights[0] + self.shift

        jitted = jit(plain)

    layer, other = Layer(), Layer()
    changes = [
        lambda: layer.weights[0].__imul__(3),
        lambda: layer.weights.__setitem__(1, np.arange(4.0)),
        lambda: setattr(Layer, "gain", 3),
        lambda: setattr(layer, "gain", 4),
    ]
    for change in (lambda: None, *changes):
        change()
        assert_same([layer.jitted(X), other.jitted(X)], [layer.plain(X), other.plain(X)])
    assert_tracks_changes(layer.plain, changes[0])


def test_containers_modules_slots_and_defaults_are_tracked():
    @dataclass(slots=True)
    class Settings:
        low: float

    settings, table, module = Settings(1.0), {"a": (np.ones(4),)}, types.ModuleType("tuning")
    module.power, names, default = 2, types.SimpleNamespace(w0=1), np.zeros(4)

    def function(offset, x, bias=default):
        extra = getattr(names, f"w{0}") + getattr(names, "w" + str(1), 0)
        return x**module.power * settings.low + table["a"][0] + bias + offset + extra

    offset = np.zeros(4)
    assert_tracks_changes(
        functools.partial(function, offset),
        lambda: setattr(settings, "low", 3.0),
        lambda: table["a"][0].fill(7),
        lambda: table.update(a=(np.zeros(4),)),
        lambda: setattr(module, "power", 3),
        lambda: setattr(names, "w0", 5),
        lambda: setattr(names, "w1", 6),
        lambda: default.fill(1),
        lambda: offset.fill(2),
    )


@pytest.mark.parametrize("dtype", ["datetime64[D]", object, ">i4"])
def test_captured_arrays_of_any_dtype_are_tracked(dtype):
    days, empty = np.arange(4).astype(dtype), np.zeros(0)
    assert_tracks_changes(
        lambda x: x + days.astype(int) + empty.sum(), lambda: days.__setitem__(0, days[3])
    )


def test_nonlocal_read_after_write_is_current_at_each_call():
    calls = 0

    @jit
    def function(x):
        nonlocal calls
        calls += 1
        return x * calls

    assert_same([function(X) for _ in range(3)], [X, X * 2, X * 3])


def test_swapped_buffers_are_updated_at_each_call():
    def make_stepper():
        state = types.SimpleNamespace(old=np.zeros(4), new=np.zeros(4))

        def step(x):
            state.new[:] = state.old * 2 + x
            state.old, state.new = state.new, state.old
            return state.old + 0

        return step

    jitted, plain = jit(make_stepper()), make_stepper()
    for _ in range(5):
        assert_same(jitted(X), plain(X))


def test_unused_counter_does_not_cause_retracing():
    calls = 0

    @jit
    def function(x):
        nonlocal calls
        calls += 1
        return x + 1

    for size in (1, 2, 1, 2):
        function(X[:size])
    assert calls == 2


def test_captured_arrays_become_implicit_inputs():
    class Model:
        def __init__(self):
            self.weights = np.eye(4)

        def project(self, x):
            out = np.zeros(4)
            out += self.weights.T.dot(x)
            return out

    table, model, traces = {"squares": np.arange(9.0) ** 2}, Model(), []

    def function(x):
        traces.append(None)
        return model.project(x) + table["squares"][1:][x.astype(int)]

    jitted = jit(function)
    for step in range(4):
        table["squares"][step] = model.weights[0, step] = 7
        assert_same(jitted(X), function(X))
    assert len(traces) == 4 + 1


def test_arrays_created_in_user_methods_are_tracked():
    class Field:
        made, scale = 0, np.ones(4)

        def __init__(self):
            Field.made += 1
            self.values = self.blank()

        @staticmethod
        def blank():
            return np.zeros(4)

        def __call__(self, x):
            self.values += x * self.scale
            return self.values * isinstance(outside, Field) * (type(self) is Field)

    outside = Field()
    assert_tracks_changes(lambda x: Field()(x), lambda: Field.scale.fill(2))
    assert Field.made > 5
    jitted = jit(outside)
    assert_same(
        [jitted(X), jitted(X), outside.values], [X * np.full(4, 2.0 * n) for n in (1, 2, 2)]
    )


def test_concretized_captured_array_is_guarded():
    table = np.arange(4.0)

    reader = collections.deque([table])
    for function in (
        lambda x: x * table + (1 if table[0] > 0 else 2),
        lambda x: x * table + reader[0][0],
        lambda x: x * table + table[[0]],
        lambda x: x[table > 1] * 2,
        lambda x: (x, table[:2]),
    ):
        assert_tracks_changes(function, lambda: table.fill(0), lambda: table.fill(3))


def test_captured_array_is_mutated_in_place():
    total = np.zeros(4)

    @jit
    def accumulate(x):
        total[1:] += x[1:]

    for _ in range(3):
        accumulate(X)
    assert_same(total, np.array([0.0, 3, 6, 9]))
    with pytest.raises(ArgumentError, match=r"writes to 'total'.* as 'x'"):
        accumulate(total)


def test_write_to_untracked_array_is_rejected():
    store = collections.deque([np.zeros(4)])

    def write_traced(x):
        store[0] += x

    def write_concrete(x):
        store[0][0] += 1

    for function in (write_traced, write_concrete):
        with pytest.raises(UnsupportedError, match="not tracked"):
            jit(function)(X)


def test_arguments_are_mutated_in_place():
    @jit
    def shift(a, b):
        a[1:] += b[:-1]
        return a

    for a in (np.ones((3, 2)), np.ones((2, 3)).T, np.ones((6, 2))[::-2], np.ones((3, 2), complex)):
        assert shift(a, np.full((3, 2), 2.0)) is a
        assert a.tolist() == [[1, 1], [3, 3], [3, 3]]
    both = np.arange(6.0)
    assert shift(both[::2], both[1::2]).tolist() == [0, 3, 7]
    with pytest.raises(ArgumentError, match=r"writes to 'a'.* as 'b'"):
        shift(both[1:], both[:-1])
    both.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        shift(both, np.ones(6))


def test_arrays_stored_in_outer_state_are_concrete():
    state, cache = types.SimpleNamespace(table=None), {}

    def function(x):
        if state.table is None:
            state.table, cache["twice"] = np.arange(4.0), np.full(4, 2.0)
        return x * state.table * cache["twice"]

    assert_tracks_changes(function, lambda: state.table.fill(5), lambda: cache["twice"].fill(3))
    assert type(state.table) is np.ndarray


def test_varying_size_becomes_symbolic(builds):
    def function(x, w):
        y = np.exp(x @ w) + np.arange(len(x))[:, None]
        return (y[1:] - y[:-1]).reshape(-1) / len(x), y.mean(0) * (2 if len(x) > 30 else 3)

    jitted, w = jit(function), np.eye(3)
    for n in range(5, 40):
        x = np.linspace(0, 1, n * 3).reshape(n, 3)
        assert_same(jitted(x, w), function(x, w))
        assert len(builds) <= variants.MAX_STATIC_SPECIALIZATIONS + 2
    assert len(builds) > variants.MAX_STATIC_SPECIALIZATIONS


def test_pickle_preserves_jit_options():
    jitted = pickle.loads(pickle.dumps(jit(np.linalg.norm, static_argnames="ord", opt_level=1)))
    assert_same(jitted(X, 1.0), np.float32(6))
    assert jitted._dispatcher.options.opt_level == 1


GENERATOR, NORMAL, MAKE = np.random.default_rng(1), np.random.normal, np.random.default_rng


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.random.rand(4),
        lambda x: x + NORMAL(),
        lambda x: x + stats.norm.rvs(),
        lambda x: x + GENERATOR.integers(2),
        lambda x: x + random.random(),
        lambda x: x + np.random.default_rng().random(4),
        lambda x: (x, MAKE().random()),
    ],
)
def test_random_number_generation_is_rejected(function):
    with pytest.raises(TracingError, match="random numbers"):
        jit(function)(X)


def test_locally_seeded_generator_is_constant():
    assert_tracks_changes(lambda x: x + np.random.default_rng(3).random(4))


def test_constant_results_are_copied_without_compiling(builds):
    jitted = jit(lambda x: np.zeros(x.shape))
    jitted(X)[0] = 1
    assert_same(jitted(X), np.zeros(4))
    assert not builds


def test_variant_cache_is_bounded(builds, monkeypatch):
    monkeypatch.setattr("treadle.jitted.dispatcher.MAX_VARIANTS", 3)
    dispatcher = Dispatcher(lambda x, n: x + n, (), Options())
    for n in range(10):
        dispatcher.call((X, n), {})
    assert (len(dispatcher.variants), len(dispatcher.programs.executables)) == (3, 3)


def test_threads_share_one_specialization_per_shape(builds):
    jitted = jit(lambda x: x.cumsum())
    inputs = [np.ones(n % 3 + 1) for n in range(60)]
    with ThreadPoolExecutor(6) as pool:
        assert_same(list(pool.map(jitted, inputs)), [x.cumsum() for x in inputs])
    assert len(builds) == 3
