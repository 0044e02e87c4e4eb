"""The measurements of a run, formatted as lines of text or as Markdown."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from engines import BASELINE_ENGINES, ENGINES, TREADLE_ENGINES


@dataclass
class Entry:
    """One engine on one case. Times are in seconds and memory is in bytes."""

    failed: str | None = None
    seconds: float | None = None
    first_call: float | None = None
    cold_import: float | None = None
    cold_first: float | None = None
    cold_second: float | None = None
    peak_memory: int | None = None
    running_memory: int | None = None


@dataclass
class Row:
    name: str
    suite: str
    flops: int
    traffic: int
    entries: dict[str, Entry] = field(default_factory=dict)
    peak_flops: float = 0.0
    bandwidth: float = 0.0
    repeats: int = 0
    disturbed: bool = False

    def figures(self, name: str) -> dict[str, float]:
        """Return field `name` of `Entry`, for each engine that has it and did not fail."""
        values = {engine: getattr(e, name) for engine, e in self.entries.items() if not e.failed}
        return {engine: value for engine, value in values.items() if value is not None}

    def speedups(self) -> dict[str, float]:
        """Return each Treadle engine's speedup over the fastest baseline; zero if it failed."""
        times = self.figures("seconds")
        baseline_times = [
            seconds for engine, seconds in times.items() if engine in BASELINE_ENGINES
        ]
        treadle_engines = [
            engine for engine in self.entries if engine in TREADLE_ENGINES and baseline_times
        ]
        return {
            engine: min(baseline_times) / times[engine] if engine in times else 0.0
            for engine in treadle_engines
        }

    def limit(self) -> tuple[float, str]:
        """Return the roofline time, and the FLOP rate or bandwidth that bounds it."""
        compute, memory = self.flops / self.peak_flops, self.traffic / self.bandwidth
        if compute > memory:
            return compute, f"{self.peak_flops / 1e9:.0f} GFLOP/s"
        return memory, f"{self.bandwidth / 1e9:.0f} GB/s"

    def shares(self) -> dict[str, float]:
        """Return the fraction of roofline of the fastest baseline and of each Treadle engine."""
        times = self.figures("seconds")
        fastest = sorted(times.keys() & BASELINE_ENGINES, key=times.__getitem__)[:1]
        shown = fastest + [engine for engine in times if engine in TREADLE_ENGINES]
        return {engine: self.limit()[0] / times[engine] for engine in shown}


@dataclass(frozen=True)
class Measure:
    title: str
    field: str
    scale: float = 1.0
    baseline: str | None = None
    """The engine relative to which Treadle's measurement is reported."""

    def cells(self, row: Row) -> dict[str, str]:
        return {e: f"{x * self.scale:.4g}" for e, x in row.figures(self.field).items()}

    def ratios(self, row: Row) -> dict[str, str]:
        figures = row.figures(self.field)
        if self.baseline not in figures:
            return {}
        treadle_engines = [engine for engine in figures if engine in TREADLE_ENGINES]
        return {
            f"{e} / {self.baseline}": f"{figures[e] / figures[self.baseline]:.2f}"
            for e in treadle_engines
        }


TIME = Measure("ms", "seconds", 1e3)
EXTRAS = (
    Measure("Imports, s", "cold_import"),
    Measure("Cold compile, s", "cold_first", baseline="inductor"),
    Measure("Cold compile after another case, s", "cold_second", baseline="inductor"),
    Measure("Peak memory, MB", "peak_memory", 1e-6, "onnxruntime"),
    Measure("Peak memory while running, MB", "running_memory", 1e-6, "onnxruntime"),
)


def lines(row: Row) -> Iterator[str]:
    def join_cells(cells: dict[str, str]) -> str:
        return " | ".join(f"{name} {text}" for name, text in cells.items())

    failures = {engine: e.failed for engine, e in row.entries.items() if e.failed}
    times = join_cells(TIME.cells(row) | dict.fromkeys(failures, "failed")) or "no engine runs it"
    ratios = "".join(f" [{engine} {ratio:.2f}x]" for engine, ratio in row.speedups().items())
    yield f"{row.name} (ms): {times}{ratios}{' DISTURBED' if row.disturbed else ''}"
    if shares := {engine: f"{share:.0%}" for engine, share in row.shares().items()}:
        seconds, cause = row.limit()
        yield f"  Share of the limit ({seconds * 1e3:.3g} ms at {cause}): {join_cells(shares)}"
    for measure in EXTRAS:
        if cells := measure.cells(row):
            yield f"  {measure.title}: {join_cells(cells | measure.ratios(row))}"
    for engine, reason in failures.items():
        yield f"  {engine} failed: {reason}"


def summary(rows: list[Row]) -> Iterator[str]:
    ratios = defaultdict(list)
    for row in rows:
        for engine, ratio in row.speedups().items():
            ratios[row.suite, engine].append(ratio)
    for (suite, engine), values in ratios.items():
        mean = statistics.geometric_mean(values) if all(values) else 0.0
        yield f"{suite} {engine}: geomean {mean:.2f}x, worst {min(values):.2f}x of the fastest peer"
    if disturbed := [row.name for row in rows if row.disturbed]:
        yield f"Timed while the machine was disturbed: {', '.join(disturbed)}"


def markdown(rows: list[Row]) -> str:
    blocks = [
        "Milliseconds per call, fastest in bold.",
        _format_table(rows, _format_time_cells),
        "\n".join(f"- {line}" for line in summary(rows)),
    ]
    for measure in EXTRAS:
        if any(map(measure.cells, rows)):
            table = _format_table(rows, lambda row, m=measure: m.cells(row) | m.ratios(row))
            blocks += [f"{measure.title}:", table]
    return "\n\n".join(filter(None, blocks))


def _format_time_cells(row: Row) -> dict[str, str]:
    cells = TIME.cells(row)
    if times := row.figures("seconds"):
        fastest = min(times, key=times.__getitem__)
        cells[fastest] = f"**{cells[fastest]}**"
        cells["limit"] = row.limit()[1]
    cells |= {engine: "failed" for engine, entry in row.entries.items() if entry.failed}
    cells |= {f"{engine} speed-up": f"{x:.2f}x" for engine, x in row.speedups().items()}
    for engine, share in row.shares().items():
        cells[f"{engine if engine in TREADLE_ENGINES else 'fastest peer'} share"] = f"{share:.0%}"
    return cells


def _format_table(rows: list[Row], format_cells: Callable[[Row], dict[str, str]]) -> str:
    cells = [format_cells(row) for row in rows]
    used = dict.fromkeys(column for row in cells for column in row)
    columns = [engine for engine in ENGINES if engine in used]
    columns += [column for column in used if column not in ENGINES]
    table = [["case", *columns], ["---", *["--:"] * len(columns)]]
    for row, row_cells in zip(rows, cells, strict=True):
        name = f"{row.name} (disturbed)" if row.disturbed else row.name
        table.append([name, *(row_cells.get(column, "") for column in columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in table)
