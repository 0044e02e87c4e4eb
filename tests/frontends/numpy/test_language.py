"""Python features that tracing must handle: annotations, bytecode and descriptors."""

import copy
import dataclasses
import functools
import math
import typing

import numpy as np
import pytest
from numpy_cases import assert_same

from treadle import jit

if typing.TYPE_CHECKING:
    from numpy.typing import NDArray

X = np.arange(4.0)
TABLE = X + 1
pytestmark = pytest.mark.usefixtures("builds")


@dataclasses.dataclass(frozen=True)
class Layer[T]:
    weights: NDArray
    gain: float = 2.0

    def __call__(self, x: NDArray) -> NDArray:
        return x * self.weights * copy.replace(self, gain=self.gain + 1).gain


def test_annotations_may_reference_undefined_names():
    layer = Layer(X + 1)

    def function[T](x: NDArray, n: T = 2) -> NDArray:
        def inner[U: NDArray](y: NDArray) -> U:
            return layer(y) + Layer(y)(y)

        return inner(x) * n

    assert_same(jit(function, static_argnames="n")(X, 3), function(X, 3))
    assert_same(jit(layer)(X), layer(X))


def test_annotations_are_preserved():
    class Point:
        a: int
        b: float

    def helper[T](x: int): ...

    def function(x: np.ndarray) -> tuple:
        return x + 1, [*Point.__annotations__, *helper.__annotations__], len(helper.__type_params__)

    jitted = jit(function)
    assert_same(jitted(X), function(X))
    assert jitted.__annotations__ == typing.get_type_hints(jitted) == function.__annotations__


def test_annotations_do_not_guard_unused_class_attributes():
    traces = []

    class Model:
        weights: np.ndarray = X + 1
        unused: int = 0

        def run(self, x):
            traces.append(1)
            return x * self.weights

    jitted, model = jit(Model.run), Model()
    for Model.unused in range(3):
        assert_same(jitted(model, X), X * (X + 1))
    assert len(traces) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.where(abs(a) > 0, a is b, b),
        lambda a, b: np.multiply(abs(a), a is b),
        lambda a, b: a * (a is [b][0]),
        lambda a, b: a * (next(iter([a])) is b),
    ],
)
def test_is_operator_matches_python_in_any_expression(function):
    jitted = jit(function)
    for a, b in [(X, X), (X, X + 0)] * 2:
        assert_same(jitted(a, b), function(a, b))


def test_tracing_handles_specialized_bytecode():
    def function(x, n):
        for _ in range(n):
            table, zeros, kind = TABLE, np.zeros, type(x)
        out = zeros(4)
        out[:] = table[x.astype(int)]
        return out, kind is np.ndarray

    for n in (5000, 5001):
        assert_same(function(X, n), jit(function)(X, n))


def test_descriptors_bind_as_in_python():
    class Model:
        gain = 3.0
        root = math.sqrt
        scaled = functools.partial(lambda self, x, by: x * self.gain * by, by=2)
        shifted = jit(lambda self, x: x + self.gain)

    model, halve = Model(), functools.partial(np.divide, functools.Placeholder, 2)

    def function(x):
        return halve(model.scaled(x) + model.shifted(x)) * model.root(4.0)

    jitted = jit(function)
    for model.gain in (3.0, 4.0, 5.0):
        assert_same(jitted(X), function(X))


def test_sum_of_python_floats_is_compensated():
    def function(x, terms):
        return x * sum(terms), sum([*terms, x], start=0.0), sum([(1,), (2,)], ()), sum(x)

    jitted = jit(function)
    for terms in ([1e16, 1.0, -1e16], [1e17, 3.0, -1e17]):
        assert_same(jitted(X, terms), function(X, terms))
