"""`treadle.compile(exported_program)`."""

import copy
import re
import sys
from importlib.metadata import entry_points

import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch_checks import assert_same

import treadle


class Structured(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, pair, *, total, scale):
        self.calls += 1
        y = self.layer(pair[0] + pair[1]) * scale
        total += y.sum()
        return {"y": y + self.calls, "rest": [y[:, 1:], None, 3]}


@pytest.fixture(scope="module")
def structured():
    model, rows = Structured(), {0: Dim("rows", max=50)}
    pair = torch.randn(5, 4), torch.randn(4).expand(5, 4)
    shapes = {"pair": (rows, rows), "total": None, "scale": None}
    program = export(model, (pair,), {"total": torch.zeros(()), "scale": 2}, dynamic_shapes=shapes)
    return model, treadle.compile(program, strict=True)


def test_exported_program_supports_pytrees_mutation_and_dynamic_sizes(structured):
    model, program = structured
    eager_model, totals = (
        copy.deepcopy(model).requires_grad_(False),
        (torch.zeros(()), torch.zeros(())),
    )
    for rows in 7, 2, 1:
        pair = torch.randn(4, rows).t(), torch.randn(rows, 4, requires_grad=True)
        actual = program(pair, scale=2, total=totals[0])
        with torch.no_grad():
            assert_same(actual, eager_model(pair, total=totals[1], scale=2))
    assert_same((totals[0], model.calls), (totals[1], eager_model.calls))


@pytest.mark.parametrize(
    ("second", "scale", "error", "message"),
    [
        (torch.ones(6, 4), 2, treadle.ShapeError, r"'pair_1': expected shape \[5, 4\]"),
        (torch.ones(51, 4), 2, treadle.ShapeError, "outside the exported range"),
        (torch.ones(5), 2, treadle.ShapeError, "expected 2 axes"),
        (torch.ones(5, 4).double(), 2, treadle.DTypeError, "got torch.float64"),
        (torch.ones(5, 4, device="meta"), 2, treadle.UnsupportedError, "CPU tensor"),
        (1.0, 2, treadle.ArgumentError, "expected a tensor"),
        ([1.0], 2, treadle.ArgumentError, "expected arguments like"),
        (torch.ones(5, 4), 3, treadle.ArgumentError, "was exported as 2"),
    ],
)
def test_exported_program_rejects_invalid_arguments(structured, second, scale, error, message):
    with pytest.raises(error, match=message):
        structured[1]((torch.ones(5, 4), second), total=torch.zeros(()), scale=scale)


def test_loaded_pt2_program_matches_eager(tmp_path):
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten()).eval()
    shapes = ({2: Dim("height", min=5)},)
    torch.export.save(
        export(model, (torch.randn(2, 2, 6, 6),), dynamic_shapes=shapes), tmp_path / "m.pt2"
    )
    program = treadle.compile(torch.export.load(tmp_path / "m.pt2"), strict=True)
    x = torch.randn(2, 2, 9, 6)
    assert_same(program(x), model(x).detach())


def test_interpolation_is_native():
    layer = torch.nn.Upsample(scale_factor=1.5, mode="bilinear", align_corners=True)
    x = torch.randn(1, 2, 4, 6)
    program = treadle.compile(torch.export.export(layer, (x,)), strict=True)
    torch.testing.assert_close(program(x), layer(x))


def test_fast_path_preserves_argument_checks():
    x = torch.randn(4, 4)
    program = treadle.compile(export(nn.ReLU(), (x,)))
    for other in x.t(), x._neg_view(), x[:1].expand(4, 4), x.clone().requires_grad_():
        for argument in x, x, other, other:
            assert torch.equal(program(argument), argument.detach().relu())
    for invalid in x.double(), x[1:], x.to("meta"), 1.0:
        program(x)
        with pytest.raises(treadle.TreadleError, match="input 'input'"):
            program(invalid)


class Branch(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x @ x, lambda x: x @ x.T, (x,)) + 1


def test_fallback_ops_ignore_the_callers_autocast():
    x = torch.rand(4, 4)
    program = treadle.compile(export(Branch(), (x,)), backends=["native", "torch"])
    expected = x @ x + 1
    with torch.autocast("cpu"):
        assert_same(program(x), expected)


@pytest.mark.parametrize("version", ["2.15.1", "2.17.0+cpu", "2.160.0"])
def test_other_torch_version_is_rejected(monkeypatch, version):
    program = export(nn.ReLU(), (torch.ones(2),))
    monkeypatch.setattr(torch, "__version__", version)
    for name in [name for name in sys.modules if name.startswith("treadle.pytorch")]:
        monkeypatch.delitem(sys.modules, name)
    message = re.escape(f"requires PyTorch 2.16, but {version} is installed")
    with pytest.raises(treadle.UnsupportedError, match=message):
        treadle.compile(program)
    with pytest.raises(treadle.UnsupportedError, match=message):
        entry_points(group="torch_dynamo_backends")["treadle"].load()
