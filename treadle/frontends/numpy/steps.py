"""Host computations that Python runs at each call, before the program.

They fill a list of *slots*: first the arguments, then the result of each `Step`. The program's
inputs are some of those slots.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple


class Step(NamedTuple):
    function: Callable[..., object]
    slots: tuple[int, ...] = ()
    constant: bool = False


class PathGuardError(Exception):
    """A guard failed: these arguments would take a different path than the traced one."""


@dataclass(eq=False)
class HostExpression:
    """A host expression over scalar arguments only. It is assigned a step on demand."""

    function: Callable[..., object] | None
    operands: Sequence[object] = ()
    slot: int | None = None
    example: object = None


class Steps(list[Step]):
    def __init__(self, argument_count: int) -> None:
        self._argument_count = argument_count
        self.literals: list[object] = []
        """Concrete values that reach the result without passing through the graph."""
        self._slot_cache: dict[object, int] = {}

    def add(self, function: Callable[..., object], *slots: int) -> int:
        """Add a step and return its slot. Equal steps share one, so `dt / 2` is a single input."""
        if (step := Step(function, slots)) not in self._slot_cache:
            self._slot_cache[step] = self._argument_count + len(self)
            self.append(step)
        return self._slot_cache[step]

    def known(self, value: object) -> int:
        self.append(Step(lambda: value, constant=True))
        return self._argument_count + len(self) - 1

    def replace(self, slot: int, read: Callable[[], object]) -> None:
        """Replace the step that fills `slot` with a call to `read`."""
        self[slot - self._argument_count] = Step(read)

    def assign_slot(self, recipe: HostExpression) -> HostExpression:
        """Assign `recipe` its slot and its example value, and return it."""
        if recipe.slot is None and recipe.function is not None:
            operands = [self._resolve_operand(x) for x in recipe.operands]
            recipe.example = self._evaluate_example(recipe.function, operands)
            recipe.slot = self.add(recipe.function, *map(self.get_expression_slot, operands))
            recipe.operands = ()
        return recipe

    def _evaluate_example[T](
        self, function: Callable[..., T], operands: Sequence[HostExpression]
    ) -> T:
        try:
            return function(*[x.example for x in operands])
        except Exception as error:  # The traced function may catch it and take another path.
            self.add(
                partial(_check_raises, function, type(error)),
                *map(self.get_expression_slot, operands),
            )
            raise

    def get_expression_slot(self, recipe: HostExpression) -> int:
        slot = self.assign_slot(recipe).slot
        assert slot is not None
        return slot

    def _resolve_operand(self, operand: object) -> HostExpression:
        if isinstance(operand, HostExpression):
            return self.assign_slot(operand)
        if (key := (type(operand), _make_exact_key(operand))) not in self._slot_cache:
            self.literals.append(operand)
            self._slot_cache[key] = self.known(operand)
        return HostExpression(None, (), self._slot_cache[key], operand)

    def evaluate_and_guard[T](self, query: Callable[[Any], T], recipe: HostExpression) -> T:
        """Return `query` of the value of `recipe`, and guard later calls on the same result."""
        result = self._evaluate_example(query, [self.assign_slot(recipe)])
        self.add(
            partial(_check_result, query, _make_exact_key(result)), self.get_expression_slot(recipe)
        )
        return result


def _make_exact_key(result: Any) -> object:
    """Return a comparison key that distinguishes -0.0 from 0.0 and equates NaN with itself."""
    return result.tobytes() if hasattr(result, "tobytes") else repr(result)


def _check_raises(
    function: Callable[..., object], error_type: type[Exception], *values: object
) -> None:
    try:
        function(*values)
    except error_type:
        return
    raise PathGuardError


def _check_result(query: Callable[[Any], object], expected: object, value: object) -> None:
    if _make_exact_key(query(value)) != expected:
        raise PathGuardError
