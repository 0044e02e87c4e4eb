"""Benchmark cases from ONNX files, including an end-to-end run with ONNX Runtime."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import store
from case import BenchmarkError, FileCase
from catalog import Catalog
from prepare import prepare
from worker import Host, Worker, WorkerError

BENCHMARK_SCRIPT = Path(__file__).parents[2] / "benchmarks" / "race.py"
HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
LOOKUP = """lookup (int64[batch, length] ids, float[batch, length, 1] scale) => (float[?, ?, ?] y) {
  rows = Gather(table, ids)
  scaled = Mul(rows, scale)
  y = MatMul(scaled, weight)
}"""


def save_model(path, text, **weights):
    model = onnx.parser.parse_model(HEADER + text)
    for name, shape in weights.items():
        values = np.random.default_rng(0).standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return str(path)


@pytest.fixture
def lookup(tmp_path):
    return save_model(tmp_path / "lookup.onnx", LOOKUP, table=(100, 8), weight=(8, 5))


def prepare_file(source, **shapes):
    case = FileCase("file", "given", source, shapes)
    return prepare(case, store.compute_case_directory(case))


def run_benchmark(*arguments):
    return subprocess.run(
        [sys.executable, BENCHMARK_SCRIPT, *arguments], capture_output=True, text=True
    )


def test_shapes_are_inferred_and_traffic_counts_only_gathered_rows(lookup):
    prepared = prepare_file(lookup, ids=(2, 3))
    assert [x.shape for x in prepared.inputs()] == [(2, 3), (2, 3, 1)]
    assert prepared.flops == 2 * 6 * 8 * 5
    assert prepared.traffic == 6 * 8 + 4 * (6 + 6 * 8 + 8 * 5 + 6 * 5)


def test_flops_cover_grouped_convolution_and_transposed_gemm(tmp_path):
    text = """net (float[1, 4, 5, 5] x) => (float[54, 7] y) {
      features = Conv<group = 2>(x, filters)
      flat = Flatten(features)
      y = Gemm<transA = 1>(flat, weight)
    }"""
    source = save_model(tmp_path / "net.onnx", text, filters=(6, 2, 3, 3), weight=(1, 7))
    assert prepare_file(source).flops == 2 * (54 * 18 + 54 * 7)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({}, "give --shape ids="),
        ({"idz": (1, 2)}, "no input named idz; the inputs are ids, scale"),
        ({"ids": (4,)}, r"not \[4\]"),
        ({"ids": (1, 2), "scale": (1, 3, 1)}, r"has shape \[1, 2, 1\], not \[1, 3, 1\]"),
    ],
)
def test_incompatible_shapes_are_rejected(lookup, shapes, message):
    with pytest.raises(BenchmarkError, match=message):
        prepare_file(lookup, **shapes)


def test_prepared_case_is_cached_until_file_changes(lookup):
    case = FileCase("file", "given", lookup, {"ids": (1, 2)})
    prepared = prepare(case, store.compute_case_directory(case))
    assert store.find(store.compute_case_directory(case)) == prepared
    save_model(lookup, LOOKUP, table=(50, 8), weight=(8, 5))
    assert store.find(store.compute_case_directory(case)) is None


def test_worker_rejects_wrong_result_and_restarts_after_crash(lookup):
    prepared = prepare_file(lookup, ids=(1, 2))
    prepared.save(prepared.inputs(), [x + 1 for x in prepared.reference()])
    with Worker(Catalog(files=(FileCase("file", "given", lookup),))) as worker:
        worker.ask(Host.build, "onnxruntime", "file", prepared)
        with pytest.raises(WorkerError, match="Not equal to tolerance"):
            worker.ask(Host.verify, prepared)
        worker.process.kill()
        with pytest.raises(WorkerError, match="the process died"):
            worker.ask(Host.time_calls)
        worker.ask(Host.build, "onnxruntime", "file", prepared)


def test_benchmark_run_reports_every_metric(lookup, tmp_path):
    metrics_path = tmp_path / "figures.json"
    options = ["--engines=onnxruntime,inductor", "--rounds=1", "--threads=1", "--memory"]
    result = run_benchmark(
        lookup, "--shape=ids=2x3", *options, "--markdown", "--json", metrics_path
    )
    assert result.returncode == 0, result.stderr
    assert "| case | onnxruntime | limit | fastest peer share |" in result.stdout
    [(engine, entry)] = json.loads(metrics_path.read_text())["lookup.onnx"]["entries"].items()
    assert (engine, entry["failed"]) == ("onnxruntime", None)
    assert entry["peak_memory"] >= entry["running_memory"] > 10**7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonesuch"], "no suite or case named nonesuch"),
        (["missing.onnx"], "missing.onnx: no such file"),
        (["--engines=nonesuch"], "no 'nonesuch' among"),
        (["--shape=x=1by2"], "expected a form like name=1x128"),
        ([f"--threads={os.cpu_count() + 1}"], "cores available"),
    ],
)
def test_invalid_arguments_print_no_traceback(arguments, message):
    result = run_benchmark(*arguments)
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr
