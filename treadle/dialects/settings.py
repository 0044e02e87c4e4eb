"""The attribute types of Treadle's ops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self

from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from treadle import limits
from treadle.dialects.index import Index
from treadle.dialects.index.syntax import parse_index
from treadle.errors import CHECK_ERRORS


class Setting[T: Hashable](Data[T], ABC):
    """Plain Python data as an attribute. An op's custom syntax prints only its value."""

    @classmethod
    @abstractmethod
    def parse_value(cls, parser: AttrParser) -> T: ...

    @staticmethod
    def normalize(value: object) -> object:
        return tuple(value) if isinstance(value, list) else value

    def indices(self) -> tuple[Index, ...]:
        """Return the index expressions in this attribute."""
        return ()

    def with_indices(self, indices: tuple[Index, ...]) -> Self:
        return self

    def print_value(self, printer: Printer) -> None:
        printer.print_string(_format_value(self.data))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.parse_value(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.print_value(printer)


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parse_list[T: Hashable](parser: AttrParser, parse_item: Callable[[], T]) -> tuple[T, ...]:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_item))


@irdl_attr_definition
class Flag(Setting[bool]):
    name = "treadle.flag"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> bool:
        return parser.parse_boolean()


@irdl_attr_definition
class Int(Setting[int]):
    name = "treadle.int"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> int:
        number = parser.parse_integer(allow_boolean=False)
        limits.INDEX_NUMBER.check(abs(number))
        return number


@irdl_attr_definition
class Ints(Setting[tuple[int, ...]]):
    name = "treadle.ints"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> tuple[int, ...]:
        return _parse_list(parser, lambda: Int.parse_value(parser))


@irdl_attr_definition
class Number(Setting[str]):
    """A scalar, stored as text so that `-0.0` differs from `0.0` and `nan` equals itself."""

    name = "treadle.number"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> str:
        sign = parser.parse_optional_punctuation("-") or ""
        keyword = parser.parse_optional_keyword_in(("inf", "nan"))
        number = float(keyword) if keyword else parser.parse_number(allow_boolean=not sign)
        number = -number if sign else number
        if isinstance(number, int) and not -(2**63) <= number < 2**64:
            parser.raise_error("this integer does not fit in 64 bits")
        return cls.format_literal(number)

    @staticmethod
    def normalize(value: object) -> object:
        return Number.format_literal(value) if isinstance(value, int | float) else value

    @staticmethod
    def format_literal(number: float) -> str:
        # MLIR's lexer requires a decimal point in every float literal.
        text = _format_value(number)
        return text.replace("e", ".0e") if isinstance(number, float) and "." not in text else text

    @staticmethod
    def read(text: str) -> float:
        if text in ("true", "false"):
            return text == "true"
        return int(text) if text.lstrip("-").isdigit() else float(text)

    @property
    def value(self) -> float:
        return self.read(self.data)


@irdl_attr_definition
class Word(Setting[str]):
    name = "treadle.word"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> str:
        return parser.parse_identifier()


@irdl_attr_definition
class Words(Setting[tuple[str, ...]]):
    name = "treadle.words"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> tuple[str, ...]:
        return _parse_list(parser, parser.parse_identifier)


@irdl_attr_definition
class CustomError(Setting[tuple[str, str]]):
    """A key of `CHECK_ERRORS` and a message, for a failed index check: `domain("got {}")`."""

    name = "treadle.error"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> tuple[str, str]:
        if (error := parser.parse_identifier()) not in CHECK_ERRORS:
            parser.raise_error(f"`error` must be one of {', '.join(CHECK_ERRORS)}, got {error}")
        with parser.in_parens():
            return error, parser.parse_str_literal()

    def print_value(self, printer: Printer) -> None:
        printer.print_string(self.data[0])
        with printer.in_parens():
            printer.print_string_literal(self.data[1])


@irdl_attr_definition
class Symbol(Setting[str]):
    name = "treadle.symbol"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> str:
        return parser.parse_symbol_name().data

    def print_value(self, printer: Printer) -> None:
        printer.print_symbol_name(self.data)


@irdl_attr_definition
class Size(Setting[Index]):
    name = "treadle.index"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> Index:
        return parse_index(parser)

    def indices(self) -> tuple[Index, ...]:
        return (self.data,)

    def with_indices(self, indices: tuple[Index, ...]) -> Self:
        return self.new(indices[0])


@irdl_attr_definition
class Indices(Setting[tuple[Index, ...]]):
    name = "treadle.indices"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> tuple[Index, ...]:
        return _parse_list(parser, lambda: parse_index(parser))

    def indices(self) -> tuple[Index, ...]:
        return self.data

    def with_indices(self, indices: tuple[Index, ...]) -> Self:
        return self.new(indices)


@irdl_attr_definition
class Axes(Setting[tuple[tuple[str, Index], ...]]):
    """Names with an extent or a factor each: `[i0: 128, i1: N]`."""

    name = "treadle.axes"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> tuple[tuple[str, Index], ...]:
        def parse_axis() -> tuple[str, Index]:
            name = parser.parse_identifier()
            parser.parse_punctuation(":")
            return name, parse_index(parser)

        return _parse_list(parser, parse_axis)

    def indices(self) -> tuple[Index, ...]:
        return tuple(extent for _, extent in self.data)

    def with_indices(self, indices: tuple[Index, ...]) -> Self:
        return self.new(tuple(zip((name for name, _ in self.data), indices, strict=True)))

    def print_value(self, printer: Printer) -> None:
        printer.print_string(
            _format_value(tuple(f"{name}: {extent}" for name, extent in self.data))
        )


def get_property_values(op: Operation) -> dict[str, Any]:
    """Return the `Setting` properties of `op` as plain Python values."""
    return {name: x.data for name, x in op.properties.items() if isinstance(x, Setting)}


def get_custom_error(op: Operation) -> tuple[str, str] | tuple[()]:
    """Return the `error` attribute of `op`, or () if its index checks raise the default error."""
    error = op.properties.get("error")
    return error.data if isinstance(error, CustomError) else ()


def get_op_indices(op: Operation) -> list[Index]:
    """Return every index expression in the properties of `op`, excluding nested ops."""
    return [
        index for x in op.properties.values() if isinstance(x, Setting) for index in x.indices()
    ]


def map_indices(op: Operation, rewrite: Callable[[Index], Index]) -> bool:
    """Apply `rewrite` in place to the symbolic indices of `op`; return whether any changed."""
    changed = False
    for name, setting in op.properties.items():
        if isinstance(setting, Setting) and (old := setting.indices()):
            new = tuple([x if isinstance(x, int) else rewrite(x) for x in old])
            if new != old:
                op.properties[name], changed = setting.with_indices(new), True
    return changed
