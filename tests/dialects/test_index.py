"""Properties of index expressions, checked at every point of small loop nests."""

import operator
from typing import NamedTuple

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from xdsl.context import Context
from xdsl.parser import Parser

from treadle.dialects.index import (
    Ranges,
    evaluate,
    maximum,
    minimum,
    split_linear,
    substitute,
    var,
    variables,
)
from treadle.dialects.index.syntax import parse_index

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)

SIZES, LOOPS = ("m", "n"), ("i0", "i1", "i2")
M, N, I0, I1, I2 = map(var, SIZES + LOOPS)
# Each operator's implementation on index expressions and on arrays.
OPERATIONS = {
    "+": (operator.add, np.add),
    "-": (operator.sub, np.subtract),
    "*": (operator.mul, np.multiply),
    "//": (operator.floordiv, np.floor_divide),
    "%": (operator.mod, np.mod),
    "min": (minimum, np.minimum),
    "max": (maximum, np.maximum),
}

numbers = st.sampled_from([-8, -3, -1, 0, 1, 2, 3, 4, 6, 8, 12])
names = st.sampled_from(SIZES + LOOPS + LOOPS)
divisors = st.sampled_from(
    [2, 3, 4, 6, 8, 12, ("+", "n", 1), ("*", ("+", "n", 1), 2), ("max", "m", 1), ("+", "i0", 1)]
)


def _extend_trees(subtrees):
    return st.one_of(
        st.tuples(st.sampled_from(["+", "-", "min", "max"]), subtrees, subtrees),
        st.tuples(st.just("+"), st.tuples(st.just("*"), subtrees, numbers | names), subtrees),
        st.tuples(st.sampled_from(["//", "%"]), subtrees, divisors),
        # A reshape followed by its inverse.
        st.builds(lambda x, d: ("+", ("*", ("//", x, d), d), ("%", x, d)), subtrees, divisors),
    )


trees = st.recursive(names | numbers, _extend_trees, max_leaves=6)
nests = st.tuples(
    st.sampled_from([1, 3, 4, N, N + 1, maximum(N - 2, 0)]),
    st.sampled_from([1, 2, 4, M, N, I0 + 1, minimum(4, M - I0 * 4)]),
    st.sampled_from([2, 3, 8, N + 1, N - I1]),
)


def build(tree, values=None):
    """Return the index expression for `tree`, or evaluate `tree` directly on `values` if given."""
    if isinstance(tree, tuple):
        operation = OPERATIONS[tree[0]][values is not None]
        return operation(build(tree[1], values), build(tree[2], values))
    if isinstance(tree, str):
        return var(tree) if values is None else values[tree]
    return tree


class Nest(NamedTuple):
    ranges: Ranges
    points: dict

    def __call__(self, index):
        return np.broadcast_to(evaluate(index, self.points), self.points["n"].shape)


def make_nest(extents):
    points = dict(zip(SIZES + LOOPS, np.indices((7, 7, 8, 8, 8)).reshape(5, -1), strict=True))
    for name, extent in zip(LOOPS, extents, strict=True):
        inside = points[name] < evaluate(extent, points)
        points = {key: values[inside] for key, values in points.items()}
    return Nest(Ranges().with_axes(zip(LOOPS, extents, strict=True)), points)


@seeded
@given(trees, nests)
def test_normalization_and_simplify_preserve_value(tree, extents):
    nest, index = make_nest(extents), build(tree)
    assert (nest(index) == build(tree, nest.points)).all()
    assert (nest(nest.ranges.simplify(index)) == nest(index)).all()


@seeded
@given(trees, nests)
def test_simplify_is_idempotent(tree, extents):
    once = make_nest(extents).ranges.simplify(build(tree))
    assert make_nest(extents).ranges.simplify(once) == once


@seeded
@given(trees, nests)
def test_intervals_and_proofs_are_sound(tree, extents):
    nest, index = make_nest(extents), build(tree)
    values = nest(index)
    low, high = nest.ranges.interval(index)
    assert low <= values.min() and values.max() <= high
    # Each inequality fails, by exactly 1, at one or more points.
    assert not nest.ranges.proves_non_negative(index - int(values.min()) - 1)
    assert not nest.ranges.can_prove_at_most(index, int(values.max()) - 1)
    assert not nest.ranges.can_prove_at_most(index, N + int((values - nest(N)).max()) - 1)


@seeded
@given(trees, nests, st.integers(0, 2))
@example(("*", ("min", ("-", "i0", 2), 0), ("min", ("-", "i1", 2), 0)), (4, 4, 2), 0)
def test_extremes_are_bounds(tree, extents, first):
    nest, index, varying_loops = make_nest(extents), build(tree), LOOPS[first:]
    low, high = nest.ranges.extremes(index, varying_loops)
    assert variables(low, high).isdisjoint(varying_loops)
    assert (nest(low) <= nest(index)).all() and (nest(index) <= nest(high)).all()


@seeded
@given(trees, trees)
def test_substitute_and_split_linear_preserve_value(tree, replacement):
    nest, index, value = make_nest((3, 3, 3)), build(tree), build(replacement)
    expected = evaluate(index, {**nest.points, "i1": nest(value)})
    assert (nest(substitute(index, {"i1": value})) == expected).all()
    if linear := split_linear(index, "i1"):
        assert "i1" not in variables(*linear)
        assert linear[0] * I1 + linear[1] == index


@seeded
@given(trees)
def test_print_and_parse_round_trip(tree):
    index = build(tree)
    parser = Parser(Context(), f"{index},")
    assert parse_index(parser) == index
    assert parser.pos == len(str(index))


def test_tiling_and_reshape_indices_simplify():
    ranges = Ranges().with_axes([("i0", (N + 3) // 4), ("i1", minimum(4, N - I0 * 4)), ("i2", M)])
    assert ranges.can_prove_in_bounds(I0 * 4 + I1, N)
    assert ranges.simplify((I0 * 4 + I1) // 4) == I0
    assert ranges.simplify((I1 * M + I2) % M) == I2
    assert ranges.simplify(I2 // 3 * 3 + I2 % 3) == I2


def test_division_by_zero_extent_does_not_raise():
    for index in (5, np.arange(3)):
        with np.errstate(all="raise"):
            assert np.all(evaluate(I0 // N + I0 % N, {"i0": index, N.factor: 0}) == index)
