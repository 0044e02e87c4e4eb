"""Removes redundant branches, loops and loop-carried tensors."""

from collections.abc import Collection

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import BindOp, ForOp, IfOp, RepeatOp, get_constant_array, get_yield_op
from treadle.dialects.program import get_module_functions, walk_tensor_ops


def simplify_control(module: ModuleOp) -> bool:
    """Return whether `module` changed. Inner ops go first, so that outer ones can move them."""
    blocks = (
        block
        for function in get_module_functions(module).values()
        for block in function.body.blocks
    )
    changed = False
    for op in reversed([op for block in blocks for op in walk_tensor_ops(block) if op.regions]):
        if isinstance(op, IfOp) and not op.inputs:
            changed |= _simplify_branch(op)
        elif isinstance(op, RepeatOp):
            changed |= _simplify_loop(op)
    return changed


def _simplify_branch(op: IfOp) -> bool:
    if (condition := get_constant_array(op.condition)) is not None:
        taken = (op.then_body if condition else op.else_body).block
        if not any(isinstance(inner, BindOp) for inner in taken.ops):  # Its name could clash.
            results = list(get_yield_op(taken).operands)
            Rewriter.erase_op(get_yield_op(taken))
            Rewriter.inline_block(taken, InsertPoint.before(op))
            Rewriter.replace_op(op, (), results)
            return True
    then, otherwise = (get_yield_op(body.block).operands for body in op.regions)
    for result, first, second in zip(op.results, then, otherwise, strict=True):
        if first is second:
            result.replace_all_uses_with(first)
    if unused := [result.index for result in op.results if result.first_use is None]:
        _drop_results(op, unused, conditions=0)
    elif not op.results and all(len(body.block.ops) == 1 for body in op.regions):
        Rewriter.erase_op(op)
        return True
    return bool(unused)


def _is_dead_loop(op: RepeatOp) -> bool:
    if isinstance(op, ForOp):
        is_empty = not op.results and len(op.block.ops) == 1
        return is_empty or (isinstance(op.extent.data, int) and op.extent.data <= 0)
    condition = get_constant_array(op.operands[0])
    return condition is not None and not condition


def _simplify_loop(op: RepeatOp) -> bool:
    if _is_dead_loop(op):
        Rewriter.replace_op(op, (), op.initial)
        return True
    unused = []
    for index, (argument, result) in enumerate(zip(op.block.args, op.results, strict=True)):
        if op.following[index] in (argument, initial := op.initial[index]):
            argument.replace_all_uses_with(initial)
            result.replace_all_uses_with(initial)
        if argument.first_use is None and result.first_use is None:
            unused.append(index)
    for index in reversed(unused):
        op.block.erase_arg(op.block.args[index])
    if unused:
        op.set_operands([x for n, x in enumerate(op.operands, -op.CONDITIONS) if n not in unused])
        _drop_results(op, unused, op.CONDITIONS)
    return bool(unused)


def _drop_results(op: Operation, results: Collection[int], conditions: int) -> None:
    """Rebuild `op` without the results at indices `results`, or the yields for them."""
    for end in (get_yield_op(body.block) for body in op.regions):
        end.set_operands([x for n, x in enumerate(end.operands, -conditions) if n not in results])
    rebuilt = op.create(
        operands=op.operands,
        result_types=[result.type for result in op.results if result.index not in results],
        properties=op.properties,
        regions=[op.detach_region(body) for body in op.regions],
    )
    rebuilt.location, kept = op.location, iter(rebuilt.results)
    Rewriter.replace_op(
        op, rebuilt, [None if x.index in results else next(kept) for x in op.results]
    )
