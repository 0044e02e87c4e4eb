"""Reports of pattern passes: the match count of each, or its nearest miss."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum

from treadle.errors import NoMatchError


class MissReason(IntEnum):
    """The reason why a match failed, in order of increasing closeness to a match."""

    OP = 0
    SHAPE = 1
    ATTRIBUTE = 2
    CONDITION = 3
    OUTSIDE_USE = 4
    CYCLE = 5
    SYMBOLIC_SIZE = 6


@dataclass(frozen=True)
class Miss:
    fault: MissReason
    progress: int
    """Among misses with the same `fault`, a greater value is closer to a match."""
    pattern_op: str
    graph_op: str
    expected: str
    actual: str

    def __str__(self) -> str:
        rows = {
            "pattern op": self.pattern_op,
            "graph op": self.graph_op,
            "at fault": self.fault.name.lower().replace("_", " "),
            "expected": self.expected,
            "actual": self.actual,
        }
        return "\n".join(f"  {title + ':':12}{text}" for title, text in rows.items())


def nearest(misses: Iterable[Miss | None]) -> Miss | None:
    return max(filter(None, misses), key=lambda miss: (miss.fault, miss.progress), default=None)


@dataclass(frozen=True)
class Report:
    """The result of one pass on one graph."""

    name: str
    matches: int
    nearest_miss: Miss | None

    def __str__(self) -> str:
        return f"{self.name}: {self.matches} match{'' if self.matches == 1 else 'es'}"


_LISTENERS: ContextVar[tuple[Callable[[Report], None], ...]] = ContextVar("reports", default=())


def publish_report(report: Report) -> None:
    for listener in _LISTENERS.get():
        listener(report)


@contextmanager
def subscribe_to_reports(listener: Callable[[Report], None]) -> Iterator[None]:
    token = _LISTENERS.set((*_LISTENERS.get(), listener))
    try:
        yield
    finally:
        _LISTENERS.reset(token)


@contextmanager
def counting_matches() -> Iterator[Counter[str]]:
    """Yield a counter of matches by pass, for all that this thread compiles in the context."""
    counts = Counter[str]()
    with subscribe_to_reports(lambda report: counts.update({report.name: report.matches})):
        yield counts


@contextmanager
def report_pattern_matches(*, printed: bool, required: bool) -> Iterator[None]:
    """Print the match counts if `printed`. If `required`, raise NoMatchError if all are 0."""
    reports: list[Report] = []
    with subscribe_to_reports(reports.append):
        yield
    for report in reports if printed else ():
        print(report, file=sys.stderr)
    if required:
        require_any_match(reports)


def require_any_match(reports: Sequence[Report]) -> None:
    """Raise NoMatchError if `reports`, possibly of several graphs, are all without a match."""
    if not reports or any(report.matches for report in reports):
        return
    lines = ["no pattern pass matched; require_match=False (--no-require-match) allows that"]
    for name in dict.fromkeys(report.name for report in reports):
        if miss := nearest(report.nearest_miss for report in reports if report.name == name):
            lines += [f"the nearest miss of {name}:", str(miss)]
        else:
            lines.append(f"{name}: the program has no graph op that depends on its inputs")
    raise NoMatchError("\n".join(lines))
