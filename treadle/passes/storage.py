"""Buffer aliasing and liveness analysis for tensors.

An in-place op *consumes* an operand, and its result reuses that operand's buffer. The first tensor
of such a chain is its *root*, and identifies the buffer.
"""

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects import graph
from treadle.dialects.index import Index, Ranges, maximum
from treadle.dialects.index.ranges import Bounds
from treadle.dialects.loop import LaunchOp
from treadle.dialects.loop.analysis import get_tensor_consumers
from treadle.dialects.program import get_overwritten_inputs, walk_tensor_ops

UNLIMITED = 2**62
"""The upper bound used for a size that has no limit."""


def get_tied_operands(op: Operation) -> dict[int, int]:
    """Map the index of each in-place result of `op` to the index of the operand it reuses."""
    match op:
        case LaunchOp() | graph.IfOp() if op.reuses:
            return {
                result: operand_index
                for result, operand_index in enumerate(op.reuses.data)
                if operand_index >= 0
            }
        case graph.RepeatOp():
            return {result: result + op.CONDITIONS for result in range(len(op.results))}
        case graph.UpdateSliceOp() | graph.ScatterOp():
            return {0: 0}
    return {}


def get_escaping_tensors(body: Block) -> Sequence[SSAValue]:
    """Return the tensors that escape `body`, whose buffers must be allocated outside it."""
    assert body.last_op is not None
    parent = body.parent_op()
    return parent.following if isinstance(parent, graph.RepeatOp) else body.last_op.operands


def get_alias_constraints(body: Block) -> dict[int, SSAValue]:
    """Map the index of each tied result of `body` to the argument whose buffer it must occupy."""
    match parent := body.parent_op():
        case FuncOp():
            return {
                output: body.args[operand_index]
                for output, operand_index in get_overwritten_inputs(parent).items()
            }
        case graph.IfOp():
            return {
                result: body.args[operand_index - 1]
                for result, operand_index in get_tied_operands(parent).items()
            }
    return {}


class Storage:
    """Numbers ops in program order. A loop spans the numbers of its body."""

    def __init__(self, entry: FuncOp) -> None:
        self.starts = {op: time for time, op in enumerate(walk_tensor_ops(entry.body.block))}
        overwritten = get_overwritten_inputs(entry).values()
        self._read_only = {arg for arg in entry.args if arg.index not in overwritten}
        self._roots: dict[SSAValue, SSAValue] = {}
        self._last: dict[SSAValue, SSAValue] = {}
        for op in self.starts:
            for result, operand in get_tied_operands(op).items():
                root = self._roots[op.results[result]] = self.get_buffer_root(op.operands[operand])
                self._last[root] = op.results[result]

    def get_buffer_root(self, tensor: SSAValue) -> SSAValue:
        return self._roots.get(tensor, tensor)

    def get_end_time(self, op: Operation) -> int:
        last = op.regions[-1].block.last_op if op.regions else None
        return self.starts.get(last or op, self.starts[op])

    def get_live_range_end(self, root: SSAValue) -> int:
        """Return the end of the live range of the buffer of `root`."""
        tensor = self._last.get(root, root)
        producers = [tensor.owner] if isinstance(tensor.owner, Operation) else []
        return max(map(self.get_end_time, [*producers, *get_tensor_consumers(tensor)]), default=-1)

    def find_swapped_buffers(self, loop: graph.RepeatOp) -> dict[int, int]:
        """Map each iter_arg that is not updated in place to the one whose buffer it can reuse."""
        roots = [self.get_buffer_root(tensor) for tensor in loop.following]
        free = [arg for arg in loop.block.args if arg not in roots]
        swaps = {}
        for position, root in enumerate(roots):
            if root not in loop.block.args:
                free.remove(freed := next(arg for arg in free if arg.type == root.type))
                swaps[position] = freed.index
        return swaps

    def is_writable_in(self, tensor: SSAValue, body: Block | None) -> bool:
        """Return whether the ops of `body` may modify the buffer of `tensor`."""
        if isinstance(owner := tensor.owner, Block):
            return owner is body and tensor not in self._read_only
        return owner.parent is body and not isinstance(owner, graph.ConstantOp)

    def may_consume(self, op: Operation, tensor: SSAValue) -> bool:
        """Return whether `op` uses `tensor` once, as an operand, and no later op uses it."""
        return (
            self.is_writable_in(tensor, op.parent)
            and self.count_uses_from(self.starts[op], tensor) == 1
        )

    def count_uses_from(self, time: int, tensor: SSAValue) -> int:
        return sum(self._get_op_number(use.operation) >= time for use in tensor.uses)

    def _get_op_number(self, op: Operation) -> int:
        while op not in self.starts:
            parent = op.parent_op()
            assert parent is not None
            op = parent
        return self.starts[op]


class Capacities:
    """Upper bounds in terms of the inputs' sizes only, without sizes computed at run time."""

    def __init__(self, entry: FuncOp) -> None:
        self.bounds: dict[str, Bounds] = {}
        for op in walk_tensor_ops(entry.body.block):
            for name, limit in (
                op.get_bound_sizes().items() if isinstance(op, graph.ControlOp) else ()
            ):
                upper_bound = UNLIMITED if limit is None else self.of(limit)
                self.bounds[name] = 0, maximum(upper_bound, self.bounds.get(name, (0, 0))[1])

    def of(self, size: Index) -> Index:
        if isinstance(size, int) or size.variables.isdisjoint(self.bounds):
            return size
        return Ranges(self.bounds).compute_upper_bound(size)
