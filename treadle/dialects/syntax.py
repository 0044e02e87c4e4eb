"""The custom assembly format that the ops of Treadle's dialects share.

%result = dialect.op %operand, ... positional name = value ... with %operand, ... {...} : type
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self

from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import BaseAttr, IRDLOperation, irdl_op_definition
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from treadle.dialects.settings import Indices, Setting


class SettingsOp(IRDLOperation, ABC):
    """An op whose properties are all `Setting`s, which gives it the common syntax."""

    POSITIONAL: ClassVar[tuple[str, ...]] = ()
    """The properties that are printed without their names."""
    LEADING: ClassVar[int | None] = None
    """The number of operands before the properties (None: all); the rest follow `with`."""

    @classmethod
    def define_variant(cls, name: str, **constants: object) -> type[Self]:
        """Define an op that differs from this class only in its name and class constants."""
        members = {"name": name, "__annotations__": dict.fromkeys(constants, ClassVar), **constants}
        class_prefix = name.partition(".")[2].title().replace("_", "")
        return irdl_op_definition(type(f"{class_prefix}Op", (cls,), members))

    @classmethod
    @cache
    def get_property_types(cls) -> Mapping[str, type[Setting[Any]]]:
        """Return the property types in print order: positional, then base classes first."""
        declared = [name for base in reversed(cls.__mro__) for name in vars(base)]
        properties = cls.get_irdl_definition().properties
        names = sorted(properties, key=[*cls.POSITIONAL, *declared].index)
        constraints = {name: properties[name].constr for name in names}
        return {name: c.attr for name, c in constraints.items() if isinstance(c, BaseAttr)}

    @classmethod
    def wrap(cls, settings: Mapping[str, object]) -> dict[str, Attribute]:
        """Convert the plain values in `settings` to properties, omitting those that are None."""
        types = cls.get_property_types()
        return {
            name: types[name].new(types[name].normalize(value))
            for name, value in settings.items()
            if value is not None
        }

    @classmethod
    def from_settings(
        cls,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        bodies: Sequence[Block],
        settings: Mapping[str, object],
    ) -> Self:
        return cls.create(
            operands=operands,
            result_types=result_types,
            properties=cls.wrap(settings),
            regions=[Region(body) for body in bodies],
        )

    def update_settings(self, **settings: object) -> None:
        self.properties.update(self.wrap(settings))

    def print(self, printer: Printer) -> None:
        leading = self.operands[: self.LEADING]
        _print_operands(printer, " ", leading)
        for name in self.get_property_types():
            if isinstance(setting := self.properties.get(name), Setting):
                if name not in self.POSITIONAL:
                    printer.print_string(f" {name} = ")
                elif not (leading and isinstance(setting, Indices)):
                    printer.print_string(" ")
                setting.print_value(printer)
        _print_operands(printer, " with ", self.operands[len(leading) :])
        printer.print_op_attributes(self.attributes, print_keyword=True)
        for region_index, region in enumerate(self.regions):
            printer.print_string(" else " if region_index else " ")
            printer.print_region(region)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        types = cls.get_property_types()
        operands = [] if cls.LEADING == 0 else _parse_operands(parser)
        properties = {n: types[n].new(types[n].parse_value(parser)) for n in cls.POSITIONAL}
        while name := parser.parse_optional_keyword_in(types):
            parser.parse_punctuation("=")
            properties[name] = types[name].new(types[name].parse_value(parser))
        if parser.parse_optional_keyword("with"):
            operands += _parse_operands(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        regions: list[Region] = []
        for region_index, _ in enumerate(cls.get_irdl_definition().regions):
            if region_index:
                parser.parse_keyword("else")
            regions.append(parser.parse_region())
        return cls.create(
            operands=operands,
            properties=properties,
            attributes=attributes.data if attributes else {},
            regions=regions,
            result_types=cls.parse_result_types(parser, operands, properties),
        )

    @classmethod
    def parse_result_types(
        cls, parser: Parser, operands: Sequence[SSAValue], properties: Mapping[str, Attribute]
    ) -> Sequence[Attribute]:
        if parser.parse_optional_punctuation(":") is None:
            return ()
        return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def _print_operands(printer: Printer, prefix: str, operands: Sequence[SSAValue]) -> None:
    if operands:
        printer.print_string(prefix)
        printer.print_list(operands, printer.print_operand)


def _parse_operands(parser: Parser) -> list[SSAValue]:
    operands = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    return [resolve_defined_operand(parser, operand) for operand in operands or ()]


def resolve_defined_operand(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    """Resolve `operand`, which must already be defined because the syntax omits operand types."""
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        number = f"#{operand.index}" if values else ""
        parser.raise_error(f"%{operand.operand_name}{number} is not defined here", operand.span)
    return values[operand.index]


def print_loop_body(printer: Printer, loop: SettingsOp, initial: Sequence[SSAValue]) -> None:
    """`carry(%argument = %initial, ...) { ... } attributes {...}`"""

    def print_carried(pair: tuple[SSAValue, SSAValue]) -> None:
        printer.print_list(pair, printer.print_operand, " = ")

    (body,) = loop.regions
    if initial:
        printer.print_string("carry(")
        printer.print_list(zip(body.block.args, initial, strict=False), print_carried)
        printer.print_string(") ")
    printer.print_region(body, print_entry_block_args=False)
    printer.print_op_attributes(loop.attributes, print_keyword=True)


def parse_loop_body[OpT: "SettingsOp"](
    op_type: type[OpT], parser: Parser, leading: Sequence[SSAValue], settings: Mapping[str, object]
) -> OpT:
    """Parse the rest of a loop, given its `settings` and its non-carried `leading` operands."""

    def parse_carried() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        initial = resolve_defined_operand(parser, parser.parse_unresolved_operand())
        return argument.resolve(initial.type), initial

    carried = []
    if parser.parse_optional_keyword("carry"):
        carried = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_carried)
    body = parser.parse_region([argument for argument, _ in carried])
    attributes = parser.parse_optional_attr_dict_with_keyword()
    return op_type.create(
        operands=[*leading, *(initial for _, initial in carried)],
        result_types=[initial.type for _, initial in carried],
        properties=op_type.wrap(settings),
        attributes=attributes.data if attributes else {},
        regions=[body],
    )
