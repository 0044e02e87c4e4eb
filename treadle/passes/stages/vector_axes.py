"""Chooses the axes that run across the lanes of a vector, by counting instructions."""

import math
from collections.abc import Mapping

from treadle.dialects.index import variables
from treadle.dialects.loop import DomainOp, ReduceOp
from treadle.passes.stages.inline import TINY_EXTENT
from treadle.passes.stages.work import OpCost, StageModel

type AxisGroup = tuple[str, ...]

_HORIZONTAL_REDUCTION_COST = 10
"""Instructions that reduce a vector to a scalar."""
_STREAMED_LOAD = 0.6
"""The extra cost of a matmul vectorized along its reduction or batch, loading both operands."""
_MANY_READS = 8


def choose_vector_axes(model: StageModel) -> Mapping[DomainOp, AxisGroup]:
    """Choose vector axes of the stage, or else of each reduction nest that benefits."""
    across = {
        axes: _estimate_stage_cost(model, axes) for axes in _list_axis_groups(model, model.stage)
    }
    within, cost_within = _choose_reduction_axes(model)
    if not across or min(across.values()) > cost_within:
        return within
    best, innermost = min(across, key=across.__getitem__), next(iter(across))
    return {
        model.stage: min(
            best, innermost, key=lambda x: across[x] + _estimate_packing_cost(model, x)
        )
    }


def _estimate_packing_cost(model: StageModel, axes: AxisGroup) -> float:
    """Return the packing cost. A matmul's register tile shares most loads, so it counts twice."""
    looping = [work for work in model.work if work.read and work.loops]
    if not _is_matrix_product(model, looping):
        return 0
    packing_cost = sum(
        (model.estimate_read_cost(x, axes) - 1) * _count_executions(model, x, axes) for x in looping
    )
    return packing_cost / _estimate_active_lanes(model, axes)


def _list_axis_groups(model: StageModel, domain: DomainOp) -> list[AxisGroup]:
    """Return single axes, innermost first, then trailing axis groups whose rows waste lanes."""
    names = [name for name in domain.names if name not in model.sequential_axes]
    groups: list[AxisGroup] = [(name,) for name in reversed(names) if model.extents[name] > 1]
    is_rectangular = variables(*domain.indices()).isdisjoint(model.extents)
    for start in reversed(range(len(domain.names) - 1)):
        group = domain.names[start:]
        inner = [model.exact_extents[name] for name in group[1:]]
        is_static = all(isinstance(extent, int) for extent in inner) and is_rectangular
        row = model.count(group[1:])
        wasteful = 1 < row < 8 * model.width and row % (2 * model.width) != 0
        if is_static and wasteful and model.extents[group[0]] > 1 and {*group} <= {*names}:
            groups.append(group)
    return groups


def _estimate_active_lanes(model: StageModel, axes: AxisGroup) -> float:
    extent = model.count(axes)
    return extent / (math.ceil(extent / model.width) + 0.3 * bool(extent % model.width))


def _estimate_vector_cost(model: StageModel, work: OpCost, axes: AxisGroup) -> float:
    each = model.estimate_read_cost(work, axes) if work.read else model.cost(work)
    return each * _count_executions(model, work, axes) / _estimate_active_lanes(model, axes)


def _count_executions(model: StageModel, work: OpCost, axes: AxisGroup = ()) -> float:
    """Return the executions of `work` per element, once the other tiny axes are unrolled."""
    others = (name for name in model.stage.names if name not in work.axes and name not in axes)
    return model.trips(work) / model.count(n for n in others if model.extents[n] <= TINY_EXTENT)


def _estimate_scalar_cost(model: StageModel, work: OpCost) -> float:
    return model.cost(work) * _count_executions(model, work)


def estimate_min_cost(model: StageModel) -> float:
    """Return the instructions per element with the best vector axes."""
    across = [
        _estimate_stage_cost(model, axes, 1) for axes in _list_axis_groups(model, model.stage)
    ]
    return min([*across, _choose_reduction_axes(model)[1]])


def choose_innermost_axis(model: StageModel) -> str | None:
    """The axis to vectorize, if the stage's result could be stored in any order."""
    single = [axes for axes in _list_axis_groups(model, model.stage) if len(axes) == 1]
    costs = {axes[0]: _estimate_stage_cost(model, axes, 1) for axes in single}
    best = min(costs, key=costs.__getitem__, default=None)
    return best if best and costs[best] <= _choose_reduction_axes(model)[1] else None


def _estimate_stage_cost(model: StageModel, axes: AxisGroup, store: float | None = None) -> float:
    """Return the instructions per element if the stage is vectorized along `axes`."""
    store = store or model.estimate_access_cost(model.store_address, axes)
    overhead = 3 * model.width / model.count(axes)
    body = sum(_estimate_vector_cost(model, work, axes) for work in model.work)
    looping = [work for work in model.work if work.read and work.loops]
    if _is_matrix_product(model, looping) and not any(x.is_shared_by(axes) for x in looping):
        body += (
            2
            * _STREAMED_LOAD
            * max(map(model.trips, looping))
            / _estimate_active_lanes(model, axes)
        )
    return body + (store + overhead) / _estimate_active_lanes(model, axes)


def _choose_reduction_axes(model: StageModel) -> tuple[dict[DomainOp, AxisGroup], float]:
    """Return the best vector axes of each reduction nest, and the stage's resulting cost."""
    chosen: dict[ReduceOp, tuple[float, ReduceOp, AxisGroup]] = {}
    for work in model.work:
        if not isinstance(reduction := work.op.parent_op(), ReduceOp) or work.op.results:
            continue
        inside = [other for other in model.work if reduction in other.loops]
        runs = model.trips(work) / model.count(reduction.names)
        for axes in _list_axis_groups(model, reduction):
            saving = sum(
                _estimate_scalar_cost(model, w) - _estimate_vector_cost(model, w, axes)
                for w in inside
            )
            saving -= runs * _HORIZONTAL_REDUCTION_COST
            if _is_matrix_product(model, inside):
                saving -= _STREAMED_LOAD * model.trips(work) / model.width
            if saving > chosen.get(work.loops[0], (0,))[0]:
                chosen[work.loops[0]] = saving, reduction, axes
    scalar = 2 + sum(_estimate_scalar_cost(model, work) for work in model.work)
    cost = scalar - sum(saving for saving, _, _ in chosen.values())
    return {reduction: axes for _, reduction, axes in chosen.values()}, cost


def _is_matrix_product(model: StageModel, work: list[OpCost]) -> bool:
    return sum(model.reuse(each) >= _MANY_READS for each in work if each.read) > 1
