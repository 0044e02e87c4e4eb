"""Assumptions about input sizes that let one specialization handle many shapes.

A model does not declare that two sizes are equal, or that a length is within a table. Each
assumption is checked at every call. A call that violates one gets its own specialization, unless
a shape rule shows that the call is invalid.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from treadle.builds.shape_rules import RuleKind, ShapeRule
from treadle.dialects.index import Call, Expr, Index, Ranges, evaluate, split_linear, var, variables
from treadle.dialects.index.expr import (
    apply,
    as_call,
    from_terms,
    get_outer_calls,
    get_terms,
    map_factors,
    maximum,
    substitute,
)
from treadle.errors import UnsupportedError

_TYPICAL_SIZES = (16, 2, 4096)


class Assumptions:
    def __init__(self, symbols: Sequence[str] = ()) -> None:
        self.symbols = list(symbols)
        """The symbolic dimensions of the inputs. Assumptions may involve only these."""
        self._factors: dict[str, Index] = {}
        """The assumed value of each symbolic dimension, `min` or `max`."""
        self._dims: dict[Index, Index] = {}
        self._equalities: dict[Index, None] = {}
        self._inequalities: dict[Index, None] = {}
        self.shape_rules: list[ShapeRule] = []

    def clear_inequalities(self) -> None:
        """Discard the inequalities, which the next import recreates. Keep the equalities."""
        self._inequalities.clear()

    @property
    def assumed_symbols(self) -> frozenset[str]:
        """The symbolic dimensions that occur in any assumption."""
        return variables(*self._equalities, *self._inequalities)

    @property
    def solved_symbols(self) -> list[str]:
        """The symbolic dimensions that are determined by others."""
        return [name for name in self.symbols if name in self._factors]

    def find_symbol_aliases(self) -> dict[str, Index]:
        """Return the solved dimensions that equal a constant or another symbolic dimension."""
        solutions = {name: self.settle(var(name)) for name in self.solved_symbols}
        return {
            n: x for n, x in solutions.items() if isinstance(x, int) or x.factor in self.symbols
        }

    def conditions(self) -> tuple[Index, ...]:
        """Return the expressions that must be non-negative at each call."""
        aliases, ranges = self.find_symbol_aliases(), Ranges()
        constraints = dict.fromkeys(substitute(x, aliases) for x in self._list_constraints())
        return tuple(
            constraint for constraint in constraints if not ranges.proves_non_negative(constraint)
        )

    def _list_constraints(self) -> list[Index]:
        return [
            *(side for difference in self._equalities for side in (difference, -difference)),
            *self._inequalities,
        ]

    def add_shape_rule(
        self, kind: RuleKind, location: str, shapes: Sequence[Sequence[Index]]
    ) -> None:
        """Record a node's requirement on `shapes`, with all assumptions as preconditions."""
        if self.has_only_input_symbols(*(dim for shape in shapes for dim in shape)):
            self.shape_rules.append(ShapeRule(kind, location, shapes, self._list_constraints()))

    def has_only_input_symbols(self, *indices: Index) -> bool:
        return variables(*indices).issubset(self.symbols)

    def assume(self, constraint: Index) -> None:
        """Assume `constraint >= 0`."""
        if not Ranges().proves_non_negative(constraint):
            if not self.has_only_input_symbols(constraint):
                raise UnsupportedError(f"needs {constraint} >= 0, which depends on the data")
            self._inequalities[constraint] = None

    def speculate_nonnegative(self, constraint: Index) -> bool:
        """Return whether `constraint >= 0` at typical sizes, and assume that result."""
        sizes = dict.fromkeys(variables(constraint), _TYPICAL_SIZES[0])
        holds = bool(evaluate(constraint, sizes) >= 0)
        self.assume(constraint if holds else -1 - constraint)
        return holds

    def assume_nonzero(self, index: Index) -> None:
        self.assume(Ranges().simplify(maximum(index, -index)) - 1)

    def settle(self, index: Index) -> Index:
        """Simplify `index` using the assumed equalities."""
        if isinstance(index, int):
            return index
        if not (self._factors or self._dims):
            return _remove_inner_clamps(index)
        simplified = _remove_inner_clamps(
            Ranges().simplify(map_factors(index, self._simplify_factor))
        )
        return self._dims.get(simplified, simplified)

    def _simplify_factor(self, factor: str) -> Index:
        rebuilt: Index = var(factor)
        if isinstance(factor, Call):
            rebuilt = apply(factor.function, *map(self.settle, factor.args))
        name = rebuilt.factor if isinstance(rebuilt, Expr) else None
        return self.settle(self._factors[name]) if name in self._factors else rebuilt

    def assume_equal(self, first: Index, second: Index) -> bool:
        """Assume `first == second`. Return False if that gives `settle` no new equality."""
        difference = self.settle(first) - self.settle(second)
        if isinstance(difference, int) or not self.has_only_input_symbols(difference):
            return False
        for size in _TYPICAL_SIZES if get_outer_calls(difference) else ():
            selected: dict[str, Index] = {}
            if _resolve_extrema(difference, size, selected) == 0:
                return self._record_equalities(selected)
        for name, solution in self._find_solutions(_remove_common_factors(difference)):
            return self._record_equalities({name: solution})
        simple, compound = sorted(map(self.settle, (first, second)), key=lambda x: len(str(x)))
        if isinstance(compound, int) or compound in self._dims or not get_outer_calls(compound):
            return False
        self._dims[compound] = simple
        self._equalities[difference] = None
        return True

    def _find_solutions(self, difference: Index) -> Iterator[tuple[str, Index]]:
        """Yield each (symbol, value) that makes `difference` zero, later inputs first."""
        for name in reversed(self.symbols):
            slope, rest = split_linear(difference, name) or (0, 0)
            if slope in (1, -1) and rest != 0 and Ranges().proves_non_negative(-rest * slope):
                yield name, -rest * slope

    def _record_equalities(self, equalities: dict[str, Index]) -> bool:
        new = {factor: value for factor, value in equalities.items() if factor not in self._factors}
        for factor, value in new.items():
            self._factors[factor] = value
            self._equalities[var(factor) - value] = None
        return bool(new)


