"""Builds the graph that a tape describes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, ModuleOp
from xdsl.ir import SSAValue

from treadle.dialects.graph import ProgramBuilder
from treadle.dialects.graph.constants import Elements
from treadle.dialects.index import Index, substitute
from treadle.dialects.locations import make_file_location
from treadle.dialects.types import Spec, spec_of
from treadle.errors import TreadleError
from treadle.frontends.numpy.faults import UNKNOWN_LOCATION, SourceLocation, make_trace_limit_error
from treadle.frontends.numpy.rolling import MAX_UNROLLED_TAPE_OPS
from treadle.frontends.numpy.tape import Body, Form
from treadle.runtime.files import digest

MAX_COMPILED_OPS = 20_000


@dataclass(frozen=True)
class Recording:
    """A complete program in tape form."""

    body: Body
    numbers: tuple[Index, ...]
    leaves: tuple[Spec | Elements, ...]
    """The inputs and constants, which are the initial values of `body`."""
    overwrites: Mapping[int, int] = field(default_factory=dict)
    """Maps the index of each output that updates an input in place to that input's index."""
    hints: Mapping[str, int] = field(default_factory=dict)

    def fingerprint(self) -> str:
        """Return a digest of the graph, including locations, which run-time errors quote."""
        parts: list[str | bytes] = [repr((self.body, self.numbers, self.overwrites, self.hints))]
        for leaf in self.leaves:
            parts += [str(leaf)] if isinstance(leaf, Spec) else [f"={leaf.spec}", leaf.digest]
        return digest(parts)

    def build(self) -> ModuleOp:
        unrolled: set[Form] = set()
        while True:
            try:
                return Replay(unrolled).build_module(self)
            except _CannotRollError as failure:
                unrolled.add(failure.args[0])


class _CannotRollError(Exception):
    """The graph cannot prove for a symbolic iteration what held in each traced iteration."""


class _Row(NamedTuple):
    table: SSAValue
    row: int


type Operand = SSAValue | Elements | _Row | tuple[SSAValue, ...]
"""Scalar constants and rows become ops where they are used."""
type BodyReplayer = Callable[[Sequence[Operand], Mapping[str, Index]], list[SSAValue]]
"""Replays a body, given its parameters and free values, and the values of loop counters."""


