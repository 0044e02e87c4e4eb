"""Pattern matches and mismatches. `rewrite` also checks that the results are unchanged."""

import math

import numpy as np
import pytest
from onnx import helper
from onnx_models import make_model, normal
from onnx_text import parse_onnx_graph
from pass_files import format_pass_lambdas, rewrite, trace_with_shapes, write_pass

from treadle.dialects.printing import format_ir
from treadle.frontends.mlir import parse_text
from treadle.frontends.onnx import Model, import_model
from treadle.patterns.reports import MissReason

SOFTMAX = "(e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)"
NORMALIZED = "(x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)"
GELU = "0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))"
ROWS = "tensor<?x?x6xf32, #treadle.dims<batch, rows>>"
COLUMNS = "tensor<3x?xf32, #treadle.dims<n>>"


def parse_function(body, **types):
    """Parse a function with the parameter `types` that returns the %y defined by `body`."""
    parameters = ", ".join(f"%{name}: {text}" for name, text in types.items())
    return parse_text(f"""func.func @main({parameters}) -> tensor<*xf32> {{
      {body} : tensor<*xf32>
      func.return %y : tensor<*xf32>
    }}""")


@pytest.mark.parametrize(
    ("parameters", "pattern", "program", "shapes", "matches"),
    [
        ("x, y", "np.exp(x) * y", lambda a, b: b * np.exp(a), [(3, 4), (4,)], 1),
        ("x, y", "np.exp(x) - y", lambda a, b: b - np.exp(a), [(3,), (3,)], 0),
        ("x, y", "np.exp(x) * y", lambda a: np.exp(a) * 3, [()], 1),
        ("x", "np.sin(x) * x", lambda a, b: np.sin(a) * b, [(3,), (3,)], 0),
        ("x", "-(-x)", lambda a: np.negative(-np.negative(-np.negative(a))), [(2,)], 2),
        ("x", "x + 0.0", lambda a: a + -0.0, [(2,)], 0),
        ("x", "x * 1.0", lambda a: a * 1.0000001, [(2,)], 0),
        ("x", "x.T.T", lambda a: a.T.T + 1, [(2, 3, 4)], 1),
        ("x, y, z", "x * y / z", lambda a, b, c: a * (b / c), [(2,)] * 3, 0),
        ("x, y, z", "(x + y) + z", lambda a, b, c: a + (b + c), [(2,)] * 3, 1),
        ("x", "x.sum(-1)", lambda a: a.sum(0), [(5, 5)], 0),
        ("x", "x.sum(-1)", lambda a: a.sum(3), [(2, 3, 4, 5)], 1),
        ("x", "x - x.max(1, keepdims=True)", lambda a: a - a.max(1), [(5, 5)], 0),
        ("x", "x[..., 1:] - x[..., :-1]", lambda a: a[:, 1:] - a[:, :-1], [(3, 9)], 1),
        ("x", "x[..., 1:] - x[..., :-1]", lambda a: a[:, :-1] - a[:, 1:], [(3, 9)], 0),
        ("x, y", "np.where(x < y, x, y)", lambda a, b: np.where(b > a, a, b), [(4,)] * 2, 1),
        ("m, x", "np.where(~m, x, 0)", lambda a: np.where(~(a > 0), a, 0), [(4,)], 1),
        ("x", "x.astype(np.float16)", lambda a: a.astype("f2") + a.astype("f8"), [(4,)], 1),
        ("x", "x * np.arange(x.shape[-1], dtype='f4')", lambda a: a * np.float32([0, 1, 2]),
         [(2, 3)], 1),
        ("x, w, b", "np.tanh(x @ w + b)",
         lambda a, w, b: np.tanh((a.reshape(6, 4) @ w + b).reshape(2, 3, 5)),
         [(2, 3, 4), (4, 5), (5,)], 1),
        ("q, k", "q @ k.swapaxes(-1, -2)", lambda q, k: q @ k.transpose(0, 2, 3, 1),
         [(2, 3, 4, 5), (2, 4, 3, 5)], 1),
        ("x, w", "x @ w.T", lambda a: a @ normal(4, 5), [(3, 4)], 1),
        ("x", GELU, lambda a: a / 2 * (np.tanh(a * 0.7978845608 * (1 + 0.044715 * a * a)) + 1),
         [(9,)], 1),
        ("x", GELU, lambda a: a / 2 * (np.tanh(a * 0.79788 * (1 + 0.044715 * a * a)) + 1),
         [(9,)], 0),
        ("x, g", "g * x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)",
         lambda a, g: a * ((a * a).mean(-1, keepdims=True) + 1e-6) ** -0.5 * g, [(3, 8), (8,)], 1),
        # Several results.
        ("x", "(np.sin(x), np.cos(x))", lambda a, b: (np.cos(a), np.sin(b), np.sin(a) + np.cos(b)),
         [(3,), (3,)], 2),
        ("x", "(x.mean(0), x.var(0))", lambda a: (a.var(0), a.mean(0, keepdims=True)), [(7, 2)], 1),
        ("x, y", "(s := x + y, np.exp(s))", lambda a, b: (np.exp(s := a + b), s), [(3,)] * 2, 1),
        ("x, y", "(np.sin(x), np.cos(y))", lambda a: np.cos(np.sin(a) + 1), [(3,)], 0),
        # Each pair could be replaced, but replacing both would create a dependency cycle.
        ("x, y, z", "(x * y, x - z)", lambda a, b: (a * (b - a), b * (a - b)), [(3,)] * 2, 1),
    ],
)  # fmt: skip
def test_pattern_match_count_in_numpy_programs(
    tmp_path, parameters, pattern, program, shapes, matches
):
    path = write_pass(tmp_path, format_pass_lambdas(parameters, pattern))
    assert rewrite(trace_with_shapes(program, *shapes), path).matches == matches


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_pattern_matches_any_dtype(tmp_path, dtype):
    path = write_pass(tmp_path, format_pass_lambdas("x", "x * 2", "x + x"))
    assert rewrite(trace_with_shapes(lambda a: 2 * a, (5,), dtype=dtype), path).matches == 1


