"""The table of elementwise functions. Each entry defines an op in both `graph` and `loop`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from treadle.dialects.types import BOOL, FLOAT64, INT32, Array, DType, get_dtype_kind
from treadle.errors import DTypeError

FLOATS, INTEGERS, NUMBERS, BITS, ALL = "f", "iu", "iuf", "biu", "biuf"
PACKED_I32 = "w"
"""Not a NumPy kind code: only i32, packed with several narrower integers."""

DOTS: dict[str, tuple[DType, DType]] = {
    "dot2": (np.dtype(np.int16), np.dtype(np.int16)),
    "dot4": (np.dtype(np.int8), np.dtype(np.int8)),
    "dot4u": (np.dtype(np.uint8), np.dtype(np.int8)),
    "dot4n": (np.dtype(np.uint8), np.dtype(np.int8)),
}
"""The element types of each dot product's two packed i32 operands."""
DOT4N_MAX_MAGNITUDE = 64
"""Max magnitude of `dot4n`'s right elements, so two products fit i16; unspecified beyond it."""


@dataclass(frozen=True)
class Function:
    name: str
    arity: int
    kinds: str
    """NumPy kind codes of the accepted element types."""
    meaning: Callable[..., Array]
    cost: int = 1
    """Approximate vector instruction count."""
    commutative: bool = False
    predicate: bool = False

    def result_dtype(self, dtypes: Sequence[DType]) -> DType:
        if len(dtypes) != self.arity:
            raise DTypeError(f"takes {self.arity} operands, not {len(dtypes)}")
        if self.name == "select":
            condition, *dtypes = dtypes
            if condition != BOOL:
                raise DTypeError(f"the condition must be bool, not {condition}")
        if len(set(dtypes)) > 1:
            raise DTypeError(f"element types differ: {' and '.join(map(str, dtypes))}")
        if not (
            dtypes[0] == INT32
            if self.kinds == PACKED_I32
            else get_dtype_kind(dtypes[0]) in self.kinds
        ):
            raise DTypeError(f"is not defined on {dtypes[0]}")
        return BOOL if self.predicate else dtypes[0]


def _vectorize_scalar_function(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.vectorize(function, otypes=[np.float64])(x).astype(x.dtype)


def _fma(a: Array, b: Array, c: Array) -> Array:
    wide = np.longdouble if a.dtype == FLOAT64 else np.float64
    return np.asarray(a.astype(wide) * b.astype(wide) + c.astype(wide)).astype(a.dtype)


def _trunc_div(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b)


def _power(base: Array, exponent: Array) -> Array:
    if get_dtype_kind(base.dtype) == "f":
        # NumPy takes a square root if the exponent is a scalar 0.5, and follows C otherwise.
        special = (exponent == 0.5) & ((base == 0) | np.isinf(base))
        return np.where(special, np.abs(base), np.power(base, exponent))
    if get_dtype_kind(base.dtype) == "u":
        return np.asarray(np.power(base, exponent))
    # NumPy rejects negative integer exponents; here the exact power is truncated.
    reciprocal = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, reciprocal, np.power(base, np.maximum(exponent, 0)))


def sum_packed_products(dot: str, product: Callable[..., Array], a: Array, b: Array) -> Array:
    """Sum `product` over the packed elements of the i32 arrays `a` and `b`, wrapping around."""
    left, right = DOTS[dot]
    terms = [
        product((a >> shift).astype(left).astype(INT32), (b >> shift).astype(right).astype(INT32))
        for shift in range(0, 32, 8 * left.itemsize)
    ]
    return np.asarray(np.sum(terms, axis=0, dtype=INT32))


