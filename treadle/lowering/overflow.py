"""Detects at run time whether index expressions would overflow 64 bits."""

from collections.abc import Iterable
from functools import partial, reduce

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f64
from xdsl.ir import SSAValue

from treadle.dialects import upstream
from treadle.dialects.index import Index, var
from treadle.dialects.index.expr import Expr, Monomial, get_outer_calls
from treadle.lowering.glue import Glue

_LIMIT = 2**62
"""Half of the i64 range, which leaves headroom for a sum's constant and for rounding."""


def _compute_weights(indices: Iterable[Index]) -> dict[Monomial, int]:
    """Return weights such that no sum overflows if each `|monomial| * weight <= _LIMIT`.

    The products inside a call come before those that it is a factor of.
    """
    weights: dict[Monomial, int] = {}
    seen: set[Expr] = set()

    def visit(index: Index) -> None:
        if isinstance(index, int) or index in seen:
            return
        seen.add(index)
        for call in get_outer_calls(index):
            for arg in call.args:
                visit(arg)
        for monomial, coefficient in () if index.factor else index.terms:
            weights[monomial] = max(weights.get(monomial, 0), abs(coefficient) * len(index.terms))

    for index in indices:
        visit(index)
    return weights


def guard_overflow(e: Glue, indices: Iterable[Index], value: SSAValue, sentinel: int) -> SSAValue:
    """Return `value`, or `sentinel` if any of `indices` would overflow."""
    # Inner products take precedence, because any value computed from an overflow is poison.
    for monomial, weight in reversed(_compute_weights(indices).items()):
        factors = [e.op(upstream.SIToFPOp, e.indices.integer(var(x)), to=f64) for x in monomial]
        magnitude = e.op(math.AbsFOp, reduce(partial(e.op, arith.MulfOp), factors))
        value = e.select(e.cmpf("ogt", magnitude, _LIMIT / weight), sentinel, value)
    return value
