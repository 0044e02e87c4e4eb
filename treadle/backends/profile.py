"""Times a mixed program: as partitioned, or each node on each backend that supports it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from itertools import permutations
from statistics import median
from textwrap import shorten
from typing import Any

from xdsl.ir import Operation

from treadle.backends.builtin import OpTrace, get_backend_layouts, make_converter
from treadle.backends.measured import Times, TimeTable, format_tensor_name, format_transfer_key
from treadle.backends.native import NativePartition
from treadle.backends.program import MixedProgram
from treadle.dialects.backend import (
    BUILTIN,
    PermuteOp,
    RunOp,
    get_assigned_backend,
    get_value_backend,
)
from treadle.options import Options
from treadle.passes.progress import report_progress, show_progress
from treadle.passes.seeding import Inputs
from treadle.runtime.clocks import KernelTime, time_kernels
from treadle.runtime.timing import time_calls
from treadle.sources import Source

_MAX_TITLE_LENGTH = 50


def time_steps(
    program: MixedProgram, inputs: Sequence[Any], seconds: float
) -> dict[str, KernelTime]:
    """Time each kernel of the native partitions, each other partition, and the permutes."""
    entry, times = program.entry, dict[str, KernelTime]()
    for op, visit in entry.trace_median_times(inputs, seconds).items():
        if isinstance(op, PermuteOp):
            elapsed, count = times.get(op.title, (0, 0))
            times[op.title] = KernelTime(elapsed + visit.seconds, count + visit.count)
            continue
        assert isinstance(op, RunOp)
        if isinstance(run := entry.steps[op], NativePartition):
            executable = run.get_compiled_program(visit.inputs)[1].executable_for(visit.inputs)
            kernels = time_kernels(executable, visit.inputs, seconds / len(entry.subgraphs))
            for name, (elapsed, count) in kernels.items():
                total = KernelTime(elapsed * visit.count, count * visit.count)
                times[f"{op.partition.data}/{name}"] = total
        else:
            types = ", ".join(dict.fromkeys(node.op_type for node in entry.subgraphs[op].nodes))
            title = f"{op.partition.data}: {shorten(types, _MAX_TITLE_LENGTH)}"
            times[title] = KernelTime(visit.seconds, visit.count)
    return times


def profile_backends(
    source: Source, options: Options, given: Inputs, seed: int, seconds: float
) -> Times:
    """`seconds` is divided among the nodes, and excludes their compilation time."""
    with show_progress(True):
        program = MixedProgram(source, options, alone=True)
        inputs = program.seeded(given, seed)
        visits = {op: x for op, x in program.entry.trace(inputs).items() if isinstance(op, RunOp)}
        profiler = _Profiler(program, seconds / max(len(visits), 1))
        nodes: TimeTable = {}
        transfers = {
            format_tensor_name(x): profiler.time_transfers(BUILTIN, array, 1)
            for x, array in zip(program.entry.function.args, inputs, strict=True)
        }
        for op, visit in visits.items():
            subgraph = program.entry.subgraphs[op]
            report_progress(f"timing {subgraph.nodes[-1].name}")
            nodes[subgraph.nodes[-1].name] = profiler.time_computation(op, visit)
            for x, tensor in zip(subgraph.outputs, visit.outputs, strict=True):
                transfers[format_tensor_name(x)] = profiler.time_transfers(
                    get_assigned_backend(op), tensor, visit.count
                )
    return Times(nodes, transfers)


class _Profiler:
    def __init__(self, program: MixedProgram, seconds: float) -> None:
        self._program, self._seconds = program, seconds / len(program.members)
        self._backends, self._layouts = program.members, get_backend_layouts(program.members)

    def _convert_tensor(self, to: str, source: str, tensor: Any) -> Any:
        return tensor if to == source else make_converter(self._backends, source, to)(tensor)

    def time_computation(self, op: Operation, visit: OpTrace) -> dict[str, float]:
        subgraph, row = self._program.entry.subgraphs[op], {}
        for name, backend in self._backends.items():
            if name == get_assigned_backend(op):
                run = self._program.entry.steps[op]
            elif not any(map(backend.refusal, subgraph.nodes)):
                run = backend.compile(subgraph, self._program.options.for_one_backend())
            else:
                continue
            pairs = zip(op.operands, visit.inputs, strict=True)
            inputs = [
                self._convert_tensor(name, get_value_backend(x), tensor) for x, tensor in pairs
            ]
            row[name] = visit.count * _measure_median(partial(run, *inputs), self._seconds)
        return row

    def time_transfers(self, producer: str, tensor: Any, count: int) -> dict[str, float]:
        """Charge one copy even for a shared layout: a transferred tensor is stored, not fused."""
        store_time = _measure_median(
            partial(deepcopy, self._convert_tensor(BUILTIN, producer, tensor)), 0
        )
        row = {}
        for source, to in permutations(self._layouts, 2):
            seconds = 0 if BUILTIN in (source, to) else store_time
            if self._layouts[source][0] not in self._layouts[to]:
                converted = self._convert_tensor(source, producer, tensor)
                seconds += _measure_median(
                    partial(make_converter(self._backends, source, to), converted), 0
                )
            row[format_transfer_key(source, to)] = count * seconds
        return row


def _measure_median(call: Callable[[], object], seconds: float) -> float:
    return median(time_calls(call, seconds))
