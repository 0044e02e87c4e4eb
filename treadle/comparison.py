"""Compares a result with its reference, for validation, the tests and the fuzzers.

Integers must be equal. A float passes if its distance from a float64 evaluation is at most
`MULTIPLE` times the oracle's error, plus `ULPS` ULPs. The oracle's error at one element can be
small by chance, so it is estimated over the whole output, and over inputs perturbed by one ULP.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Evaluator = Callable[[Sequence[Array]], Sequence[Array]]

MULTIPLE = 8
ULPS = 4
_PERTURBED_RUN_COUNT = 2
_OUTLIER_RATIO = 256
"""An error above this multiple of the median raises the tolerance of its own element only."""


@dataclass(frozen=True)
class Reference:
    """The reference values of one output."""

    oracle: Array
    exact: Array
    """The result of the same computation in float64."""
    nudged: tuple[Array, ...] = ()
    """The oracle's results on inputs perturbed by one ULP."""


def references(
    oracle: Evaluator, inputs: Sequence[Array], exact: Evaluator | None = None
) -> list[Reference]:
    """Return a `Reference` per output. `exact` defaults to `oracle` on float64 inputs."""
    float64_inputs = [x.astype(np.float64) if _is_float(x) else x for x in inputs]
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        runs = [oracle(inputs), (exact or oracle)(float64_inputs)]
        for _ in range(_PERTURBED_RUN_COUNT if any(map(_is_float, inputs)) else 0):
            runs.append(oracle([_perturb(x, random) if _is_float(x) else x for x in inputs]))
    outputs = (tuple(map(np.asarray, output)) for output in zip(*runs, strict=True))
    return [Reference(output[0], output[1], output[2:]) for output in outputs]


def compare(actual: Array, reference: Reference) -> str | None:
    """Describe the worst mismatch between `actual` and `reference`, or return None."""
    actual, oracle = np.asarray(actual), reference.oracle
    if mismatch := compare_types(actual, oracle):
        return mismatch
    with np.errstate(all="ignore"):
        # Where a comparison has a different outcome in float64, both results are accepted.
        is_correct = _equal_or_both_nan(actual, oracle) | _equal_or_both_nan(
            actual, reference.exact.astype(oracle.dtype)
        )
        if is_correct.all():
            return None
        if _is_float(oracle):
            reference = _fill_undefined(reference)
        excess = np.abs(actual.astype(np.float64) - reference.exact.astype(np.float64))
        allowed = np.zeros(oracle.shape)
        if _is_float(oracle):
            allowed = _compute_tolerance(reference)
            is_correct |= excess <= allowed
            excess = np.nan_to_num(excess / allowed, nan=np.inf)
    return describe_mismatch(actual, oracle, is_correct, excess, allowed)


def describe_mismatch(
    actual: Array, expected: Array, is_correct: Array, excess: Array, allowed: Array
) -> str | None:
    """Describe the incorrect element with the largest `excess`, or return None."""
    if is_correct.all():
        return None
    worst = np.unravel_index(np.argmax(np.where(is_correct, -1, excess)), expected.shape)
    tolerance_text = f" within {allowed[worst]:.2g}" if allowed[worst] > 0 else ""
    return (
        f"element {list(map(int, worst))} is {actual[worst]!s}, expected {expected[worst]!s}"
        f"{tolerance_text} ({np.count_nonzero(~is_correct)} of {expected.size} elements are wrong)"
    )


def compare_types(actual: Array, expected: Array) -> str | None:
    if (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
        return None
    return (
        f"it is {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    )


def assert_matches(actual: Array | Sequence[Array], expected: Sequence[Reference]) -> None:
    """`actual` is what a compiled program returns: one array, or several."""
    outputs = [actual] if isinstance(actual, np.ndarray | np.generic) else actual
    for index, (output, reference) in enumerate(zip(outputs, expected, strict=True)):
        if mismatch := compare(output, reference):
            raise AssertionError(f"output {index}: {mismatch}")


def _is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def _equal_or_both_nan(first: Array, second: Array) -> Array:
    return np.asarray((first == second) | ((first != first) & (second != second)))


def _perturb(array: Array, random: np.random.Generator) -> Array:
    """Perturb by one ULP, but preserve equalities and integers so comparisons are unchanged."""
    values, indices = np.unique(array.astype(np.float64), return_inverse=True)
    towards = random.choice([-np.inf, np.inf], len(values))[indices].reshape(array.shape)
    perturbed = np.nextafter(array, towards.astype(array.dtype))
    return np.where(np.floor(array) == array, array, perturbed)


def _pool_errors(errors: Array) -> float:
    """Return the largest of `errors`, capped at `_OUTLIER_RATIO` times their median."""
    finite_errors = errors[np.isfinite(errors) & (errors > 0)]
    return (
        float(min(finite_errors.max(), _OUTLIER_RATIO * np.median(finite_errors)))
        if finite_errors.size
        else 0.0
    )


def _fill_undefined(reference: Reference) -> Reference:
    """Use the oracle as the exact value wherever only the float64 result is NaN.

    That occurs for the square root of a difference that is zero only if its product is rounded.
    """
    oracle = reference.oracle
    exact, *nudged = (
        np.where(np.isnan(reference.exact), oracle, x) for x in (reference.exact, *reference.nudged)
    )
    return Reference(oracle, exact, tuple(nudged))


def _compute_tolerance(reference: Reference) -> Array:
    """Return each element's allowed absolute error; NaN where the exact value is not finite."""
    exact, magnitude = reference.exact.astype(np.float64), np.abs(reference.exact)
    magnitude = magnitude.astype(reference.oracle.dtype)
    # The ULP is measured towards zero, where a neighbour always exists; for zero, upwards.
    neighbour = np.nextafter(magnitude, (magnitude == 0).astype(magnitude.dtype))
    ulp = np.abs(magnitude.astype(np.float64) - neighbour.astype(np.float64))
    error = np.where(exact == 0, 0, ulp / 2)
    for sample in (reference.oracle, *reference.nudged):
        distance = np.abs(sample.astype(np.float64) - exact)
        error = np.maximum(error, np.where(np.isfinite(distance), distance, 0))
    # Estimate each element's error from the pooled absolute error or the pooled relative error.
    estimated = np.maximum(_pool_errors(error), _pool_errors(error / np.abs(exact)) * np.abs(exact))
    largest = error.max(initial=0, where=np.isfinite(error))
    error = np.maximum(error, np.minimum(estimated, largest))
    return np.asarray(np.where(np.isfinite(ulp), MULTIPLE * error + ULPS * ulp, np.nan))