_FUNCTION_TABLE = (
    Function("add", 2, NUMBERS, np.add, commutative=True),
    Function("sub", 2, NUMBERS, np.subtract),
    Function("mul", 2, NUMBERS, np.multiply, commutative=True),
    Function("div", 2, FLOATS, np.divide, cost=7),
    Function("fma", 3, FLOATS, _fma),
    Function("neg", 1, NUMBERS, np.negative),
    Function("abs", 1, NUMBERS, np.abs),
    Function("sign", 1, NUMBERS, np.sign, cost=5),
    Function("max", 2, ALL, np.maximum, cost=2, commutative=True),
    Function("min", 2, ALL, np.minimum, cost=2, commutative=True),
    Function("floor_div", 2, NUMBERS, np.floor_divide, cost=30),
    Function("mod", 2, NUMBERS, np.mod, cost=30),
    Function("trunc_div", 2, INTEGERS, _trunc_div, cost=30),
    Function("rem", 2, NUMBERS, np.fmod, cost=30),
    Function("pow", 2, NUMBERS, _power, cost=80),
    Function("sqrt", 1, FLOATS, np.sqrt, cost=10),
    Function("floor", 1, FLOATS, np.floor),
    Function("ceil", 1, FLOATS, np.ceil),
    Function("round", 1, FLOATS, np.rint),
    Function("trunc", 1, FLOATS, np.trunc),
    Function("copysign", 2, FLOATS, np.copysign, cost=2),
    Function("nextafter", 2, FLOATS, np.nextafter, cost=13),
    Function("and", 2, BITS, np.bitwise_and, commutative=True),
    Function("or", 2, BITS, np.bitwise_or, commutative=True),
    Function("xor", 2, BITS, np.bitwise_xor, commutative=True),
    Function("not", 1, BITS, np.invert),
    Function("shl", 2, INTEGERS, np.left_shift),
    Function("shr", 2, INTEGERS, np.right_shift),
    Function("eq", 2, ALL, np.equal, commutative=True, predicate=True),
    Function("ne", 2, ALL, np.not_equal, commutative=True, predicate=True),
    Function("lt", 2, ALL, np.less, predicate=True),
    Function("le", 2, ALL, np.less_equal, predicate=True),
    Function("gt", 2, ALL, np.greater, predicate=True),
    Function("ge", 2, ALL, np.greater_equal, predicate=True),
    Function("select", 3, ALL, np.where),
    Function("exp", 1, FLOATS, np.exp, cost=14),
    Function("exp2", 1, FLOATS, np.exp2, cost=13),
    Function("expm1", 1, FLOATS, np.expm1, cost=19),
    Function("log", 1, FLOATS, np.log, cost=19),
    Function("log2", 1, FLOATS, np.log2, cost=19),
    Function("log10", 1, FLOATS, np.log10, cost=22),
    Function("log1p", 1, FLOATS, np.log1p, cost=31),
    Function("sin", 1, FLOATS, np.sin, cost=18),
    Function("cos", 1, FLOATS, np.cos, cost=20),
    Function("tan", 1, FLOATS, np.tan, cost=20),
    Function("asin", 1, FLOATS, np.arcsin, cost=18),
    Function("acos", 1, FLOATS, np.arccos, cost=22),
    Function("atan", 1, FLOATS, np.arctan, cost=20),
    Function("atan2", 2, FLOATS, np.arctan2, cost=30),
    Function("sinh", 1, FLOATS, np.sinh, cost=26),
    Function("cosh", 1, FLOATS, np.cosh, cost=21),
    Function("tanh", 1, FLOATS, np.tanh, cost=15),
    Function("asinh", 1, FLOATS, np.arcsinh, cost=40),
    Function("acosh", 1, FLOATS, np.arccosh, cost=38),
    Function("atanh", 1, FLOATS, np.arctanh, cost=39),
    Function("erf", 1, FLOATS, _vectorize_scalar_function(math.erf), cost=27),
    Function("cbrt", 1, FLOATS, np.cbrt, cost=37),
    Function("hypot", 2, FLOATS, np.hypot, cost=11, commutative=True),
    # A dot product and the sum that consumes it together cost one multiply-add.
    *(
        Function(dot, 2, PACKED_I32, partial(sum_packed_products, dot, np.multiply), cost=0)
        for dot in DOTS
    ),
)
FUNCTIONS = {function.name: function for function in _FUNCTION_TABLE}

REDUCERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
"""The functions allowed in reductions. On bool, `max` is `any` and `min` is `all`."""


def check_reducer(name: str, dtype: DType) -> None:
    if name not in REDUCERS:
        raise DTypeError(f"cannot reduce with `{name}`; choose from {', '.join(REDUCERS)}")
    FUNCTIONS[name].result_dtype([dtype, dtype])


def get_reducer_identity(reducer: str, dtype: DType) -> float:
    """Return the identity element of `reducer` for `dtype`."""
    if reducer in ("add", "mul"):
        return int(reducer == "mul")
    if dtype == BOOL:
        return reducer == "min"
    if get_dtype_kind(dtype) == "f":
        return math.inf if reducer == "min" else -math.inf
    limits = np.iinfo(dtype)
    return int(limits.max if reducer == "min" else limits.min)
