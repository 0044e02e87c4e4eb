"""Resize's coordinate transforms, and the resizing of an axis whose sizes are symbolic."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.index import Index, maximum
from treadle.dialects.types import FLOAT32, FLOAT64, INT64, get_dtype, spec_of
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Node
from treadle.frontends.shaping import reshape_along_axis, shape_of

CORNER_ALIGNED_TRANSFORMS = ("align_corners", "pytorch_half_pixel")
"""The transforms for which an output of size 1 reads input index 0."""
_ROUNDINGS = {
    "round_prefer_floor": ("ceil", -0.5),
    "round_prefer_ceil": ("floor", 0.5),
    "floor": ("floor", 0),
    "ceil": ("ceil", 0),
}
_MAX_SCALE_DENOMINATOR = 64
"""A size times a multiple of 1/64 is exact in float32, in which ONNX computes the product."""


def has_nonempty_input(node: Node, name: str) -> bool:
    """Whether input `name` is present. Opset 11 passes an empty tensor for an omitted input."""
    return node.has(name) and spec_of(node.tensor(name, FLOAT32)).size != 0


def compute_coordinate_map[Number: (float, Index)](
    transform: str, extent: Number, resized: Number, numer: Number, denom: Number
) -> tuple[Number, Number, Number]:
    """Map index `i` to `(i * slope + offset) / divisor`, for the scale `numer / denom`."""
    match transform:
        case "asymmetric":
            return denom, 0, numer
        case "tf_half_pixel_for_nn":
            return 2 * denom, denom, 2 * numer
        case "align_corners":
            return extent - 1, 0, resized - 1
        case "half_pixel_symmetric":
            return 2 * denom, denom - numer + extent * numer - resized * denom, 2 * numer
    return 2 * denom, denom - numer, 2 * numer


def read_rounding_mode(node: Node, *, shrinks: bool) -> tuple[str, float]:
    """Return the rounding function's name, and the offset to add to a coordinate before it."""
    mode = node.choice("nearest_mode", *_ROUNDINGS)
    return _ROUNDINGS[mode if node.opset >= 11 else "ceil" if shrinks else "floor"]


def is_floor_to_sizes(node: Node, transform: str) -> bool:
    """Whether this is what PyTorch exports for nearest interpolation to a given size."""
    return (
        transform == "asymmetric"
        and has_nonempty_input(node, "sizes")
        and node.text("nearest_mode") == "floor"
        and node.text("keep_aspect_ratio_policy", "stretch") == "stretch"
    )


def compute_floor_indices(b: FoldingBuilder, extent: Index, resized: Index) -> SSAValue:
    """Return `i * extent // resized`, unless ONNX Runtime and PyTorch agree on another index.

    ONNX Runtime divides by a float32 scale, and PyTorch multiplies by a float32 reciprocal.
    """
    steps = b.iota(b.extent(resized))
    scaled = b.apply("mul", steps, b.size(extent, INT64))
    exact = b.apply("trunc_div", scaled, b.size(maximum(resized, 1), INT64))
    old, new, steps = b.size(extent, FLOAT32), b.size(resized, FLOAT32), b.cast(steps, FLOAT32)
    by_quotient = b.cast(b.apply("div", steps, b.apply("div", new, old)), INT64)
    by_product = b.cast(b.apply("mul", steps, b.apply("div", old, new)), INT64)
    return b.apply("select", b.apply("eq", by_quotient, by_product), by_product, exact)


class SymbolicResize(NamedTuple):
    """The scale is `numer / denom`."""

    resized: Index
    numer: Index
    denom: Index


def can_resize_symbolically(node: Node, transform: str) -> bool:
    two_taps = node.text("mode") != "cubic" and not node.flag("antialias")
    return two_taps and transform != "tf_crop_and_resize"


def plan_resize_by_scale(extent: Index, scale: float) -> SymbolicResize | None:
    numer, denom = scale.as_integer_ratio()
    return (
        SymbolicResize(extent * numer // denom, numer, denom)
        if numer > 0 and denom <= _MAX_SCALE_DENOMINATOR
        else None
    )


def plan_resize_to_size(extent: Index, size: Index) -> SymbolicResize:
    return SymbolicResize(size, size, extent)


def resize_symbolic_axis(
    b: FoldingBuilder, node: Node, x: SSAValue, axis: int, stretch: SymbolicResize, transform: str
) -> SSAValue:
    extent, (resized, numer, denom) = shape_of(x)[axis], stretch
    first_only = transform in CORNER_ALIGNED_TRANSFORMS and resized == 1
    if transform in CORNER_ALIGNED_TRANSFORMS and not first_only:
        b.assumptions.assume(resized - 2)
    terms = (
        (0, 0, 1)
        if first_only
        else compute_coordinate_map(transform, extent, resized, numer, denom)
    )
    # A single rounded division of integers, so that ties are preserved.
    slope, offset, divisor = (b.size(term, FLOAT64) for term in terms)
    steps = b.apply("mul", b.cast(b.iota(b.extent(resized)), FLOAT64), slope)
    coordinates = b.apply("div", b.apply("add", steps, offset), divisor)

    def gather_clamped(positions: SSAValue) -> SSAValue:
        clamped = b.apply("min", b.cast(positions, INT64), b.size(extent - 1, INT64))
        return b.gather(x, [b.apply("max", clamped, 0)], axis)

    if node.text("mode") == "nearest":
        if is_floor_to_sizes(node, transform):
            return gather_clamped(compute_floor_indices(b, extent, resized))
        function, shift = read_rounding_mode(
            node, shrinks=node.opset < 11 and not b.assumptions.speculate_nonnegative(numer - denom)
        )
        return gather_clamped(b.apply(function, b.apply("add", coordinates, shift)))
    low = b.apply("floor", coordinates)
    below, above = gather_clamped(low), gather_clamped(b.apply("add", low, 1))
    fraction = reshape_along_axis(
        b, b.cast(b.apply("sub", coordinates, low), get_dtype(x)), axis, shape_of(below)
    )
    lower_term = b.apply("mul", below, b.apply("sub", 1, fraction))
    return b.apply("add", lower_term, b.apply("mul", above, fraction))
