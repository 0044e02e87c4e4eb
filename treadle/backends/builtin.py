"""The builtin backend: runs the entry function, and delegates all computation to other backends."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from statistics import median
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from treadle.backend_interface import DENSE, Backend, Run, to_dense_layout
from treadle.backends.subgraph import Subgraph, get_constant_array
from treadle.dialects import backend
from treadle.dialects.backend import (
    BUILTIN,
    collect_builtin_blocks,
    get_assigned_backend,
    is_constant,
)
from treadle.dialects.interpreter import Interpreter, bind_sizes
from treadle.dialects.program import get_entry_function, get_module_functions, get_used_values
from treadle.dialects.types import has_shape
from treadle.errors import BackendError
from treadle.options import Options
from treadle.runtime.timing import time_calls


def make_converter(backends: Mapping[str, Backend], source: str, to: str) -> Callable[[Any], Any]:
    """Return the function that converts a tensor from the backend `source` to the backend `to`."""
    convert = to_dense_layout if to == BUILTIN else backends[to].from_numpy
    return (
        convert if source == BUILTIN else lambda tensor: convert(backends[source].to_numpy(tensor))
    )


def get_backend_layouts(backends: Mapping[str, Backend]) -> dict[str, list[str]]:
    """Map each backend to its output layout, followed by the other layouts that it accepts."""
    return {BUILTIN: [DENSE]} | {name: [x.layout, *x.also_reads] for name, x in backends.items()}


@dataclass
class OpTrace:
    """The trace of one partition or permute during one call of the program."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]
    """`inputs` and `outputs` are those of its first execution."""
    seconds: float = 0
    count: int = 0


class EntryExecutor:
    def __init__(self, module: ModuleOp, backends: Mapping[str, Backend], options: Options) -> None:
        self.function, functions = get_entry_function(module), get_module_functions(module)
        self.subgraphs: dict[Operation, Subgraph] = {}
        self.steps: dict[Operation, Run] = {}
        self.schedules = {
            x: _build_schedule(x) for x in collect_builtin_blocks(self.function.body.block)
        }
        self.constants: dict[SSAValue, Any] = {}
        for op in (op for block in self.schedules for op in block.ops):
            if isinstance(op, backend.RunOp):
                self.subgraphs[op] = Subgraph.of(functions[op.partition.data])
                self.steps[op] = backends[get_assigned_backend(op)].compile(
                    self.subgraphs[op], options
                )
            elif isinstance(op, backend.PermuteOp):
                self.steps[op] = _wrap_converter(make_converter(backends, *op.ends))
            elif is_constant(op):
                self.constants[op.results[0]] = _make_read_only(get_constant_array(op))
        self._has_input_shapes = all(map(has_shape, self.function.args))

    def __call__(
        self, inputs: Sequence[Any], visits: dict[Operation, OpTrace] | None = None
    ) -> list[Any]:
        sizes = bind_sizes(self.function.args, inputs) if self._has_input_shapes else {}
        return _Call(self, sizes, visits).run_body(self.function.body.block, inputs, self.constants)

    def trace(self, inputs: Sequence[Any]) -> dict[Operation, OpTrace]:
        visits: dict[Operation, OpTrace] = {}
        self(inputs, visits)
        return visits

    def trace_median_times(self, inputs: Sequence[Any], seconds: float) -> dict[Operation, OpTrace]:
        """Return a trace with each op's median time, over the calls that fit in `seconds`."""
        visits = self.trace(inputs)
        samples: dict[Operation, list[float]] = defaultdict(list)

        def record_sample() -> None:
            for op, visit in self.trace(inputs).items():
                samples[op].append(visit.seconds)

        time_calls(record_sample, seconds)
        return {op: replace(x, seconds=median(samples[op] or [0])) for op, x in visits.items()}


def _make_read_only(array: Any) -> Any:
    """Return a read-only view of `array`, so that a program that returns it makes a copy."""
    return None if array is None else np.broadcast_to(to_dense_layout(array), array.shape)


