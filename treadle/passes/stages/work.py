"""The cost model's view of a stage: each op's cost, dependences and enclosing loops."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.graph import get_constant_array
from treadle.dialects.index import (
    Index,
    Ranges,
    ceil_div,
    evaluate,
    product,
    split_linear,
    substitute,
    var,
    variables,
)
from treadle.dialects.loop import LANE, LoopOp, ReduceOp, StageOp
from treadle.dialects.loop.analysis import (
    MAX_SHUFFLE_STRIDE,
    Read,
    collect_reductions,
    collect_stage_reads,
    estimate_op_cost,
    get_widest_itemsize,
    split_lane_offsets,
)
from treadle.dialects.program import SizeHints
from treadle.dialects.types import flatten, get_dtype, spec_of, unflatten
from treadle.passes.stages.inline import TINY_EXTENT
from treadle.runtime.target import Target

_PERMUTE_GATHER_COST = 8
_MAX_SAMPLES = 2048
_EXPECTED_ROWS = 24
_PACKED_GROWTH = 4
_MIN_PACKING_REUSE = 4


@dataclass(frozen=True)
class OpCost:
    op: Operation
    axes: frozenset[str]
    """The axes that its value depends on."""
    loops: tuple[ReduceOp, ...]
    """The reductions that it stays in once invariants are hoisted, outermost first."""
    read: Read | None = None
    blocks: Mapping[str, int] = field(default_factory=dict)
    """For a load in a loop, the axes that it reads in groups, such as a grouped convolution's."""

    def is_shared_by(self, axes: Iterable[str]) -> bool:
        """Return whether adjacent iterations along `axes` can share one evaluation of the op."""
        return all(name not in self.axes or name in self.blocks for name in axes)


