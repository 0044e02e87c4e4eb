"""Assigns every intermediate tensor an offset in one arena."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import CallOp, IfOp, RepeatOp
from treadle.dialects.index import Index, Ranges, ceil_div, maximum, product
from treadle.dialects.index.expr import get_terms
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import LaunchOp
from treadle.dialects.program import collect_function_blocks, get_entry_function, walk_tensor_ops
from treadle.dialects.types import format_shape, spec_of
from treadle.errors import InvalidProgramError
from treadle.passes.storage import UNLIMITED, Capacities, Storage, get_escaping_tensors

ALIGNMENT = 64
NOT_IN_ARENA = -1
"""The offset of a result that reuses an operand's buffer, or that is yielded or returned."""
AllocatingOp = LaunchOp | IfOp | RepeatOp | CallOp

_PAGE_BYTES = 4096
_STAGGER_BYTES = 13 * ALIGNMENT
"""An odd number of cache lines, so that its multiples cover every cache line of a page."""
_LARGE_BUFFER_BYTES = 4 * _PAGE_BYTES
_WARM_BUFFERS = 4


@lru_cache(maxsize=1 << 10)
def align_byte_count(size: Index) -> Index:
    """Round `size` in bytes up to whole cache lines. The result is never negative."""
    lines = ceil_div(size, ALIGNMENT)
    return (lines if Ranges().proves_non_negative(lines) else maximum(lines, 0)) * ALIGNMENT


