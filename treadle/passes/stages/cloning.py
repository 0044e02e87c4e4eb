"""Clones the body of a stage at other indices. All stage rewrites are built on this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from treadle.dialects import graph
from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.index import Index, Ranges, substitute, var
from treadle.dialects.loop import (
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
from treadle.dialects.loop.analysis import AxisList, match_index_expression
from treadle.dialects.program import walk_tensor_ops
from treadle.dialects.types import Shape, get_dtype, get_dtype_kind, spec_of


@dataclass(frozen=True)
class Point:
    """Maps the axes and values of the body being cloned to those of the new stage."""

    axes: Mapping[str, Index]
    ranges: Ranges
    values: dict[SSAValue, SSAValue] = field(default_factory=dict)

    def index(self, index: Index) -> Index:
        return self.ranges.simplify(substitute(index, self.axes))

    def binding(self, names: Shape, extents: Shape, axes: Mapping[str, Index]) -> Point:
        """Return the point inside new loops `names`; `axes` gives the old axes in terms of them."""
        ranges = self.ranges.with_axes(zip(map(str, names), extents, strict=True))
        return Point({**self.axes, **axes}, ranges, self.values)


class Cloner:
    """Clones bodies without their schedule. Subclasses override `load` or `reduce`."""

    def __init__(self, b: LoopBuilder) -> None:
        self.b = b

    def rebuild(self, stage: StageOp) -> StageOp:
        """Replace a stage by its copy."""
        shape = spec_of(stage.result).shape

        def build_element(index: Shape) -> SSAValue:
            ranges = Ranges().with_axes(zip(map(str, index), shape, strict=True))
            return self.element(stage, index, ranges)

        copy = self.b.stage(shape, build_element)
        copy.location = stage.location
        Rewriter.replace_op(stage, [], copy.results)
        return copy

    def element(self, stage: StageOp, index: Shape, ranges: Ranges) -> SSAValue:
        return self.block(stage.block, Point(dict(zip(stage.names, index, strict=True)), ranges))

    def block(self, block: Block, at: Point) -> SSAValue:
        for op in block.ops:
            if op.results:
                at.values[op.results[0]] = self.op(op, at)
        return at.values[get_yielded_values(block)[0]]

    def op(self, op: Operation, at: Point) -> SSAValue:
        match op:
            case LoadOp():
                return self.load(op, at)
            case ReduceOp():
                return self.reduce(op, at)
            case IfOp():
                return self._clone_if(op, at)
            case IndexOp():
                return self.b.index(at.index(op.index.data), get_dtype(op.result))
            case HoldsOp():
                return self.b.holds(at.index(op.index.data))
        assert isinstance(op, ValueOp)
        return self.b.like(op, [at.values[operand] for operand in op.operands])

    def load(self, op: LoadOp, at: Point) -> SSAValue:
        axes = dict(at.axes)
        loaded: list[SSAValue] = []
        for name, value in op.loaded_indices.items():
            counted = match_index_expression(at.values[value])
            axes[name] = var(f"v{len(loaded)}") if counted is None else counted
            loaded += [at.values[value]] * (counted is None)
        return self.b.load(op.source, [*map(replace(at, axes=axes).index, op.index.data)], loaded)

    def reduce(self, op: ReduceOp, at: Point) -> SSAValue:
        axes = tuple((name, at.index(extent)) for name, extent in op.axes.data)
        return self.clone_reduction_over(op, at, axes, {name: var(name) for name in op.names})

    def clone_reduction_over(
        self, op: ReduceOp, at: Point, axes: AxisList, old: Mapping[str, Index]
    ) -> SSAValue:
        """Clone `op` as a reduction over `axes`; `old` gives its own axes in terms of those."""
        if any(extent == 0 for _, extent in axes):
            return self.b.constant(
                get_reducer_identity(op.reducer.data, dtype := get_dtype(op.result)), dtype
            )
        kept = {name: extent for name, extent in axes if extent != 1}

        def build_term(names: Shape) -> SSAValue:
            new = {name: 0 for name, _ in axes} | dict(zip(kept, names, strict=True))
            renamed = {name: substitute(index, new) for name, index in old.items()}
            return self.block(op.block, at.binding(names, (*kept.values(),), renamed))

        total = self.b.reduce(op.reducer.data, (*kept.values(),), build_term)
        copy = total.owner
        assert isinstance(copy, ReduceOp)
        # Inlining a product into a plain sum must not turn that sum into a contraction.
        if copy.product and not op.fused_product and get_dtype_kind(get_dtype(total)) == "f":
            copy.update_settings(round_products=True)
        return total

    def _clone_if(self, op: IfOp, at: Point) -> SSAValue:
        assert isinstance(op.condition.owner, HoldsOp)
        condition = at.index(op.condition.owner.index.data)
        if (known := at.ranges.evaluate_constraint(condition)) is not None:
            return self.block(op.regions[not known].block, at)
        return self.b.select_if_nonnegative(
            condition,
            lambda: self.block(
                op.then_body.block, replace(at, ranges=at.ranges.with_constraint(condition))
            ),
            lambda: self.block(
                op.else_body.block, replace(at, ranges=at.ranges.with_constraint(-condition - 1))
            ),
        )


def collect_stages(function: FuncOp) -> list[StageOp]:
    return [op for op in walk_tensor_ops(function.body.block) if isinstance(op, StageOp)]


def erase_unused_ops(function: FuncOp) -> None:
    """Erase unused stages and constants, and unused values within the remaining stages."""
    for op in list(function.body.walk(reverse=True, region_first=True)):
        removable = isinstance(op, StageOp | graph.ConstantOp | ValueOp | LoadOp | ReduceOp | IfOp)
        if removable and op.results[0].first_use is None:
            Rewriter.erase_op(op)
