"""IR mutations and memory-effect queries shared by the passes over nests."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.index import Index, substitute
from treadle.dialects.loop import (
    AllocOp,
    CountedOp,
    GatherOp,
    IfOp,
    LoadOp,
    StoreOp,
    ValueOp,
    YieldOp,
    get_yielded_values,
)
from treadle.dialects.program import collect_nested_ops
from treadle.dialects.settings import map_indices

_WITHOUT_EFFECTS = (ValueOp, LoadOp, GatherOp, YieldOp, IfOp, CountedOp, AllocOp)


def bind_variables(op: Operation, values: Mapping[str, Index]) -> None:
    for inner in collect_nested_ops(op):
        map_indices(inner, lambda index: substitute(index, values))


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    get_parent_block(op).erase_op(op)


def inline(body: Block, before: Operation, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
    """Move the ops of `body` ahead of `before`, and return the values that it yields."""
    for argument, value in zip(body.args, arguments, strict=True):
        argument.replace_all_uses_with(value)
    for op in list(body.ops)[:-1]:
        move(op, before)
    return list(get_yielded_values(body))


def move(op: Operation, before: Operation) -> None:
    get_parent_block(before).insert_op_before(get_parent_block(op).detach_op(op), before)


def get_parent_block(op: Operation) -> Block:
    assert op.parent is not None
    return op.parent


def get_buffer_operands(op: Operation) -> list[SSAValue]:
    return [operand for operand in op.operands if type(operand.type) is MemRefType]


def is_pure(op: Operation) -> bool:
    """Return whether `op` only computes a value. A callee can access only its arguments' memory."""
    return isinstance(op, ValueOp) or (isinstance(op, CallOp) and not get_buffer_operands(op))


def has_effects(op: Operation) -> bool:
    """Return whether `op` must run even if its results are unused."""
    return not all(isinstance(x, _WITHOUT_EFFECTS) or is_pure(x) for x in collect_nested_ops(op))


def collect_written_buffers(op: Operation) -> set[SSAValue]:
    writers = (x for x in collect_nested_ops(op) if type(x) in (StoreOp, CallOp))
    return {buffer for writer in writers for buffer in get_buffer_operands(writer)}
