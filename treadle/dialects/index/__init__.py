"""Integer expressions, for both tensor sizes and loop indices."""

from treadle.dialects.index.expr import (
    Call,
    Expr,
    Index,
    ceil_div,
    evaluate,
    maximum,
    minimum,
    product,
    split_linear,
    substitute,
    var,
    variables,
)
from treadle.dialects.index.ranges import Ranges

__all__ = [
    "Call",
    "Expr",
    "Index",
    "Ranges",
    "ceil_div",
    "evaluate",
    "maximum",
    "minimum",
    "product",
    "split_linear",
    "substitute",
    "var",
    "variables",
]
