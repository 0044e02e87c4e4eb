"""A sample of the fuzzer's programs, its saved reproducers, and injected bugs it must detect."""

import re
from pathlib import Path

import numpy as np
import pytest
from fuzzer.command import main
from fuzzer.shrinking import shrink
from fuzzer.trials import Trial, load
from random_programs import random_program
from random_programs.arithmetic import cancel_product, sum_two_products
from random_programs.draft import LARGE, SMALL, RandomProgramBuilder
from random_programs.reductions import (
    apply_attention,
    convolve,
    multiply_matrices,
    project,
    winograd,
)

from treadle import pipeline
from treadle.dialects import graph, loop
from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.program import get_entry_function, walk_tensor_ops
from treadle.dialects.types import ELEMENT_TYPES, FLOAT32, FLOAT64, Spec, get_dtype, get_dtype_kind
from treadle.lowering import arithmetic
from treadle.lowering.nests import sweep
from treadle.passes import plan_memory
from treadle.passes.draw_checks import draw_inputs
from treadle.passes.graph import arithmetic as identities
from treadle.passes.graph import winograd as winograd_pass
from treadle.passes.instruments import WatchedOptions
from treadle.passes.stages import skip_masked
from treadle.pipeline import lower

REPRODUCERS = sorted(Path(__file__).with_name("finds").glob("*.mlir"))


def list_ops(trial):
    return [*walk_tensor_ops(get_entry_function(trial.module).body.block)]


def test_seeded_programs_match_oracle(tmp_path, capsys):
    assert main(["--count", "24", "--finds", str(tmp_path)]) == 0, capsys.readouterr().out
    report = capsys.readouterr().out
    assert "24 of 24 programs match" in report
    assert "for aarch64" in report


@pytest.mark.parametrize("path", REPRODUCERS, ids=lambda path: path.stem)
def test_saved_reproducer_passes(path):
    assert load(path).run() is None


def test_generator_covers_every_op_function_and_dtype():
    missing = {op.name for op in graph.Graph.operations} | {*ELEMENT_TYPES}
    assert {f"graph.{name}" for name in FUNCTIONS} <= missing
    for seed in range(1000):
        ops = list_ops(random_program(seed, steps=20, control_flow=True))
        missing -= {op.name for op in ops} | {get_dtype(x) for op in ops for x in op.results}
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize(
    ("move", "name"),
    [(winograd, "winograd"), (apply_attention, "skip-masked"), (project, "narrow-weights"),
     (multiply_matrices, "form-dots"), (convolve, "form-dots")],
)  # fmt: skip
def test_generator_triggers_its_target_pass(move, name):
    def is_reached(seed):
        draft, runs = RandomProgramBuilder(seed, LARGE), []
        if draft.attempt(move):
            options = WatchedOptions(watch=lambda manager: manager.instruments.append(runs.append))
            lower(draft.program().module, options, "loop")
        return any(run.changed for run in runs if run.applied.name == name)

    assert any(map(is_reached, range(30)))


def find_first_failure(can_expose_bug, **settings):
    """Return the first failing trial and its failure. Skips trials that fail `can_expose_bug`."""
    trials = filter(can_expose_bug, (Trial(*random_program(n, 6), settings) for n in range(600)))
    return next((trial, failure) for trial in trials if (failure := trial.run()))


@pytest.mark.parametrize("machine", ["host", "aarch64"])
@pytest.mark.parametrize(("start", "byte"), [(1, 20), (-1, -4)])
def test_guard_pages_detect_out_of_bounds_read(monkeypatch, machine, start, byte):
    b, inputs = graph.ProgramBuilder(), [np.ones(5, FLOAT32)]
    total = b.reduce("add", b.input("x", Spec(FLOAT32, (5,))), [0])
    monkeypatch.setattr(
        sweep, "_split_segments", lambda loop, _: [sweep._Segment(start, loop.extent, 1)]
    )
    failure = Trial(b.finish([("y", total)]), [inputs], {"machine": machine, "opt_level": 0}).run()
    assert failure.message.startswith(f"SIGSEGV: touched byte {byte} of input 0, which has 20")


def test_fuzzer_detects_off_by_one_tail(monkeypatch, tmp_path):
    def shift_tail_segments(dimension, ranges, original=sweep._split_segments):
        main_segment, *tails = original(dimension, ranges)
        return [main_segment, *(tail._replace(start=tail.start + 1) for tail in tails)]

    with monkeypatch.context() as patch:
        patch.setattr(sweep, "_split_segments", shift_tail_segments)
        trial, failure = find_first_failure(lambda trial: 8 < len(list_ops(trial)) < 16)
        assert re.search("elements are wrong|SIGSEGV", failure.message)
        minimized, failure = shrink(trial, failure)
        assert len(list_ops(minimized)) <= 4
        minimized.save(path := tmp_path / "find.mlir", failure.message)
        assert load(path).run() == failure
    assert main([str(path)]) == 0


