"""The cache of each case's inputs, ONNX file and reference, keyed by the case's definition."""

import hashlib
import inspect
import json
import sys
from dataclasses import asdict, dataclass, is_dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from types import CodeType

import numpy as np
import platformdirs
from case import Arrays, Case, FileCase

FORMAT = 1  # Increment this with any change to what preparing a case writes.
EXPORTERS = ("numpy", "torch", "onnxscript", "transformers")
HUB = "hf://"


@dataclass(frozen=True)
class Prepared:
    folder: str
    onnx: str | None
    """None where PyTorch cannot export the case."""
    sizes: dict[str, int]
    """The value of each symbolic dimension of the ONNX file's inputs."""
    peer_errors: list[float] | None
    """For a quantized model, how far each output of ONNX Runtime is from the float model's."""
    flops: int
    """Of the contractions, with a float64 operation counted as two."""
    traffic: int
    """The bytes that any engine must read or write."""

    def inputs(self) -> Arrays:
        return self._load_arrays("inputs.npz")

    def reference(self) -> Arrays:
        return self._load_arrays("reference.npz")

    def _load_arrays(self, name: str) -> Arrays:
        with np.load(Path(self.folder, name)) as arrays:
            return list(arrays.values())

    def save(self, inputs: Arrays, reference: Arrays) -> None:
        np.savez(Path(self.folder, "inputs.npz"), *inputs)
        np.savez(Path(self.folder, "reference.npz"), *reference)
        # The manifest is written last and atomically, so an interrupted run is a cache miss.
        temporary = Path(self.folder, "manifest.draft")
        temporary.write_text(json.dumps(asdict(self), indent=1))
        temporary.replace(temporary.with_suffix(".json"))


def find(folder: Path) -> Prepared | None:
    manifest = folder / "manifest.json"
    if not manifest.exists():
        return None
    prepared = Prepared(**json.loads(manifest.read_text()) | {"folder": str(folder)})
    return prepared if prepared.onnx is None or Path(prepared.onnx).exists() else None


def compute_case_directory(case: Case) -> Path:
    if isinstance(case, FileCase):
        packages = ("numpy", "onnxruntime")
        files = [_stat_model_files(source) for source in (case.source, case.float_source) if source]
    else:
        packages, files = EXPORTERS, []
    versions = [
        distribution.version
        for name in packages
        for distribution in metadata.distributions(name=name)
    ]
    key = hashlib.sha256(describe((FORMAT, case, files, versions)).encode()).hexdigest()
    return platformdirs.user_cache_path("treadle-race") / f"{case.name}-{key[:12]}"


def _stat_model_files(source: str) -> list[tuple[str, int, int]]:
    """Return the name, size and mtime of a local model and of the data files named after it."""
    if source.startswith(HUB):
        return []
    path = Path(source)
    files = sorted(file for file in path.parent.iterdir() if file.name.startswith(path.name))
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def describe(value: object, enclosing: tuple[int, ...] = ()) -> str:
    """Return a fingerprint of `value` that ignores comments and line numbers."""
    if id(value) in enclosing:
        return "itself"
    parts = _get_components(value)
    if parts is None:
        return repr(value)
    return "(" + ",".join(describe(part, (*enclosing, id(value))) for part in parts) + ")"


def _get_components(value: object) -> list[object] | None:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return [value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if inspect.ismodule(value):
        return [value.__name__]
    if inspect.isclass(value):
        members = (x for name, x in vars(value).items() if name != "__annotate_func__")
        return [value.__qualname__, *filter(inspect.isfunction, members)]
    if is_dataclass(value):
        return list(vars(value).values())
    if inspect.isfunction(value):
        code = value.__code__
        if code.co_filename.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib")):
            return [value.__module__, value.__qualname__]
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in _collect_names(code)]
        return [code, value.__defaults__, value.__kwdefaults__, captured, used]
    return None


def _collect_names(code: CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _collect_names(inner))]
