"""`Program.save`, `treadle.load` and pickles."""

import gc
import os
import pickle
import platform
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import joblib
import numpy as np
import pytest
from onnx_text import parse_onnx_graph, spy_on_compiles

import treadle
from treadle.deploy import saved
from treadle.dialects.graph import ProgramBuilder
from treadle.dialects.index import var
from treadle.dialects.types import INT64, Spec
from treadle.runtime.image import VERSION, map_image, serialize_image
from treadle.tools.cli import main

FORMATS = Path(__file__).with_name("formats")
EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE = np.random.default_rng(0).standard_normal((1 << 17, 5), np.float32)
IDS = np.array([7, -1, 0])

USE_SAMPLE = """
import sys, numpy as np, treadle
treadle.register_external("negate", np.negative)
program = treadle.load(sys.argv[1], threads=2)
print(*program(np.array([0, 1, 3]), steps=1), program(np.ones(10**6, int), 3)[0].sum())
for ids in [0, 4], [0]:
    try:
        program(np.array(ids), 1)
    except treadle.TreadleError as error:
        print(error.message)
print({"xdsl", "onnx"} & set(sys.modules))
"""


@pytest.fixture(scope="module")
def lookup():
    b = ProgramBuilder()
    rows = b.gather(b.constant(TABLE), [b.input("ids", Spec(INT64, (var("n"),)))])
    return treadle.compile(b.finish([("rows", rows)]), threads=1)


