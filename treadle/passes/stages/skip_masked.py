"""Finds where the rows of causal attention end, so that tiles need not compute beyond that."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import BindSizeOp
from treadle.dialects.index import Ranges, maximum, var, variables
from treadle.dialects.loop import LoopBuilder, ReduceOp, StageOp
from treadle.dialects.loop.analysis import collect_reductions
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.types import INT64, Shape
from treadle.passes.remarks import remark
from treadle.passes.stages.cloning import collect_stages
from treadle.passes.stages.masked_suffixes import Assumption, Suffix, SuffixAnalysis
from treadle.passes.stages.reductions import factor_reductions
from treadle.passes.stages.value_bounds import BoundBuilder, UnboundedError
from treadle.passes.stages.vectorize import Vectorizer
from treadle.runtime.target import find_target

_MIN_STEPS = "_min_steps"
"""A size that is 0 until a guard fails, and then exceeds every extent for the rest of the call.

All layers share this one name, so that their kernels stay equal.
"""
_ALL_STEPS = 1 << 48


@dataclass(frozen=True)
class SkipMaskedPass(ModulePass):
    """Marks the reductions of a causally masked softmax and of its product with the values.

    The mask is a comparison of positions or a triangular constant, and it masks with `-inf`.
    A skipped term would be NaN if its value were not finite, or if an added mask met a score of
    NaN or infinity. A run-time guard bounds those operands, and nothing is skipped if it fails.

    ```
    loop.reduce add [r0: 1024] { %weights[i0, r0] * %v[r0, i1] }
    ```
    becomes
    ```
    %steps = loop.stage [] { 0 if all of %v[1:] is finite, else 2^48 }
    graph.bind_size %steps _min_steps monotonic = true
    loop.reduce add [r0: 1024] until = max(_min_steps, i0 + 1) { %weights[i0, r0] * %v[r0, i1] }
    ```
    """

    name = "skip-masked"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        vectorizer = Vectorizer(SizeHints(function), find_target(self.target))
        guarded: dict[Block | None, set[Assumption]] = defaultdict(set)
        for reduction, suffix in _find_skippable(collect_stages(function)):
            stage = reduction.parent_op()
            assert isinstance(stage, StageOp)
            if unguarded := [x for x in suffix.assumptions if x not in guarded[stage.parent]]:
                try:
                    _insert_guard(stage, unguarded, vectorizer)
                except UnboundedError as error:
                    remark(stage, f"masked terms are not skipped: {error} might give NaN there")
                    continue
                guarded[stage.parent].update(unguarded)
            start = Ranges().with_axes(stage.axes.data).simplify(suffix.start)
            until = maximum(start, var(_MIN_STEPS)) if suffix.assumptions else start
            reduction.update_settings(until=until)


def _find_skippable(stages: list[StageOp]) -> list[tuple[ReduceOp, Suffix]]:
    """In program order, the products with a neutral suffix, and the reductions that feed them."""
    analysis = SuffixAnalysis()
    for stage in stages:
        analysis.visit(stage)
    attended: set[SSAValue] = set()
    skippable: set[ReduceOp] = set()
    for stage in reversed(stages):
        neutral = [op for op in collect_reductions(stage) if op in analysis.neutral]
        is_masked = neutral or stage.result in analysis.suffixes
        if any(op.product for op in neutral) or (is_masked and stage.result in attended):
            attended.update(stage.sources())
            skippable.update(neutral)
    return [(op, suffix) for op, suffix in analysis.neutral.items() if op in skippable]


def _insert_guard(user: StageOp, assumptions: list[Assumption], vectorizer: Vectorizer) -> None:
    """Before `user`, raise `_MIN_STEPS` unless all of `assumptions` hold."""
    block = Block()  # Detached, so that nothing is inserted if a value has no bound.
    b, outer = LoopBuilder(block), LoopBuilder(block)
    b.location = outer.location = user.location

    def build_steps(_: Shape) -> SSAValue:
        bounds = [_build_bound(assumption, b, outer) for assumption in assumptions]
        holds = reduce(partial(b.apply, "and"), [b.apply("lt", x, math.inf) for x in bounds])
        return b.apply("select", holds, 0, b.constant(_ALL_STEPS, INT64))

    try:
        steps = b.stage((), build_steps).result
    except UnboundedError:
        block.drop_all_references()
        raise
    binding = BindSizeOp.from_settings([steps], (), (), {"variable": _MIN_STEPS, "monotonic": True})
    b.insert(binding)
    for stage in list(block.ops):
        if isinstance(stage, StageOp):
            factor_reductions(stage, vectorizer.hints)
    for stage in block.ops:
        if isinstance(stage, StageOp):
            vectorizer.schedule(stage)
    Rewriter.inline_block(block, InsertPoint.before(user))


def _build_bound(assumption: Assumption, b: LoopBuilder, outer: LoopBuilder) -> SSAValue:
    """A number that is below infinity only if `assumption` holds throughout the masked suffix."""
    value, axes, start, allows_negative_infinity = assumption
    *outer_axes, (column, extent) = axes
    ranges = Ranges().with_axes(outer_axes)
    first = ranges.simplify(maximum(ranges.extremes(start, ranges.bounds)[0], 0))
    rows = variables(start).intersection(ranges.bounds)
    region = ranges.within({column: (first, extent - 1)})
    builder = BoundBuilder(b, outer, region, rows, frozenset([column]))
    return (builder.bound_above if allows_negative_infinity else builder.bound_magnitude)(value)
