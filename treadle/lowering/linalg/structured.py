"""One stage for each result of a `linalg.generic`. The loops that a result's map omits reduce it.

A stage cannot run a body sequentially, so the body must be recognized: it ignores every
accumulator, or folds a term into its own with one reducer, or is an arg-reduction. Any other body
runs in sequential loops.
"""

import math
from collections.abc import Callable, Collection
from functools import cache, partial

from xdsl.ir import Operation, SSAValue

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.index import Index
from treadle.dialects.locations import get_op_name
from treadle.dialects.types import BOOL, Shape, flatten, get_dtype, get_dtype_kind
from treadle.lowering.linalg.arithmetic import (
    cast_operand,
    is_nan,
    lower_scalar_op,
    narrow_result,
    reads_unsigned,
)
from treadle.lowering.linalg.contest import ArgReduction, find_arg_reduction
from treadle.lowering.linalg.domain import Domain
from treadle.lowering.linalg.reading import get_static_shape
from treadle.lowering.linalg.scalars import Scalars
from treadle.lowering.linalg.sequential import build_sequential_loops

_REDUCERS = {
    **dict.fromkeys(("arith.addf", "arith.addi", "arith.subf", "arith.subi", "math.fma"), "add"),
    **dict.fromkeys(("arith.mulf", "arith.muli"), "mul"),
    **dict.fromkeys(("arith.maximumf", "arith.maxnumf", "arith.maxsi", "arith.maxui"), "max"),
    **dict.fromkeys(("arith.minimumf", "arith.minnumf", "arith.minsi", "arith.minui"), "min"),
}
_REDUCERS_OF_I1 = {"arith.ori": "max", "arith.andi": "min", "arith.xori": "add"}


def convert_structured(domain: Domain, needed: Collection[SSAValue]) -> None:
    """Replace the `needed` results of `domain.op`."""
    op, stateful = domain.op, domain.find_stateful_values()
    checks_state = any(not stateful.isdisjoint(x.operands) for x in domain.find_checked_ops())
    sequential = cache(partial(build_sequential_loops, domain))
    if checks_state and 0 not in domain.extents:
        sequential()
    else:
        domain.emit_checks()
    for n, result in enumerate(op.results):
        if result in needed:
            result.replace_all_uses_with(Output(domain, n).build() or sequential()[n])


