"""Recognizes dense layers. Putting one into a single kernel is the job of `fuse-stages`."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    DenseOp,
    FunctionOp,
    GeluOp,
    GraphBuilder,
    GraphOp,
    MatmulOp,
    SigmoidOp,
)
from treadle.dialects.types import FLOAT32, FLOAT64, spec_of
from treadle.passes.graph.matching import get_constant_scalar, get_operand_orders
from treadle.passes.graph.rules import apply_rules, rule


@rule("add")
def absorb_bias(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """x @ w + bias = dense(x, w, bias)"""
    for product, bias in get_operand_orders(op.operands):
        matmul = product.owner
        if not isinstance(matmul, MatmulOp) or not product.has_one_use():
            continue
        is_row = all(dim == 1 for dim in spec_of(bias).shape[:-1])
        # 16-bit floats are rounded after each op, but a composite only once.
        if is_row and matmul.spec == op.spec and op.spec.dtype in (FLOAT32, FLOAT64):
            b.location = matmul.location
            return b.emit(DenseOp, *matmul.operands, bias, activation="none")
    return None


def _get_activation_name(op: GraphOp) -> str | None:
    if isinstance(op, GeluOp):
        return "gelu_tanh" if op.approximate.data else "gelu"
    if op.name == "graph.max":
        floor = get_constant_scalar(op.operands[1])
        return "relu" if floor == 0 and math.copysign(1, floor) > 0 else None
    return op.name.removeprefix("graph.")


@rule("max", "tanh", SigmoidOp, GeluOp)
def absorb_activation(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    """f(dense(x, w, bias)) = dense(x, w, bias, f)"""
    dense = op.operands[0].owner
    if not isinstance(dense, DenseOp) or dense.activation.data != "none":
        return None
    if not (activation := _get_activation_name(op)) or not dense.result.has_one_use():
        return None
    b.location = dense.location
    return b.broadcast(b.emit(DenseOp, *dense.operands, activation=activation), op.spec.shape)


RULES = (absorb_bias, absorb_activation)


@dataclass(frozen=True)
class FuseDensePass(ModulePass):
    """Join a matmul, its bias and its activation into one `graph.dense`.

    Before:
        %p = graph.matmul %x, %w
        %s = graph.add %p, %bias
        %y = graph.max %s, %zero

    After:
        %y = graph.dense %x, %w, %bias activation = relu
    """

    name = "fuse-dense"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
