"""Whole programs, scheduled for each target, against the oracle."""

import numpy as np
import pytest
from schedules import check_natively

import treadle
from treadle.dialects import graph
from treadle.dialects.index import maximum, minimum, var
from treadle.dialects.types import FLOAT32, INT32, INT64, Spec

TARGETS = ("x86-64-v3", "x86-64-v4", "aarch64")

N, M = var("N"), var("M")


def generate_integers(*shapes, dtype=FLOAT32):
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def finish_module(b, outputs):
    return b.finish([(f"y{n}", y) for n, y in enumerate(outputs)])


def test_factored_reductions_match_oracle_at_any_length():
    b = graph.ProgramBuilder()
    shapes = (N,), (N, 5), (70001, 3), (2, 100003)
    vector, rows, tall, wide = (b.input(f"x{n}", Spec(FLOAT32, s)) for n, s in enumerate(shapes))
    outputs = [
        b.apply("sub", b.reduce("add", vector, [0]), b.reduce("add", b.apply("abs", vector), [0])),
        b.reduce("add", rows, [0]),
        b.reduce("add", b.pad(rows, [1, 1], [2, 0], 1), [0, 1]),
        b.apply("sub", tall, b.reduce("max", tall, [0])),
        b.matmul(b.transpose(tall, (1, 0)), tall),
        b.reduce("add", wide, [1]),
    ]
    calls = [generate_integers((n,), (n, 5), *shapes[2:]) for n in (0, 1, 16384, 70001)]
    check_natively(finish_module(b, outputs), calls)


@pytest.mark.parametrize("target", TARGETS)
def test_packed_matmuls_handle_ragged_panels(target):
    b = graph.ProgramBuilder()
    left, right = (
        b.input("left", Spec(FLOAT32, (N, 131))),
        b.input("right", Spec(FLOAT32, (M, 131))),
    )
    weights = b.constant(generate_integers((131, 77))[0])
    outputs = [b.matmul(left, b.transpose(right, (1, 0))), b.matmul(right, weights)]
    calls = [generate_integers((n, 131), (m, 131)) for n, m in ((0, 3), (3, 0), (1, 1), (101, 203))]
    check_natively(finish_module(b, outputs), calls, target=target)


def test_invalid_index_raises_before_load():
    b = graph.ProgramBuilder()
    table, hops = b.input("table", Spec(FLOAT32, (N, 8))), b.input("hops", Spec(INT64, (9,)))
    rows = b.input("rows", Spec(INT32, (M,)))
    gathered = b.gather(table, [b.gather(hops, [rows])])
    module = finish_module(b, [b.reduce("add", gathered, [1]), b.apply("neg", rows)])
    table, hops = generate_integers((9, 8))[0], np.arange(-4, 5)
    rows = np.arange(50_000, dtype=np.int32) % 9
    run, calls = treadle.compile(module), [[table, hops, rows], [table[:0], hops, rows]]
    for invalid_index in (9, -10, 2**31 - 1, -(2**31)):
        calls.append([table, hops, np.append(rows, np.int32(invalid_index))])
        with pytest.raises(IndexError, match=str(invalid_index)):
            run(*calls[-1])
    calls += [
        [table, np.append(hops[1:], invalid_index), rows]
        for invalid_index in (9, 2**63 - 1, -(2**63))
    ]
    check_natively(module, calls)


@pytest.mark.parametrize("target", TARGETS[:2])
def test_gathers_with_clustered_indices_match_oracle(target):
    b = graph.ProgramBuilder()
    dtypes = [np.dtype(name) for name in ("float32", "float64", "uint8", "float16")]
    tables = [b.input(f"x{n}", Spec(dtype, (3, 150))) for n, dtype in enumerate(dtypes)]
    indices = b.input("at", Spec(INT64, (300,)))
    outputs = [b.gather(x, [indices], axis=1) for x in tables]
    outputs += [b.reindex(x, (3, 170), lambda i: [i[0], (i[1] + 140) % 150]) for x in tables]
    outputs.append(b.gather(b.reshape(tables[0], (450,)), [indices]))
    arrays = [np.arange(450).reshape(3, 150).astype(dtype) for dtype in dtypes]
    steps = np.arange(300)
    index_patterns = (
        steps // 2,
        149 - steps // 2,
        np.minimum(steps, 149),
        steps * 7 % 150,
        steps * 0 - 1,
    )
    check_natively(
        finish_module(b, outputs), [[*arrays, pattern] for pattern in index_patterns], target=target
    )


@pytest.mark.parametrize("target", TARGETS)
def test_wrapped_reflected_and_clamped_indices_match_oracle(target):
    b = graph.ProgramBuilder()
    x, vector = b.input("x", Spec(FLOAT32, (2, 400))), b.input("line", Spec(FLOAT32, (N,)))
    index_maps = (
        lambda i: minimum(maximum(i - 70, 70 - i, 0), 868 - i, 399),
        lambda i: minimum(maximum(i - 3, 0), 399),
        lambda i: (i + 333) % 400,
    )
    outputs = [
        b.reindex(x, (2, 540), lambda i, index_map=index_map: (i[0], index_map(i[1])))
        for index_map in index_maps
    ]
    outputs.append(b.reindex(x, (800,), lambda i: (1 - i[0] // 400, i[0] % 400)))
    outputs.append(b.reindex(vector, (500,), lambda i: (i[0] % N,)))
    calls = [[*generate_integers((2, 400)), np.arange(n, dtype=FLOAT32)] for n in (1, 64, 190)]
    check_natively(finish_module(b, outputs), calls, target=target)


def test_long_arg_reductions_return_first_index():
    b = graph.ProgramBuilder()
    x = b.input("x", Spec(FLOAT32, (4, 9001)))
    outputs = [b.emit(graph.ArgReduceOp, x, reducer=name, axis=1) for name in ("max", "min")]
    (rows,) = generate_integers((4, 9001))
    rows[1, [8600, 8999]], rows[2, -1], rows[3, [5000, 7000]] = 9, -9, np.nan
    check_natively(finish_module(b, outputs), [[rows]])
