"""The contents of each `Memory` of a trace, and the checks on reading and writing it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from treadle.dialects.types import Array, DType, Spec
from treadle.errors import DTypeError, UnsupportedError
from treadle.frontends.numpy import known
from treadle.frontends.numpy.complexes import ComplexTape, get_component_dtype
from treadle.frontends.numpy.faults import (
    TracingError,
    format_user_location,
)
from treadle.frontends.numpy.memory import Export, Layout, Memory, Scope, write
from treadle.frontends.numpy.steps import Steps
from treadle.frontends.numpy.tape import Input, Node
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer


class Storage:
    def __init__(self, argument_count: int) -> None:
        self.builder = ComplexTape()
        self.steps = Steps(argument_count)
        self.scope = self._outermost = Scope()
        self.inputs: dict[int, Input] = {}
        self.outside: list[Memory] = []
        """The arguments and the captured arrays."""
        self.frozen: set[int] = set()
        """The ids of the captured arrays whose elements are compiled in."""

    @property
    def active(self) -> bool:
        return self._outermost.open

    def check_active(self) -> None:
        if not self._outermost.open:
            raise TracingError(
                "a traced value outlived the call that made it; return it from the jitted "
                "function instead of storing it",
                format_user_location(),
            )

    def check_tracer_owner(self, tracer: Tracer) -> None:
        if tracer.owner is not self:
            tracer.owner.check_active()
            raise TracingError(f"{tracer!r} is another jitted call's; pass it as an argument")

    @contextmanager
    def nested(self) -> Iterator[list[Node]]:
        """Record a body of `cond` or of a loop."""
        outer, self.scope = self.scope, Scope()
        try:
            with self.builder.nested() as nodes:
                yield nodes
        finally:
            self.scope.open, self.scope = False, outer

    def _constant(self, array: Array) -> SSAValue:
        dtype = element_type(array.dtype)
        if array.size < 2:
            return self.builder.constant(array, dtype)
        parts = (array.real, array.imag) if dtype.kind == "c" else (array,)
        bits = [part.view(f"u{part.itemsize}") for part in parts]
        uniform = all(x.flat[0] == x.flat[-1] and x.min() == x.max() for x in bits)
        value = self.builder.constant(array.flat[0] if uniform else array, dtype)
        return self.builder.broadcast(value, array.shape)

    def get_input_value(self, slot: int, spec: Spec) -> SSAValue:
        if slot not in self.inputs and spec.dtype.kind == "c":
            parts = Spec(get_component_dtype(spec.dtype), (*spec.shape, 2))
            self.inputs[slot] = Input(parts, self.steps.add(_view_as_pairs, slot))
        value = self.inputs.get(slot) or self.inputs.setdefault(slot, Input(spec, slot))
        return self.builder.split(value) if spec.dtype.kind == "c" else value

    def contents(self, memory: Memory) -> SSAValue:
        link, value = memory.link, memory.value
        if value is not None and memory.value_scope.open and link is None:
            return value
        self._check_readable(memory)
        if link is not None:
            if (
                value is None
                or memory.synced_version != link.parent.version
                or not memory.value_scope.open
            ):
                memory.value, memory.value_scope = link.pull(), self.scope
                memory.synced_version = link.parent.version
        elif memory.known is not None:
            if memory.origin is None:
                self.freeze(memory)
                memory.value = self._constant(memory.known)
            else:
                memory.value = self._feed_captured(memory, memory.origin)
            memory.value_scope = self.scope
        assert memory.value is not None
        return memory.value

    def _feed_captured(self, memory: Memory, array: Array) -> SSAValue:
        stored = array.transpose(known.get_memory_order(array))
        if memory.slot is None:
            memory.slot = self.steps.known(stored)
        return self.get_input_value(memory.slot, Spec(stored.dtype, stored.shape))

    def _check_readable(self, memory: Memory) -> None:
        self.check_active()
        if not memory.scope.open:
            raise TracingError(
                "a traced value outlived the body of the loop or `cond` that made it; return it",
                format_user_location(),
            )
        if memory.fault:
            raise UnsupportedError(memory.fault, format_user_location())

    def register_write(self, memory: Memory) -> None:
        if memory.scope is not self.scope and self.active:
            self._check_readable(memory)
            raise TracingError(
                "the body of a loop or `cond` changes an array from outside it; pass the array in "
                "the state, and return it",
                format_user_location(),
            )
        memory.writes += 1

    def store(self, memory: Memory, layout: Layout | None, value: SSAValue) -> None:
        if layout is not None:
            value = write(self.builder, self.contents(memory), layout, value)
        elif memory.origin is not None:
            self.contents(memory)  # Assigns `memory.slot`.
        if memory.exports:
            gc.collect()
        if memory.exports:
            raise UnsupportedError(
                "cannot write traced values into an array of which a library has made a view that "
                "is not tracked; give the library a .copy()"
            )
        self.register_write(memory)
        memory.value, memory.value_scope, memory.known = value, self.scope, None
        if memory.link is not None:
            memory.link.push(value)
            memory.synced_version = memory.link.parent.version

    def freeze(self, memory: Memory) -> None:
        self.frozen |= memory.sources

    def export(self, tracer: Tracer, view: Array | None = None) -> Array:
        """Return the concrete elements of `tracer`, read-only, for code unaware of tracers."""
        elements, memory = tracer.known if view is None else view, tracer.memory
        assert elements is not None
        self.freeze(memory)
        if isinstance(tracer, ScalarTracer):
            return elements[()]
        if not self.active:
            return elements
        memory.exports = memory.exports or WeakSet()
        memory.exports.add(base := Export(elements))
        array = np.asarray(base)
        array.flags.writeable = False
        return array


def _view_as_pairs(numbers: complex | Array) -> Array:
    array = np.asarray(numbers)[..., None]
    return array.view(array.real.dtype)


def element_type(dtype: DTypeLike, place: str | None = None) -> DType:
    requested = np.dtype(dtype)
    if not known.is_supported(requested):
        raise DTypeError(
            f"{requested} is not supported; use bool or numbers of up to 64 bits", place
        )
    return _get_canonical_dtype(requested.kind, requested.itemsize)


@cache
def _get_canonical_dtype(kind: str, itemsize: int) -> DType:
    return np.dtype(f"{kind}{itemsize}")