def test_fuzzer_detects_dropped_nan(monkeypatch):
    def has_float_max_and_nan_input(trial):
        maxima = [op for op in list_ops(trial) if op.name == "graph.max"]
        has_nan = any(np.any(x != x) for x in trial.calls[0])
        return has_nan and any(get_dtype_kind(op.spec.dtype) == "f" for op in maxima)

    def lower_max_without_nan(e, op, operands, target, original=arithmetic._apply_float):
        if op.FUNCTION.name == "max":
            return e.select(e.cmpf("ogt", *operands), *operands)
        return original(e, op, operands, target)

    monkeypatch.setattr(arithmetic, "_apply_float", lower_max_without_nan)
    _, failure = find_first_failure(has_float_max_and_nan_input)
    assert "expected nan" in failure.message


def test_fuzzer_detects_arena_overlap(monkeypatch):
    def find_interferences_with_shrunk_buffers(
        buffers, original=plan_memory._compute_interferences
    ):
        for buffer in buffers:
            buffer.size = max(buffer.size - plan_memory.ALIGNMENT, 0)
        original(buffers)

    monkeypatch.setattr(
        plan_memory, "_compute_interferences", find_interferences_with_shrunk_buffers
    )
    _, failure = find_first_failure(lambda trial: len(list_ops(trial)) > 15, opt_level=0)
    assert re.search("elements are wrong|leftovers in memory", failure.message)


def find_failure_with_generator(move, scale=SMALL, can_expose_bug=lambda trial: True):
    """Return the first failure among the programs that consist of `move`."""
    drafts = (RandomProgramBuilder(seed, scale, fp_contract=False) for seed in range(60))
    trials = (Trial(*draft.program(), {}) for draft in drafts if draft.attempt(move))
    return next(failure for trial in filter(can_expose_bug, trials) if (failure := trial.run()))


def test_fuzzer_detects_fused_multiply_add(monkeypatch):
    def is_enabled(planned, options, original=pipeline.Planned.is_enabled):
        return str(planned.step) == "form-fma" or original(planned, options)

    monkeypatch.setattr(pipeline.Planned, "is_enabled", is_enabled)
    assert "must have NumPy's bits" in find_failure_with_generator(cancel_product).message


def test_fuzzer_detects_unrounded_product_in_sum(monkeypatch):
    monkeypatch.setattr(loop.ReduceOp, "fused_product", loop.ReduceOp.product)
    assert "must have NumPy's bits" in find_failure_with_generator(sum_two_products).message


def test_fuzzer_detects_wrong_zero_sign_on_additional_inputs(monkeypatch, tmp_path):
    b, inputs = graph.ProgramBuilder(), [np.ones(64, FLOAT32)]
    module = b.finish([("y", b.apply("add", b.input("x", Spec(FLOAT32, (64,))), 0))])
    monkeypatch.setattr(identities, "_is_neutral", lambda _, number, __: number == 0)
    draws = {draw.description: draw.inputs for draw in draw_inputs(module, inputs)}
    trial = Trial(module, [inputs, draws["special values"]], {}, draw_count=1)
    minimized, failure = shrink(trial, trial.run())
    assert "is -0.0, expected 0.0" in failure.message
    minimized.save(path := tmp_path / "find.mlir", failure.message)
    assert (load(path).draw_count, load(path).run()) == (1, failure)


def has_large_input(trial):
    return any(np.any(np.isfinite(x) & (np.abs(x) > 1e5)) for x in trial.calls[0])


def test_fuzzer_detects_winograd_outlier_outside_window(monkeypatch):
    monkeypatch.setattr(winograd_pass, "_MAX_ENERGY_RATIO", 1e30)
    assert (
        "elements are wrong"
        in find_failure_with_generator(winograd, LARGE, has_large_input).message
    )


def test_fuzzer_detects_skipped_masked_nan(monkeypatch):
    def has_nonfinite_value(trial):
        return not np.isfinite(trial.calls[0][-1]).all()

    monkeypatch.setattr(skip_masked, "_ALL_STEPS", 0)
    assert (
        "expected nan"
        in find_failure_with_generator(apply_attention, LARGE, has_nonfinite_value).message
    )


def test_float64_gelu_is_compared_by_true_error():
    b = graph.ProgramBuilder()
    module = b.finish(
        [("y", b.emit(graph.GeluOp, b.input("x", Spec(FLOAT64, ())), approximate=False))]
    )
    calls = [[np.array(x)] for x in np.random.default_rng(0).uniform(-8, 0, 100)]
    assert Trial(module, calls, {}).run() is None
