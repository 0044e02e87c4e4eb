"""Support analysis: which nodes of a model the ONNX importer accepts."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, Operation

from treadle.backends.onnx_parts import extract_submodel, get_type_proto
from treadle.backends.subgraph import Node, Subgraph
from treadle.dialects.backend import ForeignOp, get_value_label, is_constant
from treadle.dialects.program import get_used_values
from treadle.errors import TreadleError
from treadle.frontends.onnx.importer import find_import_failures
from treadle.frontends.onnx.lifting import ONNX_DOMAINS, OnnxNode
from treadle.frontends.onnx.ops import find_operator, reject_operator, sequences
from treadle.frontends.onnx.tensors import dtype_from_onnx


class SupportAnalysis:
    """Finds the nodes that the importer rejects, by importing a whole block at a time."""

    def __init__(self) -> None:
        self._rejections: dict[Block | None, dict[Operation, str]] = {}

    def refusal(self, node: Node) -> str | None:
        if not isinstance(node.source, OnnxNode):
            return "it knows only ONNX's operators and graph ops"
        if (block := node.op.parent) and block not in self._rejections:
            self._rejections[block] = _find_rejections(
                [op for op in block.ops if isinstance(op, ForeignOp)]
            )
        return self._rejections[block].get(node.op)


def _find_rejections(ops: Sequence[Operation]) -> dict[Operation, str]:
    """An unsupported node masks later ones, so each attempt omits those that were already found."""
    rejections = {op: reason for op in ops if (reason := _find_static_rejection(Node(op)))}
    pending = [op for op in ops if op not in rejections]
    while candidates := list(_filter_importable(pending)):
        outputs = [x for op in candidates for x in op.results if get_value_label(x).text]
        analysis = find_import_failures(extract_submodel(Subgraph.around(candidates, outputs)))
        rejected = _key_by_op(candidates, analysis.refusals)
        if not (failed := rejected | _key_by_op(candidates, analysis.needs_specialization)):
            break
        rejections |= rejected
        pending = [op for op in pending if op not in failed]
    return rejections


def _key_by_op(ops: Sequence[Operation], reasons: dict[str, str]) -> dict[Operation, str]:
    """Key `reasons` by op. A nested node's location ends with that of its enclosing node."""
    locations = {op: Node(op).place for op in ops} if reasons else {}
    return {
        op: reason
        for location, reason in reasons.items()
        for op in ops
        if location.endswith(locations[op])
    }


def _filter_importable(ops: Sequence[Operation]) -> Iterator[Operation]:
    """Yield the ops whose inputs come from yielded ops, or have a known element type and rank."""
    found: set[Operation] = set()
    for op in ops:
        outer = [
            x for x in get_used_values(op) if x.owner not in found and not is_constant(x.owner)
        ]
        if all(get_type_proto(x).tensor_type.HasField("shape") for x in outer):
            found.add(op)
            yield op


def _find_static_rejection(node: Node) -> str | None:
    proto, model = node.source.proto, node.source.model.proto
    opset = next((x.version for x in model.opset_import if x.domain in ONNX_DOMAINS), None)
    is_call = any((f.domain, f.name) == (proto.domain, proto.op_type) for f in model.functions)
    types = [get_type_proto(x) for x in (*node.inputs, *node.outputs) if not is_constant(x.owner)]
    kinds = {declared.WhichOneof("value") for declared in types}
    if node.op_type in sequences.IMPORTERS or not kinds <= {None, "tensor_type"}:
        return "among several backends, it takes and gives only tensors"
    try:
        if not is_call and find_operator(proto.domain, proto.op_type, opset)[1] is reject_operator:
            return "the operator is not supported"
        for code in filter(None, (declared.tensor_type.elem_type for declared in types)):
            dtype_from_onnx(code)
    except TreadleError as error:
        return error.message
    return None
