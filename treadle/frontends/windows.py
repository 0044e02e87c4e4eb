"""Sliding windows, shared by the frontends' convolutions and pooling ops."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.graph import ConvOp, GraphBuilder, ReduceWindowOp
from treadle.dialects.index import Index, ceil_div
from treadle.dialects.types import INT64, Shape, get_dtype, spec_of
from treadle.errors import UnsupportedError
from treadle.frontends.shaping import pad_or_crop, shape_of, split_axis

_MAX_SEPARATE_PHASES = 4
"""Interleaving more convolutions than this takes LLVM many seconds to compile."""


class Window(NamedTuple):
    """How a window slides along one axis."""

    size: int
    stride: int
    dilation: int
    low: Index = 0
    high: Index = 0
    overhang: Index = 0
    """Further padding at the end, for the partial last window of `ceil_mode`."""

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1


def pad_for_windows(
    b: GraphBuilder, x: SSAValue, windows: Sequence[Window], fill: float = 0
) -> SSAValue:
    low, high = [w.low for w in windows], [w.high + w.overhang for w in windows]
    return pad_or_crop(b, x, low, high, fill)


def get_window_attributes(windows: Sequence[Window]) -> dict[str, tuple[int, ...]]:
    """Return the `strides` and `dilations` attributes of a window op."""
    return {
        "strides": tuple(window.stride for window in windows),
        "dilations": tuple(window.dilation for window in windows),
    }


def pool(b: GraphBuilder, reducer: str, x: SSAValue, windows: Sequence[Window]) -> SSAValue:
    padded = pad_for_windows(b, x, windows, get_reducer_identity(reducer, get_dtype(x)))
    sizes = tuple(window.size for window in windows)
    return b.emit(
        ReduceWindowOp, padded, reducer=reducer, window=sizes, **get_window_attributes(windows)
    )


def build_window_argmax(
    b: GraphBuilder,
    x: SSAValue,
    maxima: SSAValue,
    windows: Sequence[Window],
    last_nan: bool = False,
) -> SSAValue:
    """Return the flat index in `x` of each window's first maximum, or last NaN if `last_nan`."""
    shape, rank = shape_of(maxima), len(shape_of(maxima))

    def map_index(index: Shape) -> list[Index]:
        offsets = zip(windows, index[2:rank], index[rank:], strict=True)
        return [*index[:2], *(i * w.stride + k * w.dilation for w, i, k in offsets)]

    def unfold(tensor: SSAValue, fill: float) -> SSAValue:
        sizes = (*shape, *(window.size for window in windows))
        return b.reindex(pad_for_windows(b, tensor, windows, fill), sizes, map_index)

    sentinel = get_reducer_identity("min", INT64)
    indices = unfold(b.reshape(b.iota(spec_of(x).size), shape_of(x)), sentinel)
    values = unfold(x, 0)
    is_maximum = b.apply("eq", values, b.reshape(maxima, (*shape, *[1] * len(windows))))
    # The complement of a later index is a smaller number.
    nan_keys = b.apply("not", indices) if last_nan else indices
    keys = b.apply("select", is_maximum, indices, sentinel)
    keys = b.apply("select", b.apply("ne", values, values), nan_keys, keys)
    key = b.reduce("min", keys, range(rank, rank + len(windows)))
    return b.apply("max", key, b.apply("not", key)) if last_nan else key


