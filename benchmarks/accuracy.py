"""Checks that a result is within tolerance of its reference."""

from typing import Any

import numpy as np
from case import Arrays

TOLERANCE = {np.dtype("float32"): 1e-4, np.dtype("float64"): 1e-10}  # of the largest magnitude
QUANTIZED_MARGIN = 1.1  # times ONNX Runtime's own distance from the float model


def as_arrays(result: Any) -> Arrays:
    return [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]


def rms_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.sqrt(np.mean((actual.astype(np.float64) - expected) ** 2)))


def check(result: Any, reference: Arrays) -> None:
    for actual, expected in zip(as_arrays(result), reference, strict=True):
        if expected.dtype in TOLERANCE:
            largest = np.abs(expected).max(initial=0, where=np.isfinite(expected))
            allowed = TOLERANCE[expected.dtype] * largest
            np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


def check_quantized(result: Any, reference: Arrays, peer_errors: list[float]) -> None:
    """Compare RMS errors only, because one different rounding changes every later layer."""
    for actual, expected, baseline in zip(as_arrays(result), reference, peer_errors, strict=True):
        np.testing.assert_equal((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        error = rms_error(actual, expected)
        if not error <= QUANTIZED_MARGIN * baseline:
            raise AssertionError(
                f"RMS error {error:.3g} against the float model; ONNX Runtime's is {baseline:.3g}"
            )
