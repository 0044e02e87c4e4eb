"""`InferenceSession` compared with ONNX Runtime's, `onnx_backend`, and the CLI."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import assert_same, normal
from onnx_text import parse_onnx_graph, spy_on_compiles

import treadle
from treadle import onnx_backend, session
from treadle.tools.cli import main

MODEL = parse_onnx_graph("""
g (float[batch, 3] x, int64[?] rows) => (float[batch, 3] negated, float[picks, 3] picked) {
  negated = Neg(x)
  picked = Gather(x, rows)
}""")
CONTENT = MODEL.SerializeToString()
X, ROWS = normal(4, 3), np.array([3, 0])


def test_session_matches_onnx_runtime(tmp_path):
    (path := tmp_path / "model.bin").write_bytes(CONTENT)
    reference = onnxruntime.InferenceSession(CONTENT, providers=["CPUExecutionProvider"])
    for source in CONTENT, path, str(path):
        treadle_session = treadle.InferenceSession(source, providers=["CPUExecutionProvider"])
        for getter in "get_inputs", "get_outputs":
            expected = [(x.name, x.type, x.shape) for x in getattr(reference, getter)()]
            assert [
                (x.name, x.type, x.shape) for x in getattr(treadle_session, getter)()
            ] == expected
        assert treadle_session.get_providers() == reference.get_providers()
        for names in None, [], ["picked"], ["picked", "negated"]:
            for feed in {"x": X, "rows": ROWS}, {"rows": [1], "x": X.tolist()}:
                assert_same(treadle_session.run(names, feed), reference.run(names, feed))


def serialize_model_with_metadata():
    model = onnx.ModelProto.FromString(CONTENT)
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 0
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(model, {"labels": "thé, café", "empty": ""})
    return model.SerializeToString()


@pytest.mark.parametrize(
    "content", [CONTENT, serialize_model_with_metadata()], ids=["bare", "described"]
)
def test_metadata_matches_onnx_runtime(content, tmp_path, monkeypatch):
    reference = onnxruntime.InferenceSession(content).get_modelmeta()
    expected = {name: getattr(reference, name) for name in dir(reference) if name[0] != "_"}
    treadle_session = treadle.InferenceSession(content)
    assert treadle_session.get_modelmeta()._asdict() == expected
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "emptied"))
    assert treadle_session.get_modelmeta()._asdict() == expected


def test_metadata_accepts_invalid_utf8():
    content = (
        serialize_model_with_metadata()
        .replace(b"maker", b"m\xe4ker")
        .replace(b"labels", b"l\xe4bels")
    )
    metadata = treadle.InferenceSession(content).get_modelmeta()
    assert metadata.producer_name == "m\ufffdker"
    assert "l\ufffdbels" in metadata.custom_metadata_map


def test_metadata_comes_from_the_cache_on_a_warm_start(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(serialize_model_with_metadata())
    start = f"import sys, treadle; session = treadle.InferenceSession({str(path)!r})"
    subprocess.run([sys.executable, "-c", start], check=True)
    report = "print(session.get_modelmeta().producer_name, {'xdsl', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", f"{start}; {report}"]) == b"maker set()\n"


@pytest.mark.parametrize("runtime", [treadle, onnxruntime])
def test_session_options_set_thread_count(runtime, monkeypatch):
    seen, compile_source = [], session.compile_source
    monkeypatch.setattr(session, "compile_source", lambda *a: seen.append(a) or compile_source(*a))
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 3, 2
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    assert treadle.InferenceSession(CONTENT, options, providers).get_session_options() is options
    assert seen[0][1].threads == 3


def test_session_rejects_invalid_arguments():
    with pytest.raises(treadle.OptionError, match="only on the CPU"):
        treadle.InferenceSession(CONTENT, providers=["CUDAExecutionProvider"])
    with pytest.raises(treadle.InputFileError, match="not an ONNX model"):
        treadle.InferenceSession(CONTENT[:40])
    with pytest.raises(treadle.ArgumentError, match="got ModelProto"):
        treadle.InferenceSession(MODEL)
    run = treadle.InferenceSession(CONTENT).run
    with pytest.raises(treadle.ArgumentError, match=r"no output 'z'; .* \(negated, picked\)"):
        run(["z"], {"x": X, "rows": ROWS})
    with pytest.raises(treadle.ArgumentError, match="input 'rows' is missing"):
        run(None, {"x": X})


def test_cli_generates_inputs_with_equal_unnamed_dimensions(tmp_path, capsys):
    model = parse_onnx_graph("g (float[?, ?] a, float[?, ?] b) => (y) { y = Add(a, b) }")
    onnx.save(model, path := tmp_path / "sum.onnx")
    assert main(["run", str(path)]) == 0
    assert capsys.readouterr().out.count("float32[11, 37]") == 3


def test_backend_runs_model():
    prepared = onnx_backend.prepare(MODEL, "CPU:0", rtol=1e-3)
    for outputs in prepared.run([X, ROWS]), onnx_backend.run_model(MODEL, {"rows": ROWS, "x": X}):
        assert_same(outputs, [-X, X[ROWS]])
        assert outputs["picked"] is outputs[1]
    assert not onnx_backend.supports_device("CUDA")
    with pytest.raises(treadle.UnsupportedError, match="not on 'CUDA'"):
        onnx_backend.prepare(MODEL, "CUDA")


def test_backend_runs_node():
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_same(onnx_backend.run_node(node, [X, np.float32(0)]), [np.minimum(X, 0)])


def make_model_with_defaults():
    model = parse_onnx_graph("""g (float[2] gain, float[n, 2] x, int64[2] shape) => (float[a, b] y)
      <float[2] gain = {2, 3}, int64[2] shape = {-1, 1}>
      { scaled = Mul(x, gain)  y = Reshape(scaled, shape) }""")
    return model, normal(3, 2)


def test_initializer_input_can_be_overridden():
    model, x = make_model_with_defaults()
    treadle_session = treadle.InferenceSession(model.SerializeToString())
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    expected = [(x.name, x.type, x.shape) for x in reference.get_overridable_initializers()]
    assert treadle_session.get_overridable_initializers() == expected
    for overrides in ({}, {"gain": x[0]}, {"shape": np.array([2, 3])}, {}):
        assert_same(
            treadle_session.run(None, {"x": x, **overrides}),
            reference.run(None, {"x": x, **overrides}),
        )
    assert treadle_session.run(None, {"x": [[1, 2]], "gain": [5, 7]})[0].tolist() == [[5], [14]]


def test_overriding_compiles_once_and_survives_pickling():
    model, x = make_model_with_defaults()
    program = pickle.loads(pickle.dumps(treadle.compile(model)))
    assert program.optional_inputs == {"gain", "shape"}
    with spy_on_compiles() as counter:
        for gain in normal(3, 2):
            assert_same([program(x, gain=gain)], [(x * gain).reshape(-1, 1)])
    assert counter.call_count <= 1
    with pytest.raises(treadle.ArgumentError, match="input 'x' is missing"):
        program(gain=gain)


def test_initializers_are_constants_before_ir_version_4():
    model, x = make_model_with_defaults()
    model.ir_version = 3
    with pytest.raises(treadle.ArgumentError, match="there is no input 'gain'"):
        treadle.compile(model)(x, gain=x[0])


def test_cli_generates_consistent_shapes_and_accepts_optional_inputs(tmp_path, capsys):
    model = parse_onnx_graph("""
      g (float[past] old, float[new] x, float[total] mask, float gain) => (y)
      <float gain = {2}>
      { all = Concat<axis = 0>(old, x)  kept = Mul(all, mask)  y = Mul(kept, gain) }""")
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "gain.npy", np.float32(0))
    out = tmp_path / "out.npz"
    assert main(["run", str(path), "--input", f"gain={tmp_path}/gain.npy", "-o", str(out)]) == 0
    assert np.load(out)["y"].size > 1 and not np.load(out)["y"].any()
