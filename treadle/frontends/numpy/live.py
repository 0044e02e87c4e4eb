"""Operations on captured arrays that are large, or that change between calls.

NumPy evaluates them eagerly, since Python may need the result. They are also recorded, so that
unless Python does, the elements are neither compiled in nor compared at each call.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.types import Array
from treadle.frontends.numpy.known import is_supported
from treadle.frontends.numpy.memory import Memory
from treadle.frontends.numpy.steps import HostExpression
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer

if TYPE_CHECKING:
    from treadle.frontends.numpy.trace import Trace

MAX_LIVE_OPS = 1000
"""A long loop over concrete values is better run once, while tracing."""


def evaluate_and_record(
    trace: Trace,
    evaluate: Callable[[], object],
    record: Callable[[], object],
    operands: Sequence[Tracer],
    targets: Sequence[Tracer],
) -> object:
    """Run `record` on the tape and `evaluate` in NumPy. At most one of `targets` is written."""
    traced: object = None
    elements = targets[0].memory.known if targets else None
    with suppress(Exception):  # NumPy accepts more than the rules; then only `evaluate` applies.
        traced = record()
    written = None
    if targets and targets[0].memory.known is None:
        written, targets[0].memory.known = targets[0].memory.value, elements
    frozen_before = set(trace.frozen)
    result = evaluate()
    sources = frozenset().union(*[x.memory.sources for x in operands])

    def mark_live(memory: Memory, value: SSAValue) -> None:
        memory.value, memory.value_scope = value, trace.scope
        memory.sources, memory.live = sources, True
        trace.frozen &= frozen_before

    if written is not None:
        mark_live(targets[0].memory, written)
    elif isinstance(traced, Tracer) and type(traced) in (Tracer, ScalarTracer) and not targets:
        if issubclass(type(result), np.inexact) and is_supported(np.asarray(result).dtype):
            result = _make_concrete_scalar(trace, np.asarray(result), sources)
        if (
            isinstance(result, Tracer)
            and result.fills_memory
            and all(result.memory is not x.memory for x in operands)
            and (result.dtype, result.shape) == (traced.dtype, traced.shape)
        ):
            mark_live(result.memory, traced.value)
    return result


def _make_concrete_scalar(trace: Trace, element: Array, sources: frozenset[int]) -> ScalarTracer:
    frozen = trace.frozen

    def read_value() -> object:
        frozen.update(sources)
        return element[()]

    scalar = ScalarTracer(trace, element.dtype, (), Memory(None, trace.scope))
    scalar.memory.known, scalar.host_expression = element, HostExpression(read_value)
    scalar.with_concrete_elements(element)
    return scalar
