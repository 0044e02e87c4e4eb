"""Moves that exercise code paths specific to long tensors."""

import numpy as np

from treadle.dialects import graph
from treadle.dialects.types import BOOL, INT32, INT64, get_dtype, spec_of


def histogram(b, x):
    """Scatter-reduce many rows into a few bins."""
    dtype, shape = spec_of(x)
    if not shape:
        return None
    depth, bins = b.pick((1, len(shape))), b.pick((1, 2, 7, 33, 256))
    table = b.fresh(dtype, (bins, *shape[depth:]))
    indices = b.fresh(INT32, shape[:depth], lambda size: b.numbers.integers(-bins, bins, size))
    return b.emit(graph.ScatterOp, table, x, indices, combine=b.reducer(x), axis=0)


def reduce_flags(b, x):
    """`any`, `all` or a count, where one element at most differs from the rest."""
    fill_value = b.chance(0.5)

    def sample(size):
        array = np.full(size, fill_value)
        if array.size and b.chance(0.8):
            array.flat[b.pick((0, -1, b.random.randrange(array.size)))] = not fill_value
        return array

    flags = b.argument(BOOL, spec_of(x).shape, sample)
    axes = b.pick((range(spec_of(x).rank), b.axes(x)))
    if b.chance(0.7):
        return b.reduce("min" if fill_value else "max", flags, axes)
    terms = x if get_dtype(x).itemsize == 1 else flags
    return b.reduce("add", b.cast(terms, b.pick((INT32, INT64))), axes)


def gather_consecutive(b, x):
    """A gather at 0, 1, 2 and so on, computed or constant, which needs no index read."""
    axis = b.axis(x)
    extent = spec_of(x).shape[axis]
    count = min(b.least(extent), b.pick((1, 6, 300)))
    if b.chance(0.5):
        return b.gather(x, [b.iota(b.pick((extent, count)))], axis)
    shape = (2, count // 2) if count % 2 == 0 and b.chance(0.5) else (count,)
    return b.gather(x, [b.constant(np.arange(count, dtype=INT32).reshape(shape))], axis)


MOVES = {histogram: 5, reduce_flags: 5, gather_consecutive: 2}
