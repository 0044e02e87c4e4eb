"""Bitonic sorting networks over a block of records that is held in two wide vectors.

A record is one integer, or two of one type that compare lexicographically. Each step of a network
compares the elements whose ranks differ in one bit. Rather than restore the layout after each step,
it permutes that bit to the one that selects the vector, and tracks the permutation.
"""

from xdsl.ir import SSAValue

from treadle.dialects.loop import LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import get_lane_count

type Records = Values
"""One scalar, or one vector, for each field."""


def precedes(b: LoopBuilder, left: Records, right: Records) -> SSAValue:
    if len(left) == 1:
        return b.apply("lt", *left, *right)
    # Joining wide masks with `and` and `or` would make LLVM pack and unpack them.
    tied = b.apply("eq", left[0], right[0])
    return b.apply("lt", *[b.apply("select", tied, x[1], x[0]) for x in (left, right)])


def sort_block(b: LoopBuilder, first: Records, second: Records) -> tuple[Records, Records]:
    """Sort the records of `first` and `second`, and return the lower and the upper half."""
    network = _Network(b, first, second)
    # Any layout of unsorted records is valid; here the most compared bits select whole registers.
    network.layout.reverse()
    for bit in range(network.bits):
        network.merge(bit)
    return network.get_sorted()


def merge_blocks(b: LoopBuilder, first: Records, second: Records) -> tuple[Records, Records]:
    """Like `sort_block`, where `first` and `second` are each already sorted."""
    network = _Network(b, first, second)
    network.merge(network.bits - 1)
    return network.get_sorted()


class _Network:
    def __init__(self, b: LoopBuilder, first: Records, second: Records) -> None:
        self.b = b
        self.halves = first, second
        self.half = get_lane_count(first[0]) or 1
        self.bits = self.half.bit_length()
        self.layout = list(range(self.bits))
        """For each bit of the lane index across both vectors, the rank bit that it holds."""

    def merge(self, top: int) -> None:
        """Merge adjacent sorted runs of `2**top` records. Reversing one makes them bitonic."""
        self._compare_exchange(top, mirror=(1 << top) - 1)
        for bit in reversed(range(top)):
            self._compare_exchange(bit)

    def get_sorted(self) -> tuple[Records, Records]:
        return self._apply_layout(list(range(self.bits)))

    def _compare_exchange(self, bit: int, mirror: int = 0) -> None:
        layout = list(self.layout)
        layout[layout.index(bit)], layout[-1] = layout[-1], bit
        left, right = self._apply_layout(layout, mirror)
        b, pairs = self.b, list(zip(left, right, strict=True))
        if len(pairs) == 1:
            self.halves = [b.apply("min", *pairs[0])], [b.apply("max", *pairs[0])]
        else:
            is_ordered = precedes(b, left, right)
            self.halves = (
                [b.apply("select", is_ordered, x, y) for x, y in pairs],
                [b.apply("select", is_ordered, y, x) for x, y in pairs],
            )
        self.layout = layout

    def _apply_layout(self, layout: list[int], mirror: int = 0) -> tuple[Records, Records]:
        """Return both vectors in `layout`, with the bits `mirror` of the second's ranks flipped."""
        lane_of = {rank: lane for lane, rank in enumerate(_list_ranks(self.layout))}
        ranks = _list_ranks(layout)
        first = [lane_of[rank] for rank in ranks[: self.half]]
        second = [lane_of[rank ^ mirror] for rank in ranks[self.half :]]
        fields = list(zip(*self.halves, strict=True))
        return (
            [self.b.shuffle(*field, first) for field in fields],
            [self.b.shuffle(*field, second) for field in fields],
        )


def _list_ranks(layout: list[int]) -> list[int]:
    """Return the rank that each lane holds in `layout`."""
    ranks = [0]
    for bit in layout:
        ranks += [rank | 1 << bit for rank in ranks]
    return ranks
