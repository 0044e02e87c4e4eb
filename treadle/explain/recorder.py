"""Records the information that is available only at each level of the IR."""

import base64
import zlib
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import LaunchOp, StageOp
from treadle.dialects.printing import format_ir
from treadle.dialects.program import get_entry_function, get_module_functions, walk_tensor_ops
from treadle.explain.kernels import Summary, summarize, summarize_opaque
from treadle.explain.plan import Plan
from treadle.explain.sources import Sources
from treadle.passes.manager import PassManager, PassRun, UserPass


@dataclass(frozen=True)
class Remark:
    pass_name: str
    place: str | None
    text: str


@dataclass(frozen=True)
class Snapshot:
    """The IR after one pass."""

    name: str
    seconds: float
    ops: int
    packed: str | None
    """The IR text, compressed and base64-encoded. None if the pass changed nothing."""


class Recorder:
    """A source may be compiled several times. Only the last, which runs the call, is recorded."""

    plan: Plan

    def __init__(self) -> None:
        self._pending_remarks: list[tuple[str | None, str]] = []

    def watch(self, manager: PassManager) -> None:
        module = manager.module
        self.sources = Sources(get_entry_function(module))
        self.passes = [take_ir_snapshot("source", module)]
        self.remarks: dict[Remark, None] = {}
        self.kernels: dict[str, Summary] = {}
        self._summarize_kernels(module)
        manager.instruments.append(self._after_pass)

    def collect_remark(self, op: Operation, text: str) -> None:
        self._pending_remarks.append((get_op_location(op), text))

    def _after_pass(self, run: PassRun) -> None:
        name, packed = run.applied.name, _compress_ir(run.module) if run.changed else None
        self.passes.append(Snapshot(name, run.seconds, run.op_count, packed))
        self.remarks |= dict.fromkeys(Remark(name, *pending) for pending in self._pending_remarks)
        self._pending_remarks.clear()
        if isinstance(run.applied, UserPass):  # The ops that it inserts count as source.
            self.sources = Sources(get_entry_function(run.module))
        elif name == "plan-memory":
            entry = get_entry_function(run.module)
            self.plan = Plan(entry, self.sources)
            for op in walk_tensor_ops(entry.body.block):
                if isinstance(op, LaunchOp) and op.kernel.data not in self.kernels:
                    self.kernels[op.kernel.data] = summarize_opaque(op)
        elif name in ("fuse-stages", "reuse-buffers") and run.changed:
            self._summarize_kernels(run.module)

    def _summarize_kernels(self, module: ModuleOp) -> None:
        functions = get_module_functions(module)
        launches = (
            x
            for x in walk_tensor_ops(get_entry_function(module).body.block)
            if isinstance(x, LaunchOp)
        )
        self.kernels = {
            name: summarize(functions[name])
            for name in dict.fromkeys(launch.kernel.data for launch in launches)
            if any(isinstance(op, StageOp) for op in functions[name].body.ops)
        }


def take_ir_snapshot(name: str, module: ModuleOp) -> Snapshot:
    return Snapshot(name, 0, sum(1 for _ in module.walk()), _compress_ir(module))


def _compress_ir(module: ModuleOp) -> str:
    return base64.b64encode(zlib.compress(format_ir(module, elide=True).encode())).decode()
