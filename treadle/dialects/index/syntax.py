"""Parsing of index expressions, which use the syntax of MLIR's affine expressions."""

import re

from xdsl.parser import AttrParser

from treadle import limits
from treadle.dialects.index.expr import Index, get_terms, maximum, minimum, var

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RESERVED = re.compile(r"[irtv]\d+(_\d+)*|lane|min|max|mod|floordiv")


def is_size_name(name: str) -> bool:
    """Return whether `name` is an identifier that is not reserved, like `i0`, `r0`, `t0`, `v0`."""
    return bool(_IDENTIFIER.fullmatch(name)) and not _RESERVED.fullmatch(name)


def parse_index(parser: AttrParser) -> Index:
    total = -_parse_product(parser) if _consume_token(parser, "-") else _parse_product(parser)
    while True:
        if _consume_token(parser, "+"):
            total += _parse_product(parser)
        elif _consume_token(parser, "-"):
            total -= _parse_product(parser)
        else:
            return _check_limits(total)


def _check_limits(index: Index) -> Index:
    for factors, coefficient in get_terms(index):
        limits.INDEX_NUMBER.check(abs(coefficient))
        limits.INDEX_DEPTH.check(len(factors))
    return index


def _consume_token(parser: AttrParser, text: str) -> bool:
    return parser.parse_optional_characters(text) is not None


def _parse_product(parser: AttrParser) -> Index:
    total = _parse_factor(parser)
    while True:
        if _consume_token(parser, "*"):
            total = _check_limits(total * _parse_factor(parser))
        elif function := parser.parse_optional_keyword_in(("floordiv", "mod")):
            start = parser.pos
            divisor = _parse_factor(parser)
            if isinstance(divisor, int) and divisor <= 0:
                parser.raise_error(f"a divisor must be positive, not {divisor}", start)
            total = total // divisor if function == "floordiv" else total % divisor
        else:
            return total


def _parse_factor(parser: AttrParser) -> Index:
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return _check_limits(number)
    if _consume_token(parser, "("):
        inner = parse_index(parser)
        parser.parse_punctuation(")")
        return inner
    name = parser.expect(parser.parse_optional_identifier, "expected an index expression")
    if name not in ("min", "max"):
        return var(name)
    args = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_index(parser))
    if not args:
        parser.raise_error(f"{name} needs at least one argument")
    return minimum(*args) if name == "min" else maximum(*args)
