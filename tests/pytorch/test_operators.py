"""Cases that PyTorch's float32 samples omit: other dtypes, special values and gradients."""

import math

import torch
from torch import nn
from torch.nn import functional
from torch_checks import assert_matches_eager, assert_same, compile_strictly, interpret_function

import treadle


def test_promotion_and_special_values_match_eager():
    def function(x, integers, mask, half):
        return (
            *(x.sign(), x**0.5, x**-2, x.clamp(-1, 1), x.fmax(x.flip(0)), x.sort(descending=True)),
            *(x.max(0), x.nanmedian(), x.median(), x.isinf(), x.signbit(), x // 2, x % -2),
            *(
                integers // -3,
                integers % -3,
                integers / 2,
                integers.div(-3, rounding_mode="trunc"),
                integers < 0.5,
            ),
            *(
                integers.sum(),
                integers.cumsum(0),
                integers.to(torch.uint8) + 250,
                integers << 2,
                ~integers,
            ),
            *(mask + mask, mask * x, mask.sum(), mask.all(), torch.where(mask, integers, 0.5)),
            *(half * 0.1, half + x, half == 0.1, half.mean(), half.double().exp()),
        )

    x = torch.tensor([math.nan, -math.inf, -0.0, 2.5, -3.5, math.inf])
    half = torch.tensor([0.1, 2, -3, 4.5, 5, 6], dtype=torch.bfloat16)
    assert_matches_eager(function, x, torch.arange(-3, 3, dtype=torch.int32) * 5, x > 0, half)


def test_indexing_matches_eager():
    def function(x, rows, columns):
        written = x.clone()
        written[rows, :, columns] = -1.0
        written[:, 1::2] += 1
        written[x > 1] = 0
        summed = x.index_put((rows,), x[:1], accumulate=True)
        added = x.diagonal_scatter(x[0, :, :3], 0, 0, 2)
        padded = functional.pad(x, (1, -2, 0, 1), value=2)
        taken = x.take(rows), x.take(rows[1])
        return x[rows, :, columns], x[:, rows], taken, written, summed, added, padded, x.topk(2, 1)

    rows, columns = torch.tensor([2, -1, 0]), torch.tensor([1, 4, -2])
    assert_matches_eager(function, torch.randn(3, 4, 5), rows, columns)


@torch.no_grad()
def test_fused_transformer_inference_matches_eager():
    first, second = (
        nn.TransformerEncoderLayer(8, 2, 8, 0, name, batch_first=True, norm_first=norm_first).eval()
        for name, norm_first in (("relu", False), ("gelu", True))
    )

    def function(x, padding, causal_mask):
        x = second(first(x, src_key_padding_mask=padding), causal_mask)
        attend = first.self_attn
        return attend(x, x, x, padding), attend(x, x, x, need_weights=False)

    padding, causal_mask = (
        torch.arange(3) >= torch.tensor([[3], [2]]),
        torch.ones(3, 3).triu(1).bool(),
    )
    assert_matches_eager(function, torch.randn(2, 3, 8), padding, causal_mask)


def assert_gradients_match(function, *shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    actual, expected = compile_strictly(function)(*inputs), function(*inputs)
    assert_same(actual, expected, 1e-4)
    weights = list(map(torch.randn_like, expected))
    actual_gradients, expected_gradients = (
        torch.autograd.grad(y, inputs, weights) for y in (actual, expected)
    )
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=1e-4, atol=1e-4)


def test_convolution_pooling_and_group_norm_gradients_match_eager():
    def function(x, filters, bias):
        return (
            functional.conv2d(
                x, filters, bias, stride=(2, 1), padding=1, dilation=(1, 2), groups=2
            ),
            functional.conv_transpose2d(x, filters, stride=2, padding=1, output_padding=(1, 0)),
            functional.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.max_pool2d(x, 2),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            functional.group_norm(x, 2, bias, bias),
        )

    assert_gradients_match(function, (2, 4, 7, 6), (4, 2, 3, 2), (4,))


def test_attention_gradients_match_eager():
    def function(query, key, value):
        masked_first_row = torch.ones(5, 6, dtype=torch.bool).tril(-1)
        attend = functional.scaled_dot_product_attention
        return (
            attend(query, key, value, is_causal=True, enable_gqa=True),
            attend(query[:, :2], key, value, masked_first_row, scale=0.3),
        )

    assert_gradients_match(function, (2, 4, 5, 8), (2, 2, 6, 8), (2, 2, 6, 8))


class StridedReader(nn.Module):
    def forward(self, x):
        results = x.roll(1, 2), 2**x, functional.adaptive_avg_pool2d(x, (2, 4)), x.flip(1)[1:]
        return [y.as_strided((3, 7), (9, 2)) * 2 for y in results]


def test_as_strided_reads_intermediates_in_eagers_layout():
    model = StridedReader()
    x = torch.randn(2, 8, 3, 5).contiguous(memory_format=torch.channels_last)
    assert_matches_eager(model, x)
    assert_same(treadle.compile(torch.export.export(model, (x,)), strict=True)(x), model(x))


def test_max_pool_gives_the_index_of_the_last_nan():
    def function(x):
        return list(functional.max_pool2d(x, 3, 2, 1, return_indices=True))

    x = torch.randn(2, 2, 7, 7).masked_fill(torch.rand(2, 2, 7, 7) < 0.2, math.nan)
    assert_same(interpret_function(function, x), function(x))


def test_foreach_norm_with_dtype_matches_eager():
    def function(x):
        return list(torch._foreach_norm([x, x[0]], 1, dtype=torch.float64))

    x = torch.randn(3, 4)
    assert_same(interpret_function(function, x), function(x))
