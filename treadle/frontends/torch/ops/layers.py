"""Matmuls, normalization, attention and losses."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from torch.nn._reduction import get_enum
from xdsl.ir import SSAValue

from treadle.dialects.graph import BatchNormOp, LayerNormOp, SoftmaxOp
from treadle.dialects.index import Index
from treadle.dialects.settings import Number
from treadle.errors import UnsupportedError
from treadle.frontends.shaping import rank_of, replace_shape_axis, reshape_along_axis, shape_of
from treadle.frontends.torch.builder import (
    AtenBuilder,
    Operand,
    Results,
    Rule,
    require_static_scalar,
)
from treadle.frontends.torch.ops.reductions import compute_moments
from treadle.frontends.torch.scalars import convert_scalar

_MEAN = get_enum("mean")


def matmul(b: AtenBuilder, left: SSAValue, right: SSAValue) -> SSAValue:
    return b.matmul(b.operand(left), b.operand(right))


def _add_bias(
    b: AtenBuilder, product: SSAValue, bias: SSAValue, beta: Operand, alpha: Operand
) -> SSAValue:
    """A term whose factor is zero is not read, so its NaNs do not propagate."""
    terms = [
        b.scaled(term, 1 if factor == 1 else convert_scalar(b, name, factor, b.working))
        for name, factor, term in (("alpha", alpha, product), ("beta", beta, bias))
        if factor != 0
    ]
    return reduce(partial(b.apply, "add"), terms or [b.operand(0)])


def addmm(
    b: AtenBuilder, bias: SSAValue, left: SSAValue, right: SSAValue, beta: Operand, alpha: Operand
) -> SSAValue:
    return _add_bias(b, matmul(b, left, right), bias, beta, alpha)


def addbmm(
    b: AtenBuilder, bias: SSAValue, left: SSAValue, right: SSAValue, beta: Operand, alpha: Operand
) -> SSAValue:
    return _add_bias(b, b.reduce("add", matmul(b, left, right), [0]), bias, beta, alpha)


def _get_affine_operands(
    b: AtenBuilder, weight: SSAValue | None, bias: SSAValue | None
) -> list[SSAValue]:
    return [b.operand(weight or 1), b.operand(bias or 0)]


def _normalize(
    b: AtenBuilder, x: SSAValue, first_axis: int, affine: Sequence[SSAValue], epsilon: Operand
) -> Results:
    """Return the result, and the mean and reciprocal standard deviation for the backward pass."""
    axes, epsilon = tuple(range(first_axis, rank_of(x))), require_static_scalar(epsilon)
    result = b.emit(
        LayerNormOp, b.operand(x), *affine, axes=axes, epsilon=Number.format_literal(epsilon)
    )
    if not {1, 2} & {*b.used_result_indices}:
        return [result, None, None]
    variance, mean = compute_moments(b, b.operand(x), axes)
    return [result, mean, b.apply("div", 1, b.apply("sqrt", b.apply("add", variance, epsilon)))]


def layer_norm(
    b: AtenBuilder,
    x: SSAValue,
    shape: Sequence[Index],
    weight: SSAValue | None,
    bias: SSAValue | None,
    epsilon: Operand,
) -> Results:
    return _normalize(b, x, rank_of(x) - len(shape), _get_affine_operands(b, weight, bias), epsilon)


def group_norm(
    b: AtenBuilder,
    x: SSAValue,
    weight: SSAValue | None,
    bias: SSAValue | None,
    batch: Index,
    channels: Index,
    pixels: Index,
    groups: int,
    epsilon: Operand,
) -> Results:
    split = groups, channels // groups
    affine = [
        b.reshape(v, (*split, 1)) if rank_of(v) else v
        for v in _get_affine_operands(b, weight, bias)
    ]
    return _normalize(b, b.reshape(x, (batch, *split, pixels)), 2, affine, epsilon)


def batch_norm(
    b: AtenBuilder,
    x: SSAValue,
    weight: SSAValue | None,
    bias: SSAValue | None,
    mean: SSAValue,
    variance: SSAValue,
    momentum: object,
    epsilon: Operand,
) -> Results:
    vectors = *_get_affine_operands(b, weight, bias), b.operand(mean), b.operand(variance)
    channels = [reshape_along_axis(b, vector, 1, b.shape) for vector in vectors]
    epsilon_attribute = Number.format_literal(require_static_scalar(epsilon))
    return [b.emit(BatchNormOp, b.operand(x), *channels, epsilon=epsilon_attribute), None, None]


def attention(
    b: AtenBuilder,
    query: SSAValue,
    key: SSAValue,
    value: SSAValue,
    dropout: float,
    causal: bool,
    mask: SSAValue | None,
    scale: Operand | None,
) -> Results:
    """Return the result, and the logsumexp of each row of scores."""
    if dropout:
        raise UnsupportedError("dropout draws PyTorch's random numbers")
    _, heads, _, depth = shape_of(query)

    def repeat_heads(x: SSAValue) -> SSAValue:
        if (group := heads // shape_of(x)[1]) == 1:
            return x
        shape = replace_shape_axis(shape_of(x), 1, heads)
        return b.reindex(x, shape, lambda i: replace_shape_axis(i, 1, i[1] // group))

    scores = matmul(b, query, b.transpose(repeat_heads(key), (0, 1, 3, 2)))
    scores = b.scaled(scores, b.compute("pow", depth, -0.5) if scale is None else scale)
    if mask:
        scores = b.compute("add", scores, mask)
    if causal:
        matrix = shape_of(scores)[2:]
        causal_mask = b.apply("le", b.positions(matrix, 1), b.positions(matrix, 0))
        scores = b.where(causal_mask, scores, -math.inf)
        mask = mask and b.where(causal_mask, mask, -math.inf)
    results = [matmul(b, b.emit(SoftmaxOp, scores, axes=(3,)), repeat_heads(value))]
    if 1 in b.used_result_indices:
        row_max = b.reduce("max", scores, [3], keepdims=True)
        total = b.reduce("add", b.apply("exp", b.apply("sub", scores, row_max)), [3], keepdims=True)
        results.append(b.apply("add", b.apply("log", total), row_max))
    if mask:  # A query whose keys are all masked yields zeros.
        has_unmasked_key = b.reduce(
            "max", b.apply("ne", mask, -math.inf), [rank_of(mask) - 1], keepdims=True
        )
        results = [b.where(has_unmasked_key, x, 0) for x in results]
    return [*results, None][:2]


def binary_cross_entropy(
    b: AtenBuilder, x: SSAValue, target: SSAValue, weight: SSAValue | None, reduction: int
) -> SSAValue:
    """PyTorch's decomposition omits the range check that rejects logits as probabilities."""
    x, target = b.operand(x), b.reshape(b.operand(target), shape_of(x))
    for name, value in ("input", x), ("target", target):
        in_range = b.apply("and", b.apply("ge", value, 0), b.apply("le", value, 1))
        b.emit_runtime_check(
            b.apply("not", in_range), f"all elements of {name} should be between 0 and 1"
        )
    logarithms = b.apply("log", x), b.apply("log1p", b.apply("neg", x))
    log_positive, log_negative = (b.apply("max", logarithm, -100) for logarithm in logarithms)
    negative_term = b.apply("mul", b.apply("sub", target, 1), log_negative)
    loss = b.scaled(
        b.apply("sub", negative_term, b.apply("mul", target, log_positive)), weight or 1
    )
    axes = range(rank_of(x) if reduction else 0)
    return b.mean(loss, axes) if reduction == _MEAN else b.reduce("add", loss, axes)


RULES: dict[str, Rule] = {
    "_native_batch_norm_legit_no_training": batch_norm,
    "_scaled_dot_product_flash_attention_for_cpu": attention,
    "addbmm": addbmm,
    "addmm.default": addmm,
    "addmv": addmm,
    "baddbmm.default": addmm,
    "binary_cross_entropy": binary_cross_entropy,
    "bmm.default": matmul,
    "mm.default": matmul,
    "native_group_norm": group_norm,
    "native_layer_norm": layer_norm,
}
