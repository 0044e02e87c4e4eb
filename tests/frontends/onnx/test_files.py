import os

import numpy as np
import onnx
import pytest
from onnx_models import make_single_node_model, normal
from onnx_text import parse_onnx_graph

from treadle.dialects.graph import ConstantOp
from treadle.errors import InputFileError
from treadle.frontends.onnx import import_model, list_external_files, load_model

WEIGHTS = normal(16, 16)


@pytest.fixture
def path(tmp_path):
    (model_directory := tmp_path / "model").mkdir()
    model = make_single_node_model("MatMul", normal(2, 16), WEIGHTS)
    onnx.save(
        model,
        model_directory / "m.onnx",
        save_as_external_data=True,
        location="m.data",
        size_threshold=0,
    )
    return model_directory / "m.onnx"


def load_weights(path):
    (constant,) = (
        op for op in import_model(load_model(path), {}).walk() if isinstance(op, ConstantOp)
    )
    return constant.array


def set_field(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(x for x in model.graph.initializer[0].external_data if x.key == key).value = value
    path.write_bytes(model.SerializeToString())


def test_load_rejects_missing_file(tmp_path):
    with pytest.raises(InputFileError, match=r"absent\.onnx: cannot read the file: No such file"):
        load_model(tmp_path / "absent.onnx")


@pytest.mark.parametrize("content", [b"", b"func.func @main() {}\n", bytes(range(256))])
def test_load_rejects_non_onnx_file(path, content):
    path.write_bytes(content)
    with pytest.raises(InputFileError, match=r"m\.onnx: .*not an ONNX model"):
        load_model(path)


def test_load_rejects_file_truncated_at_any_offset(path):
    model = onnx.load(path, load_external_data=False)
    del model.opset_import[1:]
    serialized = model.SerializeToString()
    for length in range(len(serialized)):
        path.write_bytes(serialized[:length])
        with pytest.raises(InputFileError, match="truncated"):
            load_model(path)


def test_external_data_is_memory_mapped(path):
    weights = load_weights(path)
    np.testing.assert_array_equal(weights, WEIGHTS)
    with path.with_suffix(".data").open("r+b") as file:
        file.write(np.float32(7).tobytes())
    assert weights[0, 0] == 7
    assert list_external_files(load_model(path), path) == (path.with_suffix(".data"),)


def test_external_data_of_a_branch_is_found(path):
    model = parse_onnx_graph("""g (bool c) => (y) { y = If(c) <
      then_branch = a () => (u) { u = Identity(w) },
      else_branch = b () => (v) { v = Constant<value_float = 0.0>() }> }""")
    model.graph.node[0].attribute[0].g.initializer.append(
        onnx.numpy_helper.from_array(WEIGHTS, "w")
    )
    onnx.save(model, path, save_as_external_data=True, location="branch.data", size_threshold=0)
    assert list_external_files(load_model(path), path) == (path.with_name("branch.data"),)


def test_external_data_loads_from_hugging_face_cache_layout(path, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    for blob, file in enumerate([path, path.with_suffix(".data")]):
        file.rename(blobs / str(blob))
        file.symlink_to(f"../blobs/{blob}")
    np.testing.assert_array_equal(load_weights(path), WEIGHTS)


def test_external_data_loads_through_model_symlink(path, tmp_path):
    (link := tmp_path / "link.onnx").symlink_to(path)
    np.testing.assert_array_equal(load_weights(link), WEIGHTS)


@pytest.mark.parametrize("way", ["relative", "absolute", "symlink"])
def test_external_data_outside_model_directory_is_rejected(path, tmp_path, way):
    outside = path.with_suffix(".data").rename(tmp_path / "m.data")
    if way == "symlink":
        path.with_suffix(".data").symlink_to(outside)
    else:
        set_field(path, "location", "../m.data" if way == "relative" else str(outside))
    with pytest.raises(InputFileError, match="outside the model's folder"):
        load_weights(path)
    with pytest.raises(InputFileError, match="outside the model's folder"):
        list_external_files(load_model(path), path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "other.data", "'other.data' is missing"),
        ("offset", "4", "bytes 4 to 1028 of 'm.data', which has only 1024"),
        ("offset", "-4", "bytes -4 to 1020"),
        ("length", "8", "needs 1024 bytes, but its length is 8"),
        ("length", "long", "cannot read the tensor 'c0'"),
    ],
)
def test_invalid_external_data_fields_are_rejected(path, key, value, message):
    set_field(path, key, value)
    with pytest.raises(InputFileError, match=message):
        load_weights(path)


def test_in_memory_model_rejects_external_data(path):
    with pytest.raises(InputFileError, match="give the model's path"):
        import_model(onnx.load(path, load_external_data=False), {})


@pytest.mark.parametrize("location", ["../absent", "sub/../../absent", "link/absent"])
def test_error_does_not_disclose_files_outside_model_directory(path, tmp_path, location):
    path.with_name("link").symlink_to(tmp_path)
    set_field(path, "location", location)
    with pytest.raises(InputFileError, match="outside the model's folder"):
        load_weights(path)


@pytest.mark.parametrize("location", ["", "loop", "pipe", "a\0b", "a" * 5000])
def test_external_data_location_must_be_regular_file(path, location):
    path.with_name("loop").symlink_to("loop")
    os.mkfifo(path.with_name("pipe"))
    set_field(path, "location", location)
    with pytest.raises(InputFileError, match="is missing"):
        load_weights(path)
