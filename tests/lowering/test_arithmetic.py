"""Every function and cast that is lowered directly, against NumPy, bit for bit."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from native import run_map_kernel

from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.types import BFLOAT16, BOOL, ELEMENT_TYPES, FLOAT16, get_dtype_kind

FUNCTION_NAMES = (
    "add sub mul div fma neg abs max min sqrt floor ceil round trunc copysign and or xor not"
)
FUNCTION_NAMES += " shl shr eq ne lt le gt ge"
DIVISIONS = ["floor_div", "mod", "trunc_div", "rem"]
DTYPES = list(ELEMENT_TYPES)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_edge_values(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if get_dtype_kind(dtype) == "f":
        limits = ml_dtypes.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2.5, 3.25, 100, limits.smallest_subnormal, limits.max, np.inf]
        return np.array([np.nan, *sizes, *[-float(x) for x in sizes]], np.float64).astype(dtype)
    limits = np.iinfo(dtype)
    small = [0, 1, 2, 3, 7, 100, limits.bits - 1, limits.bits, limits.bits + 1]
    ends = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    return np.concatenate([np.array([*small, -1, -2, -7]).astype(dtype), ends])


def assert_same(actual, expected, label, signed_zeros=True):
    assert actual.dtype == expected.dtype, label
    if get_dtype_kind(actual.dtype) == "f":
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        if signed_zeros:
            numbers = ~np.isnan(expected)
            assert np.array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers])), label
    np.testing.assert_array_equal(actual, expected, label)


@pytest.mark.parametrize("lanes", [None, 5])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_functions_match_numpy(dtype, lanes):
    names = FUNCTION_NAMES.split() + (DIVISIONS if dtype.kind in "iu" else [])
    functions = [
        FUNCTIONS[name] for name in names if get_dtype_kind(dtype) in FUNCTIONS[name].kinds
    ]
    x, y = (grid.ravel() for grid in np.meshgrid(make_edge_values(dtype), make_edge_values(dtype)))

    def build(b, x, y):
        chosen = b.apply("select", b.apply("lt", x, y), x, y)
        return [chosen, *(b.apply(f.name, *(x, y, y)[: f.arity]) for f in functions)]

    chosen, *results = run_map_kernel(build, x, y, lanes=lanes)
    assert_same(chosen, np.where(x < y, x, y), "select")
    for f, result in zip(functions, results, strict=True):
        # Which zero NumPy's maximum picks depends on the processor.
        assert_same(result, f.meaning(*(x, y, y)[: f.arity]), f.name, f.name not in ("max", "min"))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "float32"])
def test_constant_operands_match_numpy(dtype):
    dtype = np.dtype(dtype)
    names = ["max", "min", *([] if dtype.kind == "f" else DIVISIONS)]
    x = make_edge_values(dtype)
    numbers = [0, -np.inf, np.nan] if dtype.kind == "f" else [0, -1, 7, -8]
    cases = [
        (name, np.array(number).astype(dtype), order)
        for name, number, order in itertools.product(names, numbers, (1, -1))
        if order == 1 or name not in DIVISIONS
    ]

    def build(b, x):
        return [b.apply(name, *(x, number.item())[::order]) for name, number, order in cases]

    for (name, number, order), result in zip(cases, run_map_kernel(build, x, lanes=8), strict=True):
        expected = FUNCTIONS[name].meaning(*(x, number)[::order])
        assert_same(result, expected, f"{name} {number}", signed_zeros=False)


@pytest.mark.parametrize("lanes", [None, 5])
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_match_numpy(source, lanes):
    x = make_edge_values(source)
    results = run_map_kernel(lambda b, x: [b.cast(x, dtype) for dtype in DTYPES], x, lanes=lanes)
    for dtype, result in zip(DTYPES, results, strict=True):
        fits = slice(None)
        if get_dtype_kind(source) == "f" and dtype.kind in "iu":
            truncated = np.trunc(x.astype(np.float64))
            fits = (truncated >= np.iinfo(dtype).min) & (truncated < np.iinfo(dtype).max + 1.0)
        assert_same(result[fits], x.astype(dtype)[fits], str(dtype))


def test_out_of_range_float_cast_is_not_poison():
    def build(b, x):
        integer = b.cast(b.constant(1e30, x_dtype, 8), np.dtype(np.int32))
        return [b.apply("or", integer, -1), b.apply("sub", b.apply("add", integer, 7), integer)]

    x_dtype = np.dtype(np.float32)
    ones, sevens = run_map_kernel(build, np.zeros(8, x_dtype), lanes=8)
    assert (ones == -1).all() and (sevens == 7).all()


@pytest.mark.parametrize("half", [FLOAT16, BFLOAT16], ids=str)
@pytest.mark.parametrize("source", ["float32", "float64", "int32", "int64", "uint64"])
def test_narrowing_rounds_once(source, half):
    """Next to a tie, double rounding through a wider type would pick the wrong neighbour."""
    source = np.dtype(source)
    grid = np.arange(1, 0x7BFF, 37, dtype=np.uint16)
    lows, highs = ((grid + step).view(half).astype(np.float64) for step in (0, 1))
    ties = (lows + highs) / 2
    if source.kind == "f":
        ties = ties.astype(source)
        neighbours = [np.nextafter(ties, source.type(end)) for end in (0, np.inf)]
    else:
        usable = (highs - lows >= 2) & (highs < np.iinfo(source).max)
        grid, ties = grid[usable], ties[usable].astype(source)
        neighbours = [ties - 1, ties + 1]
    x = np.concatenate([*neighbours, ties])
    expected = np.concatenate([grid, grid + 1, grid + grid % 2]).view(half)
    if source.kind != "u":
        x, expected = np.concatenate([x, -x]), np.concatenate([expected, -expected])
    assert len(x) > 100
    assert_same(run_map_kernel(lambda b, x: [b.cast(x, half)], x, lanes=8)[0], expected, "cast")


@pytest.mark.parametrize("lanes", [None, 8, 128])
def test_constants_survive_printing(lanes):
    """xDSL has misprinted infinities, negative zero and long vectors of i1."""
    floats = [-np.inf, np.nan, 0.0, -0.0, 1e-45, 0.1, 16777215.0, 1e22]
    cases = [(x, np.dtype(dtype)) for x in floats for dtype in ("float32", "float64")]
    cases += [(True, BOOL), (False, BOOL), (-0.1, BFLOAT16), (2**64 - 1, np.dtype("uint64"))]
    cases += [(-(2**63), np.dtype("int64")), (200, np.dtype("uint8"))]
    results = run_map_kernel(
        lambda b, _: [b.constant(*case, lanes) for case in cases], np.zeros(3), lanes=lanes
    )
    for (number, dtype), result in zip(cases, results, strict=True):
        assert_same(result, np.full(3, number, dtype), f"{number} {dtype}")
