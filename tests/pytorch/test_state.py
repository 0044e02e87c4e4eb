"""State that a program mutates: buffers, inputs and the random number generator."""

import copy

import pytest
import torch
from torch import nn
from torch_checks import assert_same, compile_strictly

import treadle
from treadle.pytorch import native, weights


class Counter(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.in_place, self.count = in_place, nn.Buffer(torch.zeros(2))

    def forward(self, x):
        self.count = self.count.add_(1) if self.in_place else self.count + 1
        torch._dynamo.graph_break()
        return x + self.count


@torch.no_grad()
@pytest.mark.parametrize("in_place", [True, False])
def test_mutated_buffer_is_not_frozen(monkeypatch, in_place):
    builds, build = [], weights.compile_graph
    monkeypatch.setattr(weights, "compile_graph", lambda *a: builds.append(a) or build(*a))
    compiled_function = compile_strictly(Counter(in_place), freeze=True)
    assert [compiled_function(torch.zeros(2))[0] for _ in range(6)] == [1, 2, 3, 4, 5, 6]
    assert len(builds) <= 4


class Inverting(nn.Module):
    """The check that a matrix is invertible is a side effect, so the graph takes a token."""

    def __init__(self):
        super().__init__()
        self.count, self.shown = nn.Buffer(torch.zeros(2)), nn.Buffer(torch.zeros(2))
        self.gain = nn.Parameter(torch.rand(2))

    def forward(self, x):
        return x.inverse() * self.gain + self.count.add_(1) + self.shown, self.shown[1:]


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*runs in PyTorch")
@pytest.mark.parametrize("way", ["freeze", "export"])
def test_buffers_update_in_graph_with_effect_token(way):
    model, x = Inverting(), torch.eye(2)
    eager_model = copy.deepcopy(model)
    if way == "freeze":
        compiled_function = compile_strictly(model, freeze=True, strict=False)
    else:
        compiled_function = treadle.compile(torch.export.export(model, (x,)))
    for _ in range(3):
        assert_same(compiled_function(x), eager_model(x))
        model.gain += 1  # `gain` is frozen, so `eager_model` needs no update.
    with pytest.raises(torch.linalg.LinAlgError):
        compiled_function(x * 0)


def test_cache_with_static_address_is_not_frozen():
    compiled_function, cache = (
        compile_strictly(lambda cache: cache + 1, freeze=True),
        torch.zeros(2),
    )
    torch._dynamo.mark_static_address(cache)
    compiled_function(cache)
    assert_same(compiled_function(cache.add_(1)), cache + 1)


class Shift(nn.Module):
    def __init__(self):
        super().__init__()
        self.latest, self.previous = nn.Buffer(torch.zeros(3)), nn.Buffer(torch.zeros(3))

    def forward(self, x, y):
        doubled = y * 2
        self.previous.copy_(self.latest)
        self.latest.copy_(doubled)
        return doubled, x.add_(1), x[1:]


def test_exported_program_mutations_match_eager():
    exported_model, eager_model, x = Shift(), Shift(), torch.zeros(3)
    program = treadle.compile(torch.export.export(exported_model, (x.clone(), x.clone())))
    steps = torch.randn(2, 3)
    results = [program(x, y) for y in steps]
    eager_x = torch.zeros(3)
    assert_same(results, [eager_model(eager_x, y) for y in steps])
    assert_same(exported_model.state_dict(), eager_model.state_dict())
    assert results[0][1] is x
    with pytest.raises(treadle.ArgumentError, match="'y': shares memory with input 'x'"):
        program(x, x)


@pytest.mark.filterwarnings("ignore:aten.bernoulli.p runs in PyTorch")
def test_dropout_masks_match_eager_with_bounded_partition_count(monkeypatch):
    loads, load = [], native.load_executable
    monkeypatch.setattr(native, "load_executable", lambda *a: loads.append(a) or load(*a))
    layer, x = nn.TransformerEncoderLayer(4, 2, 4), torch.randn(3, 2, 4)

    def step(forward):
        torch.manual_seed(1)
        y = forward(x)
        return y, torch.autograd.grad(y[..., 0].sum(), list(layer.parameters())), torch.rand(1)

    compiled_function = compile_strictly(layer, strict=False, opt_level=1)
    torch.testing.assert_close(step(compiled_function), step(layer), rtol=1e-4, atol=1e-4)
    assert len(loads) <= 3


def test_batch_norm_statistics_match_eager_at_dynamic_sizes():
    norm = nn.BatchNorm1d(4).requires_grad_(False)
    compiled_function, eager_norm = compile_strictly(norm, dynamic=True), copy.deepcopy(norm)
    for x in torch.randn(3, 4, 5), torch.randn(2, 4, 7):
        assert_same(
            (compiled_function(x), norm.state_dict()), (eager_norm(x), eager_norm.state_dict())
        )


def test_foreach_optimizer_step_compiles_natively():
    actual, expected = (nn.Parameter(torch.ones(3)) for _ in range(2))
    first, second = (torch.optim.Adam([x], 0.1, foreach=True) for x in (actual, expected))
    actual.grad = expected.grad = torch.randn(3)
    compile_strictly(first.step)()
    second.step()
    assert_same(actual, expected)