def _compute_buffer_bytes(tensor: SSAValue, capacities: Capacities) -> Index:
    dtype, shape = spec_of(tensor)
    max_shape = [capacities.of(dim) for dim in shape]
    if any(Ranges().interval(dim)[0] >= UNLIMITED // 2 for dim in max_shape):
        assert isinstance(tensor.owner, Operation)
        message = f"the shape {format_shape(shape)} needs a size with a `limit`, to plan memory by"
        raise InvalidProgramError(message, get_op_location(tensor.owner))
    return align_byte_count(product(max_shape) * dtype.itemsize)


def get_arena_offsets(op: AllocatingOp) -> Sequence[Index]:
    if op.offsets is None or len(op.offsets.data) != len(op.results):
        raise InvalidProgramError("has no offsets; run plan-memory first")
    return op.offsets.data


def _collect_allocating_ops(entry: FuncOp) -> list[AllocatingOp]:
    return [op for op in walk_tensor_ops(entry.body.block) if isinstance(op, AllocatingOp)]


def compute_arena_bytes(entry: FuncOp) -> Index:
    capacities = Capacities(entry)
    ends = {
        offset + _compute_buffer_bytes(result, capacities)
        for op in _collect_allocating_ops(entry)
        for result, offset in zip(op.results, get_arena_offsets(op), strict=True)
        if offset != NOT_IN_ARENA
    }
    return maximum(0, *ends)


@dataclass(eq=False)
class _Buffer:
    """`size` is in the pool's unit. The live range is `live_start` to `live_end`, inclusive."""

    tensor: SSAValue
    size: int
    live_start: int
    live_end: int
    interferences: list[_Buffer] = field(default_factory=list)
    """The buffers whose live ranges overlap this one's."""


def _group_into_pools(entry: FuncOp) -> dict[Index, list[_Buffer]]:
    """Group buffers by the unit that their sizes are constant multiples of, in order of
    `live_start`.

    Within a pool all offsets are integers, so the plan is valid for every value of the unit.
    """
    storage, capacities = Storage(entry), Capacities(entry)
    escaping = {
        storage.get_buffer_root(x)
        for body in collect_function_blocks(entry)
        for x in get_escaping_tensors(body)
    }
    pools: dict[Index, list[_Buffer]] = defaultdict(list)
    for op in _collect_allocating_ops(entry):
        sizes = {tensor: _compute_buffer_bytes(tensor, capacities) for tensor in op.results}
        if isinstance(op, RepeatOp):  # Its results represent its double buffers.
            live_ends = {
                op.results[n]: storage.get_end_time(op) for n in storage.find_swapped_buffers(op)
            }
        else:
            roots = (x for x in op.results if storage.get_buffer_root(x) is x and x not in escaping)
            live_ends = {root: storage.get_live_range_end(root) for root in roots}
        for tensor, live_end in live_ends.items():
            count = math.gcd(*[coefficient for _, coefficient in get_terms(sizes[tensor])])
            buffer = _Buffer(tensor, count, storage.starts[op], live_end)
            pools[sizes[tensor] // count if count else 1].append(buffer)
    return pools


def _compute_interferences(buffers: Sequence[_Buffer]) -> None:
    live: list[_Buffer] = []
    for buffer in buffers:
        live = [other for other in live if other.live_end >= buffer.live_start]
        for other in live:
            other.interferences.append(buffer)
        buffer.interferences += live
        live.append(buffer)


def _assign_pool_offsets(buffers: Sequence[_Buffer]) -> dict[_Buffer, int]:
    """Assign offsets, largest first: a recently freed one if it fits, else the lowest free one."""
    _compute_interferences(buffers)
    by_live_end = sorted(buffers, key=lambda buffer: buffer.live_end)
    offsets: dict[_Buffer, int] = {}
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size):
        occupied = sorted(
            (offsets[x], offsets[x] + x.size) for x in buffer.interferences if x in offsets
        )
        freed_count = bisect_left(by_live_end, buffer.live_start, key=lambda other: other.live_end)
        recent = reversed(by_live_end[max(freed_count - _WARM_BUFFERS, 0) : freed_count])
        # Those have offsets already only if they are no smaller, so the arena does not grow.
        warm = [offsets[x] for x in recent if x in offsets]
        fitting = (at for at in warm if _find_first_gap(occupied, at, buffer.size) == at)
        offsets[buffer] = next(fitting, _find_first_gap(occupied, 0, buffer.size))
    return offsets


def _find_first_gap(occupied: Sequence[tuple[int, int]], position: int, size: int) -> int:
    for start, end in occupied:
        if start >= position + size:
            break
        position = max(position, end)
    return position


def _plan_offsets(entry: FuncOp) -> dict[SSAValue, Index]:
    """Concatenate the pools, and stagger large buffers within a page.

    A load stalls on any recent store whose address has the same low 12 bits (4K aliasing). Padding
    is non-decreasing in the offset, so it cannot make buffers overlap.
    """
    arena_offsets: dict[SSAValue, Index] = {}
    base: Index = 0
    phase = 0
    for unit, buffers in sorted(_group_into_pools(entry).items(), key=lambda pool: pool[0] != 1):
        offsets = _assign_pool_offsets(buffers)
        large = {
            at for buffer, at in offsets.items() if unit != 1 or buffer.size >= _LARGE_BUFFER_BYTES
        }
        padding, paddings = 0, {}
        for offset in sorted(set(offsets.values())):
            if offset in large:
                phase += _STAGGER_BYTES
                start = base + unit * offset + padding
                padding += (
                    phase - (start if isinstance(start, int) else start.constant)
                ) % _PAGE_BYTES
            paddings[offset] = padding
        for buffer, offset in offsets.items():
            arena_offsets[buffer.tensor] = base + unit * offset + paddings[offset]
        base += unit * max(at + buffer.size for buffer, at in offsets.items()) + padding
    return arena_offsets


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Lets tensors share memory when their lifetimes do not overlap.

    %a = loop.launch @f with %x          %a = loop.launch @f offsets = [0] with %x
    %b = loop.launch @f with %a    ->    %b = loop.launch @f offsets = [256] with %a
    %c = loop.launch @f with %b          %c = loop.launch @f offsets = [0] with %b
    %d = loop.launch @f with %c          %d = loop.launch @f offsets = [-1] with %c
    func.return %d                       func.return %d
    """

    name = "plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry = get_entry_function(op)
        arena_offsets = _plan_offsets(entry)
        for allocating_op in _collect_allocating_ops(entry):
            allocating_op.update_settings(
                offsets=[arena_offsets.get(x, NOT_IN_ARENA) for x in allocating_op.results]
            )
