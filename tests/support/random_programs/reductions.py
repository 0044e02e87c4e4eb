"""Moves that combine many elements: sums, norms, matmuls, convolutions and attention."""

import math

import numpy as np

from random_programs.draft import SMALL, is_float
from random_programs.elementwise import activate
from treadle.dialects import graph
from treadle.dialects.settings import Number
from treadle.dialects.types import BOOL, FLOAT16_DTYPES, FLOAT32, INT32, get_dtype, spec_of

_NARROW = [*map(np.dtype, ("int8", "int8", "uint8", "uint8", "int16"))]


def reduce(b, x):
    if get_dtype(x) != BOOL and b.chance(0.3):
        x = b.apply("mul", x, b.choose_operand(x))
    keep = b.chance(0.6)
    y = b.reduce(b.reducer(x), x, b.axes(x), keepdims=keep)
    return b.apply("sub", x, y) if keep and get_dtype(x) != BOOL and b.chance(0.7) else y


def reduce_float_product(b, x):
    """Reduce by multiplying the signs of `x`, which neither rounds nor overflows."""
    if not is_float(x) or x in b.fuzzy:
        return None
    return b.reduce("mul", b.apply("sign", x), b.axes(x))


def normalize(b, x):
    if not is_float(x) or not (axes := tuple(b.axes(x))):
        return None
    if b.chance(0.6):
        return b.emit(b.pick((graph.SoftmaxOp, graph.LogSoftmaxOp)), x, axes=axes)
    return b.emit(
        graph.LayerNormOp, x, b.choose_operand(x), b.choose_operand(x), axes=axes, epsilon="0.01"
    )


def _add_epilogue(b, y, channels):
    dtype = get_dtype(y)
    if b.chance(0.6):
        y = b.apply("add", y, b.weights(dtype, channels))
    match b.pick(("scale", "norm", "relu", "activate", "none")) if is_float(y) else "none":
        case "scale":
            return b.apply("mul", y, b.apply("abs", b.weights(dtype, channels)))
        case "norm":
            gain, bias, mean, variance = (b.weights(dtype, channels) for _ in range(4))
            statistics, epsilon = (mean, b.apply("abs", variance)), Number.format_literal(0.1)
            return b.emit(graph.BatchNormOp, y, gain, bias, *statistics, epsilon=epsilon)
        case "relu":
            return b.apply("max", y, 0)
        case "activate":
            return activate(b, y)
    return y


def _dequantize(b, x):
    x = b.cast(x, INT32)
    return b.apply("sub", x, b.cast(b.fresh(b.pick(_NARROW), ()), INT32)) if b.chance(0.4) else x


def _create_operands(b, x):
    """Return a contraction's left operand and a factory for the right. Some are narrow integers."""
    if is_float(x) or (get_dtype(x) != BOOL and b.chance(0.4)):
        return x, lambda shape: b.fresh(get_dtype(x), shape)
    left = _dequantize(b, b.cast(x, b.pick(_NARROW)))
    return left, lambda shape: _dequantize(b, b.fresh(b.pick(_NARROW), shape))


def multiply_matrices(b, x):
    if not (shape := spec_of(x).shape):
        return None
    (x, right), batch = _create_operands(b, x), shape[:-2] if b.chance(0.2) else ()
    if b.chance(0.3):
        other = b.transpose(right((b.extent(), shape[-1])), (1, 0))
    else:
        other = right((*batch, shape[-1], b.extent()))
    if len(shape) == 2 and b.chance(0.2):
        x, other = b.pick(((other, x), (x, x)))
        x, other = b.transpose(x, (1, 0)), other if other is x else b.transpose(other, (1, 0))
    y = b.matmul(x, other)
    return _add_epilogue(b, y, spec_of(y).shape[-1:])


def dense(b, x):
    dtype, shape = spec_of(x)
    if len(shape) < 2 or not is_float(x):
        return None
    columns, activation = b.extent(), b.pick(graph.DenseOp.ACTIVATIONS)
    weights, bias = b.weights(dtype, (shape[-1], columns)), b.weights(dtype, (columns,))
    return b.emit(graph.DenseOp, x, weights, bias, activation=activation)


def project(b, x):
    """Multiply a few rows by weights that exceed a cache and may be representable in 16 bits."""
    if b.scale is SMALL:
        return None
    depth, columns = b.pick(((130, 257), (256, 256), (2049, 33), (37, 1000), (1000, 77)))
    rows = b.argument(FLOAT32, (b.pick((1, 3, 8, b.extent())), depth))
    weights = b.sample(b.pick((FLOAT32, *FLOAT16_DTYPES)), (depth, columns))
    y = b.matmul(rows, b.constant(weights.astype(FLOAT32)))
    return _add_epilogue(b, y, (columns,))