def transposed_convolution(
    b: GraphBuilder,
    x: SSAValue,
    filters: SSAValue,
    groups: int,
    windows: Sequence[Window],
    extents: Shape,
) -> SSAValue:
    """A transposed convolution that multiplies by no inserted zeros.

    The filters are `[channel, out / groups, ...]`.

    Tap `k` of input `i` lands on output `i * stride + k * dilation - low`. So the outputs with the
    same remainder by the stride (a phase) share their taps, and are an ordinary convolution.
    """
    counts = [ceil_div(n, window.stride) for n, window in zip(extents, windows, strict=True)]
    inputs, outputs, *kernel = shape_of(filters)
    grouped = split_axis(b, filters, 0, (groups, inputs // groups))
    swapped = b.transpose(grouped, (0, 2, 1, *range(3, 3 + len(kernel))))
    filters = b.reshape(swapped, (groups * outputs, inputs // groups, *kernel))
    is_even = all(w.dilation == 1 and w.size % w.stride == 0 for w in windows)
    if is_even and groups == 1 and math.prod(w.stride for w in windows) > _MAX_SEPARATE_PHASES:
        return _convolve_phases_as_channels(b, x, filters, windows, extents)
    leading = shape_of(x)[0], groups * outputs

    def interleave_phases(filters: SSAValue, chosen: tuple[Window, ...]) -> SSAValue:
        """Build the result for one phase of each axis in `chosen`, and all phases of the rest."""
        if (spatial_axis := len(chosen)) == len(windows):
            source = pad_for_windows(b, x, chosen)
            return b.emit(ConvOp, source, filters, groups=groups, **get_window_attributes(chosen))
        window, axis, count = windows[spatial_axis], 2 + spatial_axis, counts[spatial_axis]
        tap_stride = window.stride // math.gcd(window.stride, window.dilation)
        before, after = (*leading, *counts[:spatial_axis]), extents[spatial_axis + 1 :]
        parts = []
        for phase in range(window.stride):
            if found := _find_phase_window(window, phase, shape_of(x)[axis], count):
                last_tap, inner = found
                taps = b.slice(filters, {axis: (last_tap, inner.size, -tap_stride)})
                part = interleave_phases(taps, (*chosen, inner))
            else:
                part = b.broadcast(b.constant(0, get_dtype(x)), (*before, count, *after))
            parts.append(split_axis(b, part, axis, (count, 1)))
        merged = b.reshape(b.concat(parts, axis + 1), (*before, count * window.stride, *after))
        return b.slice(merged, {axis: (0, extents[spatial_axis], 1)})

    return interleave_phases(filters, ())


def _convolve_phases_as_channels(
    b: GraphBuilder, x: SSAValue, filters: SSAValue, windows: Sequence[Window], extents: Shape
) -> SSAValue:
    """Compute all phases in one convolution. They must have equal tap counts and inputs."""
    (outputs, inputs, *_), rank = shape_of(filters), len(windows)
    strides, taps = [w.stride for w in windows], [w.size // w.stride for w in windows]
    filters = b.reshape(filters, (outputs, inputs, *chain(*zip(taps, strides, strict=True))))
    tap_axes, phase_axes = range(2, 2 + 2 * rank, 2), range(3, 2 + 2 * rank, 2)
    filters = b.slice(filters, {a: (n - 1, n, -1) for a, n in zip(tap_axes, taps, strict=True)})
    filters = b.transpose(filters, (0, *phase_axes, 1, *tap_axes))
    filters = b.reshape(filters, (outputs * math.prod(strides), inputs, *taps))

    inner, counts, slices = [], [], {}
    for axis, (window, size, extent) in enumerate(zip(windows, taps, extents, strict=True), 2):
        skipped, first = divmod(_get_static_padding(window), window.stride)
        counts.append(count := ceil_div(extent + first, window.stride))
        inner.append(Window(size, 1, 1, size - 1 - skipped, count + skipped - shape_of(x)[axis]))
        slices[axis] = first, extent, 1
    phases = b.emit(
        ConvOp, pad_for_windows(b, x, inner), filters, groups=1, **get_window_attributes(inner)
    )
    phases = split_axis(b, phases, 1, (outputs, *strides))
    order = chain(*((2 + rank + n, 2 + n) for n in range(rank)))
    full_extents = [count * stride for count, stride in zip(counts, strides, strict=True)]
    merged = b.reshape(
        b.transpose(phases, (0, 1, *order)), (shape_of(x)[0], outputs, *full_extents)
    )
    return b.slice(merged, slices)


def _get_static_padding(window: Window) -> int:
    if not isinstance(window.low, int):
        raise UnsupportedError(f"the padding {window.low} must be a fixed number")
    return window.low


def _find_phase_window(
    window: Window, phase: int, extent: Index, count: Index
) -> tuple[int, Window] | None:
    """Return the last tap that contributes to `phase`, and the window for its `count` outputs."""
    stride, dilation, shift = window.stride, window.dilation, _get_static_padding(window) + phase
    taps = [tap for tap in range(window.size) if (tap * dilation - shift) % stride == 0]
    if not taps:
        return None
    low = (taps[-1] * dilation - shift) // stride
    inner = Window(len(taps), 1, dilation // math.gcd(stride, dilation), low)
    return taps[-1], inner._replace(high=count + inner.span - 1 - extent - low)
