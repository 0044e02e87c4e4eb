"""The results of `explain`, and the self-contained HTML page that shows them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from treadle.dialects.program import SizeHints
from treadle.explain.kernels import Loop, Summary
from treadle.explain.limits import Machine
from treadle.explain.plan import Buffer, Step
from treadle.explain.recorder import Remark, Snapshot
from treadle.explain.sources import Node
from treadle.runtime.clocks import KernelTime
from treadle.runtime.files import open_output_file
from treadle.runtime.target import find_target

_SCRIPTS = ("common", "graph", "kernels", "memory", "passes", "main")


@dataclass(frozen=True)
class Kernel:
    name: str
    seconds: float
    """Per program call, summed over all `launches`. The other fields are per launch."""
    launches: int
    flops: int
    bytes: int
    compute_share: float
    """Its FLOPS, as a fraction of the machine's peak."""
    memory_share: float
    """Its bandwidth, as a fraction of the machine's peak for that working set size."""
    loops: Sequence[Loop]
    ir: str


def rate_kernel(
    name: str, summary: Summary, time: KernelTime | None, sizes: SizeHints, machine: Machine
) -> Kernel:
    flops, byte_count = (
        max(sizes.estimate(amount), 0) for amount in (summary.flops, summary.bytes)
    )
    seconds, launches = time or (0, 0)
    rate = launches / seconds if seconds else 0
    compute = rate * flops and rate * flops / machine.peak_flops
    memory = rate * byte_count and rate * byte_count / machine.bandwidth(byte_count)
    return Kernel(
        name, seconds, launches, flops, byte_count, compute, memory, summary.loops, summary.ir
    )


def describe_target(name: str) -> str:
    target = find_target(name)
    return f"{target.name} with {8 * target.vector_bytes}-bit vectors"


@dataclass(frozen=True, repr=False)
class Report:
    """Call `save` to view it in a browser. A notebook renders it directly."""

    title: str
    target: str
    threads: int
    inputs: Sequence[str]
    sizes: Mapping[str, int]
    kernels: Sequence[Kernel]
    """Sorted by descending time."""
    steps: Sequence[Step]
    nodes: Mapping[str, Node]
    remarks: Sequence[Remark]
    buffers: Sequence[Buffer]
    weight_bytes: int
    passes: Sequence[Snapshot]

    @property
    def html(self) -> str:
        def read_asset(name: str) -> str:
            return (files("treadle.explain") / "page" / name).read_text("utf-8")

        return Template(read_asset("page.html")).substitute(
            style=read_asset("page.css"),
            script="\n".join(read_asset(f"{name}.js") for name in _SCRIPTS),
            # Escape `<`, so that no name in the data can close the enclosing HTML element.
            data=json.dumps(asdict(self), separators=(",", ":")).replace("<", "\\u003c"),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        with open_output_file(Path(path)) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        size = 'style="width: 100%; height: 720px; border: 0"'
        return f'<iframe sandbox="allow-scripts" {size} srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<treadle report on {self.title}: {len(self.kernels)} kernels; use .save(path)>"
