"""The specializations of one source, and dispatch among them. Most sources have only one."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from types import NotImplementedType
from typing import NamedTuple

import numpy as np

from treadle.builds.conditions import decode_constraint
from treadle.builds.pins import NO_PINS, Pins
from treadle.builds.shape_rules import ShapeRule
from treadle.dialects.index import Index, evaluate, variables
from treadle.errors import ShapeError
from treadle.runtime.artifact import Array, Port
from treadle.runtime.executable import Executable
from treadle.runtime.forks import Lock
from treadle.runtime.loader import Outputs, TryCall

MAX_CACHED_SPECIALIZATIONS = 16
type Axis = tuple[int, int]
"""An input index and an axis of that input."""


class RequiredSpecialization(NamedTuple):
    """The symbolic dimensions and input values that must be specialized before compiling."""

    sizes: Sequence[str]
    values: Sequence[str] = ()


class CompiledSpecialization:
    """A specialization: native code, with the sizes and values for which it is valid."""

    def __init__(self, executable: Executable, pins: Pins = NO_PINS) -> None:
        self.executable = executable
        ports = executable.signature.inputs
        self._conditions = list(map(decode_constraint, executable.signature.conditions))
        self._axes: dict[int | str, list[Axis]] = defaultdict(list)
        for input_index, port in enumerate(ports):
            for axis, dim in enumerate(port.shape):
                self._axes[dim].append((input_index, axis))
        values = [(n, pins.values[p.name]) for n, p in enumerate(ports) if p.name in pins.values]
        self.try_call: TryCall = executable.try_call
        """Returns NotImplemented unless the positional arguments satisfy all guards."""
        if values or self._conditions:
            axes = {name: self._axes[name][0] for name in variables(*self._conditions)}
            self.try_call = _add_guards(self.try_call, self._conditions, axes, values)

    @cached_property
    def shape_rules(self) -> list[ShapeRule]:
        return list(map(ShapeRule.decode, self.executable.signature.shape_rules))

    def _find_violated_constraints(self, arrays: Sequence[Array]) -> list[Index]:
        first_axes = {dim: axes[0] for dim, axes in self._axes.items() if isinstance(dim, str)}
        sizes = {name: arrays[n].shape[axis] for name, (n, axis) in first_axes.items()}
        return [constraint for constraint in self._conditions if evaluate(constraint, sizes) < 0]

    def misfits(self, arrays: Sequence[Array]) -> list[Axis]:
        """Return the axes of `arrays` whose sizes fail a guard."""
        failed_axes = []
        for dim, axes in self._axes.items():
            if isinstance(dim, int):
                failed_axes += [(n, axis) for n, axis in axes if arrays[n].shape[axis] != dim]
            elif len({arrays[n].shape[axis] for n, axis in axes}) > 1:
                failed_axes += axes
        return failed_axes or [
            at
            for name in variables(*self._find_violated_constraints(arrays))
            for at in self._axes[name]
        ]

    def checked(self, arrays: Sequence[Array]) -> CompiledSpecialization:
        """Return self, or raise ShapeError if the shapes of `arrays` violate a constraint."""
        if violated := self._find_violated_constraints(arrays):
            ports = self.executable.signature.inputs
            named = describe_inputs(ports, arrays, sorted(variables(*violated)) or None)
            raise ShapeError(f"the program requires {violated[0]} >= 0", named)
        return self


def _add_guards(
    try_call: TryCall,
    conditions: Sequence[Index],
    axes: dict[str, Axis],
    values: Sequence[tuple[int, Array]],
) -> TryCall:
    @lru_cache(maxsize=256)
    def satisfies_constraints(*extents: int) -> bool:
        sizes = dict(zip(axes, extents, strict=True))
        return all(evaluate(constraint, sizes) >= 0 for constraint in conditions)

    contents = [(input_index, array.tobytes()) for input_index, array in values]

    def call_guarded(*args: Array) -> Outputs | NotImplementedType:
        try:
            is_match = satisfies_constraints(
                *[args[input_index].shape[axis] for input_index, axis in axes.values()]
            )
            is_match = is_match and all(
                np.ndarray.tobytes(args[n]) == pinned for n, pinned in contents
            )
        except AttributeError, IndexError, TypeError:  # `args` do not match the signature.
            is_match = False
        outputs: Outputs | NotImplementedType = try_call(*args) if is_match else NotImplemented
        return outputs

    return call_guarded


def describe_inputs(
    ports: Sequence[Port], arrays: Sequence[Array], symbols: Sequence[str] | None
) -> str:
    """Format the shapes of the inputs that have any of `symbols`, or of all if it is None."""
    return ", ".join(
        f"input '{port.name}' of shape {list(array.shape)}"
        for port, array in zip(ports, arrays, strict=True)
        if symbols is None or any(symbol in port.shape for symbol in symbols)
    )


type Builder = Callable[[Pins, Pins | None], Executable | RequiredSpecialization]
"""Compiles for the first `Pins`, after validating the model with the second unless it is None."""


class SpecializationDispatcher:
    """Dispatches calls, specializing only the sizes and values whose guards fail."""

    def __init__(
        self, inputs: Sequence[Port], builder: Builder, general: Executable | None = None
    ) -> None:
        """`general` is the unspecialized executable, if it is already compiled."""
        self._inputs = inputs
        self._builder = builder
        self._cache: OrderedDict[str, CompiledSpecialization | RequiredSpecialization] = (
            OrderedDict()
        )
        self._cache_lock, self._compile_lock = Lock(), Lock()
        self._general = CompiledSpecialization(general) if general else self._compile(NO_PINS, None)

    def for_call(self, arrays: Sequence[Array]) -> CompiledSpecialization:
        pins, entry = NO_PINS, self._general
        while True:
            full_pins = None
            if isinstance(entry, RequiredSpecialization):
                pins = pins.extended(self._inputs, arrays, *entry)
            elif misfits := entry.misfits(arrays):
                pins = pins.extended(
                    self._inputs, arrays, self._select_symbols_to_pin(misfits, arrays, pins)
                )
                # The call is usually invalid, and detecting that is faster than compiling.
                symbols = [d for port in self._inputs for d in port.shape if isinstance(d, str)]
                full_pins = pins.extended(self._inputs, arrays, symbols)
            else:
                return entry
            try:
                for rule in entry.shape_rules if isinstance(entry, CompiledSpecialization) else ():
                    rule.check(arrays)
                entry = self._get_or_compile(pins, full_pins)
            except ShapeError as error:
                if pins.sizes:
                    failed_dims = (
                        {self._inputs[n].shape[a] for n, a in misfits} if full_pins else ()
                    )
                    names = [*pins.sizes, *(dim for dim in failed_dims if isinstance(dim, str))]
                    error.message += f", given {describe_inputs(self._inputs, arrays, names)}"
                raise

    def _select_symbols_to_pin(
        self, misfits: Sequence[Axis], arrays: Sequence[Array], pins: Pins
    ) -> list[str]:
        """Prefer empty or broadcast dimensions, the usual cause, so the others stay symbolic."""
        sizes = {
            dim: arrays[input_index].shape[axis]
            for input_index, axis in misfits
            if isinstance(dim := self._inputs[input_index].shape[axis], str)
            and dim not in pins.sizes
        }
        assert sizes, "a build assumes nothing of the sizes that it is pinned to"
        smallest = min(sizes.values())
        return [name for name, size in sizes.items() if smallest > 1 or size == smallest]

    def _get_or_compile(
        self, pins: Pins, full_pins: Pins | None
    ) -> CompiledSpecialization | RequiredSpecialization:
        key = pins.key
        if (entry := self._read_cache(key)) is None:
            with self._compile_lock:  # Only a cache miss waits for another compilation.
                entry = self._read_cache(key) or self._compile(pins, full_pins)
                with self._cache_lock:
                    self._cache[key] = entry
                    if len(self._cache) > MAX_CACHED_SPECIALIZATIONS:
                        self._cache.popitem(last=False)
        return entry

    def _read_cache(self, key: str) -> CompiledSpecialization | RequiredSpecialization | None:
        with self._cache_lock:
            if key in self._cache:
                self._cache.move_to_end(key)
            return self._cache.get(key)

    def _compile(
        self, pins: Pins, full_pins: Pins | None
    ) -> CompiledSpecialization | RequiredSpecialization:
        result = self._builder(pins, full_pins)
        return (
            result
            if isinstance(result, RequiredSpecialization)
            else CompiledSpecialization(result, pins)
        )
