"""Builds run-time bounds on the values within a stage, from reductions over the tensors read."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np
from xdsl.ir import Operation, SSAValue

from treadle.dialects.index import Index, Ranges, maximum, minimum, product, variables
from treadle.dialects.index.ranges import Bounds
from treadle.dialects.loop import (
    CastOp,
    ConstantOp,
    FunctionOp,
    IfOp,
    LoadOp,
    LoopBuilder,
    ReduceOp,
    StageOp,
    get_yielded_values,
)
from treadle.dialects.types import BOOL, Shape, get_dtype, get_dtype_kind, spec_of

_MAGNITUDE_FUNCTIONS = {
    **dict.fromkeys(("add", "sub"), "add"),
    **dict.fromkeys(("max", "min", "select", "neg", "abs"), "max"),
    "mul": "mul",
}
"""For each function, the one that bounds its magnitude when applied to its operands' bounds."""
_SUM_MARGIN = 2
"""Covers the rounding errors of a sum in any order."""


class UnboundedError(Exception):
    """A value has no bound that is cheaper to compute than the value itself."""


@dataclass(frozen=True)
class BoundBuilder:
    """Each bound is NaN or infinite if the value may be. Rounding is monotonic, so it is safe."""

    b: LoopBuilder
    """Builds the scalar arithmetic, within a stage of rank 0."""
    outer: LoopBuilder
    """Builds each reduction over a tensor, before that stage."""
    ranges: Ranges
    """The region of the stage over which the bounds hold."""
    rows: frozenset[str]
    columns: frozenset[str]
    """A stage that is indexed by both of these is too large to read, so its body is bounded."""
    _magnitudes: dict[SSAValue, SSAValue] = field(default_factory=dict, init=False)

    def bound_above(self, value: SSAValue) -> SSAValue:
        """Unlike a bound on the magnitude, this one is not infinite because of a `-inf`."""
        match op := value.owner:
            case ConstantOp():
                return self.b.constant(op.number.value, get_dtype(value))
            case LoadOp():
                return self._bound_load(op, is_signed=True)
            case FunctionOp() if op.FUNCTION.name in ("add", "select"):
                bounds = map(self.bound_above, op.operands[-2:])
                return self.b.apply(_MAGNITUDE_FUNCTIONS[op.FUNCTION.name], *bounds)
        return self.bound_magnitude(value)

    def bound_magnitude(self, value: SSAValue) -> SSAValue:
        if value not in self._magnitudes:
            assert isinstance(value.owner, Operation)
            self._magnitudes[value] = self._build_magnitude(value.owner)
        return self._magnitudes[value]

    def _build_magnitude(self, op: Operation) -> SSAValue:
        b, dtype = self.b, get_dtype(op.results[0])
        match op:
            case ConstantOp():
                return b.constant(abs(op.number.value), dtype)
            case LoadOp():
                return self._bound_load(op, is_signed=False)
            case CastOp() if get_dtype_kind(source := get_dtype(op.operands[0])) != "f":
                return b.constant(1 if source == BOOL else np.iinfo(source).max + 1.0, dtype)
            case CastOp():
                return b.cast(self.bound_magnitude(op.operands[0]), dtype)
            case IfOp():
                sides = (
                    self.bound_magnitude(get_yielded_values(body.block)[0]) for body in op.regions
                )
                return b.apply("max", *sides)
            case ReduceOp() if op.reducer.data == "add":
                inner = replace(self, ranges=self.ranges.with_axes(op.axes.data))
                count = product(
                    self.ranges.compute_upper_bound(extent) for _, extent in op.axes.data
                )
                factor = b.cast(b.index(_SUM_MARGIN * count), dtype)
                return b.apply("mul", inner.bound_magnitude(op.value), factor)
            case FunctionOp():
                return self._bound_function(op)
        raise UnboundedError(op.name)

    def _bound_function(self, op: FunctionOp) -> SSAValue:
        name = op.FUNCTION.name
        is_scaling = name == "div" and _is_scalar(op.operands[1])
        if not (is_scaling or name in ("tanh", "fma") or name in _MAGNITUDE_FUNCTIONS):
            raise UnboundedError(op.name)
        bounds = [self.bound_magnitude(x) for x in op.operands[name == "select" :]]
        if name not in _MAGNITUDE_FUNCTIONS:  # These grow with the magnitudes of their operands.
            return self.b.apply(name, *bounds)
        return reduce(partial(self.b.apply, _MAGNITUDE_FUNCTIONS[name]), bounds)

    def _bound_load(self, op: LoadOp, *, is_signed: bool) -> SSAValue:
        box = [self._find_extremes(op, axis) for axis in range(len(op.index.data))]
        if isinstance(producer := op.source.owner, StageOp):
            rows, columns = (
                frozenset(
                    name
                    for name, index in zip(producer.names, op.index.data, strict=True)
                    if variables(index) & axes
                )
                for axes in (self.rows, self.columns)
            )
            if rows and columns:
                ranges = Ranges(dict(zip(producer.names, box, strict=True)))
                inner = replace(self, ranges=ranges, rows=rows, columns=columns)
                return (inner.bound_above if is_signed else inner.bound_magnitude)(producer.value)
        largest = self.b.load(self._reduce_box(op.source, box, is_signed=is_signed), ())
        return largest if is_signed else self.b.apply("max", largest, 0)

    def _find_extremes(self, op: LoadOp, axis: int) -> Bounds:
        index, last = op.index.data[axis], spec_of(op.source).shape[axis] - 1
        if variables(index) & op.loaded_indices.keys():
            return 0, last
        low, high = self.ranges.extremes(index, self.ranges.bounds)
        return Ranges().simplify(maximum(low, 0)), Ranges().simplify(minimum(high, last))

    def _reduce_box(self, tensor: SSAValue, box: list[Bounds], *, is_signed: bool) -> SSAValue:
        extents: list[Index] = [Ranges().simplify(maximum(y - x + 1, 0)) for x, y in box]
        long_axes = [axis for axis, extent in enumerate(extents) if extent != 1]

        def load_term(steps: Shape) -> SSAValue:
            offsets = dict(zip(long_axes, steps, strict=True))
            term = b.load(tensor, [x + offsets.get(n, 0) for n, (x, _) in enumerate(box)])
            return term if is_signed else b.apply("abs", term)

        b, shape = self.outer, tuple(extents[axis] for axis in long_axes)
        return b.stage((), lambda _: b.reduce("max", shape, load_term)).result


def _is_scalar(value: SSAValue) -> bool:
    """Whether it is one number throughout, so that its bound is its exact magnitude."""
    op = value.owner
    return isinstance(op, ConstantOp) or (isinstance(op, LoadOp) and spec_of(op.source).size == 1)
