"""Sequences whose length is known while importing, as exporters write for lists of tensors."""

from xdsl.ir import SSAValue

from treadle import limits
from treadle.dialects.types import INT64
from treadle.errors import BoundsError, InvalidProgramError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.node import Importer, Node, TensorList
from treadle.frontends.onnx.ops.parts import split_tensor, stack_tensors, unstack_tensor
from treadle.frontends.shaping import rank_of, shape_of


def _read_position(node: Node, end: int, default: int | None = None) -> int:
    position, count = node.integer("position", default), len(node.members())
    if not -count <= position < end:
        raise BoundsError(f"position {position} is outside a sequence of {count} tensors")
    return position + count if position < 0 else position


def create_empty(b: FoldingBuilder, node: Node) -> TensorList:
    node.ignore("dtype")
    return TensorList(())


def get_element(b: FoldingBuilder, node: Node) -> SSAValue:
    return node.members()[_read_position(node, len(node.members()))]


def insert(b: FoldingBuilder, node: Node) -> TensorList:
    tensors = node.members()
    position = _read_position(node, len(tensors) + 1, len(tensors))
    return TensorList((*tensors[:position], node.input(1), *tensors[position:]))


def erase(b: FoldingBuilder, node: Node) -> TensorList:
    tensors = node.members()
    position = _read_position(node, len(tensors), -1)
    return TensorList((*tensors[:position], *tensors[position + 1 :]))


def split(b: FoldingBuilder, node: Node) -> TensorList:
    axis, keepdims = node.axis(rank_of(x := node.input())), node.flag("keepdims")
    if node.has("split") and rank_of(node.input(1)):
        return TensorList(tuple(split_tensor(b, x, axis, node.shape("split"))))
    if (chunk_size := node.integer("split", 1)) < 1:
        raise InvalidProgramError(f"`split` must be positive, not {chunk_size}")
    chunk_count, rest = divmod(require_static(shape_of(x)[axis]), chunk_size)
    limits.PARTS.check(chunk_count)
    if not (keepdims or node.has("split")):
        return TensorList(tuple(unstack_tensor(b, x, axis, chunk_count)))
    return TensorList(
        tuple(split_tensor(b, x, axis, [chunk_size] * chunk_count + [rest] * bool(rest)))
    )


def concat(b: FoldingBuilder, node: Node) -> SSAValue:
    if not (tensors := node.members()):
        raise InvalidProgramError("the sequence is empty")
    if node.flag("new_axis"):
        return stack_tensors(b, tensors, node.axis(rank_of(tensors[0]) + 1))
    return b.concat(tensors, node.axis(rank_of(tensors[0])))


IMPORTERS: dict[str, Importer] = {
    "ConcatFromSequence": concat,
    "SequenceAt": get_element,
    "SequenceErase": erase,
    "SequenceInsert": insert,
    "SequenceLength": lambda b, node: b.constant(len(node.members()), INT64),
    "SequenceConstruct": lambda b, node: TensorList(tuple(node.inputs())),
    "SequenceEmpty": create_empty,
    "SplitToSequence": split,
}
