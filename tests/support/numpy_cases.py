"""NumPy expressions that the frontend must reproduce, over one set of named inputs."""
# ruff: noqa: E501

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from treadle.dialects.interpreter import interpret
from treadle.frontends.numpy.program import trace_function
from treadle.frontends.numpy.trees import as_node, flatten

_random = np.random.default_rng(5)
INPUTS = {
    "x": _random.normal(size=(4, 5)).astype(np.float32),
    "y": _random.normal(size=(4, 5)),
    "t": _random.normal(size=(2, 3, 4)).astype(np.float32),
    "v": _random.normal(size=5).astype(np.float32),
    "h": _random.normal(size=(4, 5)).astype(np.float16),
    "g": np.array([[1, np.nan, -3], [np.nan, np.nan, np.nan], [np.inf, 0.5, -np.inf]], np.float32),
    "k": _random.integers(-50, 50, (4, 5)).astype(np.int32),
    "u": _random.integers(0, 256, (4, 5)).astype(np.uint8),
    "m": _random.random((4, 5)) < 0.5,
    "i": np.array([1, -1, 0]),
    "e": np.zeros((0, 3), np.float32),
    "z": np.array(1.5, np.float32),
    "n": np.int64(1),
    "s": 0.75,
    "c": _random.normal(size=(4, 5)) + 1j * _random.normal(size=(4, 5)),
}


def _split_cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


