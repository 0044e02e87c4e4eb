"""Extracts a subgraph of an ONNX model as a standalone model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto, helper
from xdsl.ir import SSAValue

from treadle.dialects.backend import get_value_label, is_constant
from treadle.errors import UnsupportedError
from treadle.frontends.onnx.files import Model, SnapshotPath, read_external_fields
from treadle.frontends.onnx.lifting import OnnxNode
from treadle.runtime.artifact import Array
from treadle.runtime.files import digest
from treadle.runtime.snapshots import Snapshot
from treadle.sources import Onnx

if TYPE_CHECKING:
    from treadle.backends.subgraph import Subgraph

_SUFFICIENT_IR_VERSION = 10
"""ONNX Runtime rejects an IR version newer than it supports, even if no new feature is used."""


def get_type_proto(value: SSAValue) -> TypeProto:
    """Return the declared or inferred type of `value`. Any of its fields may be unset."""
    declared: TypeProto = get_value_label(value).source
    return declared


def make_type_proto(dtype: np.dtype[Any], shape: Sequence[int | str] | None) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def make_empty_scan_output(row: SSAValue) -> Array:
    """Return the empty scan output for `row` of a loop that ran zero iterations."""
    if is_constant(row.owner):
        return np.asarray(get_value_label(row).source.array)[None][:0]
    declared = get_type_proto(row).tensor_type
    if not declared.elem_type:
        raise UnsupportedError(
            f"a loop took no step, and '{get_value_label(row).text}' has no known type"
        )
    shape = [0, *(dim.dim_value for dim in declared.shape.dim)]
    return np.empty(shape, helper.tensor_dtype_to_np_dtype(declared.elem_type))


def extract_submodel(subgraph: Subgraph, types: Sequence[TypeProto] | None = None) -> Model:
    """`types` are the input types. The result has the original model's path, for external data."""
    if not isinstance(source := subgraph.nodes[0].source, OnnxNode):
        raise UnsupportedError("these nodes are not ONNX's", subgraph.nodes[0].place)
    original = source.model.proto
    min_ir_version = helper.find_min_ir_version_for(original.opset_import, ignore_unknown=True)
    proto = ModelProto(
        ir_version=max(min_ir_version, _SUFFICIENT_IR_VERSION),
        opset_import=original.opset_import,
        functions=original.functions,
    )
    graph, inputs = proto.graph, subgraph.inputs
    graph.name = "partition"
    graph.node.extend(node.source.proto for node in subgraph.nodes)
    for value, input_type in zip(inputs, types or map(get_type_proto, inputs), strict=True):
        graph.input.append(ValueInfoProto(name=get_value_label(value).text, type=input_type))
    graph.output.extend(ValueInfoProto(name=get_value_label(x).text) for x in subgraph.outputs)
    for label in (get_value_label(op.results[0]) for op in subgraph.ops if is_constant(op)):
        if label.source.tensor is not None:
            graph.initializer.append(label.source.tensor)
            graph.initializer[-1].name = label.text
    return Model(proto, source.model.path)


def get_data_files(model: Model) -> Mapping[str, Snapshot]:
    return model.path.data_files if isinstance(model.path, SnapshotPath) else {}


def embed_external_data(model: Model, tensors: Iterable[TensorProto]) -> None:
    """Copy the external data of `tensors`, which belong to `model`, into their `raw_data`."""
    for tensor in tensors:
        fields = read_external_fields(tensor)
        with suppress(KeyError, ValueError):  # The backend reports a malformed tensor.
            content = get_data_files(model)[fields["location"]].map()
            itemsize = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            length = int(fields.get("length", math.prod(tensor.dims) * itemsize))
            start = int(fields.get("offset", 0))
            tensor.raw_data = content[start : start + length]
            tensor.data_location = TensorProto.DEFAULT
            del tensor.external_data[:]


class OnnxSubgraphSource(Onnx):
    """A subgraph as a source to compile."""

    def __init__(self, subgraph: Subgraph, types: Sequence[TypeProto]) -> None:
        self._subgraph, self._types = subgraph, types
        data_keys = [snapshot.key for snapshot in get_data_files(self.model).values()]
        self.key = digest([self.model.proto.SerializeToString(), *data_keys])

    def _load(self) -> Model:
        return extract_submodel(self._subgraph, self._types)
