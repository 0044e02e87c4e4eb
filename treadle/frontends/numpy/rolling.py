"""Rerolls Python loops, which tracing unrolled, into loop nodes.

Nothing is assumed about the Python code. An interval of the tape becomes a loop only if all
iterations have the same forms and operand edges, and `numbers` that change by constant strides.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from operator import sub
from typing import NamedTuple

import numpy as np

from treadle.dialects.graph import BroadcastOp, CastOp, ReshapeOp, SizeOp, SliceOp
from treadle.dialects.graph.base import GraphOp
from treadle.dialects.graph.updates import UpdateSliceOp
from treadle.dialects.index import Index, var
from treadle.dialects.types import Array, Spec
from treadle.frontends.numpy.alternate import double_buffer_stencils
from treadle.frontends.numpy.tape import (
    NO_TENSOR,
    Constant,
    Form,
    Input,
    Node,
    Tape,
    TapeRegion,
    Value,
    as_tape_values,
    close_tape_regions,
)

MAX_UNROLLED_TAPE_OPS = 160
"""Up to this many ops stay unrolled, since nothing fuses across the iterations of a loop."""
_MIN_TRIP_COUNT = 3
_MIN_STACKED_TRIP_COUNT = 8
_MAX_RECURRENCES = 24
"""The maximum number of times that one expression may run within an iteration."""


def reroll_loops(tape: Tape, nodes: list[Node], results: Sequence[Value]) -> list[Node]:
    """Reroll `nodes`, inner loops first. Nodes used after a loop are mutated into its results."""
    if len(nodes) <= MAX_UNROLLED_TAPE_OPS:
        return nodes
    double_buffer_stencils(nodes)
    while True:
        search = _LoopSearch(nodes, results)
        loops = next(
            filter(None, (list(search.find_loops(p)) for p in search.find_periods())), None
        )
        if loops is None:
            return nodes
        rolled, consumed = [], 0
        for loop in reversed(loops):
            rolled += nodes[consumed : loop.start] + loop.build(tape)
            consumed = loop.end
        nodes = rolled + nodes[consumed:]


class _LoopSearch:
    def __init__(self, nodes: Sequence[Node], results: Sequence[Value]) -> None:
        self.nodes = nodes
        self.node_index: dict[Value, int] = {node: n for n, node in enumerate(nodes)}
        self.last_use = {x: n for n, node in enumerate(nodes) for x in node.operands}
        self.last_use.update(dict.fromkeys(results, len(nodes)))
        kinds: dict[object, int] = {}
        described = ((node.form, node.spec.dtype, len(node.operands)) for node in nodes)
        self.kinds = np.array([kinds.setdefault(kind, len(kinds)) for kind in described])

    def find_periods(self) -> list[int]:
        """Return the distances at which forms recur, shortest first."""
        order = np.argsort(self.kinds, kind="stable")
        kinds, found = self.kinds[order], set()
        for skip in range(1, _MAX_RECURRENCES + 1):
            gaps = (order[skip:] - order[:-skip])[kinds[skip:] == kinds[:-skip]]
            periods, counts = np.unique(gaps, return_counts=True)
            found.update(periods[counts * _MAX_RECURRENCES >= periods].tolist())
        return sorted(p for p in found if p * _MIN_TRIP_COUNT <= len(kinds))

    def find_loops(self, period: int) -> Iterator[_Loop]:
        """Yield the loops of `period` from last to first, since first iterations tend to differ."""
        repeats = self.kinds[period:] == self.kinds[:-period]
        intervals = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
        long_intervals = intervals[
            intervals[:, 1] - intervals[:, 0] >= (_MIN_TRIP_COUNT - 1) * period
        ]
        limit = len(self.nodes)
        for first, last in reversed(long_intervals.tolist()):
            end, failures = min(last + period, limit), 0
            while end - first >= _MIN_TRIP_COUNT * period and failures < _MIN_STACKED_TRIP_COUNT:
                loop = _Loop(self, period, end)
                if loop.extend_back_to(first):
                    yield loop
                    end = limit = loop.start
                    failures = 0
                else:
                    end, failures = end - period, failures + 1


class _Source(Enum):
    SAME_ITERATION = auto()
    PREVIOUS_ITERATION = auto()
    OUTSIDE = auto()


class _OperandEdge(NamedTuple):
    """The source of one operand of one node of the body."""

    node: int
    operand: int
    source: _Source
    offset: int


class _Loop:
    """A candidate loop, which starts as the last iteration and is extended backward."""

    def __init__(self, search: _LoopSearch, period: int, end: int) -> None:
        self.search, self.period, self.end = search, period, end
        self.start = end - period
        self.last = self._get_iteration(self.start)
        self.edges = [
            self._classify_operand(n, k, operand)
            for n, node in enumerate(self.last)
            for k, operand in enumerate(node.operands)
        ]
        previous = self._get_iteration(self.start - period)
        self.strides = [_compute_strides(a, b) for a, b in zip(self.last, previous, strict=True)]
        self.stacked = self._find_live_outs(previous) & self._find_live_outs(
            self._get_iteration(self.start - 2 * period)
        )
        """The offsets of nodes whose value from every iteration is used after the loop."""
        carried = {edge.offset for edge in self.edges if edge.source is _Source.PREVIOUS_ITERATION}
        self.carried_offsets = sorted(carried | self._find_live_outs(self.last) - self.stacked)
        self._last_external_index = max(
            [
                self._get_producer_index(self.last, w)
                for w in self.edges
                if w.source is _Source.OUTSIDE
            ],
            default=-1,
        )

    @property
    def trip_count(self) -> int:
        return (self.end - self.start) // self.period

    def _get_iteration(self, start: int) -> Sequence[Node]:
        return self.search.nodes[start : start + self.period]

    def _find_live_outs(self, nodes: Sequence[Node]) -> set[int]:
        last_use = self.search.last_use.get
        return {n for n, node in enumerate(nodes) if last_use(node, 0) >= self.end}

    def _get_producer_index(self, nodes: Sequence[Node], edge: _OperandEdge) -> int:
        return self.search.node_index.get(nodes[edge.node].operands[edge.operand], -1)

    def _classify_operand(self, node: int, operand: int, value: Value) -> _OperandEdge:
        offset = self.search.node_index.get(value, -1) - self.start
        if offset >= 0:
            return _OperandEdge(node, operand, _Source.SAME_ITERATION, offset)
        if offset >= -self.period:
            return _OperandEdge(node, operand, _Source.PREVIOUS_ITERATION, offset + self.period)
        return _OperandEdge(node, operand, _Source.OUTSIDE, 0)

    def extend_back_to(self, limit: int) -> bool:
        """Extend `start` backward, at most to `limit`. Return whether rerolling is profitable."""
        if any(self.last[n].spec is NO_TENSOR for n in (*self.carried_offsets, *self.stacked)):
            return False
        limit = max(limit, self._last_external_index + 1)
        while self.start - self.period >= limit and self._can_extend_back():
            self.start -= self.period
        return self.trip_count >= (_MIN_STACKED_TRIP_COUNT if self.stacked else _MIN_TRIP_COUNT)

    def _can_extend_back(self) -> bool:
        new, first = self._get_iteration(self.start - self.period), self._get_iteration(self.start)
        initial: dict[int, Value] = {}
        for node, operand, source, offset in self.edges:
            value, expected = new[node].operands[operand], self.last[node].operands[operand]
            if source is _Source.SAME_ITERATION:
                matches = value is new[offset]
            elif source is _Source.OUTSIDE:
                matches = value is expected or _can_stack(value, expected)
            else:
                matches = (
                    first[node].operands[operand] is new[offset]
                    and initial.setdefault(offset, value) is value
                    and value.spec == expected.spec
                    and self.search.node_index.get(value, -1) < self.start - self.period
                )
            if not matches:
                return False
        return (
            list(map(_compute_strides, first, new, strict=True)) == self.strides
            and all(
                new[n].spec == self.last[n].spec for n in (*self.carried_offsets, *self.stacked)
            )
            and self._find_live_outs(new) <= self.stacked
        )

    def build(self, tape: Tape) -> list[Node]:
        """Return the nodes that replace the iterations."""
        first, location, trip_count = (
            self._get_iteration(self.start),
            self.last[-1].form.place,
            self.trip_count,
        )
        counter = f"_loop{1 + max(_compute_nesting_depth(node.form) for node in first)}"
        iteration, stacked = var(counter), sorted(self.stacked)
        tables = [Spec(first[n].spec.dtype, (trip_count, *first[n].spec.shape)) for n in stacked]
        specs = [*(first[n].spec for n in self.carried_offsets), *tables]
        parameters, initial = [*map(Value, specs)], dict[int, Value]()
        body = []
        for node, strides in zip(first, self.strides, strict=True):
            indices = [
                n + iteration * stride for n, stride in zip(node.numbers, strides, strict=True)
            ]
            body.append(Node(node.form, node.operands, tuple(indices), node.spec))
        rows: list[Node] = []
        for node_index, operand, source, offset in self.edges:
            node, value = body[node_index], first[node_index].operands[operand]
            if source is _Source.SAME_ITERATION:
                value = body[offset]
            elif source is _Source.PREVIOUS_ITERATION:
                initial[self.carried_offsets.index(offset)] = value
                value = parameters[self.carried_offsets.index(offset)]
            elif lookup := self._build_operand_lookup(tape, node_index, operand, iteration):
                rows += lookup
                value = rows[-1]
            node.operands = [*node.operands[:operand], value, *node.operands[operand + 1 :]]
        results = [body[n] for n in self.carried_offsets]
        for n, table in zip(stacked, parameters[len(self.carried_offsets) :], strict=True):
            body += _build_row_store(table, iteration, body[n])
            results.append(body[-1])
        bodies, free_values, numbers = close_tape_regions(
            TapeRegion(parameters, [*rows, *body], results)
        )
        with tape.nested() as nodes:
            tape.place = location
            initial_values = [
                initial.get(n) or _build_zeros(tape, spec) for n, spec in enumerate(specs)
            ]
            attributes = ("counter", counter), ("carried", len(specs))
            form = Form("repeat", location, attributes, (("count", None),), bodies)
            loop = tape.record(
                form, [*initial_values, *free_values], (trip_count, *numbers), NO_TENSOR
            )
            picks = tape.picks(loop, specs)
        return self._redirect_consumers(nodes, picks)

    def _build_operand_lookup(
        self, tape: Tape, node: int, operand: int, iteration: Index
    ) -> list[Node]:
        """Return nodes that load a free operand at `iteration`, or [] if it is loop-invariant."""
        nodes = self.search.nodes[self.start + node : self.end : self.period]
        values, form = [x.operands[operand] for x in nodes], nodes[0].form
        if len(set(values)) == 1:
            return []
        if not (arrays := [x.array for x in values if isinstance(x, Constant)]):
            spec = Spec(values[0].spec.dtype, (len(values), *values[0].spec.shape))
            slots = tuple(x.slots for x in values if isinstance(x, Input))
            return _build_row_load(Input(spec, slots), iteration, form)
        table = np.stack(arrays)
        return _build_affine_sequence(table, iteration, form) or _build_row_load(
            as_tape_values([tape.constant(table)])[0], iteration, form
        )

    def _redirect_consumers(self, nodes: list[Node], picks: Sequence[Node]) -> list[Node]:
        """Redirect later consumers to the loop's results, by mutating their operand nodes."""
        nodes = nodes[: len(nodes) - len(picks)]
        for n, pick in zip(self.carried_offsets, picks, strict=False):
            if n not in self.stacked:
                node = self.last[n]
                node.form, node.operands, node.numbers = pick.form, pick.operands, ()
                nodes.append(node)
        for n, pick in zip(sorted(self.stacked), picks[len(self.carried_offsets) :], strict=True):
            nodes.append(pick)
            for row, node in enumerate(self.search.nodes[self.start + n : self.end : self.period]):
                node.form = Form("row", pick.form.place, (("row", row),))
                node.operands, node.numbers = [pick], ()
                nodes.append(node)
        return nodes


