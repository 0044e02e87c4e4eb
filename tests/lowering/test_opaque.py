"""Scans, sorts and scatters, run natively against the oracle. A program holds many at once."""

from functools import partial

import numpy as np
import pytest
from native import compile_nests

from treadle.dialects.graph.builder import ProgramBuilder
from treadle.dialects.graph.indexing import ArgsortOp, ScanOp, ScatterOp, SortOp
from treadle.dialects.index import var
from treadle.dialects.interpreter import interpret
from treadle.dialects.types import ELEMENT_TYPES, INT32, Spec, get_dtype_kind
from treadle.lowering.math.expand import ExpandMathPass
from treadle.lowering.opaque import BuildOpaqueKernelsPass
from treadle.passes import nests

CLEANUP_PASSES = (
    nests.UnrollLoopsPass(),
    nests.SimplifyIndicesPass(),
    nests.RemoveUnitLoopsPass(),
    nests.FoldIfsPass(),
    nests.FuseIfsPass(),
    nests.HoistInvariantsPass(),
    nests.RemoveDeadValuesPass(),
)
SYMBOLIC = (var("a"), var("b"), var("c"))


def generate_array(shape, dtype, seed=0):
    """Return a random array with many ties and extreme values."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if get_dtype_kind(dtype) == "f":
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0], dtype)
        common = random.standard_normal(shape).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        special = np.array([limits.min, limits.max, 0, 1], dtype)
        common = random.integers(limits.min, limits.max, shape, dtype)
    return np.where(random.random(shape) < 0.2, random.choice(special, shape), common)


def check_against_oracle(specs, build, *calls, passes=CLEANUP_PASSES, target="host"):
    def build_module():
        b = ProgramBuilder()
        results = build(b, *[b.input(f"x{n}", spec) for n, spec in enumerate(specs)])
        return b.finish([(f"y{n}", result) for n, result in enumerate(results)])

    steps = [BuildOpaqueKernelsPass(target), *passes, ExpandMathPass()]
    compiled, oracle = compile_nests(build_module(), steps, threads=2), build_module()
    for arrays in calls:
        results = compiled(*arrays)
        results = results if isinstance(results, tuple) else [results]
        for n, (result, expected) in enumerate(
            zip(results, interpret(oracle, arrays), strict=True)
        ):
            assert result.dtype == expected.dtype
            if get_dtype_kind(result.dtype) == "f":
                result, expected = result.astype(float), expected.astype(float)
            shapes = [x.shape for x in arrays]
            np.testing.assert_array_equal(result, expected, f"result {n} of {shapes}")


def check_arrays(build, *arrays, **options):
    check_against_oracle([Spec(x.dtype, x.shape) for x in arrays], build, arrays, **options)


def build_sorts(b, x, axis=1):
    return [b.emit(SortOp, x, axis=axis), b.emit(ArgsortOp, x, axis=axis)]


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_scans_sorts_and_scatters_support_every_dtype(dtype):
    def build(b, x, updates, index):
        reducer = "max" if dtype.kind == "b" else "add"
        scans = [b.emit(ScanOp, x, reducer=reducer, axis=axis) for axis in range(2)]
        scatter = b.emit(ScatterOp, x, updates, index, combine=reducer, axis=0)
        # NumPy has no order for a NaN in bfloat16, so that is sorted in a test of its own.
        return [*scans, scatter, *(build_sorts(b, x) if dtype.kind != "V" else [])]

    index = np.array([4, -1, 0, 4], np.int8)
    check_arrays(build, generate_array((5, 203), dtype), generate_array((4, 203), dtype, 1), index)


def test_sorts_bfloat16():
    x = generate_array((2, 90), "bfloat16")
    x[np.isnan(x.astype(float))] = 2
    check_arrays(build_sorts, x)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sorts_symbolic_sizes(dtype):
    lengths = [*range(20), 31, 32, 33, 63, 64, 65, 128, 129, 192, 321, 1000, 4096, 70_001]
    shapes = [*[(2, n, 1) for n in lengths], (2, 70, 3), (0, 4, 2), (2, 4, 0)]
    check_against_oracle(
        [Spec(np.dtype(dtype), SYMBOLIC)],
        build_sorts,
        *[[generate_array(s, dtype)] for s in shapes],
    )


@pytest.mark.parametrize("length", [0, 1, 2, 3, 5, 9, 17, 64, 65, 1000])
def test_sorts_static_sizes(length):
    check_arrays(build_sorts, generate_array((7, length), "float32"))


@pytest.mark.parametrize("target", ["x86-64-v4", "aarch64"])
def test_sorts_with_block_sizes_of_other_targets(target):
    check_arrays(build_sorts, generate_array((2, 700), "int32"), target=target)


def test_sort_preserves_signed_zeros():
    b = ProgramBuilder()
    x = np.array([0.0, -0.0] * 50)
    module = b.finish([("y", b.emit(SortOp, b.input("x", Spec(x.dtype, x.shape)), axis=0))])
    assert np.signbit(compile_nests(module, [BuildOpaqueKernelsPass()])(x)).sum() == 50


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_top_k_matches_oracle(dtype):
    def build(b, x, short):
        cases = [(x, 1), (x, -5), (x, 70), (x, -200), (short, 3), (short, -3)]
        return [b.emit(op, y, axis=1, keep=n) for y, n in cases for op in (SortOp, ArgsortOp)]

    x = generate_array((4, 1003), dtype)
    x[1], x[2] = x[1, 0], np.sort(x[2])
    check_arrays(build, x, generate_array((2, 9, 3), dtype))


@pytest.mark.parametrize(("dtype", "length"), [("float32", 16_384), ("int64", 1_100_001)])
def test_sorts_long_vector_in_chunks(dtype, length):
    def build(b, x):
        return [*build_sorts(b, x, axis=0), b.emit(ArgsortOp, x, axis=0, keep=-300)]

    check_arrays(build, generate_array(length, dtype), target="x86-64-v3")


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sorts_vector_of_symbolic_length(dtype):
    calls = [[generate_array(length, dtype)] for length in (0, 1, 300, 9000, 30_001, 200_003)]
    check_against_oracle(
        [Spec(np.dtype(dtype), SYMBOLIC[:1])],
        partial(build_sorts, axis=0),
        *calls,
        target="x86-64-v3",
    )


def test_scans_cast_accumulator_and_result():
    def build(b, x):
        casts = {"within": np.dtype("float64"), "to": np.dtype("float16")}
        return [b.emit(ScanOp, x, reducer="add", axis=axis, **casts) for axis in range(2)]

    check_arrays(build, generate_array((9, 300), "int8"))


def test_scatters_disjoint_rows():
    def build(b, x, updates, rows, columns):
        return [b.emit(ScatterOp, x, updates, rows, columns, combine="add", axis=1, apart=True)]

    columns = np.random.default_rng(0).integers(-5, 5, (40, 900))
    arrays = generate_array((2, 40, 5), "int32"), generate_array((2, 40, 900), "int32")
    check_arrays(build, *arrays, np.arange(40)[:, None], columns)


@pytest.mark.parametrize("count", [40_001, var("count")], ids=["static", "symbolic"])
def test_scatters_many_updates_through_tables(count):
    def build(b, x, updates, index):
        return [b.emit(ScatterOp, x, updates, index, combine=c, axis=0) for c in ("add", "max")]

    def arrays(n):
        random = np.random.default_rng(n)
        updates = random.integers(-9, 9, (n, 3)).astype("float32")
        return generate_array((50, 3), "float32").round(), updates, random.integers(-20, 20, n)

    shapes = [((50, 3), "float32"), ((count, 3), "float32"), ((count,), "int64")]
    counts = [count] if isinstance(count, int) else [0, 5, 3000, 40_001]
    check_against_oracle(
        [Spec(np.dtype(dtype), shape) for shape, dtype in shapes], build, *map(arrays, counts)
    )


def scans(b, x):
    pairs = [("add", 0), ("mul", 1), ("add", 2), ("min", 1), ("max", 2)]
    return [b.emit(ScanOp, x, reducer=reducer, axis=axis) for reducer, axis in pairs]


@pytest.mark.parametrize("shape", [(7, 40, 3), (2, 3, 1100), (1, 1, 1), (3, 0, 2), (2, 2, 0)])
@pytest.mark.parametrize("passes", [(), CLEANUP_PASSES], ids=["plain", "tidied"])
def test_scans_follow_numpy_order(shape, passes):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    check_arrays(scans, x, passes=passes)


def test_scans_symbolic_sizes():
    shapes = [(7, 9, 3), (2, 3, 1100), (600, 1, 50), (0, 2, 2), (2, 0, 2), (2, 2, 0)]
    passes = (*CLEANUP_PASSES, nests.UnrollLoopsPass(factor=3, max_ops=99))
    calls = [[generate_array(shape, "float64")] for shape in shapes]
    check_against_oracle([Spec(np.dtype(float), SYMBOLIC)], scans, *calls, passes=passes)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("inner", [0, 1, 11, 1100])
def test_scatters_apply_in_order(inner, symbolic):
    def build(b, x, updates, rows, columns):
        combiners = ("set", "add", "min")
        return [b.emit(ScatterOp, x, updates, rows, columns, combine=c, axis=1) for c in combiners]

    rows, columns = np.array([[0], [-3], [2], [0]]), np.array([1, 3, 1], np.uint8)
    arrays = [
        generate_array((2, 3, 4, inner), "float32"),
        generate_array((2, 4, 3, inner), "float32", 1),
    ]
    specs = [Spec(x.dtype, x.shape) for x in (*arrays, rows, columns)]
    if symbolic:
        (a, b, c), count = SYMBOLIC, var("count")
        shapes = [(a, b, 4, c), (a, count, 3, c), (count, 1), (3,)]
        specs = [spec._replace(shape=shape) for spec, shape in zip(specs, shapes, strict=True)]
    check_against_oracle(specs, build, [*arrays, rows, columns])


@pytest.mark.parametrize(
    ("shape", "axis", "count", "dtype", "tolerance"),
    [
        ((2,), 0, 1_000_000, "float32", 1e-7),
        ((2, 3), 0, var("count"), "float32", 1e-7),
        ((2, 2, 11), 1, 50_000, "float32", 1e-7),
        ((2,), 0, var("count"), "float64", 4e-13),
    ],
    ids=["tables", "symbolic", "bands", "blocks"],
)
def test_long_scatter_sums_are_accurate(shape, axis, count, dtype, tolerance):
    """Sequential sums in the element type are off by at least 10 times the tolerance."""

    def make_update_shape(length):
        return (*shape[:axis], length, *shape[axis + 1 :])

    b, dtype = ProgramBuilder(), np.dtype(dtype)
    specs = Spec(dtype, shape), Spec(dtype, make_update_shape(count)), Spec(INT32, (count,))
    operands = [b.input(f"x{n}", spec) for n, spec in enumerate(specs)]
    module = b.finish([("y", b.emit(ScatterOp, *operands, combine="add", axis=axis))])
    program = compile_nests(module, [BuildOpaqueKernelsPass(), *CLEANUP_PASSES], threads=2)
    length, weight = count if isinstance(count, int) else 3_000_001, dtype.type(0.1)
    updates, indices = np.full(make_update_shape(length), weight), np.ones(length, INT32)
    actual = np.moveaxis(program(np.ones(shape, dtype), updates, indices), axis, 0)
    np.testing.assert_array_equal(actual[0], 1)
    np.testing.assert_allclose(actual[1].astype(float), 1 + length * float(weight), tolerance)
