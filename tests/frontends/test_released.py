"""Files written by version 0.1.0 must keep running. Never regenerate them."""

from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle.dialects.interpreter import interpret
from treadle.dialects.printing import format_ir
from treadle.frontends.mlir import parse_file

DIRECTORY = Path(__file__).with_name("released")
ALL_OPS_DIRECTORY = DIRECTORY / "697fb94"
"""Written by that commit. Together the files hold every op and attribute that it could write."""


@pytest.mark.parametrize("form", ["source", "generic", "graph", "loop", "nests"])
def test_released_file_runs_at_each_ir_level(form):
    x, ids = np.linspace(-1, 1, 18, dtype=np.float32).reshape(2, 9), np.array([7, 0, -3])
    powers = np.exp(x @ (np.arange(72).reshape(9, 8) % 7 / 8))
    expected = 3 * np.cumsum(powers / powers.sum(1, keepdims=True), 1)[:, ids]
    program = treadle.compile(DIRECTORY / f"m.{form}.mlir")
    np.testing.assert_allclose(program(x=x, ids=ids), expected, rtol=1e-5)
    with pytest.raises(treadle.BoundsError):
        program(x, ids + 1)


@pytest.mark.parametrize(
    "path", sorted(ALL_OPS_DIRECTORY.glob("*.mlir")), ids=lambda path: path.stem
)
def test_released_ops_and_attributes_keep_their_semantics(path):
    """`NAME.npz` holds the inputs, and the outputs that the release's interpreter gave."""
    treadle.register_external("negate", np.negative)
    treadle.register_external("flip", np.flip)
    with np.load(ALL_OPS_DIRECTORY / f"{path.name.partition('.')[0]}.npz") as arrays:
        inputs, expected = (
            [array for name, array in arrays.items() if name.startswith(prefix)]
            for prefix in ("input", "output")
        )
    if path.name.endswith((".source.mlir", ".graph.mlir")):
        results = tuple(interpret(parse_file(path), inputs))
    else:
        results = treadle.compile(path, opt_level=0)(*inputs)
    outputs = results if isinstance(results, tuple) else [results]
    for actual, reference in zip(outputs, expected, strict=True):
        if reference.dtype.kind == "f":
            np.testing.assert_allclose(actual, reference, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(actual, reference, strict=True)


@pytest.mark.parametrize(
    "path", sorted(ALL_OPS_DIRECTORY.glob("parse_only/*.mlir")), ids=lambda path: path.stem
)
def test_released_treadle_opt_output_parses_without_loss(path):
    module = parse_file(path)
    module.verify()
    reprinted = format_ir(module, generic="generic" in path.name)
    assert reprinted.count("=") == path.read_text().count("=")