def _compute_strides(later: Node, earlier: Node) -> tuple[Index, ...]:
    return tuple(map(sub, later.numbers, earlier.numbers, strict=True))


def _can_stack(a: Value, b: Value) -> bool:
    """Return whether `a` and `b` are stackable: constants, or host-computed scalar inputs."""
    if type(a) is not type(b) or a.spec != b.spec:
        return False
    if isinstance(a, Input):
        return a.spec.shape in ((), (2,)) or isinstance(a.slots, tuple)
    return isinstance(a, Constant)


def _compute_nesting_depth(form: Form) -> int:
    inner = [_compute_nesting_depth(step) for body in form.bodies for step, _, _ in body.steps]
    return 1 + max(inner, default=0) if form.bodies else 0


def _build_zeros(tape: Tape, spec: Spec) -> Value:
    zero = tape.constant(0, spec.dtype)
    return as_tape_values([tape.emit(BroadcastOp, zero, shape=spec.shape) if spec.shape else zero])[
        0
    ]


def _build_body_node(
    op: type[GraphOp], template: Form, operands: Sequence[Value], **sized: Sequence[Index]
) -> Node:
    """Build a node for a loop body. Its type is inferred when it is replayed."""
    steps = (("steps", (1,) * len(sized["starts"])),) if "starts" in sized else ()
    form = Form(op, template.place, steps, tuple((name, len(x)) for name, x in sized.items()))
    return Node(form, operands, tuple(n for x in sized.values() for n in x), NO_TENSOR)


