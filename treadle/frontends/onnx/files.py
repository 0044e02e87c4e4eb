"""Reads a model's file, and finds the files that hold its external data."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Any, cast

from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto

from treadle.errors import InputFileError, TreadleError
from treadle.frontends.onnx.checks import check_model
from treadle.runtime import files
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.runtime.snapshots import Snapshot

_NO_VERSION = 2**63 - 1
"""What ONNX Runtime reports for a model that has none."""


class SnapshotPath(Path):
    """The path of a model whose external data is read from snapshots, not from its directory."""

    data_files: Mapping[str, Snapshot]
    """Keyed by each tensor's `location` field."""


@dataclass(frozen=True)
class Model:
    proto: ModelProto
    path: Path | None
    """The model file. External data is resolved relative to its directory."""


def as_model(model: Model | ModelProto) -> Model:
    return model if isinstance(model, Model) else Model(model, None)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Parse the model at `path`. External data is memory-mapped later, during import."""
    with files.translate_read_errors(path):
        content = Path(path).read_bytes()
    return Model(parse_model(content, str(path)), Path(path).absolute())


@translate_allocation_errors()
def parse_model(content: bytes | memoryview, location: str) -> ModelProto:
    try:
        proto = ModelProto.FromString(cast(bytes, content))  # FromString accepts a memoryview.
    except DecodeError:
        raise InputFileError("is truncated, or is not an ONNX model", location) from None
    # Protobuf accepts a file that is empty, or truncated between two fields.
    if not (proto.HasField("graph") and proto.opset_import):
        missing = "opset" if proto.HasField("graph") else "graph"
        raise InputFileError(
            f"is truncated, or is not an ONNX model: it has no {missing}", location
        )
    try:
        check_model(proto)
    except TreadleError as error:
        error.place = location
        raise
    return proto


def read_model_metadata(model: Model) -> dict[str, Any]:
    """Return the model's metadata, keyed by ONNX Runtime's field names."""
    proto = model.proto
    return {
        "producer_name": _decode_text(proto.producer_name),
        "graph_name": proto.graph.name,
        "domain": proto.domain,
        "description": _decode_text(proto.doc_string),
        "graph_description": _decode_text(proto.graph.doc_string),
        "version": proto.model_version if proto.HasField("model_version") else _NO_VERSION,
        "custom_metadata_map": {
            _decode_text(x.key): _decode_text(x.value) for x in proto.metadata_props
        },
    }


def _decode_text(field: str | bytes) -> str:
    """Decode `field`: protobuf returns bytes for invalid UTF-8, which is allowed in metadata."""
    return field.decode(errors="replace") if isinstance(field, bytes) else field


def list_external_files(
    model: Model | ModelProto, path: str | os.PathLike[str]
) -> tuple[Path, ...]:
    """Return the distinct external data files of the model at `path`."""
    locations = list_data_locations(as_model(model).proto)
    return tuple(files.find_data_file(Path(path).absolute(), name) for name in locations)


def list_data_locations(proto: ModelProto) -> list[str]:
    tensors = find_external_tensors(proto)
    return sorted({read_external_fields(tensor).get("location", "") for tensor in tensors})


def find_external_tensors(proto: ModelProto, nested_only: bool = False) -> list[TensorProto]:
    """Return the external tensors. `nested_only` excludes the main graph's initializers."""
    tensors = [
        *(() if nested_only else proto.graph.initializer),
        *_iter_node_tensors(proto.graph.node),
    ]
    for function in proto.functions:
        tensors += [
            *_iter_node_tensors(function.node),
            *_iter_attribute_tensors(function.attribute_proto),
        ]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def _iter_node_tensors(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    return _iter_attribute_tensors(item for node in nodes for item in node.attribute)


def _iter_attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for item in attributes:
        if item.HasField("t"):
            yield item.t
        elif item.HasField("g"):
            yield from item.g.initializer
            yield from _iter_node_tensors(item.g.node)


def read_external_fields(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def find_data_file(model_path: Path, location: str) -> Path | FileIO:
    """Return the data file at `location`, or its snapshot if the model has one, to be mapped."""
    if isinstance(model_path, SnapshotPath):
        return model_path.data_files[location].open()
    return files.find_data_file(model_path, location)
