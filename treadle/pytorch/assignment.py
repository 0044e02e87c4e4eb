"""Finds the nodes that need a backend, and which of them the compiler supports."""

import operator
import warnings
from collections.abc import Iterable, Mapping

import torch
from torch._higher_order_ops.effects import with_effects
from torch._ops import OperatorBase
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from treadle.dialects.locations import format_location
from treadle.errors import TreadleError, UnsupportedError
from treadle.frontends.torch.importer import Importer, find_node_location
from treadle.frontends.torch.ops import is_view
from treadle.frontends.torch.sizes import SYMBOLIC, collect_free_symbols
from treadle.frontends.torch.tensors import get_example_value
from treadle.pytorch.symbols import Symbols, find_symbols

_SCALARS = (*SYMBOLIC, int, float)
_CHECKED_BY_TRACING = torch.ops.aten._assert_tensor_metadata.default
_UNREPORTED_OP_PREFIXES = ("aten._assert_scalar", "aten.sym_")


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, because Treadle cannot compile it."""


class Assignment:
    """Views and sizes have no backend: each consumer recomputes them from their sources."""

    def __init__(self, graph: Graph, constants: Mapping[Node, torch.Tensor]) -> None:
        self.constants = constants
        self.symbols: Symbols = find_symbols(graph)
        self.signed = {name for name, symbol in self.symbols.items() if symbol.least < 0}
        self.operators: dict[Node, list[Node]] = {}
        """Each node that needs a backend, with its results: itself and its `getitem` users."""
        self.views: set[Node] = set()
        self.refusals: dict[Node, str] = {}
        """The reason that each unsupported operator cannot be compiled."""
        self._results: dict[Node, list[Node]] = {}
        hints = {name: symbol.hint for name, symbol in self.symbols.items()}
        self._trial_importer = Importer(hints, {}, signed=self.signed)
        for node in graph.nodes:
            _check_device(node)
            if node.op == "call_function" and node.target is not _CHECKED_BY_TRACING:
                self._classify_node(node)

    def _classify_node(self, node: Node) -> None:
        source = node.all_input_nodes[0] if node.target is operator.getitem else None
        if source in self.views:
            self.views.add(node)
        elif source in self._results:
            self._results[node] = self._results[source]
            self._results[node].append(node)
        elif (
            isinstance(get_example_value(node), _SCALARS)
            and self.has_backed_symbols(node)
            and not source
        ):
            return
        elif reason := "it takes an item of an input" if source else self._find_rejection(node):
            self.operators[node] = self._results[node] = [node]
            self.refusals[node] = reason
        elif is_view(node.target):
            self.views.add(node)
        else:
            self.operators[node] = self._results[node] = [node]

    def _find_rejection(self, node: Node) -> str | None:
        """Return why `node` is unsupported, or None if its rule accepts the traced sizes."""
        tensors = [
            x for x in node.all_input_nodes if not isinstance(get_example_value(x), torch.SymFloat)
        ]
        if not all(map(self.has_backed_symbols, [node, *tensors])):
            return "its sizes or arguments depend on data"
        try:
            self._trial_importer.add(node)
        except TreadleError as error:
            return error.message
        return None

    def has_backed_symbols(self, node: Node) -> bool:
        """Whether the input sizes determine the scalar value, or the tensor layout, of `node`."""
        return collect_free_symbols(get_example_value(node)) <= self.symbols.keys()

    def base(self, node: Node) -> Node:
        """Return the tensor whose memory `node` aliases."""
        while node in self.views:
            node = node.all_input_nodes[0]
        return node

    def report(self, fallbacks: Iterable[Node], strict: bool) -> None:
        """Warn once for each unsupported op among `fallbacks`, or raise if `strict`."""
        first_nodes = {
            _get_op_name(node): node for node in reversed([*fallbacks]) if node in self.refusals
        }
        for name, node in sorted(first_nodes.items(), key=lambda item: item[1]):
            if not isinstance(node.target, OperatorBase) or name.startswith(
                _UNREPORTED_OP_PREFIXES
            ):
                continue
            reason = self.refusals[node]
            if strict:
                message = f"{name} would run in PyTorch, which `strict` forbids: {reason}"
                raise UnsupportedError(message, format_location(find_node_location(node)))
            warnings.warn(f"{name} runs in PyTorch: {reason}", FallbackWarning, stacklevel=1)


def _get_op_name(node: Node) -> str:
    """Return the op name of `node`, unwrapping the `with_effects` of a side-effecting op."""
    return str(node.args[1] if node.target is with_effects else node.target)


def _check_device(node: Node) -> None:
    for value in tree_leaves(get_example_value(node)):
        if isinstance(value, torch.Tensor) and value.device.type != "cpu":
            message = f"Treadle runs on the CPU, but a tensor is on the device '{value.device}'"
            raise UnsupportedError(message, format_location(find_node_location(node)))
