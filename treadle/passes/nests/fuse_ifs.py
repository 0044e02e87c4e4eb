"""Joins the ifs of a block that test the same condition, by moving the later ones up.

%a = loop.if %c { A } else { B }
%0 = loop.neg %x : f32               =>    %a, %b = loop.if %c { A C } else { B D }
%b = loop.if %c { C } else { D }           %0 = loop.neg %x : f32
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.loop import HoldsOp, IfOp, LoopBuilder, YieldOp
from treadle.dialects.program import collect_nested_ops
from treadle.passes.nests.editing import has_effects, inline, is_pure, replace
from treadle.passes.nests.granularity import BlockPass
from treadle.passes.nests.scope import Scope


@dataclass(frozen=True)
class FuseIfsPass(BlockPass):
    """Join ifs that test the same condition."""

    name = "fuse-ifs"

    def rewrite_block(self, block: Block, scope: Scope) -> bool:
        conditions = [_get_condition_key(op) for op in block.ops if type(op) is IfOp]
        groups = _find_groups(block) if len(set(conditions)) < len(conditions) else []
        for group in groups:
            _fuse_group(group)
        return bool(groups)


def _get_condition_key(op: IfOp) -> Hashable:
    test = op.condition.owner
    return test.index.data if isinstance(test, HoldsOp) else op.condition


def _find_groups(block: Block) -> list[list[IfOp]]:
    """Group ifs by condition, unless moving one up would violate a value or memory dependence."""
    groups: list[list[IfOp]] = []
    latest: dict[Hashable, list[IfOp]] = {}
    indices: dict[Operation | Block, int] = {}
    last_access = last_write = -1
    for index, op in enumerate(block.ops):
        writes = has_effects(op)
        if type(op) is IfOp:
            used = [
                x for inner in collect_nested_ops(op) if inner is not op for x in inner.operands
            ]
            dependences = [
                last_access if writes else last_write,
                *[indices.get(x.owner, -1) for x in used],
            ]
            group = latest.get(_get_condition_key(op))
            if group and max(dependences) <= indices[group[0]]:
                group.append(op)
                index = indices[group[0]]
            else:
                groups.append([op])
                latest[_get_condition_key(op)] = groups[-1]
        indices[op] = index
        if writes:
            last_write = max(last_write, index)
        if not is_pure(op):
            last_access = max(last_access, index)
    return [group for group in groups if len(group) > 1]


def _fuse_group(group: Sequence[IfOp]) -> None:
    b = LoopBuilder.before_op(group[0])
    results = [result for op in group for result in op.results]
    bodies = [_merge_branches(group, region_index) for region_index in range(2)]
    fused = b.emit(IfOp, [group[0].condition], [result.type for result in results], bodies)
    replacements = iter(fused.results)
    for op in group:
        replace(op, [next(replacements) for _ in op.results])


def _merge_branches(group: Sequence[IfOp], region_index: int) -> Block:
    """Concatenate one branch of every if, replacing earlier ifs' results by the values yielded."""
    body = Block([end := YieldOp.create()])
    replacements: dict[SSAValue, SSAValue] = {}
    for op in group:
        part = op.regions[region_index].block
        for inner in part.walk():
            if not replacements.keys().isdisjoint(inner.operands):
                inner.set_operands([replacements.get(x, x) for x in inner.operands])
        replacements.update(zip(op.results, inline(part, end), strict=True))
    end.set_operands(list(replacements.values()))
    return body
