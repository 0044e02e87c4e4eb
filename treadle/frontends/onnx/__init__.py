"""Reads ONNX models into graph IR."""

from treadle.frontends.onnx.files import (
    Model,
    list_external_files,
    load_model,
    parse_model,
    read_model_metadata,
)
from treadle.frontends.onnx.importer import import_model
from treadle.frontends.onnx.inputs import (
    drop_defaults,
    list_optional_input_names,
    read_declared_inputs,
    read_io_declarations,
)

__all__ = [
    "Model",
    "drop_defaults",
    "import_model",
    "list_external_files",
    "list_optional_input_names",
    "load_model",
    "parse_model",
    "read_declared_inputs",
    "read_io_declarations",
    "read_model_metadata",
]  # fmt: skip
