import io
import os
import pickle
import resource
import shutil
import tempfile

import numpy as np
import pytest

from treadle.runtime import cache
from treadle.runtime.snapshots import Snapshot

CONTENT = np.random.default_rng(0).bytes(3 << 20)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "snapshots"


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "weights.bin").write_bytes(CONTENT)
    return path


def assert_contents(snapshot, expected):
    assert bytes(snapshot.map()) == expected
    assert np.memmap(snapshot.open(), np.uint8, "r").tobytes() == expected


@pytest.mark.parametrize("storage", ["cache", "oversized", "temporary file", "memory"])
def test_snapshot_outlives_its_file_and_the_cache(path, cache_directory, monkeypatch, storage):
    if storage == "oversized":
        monkeypatch.setattr(cache, "MAX_BYTES", len(CONTENT) - 1)
    elif storage != "cache":
        monkeypatch.setenv("TREADLE_CACHE_DIR", str(path / "not a directory"))
    if storage == "memory":
        monkeypatch.setattr(tempfile, "tempdir", str(path / "not a directory"))
    snapshot = Snapshot.from_path(path)
    assert isinstance(snapshot.map(), bytes) == (storage == "memory")
    assert len(list(cache_directory.glob("*"))) == (storage == "cache")
    path.write_bytes(b"")
    shutil.rmtree(cache_directory.parent, ignore_errors=True)
    assert_contents(snapshot, CONTENT)
    assert_contents(copy := pickle.loads(pickle.dumps(snapshot)), CONTENT)
    assert copy.key == snapshot.key


def test_snapshot_falls_back_to_memory_when_writes_fail(path, cache_directory):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        snapshot = Snapshot.from_path(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot.map() == CONTENT and not list(cache_directory.iterdir())


def test_equal_contents_share_entry_and_corrupt_entry_is_replaced(path, cache_directory):
    key = Snapshot.from_path(path).key
    (entry,) = cache_directory.iterdir()
    inode = entry.stat().st_ino
    path.touch()
    assert Snapshot.from_path(path).key == key and entry.stat().st_ino == inode
    entry.write_bytes(CONTENT[::-1])
    assert_contents(Snapshot.from_path(path), CONTENT)


def test_file_that_changes_while_it_is_copied_leaves_no_entry(cache_directory):
    class ChangingFile(io.BytesIO):
        def seek(self, *position):
            self.getbuffer()[0] += 1
            return super().seek(*position)

    snapshot = Snapshot(ChangingFile(bytes(len(CONTENT))), "namespace")
    assert not list(cache_directory.iterdir())
    assert snapshot.key == Snapshot(io.BytesIO(snapshot.map()), "namespace").key


def test_entries_are_evicted_and_descriptors_closed(path, cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2 * len(CONTENT) + 2)
    descriptors = set(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for version in range(4):
        path.write_bytes(CONTENT + bytes([version]))
        Snapshot.from_path(path).open()
    assert len(list(cache_directory.iterdir())) == 2
    assert set(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208