@pytest.mark.parametrize(
    ("parameters", "pattern", "body", "x", "matches"),
    [
        ("x", SOFTMAX, "%y = graph.softmax %x axes = [2]", ROWS, 1),
        ("x", SOFTMAX, "%y = graph.softmax %x axes = [1]", COLUMNS, 1),
        ("x", SOFTMAX, "%y = graph.softmax %x axes = [0]", "tensor<6x6xf32>", 0),
        ("x", "np.exp(x - x.max(-1, keepdims=True))", "%y = graph.softmax %x axes = [2]", ROWS, 1),
        ("x", GELU, "%y = graph.gelu %x approximate = true", ROWS, 1),
        ("x", GELU, "%y = graph.gelu %x approximate = false", ROWS, 0),
        ("x", "1 / (1 + np.exp(-x))", "%y = graph.sigmoid %x", COLUMNS, 1),
        ("x", "x / (1 + np.exp(-x))", "%s = graph.sigmoid %x %y = graph.mul %x, %s", COLUMNS, 1),
        ("x, g, b", f"g * {NORMALIZED} + b",
         "%y = graph.layer_norm %x, %x, %x axes = [1] epsilon = 1.0e-5", COLUMNS, 1),
        ("x, g, b, eps", f"{NORMALIZED} * g + b".replace("1e-5", "eps"),
         "%y = graph.layer_norm %x, %x, %x axes = [2] epsilon = 0.25", ROWS, 1),
        ("x", NORMALIZED, "%y = graph.layer_norm %x, %x, %x axes = [2] epsilon = 1.0e-5", ROWS, 1),
        ("x", NORMALIZED, "%y = graph.layer_norm %x, %x, %x axes = [2] epsilon = 1.0e-6", ROWS, 0),
    ],
)  # fmt: skip
def test_pattern_matches_composites_at_symbolic_sizes(
    tmp_path, parameters, pattern, body, x, matches
):
    path = write_pass(tmp_path, format_pass_lambdas(parameters, pattern))
    module = parse_function(body, x=x)
    assert rewrite(module, path).matches == matches
    if not matches:
        assert body.split()[2] in format_ir(module), "a composite that does not match stays whole"


def test_pattern_matches_onnx_operators(tmp_path):
    nodes = [
        helper.make_node("LayerNormalization", ["x", "g"], ["n"]),
        helper.make_node("Gemm", ["n", "w", "b"], ["p"], transB=1),
        helper.make_node("Gelu", ["p"], ["a"], approximate="tanh"),
        helper.make_node("Softmax", ["a"], ["y"]),
    ]
    weights = {"g": normal(8), "w": normal(5, 8), "b": normal(5)}
    model = make_model(nodes, {"x": (normal(3, 8), ["batch", 8])}, weights)
    for parameters, pattern in [
        ("x, g", f"{NORMALIZED} * g"),
        ("x, w, b", "x @ w.T + b"),
        ("x", GELU),
        ("x", SOFTMAX),
    ]:
        path = write_pass(tmp_path, format_pass_lambdas(parameters, pattern))
        assert rewrite(import_model(Model(model, None), {}), path).matches == 1, pattern


@pytest.mark.parametrize("size", [8, 16, 32, 40, 48, 64, 80, 96, 128, 160, 256])
def test_attention_matches_any_scale_placement(tmp_path, size):
    type, root = f"float[1, 2, 5, {size}]", "math.sqrt(q.shape[-1])"
    graph = f"g ({type} q, {type} k, {type} v) => ({type} y) {{ y = Attention(q, k, v) }}"
    for scores, matches in [
        (f"q @ k.mT / {root}", 1),
        (f"q / {root} @ k.mT", 1),
        (f"q @ k.mT * (1.00001 / {root})", 0),
    ]:
        pattern = f"(lambda x: {SOFTMAX})({scores}) @ v"
        path = write_pass(tmp_path, format_pass_lambdas("q, k, v", pattern))
        module = import_model(Model(parse_onnx_graph(graph, 23), None), {})
        assert rewrite(module, path).matches == matches, scores


