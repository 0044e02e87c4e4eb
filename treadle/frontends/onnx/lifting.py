"""Converts a model's nodes, supported or not, to the `backend` dialect for partitioning."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from google.protobuf.message import EncodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, shape_inference
from onnx.checker import ValidationError
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from treadle.dialects import backend
from treadle.dialects.backend import NODE_NAME, Label, ValueType, is_constant
from treadle.dialects.locations import make_named_location
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.files import Model
from treadle.frontends.onnx.tensors import TensorReader

ONNX_DOMAINS = ("", "ai.onnx")
_CONTROL_FLOW_OPS: Mapping[str, tuple[type[backend.ForeignOp], tuple[str, ...]]] = {
    "If": (backend.IfOp, ("then_branch", "else_branch")),
    "Loop": (backend.LoopOp, ("body",)),
}
_RANDOM_OP_PREFIXES = ("Random", "Bernoulli", "Dropout", "Multinomial")
Scope = MutableMapping[str, SSAValue]


@dataclass(frozen=True, eq=False)
class OnnxNode:
    proto: NodeProto
    model: Model

    @property
    def attributes(self) -> dict[str, Any]:
        """The node's attributes, with tensors as arrays and text as `str`."""

        def to_python(value: Any) -> Any:
            if isinstance(value, TensorProto):
                return TensorReader(self.model.path).read(value)
            if isinstance(value, bytes):
                return value.decode(errors="surrogateescape")
            return list(map(to_python, value)) if isinstance(value, list) else value

        return {x.name: to_python(helper.get_attribute_value(x)) for x in self.proto.attribute}


@dataclass(frozen=True, eq=False)
class OnnxConstant:
    tensor: TensorProto | None
    """None represents an omitted optional input."""
    reader: TensorReader

    @cached_property
    def array(self) -> Any:
        return self.tensor and self.reader.read(self.tensor)


def lift_model(model: Model) -> ModuleOp:
    """Convert `model`, omitting dead nodes. Each value's source is its inferred `TypeProto`."""
    proto = _infer_types(model.proto)
    if not proto.graph.output:
        raise InvalidProgramError("the model has no outputs")
    block, outputs = _Lifter(Model(proto, model.path)).block(proto.graph, {})
    block.add_op(ReturnOp(*outputs))
    _erase_dead_ops(block)
    return ModuleOp([FuncOp("main", (block.arg_types, [x.type for x in outputs]), Region(block))])


def _infer_types(proto: ModelProto) -> ModelProto:
    """Return a copy with inferred types. The remaining types are determined at the first call."""
    with suppress(shape_inference.InferenceError, ValidationError, EncodeError, ValueError):
        return shape_inference.infer_shapes(proto, data_prop=True)
    (copy := ModelProto()).CopyFrom(proto)
    return copy


def _erase_dead_ops(block: Block) -> None:
    for op in list(block.walk(reverse=True, region_first=False)):
        if op.parent and op.results and not any(x.first_use for x in op.results):
            op.parent.erase_op(op)


def _iter_subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for item in node.attribute:
        yield from [item.g] if item.HasField("g") else item.graphs


def _walk_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for inner in _iter_subgraphs(node):
            yield from _walk_nodes(inner)


def _iter_used_names(graphs: Iterable[GraphProto]) -> Iterator[str]:
    for graph in graphs:
        yield from (name for node in _walk_nodes(graph) for name in node.input)
        yield from (output.name for output in graph.output)
        yield from _iter_used_names(inner for node in graph.node for inner in _iter_subgraphs(node))


class _Lifter:
    def __init__(self, model: Model) -> None:
        self._model, self._reader = model, TensorReader(model.path)
        nodes, used_names = list(_walk_nodes(model.proto.graph)), set[str]()
        original_names = {node.name for node in nodes}
        for index, node in enumerate(nodes):
            if not node.name or node.name in used_names:
                node.name = f"{node.name or node.op_type}_{index}"
                while node.name in original_names:
                    node.name += "_"
            used_names.add(node.name)

    def block(self, graph: GraphProto, outer: Scope) -> tuple[Block, list[SSAValue]]:
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        types = {x.name: x.type for x in (*graph.output, *graph.value_info, *graph.input)}
        initializers = {tensor.name: tensor for tensor in graph.initializer}
        names = [x.name for x in graph.input if x.name not in initializers]
        block = Block(arg_types=[ValueType(Label(name, types[name])) for name in names])
        local_values: dict[str, SSAValue] = dict(zip(names, block.args, strict=True))
        scope = ChainMap(local_values, outer)
        for name, tensor in [("", None), *initializers.items()]:
            scope[name] = self._lift_constant(block, name, tensor)
        for node in graph.node:
            if node.op_type == "Constant" and [x.name for x in node.attribute] == ["value"]:
                scope[node.output[0]] = self._lift_constant(
                    block, node.output[0], node.attribute[0].t
                )
            else:
                block.add_op(op := self._lift_node(node, scope, types))
                scope.update((n, x) for n, x in zip(node.output, op.results, strict=True) if n)
        return block, [_lookup_value(scope, output.name, None) for output in graph.output]

    def _lift_constant(self, block: Block, name: str, tensor: TensorProto | None) -> SSAValue:
        label = Label(name, OnnxConstant(tensor, self._reader))
        block.add_op(op := backend.ConstantOp.create(result_types=[ValueType(label)]))
        return op.result

    def _lift_node(
        self, node: NodeProto, scope: Scope, types: Mapping[str, TypeProto]
    ) -> backend.ForeignOp:
        standard, location = node.domain in ONNX_DOMAINS, f"node '{node.name}' ({node.op_type})"
        op_type = node.op_type if standard else f"{node.domain}.{node.op_type}"
        settings: dict[str, object] = {"operator": Label(op_type, OnnxNode(node, self._model))}
        operands = [_lookup_value(scope, name, location) for name in node.input]
        kind, bodies = _CONTROL_FLOW_OPS.get(op_type, (backend.NodeOp, ()))
        graphs = {item.name: item.g for item in node.attribute}
        if missing := [name for name in bodies if name not in graphs]:
            raise InvalidProgramError(f"needs `{missing[0]}`", location)
        if not bodies:
            captured = dict.fromkeys(_iter_used_names(_iter_subgraphs(node)))
            operands += [scope[name] for name in captured if name and name in scope]
            deterministic = standard and not op_type.startswith(_RANDOM_OP_PREFIXES)
            if deterministic and (op_type in ("Shape", "Size") or all(map(_is_folded, operands))):
                settings["folds"] = True
        results = [ValueType(Label(name, types.get(name, TypeProto()))) for name in node.output]
        blocks = [self._lift_body(graphs[name], scope) for name in bodies]
        op = kind.from_settings(operands, results, blocks, settings)
        op.attributes[NODE_NAME], op.location = StringAttr(node.name), make_named_location(location)
        return op

    def _lift_body(self, graph: GraphProto, scope: Scope) -> Block:
        block, outputs = self.block(graph, scope)
        block.add_op(backend.YieldOp.create(operands=outputs))
        return block


def _lookup_value(scope: Scope, name: str, location: str | None) -> SSAValue:
    if name not in scope:
        raise InvalidProgramError(
            f"'{name}' is not an input, initializer or earlier output", location
        )
    return scope[name]


def _is_folded(value: SSAValue) -> bool:
    op = value.owner
    return is_constant(op) or (isinstance(op, backend.NodeOp) and op.folds is not None)
