"""Measured execution times, and profile-guided backend assignment."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from treadle.backends.subgraph import Node
from treadle.dialects.backend import (
    BACKEND_ATTRIBUTE,
    BUILTIN,
    collect_builtin_blocks,
    get_assigned_backend,
    get_node_name,
)
from treadle.dialects.program import get_used_values
from treadle.errors import InputFileError
from treadle.runtime.files import open_output_file, translate_read_errors

TimeTable = dict[str, dict[str, float]]
Assignment = dict[Operation | Block, str]


@dataclass(frozen=True)
class Times:
    """Times in seconds, per call of the program."""

    nodes: TimeTable
    """Indexed by node name, then by each backend that supports the node."""
    transfers: TimeTable
    """Indexed by `format_tensor_name`, then by `format_transfer_key`."""

    def save(self, path: Path) -> None:
        with open_output_file(path) as file:
            file.write(json.dumps(asdict(self), indent=1).encode() + b"\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        with translate_read_errors(path):
            content = path.read_bytes()
        try:
            times = cls(**json.loads(content))
            rows = [*times.nodes.values(), *times.transfers.values()]
            if not all(0 <= seconds < math.inf for row in rows for seconds in row.values()):
                raise ValueError
        except ValueError, TypeError, AttributeError, RecursionError:
            message = "is not a file of times, as `treadle bench --profile` writes them"
            raise InputFileError(message, str(path)) from None
        return times


def format_tensor_name(value: SSAValue) -> str:
    """Return `node:0` for a node's first result, and `:0` for the program's first input."""
    if isinstance(value, OpResult):
        return f"{get_node_name(value.op)}:{value.index}"
    assert isinstance(value, BlockArgument)
    parent = value.block.parent_op()
    return f"{get_node_name(parent) if parent else ''}:{value.index}"


def format_transfer_key(source: str, to: str) -> str:
    return f"{source} -> {to}"


def reassign_by_times(
    body: Block, times: Times, candidates: Callable[[Node], Sequence[str]]
) -> None:
    """Run a local search from several initial assignments, and apply the cheapest result."""
    ops = [op for block in collect_builtin_blocks(body) for op in block.ops]
    choices: dict[Operation, dict[str, float]] = {}
    for op in (
        op for op in ops if get_assigned_backend(op) != BUILTIN and get_node_name(op) in times.nodes
    ):
        row = times.nodes[get_node_name(op)]
        if supported := {name: row[name] for name in candidates(Node(op)) if name in row}:
            choices[op] = supported
    costs = _CostModel(ops, choices, times.transfers)
    names = dict.fromkeys(name for row in choices.values() for name in row)
    local_optima = [
        costs.run_local_search(
            {op: name if name in row else _find_fastest(row) for op, row in choices.items()}
        )
        for name in (*names, "")
    ]
    for op, owner in min(local_optima, key=costs.estimate_total_time).items():
        for inner in op.walk():
            if BACKEND_ATTRIBUTE in inner.attributes:
                inner.attributes[BACKEND_ATTRIBUTE] = StringAttr(owner)


def _find_fastest(row: Mapping[str, float]) -> str:
    return min(row, key=row.__getitem__)


class _CostModel:
    """The cost model. A tensor costs one transfer for each other backend that consumes it."""

    def __init__(
        self,
        ops: Sequence[Operation],
        choices: Mapping[Operation, dict[str, float]],
        transfers: TimeTable,
    ) -> None:
        self._choices, self._transfer_times = choices, transfers
        self._consumers: dict[SSAValue, list[Operation]] = {}
        for op in ops:
            for tensor in (
                op.operands if get_assigned_backend(op) == BUILTIN else get_used_values(op)
            ):
                self._consumers.setdefault(tensor, []).append(op)

    def _estimate_transfer_time(self, tensors: Iterable[SSAValue], assignment: Assignment) -> float:
        seconds = 0.0
        for tensor in tensors:
            source, *consumers = (
                assignment.get(op) or get_assigned_backend(op)
                for op in (tensor.owner, *self._consumers.get(tensor, ()))
            )
            row = self._transfer_times.get(format_tensor_name(tensor), {})
            seconds += sum(
                row.get(format_transfer_key(source, to), 0)
                for to in sorted({*consumers} - {source})
            )
        return seconds

    def estimate_total_time(self, assignment: Assignment) -> float:
        compute_time = sum(row[assignment[op]] for op, row in self._choices.items())
        return compute_time + self._estimate_transfer_time(self._consumers, assignment)

    def run_local_search(self, assignment: Assignment) -> Assignment:
        changed = True
        while changed:
            changed = False
            for op, row in self._choices.items():
                tensors, current, costs = (
                    dict.fromkeys([*get_used_values(op), *op.results]),
                    assignment[op],
                    {},
                )
                for assignment[op] in row:
                    costs[assignment[op]] = row[assignment[op]] + self._estimate_transfer_time(
                        tensors, assignment
                    )
                is_better = costs[_find_fastest(costs)] < costs[current] * (1 - 1e-9)
                assignment[op] = _find_fastest(costs) if is_better else current
                changed |= is_better
        return assignment