class StageModel:
    def __init__(self, stage: StageOp, hints: SizeHints, target: Target) -> None:
        self.stage, self.hints, self.target = stage, hints, target
        self.width = target.lanes(get_widest_itemsize(stage))
        self.exact_extents: dict[str, Index] = {}
        self.ranges = Ranges()
        for domain in (stage, *collect_reductions(stage)):
            self.exact_extents |= {
                name: self.ranges.compute_upper_bound(n) for name, n in domain.axes.data
            }
            self.ranges = self.ranges.with_axes(domain.axes.data)
        self.extents = {name: max(hints.estimate(n), 1) for name, n in self.exact_extents.items()}
        limits = [
            extent for reduction in collect_reductions(stage) for extent in reduction.indices()
        ]
        ordered = (x.names for x in collect_reductions(stage) if x.is_order_sensitive)
        self.sequential_axes = variables(*limits).union(*ordered)
        """Axes that must run sequentially: an extent depends on them, or their order matters."""
        self._reads = {read.load: read for read in collect_stage_reads(stage)}
        self._access_costs: dict[tuple[Index, tuple[str, ...]], float] = {}
        self.axes_of: dict[SSAValue, frozenset[str]] = {}
        self.work = list(self._collect_op_costs(stage.block, ()))
        self._raise_row_estimates()
        self.store_address = flatten([*map(var, stage.names)], spec_of(stage.result).shape)

    def _raise_row_estimates(self) -> None:
        """Raise row hints: sharing weights costs little for one row, and gains much for many."""
        for work in self.work:
            if work.loops and self.is_constant(work) and self.reuse(work) < _EXPECTED_ROWS:
                rows = [name for name in self.stage.names if name not in work.axes]
                for name in [x for x in rows if not isinstance(self.exact_extents[x], int)][-1:]:
                    self.extents[name] = max(self.extents[name], _EXPECTED_ROWS)

    def _collect_op_costs(self, block: Block, loops: tuple[ReduceOp, ...]) -> Iterator[OpCost]:
        for op in block.ops:
            is_loop = isinstance(op, ReduceOp)
            inside = (*loops, op) if isinstance(op, ReduceOp) else loops
            inner = [
                work for body in op.regions for work in self._collect_op_costs(body.block, inside)
            ]
            yield from inner
            axes = frozenset[str]().union(
                op.get_free_variables() if isinstance(op, LoopOp) else (),
                *[self.axes_of.get(operand, ()) for operand in op.operands],
                *[work.axes for work in inner],
            )
            if not op.results:  # A yield, which in a reduction represents the accumulation.
                yield OpCost(op, axes.union(*[x.names for x in loops[-1:]]), loops)
                continue
            self.axes_of[op.results[0]] = axes = axes.difference(
                inside[-1].names if is_loop else ()
            )
            depth = max((n + 1 for n, x in enumerate(loops) if axes & {*x.names}), default=0)
            read = self._reads.get(op)
            yield OpCost(op, axes, loops[:depth], read, read.blocks if read and depth else {})

    def cost(self, work: OpCost) -> int:
        """Return the instruction count of `work`, excluding memory access penalties."""
        return (
            estimate_op_cost(work.op)
            if work.op.results
            else isinstance(work.op.parent_op(), ReduceOp)
        )

    def count(self, axes: Iterable[str]) -> int:
        return math.prod(self.extents[name] for name in axes)

    def trips(self, work: OpCost) -> int:
        """Return the executions of `work` per element of the stage."""
        return self.count(name for loop in work.loops for name in loop.names)

    def cycles(self) -> float:
        """Return the cycles per element, as scheduled, with all data in L1."""
        domains = (self.stage, *collect_reductions(self.stage))
        unroll = {name: n for domain in domains for name, n in domain.unroll_factors.items()}
        vector = {name for domain in domains for name in domain.vector_axes}
        arithmetic, loads = 0.0, 1.0
        for work in self.work:
            shared = math.prod(n for name, n in unroll.items() if work.is_shared_by([name]))
            if self.stage.lanes and vector.isdisjoint(work.axes):
                shared *= max(self.stage.lanes.data // self.width, 1)
            runs = self.cost(work) * self.trips(work) / shared
            loads, arithmetic = (
                (loads + runs, arithmetic) if work.read else (loads, arithmetic + runs)
            )
        across_lanes = 10 * sum(bool(domain.lanes) for domain in domains[1:])
        return (max(arithmetic, loads) + 1) / 2 / (self.width if vector else 1) + across_lanes

    def offsets(self, address: Index, axes: tuple[str, ...], lanes: int) -> list[int] | None:
        """Return the memory offsets of a vector's lanes along `axes`, if they are constant."""
        extents = [self.exact_extents[name] for name in axes]
        position = var("t0") * lanes + var(LANE)
        moved = substitute(address, dict(zip(axes, unflatten(position, extents), strict=True)))
        vectors = ceil_div(product(extents), lanes)
        ranges = self.ranges.with_axes([("t0", vectors), (LANE, lanes)])
        pattern = split_lane_offsets(ranges.simplify(moved), lanes)
        return pattern and [offset - pattern[1][0] for offset in pattern[1]]

    def choose_lane_count(self, axes: tuple[str, ...]) -> int:
        """Return the shortest efficient lane count: one aligned with a short row or repetition."""
        inner = self.count(axes[1:]) if axes[1:] else self._get_repeat_period(*axes)
        return math.lcm(self.width, inner) if inner <= MAX_SHUFFLE_STRIDE else self.width

    def _get_repeat_period(self, axis: str) -> int:
        """Return the iterations along `axis` that load the same element: 3 in `x[i floordiv 3]`."""
        blocks = (x.read.blocks.get(axis, 1) for x in self.work if x.read and not x.loops)
        return math.lcm(*blocks)

    def find_small_stride_axis(self, address: Index, axes: tuple[str, ...]) -> str | None:
        """Return another axis with a small stride, whose unrolling allows a transpose."""
        slopes = {
            name: split_linear(address, name) for name in variables(address) & {*self.extents}
        }
        near = [
            (abs(slope[0]), name)
            for name, slope in slopes.items()
            if slope and isinstance(slope[0], int) and abs(slope[0]) <= 2 * MAX_SHUFFLE_STRIDE
            if name not in axes and self.extents[name] > 1
        ]
        return max(near)[1] if near and min(near)[0] == 1 else None

    def estimate_access_cost(self, address: Index, axes: tuple[str, ...]) -> float:
        """Return the instructions needed to load or store one register of lanes along `axes`."""
        if isinstance(address, int) or address.variables.isdisjoint(axes):
            return 1
        key = address - address.constant, axes  # A stencil's loads differ only by constants.
        if key not in self._access_costs:
            self._access_costs[key] = self._find_access_cost(*key)
        return self._access_costs[key]

    def _find_access_cost(self, address: Index, axes: tuple[str, ...]) -> float:
        # Across longer rows a vector may start anywhere, so try a length that does not fit them.
        row = self.count(axes[1:])
        is_aligned = row <= MAX_SHUFFLE_STRIDE or self.width % (2 * row) == 0
        lanes = self.choose_lane_count(axes) if is_aligned else row + 1
        if offsets := self.offsets(address, axes, lanes):
            span = max(offsets) - min(offsets) + 1
            if offsets == list(range(lanes)) or span == 1:
                return 1
            if span <= lanes * MAX_SHUFFLE_STRIDE:
                return 1 + 1.5 * span / lanes
        is_regular = offsets or len(axes) == 1
        if is_regular and self.find_small_stride_axis(address, axes):
            return 6
        permute_fraction = (
            self._estimate_permute_fraction(address, axes[0])
            if len(axes) == 1 and not offsets
            else 0
        )
        return permute_fraction * _PERMUTE_GATHER_COST + (1 - permute_fraction) * 3 * self.width

    def _estimate_permute_fraction(self, address: Index, axis: str) -> float:
        """Return the fraction of vectors along `axis` whose addresses lie within one register."""
        if self.extents[axis] < 2 * self.width:
            return 0
        point = {name: self.hints[name] for name in variables(address)}
        point |= {name: extent // 2 for name, extent in self.extents.items()}
        steps = np.arange(min(self.extents[axis], _MAX_SAMPLES) // self.width * self.width)
        addresses = np.broadcast_to(evaluate(address, {**point, axis: steps}), steps.shape)
        gaps = np.diff(addresses.reshape(-1, self.width))
        return float(np.mean((gaps >= 0).all(axis=1) & (gaps.sum(axis=1) < self.width)))

    def stride(self, work: OpCost, axis: str) -> int:
        """Return the stride in bytes of a load along `axis`, or 0 if it is not constant."""
        assert work.read is not None
        slope = (split_linear(work.read.address, axis) or (0,))[0]
        return abs(self.hints.estimate(slope)) * get_dtype(work.read.source).itemsize

    def reuse(self, work: OpCost) -> int:
        """Return how many times the stage reads each element through the load `work`."""
        assert work.read is not None
        ignored = (name for name, _ in work.read.axes if name not in work.axes)
        return self.count(name for name in ignored if self.extents[name] > TINY_EXTENT)

    def is_constant(self, work: OpCost) -> bool:
        return work.read is not None and get_constant_array(work.read.source) is not None

    def can_pack(self, work: OpCost) -> bool:
        """Return whether a copy of the data that `work` reads, in loop order, would be small."""
        if not work.read or work.read.guarded or work.read.load.loaded_indices:
            return False
        axes = [name for name, _ in work.read.axes if name in work.axes]
        source = self.hints.estimate(spec_of(work.read.source).size)
        is_reused = self.is_constant(work) or self.reuse(work) >= _MIN_PACKING_REUSE
        return is_reused and self.count(axes) <= source * _PACKED_GROWTH

    def estimate_read_cost(self, work: OpCost, axes: tuple[str, ...]) -> float:
        assert work.read is not None
        loaded = work.read.load.loaded_indices.values()
        if any(self.axes_of[index].intersection(axes) for index in loaded):
            return 2 * self.width
        direct = self.estimate_access_cost(work.read.address, axes)
        if not self.can_pack(work) or not work.axes.issuperset(axes):
            return direct
        if self.is_constant(work):
            return 1
        # Even contiguous vectors are packed into panels for a reduction, at a small cost.
        packing_overhead = 0.1 if work.loops else 0
        return min(direct, 1 + (2 * direct + 2) / self.reuse(work)) + packing_overhead
