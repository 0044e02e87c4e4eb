"""Loads generated code, and binds it to the C entry that Python calls it through."""

import ctypes
import os
import platform
import sysconfig
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, c_bool, c_int64, c_void_p, py_object
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import BuiltinMethodType, NotImplementedType
from typing import NoReturn

import numpy as np

from treadle.errors import ShapeError, UnsupportedError, make_check_error
from treadle.runtime.artifact import Array, Port, Signature
from treadle.runtime.externals import ExternalCall, call_in_memory
from treadle.runtime.files import digest, open_memory_file, read_cache_file, write_cache_file
from treadle.runtime.forks import Lock
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.runtime.toolchain import find_toolchain
from treadle.runtime.workspace import Workspace

Outputs = Array | tuple[Array, ...]
TryCall = Callable[..., Outputs | NotImplementedType]

NATIVE_SOURCES = Path(__file__).with_name("native")
NUMPY_ABI_VERSION = 0x02000000
_NO_EXTENT = 2**63 - 1
"""Marks an input dimension that is an expression: only a call by address can supply it."""
_LIBC = ctypes.PyDLL(None)  # Holds the GIL, so that no thread forks during a dlclose.
_runtime_lock = Lock()
"""Prevents concurrent first calls from each loading a runtime and starting a thread pool."""
_local_runtime: list[bytes] = []
"""Empty until it has been built, or found in the cache."""


class _Port(ctypes.Structure):
    """`struct port` of entry.c."""

    _fields_ = (
        ("dtype", py_object),
        ("item_bytes", c_int64),
        ("rank", c_int64),
        ("shape", POINTER(c_int64)),
        ("takes_float", c_bool),
        ("overwrites", c_int64),
    )


class _Program(ctypes.Structure):
    """`struct program` of entry.c."""

    _fields_ = (
        ("measure", c_void_p),
        ("run", c_void_p),
        ("weights", c_void_p),
        ("inputs", POINTER(_Port)),
        ("outputs", POINTER(_Port)),
        ("input_count", c_int64),
        ("output_count", c_int64),
        ("symbol_count", c_int64),
        ("measure_count", c_int64),
        ("threads", c_int64),
        ("data_sized", c_bool),
        ("raise_fault", py_object),
        ("raise_negative_extent", py_object),
        ("call_external", py_object),
        ("reserved", c_void_p),
        ("clocks", c_void_p),
    )


def bind(
    signature: Signature,
    library: bytes,
    weights: Array,
    threads: int,
    spare_runtime: bytes = b"",
    clocks: Array | None = None,
) -> TryCall:
    """Return the C function that runs a program. Collecting it unloads the program.

    Given `clocks`, which the caller keeps alive, it adds each kernel's time to one of them.
    """
    input_symbols = {
        size for port in signature.inputs for size in port.shape if isinstance(size, str)
    }
    if not input_symbols >= set(signature.symbols):
        raise ValueError(
            f"the inputs bind {sorted(input_symbols)}, not the symbols {signature.symbols}"
        )

    def encode(size: int | str) -> int:
        if isinstance(size, str):
            return ~signature.symbols.index(size) if size in signature.symbols else _NO_EXTENT
        return size

    inputs = [
        _encode_port(port, [encode(size) for size in port.shape]) for port in signature.inputs
    ]
    overwritten = dict(signature.overwrites)
    outputs = [_encode_port(x, (), overwritten.get(n, -1)) for n, x in enumerate(signature.outputs)]
    code = _load_library(library)
    program = _Program(
        measure=c_void_p.from_buffer(code.treadle_measure).value,
        run=c_void_p.from_buffer(code.treadle_run).value,
        weights=weights.ctypes.data,
        inputs=(_Port * len(inputs))(*inputs),
        outputs=(_Port * len(outputs))(*outputs),
        input_count=len(inputs),
        output_count=len(outputs),
        symbol_count=len(signature.symbols),
        measure_count=2 + sum(len(port.shape) for port in signature.outputs),
        threads=threads,
        clocks=None if clocks is None else clocks.ctypes.data,
        data_sized=signature.data_sized,
        call_external=partial(call_in_memory, [*map(ExternalCall.decode, signature.calls)]),
        raise_fault=partial(_raise_fault, signature),
        raise_negative_extent=partial(_raise_negative_extent, signature),
    )
    unload = weakref.finalize(program, _LIBC.dlclose, c_void_p(code._handle))
    unload.atexit = False  # A daemon thread may still be in the code.

    runtime = _get_runtime(spare_runtime)
    try_call: TryCall = runtime.treadle_bind(program, (program, weights), _get_numpy_api())
    return try_call


