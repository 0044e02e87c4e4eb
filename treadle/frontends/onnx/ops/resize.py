"""Resizing, one axis at a time, by tables of indices and weights computed at import time.

An axis whose symbolic sizes rule out a table is handled by `stretching`.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from treadle import limits
from treadle.dialects.index import Index, evaluate, variables
from treadle.dialects.types import INT64, Array, get_dtype, get_dtype_kind, spec_of
from treadle.errors import InvalidProgramError, ShapeError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static_shape
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.stretching import (
    CORNER_ALIGNED_TRANSFORMS,
    SymbolicResize,
    can_resize_symbolically,
    compute_coordinate_map,
    compute_floor_indices,
    has_nonempty_input,
    is_floor_to_sizes,
    plan_resize_by_scale,
    plan_resize_to_size,
    read_rounding_mode,
    resize_symbolic_axis,
)
from treadle.frontends.shaping import (
    replace_shape_axis,
    reshape_along_axis,
    shape_of,
    widen_for_reduction,
)

_TRANSFORMS = (
    *("asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("tf_half_pixel_for_nn", "align_corners", "tf_crop_and_resize"),
)
_TIE_TOLERANCE = 1e-6
"""ONNX Runtime treats a coordinate within this distance of `n + 0.5` as a tie."""


class _Axis(NamedTuple):
    extent: int
    resized: int
    scale: float
    region: tuple[float, float]
    periodic: bool = False
    """If True, the other fields describe one input element, and the pattern repeats for each."""


def _read_floats(node: Node, name: str, count: int) -> list[float]:
    values = node.array(name).astype(float).ravel()
    if values.size != count or not np.isfinite(values).all():
        raise ShapeError(f"`{name}` needs {count} finite numbers, not {values.tolist()}")
    return list(map(float, values))


def _find_integer_factor(extent: Index, size: Index) -> int | None:
    """Return `size / extent` if it is the same integer for all values of the symbols, else None."""
    sample_sizes = dict.fromkeys(variables(extent, size), 1 << 10)
    factor = int(evaluate(size, sample_sizes)) // max(int(evaluate(extent, sample_sizes)), 1)
    return factor if size == extent * factor else None


def _compute_geometry(node: Node, transform: str) -> dict[int, _Axis | SymbolicResize]:
    """Describe each axis that may be resized. The other axes can keep a symbolic size."""
    shape = shape_of(node.input())
    axes = node.axes(len(shape), range(len(shape)))
    count, cropping = len(axes), transform == "tf_crop_and_resize"
    bounds = _read_floats(node, "roi", 2 * count) if cropping else [0.0] * count + [1.0] * count
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if has_nonempty_input(node, "scales") == has_nonempty_input(node, "sizes"):
        raise InvalidProgramError("needs either `scales` or `sizes`")
    if has_nonempty_input(node, "scales"):
        scales = _read_floats(node, "scales", count)
        factors = [int(scale) if scale.is_integer() else None for scale in scales]
    else:
        target_sizes = node.sizes("sizes", count)
        pairs = zip(axes, target_sizes, strict=True)
        factors = [
            _find_integer_factor(shape[a], n) if policy == "stretch" else None for a, n in pairs
        ]
    repeats = not (cropping or transform == "align_corners" or node.flag("exclude_outside"))
    periodic = {
        axis: _Axis(1, factor, factor, (0, 1), periodic=True)
        for axis, factor in zip(axes, factors, strict=True)
        if repeats and factor and factor > 1 and not isinstance(shape[axis], int)
    }
    chosen = [n for n in range(count) if cropping or not (factors[n] == 1 or axes[n] in periodic)]
    changes: dict[int, _Axis | SymbolicResize] = {**periodic}
    if policy == "stretch" and can_resize_symbolically(node, transform):
        for n in chosen:
            extent = shape[axes[n]]
            stretch = (
                plan_resize_by_scale(extent, scales[n])
                if has_nonempty_input(node, "scales")
                else plan_resize_to_size(extent, target_sizes[n])
            )
            if stretch and variables(extent, stretch.resized):
                changes[axes[n]] = stretch
        chosen = [n for n in chosen if axes[n] not in changes]
    extents = require_static_shape(shape[axes[n]] for n in chosen)
    if has_nonempty_input(node, "scales"):
        scales = [scales[n] for n in chosen]
        for n, scale in zip(extents, scales, strict=True):
            limits.INDEX_NUMBER.check(int(abs(n * scale)))
        # ONNX Runtime rounds the product to float32, so that 10 * 0.7 is 7 as in PyTorch.
        sizes = [math.floor(np.float32(n * s)) for n, s in zip(extents, scales, strict=True)]
    else:
        sizes = list(require_static_shape(target_sizes[n] for n in chosen))
        scales = [size / n if n else 1 for size, n in zip(sizes, extents, strict=True)]
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * count
            sizes = [math.floor(n * scales[0] + 0.5) for n in extents]
    if min(scales, default=1) <= 0 or any(
        size and not n for size, n in zip(sizes, extents, strict=True)
    ):
        raise ShapeError(f"cannot resize {spec_of(node.input())} to {sizes}")
    regions = [(bounds[n], bounds[count + n]) for n in chosen]
    fixed = map(_Axis, extents, sizes, scales, regions, strict=True)
    return changes | {axes[n]: change for n, change in zip(chosen, fixed, strict=True)}


def _check_table_size(entries: int) -> None:
    limits.FILLED_BYTES.check(entries * INT64.itemsize)


def _compute_coordinates(transform: str, axis: _Axis) -> Array:
    """Return the input coordinate of each output element along `axis`."""
    extent, resized, scale, (start, end), _ = axis
    _check_table_size(resized)
    positions = np.arange(resized, dtype=np.float64)
    if transform == "tf_crop_and_resize":
        fractions = positions / (resized - 1) if resized > 1 else positions + 0.5
        return (start + fractions * (end - start)) * (extent - 1)
    if transform in CORNER_ALIGNED_TRANSFORMS and resized == 1:
        return positions
    slope, offset, divisor = compute_coordinate_map(transform, extent, resized, scale, 1)
    return (positions * slope + offset) / divisor


def _compute_float32_coordinates(transform: str, axis: _Axis) -> Array:
    """Like `_compute_coordinates`, with each step rounded where ONNX Runtime rounds it.

    float32(0.2) exceeds 0.2, so the exact quotient `1 / scale` is below 5. The rounded one is 5.
    """
    extent, resized, scale, start, end = np.float32([*axis[:3], *axis.region])
    indices = np.arange(axis.resized, dtype=np.float32)
    match transform:
        case "asymmetric":
            return indices / scale
        case "tf_half_pixel_for_nn":
            return (indices + 0.5) / scale
        case "half_pixel" | "pytorch_half_pixel" if transform == "half_pixel" or resized > 1:
            return (indices + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            offset = extent / 2 * (1 - resized / (scale * extent))
            return np.asarray(offset + (indices.astype(float) + 0.5) / scale - 0.5, np.float32)
        case "tf_crop_and_resize" if resized > 1:
            distances = indices * (end - start) * (extent - 1) / (resized - 1)
            return np.asarray(start * (extent - 1) + distances)
    return _compute_coordinates(transform, axis).astype(np.float32)


def _compute_nearest_indices(node: Node, transform: str, axis: _Axis) -> Array:
    if is_floor_to_sizes(node, transform):
        scratch = FoldingBuilder()
        return scratch.numbers(compute_floor_indices(scratch, *axis[:2]), "a source index")
    function, shift = read_rounding_mode(node, shrinks=axis.scale < 1)
    has_rounded_scale = (
        has_nonempty_input(node, "scales") and plan_resize_by_scale(axis.extent, axis.scale) is None
    )
    if has_rounded_scale or transform == "tf_crop_and_resize":
        coordinates = _compute_float32_coordinates(transform, axis).astype(float)
        shift *= 1 + 2 * _TIE_TOLERANCE
    else:  # A tie must not be broken by the rounding error of a quotient.
        coordinates = _compute_coordinates(transform, axis).round(9)
    return np.asarray(getattr(np, function)(coordinates + shift))


def _is_copy(b: FoldingBuilder, node: Node, changes: dict[int, _Axis | SymbolicResize]) -> bool:
    """Whether `scales` changes no size. ONNX Runtime and PyTorch then return the input."""
    scales = node.array("scales")
    if not ((scales >= 1) & (scales < 2)).all():
        return False
    shape = shape_of(node.input())
    growth = sum(change.resized - shape[axis] for axis, change in changes.items())
    if not isinstance(growth, int) and b.assumptions.has_only_input_symbols(growth):
        b.assumptions.assume(growth - 1)
    return growth == 0


def _compute_taps(node: Node, cubic: bool, axis: _Axis, coordinates: Array) -> tuple[Array, Array]:
    """Return the source indices and the weights, with a row for each tap."""
    filter_scale = min(axis.scale, 1) if node.flag("antialias") else 1
    radius = math.ceil((2 if cubic else 1) / filter_scale)
    limits.PARTS.check(2 * radius)
    _check_table_size(2 * radius * axis.resized)
    positions = np.floor(coordinates) + np.arange(1 - radius, radius + 1)[:, None]
    t = np.abs(positions - coordinates) * filter_scale
    if cubic:
        a = node.number("cubic_coeff_a", -0.75)
        near, far = ((a + 2) * t - (a + 3)) * t * t + 1, a * (((t - 5) * t + 8) * t - 4)
        weights = np.select([t <= 1, t < 2], [near, far])
    else:
        weights = np.maximum(1 - t, 0)
    if node.flag("exclude_outside"):
        weights = weights * ((positions >= 0) & (positions < axis.extent))
    totals = weights.sum(0)
    return positions, weights / np.where(totals == 0, 1, totals)


def _tile_table(b: FoldingBuilder, table: SSAValue, size: Index) -> SSAValue:
    (period,) = shape_of(table)
    return table if size == period else b.reindex(table, [size], lambda i: [i[0] % period])


def _take(
    b: FoldingBuilder, x: SSAValue, axis_index: int, axis: _Axis, positions: Array
) -> SSAValue:
    extent, repeats = shape_of(x)[axis_index], axis.resized // axis.extent
    positions = positions if axis.periodic else positions.clip(0, axis.extent - 1)
    if repeats and np.array_equal(positions, np.arange(axis.extent).repeat(repeats)):
        shape = replace_shape_axis(shape_of(x), axis_index, extent * repeats)
        return b.reindex(
            x, shape, lambda i: replace_shape_axis(i, axis_index, i[axis_index] // repeats)
        )
    indices = b.constant(positions, INT64)
    if axis.periodic:
        base_indices = b.apply("trunc_div", b.iota(extent * repeats), repeats)
        indices = b.apply("add", base_indices, _tile_table(b, indices, extent * repeats))
        indices = b.apply("max", b.apply("min", indices, b.size(extent - 1, INT64)), 0)
    return b.gather(x, [indices], axis_index)


def resize(b: FoldingBuilder, node: Node) -> SSAValue:
    """Integers only by `nearest`. `cubic`, `antialias`, crops and scales like 0.7 fix the sizes."""
    x, mode = node.input(), node.choice("mode", "nearest", "linear", "cubic")
    transform = node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    cropping, fill_value = transform == "tf_crop_and_resize", node.number("extrapolation_value", 0)
    # Each of these is read by the modes that it applies to.
    node.ignore("nearest_mode", "antialias", "cubic_coeff_a", "exclude_outside")
    if mode != "nearest":
        if get_dtype_kind(get_dtype(x)) != "f":
            raise UnsupportedError(f"{mode} interpolation of {get_dtype(x)} is not supported")
        x = widen_for_reduction(b, x)
    masks, changes = {}, _compute_geometry(node, transform)
    if (
        mode != "cubic"
        and not cropping
        and has_nonempty_input(node, "scales")
        and _is_copy(b, node, changes)
    ):
        return node.input()
    for axis_index, axis in changes.items():
        if isinstance(axis, SymbolicResize):
            x = resize_symbolic_axis(b, node, x, axis_index, axis, transform)
            continue
        if not axis.extent or axis == (axis.extent, axis.extent, 1, (0, 1), False):
            continue
        coordinates = _compute_coordinates(transform, axis)
        if mode == "nearest":
            x = _take(b, x, axis_index, axis, _compute_nearest_indices(node, transform, axis))
        else:
            positions, weights = _compute_taps(node, mode == "cubic", axis, coordinates)
            terms = []
            for tap, weight in zip(positions, weights, strict=True):
                shape = shape_of(gathered := _take(b, x, axis_index, axis, tap))
                table = _tile_table(b, b.constant(weight, get_dtype(x)), shape[axis_index])
                factor = reshape_along_axis(b, table, axis_index, shape)
                terms.append(b.apply("mul", gathered, factor))
            x = reduce(partial(b.apply, "add"), terms)
        if cropping:
            # A float32 `roi` such as 1.2 must not move a coordinate on the border outside it.
            both = np.stack([coordinates, _compute_float32_coordinates(transform, axis)])
            masks[axis_index] = ((both >= 0) & (both <= axis.extent - 1)).any(0)
    for axis_index, inside in masks.items():
        x = b.apply(
            "select",
            reshape_along_axis(b, b.constant(inside), axis_index, shape_of(x)),
            x,
            fill_value,
        )
    return b.cast(x, get_dtype(node.input()))


IMPORTERS: dict[str, Importer] = {"Resize": resize, "Upsample": resize}
