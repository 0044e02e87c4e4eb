"""Decompositions of `interpolate` and `grid_sample` that read the pixels that eager reads.

PyTorch's decompositions round coordinates differently, and turn an infinite pixel into NaN.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import add, mul
from typing import Any, NamedTuple

import torch
from torch._decomp.decompositions import upsample_compute_output_size
from torch._ops import OpOverload
from torch._prims_common import (
    get_computation_dtype,
    suggest_memory_format,
    upsample_output_memory_format,
)
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten
_compute_output_size: Callable[..., list[int]] = upsample_compute_output_size
Scales = Sequence[float | None]
_MAX_SMALL_IMAGE_EXTENT = 128
"""Up to this sum of output height and width, eager uses its channels-last kernel for any layout."""
_CUBIC_COEFFICIENT = -0.75
_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
"""The codes of `grid_sampler_2d`'s interpolation modes and padding modes."""


class Tap(NamedTuple):
    """The source indices along one axis, and their interpolation weights."""

    indices: torch.Tensor
    weights: torch.Tensor


def _get_step(input_size: int, output_size: int, scale: float | None) -> float:
    return 1 / scale if scale is not None and scale > 0 else input_size / output_size


def _make_positions(output_size: Sequence[int], axis: int, dtype: torch.dtype) -> torch.Tensor:
    trailing_axes = [1] * (len(output_size) - axis - 1)
    return torch.arange(output_size[axis]).to(dtype).view(output_size[axis], *trailing_axes)


def _uses_channels_last_kernel(x: torch.Tensor, output_size: Sequence[int]) -> bool:
    if x.ndim == 3:
        return False
    layout = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    if x.is_contiguous(memory_format=layout) and x.shape[1] > 3:
        return True
    return x.ndim == 4 and sum(output_size) <= _MAX_SMALL_IMAGE_EXTENT


def upsample_nearest(
    exact: bool, x: torch.Tensor, output_size: Sequence[int], scales: Scales
) -> torch.Tensor:
    indices = []
    for axis, (size, count, scale) in enumerate(zip(x.shape[2:], output_size, scales, strict=True)):
        # Comparing symbolic sizes adds a guard, so the test of `scale` comes first.
        may_ignore_scale = not exact and scale is not None and 1 < scale < 3 and scale != 2
        if may_ignore_scale and count in (size, 2 * size):
            scale = None if _uses_channels_last_kernel(x, output_size) else scale
        dtype = torch.float32
        if x.dtype == torch.float64 and not _uses_channels_last_kernel(x, output_size):
            dtype = torch.float64
        positions = _make_positions(output_size, axis, dtype)
        coordinates = (positions + 0.5 if exact else positions) * _get_step(size, count, scale)
        indices.append(coordinates.float().long().clamp(max=size - 1))
    result: torch.Tensor = aten._unsafe_index(
        x.to(get_computation_dtype(x.dtype)), [None, None, *indices]
    )
    return result.to(x.dtype).contiguous(memory_format=suggest_memory_format(x))


def upsample_weighted(
    cubic: bool, x: torch.Tensor, output_size: Sequence[int], align_corners: bool, scales: Scales
) -> torch.Tensor:
    dtype = get_computation_dtype(x.dtype) if x.is_floating_point() else torch.float64
    copies_unchanged_axis = not (cubic and x.is_floating_point())
    taps = []
    for axis, (size, count, scale) in enumerate(zip(x.shape[2:], output_size, scales, strict=True)):
        positions = _make_positions(output_size, axis, dtype)
        if copies_unchanged_axis and scale is not None and 1 < scale < 2 and count == size:
            scale = None
        if statically_known_true(count == size) and (align_corners or scale in (None, 1)):
            taps.append([Tap(positions.long(), torch.ones_like(positions))])
            continue
        if align_corners:
            coordinates = positions * ((size - 1) / (count - 1) if count > 1 else 0)
        else:
            coordinates = (positions + 0.5) * _get_step(size, count, scale) - 0.5
        unclamped = _get_cubic_taps(coordinates) if cubic else _get_linear_taps(coordinates.relu())
        taps.append([Tap(tap.indices.long().clamp(0, size - 1), tap.weights) for tap in unclamped])
    if x.is_floating_point():
        source = x.to(dtype)
        result = _sum_taps(lambda *pixel: aten._unsafe_index(source, [None, None, *pixel]), taps)
    else:
        result = x
        for axis in reversed(range(len(taps))):
            result = _resample_in_fixed_point(result, 2 + axis, taps[axis])
    return result.to(x.dtype).contiguous(memory_format=upsample_output_memory_format(x))


def _resample_in_fixed_point(x: torch.Tensor, axis: int, taps: Sequence[Tap]) -> torch.Tensor:
    """Eager resamples uint8 one axis at a time, with as many fraction bits as fit in int16."""
    weights = [tap.weights for tap in taps]
    for n in range(1, len(taps)):  # Taps that were clamped to one pixel are merged before rounding.
        is_repeated = taps[n].indices == taps[n - 1].indices
        weights[n] = weights[n] + weights[n - 1] * is_repeated
        weights[n - 1] = weights[n - 1] * ~is_repeated
    stacked = torch.stack(weights)
    fraction_bits = torch.where(stacked.max() * 2**15 + 0.5 < 2**15, 15, 14).int()
    integer_weights = (stacked * (1 << fraction_bits) + stacked.sign() / 2).int()
    pixels = (x.index_select(axis, tap.indices.flatten()) for tap in taps)
    total = reduce(add, map(mul, pixels, integer_weights.unbind(), strict=True))
    result: torch.Tensor = (total + (1 << (fraction_bits - 1))) >> fraction_bits
    return result.clamp(0, 255).to(x.dtype)


