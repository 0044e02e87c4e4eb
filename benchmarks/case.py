"""Benchmark case types, and helpers that define cases. PyTorch is imported lazily."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Arrays = list[np.ndarray]
Shape = tuple[int, ...]


class BenchmarkError(Exception):
    """A usage error, reported without a traceback."""


@dataclass(frozen=True)
class CodeCase:
    name: str
    suite: str
    inputs: Callable[[], Arrays]
    module: Callable[[], Any]
    """Builds the idiomatic PyTorch module, which is also the source of the ONNX file."""
    formula: Callable[..., Any] | None = None
    """The idiomatic NumPy or JAX function; takes the array namespace first."""


@dataclass(frozen=True)
class FileCase:
    name: str
    suite: str
    source: str
    """The path of an ONNX file, or `hf://owner/repository/path`."""
    shapes: dict[str, Shape] = field(default_factory=dict)
    """By input name. An input may be omitted if the others determine its symbolic dimensions."""
    integers: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The half-open range that an integer input is drawn from."""
    float_source: str | None = None
    """For a quantized model, the float model that it approximates."""


Case = CodeCase | FileCase


def index_cases_by_name(values: Iterable[object]) -> dict[str, Case]:
    """Return the cases in `values`, alone or in lists, by name."""
    flat = (x for value in values for x in (value if isinstance(value, list) else [value]))
    return {x.name: x for x in flat if isinstance(x, Case)}


def normal(*shapes: Shape) -> Callable[[], Arrays]:
    def draw() -> Arrays:
        rng = np.random.default_rng(0)
        return [rng.standard_normal(shape, dtype=np.float32) for shape in shapes]

    return draw


def formula(
    suite: str,
    *shapes: Shape,
    native: Callable[..., Any] | None = None,
    inputs: Callable[[], Arrays] | None = None,
) -> Callable[[Callable[..., Any]], CodeCase]:
    """Turn a formula into a case, on float32 normals of `shapes` unless `inputs` draws others.

    `native` is the library operator that PyTorch and ONNX get instead of the formula. It takes
    `torch.nn.functional` first.
    """

    def define(f: Callable[..., Any]) -> CodeCase:
        def module() -> Any:
            import torch
            from torch_modules import Function

            return Function(native, torch.nn.functional) if native else Function(f, torch)

        return CodeCase(f.__name__, suite, inputs or normal(*shapes), module, f)

    return define


def layer(suite: str, shape: Shape) -> Callable[[Callable[[Any], Any]], CodeCase]:
    """Turn a function that builds a module, given `torch.nn`, into a case."""

    def define(build: Callable[[Any], Any]) -> CodeCase:
        def module() -> Any:
            import torch

            return build(torch.nn)

        return CodeCase(build.__name__, suite, normal(shape), module)

    return define


def pretrained(repository: str, head: str, **options: object) -> Callable[[], Any]:
    def module() -> Any:
        from torch_modules import Pretrained

        return Pretrained(repository, head, options)

    return module


def tokens(shape: Shape) -> Callable[[], Arrays]:
    return lambda: [np.random.default_rng(0).integers(1000, 20000, shape)]
