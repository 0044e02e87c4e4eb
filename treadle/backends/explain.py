"""The report on a multi-backend program, merged from the reports on its partitions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from xdsl.ir import Block, Operation, SSAValue

from treadle.backend_interface import describe_value
from treadle.backends.builtin import OpTrace
from treadle.backends.native import NativePartition
from treadle.compiling import compile_natively
from treadle.dialects.backend import (
    PermuteOp,
    RunOp,
    get_assigned_backend,
    get_body_blocks,
    get_node_name,
    is_constant,
)
from treadle.dialects.locations import get_op_name
from treadle.explain import explain
from treadle.explain.limits import Machine
from treadle.explain.plan import Buffer, Step
from treadle.explain.recorder import Remark, Snapshot, take_ir_snapshot
from treadle.explain.report import Kernel, Report, describe_target
from treadle.explain.sources import Node
from treadle.options import Options
from treadle.passes.progress import show_progress
from treadle.runtime.executable import Executable

if TYPE_CHECKING:
    from treadle.backends.program import MixedProgram


def explain_mixed(
    title: str, program: MixedProgram, inputs: Sequence[Any], seconds: float = 1.0
) -> Report:
    with show_progress():
        merged = _MergedReport(program, inputs, seconds)
    parameters = program.signature.inputs
    return Report(
        title=title,
        target=describe_target(program.options.target),
        threads=program.threads,
        inputs=[
            f"{parameter.name}: {describe_value(x)}"
            for parameter, x in zip(parameters, inputs, strict=True)
        ],
        sizes={},
        kernels=sorted(merged.kernels, key=lambda kernel: -kernel.seconds),
        steps=merged.steps,
        nodes=merged.nodes,
        remarks=merged.remarks,
        buffers=merged.buffers,
        weight_bytes=merged.weight_bytes,
        passes=merged.passes,
    )


class _MergedReport:
    """Reports a native partition as its kernels, and any other partition as one kernel."""

    def __init__(self, program: MixedProgram, inputs: Sequence[Any], seconds: float) -> None:
        self.steps: list[Step] = []
        self.kernels: list[Kernel] = []
        self.nodes: dict[str, Node] = {}
        self.remarks: list[Remark] = []
        self.buffers: list[Buffer] = []
        self.weight_bytes = 0
        self.passes: list[Snapshot] = [take_ir_snapshot("source", program.read().module)]
        self.passes.append(take_ir_snapshot("share out among backends", program.module))
        self._entry, self._producers = program.entry, dict[SSAValue, list[int]]()
        self._machine = Machine(program.options.target, program.threads)
        self._visits = self._entry.trace_median_times(inputs, seconds / 2)
        self._seconds = seconds / 2 / max(len(self._entry.subgraphs), 1)
        body, signature = self._entry.function.body.block, program.signature
        for parameter, argument, value in zip(signature.inputs, body.args, inputs, strict=True):
            self._add_step(
                Step("input", parameter.name, 0, [], [describe_value(value)], []), [argument]
            )
        self._add_block(body, 0)
        assert body.last_op
        outputs = zip(signature.outputs, body.last_op.operands, self._entry(inputs), strict=True)
        for parameter, x, value in outputs:
            self._add_step(
                Step(
                    "output",
                    parameter.name,
                    0,
                    self._find_producer_steps([x]),
                    [describe_value(value)],
                    [],
                )
            )

    def _add_step(self, step: Step, results: Sequence[SSAValue] = ()) -> None:
        self._producers |= {result: [len(self.steps)] for result in results}
        self.steps.append(step)

    def _find_producer_steps(self, tensors: Sequence[SSAValue]) -> list[int]:
        return sorted({index for x in tensors for index in self._producers.get(x, ())})

    def _add_block(self, block: Block, depth: int) -> None:
        for op in (op for op in list(block.ops)[:-1] if not is_constant(op)):
            visit, run = self._visits.get(op), self._entry.steps.get(op)
            if visit and isinstance(op, RunOp) and isinstance(run, NativePartition):
                self._add_native(op, run, visit, depth)
            else:
                self._add_opaque_op(op, visit, depth)
            for body in get_body_blocks(op):
                self._add_block(body, depth + 1)

    def _add_opaque_op(self, op: Operation, visit: OpTrace | None, depth: int) -> None:
        kind, name, locations = (
            "control",
            f"{get_op_name(op).partition('.')[2]} {get_node_name(op)}",
            [],
        )
        if isinstance(op, PermuteOp):
            name = op.title
        elif isinstance(op, RunOp):
            kind, name = "kernel", op.partition.data
            for node in self._entry.subgraphs[op].nodes:
                self.nodes[node.place] = Node(None, "", node.op_type.removeprefix("graph."))
                locations.append(node.place)
            seconds, count = (visit.seconds, visit.count) if visit else (0, 0)
            self.kernels.append(Kernel(name, seconds, count, 0, 0, 0, 0, (), ""))
        tensors = list(map(describe_value, visit.outputs)) if visit else []
        step = Step(
            kind, name.strip(), depth, self._find_producer_steps(op.operands), tensors, locations
        )
        arguments = [x for body in get_body_blocks(op) for x in body.args]
        self._add_step(replace(step, backend=get_assigned_backend(op)), [*op.results, *arguments])

    def _add_native(self, op: RunOp, run: NativePartition, visit: OpTrace, depth: int) -> None:
        def prepare(options: Options) -> tuple[Executable, Sequence[object]]:
            return compile_natively(source, options).executable_for(visit.inputs), visit.inputs

        source, prefix = run.get_compiled_program(visit.inputs)[0], f"{op.partition.data}/"
        part = explain("", run.options, prepare, self._seconds, self._machine)
        step_indices: list[
            list[int]
        ] = []  # The merged step indices for each step of the partition.
        operands, results = iter(op.operands), iter(op.results)
        for step in part.steps:
            reads = sorted(
                {index for local_index in step.reads for index in step_indices[local_index]}
            )
            step_indices.append([len(self.steps)])
            if step.kind == "input":
                step_indices[-1] = self._find_producer_steps([next(operands)])
            elif step.kind == "output":
                step_indices[-1], self._producers[next(results)] = [len(self.steps) - 1], reads
            else:
                name = prefix + step.name if step.kind == "kernel" else step.name
                self._add_step(replace(step, name=name, depth=depth + step.depth, reads=reads))
        base = max((buffer.offset + buffer.bytes for buffer in self.buffers), default=0)
        self.buffers += [
            Buffer(x.tensor, base + x.offset, x.bytes, [step_indices[n][0] for n in x.writers],
                   step_indices[x.last_step][0])
            for x in part.buffers
        ]  # fmt: skip
        self.kernels += [
            replace(x, name=prefix + x.name, seconds=x.seconds * visit.count,
                    launches=x.launches * visit.count)
            for x in part.kernels
        ]  # fmt: skip
        self.passes += [replace(x, name=prefix + x.name) for x in part.passes]
        self.remarks += [replace(x, pass_name=prefix + x.pass_name) for x in part.remarks]
        self.nodes |= part.nodes
        self.weight_bytes += part.weight_bytes
