"""Copies a tensor wherever an op would otherwise modify or yield a buffer that it does not own."""

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import CopyOp
from treadle.dialects.program import collect_function_blocks
from treadle.passes.remarks import remark
from treadle.passes.storage import (
    Storage,
    get_alias_constraints,
    get_escaping_tensors,
    get_tied_operands,
)


def insert_copies(entry: FuncOp) -> None:
    """Insert copies so that in-place ops own their operands and bodies yield distinct buffers."""
    storage = Storage(entry)
    needed = [
        (op, index)
        for op in storage.starts
        for index in get_tied_operands(op).values()
        if not storage.may_consume(op, op.operands[index])
    ]
    for op, _ in needed:
        remark(op, "not in place: the old tensor is an input, a constant, or still needed")
    for body in collect_function_blocks(entry):
        tensors, end = get_escaping_tensors(body), body.last_op
        assert end is not None
        needed += [
            (end, len(end.operands) - len(tensors) + index)
            for index, tensor in enumerate(tensors)
            if tensor in tensors[:index] or not storage.is_writable_in(tensor, body)
        ]
    for op, index in needed:
        _copy_operand(op, index)
    constrained_bodies = [
        body for body in collect_function_blocks(entry) if get_alias_constraints(body)
    ]
    for find_conflicts in (
        (_find_untied_aliases, _find_live_range_conflicts) if constrained_bodies else ()
    ):
        storage = Storage(entry)
        for body, index in [(x, n) for x in constrained_bodies for n in find_conflicts(x, storage)]:
            assert body.last_op is not None
            _copy_operand(body.last_op, index)


def _copy_operand(op: Operation, index: int) -> None:
    copy = CopyOp.make(op.operands[index])
    copy.location = op.location
    Rewriter.insert_op(copy, InsertPoint.before(op))
    op.operands[index] = copy.result


def _find_untied_aliases(body: Block, storage: Storage) -> Iterator[int]:
    """Yield the indices of results that occupy an argument's buffer without being tied to it."""
    tied_arguments = get_alias_constraints(body)
    for index, root in enumerate(map(storage.get_buffer_root, get_escaping_tensors(body))):
        if root in body.args and root is not tied_arguments.get(index):
            yield index


def _find_live_range_conflicts(body: Block, storage: Storage) -> Iterator[int]:
    """Yield the indices of results that are produced while their tied argument is still live."""
    for index, argument in get_alias_constraints(body).items():
        producer = storage.get_buffer_root(get_escaping_tensors(body)[index]).owner
        if isinstance(producer, Operation) and storage.starts[
            producer
        ] <= storage.get_live_range_end(argument):
            yield index