CASES = {
    "promotion": _split_cases("""
        x + 1; x * 2.5; x + y; k / 2; k + 1.5; u + 200; u + k; m + m; m * m; m + 1; m * 2.0
        h * 3.3; h + x; x * s; k * s; h * s; x * (1 - s) ** 2; x * np.sqrt(s); z * s; z + n; -z
        x + np.float64(2); np.float32(2) * s; x + [1, 2, 3, 4, 5]; 2 ** x; 1 - u; x + True; s
        s * 2 + 1; s // 0.5; s > 0.5; x * (s > 0.5); np.where(s > 1, x, 0); abs(-s); 2**s; n * s
        u < 300; u == -1; -5 < u; k.astype(np.int64) < u.astype(np.uint64); k > 0.5; ~m; ~u; +x
        x ** 2; abs(x) ** 0.5; x ** -1; x ** 3; x ** 4; x ** 0; x ** 1; k ** 2; k ** 5; m ** 2
        g ** 0.5; u ** 2.0; abs(x) ** s; h ** 3; divmod(k, 7); k << 2; u >> 1; k & u; m ^ True
        np.add(k, u, dtype=np.float32); np.add(x, y, dtype="i4", casting="unsafe")
        x.astype(np.int8); x.astype(bool); n.astype("f4"); z.astype("f8"); np.result_type(x, s)
        np.multiply.outer(v, i); np.subtract.outer(x, 2); isinstance(x, np.ndarray); np.isscalar(n)
        x[:, :2] * [s, 2]; np.polyval([s, 1], x); x.conj(); divmod(s, 2); divmod(2, s)
    """),
    "reductions": _split_cases("""
        x.sum(); x.sum(0); t.sum((0, 2), keepdims=True); u.sum(); m.sum(-1); k.sum(dtype="i1")
        h.sum(0); x.prod(1); x.max(); x.min(0); g.max(1); m.max(0); m.any(); x.all(1); z.sum()
        x.sum(()); z.max(0); x.sum(where=m); x.max(1, where=m, initial=-9); x.sum(initial=2.5)
        e.sum(0); e.prod(); e.max(1); e.min(0, initial=3); e.any(0); e.all(); e.mean(0)
        x.argmax(); t.argmin(1); g.argmax(1); m.argmax(0); x.argmin(keepdims=True); z.argmax()
        t.argmax(-1, keepdims=True); np.add.reduce(x); np.maximum.reduce(k, None)
        np.logaddexp.reduce(x, 1); np.bitwise_xor.reduce(u, None); np.bitwise_and.reduce(k, 1)
        np.fmax.reduce(g, 1); np.hypot.reduce(x[:1]); np.logical_xor.reduce(m, 1)
        x.cumsum(); k.cumsum(1); m.cumsum(0); x.cumprod(-1); np.maximum.accumulate(x)
        np.logical_or.accumulate(m, 1); np.sort(x); np.sort(g, None); np.sort(k, 0)
        x.argsort(0); np.argsort(m, kind="stable"); np.count_nonzero(m, 1); np.ptp(x, 0)
    """),
    "statistics": _split_cases("""
        x.mean(); k.mean(0); h.mean(1); m.mean(); x.mean(1, where=m); x.mean(dtype="f8")
        x.var(); x.std(0, ddof=1); k.var(1, keepdims=True); h.std(); t.var((0, 1), ddof=9)
        np.std(y, correction=1); np.nansum(g, 0); np.nanprod(g, 1); np.nanmean(g, 1)
        np.nanmax(g, 1); np.nanmin(g); np.nanstd(g[:2], 1); np.nanvar(g[:1], ddof=2); np.nanmax(k)
        np.nancumsum(g, 1); np.nanmean(k); np.average(x); np.average(x, 1, v); np.average(k, weights=u)
        np.average(x, 1, [1, 2, 3, 4, 5], True); np.average(x, 0, returned=True); np.median(x)
        np.median(k, 1); np.median(g, 1); np.median(t, (0, 2), keepdims=True); np.quantile(x, 0.3)
        np.percentile(k, [0, 45, 100], 1); np.linalg.norm(x); np.linalg.norm(k, axis=0)
        np.linalg.norm(v, 1); np.linalg.norm(v, np.inf); np.linalg.norm(v, 3); np.linalg.norm(v, 0)
        np.linalg.norm(x, 1); np.linalg.norm(x, -np.inf); np.linalg.norm(t, "fro", (2, 0), True)
        np.linalg.norm(t, keepdims=True); np.linalg.norm(h)
    """),
    "indexing": _split_cases("""
        x[1]; x[-1, 2]; x[1, 2, ...]; x[::-1, 1::2]; x[None, ..., None, 3]; x[3:1]; x[-99:99]
        x[4:0:-2]; z[()]; z[...]; z[None]; x[i]; x[:, i]; x[i, i]; x[i[:, None], i]; x[[0, 2]]
        t[i, :, i]; t[0, :, i]; t[:, 1, i]; t[:, i, ..., i]; t[:, i, None, i]; t[..., i]; x[n]
        x[n, n]; x[[]]; x[np.int64(2)]; x[:, [True, False, True, False, True]]; x[i, 1:]
        x[np.eye(4, 5, dtype=bool)]; v[u % 5]; list(t); np.take(x, i); x.take([1, 1], 1)
        np.take(v, k, mode="wrap"); np.take(v, k, mode="clip"); np.take(v, 2)
        np.take_along_axis(x, x.argsort(1), 1); np.take_along_axis(x, i, None); len(x); x.size
    """),
    "shapes": _split_cases("""
        x.reshape(2, -1); x.reshape((5, 4), order="F"); t.ravel(); t.flatten("F"); t.T; t.mT
        t.transpose(1, 0, 2); t.transpose((-1, 0, 1)); t.swapaxes(0, -1); np.moveaxis(t, 0, -1)
        x[None].squeeze(); np.expand_dims(x, (0, -1)); np.atleast_2d(v); np.atleast_3d(x, 2)
        np.broadcast_to(v, (3, 5)); np.broadcast_arrays(v, x); np.meshgrid(v, i); x.copy()
        np.meshgrid(v, i, [1, 2], indexing="ij", sparse=True); np.zeros_like(x); np.ones_like(n)
        np.full_like(k, 2.5); np.full_like(x, s, shape=3); np.full_like(y, v); x.real; x.imag
        np.concatenate([x, y], 1); np.concatenate((v, [1, 2], x), None); np.concatenate([e, g])
        np.stack([x, k], -1); np.stack([z, 2]); np.hstack([v, 1.0]); np.vstack([x, v])
        np.dstack([x, y]); np.column_stack([v, x.T]); np.append(x, 1); np.split(x, 2)
        np.array_split(x, 3, 1); np.hsplit(x, [1, 9]); np.roll(x, 7); np.roll(x, (1, -2), (0, 1))
        np.roll(e, 1, 0); np.flip(t); np.flip(t, 1); np.fliplr(x); np.flipud(x); np.rot90(t, 3)
        np.tile(v, 2); np.tile(x, (2, 1, 3)); np.tile(x, 0); np.repeat(x, 3); x.repeat(2, 0)
        np.repeat(x, [1, 0, 2, 1], 0); windows(v, 3); windows(x, (2, 3)); windows(t, 2, -1).sum(-1)
        x.diagonal(); t.diagonal(-1, 2, 0); x.diagonal(9); np.diag(v, 1); np.diag(i, -2); np.diag(x)
        k.trace(1); np.tril(x); np.triu(t, 1); np.tril(v, -1); np.triu(m); np.pad(x, 1); np.shape(t)
        np.pad(k, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))); np.pad(v, 2, constant_values=s)
        np.pad(x, (1, 2), "edge"); np.pad(x, 2, "reflect"); np.pad(x, 11, "reflect")
        np.pad(x, 3, "symmetric"); np.pad(v, 12, "symmetric"); np.pad(x, (7, 1), "wrap")
        np.pad(x[:1], 2, "reflect"); np.reshape(n, (1, 1)); z.reshape(()); np.copy(n); n.copy()
        np.concatenate([u, 3], None)
    """),
    "contractions": _split_cases("""
        x @ y.T; x @ v; v @ x.T; v @ v; t @ x; k @ k.T; m @ m.T; h @ h.T; e.T @ e; np.dot(x, v)
        np.dot(x, 2.0); np.dot(t, t.mT); x.dot(y.T); np.inner(x, y); np.inner(v, v); np.inner(z, x); np.vdot(x, y)
        np.outer(v, i); np.kron(x, i); np.tensordot(x, y); np.tensordot(t, x, 1); np.vecdot(x, v)
        np.tensordot(t, t, ([0, 2], [0, -1])); np.tensordot(v, i, 0); np.vecdot(x, y, axis=0)
        np.einsum("ij,kj", x, y); np.einsum("ij,ij->", x, x); np.einsum("ii", g[:1, :1])
        np.einsum("ii->i", x[:, :4]); np.einsum("...j,jk->...k", t, x); np.einsum("ji", k)
        np.einsum("abc,cd,d->ba", t, x, v); np.einsum("i,j->ij", v, i); np.einsum("ij->j", u)
        np.einsum("ij,ij->i", x, y[:1]); np.einsum("ij,ij->ij", x, y); np.einsum("ij,kj", m, m)
        np.einsum("bij,bkj->bik", t, t, optimize=True); np.einsum(",i", z, v); np.ones((2, 4)) @ x
    """),
    "numerics": _split_cases("""
        np.where(m, x, 0); np.where(x > 0, 1, 2.0); np.where(k, u, k); np.where(z > 1, z, s)
        np.where(np.eye(4, 5), x, y); np.select([x > 1, m], [x, 2], -1); np.clip(x, -0.5, s)
        u.clip(-5, 300); k.clip(0.5, None); g.clip(max=0); np.clip(x, v, y); np.clip(2.0, x, 9)
        x.round(); y.round(2); k.round(); k.round(-1); np.round(y * 100, -1); np.nan_to_num(g)
        np.nan_to_num(g, nan=s, posinf=9); np.nan_to_num(k); np.isclose(g, g); m & np.allclose(x, y)
        np.isclose(g, g, equal_nan=True); np.isclose(k, 3, atol=20); np.isposinf(g); m & np.array_equal(k, k); np.sinc(k / 8)
        np.sinc(x); np.polyval([1, -2, 3], x); np.polyval(v, 2.0); np.diff(x); np.diff(k, 2, 0)
        np.diff(m); np.diff(v, prepend=0, append=[1, 2]); np.gradient(x); np.gradient(k, s, axis=1)
        np.gradient(y, 2.0, 0.5, edge_order=2); np.trapezoid(x); np.trapezoid(x, v); np.trapezoid(x, y, axis=0)
        np.trapezoid(k, dx=s); np.cross(x[:, :3], v[2:]); np.cross(t, t[::-1], axis=1)
    """),
    "masks": _split_cases("""
        x[m].sum(); x[x > 0].mean(); k[m].std(); x[m].max(); t[:, t[0] > 0].min(1); (x[m] * y[m]).sum()
        x[m[:, 0]].mean(0); x[m[:, 0]].sum(1).prod(); x[m[:, 1], 2].var(); x[x > 9].sum(); x[m].any()
        v[k[abs(k) < 5]].sum(); np.count_nonzero(x[m] > 0); np.linalg.norm(x[m]); np.nonzero(m)[1].sum()
    """),
    "sampling": _split_cases("""
        np.searchsorted(np.sort(v), x); np.sort(g, None).searchsorted(g, "right"); np.searchsorted([], s)
        np.digitize(k, [9, 0, -9]); np.interp(x, np.sort(v), y[0]); np.interp(g, [-3, 1], [2, 4], 7, s)
        np.bincount(u[0] % 7, minlength=7); np.bincount(u[0] % 3, v, 4); np.histogram(k, 7)
        np.histogram(y, 4, (-1, 1), True); np.histogram(x, [-1, 0, 2], weights=y); np.histogram(k * 0)
        np.convolve(v, [1, 2]); np.convolve(i, v, "same"); np.convolve(v, x[0, :4], "same")
        np.correlate(v, i); np.correlate(x[0, :2], v, "same"); np.correlate(i, v, "full"); np.cov(x)
        np.cov(v); np.cov(x, y, False, True); np.corrcoef(y); np.linspace(s, 2, 5); np.linspace(v, 1, 3, False)
        special.erf(x); special.erfc(y * 2); special.erfc(g); special.expit(k); special.ndtr(x); special.ndtr(y)
    """),
    "positions": _split_cases("""
        np.unravel_index(x.argmax(), x.shape); np.ravel_multi_index((u % 2, [1]), (2, 3)); np.choose(u % 3, [x, 1, y])
        np.isin(k, [1, 2.5, k[0, 0]]); np.isin(k, u, invert=True); np.isin(g, g); np.lexsort((v, m[0]))
        np.partition(v, 2)[2]; np.sort(x.argpartition(2)[:, :2]); np.nanargmax(g[::2], 1); np.nanargmin(g)
        np.delete(x, 1, 0); np.delete(x, np.s_[::2]); np.delete(v, []); np.insert(v, 0, 9); np.insert(x, 1, v, 0)
        np.insert(x, 2, [1, 2, 3, 4], 1); np.insert(v, [1, 1, -1], i); np.insert(x, [1], y[:, :2], 1); x.flat[3:9:2]
        np.put(o := x.copy(), i, 7) or o; (o := np.eye(3)).flat.__setitem__(slice(None, None, 4), i) or o
        np.block([[x, y], [v, 1, 2, 3, 4, 5]]); np.unstack(t, axis=1); np.r_[0, v, s, 1:3]; np.r_[x, y]; np.c_[x.T, v]
        np.roll(x, k[0, 0], 1); np.roll(x, u.max()); np.max(x, 0, o := np.zeros(5, "f4")) is o and o
        np.clip(x, 0, 1, o := x * 0) is o and o; np.bincount(u.ravel()); np.bincount([0, 3, 3], i); np.gcd(k, 12)
        max([v[0], v[1], 0.5]); min(a * 2 for a in v); round(y.sum(), 2); x[np.ix_(i, [0, 2])]; np.average(x[m])
        special.softmax(x, axis=1); special.log_softmax(y); special.logsumexp(x, 0, keepdims=True); special.logsumexp(g, 1)
        special.xlogy(m, abs(x) * m); np.zeros_like(x.T, order="C"); np.array(x.T, order="C"); 1 if np.isclose(s, 0) else 2
        np.lcm(k, u); np.nextafter(h, 1); np.spacing(h); np.nanmedian(g, 1); np.nanmedian(x); np.quantile(k, [0, 1])
        np.piecewise(x, [x < 0, x > 1], [lambda a: -a, 2, np.sqrt]); np.unwrap(y * 9); np.vander(v, 3); np.ediff1d(k)
        np.linalg.matrix_power(k[:, :4], 5); np.linalg.matrix_power(x[:, :4], 0); np.linalg.multi_dot([x, y.T, x])
        np.nan_to_num(o := g + 0, False) is o and o; np.convolve(v, g[2]); np.isreal(c); np.add.at(o := u + 0, i, 1) or o
    """),
    "complex": _split_cases("""
        c + x; c * c[0]; c / c[::-1]; 1 / c; c * s * 1j; -c; abs(c); c.conj(); c ** 2; c ** 3; c ** 1.5
        np.exp(c); np.log(c); np.sqrt(c); np.sin(c); np.cos(c); np.sinh(c); np.cosh(c); np.angle(c)
        c.real; c.imag; c.sum(); c.mean(0); c.std(); c.cumsum(1); c @ c.T; np.vdot(c, c); c[i, 1:]
        np.linalg.norm(c); np.where(m, c, 0); c == c[0]; np.stack([c, y]); np.pad(c, 1); np.isnan(c)
        np.exp(1j * x); c.astype(bool); np.einsum("ij,ij->i", c, x); c[m].sum(); s * 1j; np.iscomplexobj(c)
    """),
}


