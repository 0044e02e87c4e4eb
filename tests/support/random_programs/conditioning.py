"""Finds values too ill-conditioned to compare, without running the compiler.

The comparator allows a multiple of the oracle's own error. Where a few results come from sums that
cancel, that error can be so small by chance that any other order of additions would fail.
"""

import ml_dtypes
import numpy as np

from treadle.comparison import compare, references
from treadle.dialects import graph
from treadle.dialects.interpreter import Interpreter
from treadle.dialects.types import FLOAT32, FLOAT64, get_dtype_kind

_SAMPLE_COUNT = 4
_SAFETY_FACTOR = 2
_SUMMING = (graph.Kind.REDUCTION, graph.Kind.CONTRACTION, graph.Kind.OPAQUE, graph.Kind.COMPOSITE)


def find_ill_conditioned(block, sizes, inputs, fuzzy):
    """Return the `fuzzy` values of `block` that mismatch if each op's rounding is perturbed."""
    values = [x for op in block.ops for x in op.results if x in fuzzy]
    rng = np.random.default_rng(0)

    def perturb(array):
        if get_dtype_kind(array.dtype) != "f":
            return array
        epsilon = ml_dtypes.finfo(FLOAT64 if array.dtype == FLOAT64 else FLOAT32).eps
        return (array * (1 + rng.integers(-1, 2, array.shape) * epsilon)).astype(array.dtype)

    def evaluate(inputs, *, widen=False, perturbed=False):
        interpreter = Interpreter(sizes, widen=widen)
        arrays = dict(zip(block.args, inputs, strict=True))
        for op in block.ops:
            is_perturbed = perturbed and isinstance(op, graph.GraphOp) and op.result in fuzzy
            if is_perturbed and op.KIND in _SUMMING:
                results = interpreter.run(op, {x: perturb(arrays[x]) for x in op.operands})
            else:
                results = interpreter.run(op, arrays)
            if is_perturbed and op.KIND in (graph.Kind.ELEMENTWISE, graph.Kind.COMPOSITE):
                results = map(perturb, results)
            arrays.update(zip(op.results, results, strict=True))
        return [arrays[x] for x in values]

    if not values:
        return set()
    expected, failing = references(evaluate, inputs, lambda x: evaluate(x, widen=True)), set()
    with np.errstate(all="ignore"):
        for _ in range(_SAMPLE_COUNT):
            for x, y, reference in zip(
                values, evaluate(inputs, perturbed=True), expected, strict=True
            ):
                error = np.nan_to_num(y - reference.oracle, posinf=0, neginf=0)
                if compare((reference.oracle + _SAFETY_FACTOR * error).astype(y.dtype), reference):
                    failing.add(x)
    return failing
