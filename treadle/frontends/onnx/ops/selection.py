"""Operators whose results have a size that depends on data."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle.dialects.graph import ArgsortOp, ScanOp, ScatterOp
from treadle.dialects.index import Index, product
from treadle.dialects.types import (
    BOOL,
    FLOAT32,
    INT64,
    Shape,
    compute_row_major_strides,
    get_dtype,
    spec_of,
)
from treadle.errors import ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.parts import (
    insert_axis,
    move_axis,
    resize_axis,
    split_tensor,
    stack_tensors,
)
from treadle.frontends.shaping import get_shape_checking_rank, rank_of, shape_of


def _flatten(b: FoldingBuilder, x: SSAValue) -> SSAValue:
    return b.reshape(x, (spec_of(x).size,))


def _number_true_elements(b: FoldingBuilder, mask: SSAValue) -> SSAValue:
    """Return `cumsum(mask) - 1`: the ordinal of the last true element up to each index."""
    return b.apply("sub", b.emit(ScanOp, b.cast(mask, INT64), reducer="add", axis=0), 1)


def _scatter_into_zeros(
    b: FoldingBuilder, values: SSAValue, slots: SSAValue, size: Index
) -> SSAValue:
    zeros = b.broadcast(b.constant(0, get_dtype(values)), (size,))
    return b.emit(ScatterOp, zeros, values, slots, combine="set", axis=0)


def _find_true_indices(b: FoldingBuilder, mask: SSAValue) -> SSAValue:
    (size,) = shape_of(mask := _flatten(b, mask))
    # All false elements are scattered to one extra slot.
    slots = b.apply("select", mask, _number_true_elements(b, mask), b.size(size, INT64))
    count = b.bind_size(b.reduce("add", b.cast(mask, INT64), [0]), size)
    return b.slice(_scatter_into_zeros(b, b.iota(size), slots, size + 1), {0: (0, count, 1)})


def _unravel_indices(b: FoldingBuilder, positions: SSAValue, shape: Shape) -> list[SSAValue]:
    return [
        b.apply("rem", b.apply("trunc_div", positions, b.size(step, INT64)), b.size(size, INT64))
        for step, size in zip(compute_row_major_strides(shape), shape, strict=True)
    ]


def nonzero(b: FoldingBuilder, node: Node) -> SSAValue:
    positions = _find_true_indices(b, b.cast(x := node.input(), BOOL))
    if not rank_of(x):
        return b.broadcast(positions, (0, *shape_of(positions)))
    return stack_tensors(b, _unravel_indices(b, positions, shape_of(x)), 0)


def _read_data_and_axis(b: FoldingBuilder, node: Node) -> tuple[SSAValue, int]:
    x = node.input()
    return (x, node.axis(rank_of(x))) if node.has("axis") else (_flatten(b, x), 0)


def compress(b: FoldingBuilder, node: Node) -> SSAValue:
    x, axis = _read_data_and_axis(b, node)
    mask = resize_axis(b, _flatten(b, node.input(1)), 0, shape_of(x)[axis])
    return b.gather(x, [_find_true_indices(b, mask)], axis)


def _argsort_rows(b: FoldingBuilder, rows: SSAValue) -> SSAValue:
    """Return the indices that stably sort `rows` in lexicographic order."""
    count, width = shape_of(rows)

    def sort_by_column(iteration: Index, carried: Sequence[SSAValue]) -> list[SSAValue]:
        column = _flatten(b, b.slice(rows, {1: (width - 1 - iteration, 1, 1)}))
        return [b.gather(carried[0], [b.emit(ArgsortOp, b.gather(column, carried), axis=0)])]

    unsorted = [b.iota(count)]
    return (
        sort_by_column(0, unsorted) if width == 1 else b.for_loop(width, unsorted, sort_by_column)
    )[0]


def unique(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    x, axis = _read_data_and_axis(b, node)
    count, *others = shape_of(rows := move_axis(b, x, axis, 0))
    order = _argsort_rows(b, rows := b.reshape(rows, (count, product(others))))
    rows = b.gather(rows, [order])
    previous = resize_axis(b, b.pad(rows, (1, 0), (0, 0)), 0, count)
    # NaNs count as equal.
    is_number = b.apply("or", b.apply("eq", rows, rows), b.apply("eq", previous, previous))
    differs = b.reduce("max", b.apply("and", b.apply("ne", rows, previous), is_number), [1])
    is_new = b.apply("or", differs, b.apply("eq", b.iota(count), 0))
    (unique_count,) = shape_of(starts := _find_true_indices(b, is_new))
    ends = b.slice(b.pad(starts, (0,), (1,), b.size(count, INT64)), {0: (1, unique_count, 1)})
    first_indices, counts = b.gather(order, [starts]), b.apply("sub", ends, starts)
    inverse = _scatter_into_zeros(b, _number_true_elements(b, is_new), order, count)
    if not node.flag("sorted"):
        input_order = b.emit(ArgsortOp, first_indices, axis=0)
        first_indices, counts = (
            b.gather(first_indices, [input_order]),
            b.gather(counts, [input_order]),
        )
        inverse = b.gather(
            _scatter_into_zeros(b, b.iota(unique_count), input_order, unique_count), [inverse]
        )
    return [b.gather(x, [first_indices], axis), first_indices, inverse, counts]


def _compute_iou(
    b: FoldingBuilder, first: Sequence[SSAValue], second: Sequence[SSAValue]
) -> SSAValue:
    """Return the IoU of boxes given as (low, high) corners, or NaN if both are empty."""

    def compute_area(low: SSAValue, high: SSAValue) -> SSAValue:
        return b.reduce("mul", b.apply("max", b.apply("sub", high, low), 0), [rank_of(low) - 1])

    intersection = compute_area(
        b.apply("max", first[0], second[0]), b.apply("min", first[1], second[1])
    )
    return b.apply(
        "div",
        intersection,
        b.apply("sub", b.apply("add", compute_area(*first), compute_area(*second)), intersection),
    )


def non_max_suppression(b: FoldingBuilder, node: Node) -> SSAValue:
    boxes, scores = node.input(), node.input(1)
    batch, classes, count = get_shape_checking_rank(scores, 3, 3)
    if get_shape_checking_rank(boxes, 3, 3)[2] != 4:
        raise ShapeError(f"each box needs 4 numbers, not as in {spec_of(boxes)}")
    one, other = split_tensor(b, b.reshape(boxes, (batch, count, 4)), 2, 2)
    if node.flag("center_point_box"):
        corners = [b.apply(side, one, b.apply("mul", other, 0.5)) for side in ("sub", "add")]
    else:
        corners = [b.apply(side, one, other) for side in ("min", "max")]
    max_boxes, threshold = (
        b.reshape(node.input(n), ()) if node.optional(n) is not None else b.constant(0, dtype)
        for n, dtype in ((2, INT64), (3, FLOAT32))
    )
    # A class with no remaining box selects this index, which is past the end.
    sentinel = b.size(count, INT64)

    def should_continue(step: SSAValue, remaining: SSAValue) -> SSAValue:
        return b.apply("and", b.apply("lt", step, max_boxes), b.reduce("max", remaining, range(3)))

    def select_best(carried: Sequence[SSAValue]) -> list[SSAValue]:
        """Select the highest-scoring remaining box of every class, and suppress its overlaps."""
        step, remaining, selected = carried
        max_score = b.reduce(
            "max", b.apply("select", remaining, scores, -math.inf), [2], keepdims=True
        )
        is_best = b.apply("and", remaining, b.apply("eq", scores, max_score))
        best = b.apply("select", is_best, b.iota(count), sentinel)
        best = b.reduce("min", best, [2], keepdims=True)
        index = [b.positions(shape_of(best), 0), best]
        best_corners = [b.gather(resize_axis(b, corner, 1, count + 1), index) for corner in corners]
        overlap = _compute_iou(b, best_corners, [insert_axis(b, corner, 1) for corner in corners])
        suppressed = b.apply(
            "or", b.apply("gt", overlap, threshold), b.apply("eq", b.iota(count), best)
        )
        selected = b.update_slice(selected, {2: (b.bind_size(step, count), 1, 1)}, best)
        step, remaining = (
            b.apply("add", step, 1),
            b.apply("and", remaining, b.apply("not", suppressed)),
        )
        return [should_continue(step, remaining), step, remaining, selected]

    if node.has("score_threshold"):
        remaining = b.apply("gt", scores, b.reshape(node.input(4), ()))
    else:
        remaining = b.apply("eq", scores, scores)
    start, shape = b.constant(0, INT64), (batch, classes, count + 1)
    *_, selected = b.while_loop(
        should_continue(start, remaining),
        [start, remaining, b.broadcast(sentinel, shape)],
        select_best,
    )
    slots = _find_true_indices(b, b.apply("ne", selected, sentinel))
    return stack_tensors(
        b, [*_unravel_indices(b, slots, shape)[:2], b.gather(_flatten(b, selected), [slots])], 1
    )


IMPORTERS: dict[str, Importer] = {
    "Compress": compress,
    "NonMaxSuppression": non_max_suppression,
    "NonZero": nonzero,
    "Unique": unique,
}
