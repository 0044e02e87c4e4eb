"""Jitted functions, compiled and run. Many cases share each function, since compiling is slow."""

import math

import numpy as np
import pytest
from numpy_cases import CASES, INPUTS, assert_same, build_expression_function, call_eagerly

from treadle import ArgumentError, BoundsError, jit
from treadle.jitted import dispatcher, variants

NAN, INF = np.nan, np.inf


def assert_matches_numpy(function, *args, ulps=16, floor=0.0):
    assert_same(jit(function)(*args), call_eagerly(function, *args), ulps=ulps, floor=floor)


def make_float32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("family", CASES)
def test_compiled_expressions_match_numpy(family):
    function = build_expression_function(*CASES[family])
    results = jit(function)(**INPUTS), call_eagerly(function, **INPUTS)
    for case, actual, expected in zip(CASES[family], *results, strict=True):
        assert_same(actual, expected, case)


def test_min_and_max_propagate_nan():
    def function(with_nans, all_nans):
        pairwise = np.minimum(with_nans, with_nans[::-1]), np.maximum(with_nans, with_nans[::-1])
        return (
            pairwise,
            with_nans.min(),
            with_nans.max(),
            with_nans.argmin(),
            with_nans.argmax(),
            all_nans.argmin(),
        )

    with_nans = np.linspace(-9, 9, 53, dtype=np.float32)
    with_nans[[6, 44]] = NAN
    assert_matches_numpy(function, with_nans, np.full(45, NAN, np.float32))


def test_reductions_handle_partial_vectors_and_empty_axes():
    def function(negative, rows, empty, high_rank):
        empty_results = empty.sum(1), empty.sum(0), empty.prod(), empty @ empty.T
        return (
            negative.max(),
            negative.argmax(),
            1 - rows.sum(-1),
            empty_results,
            (high_rank + high_rank).sum(4),
        )

    negative, rows = np.arange(-90, -53, dtype=np.int16), np.full((5, 203), 0.5, np.float32)
    high_rank = np.arange(144.0).reshape(3, 2, 1, 2, 3, 2, 2)
    assert_matches_numpy(function, negative, rows, np.ones((6, 0), np.float32), high_rank)


def test_softmax_handles_large_and_masked_scores():
    def softmax(scores):
        weights = np.exp(scores - scores.max())
        return weights / weights.sum()

    huge, masked = make_float32(0.7, 0.31, 0.11, 0.69), make_float32(0.5, -INF, 3, -INF, -INF)
    assert_matches_numpy(lambda a, b: (softmax(a * 7.3e15), softmax(b)), huge, masked)


def test_integer_edge_cases_match_numpy():
    def function(a, b, wide, byte, fraction):
        truncated = fraction.astype(np.int16).astype(bool)
        return divmod(a, b), wide // 7, wide % 1001, np.minimum(byte * 3, 100), truncated

    a, b = np.int16([[11, -11, -11, 5, -(2**15)], [-4, 4, -4, 0, -1]])
    wide = np.array([2**62 + 3, -(2**53) - 1])
    assert_matches_numpy(
        function, a, b, wide, np.uint8([90, 171, 20]), make_float32(0.99, -0.7, -1.2)
    )
    assert_matches_numpy(np.divmod, np.array([-(2**63), 3]), np.array([-1, 0]))


def test_elementary_functions_match_numpy_at_extreme_inputs():
    def function(base, exponent, large, angle):
        return base**exponent, np.sinh(large), np.cosh(large), np.cos(angle), np.sin(angle)

    base, exponent = make_float32(-2, -2, -2, 0), make_float32(5, -2, 1.5, 0)
    assert_matches_numpy(
        function, base, exponent, make_float32(89.3, -88.8, -3e-25), make_float32(7e5, -9e15, 1e37)
    )


def test_float_identities_are_not_assumed():
    def function(x):
        signed = make_float32(-0.0, INF, 0.0, -INF)
        return 0 * x, 2 / (0 + x), np.log(np.exp(x)), x - x, 3 / (signed * np.ones_like(x))

    assert_matches_numpy(function, make_float32(-0.0, -INF, NAN, 120))


def test_long_and_offset_sums_stay_accurate():
    def function(long, offset):
        return long.sum(), (offset - offset.mean()) / offset.std()

    assert_matches_numpy(
        function, np.full(21_000_000, 0.7, np.float32), make_float32(81000, 81002, 81004, 81010)
    )


