"""Builds the functions between the runtime and the kernels; `treadle.h` gives their types."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

from xdsl.dialects import arith, builtin, llvm
from xdsl.dialects.builtin import FunctionType, IntegerAttr, i8, i64
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects import upstream
from treadle.dialects.index import Index
from treadle.lowering.emitter import INDEX, POINTER, Emitter
from treadle.lowering.indices import IndexLowering

_WORD_BYTES = 8


class Service(IntEnum):
    """The field indices of `struct treadle_runtime`."""

    PARALLEL_FOR, FAULT_VALUE, FAULT_LIMIT, CALL, POLL, SETTLE, EXTENTS = range(7)


def make_pointer_parameters(*names: str) -> list[tuple[str, Attribute]]:
    return [(name, POINTER) for name in names]


class Glue(Emitter):
    """Emits a function that takes the program's `sizes` and arrays of 8-byte words."""

    def __init__(self, symbols: Sequence[str], parameters: Sequence[tuple[str, Attribute]]) -> None:
        super().__init__([type for _, type in parameters])
        for argument, (name, _) in zip(self.arguments, parameters, strict=True):
            argument.name_hint = name
        self._symbols = symbols
        self.sizes: SSAValue = self.arguments[[name for name, _ in parameters].index("sizes")]
        self.indices = IndexLowering(self, self._lookup_size)

    def _lookup_size(self, name: str) -> SSAValue | None:
        if name not in self._symbols:
            return None
        return self.to_index(self.read_size(name))

    def read_size(self, name: str) -> SSAValue:
        return self.read(self.sizes, self._symbols.index(name), i64)

    def copy_sizes_to_stack(self, count: int) -> None:
        """Copy the first `count` of `sizes` to a stack array that has a slot for every symbol."""
        sizes = [self.read(self.sizes, index, i64) for index in range(count)]
        self.sizes = self.words(sizes + [self.constant(0, i64)] * (len(self._symbols) - count))

    def bind(self, name: str, value: SSAValue) -> None:
        self.write(self.sizes, self._symbols.index(name), value)

    @contextmanager
    def enter_conditional(self, block: Block) -> Iterator[None]:
        """Emit conditionally executed blocks, then evict their values from the CSE cache."""
        cached = self._scopes[0][1]
        count = len(cached)
        self.continue_in(block)
        yield
        while len(cached) > count:
            cached.popitem()

    def to_index(self, integer: SSAValue) -> SSAValue:
        return self.op(arith.IndexCastOp, integer, to=INDEX)

    def advance(self, pointer: SSAValue, bytes: Index) -> SSAValue:
        if bytes == 0:
            return pointer
        if (cached := self.recall((pointer, bytes))) is not None:
            return cached
        if isinstance(bytes, int) and bytes < 2**28:  # MLIR keeps 29 bits of an inline offset.
            op = llvm.GEPOp(pointer, [bytes], i8)
        else:
            op = llvm.GEPOp(pointer, [llvm.GEP_USE_SSA_VAL], i8, [self.indices.integer(bytes)])
        return self.cache_value((pointer, bytes), self.add(op).result)

    def read(self, words: SSAValue, index: int, type: Attribute = POINTER) -> SSAValue:
        return self.add(llvm.LoadOp(self.advance(words, index * _WORD_BYTES), type)).results[0]

    def write(self, words: SSAValue, index: int, value: SSAValue) -> None:
        self.add(llvm.StoreOp(value, self.advance(words, index * _WORD_BYTES)))

    def write_all(self, words: SSAValue, values: Iterable[SSAValue]) -> None:
        for index, value in enumerate(values):
            self.write(words, index, value)

    def words(self, values: Sequence[SSAValue]) -> SSAValue:
        """Store `values` in a stack array, allocated on entry so that loops cannot overflow it."""
        count = arith.ConstantOp(IntegerAttr(max(len(values), 1), i64))
        array = llvm.AllocaOp(count, POINTER, _WORD_BYTES)
        Rewriter.insert_op([count, array], InsertPoint.at_start(self.arguments[0].block))
        self.write_all(array.res, values)
        return array.res

    def callee(self, runtime: SSAValue, service: Service, type: FunctionType) -> SSAValue:
        return self.op(builtin.UnrealizedConversionCastOp, self.read(runtime, service), to=type)

    def serve(
        self, runtime: SSAValue, service: Service, type: FunctionType, arguments: Sequence[SSAValue]
    ) -> Sequence[SSAValue]:
        operands = [self.callee(runtime, service, type), *arguments]
        call = upstream.CallIndirectOp.create(operands=operands, result_types=type.outputs.data)
        return self.add(call).results
