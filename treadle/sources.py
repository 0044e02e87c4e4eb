"""The kinds of compilable source. Each has a cache key, and produces graph IR on demand.

A cached program must load without xDSL or onnx, so those are imported only where they are used.
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treadle.builds.pins import NO_PINS, Pins
from treadle.builds.shape_rules import ShapeRule
from treadle.errors import ArgumentError, InputFileError, UnsupportedError
from treadle.options import Options, Shapes
from treadle.runtime.arguments import pin_shapes
from treadle.runtime.artifact import Port
from treadle.runtime.cache import get_cached_metadata, get_cached_ports
from treadle.runtime.files import (
    digest,
    file_fingerprint,
    find_data_file,
    open_output_file,
    translate_read_errors,
)
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.runtime.snapshots import Snapshot
from treadle.runtime.workspace import Workspace

if TYPE_CHECKING:
    from onnx import ModelProto
    from xdsl.dialects.builtin import ModuleOp

    from treadle.frontends.onnx import Model


class Source(ABC):
    key: str
    """The cache key, which changes whenever the source does."""
    data_paths: Sequence[Path] = ()
    """The weight files that it references."""

    @abstractmethod
    def read(self, options: Options) -> ModuleOp:
        """Return a new module, specialized to `options.shapes`."""

    def with_overridden_inputs(self, names: Iterable[str]) -> Source:
        """Return the source with the optional inputs in `names` made ordinary inputs."""
        return self


def open_source(source: object) -> Source:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        kind = {".mlir": MlirFile, ".onnx": OnnxFile}.get(path.suffix.lower())
        if kind is None:
            path_text = str(source).strip().partition("\n")[0][:200]
            raise InputFileError("expected the path of a .mlir or .onnx file", path_text or "''")
        return kind(path)
    # If `source` is an instance of either class, its module is already imported.
    if (onnx := sys.modules.get("onnx")) and isinstance(source, onnx.ModelProto):
        return OnnxBytes.of(source)
    if (xdsl := sys.modules.get("xdsl.dialects.builtin")) and isinstance(source, xdsl.ModuleOp):
        return Module(source)
    hint = "; for a Python function, use treadle.jit" if callable(source) else ""
    raise ArgumentError(
        "expected the path of a .mlir or .onnx file, an onnx.ModelProto, a torch ExportedProgram "
        f"or an xDSL ModuleOp, got {type(source).__name__}{hint}"
    )


class _FileSource(Source):
    """A model file and its data files, read once. It pickles with their contents, not paths."""

    @translate_allocation_errors()
    def __init__(self, path: Path) -> None:
        self.path = path
        self.snapshot = _take_snapshot(path)
        self.data_files: dict[str, Snapshot] = {}
        """Keyed by the location in the model."""
        data_paths = []
        for location in get_cached_metadata(
            ["data files", self.snapshot.key], self._list_locations
        ):
            if data_path := self._find_data_file(location):
                self.data_files[location] = _take_snapshot(data_path)
                data_paths.append(data_path)
        self.data_paths = data_paths
        snapshots = self.snapshot, *self.data_files.values()
        # With the path as written, because compiled programs quote it in their errors.
        self.key = digest([str(path), *(snapshot.key for snapshot in snapshots)])

    @abstractmethod
    def _list_locations(self) -> list[str]: ...

    def _find_data_file(self, location: str) -> Path | None:
        return find_data_file(self.path, location)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("key", "snapshot", "data_files")}
        return {**state, "path": Path(self.path.name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "snapshot" in state:
            return
        # A pickle from release 0.1.0 has only a path, and a fingerprint as its key.
        with suppress(OSError, InputFileError):
            directory, fingerprint = self.path.absolute().parent, file_fingerprint(self.path)
            if digest([str(self.path), str(directory.resolve()), fingerprint]) == self.key:
                _FileSource.__init__(self, self.path)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Missing only if `__setstate__` could not take it."""
        message = "the file is missing, or has changed since it was pickled; compile it again"
        raise InputFileError(message, str(self.path))


def _take_snapshot(path: Path) -> Snapshot:
    with translate_read_errors(path):
        if path.exists() and not path.is_file():
            raise InputFileError("cannot read the file: it is not a regular file", str(path))
        return Snapshot.from_path(path)


