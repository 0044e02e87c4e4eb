"""Wraps a pass file as a module pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.arg_spec import ArgSpec

from treadle.dialects.graph import GraphOp
from treadle.passes.graph.dce import GraphDcePass
from treadle.passes.graph.infer_shapes import InferShapesPass
from treadle.passes.manager import UserPass
from treadle.passes.remarks import remark
from treadle.patterns.files import PassFile, find_pass_files
from treadle.patterns.reports import Report, nearest, publish_report
from treadle.patterns.rewriting import replace_matches
from treadle.patterns.search import Search
from treadle.patterns.terms import TermGraph


@dataclass(frozen=True)
class ApplyPatternPass(UserPass):
    """Replace each match of the `pattern` in a Python file by the file's `replacement`.

    With a pattern of `np.log(1 + x)` and a replacement of `np.log1p(x)`:

    Before:
        %s = graph.add %x, %one
        %y = graph.log %s

    After:
        %y = graph.log1p %x
    """

    name = "apply-pattern"
    file: str

    @cached_property
    def source(self) -> PassFile:
        return PassFile(Path(self.file).absolute())

    @property
    def place(self) -> str:
        return self.source.place_of(self.source.replacement)

    def __str__(self) -> str:
        return str(ArgSpec(ApplyPatternPass.name, {"file": (self.file,)}))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        name, count, misses = Path(self.file).stem, 0, []
        InferShapesPass().apply(ctx, op)
        blocks = dict.fromkeys(inner.parent for inner in op.walk() if isinstance(inner, GraphOp))
        for block in filter(None, blocks):
            search = Search(self.source, graph := TermGraph(block))
            for match in search.matches:
                remark(match.outputs[0][0].host or op, f"replaced by {name}")
            if search.matches:
                replace_matches(graph, search.matches)
            elif not count:
                misses.append(search.nearest_miss())
            count += len(search.matches)
        if count:
            GraphDcePass().apply(ctx, op)
        publish_report(Report(name, count, nearest(misses)))


def load_passes(paths: Sequence[Path]) -> list[ApplyPatternPass]:
    """Return a validated pass for each file in `paths`, named after the file."""
    passes: list[ApplyPatternPass] = [
        type(ApplyPatternPass.__name__, (ApplyPatternPass,), {"name": file.stem})(str(file))
        for file in find_pass_files(paths)
    ]
    return [pattern_pass for pattern_pass in passes if pattern_pass.source]
