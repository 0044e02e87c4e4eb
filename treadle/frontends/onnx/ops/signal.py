"""Fourier transforms, as matmuls with matrices of roots of unity."""

import math
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from treadle import limits
from treadle.dialects.index import Index, maximum
from treadle.dialects.types import FLOAT64, DType, get_dtype, spec_of
from treadle.errors import InvalidProgramError, ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.parts import (
    insert_axis,
    move_axis,
    resize_axis,
    split_tensor,
    stack_tensors,
)
from treadle.frontends.shaping import (
    get_shape_checking_rank,
    rank_of,
    shape_of,
    widen_for_reduction,
)

MAX_DIRECT_DFT_LENGTH = 512
"""A longer transform is split into two shorter ones, if its length has factors."""


class _Complex(NamedTuple):
    real: SSAValue
    imaginary: SSAValue | None


def _split_complex(b: FoldingBuilder, x: SSAValue) -> _Complex:
    *outer, count = get_shape_checking_rank(x, 2)
    if count not in (1, 2):
        raise ShapeError(f"the last axis of {spec_of(x)} must have size 1 (real) or 2 (complex)")
    parts = [
        b.reshape(part, outer)
        for part in split_tensor(b, widen_for_reduction(b, x), -1, require_static(count))
    ]
    return _Complex(parts[0], parts[1] if count == 2 else None)


def _build_roots_of_unity(
    b: FoldingBuilder, shape: tuple[Index, Index], length: Index, sign: int, dtype: DType
) -> tuple[SSAValue, SSAValue]:
    """Return the real and imaginary parts of `exp(sign * 2πi * row * column / length)`."""
    products = b.apply("mul", b.positions(shape, 0), b.positions(shape, 1))
    steps = b.cast(b.apply("rem", products, b.size(length, get_dtype(products))), FLOAT64)
    angles = b.apply("mul", b.apply("div", steps, b.size(length, FLOAT64)), sign * math.tau)
    return b.cast(b.apply("cos", angles), dtype), b.cast(b.apply("sin", angles), dtype)


def _multiply_complex(
    b: FoldingBuilder, x: _Complex, roots: tuple[SSAValue, SSAValue], *, matrix: bool
) -> tuple[SSAValue, SSAValue]:
    def multiply_by_roots(part: SSAValue) -> list[SSAValue]:
        return [b.matmul(part, root) if matrix else b.apply("mul", part, root) for root in roots]

    real, imaginary = multiply_by_roots(x.real)
    if x.imaginary is None:
        return real, imaginary
    by_cosine, by_sine = multiply_by_roots(x.imaginary)
    return b.apply("sub", real, by_sine), b.apply("add", imaginary, by_cosine)


def _compute_dft(b: FoldingBuilder, x: _Complex, bins: Index, sign: int) -> tuple[SSAValue, ...]:
    """Return the first `bins` frequencies of the DFT of `x` along its last axis."""
    dtype, (*outer, length) = spec_of(x.real)
    is_long = isinstance(length, int) and length > MAX_DIRECT_DFT_LENGTH
    rows = (
        max(n for n in range(1, math.isqrt(require_static(length)) + 1) if length % n == 0)
        if is_long
        else 1
    )
    if rows == 1:
        return _multiply_complex(
            b, x, _build_roots_of_unity(b, (length, bins), length, sign, dtype), matrix=True
        )

    def transpose_factors(part: SSAValue) -> SSAValue:
        return move_axis(b, b.reshape(part, (*outer, rows, columns)), -1, -2)

    # Cooley-Tukey: transform the columns, apply the twiddle factors, then transform the rows.
    columns = length // rows
    by_column = _Complex(
        transpose_factors(x.real), None if x.imaginary is None else transpose_factors(x.imaginary)
    )
    partial = _Complex(
        *(move_axis(b, part, -1, -2) for part in _compute_dft(b, by_column, rows, sign))
    )
    twiddled = _multiply_complex(
        b, partial, _build_roots_of_unity(b, (rows, columns), length, sign, dtype), matrix=False
    )
    return tuple(
        resize_axis(b, b.reshape(transpose_factors(part), (*outer, length)), -1, bins)
        for part in _compute_dft(b, _Complex(*twiddled), columns, sign)
    )


