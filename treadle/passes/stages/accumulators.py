"""Chooses a reduction's accumulator tile (vectors by rows) from a cost model of one iteration."""

import math
from collections import Counter

from treadle.dialects.functions import DOTS
from treadle.dialects.index import split_linear, variables
from treadle.dialects.loop import FunctionOp
from treadle.dialects.loop.analysis import is_accumulated_product
from treadle.passes.stages.vector_axes import AxisGroup
from treadle.passes.stages.work import OpCost, StageModel

_LATENCY = 4
"""Cycles from one multiply-add to the next on the same accumulator."""
_TYPICAL_ROW_MULTIPLE = 8
"""Symbolic sizes tend to be multiples of this."""
_REGISTER_PRESSURE_ROWS = 6
"""Used if 8 rows exceed the registers, because 4 rows would stall the multiply-adds."""
_MAX_VECTORS = 8
_WAY_BYTES = 4096
_FEW_ROWS = 4
MAX_BODY_INSTRUCTIONS = 160
_COST_TOLERANCE = 1.01
_MAX_SHORT_TRIP_COUNT = 32
"""Around a loop this short, spilling the accumulators of outer reductions would be a large cost."""


def choose_accumulators(
    model: StageModel,
    axes: AxisGroup,
    inner_ops: list[OpCost],
    unroll: dict[str, int],
    rows: list[AxisGroup],
) -> tuple[int, AxisGroup, int]:
    """Return the vector count, row axes and unroll factor that maximize the loop's throughput."""
    unit = model.choose_lane_count(axes)
    registers_each, extent = unit // model.width, math.ceil(model.count(axes) / unit)
    is_static = all(isinstance(model.exact_extents[name], int) for name in axes)
    options: list[tuple[float, int, AxisGroup, int]] = []
    # A reduction's vector may be fused with a costly producer later, so it stays narrow.
    is_reduced = axes[0] not in model.stage.names
    max_vectors = min(_MAX_VECTORS // 2 if is_reduced else _MAX_VECTORS, extent)
    max_panel_bytes = model.target.l2_bytes / (3 if model.target.slow_l2 else 6)
    for row in [(), *rows]:
        height, step = model.count(row), _IterationModel(model, inner_ops, axes, row, unroll)
        row_block, lane_block = (compute_group_size(inner_ops, x) for x in (row, axes))
        is_known = all(isinstance(model.exact_extents[name], int) for name in row)
        has_register_pressure = not step.fits(2 * registers_each, _TYPICAL_ROW_MULTIPLE)
        max_factor = min(height, _compute_max_rows(model, inner_ops, row)) if row else 1
        for vectors in range(1, max_vectors + 1):
            if vectors & (vectors - 1) and not (is_static and (row or vectors == extent)):
                continue
            panel_bytes = model.trips(inner_ops[0]) * vectors * model.target.vector_bytes
            if vectors > 2 and height > _FEW_ROWS and panel_bytes > max_panel_bytes:
                continue  # The panel would evict the rows that reread it from the cache.
            if vectors > 1 and lane_block % (vectors * unit):
                continue
            for factor in range(2, max_factor + 1) if row else (1,):
                if not step.fits(vectors * registers_each, factor) and (row or vectors > 1):
                    break
                is_usual = _TYPICAL_ROW_MULTIPLE % factor == 0 or (
                    has_register_pressure and factor == _REGISTER_PRESSURE_ROWS
                )
                if row_block % factor or not (is_known or is_usual):
                    continue
                time = sum(
                    across * down * step.cycles(wide * registers_each, tall)
                    for across, wide in _split_extent(extent, vectors)
                    for down, tall in _split_extent(height, factor)
                )
                # A collapsed loop leaves fewer ways to tile the stage.
                if row[1:]:
                    time *= 1.5 if _count_tiles(model, axes, row, factor, vectors) < 4 else 1.02
                options.append((time / height, vectors, row, factor))
    cost_threshold = min(option[0] for option in options) * _COST_TOLERANCE
    return min((x[1:] for x in options if x[0] <= cost_threshold), key=lambda x: x[0] * x[2])


def _count_tiles(
    model: StageModel, axes: AxisGroup, row: AxisGroup, factor: int, vectors: int
) -> float:
    """Bound the tile count: a collapsed loop's tile spans whole steps and whole inner axes."""
    min_tile_size = math.lcm(factor, model.count(row[1:])) * vectors * model.choose_lane_count(axes)
    return model.count(model.stage.names) / min_tile_size


def _compute_max_rows(model: StageModel, inner_ops: list[OpCost], row: AxisGroup) -> int:
    """Return the row limit. Rows a multiple of 4 KB apart map to the same L1 set, so few fit."""
    loads = [work for work in inner_ops if work.read and not model.is_constant(work)]
    strides = [model.stride(work, row[-1]) for work in loads]
    sets = min((_WAY_BYTES // math.gcd(n, _WAY_BYTES) for n in strides if n), default=_WAY_BYTES)
    ways = model.target.l1_bytes // _WAY_BYTES
    return min(sets * max(ways * 2 // 3, 6), model.target.registers)


def compute_group_size(inner_ops: list[OpCost], axes: AxisGroup) -> int:
    """Return the group size along `axes`, which a step must divide, or 0 if there are no groups."""
    return math.gcd(*[work.blocks.get(name, 0) for work in inner_ops for name in axes])


def _split_extent(extent: int, step: int) -> list[tuple[int, int]]:
    """Return the (count, length) pairs of the full and remainder steps that cover `extent`."""
    return [(extent // step, step), *[(1, extent % step)] * bool(extent % step)]


class _IterationModel:
    """One iteration of a reduction's loop, as a function of the register tile."""

    def __init__(
        self,
        model: StageModel,
        inner_ops: list[OpCost],
        axes: AxisGroup,
        row: AxisGroup,
        unroll: dict[str, int],
    ) -> None:
        self.registers = model.target.registers
        # On AArch64, LLVM schedules all of an iteration's loads before its arithmetic.
        self.loads_first = model.target.architecture == "aarch64"
        # Instructions by whether they repeat for each vector, and for each unrolled row.
        self.loads: Counter[tuple[bool, bool]] = Counter()
        self.arithmetic: Counter[tuple[bool, bool]] = Counter()
        loop = inner_ops[0].loops[-1]
        self.copies = math.prod(n for name, n in unroll.items() if name not in loop.names)
        if model.count(loop.names) <= _MAX_SHORT_TRIP_COUNT:
            self.copies *= len(inner_ops[0].loops)
        self.window = 0
        for work in inner_ops:
            copies = math.prod(n for name, n in unroll.items() if name in work.axes)
            wide, tall = not work.is_shared_by(axes), not work.is_shared_by(row)
            if wide and (window := unroll.get(find_window_axis(work, row) or "")):
                self.window, copies = window, copies // window
                self.loads[wide, False] += copies * (window - 1)
            (self.loads if work.read else self.arithmetic)[wide, tall] += model.cost(work) * copies
        self.temporaries = int(sum(model.cost(w) > 0 and not w.read for w in inner_ops) > 1)
        self.temporaries += any(_is_dot(work) for work in inner_ops)
        self.finish = 2 / model.count(loop.names) * (model.width if axes[0] in loop.names else 0)

    @staticmethod
    def _count_instructions(counts: Counter[tuple[bool, bool]], vectors: int, rows: int) -> float:
        return sum(n * vectors**wide * rows**tall for (wide, tall), n in counts.items())

    def fits(self, vectors: int, rows: int) -> bool:
        operands = vectors + rows if self.loads_first else min(vectors, rows)
        held = self.window * (vectors + 1) or (operands if rows > 1 else 0)
        live = vectors * rows * self.copies + held + 1 + self.temporaries
        size = self._count_instructions(self.arithmetic, vectors, rows)
        return live <= self.registers and size <= MAX_BODY_INSTRUCTIONS

    def cycles(self, vectors: int, rows: int) -> float:
        loads, arithmetic = (
            self._count_instructions(x, vectors, rows) for x in (self.loads, self.arithmetic)
        )
        streamed = vectors * (self.loads[True, False] + rows * self.loads[True, True])
        bottleneck = max(arithmetic / 2, loads / 2, _LATENCY)
        # Full vectors often miss L1; broadcast scalars seldom do.
        return bottleneck + 0.2 * streamed + 0.03 * loads + 0.2 + self.finish * vectors


def has_multiply_accumulate(work: list[OpCost]) -> bool:
    return any(is_accumulated_product(each.op) or _is_dot(each) for each in work)


def _is_dot(work: OpCost) -> bool:
    """Return whether `work` is a dot product, which needs a temporary register on most targets."""
    return isinstance(work.op, FunctionOp) and work.op.FUNCTION.name in DOTS


def find_window_axis(work: OpCost, row: AxisGroup) -> str | None:
    """Return the reduction axis that a load adds to the `row` axis: `r` in `x[i + r]`."""
    for index in work.read.index if work.read and len(row) == 1 else ():
        if (linear := split_linear(index, row[0])) and linear[0] == 1:
            return next((x for x in work.loops[-1].names if x in variables(linear[1])), None)
    return None
