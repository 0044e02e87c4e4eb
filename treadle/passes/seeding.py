"""Generates random inputs from a seed when the user provides none. Does not import xDSL."""

from collections.abc import Mapping, Sequence

import numpy as np

from treadle.dialects.index import Index, evaluate, variables
from treadle.runtime.arguments import bind_named_shapes, prepare_arguments
from treadle.runtime.artifact import Array, Port

type Inputs = Mapping[str, object]
"""Some or all of a program's inputs, by name."""

# Primes, so that no vector or tile divides them; the largest goes to the innermost symbol.
_PRIME_SIZES = (37, 11, 5, 3)
_MAX_SIZE = 1024


def generate_random_inputs(
    ports: Sequence[Port],
    given: Inputs | None = None,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    seed: int = 0,
    conditions: Sequence[Index] = (),
) -> list[Array]:
    """Return one array per port: the entry of `given` with its name, or else a random one.

    Symbolic sizes are inferred from `given` and `shapes`. The others start at their defaults and
    are adjusted where that makes more of `conditions` non-negative.
    """
    given, shapes = given or {}, shapes or {}
    known = {**shapes, **{name: np.asarray(value).shape for name, value in given.items()}}
    fixed = bind_named_shapes(ports, known)
    free = {name: size for name, size in choose_default_sizes(ports).items() if name not in fixed}
    sizes = _solve_size_constraints(conditions, fixed, free)
    values = [
        given[port.name] if port.name in given else _generate_array(port, sizes, [seed, position])
        for position, port in enumerate(ports)
    ]
    return prepare_arguments(ports, values, {})


def choose_default_sizes(ports: Sequence[Port]) -> dict[str, int]:
    symbols = dict.fromkeys(dim for port in ports for dim in port.shape if isinstance(dim, str))
    last = len(_PRIME_SIZES) - 1
    return {name: _PRIME_SIZES[min(n, last)] for n, name in enumerate(reversed(symbols))}


def _solve_size_constraints(
    conditions: Sequence[Index], fixed: Mapping[str, int], free: Mapping[str, int]
) -> dict[str, int]:
    """Change one `free` size at a time, by the smallest amount that satisfies another condition."""

    def find_violations(sizes: Mapping[str, int]) -> list[Index]:
        return [condition for condition in conditions if evaluate(condition, sizes) < 0]

    sizes = {**free, **fixed}
    while violations := find_violations(sizes):
        names = sorted(variables(*violations).intersection(free))
        changes = [(name, size) for name in names for size in range(1, _MAX_SIZE + 1)]
        changes.sort(key=lambda change: abs(change[1] - sizes[change[0]]))
        trials = ({**sizes, name: size} for name, size in changes)
        if (
            better := next((x for x in trials if len(find_violations(x)) < len(violations)), None)
        ) is None:
            break
        sizes = better
    return sizes


def _generate_array(port: Port, sizes: Mapping[str, int], seed: Sequence[int]) -> Array:
    random = np.random.default_rng(seed)
    shape = [sizes[dim] if isinstance(dim, str) else dim for dim in port.shape]
    if port.dtype.kind not in "biu":
        return np.asarray(random.standard_normal(shape)).astype(port.dtype)
    low, high = port.limits or _get_default_limits(port)
    wide = np.dtype(np.uint64 if port.dtype.kind == "u" else np.int64)
    return np.asarray(random.integers(low, high, shape, wide, endpoint=True)).astype(port.dtype)


def _get_default_limits(port: Port) -> tuple[int, int]:
    # Models multiply a mask by the minimum float, so any other integer would produce only NaNs.
    if port.dtype.kind == "b" or "mask" in port.name:
        return 0, 1
    return (0, 255) if port.dtype.kind == "u" else (-128, 127)
