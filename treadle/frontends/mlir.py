"""Parses `.mlir` text. Every op gets a location, and every error a short, located message."""

import io
import math
import os
import re
import struct
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    LocationAttr,
    ModuleOp,
    RankedStructure,
    TensorType,
    UnknownLoc,
    UnrankedTensorType,
)
from xdsl.ir import AttributeInvT, Operation, SSAValue
from xdsl.irdl import IRDLOperation, OptPropertyDef
from xdsl.parser import AttrParser, Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import (
    DiagnosticException,
    ParseError,
    UnregisteredConstructException,
)
from xdsl.utils.lexer import Input, Position
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from treadle import limits
from treadle.dialects.context import create_context
from treadle.dialects.graph import ConstantOp, GraphOp
from treadle.dialects.locations import format_location, make_file_location
from treadle.errors import InputFileError, InvalidProgramError, TreadleError, UnsupportedError
from treadle.runtime.artifact import Dependency
from treadle.runtime.files import translate_read_errors

__all__ = [
    "create_context",
    "decode",
    "list_weight_locations",
    "parse_file",
    "parse_text",
    "read_text",
    "weight_files",
]  # fmt: skip

_STABLEHLO = "stablehlo-opt --stablehlo-legalize-to-linalg"
_TOSA = (
    "mlir-opt --pass-pipeline="
    "'builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor))'"
)
_EXTERNAL_LOWERINGS = {"stablehlo": ("StableHLO", _STABLEHLO), "tosa": ("TOSA", _TOSA)}
_LOCATION_ALIAS = re.compile(r"^\s*(#[\w.$-]+)\s*=\s*loc\(", re.MULTILINE)
_OP_NAME = re.compile(r'(?:%[^=]*=\s*)?"?([\w.]*)')
_LINALG_OP = re.compile(
    r'^[ \t]*%[^=\n]*= *"?(?:linalg\.|tensor\.|(?:arith|math)\..*tensor<)', re.MULTILINE
)
_SPLAT = re.compile(r'<\s*(?:[\w.+-]+|"0x\w{2,16}")\s*>\s*:')
_WEIGHTS_REFERENCE = re.compile(r'\bfile(?:\s|//.*+)*+<(?:\s|//.*+)*+("(?:[^"\\\n]|\\.)*+")')
_EXCERPT_WIDTH = 100

# The exceptions that xDSL's ops and attributes raise when built from malformed text.
_MALFORMED = (
    DiagnosticException, UnregisteredConstructException, ArithmeticError, AssertionError,
    LookupError, NotImplementedError, TypeError, ValueError, struct.error,
)  # fmt: skip


def parse_file(path: str | os.PathLike[str]) -> ModuleOp:
    return parse_text(read_text(path), os.fspath(path))


def read_text(path: str | os.PathLike[str]) -> str:
    with translate_read_errors(path):
        return decode(Path(path).read_bytes(), os.fspath(path))


def decode(content: bytes, filename: str) -> str:
    try:
        return io.StringIO(content.decode("utf-8-sig"), newline=None).read()
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        raise InputFileError(
            f"not MLIR text: the byte 0x{error.object[error.start]:02x} is not UTF-8",
            f"{filename}:{len(lines)}:{len(lines[-1]) + 1}",
        ) from None


def parse_text(
    text: str,
    filename: str = "<text>",
    context: Context | None = None,
    weights_directory: Path | None = None,
) -> ModuleOp:
    """Parse without verifying. `weights_directory` defaults to the directory of `filename`."""
    if _LINALG_OP.search(text):
        from treadle.frontends import linalg

        module = _parse(
            linalg.generalize(text, filename), filename, linalg.create_generic_context()
        )
        linalg.restore_input_names(module, text, filename)
        return module
    return _parse(text, filename, context or create_context(), weights_directory)


def _parse(
    text: str, filename: str, context: Context, weights_directory: Path | None = None
) -> ModuleOp:
    try:
        module = _LocatingParser(context, text, filename, weights_directory).parse_program()
    except ParseError as error:
        raise _convert_parse_error(error, text, filename) from None
    if isinstance(module.location, UnknownLoc):
        module.location = make_file_location(filename, 1, 1)
    return module


def weight_files(module: ModuleOp) -> tuple[Dependency, ...]:
    """Return the files that hold the constants of a freshly parsed `module`."""
    sources = (op.elements.data.source for op in module.walk() if isinstance(op, ConstantOp))
    return tuple(dict.fromkeys(filter(None, sources)))


def list_weight_locations(text: str) -> list[str]:
    """Return the file names in `file<"name", offset>`, comments included, without parsing."""
    locations = set()
    for literal in set(_WEIGHTS_REFERENCE.findall(text)):
        with suppress(ParseError, ValueError):
            locations.add(_LocatingParser(Context(), literal, "").parse_str_literal())
    return sorted(locations)


