"""Lowers each kernel from scheduled stages to one loop nest over its tiles."""

import math
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import UpdateSliceOp
from treadle.dialects.index import Index, Ranges, ceil_div, product, var
from treadle.dialects.index.expr import get_outer_calls
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import LoopBuilder, StageOp
from treadle.dialects.loop.analysis import (
    CACHE_LINE_BYTES,
    collect_reductions,
    collect_stage_reads,
    estimate_instruction_count,
    find_covering_read,
    get_widest_itemsize,
    has_guards,
    is_blocked,
)
from treadle.dialects.loop.builder import Values
from treadle.dialects.program import (
    get_module_functions,
    get_overwritten_inputs,
    get_return_op,
    is_public,
)
from treadle.dialects.types import get_dtype, make_buffer_type, spec_of
from treadle.errors import InvalidProgramError
from treadle.lowering.nests.body import BodyBuilder
from treadle.lowering.nests.memory import Buffer
from treadle.lowering.nests.prefetch import plan_prefetches
from treadle.lowering.nests.regions import (
    TILE,
    Regions,
    TileRegion,
    get_reduced_axes,
    infer_regions,
)
from treadle.lowering.nests.sweep import RegisterTile, TiledLoopEmitter, get_loop_dimensions

_BYTES_PER_CYCLE = 48
_MIN_ALIGNED_SIZE = 4096
_SHORT_STEPS = 2
_CONFLICTING_STRIDE = 2048


@dataclass(frozen=True)
class BuildLoopNestsPass(ModulePass):
    """Applies the schedule: tiles, scratch, loop order, vectors, unrolling and remainders.

    ```
    %y = loop.stage [i0: 512] vectorize = [i0] lanes = 8 tile = [i0: 256] { exp(%x[i0]) }
    ```
    becomes
    ```
    loop.parallel t0 < 2 {
      loop.for i0 < 32 {
        %0 = loop.load %x[i0 * 8 + t0 * 256] : vector<8xf32>
        %1 = loop.exp %0 : vector<8xf32>
        loop.store %1, %y[i0 * 8 + t0 * 256]
      }
    }
    ```
    """

    name = "build-loop-nests"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = get_module_functions(op).values()
        # Inputs are not aligned for nontemporal stores, and loops swap any buffers of one type.
        unaligned = {f.args[n].type for f in functions for n in get_overwritten_inputs(f).values()}
        for function in functions:
            if not is_public(function) and any(isinstance(x, StageOp) for x in function.body.ops):
                is_aligned = unaligned.isdisjoint(function.function_type.outputs)
                Rewriter.replace_op(function, _lower_kernel(function, is_aligned))


def _lower_kernel(kernel: FuncOp, is_aligned: bool) -> FuncOp:
    stages = [op for op in kernel.body.ops if isinstance(op, StageOp)]
    updates: dict[SSAValue, UpdateSliceOp]
    updates = {op.result: op for op in kernel.body.ops if isinstance(op, UpdateSliceOp)}
    stored = [updates[x].operands[1] if x in updates else x for x in get_return_op(kernel).operands]
    results = [x.owner for x in stored if isinstance(x.owner, StageOp)]
    if len(set(results)) != len(stored) or len(stages) + len(updates) + 1 < len(kernel.body.ops):
        message = "a kernel holds only stages, and returns distinct ones"
        raise InvalidProgramError(message, get_op_location(kernel))
    regions = infer_regions(stages, results)
    stages = [stage for stage in stages if stage in regions.stage_regions]

    parameters: list[SSAValue] = [*kernel.args, *[stage.result for stage in results]]
    block = Block(arg_types=[make_buffer_type(get_dtype(parameter)) for parameter in parameters])
    b = LoopBuilder(block)
    buffers = {}
    for parameter, memory in zip(parameters, block.args, strict=True):
        memory.name_hint = parameter.name_hint
        spec = spec_of(parameter)
        streams = is_aligned and _is_nontemporal(parameter, stages)
        buffers[parameter] = Buffer(memory, (0,) * spec.rank, spec.shape, streams)
    for update in updates.values():  # The launch gives the old and the new tensor one buffer.
        old, part = update.operands
        buffers[old] = Buffer(buffers[part].memory, buffers[old].origin, update.spec.shape)
        buffers[part] = replace(buffers[old], origin=tuple(-n for n in update.starts.data))
    for stage in stages:
        if stage.result not in buffers:
            buffers[stage.result] = _allocate_scratch(
                b, stage, regions.stage_regions[stage], stages
            )

    b.parallel(
        TILE,
        regions.tiles,
        _estimate_cycles(regions),
        lambda: _build_tile(b, stages, regions, buffers),
    )
    block.add_op(ReturnOp())
    lowered = FuncOp(kernel.sym_name.data, (block.arg_types, ()), Region(block), "private")
    lowered.location = kernel.location
    return lowered


def _allocate_scratch(
    b: LoopBuilder, stage: StageOp, region: TileRegion, stages: list[StageOp]
) -> Buffer:
    """Allocate scratch for `stage`. Long rows start on cache lines in different cache sets."""
    dtype, shape = get_dtype(stage.result), [interval.capacity for interval in region]
    line = CACHE_LINE_BYTES // dtype.itemsize
    is_long = bool(shape) and not Ranges().can_prove_at_most(shape[-1], 2 * line)
    if is_long and product(shape[:-1]) != 1 and _has_row_local_vectors(stage, stages):
        shape[-1] = ceil_div(shape[-1], line) * line
        shape[-1] += line * (shape[-1] * dtype.itemsize % _CONFLICTING_STRIDE == 0)
    memory = b.alloc(dtype, product(shape) + line)
    return Buffer(
        memory, tuple(interval.start for interval in region), (*shape,), overread_padding=line
    )


