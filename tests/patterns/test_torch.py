"""Pattern passes on PyTorch programs."""

import pytest
import torch
from pass_files import format_pass_lambdas, write_pass
from torch.nn import functional

import treadle

DOUBLING_PASS = format_pass_lambdas("x", "np.sin(x)", "x * 2")
"""Deliberately changes the result, to show that the pass ran."""


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch._dynamo.reset()


def compile_with_pass(function, path, **options):
    return torch.compile(function, backend="treadle", options={"passes": [path], **options})


def sin_after_break(x):
    torch._dynamo.graph_break()
    return x.sin()


def run_with_graph_breaks(x):
    x = sin_after_break(x + 1)
    torch._dynamo.graph_break()
    return x + 1


def test_match_in_one_of_several_graphs_satisfies_require_match(tmp_path):
    compiled_function, x = (
        compile_with_pass(run_with_graph_breaks, write_pass(tmp_path, DOUBLING_PASS)),
        torch.arange(4.0),
    )
    with treadle.counting_matches() as counts:
        for _ in range(2):
            torch.testing.assert_close(compiled_function(x), (x + 1) * 2 + 1)
    assert counts == {"rewrite": 1}


def test_no_match_error_is_not_suppressed_by_dynamo(tmp_path):
    path, x = write_pass(tmp_path, format_pass_lambdas("x", "np.cos(x)")), torch.arange(4.0)
    with torch._dynamo.config.patch(suppress_errors=True):
        compiled_function = compile_with_pass(run_with_graph_breaks, path)
        for _ in range(2):
            with pytest.raises(treadle.NoMatchError, match=r"expected: +graph\.cos"):
                compiled_function(x)
    torch.testing.assert_close(
        compile_with_pass(run_with_graph_breaks, path, require_match=False)(x),
        run_with_graph_breaks(x),
    )


@pytest.mark.filterwarnings("ignore:.*runs in PyTorch")
def test_require_match_applies_across_all_partitions(tmp_path):
    class PartlyNative(torch.nn.Module):
        def forward(self, x):
            return (x + 1).lgamma().sin()

    path, x = write_pass(tmp_path, DOUBLING_PASS), torch.arange(4.0)
    program = treadle.compile(torch.export.export(PartlyNative(), (x,)), passes=[path])
    torch.testing.assert_close(program(x), (x + 1).lgamma() * 2)
    with pytest.raises(treadle.NoMatchError):
        treadle.compile(torch.export.export(torch.nn.Flatten(0), (x[:, None],)), passes=[path])
    with pytest.raises(treadle.NoMatchError):
        compile_with_pass(lambda x: x.lgamma(), path)(x)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = torch.nn.LayerNorm(8), torch.nn.Linear(8, 8)

    def forward(self, x):
        h = functional.gelu(self.linear(self.norm(x)), approximate="tanh")
        h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)
        return functional.silu(torch.softmax(h @ x.transpose(1, 2) / 3, -1) @ x)


PATTERNS = {
    "layer_norm": format_pass_lambdas(
        "x, g, b",
        "g * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + b",
    ),
    "dense_gelu": format_pass_lambdas(
        "x, w, b",
        "0.5 * (h := x @ w.T + b) * (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h**3)))",
    ),
    "rms_norm": format_pass_lambdas("x", "x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-6)"),
    "attention": format_pass_lambdas(
        "q, k, v",
        "(e := np.exp((s := q @ k.swapaxes(-1, -2) / 3) - s.max(-1, keepdims=True)))"
        " / e.sum(-1, keepdims=True) @ v",
    ),
    "silu": format_pass_lambdas("x", "x / (1 + np.exp(-x))"),
}


@pytest.mark.parametrize("way", ["export", "dynamic"])
def test_layers_match_their_formulas(tmp_path, way):
    for name, text in PATTERNS.items():
        write_pass(tmp_path, text, name)
    torch.manual_seed(0)
    model, x = Block().eval(), torch.randn(2, 5, 8)
    with torch.no_grad(), treadle.counting_matches() as counts:
        if way == "export":
            compiled_function = treadle.compile(torch.export.export(model, (x,)), passes=[tmp_path])
        else:
            options = {"passes": [tmp_path]}
            compiled_function = torch.compile(
                model, backend="treadle", dynamic=True, options=options
            )
        torch.testing.assert_close(compiled_function(x), model(x))
    assert counts == dict.fromkeys(PATTERNS, 1)


def test_multiply_add_pattern_matches_addcmul(tmp_path):
    path = write_pass(tmp_path, format_pass_lambdas("a, b, c", "a * b + c"))
    x, y = torch.arange(4.0), torch.ones(4)
    with treadle.counting_matches() as counts:
        actual = compile_with_pass(lambda x, y: torch.addcmul(y, x, x + 2), path)(x, y)
    assert counts == {"rewrite": 1}
    torch.testing.assert_close(actual, y + x * (x + 2))