class Replay:
    def __init__(self, unrolled: set[Form]) -> None:
        self.b = ProgramBuilder()
        self._unrolled = unrolled
        self._op_count = 0

    def build_module(self, recording: Recording) -> ModuleOp:
        values: list[Operand] = []
        for leaf in recording.leaves:
            if isinstance(leaf, Spec):
                values.append(self.b.input(f"arg{len(self.b.block.args)}", leaf))
            else:
                values.append(self.b.constant(leaf.array) if leaf.array.ndim else leaf)
        results = self._replay_body(recording.body, recording.numbers, {}, values, {})
        outputs = [(f"output{n}", value) for n, value in enumerate(results)]
        return self.b.finish(outputs, recording.hints, recording.overwrites)

    def _replay_body(
        self,
        body: Body,
        numbers: Sequence[Index],
        outer: Mapping[str, Index],
        initial_values: Sequence[Operand],
        inner: Mapping[str, Index],
    ) -> list[SSAValue]:
        values, counters, remaining = list(initial_values), {**outer, **inner}, iter(numbers)
        for form, operands, number_count in body.steps:
            op_numbers = list(islice(remaining, number_count))
            values.append(
                self._replay_op(form, [values[n] for n in operands], op_numbers, counters)
            )
        return [self._materialize(values[n]) for n in body.results]

    def _replay_op(
        self,
        form: Form,
        operands: Sequence[Operand],
        numbers: Sequence[Index],
        counters: Mapping[str, Index],
    ) -> Operand:
        self.b.location = _make_location(form.place)
        self._op_count += form.op != "row"
        if self._op_count > MAX_COMPILED_OPS:
            raise make_trace_limit_error(
                f"more than {MAX_COMPILED_OPS:,} operations remain of a loop whose iterations "
                "differ too much to be rolled up",
                form.place,
            )
        remaining = iter(numbers)
        attributes: dict[str, Any] = dict(form.settings)
        for name, length in form.sized_attributes:
            resolved = [
                substitute(n, counters) for n in islice(remaining, length or length is None)
            ]
            attributes[name] = resolved[0] if length is None else tuple(resolved)
        if not isinstance(form.op, str):
            return self.b.emit(form.op, *map(self._materialize, operands), **attributes)
        replayers = [
            partial(self._replay_body, *pair, counters)
            for pair in _split_numbers(form.bodies, remaining)
        ]
        if form.op == "repeat":
            is_small = (
                _count_unrolled_ops(form, [substitute(n, counters) for n in numbers])
                <= MAX_UNROLLED_TAPE_OPS
            )
            attributes.update(form=form, unroll=is_small or form in self._unrolled)
        result: Operand = getattr(self, form.op)(operands, *replayers, **attributes)
        return result

    def _materialize(self, operand: Operand) -> SSAValue:
        if isinstance(operand, Elements):
            return self.b.constant(operand.array)
        if isinstance(operand, _Row):
            row = self.b.slice(operand.table, {0: (operand.row, 1, 1)})
            return self.b.reshape(row, spec_of(row).shape[1:])
        assert isinstance(operand, SSAValue)
        return operand

    def _materialize_all(self, operands: Sequence[Operand]) -> list[SSAValue]:
        return list(map(self._materialize, operands))

    # Handlers for the forms that do not map to a single graph op.

    def pick(self, operands: Sequence[tuple[SSAValue, ...]], position: int) -> Operand:
        return operands[0][position]

    def row(self, operands: Sequence[SSAValue], row: int) -> Operand:
        return _Row(operands[0], row)

    def stack(self, operands: Sequence[Operand], axis: int) -> Operand:
        parts, consumed = [], 0
        while consumed < len(operands):
            rows, count = _match_interleaved_rows(operands, consumed)
            if rows:
                parts.append(self._interleave_rows(rows, count, axis))
            else:
                shape = spec_of(tensor := self._materialize(operands[consumed])).shape
                parts.append(self.b.reshape(tensor, [*shape[:axis], 1, *shape[axis:]]))
            consumed += len(rows) * count or 1
        return self.b.concat(parts, axis)

    def _interleave_rows(self, first_rows: Sequence[_Row], count: int, axis: int) -> SSAValue:
        shape = spec_of(first_rows[0].table).shape[1:]
        slices = [self.b.slice(table, {0: (row, count, 1)}) for table, row in first_rows]
        paired = self.b.concat([self.b.reshape(replay, [count, 1, *shape]) for replay in slices], 1)
        rows = self.b.reshape(paired, [count * len(slices), *shape])
        return self.b.transpose(rows, [*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1)])

    def update_at(
        self,
        operands: Sequence[Operand],
        axes: Sequence[int],
        starts: Sequence[Index],
        steps: Sequence[int],
    ) -> Operand:
        x, value, *indices = self._materialize_all(operands)
        slices = dict(enumerate(zip(starts, spec_of(value).shape, steps, strict=True)))
        for axis, index in zip(axes, indices, strict=True):
            slices[axis] = self.b.bind_index(index, spec_of(x).shape[axis]), 1, 1
        return self.b.update_slice(x, slices, value)

    def call(self, operands: Sequence[Operand], external: str, results: Sequence[Spec]) -> Operand:
        return tuple(self.b.call(external, self._materialize_all(operands), results))

    def branch(
        self, operands: Sequence[Operand], then: BodyReplayer, otherwise: BodyReplayer
    ) -> Operand:
        condition, *free_values = operands
        branches = (partial(replay, free_values, {}) for replay in (then, otherwise))
        return tuple(self.b.branch(self._materialize(condition), *branches))

    def repeat_while(
        self, operands: Sequence[Operand], replay: BodyReplayer, carried: int
    ) -> Operand:
        (condition, *state), free_values = (
            self._materialize_all(operands[: carried + 1]),
            operands[carried + 1 :],
        )
        return tuple(
            self.b.while_loop(
                condition, state, lambda current: replay([*current, *free_values], {})
            )
        )

    def repeat(
        self,
        operands: Sequence[Operand],
        replay: BodyReplayer,
        counter: str,
        carried: int,
        count: Index,
        form: Form,
        unroll: bool,
    ) -> Operand:
        def body(step: Index, current: Sequence[SSAValue]) -> list[SSAValue]:
            return replay([*current, *operands[carried:]], {counter: step})

        state = self._materialize_all(operands[:carried])
        if unroll and isinstance(count, int):
            for step in range(count):
                state = body(step, state)
            return tuple(state)
        try:
            return tuple(self.b.for_loop(count, state, body))
        except TreadleError as error:
            if isinstance(count, int) and self._op_count <= MAX_COMPILED_OPS:
                raise _CannotRollError(form) from error
            raise


def _match_interleaved_rows(operands: Sequence[Operand], start: int) -> tuple[list[_Row], int]:
    """Match round-robin table rows from `start`; return the first rows and the round count."""
    first_rows: list[_Row] = []
    for operand in islice(operands, start, None):
        if not isinstance(operand, _Row) or any(operand.table is x.table for x in first_rows):
            break
        first_rows.append(operand)
    count, number_count = 1, len(first_rows)
    while first_rows and list(
        operands[start + count * number_count : start + (count + 1) * number_count]
    ) == [_Row(table, row + count) for table, row in first_rows]:
        count += 1
    return first_rows, count


def _split_numbers(
    bodies: Sequence[Body], numbers: Iterator[Index]
) -> list[tuple[Body, list[Index]]]:
    return [(body, list(islice(numbers, sum(n for _, _, n in body.steps)))) for body in bodies]


def _count_unrolled_ops(form: Form, numbers: Sequence[Index]) -> int:
    if form.op != "repeat":
        return MAX_UNROLLED_TAPE_OPS + 1 if form.bodies else 1
    if not isinstance(count := numbers[0], int):
        return MAX_UNROLLED_TAPE_OPS + 1
    remaining, steps = iter(numbers[1:]), form.bodies[0].steps
    return count * sum(_count_unrolled_ops(step, [*islice(remaining, n)]) for step, _, n in steps)


@lru_cache(maxsize=1 << 10)
def _make_location(place: SourceLocation) -> LocationAttr:
    return UNKNOWN_LOC if place == UNKNOWN_LOCATION else make_file_location(*place)
