"""ONNX's own tests of every supported operator, through the interpreter, and a sample natively."""

import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from onnx.backend.test.runner import Runner
from onnx_models import as_arrays, collect_node_cases, interpret_onnx_model
from onnx_optimizer import add_default_attributes

from treadle.errors import UnsupportedError
from treadle.frontends.onnx import read_declared_inputs
from treadle.frontends.onnx.ops import EXPANDED, IMPORTERS, sequences

CONFORMANCE = Path(__file__).parents[3] / "scripts" / "onnx_conformance.py"
SUPPORTED = {*IMPORTERS, *EXPANDED}
DOCUMENTED_REJECTIONS = re.compile(
    "the element type|only tensors|training mode is random|`reduction` is 'mean'|is a sequence"
    "|ONNX and ONNX Runtime disagree|\\(Optional\\)"
)
UNTESTED = {"GlobalLpPool", *sequences.IMPORTERS}
"""ONNX has no case for these, or only cases with a sequence as an input or output."""
INEXACT_EXPECTATIONS = {"test_dft_inverse", "test_dft_inverse_opset19"}


@cache
def group_cases_by_operator():
    """Multi-node cases, such as expanded function bodies, have the key "graphs"."""
    groups = defaultdict(list)
    for case in collect_node_cases():
        nodes = case.model.graph.node
        if all(x.op_type in SUPPORTED for x in nodes) and case.name not in INEXACT_EXPECTATIONS:
            groups[nodes[0].op_type if len(nodes) == 1 else "graphs"].append(case)
    return groups


def run_case(case):
    """Return False if `case` is rejected for a documented reason. Any other failure raises."""
    ((inputs, outputs),) = case.data_sets
    try:
        read_declared_inputs(case.model)
        results = interpret_onnx_model(case.model, *as_arrays(inputs))
        Runner.assert_similar_outputs(as_arrays(outputs), results, case.rtol, case.atol)
    except Exception as error:
        if isinstance(error, UnsupportedError) and DOCUMENTED_REJECTIONS.search(str(error)):
            return False
        error.add_note(case.name)
        raise
    return True


@pytest.mark.parametrize("operator", [*sorted(SUPPORTED - UNTESTED), "graphs"])
def test_operator_passes_onnx_node_cases(operator):
    assert sum(map(run_case, group_cases_by_operator()[operator])) > 0


@pytest.mark.parametrize("operator", sorted(SUPPORTED - UNTESTED))
def test_operator_accepts_explicit_defaults(operator):
    """ONNX Runtime's optimizer saves each default of a schema as an attribute."""
    cases = sorted(
        group_cases_by_operator()[operator], key=lambda x: len(x.model.graph.node[0].attribute)
    )
    case = next(filter(run_case, cases))
    assert run_case(replace(case, model=add_default_attributes(case.model)))


def test_conformance_sample_passes_when_compiled():
    command = [sys.executable, CONFORMANCE, "--sample", "16"]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    counts = re.search(r"16 operator tests: (\d+) passed, \d+ refused, 0 wrong, 0 crashed", report)
    assert counts and int(counts[1]) >= 12, report
    assert "1 light networks: 1 passed" in report
