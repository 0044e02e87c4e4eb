import os
import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import normal
from onnx_text import parse_onnx_graph, spy_on_compiles

import treadle
from treadle.comparison import assert_matches, references
from treadle.dialects.interpreter import interpret
from treadle.frontends.mlir import parse_file
from treadle.passes.seeding import generate_random_inputs

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
GENERATE_TEXT = EXAMPLES / "generate_text.py"
"""Its model is too large for a test, so its decoding loop is run on a tiny one."""


def parametrize_examples(pattern):
    return pytest.mark.parametrize("path", sorted(EXAMPLES.glob(pattern)), ids=lambda p: p.name)


@pytest.mark.parametrize(
    "path", sorted({*EXAMPLES.glob("*.py")} - {GENERATE_TEXT}), ids=lambda path: path.name
)
def test_example_script_prints_timings(path, tmp_path):
    output = subprocess.check_output([sys.executable, path], cwd=tmp_path, text=True)
    assert re.search(r"^NumPy .* ms\nTreadle .* ms", output, re.MULTILINE)


def test_text_generation_compiles_once():
    """One attention head, with an initially empty KV cache and an independent mask length."""
    model = parse_onnx_graph("""
    g (int64[batch, length] input_ids, int64[batch, total] attention_mask,
       float[batch, 1, past, 8] cache) => (float[?, ?, 50] logits, float[?, 1, ?, 8] longer)
    <int64[1] axis = {1}, int64[2] middle = {1, 2}, int64 one = {1}, float never = {-1e30}> {
      earlier = Shape<start = 2, end = 3>(cache)
      first = Squeeze(earlier)
      lengths = Shape<start = 1>(input_ids)
      length = Squeeze(lengths)
      end = Add(first, length)
      positions = Range(first, end, one)
      words = Gather(embeddings, input_ids)
      places = Gather(table, positions)
      sum = Add(words, places)
      new = Unsqueeze(sum, axis)
      longer = Concat<axis = 2>(cache, new)
      keys = Transpose<perm = [0, 1, 3, 2]>(longer)
      scores = MatMul(new, keys)
      flags = Cast<to = 9>(attention_mask)
      seen = Unsqueeze(flags, middle)
      masked = Where(seen, scores, never)
      weights = Softmax(masked)
      mixed = MatMul(weights, longer)
      hidden = Squeeze(mixed, axis)
      logits = MatMul(hidden, head)
    }""")
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "past + 1"
    for name, shape in {"embeddings": (50, 8), "table": (32, 8), "head": (8, 50)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), name))
    generate, content = runpy.run_path(str(GENERATE_TEXT))["generate"], model.SerializeToString()
    with spy_on_compiles() as counter:
        treadle_session, ort_session = (
            treadle.InferenceSession(content),
            onnxruntime.InferenceSession(content),
        )
        for prompt in [3, 14, 15, 9, 26], [7]:
            tokens, _ = generate(treadle_session, prompt, 20)
            assert tokens == generate(ort_session, prompt, 20)[0]
            assert len(set(tokens)) > 5
        with pytest.raises(treadle.BoundsError, match="index 32 is out of bounds"):
            generate(treadle_session, [1] * 30, 5)
        feed = {"input_ids": [[1]], "attention_mask": [[1] * 3], "cache": normal(1, 1, 4, 8)}
        with pytest.raises(treadle.ShapeError, match=r"'attention_mask' of shape \[1, 3\]"):
            treadle_session.run(None, feed)
    assert counter.call_count == 1


@parametrize_examples("*.mlir")
@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_mlir_example_validates_after_every_pass(path, opt_level, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A reproducer would be written here.
    program = treadle.compile(path, opt_level=opt_level, verify_each=True)
    inputs, oracle = (
        generate_random_inputs(program.inputs, seed=1),
        partial(interpret, parse_file(path)),
    )
    assert_matches(program(*inputs), references(oracle, inputs, partial(oracle, widen=True)))


def test_symbolic_sizes_compile_once(monkeypatch):
    def compute_matmul_softmax(inputs):
        scores = inputs[0] @ inputs[1]
        weights = np.exp(scores - scores.max(1, keepdims=True))
        return [weights / weights.sum(1, keepdims=True)]

    program = treadle.compile(EXAMPLES / "matmul_softmax.mlir")
    monkeypatch.delattr(os, "posix_spawn")  # No tool can run from here on.
    for rows in 1, 17, 128:
        for columns in 1, 17, 128:
            inputs = normal(rows, 64) / 8, normal(64, columns)
            assert_matches(program(*inputs), references(compute_matmul_softmax, inputs))


def test_readme_python_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(code, names := {})
    np.testing.assert_allclose(names["probabilities"].sum(axis=1), 1, rtol=1e-5)