def _has_row_local_vectors(stage: StageOp, stages: list[StageOp]) -> bool:
    """Return whether no vector access crosses a row boundary of `stage`."""
    reads = [
        read
        for other in stages
        for read in collect_stage_reads(other)
        if read.source is stage.result
    ]
    domains = [stage, *(domain for read in reads for domain in read.domains)]
    is_reshaped = any(get_outer_calls(read.index[-1]) for read in reads)
    return not is_reshaped and all(len(domain.vector_axes) < 2 for domain in domains)


def _is_nontemporal(parameter: SSAValue, stages: list[StageOp]) -> bool:
    """Require a result large enough to be guaranteed aligned, and never loaded from memory."""
    stage, size = parameter.owner, spec_of(parameter).size
    if not isinstance(stage, StageOp) or not (stage.stream and stage.stream.data):
        return False
    loads = sum(load.source is parameter for other in stages for load in other.loads())
    return isinstance(size, int) and size >= _MIN_ALIGNED_SIZE and loads <= bool(stage.place)


def _build_tile(
    b: LoopBuilder, stages: list[StageOp], regions: Regions, buffers: dict[SSAValue, Buffer]
) -> None:
    enclosing = _find_enclosing_stages(stages, regions)
    for stage in stages:
        if enclosing[stage] is stage:
            b.location = stage.location
            nested: set[SSAValue]
            nested = {x.result for x in stages if enclosing[x] is stage and x is not stage}
            prefetchers = [*plan_prefetches(stage, regions, buffers)]
            body = BodyBuilder(b, buffers, nested, regions.stops, prefetchers)
            destination = buffers[stage.result].memory
            in_place = any(buffers[source].memory is destination for source in stage.sources())
            _build_stage(body, stage, regions.stage_regions[stage], regions.ranges, in_place)


def _find_enclosing_stages(stages: list[StageOp], regions: Regions) -> dict[StageOp, StageOp]:
    """Map each stage to the stage whose loops compute it. An unsafe `place = use` is ignored."""
    enclosing: dict[StageOp, StageOp] = {}
    for stage in reversed(stages):
        consumers = [
            other for other in stages if other in enclosing and stage.result in other.sources()
        ]
        enclosing[stage] = stage
        if stage.place and stage.place.data == "use" and consumers:
            # The first consumer may itself be deferred; `stage` must complete before the others.
            first, *others = (stages.index(enclosing[consumer]) for consumer in consumers)
            if all(first < other for other in others) and _reads_whole_region(
                consumers[0], stage, regions
            ):
                enclosing[stage] = stages[first]
    return enclosing


def _reads_whole_region(consumer: StageOp, stage: StageOp, regions: Regions) -> bool:
    """Return whether `consumer` reads each element of the region of `stage` once, in every tile."""
    if (read := find_covering_read(stage, consumer)) is None:
        return False
    intervals: dict[Index, tuple[Index, Index]]
    intervals = {var(name): (0, extent) for name, extent in get_reduced_axes(read, regions.stops)}
    intervals |= {
        var(n): interval[:2]
        for n, interval in zip(consumer.names, regions.stage_regions[consumer], strict=True)
    }
    return all(
        interval[:2] == ((index, 1) if isinstance(index, int) else intervals.get(index))
        for index, interval in zip(read.index, regions.stage_regions[stage], strict=True)
    )


def _build_stage(
    body: BodyBuilder, stage: StageOp, region: TileRegion, ranges: Ranges, in_place: bool
) -> None:
    def visit(tile: RegisterTile, carried: Values) -> Values:
        body.store(stage, tile)
        return carried

    intervals = {
        name: (interval.start, interval.extent)
        for name, interval in zip(stage.names, region, strict=True)
    }
    is_cheap = not collect_reductions(stage) and not in_place  # In place, no step may be repeated.
    dimensions = []
    for dimension in get_loop_dimensions(stage, intervals, stage.loop_order):
        name, *others = dimension.names
        is_free = not others and not is_blocked(stage, name)
        # With fewer rows than this, a sum would be bound by multiply-add latency.
        short_step = 1 if is_cheap else math.ceil(dimension.step / _SHORT_STEPS)
        dimensions.append(
            replace(
                dimension,
                may_overlap=is_cheap and is_free,
                is_guarded=dimension.is_vector and has_guards(stage),
                short_step=short_step,
            )
        )
    TiledLoopEmitter(body.b, visit).run(dimensions, RegisterTile(({},), ranges), ())


def _estimate_cycles(regions: Regions) -> Index:
    total: Index = 1
    for stage, region in regions.stage_regions.items():
        instruction_count = (
            estimate_instruction_count(stage.block, Ranges().with_axes(stage.axes.data)) + 2
        )
        work = product(interval.capacity for interval in region) * instruction_count
        is_vector = any(domain.lanes for domain in (stage, *collect_reductions(stage)))
        total += work * get_widest_itemsize(stage) // _BYTES_PER_CYCLE if is_vector else work
    return total
