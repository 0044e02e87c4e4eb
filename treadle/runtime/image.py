"""The binary format of a compiled program in a saved file, a pickle or a cache entry.

docs/deployment.md gives the layout, which later releases must still be able to read.
"""

import json
import mmap
import os
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treadle.runtime.artifact import Array, Port, Signature
from treadle.runtime.executable import HUGE_PAGE, allocate_page_aligned, prefer_huge_pages
from treadle.runtime.files import digest, map_file

VERSION = 1
_MAGIC = b"\x89TREADLE"
_HEADER = struct.Struct("<8sQ4Q16x")
"""The magic, the version, and the lengths of the weights, library, runtime and description."""
WEIGHTS_START = 128  # After the header and the checksum.
_WORDS_PER_SUM = 512
CHECKSUM_CHUNK_BYTES = 1 << 23
_CHECKSUM_ERROR = "it is damaged: its checksum does not match"
_JSON_KEYS = {
    "symbols": "symbols",
    "faults": "faults",
    "ranges": "ranges",
    "conditions": "conditions",
    "calls": "calls",
    "overwrites": "overwrites",
    "data_sized": "data_sized",
    "custom_errors": "custom_errors",
    "shape_rules": "shape_rules",
}
"""The key of each field of `Signature` in a saved file. A field may be renamed, but not its key."""

PortFields = tuple[str, str, Sequence[int | str], Sequence[int] | None]


class Image(NamedTuple):
    signature: Signature
    library: bytes
    weights: Array
    """The whole block, as `pack_weights` makes it."""
    notes: Mapping[str, Any]
    """Additional JSON-serializable metadata."""
    runtime: bytes = b""


def serialize_image(image: Image) -> list[bytes | memoryview]:
    """Serialize `image` to a list of buffers to write in order."""
    fields = _encode_signature(image.signature)
    rows, columns = _compute_checksums(image.weights)
    metadata = {"signature": fields, "notes": image.notes, "columns": columns}
    description = json.dumps(metadata).encode()
    sections = image.library, image.runtime, description
    header = _HEADER.pack(_MAGIC, VERSION, image.weights.nbytes, *map(len, sections))
    return [header, digest([header, rows, *sections]).encode(), image.weights.data, *sections]


def map_image(path: Path) -> Image:
    """Read an image, memory-mapping it if it is large. The file must not be modified afterwards.

    Raises OSError, or ValueError as `read_image` does.
    """
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size < HUGE_PAGE:
            return copy_image(file)
        return read_mapped_image(map_file(file.fileno()))


def read_mapped_image(mapping: mmap.mmap) -> Image:
    prefer_huge_pages(mapping)
    return read_image(memoryview(mapping))


def copy_image(file: BufferedIOBase) -> Image:
    """As `map_image`, but the weights are read into this process's own memory."""
    content = allocate_page_aligned(file.seek(0, os.SEEK_END)).data
    file.seek(0)
    return read_image(content[: file.readinto(content)])


def check_header(content: bytes | memoryview, length: int) -> list[int]:
    """Return the four section lengths from the header `content` of an image of `length` bytes."""
    if content[: len(_MAGIC)] != _MAGIC:
        raise ValueError("it is not a saved Treadle program")
    if len(content) < WEIGHTS_START:
        raise ValueError("it is cut short")
    _, version, *lengths = _HEADER.unpack(content[: _HEADER.size])
    if version != VERSION:
        raise ValueError(f"it has format version {version}, and this release reads up to {VERSION}")
    if (size := WEIGHTS_START + sum(lengths)) != length or lengths[0] % 64:
        raise ValueError(f"it is damaged: it has {length} bytes, and its header says {size}")
    return lengths


def read_image(content: memoryview) -> Image:
    """Parse the aligned `content` without copying the weights. Raise ValueError if invalid."""
    weight_bytes, *lengths = check_header(content, len(content))
    weights: Array = np.frombuffer(content, np.uint8, weight_bytes, WEIGHTS_START)
    start = WEIGHTS_START + weight_bytes
    sections = [bytes(content[start : (start := start + n)]) for n in lengths]
    library, runtime, description = sections
    rows, columns = _compute_checksums(
        weights, content.obj if isinstance(content.obj, mmap.mmap) else None
    )
    checksum = digest([bytes(content[: _HEADER.size]), rows, *sections]).encode()
    if content[_HEADER.size : WEIGHTS_START] != checksum:
        raise ValueError(_CHECKSUM_ERROR)

    metadata = json.loads(description)
    if metadata.get("columns", columns) != columns:  # The first release wrote none.
        raise ValueError(_CHECKSUM_ERROR)
    signature = _decode_signature(metadata["signature"])
    return Image(signature, library, weights, metadata["notes"], runtime)


def _encode_signature(signature: Signature) -> dict[str, Any]:
    fields = dict(vars(signature))
    ports = {key: describe_ports(fields.pop(key)) for key in ("inputs", "outputs")}
    return ports | {_JSON_KEYS.get(name, name): value for name, value in fields.items()}


def _decode_signature(fields: dict[str, Any]) -> Signature:
    inputs, outputs = read_ports(fields.pop("inputs")), read_ports(fields.pop("outputs"))
    if unknown := fields.keys() - _JSON_KEYS.values():
        raise ValueError(f"it is from a later release, whose programs have {min(unknown)!r}")
    values = {
        name: _convert_lists_to_tuples(fields[key])
        for name, key in _JSON_KEYS.items()
        if key in fields
    }
    return Signature(inputs, outputs, **values)


def _compute_checksums(weights: Array, mapping: mmap.mmap | None = None) -> tuple[bytes, str]:
    """Return row and column sums of `weights`. A cryptographic hash would dominate load time.

    The column sums detect changes that cancel within a row, such as two swapped words.
    """
    rows, columns = [], []
    for start in range(0, weights.nbytes, CHECKSUM_CHUNK_BYTES):
        words = weights[start : start + CHECKSUM_CHUNK_BYTES].view(np.uint64)
        rows.append(np.add.reduceat(words, np.arange(0, len(words), _WORDS_PER_SUM)).tobytes())
        whole, short_row = np.split(words, [len(words) - len(words) % _WORDS_PER_SUM])
        columns += [whole.reshape(-1, _WORDS_PER_SUM).sum(0).tobytes(), short_row.tobytes()]
        if mapping:  # Otherwise a whole embedding table stays resident, though calls read little.
            with suppress(OSError):  # EINVAL if the process has locked its memory.
                mapping.madvise(mmap.MADV_DONTNEED, start, CHECKSUM_CHUNK_BYTES)
    return b"".join(rows), digest(columns)


def _convert_lists_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value


def describe_ports(ports: Sequence[Port]) -> list[PortFields]:
    return [(port.name, port.dtype.name, port.shape, port.limits) for port in ports]


def read_ports(fields: Sequence[PortFields]) -> tuple[Port, ...]:
    return tuple(
        Port(name, _parse_dtype(dtype), tuple(shape), (limits[0], limits[1]) if limits else None)
        for name, dtype, shape, limits in fields
    )


def _parse_dtype(name: str) -> np.dtype[np.generic]:
    if name == "bfloat16":
        import_module("ml_dtypes")  # Registers the dtype; too slow to import unconditionally.
    return np.dtype(name)
