"""Reductions, scans and sorts."""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from treadle.dialects.graph import ArgReduceOp, ArgsortOp, LogSoftmaxOp, ScanOp, SoftmaxOp
from treadle.dialects.graph.base import GraphOp
from treadle.dialects.index import Index, product
from treadle.dialects.types import BOOL, FLOAT64, INT64, get_dtype, get_dtype_kind
from treadle.frontends.shaping import build_sorted_prefix, rank_of, shape_of
from treadle.frontends.torch.builder import AtenBuilder, Operand, Results, Rule
from treadle.frontends.torch.ops.views import slice_or_gather

Dims = int | Sequence[int] | None


def _normalize_axes(x: SSAValue, dims: Dims) -> list[int]:
    """Normalize `dims`. None or an empty list selects all axes of `x`."""
    listed = [dims] if isinstance(dims, int) else dims
    if not listed or not rank_of(x):
        return list(range(rank_of(x)))
    return [dim % rank_of(x) for dim in listed]


def _cast_input(b: AtenBuilder, x: SSAValue) -> SSAValue:
    return b.operand(b.cast(x, b.spec.dtype))


def reduce_axes(
    reducer: str, b: AtenBuilder, x: SSAValue, dims: Dims = None, *_: object
) -> SSAValue:
    if b.working == BOOL:
        reducer = {"add": "max", "mul": "min"}.get(reducer, reducer)
    return b.reduce(reducer, _cast_input(b, x), _normalize_axes(x, dims))


def mean(b: AtenBuilder, x: SSAValue, dims: Dims = None, *_: object) -> SSAValue:
    return b.mean(_cast_input(b, x), _normalize_axes(x, dims))


def any_(b: AtenBuilder, x: SSAValue, dims: Dims = None, *_: object) -> SSAValue:
    """Unlike in other reductions, an empty `dims` list selects no axes."""
    return b.reduce("max", b.cast(x, BOOL), [] if dims in ([], ()) else _normalize_axes(x, dims))


def compute_moments(
    b: AtenBuilder, x: SSAValue, dims: Dims, correction: Operand | None = 0
) -> list[SSAValue]:
    """Return the variance and the mean in the dtype of `x`, with the reduced axes kept."""
    dtype, axes = get_dtype(x), _normalize_axes(x, dims)
    average = b.mean(x, axes, keepdims=True)
    deviation = b.apply("sub", x, average)
    total = b.reduce("add", b.apply("mul", deviation, deviation), axes, keepdims=True)
    count = b.operand(product(shape_of(x)[axis] for axis in axes), dtype)
    if correction != 0:
        corrected = b.apply("sub", count, b.operand(1 if correction is None else correction, dtype))
        count = b.apply("max", corrected, 0)
    return [b.apply("div", total, count), average]


def compute_variance(
    take_root: bool, b: AtenBuilder, x: SSAValue, dims: Dims, correction: Operand | None, _: bool
) -> list[SSAValue]:
    """`var` or `std`, then the mean if the op has it. As in eager, float64 prevents overflow."""
    variance, average = compute_moments(b, b.cast(x, FLOAT64), dims, correction)
    return [b.apply("sqrt", variance) if take_root else variance, average][: len(b.results)]


def arg_reduce(reducer: str, b: AtenBuilder, x: SSAValue, dim: int | None, *_: object) -> SSAValue:
    x, axis = (b.flat(x), 0) if dim is None else b.resolve_dim(x, dim)
    return b.emit(ArgReduceOp, x, reducer=reducer, axis=axis)


def reduce_with_indices(
    reducer: str, b: AtenBuilder, x: SSAValue, dim: int, _: bool
) -> list[SSAValue]:
    return [reduce_axes(reducer, b, x, dim), arg_reduce(reducer, b, x, dim)]


def scan(reducer: str, b: AtenBuilder, x: SSAValue, dim: int, _: object) -> SSAValue:
    """PyTorch accumulates floats in float64."""
    x, axis = b.resolve_dim(b.cast(x, b.spec.dtype), dim)
    wide = b.cast(x, FLOAT64) if get_dtype_kind(b.working) == "f" else x
    return b.emit(ScanOp, wide, reducer=reducer, axis=axis)


def softmax(op: type[GraphOp], b: AtenBuilder, x: SSAValue, dim: int, _: bool) -> SSAValue:
    x, axis = b.resolve_dim(x, dim)
    return b.emit(op, b.operand(x), axes=(axis,))


def sort(b: AtenBuilder, x: SSAValue, dim: int, descending: bool) -> list[SSAValue]:
    """Sort `x` along `dim`, and keep as many leading elements as the result shape has."""
    x, axis = b.resolve_dim(x, dim)
    return build_sorted_prefix(b, x, axis, b.shape[axis] if b.shape else 1, descending=descending)


def kth_value(b: AtenBuilder, x: SSAValue, k: Index, dim: int, *_: object) -> list[SSAValue]:
    x, axis = b.resolve_dim(x, dim)
    indices = slice_or_gather(b, b.emit(ArgsortOp, x, axis=axis), axis, k - 1, 1, 1)
    return [b.take_along_axis(x, indices, axis), indices]


def median(
    skips_nan: bool, b: AtenBuilder, x: SSAValue, dim: int | None = None, *_: object
) -> Results:
    """For an even count, return the lower of the two middle elements."""
    x, axis = (b.flat(x), 0) if dim is None else b.resolve_dim(x, dim)
    if shape_of(x)[axis] == 0:
        return b.operand(math.nan)
    non_nan_count = b.reduce("add", b.cast(b.apply("eq", x, x), INT64), [axis], keepdims=True)
    rank = b.apply("shr", b.apply("max", b.apply("sub", non_nan_count, 1), 0), 1)
    if not skips_nan:  # NaNs sort last, so this selects the first NaN.
        rank = b.where(
            b.apply("eq", non_nan_count, b.size(shape_of(x)[axis], INT64)), rank, non_nan_count
        )
    indices = b.take_along_axis(b.emit(ArgsortOp, x, axis=axis), rank, axis)
    return [b.take_along_axis(x, indices, axis), indices][: len(b.results)]


RULES: dict[str, Rule] = {
    "_log_softmax": partial(softmax, LogSoftmaxOp),
    "_softmax": partial(softmax, SoftmaxOp),
    "amax": partial(reduce_axes, "max"),
    "amin": partial(reduce_axes, "min"),
    "any": any_,
    "argmax": partial(arg_reduce, "max"),
    "argmin": partial(arg_reduce, "min"),
    "cumprod": partial(scan, "mul"),
    "cumsum": partial(scan, "add"),
    "kthvalue": kth_value,
    "median": partial(median, False),
    "nanmedian": partial(median, True),
    "max.default": partial(reduce_axes, "max"),
    "max.dim": partial(reduce_with_indices, "max"),
    "mean.default": lambda b, x, dtype: mean(b, x),
    "mean.dim": mean,
    "min.default": partial(reduce_axes, "min"),
    "min.dim": partial(reduce_with_indices, "min"),
    "prod.default": lambda b, x, dtype: reduce_axes("mul", b, x),
    "prod.dim_int": partial(reduce_axes, "mul"),
    "sort.default": sort,
    "sort.stable": lambda b, x, stable, dim, descending: sort(b, x, dim, descending),
    "sum.dim_IntList": partial(reduce_axes, "add"),
    "topk": lambda b, x, count, dim, largest, _: sort(b, x, dim, largest),
    **dict.fromkeys(("std.correction", "std_mean.correction"), partial(compute_variance, True)),
    **dict.fromkeys(("var.correction", "var_mean.correction"), partial(compute_variance, False)),
}
