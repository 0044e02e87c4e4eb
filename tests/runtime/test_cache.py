import errno
import mmap
import os
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import ml_dtypes
import numpy as np
import pytest
import stand_ins

from treadle.runtime import cache
from treadle.runtime.cache import cached_executable
from treadle.runtime.files import file_fingerprint

ZERO = np.zeros(1)


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "programs"


def is_cache_miss(*key, **changes):
    """Load and check the program cached under `key`, and return whether it was a cache miss."""
    build = Mock(return_value=replace(stand_ins.axpy(bias=7), **changes))
    assert cached_executable(key, build)(1.0, ZERO, ZERO) == 7
    return build.called


def test_each_key_is_built_once(programs):
    assert is_cache_miss("a", b"b") and not is_cache_miss("a", b"b")
    assert is_cache_miss("ab") and is_cache_miss("a", b"c")
    paths = programs.parent, *programs.parent.rglob("*")
    assert all(path.stat().st_mode & 0o077 == 0 for path in paths)


@pytest.mark.parametrize("part", ["_cpu", "_compiler_fingerprint"])
def test_key_covers_cpu_and_compiler(monkeypatch, part):
    assert is_cache_miss("key")
    monkeypatch.setattr(cache, part, lambda: "another")
    assert is_cache_miss("key")


def test_key_covers_sources_libraries_and_core_count(tmp_path, monkeypatch):
    files = [tmp_path / name for name in ("a.py", "native/a.c", "native/a.h")]
    libraries = {name: tmp_path / name for name in ("ml_dtypes", "numpy", "onnx", "xdsl")}
    (tmp_path / "native").mkdir()
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(cache, "find_spec", lambda name: Mock(origin=libraries[name]))
    for uncached in "_compiler_fingerprint", "_cpu":
        monkeypatch.setattr(cache, uncached, getattr(cache, uncached).__wrapped__)
    for path in *files, *libraries.values():
        path.touch()
    assert is_cache_miss("key")
    for path in *files, *libraries.values():
        path.write_text("changed")
        assert is_cache_miss("key") and not is_cache_miss("key")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(999)))
    assert is_cache_miss("key")


def test_key_covers_toolchain(tmp_path, monkeypatch):
    assert is_cache_miss("key")
    (tmp_path / "clang").touch()
    other = replace(cache.find_toolchain(), clang=tmp_path / "clang")
    monkeypatch.setattr(cache, "find_toolchain", lambda: other)
    assert is_cache_miss("key") and not is_cache_miss("key")


