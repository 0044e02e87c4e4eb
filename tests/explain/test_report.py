"""The contents of the report that `explain` returns."""

import base64
import zlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle.dialects.functions import FUNCTIONS
from treadle.runtime.clocks import time_kernels

EXAMPLES = Path(__file__).parents[2] / "examples"


def layers(x, w):
    hidden = np.maximum(x @ w, 0)
    running = np.cumsum(hidden, axis=0)
    return np.sort(running, axis=1) + 1


@pytest.fixture(scope="module")
def report():
    x, w = np.ones((96, 128), np.float32), np.ones((128, 64), np.float32)
    return treadle.jit(layers, threads=1).explain(x, w=w)


def test_kernels_report_source_lines_cost_and_schedule(report):
    lines = {
        step.name.partition("_")[0]: {report.nodes[node_index].text for node_index in step.places}
        for step in report.steps
    }
    assert lines["dot"] == {"hidden = np.maximum(x @ w, 0)"}
    assert lines["scan"] == {"running = np.cumsum(hidden, axis=0)"}
    (matmul,) = (kernel for kernel in report.kernels if kernel.name.startswith("dot"))
    assert matmul.flops == 96 * 64 * (2 * 128 + FUNCTIONS["max"].cost)
    assert matmul.bytes == 4 * (96 * 128 + 128 * 64 + 96 * 64)
    assert "lanes along" in str(matmul.loops)
    assert matmul.compute_share > 0 and matmul.memory_share > 0
    assert all(kernel.launches == 1 and kernel.seconds > 0 for kernel in report.kernels)


def test_simultaneously_live_buffers_do_not_overlap(report):
    assert [buffer.bytes for buffer in report.buffers[:2]] == [96 * 64 * 4] * 2
    live_pairs = [(a, b) for a, b in combinations(report.buffers, 2) if b.writers[0] <= a.last_step]
    assert live_pairs
    assert all(
        a.offset + a.bytes <= b.offset or b.offset + b.bytes <= a.offset for a, b in live_pairs
    )


def test_report_contains_every_ir_level(report):
    texts = {x.name: zlib.decompress(base64.b64decode(x.packed)) for x in report.passes if x.packed}
    assert b"graph.matmul" in texts["source"]
    assert b"loop.launch" in texts["fuse-stages"]
    assert b"treadle_run" in texts["convert-loop-to-affine"]


def test_cached_program_is_explained_at_argument_shapes(tmp_path):
    program, x = treadle.compile(EXAMPLES / "mlp.mlir"), np.ones((200, 4), np.float32)
    report = program.explain(x=x)
    assert report.sizes == {"batch": 200}
    assert sum(kernel.bytes for kernel in report.kernels) >= 200 * (4 * 4 + 3 * 4 + 8)
    with pytest.raises(treadle.ShapeError):
        program.explain(x.T)
    program.save(tmp_path / "mlp.treadle")
    with pytest.raises(treadle.UnsupportedError, match="source"):
        treadle.load(tmp_path / "mlp.treadle").explain(x)


def test_launches_in_a_loop_are_counted_and_arguments_are_not_written():
    def smooth(x):
        x[:] = treadle.fori_loop(0, 7, lambda _, y: np.cumsum(y) / 64, x)

    x = np.ones(64)
    report = treadle.jit(smooth).explain(x)
    assert (x == 1).all()
    inside = {step.name for step in report.steps if step.kind == "kernel" and step.depth == 1}
    assert {kernel.launches for kernel in report.kernels if kernel.name in inside} == {7}


def test_explain_rejects_function_without_array_results():
    with pytest.raises(treadle.ArgumentError, match="computes no array"):
        treadle.jit(lambda x: x.shape).explain(np.ones(3))


def test_kernels_are_sorted_by_descending_time(tmp_path):
    (tmp_path / "two.mlir").write_text("""
    func.func @main(%a: tensor<?xf32, #treadle.dims<n>>, %b: tensor<?xf32, #treadle.dims<m>>)
        -> (tensor<?xf32, #treadle.dims<n>>, tensor<?xf32, #treadle.dims<m>>) {
      %x = graph.exp %a
      %y = graph.sqrt %b
      return %x, %y : tensor<?xf32, #treadle.dims<n>>, tensor<?xf32, #treadle.dims<m>>
    }""")
    long, short = np.ones(1 << 20, np.float32), np.ones(1, np.float32)
    executable = treadle.compile(tmp_path / "two.mlir").executable_for([long, short])
    assert list(time_kernels(executable, [long, short], 0)) == ["exp_0", "sqrt_0"]
    assert list(time_kernels(executable, [short, long], 0)) == ["sqrt_0", "exp_0"]
    assert list(time_kernels(executable, [short[:0], long], 0)) == ["sqrt_0"]
