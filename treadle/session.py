"""`InferenceSession`: the part of ONNX Runtime's interface that programs use."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treadle.api import compile_source
from treadle.errors import ArgumentError, OptionError
from treadle.options import Options
from treadle.runtime.artifact import Array
from treadle.runtime.cache import get_cached_metadata, write_cached_metadata
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.sources import Onnx, OnnxBytes, OnnxFile

PROVIDER = "CPUExecutionProvider"
_NUMPY_NAMES = {"float": "float32", "string": "object"}


@dataclass
class SessionOptions:
    """Any other ONNX Runtime option may be assigned, and has no effect."""

    intra_op_num_threads: int = 0
    """Threads per call; 0 for the default."""


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Compiles a model, given by its path or its bytes. Other keywords are Treadle's options."""

    @translate_allocation_errors()
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, object]] | None = None,
        provider_options: object = None,
        **options: object,
    ) -> None:
        names = [item if isinstance(item, str) else item[0] for item in providers or [PROVIDER]]
        if PROVIDER not in names:
            raise OptionError(f"Treadle runs only on the CPU, so `providers` must list {PROVIDER}")
        self._options = sess_options or SessionOptions()
        if threads := self._options.intra_op_num_threads:
            options = {"threads": threads, **options}
        source = self._source = _open_model(path_or_bytes)

        def read_declarations() -> list[list[tuple[str, str, list[int | str | None]]]]:
            from treadle.frontends.onnx import read_io_declarations, read_model_metadata

            # A separate cache entry that a warm start skips, as it may hold a whole vocabulary.
            write_cached_metadata(["metadata", source.key], read_model_metadata(source.model))
            return read_io_declarations(source.model)

        cached = get_cached_metadata(["declarations", source.key], read_declarations)
        self._inputs, self._outputs, self._optional = cached
        self._output_indices = {name: n for n, (name, _, _) in enumerate(self._outputs)}
        self._program = compile_source(source, Options.from_keywords(options))
        self._kinds = {name: kind for name, kind, _ in (*self._inputs, *self._optional)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Array]:
        """The named outputs, or all of them. An input may be an array or nested lists."""
        if unknown := [name for name in output_names or () if name not in self._output_indices]:
            valid_names = ", ".join(self._output_indices)
            raise ArgumentError(
                f"there is no output '{unknown[0]}'; the model gives ({valid_names})"
            )
        feed = {
            name: self._convert_list(name, value) if isinstance(value, list) else value
            for name, value in input_feed.items()
        }
        results = self._program(**feed)
        outputs = list(results) if isinstance(results, tuple) else [results]
        return (
            [outputs[self._output_indices[name]] for name in output_names]
            if output_names
            else outputs
        )

    def _convert_list(self, name: str, value: object) -> object:
        """Convert `value` to an array if input `name` is a tensor; otherwise it is a sequence."""
        kind, _, element = self._kinds.get(name, "").removesuffix(")").partition("(")
        if kind != "tensor":
            return value
        try:
            return np.array(value, _NUMPY_NAMES.get(element, element))
        except (TypeError, ValueError, OverflowError) as error:
            message = f"the list is no tensor of {element}: {error}"
            raise ArgumentError(message, f"input '{name}'") from None

    def get_inputs(self) -> list[NodeArg]:
        return _make_node_args(self._inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _make_node_args(self._optional)

    def get_outputs(self) -> list[NodeArg]:
        return _make_node_args(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        def read() -> dict[str, Any]:
            from treadle.frontends.onnx import read_model_metadata

            fields = read_model_metadata(self._source.model)
            self._source.release()
            return fields

        return ModelMetadata(**get_cached_metadata(["metadata", self._source.key], read))

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_session_options(self) -> SessionOptions:
        return self._options


def _make_node_args(
    declarations: Sequence[tuple[str, str, list[int | str | None]]],
) -> list[NodeArg]:
    return [NodeArg(name, kind, list(shape)) for name, kind, shape in declarations]


def _open_model(model: object) -> Onnx:
    if isinstance(model, bytes):
        return OnnxBytes(model)
    if isinstance(model, str | os.PathLike):
        return OnnxFile(Path(model))
    raise ArgumentError(f"expected the path or the bytes of a model, got {type(model).__name__}")
