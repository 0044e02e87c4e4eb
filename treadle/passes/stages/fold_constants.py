"""Evaluates at compile time the stages that only rearrange constants, such as packed weights."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

from numpy.lib.stride_tricks import as_strided
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import ConstantOp, get_constant_array
from treadle.dialects.index import Index
from treadle.dialects.index.expr import get_outer_calls, get_terms
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.interpreter import Interpreter
from treadle.dialects.loop import FunctionOp, LoopOp, ReduceOp, StageOp
from treadle.dialects.loop.analysis import collect_stage_reads, get_tensor_consumers, is_view
from treadle.dialects.program import evaluate_shape, get_entry_function
from treadle.dialects.types import Array, spec_of
from treadle.passes.stages.cloning import collect_stages, erase_unused_ops

_MAX_GROWTH = 64


@dataclass(frozen=True)
class FoldConstantStagesPass(ModulePass):
    """Replaces a stage that copies constants into a new layout by a constant in that layout.

    ```
    %w = graph.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
    %p = loop.stage [i0: 2, i1: 2] { %w[i1, i0] }
    ```
    becomes
    ```
    %p = graph.constant dense<[[1, 3], [2, 4]]> : tensor<2x2xi32>
    ```
    """

    name = "fold-constant-stages"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        for stage in filter(_only_rearranges_constants, collect_stages(function)):
            arrays = {x: a for x in stage.sources() if (a := get_constant_array(x)) is not None}
            view = _make_strided_view(stage, arrays)
            constant = ConstantOp.of(Interpreter().run(stage, arrays)[0] if view is None else view)
            constant.location = stage.location
            Rewriter.replace_op(stage, constant)
        erase_unused_ops(function)


def _make_strided_view(stage: StageOp, arrays: Mapping[SSAValue, Array]) -> Array | None:
    """Return `stage` as a strided view of its source, so weights are copied only when stored."""
    if not is_view(stage) or len(reads := collect_stage_reads(stage)) != 1:
        return None
    array, index, ranges = arrays[reads[0].source], reads[0].index, reads[0].ranges
    is_linear = all(len(term) < 2 for x in index for term, _ in get_terms(x))
    if (
        not is_linear
        or any(map(get_outer_calls, index))
        or not all(map(ranges.can_prove_in_bounds, index, array.shape, strict=True))
    ):
        return None
    offset: Index = sum(map(operator.mul, index, array.strides, strict=True))
    origin = dict.fromkeys(stage.names, 0)
    start, *steps = (
        evaluate_shape([offset], at)[0] for at in (origin, *[origin | {x: 1} for x in origin])
    )
    strides = [step - start for step in steps]
    offset_view = array[tuple(slice(n, None) for n in evaluate_shape(index, origin))]
    return as_strided(
        offset_view, evaluate_shape(spec_of(stage.result).shape, {}), strides, writeable=False
    )


def _only_rearranges_constants(stage: StageOp) -> bool:
    arrays = [get_constant_array(source) for source in stage.sources()]
    stored, size = (
        sum(array.size for array in arrays if array is not None),
        spec_of(stage.result).size,
    )
    return (
        all(array is not None for array in arrays)
        and isinstance(size, int)
        and size <= stored * _MAX_GROWTH
        and all(isinstance(consumer, StageOp) for consumer in get_tensor_consumers(stage.result))
        and not any(
            isinstance(op, FunctionOp | ReduceOp)
            or (isinstance(op, LoopOp) and any(map(is_size_name, op.get_free_variables())))
            for op in stage.walk()
        )
    )
