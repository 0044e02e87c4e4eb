"""The available cases: the built-in ones, and those named on the command line."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import cases
from case import BenchmarkError, Case, FileCase, Shape, formula, index_cases_by_name
from store import HUB


@formula("warm-up", (24, 40))
def warm_up(xp, x):
    """Compiled before another case, to leave an engine's one-time set-up out of that one's time."""
    return xp.sum(xp.tanh(x) * x, axis=-1)


@dataclass(frozen=True)
class Catalog:
    """Loads cases by name. Unlike a case, it can be pickled and sent to a worker process."""

    scripts: tuple[Path, ...] = ()
    files: tuple[FileCase, ...] = ()

    def load(self) -> dict[str, Case]:
        values = [*vars(cases).values(), *self.files]
        for script in self.scripts:
            values += runpy.run_path(str(script)).values()
        return index_cases_by_name(values)

    def named(self, name: str) -> Case:
        return warm_up if name == warm_up.name else self.load()[name]

    def select(self, names: list[str]) -> list[Case]:
        """Return the file cases and the cases and suites in `names`; with neither, all cases."""
        all_cases = self.load().values()
        requested = {*names, *(file.name for file in self.files)}
        if unknown := requested - {name for case in all_cases for name in (case.name, case.suite)}:
            suites = ", ".join(dict.fromkeys(case.suite for case in all_cases))
            raise BenchmarkError(f"no suite or case named {min(unknown)}; the suites are {suites}")
        return [case for case in all_cases if not requested or requested & {case.name, case.suite}]


def is_file(name: str) -> bool:
    return name.startswith(HUB) or name.endswith(".onnx")


def create_file_cases(
    sources: list[str], shapes: dict[str, Shape], float_source: str | None
) -> tuple[FileCase, ...]:
    if (shapes or float_source) and not sources:
        raise BenchmarkError("--shape and --float-model describe an ONNX file, and none is given")
    names = [Path(source).name for source in sources]
    if len(set(names)) < len(names):
        names = [source.replace("/", "_") for source in sources]
    float_source = float_source and _resolve_source(float_source)
    return tuple(
        FileCase(name, "given", _resolve_source(source), shapes, float_source=float_source)
        for name, source in zip(names, sources, strict=True)
    )


def _resolve_source(source: str) -> str:
    if source.startswith(HUB):
        return source
    if not Path(source).is_file():
        raise BenchmarkError(f"{source}: no such file")
    return str(Path(source).absolute())