class MlirFile(_FileSource):
    def _decode_text(self) -> str:
        from treadle.frontends.mlir import decode

        return decode(bytes(self.snapshot.map()), str(self.path))

    def _list_locations(self) -> list[str]:
        from treadle.frontends.mlir import list_weight_locations

        return list_weight_locations(self._decode_text())

    def _find_data_file(self, location: str) -> Path | None:
        with suppress(InputFileError):
            return super()._find_data_file(location)
        from treadle.frontends.mlir import parse_text

        parse_text(self._decode_text(), str(self.path))  # Raises with the line and column,
        return None  # unless the reference is in a comment.

    def read(self, options: Options) -> ModuleOp:
        from treadle.frontends.mlir import parse_text
        from treadle.passes.claims import drop_unverified_attributes
        from treadle.passes.specialize import specialize

        parse = partial(parse_text, self._decode_text(), str(self.path))
        if not self.data_files:
            return specialize(drop_unverified_attributes(parse()), options)
        # The parser maps weights by file name, and its mappings outlive the directory.
        with Workspace() as workspace:
            self._write_data_files(directory := workspace.folder.resolve())
            module = parse(weights_directory=directory)
        return specialize(drop_unverified_attributes(module), options)

    def _write_data_files(self, directory: Path) -> None:
        for location, snapshot in self.data_files.items():
            # The parser rejects any other location.
            if (path := (directory / location).resolve()).is_relative_to(directory):
                path.parent.mkdir(parents=True, exist_ok=True)
                with open_output_file(path) as file:
                    file.write(snapshot.map())


class Module(Source):
    def __init__(self, module: ModuleOp) -> None:
        from treadle.dialects.printing import compute_ir_fingerprint

        self.module = module
        self.key = compute_ir_fingerprint(module)

    def read(self, options: Options) -> ModuleOp:
        from treadle.passes.claims import drop_unverified_attributes
        from treadle.passes.specialize import specialize

        return specialize(drop_unverified_attributes(self.module.clone()), options)


class Onnx(Source):
    """Some models can be imported only for particular sizes or values, which `pins` gives."""

    @abstractmethod
    def _load(self) -> Model: ...

    @cached_property
    def model(self) -> Model:
        return self._load()

    def release(self) -> None:
        """Free the parsed model, including its weights, until it is needed again."""
        vars(self).pop("model", None)

    def inputs(self, shapes: Shapes) -> tuple[Port, ...]:
        """The inputs as declared, with the sizes that `shapes` fixes."""

        def read_inputs() -> tuple[Port, ...]:
            from treadle.frontends.onnx import read_declared_inputs

            return read_declared_inputs(self.model)

        return pin_shapes(get_cached_ports([self.key], read_inputs), shapes)

    def optional_inputs(self) -> frozenset[str]:
        """Return the inputs with an initializer, which is constant unless a call overrides it."""

        def read_optional_names() -> list[str]:
            from treadle.frontends.onnx import list_optional_input_names

            return list_optional_input_names(self.model)

        return frozenset(get_cached_metadata(["optional inputs", self.key], read_optional_names))

    def with_overridden_inputs(self, names: Iterable[str]) -> Onnx:
        fed = self.optional_inputs().intersection(names)
        return _Overridden(self, fed) if fed else self

    def read(self, options: Options) -> ModuleOp:
        return self.read_specialized(options, NO_PINS)[0]

    def read_specialized(self, options: Options, pins: Pins) -> tuple[ModuleOp, list[ShapeRule]]:
        from treadle.frontends.onnx.importer import import_with_rules

        return import_with_rules(self.model, options.shapes or {}, pins)


class _Overridden(Onnx):
    def __init__(self, whole: Onnx, fed: frozenset[str]) -> None:
        self._whole, self._fed = whole, fed
        self.key = digest([whole.key, *sorted(fed)])

    def _load(self) -> Model:
        from treadle.frontends.onnx import drop_defaults

        drop_defaults(model := self._whole._load(), self._fed)
        return model


class OnnxFile(_FileSource, Onnx):
    def _list_locations(self) -> list[str]:
        from treadle.frontends.onnx.files import list_data_locations

        return list_data_locations(self.model.proto)

    def _load(self) -> Model:
        from treadle.frontends.onnx.files import Model, SnapshotPath, parse_model

        proto = parse_model(memoryview(self.snapshot.map()), str(self.path))
        path = SnapshotPath(self.path)
        path.data_files = self.data_files
        return Model(proto, path)


class OnnxBytes(Onnx):
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.key = digest([content])

    @classmethod
    def of(cls, proto: ModelProto) -> OnnxBytes:
        from google.protobuf.message import EncodeError

        try:
            return cls(proto.SerializeToString())
        except EncodeError:
            message = "a model over 2 GB must be saved with external data, and given by its path"
            raise UnsupportedError(message) from None

    def _load(self) -> Model:
        from treadle.frontends.onnx import Model, parse_model

        return Model(parse_model(self.content, "the model"), None)
