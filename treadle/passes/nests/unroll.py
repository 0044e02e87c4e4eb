"""Replaces a short `loop.for` by copies of its body.

    loop.for i0 < 2 {                     loop.store %a, %y[0]
      loop.store %a, %y[i0 * 8]     =>    loop.store %a, %y[8]
      loop.yield
    }

With `factor`, a longer innermost loop is unrolled by that factor, followed by a remainder loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from treadle.dialects.index import Index, maximum, var
from treadle.dialects.loop import ForOp, LoopBuilder, get_yielded_values
from treadle.dialects.program import collect_nested_ops
from treadle.errors import OptionError
from treadle.passes.nests.editing import bind_variables, replace
from treadle.passes.nests.granularity import StatementPass
from treadle.passes.nests.scope import Scope


@dataclass(frozen=True)
class UnrollLoopsPass(StatementPass):
    """Unroll innermost loops: fully if they are tiny, and otherwise by `factor`."""

    name = "unroll-loops"

    max_trips: int = 4
    """The maximum trip count of a loop that is unrolled fully."""
    max_ops: int = 32
    """The maximum total op count of the copies of one body."""
    factor: int = 1

    def __post_init__(self) -> None:
        if self.factor < 1:
            raise OptionError(f"{self.name}: factor must be at least 1, not {self.factor}")

    def rewrite_statement(self, op: Operation, scope: Scope) -> bool:
        if type(op) is not ForOp:
            return False
        extent = op.extent.data
        trip_count = extent if isinstance(extent, int) and extent <= self.max_trips else None
        copies = self.factor if trip_count is None else trip_count
        if copies < 2:
            return False
        inside = collect_nested_ops(op)[1:]
        if (len(inside) - 1) * copies > self.max_ops or ForOp in map(type, inside):
            return False
        b = LoopBuilder.before_op(op)
        replace(
            op,
            _clone_iterations(b, op, 0, copies, op.initial)
            if trip_count
            else self._unroll_by_factor(b, op),
        )
        return True

    def _unroll_by_factor(self, b: LoopBuilder, op: ForOp) -> Sequence[SSAValue]:
        name, extent, factor = op.variable.data, maximum(op.extent.data, 0), self.factor
        first, done = var(name) * factor, extent // factor * factor
        carried = b.loop(
            name, extent // factor, lambda x: _clone_iterations(b, op, first, factor, x), op.initial
        )
        if extent == done:
            return carried
        return b.loop(
            name, extent - done, lambda x: _clone_iterations(b, op, done + var(name), 1, x), carried
        )


def _clone_iterations(
    b: LoopBuilder, loop: ForOp, first: Index, count: int, carried: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """Copy `count` iterations of the body, from `first` on."""
    body = loop.block
    for step in range(count):
        copies: dict[SSAValue, SSAValue] = dict(zip(body.args, carried, strict=True))
        for op in list(body.ops)[:-1]:
            copy = op.clone(copies)
            bind_variables(copy, {loop.variable.data: first + step})
            b.insert(copy)
            copy.location = op.location
        carried = [copies.get(value, value) for value in get_yielded_values(body)]
    return carried
