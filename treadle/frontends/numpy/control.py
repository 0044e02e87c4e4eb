"""`cond`, `while_loop` and `fori_loop`: native control flow under `jit`, plain Python outside.

The state is passed by value: a body receives copies of the arrays, and may modify them in place.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.types import BOOL, Spec
from treadle.errors import DTypeError, ShapeError
from treadle.frontends.numpy.bounds import compute_bounds
from treadle.frontends.numpy.complexes import Pair, get_complex_parts, get_component_dtype
from treadle.frontends.numpy.faults import TracingError, format_user_location, get_user_location
from treadle.frontends.numpy.numbers import PYTHON_NUMBERS, NumberTracer
from treadle.frontends.numpy.rolling import reroll_loops
from treadle.frontends.numpy.tape import (
    NO_TENSOR,
    Form,
    Node,
    TapeRegion,
    Value,
    as_tape_values,
    close_tape_regions,
)
from treadle.frontends.numpy.trace import CURRENT_TRACE, Trace
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer
from treadle.frontends.numpy.trees import get_tree_leaves, map_leaves


def cond[State](
    condition: object,
    if_true: Callable[..., State],
    if_false: Callable[..., State],
    *operands: object,
) -> State:
    """`if_true(*operands) if condition else if_false(*operands)`. Both return the same types."""
    if not isinstance(condition, Tracer) or condition.known is not None:
        return _copy_state((if_true if condition else if_false)(*_copy_state(operands)))
    trace = condition.owner
    predicate, branches = _build_predicate(trace, condition), []
    for function in (if_true, if_false):
        with trace.forbid_side_effects(function), trace.nested() as nodes:
            result = function(*_copy_state(operands))
            branches.append((nodes, _State.from_tree(trace, result)))
    kinds = branches[0][1].promote_types(branches[1][1])
    parts = []
    for nodes, state in branches:
        with trace.nested() as casts:
            values = state.cast_values(trace, kinds)
        parts.append(_build_body(trace, [], [*nodes, *casts], values))
    results = _record_control_op(trace, "branch", (), [predicate], parts, parts[0].results)
    merged: State = branches[0][1].rebuild(trace, kinds, results)
    return merged


def while_loop[State](
    condition: Callable[[State], object], body: Callable[[State], State], state: State
) -> State:
    """`while condition(state): state = body(state)`. The state keeps its shapes and dtypes."""
    if (trace := CURRENT_TRACE.get()) is None:
        state = _copy_state(state)
        while condition(state):
            state = _copy_state(body(state))
        return state
    with trace.forbid_side_effects(condition, body):
        return _trace_loop(trace, condition, body, state)


def _trace_loop[State](
    trace: Trace, condition: Callable[[State], object], body: Callable[[State], State], state: State
) -> State:
    initial = _State.from_tree(trace, state)
    kinds, converged = initial.kinds, False
    while not converged:  # A Python number is promoted to the type that the body gives it.
        parameters = [Value(spec) for kind in kinds for spec in kind.part_specs]
        with trace.nested() as nodes:
            next_state = _State.from_tree(trace, body(initial.rebuild(trace, kinds, parameters)))
            promoted = initial._replace(kinds=kinds).promote_types(next_state)
            kinds, converged = promoted, promoted == kinds
            values = next_state.cast_values(trace, kinds)
            next_condition = _build_predicate(
                trace, condition(initial.rebuild(trace, kinds, values))
            )
    part, inits = (
        _build_body(trace, parameters, nodes, [next_condition, *values]),
        initial.cast_values(trace, kinds),
    )
    initial_condition = _build_predicate(trace, condition(initial.rebuild(trace, kinds, inits)))
    settings = (("carried", len(inits)),)
    results = _record_control_op(
        trace, "repeat_while", settings, [initial_condition, *inits], [part], parameters
    )
    final: State = initial.rebuild(trace, kinds, results)
    return final


def fori_loop[State](
    start: Any, stop: Any, body: Callable[[Any, State], State], state: State
) -> State:
    """`for i in range(start, stop): state = body(i, state)`. The bounds may be traced."""

    def run_iteration(loop_state: tuple[Any, State]) -> tuple[Any, State]:
        counter = loop_state[0]
        low, high = compute_bounds(first.value).low, compute_bounds(last.value).high - 1
        as_tape_values([counter.value])[0].declared_bounds = low, max(low, high)
        return counter + 1, body(*loop_state)

    if (trace := CURRENT_TRACE.get()) is not None:
        bounds = [trace.tracer(bound) for bound in (start, stop)]
        if any(x.ndim or x.dtype.kind not in "iu" for x in bounds):
            raise DTypeError(
                f"the bounds must be integers, not {start!r} and {stop!r}", format_user_location()
            )
        first, last = (NumberTracer.of(x.astype(np.int64)) for x in bounds)
        # If the body needs a concrete counter, as `x[:i]` does, unroll over host-known bounds.
        has_host_bounds = all(not isinstance(x, Tracer) or x.host_expression for x in (start, stop))
        with trace.forbid_side_effects(body), suppress(*[TracingError] * has_host_bounds):
            return _trace_loop(
                trace, lambda loop_state: loop_state[0] < last, run_iteration, (first, state)
            )[1]
    for counter in range(start, stop):
        state = body(counter, _copy_state(state))
    return _copy_state(state)


def _copy_state[State](state: State) -> State:
    def copy_leaf(leaf: object) -> object:
        if type(leaf) is np.ndarray and (trace := CURRENT_TRACE.get()):
            return trace.apply(np.copy, "numpy.copy", [leaf], {"order": "C"})
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    copied: Any = map_leaves(copy_leaf, state)
    return copied  # type: ignore[no-any-return]


class _LeafType(NamedTuple):
    tracer: type[Tracer]
    spec: Spec

    @property
    def part_specs(self) -> list[Spec]:
        dtype, shape = self.spec
        return [Spec(get_component_dtype(dtype), shape)] * (2 if dtype.kind == "c" else 1)


class _State(NamedTuple):
    structure: object
    """The containers, with `...` for each array or number."""
    kinds: list[_LeafType]
    leaves: list[SSAValue]

    @classmethod
    def from_tree(cls, trace: Trace, tree: object) -> _State:
        leaves = [leaf for leaf in get_tree_leaves(tree) if leaf is not None]
        tracers = list(map(trace.tracer, leaves))
        kinds = [
            _LeafType(_get_tracer_class(x), Spec(t.dtype, t.shape))
            for x, t in zip(leaves, tracers, strict=True)
        ]
        structure = map_leaves(lambda leaf: None if leaf is None else ..., tree)
        return cls(structure, kinds, [x.value for x in tracers])

    def promote_types(self, other: _State) -> list[_LeafType]:
        if repr(self.structure) != repr(other.structure):
            raise ShapeError(
                f"the state is {self.structure} and also {other.structure}", format_user_location()
            )
        return list(map(_promote_leaf_types, self.kinds, other.kinds, strict=True))

    def cast_values(self, trace: Trace, kinds: Sequence[_LeafType]) -> list[SSAValue]:
        pairs = zip(self.leaves, kinds, strict=True)
        return [
            part
            for x, kind in pairs
            for part in get_complex_parts(trace.builder.cast(x, kind.spec.dtype))
        ]

    def rebuild(self, trace: Trace, kinds: Sequence[_LeafType], values: Iterable[SSAValue]) -> Any:
        parts, remaining = iter(values), iter(kinds)

        def make_tracer(leaf: object) -> Tracer | None:
            if leaf is None:
                return None
            kind, spec = next(remaining)
            value = Pair(next(parts), next(parts)) if spec.dtype.kind == "c" else next(parts)
            return (
                NumberTracer(trace, spec.dtype, value)
                if kind is NumberTracer
                else trace.array(value, kind)
            )

        return map_leaves(make_tracer, self.structure)


def _get_tracer_class(leaf: object) -> type[Tracer]:
    if type(leaf) in (*PYTHON_NUMBERS, NumberTracer):
        return NumberTracer
    return ScalarTracer if isinstance(leaf, np.generic) else Tracer


def _promote_leaf_types(a: _LeafType, b: _LeafType) -> _LeafType:
    if a.spec.shape == b.spec.shape:
        weak, other = (a, b) if a.tracer is NumberTracer else (b, a)
        if a.tracer is b.tracer is NumberTracer:
            return _LeafType(NumberTracer, Spec(np.promote_types(a.spec.dtype, b.spec.dtype), ()))
        if weak.tracer is NumberTracer and np.can_cast(
            weak.spec.dtype, other.spec.dtype, "same_kind"
        ):
            return other
        if a.spec == b.spec:
            return a
    error = DTypeError if a.spec.shape == b.spec.shape else ShapeError
    raise error(
        f"a part of the state is {a.spec} and also {b.spec}; keep it the same",
        format_user_location(),
    )


def _build_predicate(trace: Trace, condition: object) -> SSAValue:
    if (tracer := trace.tracer(condition)).size != 1:
        raise ShapeError(
            f"a condition is one bool, not {tracer!r}; use any or all", format_user_location()
        )
    return trace.builder.reshape(trace.cast(tracer, BOOL), ())


def _build_body(
    trace: Trace, parameters: Sequence[Value], nodes: list[Node], results: Sequence[SSAValue]
) -> TapeRegion:
    return TapeRegion(
        parameters,
        reroll_loops(trace.builder, nodes, as_tape_values(results)),
        as_tape_values(results),
    )


def _record_control_op(
    trace: Trace,
    op: str,
    settings: tuple[tuple[str, object], ...],
    operands: Sequence[SSAValue],
    parts: Sequence[TapeRegion],
    results: Sequence[Value],
) -> list[Node]:
    bodies, captured, numbers = close_tape_regions(*parts)
    form = Form(op, get_user_location(), settings, (), bodies)
    node = trace.builder.record(form, [*operands, *captured], numbers, NO_TENSOR)
    return trace.builder.picks(node, [x.spec for x in results])
