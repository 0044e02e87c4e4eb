"""Serializes native code to a file or a pickle, with everything that is needed to run it."""

import platform
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from treadle.errors import InputFileError, UnsupportedError
from treadle.runtime.executable import Executable
from treadle.runtime.features import host_features
from treadle.runtime.files import open_output_file, translate_read_errors
from treadle.runtime.image import (
    WEIGHTS_START,
    Image,
    check_header,
    copy_image,
    read_mapped_image,
    serialize_image,
)
from treadle.runtime.loader import get_runtime_library
from treadle.runtime.snapshots import Snapshot


class Portable(NamedTuple):
    executable: Executable
    features: Sequence[str]
    """The required CPU features."""
    threads: int | None
    """The requested thread count, or None for the default of the machine that loads it."""

    def save(self, path: Path) -> None:
        parts = self._serialize()
        with open_output_file(path) as file:
            file.writelines(parts)

    def _serialize(self) -> list[bytes | memoryview]:
        code = self.executable
        notes = {"architecture": platform.machine(), "features": self.features}
        runtime = code.spare_runtime or get_runtime_library()
        signature = code.signature.strip_directories()
        return serialize_image(Image(signature, code.library, code.weights, notes, runtime))

    def __reduce__(self) -> tuple[Callable[..., Portable], tuple[bytes, int | None]]:
        return _unpickle, (b"".join(self._serialize()), self.threads)


def open_saved(path: Path, threads: int | None) -> Portable:
    try:
        with translate_read_errors(path):
            if path.exists() and not path.is_file():
                raise ValueError("it is not a regular file")
            image = _read_snapshot(path)
    except ValueError as error:
        raise InputFileError(f"cannot load the file: {error}", str(path)) from None
    return _bind(image, threads, str(path))


def _read_snapshot(path: Path) -> Image:
    """Map a snapshot, since writing to or truncating a mapped file corrupts its readers."""
    with path.open("rb") as file:
        check_header(file.read(WEIGHTS_START), path.stat().st_size)
    content = (snapshot := Snapshot.from_path(path)).map()
    if isinstance(content, bytes):
        return copy_image(BytesIO(content))
    try:
        return read_mapped_image(content)
    except ValueError:
        snapshot.remove_from_cache()
        raise


def _unpickle(content: bytes, threads: int | None) -> Portable:
    location = "a pickled program"
    try:
        image = copy_image(BytesIO(content))
    except ValueError as error:
        raise InputFileError(f"cannot load it: {error}", location) from None
    return _bind(image, threads, location)


def _bind(image: Image, threads: int | None, location: str) -> Portable:
    if not image.runtime:
        raise InputFileError("it is an entry of the cache, not a saved program", location)
    architecture, features = image.notes["architecture"], image.notes["features"]
    if architecture != platform.machine():
        message = f"it holds code for {architecture}, and this processor is {platform.machine()}"
        raise UnsupportedError(message, location)
    if missing := sorted(set(features) - host_features()):
        message = f"this processor lacks {', '.join(missing)}; compile for a target that it has"
        raise UnsupportedError(message, location)
    try:
        code = Executable(image.signature, image.library, image.weights, threads, image.runtime)
    except OSError as error:
        raise UnsupportedError(f"this system cannot load its code: {error}", location) from None
    return Portable(code, features, threads)
