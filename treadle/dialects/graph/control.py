"""Branches, loops, data-dependent sizes, and calls of external functions.

A body may use any tensor or size that is defined before it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from treadle.dialects.index import Index
from treadle.dialects.index.syntax import parse_index
from treadle.dialects.locations import attach_error_location
from treadle.dialects.loop.stages import check_reuses
from treadle.dialects.settings import Flag, Indices, Ints, Size, Symbol, Word
from treadle.dialects.syntax import (
    SettingsOp,
    parse_loop_body,
    print_loop_body,
    resolve_defined_operand,
)
from treadle.dialects.types import BOOL, INT64, Spec, format_shape, has_shape, spec_of
from treadle.errors import DTypeError, InvalidProgramError, ShapeError


class ControlOp(SettingsOp, ABC):
    """Runs in the program's entry function, between kernel launches."""

    @abstractmethod
    def check(self) -> None:
        """Raise a `TreadleError` if the op violates an invariant. Types may be incomplete."""

    def get_bound_sizes(self) -> dict[str, Index | None]:
        """Map each symbolic size that this op defines to its maximum, or None if unknown."""
        return {}

    def verify_(self) -> None:
        with attach_error_location(self):
            self.check()


def _check_matching_types(
    description: str, values: Sequence[SSAValue], references: Sequence[SSAValue]
) -> None:
    if len(values) != len(references):
        raise InvalidProgramError(
            f"{description} must be {len(references)} tensors, not {len(values)}"
        )
    for value, expected in zip(values, references, strict=True):
        if has_shape(value) and has_shape(expected) and spec_of(value) != spec_of(expected):
            error = ShapeError if spec_of(value).dtype == spec_of(expected).dtype else DTypeError
            raise error(f"{description} must be {spec_of(expected)}, not {spec_of(value)}")


def _check_scalar_type(description: str, value: SSAValue, spec: Spec) -> None:
    if has_shape(value) and spec_of(value) != spec:
        raise DTypeError(f"{description} must be {spec}, not {spec_of(value)}")


@irdl_op_definition
class YieldOp(ControlOp):
    """Terminates a body and passes its tensors to the parent op."""

    name = "graph.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def check(self) -> None:
        if not isinstance(self.parent_op(), IfOp | RepeatOp):
            raise InvalidProgramError("belongs in graph.if, graph.for or graph.while")


def get_yield_op(block: Block) -> YieldOp:
    if not isinstance(block.last_op, YieldOp):
        raise InvalidProgramError("its body must end in graph.yield")
    return block.last_op


@irdl_op_definition
class IfOp(ControlOp):
    """Runs one of two bodies, which yield tensors of the same types."""

    name = "graph.if"
    LEADING: ClassVar = 1
    condition = operand_def()
    inputs = var_operand_def()
    """The arguments of both bodies: tensors that they may update in place."""
    reuses = opt_prop_def(Ints)
    offsets = opt_prop_def(Indices)
    """`reuses` and `offsets` are as for `loop.launch`; the compiler sets them."""
    outputs = var_result_def()
    then_body = region_def("single_block")
    else_body = region_def("single_block")

    def check(self) -> None:
        _check_scalar_type("the condition", self.condition, Spec(BOOL, ()))
        check_reuses(self, self.reuses)
        tied_operands = sorted(n for n in self.reuses.data if n != -1) if self.reuses else []
        if tied_operands != list(range(1, len(self.operands))):
            raise InvalidProgramError("`reuses` must name just the operands after the condition")
        for body in self.regions:
            _check_matching_types("the arguments of each body", body.block.args, self.inputs)
            _check_matching_types(
                "what each body yields", get_yield_op(body.block).operands, self.results
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """Parse the op. Omitted result types default to the types that `then_body` yields."""
        op = super().parse(parser)
        if not op.operands:
            raise InvalidProgramError("needs a condition")
        types = op.result_types or get_yield_op(op.then_body.block).operand_types
        operands = op.operands[:]
        op.set_operands(())
        regions = [op.detach_region(body) for body in op.regions]
        return cls.create(
            operands=operands,
            result_types=types,
            properties=op.properties,
            attributes=op.attributes,
            regions=regions,
        )


class RepeatOp(ControlOp, ABC):
    """A loop: each iteration runs the body on the tensors that the previous one yielded."""

    CONDITIONS: ClassVar[int] = 0
    """The number of operands, and of yielded values, that precede the loop-carried tensors."""
    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    offsets = opt_prop_def(Indices)
    """The arena offset of each loop-carried tensor's second buffer; -1 if it needs none."""

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def initial(self) -> Sequence[SSAValue]:
        return self.operands[self.CONDITIONS :]

    @property
    def following(self) -> Sequence[SSAValue]:
        """The carried tensors of the next iteration."""
        return get_yield_op(self.block).operands[self.CONDITIONS :]

    def check(self) -> None:
        _check_matching_types("what it carries", self.block.args, self.initial)
        _check_matching_types(
            "what its body yields", get_yield_op(self.block).operands, self.operands
        )
        _check_matching_types("its results", self.results, self.initial)

    def print_body(self, printer: Printer) -> None:
        if self.offsets:
            printer.print_string(f"offsets = {format_shape(self.offsets.data)} ")
        print_loop_body(printer, self, self.initial)

    @classmethod
    def parse_body(cls, parser: Parser, conditions: Sequence[SSAValue], **settings: object) -> Self:
        if parser.parse_optional_keyword("offsets"):
            parser.parse_punctuation("=")
            settings["offsets"] = Indices.parse_value(parser)
        return parse_loop_body(cls, parser, conditions, settings)


@irdl_op_definition
class ForOp(RepeatOp):
    """Repeats `extent` times, if that is positive. In the body, `variable` is a size: 0, 1, ..."""

    name = "graph.for"
    variable = prop_def(Word)
    extent = prop_def(Size)

    def get_bound_sizes(self) -> dict[str, Index | None]:
        return {self.variable.data: self.extent.data - 1}

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.variable.data} < {self.extent.data} ")
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_identifier()
        parser.parse_punctuation("<")
        return cls.parse_body(parser, (), variable=variable, extent=parse_index(parser))


