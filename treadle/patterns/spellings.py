"""Equivalent forms in which frontends and authors write the same tensor.

Arithmetic is not reassociated in general: `(a * b) / c` may overflow where `a * (b / c)` does not.
The exceptions are the formulas of composites, which may use any algorithm that is as accurate.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.graph import (
    CompositeOp,
    FunctionOp,
    GeluOp,
    GraphBuilder,
    MatmulOp,
    ReduceOp,
)
from treadle.dialects.types import FLOAT32, FLOAT64, get_dtype_kind
from treadle.patterns.terms import Term

Polynomial = dict[tuple[int, int], float]
"""Coefficients, by the powers of two unknowns."""

_POWERS: dict[float, Callable[[GraphBuilder, SSAValue], SSAValue]] = {
    2: lambda b, x: b.apply("mul", x, x),
    3: lambda b, x: b.apply("mul", b.apply("mul", x, x), x),
    -1: lambda b, x: b.apply("div", 1, x),
    0.5: lambda b, x: b.apply("sqrt", x),
    -0.5: lambda b, x: b.apply("div", 1, b.apply("sqrt", x)),
}
_GELU_CURVES: dict[str, Polynomial] = {
    "erf": {(1, 0): math.sqrt(0.5)},
    "tanh": {(1, 0): GeluOp.SLOPE, (3, 0): GeluOp.SLOPE * GeluOp.CUBIC},
}
_GELU: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
_MAX_FORMULA_DEPTH = 6
_MAX_SCORES_DEPTH = 5


def get_equivalent_forms(term: Term) -> list[Term]:
    """Return `term`, followed by its equivalent forms of the same type."""
    if term.alternatives is None:
        term.alternatives = []
        if isinstance(term.op, FunctionOp | MatmulOp) and not term.is_fixed:
            found = (other for rule in _RULES for other in rule(term))
            term.alternatives = [other for other in found if other.type == term.type]
    return [term, *term.alternatives]


def _get_scalar(term: Term) -> float | None:
    return None if term.scalar is None else float(term.scalar)


def _swap_comparison(term: Term) -> Iterator[Term]:
    """a > b is b < a"""
    for function, mirror in ("gt", "lt"), ("ge", "le"):
        if operands := term.operands_of(function):
            yield term.graph.derive(term, lambda b, x, y, f=mirror: b.apply(f, y, x), *operands)


def _expand_small_power(term: Term) -> Iterator[Term]:
    """x ** 2 is x * x, as in NumPy"""
    operands = term.operands_of("pow")
    if operands and (exponent := _get_scalar(operands[1])) in _POWERS:
        assert exponent is not None
        if exponent > 1 or get_dtype_kind(term.spec.dtype) == "f":
            yield term.graph.derive(term, _POWERS[exponent], operands[0])


def _split_fma(term: Term) -> Iterator[Term]:
    """fma(a, b, c) is a * b + c, as a pattern writes PyTorch's `alpha=` and `addcmul`"""
    if operands := term.operands_of("fma"):
        yield term.graph.derive(
            term, lambda b, x, y, z: b.apply("add", b.apply("mul", x, y), z), *operands
        )


def _drop_neutral_operand(term: Term) -> Iterator[Term]:
    """A composite is given a gain of 1 and a bias of 0 where the source had none."""
    for function, neutral in ("mul", 1), ("add", 0):
        operands = term.operands_of(function)
        if operands and isinstance(term.host, CompositeOp) and _get_scalar(operands[1]) == neutral:
            yield from get_equivalent_forms(operands[0])


def _fold_select(term: Term) -> Iterator[Term]:
    """where(False, a, b) is b, as in attention with no fully masked row"""
    operands = term.operands_of("select")
    if operands and (condition := _get_scalar(operands[0])) is not None:
        yield from get_equivalent_forms(operands[1 if condition else 2])


def _rewrite_attention_scores(term: Term) -> Iterator[Term]:
    """Before a softmax, s + 0 is s, and (q * a) @ (k * b) and q @ k / c are q @ k * scale"""
    if term.spec.dtype not in (FLOAT32, FLOAT64) or not _leads_to_exp(term, _MAX_SCORES_DEPTH):
        return
    if (operands := term.operands_of("add")) and _get_scalar(operands[1]) == 0:
        yield from get_equivalent_forms(operands[0])
    elif isinstance(term.op, MatmulOp):
        (query, a), (key, c) = map(_split_scale, term.inputs)
        if a * c != 1:
            yield term.graph.derive(
                term, lambda b, q, k: b.apply("mul", b.matmul(q, k), a * c), query, key
            )
    elif term.operands_of("div"):
        scores, scale = _split_scale(term)
        if isinstance(scores.flat.op, MatmulOp):
            yield term.graph.derive(term, lambda b, x: b.apply("mul", x, scale), scores)


def _leads_to_exp(term: Term, depth: int) -> bool:
    return depth > 0 and any(
        x.operands_of("exp") or _leads_to_exp(x, depth - 1) for x in term.users
    )


