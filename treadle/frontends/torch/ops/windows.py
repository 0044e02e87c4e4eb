"""Convolution and pooling over any number of axes, and their gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from treadle.dialects.graph import ConvOp, ScatterOp
from treadle.dialects.index import Index, Ranges, maximum, product
from treadle.dialects.types import INT64, Shape, Spec
from treadle.errors import UnsupportedError
from treadle.frontends.shaping import (
    pad_or_crop,
    rank_of,
    reshape_along_axis,
    shape_of,
)
from treadle.frontends.torch.builder import AtenBuilder, Results, Rule, require_static_size
from treadle.frontends.windows import (
    Window,
    build_window_argmax,
    get_window_attributes,
    pad_for_windows,
    pool,
    transposed_convolution,
)

WindowAttribute = Sequence[Index]
"""One entry for each spatial axis, or a single entry for all axes."""


def _build_windows(rank: int, *attributes: WindowAttribute) -> list[Window]:
    """Build `rank` windows from `attributes`: the sizes, strides, padding and dilations."""
    columns = ([*map(require_static_size, s)] * (rank // len(s)) for s in attributes)
    return [
        Window(n, stride, dilation, pad, pad)
        for n, stride, pad, dilation in zip(*columns, strict=True)
    ]


def _correlate(
    b: AtenBuilder, x: SSAValue, filters: SSAValue, windows: Sequence[Window], groups: int
) -> SSAValue:
    return b.emit(
        ConvOp,
        pad_for_windows(b, x, windows),
        filters,
        groups=groups,
        **get_window_attributes(windows),
    )


def convolution(
    b: AtenBuilder,
    x: SSAValue,
    filters: SSAValue,
    bias: SSAValue | None,
    strides: WindowAttribute,
    padding: WindowAttribute,
    dilations: WindowAttribute,
    transposed: bool,
    _: WindowAttribute,
    groups: int,
) -> SSAValue:
    x, filters = b.operand(x), b.operand(filters)
    windows = _build_windows(rank_of(x) - 2, shape_of(filters)[2:], strides, padding, dilations)
    if transposed:
        result = transposed_convolution(
            b, x, filters, require_static_size(groups), windows, b.shape[2:]
        )
    else:
        result = _correlate(b, x, filters, windows, require_static_size(groups))
    return b.compute("add", result, reshape_along_axis(b, bias, 1, b.shape)) if bias else result


def _compute_filter_gradient(
    b: AtenBuilder, x: SSAValue, grad: SSAValue, windows: Sequence[Window], groups: int
) -> SSAValue:
    """Multiply the patches of `x` by `grad`, and sum over the batch and spatial axes."""
    batch, outputs, *positions = shape_of(grad)
    channels, rank = shape_of(x)[1] // groups, len(windows)
    taps = [window.size for window in windows]

    def map_index(index: Shape) -> list[Index]:
        group, image, *output_index = index[: 2 + rank]
        *tap, channel = index[2 + rank :]
        offsets = zip(windows, output_index, tap, strict=True)
        pixel = (i * window.stride + k * window.dilation for window, i, k in offsets)
        return [image, group * channels + channel, *pixel]

    depth = batch * product(positions)
    patches = b.reindex(
        pad_for_windows(b, x, windows), (groups, batch, *positions, *taps, channels), map_index
    )
    rows = b.transpose(grad, (1, 0, *range(2, 2 + rank)))
    sums = b.matmul(
        b.reshape(rows, (groups, outputs // groups, depth)),
        b.reshape(patches, (groups, depth, product(taps) * channels)),
    )
    return b.transpose(
        b.reshape(sums, (outputs, *taps, channels)), (0, rank + 1, *range(1, rank + 1))
    )


def convolution_backward(
    b: AtenBuilder,
    grad: SSAValue,
    x: SSAValue,
    filters: SSAValue,
    bias_shape: object,
    strides: WindowAttribute,
    padding: WindowAttribute,
    dilations: WindowAttribute,
    transposed: bool,
    _: WindowAttribute,
    groups: int,
    output_mask: Sequence[bool],
) -> Results:
    grad, x, filters, groups = (
        b.operand(grad),
        b.operand(x),
        b.operand(filters),
        require_static_size(groups),
    )
    windows = _build_windows(rank_of(x) - 2, shape_of(filters)[2:], strides, padding, dilations)
    results: list[SSAValue | None] = [None] * 3
    if output_mask[0] and transposed:
        uncropped = _correlate(b, grad, filters, windows, groups)
        results[0] = b.slice(uncropped, {axis: (0, n, 1) for axis, n in enumerate(shape_of(x))})
    elif output_mask[0]:
        results[0] = transposed_convolution(b, grad, filters, groups, windows, shape_of(x)[2:])
    if output_mask[1]:
        images, output_grad = (grad, x) if transposed else (x, grad)
        results[1] = _compute_filter_gradient(b, images, output_grad, windows, groups)
    if output_mask[2]:
        results[2] = b.reduce("add", grad, [0, *range(2, rank_of(grad))])
    return results


def _build_pool_windows(
    rank: int,
    input_shape: Shape,
    output_shape: Shape,
    sizes: WindowAttribute,
    strides: WindowAttribute,
    padding: WindowAttribute,
    dilations: WindowAttribute = (1,),
) -> list[Window]:
    """Return windows that pool `input_shape` to `output_shape`, with any `ceil_mode` padding."""

    def add_overhang(window: Window, extent: Index, count: Index) -> Window:
        excess = (count - 1) * window.stride + window.span - window.low - extent - window.high
        return window._replace(overhang=Ranges().simplify(maximum(excess, 0)))

    windows = _build_windows(rank, sizes, strides or sizes, padding, dilations)
    return list(map(add_overhang, windows, input_shape[-rank:], output_shape[-rank:], strict=True))


def _ensure_batch_axis(b: AtenBuilder, x: SSAValue, rank: int) -> SSAValue:
    """Add a batch axis to `x` if it has none, which PyTorch's pooling allows."""
    return x if rank_of(x) == rank + 2 else b.reshape(x, (1, *shape_of(x)))