def _build_affine_sequence(table: Array, iteration: Index, template: Form) -> list[Node]:
    """Compute an affine integer `table` from `iteration`, so that an outer loop can vary it."""
    if table.ndim > 1 or table.dtype.kind == "b" or not (abs(table) < 1 << 31).all():
        return []
    first, stride = int(table[0]), int(table[1]) - int(table[0])
    if (first + stride * np.arange(len(table))).astype(table.dtype).tobytes() != table.tobytes():
        return []
    size = Node(
        Form(SizeOp, template.place, (), (("size", None),)),
        [],
        (first + iteration * stride,),
        NO_TENSOR,
    )
    return [size, Node(Form(CastOp, template.place, (("to", table.dtype),)), [size], (), NO_TENSOR)]


def _build_row_load(table: Value, iteration: Index, template: Form) -> list[Node]:
    shape = table.spec.shape[1:]
    row = _build_body_node(
        SliceOp, template, [table], starts=[iteration, *[0] * len(shape)], shape=[1, *shape]
    )
    return [row, _build_body_node(ReshapeOp, template, [row], shape=shape)]


def _build_row_store(table: Value, iteration: Index, value: Node) -> list[Node]:
    row = _build_body_node(ReshapeOp, value.form, [value], shape=[1, *value.spec.shape])
    starts = [iteration, *[0] * value.spec.rank]
    return [row, _build_body_node(UpdateSliceOp, value.form, [table, row], starts=starts)]
