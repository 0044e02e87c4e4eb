"""Simplifies each index with the ranges that the loops and guards around it give.

loop.for i0 < 4 {                                   loop.for i0 < 4 {
  loop.for i1 < 8 {                          =>       loop.for i1 < 8 {
    loop.load %x[(i0 * 8 + i1) floordiv 8]              loop.load %x[i0]
"""

from dataclasses import dataclass

from xdsl.ir import Operation

from treadle.dialects.index import Index, var
from treadle.dialects.index.expr import get_outer_calls
from treadle.passes.nests.granularity import ExpressionPass
from treadle.passes.nests.scope import Scope


@dataclass(frozen=True)
class SimplifyIndicesPass(ExpressionPass):
    """Simplify index expressions with the ranges of the loops and guards around them."""

    name = "simplify-indices"

    def rewrite_expression(self, index: Index, op: Operation, scope: Scope) -> Index:
        # A plain polynomial is in normal form already, and nearly every index is one.
        if not (calls := get_outer_calls(index)):
            return index
        # Many indices share one call, and `Ranges` caches its simplification.
        ranges, alone = scope.ranges_at(op, index), var(calls[0])
        return (
            index if len(calls) == 1 and ranges.simplify(alone) == alone else ranges.simplify(index)
        )
