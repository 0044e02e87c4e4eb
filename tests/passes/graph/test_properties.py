"""Invariants of the graph passes, checked on generated programs."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_programs import random_program
from xdsl.dialects.builtin import UnrankedTensorType
from xdsl.rewriter import Rewriter

from treadle.comparison import assert_matches
from treadle.dialects.context import create_context
from treadle.dialects.graph import CompositeOp, FunctionOp, ReduceOp
from treadle.dialects.interpreter import Interpreter, bind_sizes, interpret
from treadle.dialects.locations import format_location, make_named_location
from treadle.dialects.printing import format_ir
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import FLOAT16_DTYPES, get_dtype, get_dtype_kind
from treadle.frontends.mlir import parse_text
from treadle.options import Options
from treadle.passes.graph import fold_scales, form_fma, fuse_dense, legalize, range_check, simplify
from treadle.passes.graph.infer_shapes import InferShapesPass
from treadle.passes.graph.intervals import Intervals
from treadle.passes.graph.rules import apply_rules, collect_graph_ops
from treadle.pipeline import lower

programs = st.builds(random_program, st.integers(0, 2**32), st.integers(1, 14))
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("opt_level", [0, 2])
@seeded
@given(programs)
def test_pipeline_preserves_semantics(opt_level, program):
    expected = program.references()
    lower(program.module, Options(opt_level=opt_level), "graph")
    assert_matches(interpret(program.module, program.inputs), expected)
    for op in collect_graph_ops(program.module):
        assert not isinstance(op, CompositeOp)
        assert not (isinstance(op, FunctionOp | ReduceOp) and op.spec.dtype in FLOAT16_DTYPES)


@seeded
@given(programs)
def test_simplifier_is_idempotent(program):
    apply_rules(program.module, simplify.RULES)
    once = format_ir(program.module)
    apply_rules(program.module, simplify.RULES)
    assert format_ir(program.module) == once


@settings(seeded, max_examples=40)
@given(programs, st.booleans())
def test_print_and_parse_round_trip(program, generic):
    parsed = parse_text(format_ir(program.module, generic=generic), "generated.mlir")
    assert parsed.is_structurally_equivalent(program.module)


@settings(seeded, max_examples=200)
@given(programs)
def test_values_lie_within_their_intervals(program):
    entry, intervals = get_entry_function(program.module), Intervals(program.module)
    interpreter = Interpreter(bind_sizes(entry.args, program.inputs))
    for value, array in interpreter.trace(entry, program.inputs).items():
        if get_dtype_kind(get_dtype(value)) != "f" and array.size:
            assert intervals[value].low <= int(array.min())
            assert int(array.max()) <= intervals[value].high


@settings(seeded, max_examples=40)
@given(programs)
def test_inference_restores_erased_types(program):
    before = format_ir(program.module)
    for op in collect_graph_ops(program.module):
        unknown = UnrankedTensorType(op.result.type.element_type)
        Rewriter.replace_value_with_new_type(op.result, unknown)
    InferShapesPass().apply(create_context(), program.module)
    assert format_ir(program.module) == before


@settings(seeded, max_examples=40)
@given(programs)
def test_passes_preserve_locations(program):
    for op in collect_graph_ops(program.module):
        op.location = make_named_location("source")
    lower(program.module, Options(), "graph")
    assert all(format_location(op.location) == "source" for op in collect_graph_ops(program.module))


def test_every_rule_fires_and_preserves_semantics():
    fired, names = set(), set()

    def instrument_rule(rule):
        def rewrite(op, b):
            if (value := rule.rewrite(op, b)) is not None:
                fired.add(rule.rewrite.__name__)
            return value

        names.add(rule.rewrite.__name__)
        return replace(rule, rewrite=rewrite)

    for seed in range(600):
        program = random_program(seed)
        module, expected = program.module, program.references()
        for rule_module in (simplify, fold_scales, fuse_dense, legalize, range_check, form_fma):
            rules = (
                rule_module.make_range_rules(Intervals(module))
                if rule_module is range_check
                else rule_module.RULES
            )
            apply_rules(module, [instrument_rule(rule) for rule in rules])
            assert_matches(interpret(module, program.inputs), expected)
        if fired == names:
            break
    assert fired == names
