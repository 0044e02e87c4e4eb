"""Rejects out-of-bounds accesses in hand-written stages and nests. Generated ones are in bounds.

An access passes if `Ranges` proves it in bounds, and fails if a sampled point is out of bounds.
Data-dependent accesses, and violations at points that are not sampled, are not detected.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from treadle.dialects.index import Index, Ranges, evaluate, var, variables
from treadle.dialects.index.expr import Integers
from treadle.dialects.locations import attach_error_location
from treadle.dialects.loop import AllocOp, HoldsOp, IfOp, LaunchOp, LoadOp, LoopOp, StoreOp
from treadle.dialects.loop.values import LANE
from treadle.dialects.program import get_module_functions
from treadle.dialects.types import Spec, get_dtype, get_lane_count, spec_of
from treadle.errors import BoundsError

_MAX_POINTS = 1 << 16


class _Domain(NamedTuple):
    axes: list[tuple[str, Index]]
    """Outermost first."""
    conditions: list[Index]
    """Expressions that are non-negative at every point."""


def check_bounds(module: ModuleOp) -> None:
    functions, launches = get_module_functions(module), set()
    for op in module.walk():
        if isinstance(op, LoadOp) and isinstance(op.source.type, TensorType):
            with attach_error_location(op):
                _check_access(op, spec_of(op.source))
        elif isinstance(op, LaunchOp):
            launches.add((op.kernel.data, (*op.operand_types, *op.result_types)))
    for name, types in sorted(launches, key=str):
        if not functions[name].function_type.outputs:
            _check_nest(functions[name], [spec_of(type).size for type in types])


def _check_nest(kernel: FuncOp, sizes: Sequence[Index]) -> None:
    size_of: dict[SSAValue, Index] = dict(zip(kernel.args, sizes, strict=False))
    for op in kernel.walk():
        if isinstance(op, AllocOp):
            size_of[op.result] = op.size.data
        elif isinstance(op, LoadOp | StoreOp) and not isinstance(op.source.type, TensorType):
            with attach_error_location(op):
                _check_access(op, Spec(get_dtype(op.source), (size_of[op.source],)))


def _check_access(op: LoadOp | StoreOp, source: Spec) -> None:
    if (domain := _compute_domain(op)) is None:
        return
    ranges = Ranges().with_axes(domain.axes)
    for axis, (start, extent) in enumerate(zip(op.index.data, source.shape, strict=True)):
        index = start + var(LANE) if LANE in dict(domain.axes) else start
        if variables(index) & op.loaded_indices.keys() or ranges.can_prove_in_bounds(index, extent):
            continue
        used = variables(index, extent, *domain.conditions, *dict(domain.axes).values())
        for sizes in _generate_trial_sizes(sorted(used.difference(dict(domain.axes)))):
            if (point := _find_out_of_bounds_point(index, extent, domain, sizes)) is not None:
                values = ", ".join(f"{name} = {value}" for name, value in sorted(point.items()))
                where = f" where {values}" if point else ""
                raise BoundsError(f"{index} leaves axis {axis} of {source}{where}")


def _compute_domain(access: LoadOp | StoreOp) -> _Domain | None:
    """Return the iteration domain of `access`, or None if it depends on data."""
    lanes = get_lane_count(access.value if isinstance(access, StoreOp) else access.result)
    axes: list[tuple[str, Index]] = [(LANE, lanes)] if lanes else []
    guards = [(access.mask, True)] if access.mask else []
    region = access.parent_region()
    while region is not None and isinstance(op := region.parent, LoopOp):
        axes[:0] = op.get_bound_axes()
        if isinstance(op, IfOp):
            guards.append((op.condition, region is op.then_body))
        region = op.parent_region()
    conditions = []
    for guard, is_met in guards:
        if not isinstance(holds := guard.owner, HoldsOp):
            return None
        conditions.append(holds.index.data if is_met else -1 - holds.index.data)
    return _Domain(axes, conditions)


def _generate_trial_sizes(names: Sequence[str]) -> Iterator[dict[str, int]]:
    """Yield values for `names`: small sizes, then sizes that fill vectors and tiles."""
    yield dict.fromkeys(names, 1)
    for min_size in (7, 256, 259) if names else ():
        for order in (names, names[::-1]):
            yield {name: min_size + 10 * position for position, name in enumerate(order)}


def _find_out_of_bounds_point(
    index: Index, extent: Index, domain: _Domain, sizes: Mapping[str, int]
) -> dict[str, int] | None:
    """Return a point where `index` is out of bounds. Long axes are sampled near their ends."""
    values: dict[str, Integers] = dict(sizes)
    offsets = _sample_offsets(len(domain.axes))
    inside = np.ones(offsets.shape[1], bool)
    for (name, length), offset in zip(domain.axes, offsets, strict=True):
        end = evaluate(length, values)
        values[name] = np.where(offset < 0, offset + end, offset)
        inside &= (values[name] >= 0) & (values[name] < end)
    for condition in domain.conditions:
        inside &= evaluate(condition, values) >= 0
    position = evaluate(index, values)
    out_of_bounds = inside & ((position < 0) | (position >= evaluate(extent, values)))
    if not out_of_bounds.any():
        return None
    first = out_of_bounds.argmax()
    return {name: int(np.broadcast_to(x, out_of_bounds.shape)[first]) for name, x in values.items()}


def _sample_offsets(rank: int) -> np.typing.NDArray[np.int64]:
    """Return one column per sample point. Negative entries count from the end of their axis."""
    radius = int(_MAX_POINTS ** (1 / max(rank, 2))) // 2
    if not radius:  # There are too many corners, so only those with one end on the first axes.
        early = np.tri(rank, rank + 1, dtype=np.int64)
        return np.hstack([early - 1, -early])
    grid = np.indices([2 * radius] * rank, np.int64).reshape(rank, (2 * radius) ** rank)
    return np.where(grid < radius, grid, grid - 2 * radius)