@cache
def _get_numpy_api() -> object:
    """Return the capsule of NumPy's C API, if its ABI is the one that python_abi.h declares."""
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    get_pointer = ctypes.PYFUNCTYPE(POINTER(c_void_p), py_object, c_void_p)
    table = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])()  # PyArray_GetNDArrayCVersion
    if version != NUMPY_ABI_VERSION:
        raise UnsupportedError(
            f"NumPy {np.__version__} has C ABI version {version:#x}, but Treadle needs "
            f"{NUMPY_ABI_VERSION:#x}; install NumPy 2"
        )
    return capsule


def bind_by_address(try_call: TryCall) -> Callable[..., object]:
    """Return an unchecked entry point that takes addresses: `call_by_address` of entry.c."""
    assert isinstance(try_call, BuiltinMethodType)
    call: Callable[..., object] = _get_runtime().treadle_bind_by_address(try_call.__self__)
    return call


def _encode_port(port: Port, shape: Sequence[int], overwrites: int = -1) -> _Port:
    return _Port(
        dtype=port.dtype,
        item_bytes=port.dtype.itemsize,
        rank=len(port.shape),
        shape=(c_int64 * len(shape))(*shape),
        takes_float=not port.shape and port.dtype == np.float64,
        overwrites=overwrites,
    )


def _raise_fault(signature: Signature, status: int, value: int, limit: int) -> NoReturn:
    error, message = signature.get_custom_error(status - 1)
    raise make_check_error(value, limit, error, message, signature.faults[status - 1])


def _raise_negative_extent(signature: Signature, output: int, axis: int, extent: int) -> NoReturn:
    message = f"the inputs are too small: axis {axis} would have size {extent}"
    raise ShapeError(message, f"output '{signature.outputs[output].name}'")


@translate_allocation_errors()
def _load_library(library: bytes) -> ctypes.PyDLL:
    """Load a shared object from memory, so that no disk need be writable or executable."""
    with open_memory_file(library) as file:
        descriptor = file.fileno()
        # dlopen caches libraries by path, and descriptors are reused. So make the path unique by
        # encoding the bits of the inode number as no-op path components.
        path_suffix = f"{os.fstat(descriptor).st_ino:b}".replace("0", "/").replace("1", "/.")
        return ctypes.PyDLL(f"/proc/self/fd{path_suffix}/{descriptor}")


def _get_runtime(fallback: bytes = b"") -> ctypes.PyDLL:
    """Use a saved program's `fallback` runtime if the local one is not in the cache."""
    with _runtime_lock:
        library = (
            (read_cache_file("runtime", _compute_runtime_key()) or fallback)
            if fallback
            else get_runtime_library()
        )
        return _open_runtime(library)


@cache
def _open_runtime(library: bytes) -> ctypes.PyDLL:
    """Never unloaded, because it owns the process's thread pool."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise UnsupportedError("Treadle needs a build of Python that has the GIL")
    runtime = _load_library(library)
    runtime.treadle_bind.argtypes = (POINTER(_Program), py_object, py_object)
    runtime.treadle_bind.restype = py_object
    runtime.treadle_bind_by_address.argtypes = (py_object,)
    runtime.treadle_bind_by_address.restype = py_object
    return runtime


@cache
def _compute_runtime_key() -> str:
    sources = sorted(NATIVE_SOURCES.glob("*.[ch]"))
    return digest([platform.machine(), *platform.libc_ver(), *map(Path.read_bytes, sources)])


@contextmanager
def build_runtime_in_background() -> Iterator[None]:
    """If there is no C runtime yet, clang builds it on another core while the block runs."""
    if not _local_runtime and (library := read_cache_file("runtime", _compute_runtime_key())):
        _local_runtime.append(library)
    if _local_runtime:
        yield
        return
    units, flags = sorted(NATIVE_SOURCES.glob("*.c")), ["-O2", "-pthread", "-fno-plt"]
    with Workspace() as workspace:
        finish = find_toolchain().start_linking(workspace, units, flags)
        yield
        _local_runtime.append(finish())
    write_cache_file("runtime", _compute_runtime_key(), _local_runtime[0])


def get_runtime_library() -> bytes:
    """Return the C runtime library from the cache, building it on a miss."""
    with build_runtime_in_background():
        pass
    return _local_runtime[0]
