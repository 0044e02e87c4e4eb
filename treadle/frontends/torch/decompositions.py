"""The decompositions that PyTorch applies before Treadle imports a graph."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch._ops import OperatorBase, OpOverload
from torch.nn import functional

from treadle.frontends.torch.ops import find_import_rule
from treadle.frontends.torch.resampling import list_decompositions

aten = torch.ops.aten

_EXTRA_DECOMPOSITIONS = """
    _adaptive_avg_pool2d _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _native_batch_norm_legit _native_batch_norm_legit_functional
    adaptive_max_pool2d adaptive_max_pool3d batch_norm_backward dist elu leaky_relu
    linalg_vector_norm narrow_copy native_batch_norm permute_copy unbind_copy view_copy
"""
_FOR_EACH = "abs add clamp_max clamp_min div lerp mul neg pow reciprocal rsqrt sign sqrt sub"
_FOR_EACH_OVERLOADS = {"default", "List", "Scalar", "ScalarAndTensor", "ScalarList"}
_PRESERVED_OPS = (aten.bernoulli.default,)
"""Its decomposition generates different random numbers from eager's for the same seed."""


def dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    """Generate the mask as eager does, so that only the arithmetic runs in native code."""
    if train is False or not 0 < p < 1:
        mask = torch.full_like(x, train is False or p == 0, dtype=torch.bool)
        return x * mask, mask
    mask = aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), 1 - p)
    return x * (mask.to(x.dtype) / (1 - p)), mask


def linspace(decompose: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Decompose only for floats: for integers, PyTorch's decomposition rounds unlike eager."""
    dtype = kwargs.get("dtype") or torch.float32
    return decompose(*args, **kwargs) if dtype.is_floating_point else NotImplemented


def apply_for_each(op: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> Any:
    """Apply `op` to each tensor of a list, as optimizers do. All lists in `args` are zipped."""
    count = next(len(x) for x in args if isinstance(x, list | tuple))
    rows = zip(*[x if isinstance(x, list | tuple) else [x] * count for x in args], strict=True)
    return [op(*row, **kwargs) for row in rows]


def _bind_value_keyword(op: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda x, y, z, value=1: op(x, y, z, value=value)


def _list_for_each_decompositions() -> Iterator[tuple[OpOverload, Callable[..., Any]]]:
    tensor_ops: dict[str, Callable[..., torch.Tensor]] = {
        name: getattr(torch, name) for name in _FOR_EACH.split()
    } | {
        "addcdiv": _bind_value_keyword(torch.addcdiv),
        "addcmul": _bind_value_keyword(torch.addcmul),
        "maximum": torch.clamp_min,
        "minimum": torch.clamp_max,
        "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    }
    for name, op in tensor_ops.items():
        packet = getattr(aten, f"_foreach_{name}")
        for overload in _FOR_EACH_OVERLOADS & {*packet.overloads()}:
            yield getattr(packet, overload), partial(apply_for_each, op)
    for name in "add", "div", "mul":
        yield getattr(aten, f"_foreach_{name}").Tensor, partial(apply_for_each, tensor_ops[name])


def attention_backward(
    grad: torch.Tensor,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    out: torch.Tensor,
    logsumexp: torch.Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: torch.Tensor | None = None,
    scale: float | None = None,
) -> tuple[torch.Tensor, ...]:
    """Recomputes the attention weights from `logsumexp`, so that they need not be stored."""
    dtype, heads, group = query.dtype, key.shape[1], query.shape[1] // key.shape[1]
    grad, query, key, value, out = (x.to(logsumexp.dtype) for x in (grad, query, key, value, out))
    if group != 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = query @ key.mT * scale
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        rows, columns = map(torch.arange, scores.shape[-2:])
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    weights = torch.exp(scores - logsumexp[..., None])
    score_grad = weights * (grad @ value.mT - (grad * out).sum(-1, keepdim=True)) * scale
    key_value_grads = [score_grad.mT @ query, weights.mT @ grad]
    if group != 1:
        key_value_grads = [
            x.reshape(x.shape[0], heads, group, *x.shape[2:]).sum(2) for x in key_value_grads
        ]
    # Later views rely on eager's memory order: batch, sequence, heads, depth.
    results = (
        x.to(dtype).transpose(1, 2).contiguous() for x in (score_grad @ key, *key_value_grads)
    )
    return tuple(x.transpose(1, 2) for x in results)


def _compute_multi_head_attention(
    inputs: Sequence[torch.Tensor],
    heads: int,
    parameters: Sequence[torch.Tensor],
    mask: torch.Tensor | None = None,
    mask_type: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the output and the attention weights. A nonzero `mask` element excludes its key."""
    projections = zip(inputs, parameters[0].chunk(3), parameters[1].chunk(3), strict=True)
    query, key, value = (
        torch.unflatten(functional.linear(*operands), 2, (heads, -1)).transpose(1, 2)
        for operands in projections
    )
    scores = query @ key.mT * query.shape[-1] ** -0.5
    if mask is not None:
        by_batch = mask_type == 1 and mask.ndim == 2
        scores = scores.masked_fill((mask[:, None, None] if by_batch else mask).bool(), -math.inf)
    weights = scores.softmax(-1)
    return functional.linear((weights @ value).transpose(1, 2).flatten(2), *parameters[2:]), weights


def multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    width: int,
    heads: int,
    in_weight: torch.Tensor,
    in_bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average: bool = True,
    mask_type: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Decompose the inference fast path of `nn.MultiheadAttention`."""
    parameters = in_weight, in_bias, out_weight, out_bias
    result, weights = _compute_multi_head_attention(
        (query, key, value), heads, parameters, mask, mask_type
    )
    if not need_weights:
        return result, result.new_empty(0)
    return result, weights.mean(1) if average else weights


def encoder_layer(x: torch.Tensor, width: int, heads: int, *rest: Any) -> torch.Tensor:
    """Decompose the inference fast path of `nn.TransformerEncoderLayer`."""
    attention, (gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    norms, expand, project, masking = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15], rest[15:]
    activation = functional.gelu if gelu else torch.relu
    blocks: list[Callable[[torch.Tensor], torch.Tensor]] = [
        lambda y: _compute_multi_head_attention((y, y, y), heads, attention, *masking)[0],
        lambda y: functional.linear(activation(functional.linear(y, *expand)), *project),
    ]
    for block, (weight, bias) in zip(blocks, norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], weight, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], weight, bias, epsilon)
    return x.contiguous()


@cache
def get_decomposition_table() -> dict[OpOverload, Callable[..., Any]]:
    table: dict[OperatorBase, Callable[..., Any]] = {
        **_core_aten_decompositions_post_autograd(),
        **get_decompositions([getattr(aten, name) for name in _EXTRA_DECOMPOSITIONS.split()]),
        **dict(_list_for_each_decompositions()),
        **dict(list_decompositions()),
        aten.native_dropout.default: dropout,
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: attention_backward,
        aten._native_multi_head_attention.default: multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
    }
    for op in [op for op in table if str(op).startswith("aten.linspace.")]:
        table[op] = partial(linspace, table[op])
    return {
        op: decompose
        for op, decompose in table.items()
        if isinstance(op, OpOverload) and op not in _PRESERVED_OPS and not find_import_rule(op)
    }
