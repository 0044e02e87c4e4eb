"""Measures the error of the native elementary functions, in units in the last place.

`python tests/support/ulps.py [SAMPLES [FUNCTION ...]]` prints the table of docs/numerics.md.
"""

import sys

import mpmath
import numpy as np
from native import build_map_module, compile_nests

from treadle.dialects.functions import FUNCTIONS
from treadle.lowering.math.expand import ExpandMathPass

APPROXIMATED = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos"),
    *("atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "cbrt", "hypot"),
    "pow",
)


def compile_function(name, dtype, lanes=8):
    dtypes = [np.dtype(dtype)] * FUNCTIONS[name].arity
    module = build_map_module(lambda b, *values: [b.apply(name, *values)], dtypes, lanes)
    return compile_nests(module, [ExpandMathPass()], threads=1)


def special_values(dtype):
    info = np.finfo(dtype)
    edges = [0, info.smallest_subnormal, info.tiny, info.eps, info.max, np.inf, np.nan]
    integers = [1, 2, 3, 1 / info.eps, 1 / info.eps + 1, 2 / info.eps]
    values = np.array([*edges, *integers, 0.5, 1 - info.epsneg, 1 + info.eps, 2.5], dtype)
    return np.concatenate([values, -values])


def sample_critical_points(dtype, rng, count):
    """Sample points where an algorithm branches, a result leaves its range, or digits cancel."""
    info = np.finfo(dtype)
    limits = np.array([info.maxexp, info.maxexp + 1, info.minexp, info.minexp - info.nmant - 1])
    steps = rng.integers(0, 2 * info.maxexp + 2 * info.nmant, count) / 2
    quarter_turns = np.rint(2 ** rng.uniform(0, info.nmant, count))
    fixed = [0.5, 1, 0.5**0.5, 2**0.5, np.log(2) / 2, np.log(2) / 4, *limits, *limits * np.log(2)]
    return np.concatenate(
        [rng.choice(fixed, 2 * count), steps * np.log(2), quarter_turns * np.pi / 2]
    )


def sample_values(dtype, rng, count):
    """Return shuffled random bit patterns, typical magnitudes and values near critical points."""
    info, group_size = np.finfo(dtype), count // 16
    random_bits = np.frombuffer(rng.bytes(4 * group_size * info.bits // 8), dtype)
    typical = [2 ** rng.uniform(-12, 12, 4 * group_size), rng.uniform(0, 4, 4 * group_size)]
    near = sample_critical_points(dtype, rng, group_size)
    near *= 1 + rng.normal(size=near.size) * 2 ** rng.uniform(-info.nmant - 4, -3, near.size)
    values = np.concatenate([random_bits, *typical, near], dtype=dtype)
    return rng.permutation(np.copysign(values, rng.normal(size=values.size).astype(dtype)))


@np.errstate(all="ignore")
def generate_arguments(name, dtype, count, seed=0):
    rng, special = np.random.default_rng(seed), special_values(dtype)
    x = sample_values(dtype, rng, count)
    if FUNCTIONS[name].arity == 1:
        return [np.concatenate([special, x])]
    y = sample_values(dtype, rng, count)
    if name == "pow":  # Most random pairs would overflow, underflow or be NaN.
        info = np.finfo(dtype)
        binades = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 1, x.size)
        in_range = binades / np.log2(np.abs(x))
        y[::2] = np.where(x < 0, np.rint(in_range), in_range)[::2]
    else:
        y[::2] = (x * rng.normal(size=x.size))[::2]
    pairs = np.meshgrid(special, special)
    return [np.concatenate([a.ravel(), b]) for a, b in zip(pairs, (x, y), strict=True)]


@np.errstate(all="ignore")
def reference(name, *operands):
    """Evaluate function `name` in the next wider type: float64 or long double."""
    if operands[0].dtype == np.float32:
        return FUNCTIONS[name].meaning(*(x.astype(np.float64) for x in operands))
    if name != "erf":
        return FUNCTIONS[name].meaning(*(x.astype(np.longdouble) for x in operands))
    (x,) = operands
    with mpmath.workprec(80):
        digits = [str(mpmath.erf(a)) for a in np.clip(x, -10, 10).tolist()]
    return np.copysign(np.array(digits, np.longdouble), x)


@np.errstate(all="ignore")
def compute_ulp_errors(actual, exact):
    """Return errors in ULPs; infinite where a NaN, an infinity or the sign of a zero is wrong."""
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    binade = np.frexp(np.maximum(np.abs(exact), info.tiny))[1] - 1
    errors = np.abs(actual - exact) / np.ldexp(np.ones_like(exact), binade - info.nmant)
    errors = np.where(np.isfinite(rounded), errors, np.where(actual == rounded, 0, np.inf))
    errors = np.where((exact == 0) & (actual != 0), np.inf, errors)
    errors = np.where(np.signbit(actual) == np.signbit(exact), errors, np.inf)
    either = np.isnan(actual) | np.isnan(exact)
    return np.where(either, np.where(np.isnan(actual) == np.isnan(exact), 0, np.inf), errors)


def find_worst_case(name, function, operands):
    """Return the largest error and the arguments that produce it."""
    errors = compute_ulp_errors(function(*operands), reference(name, *operands))
    return float(errors.max()), [x[errors.argmax()].item() for x in operands]


def main(count="1000000", *names):
    batch = min(int(count), 250_000)
    for name in names or APPROXIMATED:
        cells = []
        for dtype in (np.float32, np.float64):
            function = compile_function(name, dtype)
            batches = 1 if (name, dtype) == ("erf", np.float64) else int(count) // batch
            cases = (generate_arguments(name, dtype, batch, seed) for seed in range(batches))
            error, worst_arguments = max(find_worst_case(name, function, case) for case in cases)
            cells.append(f"{error:.2f} at {', '.join(map(repr, worst_arguments))}")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
