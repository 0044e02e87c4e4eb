"""Whole models: training, bfloat16 and text generation."""

import runpy
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn
from torch_checks import assert_same, compile_strictly

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("transformer", {"width": 16, "layers": 1, "batch": 2, "length": 6}),
        ("cnn", {"width": 4, "batch": 3, "side": 8}),
    ],
)
def test_training_step_gradients_match_eager(name, sizes, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    training = runpy.run_path(str(BENCHMARKS / "training.py"))
    task = training["TASKS"][name](**sizes)
    assert_same(*(training["training_step"](task, engine)() for engine in ("treadle", "eager")))


def test_gradients_match_eager_with_dynamic_batch():
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    compiled_model, parameters = compile_strictly(model, dynamic=True), list(model.parameters())
    for shape in (3, 5, 4), (6, 7, 4):
        x = torch.randn(shape)
        assert_same(
            *(
                torch.autograd.grad(f(x).square().mean(), parameters)
                for f in (compiled_model, model)
            )
        )


def make_small_llama():
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        eos_token_id=None,
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.filterwarnings("error::treadle.pytorch.native.SpecializationWarning")
def test_generate_matches_eager_with_at_most_three_graphs():
    model, prompt = make_small_llama(), torch.randint(50, (1, 5))
    options = {"max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    expected = model.generate(prompt, **options)
    model.compile(backend="treadle", options={"strict": True})
    graph_count = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    actual = model.generate(prompt, **options)
    assert 0 < torch._dynamo.utils.counters["stats"]["unique_graphs"] - graph_count <= 3
    assert_same((actual.sequences, actual.logits), (expected.sequences, expected.logits), 1e-4)


@torch.no_grad()
def test_bfloat16_is_as_accurate_as_in_eager():
    model, ids = make_small_llama().bfloat16(), torch.randint(50, (2, 5))
    actual, eager = (
        f(ids, use_cache=False).logits for f in (compile_strictly(model, freeze=True), model)
    )
    exact = model.float()(ids).logits
    assert actual.dtype == torch.bfloat16
    assert (actual - exact).norm() <= 1.5 * (eager - exact).norm()
