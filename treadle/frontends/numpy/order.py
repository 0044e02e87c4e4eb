"""The memory order that NumPy would give a result."""

from collections.abc import Sequence

import numpy as np

from treadle.dialects.types import Array
from treadle.frontends.numpy.memory import Layout
from treadle.frontends.numpy.tracer import Tracer, find_tracers

_ANY_ORDER_OPS = {np.einsum, np.quantile, np.percentile, np.cov, np.corrcoef, np.linspace}
"""NumPy's result may be in any order in memory, even if the operands are row-major."""
_SAME_ORDER_OPS = {"__call__", "astype", np.astype, np.where, np.clip, np.nan_to_num}


def record_memory_order(result: Tracer, key: object, operands: Sequence[object]) -> None:
    """Record the order that `result` inherits from `operands`; it decides if reshapes copy."""
    if type(result) is Tracer and result.memory.link is None:
        arrays = [x for x in operands if type(x) is np.ndarray and x.ndim > 1]
        result.memory.ordered = (
            key not in _ANY_ORDER_OPS
            and (result.memory.ordered or key != "__getitem__")
            and all(type(x) is not Tracer or x.is_row_major for x in find_tracers(operands))
            and all(Layout(x.shape, x.strides).is_row_major for x in arrays)
        )
        if key in _SAME_ORDER_OPS and getattr(operands[0], "signature", None) is None:
            inputs: list[Array | Tracer] = [*arrays, *find_tracers(operands)]
            multi_axis = [x for x in inputs if sum(n > 1 for n in x.shape) > 1]
            result.memory.column_major = bool(multi_axis) and all(map(is_column_major, multi_axis))


def is_column_major(x: object) -> bool:
    """Return whether `x` is a view of a Fortran-order argument, or is computed from one."""
    if not isinstance(x, Tracer) or not x.memory.column_major or x.ndim < 2:
        return False
    # An argument's memory has the caller's order. Any other memory is row-major.
    return (
        x.layout if x.memory.slot is None else x.layout.transposed(range(x.ndim)[::-1])
    ).is_row_major
