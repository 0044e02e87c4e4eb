"""Turns a function of a pass file into a graph, for arguments of given types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import ConstantOp
from treadle.dialects.index import variables
from treadle.dialects.program import evaluate_shape, get_entry_function, get_return_op
from treadle.dialects.types import Array, Spec
from treadle.errors import PassFileError
from treadle.frontends.numpy.program import trace_function
from treadle.frontends.numpy.trace import get_operand_trace
from treadle.patterns.calls import inline_kernels
from treadle.patterns.lifting import lift, sample_sizes
from treadle.patterns.terms import Term, TermGraph

Function = Callable[..., object]


@dataclass(frozen=True)
class Traced:
    function: FuncOp
    inputs: list[Term]
    outputs: list[Term]


def trace(function: Function, specs: Sequence[Spec]) -> Traced:
    """Trace `function` on `specs`. Raise whatever `function` raises, or `SizeNeededError`."""
    if symbols := sorted(variables(*[dim for spec in specs for dim in spec.shape])):
        samples = sample_sizes(symbols)
        fixed = [[spec.with_substituted_sizes(sizes) for spec in specs] for sizes in samples]
        traced = lift(
            [_trace_static(function, static_specs) for static_specs in fixed], samples, specs
        )
    else:
        traced = _trace_static(function, specs)
    inline_kernels(traced)
    graph = TermGraph(traced.body.block)
    return Traced(
        traced, [graph[x] for x in traced.args], [graph[x] for x in get_return_op(traced).operands]
    )


def _trace_static(function: Function, specs: Sequence[Spec]) -> FuncOp:
    placeholders = [
        np.broadcast_to(np.zeros((), dtype), evaluate_shape(shape, {})) for dtype, shape in specs
    ]
    traced = trace_function(_call_function, [function, *placeholders], {})
    if (entry := get_entry_function(traced.module)).args[len(specs) :]:
        _inline_captures(entry, traced.convention.fill_slots([*placeholders]), len(specs))
    return entry


def _call_function(function: Function, *arguments: Array) -> tuple[object, ...]:
    get_operand_trace(*arguments).is_pattern = True
    returned = function(*[argument.copy() for argument in arguments])  # It may write to them.
    results = returned if isinstance(returned, tuple | list) else [returned]
    if not results or not all(isinstance(x, np.ndarray | np.generic) for x in results):
        raise PassFileError(f"must return an array or a tuple of them, not {returned!r}")
    # Copy each result, so that a duplicated or constant array is still an output.
    return tuple(get_operand_trace(*arguments).tracer(x).copy() for x in results)


def _inline_captures(entry: FuncOp, inputs: Sequence[object], count: int) -> None:
    """Replace the inputs after the first `count`, which are captured values, with constants."""
    block = entry.body.block
    for argument in reversed(block.args[count:]):
        constant = ConstantOp.of(np.array(inputs[argument.index]))
        Rewriter.insert_op(constant, InsertPoint.at_start(block))
        argument.replace_all_uses_with(constant.result)
        block.erase_arg(argument)
