"""Arrays in NumPy's `.npy` and `.npz` files."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from treadle.errors import InputFileError
from treadle.runtime.artifact import Array
from treadle.runtime.files import open_output_file, translate_read_errors

_PARSE_ERRORS = (
    ValueError, SyntaxError, TokenError, OverflowError, EOFError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def read_array(path: Path) -> Array:
    with _open_array_file(path, "a .npy array") as file:
        return _restore_bfloat16(np.lib.format.read_array(file, allow_pickle=False))


def read_archive(path: Path) -> dict[str, Array]:
    with (
        _open_array_file(path, "a .npz file of arrays") as file,
        np.lib.npyio.NpzFile(file) as archive,
    ):
        return {name: _restore_bfloat16(np.asarray(archive[name])) for name in archive}


def write_archive(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Like `np.savez`, which takes names as keywords and so cannot save an array named `file`."""
    with open_output_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            while f"{name}.npy" in archive.namelist():
                name += "_"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextmanager
def _open_array_file(path: Path, expected: str) -> Iterator[IO[bytes]]:
    try:
        with translate_read_errors(path), path.open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except _PARSE_ERRORS as error:
        raise InputFileError(f"is truncated, or is not {expected}: {error}", str(path)) from None


def _restore_bfloat16(array: Array) -> Array:
    """The format has no name for bfloat16, so NumPy saves it as two raw bytes."""
    if array.dtype != "V2":
        return array
    from ml_dtypes import bfloat16

    bfloat16_array: Array = array.view(bfloat16)
    return bfloat16_array
