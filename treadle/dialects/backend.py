"""The `backend` dialect: a program that is partitioned across backends.

A frontend whose operators may have no `graph` equivalent imports them as opaque nodes. Nodes and
`graph` ops are assigned a backend, then moved into partitions that the entry function runs.
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Dialect, Operation, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from treadle.dialects import graph
from treadle.dialects.locations import attach_error_location
from treadle.dialects.settings import Flag, Setting, Size, Symbol
from treadle.dialects.syntax import SettingsOp
from treadle.errors import InvalidProgramError

BUILTIN = "builtin"
"""The backend that runs the entry function: permutes, and control flow that spans backends."""
BACKEND_ATTRIBUTE, NODE_NAME = "backend", "node"
"""The attributes that hold an op's assigned backend and its node name."""
LAYOUTS = "backend.layouts"
"""A module attribute: for each backend, its output layout, then its accepted input layouts."""


@dataclass(frozen=True)
class Label:
    text: str
    source: Any = field(default=None, compare=False)
    """The frontend's object for this label. It is not printed."""


class _LabelSetting(Setting[Label], ABC):
    @classmethod
    def parse_value(cls, parser: AttrParser) -> Label:
        return Label(parser.parse_str_literal())

    def print_value(self, printer: Printer) -> None:
        printer.print_string_literal(self.data.text)


@irdl_attr_definition
class LabelAttr(_LabelSetting):
    name = "backend.label"


@irdl_attr_definition
class ValueType(_LabelSetting, TypeAttribute):
    """A node's result type (any-rank tensor, sequence or strings), labelled with the value name."""

    name = "backend.value"


@irdl_op_definition
class ConstantOp(SettingsOp):
    """A frontend constant. It has no backend: each partition that uses it gets a copy."""

    name = "backend.constant"
    result = result_def(ValueType)


class ForeignOp(SettingsOp, ABC):
    """Base class of frontend operators."""

    POSITIONAL: ClassVar = ("operator",)
    LEADING: ClassVar = 0
    operator = prop_def(LabelAttr)
    inputs = var_operand_def()
    outputs = var_result_def()


@irdl_op_definition
class NodeOp(ForeignOp):
    """An opaque frontend operator, whose semantics only backends define."""

    name = "backend.node"
    folds = opt_prop_def(Flag)
    """The result depends only on constants and shapes, so a partition may rematerialize it."""


@irdl_op_definition
class IfOp(ForeignOp):
    """A frontend's branch: runs one of two bodies."""

    name = "backend.if"
    then_body = region_def("single_block")
    else_body = region_def("single_block")


@irdl_op_definition
class LoopOp(ForeignOp):
    """ONNX's loop. Its operands are a trip count, a condition, and the loop-carried values."""

    name = "backend.loop"
    body = region_def("single_block")


@irdl_op_definition
class YieldOp(SettingsOp):
    """Terminates the body of a `backend.if` or a `backend.loop`."""

    name = "backend.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class ExtentOp(SettingsOp):
    """An empty tensor of `size` rows, which passes that size to a partition."""

    name = "backend.extent"
    POSITIONAL: ClassVar = ("size",)
    LEADING: ClassVar = 0
    size = prop_def(Size)
    result = result_def()


@irdl_op_definition
class RunOp(SettingsOp):
    """Runs `partition`, a function of the module, on its backend."""

    name = "backend.run"
    POSITIONAL: ClassVar = ("partition",)
    LEADING: ClassVar = 0
    partition = prop_def(Symbol)
    inputs = var_operand_def()
    outputs = var_result_def()


@irdl_op_definition
class PermuteOp(SettingsOp):
    """Converts a tensor to another backend's layout. Only the builtin backend runs this op."""

    name = "backend.permute"
    tensor = operand_def()
    source = prop_def(LabelAttr)
    to = prop_def(LabelAttr)
    result = result_def()

    @property
    def ends(self) -> tuple[str, str]:
        return self.source.data.text, self.to.data.text

    @property
    def title(self) -> str:
        return "permute from {} to {}".format(*self.ends)

    def verify_(self) -> None:
        with attach_error_location(self):
            if self.source == self.to:
                raise InvalidProgramError("a change of layout within a backend is not a permute")
            if self.result.type != self.tensor.type:
                raise InvalidProgramError(f"gives {self.tensor.type}, not {self.result.type}")

    @classmethod
    def parse_result_types(
        cls, parser: Parser, operands: Sequence[SSAValue], properties: Mapping[str, Attribute]
    ) -> Sequence[Attribute]:
        declared_types = super().parse_result_types(parser, operands, properties)
        return declared_types or [operand.type for operand in operands]


def _get_string_attribute(op: Operation, key: str, default: str) -> str:
    attribute = op.attributes.get(key)
    return attribute.data if isinstance(attribute, StringAttr) else default


def get_assigned_backend(op: Operation | Block) -> str:
    """Return the backend of `op`: `BUILTIN` for an unassigned op or a block's arguments."""
    return (
        BUILTIN if isinstance(op, Block) else _get_string_attribute(op, BACKEND_ATTRIBUTE, BUILTIN)
    )


def get_value_backend(value: SSAValue) -> str:
    return (
        value.owner.ends[1]
        if isinstance(value.owner, PermuteOp)
        else get_assigned_backend(value.owner)
    )


def get_value_label(value: SSAValue) -> Label:
    assert isinstance(value.type, ValueType)
    return value.type.data


def get_node_name(op: Operation) -> str:
    return _get_string_attribute(op, NODE_NAME, "")


def is_constant(op: Operation | Block) -> bool:
    return isinstance(op, ConstantOp | graph.ConstantOp)


def get_body_blocks(op: Operation) -> list[Block]:
    """Return the body blocks of `op` if it is a branch or a loop."""
    is_control = isinstance(op, ForeignOp | graph.ControlOp)
    return [region.block for region in op.regions] if is_control else []


def collect_builtin_blocks(block: Block) -> list[Block]:
    """Return `block`, then the nested bodies of the control flow that the builtin backend runs."""
    builtin_ops = (op for op in block.ops if get_assigned_backend(op) == BUILTIN)
    bodies = [body for op in builtin_ops for body in get_body_blocks(op)]
    return [block, *(inner for body in bodies for inner in collect_builtin_blocks(body))]


Backends = Dialect(
    "backend",
    [ConstantOp, NodeOp, IfOp, LoopOp, YieldOp, ExtentOp, RunOp, PermuteOp],
    [LabelAttr, ValueType],
)
