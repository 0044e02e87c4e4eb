"""Layer norms fused with the preceding residual or embedding sums."""

from xdsl.ir import SSAValue

from treadle.dialects.types import INT32, get_dtype
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Node
from treadle.frontends.onnx.ops.microsoft.signature import Operator
from treadle.frontends.onnx.ops.normalization import (
    compute_inverse_std,
    get_compute_dtype,
    layer_norm,
    layer_normalization,
)
from treadle.frontends.shaping import (
    check_broadcasts_to,
    get_shape_checking_rank,
    rank_of,
    shape_of,
    widen_for_reduction,
)


def _add_terms(b: FoldingBuilder, x: SSAValue, *terms: SSAValue | None) -> SSAValue:
    total = widen_for_reduction(b, x)
    for term in terms:
        if term is not None:
            total = b.apply(
                "add", total, check_broadcasts_to(widen_for_reduction(b, term), shape_of(x))
            )
    return total


def _rms_norm(
    b: FoldingBuilder, node: Node, axis: int, x: SSAValue, gain: SSAValue
) -> tuple[SSAValue, SSAValue]:
    """Return the normalized `x` and the reciprocal of its root mean square."""
    squares = b.mean(b.apply("mul", x, x), range(axis, rank_of(x)), keepdims=True)
    scale = compute_inverse_std(b, node, squares)
    scaled = b.apply(
        "mul",
        b.apply("mul", x, scale),
        check_broadcasts_to(b.cast(gain, get_dtype(x)), shape_of(x)),
    )
    return b.cast(scaled, get_dtype(gain)), scale


def simplified_layer_norm(b: FoldingBuilder, node: Node) -> tuple[SSAValue, SSAValue]:
    x = b.cast(node.input(), get_compute_dtype(node, node.input()))
    return _rms_norm(b, node, node.axis(rank_of(x), default=-1), x, node.input(1))


def _pack_skip_outputs(
    b: FoldingBuilder, node: Node, result: SSAValue, total: SSAValue
) -> list[SSAValue | None]:
    """Return `result` and `total` as outputs 0 and 3. The others are training statistics."""
    return [
        b.cast(result, get_dtype(node.input())),
        None,
        None,
        b.cast(total, get_dtype(node.input())),
    ]


def skip_layer_norm(b: FoldingBuilder, node: Node) -> list[SSAValue | None]:
    total = _add_terms(b, node.input(), node.input(1), node.optional(4))
    result = layer_norm(
        b, node, len(get_shape_checking_rank(total, 1)) - 1, total, node.input(2), node.optional(3)
    )
    return _pack_skip_outputs(b, node, result, total)


def skip_simplified_layer_norm(b: FoldingBuilder, node: Node) -> list[SSAValue | None]:
    total = _add_terms(b, node.input(), node.input(1), node.optional(3))
    result, _ = _rms_norm(b, node, len(get_shape_checking_rank(total, 1)) - 1, total, node.input(2))
    return _pack_skip_outputs(b, node, result, total)


def embed_layer_norm(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    batch, length = get_shape_checking_rank(ids := node.input(), 2, 2)
    positions = node.input(8) if node.has("position_ids") else b.iota(length)
    segments = b.gather(node.input(4), [node.input(1)]) if node.has("segment_ids") else None
    words = b.gather(node.input(2), [ids])
    total = _add_terms(b, words, b.gather(node.input(3), [positions]), segments)
    result = layer_norm(b, node, 2, total, node.input(5), node.input(6))
    node.ignore("mask_index_type")  # It only selects whether output 1 is used.
    lengths = b.broadcast(b.constant(0, INT32), (batch,))
    if (mask := node.optional(7)) is not None:
        lengths = b.reduce(
            "add", b.cast(b.apply("eq", b.reshape(mask, (batch, length)), 1), INT32), [1]
        )
    return [b.cast(result, get_dtype(words)), lengths, b.cast(total, get_dtype(words))]


OPERATORS = {
    "EmbedLayerNormalization": Operator(
        embed_layer_norm,
        "input_ids segment_ids words positions segments gamma beta mask position_ids",
        {"epsilon": 1e-12},
    ),
    "SkipLayerNormalization": Operator(
        skip_layer_norm, "input skip gamma beta bias", {"epsilon": 1e-12}
    ),
    "SkipSimplifiedLayerNormalization": Operator(
        skip_simplified_layer_norm, "input skip gamma bias", {"epsilon": 1e-12}
    ),
}

IN_ONNX_DOMAIN = {
    "LayerNormalization": Operator(layer_normalization, "X Scale B", {"axis": -1, "epsilon": 1e-5}),
    "SimplifiedLayerNormalization": Operator(simplified_layer_norm, "X scale", {"epsilon": 1e-5}),
}
"""ONNX Runtime puts these in ONNX's own domain, at opsets where ONNX has no such operator."""
