"""Operators that create a tensor from sizes and attributes."""

import math

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.index import Ranges, ceil_div, maximum
from treadle.dialects.types import FLOAT64, get_dtype, get_dtype_kind, spec_of
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.sizes import is_symbolic
from treadle.frontends.shaping import get_shape_checking_rank, shape_of


def constant(b: FoldingBuilder, node: Node) -> SSAValue:
    """Neither sparse nor strings."""
    for name in ("value", "value_float", "value_floats", "value_int", "value_ints"):
        if node.has(name):
            return b.constant(node.array(name))
    raise UnsupportedError("only dense tensors of numbers are supported")


def constant_of_shape(b: FoldingBuilder, node: Node) -> SSAValue:
    value = node.array("value") if node.has("value") else np.float32(0)
    return b.broadcast(b.reshape(b.constant(value), ()), node.shape("input"))


def shape(b: FoldingBuilder, node: Node) -> SSAValue:
    dims = shape_of(node.input())
    return b.from_sizes(dims[node.integer("start", 0) : node.integer("end", len(dims))])


def size(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.reshape(b.from_sizes([spec_of(node.input()).size]), ())


def arange(b: FoldingBuilder, node: Node) -> SSAValue:
    dtype = compute_dtype = get_dtype(node.input())
    node.ignore("stash_type")  # No `stash_type` is wider than the float64 used here.
    if node.number("delta") == 0:
        raise InvalidProgramError("`delta` is zero")
    operands = [b.contents(x, "the range") for x in node.inputs()]
    is_integral = all(is_symbolic(x) or (x == np.floor(x)).all() for x in operands)
    if get_dtype_kind(dtype) == "f" and not (is_integral and any(map(is_symbolic, operands))):
        steps = (node.number("limit") - node.number("start")) / node.number("delta")
        if not math.isfinite(steps):
            raise InvalidProgramError(f"the number of steps is {steps}")
        count, compute_dtype = maximum(math.ceil(steps), 0), FLOAT64
    else:
        (start,), (limit,), delta = (
            node.sizes("start", 1),
            node.sizes("limit", 1),
            node.sizes("delta"),
        )
        step = require_static(delta[0])
        span = limit - start if step > 0 else start - limit
        count = Ranges().simplify(maximum(ceil_div(span, abs(step)), 0))
    first, _, stride = (b.cast(b.reshape(x, ()), compute_dtype) for x in node.inputs())
    offsets = b.apply("mul", b.cast(b.iota(count), compute_dtype), stride)
    return b.cast(b.apply("add", offsets, first), dtype)


def eye_like(b: FoldingBuilder, node: Node) -> SSAValue:
    dims = get_shape_checking_rank(node.input(), 2, 2)
    diagonal = b.apply("sub", b.positions(dims, 1), b.positions(dims, 0))
    dtype = node.dtype("dtype", get_dtype(node.input()))
    return b.cast(b.apply("eq", diagonal, node.integer("k")), dtype)


IMPORTERS: dict[str, Importer] = {
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "EyeLike": eye_like,
    "Range": arange,
    "Shape": shape,
    "Size": size,
}