@irdl_op_definition
class WhileOp(RepeatOp):
    """Repeats while a condition is true: its first operand, then the body's first yielded value."""

    name = "graph.while"
    CONDITIONS: ClassVar = 1

    def check(self) -> None:
        if not self.operands:
            raise InvalidProgramError("needs a condition")
        _check_scalar_type("the condition", self.operands[0], Spec(BOOL, ()))
        super().check()

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.operands[0])
        printer.print_string(" ")
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_body(
            parser, [resolve_defined_operand(parser, parser.parse_unresolved_operand())]
        )


class BindOp(ControlOp, ABC):
    """Binds `variable` to a tensor<i64>'s value. Later ops in the block may use it as a size."""

    POSITIONAL: ClassVar = ("variable",)
    value = operand_def()
    variable = prop_def(Word)

    def check(self) -> None:
        _check_scalar_type("its operand", self.value, Spec(INT64, ()))


@irdl_op_definition
class BindSizeOp(BindOp):
    """Binds the value of a tensor<i64> as a size, after clamping it between 0 and `limit`."""

    name = "graph.bind_size"
    limit = opt_prop_def(Size)
    """The upper bound for memory planning. Optional if no tensor's shape depends on the size."""
    monotonic = opt_prop_def(Flag)
    """The size may be bound again, and keeps its maximum. It may be used only as an `until`."""

    def check(self) -> None:
        super().check()
        if self.monotonic and self.limit:
            raise InvalidProgramError("a `monotonic` size takes no `limit`: no shape may use it")

    def get_bound_sizes(self) -> dict[str, Index | None]:
        return {self.variable.data: self.limit.data if self.limit else None}


@irdl_op_definition
class BindIndexOp(BindOp):
    """Binds a tensor<i64> as an index into an axis of size `limit`, or raises an IndexError.

    A negative index counts from the end.
    """

    name = "graph.bind_index"
    limit = prop_def(Size)

    def get_bound_sizes(self) -> dict[str, Index | None]:
        return {self.variable.data: self.limit.data - 1}


@irdl_op_definition
class CallOp(ControlOp):
    """Calls a registered external function. It is never removed, moved or merged with another."""

    name = "graph.call"
    POSITIONAL: ClassVar = ("callee",)
    LEADING: ClassVar = 0
    callee = prop_def(Symbol)
    offsets = opt_prop_def(Indices)
    """Each result's byte offset in the arena, as for `loop.launch`."""
    inputs = var_operand_def()
    outputs = var_result_def()

    def check(self) -> None:
        if not all(map(has_shape, self.results)):
            raise ShapeError("the types of its results must be written in full")
