"""Validation of a whole, possibly malformed, model before any node is imported."""

from collections.abc import Iterable
from functools import cache
from typing import cast

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from onnx import ModelProto, NodeProto

from treadle import limits
from treadle.errors import InputFileError, InvalidProgramError

_UNCHECKED_FIELDS = (
    "doc_string",
    "metadata_props",
    "value_info",
    "producer_name",
    "producer_version",
)
_BODY_IMPORT_COUNTS = {"Loop": 3, "Scan": 2}
"""How often a body is imported, dry runs included. The counts multiply as loops nest."""


def check_model(model: ModelProto) -> None:
    _check_utf8(model)
    _check_inlined_node_count(model)


@cache
def _list_checked_fields(descriptor: Descriptor) -> list[tuple[str, bool]]:
    """Return (name, is_repeated) for each string or message field of `descriptor`."""
    return [
        (field.name, field.is_repeated)
        for field in descriptor.fields
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE)
        and field.name not in _UNCHECKED_FIELDS
    ]


def _check_utf8(message: Message) -> None:
    """Raise InputFileError for a string that is not UTF-8, which protobuf returns as bytes."""
    for name, repeated in _list_checked_fields(cast("Descriptor", message.DESCRIPTOR)):
        if repeated or message.HasField(name):
            for value in getattr(message, name) if repeated else [getattr(message, name)]:
                if isinstance(value, bytes):
                    raise InputFileError(f"is damaged: the {name} {value[:80]!r} is not UTF-8")
                if not isinstance(value, str):
                    _check_utf8(value)


def _check_inlined_node_count(model: ModelProto) -> None:
    """Limit the node count after inlining, which can grow exponentially with the call depth."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    active_calls: set[tuple[str, str, str]] = set()

    @cache
    def count_call_nodes(key: tuple[str, str, str], depth: int) -> int:
        if key in active_calls:
            raise InvalidProgramError(f"function '{functions[key].name}': calls itself")
        active_calls.add(key)
        total = count_body_nodes(functions[key].node, depth)
        active_calls.remove(key)
        return total

    def count_body_nodes(nodes: Iterable[NodeProto], depth: int) -> int:
        limits.NESTING.check(depth)
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            inner = sum(
                count_body_nodes(x.g.node, depth + 1) for x in node.attribute if x.HasField("g")
            )
            total += 1 + inner * _BODY_IMPORT_COUNTS.get(node.op_type, 1)
            total += count_call_nodes(key, depth + 1) if key in functions else 0
        return total

    limits.IMPORTED_NODES.check(count_body_nodes(model.graph.node, 0))
