"""Places tensor producers relative to loops and to the updates that overwrite their sources."""

from collections.abc import Collection, Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects import graph
from treadle.dialects.loop import KeepOp, LoopBuilder
from treadle.dialects.loop.analysis import get_tensor_consumers
from treadle.dialects.program import SizeHints, collect_function_blocks
from treadle.dialects.types import spec_of
from treadle.passes.graph.matching import strip_broadcast
from treadle.passes.storage import Storage, get_tied_operands


def donate_to_branches(function: FuncOp) -> None:
    """Donate to a `graph.if` each tensor that it yields, possibly updated, and that is dead
    afterwards.

    A body may update in place only the buffers that it owns, so it receives these as arguments.
    """
    storage = Storage(function)
    for op in storage.starts:
        if isinstance(op, graph.IfOp) and not op.inputs:
            reuses = [-1] * len(op.results)
            for result in op.results:
                for tensor in _find_origins(result, op):
                    is_last = not storage.count_uses_from(storage.get_end_time(op) + 1, tensor)
                    if is_last and storage.is_writable_in(tensor, op.parent):
                        reuses[result.index] = len(op.operands)
                        _donate_tensor(tensor, op)
                        break
            op.update_settings(reuses=reuses if op.inputs else None)


def _find_origins(tensor: SSAValue, branch: graph.IfOp) -> Iterator[SSAValue]:
    """Yield the tensors from outside `branch` that become `tensor` through in-place updates."""
    while isinstance(tensor, OpResult) and branch.is_ancestor(op := tensor.owner):
        if isinstance(op, graph.IfOp):
            for body in op.regions:
                yield from _find_origins(
                    graph.get_yield_op(body.block).operands[tensor.index], branch
                )
        if (operand := get_tied_operands(op).get(tensor.index)) is None:
            return
        tensor = op.operands[operand]
    if not branch.is_ancestor(tensor.owner):
        yield tensor


def _donate_tensor(tensor: SSAValue, op: graph.IfOp) -> None:
    for body in op.regions:
        _replace_within(body.block, tensor, body.block.insert_arg(tensor.type, len(op.inputs)))
    op.set_operands([*op.operands, tensor])


def _replace_within(body: Block, tensor: SSAValue, replacement: SSAValue) -> None:
    tensor.replace_uses_with_if(replacement, lambda use: body.is_ancestor(use.operation))


def materialize_reads_before_updates(function: FuncOp) -> set[SSAValue]:
    """Materialize and return the values derived from a tensor before its update and used after it.

    Inlined or fused into later consumers, they would keep the old tensor live and force a copy.
    """
    storage, hints = Storage(function), SizeHints(function)
    keeps = [
        (op, tensors)
        for op in storage.starts
        for old in (op.operands[position] for position in get_tied_operands(op).values())
        if storage.may_consume(op, old)
        and (tensors := _find_tensors_to_materialize(old, op, storage, hints))
    ]
    for op, tensors in keeps:
        LoopBuilder.before_op(op).emit(KeepOp, tensors)
    return {tensor for _, tensors in keeps for tensor in tensors}


def _find_tensors_to_materialize(
    old: SSAValue, op: Operation, storage: Storage, hints: SizeHints
) -> list[SSAValue]:
    """Return the tensors to materialize, none larger than `old`, so `old` is dead after `op`."""

    def find_earlier_consumers(tensor: SSAValue) -> Iterator[SSAValue]:
        for consumer in get_tensor_consumers(tensor):
            if (
                isinstance(consumer, graph.PrimitiveOp)
                and storage.starts[consumer] < storage.starts[op]
            ):
                yield consumer.result

    derived: dict[SSAValue, None] = {}
    pending = [old]
    while pending:
        for tensor in find_earlier_consumers(pending.pop()):
            if tensor not in derived:
                derived[tensor] = None
                pending.append(tensor)

    def is_needed_later(tensor: SSAValue) -> bool:
        return any(
            storage.get_end_time(consumer) > storage.starts[op]
            for consumer in get_tensor_consumers(tensor)
        )

    needed, max_size = [*filter(is_needed_later, derived)], hints.estimate(spec_of(old).size)
    small = []
    for tensor in needed:
        if hints.estimate(spec_of(tensor).size) <= max_size:
            small.append(tensor)
        elif isinstance(producer := tensor.owner, Operation):
            needed += [
                x for x in dict.fromkeys(producer.operands) if x in derived and x not in needed
            ]
    return small


def sink_views(function: FuncOp, kept: Collection[SSAValue]) -> None:
    """Clone views of outer tensors into each body that uses them, where they can be inlined."""
    for body in collect_function_blocks(function)[1:]:
        inside = [x for op in body.walk() for x in op.operands if not body.is_ancestor(x.owner)]
        outer = list(dict.fromkeys(inside))
        for tensor in outer:
            if (
                isinstance(view := tensor.owner, graph.GraphOp)
                and _is_cheap_to_recompute(view, body)
                and tensor not in kept
            ):
                Rewriter.insert_op(copy := view.clone(), InsertPoint.at_start(body))
                copy.location = view.location
                _replace_within(body, tensor, copy.result)
                outer += copy.operands


def _is_cheap_to_recompute(op: graph.GraphOp, body: Block) -> bool:
    """Return whether `op` is cheaper to recompute than to load, as an outer sum or product is."""
    if isinstance(op, graph.PadOp):  # Its bounds tests should not be repeated by a loop.
        return isinstance(body.parent_op(), graph.IfOp)
    if isinstance(op, graph.FunctionOp) and op.FUNCTION.cost == 1:
        return all(spec_of(strip_broadcast(x)).size != op.spec.size for x in op.operands)
    return isinstance(op, graph.ViewOp | graph.IotaOp | graph.SizeOp)
