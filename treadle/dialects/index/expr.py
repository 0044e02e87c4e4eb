"""Integer polynomials over variables and `floordiv`, `mod`, `min` and `max`.

An `Index` is a plain `int` whenever it is constant, so static shapes are ordinary tuples. Every
expression is kept in a normal form, which makes `==` structural. Divisors are positive,
unless an empty axis makes one zero. The result is then unused, and the divisor is replaced by 1.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from treadle import limits

type Function = Literal["floordiv", "mod", "min", "max"]
type Monomial = tuple[str, ...]
"""Sorted factors: variable names and `Call`s."""


class Call(str):
    """A non-polynomial factor. A `str` of its printed form, so it sorts and hashes like a name."""

    function: Function
    args: tuple[Index, ...]
    depth: int
    variables: frozenset[str]

    def __new__(cls, function: Function, *args: Index) -> Self:
        if function in ("min", "max"):
            text = f"{function}({', '.join(map(str, args))})"
        else:
            text = f"({_parenthesize(args[0])} {function} {_parenthesize(args[1])})"
        call = super().__new__(cls, text)
        call.function, call.args, call.variables = function, args, variables(*args)
        call.depth = 1 + max(
            (inner.depth for arg in args for inner in get_outer_calls(arg)), default=0
        )
        limits.INDEX_DEPTH.check(call.depth)
        limits.INDEX_LENGTH.check(len(text))
        return call


class Expr:
    """A sum of monomials with non-zero coefficients, plus a constant."""

    __slots__ = ("_hash", "constant", "terms", "variables")

    def __init__(self, terms: tuple[tuple[Monomial, int], ...], constant: int) -> None:
        self.terms = terms
        self.constant = constant
        self._hash = hash((terms, constant))
        self.variables: frozenset[str] = frozenset().union(
            *[get_factor_variables(factor) for monomial, _ in terms for factor in monomial]
        )

    @property
    def factor(self) -> str | None:
        """The single variable or call that this expression consists of, or None."""
        (monomial, coefficient), *others = self.terms
        is_single = not others and not self.constant and coefficient == 1 and len(monomial) == 1
        return monomial[0] if is_single else None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Expr)
            and self.terms == other.terms
            and self.constant == other.constant
        )

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int):
            return Expr(self.terms, self.constant + other) if other else self
        return from_terms(get_terms(self) + get_terms(other))

    def __mul__(self, other: Index) -> Index:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return Expr(tuple([(m, c * other) for m, c in self.terms]), self.constant * other)
        return from_terms(
            (tuple(sorted(left + right)), a * b)
            for left, a in get_terms(self)
            for right, b in get_terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return _floor_div(self, other)

    def __rfloordiv__(self, other: int) -> Index:
        return _floor_div(other, self)

    def __mod__(self, other: Index) -> Index:
        return _mod(self, other)

    def __rmod__(self, other: int) -> Index:
        return _mod(other, self)

    def __repr__(self) -> str:
        if isinstance(call := self.factor, Call) and call.startswith("("):
            return call[1:-1]
        text = ""
        for monomial, coefficient in sorted(get_terms(self), key=lambda term: term[1] < 0):
            scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
            text += (" - " if coefficient < 0 else " + ") + " * ".join([*monomial, *scale])
        return text[3:] if text.startswith(" + ") else "-" + text[3:]


type Index = int | Expr


def _parenthesize(index: Index) -> str:
    if isinstance(index, int):
        return str(index) if index >= 0 else f"({index})"
    return index.factor or f"({index})"


def var(factor: str) -> Expr:
    return Expr((((factor,), 1),), 0)


def variables(*indices: Index) -> frozenset[str]:
    return frozenset().union(*[index.variables for index in indices if isinstance(index, Expr)])


def get_factor_variables(factor: str) -> frozenset[str]:
    return factor.variables if isinstance(factor, Call) else frozenset((factor,))


def get_terms(index: Index) -> tuple[tuple[Monomial, int], ...]:
    """Return all terms of `index`, with the constant as the empty monomial."""
    if isinstance(index, int):
        return (((), index),) if index else ()
    return (*index.terms, ((), index.constant)) if index.constant else index.terms


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Index:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    constant = sums.pop((), 0)
    nonzero = sorted(term for term in sums.items() if term[1])
    limits.INDEX_TERMS.check(len(nonzero))
    return Expr(tuple(nonzero), constant) if nonzero else constant


def as_call(index: Index, function: Function) -> Call | None:
    factor = index.factor if isinstance(index, Expr) else None
    return factor if isinstance(factor, Call) and factor.function == function else None


def get_outer_calls(index: Index) -> list[Call]:
    """Return the distinct outermost calls in `index`."""
    factors = (factor for monomial, _ in get_terms(index) for factor in monomial)
    return list(dict.fromkeys(factor for factor in factors if isinstance(factor, Call)))


def product(indices: Iterable[Index]) -> Index:
    total: Index = 1
    for index in indices:
        total = total * index
    return total


def ceil_div(dividend: Index, divisor: Index) -> Index:
    return (dividend + divisor - 1) // divisor


@lru_cache(maxsize=1 << 14)
def split_linear(index: Index, factor: str) -> tuple[Index, Index] | None:
    """Return `(slope, rest)` with `index == slope * factor + rest`, if neither uses `factor`."""
    slope: list[tuple[Monomial, int]] = []
    rest: list[tuple[Monomial, int]] = []
    for monomial, coefficient in get_terms(index):
        others = tuple(other for other in monomial if other != factor)
        nested = any(isinstance(f, Call) and factor in get_factor_variables(f) for f in others)
        if nested or len(others) < len(monomial) - 1:
            return None
        (rest if others == monomial else slope).append((others, coefficient))
    return from_terms(slope), from_terms(rest)


def divide_terms(dividend: Index, divisor: Index) -> tuple[Index, Index]:
    """Return `(quotient, remainder)`; the quotient comes from the terms that divide exactly."""
    if isinstance(divisor, int):
        exact = [(m, c // divisor) for m, c in get_terms(dividend) if not m or c % divisor == 0]
        exact_quotient = from_terms(exact)
        return exact_quotient, dividend - exact_quotient * divisor
    leading_monomial, scale = divisor.terms[0]
    quotient: Index = 0
    for monomial, coefficient in get_terms(dividend):
        if coefficient % scale or any(
            monomial.count(f) < leading_monomial.count(f) for f in leading_monomial
        ):
            continue
        remaining = list(monomial)
        for factor in leading_monomial:
            remaining.remove(factor)
        quotient_term = from_terms([(tuple(remaining), coefficient // scale)])
        if len(get_terms(reduced := dividend - quotient_term * divisor)) < len(get_terms(dividend)):
            quotient, dividend = quotient + quotient_term, reduced
    return quotient, dividend


def _cancel_common_factor(dividend: Index, divisor: Index) -> tuple[int, Index, Index]:
    common = math.gcd(*[c for _, c in get_terms(dividend) + get_terms(divisor)])
    a, b = (from_terms((m, c // common) for m, c in get_terms(x)) for x in (dividend, divisor))
    return common, a, b


@lru_cache(maxsize=1 << 14)
def _floor_div(dividend: Index, divisor: Index) -> Index:
    quotient, rest = divide_terms(dividend, divisor)
    if isinstance(rest, int) and (isinstance(divisor, int) or not rest):
        return quotient
    _, rest, divisor = _cancel_common_factor(rest, divisor)
    offset = rest if isinstance(rest, int) else rest.constant
    if inner := as_call(rest - offset, "floordiv"):  # (x / a + c) / b = (x + c * a) / (a * b)
        return quotient + (inner.args[0] + offset * inner.args[1]) // (inner.args[1] * divisor)
    if inner := as_call(rest, "mod"):  # (x % (a * b)) / a = (x / a) % b
        multiple, remainder = divide_terms(inner.args[1], divisor)
        if remainder == 0:
            return quotient + (inner.args[0] // divisor) % multiple
    return quotient + var(Call("floordiv", rest, divisor))


@lru_cache(maxsize=1 << 14)
def _mod(dividend: Index, divisor: Index) -> Index:
    _, rest = divide_terms(dividend, divisor)
    if isinstance(rest, int) and (isinstance(divisor, int) or not rest):
        return rest
    common, rest, divisor = _cancel_common_factor(rest, divisor)
    if (inner := as_call(rest, "mod")) and divide_terms(inner.args[1], divisor)[1] == 0:
        return inner.args[0] % divisor * common  # (x % (a * b)) % a = x % a
    return var(Call("mod", rest, divisor)) * common


def _build_extremum(function: Literal["min", "max"], indices: Iterable[Index]) -> Index:
    select = min if function == "min" else max
    constants: dict[tuple[tuple[Monomial, int], ...], int] = {}
    for index in indices:
        for arg in nested.args if (nested := as_call(index, function)) else (index,):
            terms, constant = ((), arg) if isinstance(arg, int) else (arg.terms, arg.constant)
            constants[terms] = select(constants.get(terms, constant), constant)
    args = [from_terms((*terms, ((), constant))) for terms, constant in sorted(constants.items())]
    return args[0] if len(args) == 1 else var(Call(function, *args))


def minimum(*indices: Index) -> Index:
    return _build_extremum("min", indices)


def maximum(*indices: Index) -> Index:
    return _build_extremum("max", indices)


def apply(function: Function, *args: Index) -> Index:
    if function in ("min", "max"):
        return _build_extremum("min" if function == "min" else "max", args)
    dividend, divisor = args[0], 1 if args[1] == 0 else args[1]
    return dividend // divisor if function == "floordiv" else dividend % divisor


def map_factors(index: Index, replace: Callable[[str], Index | None]) -> Index:
    """Replace each outermost factor of `index` for which `replace` returns a value."""
    terms: list[tuple[Monomial, int]] = []
    parts: Sequence[tuple[Monomial, int]]
    for monomial, coefficient in get_terms(index):
        if len(monomial) == 1:  # Fast path for the most common case.
            value = replace(monomial[0])
            parts = ((monomial, 1),) if value is None else get_terms(value)
            terms += [(m, c * coefficient) for m, c in parts]
            continue
        partial: list[tuple[Monomial, int]] = [((), coefficient)]
        for factor in monomial:
            value = replace(factor)
            parts = (((factor,), 1),) if value is None else get_terms(value)
            partial = [(left + right, a * b) for left, a in partial for right, b in parts]
            if len(partial) > limits.INDEX_TERMS.most:  # Like terms may still combine.
                partial = [*get_terms(from_terms((tuple(sorted(m)), c) for m, c in partial))]
        terms += [(tuple(sorted(m)) if len(m) > 1 else m, c) for m, c in partial]
    return from_terms(terms)


def substitute(index: Index, values: Mapping[str, Index]) -> Index:
    if isinstance(index, int) or index.variables.isdisjoint(values):
        return index
    if (name := index.factor) and name in values:
        return values[name]

    def replace(factor: str) -> Index | None:
        if isinstance(factor, Call):
            return apply(factor.function, *[substitute(arg, values) for arg in factor.args])
        return values.get(factor)

    return map_factors(index, replace)


type Integers = int | NDArray[np.int64]
_ARRAY_FUNCTIONS: dict[Function, Callable[[Any, Any], Integers]] = {
    "floordiv": lambda dividend, divisor: dividend // (divisor + (divisor == 0)),
    "mod": lambda dividend, divisor: dividend % (divisor + (divisor == 0)),
    # NumPy's `minimum` and `maximum` reject a Python integer beyond 64 bits.
    "min": lambda a, b: a * (a <= b) + b * (a > b),
    "max": lambda a, b: a * (a > b) + b * (a <= b),
}


def evaluate(index: Index, values: Mapping[str, Integers]) -> Integers:
    """Evaluate `index`, where `values` maps each variable to an integer or an integer array."""
    total: Integers = 0
    for monomial, coefficient in get_terms(index):
        term: Integers = coefficient
        for factor in monomial:
            if isinstance(factor, Call):
                args = [evaluate(arg, values) for arg in factor.args]
                term = term * reduce(_ARRAY_FUNCTIONS[factor.function], args)
            else:
                term = term * values[factor]
        total = total + term
    return total
