"""Removes library search paths from shared objects, which are 64-bit and little-endian."""

import struct

_FILE_HEADER = struct.Struct("<32xQ14xHH")
"""e_phoff, e_phentsize and e_phnum."""
_SEGMENT = struct.Struct("<I4xQQ8xQ")
"""p_type, p_offset, p_vaddr and p_filesz."""
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 5, 15, 29


def remove_search_paths(library: bytes) -> bytes:
    """Return `library` without DT_RPATH and DT_RUNPATH, and without their text.

    clang's configuration file, a wrapper script or LD_RUN_PATH may add one, and no linker flag
    cancels it. It would reveal a directory of this machine, and other machines would search it.
    """
    table_offset, entry_size, count = _FILE_HEADER.unpack_from(library)
    segments = [_SEGMENT.unpack_from(library, table_offset + n * entry_size) for n in range(count)]
    start, size = next((offset, size) for kind, offset, _, size in segments if kind == _PT_DYNAMIC)
    entries = list(_DYNAMIC_ENTRY.iter_unpack(library[start : start + size]))
    paths = [value for tag, value in entries if tag in (_DT_RPATH, _DT_RUNPATH)]
    if not paths:
        return library

    strings_address = dict(entries)[_DT_STRTAB]
    strings_offset = next(
        offset + strings_address - address
        for kind, offset, address, length in segments
        if kind == _PT_LOAD and address <= strings_address < address + length
    )
    content = bytearray(library)
    for path_start in (strings_offset + path for path in paths):
        path_end = library.index(0, path_start)
        content[path_start:path_end] = bytes(path_end - path_start)
    kept = [
        _DYNAMIC_ENTRY.pack(*entry) for entry in entries if entry[0] not in (_DT_RPATH, _DT_RUNPATH)
    ]
    content[start : start + size] = b"".join(kept).ljust(size, b"\0")  # Zeros are DT_NULL.
    return bytes(content)
