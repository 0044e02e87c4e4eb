"""Lets a kernel write its result into the buffer of a dead tensor."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import UpdateSliceOp
from treadle.dialects.index import Index, var
from treadle.dialects.loop import LaunchOp, StageOp
from treadle.dialects.loop.analysis import Read, collect_stage_reads
from treadle.dialects.program import (
    get_entry_function,
    get_module_functions,
    get_return_op,
    walk_tensor_ops,
)
from treadle.dialects.types import Shape, spec_of
from treadle.lowering.nests.regions import get_interval_bounds, infer_regions
from treadle.passes.remarks import remark
from treadle.passes.storage import (
    Storage,
    get_alias_constraints,
    get_escaping_tensors,
    get_tied_operands,
)


@dataclass(frozen=True)
class ReuseBuffersPass(ModulePass):
    """Fuses a slice update into the kernel that produces its value, and overwrites dead operands.

    ```
    %v = loop.launch @k with %x
    %y = graph.update_slice %old, %v starts = [1] steps = [1]
    ```
    becomes
    ```
    %y = loop.launch @k reuses = [1] with %x, %old
    func.func private @k(%x, %old) {
      %v = loop.stage ...
      %y = graph.update_slice %old, %v starts = [1] steps = [1]
    ```
    Overwriting an operand is the same thing, with a slice that is the whole tensor. A kernel
    changes only if all of its launches agree, so the number of kernels stays the same.
    """

    name = "reuse-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry, functions = get_entry_function(op), get_module_functions(op)
        launches: dict[FuncOp, list[LaunchOp]] = defaultdict(list)
        for launch in walk_tensor_ops(entry.body.block):
            if isinstance(launch, LaunchOp):
                launches[functions[launch.kernel.data]].append(launch)
        for kernel, group in launches.items():
            for result in _list_stage_results(kernel):
                _fuse_updates(kernel, result, group)
        storage = Storage(entry)
        for kernel, group in launches.items():
            for result in _list_stage_results(kernel):
                for operand in range(len(kernel.args)):
                    origin = (0,) * spec_of(group[0].results[result]).rank
                    is_reusable = all(_is_reusable(storage, x, operand, result) for x in group)
                    if is_reusable and _may_write(kernel, result, operand, origin):
                        _write_into(kernel, result, operand, origin, group)
                        break


def _list_stage_results(kernel: FuncOp) -> list[int]:
    """Return the indices of results that have their own loops and are not yet written in place."""
    producers = (tensor.owner for tensor in get_return_op(kernel).operands)
    return [n for n, op in enumerate(producers) if isinstance(op, StageOp) and not op.place]


def _get_result_stage(kernel: FuncOp, result: int) -> StageOp:
    stage = get_return_op(kernel).operands[result].owner
    assert isinstance(stage, StageOp)
    return stage


def _is_reusable(storage: Storage, launch: LaunchOp, operand: int, result: int) -> bool:
    old, new = launch.operands[operand], launch.results[result]
    if old.type != new.type or operand in get_tied_operands(launch).values():
        return False
    assert launch.parent is not None
    outputs = get_escaping_tensors(launch.parent)
    aliases = {argument: outputs[n] for n, argument in get_alias_constraints(launch.parent).items()}
    if aliases.get(storage.get_buffer_root(old), new) is not new:
        return False
    return storage.may_consume(launch, old)


def _fuse_updates(kernel: FuncOp, result: int, launches: Sequence[LaunchOp]) -> None:
    updates = [x for launch in launches if (x := _find_sole_update(launch, result))]
    if len(updates) < len(launches):
        return
    keys = {
        (update.starts.data, update.result.type, _get_operand_index(update.operands[0], launch))
        for launch, update in zip(launches, updates, strict=True)
    }
    starts, type, operand = next(iter(keys))
    is_new = operand == len(kernel.args)
    if len(keys) > 1:
        remark(updates[0], "not fused: the kernel that makes its value has other uses")
    elif not _stores_vectors(_get_result_stage(kernel, result), spec_of(type).shape):
        remark(updates[0], "not fused: the vectors of its value span rows of the slice")
    elif not (is_new or _may_write(kernel, result, operand, starts)):
        remark(updates[0], "not fused: its value is made from elements that it overwrites")
    else:
        if is_new:
            kernel.body.block.insert_arg(type, operand)
        for launch, update in zip(launches, updates, strict=True):
            launch.set_operands([*launch.operands, *update.operands[:is_new]])
            assert launch.parent is not None
            launch.parent.detach_op(launch)
            Rewriter.insert_op(launch, InsertPoint.before(update))
            updated = Rewriter.replace_value_with_new_type(launch.results[result], type)
            Rewriter.replace_op(update, (), [updated])
        _write_into(kernel, result, operand, starts, launches)


def _get_operand_index(tensor: SSAValue, launch: LaunchOp) -> int:
    return [*launch.operands, tensor].index(tensor)


def _find_sole_update(launch: LaunchOp, result: int) -> UpdateSliceOp | None:
    """Return the update that is the only user of `result`, if `launch` can be moved down to it."""
    update = launch.results[result].get_user_of_unique_use()
    if not isinstance(update, UpdateSliceOp) or update.parent is not launch.parent:
        return None
    old = update.operands[0]
    if old in launch.results or set(update.steps.data) - {1}:
        return None
    if _get_operand_index(old, launch) in get_tied_operands(launch).values():
        return None
    between = launch.next_op
    while between is not None and between is not update:
        consumed = {between.operands[n] for n in get_tied_operands(between).values()}
        read = {operand for op in between.walk() for operand in op.operands}
        if read.intersection(launch.results) or consumed.intersection(launch.operands):
            return None
        between = between.next_op
    return update


def _stores_vectors(stage: StageOp, full_shape: Shape) -> bool:
    """Return whether the inner vector axes of `stage` have the same extents as in `full_shape`."""
    dims = zip(stage.axes.data, full_shape, strict=True)
    return all(extent == dim for (name, extent), dim in dims if name in stage.vector_axes[1:])


def _may_write(kernel: FuncOp, result: int, operand: int, starts: Shape) -> bool:
    """Return whether each element is read only by the tile that overwrites it, before the write."""
    stages = [op for op in kernel.body.ops if isinstance(op, StageOp)]
    writer, old = _get_result_stage(kernel, result), kernel.args[operand]
    own_element = tuple(var(name) + start for name, start in zip(writer.names, starts, strict=True))
    region = [
        (start, start + extent - 1)
        for start, (_, extent) in zip(starts, writer.axes.data, strict=True)
    ]
    has_earlier_read = False
    for stage in stages:
        for read in collect_stage_reads(stage):
            if read.source is not old or _is_disjoint(read, region):
                continue
            if stage is not writer and _runs_before(stage, writer, stages):
                has_earlier_read = True
            elif stage is not writer or not _reads_at(read, own_element):
                return False
    return not has_earlier_read or _has_tile_local_reads(kernel, writer, old, starts)


def _reads_at(read: Read, index: Shape) -> bool:
    return all(read.ranges.simplify(a - b) == 0 for a, b in zip(read.index, index, strict=True))


def _is_disjoint(read: Read, region: Sequence[tuple[Index, Index]]) -> bool:
    return not read.load.loaded_indices and any(
        read.ranges.can_prove_at_most(index + 1, first)
        or read.ranges.can_prove_at_most(last + 1, index)
        for index, (first, last) in zip(read.index, region, strict=True)
    )


def _runs_before(stage: StageOp, writer: StageOp, stages: list[StageOp]) -> bool:
    if stage.place and stage.place.data == "use":
        host = next((other for other in stages if stage.result in other.sources()), writer)
        return _runs_before(host, writer, stages)
    return stages.index(stage) < stages.index(writer)


def _has_tile_local_reads(kernel: FuncOp, writer: StageOp, old: SSAValue, starts: Shape) -> bool:
    stages = [op for op in kernel.body.ops if isinstance(op, StageOp)]
    results = [
        stage
        for stage in stages
        if any(use.operation.parent is stage.parent for use in stage.result.uses)
    ]
    regions = infer_regions(stages, results)
    written = [
        *zip(
            writer.names,
            starts,
            map(get_interval_bounds, regions.stage_regions[writer]),
            strict=True,
        )
    ]
    return all(
        regions.ranges.can_prove_at_most(start + first, low)
        and regions.ranges.can_prove_at_most(high, start + last)
        for required in regions.required_regions[old]
        for (name, start, (first, last)), (low, high) in zip(written, required, strict=True)
        if name in writer.tile_sizes
    )


def _write_into(
    kernel: FuncOp, result: int, operand: int, starts: Shape, launches: Sequence[LaunchOp]
) -> None:
    end, part = get_return_op(kernel), _get_result_stage(kernel, result)
    steps = (1,) * len(starts)
    update = UpdateSliceOp.make(kernel.args[operand], part.result, starts=starts, steps=steps)
    update.location = part.location
    Rewriter.insert_op(update, InsertPoint.before(end))
    end.operands[result] = update.result
    kernel.function_type = FunctionType.from_lists(kernel.body.block.arg_types, end.operand_types)
    for launch in launches:
        tied = get_tied_operands(launch) | {result: operand}
        launch.update_settings(reuses=[tied.get(n, -1) for n in range(len(launch.results))])
