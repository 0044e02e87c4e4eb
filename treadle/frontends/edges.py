"""Padding with a tensor's own elements, in NumPy's modes `edge`, `reflect`, `symmetric`, `wrap`."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle.dialects.graph import GraphBuilder
from treadle.dialects.index import Index, Ranges, maximum, minimum
from treadle.dialects.types import INT64, spec_of
from treadle.errors import ShapeError
from treadle.frontends.shaping import shape_of


def pad_with_edges(
    b: GraphBuilder, x: SSAValue, mode: str, low: Sequence[Index], high: Sequence[Index]
) -> SSAValue:
    """Pad `x`. Widths may be negative. A symbolic axis must be longer than its reflected width."""
    sides: list[tuple[Index, Index, Index]] = []
    for axis, (size, before, after) in enumerate(zip(shape_of(x), low, high, strict=True)):
        if size == 0 and before + after != 0:
            raise ShapeError(f"an empty axis of {spec_of(x)} has nothing to pad with")
        if not isinstance(size, int) and (before, after) != (0, 0):
            x = b.gather(x, [_build_source_indices(b, mode, size, before, after)], axis)
            size, before, after = before + size + after, 0, 0
        sides.append((size, before, after))
    return b.reindex(
        x,
        [sum(side) for side in sides],
        lambda index: [
            _compute_source_index(mode, i, *side) for i, side in zip(index, sides, strict=True)
        ],
    )


def _compute_source_index(
    mode: str, index: Index, size: Index, before: Index, after: Index
) -> Index:
    """Return the source index along an axis for element `index` of the padded axis."""
    source_index = index - before
    if before == after == 0:
        return source_index
    if mode == "wrap":
        return source_index % size
    if mode != "edge" and size != 1:
        repeated = int(mode == "symmetric")
        period = 2 * (size - 1 + repeated)
        reflects_once = Ranges().can_prove_at_most(maximum(before, after) + 1, size)
        source_index = (
            maximum(source_index, -source_index - repeated)
            if reflects_once
            else source_index % period
        )
        source_index = minimum(source_index, period - repeated - source_index)
    return minimum(maximum(source_index, 0), size - 1)


def _build_source_indices(
    b: GraphBuilder, mode: str, size: Index, before: Index, after: Index
) -> SSAValue:
    """Build the source indices as a tensor, bounds-checked since a symbolic axis may be empty."""
    indices = b.apply("sub", b.iota(before + size + after), b.size(before, INT64))
    if mode == "reflect":
        indices = b.apply("abs", indices)
        indices = b.apply("min", indices, b.apply("sub", b.size(2 * size - 2, INT64), indices))
    elif mode == "wrap":
        indices = b.apply("mod", indices, b.size(size, INT64))
    return b.apply("max", b.apply("min", indices, b.size(size - 1, INT64)), 0)
