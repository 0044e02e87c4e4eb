"""Tensors of more than 2^31 elements.

The input is untouched zero pages except for MARKS, so it uses no memory. Results of that size do,
and are left to `pytest -m gigabytes`.
"""

import mmap

import numpy as np
import pytest

import treadle
from treadle.dialects import graph
from treadle.dialects.index import var
from treadle.dialects.types import BOOL, INT64, Spec
from treadle.runtime.executable import prefer_huge_pages

INT8 = np.dtype(np.int8)
ROWS, COLUMNS = 2**15 + 3, 2**16 + 1
SIZE = ROWS * COLUMNS
MARKS = {5: 1, 2**31 - 1: 2, 2**31: -3, 2**31 + 70_000: 9, SIZE - 1: 4}
INDICES, VALUES = np.array([*MARKS]), np.array([*MARKS.values()], INT8)


@pytest.fixture(scope="module")
def marked():
    memory = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    prefer_huge_pages(memory)
    array = np.frombuffer(memory, INT8)
    array[INDICES] = VALUES
    return array.reshape(ROWS, COLUMNS)


@pytest.fixture(params=["static", "symbolic"])
def run(request, marked):
    """`build(b, matrix, vector)` returns the outputs; both inputs are views of `marked`."""

    def run(build):
        b, arrays = graph.ProgramBuilder(), (marked, marked.ravel())
        symbolic = (var("N"), var("M")), (var("K"),)
        shapes = symbolic if request.param == "symbolic" else [x.shape for x in arrays]
        outputs = build(b, *[b.input(f"x{n}", Spec(INT8, s)) for n, s in enumerate(shapes)])
        return treadle.compile(b.finish([(f"y{n}", y) for n, y in enumerate(outputs)]))(*arrays)

    return run


def assert_only_nonzeros(array, indices, values):
    np.testing.assert_array_equal(array.ravel()[indices], values)
    assert np.count_nonzero(array.view(BOOL)) == len(indices)


def test_reductions_and_gathers_use_64_bit_indices(run):
    def build(b, matrix, vector):
        return [
            b.reduce("add", b.cast(b.apply("eq", vector, 0), INT64), [0]),
            b.reduce("add", b.transpose(matrix, (1, 0)), [1]),
            b.reduce("max", b.apply("lt", matrix, 0), [1]),
            b.emit(graph.ArgReduceOp, vector, reducer="max", axis=0),
            b.gather(vector, [b.constant(np.append(INDICES, INDICES - SIZE))]),
            b.gather(matrix, [b.constant(i, np.int32) for i in divmod(INDICES, COLUMNS)]),
        ]

    zeros, sums, has_negative, argmax, gathered_1d, gathered_2d = run(build)
    assert zeros == SIZE - len(MARKS)
    assert_only_nonzeros(sums, INDICES % COLUMNS, VALUES)
    assert_only_nonzeros(has_negative, [2**31 // COLUMNS], True)
    assert argmax == 2**31 + 70_000
    np.testing.assert_array_equal(gathered_1d, np.tile(VALUES, 2))
    np.testing.assert_array_equal(gathered_2d, VALUES)


@pytest.mark.gigabytes
def test_elementwise_uses_64_bit_indices(run):
    positive = run(lambda b, matrix, vector: [b.apply("gt", matrix, 0)])
    assert_only_nonzeros(positive, INDICES[VALUES > 0], True)


@pytest.mark.gigabytes
def test_transpose_uses_64_bit_indices(run):
    rows, columns = divmod(INDICES, COLUMNS)
    transposed = run(lambda b, matrix, vector: [b.transpose(matrix, (1, 0))])
    assert_only_nonzeros(transposed, columns * ROWS + rows, VALUES)


@pytest.mark.gigabytes
def test_scan_uses_64_bit_indices(run):
    totals = run(lambda b, matrix, vector: [b.emit(graph.ScanOp, vector, reducer="add", axis=0)])
    for segment, total in zip(np.split(totals, INDICES), [0, *np.cumsum(VALUES)], strict=True):
        assert segment.min() == total == segment.max()
