"""Copies an operand into the order in which a register tile reads it, where that is profitable."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.index import (
    Index,
    Ranges,
    ceil_div,
    minimum,
    product,
    substitute,
    var,
)
from treadle.dialects.loop import LoopBuilder, StageOp
from treadle.dialects.loop.analysis import (
    MAX_SHUFFLE_STRIDE,
    AxisList,
    Read,
    collect_reductions,
    collect_stage_reads,
    compute_structural_key,
    round_up_lane_count,
)
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.types import Shape, flatten, get_dtype, spec_of, unflatten
from treadle.passes.stages.cloning import collect_stages
from treadle.passes.stages.vectorize import Vectorizer, compute_scheduling_key
from treadle.passes.stages.work import OpCost, StageModel
from treadle.runtime.target import find_target

_MIN_PANEL_READS = 6


@dataclass(frozen=True)
class PackOperandsPass(ModulePass):
    """Adds a stage that lays an operand out in panels, each one register tile wide.

    ```
    loop.stage [i0: 96, i1: 64] vectorize = [i1] lanes = 16 { ... %b[r0, i1] ... }
    ```
    becomes
    ```
    %p = loop.stage [i0: 4, i1: 512, i2: 16] { %b[i1, i0 * 16 + i2] }
    loop.stage [i0: 96, i1: 64] ... { ... %p[i1 floordiv 16, r0, i1 mod 16] ... }
    ```
    """

    name = "pack-operands"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        hints, target = SizeHints(function), find_target(self.target)
        vectorizer = Vectorizer(hints, target)
        plans: dict[Hashable, list[_Panels | None]] = {}
        copies: dict[Hashable, SSAValue] = {}
        for stage in collect_stages(function):
            if (key := compute_scheduling_key(stage)) not in plans:
                model = StageModel(stage, hints, target)
                plans[key] = [_plan_panels(model, work) for work in model.work if work.read]
            for read, panels in zip(collect_stage_reads(stage), plans[key], strict=True):
                if panels:
                    copy = _build_copy(stage, read, panels)
                    copy_key = stage.parent, read.source, compute_structural_key([copy])
                    packed = copies.setdefault(copy_key, copy.result)
                    if packed is copy.result:
                        vectorizer.schedule(copy)
                    else:
                        Rewriter.erase_op(copy)
                    read.load.operands[0] = packed
                    read.load.update_settings(index=tuple(map(read.ranges.simplify, panels.index)))


@dataclass(frozen=True)
class _Panels:
    """The layout `[*outer, panel, *inner, position within the panel]`."""

    outer: AxisList
    across: AxisList
    """The axes that are flattened and split into panels."""
    width: int
    inner: AxisList
    stride: int
    """The width, with the padding that lets a vector be loaded in whole registers."""

    @property
    def shape(self) -> Shape:
        outer, across, inner = ([n for _, n in x] for x in (self.outer, self.across, self.inner))
        return (*outer, ceil_div(product(across), self.width), *inner, self.stride)

    @property
    def index(self) -> Shape:
        outer, across, inner = (
            [var(n) for n, _ in x] for x in (self.outer, self.across, self.inner)
        )
        position = flatten(across, [extent for _, extent in self.across])
        return (*outer, position // self.width, *inner, position % self.width)

    def invert_index(self, index: Shape) -> dict[str, Index]:
        """The inverse of `index`."""
        *named, within = index
        position = named.pop(len(self.outer)) * self.width + within
        named += unflatten(position, [extent for _, extent in self.across])
        names = [name for name, _ in (*self.outer, *self.inner, *self.across)]
        return dict(zip(names, named, strict=True))


def _plan_panels(model: StageModel, work: OpCost) -> _Panels | None:
    read = work.read
    if (
        read is None
        or not model.can_pack(work)
        or (collect_reductions(model.stage) and not work.loops)
    ):
        return None
    vector = next((domain for domain in read.domains if domain.vector_axes), None)
    if vector and work.axes.issuperset(vector.vector_axes):
        across, width = vector.vector_axes, vector.get_register_tile_extent(vector.vector_axes[0])
        stride = round_up_lane_count(
            width, get_dtype(read.source).itemsize, model.target.vector_bytes
        )
        if not _is_packing_profitable(model, work, across, width, stride):
            return None
    elif work.loops and model.is_constant(work) and vector is model.stage and not vector.collapse:
        if work.axes.intersection(vector.vector_axes):
            return None
        unrolled = [axis for axis in vector.unroll_factors.items() if axis[0] in work.axes]
        if not unrolled:
            return None
        across, width, stride = unrolled[-1][:1], unrolled[-1][1], unrolled[-1][1]
    else:
        return None
    used = [name for name, _ in read.axes if name in work.axes and name not in across]
    order = [name for name, _ in read.axes]
    is_outer = [x in model.stage.names or order.index(x) < order.index(across[0]) for x in used]
    axes = [(name, model.exact_extents[name]) for name in used]
    return _Panels(
        tuple(axis for axis, outer in zip(axes, is_outer, strict=True) if outer),
        tuple((name, model.exact_extents[name]) for name in across),
        width,
        tuple(axis for axis, outer in zip(axes, is_outer, strict=True) if not outer),
        stride,
    )


def _is_packing_profitable(
    model: StageModel, work: OpCost, across: tuple[str, ...], width: int, stride: int
) -> bool:
    assert work.read is not None
    unrolled = model.stage.unroll_factors.items()
    rows_at_once = math.prod(n for name, n in unrolled if work.is_shared_by([name]))
    if (direct := model.estimate_access_cost(work.read.address, across)) > 1:
        is_reread = model.is_constant(work) or model.reuse(work) > rows_at_once
        return model.estimate_read_cost(work, across) < direct and (
            is_reread or direct > MAX_SHUFFLE_STRIDE
        )
    # Vectors are contiguous already, but a panel of a wide matrix is spread over many cache sets.
    if not work.loops or across[0] not in model.stage.names:
        return False
    if model.count(across) <= width:
        return stride > width and model.is_constant(work)
    matrix_bytes = model.count(across) * model.trips(work) * get_dtype(work.read.source).itemsize
    return model.is_constant(work) or (
        matrix_bytes > model.target.l2_bytes // 8
        and model.reuse(work) >= rows_at_once * _MIN_PANEL_READS
    )


def _build_copy(consumer: StageOp, read: Read, panels: _Panels) -> StageOp:
    b = LoopBuilder.before_op(consumer)
    source = spec_of(read.source)

    def build_element(index: Shape) -> SSAValue:
        ranges = Ranges().with_axes(zip(map(str, index), panels.shape, strict=True))
        axes = panels.invert_index(index)
        inner = [ranges.simplify(substitute(i, axes)) for i in read.index]
        # The last panel, and the last chunk of a reduction, may reach beyond the source.
        conditions = [m for i, n in zip(inner, source.shape, strict=True) for m in (i, n - 1 - i)]
        unproven = [
            condition for condition in conditions if not ranges.proves_non_negative(condition)
        ]
        inside = minimum(*unproven) if unproven else 0
        return b.select_if_nonnegative(
            inside, lambda: b.load(read.source, inner), lambda: b.constant(0, source.dtype)
        )

    return b.stage(panels.shape, build_element)
