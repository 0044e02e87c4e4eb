"""Range analysis of index expressions: proofs, bounds and simplification."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import reduce

from treadle import limits
from treadle.dialects.index.expr import (
    Call,
    Expr,
    Index,
    apply,
    as_call,
    ceil_div,
    divide_terms,
    from_terms,
    get_factor_variables,
    get_outer_calls,
    get_terms,
    map_factors,
    maximum,
    minimum,
    split_linear,
    var,
    variables,
)

type Interval = tuple[float, float]
type Bounds = tuple[Index, Index]
"""Inclusive lower and upper bounds."""
ANY_INTEGER: Bounds = (-(2**63), 2**63 - 1)
_MAX_PROOF_STEPS = 2000
"""Step limit of a proof, in which each `min` or `max` may double the number of cases."""


class Ranges:
    """Bounds of loop variables, outermost first. Any other variable is a non-negative size.

    A loop body runs only if the loop is non-empty, so every range is assumed to be non-empty.
    """

    def __init__(self, bounds: Mapping[str, Bounds] | None = None) -> None:
        self.bounds = dict(bounds or {})
        self._intervals: dict[str, Interval] = {}
        self._simplified: dict[Expr, Index] = {}

    def within(self, bounds: Mapping[str, Bounds]) -> Ranges:
        return Ranges({**self.bounds, **bounds})

    def with_axes(self, axes: Iterable[tuple[str, Index]]) -> Ranges:
        """Return these ranges extended with `0 <= name < extent` for each of `axes`."""
        return self.within({name: (0, _strip_zero_clamp(extent) - 1) for name, extent in axes})

    def with_constraint(self, constraint: Index) -> Ranges:
        """Return these ranges narrowed by `constraint >= 0`."""
        bounds = dict(self.bounds)
        for condition in split_min_operands(constraint):
            name = next((n for n in reversed(bounds) if n in variables(condition)), None)
            if name and (linear := split_linear(condition, name)):
                (slope, rest), (first, last) = linear, bounds[name]
                if isinstance(slope, int) and slope > 0:
                    bounds[name] = maximum(first, ceil_div(-rest, slope)), last
                elif isinstance(slope, int):
                    bounds[name] = first, minimum(last, rest // -slope)
        return Ranges(bounds)

    def evaluate_constraint(self, constraint: Index) -> bool | None:
        """Return `constraint >= 0` if it is provably constant over the ranges, else None."""
        if self.proves_non_negative(constraint):
            return True
        return False if self.proves_non_negative(-constraint - 1) else None

    def compute_upper_bound(self, index: Index) -> Index:
        """Return an upper bound of `index` that contains only symbolic sizes."""
        return Ranges().simplify(self.extremes(minimum(*split_min_operands(index)), self.bounds)[1])

    def interval(self, index: Index) -> Interval:
        """Return numeric bounds of `index`; fast, but ignores relations between variables."""
        low: float = 0
        high: float = 0
        for monomial, coefficient in get_terms(index):
            term: Interval = (coefficient, coefficient)
            for factor in monomial:
                products = [
                    a * b if a and b else 0 for a in term for b in self._bound_factor(factor)
                ]
                term = min(products), max(products)
            low, high = low + term[0], high + term[1]
        return low, high

    def _bound_factor(self, factor: str) -> Interval:
        if factor not in self._intervals:
            if isinstance(factor, Call):
                result = _compute_call_interval(factor, [self.interval(arg) for arg in factor.args])
            elif bounds := self.bounds.get(factor):
                result = self.interval(bounds[0])[0], self.interval(bounds[1])[1]
            else:
                result = 0, math.inf
            self._intervals[factor] = result
        return self._intervals[factor]

    def can_prove_at_most(self, left: Index, right: Index) -> bool:
        return self.proves_non_negative(right - left)

    def can_prove_in_bounds(self, index: Index, extent: Index) -> bool:
        return self.proves_non_negative(index) and self.can_prove_at_most(index + 1, extent)

    def proves_non_negative(self, index: Index) -> bool:
        return self._try_prove(index, iter(range(_MAX_PROOF_STEPS)))

    def _try_prove(self, index: Index, steps: Iterator[int]) -> bool:
        """Try to prove `index >= 0` by replacing one factor at a time with its worst case."""
        if next(steps, None) is None:
            return False
        low, high = self.interval(index)
        if low >= 0 or high < 0:
            return low >= 0
        loops = [name for name in reversed(self.bounds) if name in variables(index)]
        calls = [
            c for c in get_outer_calls(index) if not loops or loops[0] in get_factor_variables(c)
        ]
        if len(calls) > 1 and calls[0].function in ("min", "max"):
            # Each case of one extremum may need a different argument of another.
            calls.sort(key=lambda call: not _needs_every_case(index, call))
        elif len(calls) > 1 and not loops:
            # A size that also occurs in an extremum may cancel once the extremum is expanded.
            calls = [c for c in calls if c.function in ("min", "max") and calls[0] in c] or calls
        factors = calls or loops
        if not factors or (linear := split_linear(index, factors[0])) is None:
            return False
        factor, (slope, rest) = factors[0], linear
        slope_low, slope_high = self.interval(slope)
        if slope_low < 0 < slope_high and not self._try_prove(slope, steps):
            return False
        increasing = slope_high > 0
        if not isinstance(factor, Call):
            return self._try_prove(
                rest + slope * self.bounds[factor][0 if increasing else 1], steps
            )
        if factor.function in ("min", "max"):
            quantifier = all if increasing == (factor.function == "min") else any
            return quantifier(self._try_prove(rest + slope * arg, steps) for arg in factor.args)
        dividend, divisor = factor.args
        if factor.function == "mod":
            return self._try_prove(rest if increasing else rest + slope * (divisor - 1), steps)
        # Scaled by the divisor, an integer is non-negative as soon as it exceeds -divisor.
        worst = dividend - divisor + 1 if increasing else dividend
        return self._try_prove(rest * divisor + slope * worst + divisor - 1, steps)

    def extremes(self, index: Index, names: Collection[str]) -> Bounds:
        """Return bounds of `index` over the variables `names`, which the bounds do not contain."""
        if variables(index).isdisjoint(names):
            return index, index
        low: Index = 0
        high: Index = 0
        for monomial, coefficient in get_terms(index):
            factors = [self._compute_factor_bounds(factor, names) for factor in monomial]
            term_low, term_high = reduce(self._multiply_bounds, factors) if factors else (1, 1)
            if coefficient < 0:
                term_low, term_high = term_high, term_low
            low, high = low + term_low * coefficient, high + term_high * coefficient
        return low, high

    def _multiply_bounds(self, left: Bounds, right: Bounds) -> Bounds:
        if self.proves_non_negative(left[0]) and self.proves_non_negative(right[0]):
            return left[0] * right[0], left[1] * right[1]
        corners = [a * b for a in left for b in right]
        return minimum(*corners), maximum(*corners)

    def _compute_factor_bounds(self, factor: str, names: Collection[str]) -> Bounds:
        if get_factor_variables(factor).isdisjoint(names):
            return var(factor), var(factor)
        if not isinstance(factor, Call):
            first, last = self.bounds[factor]
            return self.extremes(first, names)[0], self.extremes(last, names)[1]
        lows, highs = zip(*[self.extremes(arg, names) for arg in factor.args], strict=True)
        if factor.function == "mod":
            return 0, highs[1] - 1
        if factor.function == "floordiv" and lows[1] != highs[1]:
            divisors = maximum(lows[1], 1), highs[1]
            return (
                minimum(*[lows[0] // divisor for divisor in divisors]),
                maximum(*[highs[0] // divisor for divisor in divisors]),
            )
        return apply(factor.function, *lows), apply(factor.function, *highs)

    def simplify(self, index: Index) -> Index:
        if isinstance(index, int):
            return index
        if index not in self._simplified:
            self._simplified[index] = self._recombine(map_factors(index, self._simplify_factor))
        return self._simplified[index]

    def _simplify_factor(self, factor: str) -> Index | None:
        if not isinstance(factor, Call):
            first, last = self.bounds.get(factor, (0, 1))
            return self.simplify(first) if first == last else None
        args = [self.simplify(arg) for arg in factor.args]
        if factor.function == "floordiv":
            return self._divide(*args)[0]
        if factor.function == "mod":
            return self._divide(*args)[1]
        sign = 1 if factor.function == "min" else -1
        for arg in list(args):
            others = [other for other in args if other is not arg]
            if any(self.proves_non_negative((arg - other) * sign) for other in others):
                args = others
        return minimum(*args) if sign > 0 else maximum(*args)

    def _divide(self, dividend: Index, divisor: Index) -> tuple[Index, Index]:
        """Return `divmod(dividend, divisor)`, simplified using the ranges."""
        if divisor == 0:  # A provably empty axis. As in `apply`, the divisor is replaced by 1.
            return dividend, 0
        quotient, rest = divide_terms(dividend, divisor)
        if self.can_prove_in_bounds(rest, divisor):
            return quotient, rest
        if isinstance(divisor, int):
            low, high = self.interval(rest)
            if high - low < divisor and low // divisor == high // divisor:
                multiple = int(low // divisor)
                return quotient + multiple, rest - multiple * divisor
        # (g * x + y) / (g * m) = x / m, where 0 <= y < g.
        for common in _find_common_factors(rest, divisor):
            high_part, low_part = divide_terms(rest, common)
            if low_part != 0 and self.can_prove_in_bounds(low_part, common):
                high_quotient, high_remainder = self._divide(high_part, divisor // common)
                return quotient + high_quotient, high_remainder * common + low_part
        return quotient + rest // divisor, rest % divisor

    def _recombine(self, index: Index) -> Index:
        """Fold `(x floordiv d) * d + x mod d` to `x`, so that a reshape and its inverse cancel."""
        calls = get_outer_calls(index)
        for call in calls if len(calls) > 1 else ():
            if call.function == "mod":
                dividend, divisor = call.args
                for division in _enumerate_equal_divisions(dividend, divisor):
                    expanded = dividend - self._divide(*division)[0] * divisor
                    rewritten = map_factors(index, {str(call): expanded}.get)
                    if count_index_calls(rewritten) < count_index_calls(index):
                        return self._recombine(rewritten)
        for call in calls:  # `x - x floordiv 2` has tighter bounds as `(x + 1) floordiv 2`.
            if call.function == "floordiv" and call.args[1] == 2 and _count_terms(index) > 1:
                other_half = call.args[0] - self._divide(call.args[0] + 1, 2)[0]
                rewritten = map_factors(index, {str(call): other_half}.get)
                if _count_terms(rewritten) < _count_terms(index):
                    return self._recombine(rewritten)
        return index


def _enumerate_equal_divisions(dividend: Index, divisor: Index) -> Iterator[tuple[Index, Index]]:
    """Yield equal divisions: `(x floordiv a + y) floordiv b` is `(x + a y) floordiv a b`."""
    yield dividend, divisor
    for call in get_outer_calls(dividend):
        if call.function == "floordiv" and isinstance(inner := call.args[1], int):
            slope, rest = split_linear(dividend, call) or (0, 0)
            if slope == 1:
                yield call.args[0] + rest * inner, divisor * inner


def _needs_every_case(index: Index, call: Call) -> bool:
    """Return whether `call` is a `min` that `index` adds or a `max` that it subtracts."""
    scale = dict(get_terms(index)).get((call,), 0)
    return scale != 0 and call.function == ("min" if scale > 0 else "max")


def split_min_operands(index: Index) -> list[Index]:
    """Return expressions whose minimum is `index`, hoisting each `min` as far out as possible."""
    for call in get_outer_calls(index):
        slope, rest = split_linear(index, call) or (0, 0)
        if not isinstance(slope, int) or slope == 0:
            continue
        if call.function == ("min" if slope > 0 else "max"):
            return _collect_min_operands(rest + arg * slope for arg in call.args)
        if call.function == "floordiv" and slope > 0:
            dividends, divisor = split_min_operands(call.args[0]), call.args[1]
            if len(dividends) > 1:
                return _collect_min_operands(rest + d // divisor * slope for d in dividends)
    return [index]


def _collect_min_operands(indices: Iterable[Index]) -> list[Index]:
    operands = [x for index in indices for x in split_min_operands(index)]
    limits.INDEX_TERMS.check(len(operands))
    return operands


def _strip_zero_clamp(extent: Index) -> Index:
    clamped = as_call(extent, "max")
    return maximum(*[arg for arg in clamped.args if arg != 0]) if clamped else extent


def _count_terms(index: Index) -> int:
    return 0 if isinstance(index, int) else len(index.terms)


def count_index_calls(index: Index) -> int:
    return sum(1 + sum(map(count_index_calls, call.args)) for call in get_outer_calls(index))


def _find_common_factors(dividend: Index, divisor: Index) -> list[Index]:
    """Return proper factors that `divisor` shares with a term of `dividend`, largest first."""
    (factors, scale), *others = get_terms(divisor)
    terms = {
        (tuple(f for f in dict.fromkeys(factors) if f in monomial), math.gcd(scale, coefficient))
        for monomial, coefficient in get_terms(dividend)
        if monomial and not others
    }
    ordered = sorted(terms, key=lambda common: (len(common[0]), common[1], common[0]), reverse=True)
    return [common for term in ordered if (common := from_terms([term])) not in (1, divisor)]


def _compute_call_interval(call: Call, args: list[Interval]) -> Interval:
    if call.function in ("min", "max"):
        select = min if call.function == "min" else max
        return select(low for low, _ in args), select(high for _, high in args)
    (low, high), (div_low, div_high) = args
    if call.function == "mod":
        return 0, min(div_high - 1, high if low >= 0 else math.inf)

    def divide(dividend: float, divisor: float) -> float:
        return dividend if math.isinf(dividend) else dividend // max(divisor, 1)

    return divide(low, div_high if low >= 0 else div_low), divide(
        high, div_low if high >= 0 else div_high
    )
