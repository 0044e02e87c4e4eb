"""Corrupt and malicious ONNX files."""

import subprocess
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from onnx import helper
from onnx_models import (
    assert_same,
    interpret_onnx_model,
    make_model,
    make_single_node_model,
    normal,
)
from onnx_mutants import classify_model, write_mutant
from onnx_text import parse_onnx_graph

import treadle
from treadle.tools.cli import main

X = normal(1, 1, 4)


def test_mutants_import_or_are_rejected(tmp_path):
    outcome_counts = Counter(classify_model(write_mutant(seed, tmp_path)) for seed in range(600))
    assert min(outcome_counts["imported"], outcome_counts["refused"]) > 100


def test_import_rejects_non_utf8_name():
    content = make_single_node_model("Relu", X).SerializeToString().replace(b"Relu", b"R\xfflu")
    with pytest.raises(treadle.InputFileError, match=r"the model: is damaged: the op_type"):
        treadle.InferenceSession(content)


def make_function_chain(depth, call_count):
    def make_call_nodes(level):
        names = ["x", *(f"t{n}" for n in range(1, call_count)), "y"]
        op_type, domain = (f"F{level}", "local") if level else ("Neg", "")
        return [helper.make_node(op_type, [a], [b], domain=domain) for a, b in pairwise(names)]

    functions = [
        helper.make_function("local", f"F{n + 1}", ["x"], ["y"], make_call_nodes(n), [])
        for n in range(depth)
    ]
    return make_model(make_call_nodes(depth), {"x": X}, functions=functions)


def make_nested_model(op_type, depth):
    body = "y = Neg(x)"
    for _ in range(depth):
        body = {
            "If": f"y = If(c) <then_branch = a () => (y) {{ {body} }},"
            "else_branch = b () => (z) { z = Abs(x) }>",
            "Loop": f"y = Loop(, c, x) <body = a (i, c, x) => (c, y) {{ {body} }}>",
        }[op_type]
    return parse_onnx_graph(f"g (bool c, float[1, 1, 4] x) => (y) {{ {body} }}")


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (make_function_chain(40, 2), "ONNX nodes"),
        (make_function_chain(2000, 1), "bodies inside one another"),
        (make_nested_model("Loop", 20), "ONNX nodes"),
        (make_single_node_model("ConvTranspose", X, X, strides=[2**31]), "phases"),
        (make_single_node_model("Resize", X, None, None, [1, 1, 2**40]), "filled in"),
    ],
)
def test_import_enforces_resource_limits(model, limit):
    with pytest.raises(treadle.UnsupportedError, match=f"beyond the limit of .*{limit}"):
        treadle.compile(model)


def test_nested_branches_avoid_exponential_import_time():
    assert_same(interpret_onnx_model(make_nested_model("If", 25), np.array(True), X), [-X])


def test_special_characters_in_names_are_escaped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = '*/ "); ??/\n#error oops\n$(touch oops) `touch oops` %s {0} \\00 \0 é /* \\'
    nodes = [helper.make_node("Add", [f"x{text}", f"w{text}"], [f"y{text}"], text)]
    inputs, weights = {f"x{text}": (X, [text, 1, 4])}, {f"w{text}": normal(100, 4)}
    model = make_model(nodes, inputs, weights, [f"y{text}"])
    model.graph.name = text
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert_same([treadle.compile("m.onnx")(X)], [X + normal(100, 4)])
    assert main(["compile", "m.onnx", "-o", "m.mlir", "--emit", "graph"]) == 0
    assert treadle.compile("m.mlir").inputs[0].name == f"x{text}"
    assert main(["compile", "m.onnx", "-o", "libm.so"]) == 0
    (header,) = tmp_path.glob("*m.h")
    command = ["cc", "-fsyntax-only", "-Wall", "-Werror", "-trigraphs", "-xc", header]
    subprocess.run(command, check=True)
    assert not (tmp_path / "oops").exists()
