"""Arguments that are read in place, and calls that skip the general dispatch."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from treadle import ArgumentError, jit
from treadle.frontends.numpy import spans
from treadle.jitted import dispatcher

GRID = np.arange(200 * 120.0).reshape(200, 120)


def forbid_general_dispatch(monkeypatch):
    monkeypatch.setattr(dispatcher, "flatten", lambda *_: pytest.fail("no shortcut was taken"))


def make_strided_views(grid):
    flat = grid.ravel()
    return [
        flat[1::2],
        flat[::-1],
        grid.reshape(-1, 5)[:, 3],
        grid[2:-2, 2:-2],
        grid.T[::-2, 1:],
        np.broadcast_to(grid[3], (50, 120)),
        sliding_window_view(flat[:2000], 3),
        (flat + 1j)[::-3],
    ]


def test_strided_arguments_are_read_in_place(monkeypatch):
    double = jit(lambda arrays: [x * 2 for x in arrays])
    for grid in (GRID, GRID + 1):
        for result, x in zip(
            double(make_strided_views(grid)), make_strided_views(grid), strict=True
        ):
            assert_array_equal(result, x * 2)
        forbid_general_dispatch(monkeypatch)


def test_fast_path_distinguishes_layouts_with_equal_span():
    double, flat = jit(lambda x: x * 2), GRID.ravel()[:-1]
    for x in [flat[::2], flat[::-2], flat.view(np.int64)[::2], flat] * 2:
        assert_array_equal(double(x), x * 2, strict=True)


def test_strided_writes_preserve_skipped_elements():
    def mix(a, b):
        a += b[::-1]
        b[1:] = a[:-1]
        return a

    jitted, actual, expected = jit(mix), GRID.flatten(), GRID.flatten()
    for _ in range(2):
        assert jitted(first := actual[::3], actual[1::3]) is first
        mix(expected[::3], expected[1::3])
        assert_array_equal(actual, expected)
    with pytest.raises(ArgumentError, match="also reaches"):
        jitted(actual[::3], actual[::3])
    actual.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(actual[::3], actual[1::3])
    assert_array_equal(actual, expected)


def test_stride_specializations_are_bounded(builds):
    double = jit(lambda x: x * 2)
    for width in range(70, 100):
        x = GRID.ravel()[: 100 * width].reshape(100, width)[:, :64]
        assert_array_equal(double(x), x * 2)
    assert len(builds) <= spans.MAX_SPAN_LAYOUTS + 1


def test_keyword_calls_use_fast_path(monkeypatch):
    jitted = jit(lambda a, b, n=1: (a - b) * n, static_argnames="n")
    x, y = GRID[:2]
    for _ in range(2):
        assert_array_equal(jitted(x, y), x - y)
        assert_array_equal(jitted(b=x, a=y), y - x)
        assert_array_equal(jitted(a=x, b=y), x - y)
        assert_array_equal(jitted(x, b=y, n=2), (x - y) * 2)
        assert_array_equal(jitted(x, b=y, n=3), (x - y) * 3)
        forbid_general_dispatch(monkeypatch)


def test_symbolic_program_uses_fast_path_only_at_traced_sizes(monkeypatch):
    def function(x):
        return x + 1 if len(x) < 16 else x * x

    jitted = jit(function)
    for _ in range(2):
        for size in range(11, 17):
            assert_array_equal(jitted(GRID[0, :size]), function(GRID[0, :size]))
        forbid_general_dispatch(monkeypatch)
