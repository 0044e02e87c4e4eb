"""The `treadle` dialect, which has no ops: only the attributes that `graph` and `loop` share."""

from xdsl.ir import Dialect

from treadle.dialects.settings import (
    Axes,
    CustomError,
    Flag,
    Indices,
    Int,
    Ints,
    Number,
    Size,
    Symbol,
    Word,
    Words,
)
from treadle.dialects.types import DimsAttr, ElementType

Treadle = Dialect(
    "treadle",
    [],
    [
        *(DimsAttr, ElementType, Axes, CustomError, Flag, Indices),
        *(Int, Ints, Number, Size, Symbol, Word, Words),
    ],
)
