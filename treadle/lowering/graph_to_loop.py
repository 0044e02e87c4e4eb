"""Turns each primitive of the graph into one stage, by the op's own compute definition."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects import graph
from treadle.dialects.graph.indexing import IndexedOp
from treadle.dialects.index import Index
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import CheckOp, LoopBuilder
from treadle.dialects.loop.stages import NO_INVALID_INDEX
from treadle.dialects.program import (
    SIZE_HINTS,
    SizeHints,
    get_entry_function,
    get_overwritten_inputs,
    get_return_op,
    walk_tensor_ops,
)
from treadle.dialects.settings import Axes, get_custom_error
from treadle.dialects.types import INT64, Shape, spec_of
from treadle.errors import UnsupportedError
from treadle.passes.graph.placement import (
    donate_to_branches,
    materialize_reads_before_updates,
    sink_views,
)


@dataclass(frozen=True)
class ConvertGraphToLoopPass(ModulePass):
    """Makes a stage of each primitive, and a `loop.check` of each index that needs one.

    ```
    %y = graph.exp %x : tensor<4xf32>
    ```
    becomes
    ```
    %y = loop.stage [i0: 4] {
      %0 = loop.load %x[i0] : f32
      %1 = loop.exp %0 : f32
      loop.yield %1
    } : tensor<4xf32>
    ```
    """

    name = "convert-graph-to-loop"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        _hint_bound_sizes(function)
        donate_to_branches(function)
        sink_views(function, materialize_reads_before_updates(function))
        # Iterate in reverse, so that an op can still inspect the producers of its operands.
        for node in reversed(list(walk_tensor_ops(function.body.block))):
            if isinstance(node, graph.GraphOp):
                _convert_op(node)
        _copy_shared_results(function)


def _hint_bound_sizes(function: FuncOp) -> None:
    """Give the cost model a hint for each data-dependent size: half of its limit."""
    hints = SizeHints(function)
    for op in walk_tensor_ops(function.body.block):
        for name, limit in op.get_bound_sizes().items() if isinstance(op, graph.ControlOp) else ():
            if limit is not None:
                hints.setdefault(name, max(hints.estimate(limit), 0) // 2 + 1)
    if hints != SizeHints(function):
        function.attributes[SIZE_HINTS] = Axes(tuple(hints.items()))


def _convert_op(op: graph.GraphOp) -> None:
    if isinstance(op, graph.CompositeOp):
        raise UnsupportedError(
            f"{op.name} must be expanded first: run legalize", get_op_location(op)
        )
    b = LoopBuilder.before_op(op)
    for indices, limit in op.get_indices_to_check():
        lower = -limit if isinstance(op, IndexedOp) and op.wraps else 0
        invalid = _find_invalid_index(b, indices, lower, limit)
        b.emit(CheckOp, [invalid], limit=limit, error=get_custom_error(op) or None)
    if isinstance(op, graph.PrimitiveOp):
        dtype, shape = op.spec
        empty = 0 in shape
        stage = b.stage(shape, lambda i: b.constant(0, dtype) if empty else op.compute(b, i))
        Rewriter.replace_op(op, [], stage.results)


def _find_invalid_index(b: LoopBuilder, indices: SSAValue, lower: Index, limit: Index) -> SSAValue:
    def check_element(position: Shape) -> SSAValue:
        index = b.cast(b.load(indices, position), INT64)
        above, below = b.apply("ge", index, b.index(lower)), b.apply("lt", index, b.index(limit))
        invalid = b.apply("max", index, NO_INVALID_INDEX + 1)
        return b.apply("select", b.apply("and", above, below), NO_INVALID_INDEX, invalid)

    return b.stage((), lambda _: b.reduce("max", spec_of(indices).shape, check_element)).result


def _copy_shared_results(function: FuncOp) -> None:
    """Copy each output that is also an input, a constant or another output: it needs a buffer."""
    terminator, overwrites = get_return_op(function), get_overwritten_inputs(function)
    b = LoopBuilder.before_op(terminator)
    for position, value in enumerate(terminator.operands):
        shared = value in function.args or isinstance(value.owner, graph.ConstantOp)
        unchanged = position in overwrites and value is function.args[overwrites[position]]
        if (shared and not unchanged) or value in terminator.operands[:position]:
            terminator.operands[position] = b.copy(value).result