def test_only_attention_scores_are_reassociated(tmp_path):
    path = write_pass(tmp_path, format_pass_lambdas("x, w", "x @ w * 0.5"))
    assert rewrite(trace_with_shapes(lambda a, b: a * 0.5 @ b, (3, 3), (3, 3)), path).matches == 0


@pytest.mark.parametrize(
    ("replacement", "condition", "matches"),
    [
        ("np.exp(x.reshape(-1)).reshape(x.shape)", None, 1),
        ("np.concatenate([np.exp(x[:1]), np.exp(x[1:])])", "x.shape[0] == 3", 1),
        ("np.exp(x + 0 * np.arange(x.shape[1], dtype='f4') * x.size)", "x.shape[1] >= 0", 1),
        ("np.exp(x) if x.shape[1] % 2 else np.exp(x * 1)", None, 0),
        ("np.exp(x + 0 * x * math.sqrt(x.shape[1]))", None, 0),
        ("np.exp(x)", "x.shape[1] != 1", 0),
    ],
)
def test_pass_applies_only_if_sizes_stay_symbolic(tmp_path, replacement, condition, matches):
    path = write_pass(tmp_path, format_pass_lambdas("x", "np.exp(x)", replacement, condition))
    report = rewrite(parse_function("%y = graph.exp %x", x=COLUMNS), path)
    assert report.matches == matches
    assert matches or report.nearest_miss.fault is MissReason.SYMBOLIC_SIZE


def test_condition_reads_constant_values(tmp_path):
    power_of_two = "c.value is not None and math.frexp(c.value)[0] == 0.5"
    path = write_pass(tmp_path, format_pass_lambdas("x, c", "x / c", "x * (1 / c)", power_of_two))
    module = trace_with_shapes(lambda a, b: (a / 4, a / 3, a / b), (3,), (3,))
    assert rewrite(module, path).matches == 1


def test_pattern_matches_inside_and_outside_branch(tmp_path):
    module = parse_text("""func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) -> tensor<3xf32> {
      %two = graph.constant dense<2.0> : tensor<f32>
      %e = graph.exp %x
      %y = graph.if %c {
        %0 = graph.mul %e, %two
        graph.yield %0
      } else {
        graph.yield %x
      }
      func.return %y : tensor<3xf32>
    }""")
    assert (
        rewrite(module, write_pass(tmp_path, format_pass_lambdas("x", "x * 2", "x + x"))).matches
        == 1
    )
    assert rewrite(module, write_pass(tmp_path, format_pass_lambdas("x", "np.exp(x)"))).matches == 1


@pytest.mark.parametrize(
    ("pattern", "program", "fault", "graph_op", "expected", "actual"),
    [
        ("np.tanh(x * x + 1)", lambda a: (np.tanh(a), np.exp(a * a + 1)),
         MissReason.OP, "graph.exp", "graph.tanh", "graph.exp"),
        ("np.tanh(x + 1)", lambda a: np.tanh(a - 1),
         MissReason.OP, "graph.sub", "graph.add", "graph.sub"),
        ("np.tanh(x + 1)", lambda a: np.tanh(a + 2),
         MissReason.ATTRIBUTE, "graph.add", "constant 1.", "constant 2."),
        ("np.exp(x.sum(1))", lambda a: np.exp(a.sum(0)),
         MissReason.ATTRIBUTE, "graph.reduce", "axes=(1,)", "axes=(0,)"),
        ("x / np.sqrt(2)", lambda a: a / math.sqrt(2),
         MissReason.ATTRIBUTE, "graph.div", "float64 (a NumPy scalar", "float32"),
        ("np.tanh(x + 1)", lambda a: np.tanh(s := a + 1) * s,
         MissReason.OUTSIDE_USE, "graph.add", "no use outside", "also used by graph.mul at"),
    ],
)  # fmt: skip
def test_nearest_miss_reports_mismatch_and_locations(
    tmp_path, pattern, program, fault, graph_op, expected, actual
):
    path = write_pass(tmp_path, format_pass_lambdas("x", pattern))
    miss = rewrite(trace_with_shapes(program, (4, 4)), path).nearest_miss
    assert miss.fault is fault
    assert f"{path}:2:" in miss.pattern_op
    assert miss.graph_op.startswith(graph_op)
    assert f"{__file__}:{program.__code__.co_firstlineno}:" in miss.graph_op
    assert expected in miss.expected
    assert actual in miss.actual


@pytest.mark.parametrize(
    ("parameters", "pattern", "body"),
    [
        ("x", "x.prod(-1)", "%y = graph.reduce %x mul axes = [1]"),
        ("x, p", "x ** p", "%y = graph.pow %x, %p"),
    ],
)
def test_pattern_omits_the_guards_that_jit_adds(tmp_path, parameters, pattern, body):
    module = parse_function(body, x="tensor<3x8xf32>", p="tensor<f32>")
    assert (
        rewrite(module, write_pass(tmp_path, format_pass_lambdas(parameters, pattern))).matches == 1
    )
