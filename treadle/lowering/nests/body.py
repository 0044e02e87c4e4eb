"""Evaluates a stage's body on a register tile, emitting each op once per distinct point."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.index import Index, minimum, var, variables
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import (
    LANE,
    HoldsOp,
    IfOp,
    IndexOp,
    LoadOp,
    LoopBuilder,
    ReduceOp,
    StageOp,
    ValueOp,
    get_yielded_values,
)
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import BOOL, get_dtype, get_dtype_kind, get_lane_count
from treadle.errors import InvalidProgramError
from treadle.lowering.nests.memory import Buffer, Memory
from treadle.lowering.nests.prefetch import L1Prefetcher, Prefetcher
from treadle.lowering.nests.sweep import RegisterTile, TiledLoopEmitter, get_loop_dimensions

type ValueMap = dict[SSAValue, Values]
"""Maps each value of the stage to its lowered value at each point of the tile."""

type BranchBuilder = Callable[[RegisterTile], Values]

_SUM_BLOCK_STEPS = 64
_DOT_BLOCK_STEPS = 512
_SCALAR_BLOCK_STEPS = 16
"""As long as NumPy's chains. A sum with hardly any lanes has no other independent partial sums."""
_SEARCH_STEPS = 32


@dataclass(frozen=True)
class BodyBuilder:
    b: LoopBuilder
    buffers: Mapping[SSAValue, Buffer]
    computed_on_use: set[SSAValue]
    """Tensors that this body computes and stores as it reads them."""
    stops: Mapping[ReduceOp, Index]
    prefetchers: Sequence[Prefetcher | L1Prefetcher] = ()

    def store(self, stage: StageOp, tile: RegisterTile) -> Values:
        values = self._emit_block(stage.block, tile, {})
        buffer = self.buffers[stage.result]
        addresses = tile.at(buffer.address([var(name) for name in stage.names]))
        Memory(self.b, buffer, tile).write(addresses, values)
        return values

    def _emit_block(self, block: Block, tile: RegisterTile, value_map: ValueMap) -> Values:
        self._emit_ops(block, tile, value_map)
        return value_map[get_yielded_values(block)[0]]

    def _emit_ops(
        self, block: Block, tile: RegisterTile, value_map: ValueMap, fused: Operation | None = None
    ) -> None:
        for prefetcher in self.prefetchers:
            if block is prefetcher.block:
                prefetcher.emit(self.b, tile)
        self._read_strided(block, tile, value_map)
        for op in block.ops:
            if op.results and op is not fused and op.results[0] not in value_map:
                value_map[op.results[0]] = self._emit_op(op, tile, value_map)

    def _emit_op(self, op: Operation, tile: RegisterTile, value_map: ValueMap) -> Values:
        match op:
            case LoadOp():
                return self._emit_load(op, tile, value_map)
            case ReduceOp():
                return self._emit_reduce(op, tile, value_map)
            case IfOp():
                return self._emit_guard(op, tile, value_map)
            case IndexOp():
                dtype = get_dtype(op.result)
                return [self.b.index(x, dtype, _get_lanes(x, tile)) for x in tile.at(op.index.data)]
            case HoldsOp():
                return [self.b.holds(x, _get_lanes(x, tile)) for x in tile.at(op.index.data)]
        assert isinstance(op, ValueOp)
        columns = [value_map[operand] for operand in op.operands]
        return [self.b.like(op, [x[n] for x in columns]) for n in range(len(tile.points))]

    # Loads

    def _get_addresses(self, op: LoadOp, tile: RegisterTile) -> list[Index]:
        return tile.at(self.buffers[op.source].address(op.index.data))

    def _read_strided(self, block: Block, tile: RegisterTile, value_map: ValueMap) -> None:
        """Emit all loads of a tensor together, since they may share one transposition."""
        loads: dict[SSAValue, list[LoadOp]] = defaultdict(list)
        for op in block.ops:
            if isinstance(op, LoadOp) and not op.loaded_indices:
                loads[op.source].append(op)
        for source, ops in loads.items():
            if len(ops) > 1 and source not in self.computed_on_use:
                addresses = [x for op in ops for x in self._get_addresses(op, tile)]
                values = iter(Memory(self.b, self.buffers[source], tile).read(addresses))
                value_map |= {op.result: [next(values) for _ in tile.points] for op in ops}

    def _emit_load(self, op: LoadOp, tile: RegisterTile, value_map: ValueMap) -> Values:
        if isinstance(producer := op.source.owner, StageOp) and op.source in self.computed_on_use:
            columns = zip(*map(tile.at, op.index.data), strict=True)
            points = tuple(dict(zip(producer.names, x, strict=True)) for x in columns)
            return self.store(producer, replace(tile, points=points))
        memory, addresses = (
            Memory(self.b, self.buffers[op.source], tile),
            self._get_addresses(op, tile),
        )
        if not op.loaded_indices:
            return memory.read(addresses)
        return [
            memory.read_indirect(
                address, {v: value_map[x][n] for v, x in op.loaded_indices.items()}
            )
            for n, address in enumerate(addresses)
        ]

    # Guards

    def _emit_guard(self, op: IfOp, tile: RegisterTile, value_map: ValueMap) -> Values:
        assert isinstance(op.condition.owner, HoldsOp)
        groups: dict[Index, list[int]] = defaultdict(list)
        for n, constraint in enumerate(tile.at(op.condition.owner.index.data)):
            decided = tile.ranges.evaluate_constraint(constraint)
            groups[constraint if decided is None else decided - 1].append(n)

        def emit_separate(tile: RegisterTile) -> Values:
            results: dict[int, SSAValue] = {}
            for constraint, indices in groups.items():
                values = self._emit_choice(
                    op, constraint, *_select_points(tile, value_map, indices)
                )
                results.update(zip(indices, values, strict=True))
            return [self.b.splat(results[n], tile.lanes) for n in range(len(tile.points))]

        def emit_joint(tile: RegisterTile) -> Values:
            return self._emit_arm(op.then_body.block, tile, value_map)

        if len(groups) > 1 and LANE not in variables(*groups) and self._has_transpose(op, tile):
            return self._emit_branch(minimum(*groups), tile, emit_joint, emit_separate)
        return emit_separate(tile)

    def _has_transpose(self, op: IfOp, tile: RegisterTile) -> bool:
        """Return whether the points share transposed loads, which requires a common branch."""
        loads = (x for x in op.then_body.ops if isinstance(x, LoadOp) and not x.loaded_indices)
        return any(
            Memory(self.b, self.buffers[x.source], tile).strided(self._get_addresses(x, tile))
            for x in loads
        )

    def _emit_choice(
        self, op: IfOp, constraint: Index, tile: RegisterTile, value_map: ValueMap
    ) -> Values:
        """Emit a branch if all lanes agree, so that masks are used only on the boundary."""

        def make_arm(number: int) -> BranchBuilder:
            return lambda tile: self._emit_arm(op.regions[number].block, tile, value_map)

        if LANE not in variables(constraint):
            return self._emit_branch(constraint, tile, make_arm(0), make_arm(1))
        if tile.may_be_empty:
            return self._emit_masked(op, constraint, tile, value_map)
        low, high = map(tile.ranges.simplify, tile.ranges.extremes(constraint, [LANE]))

        def emit_mixed(tile: RegisterTile) -> Values:
            return self._emit_masked(op, constraint, tile, value_map)

        return self._emit_branch(
            low, tile, make_arm(0), lambda t: self._emit_branch(high, t, emit_mixed, make_arm(1))
        )

    def _emit_branch(
        self, constraint: Index, tile: RegisterTile, then: BranchBuilder, otherwise: BranchBuilder
    ) -> Values:
        if (decided := tile.ranges.evaluate_constraint(constraint)) is not None:
            return then(tile) if decided else otherwise(tile)
        return self.b.branch(
            self.b.holds(constraint),
            lambda: then(replace(tile, ranges=tile.ranges.with_constraint(constraint))),
            lambda: otherwise(replace(tile, ranges=tile.ranges.with_constraint(-constraint - 1))),
        )

    def _emit_arm(self, block: Block, tile: RegisterTile, value_map: ValueMap) -> Values:
        return [self.b.splat(x, tile.lanes) for x in self._emit_block(block, tile, dict(value_map))]

    def _emit_masked(
        self, op: IfOp, constraint: Index, tile: RegisterTile, value_map: ValueMap
    ) -> Values:
        taken = self.b.holds(constraint, tile.lanes)
        arms = []
        for body, mask in zip(op.regions, (taken, self.b.apply("not", taken)), strict=True):
            mask = self.b.apply("and", tile.mask, mask) if tile.mask else mask
            arms.append(
                self._emit_arm(body.block, replace(tile, mask=mask, may_be_empty=True), value_map)
            )
        return [self.b.apply("select", taken, *pair) for pair in zip(*arms, strict=True)]

    # Reductions

    def _emit_reduce(self, op: ReduceOp, tile: RegisterTile, value_map: ValueMap) -> Values:
        if tile.lanes and op.vector_axes:
            raise InvalidProgramError(
                "only one of nested domains may be vectorized", get_op_location(op)
            )
        extents = {name: set(tile.at(self.stops.get(op, n))) for name, n in op.axes.data}
        if any(len(xs) > 1 or LANE in variables(*xs) for xs in extents.values()):
            message = "a reduction's extent cannot depend on a vectorized or unrolled axis"
            raise InvalidProgramError(message, get_op_location(op))
        reducer, dtype = op.reducer.data, get_dtype(op.result)
        is_float_sum = reducer == "add" and get_dtype_kind(dtype) == "f"
        fused = op.fused_product if is_float_sum else None
        lanes = op.lanes.data if op.lanes else tile.lanes
        neutral = self.b.constant(get_reducer_identity(reducer, dtype), dtype, lanes)

        def visit(inner: RegisterTile, carried: Values) -> Values:
            copies, totals = len(inner.points) // len(tile.points), list(carried)
            values: ValueMap = {
                x: [v for v in vs for _ in range(copies)] for x, vs in value_map.items()
            }
            # A partial vector is combined separately, so that its inactive lanes have no effect.
            is_partial = bool(op.lanes and (inner.mask or inner.lanes != lanes))
            self._emit_ops(op.block, inner, values, None if is_partial else fused)
            for n in range(len(inner.points)):
                total = totals[n // copies]
                if fused and not is_partial:
                    total = self.b.apply("fma", *[values[x][n] for x in fused.operands], total)
                else:
                    term = self.b.splat(values[op.value][n], inner.lanes)
                    term = self._pad_term(term, inner.mask, neutral) if is_partial else term
                    total = self.b.apply(reducer, term, total)
                totals[n // copies] = total
            return totals

        sweep = TiledLoopEmitter(self.b, visit)
        if is_float_sum:
            block_steps = _DOT_BLOCK_STEPS if fused and tile.lanes else _SUM_BLOCK_STEPS
            if (lanes or 1) <= 2:
                block_steps = _SCALAR_BLOCK_STEPS
            sweep = replace(sweep, block_steps=block_steps)
        elif dtype == BOOL and op.lanes and self._is_read_only(op):
            sweep = replace(
                sweep,
                block_steps=_SEARCH_STEPS,
                is_undecided=partial(self._emit_is_undecided, reducer),
            )
        intervals = {name: (0, xs.pop()) for name, xs in extents.items()}
        totals = sweep.run(
            get_loop_dimensions(op, intervals, op.names), tile, [neutral] * len(tile.points)
        )
        return [self._reduce_lanes(reducer, total) for total in totals] if op.lanes else totals

    def _is_read_only(self, op: ReduceOp) -> bool:
        return self.computed_on_use.isdisjoint(load.source for load in op.loads())

    def _emit_is_undecided(self, reducer: str, totals: Values) -> SSAValue:
        """Emit a test of whether more terms could change the result of an `any` or an `all`."""
        b = self.b
        found = [b.any(x if reducer == "max" else b.apply("not", x)) for x in totals]
        return b.apply("not", reduce(partial(b.apply, "and"), found))

    def _pad_term(self, term: SSAValue, mask: SSAValue | None, neutral: SSAValue) -> SSAValue:
        if mask:
            return self.b.apply("select", mask, term, neutral)
        return self.b.shuffle(term, neutral, range(get_lane_count(neutral) or 0))

    def _reduce_lanes(self, reducer: str, vector: SSAValue) -> SSAValue:
        lanes, dtype = get_lane_count(vector) or 1, get_dtype(vector)
        width = 1 << (lanes - 1).bit_length()
        neutral = self.b.constant(get_reducer_identity(reducer, dtype), dtype, lanes)
        vector = self.b.shuffle(vector, neutral, range(width))
        while (width := width // 2) > 0:
            halves = [self.b.shuffle(vector, vector, range(n, n + width)) for n in (0, width)]
            vector = self.b.apply(reducer, *halves)
        return self.b.extract(vector, 0)


def _get_lanes(index: Index, tile: RegisterTile) -> int | None:
    return tile.lanes if LANE in variables(index) else None


def _select_points(
    tile: RegisterTile, value_map: ValueMap, indices: Sequence[int]
) -> tuple[RegisterTile, ValueMap]:
    points = tuple(tile.points[n] for n in indices)
    return replace(tile, points=points), {
        x: [vs[n] for n in indices] for x, vs in value_map.items()
    }
