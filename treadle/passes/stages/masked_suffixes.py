"""Finds the step from which a causal mask makes a value constant along a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import get_constant_array
from treadle.dialects.index import Index, maximum, split_linear, substitute, var, variables
from treadle.dialects.loop import ConstantOp, FunctionOp, LoadOp, LoopOp, ReduceOp, StageOp
from treadle.dialects.loop.analysis import AxisList, collect_reductions, match_index_expression
from treadle.dialects.types import Array, flatten

_MIN_ROW_LENGTH = 192
_SIGNS = {"ge": (1, 0), "gt": (1, 1), "le": (-1, 0), "lt": (-1, 1)}
"""Each comparison of `a` and `b` as `sign * (a - b) - gap >= 0`."""


class Assumption(NamedTuple):
    """From step `start` of the last of `axes` on, `value` is finite."""

    value: SSAValue
    axes: AxisList
    start: Index
    allows_negative_infinity: bool


class Suffix(NamedTuple):
    """From step `start` of an axis on, a value is always `value`, provided `assumptions` hold."""

    start: Index
    value: float
    is_masked: bool = False
    """Whether it comes from a mask, rather than from a number in the body."""
    is_weight: bool = False
    """Whether it is the exponential of a masked score, and so may cancel what it multiplies."""
    assumptions: tuple[Assumption, ...] = ()


@dataclass
class SuffixAnalysis:
    """Visit the stages in program order."""

    suffixes: dict[SSAValue, Suffix] = field(default_factory=dict)
    """Along the last axis of each stage."""
    neutral: dict[ReduceOp, Suffix] = field(default_factory=dict)
    """The reductions whose suffix holds only their identity."""
    statistics: set[SSAValue] = field(default_factory=set)
    """The stages that hold such a reduction, and those that are computed from them alone."""

    def visit(self, stage: StageOp) -> None:
        for domain in (stage, *collect_reductions(stage)):
            axes = stage.axes.data if domain is stage else stage.axes.data + domain.axes.data
            extent = axes[-1][1] if domain.names else 0
            if isinstance(extent, int) and extent < _MIN_ROW_LENGTH:
                continue
            row = _Row(self, axes)
            for op in stage.walk():
                if op.results and (op.parent is domain.block or isinstance(op, ConstantOp)):
                    row.known[op.results[0]] = row.find_suffix(op.results[0])
            if (suffix := row.known.get(domain.value)) is None or not suffix.is_masked:
                continue
            if domain is stage:
                self.suffixes[stage.result] = suffix
            elif isinstance(domain, ReduceOp) and domain.parent is stage.block:
                identity = {"add": 0, "max": -math.inf}.get(domain.reducer.data)
                if suffix.value == identity and len(domain.names) == 1:
                    self.neutral[domain] = suffix
                    self.statistics.add(stage.result)
        if (sources := stage.sources()) and self.statistics.issuperset(sources):
            self.statistics.add(stage.result)


@dataclass
class _Row:
    """The values of one body, along the last of `axes`."""

    analysis: SuffixAnalysis
    axes: AxisList
    known: dict[SSAValue, Suffix | None] = field(default_factory=dict)

    @property
    def axis(self) -> str:
        return self.axes[-1][0]

    def find_suffix(self, value: SSAValue) -> Suffix | None:
        match op := value.owner:
            case ConstantOp():
                return Suffix(0, op.number.value)
            case LoadOp() if op.index.data[-1:] == (var(self.axis),) and not op.loaded_indices:
                return None if self.axis in variables(*op.index.data[:-1]) else self._load(op)
            case FunctionOp() if op.FUNCTION.name in _SIGNS:
                return _find_comparison_suffix(op, self.axis)
            case FunctionOp() if op.FUNCTION.name == "select":
                return _find_select_suffix(*map(self.known.get, op.operands))
            case FunctionOp():
                return self._propagate(op)
        return None

    def _load(self, op: LoadOp) -> Suffix | None:
        suffix = self.analysis.suffixes.get(op.source)
        if suffix and isinstance(stage := op.source.owner, StageOp):
            index = dict(zip(stage.names, op.index.data, strict=True))
            return suffix._replace(start=substitute(suffix.start, index))
        array = get_constant_array(op.source)
        if array is None or array.ndim < 2 or not array.size:
            return None
        if (offset := _find_diagonal_offset(array)) is None:
            return None
        return Suffix(op.index.data[-2] + offset, array[..., 0, -1].flat[0].item(), is_masked=True)

    def _propagate(self, op: FunctionOp) -> Suffix | None:
        """The suffix of the first masked operand, if the function keeps it constant."""
        suffixes = [self.known.get(x) for x in op.operands]
        position = next((n for n, x in enumerate(suffixes) if x and x.is_masked), 0)
        if not (suffix := suffixes[position]) or not suffix.is_masked:
            return None
        others = [x for n, x in enumerate(op.operands) if n != position]
        is_lowest = suffix.value == -math.inf
        scale = self.known.get(others[0]) if others else None
        is_scaled = is_lowest and scale and not scale.is_masked and 0 < scale.value < math.inf
        match op.FUNCTION.name, position:
            case "exp", _ if is_lowest:
                return suffix._replace(value=0, is_weight=True)
            case "not", _:
                return suffix._replace(value=not suffix.value)
            case "and", _ if suffix.value is False:
                return suffix
            case "or", _ if suffix.value is True:
                return suffix
            case "add", _ if is_lowest:
                return self._assume(suffix, others, allows_negative_infinity=True)
            case "fma", 2 if is_lowest:
                return self._assume(suffix, others)
            case "fma", 0 | 1 if is_scaled:
                return self._assume(suffix, others[1:], allows_negative_infinity=True)
            case ("mul", _) | ("div", 0) if is_scaled:
                return suffix
            case "sub", 0 if is_lowest and self._is_statistic(others[0]):
                return suffix
            case ("mul", _) | ("div", 0) if suffix.is_weight and self._is_statistic(others[0]):
                return suffix
            case "sub", 0 if is_lowest:
                return self._assume(suffix, others)
            case "mul", _ if suffix.is_weight:
                return self._assume(suffix, others)
        return None

    def _assume(
        self, suffix: Suffix, values: Sequence[SSAValue], *, allows_negative_infinity: bool = False
    ) -> Suffix:
        added = [Assumption(x, self.axes, suffix.start, allows_negative_infinity) for x in values]
        return suffix._replace(assumptions=(*suffix.assumptions, *added))

    def _is_statistic(self, value: SSAValue) -> bool:
        """Whether it follows from a masked row's maximum or sum, and is the same along this row.

        If such a value makes the skipped steps NaN, no step that remains is finite either.
        """
        op = value.owner
        if not isinstance(op, LoopOp) or self.axis in op.get_free_variables():
            return False
        if isinstance(op, LoadOp):
            return op.source in self.analysis.statistics and not op.loaded_indices
        is_reciprocal = op.name == "loop.div" and isinstance(op.operands[0].owner, ConstantOp)
        return is_reciprocal and self._is_statistic(op.operands[1])


def _find_diagonal_offset(array: Array) -> int | None:
    """The diagonal from which on a mask repeats its upper right corner."""
    corner = array[..., 0, -1].flat[0]
    if array.dtype != np.bool_ and corner != -math.inf:
        return None
    differs = (array != corner).reshape(-1, *array.shape[-2:]).any(0)
    ends = np.where(differs.any(1), differs.shape[1] - differs[:, ::-1].argmax(1), 0)
    return int((ends - np.arange(len(ends))).max())


def _find_position(value: SSAValue) -> Index | None:
    """The index expression that an integer equals, even if its iota was folded to a constant."""
    load = value.owner
    if not isinstance(load, LoadOp) or (array := get_constant_array(load.source)) is None:
        return match_index_expression(value)
    if array.dtype.kind != "i" or not array.size or load.loaded_indices:
        return None
    is_consecutive = np.array_equal(array.ravel(), np.arange(array.size) + array.flat[0])
    return flatten(load.index.data, array.shape) + int(array.flat[0]) if is_consecutive else None


def _find_comparison_suffix(op: FunctionOp, axis: str) -> Suffix | None:
    left, right = map(_find_position, op.operands)
    if left is None or right is None:
        return None
    sign, gap = _SIGNS[op.FUNCTION.name]
    match split_linear((left - right) * sign - gap, axis):
        case (1, rest):
            return Suffix(-rest, True, is_masked=True)
        case (-1, rest):
            return Suffix(rest + 1, False, is_masked=True)
    return None


def _find_select_suffix(condition: Suffix | None, *sides: Suffix | None) -> Suffix | None:
    if condition and condition.is_masked and (chosen := sides[not condition.value]):
        return chosen._replace(start=maximum(condition.start, chosen.start), is_masked=True)
    then, otherwise = sides  # Exporters replace the NaN of a row that is masked whole by zero.
    if then and otherwise and then.value == otherwise.value:
        return (then if then.is_masked else otherwise)._replace(
            start=maximum(then.start, otherwise.start),
            assumptions=then.assumptions + otherwise.assumptions,
        )
    return None
