"""An invalid call is rejected by a node's shape rule, without reading the model again."""

import pickle
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
from onnx_models import normal
from onnx_text import check_calls_and_count_compiles, parse_onnx_graph, spy_on_compiles

import treadle
from treadle.frontends.onnx import importer
from treadle.sources import OnnxBytes

POSITIONS = """
g (float[batch, length] x) => (float[?, ?] y)
<float[1, 4] table = {{1, 2, 3, 4}}, int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
  length = Shape<start = 1>(x)
  shape = Shape(x)
  rows = Slice(table, zero, length, one)
  {}
}}"""


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[last] y = Add(x, rows)", r"\[2, 9\] and \[1, 4\] do not broadcast: 9 is not 4"),
        ("[last] y = Expand(rows, shape)", r"\[1, 4\] and \[2, 9\] do not broadcast: 4 is not 9"),
        ("t = Transpose(rows) [last] y = MatMul(x, t)", r"\[2, 9\] and \[4, 1\] cannot be mul"),
    ],
)
def test_overlong_input_is_rejected_without_an_import(monkeypatch, nodes, message):
    model = parse_onnx_graph(POSITIONS.format(nodes))
    treadle.compile(model, opt_level=0)
    cached = treadle.compile(model, opt_level=0)
    monkeypatch.setattr(importer, "import_with_rules", Mock(side_effect=AssertionError))
    for program in cached, pickle.loads(pickle.dumps(cached)):
        with pytest.raises(treadle.ShapeError, match=f"node 'last' .*{message}.*given input 'x'"):
            program(normal(2, 9))
        assert len(program(normal(2, 3))) == 2


def test_rule_does_not_apply_when_an_earlier_node_broadcasts():
    """With `a` of size 1, `total` has `b`'s size; the general specialization assumed `a`'s."""
    model = parse_onnx_graph("""g (float[i] a, float[j] b, float[k, 2] c) => (float[2] y) {
      total = Add(a, b)
      y = MatMul(total, c)
    }""")
    check_calls_and_count_compiles(model, (normal(1), normal(3), normal(3, 2)))


def test_nodes_in_a_branch_have_no_rules():
    model = parse_onnx_graph("""g (bool c, float[m] a, float[n] b) => (float[?] y) { y = If(c) <
      then_branch = t () => (float[?] u) { u = Add(a, b) },
      else_branch = e () => (float[?] v) { v = Neg(a) }> }""")
    source = OnnxBytes.of(model)
    assert importer.import_with_rules(source.model, {}, importer.NO_PINS)[1] == []


def test_call_that_the_importer_rejects_retains_no_model(monkeypatch):
    program = treadle.compile(
        parse_onnx_graph(
            "g (float[n] x) => (float[?, 2] y) <int64[2] s = {-1, 2}> { y = Reshape(x, s) }"
        ),
        opt_level=0,
    )
    references, load = [], OnnxBytes._load

    def load_tracked(source):
        model = load(source)
        references.append(weakref.ref(model))
        return model

    monkeypatch.setattr(OnnxBytes, "_load", load_tracked)
    errors = []
    with spy_on_compiles() as counter:
        for size in 3, 5:
            with pytest.raises(treadle.ShapeError, match="cannot reshape") as caught:
                program(np.ones(size, np.float32))
            errors.append(caught.value)
    assert counter.call_count == 0 and [reference() for reference in references] == [None, None]