def max_pool(rank: int, b: AtenBuilder, x: SSAValue, *attributes: WindowAttribute) -> Results:
    x, windows = (
        _ensure_batch_axis(b, x, rank),
        _build_pool_windows(rank, shape_of(x), b.shape, *attributes[:4]),
    )
    maxima = pool(b, "max", x, windows)
    if 1 not in b.used_result_indices:
        return [maxima, None]
    plane = b.size(product(shape_of(x)[2:]), INT64)
    starts = b.apply(
        "mul",
        b.reshape(b.build_linear_indices(shape_of(x)[:2]), (*shape_of(x)[:2], *[1] * rank)),
        plane,
    )
    return [
        maxima,
        b.apply("sub", build_window_argmax(b, x, maxima, windows, last_nan=True), starts),
    ]


def _repeat_elements(
    b: AtenBuilder, x: SSAValue, factors: Sequence[int], fill: float = 0
) -> SSAValue:
    """Repeat each element `factors` times along the trailing axes, and pad to the result shape."""
    steps = [*[1] * (rank_of(x) - len(factors)), *factors]
    shape = [n * step for n, step in zip(shape_of(x), steps, strict=True)]
    repeated = b.reindex(x, shape, lambda i: [p // s for p, s in zip(i, steps, strict=True)])
    rest = [extent - n for extent, n in zip(b.shape, shape, strict=True)]
    return pad_or_crop(b, repeated, [0] * len(rest), rest, fill)


def _are_contiguous_tiles(windows: Sequence[Window]) -> bool:
    return all((w.size, w.dilation, w.low) == (w.stride, 1, 0) for w in windows)


def max_pool_backward(
    rank: int, b: AtenBuilder, grad: SSAValue, x: SSAValue, *attributes: Any
) -> SSAValue:
    windows, indices = (
        _build_pool_windows(rank, b.shape, shape_of(grad), *attributes[:4]),
        attributes[-1],
    )
    if _are_contiguous_tiles(windows):
        sizes = [window.size for window in windows]
        is_maximum = b.apply(
            "eq", _repeat_elements(b, indices, sizes, -1), b.build_linear_indices(b.shape[-rank:])
        )
        return b.where(is_maximum, _repeat_elements(b, grad, sizes), 0)
    leading = b.shape[:-rank]
    zeros = b.build_filled_tensor(0, Spec(b.working, (*leading, product(b.shape[-rank:]))))
    planes = [b.positions(shape_of(grad), axis) for axis in range(len(leading))]
    return b.emit(ScatterOp, zeros, b.operand(grad), *planes, indices, combine="add", axis=0)


def _compute_divisors(
    b: AtenBuilder,
    extents: Shape,
    windows: Sequence[Window],
    count_padding: bool,
    divisor_override: int | None,
) -> SSAValue:
    if divisor_override or all(w.overhang == 0 and (count_padding or w.low == 0) for w in windows):
        return b.operand(divisor_override or product(window.size for window in windows))
    ones = b.build_filled_tensor(1, Spec(b.working, extents))
    if count_padding:
        ones = pad_for_windows(b, ones, [window._replace(overhang=0) for window in windows], 1)
        windows = [window._replace(low=0, high=0) for window in windows]
    return pool(b, "add", ones, windows)


def average_pool(rank: int, b: AtenBuilder, x: SSAValue, *attributes: Any) -> SSAValue:
    windows = _build_pool_windows(rank, shape_of(x), b.shape, *attributes[:3])
    divisors = _compute_divisors(b, shape_of(x)[-rank:], windows, *attributes[4:])
    return b.apply("div", pool(b, "add", b.operand(x), windows), divisors)


def average_pool_backward(
    rank: int, b: AtenBuilder, grad: SSAValue, x: SSAValue, *attributes: Any
) -> SSAValue:
    windows = _build_pool_windows(rank, b.shape, shape_of(grad), *attributes[:3])
    scaled_grad = b.compute(
        "div", grad, _compute_divisors(b, b.shape[-rank:], windows, *attributes[4:])
    )
    sizes = [window.size for window in windows]
    if _are_contiguous_tiles(windows):
        return _repeat_elements(b, scaled_grad, sizes)
    scaled_grad = _ensure_batch_axis(b, scaled_grad, rank)
    channels = shape_of(scaled_grad)[1]
    ones = b.build_filled_tensor(1, Spec(b.working, (channels, 1, *sizes)))
    return transposed_convolution(
        b, scaled_grad, ones, require_static_size(channels), windows, b.shape[-rank:]
    )


def _compute_window_sizes(input_shape: Shape, output_shape: Shape) -> list[int]:
    if any(
        require_static_size(n) % require_static_size(count)
        for n, count in zip(input_shape, output_shape, strict=True)
    ):
        raise UnsupportedError(f"{list(output_shape)} does not divide {list(input_shape)}")
    return [
        require_static_size(n // count) for n, count in zip(input_shape, output_shape, strict=True)
    ]


def adaptive_pool(b: AtenBuilder, x: SSAValue, counts: Shape) -> SSAValue:
    sizes = _compute_window_sizes(shape_of(x)[-len(counts) :], counts)
    return average_pool(len(sizes), b, x, sizes, sizes, [0], False, True, None)


def adaptive_pool_backward(b: AtenBuilder, grad: SSAValue, x: SSAValue) -> SSAValue:
    sizes = _compute_window_sizes(b.shape, shape_of(grad))
    return _repeat_elements(b, b.compute("div", grad, product(sizes)), sizes)


RULES: dict[str, Rule] = {
    "_adaptive_avg_pool2d_backward": adaptive_pool_backward,
    "_adaptive_avg_pool3d": adaptive_pool,
    "_adaptive_avg_pool3d_backward": adaptive_pool_backward,
    "convolution": convolution,
    "convolution_backward": convolution_backward,
    **{f"avg_pool{n}d": partial(average_pool, n) for n in (2, 3)},
    **{f"avg_pool{n}d_backward": partial(average_pool_backward, n) for n in (2, 3)},
    **{f"max_pool{n}d_with_indices": partial(max_pool, n) for n in (2, 3)},
    **{f"max_pool{n}d_with_indices_backward": partial(max_pool_backward, n) for n in (2, 3)},
}
