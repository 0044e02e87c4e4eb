"""Nest form: explicit loops over flat buffers, scalars and vectors.

    func.func private @scale(%x: memref<?xf32>, %y: memref<?xf32>) {
      loop.parallel t0 < 4 cycles = 800 {
        loop.for i0 < 32 {
          %0 = loop.load %x[i0 * 8 + t0 * 256] : vector<8xf32>
          %1 = loop.add %0, %0 : vector<8xf32>
          loop.store %1, %y[i0 * 8 + t0 * 256]
          loop.yield
        }
        loop.yield
      }
      func.return
    }

A kernel takes its inputs, then its outputs; none of them overlap. Its body is any `loop.alloc`s
and loop-invariant values, then one `loop.parallel`.
"""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    RecursiveMemoryEffect,
)

from treadle.dialects.index import Index
from treadle.dialects.index.syntax import parse_index
from treadle.dialects.loop.values import (
    AccessOp,
    LoopOp,
    ValueOp,
    check_value_types,
    get_yielded_values,
)
from treadle.dialects.settings import Flag, Int, Ints, Size, Word
from treadle.dialects.syntax import parse_loop_body, print_loop_body
from treadle.dialects.types import BOOL, get_dtype, get_lane_count, make_buffer_type
from treadle.errors import DTypeError, InvalidProgramError, ShapeError
from treadle.limits import check_tensor


class CountedOp(LoopOp, ABC):
    """Runs its body for each `variable` in `range(extent)`; `extent` may be zero or negative."""

    variable = prop_def(Word)
    extent = prop_def(Size)
    cycles = opt_prop_def(Size)
    """Estimated cycles per iteration, which the runtime uses to distribute work among threads."""
    initial = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    @property
    def block(self) -> Block:
        return self.body.block

    def get_bound_axes(self) -> tuple[tuple[str, Index], ...]:
        return ((self.variable.data, self.extent.data),)

    def check(self) -> None:
        check_value_types("what it carries", self.block.args, self.operands)
        check_value_types("what its body yields", get_yielded_values(self.block), self.operands)
        check_value_types("its results", self.results, self.operands)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.variable.data} < {self.extent.data} ")
        if self.cycles:
            printer.print_string(f"cycles = {self.cycles.data} ")
        print_loop_body(printer, self, self.operands)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        settings: dict[str, object] = {"variable": parser.parse_identifier()}
        parser.parse_punctuation("<")
        settings["extent"] = parse_index(parser)
        if parser.parse_optional_keyword("cycles"):
            parser.parse_punctuation("=")
            settings["cycles"] = parse_index(parser)
        return parse_loop_body(cls, parser, (), settings)


@irdl_op_definition
class ForOp(CountedOp):
    """A sequential loop, which may carry values from one iteration to the next."""

    name = "loop.for"


@irdl_op_definition
class ParallelOp(CountedOp):
    """A kernel's tiles, which threads run in any order."""

    name = "loop.parallel"

    def check(self) -> None:
        super().check()
        check_value_types("what it carries", self.operands, [])


@irdl_op_definition
class AllocOp(LoopOp):
    """Allocates `size` elements of thread-private scratch, uninitialized in each tile."""

    name = "loop.alloc"
    POSITIONAL: ClassVar = ("size",)
    size = prop_def(Size)
    result = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())

    def get_register_values(self) -> Sequence[SSAValue]:
        return ()

    def check(self) -> None:
        if self.result.type != make_buffer_type(dtype := get_dtype(self.result)):
            raise DTypeError(f"gives a flat buffer, not {self.result.type}")
        check_tensor([self.size.data], dtype.itemsize)


@irdl_op_definition
class StoreOp(AccessOp):
    """Writes one element, or a vector of consecutive ones."""

    name = "loop.store"
    LEADING: ClassVar = 2
    stream = opt_prop_def(Flag)
    """Use non-temporal stores of whole, aligned cache lines."""
    traits = traits_def(MemoryWriteEffect())

    @property
    def value(self) -> SSAValue:
        return self.operands[0]

    def check(self) -> None:
        self.check_access(self.value if self.operands else None)