def _convert_parse_error(error: ParseError, text: str, filename: str) -> InputFileError:
    end = len(text.rstrip())
    position = min(error.span.start, end)
    before = text[:position].split("\n")
    message = error.msg.replace("Could not parse entire input!", "expected an operation")
    message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(message.split()))
    if len(message) > 4 * _EXCERPT_WIDTH:
        message = f"{message[: 4 * _EXCERPT_WIDTH]}..."
    if position == end and "not defined" not in message:
        message = f"the file ends too soon: {message}"
    left = before[-1][-_EXCERPT_WIDTH // 2 :]
    line = (left + text[position : position + _EXCERPT_WIDTH - len(left)]).partition("\n")[0]
    printable_line = "".join(c if c.isprintable() else " " for c in line).rstrip()
    excerpt = f"\n  {printable_line}\n  {' ' * len(left)}^" if printable_line else ""
    location = f"{filename}:{len(before)}:{len(before[-1]) + 1}"
    return InputFileError(message + excerpt, location)


def _check_op_structure(op: Operation) -> None:
    """Check regions and properties early: other verifiers may read them before that of `op`."""
    if isinstance(op, ModuleOp) and [len(body.blocks) for body in op.regions] != [1]:
        raise InvalidProgramError("needs one body of one block")
    if isinstance(op, IRDLOperation):
        for name, definition in op.get_irdl_definition().properties.items():
            if (value := op.properties.get(name)) is None:
                if not isinstance(definition, OptPropertyDef):
                    raise InvalidProgramError(f"needs the setting `{name}`")
            elif not definition.constr.verifies(value):
                raise InvalidProgramError(f"`{name}` cannot be a {value.name}")


class _Lexer(MLIRLexer):
    # Possessive, since the regex of xDSL takes exponential time on an unterminated string.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: Position) -> MLIRToken:
        """xDSL prints a name that is not ASCII with escapes, and would read it back as bytes."""
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                StringLiteral.from_span(token.span).bytes_contents.decode()
                token.kind = MLIRTokenKind.STRING_LIT
        return token


class _LocatingParser(Parser):
    def __init__(
        self, context: Context, text: str, filename: str, weights_directory: Path | None = None
    ) -> None:
        super().__init__(context, "", filename)
        # Constants resolve weight files relative to the directory of the lexer input.
        input_name = str(weights_directory / "input") if weights_directory else filename
        self._parser_state = ParserState(_Lexer(Input(text, input_name)))
        self._text = text
        self._filename = filename
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        aliases = _LOCATION_ALIAS.finditer(text) if "loc(" in text else ()
        self._alias_positions = {match[1]: match.end() for match in aliases}

    def parse_program(self) -> ModuleOp:
        try:
            return self.parse_module()
        except RecursionError:
            self.raise_error("this is nested too deeply")
        except TreadleError as error:
            error.place = error.place or format_location(self._get_location(self.pos))
            raise
        except _MALFORMED as error:
            self.raise_error(str(error) or "this is malformed")

    def _get_location(self, position: int) -> LocationAttr:
        line = bisect_right(self._line_starts, position)
        return make_file_location(self._filename, line, position - self._line_starts[line - 1] + 1)

    def parse_operation(self) -> Operation:
        head = _OP_NAME.match(self._text, self.pos)
        assert head is not None
        location = self._get_location(head.start(1))
        try:
            op = super().parse_operation()
            _check_op_structure(op)
        except TreadleError as error:
            if error.place is None:
                error.place, error.message = (
                    format_location(location),
                    f"{head[1]}: {error.message}",
                )
            raise
        if format_location(op.location) is None:
            op.location = location
        return op

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        """Resolve `operand`. An unranked graph op result takes the `type` of its first use."""
        values = self.ssa_values.get(operand.operand_name, ())
        for value in values[operand.index :][:1]:
            if isinstance(value.owner, GraphOp) and isinstance(value.type, UnrankedTensorType):
                value._type = type
        return super().resolve_operand(operand, type)

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        """Parse a splat directly; xDSL would expand it into one Python number per element."""
        start = self.pos
        if type is not None or not (splat := _SPLAT.match(self._text, start)):
            return super().parse_dense_int_or_fp_elements_attr(type)
        self._resume_from(splat.end())
        type = self._parse_dense_literal_type()
        end, count, element = self.pos, math.prod(type.get_shape()), type.element_type
        limits.FILLED_BYTES.check(count * element.compile_time_size)
        self._resume_from(start)
        if '"' in splat[0]:  # Bytes, which may be those of several elements.
            return super().parse_dense_int_or_fp_elements_attr(None)
        scalar = super().parse_dense_int_or_fp_elements_attr(TensorType(element, []))
        self._resume_from(end)
        return DenseIntOrFPElementsAttr(type, BytesAttr(scalar.data.data * count))

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if foreign := _EXTERNAL_LOWERINGS.get(name.partition(".")[0]):
            title, command = foreign
            raise UnsupportedError(f"Treadle reads linalg, not {title}; lower it with\n  {command}")
        return super()._get_op_by_name(name)

    def _parse_location(self) -> LocationAttr:
        """MLIR prints an alias after its uses, and a range as `"file":1:2 to 3:4`."""
        token = self._current_token
        if token.text in self._alias_positions:
            self._resume_from(self._alias_positions[token.text])
            location = self._parse_location()
            self._resume_from(token.span.end)
            return location
        location = super()._parse_location()
        if self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location

    class _TensorLiteralElement(AttrParser._TensorLiteralElement):
        def to_type(
            self, parser: AttrParser, type: AnyFloat | IntegerType | IndexType | ComplexType
        ) -> object:
            """Decode hexadecimal floats (infinities, NaNs), which xDSL would parse as integers."""
            if isinstance(type, AnyFloat) and self.span.text.startswith("0x"):
                bits = int(self.span.text, 16).to_bytes(type.compile_time_size, "little")
                return next(type.iter_unpack(bits))
            return super().to_type(parser, type)