def build_expression_function(*expressions):
    """Return a function of `INPUTS` that returns the list of the values of `expressions`."""
    source = f"lambda {', '.join(INPUTS)}: [{', '.join(expressions)}]"
    return eval(source, {"np": np, "windows": sliding_window_view, "special": special})


def call_eagerly(function, *args, **kwargs):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*args, **kwargs)


def call_interpreted(function, *args, **kwargs):
    """Return the result of a jitted call, using the interpreter instead of the compiler."""
    traced, slots = trace_function(function, args, kwargs), []
    flatten([*args, *kwargs.values()], [], slots)
    inputs = traced.convention.fill_slots(slots)
    traced.convention.check_writes(slots)
    outputs = interpret(traced.module, list(map(np.array, inputs)))
    return traced.convention.finish(outputs[0] if len(outputs) == 1 else tuple(outputs), slots)


def assert_same(actual, expected, label="", ulps=16, floor=1.0):
    """Assert equal structure, dtypes and shapes; floats may differ by `ulps` at `floor` or above."""
    assert type(actual) is type(expected), label
    if node := as_node(expected):
        for actual_child, expected_child in zip(
            as_node(actual).children, node.children, strict=True
        ):
            assert_same(actual_child, expected_child, label, ulps, floor)
    elif np.asarray(expected).dtype.kind in "fc":
        limits = np.finfo(np.asarray(expected).dtype)
        error = float(limits.eps) * min(ulps, 2 if limits.bits == 16 else ulps)
        np.testing.assert_allclose(
            actual, expected, error, error * floor, err_msg=label, strict=True
        )
    else:
        np.testing.assert_array_equal(actual, expected, label, strict=True)
