"""Index expressions over `lane`, as vectors of integers and as masks."""

from functools import partial, reduce

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.ir import SSAValue

from treadle.dialects.index import Call, Index, evaluate, maximum, minimum, var, variables
from treadle.dialects.index.expr import (
    Monomial,
    as_call,
    from_terms,
    get_factor_variables,
    get_terms,
)
from treadle.dialects.loop import LANE
from treadle.dialects.types import INT32, INT64, Array, DType, make_value_type
from treadle.lowering.indices import IndexLowering, apply_call, multiply

_I32_LIMIT = 2**31 - 2


class LaneLowering:
    """Uses i32 wherever the values provably fit, since that needs half as many registers."""

    def __init__(self, indices: IndexLowering, lanes: int) -> None:
        self.e = indices.e
        self.indices = indices
        self.lanes = lanes
        self.ranges = indices.ranges.within({LANE: (0, lanes - 1)})

    def holds(self, index: Index, is_combined: bool) -> SSAValue:
        """Emit the mask `index >= 0`. `is_combined` means that it is combined with another mask."""
        if call := as_call(index, "min") or as_call(index, "max"):
            join = arith.AndIOp if call.function == "min" else arith.OrIOp
            is_combined |= variables(index) != {LANE}
            return reduce(partial(self.e.op, join), (self.holds(x, is_combined) for x in call.args))
        uniform, table, mixed = self._split_terms(index)
        if mixed != 0 or np.abs(table).max() > _I32_LIMIT:
            return self.e.cmpi("sge", self.value(index, self._select_dtype(index)), 0)
        if not table.any():
            # LLVM 22 miscompiles a load masked by one broadcast bit and a constant, so emit an
            # equivalent comparison with non-uniform lanes.
            uniform, table = minimum(maximum(uniform, -1), 0) * self.lanes, np.arange(self.lanes)
        # Beyond these bounds all lanes agree, so the scalar can be clamped to fit an i32.
        clamped = minimum(maximum(uniform, -int(table.max()) - 1), -int(table.min()))
        thresholds = self.e.table((-table - 1).astype(INT32))
        if is_combined:
            # For AVX2, LLVM 22 crashes on a mask that is constant in part, or drops it from a load.
            with self.e.at(0):
                zeros = self.e.op(vector.BroadcastOp, self.e.emit_opaque_zero(), to=thresholds.type)
                thresholds = self.e.op(arith.AddiOp, thresholds, zeros)
        return self.e.cmpi("sgt", self._broadcast(clamped, INT32), thresholds)

    def value(self, index: Index, dtype: DType) -> SSAValue:
        """Emit `index` as a vector. Intermediate overflow does not affect a result that fits."""
        uniform, table, mixed = self._split_terms(index)
        parts = [
            multiply(self.e, [self._emit_factor(factor, dtype) for factor in monomial], coefficient)
            for monomial, coefficient in get_terms(mixed)
        ]
        if isinstance(uniform, int):
            table = table + uniform
        else:
            parts.append(self._broadcast(uniform, dtype))
        if table.any() or not parts:
            parts.append(self.e.table(table.astype(dtype)))
        return reduce(partial(self.e.op, arith.AddiOp), parts)

    def _split_terms(self, index: Index) -> tuple[Index, Array, Index]:
        """Return the terms without `lane`, the values of those with only `lane`, and the rest."""
        groups: tuple[list[tuple[Monomial, int]], ...] = [], [], []
        uniform, constant, mixed = groups
        for term in get_terms(index):
            names = frozenset().union(*map(get_factor_variables, term[0]))
            (uniform if LANE not in names else mixed if len(names) > 1 else constant).append(term)
        table = evaluate(from_terms(constant), {LANE: np.arange(self.lanes)})
        return from_terms(uniform), np.broadcast_to(table, self.lanes), from_terms(mixed)

    def _emit_factor(self, factor: str, dtype: DType) -> SSAValue:
        names = variables(var(factor))
        if not isinstance(factor, Call) or LANE not in names or len(names) == 1:
            return self.value(var(factor), dtype)
        exact = self._select_dtype(*factor.args)
        args = [self.value(arg, exact) for arg in factor.args]
        return self.e.resize(apply_call(self.e, factor, args, self.ranges), dtype, signed=True)

    def _select_dtype(self, *indices: Index) -> DType:
        ends = [end for index in indices for end in self.ranges.interval(index)]
        return INT32 if all(abs(end) <= _I32_LIMIT for end in ends) else INT64

    def _broadcast(self, index: Index, dtype: DType) -> SSAValue:
        with self.e.at(self.indices.get_scope_depth(index)):
            scalar = self.e.resize(self.indices.integer(index), dtype, signed=True)
            return self.e.op(vector.BroadcastOp, scalar, to=make_value_type(dtype, self.lanes))
