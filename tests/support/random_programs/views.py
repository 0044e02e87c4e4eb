"""Moves that rearrange elements."""

import math

from treadle.dialects import graph
from treadle.dialects.index import maximum
from treadle.dialects.types import BOOL, spec_of


def permute(b, x):
    rank = spec_of(x).rank
    return b.transpose(x, b.random.sample(range(rank), rank))


def reshape_axes(b, x):
    shape = list(spec_of(x).shape)
    start_axis, length = b.random.randint(0, len(shape)), b.pick((1, 2, 2, 3))
    merged = math.prod(shape[start_axis : start_axis + length])
    factors = [n for n in (1, 2, 3, 4, 8, 16) if isinstance(merged, int) and merged % n == 0]
    split = b.pick([None, *factors])
    shape[start_axis : start_axis + length] = (
        [merged // split, split][:: b.pick((1, -1))] if split else [merged]
    )
    return b.emit(graph.ReshapeOp, x, shape=tuple(shape))


def choose_slice(b, extent):
    """Return the start, count and step of a random slice within `extent`."""
    if isinstance(extent, int) and extent and b.chance(0.6):
        start, step = b.random.randrange(extent), b.pick((1, 1, 1, 2, 3, -1, -2))
        return start, b.random.randint(1, len(range(start, extent if step > 0 else -1, step))), step
    halves = (0, (extent + 1) // 2, 2), (extent // 2, extent - extent // 2, 1)
    return b.pick(
        (*halves, (extent - 1, extent, -1), (1, extent // 3, 3), (1, maximum(extent - 2, 0), 1))
    )


def slice_axis(b, x):
    axis = b.axis(x)
    return b.slice(x, {axis: choose_slice(b, spec_of(x).shape[axis])})


def pad(b, x):
    dtype, shape = spec_of(x)
    low, high = ([b.pick((0, 0, 0, 1, 1, 2, 9, 17)) for _ in shape] for _ in "lh")
    return b.pad(x, low, high, b.fresh(dtype, ()))


def broadcast_axes(b, x):
    wider = [b.pick((1, 3, b.extent())) if dim == 1 else dim for dim in spec_of(x).shape]
    return b.broadcast(x, [*[b.pick((1, 2, 5))] * b.chance(0.7), *wider])


def concatenate(b, x):
    axis, (dtype, shape) = b.axis(x), spec_of(x)
    other = b.fresh(dtype, (*shape[:axis], b.pick((0, 1, 2, 5, b.extent())), *shape[axis + 1 :]))
    return b.concat(b.random.sample([x, other, x, other], b.pick((2, 2, 3, 4))), axis)


def reindex(b, x):
    """A roll, a repeat, a tiling or sliding windows."""
    axis, shape, n = b.axis(x), spec_of(x).shape, b.pick((1, 2, 3, 5))
    extent = shape[axis]
    if extent == 0:
        return None
    extents, map_index = b.pick(
        (
            ((extent,), lambda i: (i + n) % extent),
            ((extent * n,), lambda i: i // n),
            ((extent * n,), lambda i: i % extent),
            ((maximum(extent - n + 1, 0), n), lambda i, j: i + j),
        )
    )
    end = axis + len(extents)
    result = (*shape[:axis], *extents, *shape[axis + 1 :])
    return b.reindex(x, result, lambda i: (*i[:axis], map_index(*i[axis:end]), *i[end:]))


def compose_views(b, x):
    """Apply two views of one kind, which merge or cancel."""
    view = b.pick((permute, reshape_axes, slice_axis, pad, broadcast_axes, concatenate))
    return b.pick((view, view, slice_axis))(b, view(b, x))


def stencil(b, x):
    axis, (dtype, shape) = b.axis(x), spec_of(x)
    if dtype == BOOL:
        return None
    padding = [int(n == axis) for n in range(len(shape))]
    padded = b.pad(x, padding, padding)
    left, right = (b.slice(padded, {axis: (n, shape[axis], 1)}) for n in (0, 2))
    return b.apply("add", b.apply("sub", left, right), x)


def update(b, x):
    slices = {axis: choose_slice(b, spec_of(x).shape[axis]) for axis in b.axes(x)}
    part = b.slice(x, slices)
    return b.update_slice(x, slices, b.apply("max", part, b.choose_operand(part)))


def copy(b, x):
    return b.emit(graph.CopyOp, x)


MOVES = {
    permute: 4, reshape_axes: 3, slice_axis: 3, pad: 2, broadcast_axes: 1, concatenate: 2,
    reindex: 2, compose_views: 4, stencil: 1, update: 2, copy: 0.5,
}  # fmt: skip
