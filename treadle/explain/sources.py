"""The source program: one node per location, and the kernels that compute each node."""

import linecache
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from xdsl.dialects.builtin import ArrayAttr, FileLineColLoc, FusedLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from treadle.dialects.graph import ConstantOp, GraphOp, Kind
from treadle.dialects.locations import format_location, get_op_name
from treadle.dialects.program import walk_tensor_ops

_MAX_LINE_LENGTH = 200


@dataclass(frozen=True)
class Node:
    """An ONNX node, or an expression in a file."""

    line: int | None
    text: str
    """The text of that line."""
    op: str
    """The name of its op with the highest display priority."""


def places_of(op: Operation) -> list[str]:
    match op.location:
        case FusedLoc(locations=ArrayAttr() as parts):
            return list(filter(None, map(format_location, parts.data)))
    return list(filter(None, [format_location(op.location)]))


class Sources:
    def __init__(self, entry: FuncOp) -> None:
        ops_by_location: dict[str, list[Operation]] = {}
        self._producers: dict[str, set[str]] = {}
        linecache.checkcache()
        for op in walk_tensor_ops(entry.body.block):
            if (
                op.results
                and not isinstance(op, ConstantOp)
                and (location := format_location(op.location))
            ):
                ops_by_location.setdefault(location, []).append(op)
                producers = [x.owner for x in op.operands if isinstance(x.owner, Operation)]
                locations = (
                    x for producer in producers for x in places_of(producer) if x in ops_by_location
                )
                self._producers.setdefault(location, set()).update(locations)
        self.nodes = {
            location: _make_node(max(ops, key=_get_display_priority))
            for location, ops in ops_by_location.items()
        }

    def share_out(
        self, locations: Sequence[Sequence[str]], reads: Sequence[Sequence[int]]
    ) -> list[list[str]]:
        """Return each step's nodes, given its stages' `locations` and the steps that it `reads`.

        A node with no stage was inlined into its consumers. A copy of an operand has its consumer's
        location, so a step drops a node if only another step has all of its dependencies.
        """
        materialized = {location for step_locations in locations for location in step_locations}
        bits = {location: 1 << index for index, location in enumerate(self.nodes)}
        dependencies: dict[str, int] = {}
        for location, producers in self._producers.items():
            dependencies[location] = _union(
                bits[x] if x in materialized else dependencies.get(x, 0) for x in producers
            )
        candidates = [
            self._find_fused_nodes(step_locations, materialized) for step_locations in locations
        ]
        available_masks: list[int] = []
        for step_locations, producer_steps in zip(locations, reads, strict=True):
            available_masks.append(
                _union(
                    [
                        *(bits.get(x, 0) for x in step_locations),
                        *(available_masks[n] for n in producer_steps),
                    ]
                )
            )
        computable = [
            {location for location in step_candidates if not dependencies[location] & ~available}
            for step_candidates, available in zip(candidates, available_masks, strict=True)
        ]
        assigned = set[str]().union(*computable)
        return [
            sorted(step_computable | (step_candidates - assigned), key=bits.__getitem__)
            for step_computable, step_candidates in zip(computable, candidates, strict=True)
        ]

    def _find_fused_nodes(self, locations: Sequence[str], materialized: set[str]) -> set[str]:
        found = {location for location in locations if location in self.nodes}
        pending = list(found)
        while pending:
            inlined = self._producers[pending.pop()] - found - materialized
            found |= inlined
            pending += inlined
        return found


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def _get_display_priority(op: Operation) -> int:
    if not isinstance(op, GraphOp):
        return 3
    return {Kind.BROADCAST: 0, Kind.INJECTIVE: 0, Kind.ELEMENTWISE: 1}.get(op.KIND, 2)


def _make_node(op: Operation) -> Node:
    name = get_op_name(op).removeprefix("graph.")
    if not isinstance(location := op.location, FileLineColLoc):
        return Node(None, "", name)
    line = location.line.data
    return Node(
        line, linecache.getline(location.filename.data, line).strip()[:_MAX_LINE_LENGTH], name
    )
