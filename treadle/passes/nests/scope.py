"""The constraints that enclosing loops and guards put on an op's variables."""

from collections.abc import Sequence
from functools import cached_property

from xdsl.ir import Operation, Region

from treadle.dialects.index import Index, Ranges, variables
from treadle.dialects.index.expr import as_call
from treadle.dialects.index.ranges import ANY_INTEGER
from treadle.dialects.loop import LANE, CountedOp, HoldsOp, IfOp, LoopOp
from treadle.dialects.types import get_lane_count


class Scope:
    """One region of a nest. Its ranges and facts are computed lazily."""

    def __init__(self, region: Region | None = None, outer: Scope | None = None) -> None:
        self.owner = region.parent if region else None
        self.region = region
        self.outer = outer

    def inside(self, region: Region) -> Scope:
        return Scope(region, self)

    @cached_property
    def _own_facts(self) -> Sequence[Index]:
        if isinstance(self.owner, CountedOp):
            return [self.owner.extent.data - 1]
        if isinstance(self.owner, IfOp) and isinstance(test := self.owner.condition.owner, HoldsOp):
            index = test.index.data
            return _split_conjuncts(index) if self.region is self.owner.then_body else [-index - 1]
        return []

    @cached_property
    def facts(self) -> Sequence[Index]:
        """Expressions that are non-negative wherever the region executes."""
        inherited = self.outer.facts if self.outer else ()
        return [*inherited, *[fact for fact in self._own_facts if not isinstance(fact, int)]]

    @cached_property
    def ranges(self) -> Ranges:
        ranges = self.outer.ranges if self.outer else Ranges()
        if isinstance(self.owner, CountedOp):
            return ranges.with_axes(self.owner.get_bound_axes())
        for fact in self._own_facts:
            ranges = ranges.with_constraint(fact)
        return ranges

    def ranges_at(self, op: Operation, index: Index) -> Ranges:
        """The ranges, with the lane or the loaded indices of `op` if `index` uses them."""
        own = variables(index).intersection(
            op.get_local_variables() if isinstance(op, LoopOp) else ()
        )
        if LANE in own:
            return self.ranges.with_axes([(LANE, get_lane_count(op.results[0]) or 1)])
        return self.ranges.within(dict.fromkeys(sorted(own), ANY_INTEGER)) if own else self.ranges

    def proves_non_negative(self, index: Index, op: Operation) -> bool:
        """Return whether `index`, as evaluated by `op`, is provably non-negative."""
        if isinstance(index, int):
            return index >= 0
        ranges = self.ranges_at(op, index)
        related = [fact for fact in self.facts if variables(fact) <= index.variables]
        return all(
            ranges.proves_non_negative(part)
            or any(ranges.interval(part - fact)[0] >= 0 for fact in related)
            for part in _split_conjuncts(index)
        )


def _split_conjuncts(index: Index) -> Sequence[Index]:
    joined = as_call(index, "min")
    return joined.args if joined else [index]
