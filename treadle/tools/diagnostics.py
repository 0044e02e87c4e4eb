"""Errors and remarks as `treadle-opt` prints them, and checking them against `expected-` comments.

The comments are MLIR's: `// expected-error @+1 {{text}}`, with `@-1`, `@above` or `@below` as
other ways to name the line, and `expected-error-re` for text with `{{regular expressions}}` in it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from xdsl.ir import Operation

from treadle.dialects.locations import get_op_location

_EXPECTATION = re.compile(
    r"expected-(error|remark|warning|note)(-re)?\s*(?:@([+-]\d+|above|below))?\s*\{\{(.*)\}\}"
)


class Diagnostic(NamedTuple):
    severity: str
    place: str
    message: str

    @classmethod
    def remark(cls, op: Operation, message: str) -> Self:
        return cls("remark", get_op_location(op) or op.name, message)

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.message}"


class _Expectation(NamedTuple):
    severity: str
    line: int
    text: str
    pattern: str

    def matches_diagnostic(self, actual: Diagnostic, filename: str) -> bool:
        # The excerpt of the source, on the lines that follow, may hold the comment itself.
        message = actual.message.partition("\n")[0]
        return (
            actual.severity == self.severity
            and actual.place.startswith(f"{filename}:{self.line}:")
            and re.search(self.pattern, message) is not None
        )


def verify_expected_diagnostics(
    text: str, filename: str, actual: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """Return an error for each unexpected diagnostic, and for each expected one that is missing."""
    expected = list(_parse_expectations(text))
    try:
        matched = [(e, d) for e in expected for d in actual if e.matches_diagnostic(d, filename)]
    except re.error as error:
        return [Diagnostic("error", filename, f"bad pattern {error.pattern!r}: {error}")]
    return [
        *(
            Diagnostic("error", d.place, f"unexpected {d.severity}: {d.message}")
            for d in actual
            if all(d != other for _, other in matched)
        ),
        *(
            Diagnostic(
                "error",
                f"{filename}:{e.line}",
                f'expected {e.severity} "{e.text}" was not produced',
            )
            for e in expected
            if all(e != other for other, _ in matched)
        ),
    ]


def _parse_expectations(text: str) -> Iterator[_Expectation]:
    matches = [_EXPECTATION.search(line) for line in text.split("\n")]
    for index, match in enumerate(matches):
        if match is None:
            continue
        severity, has_patterns, line_reference, expected_text = match.groups("")
        if step := {"above": -1, "below": 1}.get(line_reference):
            target = index
            while 0 <= target < len(matches) and matches[target]:
                target += step
        else:
            target = index + int(line_reference or 0)
        parts = re.split(r"\{\{(.*?)\}\}", expected_text) if has_patterns else [expected_text]
        pattern = "".join(f"({p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        yield _Expectation(severity, target + 1, expected_text, pattern)
