"""A loaded program needs nothing from its files, and the cache key covers their contents."""

import os
import pickle
import shutil

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx_text import parse_onnx_graph, spy_on_compiles

import treadle
from treadle.backends.measured import Times
from treadle.runtime.files import digest, file_fingerprint
from treadle.runtime.loader import get_runtime_library
from treadle.sources import OnnxFile

TABLE = np.arange(1 << 19, dtype=np.float32)  # Large enough for a file-backed snapshot.
IDS = np.array([5, 300_000, 7, 9])
LOOKUP_ONNX = """
lookup (int64[n] ids, int64[m] repeats, float gain) => (float[?] y) <float gain = {2}> {
  [gather] rows = Gather(table, ids)
  [scale] scaled = Mul(rows, gain)
  [cast] factors = Cast<to = 1>(repeats)
  [repeat] y = Mul(scaled, factors)
}"""
LOOKUP_MLIR = f"""
// file<"commented out", 0>
func.func @main(%ids: tensor<4xi64>) -> tensor<4xf32> {{
  %table = graph.constant file<"weights.bin", 0> : tensor<{TABLE.size}xf32>
  %y = graph.gather %table, %ids axis = 0
  func.return %y : tensor<4xf32>
}}"""
ONES, THREE = np.ones(4, np.int64), np.array([3])


@pytest.fixture
def directory(tmp_path, monkeypatch):
    get_runtime_library()
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "cache"))
    (directory := tmp_path / "models").mkdir()
    model = parse_onnx_graph(LOOKUP_ONNX)
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    model.producer_name = "tests"
    onnx.save(model, directory / "m.onnx", save_as_external_data=True, location="weights.bin")
    (directory / "m.mlir").write_text(LOOKUP_MLIR)
    return directory


def destroy_files(directory):
    """Overwrite, truncate and delete the model's files, then delete the cache."""
    for path in directory.iterdir():
        path.write_bytes(bytes(path.stat().st_size // 4))
        path.unlink()
    shutil.rmtree(os.environ["TREADLE_CACHE_DIR"])


def test_session_specializes_after_its_files_are_destroyed(directory):
    treadle.InferenceSession(directory / "m.onnx", opt_level=0)
    session = treadle.InferenceSession(directory / "m.onnx", opt_level=0)  # Parses nothing.
    destroy_files(directory)
    assert_array_equal(session.run(None, {"ids": IDS, "repeats": THREE})[0], 6 * IDS)
    assert_array_equal(session.run(None, {"ids": IDS, "repeats": ONES, "gain": 5})[0], 5 * IDS)
    assert session.get_modelmeta().producer_name == "tests"


def test_saved_file_and_pickle_need_no_source_files(directory, tmp_path):
    program = treadle.compile(directory / "m.onnx", opt_level=0)
    destroy_files(directory)
    program.save(tmp_path / "m.treadle")
    assert_array_equal(treadle.load(tmp_path / "m.treadle")(IDS, ONES), 2 * IDS)
    content = pickle.dumps(program)
    assert os.fsencode(tmp_path) not in content
    assert_array_equal(pickle.loads(content)(IDS, THREE), 6 * IDS)


@pytest.mark.parametrize("backend", ["native", "numpy", "onnxruntime"])
def test_mixed_program_runs_after_its_files_are_destroyed(directory, backend):
    Times({}, {}).save(times := directory / "times.json")
    program = treadle.compile(
        directory / "m.onnx",
        backends=["numpy"],
        node_backends={"gather": backend},
        times=times,
        opt_level=0,
    )
    destroy_files(directory)
    assert_array_equal(program(IDS, THREE), 6 * IDS)
    assert_array_equal(program(IDS, ONES, gain=5), 5 * IDS)
    content = pickle.dumps(program)
    assert os.fsencode(directory) not in content
    assert_array_equal(pickle.loads(content)(IDS, ONES), 2 * IDS)


def test_onnxruntime_reads_external_data_of_a_branch(directory):
    model = parse_onnx_graph("""g (bool c) => (float[?] y) { y = If(c) <
      then_branch = a () => (float[?] u) { u = Neg(table) },
      else_branch = b () => (float[?] v) { v = Constant<value_floats = [1.0]>() }> }""")
    branch = model.graph.node[0].attribute[0].g
    branch.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    onnx.save(model, directory / "if.onnx", save_as_external_data=True, location="if.bin")
    program = treadle.compile(directory / "if.onnx", backends=["onnxruntime"])
    destroy_files(directory)
    assert_array_equal(program(np.array(True)), -TABLE)


def test_mlir_program_runs_after_its_files_are_destroyed(directory):
    native = treadle.compile(directory / "m.mlir", opt_level=0)
    mixed = treadle.compile(directory / "m.mlir", backends=["numpy"])
    destroy_files(directory)
    for program in native, mixed, pickle.loads(pickle.dumps(mixed)):
        assert_array_equal(program(IDS), IDS)
    assert_array_equal(mixed.read().module.body.block.first_op.body.block.first_op.array, TABLE)


def test_missing_mlir_weights_are_reported_with_their_location(directory):
    (directory / "weights.bin").unlink()
    with pytest.raises(treadle.InputFileError, match=r"m\.mlir:4:27: cannot read the weights"):
        treadle.compile(directory / "m.mlir")


@pytest.mark.parametrize(
    ("name", "options"),
    [("m.onnx", {}), ("m.mlir", {}), ("m.onnx", {"op_backends": {"Mul": "numpy"}})],
)
def test_cache_follows_writes_through_an_open_memmap(directory, name, options):
    def run_model():
        program = treadle.compile(directory / name, opt_level=0, **options)
        return program(IDS, ONES) / 2 if name == "m.onnx" else program(IDS)

    weights = np.memmap(directory / "weights.bin", np.float32, "r+")
    for value in 11, 12:  # Only the first write to a page updates the file's times.
        weights[IDS] = value
        assert_array_equal(run_model(), [value] * 4)
    (directory / "weights.bin").touch()
    with spy_on_compiles() as counter:
        run_model()
    assert counter.call_count == 0


def test_pickle_of_the_first_release_reads_its_file_only_if_unchanged(directory):
    path = directory / "m.onnx"
    key = digest([str(path), str(directory.resolve()), file_fingerprint(path)])

    def unpickle_source():
        (source := OnnxFile.__new__(OnnxFile)).__setstate__({"path": path, "key": key})
        return source

    assert unpickle_source().model.proto.graph.name == "lookup"
    path.write_bytes(b"")
    source = unpickle_source()
    with pytest.raises(treadle.InputFileError, match="has changed since it was pickled"):
        source.inputs({})
