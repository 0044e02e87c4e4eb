"""Shared helpers of opaque kernels: a tensor as 1-D slices along an axis, and loops over it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.index import Index, Ranges, ceil_div, minimum, product, var
from treadle.dialects.loop import LoopBuilder, PrefetchOp
from treadle.dialects.loop.analysis import CACHE_LINE_BYTES
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import FLOAT32, DType, Shape, Spec, get_dtype, get_dtype_kind
from treadle.runtime.target import Target

_MIN_BAND_BYTES = 1024
"""The hardware prefetcher does not detect shorter contiguous ranges."""
_DEFAULT_BAND_BYTES = 2048
_MAX_BAND_BYTES = 16384


class Step(NamedTuple):
    """One kernel of an op. It takes the previous kernel's results, or else the op's operands."""

    build: Callable[[LoopBuilder, Values], None]
    results: Sequence[Spec]
    reuses: Sequence[int] = ()


class AxisSlices(NamedTuple):
    """A tensor as `outer` matrices of `length` rows and `inner` columns, the 1-D slices."""

    outer: Index
    length: Index
    inner: Index

    @classmethod
    def along(cls, shape: Shape, axis: int, axes: int = 1) -> AxisSlices:
        end = axis + axes
        return cls(product(shape[:axis]), product(shape[axis:end]), product(shape[end:]))

    def position(self, matrix: Index, row: Index, column: Index = 0) -> Index:
        return (matrix * self.length + row) * self.inner + column


def get_band_width(lines: AxisSlices, dtype: DType, target: Target) -> int:
    """Return the widest band of columns that fits the cache and leaves a band for each thread."""
    if not isinstance(lines.inner, int):
        return _DEFAULT_BAND_BYTES // dtype.itemsize
    matrices, size = (
        lines.outer if isinstance(lines.outer, int) else 1,
        lines.inner * dtype.itemsize,
    )
    bands = max(math.ceil(target.cores / max(matrices, 1)), math.ceil(size / _MAX_BAND_BYTES))
    cache_lines = max(
        math.ceil(size / bands / CACHE_LINE_BYTES), _MIN_BAND_BYTES // CACHE_LINE_BYTES
    )
    return cache_lines * CACHE_LINE_BYTES // dtype.itemsize


def emit_parallel_bands(
    b: LoopBuilder,
    lines: AxisSlices,
    dtype: DType,
    target: Target,
    rows: Index,
    build: Callable[[Index, Index, Index], None],
) -> None:
    """One tile for each band of columns: `build(matrix, first column, width)` touches `rows`."""
    max_width = get_band_width(lines, dtype, target)
    bands = ceil_div(lines.inner, max_width)
    matrix, band = split_tile(bands)
    width = minimum(max_width, lines.inner - band * max_width)
    cycles = rows * (minimum(max_width, lines.inner) * dtype.itemsize // 8 + 2)
    b.parallel("t0", lines.outer * bands, cycles, lambda: build(matrix, band * max_width, width))


def prefetch_next_row(
    b: LoopBuilder, buffer: SSAValue, position: Index, lines: AxisSlices, *, write: bool = False
) -> None:
    """Prefetch a band's next row, which the hardware prefetcher would detect too late."""
    if not Ranges().can_prove_at_most(lines.inner * get_dtype(buffer).itemsize, _MIN_BAND_BYTES):
        b.emit(PrefetchOp, [buffer], index=(position + lines.inner,), level=1, write=write or None)


def split_tile(parts: Index) -> tuple[Index, Index]:
    """Return the quotient and remainder of the tile index by `parts`."""
    return (var("t0") // parts, var("t0") % parts) if parts != 0 else (0, 0)


def emit_loop(b: LoopBuilder, name: str, extent: Index, build: Callable[[Index], object]) -> None:
    """Emit a loop of `extent` iterations without carried values."""

    def body(_: Values) -> Values:
        build(var(name))
        return ()

    if extent != 0:
        b.loop(name, extent, body)


def emit_vector_loop(
    b: LoopBuilder, extent: Index, lanes: int, build: Callable[[Index, int | None], object]
) -> None:
    """Call `build(position, lanes)` for whole vectors, and then for each remainder element."""
    vector_count = extent // lanes if lanes > 1 else 0
    emit_loop(b, "r0", vector_count, lambda step: build(step * lanes, lanes))
    emit_loop(
        b,
        "r0",
        extent - vector_count * lanes,
        lambda step: build(vector_count * lanes + step, None),
    )


def widen_float(b: LoopBuilder, value: SSAValue) -> SSAValue:
    """Cast a 16-bit float `value` to float32, since 16-bit floats have no arithmetic."""
    dtype = get_dtype(value)
    return b.cast(value, FLOAT32) if get_dtype_kind(dtype) == "f" and dtype.itemsize < 4 else value


def make_identity(b: LoopBuilder, reducer: str, dtype: DType, lanes: int | None) -> SSAValue:
    """Return the identity of `reducer`. For "add", only -0.0 leaves every float unchanged."""
    return b.constant(
        -0.0 if reducer == "add" else get_reducer_identity(reducer, dtype), dtype, lanes
    )


def combine(b: LoopBuilder, reducer: str, total: SSAValue, term: SSAValue) -> SSAValue:
    return b.cast(b.apply(reducer, widen_float(b, total), widen_float(b, term)), get_dtype(total))
