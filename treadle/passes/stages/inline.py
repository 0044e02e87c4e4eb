"""Decides which stages to materialize, and inlines all others into their consumers."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import get_constant_array
from treadle.dialects.index import Index, Ranges, split_linear, substitute, var, variables
from treadle.dialects.index.expr import get_outer_calls
from treadle.dialects.index.ranges import count_index_calls
from treadle.dialects.loop import CheckOp, LoadOp, LoopBuilder, ReduceOp, StageOp
from treadle.dialects.loop.analysis import (
    AxisList,
    Read,
    collect_reductions,
    collect_stage_reads,
    estimate_op_cost,
    get_tensor_consumers,
    has_guards,
    is_view,
)
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.types import Shape, flatten, spec_of
from treadle.passes.remarks import remark
from treadle.passes.stages.cloning import Cloner, Point, collect_stages, erase_unused_ops
from treadle.runtime.target import Target, find_target

TINY_EXTENT = 4
"""An axis this short is unrolled whole, so values that do not depend on it are computed once."""
STENCIL_ROWS = 4
"""How many rows of a stencil are computed together."""
_STORE_COST = 2
_UNFUSED_STORE_COST = 12
"""Indices are checked by a kernel of their own, so stored ones go through memory twice."""
_MAX_DEPTH = 48
_MAX_INDEX_CALLS = 24
"""Each reshape that does not cancel doubles the divisions in an index."""
_MAX_BODY_OPS = 600
_INDEX_ARITHMETIC_OPS = {"loop.index", "loop.cast", "loop.add", "loop.sub"}


@dataclass(frozen=True)
class InlineStagesPass(ModulePass):
    """Inlines views, values that are used once or are cheap, and reductions into their epilogues.

    ```
    %e = loop.stage [i0: 4] { exp(%x[i0]) }
    %y = loop.stage [i0: 4] { %e[3 - i0] + 1 }
    ```
    becomes
    ```
    %y = loop.stage [i0: 4] { exp(%x[3 - i0]) + 1 }
    ```
    """

    name = "inline-stages"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        for load in (load for stage in collect_stages(function) for load in stage.loads()):
            _gather_through_views(load)
        inlined = _Planner(function, find_target(self.target)).plan()
        for stage in collect_stages(function):
            if stage not in inlined:
                _Inliner(LoopBuilder.before_op(stage), inlined).rebuild(stage)
        erase_unused_ops(function)


def _gather_through_views(load: LoadOp) -> None:
    """An address must stay linear in the indices that are loaded, which rules out some reshapes."""
    while load.loaded_indices and isinstance(view := load.source.owner, StageOp) and is_view(view):
        if not isinstance(inner := view.block.first_op, LoadOp):
            return
        names = dict(zip(view.names, load.index.data, strict=True))
        index = tuple(substitute(i, names) for i in inner.index.data)
        # Only a stage may yet get another layout, in which its flat address would not be linear.
        flat = Ranges().simplify(flatten(index, spec_of(inner.source).shape))
        parts = index if isinstance(inner.source.owner, StageOp) else [flat]
        if not all(split_linear(i, name) for i in parts for name in load.loaded_indices):
            return
        load.operands[0] = inner.source
        load.update_settings(index=index)


@dataclass(frozen=True)
class _UseSite:
    """One use site at which a stage would be evaluated, within the materialized stage `host`."""

    host: StageOp
    index: Shape
    axes: AxisList
    guards: frozenset[str] | None = None
    """The axes that the conditions around it depend on, if there are any conditions."""
    depth: int = field(default=0, compare=False)
    data_dependent: bool = False


class _Planner:
    """Walks from consumers to producers, so it knows all of a stage's sites when it decides."""

    def __init__(self, function: FuncOp, target: Target) -> None:
        self.hints = SizeHints(function)
        # Shifted loads straddle cache lines, so a stencil recomputes as far as its registers allow.
        self.stencil_store_cost = target.registers * 3 / 8
        self.stages = collect_stages(function)
        self.reads = {stage: collect_stage_reads(stage) for stage in self.stages}
        self.sites: dict[SSAValue, dict[_UseSite, _UseSite]] = defaultdict(dict)
        self.body_ops: dict[StageOp, int] = defaultdict(int)
        self.loops_in: dict[tuple[StageOp, AxisList], Shape] = {}
        self.axis_counter = count()
        self.cost: dict[StageOp, float] = {}
        self.index_tensors: set[SSAValue] = set()
        """Integer stages that only add their indices, such as the positions in a mask."""
        for stage in self.stages:
            self.cost[stage] = self._estimate_inlined_cost(stage)
            if self._is_index_arithmetic(stage):
                self.index_tensors.add(stage.result)

    def plan(self) -> set[StageOp]:
        inlined = set()
        for stage in reversed(self.stages):
            sites = list(self.sites[stage.result].values())
            if reason := self._find_reason_to_store(stage, sites):
                remark(stage, f"not inlined: {reason}")
                sites = [_UseSite(stage, tuple(map(var, stage.names)), stage.axes.data)]
            else:
                inlined.add(stage)
            for site in sites:
                self._record_use_sites(stage, site)
        return inlined

    def _is_index_arithmetic(self, stage: StageOp) -> bool:
        steps = [op.name for op in stage.block.ops if op.results and not isinstance(op, LoadOp)]
        sources = [
            x for x in stage.sources() if spec_of(x).size != 1 or get_constant_array(x) is None
        ]
        if spec_of(stage.result).dtype.kind != "i" or not {*steps} <= _INDEX_ARITHMETIC_OPS:
            return False
        # With one source each, a chain of them cannot grow exponentially when it is inlined.
        return sum(spec_of(x).size != 1 for x in sources) <= 1 and self.index_tensors.issuperset(
            sources
        )

    def _estimate_size(self, tensor: SSAValue) -> int:
        return max(self.hints.estimate(spec_of(tensor).size), 1)

    def _estimate_inlined_cost(self, stage: StageOp) -> float:
        """Return the instructions per element, including producers that would be inlined too."""
        cost: float = sum(estimate_op_cost(op) for op in stage.walk() if not isinstance(op, LoadOp))
        for read in self.reads[stage]:
            producer = read.source.owner
            each = self._estimate_load_cost(read.source)
            if isinstance(producer, StageOp) and read.source.has_one_use():
                each = each if collect_reductions(producer) else self.cost[producer]
            cost += each * self._estimate_load_fraction(read.source, stage)
        return cost

    def _estimate_load_fraction(self, source: SSAValue, stage: StageOp) -> float:
        """Return the size ratio of `source` to `stage`, at most 1: broadcast loads are cheap."""
        return min(self._estimate_size(source) / self._estimate_size(stage.result), 1)

    def _estimate_load_cost(self, tensor: SSAValue) -> float:
        if isinstance(view := tensor.owner, StageOp) and is_view(view):
            return sum(self._estimate_load_fraction(read.source, view) for read in self.reads[view])
        return 1

    def _find_reason_to_store(self, stage: StageOp, sites: list[_UseSite]) -> str | None:
        if not all(
            isinstance(consumer, StageOp) for consumer in get_tensor_consumers(stage.result)
        ):
            return "it is a result, or is used outside stages"
        if any(site.data_dependent for site in sites):
            return "it is read at indices that depend on data"
        if any(site.depth > _MAX_DEPTH for site in sites):
            return "the chain of stages above it is too long"
        if any(sum(map(count_index_calls, site.index)) > _MAX_INDEX_CALLS for site in sites):
            return "the indices at which it is read are complicated enough"
        if is_view(stage) and len(sites) == 1 and self._is_flattened_transposition(stage, *sites):
            return "a transposition needs both of its axes, which its consumer has merged"
        if is_view(stage) or stage.result in self.index_tensors or not sites:
            return None
        if any(self.body_ops[site.host] > _MAX_BODY_OPS for site in sites):
            return "its consumer is large enough"
        shares = [
            self._count_evaluations(stage, site) / self._estimate_size(stage.result)
            for site in sites
        ]
        repeats = sum(shares)
        if reductions := collect_reductions(stage):
            if self._adds_index_divisions(stage, sites[0]):
                return "its consumer merges or interleaves the axes that its register tile needs"
            return self._find_reason_to_store_reduction(reductions[0], sites, repeats)
        is_reread = repeats > 1 or any(map(_is_under_window, sites))
        if is_reread and has_guards(stage) and any(map(_is_in_reduction, sites)):
            return "its conditions would be tested at every step of a reduction"
        known = set(sites)
        shared = sum(n for x, n in zip(sites, shares, strict=True) if _has_row_above(x, known))
        repeats -= shared * (1 - 1 / STENCIL_ROWS)
        is_stencil = len({site.index for site in sites}) > 1 and all(map(_is_shifted, sites))
        cost, store_cost = self.cost[stage], self.stencil_store_cost if is_stencil else _STORE_COST
        if any(
            isinstance(x, CheckOp) for site in sites for x in get_tensor_consumers(site.host.result)
        ):
            store_cost = _UNFUSED_STORE_COST
        if (repeats - 1) * cost > store_cost + repeats or repeats > 2 * TINY_EXTENT**2:
            return f"it would be computed {repeats:.3g} times, at {cost:.3g} instructions each"
        return None

    def _is_flattened_transposition(self, view: StageOp, site: _UseSite) -> bool:
        if len(view.names) < 2 or not self.reads[view] or _is_in_reduction(site) or not site.axes:
            return False
        (*_, (last, length)), address = view.axes.data, self.reads[view][0].address
        slopes = {name: (split_linear(address, name) or (0,))[0] for name in view.names}
        near = [self.hints.estimate(n) for name, n in view.axes.data[:-1] if slopes[name] == 1]
        is_long = min(self.hints.estimate(length), max(near, default=0)) >= 2 * TINY_EXTENT
        innermost, extent = site.axes[-1]
        is_merged = extent != length and site.index[-1] == var(innermost) % length
        return is_long and is_merged and slopes[last] not in (0, 1)

    def _adds_index_divisions(self, stage: StageOp, site: _UseSite) -> bool:
        """Whether, at this site, the addresses within a reduction would gain divisions."""
        if not any(map(get_outer_calls, site.index)):
            return False
        names = dict(zip(stage.names, site.index, strict=True))
        ranges = Ranges().with_axes(site.axes)
        addresses = (read.address for read in self.reads[stage] if read.domains[1:])
        return any(
            count_index_calls(ranges.simplify(substitute(x, names))) > count_index_calls(x)
            for x in addresses
        )

    def _find_reason_to_store_reduction(
        self, reduction: ReduceOp, sites: list[_UseSite], repeats: float
    ) -> str | None:
        site = sites[0]
        # An axis that is hinted to be short may turn out to have any length.
        unused = [n for name, n in site.axes if name not in variables(*site.index)]
        if len(sites) > 1 or repeats > 1 or variables(*unused) or site.guards is not None:
            return "a reduction is inlined only where each element is read once, unconditionally"
        extents = tuple(extent for _, extent in reduction.axes.data)
        if self.loops_in.setdefault((site.host, site.axes), extents) != extents:
            return "its consumer already holds a reduction of another shape"
        return None

    def _count_evaluations(self, stage: StageOp, site: _UseSite) -> int:
        ranges, used = (
            Ranges().with_axes(site.axes),
            variables(*site.index) | (site.guards or set()),
        )
        extents = {
            name: self.hints.estimate(ranges.compute_upper_bound(extent))
            for name, extent in site.axes
        }
        distinct = math.prod(extent for name, extent in extents.items() if name in used)
        if site.guards is not None:
            distinct = min(distinct, self._estimate_size(stage.result))
        unused = (extent for name, extent in extents.items() if name not in used)
        return distinct * math.prod(extent for extent in unused if extent > TINY_EXTENT)

    def _record_use_sites(self, stage: StageOp, site: _UseSite) -> None:
        """Record where the producers of `stage` are evaluated if it is evaluated at `site`."""
        self.body_ops[site.host] += len(stage.block.ops)
        names: dict[str, Index] = dict(zip(stage.names, site.index, strict=True))
        for reduction in collect_reductions(stage):
            names |= {name: var(f"r{next(self.axis_counter)}") for name in reduction.names}
        for read in self.reads[stage]:
            if isinstance(read.source.owner, StageOp):
                new, known = _make_use_site(read, site, names), self.sites[read.source]
                known[new] = max(known.get(new, new), new, key=lambda each: each.depth)