def test_pad_and_gather_match_numpy_and_check_bounds():
    jitted = jit(lambda x, i: (np.pad(x, (3, 1), constant_values=-6)[2:] + 1, x[i]))
    x = make_float32(5, 7, 11)
    assert_same(
        jitted(x, np.int8([-3, 1, -2])), (make_float32(-5, 6, 8, 12, -5), make_float32(5, 7, 7))
    )
    with pytest.raises(BoundsError, match=r"test_native.py:\d+:\d+.*index 3"):
        jitted(x, np.int8([0, 3, 0]))


def test_result_is_independent_of_input_layout():
    jitted, grid = jit(lambda x: x.ravel() * 3), np.arange(30.0).reshape(5, 6)
    unaligned = np.frombuffer(b"\0" + grid.tobytes(), offset=1).reshape(5, 6)
    layouts = grid, np.asfortranarray(grid), grid[::-1, ::-1], unaligned, grid.astype(">f8")
    for x in (*layouts, np.broadcast_to(grid[0], (5, 6)), grid):
        assert_same(jitted(x), x.ravel() * 3)


def test_fast_path_handles_only_repeated_signatures(monkeypatch):
    dispatched, call = [], dispatcher.Dispatcher._run
    monkeypatch.setattr(dispatcher.Dispatcher, "_run", lambda *a: dispatched.append(1) or call(*a))
    shift = np.zeros(1, np.float32)

    def function(x, factor):
        return (x * factor + shift).sum()

    jitted, x = jit(function), make_float32(1, 2, 3)
    calls = [(x, 0.5), (x, np.array(0.5)), (x[:2], x[1:])]
    for args in calls * 3:
        assert_same(jitted(*args), function(*args))
    assert len(dispatched) == len(calls)
    shift += 1
    assert_same(jitted(x, 0.25), function(x, 0.25))


def test_results_do_not_alias_inputs_or_each_other():
    jitted, x = jit(lambda x: (x, x[...])), make_float32(1, 2)
    first, second = jitted(x), jitted(x)
    assert len({array.ctypes.data for array in (x, *first, *second)}) == 5


def test_second_jit_uses_disk_cache(monkeypatch):
    def function(x):
        return x * 41

    x = make_float32(1, 2)
    jit(function)(x)
    monkeypatch.setattr(variants, "compile_module", lambda *_: pytest.fail("compiled again"))
    assert_same(jit(function)(x), x * 41)


def test_fast_path_handles_static_scalars_writes_and_fortran_order(monkeypatch):
    def function(a, b, n, s):
        a += b * n * math.sqrt(s)
        return a * 2 if s > 1 else a

    jitted, b = jit(function), np.asfortranarray(np.arange(6.0).reshape(2, 3))
    actual, expected, keys, flatten = b + 1, b + 1, [], dispatcher.flatten
    monkeypatch.setattr(dispatcher, "flatten", lambda *a: keys.append(1) or flatten(*a))
    for n, s in [(2, 4.0), (2, 9.0), (3, 9.0), (3, 0.25), (2, 16.0), (3, 0.5)]:
        assert_same([jitted(actual, b, n, s), actual], [function(expected, b, n, s), expected])
    assert len(keys) == 3
    with pytest.raises(ArgumentError, match="also reaches"):
        jitted(actual, actual, 2, 4.0)
    actual.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(actual, b, 2, 4.0)
    assert_same(actual, expected)


def test_gcd_lcm_and_float16_nextafter_match_numpy():
    def function(k, h):
        return np.gcd(k, k[::-1]), np.lcm(k, 6), np.nextafter(h, np.inf), np.nextafter(h, 0)

    k = np.array(
        [0, 0, -(2**63), 12, -18, 7540113804746346429, 4660046610375530309, 30, 4, 5, 6, 0]
    )
    h = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_same(jit(function)(k, h), call_eagerly(function, k, h), ulps=0)


def test_fast_path_rejects_different_container_structure():
    def function(tree):
        return [part[0] - part[-1] * 2 for part in tree.values()]

    jitted, a, b = jit(function), np.ones(3), np.arange(3.0)
    trees = [{"p": (a, b), "q": (b, 2)}, {"q": (b, 2), "p": (a, b)}, {"p": (a, b), "q": (b, 3)}]
    for tree in [*trees, {"p": (a, b, a), "q": (b, 2)}] * 2:
        assert_same(jitted(tree), function(tree))
    with pytest.raises(ArgumentError, match="MaskedArray"):
        jitted({"p": (a, np.ma.array(b)), "q": (b, 2)})
