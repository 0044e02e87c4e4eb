"""Fuses the source's own products into its sums, which the option `fp_contract` permits."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.graph import (
    FunctionOp,
    GraphBuilder,
    GraphOp,
    Kind,
    ReduceOp,
    get_constant_array,
)
from treadle.dialects.types import FLOAT32, FLOAT64, get_dtype, spec_of
from treadle.passes.graph.matching import get_operand_orders, operands_of
from treadle.passes.graph.rules import apply_rules, rebuild, rule


def _forwards_elements(op: GraphOp) -> bool:
    if isinstance(op, ReduceOp):
        return op.reducer.data in ("max", "min")
    return op.KIND in (Kind.BROADCAST, Kind.INJECTIVE) or op.name == "graph.neg"


def _is_product(value: SSAValue) -> bool:
    """Return whether `value` may hold rounded products, possibly moved, selected or negated."""
    pending, seen = [value], {value}
    while pending:
        if operands_of(value := pending.pop(), "mul"):
            return True
        if isinstance(op := value.owner, GraphOp) and _forwards_elements(op):
            sources = {x for x in op.operands if get_dtype(x) == get_dtype(value)} - seen
            pending += sources
            seen |= sources
    return False


def _is_square(value: SSAValue) -> bool:
    return len(set(operands_of(value, "mul"))) == 1


def _get_fusable_factors(op: FunctionOp, product: SSAValue, other: SSAValue) -> Sequence[SSAValue]:
    factors = operands_of(product, "mul")
    if not factors or not product.has_one_use():
        return ()
    if op.spec.dtype not in (FLOAT32, FLOAT64) or spec_of(product) != op.spec:
        return ()
    # Two products cancel exactly only while both are rounded. A sum of squares cannot cancel.
    squares = op.FUNCTION.name == "add" and _is_square(product) and _is_square(other)
    return factors if squares or not _is_product(other) else ()


def _negate(b: GraphBuilder, x: SSAValue) -> SSAValue:
    array = get_constant_array(x)
    return b.constant(-array) if array is not None and array.size == 1 else b.apply("neg", x)


@rule("add")
def fuse_sum(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """a * b + c = fma(a, b, c)"""
    for addend, product in get_operand_orders(op.operands):
        if factors := _get_fusable_factors(op, product, addend):
            return b.apply("fma", *factors, addend)
    return None


@rule("sub")
def fuse_difference(op: FunctionOp, b: GraphBuilder) -> SSAValue | None:
    """a * b - c = fma(a, b, -c) and c - a * b = fma(a, -b, c)"""
    left, right = op.operands
    if factors := _get_fusable_factors(op, left, right):
        return b.apply("fma", *factors, _negate(b, right))
    if factors := _get_fusable_factors(op, right, left):
        larger, smaller = sorted(factors, key=lambda factor: -spec_of(factor).rank)
        return b.apply("fma", larger, _negate(b, smaller), left)
    return None


@rule(ReduceOp)
def fuse_reduction(op: ReduceOp, b: GraphBuilder) -> SSAValue | None:
    """sum(a * b) is a contraction"""
    (terms,) = op.operands
    is_float_sum = op.reducer.data == "add" and op.spec.dtype in (FLOAT32, FLOAT64)
    if op.contract or not (is_float_sum and operands_of(terms, "mul") and terms.has_one_use()):
        return None
    return rebuild(op, b, terms, contract=True)


RULES = (fuse_sum, fuse_difference, fuse_reduction)


@dataclass(frozen=True)
class FormFmaPass(ModulePass):
    """Fuse a product into the sum, difference or reduction that is its only use.

    It changes results, so only `fp_contract` puts it in the pipeline. Run it after `graph-cse`.
    A product that is broadcast into the sum is left alone, and so are two products that could
    cancel: `a * a - b * b` must be zero where `a == b`.

    Before:
        %p = graph.mul %a, %b
        %y = graph.add %p, %c

    After:
        %y = graph.fma %a, %b, %c
    """

    name = "form-fma"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
