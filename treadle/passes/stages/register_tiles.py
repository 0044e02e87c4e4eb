"""Chooses a stage's register tile: how long its vectors are, and which axes are unrolled."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from treadle.dialects.index import Index, product, split_linear, substitute, var, variables
from treadle.dialects.index.expr import get_outer_calls
from treadle.dialects.loop import HoldsOp, ReduceOp
from treadle.dialects.loop.analysis import MAX_SHUFFLE_STRIDE, has_guards
from treadle.passes.stages.accumulators import (
    MAX_BODY_INSTRUCTIONS,
    choose_accumulators,
    compute_group_size,
    find_window_axis,
    has_multiply_accumulate,
)
from treadle.passes.stages.inline import STENCIL_ROWS, TINY_EXTENT
from treadle.passes.stages.vector_axes import AxisGroup, choose_vector_axes
from treadle.passes.stages.work import OpCost, StageModel

_SECOND_AXIS_UNROLL = 4
_MAX_WINDOW_SIZE = 7
_MAX_LANES = 128
_MAX_MASKED_LANES = 32
_MAX_BRANCHES = 8
_SHORT_LOOP = 16
_LINE_LANES = 16
_INDEPENDENT_VECTORS = 4
"""Hides the latency of a long elementwise body, which outweighs its spills even on AVX2."""


@dataclass
class RegisterTiling:
    vectors: dict[AxisGroup, int] = field(default_factory=dict)
    """The vectorized axes, of the stage or else of its reductions, with their lanes."""
    unroll: dict[str, int] = field(default_factory=dict)
    collapse: AxisGroup | None = None
    order: tuple[str, ...] | None = None


def choose_register_tile(model: StageModel) -> RegisterTiling:
    tiling = RegisterTiling()
    for domain, axes in choose_vector_axes(model).items():
        work = [x for x in model.work if domain is model.stage or domain in x.loops]
        _choose_tile_shape(model, axes, work, tiling)
    return tiling


def _choose_tile_shape(
    model: StageModel, axes: AxisGroup, work: list[OpCost], tiling: RegisterTiling
) -> None:
    load_by_loop: Counter[tuple[ReduceOp, ...]] = Counter()
    for each in work:
        load_by_loop[each.loops] += model.cost(each) * model.trips(each)
    costliest_loops = max(load_by_loop, key=lambda loops: (bool(loops), load_by_loop[loops]))
    inner_ops = [each for each in work if each.loops == costliest_loops]
    is_first, unit = not tiling.vectors, model.choose_lane_count(axes)
    if is_first:
        is_long = bool(costliest_loops) and model.trips(inner_ops[0]) > _SHORT_LOOP
        tiling.unroll = _choose_required_unrolling(
            model, axes, inner_ops if is_long else work, stores=not is_long
        )
    if costliest_loops:
        tiling.unroll |= _unroll_short_loops(model, axes, inner_ops)
        if is_first and axes[0] not in model.stage.names and not tiling.unroll:
            tiling.unroll |= _unroll_second_axis(model, axes, inner_ops)
        rows = _find_load_sharing_axes(model, axes, inner_ops, tiling.unroll) if is_first else []
        tiling.unroll |= _unroll_sliding_window(model, axes, inner_ops, rows)
        vectors, row, factor = choose_accumulators(model, axes, inner_ops, tiling.unroll, rows)
        if row:
            tiling.unroll[row[0]], tiling.collapse = factor, row if len(row) > 1 else None
            if {row[0], axes[0]} <= {*model.stage.names} and model.trips(
                inner_ops[0]
            ) > _SHORT_LOOP:
                tiling.order = _choose_panel_loop_order(model, axes, inner_ops)
    else:
        tiling.unroll = tiling.unroll or _unroll_stencil_rows(model, axes, inner_ops)
        independent = max(_INDEPENDENT_VECTORS // math.prod(tiling.unroll.values()), 1)
        vectors = independent if unit == model.width else 1
    lanes, extent = unit * vectors, product(model.exact_extents[name] for name in axes)
    # A symbolic extent ends in a mask, which is slow to compile and to run when it is very long.
    max_lanes = extent if isinstance(extent, int) else max(_MAX_MASKED_LANES, unit)
    gathers = any(load.loaded_indices for load in model.stage.loads())
    if (gathers or has_guards(model.stage)) and not costliest_loops and unit == model.width:
        # Masks and index vectors of other lengths compile badly.
        max_lanes = 1 << max_lanes.bit_length() - 1
    tiling.vectors[axes] = min(lanes, max_lanes or 1, max(_MAX_LANES, unit))


def _unroll_short_loops(
    model: StageModel, axes: AxisGroup, inner_ops: list[OpCost]
) -> dict[str, int]:
    """Return unroll factors that fully unroll a short reduction, such as a 3x3 window."""
    loop = inner_ops[0].loops[-1]
    is_static = all(isinstance(extent, int) for extent in loop.indices())
    size = model.count(loop.names) * sum(model.cost(work) for work in inner_ops)
    is_short = is_static and axes[0] not in loop.names and size <= MAX_BODY_INSTRUCTIONS // 4
    return {name: model.extents[name] for name in loop.names} if is_short else {}


def _unroll_second_axis(
    model: StageModel, axes: AxisGroup, inner_ops: list[OpCost]
) -> dict[str, int]:
    """Return a second axis to unroll, for a matmul that is vectorized along its reduction."""
    sides = {
        tuple(work.is_shared_by(row) for work in inner_ops if work.read): row[0]
        for row in reversed(_find_load_sharing_axes(model, axes, inner_ops, {}))
        if len(row) == 1 and not compute_group_size(inner_ops, row)
    }
    if len(sides) < 2 or not has_multiply_accumulate(inner_ops):
        return {}
    shorter = min(sides.values(), key=model.extents.__getitem__)
    return {shorter: min(model.extents[shorter], _SECOND_AXIS_UNROLL)}


def _unroll_stencil_rows(model: StageModel, axes: AxisGroup, work: list[OpCost]) -> dict[str, int]:
    """Return the row unroll factor of a stencil, whose unrolled rows share their loads."""
    reads = {(each.read.source, each.read.address) for each in work if each.read}
    for row in model.stage.names[: model.stage.names.index(axes[0])][-1:]:
        moving = [(x, address) for x, address in reads if row in variables(address)]
        below = {(x, substitute(address, {row: var(row) + 1})) for x, address in moving}
        is_tall = model.extents[row] >= 4 * STENCIL_ROWS
        if is_tall and len(below & reads) * 4 > len(reads) and not has_guards(model.stage):
            return {row: STENCIL_ROWS}
    return {}


def _unroll_sliding_window(
    model: StageModel, axes: AxisGroup, inner_ops: list[OpCost], rows: list[AxisGroup]
) -> dict[str, int]:
    """Return a window axis to unroll, so that adjacent rows reuse vectors if none shares them."""
    for work in inner_ops:
        if not work.is_shared_by(axes) and not any(map(work.is_shared_by, rows)):
            for name in (find_window_axis(work, row) for row in rows):
                is_short = name and model.exact_extents[name] in range(2, _MAX_WINDOW_SIZE + 1)
                if name and is_short and name not in axes:
                    return {name: model.extents[name]}
    return {}


def _find_load_sharing_axes(
    model: StageModel, axes: AxisGroup, inner_ops: list[OpCost], unroll: dict[str, int]
) -> list[AxisGroup]:
    """Return the axes whose unrolled iterations share loads, and pairs that can be collapsed."""
    outer = [name for domain in (model.stage, *inner_ops[0].loops[:-1]) for name in domain.names]
    taken = {*axes, *unroll, *model.sequential_axes}
    sharing = {
        name: [not work.is_shared_by([name]) for work in inner_ops if work.read]
        for name in reversed(outer)
        if name not in taken and model.extents[name] > 1
    }
    if not has_multiply_accumulate(inner_ops) and any(
        model.reuse(work) == 1 for work in inner_ops if work.read
    ):
        # The loop is memory-bound. Unrolling across a batch would only coarsen the tiles.
        inner = [x for x in outer if x not in taken and model.exact_extents[x] != 1][-1:]
        sharing = {name: reads for name, reads in sharing.items() if name in inner}
    rows: list[AxisGroup] = [(name,) for name, reads in sharing.items() if not all(reads)]
    return rows + [
        (first, second)
        for first, second in pairwise(model.stage.names)
        if (first,) in rows and sharing[first] == sharing.get(second)
    ]


def _choose_required_unrolling(
    model: StageModel, axes: AxisGroup, work: list[OpCost], *, stores: bool
) -> dict[str, int]:
    """Return unroll factors for tiny axes, to share values and shuffles, and for transposes."""
    unroll = _unroll_guard_axis(model, axes)
    costly = [
        w.read.address
        for w in work
        if w.read and model.estimate_read_cost(w, axes) > MAX_SHUFFLE_STRIDE
    ]
    if (
        stores
        and axes[0] in model.stage.names
        and model.estimate_access_cost(model.store_address, axes) > 1
    ):
        costly.append(model.store_address)
    size = sum(model.cost(each) > 0 for each in work)
    is_dot_product = axes[0] not in model.stage.names and has_multiply_accumulate(work)
    for name in reversed(model.stage.names):
        extent = model.exact_extents[name]
        later = model.stage.names[model.stage.names.index(name) :]
        is_inner = axes[0] not in later and all(model.extents[x] <= TINY_EXTENT for x in later)
        is_tiny = isinstance(extent, int) and 1 < extent <= TINY_EXTENT and name not in axes
        shares = any(name not in each.axes and model.cost(each) > 1 for each in work)
        shares |= is_dot_product and any(each.is_shared_by([name]) for each in work if each.read)
        helps = is_inner or shares or any(_has_small_stride(address, name) for address in costly)
        small = size * model.count([*unroll, name]) <= MAX_BODY_INSTRUCTIONS * 2
        if is_tiny and helps and small and name not in unroll and name not in model.sequential_axes:
            unroll[name] = model.extents[name]
    for address in costly:
        near = model.find_small_stride_axis(address, axes)
        if near and unroll.get(near, 1) < 4 and near not in model.sequential_axes:
            is_dense = (split_linear(address, near) or (0,))[0] == 1
            unroll_factor = 8 if is_dense and size < 16 else 4
            if (
                is_dense
                and size < 4
                and address != model.store_address
                and _is_large_transpose(model, near)
            ):
                # Rows evict each other, so it is best to consume a whole cache line at once.
                unroll_factor = model.width
            unroll[near] = min(model.extents[near], math.lcm(unroll.get(near, 1), unroll_factor))
            break
    return unroll


def _is_large_transpose(model: StageModel, axis: str) -> bool:
    """Whether a transposition is large, and a cache line of it fills one register."""
    size = model.count(model.stage.names) * model.target.vector_bytes // model.width
    return model.width == _LINE_LANES <= model.extents[axis] // 4 and size > model.target.l2_bytes


def _has_small_stride(address: Index, axis: str) -> bool:
    """Return whether consecutive iterations along `axis` could lie within one load."""
    slope = (split_linear(address, axis) or (1,))[0]
    return isinstance(slope, int) and 0 < abs(slope) <= _MAX_LANES


def _unroll_guard_axis(model: StageModel, axes: AxisGroup) -> dict[str, int]:
    """Unroll a short axis that selects between expressions, which removes the branch."""
    unroll = {}
    for work in model.work:
        if isinstance(work.op, HoldsOp) and len(work.axes) == 1 and not work.loops:
            (name,) = work.axes
            periods = [
                c.args[1] for c in get_outer_calls(work.op.index.data) if c.function == "mod"
            ]
            period = periods[0] if periods else model.exact_extents.get(name)
            is_free = name not in axes and name not in model.sequential_axes
            if is_free and isinstance(period, int) and period <= _MAX_BRANCHES:
                unroll[name] = period
    return dict([*unroll.items()][-1:])


def _choose_panel_loop_order(
    model: StageModel, axes: AxisGroup, inner_ops: list[OpCost]
) -> tuple[str, ...]:
    """Return a loop order that finishes with one cached panel before reading the next."""
    panel = {name for w in inner_ops if w.read and w.axes.intersection(axes) for name in w.axes}
    return tuple(sorted(model.stage.names, key=lambda name: name not in panel))
