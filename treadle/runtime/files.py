"""The cache directory, and safe naming, reading and writing of files."""

import ctypes
import errno
import hashlib
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import platformdirs

from treadle.errors import InputFileError, TreadleError

_LIBC = ctypes.CDLL(None, use_errno=True)


def get_default_cache_directory() -> Path:
    """Return the default cache directory, ignoring TREADLE_CACHE_DIR. May raise OSError."""
    try:
        return platformdirs.user_cache_path("treadle")
    except RuntimeError as error:  # As in a container whose user has no home directory.
        raise FileNotFoundError(errno.ENOENT, str(error), "~/.cache") from None


def get_cache_directory() -> Path:
    return Path(os.environ.get("TREADLE_CACHE_DIR") or get_default_cache_directory())


def make_cache_subdirectory(name: str) -> Path:
    """Create the cache subdirectory `name`. It stores code, so only its owner may write to it."""
    directory = get_cache_directory() / name
    for path_prefix in directory.parent, directory:
        path_prefix.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {directory}")
    return directory


def digest(parts: Iterable[str | bytes]) -> str:
    """Return a hash of `parts` that also depends on their boundaries."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(os.fsencode(part)).digest())
    return hasher.hexdigest()


def file_fingerprint(path: str | os.PathLike[str]) -> str:
    """Identify an installed file by its metadata. Raises OSError.

    Writes through a shared mapping may not change it, so users' files take a `Snapshot`.
    """
    # Avoids `Path`, which interns its components and so grows Python's intern table.
    status = os.stat(real := os.path.realpath(path))  # noqa: PTH116
    return f"{real}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def map_file(descriptor: int) -> mmap.mmap:
    """Map a whole file read-only. The mapping keeps no descriptor open."""
    try:
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ, trackfd=False)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            size = os.fstat(descriptor).st_size
            raise MemoryError(f"cannot map a file of {size} bytes") from None
        raise


def find_data_file(model_path: Path, location: str) -> Path:
    """A model may read only from its own directory, and from that of its symlink's target."""
    directories = model_path.parent.resolve(), model_path.resolve().parent
    for directory in () if "\0" in location else directories:
        # Unlike the methods of `Path`, these never raise for long names or symlink loops.
        target = Path(os.path.realpath(file := directory / location))
        # Precedes the existence check, so that the error does not reveal which files exist.
        if not any(map(target.is_relative_to, directories)):
            message = f"the external data {location!r} lies outside the model's folder"
            raise InputFileError(message, str(model_path))
        if os.path.isfile(file):  # noqa: PTH113
            return file
    raise InputFileError(f"the external data file {location!r} is missing", str(model_path))


def read_cache_file(directory: str, name: str) -> bytes | None:
    """Return the cached file `name`, or None if it is missing or corrupt."""
    with suppress(OSError):
        checksum, _, content = (
            (make_cache_subdirectory(directory) / name).read_bytes().partition(b" ")
        )
        if checksum == digest([name, content]).encode():
            return content
    return None


def write_cache_file(directory: str, name: str, content: bytes) -> None:
    """Write `content` to the cache with a checksum. Ignore I/O errors."""
    with suppress(OSError), replace_atomically(make_cache_subdirectory(directory) / name) as file:
        file.write(digest([name, content]).encode() + b" " + content)


@contextmanager
def open_memory_file(content: bytes) -> Iterator[IO[bytes]]:
    """Yield an anonymous in-memory file that contains `content`."""
    # Not every build of Python has `os.memfd_create`.
    descriptor = _LIBC.memfd_create(b"treadle", 1)  # MFD_CLOEXEC
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    with os.fdopen(descriptor, "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file


@contextmanager
def replace_atomically(path: Path, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Yield a file that atomically replaces `path` on success. The umask applies to `mode`."""
    temporary = path.with_name(f"{os.urandom(8).hex()}.partial")
    try:
        with os.fdopen(os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
        temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def translate_read_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Convert an OSError in the block to an InputFileError for `path`."""
    try:
        yield
    except OSError as error:
        message = f"cannot read the file: {error.strerror or error}"
        raise InputFileError(message, os.fspath(path)) from None


@contextmanager
def open_output_file(path: Path) -> Iterator[IO[bytes]]:
    """Replace `path` atomically, keeping symlinks and permissions. Write to a device directly."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
        else:
            original_mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
            with replace_atomically(
                Path(os.path.realpath(path)), 0o666 if original_mode is None else original_mode
            ) as file:
                if original_mode is not None:
                    os.fchmod(file.fileno(), original_mode)
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TreadleError(f"cannot write the file: {error.strerror}", str(path)) from None
