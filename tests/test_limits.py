"""Exceeding a limit raises an error with a location, and the manual lists every limit."""

import re
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle import limits
from treadle.dialects.index import Ranges, maximum, var
from treadle.frontends.mlir import parse_text
from treadle.options import Options
from treadle.pipeline import lower

VECTOR = "tensor<?xf32, #treadle.dims<n>>"
HUGE = "tensor<100000000000xf32>"


def lower_body(body, type=VECTOR, **options):
    text = f"func.func @main(%x: {type}) -> {type} {{\n{body}\nfunc.return %y : {type}\n}}"
    lower(module := parse_text(text, "big.mlir"), Options(**options), "affine")
    return module


def format_stage(schedule, body="%v = loop.load %x[i0] : f32"):
    return f"%y = loop.stage [i0: n] {schedule} {{ {body}\nloop.yield %v }} : {VECTOR}"


def format_nested_reductions(depth, schedule=""):
    text = "%v = loop.load %x[i0] : f32"
    for n in range(depth):
        inner = text.replace("%v", f"%v{n}", 1)
        text = f"%v = loop.reduce add [r{n}: n] {schedule} {{ {inner}\nloop.yield %v{n} }} : f32"
    return text


def format_nested_loops(depth):
    text = "%y = graph.neg %x"
    for n in range(depth):
        inner = text.replace("%y", f"%y{n}", 1)
        text = f"%y = graph.for k{n} < 2 carry(%a{n} = %x) {{ {inner}\ngraph.yield %y{n} }}"
    return text


def format_size_op(expression):
    return f"%s = graph.size {expression}\n%y = graph.neg %x"


@pytest.mark.parametrize(
    ("limit", "body", "type"),
    [
        ("RANK", "%y = graph.neg %x", f"tensor<{'1x' * 65}f32>"),
        ("TENSOR_BYTES", "%y = graph.neg %x", "tensor<4294967296x0x4294967296xf32>"),
        ("FILLED_BYTES", f"%y = graph.constant dense<2.0> : {HUGE}", HUGE),
        ("FILLED_BYTES", f"%y = arith.constant dense<2.0> : {HUGE}", HUGE),
        ("NESTING", format_nested_loops(65), VECTOR),
        ("NESTED_REDUCTIONS", format_stage("", format_nested_reductions(17)), VECTOR),
        ("LANES", format_stage("vectorize = [i0] lanes = 4097"), VECTOR),
        (
            "UNROLLED_STEPS",
            format_stage("unroll = [i0: 33]", format_nested_reductions(1, "unroll = [r0: 32]")),
            VECTOR,
        ),
        (
            "REGISTER_TILE",
            format_stage(
                "vectorize = [i0] lanes = 1024", format_nested_reductions(1, "unroll = [r0: 33]")
            ),
            VECTOR,
        ),
        ("INDEX_NUMBER", format_size_op(f"n * {2**62} * 2"), VECTOR),
        (
            "INDEX_TERMS",
            format_size_op(" * ".join(f"(n mod {k} + 1)" for k in range(2, 40))),
            VECTOR,
        ),
        ("INDEX_DEPTH", format_size_op("max(" * 65 + "n" + " * 2 - n, 0)" * 65), VECTOR),
        ("INDEX_LENGTH", format_size_op("max(" * 20 + "n" + " * (n + 1), 5)" * 20), VECTOR),
    ],
    ids=lambda value: value if value.isupper() else "",
)
def test_exceeded_limit_is_reported_with_location(limit, body, type):
    with pytest.raises(treadle.UnsupportedError, match=r"^big\.mlir:\d+:\d+: ") as caught:
        lower_body(body, type, opt_level=0)
    assert getattr(limits, limit).counted in str(caught.value)


def test_huge_splat_is_not_materialized():
    module = lower_body(f"%c = graph.constant dense<2.0> : {HUGE}\n%y = graph.add %x, %c", HUGE)
    assert module.attributes["treadle.interface"].data.weight_bytes <= 64


def test_proof_with_too_many_cases_returns_false():
    n = var("n")
    assert not Ranges().proves_non_negative(sum(maximum(n - k, k - 2 * n) for k in range(40)) - 1)


def test_limits_apply_to_traced_functions():
    with pytest.raises(treadle.UnsupportedError, match=r"test_limits\.py.*bytes in a tensor"):
        treadle.jit(lambda x: np.broadcast_to(x, (2**28, 2**28)).sum())(np.ones(1))


def test_manual_lists_every_limit():
    manual = (Path(__file__).parents[1] / "docs/usage.md").read_text()
    rows = re.findall(r"^\| (2\^\d+(?: - 1)?|\d+) \| (.*) \|$", manual.split("## Limits")[1], re.M)
    listed = {(eval(limit_text.replace("^", "**")), counted) for limit_text, counted in rows}
    assert listed >= {x for x in vars(limits).values() if isinstance(x, limits.Limit)}
