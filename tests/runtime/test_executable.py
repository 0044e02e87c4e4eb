import gc
import pickle
import sys
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import stand_ins
from numpy.testing import assert_array_equal
from stand_ins import build_stub_library, make_stub_port

from treadle.errors import ArgumentError, BoundsError, DTypeError, ShapeError, UnsupportedError
from treadle.runtime import loader
from treadle.runtime.artifact import Artifact, Signature
from treadle.runtime.executable import Executable

X = np.arange(5.0)
DTYPES = [
    "?",
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    "f2",
    "f4",
    "f8",
    ml_dtypes.bfloat16,
]


@pytest.fixture(scope="module")
def axpy():
    return Executable.from_artifact(stand_ins.axpy())


@pytest.fixture(scope="module")
def lookup():
    weights = ((0, np.array([10, 11], ">i4")), (8, np.array([12, 0, 13], "i4")[::2]))
    return Executable.from_artifact(stand_ins.lookup(weights))


@pytest.mark.parametrize("n", [0, 1, 17, 511, 512, 100_003, 300_007])
def test_outputs_are_correct_writable_and_aligned(axpy, n):
    x = np.arange(float(n))
    out = axpy(2.0, x, x)
    assert_array_equal(out, 3 * x, strict=True)
    assert out.flags.writeable and out.flags.c_contiguous
    assert out.nbytes < 4096 or out.ctypes.data % 64 == 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_call_accepts_any_layout_and_dtype(dtype):
    copy = Executable.from_artifact(stand_ins.copy(dtype))
    x = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    misaligned_and_read_only = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1).reshape(3, 4)
    for view in (
        x,
        x.T,
        x[::-1, ::2],
        x[:0],
        np.broadcast_to(x[0], (9, 4)),
        misaligned_and_read_only,
    ):
        assert_array_equal(copy(view), view, strict=True)
    assert_array_equal(copy(self=x), x, strict=True)
    for other in DTYPES:
        if other != dtype:
            with pytest.raises(DTypeError):
                copy(x.astype(other))


def test_call_accepts_keywords_byte_orders_and_scalar_types(axpy):
    assert_array_equal(axpy(2, y=X, x=X.astype(">f8")), 3 * X)
    assert_array_equal(axpy(np.float64(2), X.view(np.recarray), X), 3 * X)


def test_call_reads_weights_and_returns_multiple_outputs(lookup):
    for index in range(4):
        value, returned_index = lookup(index)
        assert_array_equal(value, np.array(10 + index, "i4"), strict=True)
        assert type(returned_index) is np.ndarray and returned_index == index


def test_bounds_error_reports_location(lookup):
    with pytest.raises(BoundsError) as caught:
        lookup(-9)
    assert str(caught.value) == "f.mlir:7:3: index -9 is out of bounds for an axis of size 4"
    assert lookup(0)[0] == 10


@pytest.mark.parametrize(
    ("args", "named", "error", "message"),
    [
        ((1.0, X), {}, ArgumentError, "input 'y' is missing; the program takes (a, x, y)"),
        ((1.0, X, X, X), {}, ArgumentError, "too many arguments (4)"),
        ((1.0, X, X), {"z": X}, ArgumentError, "there is no input 'z'"),
        ((1.0, X, X), {"x": X}, ArgumentError, "input 'x' is given twice"),
        ((1.0, [1.0], X), {}, ArgumentError, "input 'x': expected a plain array of float64, got l"),
        ((1.0, np.ma.array(X), X), {}, ArgumentError, "got MaskedArray"),
        ((1.0, X.astype("f4"), X), {}, DTypeError, "input 'x': expected float64, got float32"),
        ((np.float32(1), X, X), {}, DTypeError, "input 'a': expected float64, got float32"),
        ((1.0, X[None], X), {}, ShapeError, "input 'x': expected shape [n], got [1, 5]"),
        ((1.0, X, X[:3]), {}, ShapeError, "'y': 'n' is 3 on axis 0, but 5 on axis 0 of input 'x'"),
    ],
)
def test_call_rejects_invalid_arguments(axpy, args, named, error, message):
    with pytest.raises(error) as caught:
        axpy(*args, **named)
    assert message in str(caught.value)


@pytest.mark.parametrize(("value", "message"), [(1.0, "got the float 1.0"), (300, "does not fit")])
def test_python_scalar_must_fit_dtype(lookup, value, message):
    with pytest.raises(DTypeError, match=message):
        lookup(value)


