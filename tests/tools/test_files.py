"""Unusual file names, encodings and layouts, and outputs that must not destroy existing files."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle.tools import cli, opt

ROOT = Path(__file__).parents[2]
NEGATE = """func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = graph.neg %x
  func.return %y : tensor<2x3xf32>
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
BIG_ENDIAN_FORTRAN_X = np.asfortranarray(X, ">f4")


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    (directory := tmp_path / 'mes "modèles" $ici').mkdir()
    monkeypatch.chdir(directory)
    return directory


def encode_with_crlf_and_bom(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


def test_run_accepts_unusual_paths_and_encodings(directory):
    """Runs in a subprocess, so that the runtime is also built in a non-ASCII cache directory."""
    (directory / "passes").mkdir()
    rewrite = (ROOT / "examples/passes/log1p.py").read_text()
    (directory / "passes/Log é.PY").write_bytes(encode_with_crlf_and_bom(rewrite))
    body = "%c = graph.constant dense<1.0> : tensor<f32>\n%s = graph.add %c, %x\n%y = graph.log %s"
    (directory / "Été 1.MLIR").write_bytes(
        encode_with_crlf_and_bom(NEGATE.replace("%y = graph.neg %x", body))
    )
    np.save(content := io.BytesIO(), BIG_ENDIAN_FORTRAN_X)
    argv = ["Été 1.MLIR", "--input", "x=/dev/stdin", "--pass-dir", "passes", "-o", "ré s.NPZ"]
    subprocess.run(
        [sys.executable, "-m", "treadle", "run", *argv],
        input=content.getvalue(),
        env=os.environ
        | {"TREADLE_CACHE_DIR": str(directory / "caché 1"), "TMPDIR": str(directory)},
        check=True,
    )
    np.testing.assert_allclose(np.load("ré s.NPZ")["output0"], np.log1p(X), rtol=1e-6)


def test_cli_reads_model_from_stdin(monkeypatch, capsys):
    def run_with_stdin(text, *argv):
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BytesIO(encode_with_crlf_and_bom(text)))
        )
        return cli.main(argv), "".join(capsys.readouterr())

    np.save("x.npy", X)
    assert "[-0, -1, -2, -3, -4, -5]" in run_with_stdin(NEGATE, "run", "-", "--input", "x=x.npy")[1]
    assert "loop.neg" in run_with_stdin(NEGATE, "compile", "-", "--emit", "graph,loop")[1]
    code, message = run_with_stdin(NEGATE.replace("neg %x", "neg %z"), "run", "-")
    assert code == 1 and message.startswith("<stdin>:2:18: error: %z is not defined")


def test_each_interface_accepts_any_layout_and_byte_order():
    Path("m.mlir").write_text(NEGATE)
    (program := treadle.compile("m.mlir")).save("m.treadle")
    for call in program, treadle.load("m.treadle"), treadle.jit(lambda x: -x):
        np.testing.assert_array_equal(call(BIG_ENDIAN_FORTRAN_X), -X)
    np.savez("inputs.npz", x=BIG_ENDIAN_FORTRAN_X)
    assert opt.main(["m.mlir", "-p", "O1{to=loop}", "--verify-each", "--inputs", "inputs.npz"]) == 0


def test_failed_split_chunk_preserves_existing_output():
    Path("m.mlir").write_text(f"{NEGATE}// -----\nnonsense")
    Path("out.mlir").write_text("old")
    assert opt.main(["m.mlir", "--split-input-file", "-o", "out.mlir"]) == 1
    assert Path("out.mlir").read_text() == "old"


@pytest.mark.parametrize("output", ["m.graph.mlir", "m.graph.mlir.weights"])
@pytest.mark.parametrize("command", [opt.main, lambda argv: cli.main(["compile", *argv])])
def test_output_cannot_overwrite_input_weights(command, output, directory, capsys):
    shutil.copytree(ROOT / "tests/frontends/released", directory, dirs_exist_ok=True)
    assert command(["m.source.mlir", "-o", output]) == 1
    assert "m.graph.mlir.weights: error: the output would overwrite" in capsys.readouterr().err


def test_kernel_may_have_any_name():
    names = [r"a\22b\0A.globl c */ $(d)", "treadle_run", "llvm.trap", "k", "k.launch", r"\00", "é"]
    type = "tensor<2x3xf32>"
    stage = (
        f"loop.stage [i0: 2, i1: 3] {{ %0 = loop.load %x[i0, i1] : f32 loop.yield %0 }} : {type}"
    )
    kernel = NEGATE.replace("graph.neg %x", stage)
    chain = [f'%v{n + 1} = loop.launch @"{x}" with %v{n} : {type}' for n, x in enumerate(names)]
    main = NEGATE.replace("%y =", "\n".join(["%v0 = graph.neg %x", *chain, "%y ="]))
    main = main.replace("%y = graph.neg %x", f"%y = graph.neg %v{len(names)}")
    kernels = [kernel.replace("@main", f'private @"{name}"') for name in names]
    Path("m.mlir").write_text("".join([main, *kernels]), "utf-8")
    np.testing.assert_array_equal(treadle.compile("m.mlir")(X), X)
