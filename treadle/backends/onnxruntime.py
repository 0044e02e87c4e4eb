"""The `onnxruntime` backend, for the ONNX operators that the compiler lacks."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from treadle.backend_interface import DENSE, Backend, Run, to_dense_layout
from treadle.backends.onnx_parts import (
    embed_external_data,
    extract_submodel,
    get_data_files,
    get_type_proto,
    make_type_proto,
)
from treadle.backends.subgraph import Node, Subgraph
from treadle.dialects.backend import get_value_label
from treadle.errors import BackendError, OptionError
from treadle.frontends.onnx.files import find_external_tensors, list_data_locations
from treadle.frontends.onnx.lifting import ONNX_DOMAINS, OnnxNode
from treadle.options import Options
from treadle.runtime.threads import resolve_thread_count

_LOG_SEVERITY_FATAL = 4


class OnnxRuntimeBackend(Backend):
    name, layout = "onnxruntime", DENSE

    def __init__(self) -> None:
        try:
            import_module("onnxruntime")
        except ImportError:
            message = "the backend onnxruntime needs that package: pip install onnxruntime"
            raise OptionError(message) from None

    def refusal(self, node: Node) -> str | None:
        """Try to create a session for `node` alone, if its input types are known."""
        if not isinstance(node.source, OnnxNode):
            return "it runs only ONNX's operators"
        subgraph = Subgraph.around([node.op], [x for x in node.outputs if get_value_label(x).text])
        types = [_strip_shape(get_type_proto(x)) for x in subgraph.inputs]
        if not all(map(_is_known, types)):
            return None if _has_operator(node.source) else "it has no such operator"
        try:
            _create_session(subgraph, types, threads=1)
        except BackendError as error:
            return error.message
        return None

    def compile(self, subgraph: Subgraph, options: Options) -> Run:
        return _Partition(subgraph, resolve_thread_count(options.threads))

    def from_numpy(self, array: Any) -> Any:
        return to_dense_layout(array)


class _Partition:
    """Creates its session at the first call, whose arguments supply the types not inferred."""

    def __init__(self, subgraph: Subgraph, threads: int) -> None:
        self._subgraph, self._threads = subgraph, threads
        self._names = [get_value_label(x).text for x in subgraph.inputs]
        self._session: Any = None

    def __call__(self, *values: Any) -> Sequence[Any]:
        if self._session is None:
            declared = [_strip_shape(get_type_proto(x)) for x in self._subgraph.inputs]
            types = [
                t if _is_known(t) else _infer_type(x) for t, x in zip(declared, values, strict=True)
            ]
            self._session = _create_session(self._subgraph, types, self._threads)
        try:
            outputs: Sequence[Any] = self._session.run(
                None, dict(zip(self._names, values, strict=True))
            )
        except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
            raise _make_backend_error(error, self._subgraph) from None
        return outputs


def _create_session(subgraph: Subgraph, types: Sequence[TypeProto], threads: int) -> Any:
    library, model = import_module("onnxruntime"), extract_submodel(subgraph, types)
    session_options = library.SessionOptions()
    session_options.intra_op_num_threads, session_options.log_severity_level = (
        threads,
        _LOG_SEVERITY_FATAL,
    )
    # Spinning threads would compete for cores with Treadle's threads, which run next.
    session_options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # ONNX Runtime reads in-memory external data only for the initializers of the main graph.
    embed_external_data(model, find_external_tensors(model.proto, nested_only=True))
    locations = list_data_locations(model.proto)
    data_files = get_data_files(model)
    buffers = [data_files[location].map() for location in locations] if data_files else []
    if buffers:
        sizes = list(map(len, buffers))
        session_options.add_external_initializers_from_files_in_memory(locations, buffers, sizes)
    content = model.proto.SerializeToString()
    try:
        return library.InferenceSession(
            content, session_options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:
        raise _make_backend_error(error, subgraph) from None


def _make_backend_error(error: Exception, subgraph: Subgraph) -> BackendError:
    first, *rest = subgraph.nodes
    location = f"{first.place} and {len(rest)} more" if rest else first.place
    return BackendError(" ".join(str(error).split()), location)


def _strip_shape(declared: TypeProto) -> TypeProto:
    """Exported shapes of intermediate values may be stale, and ONNX Runtime needs none."""
    code = declared.tensor_type.elem_type
    return helper.make_tensor_type_proto(code, None) if code else declared


def _is_known(declared: TypeProto) -> bool:
    kind = declared.WhichOneof("value")
    return bool(declared.tensor_type.elem_type if kind == "tensor_type" else kind)


def _infer_type(value: Any) -> TypeProto:
    if isinstance(value, list):
        element_type = (
            _infer_type(value[0])
            if value
            else helper.make_tensor_type_proto(TensorProto.FLOAT, None)
        )
        return helper.make_sequence_type_proto(element_type)
    return make_type_proto(np.asarray(value).dtype, None)


@cache
def _list_operators() -> frozenset[tuple[str, str]]:
    schemas = import_module("onnxruntime.capi._pybind_state").get_all_operator_schema()
    return frozenset((schema.domain, schema.name) for schema in schemas)


def _has_operator(node: OnnxNode) -> bool:
    key = "" if node.proto.domain in ONNX_DOMAINS else node.proto.domain, node.proto.op_type
    return key in _list_operators() or any(
        (f.domain, f.name) == key for f in node.model.proto.functions
    )
