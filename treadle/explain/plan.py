"""The entry function after memory planning: its steps in order, and the arena's buffers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects import graph
from treadle.dialects.index import Index
from treadle.dialects.loop import LaunchOp
from treadle.dialects.program import (
    SizeHints,
    get_input_names,
    get_output_names,
    get_return_op,
    walk_tensor_ops,
)
from treadle.dialects.types import has_shape, spec_of
from treadle.explain.sources import Sources, places_of
from treadle.passes.plan_memory import NOT_IN_ARENA, AllocatingOp, get_arena_offsets
from treadle.passes.storage import Capacities, Storage


@dataclass(frozen=True)
class Step:
    kind: str
    """`input`, `output`, `kernel`, or `control` for what the entry does between kernels."""
    name: str
    depth: int
    """The number of enclosing branches and loops."""
    reads: list[int]
    """The steps whose results it uses."""
    tensors: list[str]
    places: list[str]
    backend: str = "native"


@dataclass(frozen=True)
class Buffer:
    tensor: str
    offset: int
    bytes: int
    writers: list[int]
    """The producing step, then the steps that update it in place."""
    last_step: int


class _SymbolicBuffer(NamedTuple):
    tensor: str
    offset: Index
    bytes: Index
    writers: list[int]
    last_step: int

    def at(self, sizes: SizeHints) -> Buffer:
        offset, size = sizes.estimate(self.offset), max(sizes.estimate(self.bytes), 0)
        return Buffer(self.tensor, offset, size, self.writers, self.last_step)


class Plan:
    def __init__(self, entry: FuncOp, sources: Sources) -> None:
        self.hints = SizeHints(entry)
        self.steps: list[Step] = []
        self.buffers: list[_SymbolicBuffer] = []
        self._step_indices: dict[SSAValue | Operation, int] = {}
        for name, argument in zip(get_input_names(entry), entry.args, strict=True):
            self._step_indices[argument] = len(self.steps)
            self.steps.append(Step("input", name, 0, [], [str(spec_of(argument))], []))
        ops = list(walk_tensor_ops(entry.body.block))
        latest_step = []
        for op in ops:
            if not isinstance(op, graph.ConstantOp | ReturnOp):
                self._add_step(op)
            latest_step.append(len(self.steps) - 1)
        for name, tensor in zip(
            get_output_names(entry), get_return_op(entry).operands, strict=True
        ):
            self.steps.append(
                Step(
                    "output", name, 0, self._find_producer_steps(tensor), [str(spec_of(tensor))], []
                )
            )
        assigned = sources.share_out([x.places for x in self.steps], [x.reads for x in self.steps])
        self.steps = [
            replace(x, places=locations) for x, locations in zip(self.steps, assigned, strict=True)
        ]
        self._find_buffers(entry, latest_step)

    def _find_buffers(self, entry: FuncOp, latest_step: Sequence[int]) -> None:
        """`latest_step` maps each op index of `Storage` to a step index."""
        storage, capacities = Storage(entry), Capacities(entry)
        writers: dict[SSAValue, list[int]] = defaultdict(list)
        for op in (op for op in storage.starts if isinstance(op, AllocatingOp)):
            is_loop = isinstance(op, graph.RepeatOp)  # Its results represent its double buffers.
            for tensor, offset in zip(op.results, get_arena_offsets(op), strict=True):
                steps = writers[storage.get_buffer_root(tensor)]
                steps.append(self._step_indices[op])
                if offset != NOT_IN_ARENA:
                    live_end = (
                        storage.get_end_time(op) if is_loop else storage.get_live_range_end(tensor)
                    )
                    live_range = (
                        [self._step_indices[op]] if is_loop else steps,
                        latest_step[live_end],
                    )
                    size = spec_of(tensor).nbytes
                    self.buffers.append(
                        _SymbolicBuffer(
                            str(spec_of(tensor)), offset, capacities.of(size), *live_range
                        )
                    )

    def _add_step(self, op: Operation) -> None:
        kind, name = "control", op.name.partition(".")[2]
        if isinstance(op, LaunchOp):
            kind, name = "kernel", op.kernel.data
        elif isinstance(op, graph.CallOp):
            name = f"call {op.callee.data}"
        parent_step = self._step_indices.get(op.parent_op() or op)
        depth = 0 if parent_step is None else self.steps[parent_step].depth + 1
        tensors = [str(spec_of(result)) for result in op.results if has_shape(result)]
        self._step_indices[op] = len(self.steps)
        reads = self._find_producer_steps(*op.operands)
        self.steps.append(Step(kind, name, depth, reads, tensors, places_of(op)))

    def _find_producer_steps(self, *tensors: SSAValue) -> list[int]:
        """The producer of a block argument is the loop or branch that owns the block."""
        owners = [x.owner.parent_op() if isinstance(x.owner, Block) else x.owner for x in tensors]
        return sorted(
            {self._step_indices[x] for x in (*tensors, *owners) if x in self._step_indices}
        )
