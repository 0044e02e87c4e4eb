"""`require_match` under `torch.compile`, where graph breaks make one call into several graphs.

A single graph need not match. It is an error if a call returns and no graph of the model matched.
"""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from treadle.options import Options
from treadle.patterns.apply import load_passes
from treadle.patterns.reports import Report, require_any_match, subscribe_to_reports
from treadle.pytorch.settings import Settings

Function = Callable[..., Any]


@dataclass
class _ModelReports:
    """The pattern passes' reports for the graphs of one model."""

    graphs: dict[int, list[Report]] = field(default_factory=dict)

    @property
    def reports(self) -> list[Report]:
        return [report for reports in self.graphs.values() for report in reports]

    @property
    def matched(self) -> bool:
        return any(report.matches for report in self.reports)

    def check(self) -> None:
        require_any_match(self.reports)


_MODEL_REPORTS = WeakKeyDictionary[object, dict[object, _ModelReports]]()


def compile_with_deferred_match_check(
    compile_graph: Callable[[Settings], Function], settings: Settings
) -> Function:
    options = settings.options
    if not (options.passes and options.require_match):
        return compile_graph(settings)
    graph = compile_graph(_disable_require_match(settings))
    reports: list[Report] = []
    satisfied = False

    def run_and_check(*inputs: object) -> object:
        nonlocal satisfied
        if satisfied:
            return graph(*inputs)
        with subscribe_to_reports(reports.append):  # The graph is compiled at its first call.
            outputs = graph(*inputs)
        reports.extend(() if reports else _make_empty_reports(options))
        call_locals = _get_outermost_locals()
        model_reports = _get_model_reports(call_locals.get("fn"), options.passes)
        model_reports.graphs[id(reports)] = reports
        if not (satisfied := model_reports.matched):
            _check_on_return(call_locals, model_reports.check)
        return outputs

    return run_and_check


def compile_with_match_check[T](compile_graph: Callable[[Settings], T], settings: Settings) -> T:
    """For a graph that is compiled immediately. A match in any native partition suffices."""
    reports: list[Report] = []
    with subscribe_to_reports(reports.append):
        graph = compile_graph(_disable_require_match(settings))
    if settings.options.passes and settings.options.require_match:
        require_any_match(reports or _make_empty_reports(settings.options))
    return graph


def _disable_require_match(settings: Settings) -> Settings:
    return replace(settings, options=replace(settings.options, require_match=False))


def _make_empty_reports(options: Options) -> list[Report]:
    """Validate the passes of a graph with no native partition, and report zero matches for each."""
    names = [step.name for step in load_passes(options.passes)]
    return [Report(name, 0, None) for name in names if name not in options.disable]


def _get_outermost_locals() -> dict[str, Any]:
    """Return the locals of the function that `torch.compile` returned, or {} if not running."""
    frame, found = inspect.currentframe(), list[FrameType]()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "compile_wrapper" and "cleanups" in frame.f_locals:
            found.append(frame)
    return found[-1].f_locals if found else {}


def _get_model_reports(function: object, passes: object) -> _ModelReports:
    with suppress(TypeError):  # Without weak references, each graph is checked separately.
        model = getattr(function, "__self__", function)
        return _MODEL_REPORTS.setdefault(model, {}).setdefault(passes, _ModelReports())
    return _ModelReports()


def _check_on_return(call_locals: dict[str, Any], check: Callable[[], None]) -> None:
    """Dynamo has no hook for the end of a call, so append `check` to its `cleanups` list."""
    initial_exception = sys.exception()

    def check_unless_raising() -> None:
        if sys.exception() is initial_exception:
            check()

    if "cleanups" not in call_locals:
        check()
    elif not any(
        getattr(x, "__code__", None) is check_unless_raising.__code__
        for x in call_locals["cleanups"]
    ):
        call_locals["cleanups"].append(check_unless_raising)
