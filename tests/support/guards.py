"""Runs generated code in a child process, with every buffer adjacent to a guard page.

guards.c is that process. Code for another architecture runs under qemu-user.
"""

import atexit
import io
import math
import resource
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from c_libraries import link

from treadle.runtime.arguments import bind_symbols
from treadle.runtime.executable import pack_weights
from treadle.runtime.externals import ExternalCall, register_external
from treadle.runtime.loader import NATIVE_SOURCES

FLIP = "flip"
"""The one external function that a guarded program may call. It reverses a vector."""
register_external(FLIP, np.flip)


class CrashError(AssertionError):
    """Generated code accessed memory out of bounds, trapped, or timed out."""


def run_guarded(artifact, calls, architecture):
    """Return each call's outputs with a guard page before every buffer, and with one after it.

    The outputs of a run that detected an out-of-range index are None.
    """
    command = _build_driver(architecture)
    request = b"".join(
        _encode_request(artifact, inputs, at_end) for inputs in calls for at_end in (0, 1)
    )
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        Path(library.name).write_bytes(artifact.library)
        process = subprocess.run([*command, library.name], input=request, capture_output=True)
    if process.returncode:
        cause = signal.Signals(-process.returncode).name if process.returncode < 0 else "failure"
        raise CrashError(f"{cause}: {process.stderr.decode()}")
    response = io.BytesIO(process.stdout)
    return [[_decode_outputs(response, artifact.signature) for _ in range(2)] for _ in calls]


@cache
def _build_driver(architecture):
    """Build guards.c for `architecture`, and return the command that starts it."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # qemu would leave a core file here.
    directory = tempfile.mkdtemp(prefix="treadle-guards-")
    atexit.register(shutil.rmtree, directory)
    sources = [Path(__file__).with_suffix(".c"), NATIVE_SOURCES / "settle.c"]
    return link(sources, Path(directory, "guards"), architecture, [f"-I{NATIVE_SOURCES}", "-ldl"])


def _pack_int64(*values):
    return np.array(values, np.int64).tobytes()


def _encode_request(artifact, inputs, at_end):
    signature, weights = artifact.signature, pack_weights(artifact.weights)
    symbol_values = bind_symbols(signature.inputs, [x.shape for x in inputs])
    sizes, overwrites = (
        [symbol_values[name] for name in signature.symbols],
        dict(signature.overwrites),
    )
    item_sizes = [
        np.dtype(ExternalCall.decode(call).dtypes[0]).itemsize for call in signature.calls
    ]
    parts = [_pack_int64(at_end, len(sizes), *sizes, len(item_sizes), *item_sizes)]
    parts.append(_pack_int64(len(inputs), len(signature.outputs)))
    for index, x in enumerate(inputs):
        parts += _pack_int64(index in overwrites.values(), x.nbytes), x.tobytes()
    for index, port in enumerate(signature.outputs):
        parts.append(_pack_int64(port.dtype.itemsize, len(port.shape), overwrites.get(index, -1)))
    return b"".join([*parts, _pack_int64(weights.nbytes), weights.tobytes()])


def _decode_outputs(response, signature):
    def read(dtype, *shape):
        return np.frombuffer(response.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    int64 = np.dtype(np.int64)
    if read(int64):
        return None
    return [read(port.dtype, *read(int64, len(port.shape))) for port in signature.outputs]
