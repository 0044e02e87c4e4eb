"""Packs the narrow operands of integer contractions into i32s, for dot-product instructions."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.functions import DOT4N_MAX_MAGNITUDE, DOTS
from treadle.dialects.graph import ContractionOp, ConvOp, GraphBuilder, PadOp
from treadle.dialects.index import ceil_div
from treadle.dialects.types import INT32, DType, spec_of
from treadle.passes.graph.fold_constants import precompute_constant
from treadle.passes.graph.intervals import Interval, Intervals, get_dtype_interval
from treadle.passes.graph.matching import get_constant_scalar, operands_of
from treadle.passes.graph.rules import apply_rules, collect_graph_ops, rebuild, rule
from treadle.passes.remarks import remark
from treadle.runtime.target import find_target


class _Bias(NamedTuple):
    """An addend, constant along each sum, that makes an operand fit a packed element."""

    zero_point: SSAValue | None = None
    offset: int = 0

    def build(self, b: GraphBuilder) -> SSAValue | None:
        if self.zero_point is None:
            return b.constant(self.offset, INT32) if self.offset else None
        return b.apply("add", self.zero_point, self.offset) if self.offset else self.zero_point


class _Plan(NamedTuple):
    dot: str
    left: _Bias
    right: _Bias


def _get_exact_ranges(dot: str) -> tuple[Interval, Interval]:
    """Return the ranges of packed elements for which `dot` is exact."""
    left, right = map(get_dtype_interval, DOTS[dot])
    return left, Interval(-DOT4N_MAX_MAGNITUDE, DOT4N_MAX_MAGNITUDE) if dot == "dot4n" else right


def _find_offset(values: Interval, exact_range: Interval) -> int | None:
    if values.high - values.low > exact_range.high - exact_range.low:
        return None
    return (
        0
        if exact_range.low <= values.low and values.high <= exact_range.high
        else exact_range.low - values.low
    )


def _find_bias(
    x: SSAValue, summed: int | None, exact_range: Interval, intervals: Intervals
) -> _Bias | None:
    """Find a bias. A zero point must be constant along `summed`, or a scalar if that is None."""
    if (offset := _find_offset(intervals[x], exact_range)) is not None:
        return _Bias(offset=offset)
    if (
        summed is None
        and isinstance(x.owner, PadOp)
        and get_constant_scalar(x.owner.operands[1]) == 0
    ):
        x = x.owner.operands[0]
    if not (operands := operands_of(x, "sub")):
        return None
    shape = spec_of(operands[1]).shape
    if shape if summed is None else (1, 1, *shape)[summed] != 1:
        return None
    # Padding turns into the zero point, which must therefore fit as well.
    offset = _find_offset(
        Interval.around(n for y in operands for n in intervals[y].ends), exact_range
    )
    return None if offset is None else _Bias(operands[1], offset)


def _plan_dot(op: ContractionOp, dots: tuple[str, ...], intervals: Intervals) -> _Plan | None:
    is_conv = isinstance(op, ConvOp)
    if spec_of(op.operands[1]).shape[1 if is_conv else -2] in (0, 1):
        remark(op, "no dot products: there is no second element to put in a word")
        return None
    for dot in dots:
        left, right = (
            _find_bias(x, None if is_conv else summed, exact_range, intervals)
            for x, summed, exact_range in zip(
                op.operands, (-1, -2), _get_exact_ranges(dot), strict=True
            )
        )
        # To undo a bias of the filters would take a second convolution.
        if left and right and (right == _Bias() or not is_conv):
            return _Plan(dot, left, right)
    left_range, right_range = (intervals[x] for x in op.operands)
    remark(op, f"no dot products: the target has none for {left_range} times {right_range}")
    return None


def _pack_operand(
    b: GraphBuilder, x: SSAValue, axis: int, element_type: DType, groups: int = 1
) -> SSAValue:
    """Pack `x` along `axis`. Each group gives one slice per packed element, so no lane moves."""
    shape, bits = spec_of(x).shape, 8 * element_type.itemsize
    axis, count = axis % len(shape), 32 // bits
    before, length, after = shape[:axis], shape[axis] // groups, shape[axis + 1 :]
    slice_length = ceil_div(length, count)
    if groups > 1:
        x, axis = b.reshape(x, (*before, groups, length, *after)), axis + 1
    padding = [(slice_length * count - length) * (a == axis) for a in range(spec_of(x).rank)]
    x = b.pad(x, [0] * len(padding), padding)

    def build_shifted_slice(position: int) -> SSAValue:
        piece = b.slice(x, {axis: (position * slice_length, slice_length, 1)})
        if position < count - 1:
            piece = b.apply("and", piece, (1 << bits) - 1)
        return b.apply("shl", piece, position * bits) if position else piece

    packed = reduce(partial(b.apply, "or"), map(build_shifted_slice, range(count)))
    return precompute_constant(b, b.reshape(packed, (*before, groups * slice_length, *after)))


def _build_dot_contraction(op: ContractionOp, b: GraphBuilder, plan: _Plan) -> SSAValue:
    """sum(x * y) = sum((x + p) * (y + q)) - p * sum(y + q) - q * sum(x), even where it wraps."""
    (x, y), p, q = op.operands, plan.left.build(b), plan.right.build(b)
    left = x if p is None else b.apply("add", x, p)
    right = y if q is None else b.apply("add", y, q)
    left_type, right_type = DOTS[plan.dot]
    rank = spec_of(y).rank
    if isinstance(op, ConvOp):
        packed = (
            _pack_operand(b, left, 1, left_type, op.groups.data),
            _pack_operand(b, right, 1, right_type),
        )
        summed, kept = [*range(1, rank)], (spec_of(y).shape[0], *[1] * (rank - 2))
    else:
        packed = _pack_operand(b, left, -1, left_type), _pack_operand(b, right, -2, right_type)
        summed, kept = [rank - 2], (*spec_of(y).shape[:-2], 1, spec_of(y).shape[-1])
    result = rebuild(op, b, *packed, exact_int8=None, dot=plan.dot)
    if p is not None:
        columns = precompute_constant(b, b.reshape(b.reduce("add", right, summed), kept))
        result = b.apply("sub", result, b.apply("mul", p, columns))
    if q is not None:
        rows = precompute_constant(b, b.reduce("add", x, [spec_of(x).rank - 1], keepdims=True))
        result = b.apply("sub", result, b.apply("mul", q, rows))
    return result


@dataclass(frozen=True)
class FormDotsPass(ModulePass):
    """Make an i32 matmul or convolution of narrow integers take two or four products at a time.

    The operands are packed along the summed axis, constants at compile time. Results do not change.

    Before, where `%a` and `%b` are known to fit i16:
        %y = graph.matmul %a, %b

    After:
        %0 = graph.or (%a[:, :32] & 0xffff), (%a[:, 32:] << 16)
        %1 = graph.or (%b[:32, :] & 0xffff), (%b[32:, :] << 16)
        %y = graph.matmul %0, %1 dot = dot2
    """

    name = "form-dots"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        contractions = [x for x in collect_graph_ops(op) if isinstance(x, ContractionOp)]
        candidates = [x for x in contractions if x.spec.dtype == INT32 and not x.dot]
        if not candidates:
            return
        intervals, dots = Intervals(op), find_target(self.target).dots

        @rule(ContractionOp)
        def form_dot(op: ContractionOp, b: GraphBuilder) -> SSAValue | None:
            plan = _plan_dot(op, dots, intervals) if op in candidates else None
            return plan and _build_dot_contraction(op, b, plan)

        apply_rules(op, [form_dot])
