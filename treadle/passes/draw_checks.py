"""What a program must give on the further draws, and the comparison with what it does give."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from treadle.comparison import MULTIPLE, ULPS, compare_types, describe_mismatch
from treadle.dialects import graph, loop
from treadle.dialects.interpreter import bind_sizes
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import FLOAT64, Array, get_dtype_kind, get_float_info
from treadle.errors import TreadleError
from treadle.passes.draws import Draw, generate_draws
from treadle.passes.enclosures import (
    ANY_FINITE,
    EITHER_ZERO,
    UNSPECIFIED,
    Enclosure,
    measure_distance,
)
from treadle.passes.error_analysis import Cost, ErrorAnalysis, Mode, UnusableInputsError
from treadle.passes.graph.matching import get_constant_scalar
from treadle.passes.input_ports import get_input_ports

_MAX_THRESHOLD_COUNT = 16


def enclose_draws(module: ModuleOp, base: Sequence[Array]) -> list[tuple[Draw, list[Enclosure]]]:
    """`base` and those of its variations on which the module runs, each with its outputs."""
    # In a reproducer, `base` is the draw that failed.
    draws = [Draw("unchanged", [*base]), *draw_inputs(module, base)]
    usual_cost = measure_cost(module, base)
    pairs = ((draw, enclose(module, draw.inputs, usual_cost)) for draw in draws)
    return [(draw, outputs) for draw, outputs in pairs if outputs is not None]


def draw_inputs(module: ModuleOp, base: Sequence[Array], seed: int = 0) -> Iterator[Draw]:
    entry = get_entry_function(module)
    thresholds = [*dict.fromkeys(_find_thresholds(module))][:_MAX_THRESHOLD_COUNT]
    return generate_draws(
        get_input_ports(entry, bind_sizes(entry.args, base)), base, thresholds, seed
    )


def measure_cost(module: ModuleOp, inputs: Sequence[Array]) -> Cost:
    """The cost of a run, as far as its control flow does not depend on rounding."""
    analysis = ErrorAnalysis(module)
    if any(isinstance(op, graph.ControlOp) for op in module.walk()):
        with suppress(UnusableInputsError):
            analysis.enclose_outputs(inputs)
    return analysis.cost


def enclose(
    module: ModuleOp,
    inputs: Sequence[Array],
    usual_cost: Cost | None = None,
    mode: Mode = Mode.DEFAULT,
) -> list[Enclosure] | None:
    """The outputs, or None if the inputs are outside the program's domain."""
    try:
        outputs = ErrorAnalysis(module, usual_cost, mode).enclose_outputs(inputs)
    except UnusableInputsError, TreadleError:
        return None
    if mode is Mode.SHALLOW or not any(map(_is_finite_but_unspecified, outputs)):
        return outputs
    # A few layers of a network exhaust any radius. If no layer is near a singularity by itself,
    # the outputs must at least be finite.
    shallow = enclose(module, inputs, usual_cost, Mode.SHALLOW) or outputs
    return [
        Enclosure.create(x.value, np.minimum(x.radius, ANY_FINITE))
        if _is_finite_but_unspecified(x) and not _is_finite_but_unspecified(y)
        else x
        for x, y in zip(outputs, shallow, strict=True)
    ]


def _is_finite_but_unspecified(x: Enclosure) -> bool:
    is_finite = get_dtype_kind(x.value.dtype) == "f" and np.isfinite(x.value).all()
    return bool(is_finite and (x.radius == UNSPECIFIED).any())


def compare_loosely(actual: Array, expected: Enclosure) -> str | None:
    """Describes the worst element that is farther from its value than its radius explains."""
    actual, value = np.asarray(actual), expected.value
    if mismatch := compare_types(actual, value):
        return mismatch
    with np.errstate(all="ignore"):
        distance, allowed = measure_distance(value, actual), MULTIPLE * expected.radius
        if (distance <= np.maximum(allowed, EITHER_ZERO)).all():
            return None
        if get_dtype_kind(value.dtype) == "f":
            magnitude = np.abs(value.astype(FLOAT64))
            magnitude = np.where(np.isfinite(magnitude), magnitude, 0)
            # Terms that cancel exactly need not do so once they are regrouped.
            typical = np.median(nonzero) if (nonzero := magnitude[magnitude > 0]).size else 0
            magnitude = np.where(value == 0, typical, magnitude)
            allowed = allowed + ULPS * float(get_float_info(value.dtype).eps) * magnitude
        is_right = distance <= np.maximum(allowed, EITHER_ZERO)
        margin = np.where(allowed < ANY_FINITE, allowed, 0)
        return describe_mismatch(actual, value, is_right, distance, margin)


def _find_thresholds(module: ModuleOp) -> Iterator[float]:
    for op in module.walk():
        if isinstance(op, graph.FunctionOp | loop.FunctionOp) and op.FUNCTION.predicate:
            for x in op.operands:
                if isinstance(x.owner, loop.ConstantOp):
                    yield x.owner.number.value
                elif (number := get_constant_scalar(x)) is not None:
                    yield number
