"""The checks of one call's outputs against the error analysis."""

import numpy as np

from treadle.comparison import describe_mismatch
from treadle.passes.draw_checks import compare_loosely
from treadle.passes.enclosures import EITHER_ZERO, measure_distance


def assert_enclosed(outputs, enclosures):
    for index, (actual, expected) in enumerate(zip(outputs, enclosures, strict=True)):
        if mismatch := compare_loosely(actual, expected):
            raise AssertionError(f"output {index}: {mismatch}")


def assert_exact_bits(outputs, enclosures):
    """Assert NumPy's bits for each element with zero error radius. All NaNs compare equal."""
    for index, (actual, expected) in enumerate(zip(outputs, enclosures, strict=True)):
        with np.errstate(all="ignore"):
            distance = measure_distance(expected.value, actual)
        is_correct = (distance <= expected.radius) | (expected.radius > EITHER_ZERO)
        allowed = np.zeros(actual.shape)
        if mismatch := describe_mismatch(actual, expected.value, is_correct, distance, allowed):
            raise AssertionError(f"output {index} must have NumPy's bits: {mismatch}")
