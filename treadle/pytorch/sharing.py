"""Partitions an FX graph between the `native` and `torch` backends.

The builtin backend executes the plan once, with FX nodes in place of tensors. During that run
the two backends emit the function that later calls execute.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from torch.fx import Graph, Node
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from treadle.backend_interface import DENSE, Backend, Run
from treadle.backends import subgraph
from treadle.backends.assign import check_overrides, name_nodes
from treadle.backends.builtin import EntryExecutor
from treadle.backends.members import create_backends
from treadle.backends.outline import OutlinePartitionsPass
from treadle.backends.plan import partition_module
from treadle.dialects.backend import (
    NODE_NAME,
    Label,
    NodeOp,
    ValueType,
    get_assigned_backend,
    get_value_label,
)
from treadle.frontends.torch.importer import find_node_location
from treadle.options import Options
from treadle.pytorch.assignment import Assignment
from treadle.pytorch.settings import Settings


class Writer(Protocol):
    def call_native(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None: ...
    def call_torch(self, nodes: Sequence[Node]) -> None: ...
    def conform(self, node: Node) -> None: ...


class _EmittingBackend(Backend):
    def __init__(self, assignment: Assignment, writer: Writer) -> None:
        self._assignment, self._writer = assignment, writer

    @abstractmethod
    def emit_partition(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None: ...

    def compile(self, subgraph: subgraph.Subgraph, options: Options) -> Run:
        def run(*_: Node) -> list[Node]:
            self.emit_partition(nodes, outputs)
            return outputs

        nodes = sorted(get_value_label(x).source for node in subgraph.nodes for x in node.outputs)
        outputs = [get_value_label(x).source for x in subgraph.outputs]
        return run


class NativeBackend(_EmittingBackend):
    """Inputs and outputs have the strides that tracing inferred, like those of the whole graph."""

    name, layout = "native", DENSE

    def refusal(self, node: subgraph.Node) -> str | None:
        return self._assignment.refusals.get(node.source)

    def emit_partition(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._writer.call_native(nodes, outputs)


class TorchBackend(_EmittingBackend):
    """Eager PyTorch, whose results may have other strides than tracing inferred."""

    name = "torch"

    def refusal(self, node: subgraph.Node) -> None:
        return None

    def emit_partition(self, nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._writer.call_torch(nodes)

    def to_numpy(self, tensor: Node) -> Node:
        self._writer.conform(tensor)
        return tensor


def partition_fx_graph(
    graph: Graph, assignment: Assignment, settings: Settings, writer: Writer
) -> None:
    requested = settings.options.backends
    # Even under `strict`, PyTorch checks what tracing assumed of data-dependent sizes.
    backend_names = tuple(dict.fromkeys([*settings.options.preferred, "torch"]))
    options = replace(settings.options, backends=backend_names)
    factories = {x.name: partial(x, assignment, writer) for x in (NativeBackend, TorchBackend)}
    module, backends = _build_node_module(graph, assignment), create_backends(options, factories)
    # A function may break into several graphs, of which only some hold an op type.
    check_overrides(name_nodes(module), replace(options, op_backends=None))
    # PyTorch's ops keep their order, so that random numbers are drawn as in eager.
    partition_module(module, backends, options, OutlinePartitionsPass(in_order=("torch",)))
    entry = EntryExecutor(module, backends, options)
    is_strict = settings.strict or (requested is not None and "torch" not in requested)
    if is_strict or not requested:
        partitions = [
            partition
            for op, partition in entry.subgraphs.items()
            if get_assigned_backend(op) == "torch"
        ]
        assignment.report(
            [node.source for partition in partitions for node in partition.nodes], is_strict
        )
    entry(graph.find_nodes(op="placeholder"))


def _build_node_module(graph: Graph, assignment: Assignment) -> ModuleOp:
    """Build a module with one `NodeOp` per operator. A use of a view becomes a use of its base."""

    def make_types(nodes: Sequence[Node]) -> list[ValueType]:
        return [ValueType(Label(node.name, node)) for node in nodes]

    def get_operands(node: Node) -> list[SSAValue]:
        return [values[x] for x in map(assignment.base, node.all_input_nodes) if x in values]

    inputs = graph.find_nodes(op="placeholder")
    block = Block(arg_types=make_types(inputs))
    values: dict[Node, SSAValue] = dict(zip(inputs, block.args, strict=True))
    for node, results in assignment.operators.items():
        attributes = {"operator": Label(str(node.target), node)}
        block.add_op(
            op := NodeOp.from_settings(get_operands(node), make_types(results), (), attributes)
        )
        op.attributes[NODE_NAME], op.location = StringAttr(node.name), find_node_location(node)
        values.update(zip(results, op.results, strict=True))
    block.add_op(returned := ReturnOp(*get_operands(graph.output_node())))
    return ModuleOp([FuncOp("main", (block.arg_types, returned.operand_types), Region(block))])
