"""Loops, indices, memory and the entry, run natively."""

import ctypes
import mmap
import random

import numpy as np
import pytest
from native import compile_nests, run_map_kernel

from treadle.dialects.index import evaluate, maximum, minimum, var
from treadle.dialects.types import INT32, INT64
from treadle.errors import BoundsError

N_F32 = "tensor<?xf32, #treadle.dims<N>>"


def format_program(body, x=N_F32, y=N_F32, element="f32", extra=""):
    return f"""
    {extra}
    func.func private @k(%x: memref<?x{element}>, %y: memref<?x{element}>) {{
      {body}
      func.return
    }}
    func.func @main(%x: {x}) -> {y} {{
      %y = loop.launch @k with %x : {y}
      func.return %y : {y}
    }}"""


def generate_index(rng, names, depth):
    if depth == 0:
        return var(rng.choice(names)) * rng.choice([1, 1, 2, -1, -3]) + rng.randint(-9, 9)
    a, b = generate_index(rng, names, depth - 1), generate_index(rng, names, rng.randrange(depth))
    divisor = rng.choice([2, 3, 8, var("N"), var("N") + 1])
    return rng.choice([a + b, a * b, a // divisor, a % divisor, minimum(a, b), maximum(a, b)])


@pytest.mark.parametrize("lanes", [None, 5, 24])
def test_random_indices_match_evaluate(lanes):
    rng, names = random.Random(lanes or 1), ["t0", "N", *(["lane"] * 2 if lanes else [])]
    indices = [generate_index(rng, names, depth) for depth in (0, 1, 1, 2, 2, 3) * 4]
    indices += [var("N") * 2**33 - var(names[-1]), var(names[-1]) * 2**32 - var("N") * 2**30]

    def build(b, _):
        values = [b.index(index, dtype, lanes) for index in indices for dtype in (INT64, INT32)]
        return values + [b.holds(index, lanes) for index in indices]

    results = run_map_kernel(build, np.zeros(53), lanes=lanes)
    tile, lane = np.divmod(np.arange(53), lanes or 1)
    for n, index in enumerate(indices):
        expected = np.broadcast_to(evaluate(index, {"t0": tile, "lane": lane, "N": 53}), 53)
        assert np.array_equal(results[2 * n], expected), index
        assert np.array_equal(results[2 * n + 1], expected.astype(np.int32)), index
        assert np.array_equal(results[2 * len(indices) + n], expected >= 0), index


def test_unused_division_by_zero_does_not_trap():
    body = """loop.parallel t0 < N {
      loop.for i0 < N - 1 {
        %0 = loop.load %x[(t0 + 7) mod (N - 1)] : f32
        loop.yield
      }
      %1 = loop.index (t0 + 7) floordiv (N - 1) : i64
      %2 = loop.cast %1 : f32
      %3 = loop.holds N - 2 : i1
      %4 = loop.load %x[t0] : f32
      %5 = loop.select %3, %2, %4 : f32
      loop.store %5, %y[t0]
      loop.yield
    }"""
    run = compile_nests(format_program(body))
    assert run(np.float32([5])).tolist() == [5]
    assert run(np.zeros(3, np.float32)).tolist() == [3, 4, 4]


def test_triangular_and_non_affine_loops_run_with_scratch_and_calls():
    helper = """func.func private @twice(%v: f32) -> f32 {
      %0 = loop.add %v, %v : f32
      func.return %0 : f32
    }"""
    body = """%odd = loop.alloc 3 : memref<?xf32>
    %copy = loop.alloc N : memref<?xf32>
    %zero = loop.constant 0.0 : f32
    loop.parallel t0 < N cycles = N * 1000 {
      loop.for i0 < min(t0 + 1, N) {
        %0 = loop.load %x[i0] : f32
        %1 = func.call @twice(%0) : (f32) -> f32
        loop.store %1, %copy[i0]
        loop.yield
      }
      loop.store %zero, %odd[2]
      %sum = loop.for i0 < t0 floordiv 2 carry(%outer = %zero) {
        %2 = loop.for i1 < i0 - 1 carry(%inner = %outer) {
          %3 = loop.load %copy[i0 + i1] : f32
          %4 = loop.add %inner, %3 : f32
          loop.yield %4
        }
        loop.yield %2
      }
      %even = loop.holds 0 - t0 mod 2 : i1
      %5 = loop.if %even {
        loop.yield %sum
      } else {
        %6 = loop.load %odd[2] : f32
        loop.yield %6
      } : f32
      loop.store %5, %y[t0]
      loop.yield
    }"""
    run = compile_nests(format_program(body, extra=helper), threads=2)
    for n in (0, 1, 17, 101):
        x = np.arange(n, dtype=np.float32)
        sums = [sum(2 * x[i + j] for i in range(t // 2) for j in range(i - 1)) for t in range(n)]
        assert run(x).tolist() == [0 if t % 2 else total for t, total in enumerate(sums)]


def copy_beside_guard_page(values, at_end):
    """Return a copy of `values` that starts, or with `at_end` ends, at a guard page."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for guard_offset in (0, 2 * page):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard_offset), page, 0)
            == 0
        )
    start = 2 * page - values.nbytes if at_end else page
    array = memory[start : start + values.nbytes].view(values.dtype)
    array[:] = values
    return array


@pytest.mark.parametrize(
    ("element", "dtype"), [("f32", "float32"), ("i8", "int8"), ("f16", "float16")]
)
@pytest.mark.parametrize("lanes", [5, 24])
def test_vectors_access_only_active_lanes(element, dtype, lanes):
    vector, tensor = f"vector<{lanes}x{element}>", f"tensor<{3 * lanes}x{element}>"
    body = f"""loop.parallel t0 < 1 {{
      loop.prefetch %x[-1000] level = 1
      %late = loop.holds lane - 2 : vector<{lanes}xi1>
      %early = loop.holds 1 - lane : vector<{lanes}xi1>
      %0 = loop.load %x[{2 * lanes}] : {vector}
      %1 = loop.load %x[-2] with %late : {vector}
      %2 = loop.load %x[{3 * lanes - 2}] with %early : {vector}
      loop.store %2, %y[{2 * lanes}]
      loop.store %1, %y[{lanes}]
      loop.store %1, %y[-2] with %late
      loop.store %0, %y[0]
      loop.yield
    }}"""
    run = compile_nests(format_program(body, tensor, tensor, element))
    x = np.arange(1, 3 * lanes + 1).astype(dtype)
    expected = [*x[2 * lanes :], 0, 0, *x[: lanes - 2], *x[-2:], *[0] * (lanes - 2)]
    for at_end in (False, True):
        assert run(copy_beside_guard_page(x, at_end)).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool"])
def test_lane_ops_and_loaded_indices_match_numpy(dtype):
    x = (np.arange(6) * 7 % 5).astype(dtype)
    indices = np.array([5, 0, 3, 3, 1, 2])

    def build(b, values, positions):
        buffer = values.owner.source
        scalars = [b.extract(values, lane) for lane in range(6)]
        pair = b.vector([scalars[4], scalars[0]])
        loaded = b.cast(b.apply("sub", b.extract(positions, 2), 5), INT32)
        return [
            b.gather(buffer, positions, None),
            b.gather(buffer, b.cast(positions, INT32), b.holds(2 - var("lane"), 6)),
            b.shuffle(pair, values, [7, 0, 1, 2, 3, 4]),
            b.shuffle(b.shuffle(values, pair, [6, -1, 2]), pair, [0, 2, 3, 4, 0, 0]),
            b.splat(b.load(buffer, [var("v0") % 6], [loaded]), 6),
            *(b.splat(b.any(b.apply("eq", positions, n)), 6) for n in (2, 4)),
        ]

    expected = [
        x[indices],
        [*x[indices[:3]], 0, 0, 0],
        x[[5, 4, 0, 0, 1, 2]],
        x[[4, 2, 4, 0, 4, 4]],
    ]
    expected += [x[[4] * 6], [True] * 6, [False] * 6]
    results = run_map_kernel(build, x, indices, lanes=6)
    assert [result.tolist() for result in results] == [list(values) for values in expected]


def test_gather_does_not_read_masked_lanes():
    body = """loop.parallel t0 < 1 {
      %positions = loop.index lane * 2 : vector<8xi32>
      %mask = loop.holds N - 1 - lane * 2 : vector<8xi1>
      %0 = loop.gather %x, %positions, %mask : vector<8xf32>
      loop.store %0, %y[0]
      loop.yield
    }"""
    run = compile_nests(format_program(body, y="tensor<8xf32>"))
    assert run(copy_beside_guard_page(np.float32([1, 2, 3]), at_end=True)).tolist() == [
        1,
        3,
        0,
        0,
        0,
        0,
        0,
        0,
    ]
    assert run(copy_beside_guard_page(np.float32([]), at_end=True)).tolist() == [0] * 8


def test_weights_load_and_bounds_checks_report_location():
    text = """
    func.func private @find(%i: memref<?xi64>, %offender: memref<?xi64>) {
      loop.parallel t0 < 1 {
        %0 = loop.load %i[0] : i64
        %limit = loop.constant 3 : i64
        %none = loop.constant -9223372036854775808 : i64
        %1 = loop.lt %0, %limit : i1
        %2 = loop.select %1, %none, %0 : i64
        loop.store %2, %offender[0]
        loop.yield
      }
      func.return
    }
    func.func private @take(%table: memref<?xi64>, %i: memref<?xi64>, %y: memref<?xi64>) {
      loop.parallel t0 < 1 {
        %0 = loop.load %i[0] : i64
        %1 = loop.load %table[v0] with %0 : i64
        loop.store %1, %y[0]
        loop.yield
      }
      func.return
    }
    func.func @main(%i: tensor<i64>) -> tensor<i64> {
      %first = graph.constant dense<[2, 1099511627776, 0]> : tensor<3xi64>
      %second = graph.constant dense<[10, 20, 30]> : tensor<3xi64>
      %0 = loop.launch @find with %i : tensor<i64>
      loop.check %0 limit = 3 loc("model.py":1:2)
      %j = loop.launch @take with %first, %i : tensor<i64>
      %1 = loop.launch @find with %j : tensor<i64>
      loop.check %1 limit = 3 loc("model.py":3:4)
      %y = loop.launch @take with %second, %j : tensor<i64>
      func.return %y : tensor<i64>
    }"""
    run = compile_nests(text)
    assert (run(0), run(i=2)) == (30, 10)
    with pytest.raises(BoundsError, match=r"model.py:1:2: index 99 .* size 3"):
        run(99)
    with pytest.raises(BoundsError, match=r"model.py:3:4: index 1099511627776 "):
        run(1)
