"""Writes, Python floats, locations, and operations that a tracer rejects."""

import math
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy_cases import INPUTS, assert_same, call_interpreted

from treadle import ArgumentError, DTypeError, TreadleError, UnsupportedError
from treadle.dialects.locations import format_location
from treadle.dialects.program import get_entry_function
from treadle.frontends.numpy.faults import TracingError
from treadle.frontends.numpy.program import trace_function

X, INDICES = INPUTS["x"], INPUTS["i"]


def build_function(statements):
    """Return a function of `x` and `i` that sets `y = x * 2`, runs `statements` and returns `y`."""
    scope = {"np": np, "math": math}
    exec(f"def function(x, i):\n y = x * 2; {statements}\n return y", scope)
    return scope["function"]


@pytest.mark.parametrize(
    "statements",
    [
        "y += 1",
        "z = y; z *= x",
        "y += np.ones(5)",
        "y = y.reshape(-1); y -= 1",
        "y = x.copy(); y **= 2",
        "y = x.flatten(); y[3] = 0",
        "np.exp(y, out=y)",
        "np.divide(1, x, out=y, where=x > 0)",
        "np.clip(y, 0, 1, out=y)",
        "np.add(1, 2, out=y)",
        "y[1] = 7",
        "y[1:3, 2:] = x[:2, :3]",
        "y[1:] = y[:-1]",
        "y[1:] += y[:-1]",
        "y[:, 0] *= 2; y[0, 0] += 1",
        "y[::2, ::-1] = x[None, :1]",
        "y[2:2] = 1",
        "y[i] = x[:3]",
        "y[i, i] += 1",
        "y[i[0]] -= 1",
        "y[y < 0] = 0",
        "y[x[:, 0] > 0] = x.sum()",
        "y[np.eye(4, 5, dtype=bool)] = [1, 2, 3, 4]",
        "y = np.zeros_like(x, int); y[...] = x * 9",
        "y.sort(0)",
        "y.fill(3)",
        "z = y[0, 0]; z += 1",
        "z = y[i]; z += 1",
        "z = x.sum(); y = z; z += 1",
        "z = y + 1; y += 1; y = y * z",
        "c = np.arange(5.0); y = y + c; c[0] = 9; y = y + c",
        "y[0, 0] = max(x[1, 1], 0) + min(x[2, 2], x[3, 3], 9); y[1] = type(y) is np.ndarray",
        "y = np.zeros(5, complex); y.imag = x[0]",
        "x += 1; x[0] = 1; z = x.T[1:]; z *= 2; np.sum(y, 0, out=x[0])",
        "z = y[1:]; z += 1; y[:3] = z; y[0][1] = 1",
        "z = y.T; y += 1; y = z",
        "z = np.einsum('ij->ji', y); z[1] += 1; np.einsum('ii->i', y[:, 1:])[:] = 7",
        "z = y[i[0]]; z += 1; y[1, 2] = 9; y[0] = z; y[i[1], 1:] = 3; y[None, :, i[2]] = 4",
        "z = np.diagonal(y, 1); w = np.broadcast_to(y[0], (2, 5)); y += 1; y = z + w[:, 1:]",
        "y[:, ::2].ravel()[0] = 9; y[1:].ravel()[0] = 8; y[:, :4:2].T.reshape(-1)[0] = 7",
        "y = np.zeros(5); v = y[1:]; v += x[0, 1:]; y[0] = x[0, 0]",
        "y = np.empty((4, 5), order='F'); y[:] = x; y.reshape(-1)[0] = 1; y.T.ravel()[1] = 2",
        "y = np.eye(5); z = y.T[::-1]; z[0] = 4; y[1] += x[0]; y = z * np.linspace(0, 1, 5)",
        "from numpy import ones as new; y = new(5); y[i] = x[0, :3]",
        "import numpy; y = numpy.mgrid[:4, :5][0] * 1.0; y += x",
        "np.asarray(y)[0] = 1; np.array(y)[1] = 2; np.ascontiguousarray(y)[2] = 3",
        "y = np.array([[x[0, 0], 1], [2, y.sum()]]); y[0] *= np.full(2, x[1, 1])",
        "y = np.arange(9)[i] + np.eye(3).dot(i); y[0] = math.exp(x[0, 0])",
        "np.add.at(y, (i, 0), 2); np.maximum.at(y, i, x[0]); np.subtract.at(y, (..., i), 1)",
        "np.fill_diagonal(y, x[0]); np.copyto(y, 1, where=x > 1); np.putmask(y, x < -1, 5)",
        "np.put_along_axis(y, x.argmax(1)[:, None], 0, 1); y[[i[0], i[2]]] = y[[i[2], i[0]]]",
        "y[x > 0] = np.sqrt(x[x > 0]) + y[x > 0]; y[y < 0] *= 2",
        "m = x[:, 0] > 0; y[m] = x[0]; y[m, 1] += x[m][:, 2]; y[:, x[0] > 0] -= 1",
        "at = np.where(x > 0); y[at] = x[at] * 3; m = x > 0; z = y[m]; m[:] = False; y += z.sum()",
        "y = y * 1j; y.real[1:] = x[1:]; z = y.imag; y[0] += 2j; y[1] = z[0]; y.imag *= 2",
    ],
)
def test_in_place_writes_match_numpy(statements):
    function, actual, expected = build_function(statements), X.copy(), X.copy()
    assert_same(
        (call_interpreted(function, actual, INDICES), actual),
        (function(expected, INDICES), expected),
    )


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("y = y.T * 2; z = y.reshape(-1); z += 1", "order in memory"),
        ("y = y.T * 2; z = y.reshape(-1); y += 1; y = z", "order in memory"),
        ("y = np.zeros(4); z = y.view('i8'); y += x[0, 0]; y = z", "library has made a view"),
        ("y[x > 0] = x[x > 1]", "another mask"),
        ("z = np.broadcast_to(y, (4, 5)); z += 1", "read-only"),
        ("y = i + 1; y += 0.5", "Cannot cast"),
        ("y.shape = (20,)", "ndarray.shape"),
        ("y.flat = 0", "ndarray.flat"),
        ("y = y if y.sum() > 0 else x", r"^<string>:2:\d+: cannot branch .* np.where"),
        ("y = max(i[0], 0.5)", "np.maximum"),
        ("y = math.gamma(y[0, 0])", "rather than math"),
        ("y = y[: i[0]]", "not known"),
        ("y = np.quantile(y, y[0, 0])", "cannot become"),
        ("y = iter([y])", "cannot return a list_iterator"),
    ],
)
def test_tracing_rejects_unsupported_statements(statements, message):
    with pytest.raises(TreadleError, match=message):
        trace_function(build_function(statements), (X, INDICES), {}, ("x", "i"))


