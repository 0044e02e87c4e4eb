"""Substitute schemas for operators that ONNX does not define."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onnx import AttributeProto, NodeProto, defs, helper
from xdsl.ir import SSAValue

from treadle.dialects.types import Spec
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.schemas import Schema

_NUMERIC_TYPES = (
    AttributeProto.INT,
    AttributeProto.INTS,
    AttributeProto.FLOAT,
    AttributeProto.FLOATS,
)
_STRING_ATTRIBUTES = ("activation", "auto_pad", "k_quant_type", "v_quant_type")


class _PermissiveSchema(Schema):
    """Leaves type checks to the builder, and unknown attributes to `Node.check_all_read`."""

    def check(self, node: NodeProto) -> None:
        input_count = len(self.input_names)
        if self.input_names[-1] != "..." and (extra := [*filter(None, node.input[input_count:])]):
            raise UnsupportedError(f"the optional input '{extra[0]}' is not supported")
        for item in node.attribute:
            if item.type not in (
                [AttributeProto.STRING] if item.name in _STRING_ATTRIBUTES else _NUMERIC_TYPES
            ):
                kind = AttributeProto.AttributeType.Name(item.type)
                raise InvalidProgramError(f"the attribute `{item.name}` cannot be a {kind}")

    def check_types(self, inputs: Sequence[SSAValue | None]) -> None:
        return

    def infer_outputs(self, node: NodeProto, inputs: Sequence[SSAValue | None]) -> dict[str, Spec]:
        return {}


class Operator(NamedTuple):
    importer: Importer
    inputs: str
    """The space-separated names of the supported inputs. A final `...` means variadic."""
    defaults: Mapping[str, float] = {}

    def schema(self, op_type: str, opset: int) -> Schema:
        defaults = {name: helper.make_attribute(name, x) for name, x in self.defaults.items()}
        source = defs.OpSchema(op_type, "com.microsoft", 1)
        return _PermissiveSchema(source, opset, tuple(self.inputs.split()), (), {}, defaults)


def reject_unsupported(
    node: Node, *, inputs: Sequence[str] = (), flags: Sequence[str] = ()
) -> None:
    """Raise UnsupportedError if `node` has any of `inputs`, or sets any of `flags`."""
    for name in (*filter(node.has, inputs), *filter(node.flag, flags)):
        raise UnsupportedError(f"`{name}` is not supported")


def is_enabled(node: Node, name: str) -> bool:
    """Whether the attribute `name` is 1. ONNX Runtime's schemas use -1 as well as 0 for off."""
    return node.integer(name, 0) == 1
