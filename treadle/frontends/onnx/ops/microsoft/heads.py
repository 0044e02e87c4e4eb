"""Attention and rotary positions, on floats laid out as `[batch, head, position, feature]`."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle.dialects.graph import SoftmaxOp
from treadle.dialects.index import Index
from treadle.dialects.types import INT64, spec_of
from treadle.errors import ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.ops.parts import divide_extent, move_axis, split_tensor
from treadle.frontends.shaping import (
    check_broadcasts_to,
    get_shape_checking_rank,
    shape_of,
    split_axis,
    widen_for_reduction,
)


def split_heads(b: FoldingBuilder, x: SSAValue, count: int) -> SSAValue:
    get_shape_checking_rank(x, 3, 3)
    return move_axis(b, split_axis(b, x, 2, (count, divide_extent(x, 2, count))), 2, 1)


def merge_heads(b: FoldingBuilder, x: SSAValue) -> SSAValue:
    batch, heads, length, size = shape_of(x)
    return b.reshape(move_axis(b, x, 1, 2), (batch, length, heads * size))


def build_causal_mask(b: FoldingBuilder, queries: Index, keys: Index) -> SSAValue:
    """Return the causal mask for queries that are the last `queries` of `keys` positions."""
    query_positions = b.apply("add", b.positions((queries, keys), 0), b.size(keys - queries, INT64))
    return b.apply("le", b.iota(keys), query_positions)


def attend(
    b: FoldingBuilder,
    query: SSAValue,
    key: SSAValue,
    value: SSAValue,
    *,
    scale: float = 0,
    softcap: float = 0,
    biases: Sequence[SSAValue] = (),
    visible: Sequence[SSAValue] = (),
    sink: SSAValue | None = None,
) -> SSAValue:
    """Adjacent query heads share a key-value head. A `scale` of 0 means `1 / sqrt(head size)`.

    `sink` is the score of an extra key whose value is zero.
    """
    _, heads, _, size = shape_of(query)
    group_size = divide_extent(query, 1, require_static(shape_of(key)[1]))

    def repeat_kv_heads(x: SSAValue) -> SSAValue:
        batch, _, *matrix = shape_of(x := widen_for_reduction(b, x))
        if group_size == 1:
            return x
        return b.reindex(x, (batch, heads, *matrix), lambda i: (i[0], i[1] // group_size, *i[2:]))

    scores = b.matmul(widen_for_reduction(b, query), move_axis(b, repeat_kv_heads(key), 2, 3))
    scores = b.apply("mul", scores, (scale or require_static(size) ** -0.5) / (softcap or 1))
    if softcap:
        scores = b.apply("mul", b.apply("tanh", scores), softcap)
    for bias in biases:
        scores = b.apply(
            "add", scores, check_broadcasts_to(widen_for_reduction(b, bias), shape_of(scores))
        )
    for mask in visible:
        scores = b.apply("select", mask, scores, -math.inf)
    if sink is None:
        return b.matmul(b.emit(SoftmaxOp, scores, axes=(3,)), repeat_kv_heads(value))
    max_score = b.apply("max", b.reduce("max", scores, [3], keepdims=True), sink)
    weights, sink_weight = (b.apply("exp", b.apply("sub", x, max_score)) for x in (scores, sink))
    total = b.apply("add", b.reduce("add", weights, [3], keepdims=True), sink_weight)
    return b.matmul(b.apply("div", weights, total), repeat_kv_heads(value))


def apply_rotary(
    b: FoldingBuilder,
    x: SSAValue,
    tables: Sequence[SSAValue],
    positions: SSAValue,
    interleaved: bool,
) -> SSAValue:
    """Rotate pairs of the leading features of `x`. `tables` holds the cosines and the sines.

    `positions` indexes the rows of `tables`, and broadcasts to `[batch, head, position]`.
    """
    *outer, size = shape_of(x := widen_for_reduction(b, x))
    if (half := require_static(get_shape_checking_rank(tables[0], 2, 2)[1])) > require_static(
        size
    ) // 2:
        raise ShapeError(f"the angles {spec_of(tables[0])} are too many for heads of {size}")
    rotary, rest = split_tensor(b, x, 3, [2 * half, size - 2 * half])
    pair = (half, 2) if interleaved else (2, half)
    axis, angles = (4, (half, 1)) if interleaved else (3, (1, half))
    cosine, sine = (
        b.reshape(
            widen_for_reduction(b, b.gather(table, [positions])), (*shape_of(positions), *angles)
        )
        for table in tables
    )
    pairs = b.reshape(rotary, (*outer, *pair))
    swapped = b.slice(pairs, {axis: (1, 2, -1)})
    is_first = b.apply("eq", b.positions(shape_of(pairs), axis), 0)
    sine = b.apply("select", is_first, b.apply("neg", sine), sine)
    result = b.apply("add", b.apply("mul", pairs, cosine), b.apply("mul", swapped, sine))
    result = b.reshape(result, shape_of(rotary))
    return result if size == 2 * half else b.concat([result, rest], 3)