def _wrap_converter(convert: Callable[[Any], Any]) -> Run:
    return lambda tensor: [convert(tensor)]


def _build_schedule(block: Block) -> list[tuple[Operation, list[SSAValue]]]:
    """Return each op to execute in `block`, with the tensors whose last use it is."""
    last_user = {x: op for op in block.ops for x in get_used_values(op)}
    return [
        (op, [x for x in dict.fromkeys(get_used_values(op)) if last_user[x] is op])
        for op in list(block.ops)[:-1]
        if not is_constant(op)
    ]


class _Call(Interpreter):
    """Executes one call. `Interpreter` implements the control flow ops of `graph`."""

    def __init__(
        self,
        entry: EntryExecutor,
        sizes: Mapping[str, int],
        visits: dict[Operation, OpTrace] | None,
    ) -> None:
        super().__init__(sizes)
        self._entry, self._visits = entry, visits

    def run_body(
        self, block: Block, arrays: Sequence[Any], outer: Mapping[SSAValue, Any]
    ) -> list[Any]:
        tensors = dict(outer)
        tensors.update(zip(block.args, arrays, strict=True))
        for op, dead_tensors in self._entry.schedules[block]:
            tensors.update(zip(op.results, self.run(op, tensors), strict=True))
            for tensor in dead_tensors:
                del tensors[tensor]
        assert block.last_op
        return [tensors[x] for x in block.last_op.operands]

    def run(self, op: Operation, tensors: Mapping[SSAValue, Any]) -> list[Any]:
        operands = [tensors[x] for x in op.operands]
        if op in self._entry.steps:
            return self._run_step(op, operands)
        match op:
            case backend.ExtentOp():
                return [np.empty((self.size(op.size.data), 0), np.int8)]
            case backend.IfOp():
                return self.run_body(op.regions[not operands[0]].block, (), tensors)
            case backend.LoopOp():
                return self._run_loop(op, operands, tensors)
        return super().run(op, tensors)

    def _run_step(self, op: Operation, operands: Sequence[Any]) -> list[Any]:
        start = time.perf_counter()
        outputs = self._entry.steps[op](*operands)
        if not isinstance(outputs, list | tuple) or len(outputs) != len(op.results):
            backend = get_assigned_backend(op)
            message = f"the backend {backend} must return a list of {len(op.results)} tensors"
            raise BackendError(message, self._entry.subgraphs[op].nodes[0].place)
        if self._visits is not None:
            visit = self._visits.setdefault(op, OpTrace(operands, outputs))
            visit.seconds += time.perf_counter() - start
            visit.count += 1
        return list(outputs)

    def _run_loop(
        self, op: backend.LoopOp, operands: Sequence[Any], tensors: Mapping[SSAValue, Any]
    ) -> list[Any]:
        from treadle.backends.onnx_parts import (
            make_empty_scan_output,  # Other frontends need not import onnx.
        )

        trip_count, initial_condition, *iter_args = operands
        condition = np.array(True) if initial_condition is None else initial_condition
        scan_outputs: list[list[Any]] = [[] for _ in op.results[len(iter_args) :]]
        for iteration in count() if trip_count is None else range(trip_count.item()):
            if initial_condition is not None and not condition:
                break
            arguments = [np.array(iteration), condition, *iter_args]
            condition, *results = self.run_body(op.body.block, arguments, tensors)
            iter_args = results[: len(iter_args)]
            for scan_output, row in zip(scan_outputs, results[len(iter_args) :], strict=False):
                scan_output.append(row)
        assert op.body.block.last_op
        rows = op.body.block.last_op.operands[1 + len(iter_args) :]
        stacks = [
            np.stack(x) if x else make_empty_scan_output(row)
            for x, row in zip(scan_outputs, rows, strict=False)
        ]
        return [*iter_args, *stacks]
