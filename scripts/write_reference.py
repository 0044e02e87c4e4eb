"""Prints the reference of dialects and passes, from their definitions and docstrings.

python scripts/write_reference.py > docs/reference.md
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, fields

from xdsl.irdl import OptPropertyDef
from xdsl.passes import ModulePass

from treadle.dialects import backend, graph, loop
from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.syntax import SettingsOp
from treadle.options import Options
from treadle.passes.discovery import discover_passes
from treadle.passes.manager import flatten_passes
from treadle.pipeline import LEVELS, pipeline

KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "w": "i32"}
INTRODUCTION = """\
# Dialect and pass reference

Written from the source by `make reference`.

Ops share one syntax, except for `loop.for` and `loop.parallel`. A positional setting is written
without its name, and `graph` ops may leave out their type:

```
%result = dialect.op %operand, ... positional name = value ... with %operand, ... {body} : type
```

Signless integers are signed. A tensor's encoding gives an expression for each `?`, as in
`tensor<?x64x?xf32, #treadle.dims<batch, length + 1>>`. Sizes and indices are built from integers,
names, `+`, `-`, `*`, `floordiv`, `mod`, `min` and `max`."""


def format_docstring(documented: object) -> str:
    """Return the docstring of `documented` as Markdown, with its indented examples fenced."""

    def fence(example: re.Match[str]) -> str:
        return f"\n\n```mlir\n{textwrap.dedent(example[1]).rstrip()}\n```\n"

    text = inspect.cleandoc(documented.__doc__ or "")
    return re.sub(r"(?:(?<=:)\n+|\n\n)((?: {4}.*\n?)+)", fence, text).rstrip()


def format_table(heading: str, rows: list[str]) -> str:
    rule = "|---" * (heading.count("|") + 1) + "|"
    return "\n".join([f"| {heading} |", rule, *(f"| {row} |" for row in rows)])


def describe_op(op: type[SettingsOp]) -> Iterator[str]:
    yield f"### {op.name}"
    yield format_docstring(op)
    properties = op.get_irdl_definition().properties
    settings = []
    for name, setting in op.get_property_types().items():
        notes = [setting.name.partition(".")[2]]
        notes += ["positional"] * (name in op.POSITIONAL)
        notes += ["optional"] * isinstance(properties[name], OptPropertyDef)
        settings.append(f"`{name}` ({', '.join(notes)})")
    facts = [f"Settings: {', '.join(settings)}."] if settings else []
    if issubclass(op, graph.GraphOp):
        operands = "1 or more" if op.ARITY is None else op.ARITY
        facts.insert(0, f"Kind: {op.KIND.name.lower()}. Operands: {operands}.")
    yield " ".join(facts)


def describe_pass(module_pass: type[ModulePass]) -> Iterator[str]:
    yield f"### {module_pass.name}"
    yield format_docstring(module_pass)
    options = [
        f"`{field.name}`" + ("" if field.default is MISSING else f" (default `{field.default}`)")
        for field in fields(module_pass)
    ]
    if options:
        yield f"Options: {', '.join(options)}."


def generate_pipeline_rows() -> Iterator[str]:
    for level in LEVELS:
        plans = [pipeline(Options(opt_level=n), level, level) for n in range(3)]
        columns = [", ".join(step.name for step in flatten_passes(plan)) for plan in plans]
        yield " | ".join([level, *columns])


def list_pass_names(**options: bool) -> list[str]:
    return [step.name for step in flatten_passes(pipeline(Options(**options)))]


def generate_paragraphs() -> Iterator[str]:
    yield INTRODUCTION
    yield "## Elementwise functions"
    yield "Each is an op in both dialects, such as `graph.add` and `loop.add`."
    groups: dict[tuple[int, str], list[str]] = {}
    for function in FUNCTIONS.values():
        kinds = ", ".join(KINDS[kind] for kind in function.kinds)
        groups.setdefault((function.arity, kinds), []).append(f"`{function.name}`")
    rows = [f"{n} | {kinds} | {', '.join(names)}" for (n, kinds), names in sorted(groups.items())]
    yield format_table("Operands | Element types | Functions", rows)
    for package, dialect in ((graph, graph.Graph), (loop, loop.Loop)):
        yield f"## The {dialect.name} dialect"
        yield format_docstring(package)
        for op in dialect.operations:
            if issubclass(op, SettingsOp) and not issubclass(op, package.FunctionOp):
                yield from describe_op(op)
    yield "## The backend dialect"
    yield format_docstring(backend)
    for op in backend.Backends.operations:
        assert issubclass(op, SettingsOp)
        yield from describe_op(op)
    yield "## Pipelines"
    yield format_table("Level | -O0 | -O1 | -O2", list(generate_pipeline_rows()))
    optional = [name for name in list_pass_names(fp_contract=True) if name not in list_pass_names()]
    yield f"`fp_contract` adds {' and '.join(optional)}."
    yield "## Passes"
    for _, load in sorted(discover_passes().items()):
        yield from describe_pass(load())


def reference() -> str:
    return "\n\n".join(filter(None, generate_paragraphs())) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