class Output:
    """The `n`-th result of a structured op."""

    def __init__(self, domain: Domain, n: int) -> None:
        self.domain, self.b, op = domain, domain.b, domain.op
        first = len(op.operands) - len(op.results)
        self.initial = op.operands[first + n]
        self.shape = get_static_shape(self.initial, op)
        self.kept = domain.get_output_loops(first + n)
        self.reduced = [loop for loop in range(len(domain.extents)) if loop not in self.kept]
        self.extents = tuple(domain.extents[loop] for loop in self.reduced)
        self.accumulator = domain.arguments[first + n]
        self.next = domain.yielded[n]
        # An accumulator that other loops reduce does not advance in step with this one.
        self.updates = {
            domain.arguments[other]: domain.yielded[other - first]
            for other in domain.output_indices
            if domain.find_reduced_loops(other) == domain.find_reduced_loops(first + n)
        }
        self.stateful = domain.find_stateful_values()

    def build(self) -> SSAValue | None:
        """Return the result's stage, or None if the body is not recognized."""
        steps = math.prod(self.extents)
        if steps == 0 or 0 in self.shape:
            return self.initial
        if self.next not in self.stateful:
            last = tuple(extent - 1 for extent in self.extents)
            return self.stage(lambda index: self.get_scalars(index, last).value(self.next))
        if steps == 1:
            return None
        if (fold := self._match_fold()) is not None:
            return self.stage(lambda index: self._emit_fold(index, *fold))
        if (
            reduction := find_arg_reduction(self.updates, self.stateful, self.accumulator)
        ) is not None:
            return self._emit_arg_reduction(reduction)
        return None

    def stage(self, element: Callable[[Shape], SSAValue]) -> SSAValue:
        return self.b.stage(self.shape, element).result

    def get_scalars(self, index: Shape, step: Shape) -> Scalars:
        loops: dict[int | None, Index] = dict(zip(self.kept, index, strict=True))
        loops.update(zip(self.reduced, step, strict=True))
        return self.domain.at(tuple(loops[loop] for loop in range(len(self.domain.extents))))

    def _match_fold(self) -> tuple[Operation, str, list[SSAValue]] | None:
        """Return the op that folds terms into the accumulator, its reducer, and the terms."""
        op = self.next.owner
        reducers = _REDUCERS | (_REDUCERS_OF_I1 if get_dtype(self.initial) == BOOL else {})
        if not isinstance(op, Operation) or (name := get_op_name(op)) not in reducers:
            return None
        operand_indices = {"arith.subf": [0], "arith.subi": [0], "math.fma": [2]}.get(name, [0, 1])
        terms = [x for x in op.operands if x not in self.stateful]
        is_fold = len(terms) == len(op.operands) - 1 and self.accumulator in (
            op.operands[n] for n in operand_indices
        )
        return (op, reducers[name], terms) if is_fold else None

    def _emit_fold(
        self, index: Shape, op: Operation, reducer: str, terms: list[SSAValue]
    ) -> SSAValue:
        b, name = self.b, get_op_name(op)
        skips_nan = name.endswith("numf")
        unsigned = reads_unsigned(op) or name in _REDUCERS_OF_I1

        def term(step: Shape) -> SSAValue:
            scalars = self.get_scalars(index, step)
            value, *factors = (cast_operand(b, scalars.value(x), unsigned=unsigned) for x in terms)
            return b.apply("mul", value, *factors) if factors else value

        def term_or_identity(step: Shape) -> SSAValue:
            value = term(step)
            return b.apply(
                "select", is_nan(b, value), get_reducer_identity(reducer, get_dtype(value)), value
            )

        total = b.reduce(reducer, self.extents, term_or_identity if skips_nan else term)
        if skips_nan:
            only_nans = b.reduce("min", self.extents, lambda step: is_nan(b, term(step)))
            total = b.apply("select", only_nans, math.nan, total)
        if name in ("arith.maximumf", "arith.minimumf"):
            # These order -0.0 before 0.0, and the reducers may take either.
            sign = b.reduce(reducer, self.extents, lambda step: b.apply("copysign", 1, term(step)))
            total = b.apply("copysign", total, sign)
        initial = b.load(self.initial, index)
        if get_dtype_kind(get_dtype(total)) != "f":
            total = narrow_result(b, total, get_dtype(initial))
        one = [b.constant(1, get_dtype(total))] if name == "math.fma" else []
        return lower_scalar_op(b, op, [total, *one, initial] if one else [initial, total])

    def _emit_arg_reduction(self, reduction: ArgReduction) -> SSAValue:
        """Find the iteration whose term is finally selected, and compute this result from it."""
        b, extents, steps = self.b, self.extents, math.prod(self.extents)
        unsigned = reduction.unsigned

        def reduce_steps(
            reducer: str, term: Callable[[Shape, Scalars, SSAValue], SSAValue]
        ) -> SSAValue:
            def element(index: Shape) -> SSAValue:
                def emit_term(step: Shape) -> SSAValue:
                    return term(
                        index, self.get_scalars(index, step), b.index(flatten(step, extents))
                    )

                return b.reduce(reducer, extents, emit_term)

            return self.stage(element)

        def get_key(scalars: Scalars) -> SSAValue:
            return cast_operand(b, scalars.value(reduction.candidate_term), unsigned=unsigned)

        def mark_nan(_: Shape, scalars: Scalars, step: SSAValue) -> SSAValue:
            return b.apply("select", is_nan(b, get_key(scalars)), step, steps)

        stop = reduce_steps("min", mark_nan) if reduction.nan_ends else None

        def is_eligible(index: Shape, scalars: Scalars, step: SSAValue) -> SSAValue:
            if stop is not None:
                return b.apply("lt", step, b.load(stop, index))
            return b.apply("eq", get_key(scalars), get_key(scalars))

        def get_candidate(index: Shape, scalars: Scalars, step: SSAValue) -> SSAValue:
            neutral = get_reducer_identity(reduction.reducer, get_dtype(get_key(scalars)))
            return b.apply("select", is_eligible(index, scalars, step), get_key(scalars), neutral)

        best = reduce_steps(reduction.reducer, get_candidate)
        sentinel = -1 if reduction.ties_replace else steps

        def mark_best(index: Shape, scalars: Scalars, step: SSAValue) -> SSAValue:
            # Here the accumulators hold the initial values, so the test compares against those.
            is_best = b.apply("eq", get_key(scalars), b.load(best, index))
            test = scalars.value(reduction.test)
            replaces = test if reduction.replaces_if else b.apply("not", test)
            is_selected = b.apply(
                "and", b.apply("and", is_best, replaces), is_eligible(index, scalars, step)
            )
            return b.apply("select", is_selected, step, sentinel)

        best_step = reduce_steps("max" if reduction.ties_replace else "min", mark_best)

        def get_final_step(index: Shape) -> SSAValue:
            if stop is None or not reduction.nan_replaces:
                return b.load(best_step, index)
            ended = b.apply("lt", b.load(stop, index), steps)
            return b.apply("select", ended, b.load(stop, index), b.load(best_step, index))

        def select_value(index: Shape, scalars: Scalars, step: SSAValue) -> SSAValue:
            value = cast_operand(b, scalars.value(self.next), unsigned=False)
            kept = b.apply("eq", step, get_final_step(index))
            return b.apply("select", kept, value, get_reducer_identity("max", get_dtype(value)))

        selected = reduce_steps("max", select_value)

        def result(index: Shape) -> SSAValue:
            initial = b.load(self.initial, index)
            value = narrow_result(b, b.load(selected, index), get_dtype(initial))
            return b.apply("select", b.apply("eq", get_final_step(index), sentinel), initial, value)

        return self.stage(result)
