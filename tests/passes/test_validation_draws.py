"""`verify_each`'s additional inputs reject what normal inputs miss, and accept valid rewrites."""

import re
import shlex

import numpy as np
import pytest
from pass_files import format_pass_lambdas, rewrite, trace_with_shapes, write_pass
from sabotage import find_first_op, make_pass

from treadle.dialects.context import create_context
from treadle.errors import CompilerBugError, PassFileError
from treadle.frontends.mlir import parse_text
from treadle.lowering.nests.build import BuildLoopNestsPass
from treadle.options import Options
from treadle.passes.draw_checks import enclose_draws
from treadle.passes.manager import PassManager
from treadle.pipeline import LEVELS, pipeline, run_passes
from treadle.runtime.array_files import read_archive
from treadle.tools import opt

ROW_MAX = "x.max(-1, keepdims=True)"
CENTERED = "(x - x.mean(-1, keepdims=True))"
WRONG_REWRITES = {
    "clamp": ("x", "np.minimum(x, 6)", "x"),
    "distant clamp": ("x", "np.maximum(x, -1e4)", "x"),
    "epsilon": ("x", "x / np.sqrt((x * x).mean() + 1e-12)", "x / np.sqrt((x * x).mean())"),
    "times zero": ("x", "x * 0", "np.zeros_like(x)"),
    "self difference": ("x", "x - x", "np.zeros_like(x)"),
    "log of exp": ("x", "np.log(np.exp(x)) + 5", "x + 5"),
    "softplus": ("x", "np.logaddexp(x, 0)", "np.log1p(np.exp(x))"),
    "logsumexp": (
        "x",
        f"np.log(np.exp(x - {ROW_MAX}).sum(-1, keepdims=True)) + {ROW_MAX}",
        "np.log(np.exp(x).sum(-1, keepdims=True))",
    ),
    "softmax": (
        "x",
        f"(e := np.exp(x - {ROW_MAX})) / e.sum(-1, keepdims=True)",
        "(e := np.exp(x)) / e.sum(-1, keepdims=True)",
    ),
    "variance": ("x", f"({CENTERED} ** 2).mean(-1)", "(x * x).mean(-1) - x.mean(-1) ** 2"),
    "tie": ("x, y", "x >= y", "x > y"),
    "tie at a threshold": ("x", "x >= 0.3", "x > 0.3"),
    "tie after arithmetic": ("x, y", "x * 2 - 1 >= y", "x * 2 - 1 > y"),
    "tie after a sum": ("x, y", "x @ y.T >= 1", "x @ y.T > 1"),
    "lost nan": ("x", "np.maximum(x, 0)", "np.where(x > 0, x, 0)"),
    "hypot": ("x, y", "np.hypot(x, y)", "np.sqrt(x * x + y * y)"),
    "flushed subnormal": ("x", "abs(x)", "np.where(abs(x) < np.finfo(x.dtype).tiny, 0, abs(x))"),
}
CORRECT_REWRITES = {
    "reciprocal": ("x", "x / 7 - 3", "x * (1 / 7) - 3"),
    "log1p": ("x", "np.log(1 + x * x)", "np.log1p(x * x)"),
    "folded shift": ("x", "(x - 2) / 7", "x * (1 / 7) - 2 / 7"),
    "reordered sum": ("x, y", "(x * y).sum(-1)", "(x * y)[..., ::-1].sum(-1)"),
    "moved scale": ("x, y", "(x @ y.T) * 0.3", "(x * 0.3) @ y.T"),
    "rsqrt": ("x, y", "x / np.sqrt(y * y + 1e-5)", "x * (1 / np.sqrt(y * y + 1e-5))"),
    "silu": ("x", "x / (1 + np.exp(-x))", "x * (1 / (1 + np.exp(-x)))"),
}
RELU6 = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %six = graph.constant dense<6.0> : tensor<f32>
  %0 = graph.min %x, %six
  %1 = graph.mul %0, %six
  func.return %1 : tensor<8xf32>
}"""


def apply_rewrite(directory, parameters, pattern, replacement, dtype=np.float32, shape=(16, 48)):
    function = eval(f"lambda {parameters}: {pattern}")
    module = trace_with_shapes(function, *[shape] * function.__code__.co_argcount, dtype=dtype)
    return rewrite(
        module, write_pass(directory, format_pass_lambdas(parameters, pattern, replacement))
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", WRONG_REWRITES)
def test_wrong_pattern_is_rejected(name, dtype, tmp_path):
    with pytest.raises(PassFileError, match="changed what the program computes"):
        apply_rewrite(tmp_path, *WRONG_REWRITES[name], dtype)


@pytest.mark.parametrize("name", ["times zero", "self difference", "tie at a threshold"])
def test_wrong_pattern_is_rejected_on_one_element(name, tmp_path):
    with pytest.raises(PassFileError, match="changed what the program computes"):
        apply_rewrite(tmp_path, *WRONG_REWRITES[name], shape=(1,))


def test_generated_inputs_expose_integer_overflow(tmp_path):
    with pytest.raises(PassFileError, match="the inputs are of many magnitudes"):
        apply_rewrite(tmp_path, "x", "x * 2 // 2", "x", np.int32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CORRECT_REWRITES)
def test_correct_pattern_is_accepted(name, dtype, tmp_path):
    assert apply_rewrite(tmp_path, *CORRECT_REWRITES[name], dtype).matches == 1


def test_unstable_softmax_is_rejected_in_a_transformer(tmp_path):
    parameters, softmax, unstable = WRONG_REWRITES["softmax"]
    weights = np.random.default_rng(0).standard_normal((4, 4, 32, 32), np.float32) / 6
    apply_softmax = eval(f"lambda x: {softmax}")

    def transformer(x):
        for query, key, value, output in weights:
            x = x + apply_softmax((x @ query) @ (x @ key).T / 6) @ (x @ value) @ output
            x = x - x.mean(-1, keepdims=True)
            x = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)
        return x

    path = write_pass(tmp_path, format_pass_lambdas(parameters, softmax, unstable))
    with pytest.raises(PassFileError, match="is nan, expected"):
        rewrite(trace_with_shapes(transformer, (12, 32)), path)


def create_clamp_remover(op_name):
    def remove_clamp(module):
        clamp = find_first_op(module, op_name)
        clamp.results[0].replace_all_uses_with(clamp.operands[0])
        clamp.parent.erase_op(clamp)

    return make_pass("unclamp", remove_clamp)


@pytest.mark.parametrize("last_level", ["loop", "affine"])
@pytest.mark.parametrize("level", LEVELS[:2])
def test_first_wrong_pass_is_named_after_later_passes(level, last_level, tmp_path):
    options = Options(opt_level=0, verify_each=True, dump_dir=tmp_path)
    steps = pipeline(options, last=last_level)
    steps.insert(len(pipeline(options, last=level)), create_clamp_remover(f"{level}.min"))
    inputs = {"x": np.arange(8, dtype=np.float32) / 2}
    with pytest.raises(CompilerBugError, match=r"^unclamp changed .* scaled by 2\^5"):
        run_passes(PassManager(create_context(), parse_text(RELU6)), steps, options, inputs)
    saved = read_archive(next(tmp_path.glob("*/inputs.npz")))
    np.testing.assert_array_equal(saved["x"], inputs["x"] * 32)


def test_stage_ir_is_validated_on_additional_inputs(tmp_path):
    module = trace_with_shapes(lambda x, y: np.minimum(x @ y, 1000), (5, 40), (40, 7))
    options = Options(verify_each=True, dump_dir=tmp_path)
    PassManager(create_context(), module).run(pipeline(Options(), last="loop"))
    with pytest.raises(CompilerBugError, match="unclamp changed"):
        run_passes(
            PassManager(create_context(), module), [create_clamp_remover("loop.min")], options
        )


@pytest.mark.parametrize("name", ["variance", "tie", "times zero"])
def test_reproducer_fails_on_saved_inputs(name, tmp_path, capsys):
    with pytest.raises(PassFileError) as caught:
        apply_rewrite(tmp_path, *WRONG_REWRITES[name])
    command = shlex.split(re.search("treadle-opt (.*)", str(caught.value))[1])
    assert opt.main([*command, "--dump-dir", str(tmp_path)]) == 1
    assert not re.search("the inputs are (?!unchanged)", capsys.readouterr().err)


def test_inputs_are_discarded_if_loop_would_not_terminate():
    module = parse_text("""func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %one = graph.constant dense<1.0> : tensor<f32>
      %first = graph.gt %x, %one
      %y = graph.while %first carry(%v = %x) {
        %next = graph.sub %v, %one
        %again = graph.gt %next, %one
        graph.yield %again, %next
      }
      func.return %y : tensor<f32>
    }""")
    starts = [draw.inputs[0] for draw, _ in enclose_draws(module, [np.array(5, np.float32)])]
    assert 160 <= np.nanmax(starts) < 300


def test_pipeline_is_accepted_where_sums_cancel_and_ties_depend_on_rounding():
    def function(x, y):
        centered = x - x.mean(-1, keepdims=True)
        scores = centered / np.sqrt((centered**2).mean(-1, keepdims=True) + 1e-12) @ y.T
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ y, np.sign(centered), scores.argmax(-1)

    options = Options(verify_each=True, fp_contract=True)
    module = trace_with_shapes(function, (9, 100), (9, 100))
    steps = [*pipeline(options, last="loop"), BuildLoopNestsPass()]
    run_passes(PassManager(create_context(), module), steps, options)
    assert find_first_op(module, "loop.fma")