@irdl_op_definition
class PrefetchOp(AccessOp):
    """Prefetches an element's cache line. The index may be out of bounds."""

    name = "loop.prefetch"
    level = prop_def(Int)
    """The target cache level: 1 or 2."""
    write = opt_prop_def(Flag)
    """Whether to prefetch for writing, which acquires exclusive ownership of the cache line."""

    def check(self) -> None:
        self.check_access(None)
        if self.level.data not in (1, 2):
            raise InvalidProgramError(f"`level` is 1 or 2, not {self.level.data}")


@irdl_op_definition
class GatherOp(LoopOp):
    """Reads a buffer at a vector of i32 or i64 indices. Masked lanes read as zero."""

    name = "loop.gather"
    source = operand_def(MemRefType)
    positions = operand_def()
    mask = opt_operand_def()
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    def get_register_values(self) -> Sequence[SSAValue]:
        return (*self.operands[1:], self.result)

    def check(self) -> None:
        if {get_lane_count(x) or 0 for x in self.operands[1:]} != {get_lane_count(self.result)}:
            raise ShapeError("its positions, mask and result must be vectors of one length")
        if (
            get_dtype(self.result) != get_dtype(self.source)
            or get_dtype(self.positions).kind != "i"
        ):
            raise DTypeError("takes signed positions and gives the buffer's element type")


@irdl_op_definition
class BitcastOp(ValueOp):
    """Reinterprets the bits as another element type of the same size."""

    name = "loop.bitcast"

    def check(self) -> None:
        self.check_operand_count(1)
        source_dtype, target_dtype = get_dtype(self.operands[0]), get_dtype(self.result)
        if source_dtype.itemsize != target_dtype.itemsize or BOOL in (source_dtype, target_dtype):
            raise DTypeError(f"cannot read the bits of {source_dtype} as {target_dtype}")


@irdl_op_definition
class VectorOp(ValueOp):
    """A vector of the given scalars, or a splat of a single scalar."""

    name = "loop.vector"

    def check(self) -> None:
        if not get_lane_count(self.result) or len(self.operands) not in (
            1,
            get_lane_count(self.result),
        ):
            raise ShapeError(f"{len(self.operands)} scalars do not make {self.result.type}")
        if any(get_lane_count(x) or get_dtype(x) != get_dtype(self.result) for x in self.operands):
            raise DTypeError(f"its operands must be elements of {self.result.type}")


@irdl_op_definition
class ShuffleOp(ValueOp):
    """Selects lanes from the concatenation of two vectors; -1 leaves a lane unspecified."""

    name = "loop.shuffle"
    POSITIONAL: ClassVar = ("picks",)
    picks = prop_def(Ints)

    def check(self) -> None:
        self.check_operand_count(2, lanewise=False)
        first, second = (get_lane_count(x) or 0 for x in self.operands)
        if not (first and second) or len(self.picks.data) != get_lane_count(self.result):
            raise ShapeError("takes two vectors and one pick for each lane of its result")
        if not all(-1 <= lane < first + second for lane in self.picks.data):
            raise ShapeError(f"a pick is outside the {first + second} lanes of its operands")
        if len(dtypes := {get_dtype(x) for x in (*self.operands, self.result)}) > 1:
            raise DTypeError(f"element types differ: {' and '.join(sorted(map(str, dtypes)))}")


@irdl_op_definition
class ExtractOp(ValueOp):
    """One lane of a vector."""

    name = "loop.extract"
    lane = prop_def(Int)

    def check(self) -> None:
        self.check_operand_count(1, lanewise=False)
        if not 0 <= self.lane.data < (get_lane_count(self.operands[0]) or 0):
            raise ShapeError(f"{self.operands[0].type} has no lane {self.lane.data}")
        if get_lane_count(self.result) or get_dtype(self.result) != get_dtype(self.operands[0]):
            raise DTypeError(
                f"gives one element of {self.operands[0].type}, not {self.result.type}"
            )


@irdl_op_definition
class AnyOp(ValueOp):
    """Whether any lane of a vector of i1 is set."""

    name = "loop.any"

    def check(self) -> None:
        self.check_operand_count(1, lanewise=False)
        if not get_lane_count(self.operands[0]) or get_dtype(self.operands[0]) != BOOL:
            raise DTypeError(f"takes a vector of i1, not {self.operands[0].type}")
