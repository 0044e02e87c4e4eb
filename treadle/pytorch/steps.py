"""Generates the Python function that runs a graph: allocations, native calls and PyTorch calls.

Every tensor in it has exactly the sizes and strides that PyTorch inferred while tracing. Native
code relies on that, and it also gives the results eager's strides.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import Graph, GraphModule, Node, Proxy, map_arg
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.fx.node import Argument
from torch.fx.proxy import GraphAppendingTracer

from treadle.errors import DTypeError, ShapeError, UnsupportedError
from treadle.frontends.torch.importer import get_scalar_dtype
from treadle.frontends.torch.sizes import SYMBOLIC, to_sympy_expr
from treadle.frontends.torch.tensors import find_memory_order, get_example_value, is_read_in_place
from treadle.options import Options
from treadle.pytorch import memory
from treadle.pytorch.assignment import Assignment
from treadle.pytorch.memory import Ints
from treadle.pytorch.native import NativeFxPartition, materialize_storage
from treadle.pytorch.settings import Settings
from treadle.pytorch.sharing import partition_fx_graph
from treadle.pytorch.symbols import trace_sympy_expr

Function = Callable[..., Sequence[Any]]


def conform(
    tensor: torch.Tensor, dtype: torch.dtype, shape: Ints, strides: Ints, name: str
) -> torch.Tensor:
    """Validate `tensor`, and return it with `strides`. Copy it only if its strides differ."""
    if not tensor.is_cpu or tensor.layout != torch.strided:
        raise UnsupportedError(f"expected a strided CPU tensor, got {tensor.type()}", name)
    if tensor.dtype != dtype:
        raise DTypeError(f"expected {dtype}, got {tensor.dtype}", name)
    if tensor.shape != shape:
        raise ShapeError(f"expected shape {list(shape)}, got {list(tensor.shape)}", name)
    actual = tensor.stride()
    if actual == strides or all(
        a == b or n == 1 for a, b, n in zip(actual, strides, shape, strict=True)
    ):
        return tensor.resolve_neg() if tensor.is_neg() else materialize_storage(tensor)
    copy = torch.empty_strided(shape, strides, dtype=dtype)
    unique_elements = tuple(slice(None if stride else 1) for stride in strides)
    copy[unique_elements] = tensor.detach()[unique_elements]
    return copy


class Compiled(NamedTuple):
    """Both functions take the inputs that are not frozen."""

    run: Function
    conform: Function
    """Validates the inputs, and returns them with the strides that `run` requires."""


def compile_graph(
    module: GraphModule, settings: Settings, frozen: Mapping[Node, torch.Tensor], guarded: bool
) -> Compiled:
    """`guarded` means that Dynamo has checked the inputs, so that they need no conversion."""
    attributes = {
        node: operator.attrgetter(str(node.target))(module)
        for node in module.graph.find_nodes(op="get_attr")
    }
    constants = {node: x for node, x in attributes.items() if isinstance(x, torch.Tensor)}
    assignment = Assignment(module.graph, {**constants, **frozen})
    inputs = [n for n in module.graph.find_nodes(op="placeholder") if n not in frozen]
    create_writer = partial(
        _Writer, assignment, attributes, settings.options.for_one_backend(), guarded, inputs
    )
    partition_fx_graph(module.graph, assignment, settings, writer := create_writer())
    run = writer.finish(module.graph.output_node().args[0])
    if guarded:
        return Compiled(run, lambda *arguments: arguments)
    if writer.calls_torch:
        run = partial(_run_without_autocast, run)
    checker = create_writer()
    for node in inputs:
        checker.conform(node, f"input '{node.name}'")
    return Compiled(run, checker.finish(tuple(inputs)))


def _run_without_autocast(run: Function, *inputs: object) -> Sequence[Any]:
    """The graph's dtypes were fixed by tracing, so the caller's autocast must not change them."""
    with torch._C._DisableAutocast():
        return run(*inputs)


class _Writer:
    def __init__(
        self,
        assignment: Assignment,
        attributes: Mapping[Node, object],
        options: Options,
        guarded: bool,
        inputs: Iterable[Node],
    ) -> None:
        self._assignment, self._attributes = assignment, attributes
        self._options, self._guarded = options, guarded
        self.calls_torch = False
        self._conformed: set[Node] = set()
        self._graph, self._root_module = Graph(), torch.nn.Module()
        self._tracer = GraphAppendingTracer(self._graph)
        self._scalars: dict[sympy.Expr, Any] = {}
        self._values: dict[Node, Any] = {
            node: self._graph.placeholder(node.name) for node in inputs
        }
        for name, symbol in self._assignment.symbols.items():
            value: Any = Proxy(self._get_value(symbol.source), self._tracer)
            size = getattr(value, symbol.method)(symbol.axis) if symbol.method else value
            if (symbol.scale, symbol.offset) != (1, 0):
                size = (size - symbol.offset) // symbol.scale
            self._scalars[name] = size

    def call_torch(self, nodes: Iterable[Node]) -> None:
        self.calls_torch = True
        for node in nodes:
            self._values[node] = self._graph.node_copy(node, self._get_value)
            if not self._assignment.views.isdisjoint(node.users):  # A view depends on the strides.
                self.conform(node)

    def call_native(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        if not outputs:
            return
        part = NativeFxPartition(nodes, outputs, self._assignment, self._options)
        launch = self._add_attribute(part.compile(self._guarded))
        sizes = [tuple(map(self._emit_scalar, part.symbols))] if part.symbols else []
        inputs = list(map(self._emit_argument, part.inputs))
        for node in outputs:
            tensor = get_example_value(node)
            if find_memory_order(tensor) is None:
                self._values[node] = self._emit_call(
                    torch.empty, self._emit_sizes(tensor.shape), dtype=tensor.dtype
                )
            else:
                is_large = optimization_hint(tensor.numel()) * tensor.itemsize >= memory.LARGE_BYTES
                allocate = memory.allocate_large if is_large else memory.allocate
                self._values[node] = self._emit_call(
                    allocate, *self._emit_layout(tensor), tensor.dtype
                )
        self._emit_call(operator.call, launch, *sizes, *inputs, *map(self._values.get, outputs))
        for node in outputs:
            if find_memory_order(get_example_value(node)) is None:
                self.conform(node)

    def finish(self, outputs: Argument) -> Function:
        self._graph.output(map_arg(outputs, self._get_value))
        forward: Function = GraphModule(self._root_module, self._graph).forward
        return forward

    def _get_value(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = self._emit_value(node)
        return self._values[node]

    def _emit_value(self, node: Node) -> Any:
        if node in self._assignment.constants:
            return self._add_attribute(self._assignment.constants[node].detach().clone())
        if node in self._attributes:
            return self._add_attribute(self._attributes[node])
        if node not in self._assignment.views:
            return self._emit_scalar(to_sympy_expr(get_example_value(node)))
        base = self._assignment.base(node)
        view, offset = (
            get_example_value(node),
            to_sympy_expr(get_example_value(node).storage_offset()),
        )
        offset -= to_sympy_expr(get_example_value(base).storage_offset())
        return self._emit_call(
            memory.view, self._get_value(base), *self._emit_layout(view), self._emit_scalar(offset)
        )

    def _emit_argument(self, node: Node) -> Any:
        """Return the argument to pass to native code for the input `node`."""
        value = self._get_value(node)
        if isinstance(get_example_value(node), SYMBOLIC):
            return self._emit_call(
                torch.scalar_tensor, value, dtype=get_scalar_dtype(get_example_value(node))
            )
        if is_read_in_place(get_example_value(node)):
            return value
        return self._graph.call_method("contiguous", (value,))

    def conform(self, node: Node, location: str | None = None) -> None:
        if node in self._conformed:
            return
        self._conformed.add(node)
        tensor, name = get_example_value(node), location or node.name
        is_strided = isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
        if (
            is_strided
            and not (tensor.is_neg() or tensor.is_conj())
            and self._assignment.has_backed_symbols(node)
        ):
            arguments = self._values[node], tensor.dtype, *self._emit_layout(tensor), name
            self._values[node] = self._emit_call(conform, *arguments)

    def _emit_scalar(self, term: sympy.Expr) -> Any:
        if term not in self._scalars:
            self._scalars[term] = trace_sympy_expr(term, self._scalars)
        value = self._scalars[term]
        return value.node if isinstance(value, Proxy) else value

    def _emit_sizes(self, sizes: Iterable[object]) -> tuple[Any, ...]:
        return tuple(
            n if isinstance(n, int) else self._emit_scalar(to_sympy_expr(n)) for n in sizes
        )

    def _emit_layout(self, tensor: torch.Tensor) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return self._emit_sizes(tensor.shape), self._emit_sizes(tensor.stride())

    def _add_attribute(self, value: object) -> Node:
        name = f"held{len(self._graph.nodes)}"
        setattr(self._root_module, name, value)
        return self._graph.create_node("get_attr", name)

    def _emit_call(self, function: Callable[..., object], *args: Any, **kwargs: Any) -> Node:
        return self._graph.call_function(function, args, kwargs)