def _split_scale(term: Term) -> tuple[Term, float]:
    """Return a term and a scale whose product is `term`."""
    factors = term.operands_of("mul")
    for operands, power in (factors, 1), (factors[::-1], 1), (term.operands_of("div"), -1):
        if operands and operands[0].type == term.type and (number := _get_scalar(operands[1])):
            return operands[0], number**power
    return term, 1


def _rewrite_normalization(term: Term) -> Iterator[Term]:
    """x * (1 / d) is x / d, and x / d * gain is x * gain / d, in norms, softmax and SiLU"""

    def divide(b: GraphBuilder, divisor: SSAValue, *factors: SSAValue) -> SSAValue:
        return b.apply("div", reduce(lambda x, y: b.apply("mul", x, y), factors), divisor)

    if term.operands_of("mul"):
        for divisor, *factors in _find_quotients(term, 2):
            if len(factors) == 1 or divisor.flat.operands_of("sqrt"):
                yield term.graph.derive(term, divide, divisor, *factors)


def _find_quotients(term: Term, max_factors: int) -> Iterator[tuple[Term, ...]]:
    """Yield each split of `term` into a normalizing divisor and up to `max_factors` factors."""
    for form in (term, *_expand_small_power(term)):
        if (operands := form.operands_of("div")) and _is_normalizer(operands[1].flat):
            if _get_scalar(operands[0]) == 1:
                yield (operands[1],)
            elif max_factors:
                yield operands[1], operands[0]
    if max_factors and (operands := term.operands_of("mul")):
        for quotient, factor in operands, operands[::-1]:
            yield from ((*found, factor) for found in _find_quotients(quotient, max_factors - 1))


def _is_normalizer(divisor: Term) -> bool:
    """Return whether `divisor` is a square root, a sum of exponentials, or 1 + exp(x)."""
    summed = isinstance(divisor.op, ReduceOp) and divisor.op.reducer.data == "add"
    terms = divisor.inputs if summed else divisor.operands_of("add")
    return bool(divisor.operands_of("sqrt")) or any(x.flat.operands_of("exp") for x in terms)


def _match_gelu(term: Term) -> Iterator[Term]:
    """Any arrangement of either formula for GELU is `graph.gelu`."""
    candidates = _collect_arithmetic_terms(term, _MAX_FORMULA_DEPTH)
    for name, expected in _GELU_CURVES.items():
        for curve in (other for other in candidates if other.operands_of(name)):
            for x in candidates:
                inner = _to_polynomial(curve.inputs[0], [x], _MAX_FORMULA_DEPTH)
                if _is_close(inner, expected, term) and _is_close(
                    _to_polynomial(term, [x, curve], _MAX_FORMULA_DEPTH), _GELU, term
                ):
                    approximate = name == "tanh"
                    yield term.graph.derive(
                        term, lambda b, x, a=approximate: b.emit(GeluOp, x, approximate=a), x
                    )
                    return


def _collect_arithmetic_terms(term: Term, depth: int) -> list[Term]:
    terms = [] if term.is_fixed else [term]
    if depth and any(map(term.operands_of, ("add", "mul", "div"))):
        terms += [other for x in term.inputs for other in _collect_arithmetic_terms(x, depth - 1)]
    return terms


def _to_polynomial(term: Term, unknowns: list[Term], depth: int) -> Polynomial | None:
    for position, unknown in enumerate(unknowns):
        if (term.number, term.type) == (unknown.number, unknown.type):
            return {(1 - position, position): 1}
    if (number := _get_scalar(term)) is not None:
        return {(0, 0): number}
    if not depth or len(term.inputs) != 2:
        return None
    left, right = (_to_polynomial(x, unknowns, depth - 1) for x in term.inputs)
    if left is None or right is None:
        return None
    number = _get_scalar(term.inputs[1])
    if term.operands_of("add"):
        return {key: left.get(key, 0) + right.get(key, 0) for key in left | right}
    if term.operands_of("div") and number:
        return _multiply_polynomials(left, {(0, 0): 1 / number})
    if term.operands_of("pow") and number in (2, 3):
        return reduce(_multiply_polynomials, [left] * int(number))
    return _multiply_polynomials(left, right) if term.operands_of("mul") else None


def _multiply_polynomials(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for (i, j), a in left.items():
        for (k, m), b in right.items():
            product[i + k, j + m] = product.get((i + k, j + m), 0) + a * b
    return product


def _is_close(actual: Polynomial | None, expected: Polynomial, term: Term) -> bool:
    """Compare polynomials, allowing for the rounding of the constants in each coefficient."""
    if actual is None or actual.keys() != expected.keys():
        return False
    tolerance = 2 * float(np.spacing(term.spec.dtype.type(1)))
    return all(math.isclose(actual[key], expected[key], rel_tol=tolerance) for key in expected)


_RULES = (
    _swap_comparison,
    _expand_small_power,
    _split_fma,
    _drop_neutral_operand,
    _fold_select,
    _rewrite_attention_scores,
    _rewrite_normalization,
    _match_gelu,
)
