"""Structural checks for each function of a program: the entry, kernels and their helpers."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import MemRefType, TensorType, UnrankedTensorType
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from treadle import limits
from treadle.dialects import graph, loop
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.locations import attach_error_location, get_op_location, get_op_name
from treadle.dialects.loop.values import check_register_types, check_value_types
from treadle.dialects.program import check_body, get_op_variables, get_return_op, walk_tensor_ops
from treadle.dialects.types import get_dtype, get_lane_count, make_buffer_type, spec_of
from treadle.errors import InvalidProgramError, UnsupportedError

_TENSOR_LEVEL_OPS = (loop.StageOp, loop.LaunchOp, loop.CheckOp, loop.KeepOp)


def get_callee_names(function: FuncOp) -> list[str]:
    return [
        (op.kernel if isinstance(op, loop.LaunchOp) else op.callee.root_reference).data
        for op in function.walk()
        if isinstance(op, loop.LaunchOp | CallOp)
    ]


def check_function_structure(entry: FuncOp, functions: Mapping[str, FuncOp]) -> None:
    """Check the structure of `functions`, which are `entry` and its transitive callees."""
    for function in functions.values():
        _check_nesting(function, 0, 0)
        check_body(function)
    try:
        TopologicalSorter({name: get_callee_names(f) for name, f in functions.items()}).prepare()
    except CycleError as cycle:
        name = cycle.args[1][0]
        raise UnsupportedError(f"@{name} calls itself", get_op_location(functions[name])) from None
    _check_entry(entry)
    launches = [op for op in walk_tensor_ops(entry.body.block) if isinstance(op, loop.LaunchOp)]
    kernels = dict.fromkeys(op.kernel.data for op in launches)
    for name in kernels:
        is_nest = any(isinstance(op, loop.ParallelOp) for op in functions[name].body.ops)
        (_check_nest if is_nest else _check_stages)(functions[name])
        for helper in get_callee_names(functions[name]):
            _check_helper(functions[helper], functions, kernels)
    for launch in launches:
        with attach_error_location(launch):
            _check_launch(launch, functions[launch.kernel.data])


def _make_structure_error(op: Operation, rule: str) -> InvalidProgramError:
    return InvalidProgramError(f"{get_op_name(op)}: {rule}", get_op_location(op))


def _check_nesting(op: Operation, depth: int, reductions: int) -> None:
    with attach_error_location(op):
        limits.NESTING.check(depth)
        limits.NESTED_REDUCTIONS.check(reductions)
    for inner in (inner for body in op.regions for b in body.blocks for inner in b.ops):
        if inner.regions:
            _check_nesting(inner, depth + 1, reductions + isinstance(inner, loop.ReduceOp))


def _check_entry(entry: FuncOp) -> None:
    for type in (*entry.function_type.inputs, *entry.function_type.outputs):
        if not isinstance(type, TensorType | UnrankedTensorType):
            message = f"the entry takes and returns only tensors, not {type}"
            raise UnsupportedError(message, get_op_location(entry))
    for op in walk_tensor_ops(entry.body.block):
        if isinstance(op, loop.LoopOp) and not isinstance(op, _TENSOR_LEVEL_OPS):
            raise _make_structure_error(op, "belongs in a stage or a kernel")


def _check_stages(kernel: FuncOp) -> None:
    *ops, end = kernel.body.ops
    stages = [op for op in ops if isinstance(op, loop.StageOp)]
    for op in ops:
        if not isinstance(op, loop.StageOp | graph.UpdateSliceOp):
            raise _make_structure_error(op, "a kernel holds only stages, or one loop.parallel")
        if isinstance(op, graph.UpdateSliceOp):
            old, part = op.operands
            is_returned = [use.operation for use in op.result.uses] == [end]
            if old not in kernel.args or part.owner not in stages or not is_returned:
                raise _make_structure_error(
                    op, "in a kernel, it writes a stage into an argument and is returned"
                )
    if not end.operands:
        raise _make_structure_error(end, "a kernel returns stages, or holds one loop.parallel")


def _check_nest(kernel: FuncOp) -> None:
    block = kernel.body.block
    if kernel.function_type.outputs or any(
        x.type != make_buffer_type(get_dtype(x)) for x in block.args
    ):
        raise _make_structure_error(
            kernel, "a kernel of loops takes only flat buffers, and returns nothing"
        )
    for op in block.walk():
        if isinstance(op, loop.ParallelOp) and op.next_op is not get_return_op(kernel):
            raise _make_structure_error(op, "a kernel has one, as its last op")
        if isinstance(op, loop.AllocOp) and op.parent is not block:
            raise _make_structure_error(op, "belongs ahead of the kernel's loop.parallel")
        _check_within_nest(op)


def _check_helper(
    helper: FuncOp, functions: Mapping[str, FuncOp], kernels: Collection[str]
) -> None:
    if helper.sym_name.data in kernels:
        raise _make_structure_error(helper, "a kernel is launched, not called")
    with attach_error_location(helper):
        check_register_types([x for x in helper.args if not isinstance(x.type, MemRefType)])
    for op in helper.body.walk():
        _check_within_nest(op)
        if isinstance(op, loop.ParallelOp | loop.AllocOp) or any(
            map(is_size_name, get_op_variables(op))
        ):
            raise _make_structure_error(op, "only a kernel has tiles, scratch and symbolic sizes")
    for name in dict.fromkeys(get_callee_names(helper)):
        _check_helper(functions[name], functions, kernels)


def _check_within_nest(op: Operation) -> None:
    if op.dialect_name() not in ("loop", "func") or isinstance(
        op, (*_TENSOR_LEVEL_OPS, loop.ReduceOp)
    ):
        raise _make_structure_error(op, "cannot stand in a kernel of loops")
    with attach_error_location(op):
        for result in op.results:
            limits.LANES.check(get_lane_count(result) or 0)


def _check_launch(op: loop.LaunchOp, kernel: FuncOp) -> None:
    name = f"@{op.kernel.data}"
    specs = [spec_of(tensor) for tensor in (*op.operands, *op.results)]
    if kernel.function_type.outputs:
        check_value_types(f"the operands of {name}", op.operands, kernel.args)
        check_value_types(f"the results of {name}", op.results, get_return_op(kernel).operands)
        for index, result in enumerate(get_return_op(kernel).operands):
            if isinstance(update := result.owner, graph.UpdateSliceOp):
                updated = kernel.args.index(update.operands[0])
                if op.reuses is None or op.reuses.data[index] != updated:
                    raise InvalidProgramError(
                        f"{name} updates operand {updated}: it needs `reuses`"
                    )
        return
    actual_dtypes, expected_dtypes = (
        [spec.dtype for spec in specs],
        [get_dtype(x) for x in kernel.args],
    )
    if actual_dtypes != expected_dtypes:
        expected, actual = (
            ", ".join(map(str, dtypes)) for dtypes in (expected_dtypes, actual_dtypes)
        )
        raise InvalidProgramError(f"{name} takes buffers of ({expected}), not ({actual})")
