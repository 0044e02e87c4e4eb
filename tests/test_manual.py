"""The examples in the manual's general pages run as they are written."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import parse_onnx_graph

import treadle
from treadle.dialects.interpreter import interpret
from treadle.frontends.mlir import parse_text
from treadle.runtime.toolchain import find_toolchain
from treadle.tools import cli, opt

ROOT = Path(__file__).parents[1]
IDS = np.arange(128).reshape(1, 128)
PRODUCT = IDS * (IDS % 2)
MODEL = """
g (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (int64[batch, length] last_hidden_state) {
  last_hidden_state = Mul(input_ids, attention_mask)
}"""


def read_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def create_example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    shutil.copy("examples/mlp.mlir", "model.mlir")
    shutil.copy(ROOT / "tests/lowering/linalg/network.tosa.mlir", "model.tosa.mlir")
    onnx.save(parse_onnx_graph(MODEL), "model.onnx")
    np.save("ids.npy", IDS)
    np.save("mask.npy", IDS % 2)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("usage", "opt", "linalg", "explain"))]
)
def test_documented_commands_succeed(page):
    commands = {
        "treadle": cli.main,
        "treadle-opt": opt.main,
        "mlir-opt": lambda argv: subprocess.call([find_toolchain().mlir_opt, *argv]),
    }
    lines = "".join(read_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    command_lines = [line for line in lines if not line.startswith(("make ", "pip "))]
    assert command_lines
    for line in command_lines:
        name, *argv = shlex.split(line, comments=True)
        assert commands[name](argv) == 0, line


def run_python(page, count=None, **names):
    """Execute the Python blocks of `page`, and yield the namespace after each."""
    names |= {"treadle": treadle, "ids": IDS, "mask": IDS % 2}
    for code in read_code_blocks(page, "python")[:count]:
        exec(code, names)
        yield names


def test_every_link_resolves_to_file_and_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (x, link) for x in pages for link in re.findall(r"\]\(([^:) ]+)\)", x.read_text("utf-8"))
    ]
    assert links
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), (page, link)
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            anchors = [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
            assert anchor in anchors, (page, link)


def test_usage_examples_run():
    for names in run_python("docs/usage.md"):
        np.testing.assert_array_equal(names["hidden"], PRODUCT)
        np.testing.assert_array_equal(names["program"](IDS, IDS % 2), PRODUCT)


def test_onnx_examples_run():
    for names in run_python("docs/onnx.md", 2):
        np.testing.assert_array_equal(names.pop("hidden"), PRODUCT)
    importer = read_code_blocks("docs/onnx.md", "python")[2]
    assert importer in (ROOT / "treadle/frontends/onnx/ops/elementwise.py").read_text("utf-8")


def test_numpy_example_runs():
    relax = next(run_python("docs/numpy.md"))["relax"]
    actual, expected = (np.linspace(0, 1, 500) ** 2 for _ in range(2))
    np.testing.assert_allclose(relax(actual, 100), relax.__wrapped__(expected, 100))
    np.testing.assert_allclose(actual, expected)


def test_pytorch_example_runs():
    import torch

    model, x = torch.nn.Linear(4, 3), torch.arange(8.0).reshape(2, 4)
    with torch.no_grad():
        expected = model(x)
        (names,) = run_python("docs/torch.md", torch=torch, model=model, x=x)
        for result in names["y"], names["fast"](x), model(x):
            torch.testing.assert_close(result, expected)
    torch.compiler.reset()


def test_deployment_examples_run():
    import joblib

    steps = run_python("docs/deployment.md", joblib=joblib, batches=[IDS, IDS + 1])
    np.testing.assert_array_equal(next(steps)["program"](IDS, IDS % 2), PRODUCT)
    onnx.save(parse_onnx_graph("g (int64[1, n] x) => (int64[1, n] y) { y = Neg(x) }"), "model.onnx")
    with joblib.parallel_config("threading"):  # tests/deploy/ sends programs to other processes.
        np.testing.assert_array_equal(next(steps)["results"], [-IDS, -IDS - 1])


def test_pattern_pass_example_matches():
    Path("reciprocal.py").write_text(read_code_blocks("docs/patterns.md", "python")[0])
    x = np.arange(4, dtype=np.float32)
    with treadle.counting_matches() as counts:
        np.testing.assert_allclose(treadle.jit(lambda x: x / 3, passes=["reciprocal.py"])(x), x / 3)
    assert counts == {"reciprocal": 1}


def test_documented_error_matches_cli_output(capsys):
    text = (ROOT / "docs/usage.md").read_text("utf-8")
    ((line, message),) = re.findall(r"^\$ treadle (.*)\n(.*\n)", text, re.MULTILINE)
    assert (cli.main(line.split()), capsys.readouterr().err) == (1, message)


def test_declared_range_example_checks_inputs():
    (text,) = read_code_blocks("docs/graph-passes.md", "mlir")
    program, table = treadle.compile(parse_text(text)), np.arange(100, dtype=np.float32)
    np.testing.assert_array_equal(program(table, np.arange(8)), table[:8])
    with pytest.raises(IndexError):
        program(table, np.arange(8) - 1)


def test_quoted_rule_matches_source():
    (code,) = read_code_blocks("docs/graph-passes.md", "python")
    assert code in (ROOT / "treadle/passes/graph/arithmetic.py").read_text("utf-8")


def test_control_flow_examples_run():
    newton, triangle = map(parse_text, read_code_blocks("docs/control-flow.md", "mlir"))
    x = np.arange(1.0, 17).reshape(4, 4)
    np.testing.assert_allclose(treadle.compile(newton)(x[0]), np.sqrt(x[0]))
    np.testing.assert_array_equal(np.diag(treadle.compile(triangle)(x)), np.tril(x, -1).sum(1))


def test_external_function_example_runs():
    exec(*read_code_blocks("docs/control-flow.md", "python"), {"np": np})
    (call,) = re.findall(r"`(%y = graph.call .*?)`", (ROOT / "docs/control-flow.md").read_text())
    type = "tensor<4x4xf64>"
    module = parse_text(f"func.func @main(%x: {type}) -> {type} {{ {call} return %y : {type} }}")
    np.testing.assert_allclose(interpret(module, [np.eye(4) * 4])[0], np.eye(4) / 4)