def test_try_call_accepts_only_exact_arguments(axpy):
    assert_array_equal(axpy.try_call(np.array(2.0), X, pickle.loads(pickle.dumps(X))), 3 * X)
    for x in X[::-1], X[:4], X[None], X.astype(">f8"), X.astype("i8"), X.view(np.recarray), 1.0:
        assert axpy.try_call(2.0, x, X) is NotImplemented
    for a in 2, np.float64(2), None:
        assert axpy.try_call(a, X, X) is NotImplemented
    assert axpy.try_call(2.0, X) is NotImplemented


def test_output_memory_is_reused_only_after_views_are_released(axpy):
    x = np.ones(1 << 16)
    first = axpy(1.0, x, x)
    address, view = first.ctypes.data, first[5:]
    del first
    second = axpy(2.0, x, x)
    assert (view == 2).all() and (second == 3).all()
    del view
    assert axpy(3.0, x, x).ctypes.data == address


def get_resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def test_freed_output_cache_is_bounded(axpy):
    x = np.ones(40 << 17)
    before = get_resident_bytes()
    outputs = [axpy(1.0, x, x) for _ in range(12)]
    del outputs
    assert get_resident_bytes() - before < 300 << 20


def test_calls_leak_no_references(axpy, lookup):
    def get_reference_counts():
        gc.collect()
        return [sys.getrefcount(item) for item in (X, X.dtype, np.dtype("i4"))]

    before = get_reference_counts()
    for _ in range(100):
        axpy(1.0, X, X)
        with pytest.raises(BoundsError):
            lookup(4)
    assert get_reference_counts() == before


@pytest.mark.parametrize(
    ("arena", "scratch", "extent", "error"),
    [
        (1 << 60, 0, 1, MemoryError),
        (0, 1 << 62, 1, MemoryError),
        (0, 0, 1 << 57, MemoryError),
        (0, 0, 1 << 62, MemoryError),
        (0, 0, -2, ShapeError),
    ],
)
def test_oversized_and_negative_sizes_raise(arena, scratch, extent, error):
    code = build_stub_library("measures", ARENA=arena, SCRATCH=scratch, EXTENT=extent)
    artifact = Artifact(Signature((), (make_stub_port("out", "f8", "n - 2"),)), code)
    with pytest.raises(error):
        Executable.from_artifact(artifact, threads=4)()


def test_every_symbol_must_be_bound_by_an_input():
    artifact = stand_ins.axpy()
    signature = replace(artifact.signature, symbols=("n", "m"))
    with pytest.raises(ValueError, match="not the symbols"):
        Executable.from_artifact(replace(artifact, signature=signature))


def test_library_is_unloaded_with_its_entry_point(axpy):
    def count_mappings():
        return Path("/proc/self/maps").read_text().count("memfd:treadle")

    gc.collect()
    before = count_mappings()
    executable = Executable.from_artifact(stand_ins.axpy(bias=1))
    try_call, dropped = executable.try_call, weakref.ref(executable)
    del executable
    assert dropped() is None and count_mappings() > before
    assert_array_equal(try_call(1.0, X, X), 2 * X + 1)
    del try_call
    assert count_mappings() == before


def test_long_call_releases_gil():
    signature = Signature((make_stub_port("flags", "i1", 2),), (make_stub_port("answered", "i1"),))
    handshake = Executable.from_artifact(Artifact(signature, build_stub_library("handshake")))
    with pytest.raises(ShapeError, match=r"expected shape \[2\], got \[3\]"):
        handshake(np.zeros(3, "i1"))
    flags = np.zeros(2, "i1")

    def answer_handshake():
        while not flags[0]:
            pass
        flags[1] = 1

    threading.Thread(target=answer_handshake, daemon=True).start()
    assert handshake(flags) == 1


def test_another_numpy_abi_is_rejected(monkeypatch):
    monkeypatch.setattr(loader, "NUMPY_ABI_VERSION", 0x03000000)
    monkeypatch.setattr(loader, "_get_numpy_api", loader._get_numpy_api.__wrapped__)
    with pytest.raises(UnsupportedError, match="ABI version 0x2000000, but Treadle needs 0x3000"):
        Executable.from_artifact(stand_ins.axpy())