def test_entry_with_wrong_key_is_rebuilt(programs):
    is_cache_miss("a")
    (first,) = programs.iterdir()
    is_cache_miss("b")
    (second,) = set(programs.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert is_cache_miss("b")


def test_corrupt_tool_version_record_is_ignored(programs):
    is_cache_miss("key")
    record, *_ = (programs.parent / "versions").iterdir()
    record.write_bytes(record.read_bytes()[:-1])
    assert not is_cache_miss("key")


def test_metadata_counts_towards_entry_limit(programs, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    for number in range(9):
        cache.write_cached_metadata([str(number)], [number])
    assert len(list(programs.iterdir())) == 3 and cache.read_cached_metadata(["8"]) == [8]


@pytest.mark.parametrize("number", [errno.EROFS, errno.ENOSPC])
def test_unwritable_cache_still_returns_existing_entries(monkeypatch, number):
    assert is_cache_miss("old")
    for name in "open", "utime":
        real = getattr(os, name)

        def raise_os_error(path, *args, real=real, **kwargs):
            if str(path).startswith(os.environ["TREADLE_CACHE_DIR"]):
                raise OSError(number, os.strerror(number))
            return real(path, *args, **kwargs)

        monkeypatch.setattr(os, name, raise_os_error)
    assert not is_cache_miss("old") and is_cache_miss("new") and is_cache_miss("new")


def test_cached_entry_preserves_signature():
    artifact = stand_ins.copy(ml_dtypes.bfloat16)
    cached_executable(["key"], lambda: artifact)
    assert cached_executable(["key"], pytest.fail).signature == artifact.signature


def test_large_weights_are_mapped_and_outlive_their_entry(programs):
    cached_executable(["key"], lambda: stand_ins.axpy(bias=7, weight_count=1 << 19))
    executable = cached_executable(["key"], pytest.fail)
    (entry,) = programs.iterdir()
    assert str(entry) in Path("/proc/self/maps").read_text()
    entry.unlink()
    assert executable(1.0, ZERO, ZERO) == 7


def test_entries_are_used_while_memory_is_locked(monkeypatch):
    class LockedMapping(mmap.mmap):
        def madvise(self, option, *region):
            """As on pages that mlockall(2) has locked."""
            if option == mmap.MADV_DONTNEED:
                raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    cached_executable(["key"], lambda: stand_ins.axpy(bias=7, weight_count=1 << 19))
    monkeypatch.setattr(mmap, "mmap", LockedMapping)
    assert not is_cache_miss("key")


def test_fingerprint_detects_replacement_with_same_size_and_mtime(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (1, 1))
    before = file_fingerprint(tmp_path / "a")
    assert file_fingerprint(tmp_path / "a") == before
    assert file_fingerprint((tmp_path / "b").replace(tmp_path / "a")) != before


def test_corrupt_entries_are_rebuilt(programs):
    is_cache_miss("key")
    (entry,) = programs.iterdir()
    original = entry.read_bytes()
    flipped = [bytearray(original) for _ in range(6)]
    for data, offset in zip(flipped, (7, 1000, -100, -73, -65, -1), strict=True):
        data[offset] ^= 0x80
    for data in b"", original[:10], original[:-1], original[8:], *flipped:
        entry.write_bytes(data)
        assert is_cache_miss("key") and not is_cache_miss("key")


def test_unusable_directory_disables_cache(programs):
    programs.parent.write_text("not a folder")
    assert is_cache_miss("key") and is_cache_miss("key")


def test_missing_home_directory_disables_cache(monkeypatch):
    for name in "TREADLE_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", Mock(side_effect=KeyError))
    assert is_cache_miss("key") and is_cache_miss("key")


def test_world_writable_directory_is_not_trusted(programs):
    is_cache_miss("key")
    programs.chmod(0o777)
    assert is_cache_miss("key")


def test_failed_write_leaves_no_entry(programs):
    artifact = stand_ins.axpy(bias=7, weight_count=1 << 19)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, limits[1]))
    try:
        assert cached_executable(["key"], lambda: artifact)(1.0, ZERO, ZERO) == 7
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(programs.iterdir())


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ENTRIES"])
def test_least_recently_used_entry_is_evicted(programs, monkeypatch, limit):
    assert is_cache_miss("a") and is_cache_miss("b")
    for entry in programs.iterdir():
        os.utime(entry, (1, 1))
    monkeypatch.setattr(cache, limit, 2 * entry.stat().st_size if limit == "MAX_BYTES" else 2)
    assert not is_cache_miss("a") and is_cache_miss("c")
    assert not is_cache_miss("a") and not is_cache_miss("c") and is_cache_miss("b")


def test_warm_start_imports_no_compiler_and_survives_corrupt_runtime(programs):
    script = f"""
import sys
sys.path.append({str(Path(stand_ins.__file__).parent)!r})
import numpy as np, stand_ins
from treadle.runtime.cache import cached_executable
program = cached_executable(["key"], lambda: print("built") or stand_ins.axpy(bias=7))
print(program(1.0, np.zeros(1), np.zeros(1)), "xdsl" in sys.modules, "onnx" in sys.modules)
"""

    def run_script():
        return subprocess.check_output([sys.executable, "-c", script], text=True)

    assert run_script() == "built\n[7.] False False\n"
    (runtime,) = (programs.parent / "runtime").iterdir()
    runtime.write_bytes(runtime.read_bytes()[:5000])
    assert run_script() == "[7.] False False\n"
