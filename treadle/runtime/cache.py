"""The disk cache of compiled programs. A corrupt or unusable cache only causes a recompile.

An entry is one file, in the format of `treadle.runtime.image`.
"""

import json
import os
import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from treadle.runtime.artifact import Array, Artifact, Port, Signature
from treadle.runtime.executable import Executable, pack_weights
from treadle.runtime.files import (
    digest,
    file_fingerprint,
    make_cache_subdirectory,
    read_cache_file,
    replace_atomically,
    write_cache_file,
)
from treadle.runtime.image import Image, describe_ports, map_image, read_ports, serialize_image
from treadle.runtime.loader import build_runtime_in_background
from treadle.runtime.target import describe_processor
from treadle.runtime.threads import get_usable_cpus, resolve_thread_count
from treadle.runtime.toolchain import find_toolchain

MAX_BYTES = 4 << 30
MAX_ENTRIES = 2000

_PACKAGE = Path(__file__).parents[1]


def cached_executable(
    key_parts: Sequence[str | bytes], build: Callable[[], Artifact], threads: int | None = None
) -> Executable:
    """Load the program stored under this key, or build and store it.

    The key must cover the options, and the contents of the source and its data files.
    """
    threads = resolve_thread_count(threads)
    key = _compute_program_key(key_parts)
    with suppress(OSError, ValueError):
        return Executable(*_read_entry(make_cache_subdirectory("programs") / key), threads)
    with build_runtime_in_background():
        artifact = build()
    weights = pack_weights(artifact.weights)
    with suppress(OSError):
        _write_entry(make_cache_subdirectory("programs") / key, artifact, weights)
    return Executable(artifact.signature, artifact.library, weights, threads)


def cached_artifact(key_parts: Sequence[str | bytes], build: Callable[[], Artifact]) -> Artifact:
    """As `cached_executable`, without loading the program."""
    key = _compute_program_key(key_parts)
    with suppress(OSError, ValueError):
        signature, library, weights = _read_entry(make_cache_subdirectory("programs") / key)
        return Artifact(signature, library, ((0, weights),))
    artifact = build()
    with suppress(OSError):
        _write_entry(
            make_cache_subdirectory("programs") / key, artifact, pack_weights(artifact.weights)
        )
    return artifact


def _compute_program_key(key_parts: Sequence[str | bytes]) -> str:
    return digest([_compiler_fingerprint(), find_toolchain().fingerprint, _cpu(), *key_parts])


def get_cached_ports(
    key_parts: Sequence[str | bytes], read: Callable[[], tuple[Port, ...]]
) -> tuple[Port, ...]:
    """Return a source's declared inputs, cached so that a warm start need not parse it."""
    return read_ports(get_cached_metadata(["ports", *key_parts], lambda: describe_ports(read())))


def get_cached_metadata[T](key_parts: Sequence[str | bytes], compute: Callable[[], T]) -> T:
    """Return the cached JSON value, or cache `compute()`. Tuples may be read back as lists."""
    metadata: T | None = read_cached_metadata(key_parts)
    if metadata is None:
        write_cached_metadata(key_parts, metadata := compute())
    return metadata


def read_cached_metadata(key_parts: Sequence[str | bytes]) -> Any:
    return json.loads(read_cache_file("programs", _compute_metadata_key(key_parts)) or "null")


def write_cached_metadata(key_parts: Sequence[str | bytes], metadata: object) -> None:
    content = json.dumps(metadata).encode()
    with suppress(OSError):
        evict_entries(make_cache_subdirectory("programs"), len(content))
    write_cache_file("programs", _compute_metadata_key(key_parts), content)


def _compute_metadata_key(key_parts: Sequence[str | bytes]) -> str:
    return digest([_compiler_fingerprint(), "note", *key_parts])


@cache
def _compiler_fingerprint() -> str:
    """Hash Treadle's sources and the libraries that affect its output, without importing them."""
    files = sorted(path for path in _PACKAGE.rglob("*") if path.suffix in (".py", ".c", ".h"))
    for name in ("ml_dtypes", "numpy", "onnx", "xdsl"):
        if (spec := find_spec(name)) and spec.origin:
            files.append(Path(spec.origin))
    return digest(map(file_fingerprint, files))


@cache
def _cpu() -> str:
    """Includes the core count, because tile sizes depend on it."""
    return f"{platform.machine()} {len(get_usable_cpus())} {describe_processor()}"


def _write_entry(path: Path, artifact: Artifact, weights: Array) -> None:
    notes = {"key": path.name}
    parts = serialize_image(Image(artifact.signature, artifact.library, weights, notes))
    size = sum(map(len, parts))
    if size <= MAX_BYTES:
        evict_entries(path.parent, size)
        with replace_atomically(path) as file:
            file.writelines(parts)


def _read_entry(path: Path) -> tuple[Signature, bytes, Array]:
    """Raise OSError or ValueError if the entry at `path` is missing or corrupt."""
    mark_used(path)
    image = map_image(path)
    if image.notes.get("key") != path.name:
        raise ValueError("the entry holds another program")
    return image.signature, image.library, image.weights


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)  # Entries are evicted in order of last use.


def evict_entries(directory: Path, size: int) -> None:
    """Remove least recently used entries until another of `size` bytes is within the limits."""
    entries = []
    with os.scandir(directory) as directory_entries:
        for entry in directory_entries:
            with suppress(FileNotFoundError):  # Another process may evict it concurrently.
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.name))
    for count, (_, entry_size, name) in enumerate(sorted(entries, reverse=True), start=2):
        size += entry_size
        if size > MAX_BYTES or count > MAX_ENTRIES:
            with suppress(OSError):
                (directory / name).unlink()
