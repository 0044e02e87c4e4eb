"""Wrapped, reflected and clamped addresses, most of whose vectors are still contiguous."""

from treadle.dialects.index import Call, Index, minimum, split_linear, var
from treadle.dialects.index.expr import apply, map_factors
from treadle.dialects.loop import LANE


def find_contiguous_range(address: Index, lanes: int) -> tuple[Index, Index] | None:
    """Return `(start, constraint)`: lane `n` is at `start + n` wherever `constraint >= 0`."""
    constraints: list[Index] = []

    def linearize(factor: str) -> Index | None:
        if not isinstance(factor, Call) or LANE not in factor.variables:
            return None
        args = [map_factors(arg, linearize) for arg in factor.args]
        linear_args = [linear for arg in args if (linear := split_linear(arg, LANE))]
        start = next((rest for slope, rest in linear_args if slope == 1), None)
        if len(linear_args) < len(args) or start is None:
            return apply(factor.function, *args)
        if factor.function in ("min", "max"):
            sign = 1 if factor.function == "min" else -1
            others = [linear for linear in linear_args if linear != (1, start)]
            ends = (0, lanes - 1)
            constraints.extend(
                ((s - 1) * n + rest - start) * sign for s, rest in others for n in ends
            )
            return start + var(LANE)
        divisor = args[1]
        if linear_args[1][0] != 0 or (isinstance(divisor, int) and divisor < 2 * lanes):
            return apply(factor.function, *args)
        constraints.append(divisor - lanes - start % divisor)
        return start % divisor + var(LANE) if factor.function == "mod" else start // divisor

    slope, start = split_linear(map_factors(address, linearize), LANE) or (0, 0)
    return (start, minimum(*constraints)) if constraints and slope == 1 else None
