"""Converts a traced function's results and writes into a program and its calling convention."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from treadle.dialects.graph.constants import Elements
from treadle.dialects.types import Array, Spec
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.convention import Assemble, Convention, Write, as_complex
from treadle.frontends.numpy.faults import format_user_location
from treadle.frontends.numpy.order import is_column_major
from treadle.frontends.numpy.replay import Recording
from treadle.frontends.numpy.rolling import reroll_loops
from treadle.frontends.numpy.selection import Selection
from treadle.frontends.numpy.steps import Steps
from treadle.frontends.numpy.tape import (
    Constant,
    Input,
    Slots,
    TapeRegion,
    Value,
    as_tape_values,
    close_tape_regions,
)
from treadle.frontends.numpy.trace import Trace
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer
from treadle.frontends.numpy.trees import (
    PLAIN_ARRAYS,
    as_node,
)

_IMMUTABLE = (type(None), int, float, complex, str, bytes, range, type, Enum, np.generic, np.dtype)


@dataclass(frozen=True)
class TracedFunction:
    recording: Recording
    convention: Convention
    literals: Sequence[object]

    @cached_property
    def module(self) -> ModuleOp:
        """Its inputs are the arguments, and then the captured arrays and computed numbers."""
        return self.recording.build()

    def is_equivalent_trace(self, other: TracedFunction) -> bool:
        """Return whether `other`, a second trace of the same call, has equal ops and literals."""
        first, second = ([np.asarray(x).tobytes() for x in t.literals] for t in (self, other))
        return first == second and self.recording == other.recording


class Argument(NamedTuple):
    slot: int
    tracer: Tracer


def _are_plain_arrays(parts: Sequence[object]) -> bool:
    return all(type(x) is Tracer and x.dtype.kind != "c" and not is_column_major(x) for x in parts)


def finish_trace(
    trace: Trace, result: object, arguments: Sequence[Argument], required_inputs: Sequence[Input]
) -> TracedFunction:
    outputs: list[SSAValue] = []
    output_indices: dict[int, int] = {}
    changed = {id(x): slot for slot, x in arguments if x.memory.writes}

    def plan_tracer(tree: Tracer) -> Assemble:
        if type(tree) is Selection:
            raise tree.refusal("returning it")
        if id(tree) in changed or (
            tree.host_expression is not None and tree.host_expression.slot is not None
        ):
            trace.check_tracer_owner(tree)
            slot = (
                trace.steps.get_expression_slot(tree.host_expression)
                if tree.host_expression
                else changed[id(tree)]
            )
            return lambda arrays, slots: slots[slot]
        is_transposed = is_column_major(tree)
        if (index := output_indices.setdefault(id(tree), len(outputs))) == len(outputs):
            value = trace.tracer(tree).value
            value = (
                trace.builder.transpose(value, range(tree.ndim)[::-1]) if is_transposed else value
            )
            outputs.append(trace.builder.interleaved(value))
        view: Callable[[Array], Array] = np.asarray
        if tree.dtype.kind == "c":
            view = as_complex
        if is_transposed:
            return lambda arrays, slots: view(arrays[index]).T
        if tree.get_imitated_type() in (bool, int, float, complex):
            return lambda arrays, slots: view(arrays[index]).item()
        if isinstance(tree, ScalarTracer):
            return lambda arrays, slots: view(arrays[index])[()]
        return lambda arrays, slots: view(arrays[index])

    def plan_tree(tree: object) -> Assemble:
        if node := as_node(tree):
            first, parts, rebuild = len(outputs), list(map(plan_tree, node.children)), node.rebuild
            if len(outputs) - first == len(parts) and _are_plain_arrays(node.children):
                output_slice = slice(first, len(outputs))
                if [output_indices.get(id(x)) for x in node.children] == [
                    *range(first, len(outputs))
                ]:
                    return lambda arrays, slots: rebuild(arrays[output_slice])
            return lambda arrays, slots: rebuild([part(arrays, slots) for part in parts])
        if isinstance(tree, Tracer):
            if tree.known is None or tree.memory.sources:
                return plan_tracer(tree)
            tree = tree.known
        trace.steps.literals.append(tree)
        if isinstance(tree, _IMMUTABLE):
            return lambda arrays, slots: tree
        if type(tree) in PLAIN_ARRAYS:
            concrete = copy(tree)
            return lambda arrays, slots: copy(concrete)
        raise UnsupportedError(
            f"cannot return a {type(tree).__name__}; return arrays and numbers, alone or in "
            "tuples, lists and dicts",
            format_user_location(),
        )

    assemble = plan_tree(result)
    parts = result if type(result) is tuple and len(result) > 1 else [result]
    is_plain = len(parts) == len(outputs) and _are_plain_arrays(parts)
    writes, overwritten = [], {}
    for memory in trace.outside:
        if memory.writes and memory.slot is not None:
            writes.append(Write(len(outputs), memory.slot, memory.name))
            if memory.slot in trace.inputs:  # A span is read-only: its gaps are not its own.
                overwritten[len(outputs)] = trace.inputs[memory.slot]
            outputs.append(trace.builder.interleaved(trace.contents(memory)))
    recording, inputs = _build_recording(
        trace, as_tape_values(outputs), [*required_inputs, *overwritten.values()]
    )
    recording = replace(recording, overwrites={n: inputs.index(x) for n, x in overwritten.items()})
    input_slots = [_stack_slots(trace.steps, x.slots) for x in inputs]
    convention = Convention(
        trace.steps,
        input_slots,
        len(outputs),
        None if is_plain and not writes else assemble,
        writes,
    )
    return TracedFunction(recording, convention, trace.steps.literals)


def _build_recording(
    trace: Trace, outputs: Sequence[Value], required_inputs: Sequence[Input]
) -> tuple[Recording, list[Input]]:
    parameters = list(dict.fromkeys(required_inputs))
    nodes = reroll_loops(trace.builder, trace.builder.nodes, outputs)
    (body,), free_values, numbers = close_tape_regions(TapeRegion(parameters, nodes, outputs))
    leaves: list[Spec | Elements] = [
        Elements(x.array) if isinstance(x, Constant) else x.spec
        for x in (*parameters, *free_values)
    ]
    inputs = [x for x in (*parameters, *free_values) if isinstance(x, Input)]
    return Recording(body, numbers, tuple(leaves)), inputs


def _stack_slots(steps: Steps, slots: Slots) -> int:
    if isinstance(slots, int):
        return slots
    return steps.add(lambda *rows: np.array(rows), *[_stack_slots(steps, row) for row in slots])
