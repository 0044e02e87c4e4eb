"""The backends' interface to a program: nodes, and the subgraphs assigned to them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from treadle.backend_interface import Run
from treadle.dialects import graph
from treadle.dialects.backend import (
    BACKEND_ATTRIBUTE,
    NODE_NAME,
    ForeignOp,
    get_node_name,
    get_value_label,
    is_constant,
)
from treadle.dialects.locations import get_op_location, get_op_name
from treadle.dialects.program import SIZE_HINTS, get_return_op, get_used_values
from treadle.dialects.settings import get_property_values
from treadle.errors import UnsupportedError

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Node:
    op: Operation

    @property
    def name(self) -> str:
        return get_node_name(self.op)

    @property
    def op_type(self) -> str:
        """As in `Relu`, `com.example.Warp`, `graph.exp` or `aten.relu.default`."""
        return (
            self.op.operator.data.text if isinstance(self.op, ForeignOp) else get_op_name(self.op)
        )

    @property
    def source(self) -> Any:
        """The frontend's representation of the node, or None for a `graph` op."""
        return self.op.operator.data.source if isinstance(self.op, ForeignOp) else None

    @property
    def attributes(self) -> Mapping[str, Any]:
        if self.source is not None:
            return dict(self.source.attributes)
        return get_property_values(self.op)

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return get_used_values(self.op)

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.op.results

    @property
    def place(self) -> str:
        return get_op_location(self.op) or f"node '{self.name}' ({self.op_type})"


def get_constant_array(op: Operation) -> Any:
    """Return the array of the constant `op`, or None for an omitted optional input."""
    return (
        op.array
        if isinstance(op, graph.ConstantOp)
        else get_value_label(op.results[0]).source.array
    )


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Ops in topological order, with the constants that they read."""

    ops: Sequence[Operation]
    inputs: Sequence[SSAValue]
    outputs: Sequence[SSAValue]

    @classmethod
    def of(cls, function: FuncOp) -> Self:
        return cls(list(function.body.ops)[:-1], function.args, get_return_op(function).operands)

    @classmethod
    def around(cls, ops: Sequence[Operation], outputs: Iterable[SSAValue]) -> Self:
        inside = set(ops)
        outer = dict.fromkeys(x for op in ops for x in get_used_values(op) if x.owner not in inside)
        constants = [x.owner for x in outer if isinstance(x.owner, Operation)]
        inputs = [x for x in outer if not is_constant(x.owner)]
        return cls([*filter(is_constant, constants), *ops], inputs, list(outputs))

    @cached_property
    def nodes(self) -> Sequence[Node]:
        return [Node(op) for op in self.ops if not is_constant(op)]

    @cached_property
    def constants(self) -> Mapping[SSAValue, Any]:
        return {op.results[0]: get_constant_array(op) for op in self.ops if is_constant(op)}

    @property
    def is_foreign(self) -> bool:
        """Whether it contains frontend operators rather than `graph` ops."""
        return isinstance(self.nodes[0].op, ForeignOp)

    def stepwise(
        self, prepare: Callable[[Node], Run], hold: Callable[[Any], Any] = lambda array: array
    ) -> Run:
        """Return a function that runs the nodes in order. `hold` converts each constant array."""
        steps = [(prepare(node), node.inputs, node.outputs) for node in self.nodes]
        constants = {
            x: None if array is None else hold(array) for x, array in self.constants.items()
        }

        def run(*tensors: Any) -> Sequence[Any]:
            values = constants | dict(zip(self.inputs, tensors, strict=True))
            for step, inputs, outputs in steps:
                values.update(zip(outputs, step(*[values[x] for x in inputs]), strict=True))
            return [values[x] for x in self.outputs]

        return run

    def to_function(self, name: str) -> FuncOp:
        block = Block(arg_types=[x.type for x in self.inputs])
        values: dict[SSAValue, SSAValue] = dict(zip(self.inputs, block.args, strict=True))
        for original, argument in values.items():
            argument.name_hint = original.name_hint
        block.add_ops([op.clone(values) for op in self.ops])
        block.add_op(ReturnOp(*[values[x] for x in self.outputs]))
        function = FuncOp(name, (block.arg_types, [x.type for x in self.outputs]), Region(block))
        ancestor = self.ops[-1]
        while (parent := ancestor.parent_op()) and not isinstance(ancestor, FuncOp):
            ancestor = parent
        if SIZE_HINTS in ancestor.attributes:
            function.attributes[SIZE_HINTS] = ancestor.attributes[SIZE_HINTS]
        return function

    def to_module(self) -> ModuleOp:
        """Return its `graph` ops as a standalone module."""
        if self.is_foreign:
            raise UnsupportedError("these nodes are not graph ops", self.nodes[0].place)
        module = ModuleOp([self.to_function("main")])
        for op in module.walk():
            op.attributes.pop(BACKEND_ATTRIBUTE, None)
            op.attributes.pop(NODE_NAME, None)
        return module

    def to_onnx(self) -> ModelProto:
        """Return its ONNX nodes as a standalone model, with external data embedded."""
        from treadle.backends.onnx_parts import embed_external_data, extract_submodel
        from treadle.frontends.onnx.files import find_external_tensors

        model = extract_submodel(self)
        embed_external_data(model, find_external_tensors(model.proto))
        return model.proto