def _sum_taps(load: Callable[..., torch.Tensor], taps: Sequence[Sequence[Tap]]) -> torch.Tensor:
    """The separable weighted sum of `load(*indices)`. `taps` has an entry for each axis."""
    if not taps:
        return load()
    terms = (_sum_taps(partial(load, tap.indices), taps[1:]) * tap.weights for tap in taps[0])
    return reduce(add, terms)


def _unnormalize(coordinates: torch.Tensor, size: int, align_corners: bool) -> torch.Tensor:
    if not align_corners and coordinates.dtype == get_computation_dtype(coordinates.dtype):
        # Eager fuses this multiply-add, which decides the nearest pixel at a tie.
        return torch.add(torch.full_like(coordinates, -0.5), coordinates + 1, alpha=size / 2)
    half_span = torch.full((), size - align_corners, dtype=coordinates.dtype) / 2
    scaled = (coordinates + 1) * half_span
    return scaled if align_corners else scaled - 0.5


def _apply_padding(
    padding_mode: int, align_corners: bool, coordinates: torch.Tensor, size: int
) -> torch.Tensor:
    if padding_mode == _ZEROS:
        return coordinates
    if padding_mode == _REFLECTION:
        margin = 0 if align_corners else 0.5
        period = torch.full((), size - align_corners, dtype=coordinates.dtype) * 2
        distance = (coordinates + margin).abs()
        phase = distance - (distance / period).trunc() * period
        coordinates = torch.minimum(phase, period - phase) - margin
    return torch.where(coordinates > 0, coordinates, 0).clamp(max=size - 1)  # NaN becomes 0.


def _get_cubic_taps(coordinates: torch.Tensor) -> list[Tap]:
    """Keys' cubic convolution kernel, at the four pixels around each coordinate."""
    a, fraction = _CUBIC_COEFFICIENT, coordinates - (lower := coordinates.floor())
    near = [((a + 2) * t - (a + 3)) * t * t + 1 for t in (fraction, 1 - fraction)]
    far = [((a * t - 5 * a) * t + 8 * a) * t - 4 * a for t in (fraction + 1, 2 - fraction)]
    return [
        Tap(lower + offset, weights) for offset, weights in enumerate([far[0], *near, far[1]], -1)
    ]


def grid_sample(
    x: torch.Tensor, grid: torch.Tensor, mode: int, padding_mode: int, align_corners: bool
) -> torch.Tensor:
    """Every step is rounded to the dtype of `x`, as in eager, even for a 16-bit float."""
    batch_size, channel_count, *sizes = x.shape
    images = torch.arange(batch_size).view(batch_size, 1, 1, 1)
    channels = torch.arange(channel_count).view(channel_count, 1, 1)
    pad = partial(_apply_padding, padding_mode, align_corners)

    def load(*pixel: torch.Tensor) -> torch.Tensor:
        masks = [
            (index >= 0) & (index.float() < size) for index, size in zip(pixel, sizes, strict=True)
        ]
        indices = [
            torch.where(mask, index, 0).long() for mask, index in zip(masks, pixel, strict=True)
        ]
        values = aten._unsafe_index(x, [images, channels, *indices])
        return torch.where(masks[0] & masks[1], values, 0)

    rows, columns = (
        _unnormalize(grid[:, None, :, :, 1 - axis], size, align_corners)
        for axis, size in enumerate(sizes)
    )
    if mode == _BICUBIC:
        taps = [
            [Tap(pad(tap.indices, size), tap.weights) for tap in _get_cubic_taps(coordinates)]
            for coordinates, size in zip((rows, columns), sizes, strict=True)
        ]
        return _sum_taps(load, taps).contiguous()
    rows, columns = pad(rows, sizes[0]), pad(columns, sizes[1])
    if mode == _NEAREST:
        return load(rows.round(), columns.round()).contiguous()
    terms = (
        load(row.indices, column.indices) * (row.weights * column.weights)
        for row in _get_linear_taps(rows)
        for column in _get_linear_taps(columns)
    )
    return reduce(add, terms).contiguous()


def _get_linear_taps(coordinates: torch.Tensor) -> list[Tap]:
    fraction = coordinates - (lower := coordinates.floor())
    return [
        Tap(lower, 1 - fraction),
        Tap(lower.to(get_computation_dtype(lower.dtype)) + 1, fraction),
    ]


def _call_with_scales(
    function: Callable[..., Any], op: OpOverload, *args: Any, **kwargs: Any
) -> Any:
    """Call `function` with `output_size` resolved, and the scales of either overload as a list."""
    arguments = op._schema.arguments
    x, output_size, *rest = list(args) + [kwargs.get(a.name) for a in arguments[len(args) :]]
    rank = x.ndim - 2
    if op._overloadname == "vec":
        *flags, factors = rest
        output_size = _compute_output_size(x.shape, output_size, factors)
        return function(x, output_size, *flags, factors or [None] * rank)
    return function(x, output_size, *rest[:-rank], rest[-rank:])


def list_decompositions() -> Iterator[tuple[OpOverload, Callable[..., Any]]]:
    yield aten.grid_sampler_2d.default, grid_sample
    functions: dict[str, Callable[..., Any]] = {
        "upsample_bicubic2d": partial(upsample_weighted, True)
    }
    for rank, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
        functions[f"upsample_nearest{rank}d"] = partial(upsample_nearest, False)
        functions[f"_upsample_nearest_exact{rank}d"] = partial(upsample_nearest, True)
        functions[f"upsample_{linear}{rank}d"] = partial(upsample_weighted, False)
    for name, function in functions.items():
        for op in getattr(aten, name).default, getattr(aten, name).vec:
            yield op, partial(_call_with_scales, function, op)
