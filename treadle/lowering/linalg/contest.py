"""Recognizes arg-reductions such as argmax: a test decides whether a term replaces the best one.

    %test = arith.cmpf ogt, %term, %best : f32
    %next_best = arith.select %test, %term, %best : f32
    %next_place = arith.select %test, %here, %place : i32

Exporters emit many equivalent forms of the test, so it is classified by evaluating it on every
ordering of two numbers.
"""

import operator
from collections.abc import Collection, Mapping
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from treadle.dialects.locations import get_op_name
from treadle.dialects.types import get_dtype, get_dtype_kind
from treadle.lowering.linalg.arithmetic import COMPARISONS, decode_float_predicate, reads_unsigned
from treadle.lowering.linalg.reading import get_int_property

_NAN = float("nan")
_LOGIC = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
_EXTREMES = {
    "arith.maximumf": "max", "arith.maxsi": "max", "arith.minimumf": "min", "arith.minsi": "min",
}  # fmt: skip
_MAX_TEST_DEPTH = 6


class ArgReduction(NamedTuple):
    candidate_term: SSAValue
    test: SSAValue
    replaces_if: bool
    """The value of `test` for which the term replaces the best one."""
    reducer: str
    unsigned: bool
    ties_replace: bool
    nan_replaces: bool
    nan_ends: bool
    """Whether the first NaN becomes the best value and is never replaced."""


class _Select(NamedTuple):
    test: SSAValue
    replaces_if: bool
    candidate_term: SSAValue


class _UnrecognizedTestError(Exception):
    """The test depends on more than the ordering of the two numbers."""


def find_arg_reduction(
    updates: Mapping[SSAValue, SSAValue], stateful: Collection[SSAValue], accumulator: SSAValue
) -> ArgReduction | None:
    """Return the arg-reduction that updates `accumulator`, given each accumulator's `updates`."""
    if (choice := _match_select(accumulator, updates[accumulator], stateful)) is None:
        return None
    for best, update in updates.items():
        own, extreme = (
            _match_select(best, update, stateful),
            _EXTREMES.get(get_op_name(update.owner)),
        )
        if own and own[:2] == choice[:2]:
            reduction = _classify_test(own, best, None)
        elif extreme and isinstance(op := update.owner, Operation) and best in op.operands:
            term = op.operands[op.operands[0] is best]
            reduction = (
                None
                if term in stateful
                else _classify_test(choice._replace(candidate_term=term), best, extreme)
            )
        else:
            reduction = None
        if reduction:
            return reduction
    return None


def _match_select(
    accumulator: SSAValue, update: SSAValue, stateful: Collection[SSAValue]
) -> _Select | None:
    op = update.owner
    if not isinstance(op, Operation) or get_op_name(op) != "arith.select":
        return None
    test, if_true, if_false = op.operands
    if if_false is accumulator and if_true not in stateful:
        return _Select(test, True, if_true)
    return (
        _Select(test, False, if_false)
        if if_true is accumulator and if_false not in stateful
        else None
    )


def _classify_test(choice: _Select, best: SSAValue, extreme: str | None) -> ArgReduction | None:
    """Classify `choice`. `extreme` is the function that updates `best`, if the test does not."""
    signs: set[bool] = set()

    def replaces(term: float, current: float) -> bool:
        numbers = {choice.candidate_term: term, best: current}
        return _evaluate_test(choice.test, numbers, signs, _MAX_TEST_DEPTH) == choice.replaces_if

    try:
        greater, less, ties = replaces(1, 0), replaces(0, 1), replaces(0, 0)
        is_float = get_dtype_kind(get_dtype(best)) == "f"
        nan_replaces = is_float and replaces(_NAN, 0)
        nan_is_replaced = is_float and (replaces(0, _NAN) or replaces(_NAN, _NAN))
    except _UnrecognizedTestError:
        return None
    reducer, unsigned = "max" if greater else "min", True in signs
    if greater == less or nan_is_replaced or len(signs) > 1:
        return None
    if extreme and (extreme != reducer or unsigned):
        return None
    nan_ends = nan_replaces or (is_float and extreme is not None)
    return ArgReduction(
        choice.candidate_term, choice.test, choice.replaces_if,
        reducer, unsigned, ties, nan_replaces, nan_ends,
    )  # fmt: skip


def _evaluate_test(
    test: SSAValue, numbers: Mapping[SSAValue, float], signs: set[bool], depth: int
) -> bool:
    """Evaluate `test`, and add to `signs` whether it compares integers as unsigned."""
    op, name = test.owner, get_op_name(test.owner)
    if not isinstance(op, Operation) or depth == 0:
        raise _UnrecognizedTestError
    if name == "arith.constant":
        return get_int_property(op, "value") != 0
    if name in _LOGIC or name == "arith.select":
        first, *others = (_evaluate_test(x, numbers, signs, depth - 1) for x in op.operands)
        return bool(_LOGIC[name](first, *others)) if name in _LOGIC else others[not first]
    if name not in ("arith.cmpf", "arith.cmpi") or not all(x in numbers for x in op.operands):
        raise _UnrecognizedTestError
    (left, right), predicate = (numbers[x] for x in op.operands), get_int_property(op, "predicate")
    if name == "arith.cmpi":
        if COMPARISONS[predicate] not in ("eq", "ne"):
            signs.add(reads_unsigned(op))
        return bool(getattr(operator, COMPARISONS[predicate])(left, right))
    orderings, if_unordered = decode_float_predicate(predicate)
    ordering = "<" if left < right else ">" if left > right else "=" if left == right else None
    return if_unordered if ordering is None else ordering in orderings
