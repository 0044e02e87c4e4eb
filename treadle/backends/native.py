"""The `native` backend: the compiler itself."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from treadle.backend_interface import DENSE, Backend, Run, to_dense_layout
from treadle.backends.onnx_parts import OnnxSubgraphSource, make_type_proto
from treadle.backends.subgraph import Node, Subgraph
from treadle.backends.survey import SupportAnalysis
from treadle.compiling import compile_natively
from treadle.dialects.backend import ForeignOp
from treadle.errors import ShapeError, UnsupportedError
from treadle.options import Options
from treadle.program import Program
from treadle.runtime.arguments import bind_symbols
from treadle.runtime.artifact import Array
from treadle.sources import Module, Source

Spec = tuple[np.dtype[Any], tuple[int, ...]]
_SHAPE_CACHE_SIZE = 256


class NativeBackend(Backend):
    name, layout = "native", DENSE

    def __init__(self) -> None:
        self._support = SupportAnalysis()

    def refusal(self, node: Node) -> str | None:
        return self._support.refusal(node) if isinstance(node.op, ForeignOp) else None

    def compile(self, subgraph: Subgraph, options: Options) -> Run:
        return NativePartition(subgraph, options)

    def from_numpy(self, array: Any) -> Any:
        return to_dense_layout(array)


class NativePartition:
    """Compiled at its first call, because another backend's results have no type until then.

    A dimension is static until its size changes. Those that have always been equal share a symbol.
    """

    def __init__(self, subgraph: Subgraph, options: Options) -> None:
        self._subgraph, self.options = subgraph, options
        self._most_general: dict[Hashable, tuple[Source, Program]] = {}
        self._compile_lock = Lock()
        self._get_cached = lru_cache(_SHAPE_CACHE_SIZE)(self._find_or_compile)

    def __call__(self, *arrays: Array) -> Sequence[Array]:
        outputs = self.get_compiled_program(arrays)[1](*arrays)
        return outputs if isinstance(outputs, tuple) else [outputs]

    def get_compiled_program(self, arrays: Sequence[Array]) -> tuple[Source, Program]:
        try:
            specs = [(array.dtype, array.shape) for array in arrays]
        except AttributeError:
            message = "native code takes only tensors; give the node to another backend"
            raise UnsupportedError(message, self._subgraph.nodes[0].place) from None
        return self._get_cached(*specs)

    def _find_or_compile(self, *specs: Spec) -> tuple[Source, Program]:
        key = tuple((dtype, len(shape)) for dtype, shape in specs)
        with self._compile_lock:
            found = self._most_general.get(key)
            if found is None or not _accepts_shapes(found[1], specs):
                source = self._build_source(specs, found[1] if found else None)
                found = self._most_general[key] = source, compile_natively(source, self.options)
            return found

    def _build_source(self, specs: Sequence[Spec], previous: Program | None) -> Source:
        if not self._subgraph.is_foreign:
            return Module(self._subgraph.to_module())
        symbols: dict[tuple[int | str, int], str] = {}

        def generalize_dimension(old: int | str, new: int) -> int | str:
            return new if old == new else symbols.setdefault((old, new), f"size{len(symbols)}")

        previous_shapes = (
            [parameter.shape for parameter in previous.inputs]
            if previous
            else [x for _, x in specs]
        )
        types = [
            make_type_proto(dtype, list(map(generalize_dimension, old, shape, strict=True)))
            for old, (dtype, shape) in zip(previous_shapes, specs, strict=True)
        ]
        return OnnxSubgraphSource(self._subgraph, types)


def _accepts_shapes(program: Program, specs: Sequence[Spec]) -> bool:
    with suppress(ShapeError):
        bind_symbols(program.inputs, [shape for _, shape in specs])
        return True
    return False
