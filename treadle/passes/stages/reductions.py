"""Reshapes and splits reduction axes for locality and parallelism, which reassociation allows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import get_constant_array
from treadle.dialects.index import (
    Index,
    Ranges,
    ceil_div,
    minimum,
    split_linear,
    substitute,
    var,
    variables,
)
from treadle.dialects.index.expr import get_outer_calls
from treadle.dialects.loop import HoldsOp, IndexOp, LoopBuilder, ReduceOp, StageOp
from treadle.dialects.loop.analysis import (
    AxisList,
    Read,
    collect_reductions,
    collect_stage_reads,
    estimate_instruction_count,
    is_view,
)
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.types import BOOL, Shape, get_dtype, spec_of
from treadle.passes.stages.cloning import Cloner, Point, collect_stages, erase_unused_ops

# These fix the order of additions, so they must not depend on the number of threads.
_CHUNK_INSTRUCTIONS = 1 << 16
_CHUNK_BYTES = 1 << 17
_ENOUGH_OUTPUTS = 32
_MIN_ROWS = 32
_SMALL_PRODUCT = 1 << 14
_SHORT_AXIS = 8
_MANY_ROWS = 128
_PANEL_DEPTH_BYTES = 1 << 13


@dataclass(frozen=True)
class ReshapeReductionsPass(ModulePass):
    """Merges axes of a reduction that are contiguous, and splits one that a load divides.

    ```
    loop.reduce add [r0: 7, r1: 7] { %x[r0, r1] }
    loop.reduce add [r0: 64] { %y[r0 floordiv 8, i0, r0 mod 8] }
    ```
    becomes
    ```
    loop.reduce add [r0: 49] { %x[r0 floordiv 7, r0 mod 7] }
    loop.reduce add [r0: 8, r1: 8] { %y[r0, i0, r1] }
    ```
    """

    name = "reshape-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for stage in collect_stages(get_entry_function(op)):
            while reshaped := _find_reshaping(stage):
                stage = _Reshaper(LoopBuilder.before_op(stage), reshaped).rebuild(stage)


@dataclass(frozen=True)
class _NewAxes:
    reduction: ReduceOp
    axes: AxisList
    old: Mapping[str, Index]


def _find_reshaping(stage: StageOp) -> _NewAxes | None:
    for reduction in collect_reductions(stage):
        reads = [read for read in collect_stage_reads(stage) if reduction in read.domains]
        counted = [op.index.data for op in reduction.walk() if isinstance(op, IndexOp | HoldsOp)]
        inner = [op for op in reduction.body.walk() if isinstance(op, ReduceOp)]
        addresses = [read.address for read in reads] + counted
        addresses += [extent for op in inner for _, extent in op.axes.data]
        if (
            found := _split_axis(reduction, addresses)
            or _merge_axes(reduction, addresses)
            or _rotate_axes(reduction, reads)
        ):
            return found
    return None


def _replace_axes(
    reduction: ReduceOp, first: int, count: int, axes: AxisList, old: Mapping[str, Index]
) -> _NewAxes:
    before, after = reduction.axes.data[:first], reduction.axes.data[first + count :]
    kept = {name: var(name) for name in reduction.names}
    return _NewAxes(reduction, (*before, *axes, *after), {**kept, **old})


def _split_axis(reduction: ReduceOp, addresses: list[Index]) -> _NewAxes | None:
    divisions = [
        c for x in addresses for c in get_outer_calls(x) if c.function in ("floordiv", "mod")
    ]
    for position, (name, extent) in enumerate(reduction.axes.data):
        for dividend, block in (call.args for call in divisions):
            if dividend == var(name) and block != extent and extent % block == 0:
                axes = (("outer", extent // block), ("inner", block))
                old = {name: var("outer") * block + var("inner")}
                return _replace_axes(reduction, position, 1, axes, old)
    return None


def _merge_axes(reduction: ReduceOp, addresses: list[Index]) -> _NewAxes | None:
    axes = reduction.axes.data
    for position, ((outer, rows), (inner, columns)) in enumerate(pairwise(axes)):
        slopes = [(split_linear(x, outer), split_linear(x, inner)) for x in addresses]
        if columns != 0 and all(a and b and a[0] == b[0] * columns for a, b in slopes):
            old = {outer: var("both") // columns, inner: var("both") % columns}
            return _replace_axes(reduction, position, 2, (("both", rows * columns),), old)
    return None


def _rotate_axes(reduction: ReduceOp, reads: list[Read]) -> _NewAxes | None:
    """Rotate a long axis innermost in a contraction with weights, which pack in any order."""
    axes, kept = reduction.axes.data, {name: var(name) for name in reduction.names}
    has_weights = any(get_constant_array(read.source) is not None for read in reads)
    if not has_weights or len(axes) < 2 or not all(isinstance(n, int) for _, n in axes):
        return None
    if reduction.is_order_sensitive:
        return None
    first, last = (Ranges().interval(axes[n][1])[0] for n in (0, -1))
    return _NewAxes(reduction, (*axes[1:], axes[0]), kept) if last < _SHORT_AXIS <= first else None


class _Reshaper(Cloner):
    def __init__(self, b: LoopBuilder, reshaped: _NewAxes) -> None:
        super().__init__(b)
        self.reshaped = reshaped

    def reduce(self, op: ReduceOp, at: Point) -> SSAValue:
        if op is not self.reshaped.reduction:
            return super().reduce(op, at)
        axes = tuple((name, at.index(extent)) for name, extent in self.reshaped.axes)
        return self.clone_reduction_over(op, at, axes, self.reshaped.old)


@dataclass(frozen=True)
class FactorReductionsPass(ModulePass):
    """Splits a long reduction with few results, or down columns, into chunks that run in parallel.

    ```
    %y = loop.stage [] { loop.reduce add [r0: 65536] { %x[r0] } }
    ```
    becomes
    ```
    %p = loop.stage [i0: 4] { loop.reduce add [r0: 16384] { %x[i0 * 16384 + r0] } }
    %y = loop.stage [] { loop.reduce add [r0: 4] { %p[r0] } }
    ```
    """

    name = "factor-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        hints = SizeHints(function)
        for stage in collect_stages(function):
            factor_reductions(stage, hints)
        erase_unused_ops(function)


def factor_reductions(stage: StageOp, hints: SizeHints) -> None:
    """Replace `stage` if any of its reductions should be split into chunks."""
    outermost = (op for op in stage.block.ops if isinstance(op, ReduceOp))
    if chunks := {op: n for op in outermost if (n := _choose_chunk_length(stage, op, hints))}:
        b = LoopBuilder.before_op(stage)
        partials = {op: _build_partials(b, stage, op, length) for op, length in chunks.items()}
        _Combiner(b, stage, partials).rebuild(stage)


def _choose_chunk_length(stage: StageOp, reduction: ReduceOp, hints: SizeHints) -> int | None:
    """Return the chunk length along the first axis, or None to leave `reduction` unsplit."""
    if not reduction.names or variables(*reduction.indices()) & set(stage.names):
        return None
    if reduction.is_order_sensitive:
        return None
    if get_dtype(reduction.result) == BOOL and is_view(reduction) and not stage.names:
        return None  # A search of a mask usually exits early, and is cheap otherwise.
    (name, extent), *inner = reduction.axes.data
    result = spec_of(stage.result)
    outputs, steps = hints.estimate(result.size), math.prod(hints.estimate(n) for _, n in inner)
    reads = [read for read in collect_stage_reads(stage) if reduction in read.domains]
    streamed = [read for read in reads if name in variables(*read.index)]
    if not streamed or not outputs * steps:
        return None
    row_bytes = max(_estimate_stride_bytes(read, reduction.names[-1], hints) for read in streamed)
    axes = {axis for axis, size in stage.axes.data if size != 1}
    is_product = not any(axes <= variables(*x.index) - x.blocks.keys() for x in streamed)
    if is_product and outputs > _SMALL_PRODUCT:
        return _choose_cache_block(extent, steps, streamed, hints)
    if row_bytes > 2 * get_dtype(reduction.result).itemsize and outputs > 1:
        length = max(_CHUNK_BYTES // row_bytes, _MIN_ROWS * (16 if is_product else 1)) // steps
    elif outputs < _ENOUGH_OUTPUTS:
        ranges = Ranges().with_axes(stage.axes.data + reduction.axes.data)
        cost = hints.estimate(estimate_instruction_count(reduction.block, ranges)) + 1
        length = _CHUNK_INSTRUCTIONS // (steps * cost)
    else:
        return None
    length = 1 << max(length.bit_length() - 1, 0)
    if isinstance(extent, int):
        return length if extent >= 4 * length else None
    return length if isinstance(result.size, int) and not is_product else None


def _choose_cache_block(
    extent: Index, steps: int, reads: list[Read], hints: SizeHints
) -> int | None:
    """Return a chunk length if one panel of the weights would not stay cached from row to row."""
    for read in reads:
        rows = [hints.estimate(n) for name, n in read.axes if name not in variables(*read.index)]
        if get_constant_array(read.source) is not None and math.prod(rows) >= _MANY_ROWS:
            depth = _PANEL_DEPTH_BYTES // get_dtype(read.source).itemsize
            if isinstance(extent, int) and extent > 1 and extent * steps > 3 * depth:
                return math.ceil(extent / math.ceil(extent * steps / depth))
    return None


def _estimate_stride_bytes(read: Read, axis: str, hints: SizeHints) -> int:
    """Return the byte distance between the first two iterations of `read` along `axis`."""
    origin = {name: 0 for name, _ in read.axes} | dict.fromkeys(read.load.loaded_indices, 0)
    first, second = (substitute(read.address, origin | {axis: step}) for step in (0, 1))
    return abs(hints.estimate(second - first)) * get_dtype(read.source).itemsize


def _build_partials(b: LoopBuilder, stage: StageOp, reduction: ReduceOp, length: int) -> SSAValue:
    """Build the stage `[chunk, ...]` that holds the partial reduction of each chunk."""
    (name, extent), *inner = reduction.axes.data
    shape = (ceil_div(extent, length), *spec_of(stage.result).shape)
    cloner = Cloner(b)

    def build_element(index: Shape) -> SSAValue:
        ranges = Ranges().with_axes(zip(map(str, index), shape, strict=True))
        at = Point(dict(zip(stage.names, index[1:], strict=True)), ranges)
        for op in stage.block.ops:
            if op is reduction:
                break
            at.values[op.results[0]] = cloner.op(op, at)
        start = index[0] * length
        axes = ((name, ranges.simplify(minimum(length, extent - start))), *inner)
        old = {other: var(other) for other, _ in inner} | {name: var(name) + start}
        return cloner.clone_reduction_over(reduction, at, axes, old)

    return b.stage(shape, build_element).result


class _Combiner(Cloner):
    def __init__(self, b: LoopBuilder, stage: StageOp, partials: dict[ReduceOp, SSAValue]) -> None:
        super().__init__(b)
        self.names = stage.names
        self.partials = partials

    def reduce(self, op: ReduceOp, at: Point) -> SSAValue:
        if op not in self.partials:
            return super().reduce(op, at)
        partial, index = self.partials[op], [at.index(var(name)) for name in self.names]
        chunks = spec_of(partial).shape[:1]
        return self.b.reduce(op.reducer.data, chunks, lambda c: self.b.load(partial, [*c, *index]))
