"""The rules that make the benchmark fair: accuracy, repeats, ratios and cache keys."""

import itertools

import numpy as np
import pytest
import report
import store
from accuracy import check, check_quantized
from case import formula
from catalog import Catalog
from report import Entry, Row
from timing import MAX_REPEATS, Calibration, run_rounds

EXPECTED = np.float32([100, 1, -np.inf])


def test_tolerance_is_relative_to_the_largest_finite_magnitude():
    check(EXPECTED + np.float32(0.009), [EXPECTED])


@pytest.mark.parametrize(
    "got",
    [EXPECTED + np.float32(0.011), EXPECTED.astype(np.float64), EXPECTED[None], EXPECTED * np.nan],
)
def test_check_rejects_wrong_value_dtype_or_shape(got):
    with pytest.raises(AssertionError):
        check(got, [EXPECTED])


def test_quantized_error_is_bounded_by_baseline_error():
    expected = np.zeros(4, np.float32)
    check_quantized(expected + 0.105, [expected], [0.1])
    for got in (expected + 0.115, expected + np.nan, expected[:1]):
        with pytest.raises(AssertionError):
            check_quantized(got, [expected], [0.1])


@pytest.mark.parametrize(
    ("readings", "attempts", "disturbed"),
    [([], 2, False), ([True, False], 3, False), ([False] * 99, 2 * (1 + MAX_REPEATS), True)],
)
def test_noisy_round_is_retried_up_to_limit(readings, attempts, disturbed):
    log = []
    runners = [lambda: log.append("a"), lambda: log.append("b")]
    is_quiet = itertools.chain(readings, itertools.repeat(True)).__next__
    assert run_rounds(runners, 2, is_quiet) == (attempts - 2, disturbed)
    assert log == ["a", "b"] * attempts


def test_calibration_detects_initial_load_and_slow_core():
    calibration = Calibration(iter([(2.0, 1.0), (1.1, 1.0), (1.5, 1.5)]).__next__)
    assert [calibration.is_quiet() for _ in range(3)] == [False, True, False]


def make_row(flops=0, **entries):
    return Row("case", "suite", flops, 10**9, entries, peak_flops=1e9, bandwidth=2e9)


def test_speedup_is_relative_to_fastest_correct_baseline():
    row = make_row(
        numpy=Entry(seconds=8),
        xla=Entry(seconds=4),
        eager=Entry(seconds=1, failed="wrong"),
        treadle_numpy=Entry(seconds=2),
        treadle_onnx=Entry(failed="wrong"),
    )
    assert row.speedups() == {"treadle_numpy": 2, "treadle_onnx": 0}
    assert row.shares() == {"xla": 0.125, "treadle_numpy": 0.25}


def test_roofline_is_slower_of_compute_and_memory():
    assert make_row(flops=10**8).limit() == (0.5, "2 GB/s")
    assert make_row(flops=3 * 10**9).limit() == (3, "1 GFLOP/s")


def test_failure_zeroes_suite_geomean():
    treadle_entries = [Entry(seconds=1), Entry(seconds=4), Entry(failed="wrong")]
    rows = [make_row(numpy=Entry(seconds=4), treadle_numpy=entry) for entry in treadle_entries]
    assert "geomean 2.00x, worst 1.00x" in next(report.summary(rows[:2]))
    assert "geomean 0.00x" in next(report.summary(rows))


def test_markdown_marks_fastest_engine_and_noisy_case():
    row = make_row(
        inductor=Entry(seconds=2, cold_first=10), treadle_onnx=Entry(seconds=1, cold_first=4)
    )
    row.disturbed = True
    text = report.markdown([row])
    assert "| case (disturbed) | 2000 | **1000** | 2 GB/s | 2.00x | 25% | 50% |" in text
    assert "| case (disturbed) | 10 | 4 | 0.40 |" in text


def get_case_directory(shape=(4,), scale="2", comment=""):
    scope = {}
    exec(f"{comment}\ndef helper(x): return x * {scale}\ndef f(xp, x): return helper(x)", scope)
    return store.compute_case_directory(formula("suite", shape)(scope["f"]))


def test_cache_key_covers_shapes_and_callees_but_not_comments():
    assert get_case_directory() == get_case_directory(comment="# moved\n\n")
    assert (
        len({get_case_directory(), get_case_directory(shape=(5,)), get_case_directory(scale="3")})
        == 3
    )


def test_builtin_cache_keys_contain_no_addresses():
    assert " at 0x" not in store.describe(Catalog().load())


def test_select_accepts_suites_cases_and_scripts(tmp_path):
    script = tmp_path / "more.py"
    script.write_text("from case import formula\n@formula('mine', (2,))\ndef f(xp, x): return x")
    selected = Catalog((script,)).select(["latency", "softmax", "mine"])
    assert [case.name for case in selected] == ["softmax", "tiny_axpy", "tiny_mlp", "f"]
