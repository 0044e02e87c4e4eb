"""`verify_each` detects a miscompiling pass at every level, and accepts correct passes."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from sabotage import find_first_op, make_pass, swap_op
from xdsl.dialects import arith

from treadle.dialects import graph, loop
from treadle.dialects.program import get_entry_function
from treadle.errors import BoundsError, CompilerBugError
from treadle.frontends.mlir import create_context, parse_text
from treadle.options import Options
from treadle.passes.discovery import discover_passes
from treadle.passes.input_ports import compute_input_limits
from treadle.passes.manager import PassManager
from treadle.pipeline import LEVELS, compile_module, pipeline, run_passes
from treadle.tools import opt

SUM = """
!t = tensor<?xf32, #treadle.dims<N>>
func.func @main(%x: !t, %y: !t) -> !t attributes {treadle.outputs = ["total"]} {
  %0 = graph.add %x, %y
  func.return %0 : !t
}
"""
LOOKUP = """
func.func @main(%table: tensor<5x2xf32>, %ids: tensor<9xi64>, %bytes: tensor<9xi8>)
    -> tensor<3x3x2xf32> attributes {treadle.ranges = {bytes = [3, 4]}} {
  %0 = graph.reshape %ids shape = [3, 3]
  %1 = graph.gather %table, %0 axis = 0
  func.return %1 : tensor<3x3x2xf32>
}
"""


def make_subtract_pass(name, other):
    def action(module):
        find_first_op(module, name)
        while any(op.name == name for op in module.walk()):
            swap_op(module, name, other)

    return make_pass("subtract", action)


def negate_addf_operands(module):
    for op in [op for op in module.walk() if op.name == "arith.addf"]:
        negated = arith.NegfOp(op.operands[1])
        op.parent.insert_op_before(negated, op)
        op.operands[1] = negated.result


MISCOMPILING_PASSES = {
    "graph": make_subtract_pass("graph.add", graph.FUNCTION_OPS["sub"]),
    "loop": make_subtract_pass("loop.add", loop.FUNCTION_OPS["sub"]),
    "nests": make_subtract_pass("loop.add", loop.FUNCTION_OPS["sub"]),
    "affine": make_pass("subtract", negate_addf_operands),
}


def validate(text, steps, directory, inputs=None):
    options = Options(verify_each=True, dump_dir=directory)
    run_passes(PassManager(create_context(), parse_text(text)), steps, options, inputs)


@pytest.mark.parametrize("level", LEVELS)
def test_error_names_miscompiling_pass(level, tmp_path):
    steps = [
        *pipeline(Options(opt_level=0), last=level),
        MISCOMPILING_PASSES[level],
        make_pass("later", id),
    ]
    inputs = {"x": np.float32([1, 2, 3]), "y": np.float32([0, 5, 0])}
    with pytest.raises(CompilerBugError) as caught:
        validate(SUM, steps, tmp_path, inputs)
    assert str(caught.value).startswith(
        "subtract changed what the program computes: "
        "in output 'total', element [1] is -3.0, expected 7.0"
    )


@pytest.mark.parametrize("level", LEVELS[:3])
def test_reproducer_reports_same_mismatch(level, tmp_path, monkeypatch, capsys):
    with pytest.raises(CompilerBugError) as caught:
        validate(
            SUM, [*pipeline(Options(opt_level=0), last=level), MISCOMPILING_PASSES[level]], tmp_path
        )
    command = shlex.split(next(tmp_path.glob("*/command.sh")).read_text())
    assert Path(command[1]).is_relative_to(tmp_path)
    monkeypatch.setattr(
        opt,
        "discover_passes",
        lambda: discover_passes() | {"subtract": lambda: type(MISCOMPILING_PASSES[level])},
    )
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert opt.main(command[1:]) == 3
    assert str(caught.value).partition(" within")[0] in capsys.readouterr().err


def test_random_inputs_do_not_mask_mismatch_with_nans(tmp_path):
    text = """func.func @main(%x: tensor<50xf32>) -> tensor<f32> {
      %0 = graph.log %x
      %1 = graph.reduce %0 add axes = [0]
      func.return %1 : tensor<f32> }"""
    miscompiling_pass = make_pass(
        "root", lambda m: swap_op(m, "graph.log", graph.FUNCTION_OPS["sqrt"])
    )
    with pytest.raises(CompilerBugError, match="root changed"):
        validate(text, [miscompiling_pass], tmp_path)


def test_input_limits_derive_from_gathers_and_declarations():
    assert compute_input_limits(get_entry_function(parse_text(LOOKUP))) == {
        "ids": (0, 4),
        "bytes": (3, 4),
    }


def test_pipeline_validates_and_records_input_limits():
    artifact = compile_module(parse_text(LOOKUP), Options(verify_each=True))
    assert [port.limits for port in artifact.signature.inputs] == [None, (0, 4), (3, 4)]


def test_out_of_bounds_inputs_raise_bounds_error(tmp_path):
    with pytest.raises(BoundsError, match="index 7 is out of bounds"):
        validate(LOOKUP, [], tmp_path, {"ids": np.full(9, 7)})
