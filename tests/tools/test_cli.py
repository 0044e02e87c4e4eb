"""End-to-end tests of the `treadle` command."""

import ctypes
import errno
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import make_model, normal

import treadle
from treadle.runtime.toolchain import find_toolchain
from treadle.tools import cli
from treadle.tools.exits import run_with_error_reporting

EXAMPLES = Path(__file__).parents[2] / "examples"
MATMUL = """
func.func @main(%x: tensor<128x256xf32>, %w: tensor<256x384xf32>) -> tensor<128x384xf32> {
  %y = graph.matmul %x, %w
  return %y : tensor<128x384xf32>
}
"""
TABLE = normal(40, 3)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Shared, so that each model compiles once."""
    directory = tmp_path_factory.mktemp("cli")
    shutil.copy(EXAMPLES / "mlp.mlir", directory)
    (directory / "matmul.mlir").write_text(MATMUL)
    (directory / "malformed.mlir").write_text(MATMUL.replace("%x, %w", "%x, , %w"))
    (directory / "mismatch.mlir").write_text(MATMUL.replace("%x, %w", "%w, %w"))
    (directory / "cut.mlir").write_text(MATMUL[:-3])
    node = onnx.helper.make_node("Gather", ["table", "ids"], ["file"], name="lookup")
    model = make_model([node], {"ids": (np.arange(2), ["n"])}, {"table": TABLE}, ["file"])
    onnx.save(model, directory / "lookup.onnx")
    (directory / "cut.onnx").write_bytes(model.SerializeToString()[:200])
    np.save(directory / "x.npy", normal(5, 4))
    np.save(directory / "x64.npy", normal(5, 4).astype(float))
    np.save(directory / "wide.npy", normal(5, 6))
    np.save(directory / "ids.npy", [3, 40])
    np.save(directory / "objects.npy", np.array([None]))
    (directory / "cut.npy").write_bytes((directory / "x.npy").read_bytes()[:-8])
    return directory


@pytest.fixture
def command(directory, monkeypatch, capsys):
    monkeypatch.chdir(directory)

    def run(line, code=0):
        """Run `line`; return its stdout, or its stderr if the expected exit `code` is nonzero."""
        try:
            actual_code = cli.main(line.split())
        except SystemExit as stop:
            actual_code = stop.code
        output, errors = capsys.readouterr()
        assert actual_code == code, errors
        return errors if code else output

    return run


def test_version_flag_prints_version():
    output = subprocess.check_output([sys.executable, "-m", "treadle", "--version"], text=True)
    assert output == f"treadle {version('treadle')}\n"


@pytest.mark.parametrize("saved", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_run_reads_and_writes_arrays(command, tmp_path, saved):
    np.save(tmp_path / "a=b.npy", saved(x := normal(5, 4)))
    output = command(f"run mlp.mlir --input x={tmp_path}/a=b.npy -o {tmp_path}/out.npz")
    probabilities, classes = treadle.compile("mlp.mlir")(x)
    with np.load(tmp_path / "out.npz") as written:
        np.testing.assert_array_equal(written["probabilities"], probabilities)
        np.testing.assert_array_equal(written["classes"], classes)
    assert f"probabilities: float32[5, 3]  min {probabilities.min():.6g}, mean 0.333333" in output
    assert f"classes: int64[5]  {classes.tolist()}" in output


def test_run_reads_bfloat16_and_counts_nonfinite_values(command, tmp_path):
    text = "func.func @f(%x: tensor<9xbf16>) -> tensor<9xbf16> { return %x : tensor<9xbf16> }"
    (tmp_path / "same.mlir").write_text(text)
    np.save(tmp_path / "x.npy", np.array([*range(6), np.nan, np.inf, -np.inf], ml_dtypes.bfloat16))
    output = command(f"run {tmp_path}/same.mlir --input x={tmp_path}/x.npy")
    assert "bfloat16[9]  min 0, mean 2.5, max 5, 1 NaN, 2 infinite" in output


def test_run_generates_indices_within_range(command, tmp_path):
    first = command(f"run lookup.onnx --shape ids=50 -o {tmp_path}/out.npz")
    assert "input   ids: int64[50]  seeded" in first
    assert np.isin(np.load(tmp_path / "out.npz")["file"], TABLE).all()
    assert command("run lookup.onnx --shape ids=50") == first
    assert command("run lookup.onnx --shape ids=50 --seed 1") != first


def test_run_verifies_each_pass_on_the_given_input(command, tmp_path):
    np.save(tmp_path / "ids.npy", [3, -1])
    assert "float32[2, 3]" in command(
        f"run lookup.onnx --input ids={tmp_path}/ids.npy --verify-each"
    )


def test_bench_prints_timings(command):
    output = command("bench mlp.mlir --input x=x.npy --seconds 0 --threads 1")
    assert re.search(r"threads  1\n.*\ncalls    3\nbest .*\nmedian +[\d.]+ [um]?s\n", output)


def test_bench_shows_kernels_and_onnx_runtime(command, monkeypatch):
    line = "bench lookup.onnx --seconds 0 --threads 1"
    output = command(line)
    assert re.search(
        r"against  ONNX Runtime [\d.]+: median [\d.]+ [um]?s, [\d.]+ times ours", output
    )
    shares = re.findall(r"s +([\d.]+)% +1  \w+_\d+\n", output)
    assert sum(map(float, shares)) == pytest.approx(100, abs=0.5)
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_: int("no\nsuch op"))
    assert "against  ONNX Runtime cannot run this model: invalid literal" in command(line)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "ONNX Runtime" not in command(line)


def test_explain_validates_output_path(command):
    assert "would overwrite this input" in command("explain mlp.mlir -o mlp.mlir", code=1)
    assert "there is no folder" in command("explain mlp.mlir -o absent/r.html", code=1)


def test_compile_writes_every_format(command, tmp_path):
    formats = "graph,loop,nests,affine,llvm-dialect,llvm,asm,so"
    command(f"compile lookup.onnx --shape ids=2 --emit {formats} -o {tmp_path}/m")
    for suffix, expected_text in {
        "graph.mlir": "graph.gather",
        "loop.mlir": "loop.stage",
        "nests.mlir": "loop.store",
        "affine.mlir": "memref",
        "llvm.mlir": "llvm.func @treadle_run",
        "ll": "define i32 @treadle_run",
        "s": "treadle_run:",
    }.items():
        assert expected_text in (tmp_path / f"m.{suffix}").read_text()
    tools = find_toolchain()
    assert "treadle_run" in tools.run(tools.mlir_opt, tmp_path / "m.affine.mlir")
    assert ctypes.CDLL(tmp_path / "m.so").m_run
    assert TABLE.tobytes() in (tmp_path / "m.so").read_bytes()
    assert "const int64_t *in_ids" in (tmp_path / "m.h").read_text()
    for level in "graph", "loop":
        lookup = treadle.compile(tmp_path / f"m.{level}.mlir")
        np.testing.assert_array_equal(lookup(np.array([7, -1])), TABLE[[7, -1]])


def test_output_suffix_selects_format(command, tmp_path):
    command(f"compile mlp.mlir -o {tmp_path}/m.mlir")
    assert (tmp_path / "m.mlir").read_text() == command("compile mlp.mlir --emit graph")


def find_innermost_loops(assembly):
    """Yield the instructions of each block that jumps back to its own start."""
    blocks = re.split(r"^(\.LBB\w+):", assembly, flags=re.MULTILINE)
    for label, text in zip(blocks[1::2], blocks[2::2], strict=True):
        if jump := re.search(rf"{re.escape(label)}\b", text):
            yield re.sub(r"(# |// ).*", "", text[: jump.end()])


@pytest.mark.parametrize(
    ("target", "multiply_add", "stack"),
    [
        ("x86-64-v3", r"vfmadd\d+ps.*%ymm", r"\(%rsp"),
        ("x86-64-v4", r"vfmadd\d+ps.*%zmm", r"\(%rsp"),
        ("aarch64", r"fmla\s+v\d+\.4s", r"\[sp"),
    ],
)
def test_matmul_uses_vector_fma_without_spills(command, target, multiply_add, stack):
    assembly = command(f"compile matmul.mlir --emit asm --target {target}")
    inner = max(
        find_innermost_loops(assembly), key=lambda loop: len(re.findall(multiply_add, loop))
    )
    assert len(re.findall(multiply_add, inner)) >= 8
    assert not re.search(stack, inner)
    assert not re.search(r"^\s*(st[rp1]\s|vmov\w+\s+%[xyz]mm\d+, .*\()", inner, re.MULTILINE)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("run malformed.mlir", 1, r"malformed.mlir:3:25: error: .*operand"),
        ("run mismatch.mlir", 1, r"mismatch.mlir:3:8: error: graph.matmul: .* 384 is not 256"),
        ("run cut.mlir", 1, r"cut.mlir:4:\d+: error: the file ends too soon"),
        ("run cut.onnx", 1, r"cut.onnx: error: is truncated"),
        ("run missing.mlir", 1, r"missing.mlir: error: cannot read the file: No such file"),
        ("bench missing.onnx", 1, r"missing.onnx: error: cannot read the file: No such file"),
        ("run x.npy", 1, r"x.npy: error: expected the path of a .mlir or .onnx file"),
        ("run mlp.mlir --input x=no.npy", 1, r"no.npy: error: cannot read the file: No such file"),
        ("run mlp.mlir --input x=cut.npy", 1, r"cut.npy: error: is truncated"),
        ("run mlp.mlir --input x=mlp.mlir", 1, r"mlp.mlir: error: .* not a .npy array"),
        ("run mlp.mlir --input x=objects.npy", 1, r"objects.npy: error: .*Object arrays"),
        ("run mlp.mlir --input x=x64.npy", 1, r"input 'x': error: expected float32, got float64"),
        ("run mlp.mlir --input x=wide.npy", 1, r"input 'x': .* \[batch, 4\], got \[5, 6\]"),
        ("run mlp.mlir --input y=x.npy", 1, r"there is no input 'y'; the program takes \(x\)"),
        ("run lookup.onnx --input ids=ids.npy", 1, r"'lookup'.* index 40 is out of bounds"),
        ("run mlp.mlir -o no/out.npz", 1, r"no/out.npz: error: .* there is no folder no"),
        ("run mlp.mlir -o .", 1, r"cannot write the file: it is a folder"),
        ("compile mlp.mlir -o ./mlp.mlir", 1, r"mlp.mlir: error: .* would overwrite this input"),
        ("run mlp.mlir --input x=x.npy --input x=x.npy", 2, r"input 'x' is given twice"),
        ("run mlp.mlir --input x.npy", 2, r"expected NAME=FILE.npy, got 'x.npy'"),
        ("run mlp.mlir --shape x=1,4", 2, r"expected NAME=SIZES, such as ids=1x128"),
        ("run mlp.mlir -o out.npy", 2, r"out.npy: error: the outputs are saved as a .npz"),
        ("run mlp.mlir -O7", 2, r"opt_level: error: expected a whole number from 0 to 2, got 7"),
        ("compile mlp.mlir --emit exe", 2, r"'exe' is not one of graph, loop"),
        ("compile mlp.mlir", 2, r"give -o for a library"),
        ("", 2, r"required: COMMAND"),
    ],
)
def test_user_errors_print_short_message(command, line, code, message):
    errors = command(line, code)
    assert re.search(message, errors), errors
    assert len(errors[errors.index("error:") :].splitlines()) <= 3


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (OSError(errno.ENOSPC, "No space"), 1, "{}: error: cannot write the file: No space\n"),
    ],
)
def test_failed_write_preserves_existing_file(command, tmp_path, monkeypatch, fault, code, message):
    def fail(*args, **kwargs):
        raise fault

    (old := tmp_path / "out.npz").write_text("precious")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    assert command(f"run mlp.mlir -o {old}", code) == message.format(old)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_write_preserves_symlinks_and_permissions(command, tmp_path):
    (real := tmp_path / "real.npz").touch(0o640)
    (link := tmp_path / "link.npz").symlink_to(real)
    command(f"run mlp.mlir -o {link}")
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert "classes" in np.load(real)


def test_named_pipe_is_written_and_not_replaced(command, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        command(f"compile matmul.mlir --emit graph -o {pipe}")
        assert "graph.matmul" in reader.read()


def test_broken_pipe_exits_silently(directory):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "treadle", "compile", directory / "mlp.mlir", "--emit", "graph"]
    with os.fdopen(writer) as closed:
        result = subprocess.run(line, stdout=closed, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


def test_internal_error_is_reported_as_bug(capsys):
    assert run_with_error_reporting("treadle", lambda: 1 // 0) == 3
    assert re.search(r"ZeroDivisionError.*\n.*a bug in Treadle", capsys.readouterr().err)
