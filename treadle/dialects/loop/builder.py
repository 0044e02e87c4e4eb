"""Builds stages and loop nests, with common subexpression elimination."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from treadle.dialects.functions import FUNCTIONS
from treadle.dialects.index import Index, var
from treadle.dialects.loop import nests, stages, values
from treadle.dialects.settings import Number, get_property_values
from treadle.dialects.types import (
    BOOL,
    INT64,
    DType,
    Shape,
    Spec,
    get_dtype,
    get_lane_count,
    make_buffer_type,
    make_tensor_type,
    make_value_type,
    spec_of,
)

type Values = Sequence[SSAValue]


def make_axis_names(rank: int) -> list[str]:
    return [f"i{axis}" for axis in range(rank)]


def join_vectors(
    shuffle: Callable[[SSAValue, SSAValue, Sequence[int]], SSAValue],
    vectors: Values,
    lanes: int | None = None,
) -> SSAValue:
    """Concatenate `vectors`, keeping only the first `lanes` lanes if that is given."""
    if len(vectors) == 1:
        return shuffle(vectors[0], vectors[0], range(lanes)) if lanes else vectors[0]
    middle = (len(vectors) + 1) // 2
    left, right = (join_vectors(shuffle, half) for half in (vectors[:middle], vectors[middle:]))
    return shuffle(left, right, range(lanes or sum(get_lane_count(x) or 0 for x in (left, right))))


class LoopBuilder:
    """Appends to a block, or inserts before one of its ops."""

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self.block = block
        self.before = before
        self.location: LocationAttr = UNKNOWN_LOC
        self._value_cache: dict[Hashable, SSAValue] = {}
        self._store_counts: Counter[SSAValue] = Counter()
        """Versions each buffer: an in-place kernel loads it both before and after a store."""
        self._reduction_axis_count = 0

    @classmethod
    def before_op(cls, op: Operation) -> Self:
        """Return a builder that inserts before `op`, with its location."""
        assert op.parent is not None
        builder = cls(op.parent, op)
        builder.location = op.location
        return builder

    def insert(self, op: Operation) -> None:
        op.location = self.location
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)

    def emit[OpT: values.LoopOp](
        self,
        op_type: type[OpT],
        operands: Values = (),
        result_types: Sequence[Attribute] = (),
        bodies: Sequence[Block] = (),
        **settings: object,
    ) -> OpT:
        op = op_type.from_settings(operands, result_types, bodies, settings)
        self.insert(op)
        return op

    def value(
        self,
        op_type: type[values.LoopOp],
        operands: Values,
        dtype: DType,
        lanes: int | None,
        **settings: Hashable,
    ) -> SSAValue:
        """Return the result of a side-effect-free op, reusing an equal op that is in scope."""
        version = self._store_counts.get(operands[0]) if operands else None
        key = (op_type, dtype, lanes, version, *operands, *settings.values())
        if (cached := self._value_cache.get(key)) is None:
            op = self.emit(op_type, operands, [make_value_type(dtype, lanes)], (), **settings)
            cached = self._value_cache[key] = op.results[0]
        return cached

    def once(self, key: Hashable, build: Callable[[], SSAValue]) -> SSAValue:
        """Return the value cached for `key` if it is still in scope, else call `build`."""
        if key not in self._value_cache:
            self._value_cache[key] = build()
        return self._value_cache[key]

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Insert into the nested `block`, and evict its values from the cache on exit."""
        outer, count = (self.block, self.before), len(self._value_cache)
        self.block, self.before = block, None
        yield
        self.block, self.before = outer
        while len(self._value_cache) > count:
            self._value_cache.popitem()

    def body(self, build: Callable[[Values], Values], carried: Values = ()) -> Block:
        block = Block(arg_types=[value.type for value in carried])
        with self.inside(block):
            self.emit(values.YieldOp, build(block.args))
        return block

    # Values

    def constant(self, number: float, dtype: DType, lanes: int | None = None) -> SSAValue:
        with np.errstate(over="ignore"):
            text = Number.format_literal(np.array(number).astype(dtype).item())
        return self.value(values.ConstantOp, (), dtype, lanes, number=text)

    def constant_like(self, number: float, like: SSAValue) -> SSAValue:
        return self.constant(number, get_dtype(like), get_lane_count(like))

    def like(self, op: values.ValueOp, operands: Values) -> SSAValue:
        """Rebuild `op` on `operands`, as a vector op if any of them is a vector."""
        lanes = next(filter(None, map(get_lane_count, operands)), None)
        widened = [self.splat(operand, lanes) for operand in operands]
        return self.value(type(op), widened, get_dtype(op.result), lanes, **get_property_values(op))

    def index(self, index: Index, dtype: DType = INT64, lanes: int | None = None) -> SSAValue:
        if isinstance(index, int):
            return self.constant(index, dtype, lanes)
        return self.value(values.IndexOp, (), dtype, lanes, index=index)

    def holds(self, index: Index, lanes: int | None = None) -> SSAValue:
        return self.value(values.HoldsOp, (), BOOL, lanes, index=index)

    def apply(self, name: str, *operands: SSAValue | float) -> SSAValue:
        """Apply the elementwise function `name`, splatting scalars to match vector operands."""
        typed = [x for x in operands if isinstance(x, SSAValue)]
        lanes = next(filter(None, map(get_lane_count, typed)), None)
        dtype = get_dtype(typed[-1])
        widened = [
            self.splat(x, lanes) if isinstance(x, SSAValue) else self.constant(x, dtype, lanes)
            for x in operands
        ]
        result = BOOL if FUNCTIONS[name].predicate else dtype
        return self.value(values.FUNCTION_OPS[name], widened, result, lanes)

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        if get_dtype(value) == dtype:
            return value
        return self.value(values.CastOp, [value], dtype, get_lane_count(value))

    def bitcast(self, value: SSAValue, dtype: DType) -> SSAValue:
        return self.value(nests.BitcastOp, [value], dtype, get_lane_count(value))

    def splat(self, value: SSAValue, lanes: int | None) -> SSAValue:
        if get_lane_count(value) == lanes:
            return value
        if isinstance(value.owner, values.ConstantOp):
            number = value.owner.number.data
            return self.value(values.ConstantOp, (), get_dtype(value), lanes, number=number)
        return self.value(nests.VectorOp, [value], get_dtype(value), lanes)

    def vector(self, scalars: Values) -> SSAValue:
        return self.value(nests.VectorOp, scalars, get_dtype(scalars[0]), len(scalars))

    def shuffle(self, first: SSAValue, second: SSAValue, picks: Sequence[int]) -> SSAValue:
        if list(picks) == list(range(get_lane_count(first) or 0)):
            return first
        operands = [first, second]
        return self.value(nests.ShuffleOp, operands, get_dtype(first), len(picks), picks=(*picks,))

    def join(self, vectors: Values) -> SSAValue:
        return join_vectors(self.shuffle, vectors)

    def extract(self, vector: SSAValue, lane: int) -> SSAValue:
        return self.value(nests.ExtractOp, [vector], get_dtype(vector), None, lane=lane)

    def any(self, mask: SSAValue) -> SSAValue:
        return self.value(nests.AnyOp, [mask], BOOL, None) if get_lane_count(mask) else mask

    # Memory

    def load(
        self, source: SSAValue, index: Sequence[Index], extra: Values = (), lanes: int | None = None
    ) -> SSAValue:
        """Load from memory that is not written afterwards; use `reload` for memory that is."""
        return self.value(
            values.LoadOp, [source, *extra], get_dtype(source), lanes, index=(*index,)
        )

    def reload(
        self, source: SSAValue, offset: Index, extra: Values = (), lanes: int | None = None
    ) -> SSAValue:
        types = [make_value_type(get_dtype(source), lanes)]
        return self.emit(values.LoadOp, [source, *extra], types, index=(offset,)).result

    def store(self, value: SSAValue, buffer: SSAValue, offset: Index, extra: Values = ()) -> None:
        self._store_counts[buffer] += 1
        self.emit(nests.StoreOp, [value, buffer, *extra], index=(offset,))

    def gather(self, buffer: SSAValue, positions: SSAValue, mask: SSAValue | None) -> SSAValue:
        operands = [buffer, positions, *([mask] if mask else [])]
        return self.value(nests.GatherOp, operands, get_dtype(buffer), get_lane_count(positions))

    def alloc(self, dtype: DType, size: Index) -> SSAValue:
        return self.emit(nests.AllocOp, (), [make_buffer_type(dtype)], size=size).result

    # Structure

    def branch(
        self, condition: SSAValue, then: Callable[[], Values], otherwise: Callable[[], Values]
    ) -> Values:
        bodies = [self.body(lambda _: then()), self.body(lambda _: otherwise())]
        types = [value.type for value in values.get_yielded_values(bodies[0])]
        return self.emit(values.IfOp, [condition], types, bodies).results

    def loop(
        self, name: str, extent: Index, build: Callable[[Values], Values], carried: Values = ()
    ) -> Values:
        body, types = self.body(build, carried), [value.type for value in carried]
        return self.emit(nests.ForOp, carried, types, [body], variable=name, extent=extent).results

    def parallel(self, name: str, extent: Index, cycles: Index, build: Callable[[], None]) -> None:
        body = Block()
        with self.inside(body):
            build()
            self.emit(values.YieldOp)
        self.emit(nests.ParallelOp, (), (), [body], variable=name, extent=extent, cycles=cycles)

    def stage(self, shape: Shape, element: Callable[[Shape], SSAValue]) -> stages.StageOp:
        names = make_axis_names(len(shape))
        self._reduction_axis_count = 0
        body = self.body(lambda _: [element(tuple(map(var, names)))])
        result = make_tensor_type(Spec(get_dtype(values.get_yielded_values(body)[0]), shape))
        axes = tuple(zip(names, shape, strict=True))
        return self.emit(stages.StageOp, (), [result], [body], axes=axes)

    def copy(self, tensor: SSAValue) -> stages.StageOp:
        return self.stage(spec_of(tensor).shape, lambda index: self.load(tensor, index))

    def reduce(self, reducer: str, extents: Shape, term: Callable[[Shape], SSAValue]) -> SSAValue:
        names = [f"r{self._reduction_axis_count + axis}" for axis in range(len(extents))]
        self._reduction_axis_count += len(names)
        body = self.body(lambda _: [term(tuple(map(var, names)))])
        types, axes = (
            [values.get_yielded_values(body)[0].type],
            tuple(zip(names, extents, strict=True)),
        )
        return self.emit(stages.ReduceOp, (), types, [body], reducer=reducer, axes=axes).result

    def select_if_nonnegative(
        self, index: Index, then: Callable[[], SSAValue], otherwise: Callable[[], SSAValue]
    ) -> SSAValue:
        """Build `then()` where `index` is non-negative, else `otherwise()`."""
        if isinstance(index, int):
            return then() if index >= 0 else otherwise()
        return self.branch(self.holds(index), lambda: [then()], lambda: [otherwise()])[0]
