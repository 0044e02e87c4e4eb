"""Every elementwise function and cast, on every element type, run natively against the oracle."""

from itertools import cycle

import numpy as np
import pytest
from native_cases import DTYPES, Case, M, N, check_natively, sample_typical_values
from random_programs.draft import compute_module_references

import treadle
from treadle.comparison import assert_matches
from treadle.dialects import graph
from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.types import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, Spec, get_dtype_kind

# The shape of the first operand, and of the others.
SHAPES = [
    ((15, 17), (15, 17)),
    ((M, N), (M, N)),
    ((3, 67), (67,)),
    ((131,), ()),
    ((17, 1), (1, 15)),
    ((N,), (N,)),
    ((2, 7, 13), (7, 1)),
]


def generate_with_extremes(random, dtype, shape):
    """Return half ordinary values and half edge cases of `dtype`."""
    if get_dtype_kind(dtype) == "f":
        extremes = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-40, 1e-3, -90, 1000, np.inf, -np.inf, np.nan]
    elif dtype == BOOL:
        extremes = [False, True]
    else:
        limits = np.iinfo(dtype)
        extremes = [0, 1, max(-1, limits.min), limits.bits, limits.min, limits.max]
    chosen = random.choice(np.array(extremes, dtype), shape)
    return np.where(random.random(shape) < 0.5, chosen, sample_typical_values(random, dtype, shape))


def generate_castable_values(random, dtype, shape):
    return random.uniform(0, 127, shape).astype(dtype)


def make_function_case(function, dtype, first, others):
    inputs = [(BOOL if function.name == "select" else dtype, first)]
    inputs += [(dtype, others)] * (function.arity - 1)
    return Case(
        function.name, lambda b, *xs: b.apply(function.name, *xs), inputs, generate_with_extremes
    )


def make_cast_case(source, target, shape):
    # A float that does not fit an integer type may convert to anything.
    narrowing = get_dtype_kind(source) == "f" and get_dtype_kind(target) in "iu"
    values = generate_castable_values if narrowing else generate_with_extremes
    return Case(f"cast to {target}", lambda b, x: b.cast(x, target), [(source, shape)], values)


def cycle_shapes(dtype):
    """Cycle through SHAPES from an offset set by `dtype`, so each function gets every shape."""
    start = DTYPES.index(dtype) % len(SHAPES)
    return cycle(SHAPES[start:] + SHAPES[:start])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_functions_match_oracle(dtype):
    functions = [f for f in FUNCTIONS.values() if get_dtype_kind(dtype) in f.kinds]
    if dtype in (FLOAT16, BFLOAT16):  # These are computed in float32, whose ULP is smaller.
        functions.remove(FUNCTIONS["nextafter"])
    pairs = zip(functions, cycle_shapes(dtype), strict=False)
    check_natively([make_function_case(function, dtype, *shapes) for function, shapes in pairs])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts_match_oracle(dtype):
    pairs = zip(DTYPES, cycle_shapes(dtype), strict=False)
    check_natively([make_cast_case(dtype, to, shape) for to, (shape, _) in pairs if to != dtype])


def test_empty_single_and_0d_operands_match_oracle():
    add, dtypes = FUNCTIONS["add"], map(np.dtype, ("float32", "int8"))
    shapes = [((0,), (0,)), ((0, 17), (17,)), ((17, 0), ()), ((1,), (1,)), ((), ()), ((), (15,))]
    check_natively([make_function_case(add, dtype, *pair) for dtype in dtypes for pair in shapes])


@pytest.mark.parametrize(("dtype", "step"), [(FLOAT32, 1 / 16), (FLOAT64, 1)], ids=str)
def test_gelu_negative_tail_is_accurate(dtype, step):
    """Each point is compared separately, so other points cannot widen its tolerance."""
    b = graph.ProgramBuilder()
    x = b.input("x", Spec(dtype, ()))
    module = b.finish([(f"y{n}", b.emit(graph.GeluOp, x, approximate=bool(n))) for n in (0, 1)])
    program = treadle.compile(module.clone())
    for point in np.arange(-12, 0, step, dtype)[:, None]:
        assert_matches(
            program(point.reshape(())), compute_module_references(module, [point.reshape(())])
        )


@pytest.mark.parametrize(("dtype", "bits"), [("int32", 22), ("uint32", 23), ("int64", 51)])
def test_integer_division_is_exact_beyond_float_precision(dtype, bits):
    divide, random = treadle.jit(lambda a, b: (a // b, a % b)), np.random.default_rng(0)
    for limit in 1 << bits, 4 << bits:
        b = np.exp2(random.uniform(0, 30, 4096)).astype(np.int64)
        a = np.clip(random.integers(0, limit, 4096) // b * b - 1, 0, None).astype(dtype)
        np.testing.assert_equal(divide(a, b.astype(dtype)), np.divmod(a, b.astype(dtype)))
