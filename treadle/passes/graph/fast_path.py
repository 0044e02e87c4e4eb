"""Gives an op a second implementation, which a condition selects at run time."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import (
    BatchNormOp,
    GeluOp,
    GraphBuilder,
    GraphOp,
    Kind,
    SigmoidOp,
)
from treadle.passes.graph.rules import rebuild

type Build = Callable[[GraphBuilder], SSAValue]

_MAX_EPILOGUE_OPS = 16


def add_fast_path(op: GraphOp, build_condition: Build, build_fast: Build) -> None:
    """Replace `op` by a `graph.if` that computes it with `build_fast` if the condition holds.

    Nothing fuses across a branch, so both bodies also get a copy of the op's epilogue.
    """
    epilogue = _find_epilogue(op)
    last = [op, *epilogue][-1]
    b = GraphBuilder(lambda new: Rewriter.insert_op(new, InsertPoint.before(last)), op.location)

    def build_body(build: Build) -> list[SSAValue]:
        copies: dict[SSAValue, SSAValue] = {op.result: build(b)}
        for consumer in epilogue:
            b.location = consumer.location
            operands = [copies.get(x, x) for x in consumer.operands]
            copies[consumer.result] = rebuild(consumer, b, *operands)
        return [copies[last.result]]

    (result,) = b.branch(
        build_condition(b),
        partial(build_body, build_fast),
        partial(build_body, lambda b: rebuild(op, b, *op.operands)),
    )
    result.name_hint = last.result.name_hint
    last.result.replace_all_uses_with(result)
    for replaced in reversed([op, *epilogue]):
        Rewriter.erase_op(replaced)


def _find_epilogue(op: GraphOp) -> list[GraphOp]:
    """The most elementwise consumers, in program order, of which only the last is used outside."""
    consumers: list[GraphOp] = []
    pending, count = {use.operation for use in op.result.uses}, 0
    cursor: Operation | None = op
    while pending and len(consumers) < _MAX_EPILOGUE_OPS:
        if not all(_is_elementwise_consumer(consumer, op) for consumer in pending):
            break
        while cursor and cursor not in pending:
            cursor = cursor.next_op
        assert isinstance(cursor, GraphOp)
        pending.remove(cursor)
        consumers.append(cursor)
        count = count if pending else len(consumers)
        pending.update(use.operation for use in cursor.result.uses)
    return consumers[:count]


def _is_elementwise_consumer(consumer: Operation, op: GraphOp) -> bool:
    if not isinstance(consumer, GraphOp) or consumer.parent is not op.parent:
        return False
    is_elementwise = consumer.KIND is Kind.ELEMENTWISE
    is_composite = isinstance(consumer, BatchNormOp | GeluOp | SigmoidOp)
    return (is_elementwise or is_composite) and consumer.spec.shape == op.spec.shape
