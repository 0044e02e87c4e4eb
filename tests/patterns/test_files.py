"""Loading and validating pass files, the cache, and the calls that a replacement may make."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from onnx_models import make_single_node_model, normal
from pass_files import format_pass_lambdas, rewrite, trace_with_shapes, write_pass

import treadle
from treadle.dialects.printing import write_ir
from treadle.frontends.mlir import parse_text
from treadle.patterns.apply import load_passes
from treadle.tools import opt
from treadle.tools.cli import main

PROGRAM = """func.func @main(%x: tensor<?x4xf32, #treadle.dims<n>>)
    -> tensor<?x4xf32, #treadle.dims<n>> {
  %y = graph.FUNCTION %x
  func.return %y : tensor<?x4xf32, #treadle.dims<n>>
}"""
MANUAL = Path(__file__).parents[2] / "docs" / "patterns.md"


def test_annotations_may_reference_undefined_names(tmp_path):
    text = "def pattern(x: Array) -> Array: return -x\nreplacement = lambda x: x * -1"
    rewrite(trace_with_shapes(lambda a: -a, (3,)), write_pass(tmp_path, text))


def write_program(directory, function):
    (directory / f"{function}.mlir").write_text(PROGRAM.replace("FUNCTION", function))
    return directory / f"{function}.mlir"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("pattern = lambda x: -x", 1, "must define the function `replacement`"),
        ("\ndef pattern(x:\n", 2, "SyntaxError"),
        ("x = 1\nraise SystemExit(3)", 3, "SystemExit: 3"),
        ("pattern = lambda x: -x\nreplacement = lambda y: -y", 3, r"takes \(y\), but .* \(x\)"),
        (
            format_pass_lambdas("x", "-x") + "\ncondition = lambda x, y: 1",
            4,
            r"`condition` takes \(x, y\)",
        ),
        (
            format_pass_lambdas("x", "-x") + "\nconditon = lambda x: False",
            4,
            "did you mean `condition`",
        ),
        (format_pass_lambdas("*x", "-x[0]"), 2, "all positional"),
        (
            format_pass_lambdas("x", "-x", "(-x, x)"),
            3,
            "`replacement` has 2 results, but `pattern` has 1",
        ),
        (format_pass_lambdas("x, y", "-x"), 2, "does not use `y`"),
        (format_pass_lambdas("x", "x"), 2, "must compute each result"),
        (format_pass_lambdas("x", "-x", "None"), 3, "must return an array"),
        (format_pass_lambdas("x", "-x", "nq.exp(x)"), 3, "NameError"),
        (format_pass_lambdas("x", "x if x > 0 else -x"), 2, "cannot branch"),
        (format_pass_lambdas("x", "-x.reshape(5, 7)"), 2, "define `example_inputs`"),
        (
            format_pass_lambdas("x", "-treadle.call_external('f', x, like=x)"),
            2,
            "cannot match graph.call",
        ),
        # These errors are raised only when the pattern matches.
        (
            format_pass_lambdas("x", "-x", "-x.astype('f8')"),
            3,
            r"result 1 .* is float64\[3\], .* float32\[3\]",
        ),
        (
            format_pass_lambdas("x", "-x", "-x.reshape(2, -1)"),
            3,
            r"`replacement`, for x: float32\[3\]: ",
        ),
        (format_pass_lambdas("x", "-x", "-x", "x.value > 0"), 4, "`condition`: TypeError"),
        (format_pass_lambdas("x", "-x", "x"), 3, "rewrite changed what the program computes"),
    ],
)
def test_pass_file_error_names_line(tmp_path, text, line, message):
    path = write_pass(tmp_path, text)
    with pytest.raises(treadle.PassFileError, match=f"^{path}:{line}: .*{message}"):
        rewrite(trace_with_shapes(lambda a: -a, (3,)), path)


def test_example_inputs_set_pattern_shapes(tmp_path):
    text = (
        format_pass_lambdas("x", "-x.reshape(5, 7).T") + "\nexample_inputs = lambda: [np.zeros(35)]"
    )
    module = trace_with_shapes(lambda a: -a.reshape(5, 7).T, (35,))
    assert rewrite(module, write_pass(tmp_path, text)).matches == 1


def test_pass_may_use_globals_scipy_and_mutation(tmp_path):
    text = """
        from scipy.special import erf
        SIGNS = np.float32([1, -1, 1])

        def pattern(x):
            return 0.5 * x * (1 + erf(x / math.sqrt(2))) * SIGNS[: x.shape[-1]]

        def replacement(x):
            out = np.zeros(x.shape, x.dtype)
            out[...] = x * SIGNS
            x /= math.sqrt(2)
            return out * (0.5 + 0.5 * erf(x))

        example_inputs = lambda: [np.zeros(3, np.float32)]
    """
    module = parse_text("""func.func @main(%x: tensor<5x3xf32>) -> tensor<5x3xf32> {
      %signs = graph.constant dense<[1.0, -1.0, 1.0]> : tensor<3xf32>
      %gelu = graph.gelu %x approximate = false
      %y = graph.mul %gelu, %signs
      func.return %y : tensor<5x3xf32>
    }""")
    assert rewrite(module, write_pass(tmp_path, text)).matches == 1


def test_passes_load_in_order_and_override_by_name(tmp_path):
    first, second, text = tmp_path / "first", tmp_path / "second", format_pass_lambdas("x", "-x")
    for directory, name in (
        (first, "b"),
        (first, "a"),
        (first, "_helper"),
        (second, "a"),
        (second, "0"),
    ):
        write_pass(directory, text, name)
    files = [step.source.path for step in load_passes([first, second])]
    assert files == [second / "a.py", first / "b.py", second / "0.py"]
    for path, message in (tmp_path, "holds no pass file"), (tmp_path / "no", "no such pass file"):
        with pytest.raises(treadle.InputFileError, match=message):
            load_passes([path])


def test_cache_tracks_pass_changes_and_preserves_match_reports(tmp_path, monkeypatch):
    model, x = write_program(tmp_path, "neg"), normal(3, 4)
    # These passes are wrong on purpose, to show which of them ran.
    for factor, warm in (2, False), (3, False), (2, True):
        monkeypatch.setenv("FACTOR", str(factor))
        text = "import os\n" + format_pass_lambdas("x", "-x", "x * float(os.environ['FACTOR'])")
        path = write_pass(tmp_path / "passes", text)
        with monkeypatch.context() as patch, treadle.counting_matches() as counts:
            if warm:
                patch.delattr(os, "posix_spawn")
            np.testing.assert_array_equal(treadle.compile(model, passes=[path])(x), x * factor)
        assert counts == {"rewrite": 1}

    write_pass(path.parent, format_pass_lambdas("x", "np.exp(x)"))
    np.testing.assert_array_equal(treadle.compile(model, passes=path, require_match=False)(x), -x)
    with pytest.raises(treadle.NoMatchError, match=r"(?s)graph.exp at .*neg.mlir:3:") as caught:
        treadle.compile(model, passes=path)
    assert isinstance(caught.value, RuntimeError)


def test_one_pass_applies_to_jit_and_onnx(tmp_path):
    path, x = (
        write_pass(tmp_path, format_pass_lambdas("x", "np.maximum(x, 0)", "x + 1")),
        normal(3, 4),
    )
    write_pass(tmp_path, format_pass_lambdas("x", "x + 1", "x + 2"), "second")
    jitted = treadle.jit(lambda a: np.maximum(0, a), passes=[tmp_path])
    np.testing.assert_array_equal(jitted(x), x + 2)
    program = treadle.compile(
        make_single_node_model("Relu", x), passes=[path.parent], disable="second"
    )
    np.testing.assert_array_equal(program(x), x + 1)


def test_documented_passes_call_kernel_and_external_function(tmp_path):
    *_, kernel, nests, external = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    passes = [write_pass(tmp_path, kernel, "kernel"), write_pass(tmp_path, external, "external")]
    passes.append(write_pass(tmp_path, nests, "nests"))
    # The program's `n` is not the kernel's.
    module = parse_text("""
      func.func @main(%x: tensor<?x2x4xf32, #treadle.dims<n>>) -> tensor<*xf32> {
        %mirror = graph.slice %x starts = [0, 0, 3] steps = [1, 1, -1] shape = [n, 2, 4]
        %sum = graph.add %mirror, %x
        %running = graph.scan %sum add axis = 2
        %y = graph.cbrt %running : tensor<*xf32>
        func.return %y : tensor<*xf32>
      }""")
    with treadle.counting_matches() as counts:
        program = treadle.compile(module, passes=passes, verify_each=True)
    assert counts == {"kernel": 1, "external": 1, "nests": 1}
    x = normal(5, 2, 4)
    np.testing.assert_array_equal(program(x), np.cbrt(np.cumsum(x + x[..., ::-1], -1)))
    treadle.register_external("numpy_cbrt", np.negative)
    np.testing.assert_array_equal(program(x), -np.cumsum(x + x[..., ::-1], -1))


def test_bench_scores_each_graph(tmp_path, capsys):
    write_pass(tmp_path, format_pass_lambdas("x", "np.exp(x)", "np.exp(x) * 1.00001"), "close")
    write_pass(tmp_path, format_pass_lambdas("x", "-x", "x"), "wrong")
    models = [str(write_program(tmp_path, name)) for name in ("exp", "neg", "sin")]
    assert main(["bench", *models, "--pass-dir", str(tmp_path), "--seconds", "0"]) == 0
    output, errors = capsys.readouterr()
    _, close, wrong, unmatched, mean = (line.split() for line in output.splitlines())
    assert close[1:3] + close[5:] == ["1", "1e-05", "ok", "close=1", "wrong=0"]
    assert wrong[1:6] == ["1", "none", "-", "0.10", "wrong"]
    assert unmatched[1:6] == ["0", "none", "-", "0.10", "failed"]
    assert float(mean[-1]) == pytest.approx((float(close[4]) * 0.01) ** (1 / 3), rel=0.05)
    assert "no pattern pass matched" in errors


def test_incorrect_pass_is_reported_as_user_error(tmp_path, capsys):
    path = write_pass(tmp_path, format_pass_lambdas("x", "-x", "x"))
    flags = ["--pass-dir", str(path), "--verify-each", "--dump-dir", str(tmp_path)]
    assert main(["run", str(write_program(tmp_path, "neg")), *flags]) == 1
    command = re.search(r"Reproduce it with: treadle-opt (.*)", capsys.readouterr().err)[1]
    assert opt.main([*shlex.split(command), "--dump-dir", str(tmp_path)]) == 1
    assert f"{path}:3: error: apply-pattern changed what" in capsys.readouterr().err


def test_kernel_snapshots_weights_at_load(tmp_path):
    x, path = normal(100), tmp_path / "scale.mlir"
    write_ir(trace_with_shapes(lambda x: x * np.arange(100, dtype=np.float32), (100,)), path)
    text = f"""
        import pathlib
        scale = treadle.Kernel(pathlib.Path({str(path)!r}))
        with open({f"{path}.weights"!r}, "r+b") as file:
            file.write(bytes(400))
        pattern, replacement = lambda x: -x, lambda x: scale(x)
        example_inputs = lambda: [np.zeros(100, np.float32)]
    """
    program = treadle.compile(
        trace_with_shapes(lambda x: -x, (100,)), passes=[write_pass(tmp_path, text)]
    )
    np.testing.assert_array_equal(program(x), x * np.arange(100, dtype=np.float32))
