"""The fused attention operators."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from treadle.dialects.graph.base import check_dims_equal
from treadle.dialects.index import Index, maximum
from treadle.dialects.types import INT64, Shape, get_dtype, spec_of
from treadle.errors import UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.node import Node
from treadle.frontends.onnx.ops.microsoft.heads import (
    apply_rotary,
    attend,
    build_causal_mask,
    merge_heads,
    split_heads,
)
from treadle.frontends.onnx.ops.microsoft.quantization import compute_dequantized_matmul
from treadle.frontends.onnx.ops.microsoft.signature import Operator, is_enabled, reject_unsupported
from treadle.frontends.onnx.ops.parts import (
    divide_extent,
    resize_axis,
    split_tensor,
    stack_tensors,
    unstack_tensor,
)
from treadle.frontends.shaping import (
    get_shape_checking_rank,
    rank_of,
    shape_of,
    widen_for_reduction,
)


def _build_padding_mask(b: FoldingBuilder, mask: SSAValue, scores: Shape) -> SSAValue:
    """Return a key padding mask, from a 0/1 `mask` or each sequence's end and optional start."""
    batch, _, queries, keys = scores
    if rank_of(mask) in (2, 3):
        rows = queries if rank_of(mask) == 3 else 1
        return b.apply("gt", b.reshape(mask, (batch, 1, rows, keys)), 0)
    if shape_of(mask) not in ((batch,), (2 * batch,)):
        if rank_of(mask) != 1 or (isinstance(batch, int) and isinstance(spec_of(mask).size, int)):
            raise UnsupportedError(f"a mask of {spec_of(mask)} is not supported")
        check_dims_equal(spec_of(mask).size, batch, "the mask needs a length for each sequence")
    count = 1 if shape_of(mask) == (batch,) else 2
    end, *start = split_tensor(
        b, b.reshape(b.cast(mask, INT64), (count * batch, 1, 1, 1)), 0, count
    )
    before_end = b.apply("lt", b.iota(keys), end)
    return b.apply("and", before_end, b.apply("ge", b.iota(keys), *start)) if start else before_end


def _build_masked_attention(
    b: FoldingBuilder,
    node: Node,
    heads: Sequence[SSAValue],
    past: Sequence[SSAValue],
    mask: SSAValue | None,
    bias: SSAValue | None,
) -> list[SSAValue]:
    """Return the result, then the keys and the values, each appended to its `past` tensor."""
    query, *present = heads
    if past:
        present = [
            b.concat([widen_for_reduction(b, old), new], 2)
            for old, new in zip(past, present, strict=True)
        ]
    scores = (*shape_of(query)[:3], shape_of(present[0])[2])
    biases, penalty = [] if bias is None else [bias], node.number("mask_filter_value", -10000)
    if mask is not None:
        biases.append(
            b.apply(
                "select",
                _build_padding_mask(b, mask, scores),
                b.constant(0, get_dtype(query)),
                penalty,
            )
        )
    visible = []
    if node.flag("unidirectional") and scores[2] != 1:
        check_dims_equal(
            scores[2], shape_of(heads[1])[2], "a causal mask needs a new key for each query"
        )
        visible = [build_causal_mask(b, *scores[2:])]
    result = attend(
        b, query, *present, scale=node.number("scale", 0), biases=biases, visible=visible
    )
    return [merge_heads(b, result), *present]


def _attend_projected(
    b: FoldingBuilder, node: Node, projected: SSAValue, *optional: SSAValue | None
) -> list[SSAValue]:
    """`optional` is the projection's bias, the mask, the past and the scores' bias."""
    offset, mask, past, bias = optional
    reject_unsupported(node, flags=["do_rotary", "past_present_share_buffer"])
    node.ignore("rotary_embedding_dim")
    if offset is not None:
        projected = b.apply("add", projected, widen_for_reduction(b, offset))
    widths = node.sizes("qkv_hidden_sizes", 3) if node.has("qkv_hidden_sizes") else 3
    heads = [
        split_heads(b, x, node.integer("num_heads")) for x in split_tensor(b, projected, -1, widths)
    ]
    past_kv = [] if past is None else unstack_tensor(b, past, 0, 2)
    result, *present = _build_masked_attention(b, node, heads, past_kv, mask, bias)
    return [result, stack_tensors(b, present, 0)] if node.has_output(1) else [result]