@lru_cache(maxsize=1024)
def _remove_inner_clamps(index: Index) -> Index:
    """Remove redundant inner `max(..., 0)` clamps, such as a chain of convolutions produces."""

    def remove_clamp(factor: str) -> Index | None:
        if not isinstance(factor, Call):
            return None
        args = [map_factors(arg, remove_clamp) for arg in factor.args]
        kept = [arg for arg in args if arg != 0 or factor.function != "max"]
        return apply(factor.function, *kept)

    if not as_call(index, "max"):
        return index
    ranges = Ranges()
    flat = ranges.simplify(maximum(map_factors(index, remove_clamp), 0))
    return flat if all(map(ranges.proves_non_negative, (flat - index, index - flat))) else index


def _resolve_extrema(index: Index, size: int, selected: dict[str, Index]) -> Index:
    """Replace each `min` and `max` by the argument selected at `size`; record it in `selected`."""

    def replace(factor: str) -> Index | None:
        if not isinstance(factor, Call):
            return None
        args = [_resolve_extrema(arg, size, selected) for arg in factor.args]
        rebuilt = apply(factor.function, *args)
        call = rebuilt.factor if isinstance(rebuilt, Expr) else None
        if not isinstance(call, Call) or call.function not in ("min", "max"):
            return rebuilt
        sizes = dict.fromkeys(variables(rebuilt), size)
        extremum = evaluate(rebuilt, sizes)
        return selected.setdefault(
            call, next(x for x in call.args if evaluate(x, sizes) == extremum)
        )

    return map_factors(index, replace)


def _remove_common_factors(index: Index) -> Index:
    """Divide out common factors: `batch * a * 64 - batch * b * 64` becomes `a - b`."""
    terms = get_terms(index)
    scale = math.gcd(*[coefficient for _, coefficient in terms])
    shared = set.intersection(*[set(monomial) for monomial, _ in terms]) if terms[1:] else set()
    return index // from_terms([(tuple(sorted(shared)), scale)])
