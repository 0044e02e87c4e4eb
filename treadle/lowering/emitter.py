"""Builds the body of one function from upstream ops, with common subexpression elimination."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
from xdsl.dialects import arith, builtin, llvm, scf, vector
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, IntegerAttr, VectorType, i32
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from treadle.dialects import upstream
from treadle.dialects.loop.builder import join_vectors
from treadle.dialects.types import (
    BOOL,
    FLOAT16_DTYPES,
    Array,
    DType,
    get_dtype,
    get_lane_count,
    make_value_type,
)

type Operand = SSAValue | float

INDEX = builtin.IndexType()
POINTER = llvm.LLVMPointerType()


@cache
def get_bits_dtype(dtype: DType) -> DType:
    return np.dtype(f"int{dtype.itemsize * 8}")


@cache
def get_register_dtype(dtype: DType) -> DType:
    """Integers become signless. 16-bit floats are held as bits, or LLVM would emit libcalls."""
    return get_bits_dtype(dtype) if dtype.kind == "u" or dtype in FLOAT16_DTYPES else dtype


def get_register_type(dtype: DType, lanes: int | None = None) -> Attribute:
    return make_value_type(get_register_dtype(dtype), lanes)


class Emitter:
    """Appends ops to the innermost open block. An op is appended after its regions are built."""

    def __init__(self, argument_types: Sequence[Attribute]) -> None:
        body = Block(arg_types=argument_types)
        self.arguments = body.args
        self._region = Region(body)
        self._scopes: list[tuple[Block, dict[Hashable, SSAValue]]] = [(body, {})]

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    @contextmanager
    def inside(self, argument_types: Sequence[Attribute] = ()) -> Iterator[Block]:
        block = Block(arg_types=argument_types)
        self._scopes.append((block, {}))
        yield block
        self._scopes.pop()

    @contextmanager
    def at(self, depth: int) -> Iterator[None]:
        """Emit into the enclosing block at `depth`, before the loop or branch being built."""
        scopes = self._scopes
        self._scopes = scopes[: depth + 1]
        yield
        self._scopes = scopes

    def continue_in(self, block: Block) -> None:
        """Continue emitting in `block`, which all values emitted so far must dominate."""
        self._region.add_block(block)
        self._scopes[0] = block, self._scopes[0][1]

    def add[OpT: Operation](self, op: OpT) -> OpT:
        self._scopes[-1][0].add_op(op)
        return op

    def finish(
        self, name: str, results: Sequence[SSAValue], attributes: Mapping[str, Attribute]
    ) -> FuncOp:
        self.add(ReturnOp(*results))
        inputs, outputs = ([x.type for x in values] for values in (self.arguments, results))
        function = FuncOp(name, (inputs, outputs), self._region)
        function.attributes.update(attributes)
        return function

    def recall(self, key: Hashable) -> SSAValue | None:
        for _, cached in self._scopes:
            if key in cached:
                return cached[key]
        return None

    def cache_value(self, key: Hashable, value: SSAValue) -> SSAValue:
        self._scopes[-1][1][key] = value
        return value

    def op(
        self,
        op_type: type[Operation],
        *operands: Operand,
        to: Attribute | None = None,
        **properties: Attribute,
    ) -> SSAValue:
        """Emit a pure op. Python numbers, and by default the result, take the last value's type."""
        values = self._materialize(operands)
        key = (op_type, to, *values, *properties.values())
        if (cached := self.recall(key)) is not None:
            return cached
        op = op_type.create(
            operands=values, result_types=[to or values[-1].type], properties=properties
        )
        return self.cache_value(key, self.add(op).results[0])

    def _materialize(self, operands: Sequence[Operand]) -> list[SSAValue]:
        types = [x.type for x in operands if isinstance(x, SSAValue)]
        return [x if isinstance(x, SSAValue) else self.constant(x, types[-1]) for x in operands]

    def constant(self, number: float, type: Attribute) -> SSAValue:
        key = (repr(number), type)  # As text, -0.0 differs from 0.0.
        if (cached := self.recall(key)) is not None:
            return cached
        with self.at(0):
            return self.cache_value(
                key, self.op(arith.ConstantOp, to=type, value=_make_splat_attr(number, type))
            )

    def table(self, numbers: Array) -> SSAValue:
        """Return a constant vector of the integers `numbers`."""
        type = make_value_type(numbers.dtype, len(numbers))
        with self.at(0):
            return self.op(arith.ConstantOp, to=type, value=_make_dense_attr(numbers, type))

    def emit_opaque_zero(self) -> SSAValue:
        """Return an i32 zero that is opaque to LLVM, by passing it through empty assembly."""
        if (cached := self.recall("unknown zero")) is not None:
            return cached
        zero = self.constant(0, i32)
        assembly = llvm.InlineAsmOp("", "=r,0", [zero], [i32])
        return self.cache_value("unknown zero", self.add(assembly).results[0])

    def convert(self, op_type: type[Operation], value: SSAValue, dtype: DType) -> SSAValue:
        return self.op(op_type, value, to=make_value_type(dtype, get_lane_count(value)))

    def bitcast(self, value: SSAValue, dtype: DType) -> SSAValue:
        return value if get_dtype(value) == dtype else self.convert(arith.BitcastOp, value, dtype)

    def resize(self, value: SSAValue, dtype: DType, *, signed: bool) -> SSAValue:
        """Extend or truncate the integer or bool `value` to the width of `dtype`."""
        source, dtype = get_dtype(value), get_register_dtype(dtype)
        if source == dtype:
            return value
        if source.itemsize > dtype.itemsize:
            return self.convert(upstream.TruncIOp, value, dtype)
        return self.convert(upstream.ExtSIOp if signed else upstream.ExtUIOp, value, dtype)

    def cmpi(self, predicate: str, left: Operand, right: Operand) -> SSAValue:
        return self._compare(upstream.CmpiOp, predicate, left, right)

    def cmpf(self, predicate: str, left: Operand, right: Operand) -> SSAValue:
        return self._compare(upstream.CmpfOp, predicate, left, right)

    def _compare(
        self, op_type: type[upstream.ComparisonOp], predicate: str, *operands: Operand
    ) -> SSAValue:
        values = self._materialize(operands)
        number = _make_predicate_attr(op_type.PREDICATES.index(predicate))
        return self.op(
            op_type, *values, to=make_value_type(BOOL, get_lane_count(values[0])), predicate=number
        )

    def select(self, condition: SSAValue, then: Operand, otherwise: Operand) -> SSAValue:
        return self.op(upstream.SelectOp, condition, then, otherwise)

    def branch(
        self, condition: SSAValue, then: Callable[[], SSAValue], otherwise: Callable[[], SSAValue]
    ) -> SSAValue:
        bodies = []
        for build in then, otherwise:
            with self.inside() as block:
                self.add(scf.YieldOp(value := build()))
            bodies.append(Region(block))
        return self.add(scf.IfOp(condition, [value.type], bodies[0], bodies[1])).results[0]

    def any(self, mask: SSAValue) -> SSAValue:
        kind = vector.CombiningKindAttr(vector.CombiningKindFlag.OR)
        return self.op(vector.ReductionOp, mask, to=builtin.i1, kind=kind)

    def extract(self, value: SSAValue, lane: int) -> SSAValue:
        type = make_value_type(get_dtype(value))
        return self.op(
            vector.ExtractOp, value, to=type, static_position=make_i64_array_attr((lane,))
        )

    def shuffle(self, first: SSAValue, second: SSAValue, indices: Sequence[int]) -> SSAValue:
        """Select lanes `indices` of the concatenated vectors; -1 gives an unspecified value."""

        def shuffle(first: SSAValue, second: SSAValue, mask: tuple[int, ...]) -> SSAValue:
            type = make_value_type(get_dtype(first), len(mask))
            return self.op(vector.ShuffleOp, first, second, to=type, mask=make_i64_array_attr(mask))

        lengths = [get_lane_count(x) or 0 for x in (first, second)]
        if [*indices] == [*range(lengths[0])]:
            return first
        # LLVM shuffles vectors of one length; for others MLIR would move lane by lane.
        max_length = max(lengths)
        first, second = (
            x
            if length == max_length
            else shuffle(x, x, (*range(length), *[-1] * (max_length - length)))
            for x, length in zip((first, second), lengths, strict=True)
        )
        gap = max_length - lengths[0]
        result = shuffle(first, second, tuple(p + gap * (p >= lengths[0]) for p in indices))
        return self.op(upstream.FreezeOp, result) if -1 in indices else result

    def registers(self, value: SSAValue, width: int) -> list[SSAValue]:
        """Split `value` into vectors of `width` lanes, padding the last with its final lane."""
        lanes = get_lane_count(value) or 1
        rows = np.minimum(np.arange(lanes + -lanes % width), lanes - 1).reshape(-1, width)
        return [self.shuffle(value, value, indices) for indices in rows.tolist()]

    def join(self, vectors: Sequence[SSAValue], lanes: int | None = None) -> SSAValue:
        return join_vectors(self.shuffle, vectors, lanes)


@cache
def make_i64_array_attr(numbers: tuple[int, ...]) -> Attribute:
    return builtin.DenseArrayBase.from_list(builtin.i64, numbers)


@cache
def _make_predicate_attr(number: int) -> Attribute:
    return IntegerAttr(number, builtin.i64)


def _make_splat_attr(number: float, type: Attribute) -> Attribute:
    if isinstance(type, builtin.IndexType | builtin.IntegerType):
        return IntegerAttr(int(number), type, truncate_bits=True)
    if isinstance(type, builtin.Float32Type | builtin.Float64Type):
        return builtin.FloatAttr(float(np.array(number, get_dtype(type))), type)
    assert isinstance(type, VectorType)
    return _make_dense_attr(
        np.full(type.element_count(), np.array(number).astype(get_dtype(type))), type
    )


def _make_dense_attr(numbers: Array, type: Attribute) -> Attribute:
    return DenseIntOrFPElementsAttr.new((type, BytesAttr(numbers.tobytes())))