def test_mutating_container_argument_is_rejected():
    def step(state):
        state["w"] = state["w"] + 1

    with pytest.raises(UnsupportedError, match="changes the list or dict 'state'"):
        call_interpreted(step, state={"w": X})


def test_results_preserve_container_types():
    pair = namedtuple("Pair", "left right")

    def function(tree, *, scale):
        both = pair(tree["a"][0] * scale, tree["b"].right)
        return {"both": both, "rest": [(), (tree["a"][1], "text", None), OrderedDict(k=np.ones(2))]}

    tree = {"a": [X, 3], "b": pair(None, INDICES)}
    assert_same(call_interpreted(function, tree, scale=0.1), function(tree, scale=0.1))


def test_escaped_tracer_is_invalid_after_call():
    escaped = []
    call_interpreted(lambda x, s: escaped.extend([x + 1, s]) or x, X, 0.5)
    for use in (np.sin, float, np.asarray, lambda tracer: tracer * 2, lambda tracer: tracer.sum()):
        for tracer in escaped:
            with pytest.raises(TracingError, match="outlived"):
                use(tracer)
    with pytest.raises(TracingError, match="outlived"):
        call_interpreted(lambda x: x + escaped[0], X)


@pytest.mark.parametrize("array", [np.ma.masked_less(X, 0), X.view(np.recarray)])
def test_ndarray_subclasses_are_rejected(array):
    with pytest.raises(ArgumentError, match=f"argument 'x'.*{type(array).__name__}"):
        call_interpreted(lambda x: x + 1, x=array)


def test_unsupported_dtype_error_names_argument():
    with pytest.raises(DTypeError, match="argument 'x': timedelta64"):
        call_interpreted(lambda x: x, x=np.ones(2, "m8[s]"))


def test_ops_have_user_source_locations():
    def function(x):
        y = np.exp(x)
        return y.var(0)

    ops = get_entry_function(trace_function(function, (X,), {}).module).body.ops
    lines = [format_location(op.location).rsplit(":", 1)[0] for op in ops if op.results]
    first = function.__code__.co_firstlineno
    assert lines[0] == f"{__file__}:{first + 1}"
    assert set(lines[1:]) == {f"{__file__}:{first + 2}"}


def test_permuted_argument_is_not_copied():
    permuted = INPUTS["t"].transpose(2, 0, 1)
    (slot_array,) = trace_function(np.exp, (permuted,), {}).convention.fill_slots([permuted])
    assert slot_array.flags.c_contiguous
    assert np.shares_memory(slot_array, permuted)
    assert_same(call_interpreted(np.ravel, permuted), permuted.ravel())


def test_fingerprint_distinguishes_graphs():
    def fingerprint(constant, axis=0, x=X):
        return trace_function(
            lambda x: (x * np.copy(constant)).sum(axis), (x,), {}
        ).recording.fingerprint()

    table = np.arange(500.0).reshape(100, 1, 5)
    altered = table + (table == 251)
    variants = [(0.0,), (-0.0,), (0.0, 1), (0.0, 0, X[1:]), (table,), (altered,)]
    assert len({fingerprint(*variant) for variant in variants}) == len(variants)
    assert fingerprint(table) == fingerprint(table.copy())
