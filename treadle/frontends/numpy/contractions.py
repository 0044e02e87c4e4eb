"""Tensor contractions, each of which lowers to `graph.matmul`."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from treadle.dialects.types import BOOL, FLOAT16, FLOAT32, Array, DType
from treadle.errors import UnsupportedError
from treadle.frontends.einsum import einsum as einsum_of
from treadle.frontends.numpy.memory import Layout
from treadle.frontends.numpy.trace import Rule, Rules, get_operand_trace
from treadle.frontends.numpy.tracer import Tracer


def _matmul(a: Tracer, b: Tracer) -> Tracer:
    if not (a.ndim and b.ndim):
        raise ValueError(f"matmul needs at least one axis, not the shapes {a.shape} and {b.shape}")
    if a.dtype == BOOL:  # A float's count of true products cannot wrap to zero.
        return _matmul(a.astype(FLOAT32), b.astype(FLOAT32)).astype(BOOL)
    return a.owner.result(a.builder.matmul(a.value, b.value))


GUFUNCS: dict[str, Rule] = {
    "matmul": _matmul,
    "matvec": lambda a, v: _matmul(a, v[..., None])[..., 0],
    "vecmat": lambda v, a: _matmul(v.conj()[..., None, :], a)[..., 0, :],
    "vecdot": lambda a, b: _matmul(a.conj()[..., None, :], b[..., None])[..., 0, 0],
}
"""The ufuncs with core dimensions, on operands of one dtype."""


def tensordot(a: Tracer, b: Tracer, axes: int | Sequence[int | Sequence[int]] = 2) -> Tracer:
    axis_lists = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    left, right = (normalize_axis_tuple(n, x.ndim) for n, x in zip(axis_lists, (a, b), strict=True))
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"axes {left} of {a.shape} and {right} of {b.shape} are not aligned")
    rows = [axis for axis in range(a.ndim) if axis not in left]
    columns = [axis for axis in range(b.ndim) if axis not in right]
    shape = [a.shape[axis] for axis in rows] + [b.shape[axis] for axis in columns]
    product = _merge_axes(a, rows, left) @ _merge_axes(b, right, columns)
    return a.owner.array(product.reshape(shape).value)


def _merge_axes(x: Tracer, *groups: Sequence[int]) -> Tracer:
    """Transpose and reshape `x` to have one axis for each of `groups`."""
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return x[...].transpose([axis for group in groups for axis in group]).reshape(sizes)


def dot(a: Tracer, b: Tracer) -> object:
    if not (a.ndim and b.ndim):
        return a[...] * b[...]
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Tracer, b: Tracer) -> object:
    return dot(a, b.transpose([*range(b.ndim - 2), -1, -2]) if a.ndim and b.ndim > 1 else b)


def kron(a: Array, b: Array) -> object:
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    expanded = a.reshape([n for size in left for n in (size, 1)])
    product = expanded * b.reshape([n for size in right for n in (1, size)])
    return product.reshape([*map(operator.mul, left, right, strict=True)])


def einsum(
    subscripts: object, *operands: object, dtype: DTypeLike | None = None, optimize: object = False
) -> Tracer:
    """Contract the pair with the smallest product first, regardless of `optimize`."""
    if not isinstance(subscripts, str):
        raise UnsupportedError("write the subscripts of einsum as a string")
    trace = get_operand_trace(*operands)
    arrays = [trace.tracer(x) for x in operands]
    requested_dtype: DType | None = None if dtype is None else np.dtype(dtype)
    unit_arrays = [np.zeros((1,) * x.ndim, x.dtype) for x in arrays]
    result_example = np.einsum(
        subscripts, *unit_arrays, dtype=requested_dtype
    )  # NumPy checks the notation.
    result_dtype = result_example.dtype
    compute_dtype = FLOAT32 if result_dtype in (FLOAT16, BOOL) else result_dtype
    value = einsum_of(trace.builder, subscripts, [trace.cast(x, compute_dtype) for x in arrays])
    if len(arrays) > 1 and compute_dtype.kind == "f" and not trace.is_pattern:
        axis_count = len({*filter(str.isalpha, subscripts)})
        if result_example.ndim >= axis_count:  # NumPy adds even one product to 0, so -0 becomes 0.
            value = trace.builder.apply("add", value, 0)
    result = trace.result(trace.builder.cast(value, result_dtype))
    if (
        len(arrays) == 1
        and result.ndim
        and (layout := _find_view_layout(subscripts, arrays[0], result))
    ):
        return (
            arrays[0].create_view(layout, result.value)
            if result.dtype == arrays[0].dtype
            else result
        )
    return result


def _find_view_layout(subscripts: str, x: Tracer, result: Tracer) -> Layout | None:
    """Return the layout of `result` in `x`, or None if it sums. Each probe stride is one bit."""
    probe = np.zeros((2,) * x.ndim, np.int8)
    if not np.may_share_memory(probe_view := np.einsum(subscripts, probe), probe):
        return None
    strides = list(zip(probe.strides, x.layout.strides, strict=True))
    sums = (sum(stride for bit, stride in strides if bit & bits) for bits in probe_view.strides)
    return Layout(result.shape, tuple(sums), x.layout.offset)


def matrix_power(a: Array, n: int) -> object:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected square matrices, not the shape {a.shape}")
    if (n := operator.index(n)) < 0:
        raise UnsupportedError("a negative power needs np.linalg.inv; call that outside")
    if n == 0:
        return np.full_like(a, np.eye(a.shape[-1]))
    result = a
    for bit in f"{n:b}"[1:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


RULES: Rules = {
    np.linalg.matrix_power: matrix_power,
    np.linalg.multi_dot: lambda arrays: reduce(np.dot, arrays),
    np.dot: dot,
    np.vdot: lambda a, b: np.ravel(a).conj() @ np.ravel(b),
    np.inner: inner,
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.kron: kron,
    np.tensordot: tensordot,
    np.einsum: einsum,
    np.linalg.matmul: lambda a, b: a @ b,
    np.linalg.vecdot: lambda a, b, axis=-1: np.vecdot(
        np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    ),
}
