"""Moves whose reads or writes depend on data."""

import numpy as np

from random_programs.elementwise import convert
from treadle.dialects import graph
from treadle.dialects.index import minimum
from treadle.dialects.types import ELEMENT_TYPES, INT32, INT64, spec_of

_INDEX_TYPES = [*(dtype for dtype in ELEMENT_TYPES if dtype.kind in "iu"), *[INT32, INT64] * 4]


def _create_indices(b, extent, shape, forwards=False):
    """Return indices within `extent`: sampled, or computed and then reduced modulo `extent`."""
    dtype, limit = b.pick(_INDEX_TYPES), b.least(extent)
    if b.chance(0.25):
        return b.apply("mod", b.cast(b.fresh(dtype, shape), INT64), b.size(extent, INT64))
    low, high = max(b.pick((0, -limit)), np.iinfo(dtype).min), min(limit, np.iinfo(dtype).max)
    low = 0 if forwards else low
    stride = b.pick((None, None, None, 0.5, 1, 1.5))

    def sample(size):
        """Return random indices, or slowly increasing ones like those of a resize."""
        increasing = np.arange(np.prod(size)).reshape(size) * (stride or 0) % high
        return increasing if stride else b.numbers.integers(low, high, size)

    return b.fresh(dtype, shape, sample)


def gather_or_scatter(b, x):
    axis = b.axis(x)
    extents = spec_of(x).shape[axis : axis + b.pick((1, 1, 2))]
    if not all(map(b.least, extents)):
        return None
    shape = tuple(b.pick((1, 2, 3, 9, b.extent())) for _ in range(b.pick((0, 1, 1, 1, 2))))
    forwards = b.chance(0.3) or None
    indices = [
        _create_indices(b, extent, shape[b.pick((0, 0, 1)) :], forwards) for extent in extents
    ]
    if len(indices) == 2 and b.chance(0.4):
        shape = extents[0], b.extent()
        indices = [b.positions(shape, 0), _create_indices(b, extents[1], shape, forwards)]
    y = b.emit(graph.GatherOp, x, *indices, axis=axis, forwards=forwards)
    if b.chance(0.6):
        return y
    combine = b.pick(("set", b.reducer(x)))
    updates = b.apply("max", y, b.choose_operand(y))
    return b.emit(
        graph.ScatterOp, x, updates, *indices, combine=combine, axis=axis, forwards=forwards
    )


def resample(b, x):
    """One gather for each of several axes, as a resize makes."""
    for axis in range(b.axis(x), spec_of(x).rank)[:2]:
        if not b.least(extent := spec_of(x).shape[axis]):
            return None
        x = b.gather(x, [_create_indices(b, extent, (b.extent(),))], axis)
    return x


def scan(b, x):
    if b.chance(0.3) and (x := convert(b, x)) is None:
        return None
    y = b.emit(graph.ScanOp, x, reducer=b.reducer(x), axis=b.axis(x))
    return convert(b, y) if b.chance(0.3) else y


def sort(b, x):
    """Return a sort or argsort of `x`, optionally sliced to the elements at one end."""
    axis = b.axis(x)
    extent, count = spec_of(x).shape[axis], b.pick((1, 2, 5, 16, 33, 100))
    count = minimum(count, extent)
    slices = b.pick(({}, {}, {axis: (0, count, 1)}, {axis: (extent - 1, count, -1)}))
    if x not in b.fuzzy and b.chance(0.6):
        order = b.slice(b.emit(graph.ArgsortOp, x, axis=axis), slices)
        if b.chance(0.7):
            return b.take_along_axis(x, order, axis) if b.chance(0.5) else order
    return b.slice(b.emit(graph.SortOp, x, axis=axis), slices)


def arg_reduce(b, x):
    axis = b.axis(x)
    if x in b.fuzzy or not b.least(spec_of(x).shape[axis]):
        return None
    return b.emit(graph.ArgReduceOp, x, reducer=b.pick(("max", "min")), axis=axis)


MOVES = {gather_or_scatter: 5, resample: 2, scan: 3, sort: 3, arg_reduce: 2}
