"""Libraries for other processors, run natively where they can be and otherwise under qemu-user."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from c_libraries import CProgram, link
from native_cases import Case, K, M, N, check_natively

import treadle
from treadle.dialects import graph
from treadle.dialects.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, INT64
from treadle.tools.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
MLP = EXAMPLES / "mlp.mlir"
X = np.random.default_rng(0).standard_normal((300, 4), np.float32)
INT8 = np.dtype(np.int8)


def build_int32_matmul(b, x, y):
    return b.matmul(b.cast(x, INT32), b.cast(y, INT32))


CASES = [
    Case("matmul", lambda b, x, y: b.matmul(x, y), [(FLOAT32, (M, K)), (FLOAT32, (K, N))]),
    Case("bytes", build_int32_matmul, [(INT8, (9, 37)), (INT8, (37, 18))]),
    Case("softmax", lambda b, x: b.emit(graph.SoftmaxOp, x, axes=(1,)), [(FLOAT32, (700, 37))]),
    Case("transpose", lambda b, x: b.transpose(x, (1, 0)), [(FLOAT16, (19, 21))]),
    Case("three bytes", lambda b, x: b.cast(x, INT8), [(INT64, (11,))]),
    Case("tanh", lambda b, x: b.apply("tanh", x), [(FLOAT64, (N,))]),
    Case("square", lambda b, x: b.apply("mul", x, x), [(BFLOAT16, (N,))]),
]


def test_aarch64_matches_oracle_and_rejects_older_core(tmp_path, monkeypatch):
    programs = []

    def compile(module):
        programs.append(CProgram(module, tmp_path, "aarch64-dotprod"))
        return programs[0]

    monkeypatch.setattr(treadle, "compile", compile)
    check_natively(CASES)
    random, sizes = np.random.default_rng(0), dict.fromkeys("mnk", 1)
    programs[0].emulate("cortex-a53")
    with pytest.raises(treadle.UnsupportedError, match="this processor lacks asimddp"):
        programs[0](*[array for case in CASES for array in case.draw(random, sizes)])


def test_avx2_matches_python_and_rejects_older_core(tmp_path):
    program = CProgram(MLP, tmp_path, "x86-64-v3")
    expected = treadle.compile(MLP, target="x86-64-v3")(X)
    assert [y.tobytes() for y in program(X)] == [y.tobytes() for y in expected]
    program.emulate("Haswell")
    assert [y.tobytes() for y in program(X)] == [y.tobytes() for y in expected]
    program.emulate("Nehalem")
    with pytest.raises(treadle.UnsupportedError, match="this processor lacks abm"):
        program(X)


def test_avx512_library_rejects_avx2_processor(tmp_path):
    program = CProgram(MLP, tmp_path, "x86-64-v4", opt_level=0)
    program.emulate("Haswell")
    with pytest.raises(treadle.UnsupportedError, match="this processor lacks avx512bw"):
        program(X)


def test_shared_library_builds_against_sysroot(tmp_path, capsys):
    root = tmp_path / "root"
    (root / "usr/lib").mkdir(parents=True)
    command = ["compile", MLP, "-o", tmp_path / "mlp.so", "--target", "aarch64", "--sysroot", root]
    assert main(list(map(str, command))) == 1
    assert "cannot build for aarch64" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [root]

    for part in "usr/aarch64-linux-gnu", "usr/lib/gcc-cross":
        (root / part).symlink_to(f"/{part}")
    assert main(list(map(str, command))) == 0
    sources = [EXAMPLES / "deployment/classify.c", tmp_path / "mlp.so"]
    classify = link(sources, tmp_path / "classify", "aarch64", [f"-I{tmp_path}"])
    output = subprocess.check_output([*classify, *map(str, X[0])], text=True)
    probabilities, classes = treadle.compile(MLP, target="x86-64-v3")(X[:1])
    assert output.startswith(f"class {classes[0]}:")
    np.testing.assert_allclose(np.array(output.split()[2:], float), probabilities[0], rtol=1e-5)
