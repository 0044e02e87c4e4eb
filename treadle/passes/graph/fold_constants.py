"""Evaluates ops that depend only on constants at compile time, with the oracle."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    BroadcastOp,
    ConstantOp,
    GraphBuilder,
    GraphOp,
    Kind,
    ReshapeOp,
    TransposeOp,
    get_constant_array,
)
from treadle.dialects.graph.constants import get_referenced_sizes
from treadle.dialects.interpreter import Interpreter
from treadle.dialects.types import Array, spec_of
from treadle.errors import BoundsError, CheckError
from treadle.passes.graph.matching import get_broadcast_constant, get_static_shape, strip_broadcast
from treadle.passes.graph.rules import apply_rules, rule
from treadle.passes.remarks import remark

ALWAYS_FOLDED_BYTES = 1 << 12
"""A result may be this large even when its operands are smaller."""
MAX_ELEMENTS = 1 << 18
"""Above this, NumPy would take a noticeable part of the compile time."""
_MAX_CHAIN_DEPTH = 24


@rule(TransposeOp, ReshapeOp)
def fold_constant_view(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    """Fold to a NumPy view, which copies no elements, so there is no size limit."""
    array = get_constant_array(op.operands[0])
    if array is None or (isinstance(op, ReshapeOp) and not array.flags.c_contiguous):
        return None
    return None if get_referenced_sizes(op) else b.constant(op.evaluate({}, array))


@rule(GraphOp)
def evaluate_constant(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    if isinstance(op, ConstantOp | BroadcastOp):
        return None
    stored, arrays = 0, {}
    for operand in op.operands:
        source = get_constant_array(strip_broadcast(operand))
        if source is None or (array := get_broadcast_constant(operand)) is None:
            return None
        stored += source.nbytes
        arrays[operand] = array
    if (shape := get_static_shape(op.spec.shape)) is None or get_referenced_sizes(op):
        return None
    size = math.prod(shape)
    read = [] if op.KIND is Kind.INJECTIVE else [array.size for array in arrays.values()]
    if max([size, *read]) > MAX_ELEMENTS or size * op.spec.dtype.itemsize > max(
        stored, ALWAYS_FOLDED_BYTES
    ):
        remark(op, "not folded: the constant would be too large")
        return None
    try:
        (result,) = Interpreter().run(op, arrays)
    except BoundsError, CheckError:
        return None  # The program reports it when it runs.
    return b.constant(result)


def precompute_constant(b: GraphBuilder, value: SSAValue) -> SSAValue:
    """Fold `value`, at any size, if a short op chain computes it from constants no smaller."""
    ops: dict[GraphOp, None] = {}

    def collect_producers(x: SSAValue, depth: int) -> bool:
        op = x.owner
        if not isinstance(op, GraphOp) or depth > _MAX_CHAIN_DEPTH:
            return False
        if op.get_indices_to_check() or get_referenced_sizes(op):
            return False
        if op in ops or all(collect_producers(operand, depth + 1) for operand in op.operands):
            ops[op] = None
        return op in ops

    if not collect_producers(value, 0):
        return value
    stored = sum(op.array.size for op in ops if isinstance(op, ConstantOp))
    if math.prod(get_static_shape(spec_of(value).shape) or ()) > stored:
        return value
    arrays: dict[SSAValue, Array] = {}
    for op in ops:
        (arrays[op.result],) = Interpreter().run(op, {x: arrays[x] for x in op.operands})
    return b.constant(arrays[value])


@rule(ConstantOp)
def shrink_splat(op: ConstantOp, b: GraphBuilder) -> SSAValue | None:
    """[c, c, c] = broadcast(c)"""
    array = op.array
    if array.size < 2 or not op.elements.data.is_splat:
        return None
    return b.broadcast(b.constant(array.flat[0]), array.shape)


RULES = (fold_constant_view, evaluate_constant, shrink_splat)


@dataclass(frozen=True)
class FoldConstantsPass(ModulePass):
    """Replace ops on constants by their results, and a repeated number by a broadcast of it.

    A result beyond 4 KB must not be larger than its operands, so a broadcast is never written out.
    Transposes and reshapes of weights become NumPy views, at any size.

    Before:
        %a = graph.constant dense<[1.0, 4.0]> : tensor<2xf32>
        %y = graph.sqrt %a

    After:
        %y = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
    """

    name = "fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
