"""The calling convention: the Python work before and after the program at each call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treadle.errors import ArgumentError
from treadle.frontends.numpy.steps import PathGuardError, Step

type Array = NDArray[Any]
type Assemble = Callable[[Sequence[Array], Sequence[object]], object]
"""Builds part of the function's result from the program's outputs and the call's slots."""


class ReadOnlyError(ArgumentError, ValueError):
    """The function writes to a read-only array."""


class Write(NamedTuple):
    """An output that holds the new elements of one of the caller's arrays."""

    output: int
    slot: int
    name: str


@dataclass(frozen=True)
class Convention:
    steps: Sequence[Step]
    input_slots: Sequence[int]
    output_count: int
    assemble: Assemble | None
    """None if the result is the program's output array, or tuple of arrays, unchanged."""
    writes: Sequence[Write] = ()
    neighbours: Mapping[int, str] = field(default_factory=dict)
    """The names of all argument and captured arrays by slot, if any of them is written."""
    stores: Sequence[tuple[Callable[[object], None], int]] = ()
    """The setter of each attribute that the function modifies, and the slot of its new value."""

    def fill_slots(self, slots: list[Any]) -> list[object]:
        """Append the result of each step to `slots`, and return the program's inputs."""
        try:
            for function, operands, _ in self.steps:
                if len(operands) == 1:
                    slots.append(function(slots[operands[0]]))
                else:
                    slots.append(function(*map(slots.__getitem__, operands)))
        except Exception as error:  # Only retracing shows whether the function catches it.
            raise PathGuardError from error
        return [*map(slots.__getitem__, self.input_slots)] if self.steps else slots

    def check_writes(self, slots: Sequence[Any]) -> None:
        for _, slot, name in self.writes:
            if not slots[slot].flags.writeable:
                raise ReadOnlyError("the function writes to it, but it is read-only", repr(name))
            for other, other_name in self.neighbours.items():
                if other != slot and np.shares_memory(slots[slot], slots[other]):
                    raise ArgumentError(
                        f"the function writes to '{name}', whose memory it also reaches as "
                        f"'{other_name}'; pass a .copy(), or pass one array and take views inside"
                    )

    def finish(self, outputs: Array | tuple[Array, ...], slots: Sequence[Any]) -> object:
        for assign, slot in self.stores:
            assign(slots[slot])
        if self.assemble is None:
            return outputs
        arrays = outputs if isinstance(outputs, tuple) else (outputs,)
        for output, slot, _ in self.writes:
            if (target := slots[slot]) is not arrays[output]:
                is_complex = target.dtype.kind == "c"
                target[...] = as_complex(arrays[output]) if is_complex else arrays[output]
        return self.assemble(arrays, slots)

    def with_inputs(self, added: Mapping[int, Array], argument_count: int) -> Convention:
        """Return a copy that also passes the constants `added`, keyed by ascending input index."""
        steps, slots = list(self.steps), list(self.input_slots)
        for position, array in added.items():
            slots.insert(position, argument_count + len(steps))
            steps.append(Step(array.view, constant=True))
        return replace(self, steps=steps, input_slots=slots)


def as_complex(pairs: Array) -> Array:
    return pairs.view(np.promote_types(pairs.dtype, np.complex64))[..., 0]
