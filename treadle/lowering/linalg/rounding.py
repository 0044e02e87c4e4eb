"""`arith.truncf` with a rounding mode: round to nearest, then step to the adjacent float."""

from enum import IntEnum

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.loop import LoopBuilder
from treadle.dialects.types import FLOAT32, FLOAT64, DType, get_float_info


class RoundingMode(IntEnum):
    """The values of MLIR's `arith::RoundingMode`."""

    TO_NEAREST_EVEN = 0
    DOWNWARD = 1
    UPWARD = 2
    TOWARD_ZERO = 3
    TO_NEAREST_AWAY = 4


def truncate_float(b: LoopBuilder, value: SSAValue, dtype: DType, mode: RoundingMode) -> SSAValue:
    if mode is RoundingMode.TO_NEAREST_EVEN:
        return b.cast(value, dtype)
    limits = get_float_info(dtype)
    exact = b.cast(value, FLOAT64)

    def round_to_dtype(x: SSAValue) -> SSAValue:
        return b.cast(b.cast(b.cast(x, dtype), FLOAT32), FLOAT64)

    # The magnitudes on either side of the exact one. Just over half a gap rounds to a whole gap.
    magnitude, half_eps = b.apply("abs", exact), float(limits.eps) / 2
    nearest = round_to_dtype(magnitude)
    step = b.apply("mul", nearest, half_eps * (1 + 2 * half_eps))
    step = b.apply("max", step, float(limits.smallest_subnormal))
    predecessor = round_to_dtype(b.apply("sub", nearest, step))
    predecessor = b.apply("select", b.apply("eq", nearest, np.inf), float(limits.max), predecessor)
    successor = round_to_dtype(b.apply("add", nearest, step))
    below = b.apply("select", b.apply("gt", nearest, magnitude), predecessor, nearest)
    above = b.apply("select", b.apply("lt", nearest, magnitude), successor, nearest)
    if mode is RoundingMode.TOWARD_ZERO:
        result = below
    elif mode is RoundingMode.TO_NEAREST_AWAY:
        is_tie = b.apply("eq", b.apply("sub", magnitude, below), b.apply("sub", above, magnitude))
        result = b.apply("select", is_tie, above, nearest)
    else:
        rounds_away = b.apply("gt" if mode is RoundingMode.UPWARD else "lt", exact, 0)
        result = b.apply("select", rounds_away, above, below)
    return b.cast(b.apply("copysign", result, exact), dtype)
