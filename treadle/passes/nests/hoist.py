"""Loop-invariant code motion, repeated outwards through each nest.

    loop.for i0 < 64 {                            %s = loop.load %scale[0] : f32
      %s = loop.load %scale[0] : f32        =>    %v = loop.vector %s : vector<8xf32>
      %v = loop.vector %s : vector<8xf32>         loop.for i0 < 64 {

Nothing leaves a `loop.if`: its guard may be what makes a read safe, or a slow path rare.
"""

from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.index import Index
from treadle.dialects.index.expr import get_outer_calls
from treadle.dialects.loop import AllocOp, CountedOp, GatherOp, LoadOp, ParallelOp
from treadle.dialects.settings import get_op_indices
from treadle.passes.nests.editing import collect_written_buffers, is_pure, move
from treadle.passes.nests.granularity import BlockPass
from treadle.passes.nests.scope import Scope

_SPILL_ITER_ARG_COUNT = 8
"""With this many carried values, a hoisted load would be spilled, or would evict an accumulator."""


@dataclass(frozen=True)
class HoistInvariantsPass(BlockPass):
    """Move invariant arithmetic, and invariant loads where that is safe, out of loops."""

    name = "hoist-invariants"

    def rewrite_block(self, block: Block, scope: Scope) -> bool:
        if not isinstance(scope.owner, CountedOp) or scope.outer is None:
            return False
        loop = _Loop(scope.owner, scope.outer)
        varying: set[SSAValue] = set(block.args)
        succeeded = False
        for op in list(block.ops):
            if varying.isdisjoint(op.operands) and loop.can_hoist(op):
                move(op, loop.op)
                succeeded = True
            else:
                varying.update(op.results)
        return succeeded


@dataclass
class _Loop:
    op: CountedOp
    outside: Scope

    @cached_property
    def always_runs(self) -> bool:
        return self.outside.proves_non_negative(self.op.extent.data - 1, self.op)

    @cached_property
    def written(self) -> set[SSAValue]:
        return collect_written_buffers(self.op)

    def can_hoist(self, op: Operation) -> bool:
        """Whether an op whose operands come from outside the loop may run once, before it."""
        if op.regions or not op.results:
            return False
        indices = get_op_indices(op)
        if any(not isinstance(x, int) and self.op.variable.data in x.variables for x in indices):
            return False
        if type(op) in (LoadOp, GatherOp):
            return self._can_hoist_load(op.operands[0])
        return is_pure(op) and (not any(map(_may_divide_by_zero, indices)) or self.always_runs)

    def _can_hoist_load(self, buffer: SSAValue) -> bool:
        if isinstance(self.op, ParallelOp) and isinstance(buffer.owner, AllocOp):
            return False
        return (
            len(self.op.initial) < _SPILL_ITER_ARG_COUNT
            and self.always_runs
            and buffer not in self.written
        )


def _may_divide_by_zero(index: Index) -> bool:
    """A symbolic divisor is only known to be positive where the expression is really evaluated."""
    return any(
        (call.function in ("floordiv", "mod") and not isinstance(call.args[1], int))
        or any(map(_may_divide_by_zero, call.args))
        for call in get_outer_calls(index)
    )