def _choose_window(b, rank, sides=()):
    """Return a window shape, its strides and dilations, and the low and high padding."""
    window = tuple(
        b.pick(sides or ((1, 2, 3, 3, 3, 5) if rank < 3 else (1, 2, 3))) for _ in range(rank)
    )
    steps = {k: tuple(b.pick((1, 1, 1, 2)) for _ in window) for k in ("strides", "dilations")}
    padding = [(n - 1) * d * b.chance(0.8) for n, d in zip(window, steps["dilations"], strict=True)]
    return window, steps, [m // 2 for m in padding], [m - m // 2 for m in padding]


def pool(b, x):
    leading = b.axis(x)
    rank = spec_of(x).rank - leading
    window, steps, low, high = _choose_window(
        b, rank, (4, 5) if rank == 2 and b.chance(0.4) else ()
    )
    x = b.pad(x, [0] * leading + low, [0] * leading + high)
    return b.emit(graph.ReduceWindowOp, x, reducer=b.reducer(x), window=window, **steps)


def convolve(b, x):
    shape = spec_of(x).shape
    if len(shape) < 3 or not isinstance(channels := shape[1], int) or not channels:
        return None
    (x, right), (window, steps, low, high) = (
        _create_operands(b, x),
        _choose_window(b, len(shape) - 2),
    )
    groups = b.pick(n for n in (1, 1, 1, 2, 4, channels) if channels % n == 0)
    outputs = groups * b.pick((1, 1, 2, 5) if groups > 4 else (1, 3, 8, 16, 20, 33))
    images = b.pad(x, [0, 0, *low], [0, 0, *high])
    filters = right((outputs, channels // groups, *window))
    y = b.emit(graph.ConvOp, images, filters, groups=groups, **steps)
    return _add_epilogue(b, y, (outputs, *[1] * len(window)))


def _insert_outliers(b, array, probability):
    """Insert one huge or a few non-finite elements. Only dependent outputs may be affected."""
    array = array.astype(FLOAT32)
    if array.size and b.chance(probability):
        huge = b.pick((-1, 1)) * 10.0 ** b.pick((3, 4, 5, 6, 8, 20, 37))
        for outlier in b.random.sample(
            (math.nan, math.inf, -math.inf), b.pick((0, 0, 1, 1, 3))
        ) or [huge]:
            array.flat[b.random.randrange(array.size)] = outlier
    return array


def winograd(b, x):
    """Convolve integers, so that rounding to sixteenths removes the allowed error."""
    if b.scale is SMALL:
        return None

    def sample(shape):
        return b.numbers.integers(-2, 3, shape)

    def sample_image(shape):
        return _insert_outliers(b, sample(shape), 0.6)

    channels, outputs = (b.pick((48, 64, 67, 96)) for _ in range(2))
    sides = [b.pick((7, 8, 13, 14, 21, 28)) for _ in range(2)]
    images = b.argument(FLOAT32, (b.pick((1, 1, 2, b.extent())), channels, *sides), sample_image)
    images = b.pad(images, *[[0, 0, *[b.pick((0, 1, 1))] * 2]] * 2)
    filters = b.weights(FLOAT32, (outputs, channels, 3, 3), sample)
    y = b.emit(graph.ConvOp, images, filters, groups=1, strides=(1, 1), dilations=(1, 1))
    clipped = b.apply("min", b.apply("max", y, -4096), 4096)  # An outlier's own sums are rounded.
    return b.apply("round", b.apply("mul", clipped, 16))


def apply_attention(b, x):
    """Add causal attention. A masked NaN or infinity must have the same effect as in the source."""
    if b.scale is SMALL:
        return None
    rows, depth = b.pick((192, 200, 257, b.extent())), b.pick((1, 8, 20))
    keys, heads = b.pick((rows, rows, 230)), b.pick(((), (2,)))

    def sample(shape):
        return _insert_outliers(b, b.numbers.standard_normal(shape), 0.3)

    q, k, v = (
        b.argument(FLOAT32, (*heads, *shape), sample)
        for shape in ((rows, depth), (depth, keys), (keys, depth))
    )
    scores = b.apply("mul", b.matmul(q, k), 0.25)
    shape, diagonal_offset = spec_of(scores).shape, b.pick((0, 0, 1, 30))
    if isinstance(rows, int) and b.chance(0.5):
        is_visible = b.constant(np.tri(rows, keys, diagonal_offset, BOOL))
    else:
        row, column = (b.positions(shape, len(heads) + axis) for axis in (0, 1))
        is_visible = b.apply("ge", b.apply("add", row, diagonal_offset), column)
    masked = b.apply("select", is_visible, scores, -math.inf)
    return b.matmul(b.emit(graph.SoftmaxOp, masked, axes=(len(heads) + 1,)), v)


MOVES = {
    reduce: 7, reduce_float_product: 0.5, normalize: 3, multiply_matrices: 6, dense: 1, pool: 2,
    convolve: 6, project: 2, winograd: 2, apply_attention: 2,
}  # fmt: skip
