"""Each traced function against NumPy: values, dtypes, scalars, and the class of each error."""

import numpy as np
import pytest
from numpy_cases import (
    CASES,
    INPUTS,
    assert_same,
    build_expression_function,
    call_eagerly,
    call_interpreted,
)

from treadle import TreadleError, UnsupportedError

UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature} - {np.isnat},
    key=lambda f: f.__name__,
)


@pytest.mark.parametrize("case", [case for family in CASES.values() for case in family])
def test_expression_matches_numpy(case):
    function = build_expression_function(case)
    assert_same(call_interpreted(function, **INPUTS), call_eagerly(function, **INPUTS))


@pytest.mark.parametrize(
    "case",
    """
    np.sort(g, descending=True); np.sort(u, 0, descending=True); np.sort(m, None, descending=True)
    np.argsort(k // 20, stable=True, descending=True); g.argsort(0, stable=True, descending=True)
    (o := k + 0).sort(descending=True) or o; np.partition(v, 1, descending=True)[1]
    np.argpartition(v, 3, descending=True)[3]; np.top_k(x, 2); np.top_k(g, 2)[0]; np.top_k(x, 0)
    np.top_k(y, 3, axis=None, mode="smallest"); np.top_k(t, 2, axis=0); np.minmax(g, 1)
    np.minmax(k, 0, keepdims=True, initial=3); np.minmax(x, 1, where=m, initial=(9, -9))
    np.pad(t, {1: (1, 2), -1: 1}); np.size(t, (0, 2)); np.append(x, s); np.positive(m); np.minmax(x)
    np.add.outer(s, x); np.add.outer(z, 2); np.add.outer([1, 2], u); np.add.outer(n, s)
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_recent_numpy_functions_match_numpy(case):
    test_expression_matches_numpy(case)


def make_edge_values(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        magnitudes = [
            0,
            limits.smallest_subnormal,
            limits.tiny,
            0.5,
            1,
            2.75,
            8,
            90,
            limits.max,
            np.inf,
        ]
        return np.array([*magnitudes, *[-magnitude for magnitude in magnitudes], np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    small = np.array([0, 1, 2, 7, 100, -1, -3, -126, -1070]).astype(dtype)
    return np.append(small, np.array([limits.min, limits.max], dtype))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_ufunc_matches_numpy_for_every_real_dtype(ufunc):
    loops = [types[: ufunc.nin] for types in ufunc.types if set(types) <= set("?bBilLefd->")]
    assert loops
    for loop in loops:
        operands = list(np.meshgrid(*[make_edge_values(np.dtype(code)) for code in loop]))
        if ufunc is np.power and loop[1] in "bil":
            operands[1] = np.maximum(operands[1], 0)
        actual, expected = call_interpreted(ufunc, *operands), call_eagerly(ufunc, *operands)
        assert_same(actual, expected, loop, ulps=2, floor=float("logadd" in ufunc.__name__))
        if ufunc in (np.modf, np.ldexp, np.frexp, np.spacing, np.deg2rad):
            is_number = ~np.isnan(expected)
            assert (np.signbit(actual) == np.signbit(expected))[is_number].all()


@pytest.mark.parametrize(
    "case",
    """
    x + t; x @ x; x @ z; np.dot(x, x); x.reshape(7); x.sum(2); x.sum((0, 0)); x.argmax(-3); e.max()
    e.argmin(0); x[4]; x[0, 0, 0]; x[..., ...]; x[1.5]; x[v]; x[[0, 9]]; x[i, [0, 1]]; x[::0]
    x[[True]]; x.transpose(0); x.swapaxes(0, 2); x.squeeze(0); np.concatenate([x, v]); -m; m - m
    np.concatenate([z, z]); np.stack([x, y.T]); np.split(x, 3); np.broadcast_to(x, 5); u + 300
    x & 1; k ** -1; np.einsum("ij,jk", x, x); np.einsum("i", x); np.pad(x, -1); np.pad(x, 1.5)
    np.tensordot(x, t); np.moveaxis(x, 0, 5); np.sort(x, 2); np.cumsum(x, 2); np.flip(x, 3); len(z)
    x.max(where=m); windows(v, 6); np.diff(z); np.linalg.norm(t, 1); np.take(x, 20); np.tile(x, -1)
    np.average(x, weights=v); x.astype(int, casting="safe"); np.repeat(x, -1); np.take(v, x)
    np.where(m, u, 300); np.concatenate([u, -1], None); np.top_k(x, 6); np.top_k(x, 1, mode="")
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_errors_have_numpy_exception_class(case):
    function = build_expression_function(case)
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as expected:
        function(**INPUTS)
    with pytest.raises(TreadleError, match=r"^<string>:1:\d+: ") as actual:
        call_interpreted(function, **INPUTS)
    for error_class in (ValueError, TypeError, IndexError, OverflowError, np.exceptions.AxisError):
        assert isinstance(actual.value, error_class) == isinstance(expected.value, error_class)


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ("x[m]", "returning it .* np.where"),
        ("np.where(m)", "np.where\\(mask, a, b\\)"),
        ("len(x[m])", "its shape"),
        ("np.sort(x[m]).sum()", "numpy.sort"),
        ("(x[m] + x[~m]).sum()", "another mask"),
        ("(x[m] + v).sum()", "fixed length"),
        ("np.bincount(i + 1)", "minlength"),
        ("np.fft.fft(x)", "numpy.fft.fft"),
        ("np.linalg.solve(g, g)", "numpy.linalg.solve"),
        ("np.sort(x * 1j)", "complex"),
        ("np.clip(x * 1j, 0, 1)", "complex"),
        ("np.unique(x)", "depend on the data"),
        ("np.linalg.inv(g)", "numpy.linalg.inv"),
        ("np.power.at(x, i, 1)", "power.at"),
        ("np.subtract.reduce(x)", "order"),
        ("np.add(x, 1, order='F')", "order"),
        ("np.add(x, 1, where=m)", "unset"),
        ("np.zeros_like(x, subok=False)", "subok"),
        ("x.ravel('K')", "order='K'"),
        ("np.pad(x, 1, 'mean')", "mode='mean'"),
        ("np.pad(x, 1, 'reflect', reflect_type='odd')", "reflect_type"),
        ("np.median(x, overwrite_input=True)", "overwrite_input"),
        ("np.quantile(x, 0.5, method='lower')", "method"),
        ("np.linalg.norm(x, 2)", "matrix norm"),
        ("y.astype(int, casting='same_value')", "same_value"),
        ("np.minmax(x, 0, (v + 0, v + 0))", "`out`"),
        ("x.view('i4')", "ndarray.view"),
        ("x + np.ma.masked_less(np.arange(5), 2)", "MaskedArray"),
    ],
)
def test_unsupported_operation_error_names_cause(case, advice):
    with pytest.raises(UnsupportedError, match=advice):
        call_interpreted(build_expression_function(case), **INPUTS)