@pytest.mark.parametrize("runtime", ["the file's", "this release's"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_format_runs_without_a_compiler(lookup, tmp_path, version, runtime):
    """Each file is sample.mlir, saved for x86-64-v3. Never regenerate: users keep such files."""
    path = FORMATS / f"{version}.treadle"
    if platform.machine() != "x86_64":
        with pytest.raises(treadle.UnsupportedError, match="holds code for x86_64"):
            treadle.load(path)
        return
    environment = {**os.environ, "TREADLE_LLVM": str(tmp_path)}
    if runtime == "the file's":  # Otherwise `lookup` has left a runtime in the cache.
        environment["TREADLE_CACHE_DIR"] = str(tmp_path)
    output = subprocess.check_output([sys.executable, "-c", USE_SAMPLE, path], env=environment)
    assert output.decode().splitlines() == [
        "[-9. -4. -9.] [1.] -1.6e+07",
        "index 4 is out of bounds for an axis of size 4",
        "the program requires n - 2 >= 0",
        "set()",
    ]


def test_released_pickle_runs_and_specializes():
    """The pickle holds ONNX `(x + y) * gain`, compiled for x86-64-v3. `gain` defaults to 2."""
    pickled, x = (FORMATS / "697fb94.pickle").read_bytes(), np.float32([1, 2, 3])
    if platform.machine() != "x86_64":
        with pytest.raises(treadle.UnsupportedError, match="holds code for x86_64"):
            pickle.loads(pickled)
        return
    with spy_on_compiles() as counter:
        program = pickle.loads(pickled)
        assert program(x, x).tolist() == [4, 8, 12]
    assert counter.call_count == 0
    assert program(x, x[:1]).tolist() == [4, 6, 8]
    assert program(x, x, gain=np.float32(-1)).tolist() == [-2, -4, -6]


@pytest.mark.parametrize("usable_cache", [True, False])
def test_loaded_program_survives_file_overwrite(lookup, tmp_path, monkeypatch, usable_cache):
    lookup.save(path := tmp_path / "lookup.treadle")
    monkeypatch.setenv("TREADLE_CACHE_DIR", str((tmp_path if usable_cache else path) / "cache"))
    loaded, reloaded = treadle.load(path), treadle.load(path)
    maps = Path("/proc/self/maps").read_text().splitlines()
    mapped = [line.split(maxsplit=4)[-1] for line in maps if str(tmp_path) in line]
    assert (len(mapped), len(set(mapped))) == ((2, 1) if usable_cache else (0, 0))
    assert loaded.inputs == lookup.inputs
    content = path.read_bytes()
    for other in bytes(len(content)), b"":
        path.write_bytes(other)  # In place, as `cp` does.
        np.testing.assert_array_equal(loaded(ids=IDS), TABLE[IDS])
    reloaded.save(path)
    assert path.read_bytes() == content


def test_corrupt_snapshot_is_recreated(lookup, tmp_path, monkeypatch):
    lookup.save(path := tmp_path / "lookup.treadle")
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    treadle.load(path)
    gc.collect()
    (copy,) = (tmp_path / "snapshots").iterdir()
    copy.write_bytes(copy.read_bytes()[:5000])
    np.testing.assert_array_equal(treadle.load(path)(IDS), TABLE[IDS])
    assert copy.read_bytes() == path.read_bytes()


def test_load_reads_a_file_that_changed_through_a_memmap(lookup, tmp_path):
    lookup.save(path := tmp_path / "lookup.treadle")
    content = np.memmap(path, np.uint8, "r+")
    content[5000] = content[5000]  # Only the first write to a page updates the file's times.
    treadle.load(path)
    content[5000] ^= 1
    with pytest.raises(treadle.InputFileError, match="checksum"):
        treadle.load(path)


def mutate_bytes(content, random):
    data, offset = bytearray(content), int(random.choice([64, len(content) - 16]) * random.random())
    word, noise = offset // 8 * 8, random.bytes(random.integers(1, 9))
    match random.integers(6):
        case 0:
            data[offset] ^= 1 << random.integers(8)
        case 1:
            data[offset : offset + len(noise)] = noise
        case 2:
            data[offset:offset] = noise
        case 3:
            del data[offset : offset + len(noise)]
        case 4:
            del data[offset:]
        case 5:
            data[word : word + 16] = data[word + 8 : word + 16] + data[word : word + 8]
    return data


def test_load_rejects_mutated_files(lookup, tmp_path, monkeypatch):
    lookup.save(path := tmp_path / "lookup.treadle")
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    random = np.random.default_rng(0)
    for original, count in (path.read_bytes(), 100), ((FORMATS / "1.treadle").read_bytes(), 2000):
        for content in (mutate_bytes(original, random) for _ in range(count)):
            if content != original:
                path.write_bytes(content)
                with pytest.raises(treadle.InputFileError, match="cannot load the file: it "):
                    treadle.load(path)
    assert not list((tmp_path / "snapshots").iterdir())
    pickled = bytearray(pickle.dumps(lookup))
    pickled[len(pickled) // 2] ^= 1
    with pytest.raises(treadle.InputFileError, match=r"a pickled program: .* checksum"):
        pickle.loads(pickled)


def test_cli_saves_program(tmp_path):
    model, x = EXAMPLES / "mlp.mlir", np.ones((2, 4), np.float32)
    assert main(["compile", str(model), "-o", str(tmp_path / "mlp.treadle")]) == 0
    np.testing.assert_equal(treadle.load(tmp_path / "mlp.treadle")(x), treadle.compile(model)(x))


def test_failed_save_preserves_existing_file(lookup, tmp_path):
    (path := tmp_path / "lookup.treadle").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, limits[1]))
    try:
        with pytest.raises(treadle.TreadleError, match="cannot write the file"):
            lookup.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_load_rejects_corrupt_and_unsupported_files(lookup, tmp_path):
    lookup.save(path := tmp_path / "lookup.treadle")
    original = path.read_bytes()

    def flip_bit(offset):
        return original[:offset] + bytes([original[offset] ^ 0x40]) + original[offset + 1 :]

    vars((image := map_image(path)).signature)["novelty"] = 1
    newer_image = b"".join(serialize_image(image))
    swapped = original[:128] + original[4224:8320] + original[128:4224] + original[8320:]
    for content, reason in [
        (b"", "not a saved Treadle program"),
        ((EXAMPLES / "mlp.mlir").read_bytes(), "not a saved Treadle program"),
        (original[:50], "cut short"),
        (flip_bit(8), f"format version {VERSION ^ 0x40}, and this release reads up to {VERSION}"),
        *(
            (x, "its header says")
            for x in (original[:-1], original + b"\n", flip_bit(16), flip_bit(31))
        ),
        *((flip_bit(offset), "checksum") for offset in (50, 70, 5000, -9000, -9)),
        (swapped, "checksum"),
        (newer_image, "from a later release"),
    ]:
        path.write_bytes(content)
        with pytest.raises(treadle.InputFileError, match=f"lookup.treadle: .*{reason}"):
            treadle.load(path)
    for other, reason in (tmp_path, "not a regular file"), (tmp_path / "absent", "No such file"):
        with pytest.raises(treadle.InputFileError, match=reason):
            treadle.load(other)


def test_load_rejects_incompatible_processor(lookup, tmp_path, monkeypatch):
    lookup.save(path := tmp_path / "lookup.treadle")
    pickled = pickle.dumps(lookup)
    missing, *others = saved.host_features()
    monkeypatch.setattr(saved, "host_features", lambda: set(others))
    for load in lambda: treadle.load(path), lambda: pickle.loads(pickled):
        with pytest.raises(treadle.UnsupportedError, match=f"this processor lacks {missing};"):
            load()
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(treadle.UnsupportedError, match="and this processor is riscv64"):
        treadle.load(path)


def test_pickled_program_specializes_and_saved_program_rejects_new_shapes(tmp_path):
    program = treadle.compile(
        parse_onnx_graph("add (float[m] x, float[n] y) => (float[k] z) { z = Add(x, y) }"),
        opt_level=0,
    )
    x = np.arange(3, dtype=np.float32)
    with spy_on_compiles() as counter:
        copy = pickle.loads(pickle.dumps(program))
        np.testing.assert_array_equal(copy(x, x), x + x)
    assert counter.call_count == 0
    np.testing.assert_array_equal(copy(x, x[2:]), x + 2)
    program.save(tmp_path / "add.treadle")
    with pytest.raises(treadle.ShapeError, match="input 'y'"):
        treadle.load(tmp_path / "add.treadle")(x, x[2:])


def test_model_without_general_specialization_pickles_but_cannot_be_saved(tmp_path):
    model = parse_onnx_graph(
        "sum (float[2, 3] x, int64[1] axes) => (float[m, n] y) { y = ReduceSum(x, axes) }"
    )
    program = pickle.loads(pickle.dumps(treadle.compile(model, opt_level=0)))
    np.testing.assert_array_equal(program(np.ones((2, 3), np.float32), np.array([1])), [[3], [3]])
    with pytest.raises(treadle.UnsupportedError, match="`shapes` option"):
        program.save(tmp_path / "sum.treadle")
    assert not list(tmp_path.iterdir())


def test_workers_need_no_compiler(lookup, tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_LLVM", str(tmp_path))
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    assert pickle.loads(pickle.dumps(lookup)).executable_for([IDS]).threads == 1
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(lookup, IDS).result(), TABLE[IDS])
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        results = joblib.Parallel(2)(joblib.delayed(lookup)(IDS + n) for n in range(2))
    np.testing.assert_array_equal(results, [TABLE[IDS], TABLE[IDS + 1]])


def test_dask_example_matches_single_process(tmp_path):
    script = EXAMPLES / "deployment/dask_cluster.py"
    output = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True, timeout=300)
    assert output.endswith("same as in one process: True\n")
