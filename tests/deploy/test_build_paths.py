"""Compiled outputs contain no path of the build machine."""

import os
import pickle
import subprocess

import numpy as np
import pytest

import treadle
from treadle.runtime import loader
from treadle.runtime.toolchain import TOOL_NAMES, find_toolchain
from treadle.tools.cli import main
from treadle.tools.compile import FORMS

LOOKUP = """func.func @main(%table: tensor<8xf32>, %ids: tensor<2xi64>) -> tensor<2xf32> {
  %y = graph.gather %table, %ids axis = 0
  func.return %y : tensor<2xf32>
}"""
DIRECTORY_NAME = "home-of-the-builder"


def test_outputs_omit_build_directory(tmp_path, monkeypatch):
    (directory := tmp_path / DIRECTORY_NAME).mkdir()
    tools = find_toolchain()
    for name, tool in zip(TOOL_NAMES[:2], tools.tools, strict=False):
        (directory / name).symlink_to(tool)
    # As the configuration file of conda-forge's clang does.
    (clang := directory / "clang").write_text(
        f'#!/bin/sh\nexec {tools.clang} -Qunused-arguments -Wl,-rpath,{directory}/lib "$@"\n'
    )
    clang.chmod(0o700)
    for name in "TREADLE_LLVM", "TREADLE_CACHE_DIR", "TMPDIR":
        monkeypatch.setenv(name, str(directory))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setattr(loader, "_local_runtime", [])
    (model := directory / "lookup.mlir").write_text(LOOKUP)
    (outputs := directory / "outputs").mkdir()

    assert main(["compile", str(model), "--emit", ",".join(FORMS), "-o", str(outputs / "m")]) == 0
    (outputs / "m.pickle").write_bytes(pickle.dumps(treadle.compile(model)))
    for path in outputs.iterdir():
        assert os.fsencode(DIRECTORY_NAME) not in path.read_bytes(), path.name
    assert len(list(outputs.iterdir())) == len(FORMS) + 2
    dynamic_section = subprocess.check_output(["readelf", "-d", outputs / "m.so"], text=True)
    assert "NEEDED" in dynamic_section and "PATH" not in dynamic_section
    with pytest.raises(treadle.BoundsError, match=r"^lookup\.mlir:2:8: index 8"):
        treadle.load(outputs / "m.treadle")(np.ones(8, np.float32), np.array([0, 8]))