def _has_row_above(site: _UseSite, sites: set[_UseSite]) -> bool:
    """Return whether `sites` has `site` shifted by one row, which unrolled rows mostly share."""
    if len(site.host.names) < 2 or collect_reductions(site.host) or has_guards(site.host):
        return False
    row = site.host.names[-2]
    above = tuple(substitute(index, {row: var(row) - 1}) for index in site.index)
    return above != site.index and replace(site, index=above) in sites


def _is_shifted(site: _UseSite) -> bool:
    """Return whether `site.index` equals the host's own indices, up to constant offsets."""
    names = site.host.names
    if len(names) < 2 or len(site.index) != len(names) or site.guards is not None:
        return False
    return all(
        isinstance(i - var(x), int) or i == 0 for i, x in zip(site.index, names, strict=True)
    )


def _is_in_reduction(site: _UseSite) -> bool:
    return len(site.axes) > len(site.host.names)


def _is_under_window(site: _UseSite) -> bool:
    own, reduced = {*site.host.names}, {name for name, _ in site.axes[len(site.host.names) :]}
    return any(names & own and names & reduced for names in map(variables, site.index))


def _make_use_site(read: Read, outer: _UseSite, names: dict[str, Index]) -> _UseSite:
    inner = [axis for reduction in read.domains[1:] for axis in reduction.axes.data]
    axes = (*outer.axes, *[(str(names[n]), substitute(extent, names)) for n, extent in inner])
    ranges = Ranges().with_axes(axes)
    index = tuple(ranges.simplify(substitute(i, names)) for i in read.index)
    guards, loaded = outer.guards, bool(read.load.loaded_indices)
    if read.guarded:
        guards = variables(*[substitute(condition, names) for condition in read.guards]).union(
            guards or ()
        )
    return _UseSite(outer.host, index, axes, guards, outer.depth + 1 + len(inner), loaded)


class _Inliner(Cloner):
    def __init__(self, b: LoopBuilder, inlined: set[StageOp]) -> None:
        super().__init__(b)
        self.inlined = inlined

    def load(self, op: LoadOp, at: Point) -> SSAValue:
        producer, array = op.source.owner, get_constant_array(op.source)
        if array is not None and array.size and (array.size == 1 or not any(array.strides)):
            return self.b.constant(array.flat[0].item(), array.dtype)
        if not isinstance(producer, StageOp) or producer not in self.inlined:
            return super().load(op, at)
        index = tuple(map(at.index, op.index.data))
        return self.b.once((producer, index), lambda: self.element(producer, index, at.ranges))
