"""A lightweight record of graph ops. Long Python loops emit too many of them to build as IR.

Each op is split into its `Form`, which the iterations of a loop share, and its `numbers`: the sizes
and offsets that may vary between iterations or calls.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Attribute, Block, SSAValue

from treadle.dialects.graph import FUNCTION_OPS, CastOp, GatherOp, GraphBuilder, ScatterOp, SliceOp
from treadle.dialects.graph.base import GraphOp
from treadle.dialects.graph.updates import UpdateSliceOp
from treadle.dialects.index import Expr, Index
from treadle.dialects.settings import Indices, Size
from treadle.dialects.types import BOOL, Array, DType, Spec, make_tensor_type
from treadle.errors import TreadleError
from treadle.frontends.numpy.faults import UNKNOWN_LOCATION, SourceLocation, make_trace_limit_error

MAX_TRACED_OPS = 300_000
type Settings = tuple[tuple[str, object], ...]
type Slots = int | tuple[Slots, ...]
NO_TENSOR = Spec(BOOL, ())
"""The spec of an op with several results, which `pick` ops extract."""


class Form(NamedTuple):
    op: type[GraphOp] | str
    """An op of the graph, or the name of a method of `Replay`."""
    place: SourceLocation
    settings: Settings = ()
    sized_attributes: tuple[tuple[str, int | None], ...] = ()
    """The name and length of each attribute stored in `numbers`. None means a scalar."""
    bodies: tuple[Body, ...] = ()


class Body(NamedTuple):
    """Values are numbered in order: parameters, free values, then one for each of `steps`."""

    steps: tuple[tuple[Form, tuple[int, ...], int], ...]
    """For each op: its form, its operand indices and the length of its `numbers`."""
    results: tuple[int, ...]


class Value(SSAValue):
    """A recorded value. A `GraphBuilder` needs only its type."""

    spec: Spec
    declared_bounds: tuple[float, float] | None = None
    """The minimum and maximum of a loop counter."""
    __hash__ = object.__hash__
    __eq__ = object.__eq__
    __repr__ = object.__repr__

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @property
    def type(self) -> Attribute:
        return make_tensor_type(self.spec)

    @property
    def owner(self) -> Block:
        raise AssertionError("a recorded value is in no block")


class Constant(Value):
    def __init__(self, array: Array) -> None:
        self.spec, self.array = Spec(array.dtype, array.shape), array


class Input(Value):
    def __init__(self, spec: Spec, slots: Slots) -> None:
        """If `slots` is a tuple, their values are stacked at each call."""
        self.spec, self.slots = spec, slots


class Node(Value):
    def __init__(
        self, form: Form, operands: Sequence[Value], numbers: tuple[Index, ...], spec: Spec
    ) -> None:
        self.form, self.operands, self.numbers, self.spec = form, operands, numbers, spec


class Tape(GraphBuilder):
    def __init__(self) -> None:
        super().__init__(lambda op: None)
        self.nodes: list[Node] = []
        self.place = UNKNOWN_LOCATION
        self._constants: dict[tuple[Spec, bytes], Constant] = {}

    @contextmanager
    def nested(self) -> Iterator[list[Node]]:
        """Record into a separate list of nodes within the block."""
        outer, self.nodes = (self.nodes, self.place), []
        try:
            yield self.nodes
        finally:
            self.nodes, self.place = outer

    def record(
        self, form: Form, operands: Sequence[SSAValue], numbers: tuple[Index, ...], spec: Spec
    ) -> Node:
        if len(self.nodes) >= MAX_TRACED_OPS:
            raise make_trace_limit_error(
                f"the function runs more than {MAX_TRACED_OPS:,} array operations"
            )
        node = Node(form, as_tape_values(operands), numbers, spec)
        self.nodes.append(node)
        return node

    def emit(self, op_type: type[GraphOp], *operands: SSAValue, **attributes: object) -> SSAValue:
        specs, attribute_items = (
            tuple([x.spec for x in as_tape_values(operands)]),
            tuple(attributes.items()),
        )
        fixed, sized, numbers, spec = _analyze_op(op_type, specs, attribute_items)
        return self.record(Form(op_type, self.place, fixed, sized), operands, numbers, spec)

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> SSAValue:
        """Return a constant that holds a copy of `value`. Equal constants are interned."""
        with np.errstate(over="ignore"):
            array = np.asarray(value, dtype)
        key = Spec(array.dtype, array.shape), array.tobytes()
        if (found := self._constants.get(key)) is None:
            copy = np.frombuffer(key[1], array.dtype).reshape(array.shape)
            found = self._constants[key] = Constant(copy)
        return found

    def apply(self, function: str, *operands: SSAValue | float) -> SSAValue:
        dtype = [x for x in operands if isinstance(x, Value)][-1].spec.dtype
        tensors = [x if isinstance(x, SSAValue) else self.constant(x, dtype) for x in operands]
        return self.emit(FUNCTION_OPS[function], *tensors)

    def cast(self, x: SSAValue, dtype: DType) -> SSAValue:
        return x if as_tape_values([x])[0].spec.dtype == dtype else self.emit(CastOp, x, to=dtype)

    def stack(self, parts: Sequence[SSAValue], axis: int) -> SSAValue:
        """Record a single node, so that the per-iteration results of a loop stay in one array."""
        dtype, shape = as_tape_values(parts)[0].spec
        spec = Spec(dtype, (*shape[:axis], len(parts), *shape[axis:]))
        return self.record(Form("stack", self.place, (("axis", axis),)), parts, (), spec)

    def update_at(
        self,
        x: SSAValue,
        value: SSAValue,
        *indices: SSAValue,
        axes: tuple[int, ...],
        starts: tuple[int, ...],
        steps: tuple[int, ...],
    ) -> SSAValue:
        """`update_slice`, where the start along each of `axes` is a scalar among the `indices`."""
        attributes, sized = (("axes", axes), ("steps", steps)), (("starts", len(starts)),)
        form = Form("update_at", self.place, attributes, sized)
        return self.record(form, [x, value, *indices], starts, as_tape_values([x])[0].spec)

    def call(
        self, external: str, operands: Sequence[SSAValue], results: Sequence[Spec]
    ) -> Sequence[SSAValue]:
        form = Form("call", self.place, (("external", external), ("results", tuple(results))))
        return self.picks(self.record(form, operands, (), NO_TENSOR), results)

    def picks(self, node: Node, specs: Iterable[Spec]) -> list[Node]:
        return [
            self.record(Form("pick", node.form.place, (("position", n),)), [node], (), spec)
            for n, spec in enumerate(specs)
        ]


def as_tape_values(values: Sequence[SSAValue]) -> Sequence[Value]:
    """Narrow the static type of `values`: a tape only ever receives `Value` instances."""
    return values  # type: ignore[return-value]


@cache
def get_sized_attributes(op_type: type[GraphOp]) -> frozenset[str]:
    return frozenset(
        name for name, t in op_type.get_property_types().items() if t in (Indices, Size)
    )


@lru_cache(maxsize=1 << 12)
def _analyze_op(
    op_type: type[GraphOp], specs: tuple[Spec, ...], attributes: Settings
) -> tuple[Settings, tuple[tuple[str, int | None], ...], tuple[Index, ...], Spec]:
    fixed, sized, numbers = [], list[tuple[str, int | None]](), list[Index]()
    for name, attribute in attributes:
        if name not in get_sized_attributes(op_type):
            fixed.append((name, attribute))
        elif isinstance(attribute, tuple):
            sized.append((name, len(attribute)))
            numbers += attribute
        else:
            assert isinstance(attribute, int | Expr)
            sized.append((name, None))
            numbers.append(attribute)
    return tuple(fixed), tuple(sized), tuple(numbers), _infer_spec(op_type, specs, dict(attributes))


def _infer_spec(
    op_type: type[GraphOp], specs: Sequence[Spec], attributes: dict[str, object]
) -> Spec:
    # NumPy's indexing rules already keep slices in bounds, and proving it again is slow.
    if op_type is UpdateSliceOp:
        return specs[0]
    if op_type is SliceOp and isinstance(shape := attributes["shape"], tuple):
        return Spec(specs[0].dtype, shape)
    try:
        return op_type.create(properties=op_type.wrap(attributes)).infer(*specs)
    except TreadleError as error:
        error.message = f"{op_type.name}: {error.message}"
        raise


class TapeRegion(NamedTuple):
    parameters: Sequence[Value]
    nodes: Sequence[Node]
    results: Sequence[Value]


def close_tape_regions(
    *parts: TapeRegion,
) -> tuple[tuple[Body, ...], list[Value], tuple[Index, ...]]:
    """Return the bodies of `parts` without dead nodes, their free values and their numbers."""
    free_values: dict[Value, None] = {}
    parts = tuple(part._replace(nodes=_find_live_nodes(part)) for part in parts)
    for parameters, nodes, results in parts:
        defined = {*parameters, *nodes}
        used = [*(x for node in nodes for x in node.operands), *results]
        free_values.update(dict.fromkeys(x for x in used if x not in defined))
    bodies = []
    for parameters, nodes, results in parts:
        get_index = {x: n for n, x in enumerate([*parameters, *free_values, *nodes])}.__getitem__
        steps = [(x.form, tuple(map(get_index, x.operands)), len(x.numbers)) for x in nodes]
        bodies.append(Body(tuple(steps), tuple(map(get_index, results))))
    numbers = [n for part in parts for node in part.nodes for n in node.numbers]
    return tuple(bodies), list(free_values), tuple(numbers)


def _can_raise(form: Form) -> bool:
    """Return whether `form` checks an index, so that it must run even if its result is unused."""
    if form.op in (GatherOp, ScatterOp, "update_at"):
        return True
    return any(_can_raise(step) for body in form.bodies for step, _, _ in body.steps)


def _find_live_nodes(part: TapeRegion) -> list[Node]:
    live = set(part.results)
    for node in reversed(part.nodes):
        if node in live or _can_raise(node.form):
            live.add(node)
            live.update(node.operands)
    return [node for node in part.nodes if node in live]
