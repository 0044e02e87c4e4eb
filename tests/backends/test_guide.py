"""The code of docs/backends.md, and the commands on a mixed program."""

import json
import re
from pathlib import Path

import onnx
import pytest
from onnx_models import normal
from onnx_text import parse_onnx_graph

import treadle
from treadle.tools import cli

BACKEND_FLAGS = ["--backends", "native,onnxruntime"]


def test_documented_examples_run():
    text = (Path(__file__).parents[2] / "docs/backends.md").read_text()
    examples = re.findall("```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) == 3
    exec("\n".join(examples), {})


@pytest.fixture
def model(tmp_path):
    graph = "g (float[64] x) => (float[64] y) { [a] p = Sin(x) [b] q = Neg(p) [c] y = Abs(q) }"
    onnx.save(parse_onnx_graph(graph), path := tmp_path / "m.onnx")
    return str(path)


def test_bench_writes_profile_and_prints_partitions(model, tmp_path, capsys):
    times, duration_flags = tmp_path / "t.json", ["--seconds", "0"]
    assert cli.main(["bench", model, *BACKEND_FLAGS, *duration_flags, "--profile", str(times)]) == 0
    measured = json.loads(times.read_text())
    assert list(measured["nodes"]) == ["a", "b", "c"]
    assert all(row["native"] > 0 < row["onnxruntime"] for row in measured["nodes"].values())
    assert measured["transfers"]["a:0"]["native -> onnxruntime"] > 0
    assert cli.main(["run", model, *BACKEND_FLAGS, "--times", str(times)]) == 0
    assert cli.main(["bench", model, *duration_flags, "--node-backend", "b=numpy"]) == 0
    output = capsys.readouterr().out
    for row in "output  y: float32[64]", "native0/", "numpy0: Neg", "permute from numpy to native":
        assert row in output
    assert cli.main(["compile", model, *BACKEND_FLAGS, "-o", str(tmp_path / "m.so")]) != 0
    assert "holds only native code" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("transfer", "overrides", "owners"),
    [
        (0.1, {}, ["native", "onnxruntime", "native"]),
        (0.6, {}, ["native"]),
        (0.1, {"b": "native"}, ["native"]),
        (9.0, {"b": "onnxruntime"}, ["onnxruntime"]),
    ],
)
def test_assignment_accounts_for_transfer_cost(model, tmp_path, transfer, overrides, owners):
    native_faster, onnxruntime_faster = (
        {"native": 1, "onnxruntime": 3},
        {"native": 2, "onnxruntime": 1},
    )
    routes = dict.fromkeys(["native -> onnxruntime", "onnxruntime -> native"], transfer)
    times = {
        "nodes": {"a": native_faster, "b": onnxruntime_faster, "c": native_faster},
        "transfers": {"a:0": routes, "b:0": routes},
    }
    (path := tmp_path / "t.json").write_text(json.dumps(times))
    program = treadle.compile(model, backends=BACKEND_FLAGS[1], times=path, node_backends=overrides)
    assert [owner for owner, _ in program.partitions] == owners


def test_report_lists_kernels_of_each_backend(model):
    report = treadle.compile(model, node_backends={"b": "numpy"}).explain(normal(64))
    inner = report.steps[1:-1]
    assert [step.backend for step in inner] == ["native", "numpy", "builtin", "native"]
    assert [step.reads for step in report.steps] == [[], [0], [1], [2], [3], [4]]
    assert [location for step in inner for location in step.places] == list(report.nodes)
    assert len(report.kernels) == 3
    assert all(kernel.seconds > 0 for kernel in report.kernels)