def attention(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    """No rotary positions, shared past buffer or masks of rank 4."""
    projected = b.matmul(
        widen_for_reduction(b, node.input()), widen_for_reduction(b, node.input(1))
    )
    results = _attend_projected(b, node, projected, *map(node.optional, (2, 3, 4, 5)))
    return [b.cast(x, get_dtype(node.input())) for x in results]


def quantized_attention(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    """No rotary positions, shared past buffer or masks of rank 4."""
    left = node.input(), node.input(3), node.optional(6)
    projected = compute_dequantized_matmul(
        b, left, (node.input(1), node.input(4), node.optional(7))
    )
    results = _attend_projected(b, node, projected, *map(node.optional, (2, 5, 8)), None)
    return [b.cast(x, get_dtype(node.input(2))) for x in results]


def multi_head_attention(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    """No packed inputs or shared past buffer."""
    count = node.integer("num_heads")
    if not node.has("value"):
        raise UnsupportedError("packed queries, keys and values are not supported")
    heads = [widen_for_reduction(b, node.input(index)) for index in range(3)]
    if (offsets := node.optional(3)) is not None:
        widths = [shape_of(x)[-1] * (count if rank_of(x) == 4 else 1) for x in heads]
        # Keys and values of rank 4 already include their bias.
        parts = zip(heads, split_tensor(b, widen_for_reduction(b, offsets), 0, widths), strict=True)
        heads = [x if rank_of(x) == 4 else b.apply("add", x, offset) for x, offset in parts]
    heads = [x if n and rank_of(x) == 4 else split_heads(b, x, count) for n, x in enumerate(heads)]
    past = [node.input(6), node.input(7)] if node.has("past_key") else []
    results = _build_masked_attention(b, node, heads, past, node.optional(4), node.optional(5))
    return [b.cast(x, get_dtype(node.input())) for x in results]


def _compute_positions(b: FoldingBuilder, ids: SSAValue, heads: SSAValue) -> SSAValue:
    """Return each token's position. `ids` holds all positions or only the first."""
    batch, _, length, _ = shape_of(heads)
    if spec_of(ids).size == 1:
        return b.apply("add", b.iota(length), b.reshape(b.cast(ids, INT64), (1, 1, 1)))
    return b.reshape(ids, (batch, 1, length))


def rotary_embedding(b: FoldingBuilder, node: Node) -> SSAValue:
    """No packed batches."""
    reject_unsupported(node, flags=["is_packed_batching"])
    if node.number("scale", 1) != 1:
        raise UnsupportedError("a `scale` other than 1 is not supported")
    x, tables = node.input(), [node.input(2), node.input(3)]
    width = node.integer("rotary_embedding_dim", 0) or 2 * require_static(
        get_shape_checking_rank(tables[0], 2, 2)[1]
    )
    tables = [b.slice(table, {1: (0, width // 2, 1)}) for table in tables]
    count, flat = node.integer("num_heads", 0), len(get_shape_checking_rank(x, 3, 4)) == 3
    heads = split_heads(b, x, count or require_static(divide_extent(x, 2, width))) if flat else x
    result = apply_rotary(
        b, heads, tables, _compute_positions(b, node.input(1), heads), node.flag("interleaved")
    )
    return b.cast(merge_heads(b, result) if flat else result, get_dtype(x))


def _resolve_position_ids(
    b: FoldingBuilder, ids: SSAValue, query: SSAValue, total: Index
) -> SSAValue:
    """Return each token's position. For a first prompt, only the first element of `ids` is used."""
    first = b.slice(ids, dict.fromkeys(range(rank_of(ids)), (0, 1, 1)))
    is_first_prompt = b.apply("eq", b.size(total - shape_of(query)[2], INT64), 0)
    return b.apply(
        "select",
        is_first_prompt,
        _compute_positions(b, first, query),
        _compute_positions(b, ids, query),
    )


def _update_cache(
    b: FoldingBuilder, past: SSAValue | None, new: SSAValue, start: SSAValue, shape: Shape
) -> SSAValue:
    """Build a cache of `shape`: each sequence's `past` up to its `start`, `new`, then zeros."""
    row, length = b.apply("sub", b.positions(shape[:3], 2), start), shape_of(new)[2]
    if length == 0:  # Gathering from an empty axis is an error, so append one row of zeros.
        new, length = resize_axis(b, new, 2, 1), 1
    nearest = b.apply("max", b.apply("min", row, b.size(length - 1, INT64)), 0)
    gathered = b.gather(new, [b.positions(shape[:3], 0), b.positions(shape[:3], 1), nearest])
    row, nearest = (b.reshape(x, (*shape_of(x), 1)) for x in (row, nearest))
    cache = b.apply("select", b.apply("eq", row, nearest), gathered, 0)
    if past is None:
        return cache
    return b.apply("select", b.apply("lt", row, 0), resize_axis(b, past, 2, shape[2]), cache)


def group_query_attention(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    """Causal, with a cache of floats; no norms of queries and keys."""
    reject_unsupported(node, flags=["qk_output", "sliding_window_cache", "kv_cache_bit_width"])
    node.ignore("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")
    for quantization in ("k_quant_type", "v_quant_type"):
        node.choice(quantization, "NONE")
    if not node.integer("causal", 1):
        raise UnsupportedError("`causal` must be 1")
    counts = [node.integer("num_heads"), *[node.integer("kv_num_heads")] * 2]
    if node.has("key"):
        query, key, value = (split_heads(b, node.input(n), counts[n]) for n in range(3))
    else:
        query, key, value = split_tensor(b, split_heads(b, node.input(), sum(counts)), 1, counts)
    (batch, _, length, size), dtype = spec_of(query).shape, get_dtype(query)
    (total,), past = node.sizes("total_sequence_length", 1), [node.optional(3), node.optional(4)]
    last = b.reshape(b.cast(node.input(5), INT64), (batch, 1, 1))
    # A first prompt may be padded on the right, and then still starts at zero.
    start = b.apply("max", b.apply("sub", last, b.size(length - 1, INT64)), 0)
    cache_start = start
    if shape_of(key)[2] == 0 and past[0] is not None:  # The cache already holds the queries' keys.
        cache_start = b.apply("add", last, 1)
    else:
        check_dims_equal(shape_of(key)[2], length, "`key` needs a row for each query, or none")
    check_dims_equal(shape_of(value)[2], shape_of(key)[2], "`value` needs a row for each key")
    token_positions, interleaved = (
        b.apply("add", start, b.iota(length)),
        is_enabled(node, "rotary_interleaved"),
    )
    if is_enabled(node, "do_rotary"):
        positions = (
            _resolve_position_ids(b, node.input(9), query, total)
            if node.has("position_ids")
            else token_positions
        )
        tables = [node.input(7), node.input(8)]
        query = apply_rotary(b, query, tables, positions, interleaved)
        if shape_of(key)[2] != 0:
            key = apply_rotary(b, key, tables, positions, interleaved)
    rows = total if past[0] is None else maximum(total, get_shape_checking_rank(past[0], 4, 4)[2])
    present = [
        _update_cache(b, old, b.cast(new, dtype), cache_start, (batch, counts[1], rows, size))
        for old, new in zip(past, (key, value), strict=True)
    ]
    newest = b.reshape(b.apply("min", token_positions, last), (batch, 1, length, 1))
    distance = b.apply("sub", newest, b.iota(rows))
    visible = b.apply("ge", distance, 0)
    if (window := node.integer("local_window_size", -1)) > 0:
        visible = b.apply("and", visible, b.apply("lt", distance, window))
    sink = b.constant(0, dtype) if is_enabled(node, "smooth_softmax") else None
    if node.has("head_sink"):
        sink = b.reshape(node.input(11), (counts[0], 1, 1))
    result = attend(
        b,
        query,
        *present,
        scale=node.number("scale", 0),
        softcap=node.number("softcap", 0),
        biases=[resize_axis(b, node.input(10), 3, rows)] if node.has("attention_bias") else [],
        # The second mask is redundant, but tells the scheduler what it may skip.
        visible=[visible, build_causal_mask(b, length, rows)],
        sink=None if sink is None else widen_for_reduction(b, sink),
    )
    return [b.cast(merge_heads(b, result), dtype), *present]


OPERATORS = {
    "Attention": Operator(attention, "input weights bias mask_index past attention_bias"),
    "GroupQueryAttention": Operator(
        group_query_attention,
        "query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache "
        "position_ids attention_bias head_sink",
    ),
    "MultiHeadAttention": Operator(
        multi_head_attention,
        "query key value bias key_padding_mask attention_bias past_key past_value",
    ),
    "QAttention": Operator(
        quantized_attention,
        "input weight bias input_scale weight_scale mask_index input_zero weight_zero past",
    ),
    "RotaryEmbedding": Operator(rotary_embedding, "input position_ids cos_cache sin_cache"),
}
