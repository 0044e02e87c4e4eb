"""`treadle.compile`: its sources, the program that it returns, and its use of the cache."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx_models import make_model, normal

import treadle
from treadle import pipeline
from treadle.builds import choice
from treadle.dialects.printing import format_ir
from treadle.frontends.mlir import parse_text
from treadle.runtime.target import TARGETS, find_target

DIFFERENCE = """
func.func @main(%a: tensor<?x3xf32>, %b: tensor<3xf32>) -> tensor<?x3xf32> {
  %y = graph.sub %a, %b : tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
"""
A, B = normal(5, 3), normal(3)


def make_difference_model(rows="rows", constants=None):
    inputs = {"a": (A, [rows, 3])} | ({} if constants else {"b": B})
    return make_model([onnx.helper.make_node("Sub", ["a", "b"], ["y"])], inputs, constants)


@pytest.fixture
def mlir_file(tmp_path):
    (path := tmp_path / "difference.MLIR").write_text(DIFFERENCE)
    return path


@pytest.fixture
def onnx_file(tmp_path):
    (path := tmp_path / "difference.Onnx").write_bytes(make_difference_model().SerializeToString())
    return path


@pytest.fixture
def reshaping_file(tmp_path):
    """Requires one specialization per value of the input `shape`."""
    node = onnx.helper.make_node("Reshape", ["a", "shape"], ["y"])
    onnx.save(make_model([node], {"a": A, "shape": np.array([3, 5])}), path := tmp_path / "r.onnx")
    return path


@pytest.fixture
def compiles(monkeypatch):
    """The options of each compile that missed the cache."""
    seen, compile_module = [], pipeline.compile_module

    def record_compile(module, options, *rest):
        seen.append(options)
        return compile_module(module, options, *rest)

    monkeypatch.setattr(pipeline, "compile_module", record_compile)
    return seen


@pytest.mark.parametrize("file", ["mlir_file", "onnx_file"])
def test_call_accepts_positional_and_keyword_arguments(file, request):
    difference = treadle.compile(str(request.getfixturevalue(file)))
    assert [port.name for port in difference.inputs] == ["a", "b"]
    for _ in range(2):  # The second iteration tries the most recent specialization first.
        for result in difference(A, B), difference(A, b=B), difference(b=B, a=np.asfortranarray(A)):
            np.testing.assert_array_equal(result, A - B)
    for args, named, error, message in [
        ((A,), {}, TypeError, "input 'b' is missing"),
        ((A,), {"a": B}, TypeError, "input 'a' is given twice"),
        ((A,), {"c": B}, TypeError, "there is no input 'c'"),
        ((A, B), {"c": B}, TypeError, "there is no input 'c'"),
        ((A, B.astype(float)), {}, TypeError, "input 'b': expected float32, got float64"),
        ((A.T, B), {}, ValueError, r"input 'a': expected shape \[\w+, 3\], got \[3, 5\]"),
    ]:
        with pytest.raises(error, match=message) as caught:
            difference(*args, **named)
        assert isinstance(caught.value, treadle.TreadleError)


def test_compile_does_not_mutate_module():
    module = parse_text(DIFFERENCE)
    before = format_ir(module)
    np.testing.assert_array_equal(treadle.compile(module)(A, B), A - B)
    assert format_ir(module) == before


def test_cache_key_distinguishes_constants():
    for zero in "0.0", "-0.0":
        constant = f"%y = graph.constant dense<[0.0, {zero}]> : tensor<2xf32>"
        text = f"func.func @main() -> tensor<2xf32> {{ {constant} return %y : tensor<2xf32> }}"
        assert str(treadle.compile(parse_text(text))()[1]) == zero


def test_program_is_independent_of_later_model_mutation():
    model = make_difference_model()
    difference = treadle.compile(model)
    model.graph.node[0].op_type = "Add"
    np.testing.assert_array_equal(difference(A, B), A - B)


def test_onnx_model_compiles_eagerly_and_once(onnx_file, compiles):
    difference = treadle.compile(onnx_file)
    assert len(compiles) == 1
    for rows in 5, 2, 0:
        np.testing.assert_array_equal(difference(A[:rows], B), A[:rows] - B)
    assert len(compiles) == 1


def test_threads_share_specialization(reshaping_file, compiles):
    reshape = treadle.compile(reshaping_file)
    with ThreadPoolExecutor(2) as pool:
        for shape in (3, 5), (15, 1), (3, 5):
            results = pool.map(reshape, [A] * 2, [np.array(shape)] * 2)
            np.testing.assert_array_equal(list(results), [A.reshape(shape)] * 2)
    assert len(compiles) == 2


def test_specialization_cache_is_bounded(reshaping_file, compiles, monkeypatch):
    monkeypatch.setattr(choice, "MAX_CACHED_SPECIALIZATIONS", 1)
    reshape = treadle.compile(reshaping_file, time_passes=True)  # Bypasses the disk cache.
    for rows in 1, 1, 3, 1:
        reshape(A, np.array([rows, -1]))
    assert len(compiles) == 3


@pytest.mark.parametrize("file", ["mlir_file", "onnx_file"])
def test_static_shapes_compile_eagerly(file, request, compiles):
    path = request.getfixturevalue(file)
    difference = treadle.compile(path, shapes={"a": (5, 3)})
    assert len(compiles) == 1
    np.testing.assert_array_equal(difference(A, B), A - B)
    with pytest.raises(treadle.ShapeError, match=r"expected shape \[5, 3\], got \[4, 3\]"):
        difference(A[:4], B)
    with pytest.raises(treadle.ArgumentError, match="there is no input 'c'"):
        treadle.compile(path, shapes={"c": (5, 3)})
    with pytest.raises(treadle.ShapeError, match=r"input 'a': .* got \[5, 4\]"):
        treadle.compile(path, shapes={"a": (5, 4)})


def test_cache_key_covers_file_and_options(mlir_file, compiles):
    for options in {}, {}, {"threads": 1}:
        treadle.compile(mlir_file, **options)
    assert len(compiles) == 1
    for options in {"opt_level": 0}, {"verify_each": True}, {"verify_each": True}:
        treadle.compile(mlir_file, **options)
    assert len(compiles) == 4
    mlir_file.write_text(DIFFERENCE.replace("sub", "add"))
    np.testing.assert_array_equal(treadle.compile(mlir_file)(A, B), A + B)


def test_cache_key_covers_external_data(tmp_path):
    path, model = tmp_path / "m.onnx", make_difference_model(5, {"b": B})
    onnx.save(model, path, save_as_external_data=True, location="m.data", size_threshold=0)
    np.testing.assert_array_equal(treadle.compile(path)(A), A - B)
    (tmp_path / "m.data").write_bytes((2 * B).tobytes())
    np.testing.assert_array_equal(treadle.compile(path)(A), A - 2 * B)


def test_specialization_uses_the_model_as_it_was_loaded(reshaping_file):
    program = treadle.compile(reshaping_file)
    reshaping_file.write_bytes(make_difference_model().SerializeToString())
    np.testing.assert_array_equal(program(A, np.array([3, 5])), A.reshape(3, 5))


@pytest.mark.parametrize(
    ("file", "call"),
    [
        ("mlir_file", "treadle.compile(path)(a, np.zeros(3, 'f'))"),
        ("onnx_file", "treadle.InferenceSession(path).run(None, dict(a=a, b=[0, 0, 0]))[0]"),
        ("reshaping_file", "treadle.compile(path)(a, np.array([3, 5]))"),
    ],
)
def test_a_warm_start_imports_neither_xdsl_nor_onnx(file, call, request):
    script = f"""
import sys, treadle
assert "numpy" not in sys.modules
import numpy as np
path, a = {str(request.getfixturevalue(file))!r}, np.ones((5, 3), "f")
print({call}.sum())
print({{"xdsl", "onnx"}} & set(sys.modules))
"""
    cold, warm = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert b"xdsl" in cold
    assert warm == b"15.0\nset()\n"


def test_package_exports_resolve():
    import treadle.jitted

    assert treadle.onnx_backend is sys.modules["treadle.onnx_backend"]
    assert treadle.jit is treadle.jitted.jit
    assert all(hasattr(treadle, name) and name in dir(treadle) for name in treadle.__all__)
    assert not hasattr(treadle, "nothing")


def test_compile_rejects_foreign_architecture(mlir_file):
    other = next(t for t in TARGETS.values() if t.architecture != find_target().architecture)
    with pytest.raises(treadle.UnsupportedError, match="this processor cannot run code for"):
        treadle.compile(mlir_file, target=other.name)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.mlir", "missing.mlir: cannot read the file: No such file"),
        ("missing.onnx", "missing.onnx: cannot read the file: No such file"),
        ("model.pt", "model.pt: expected the path of a .mlir or .onnx file"),
        (b"bytes", "or an xDSL ModuleOp, got bytes"),
        (len, "for a Python function, use treadle.jit"),
    ],
)
def test_compile_rejects_invalid_source(source, message):
    with pytest.raises(treadle.TreadleError, match=message):
        treadle.compile(source)