def dft(b: FoldingBuilder, node: Node) -> SSAValue:
    """Quadratic in a length that is symbolic or prime."""
    x, inverse, onesided = node.input(), node.flag("inverse"), node.flag("onesided")
    if (axis := node.axis(rank_of(x), default=-2)) == rank_of(x) - 1:
        raise ShapeError(f"`axis` cannot be the last of {spec_of(x)}, which holds the parts")
    x, to_real = widen_for_reduction(b, move_axis(b, x, axis, -2)), inverse and onesided
    length = maximum(2 * shape_of(x)[-2] - 2, 0) if to_real else shape_of(x)[-2]
    if node.has("dft_length"):
        (length,) = node.sizes("dft_length", 1)
    if to_real:
        # Double each frequency whose complex conjugate is omitted.
        x = resize_axis(b, x, -2, length // 2 + 1)
        twice = b.apply("mul", b.positions(shape_of(x), rank_of(x) - 2), 2)
        single = b.apply("eq", b.apply("rem", twice, b.size(length, get_dtype(twice))), 0)
        x = b.apply("select", single, x, b.apply("add", x, x))
    bins = length // 2 + 1 if onesided and not inverse else length
    parts = _compute_dft(
        b, _split_complex(b, resize_axis(b, x, -2, length)), bins, 1 if inverse else -1
    )
    result = stack_tensors(b, parts[:1] if to_real else parts, -1)
    if inverse:
        result = b.apply("div", result, b.size(length, get_dtype(result)))
    return b.cast(move_axis(b, result, -2, axis), get_dtype(node.input()))


def stft(b: FoldingBuilder, node: Node) -> SSAValue:
    if (
        rank_of(x := widen_for_reduction(b, node.input())) == 2
    ):  # As PyTorch's older exporter writes it.
        x = insert_axis(b, x, -1)
    batch, samples, parts = get_shape_checking_rank(x, 3, 3)
    if (step := node.integer("frame_step")) < 1:
        raise InvalidProgramError(f"`frame_step` must be positive, not {step}")
    window = node.optional(2)
    length = samples if window is None else spec_of(window).size
    if node.has("frame_length"):
        (length,) = node.sizes("frame_length", 1)
    shape = (batch, maximum((samples - length) // step + 1, 0), length, parts)
    # The padding is never read. It makes frames provably in bounds for a symbolic length.
    x = resize_axis(b, x, 1, shape[1] * step + length)
    frames = b.reindex(x, shape, lambda i: (i[0], i[1] * step + i[2], i[3]))
    if window is not None:
        frames = b.apply("mul", frames, b.reshape(widen_for_reduction(b, window), (length, 1)))
    bins = length // 2 + 1 if node.flag("onesided") else length
    result = stack_tensors(b, _compute_dft(b, _split_complex(b, frames), bins, -1), -1)
    return b.cast(result, get_dtype(node.input()))


def mel_weight_matrix(b: FoldingBuilder, node: Node) -> SSAValue:
    bands, length, rate = map(node.integer, ("num_mel_bins", "dft_length", "sample_rate"))
    edges = np.array([node.number("lower_edge_hertz"), node.number("upper_edge_hertz")])
    if min(bands, length, rate - 1) < 0 or not all(0 <= edge < math.inf for edge in edges):
        raise InvalidProgramError("the counts, the rate and the edges must be positive")
    limits.FILLED_BYTES.check((bands + 2) * (length + 1) * FLOAT64.itemsize)
    lowest, highest = np.log1p(edges / 700)
    hertz = 700 * np.expm1(np.linspace(lowest, highest, bands + 2, endpoint=False))
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    slope = np.maximum(np.where(bins < peak, peak - low, high - peak), 1)
    triangles = np.maximum(1 - np.abs(bins - peak) / slope, 0)
    return b.constant(triangles, node.dtype("output_datatype"))


IMPORTERS: dict[str, Importer] = {"DFT": dft, "MelWeightMatrix": mel_weight_matrix, "STFT": stft}
