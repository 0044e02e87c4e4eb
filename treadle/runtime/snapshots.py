"""Immutable copies of users' files, so that modifying a file cannot change a loaded program.

A large snapshot is a file in the cache, which takes no resident memory and is shared between
processes. An open descriptor keeps it readable after it is evicted or the cache is deleted.
"""

import io
import mmap
import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import xxhash

from treadle.runtime import cache
from treadle.runtime.executable import HUGE_PAGE
from treadle.runtime.files import (
    digest,
    make_cache_subdirectory,
    map_file,
    open_memory_file,
    replace_atomically,
)

_HASH_BUFFER_BYTES = 256 << 10  # Stays in L2.
_CACHE_SUBDIRECTORY = "snapshots"
"""Has its own size limit, so that a model's snapshot never evicts its compiled program."""


class _TemporaryDescriptor(io.FileIO):
    """Closes without a ResourceWarning, for a caller that maps the file and drops it."""

    def __del__(self) -> None:
        self.close()


class Snapshot:
    """The contents of a file at one moment. It pickles with those contents."""

    def __init__(self, file: io.BufferedIOBase, namespace: str) -> None:
        """Copy `file`. Snapshots with equal contents and `namespace` share storage."""
        self._namespace = namespace
        self._content = b""
        self._descriptor: int | None = None
        self.key: str
        """A hash of the contents. File times miss writes through a shared mapping."""
        if (size := file.seek(0, os.SEEK_END)) >= HUGE_PAGE:
            for store in self._store_in_cache, self._store_in_temporary_file:
                with suppress(OSError):
                    store(file, size)
                    return
        file.seek(0)
        self._content = file.read()
        self.key = digest([namespace, xxhash.xxh3_128_digest(self._content)])

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Raises OSError if `path` cannot be read."""
        with path.open("rb") as file:
            # XXH3 is not cryptographic, so a file may only ever match earlier versions of itself.
            return cls(file, digest([os.path.realpath(path)]))

    def _hash_file(self, file: io.BufferedIOBase, copy: IO[bytes] | None = None) -> str:
        """Return the key of the contents of `file`, and write the same bytes to `copy`."""
        file.seek(0)
        # Writes of whole huge pages let the page cache use large folios.
        buffer = memoryview(bytearray(HUGE_PAGE if copy else _HASH_BUFFER_BYTES))
        checksum = xxhash.xxh3_128()
        while chunk := buffer[: file.readinto(buffer)]:
            checksum.update(chunk)
            if copy:
                copy.write(chunk)
                copy.flush()
        return digest([self._namespace, checksum.digest()])

    def _store_in_cache(self, file: io.BufferedIOBase, size: int) -> None:
        directory = make_cache_subdirectory(_CACHE_SUBDIRECTORY)
        if size > cache.MAX_BYTES:
            self._store_in_temporary_file(file, size, directory)
            return
        self.key = self._hash_file(file)
        entry = directory / self.key
        with suppress(OSError), entry.open("rb") as stored:
            if self._hash_file(stored) == self.key:
                cache.mark_used(entry)
                self._keep_open(stored)
                return
        cache.evict_entries(directory, size)
        with replace_atomically(entry) as copy:
            if self._hash_file(file, copy) != self.key:
                raise OSError("the file changed while it was copied")
            self._keep_open(copy)

    def _store_in_temporary_file(
        self, file: io.BufferedIOBase, size: int, directory: Path | None = None
    ) -> None:
        with tempfile.TemporaryFile(dir=directory) as copy:
            self.key = self._hash_file(file, copy)
            self._keep_open(copy)

    def _keep_open(self, file: IO[bytes]) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def map(self) -> bytes | mmap.mmap:
        """Return the contents. A mapping is resident only while it is referenced."""
        return self._content if self._descriptor is None else map_file(self._descriptor)

    def open(self) -> io.FileIO:
        """Return a file with the contents, for `mmap` only: its offset may be shared."""
        if self._descriptor is not None:
            return _TemporaryDescriptor(os.dup(self._descriptor))
        with open_memory_file(self._content) as file:
            return _TemporaryDescriptor(os.dup(file.fileno()))

    def remove_from_cache(self) -> None:
        with suppress(OSError):
            (make_cache_subdirectory(_CACHE_SUBDIRECTORY) / self.key).unlink()

    def __reduce__(self) -> tuple[Callable[[bytes, str], Snapshot], tuple[bytes, str]]:
        return _unpickle_snapshot, (bytes(self.map()), self._namespace)


def _unpickle_snapshot(content: bytes, namespace: str) -> Snapshot:
    return Snapshot(io.BytesIO(content), namespace)
