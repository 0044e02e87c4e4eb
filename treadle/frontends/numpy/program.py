"""Runs a function on tracers, and builds the calling convention of the resulting program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from operator import is_

import numpy as np

from treadle.dialects.types import Array
from treadle.errors import ArgumentError, TreadleError, UnsupportedError
from treadle.frontends.numpy import (
    contractions,
    creation,
    indexing,
    masks,
    numerics,
    positions,
    reductions,
    sampling,
    shapes,
    statistics,
    ufuncs,
    views,
)
from treadle.frontends.numpy.captures import Captures, History
from treadle.frontends.numpy.faults import (
    format_user_location,
    get_user_location,
    reraise_caught_rejections,
)
from treadle.frontends.numpy.known import get_memory_order
from treadle.frontends.numpy.results import Argument, TracedFunction, finish_trace
from treadle.frontends.numpy.spans import Spans
from treadle.frontends.numpy.special import get_scipy_rules
from treadle.frontends.numpy.steps import PathGuardError
from treadle.frontends.numpy.substitution import Substitution
from treadle.frontends.numpy.trace import CURRENT_TRACE, Trace
from treadle.frontends.numpy.tracer import Tracer
from treadle.frontends.numpy.trees import (
    Static,
    get_tree_leaves,
    is_traced,
    map_leaves,
)
from treadle.passes.collector import pause_garbage_collector

_RULE_MODULES = (
    ufuncs, reductions, statistics, indexing, shapes, contractions, numerics, creation, masks,
    positions, sampling, views,
)  # fmt: skip
RULES = {key: rule for module in _RULE_MODULES for key, rule in module.RULES.items()}


def trace_function(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    names: Sequence[str] = (),
    captures: Captures | None = None,
    spans: Spans | None = None,
) -> TracedFunction:
    """Trace `function`, and drop unneeded guards from `captures`. `names` label the `args`."""
    all_arguments = [*args, *kwargs.values()]
    labels = [*(names[n] if n < len(names) else f"#{n + 1}" for n in range(len(args))), *kwargs]
    trace, slots = (
        Trace({**RULES, **get_scipy_rules()}, sum(map(is_traced, get_tree_leaves(all_arguments)))),
        count(),
    )
    trace.builder.place = get_user_location()
    if captures is None:
        captures = Captures(function, get_static_leaves(all_arguments), History())
    trace.forbid_side_effects = captures.forbid_side_effects
    substitute, arguments = Substitution(trace, captures), list[Argument]()
    identity_map = _IdentityMap(trace, captures, substitute, all_arguments)

    def substitute_argument(label: str, tree: object) -> object:
        def convert_leaf(leaf: object) -> object:
            if is_traced(leaf):
                slot = next(slots)
                arguments.append(Argument(slot, trace.argument(slot, label, leaf, spans)))
                return identity_map.resolve_tracer(leaf, arguments[-1].tracer, label)
            if hasattr(type(leaf), "__array__") and not isinstance(leaf, np.generic):
                raise ArgumentError(
                    f"expected a plain ndarray, not a {type(leaf).__name__}", f"argument '{label}'"
                )
            return substitute(leaf, label)

        if isinstance(tree, Static):
            return map_leaves(lambda leaf: substitute(leaf, label), tree.value)
        return map_leaves(convert_leaf, tree)

    token = CURRENT_TRACE.set(trace)
    try:
        trees = list(map(substitute_argument, labels, all_arguments, strict=True))
        original_leaves, required_inputs = (
            list(map(get_tree_leaves, trees)),
            list(trace.inputs.values()),
        )
        keyword_arguments = dict(zip(kwargs, trees[len(args) :], strict=True))
        with pause_garbage_collector():
            result = _call_user_function(
                substitute(function, "function"), trees[: len(args)], keyword_arguments
            )
            for label, old, new in zip(
                labels, original_leaves, map(get_tree_leaves, trees), strict=True
            ):
                if len(old) != len(new) or not all(map(is_, old, new, strict=True)):
                    raise UnsupportedError(
                        f"the function changes the list or dict '{label}'; return a new one",
                        format_user_location(),
                    )
            traced = finish_trace(trace, result, arguments, required_inputs)
    finally:
        CURRENT_TRACE.reset(token)
        trace.scope.open = False
        substitute.effects.finish()
    return _add_overlap_checks(_bind_captures(traced, trace, captures, substitute), trace, captures)


class _IdentityMap:
    """Maps each array to one tracer, by whatever path it is reached, if the code tests `a is b`."""

    def __init__(
        self,
        trace: Trace,
        captures: Captures,
        substitute: Substitution,
        all_arguments: Sequence[object],
    ) -> None:
        self._substitute, self._tracers = substitute, dict[int, Tracer]()
        self._compares_identity = captures.compares_identity
        self._captured = [x.source for x, _ in captures.snapshots if type(x.source) is np.ndarray]
        traced = enumerate(filter(is_traced, get_tree_leaves(all_arguments)))
        arrays = {n: x for n, x in traced if getattr(x, "ndim", 0)}
        if self._compares_identity and arrays and len(arrays) + len(self._captured) > 1:
            pattern = _compute_identity_pattern(*self._captured, *arrays.values())
            trace.steps.add(partial(_check_identity_pattern, pattern, *self._captured), *arrays)

    def resolve_tracer(self, argument: object, tracer: Tracer, name: str) -> object:
        if not (self._compares_identity and tracer.ndim):
            return tracer
        if any(argument is x for x in self._captured):
            return self._substitute(argument, name)
        return self._tracers.setdefault(id(argument), tracer)


def _compute_identity_pattern(*arrays: object) -> list[int]:
    ids = [*map(id, arrays)]
    return [*map(ids.index, ids)]


def _check_identity_pattern(pattern: list[int], *arrays: object) -> None:
    if _compute_identity_pattern(*arrays) != pattern:
        raise PathGuardError


def _bind_captures(
    traced: TracedFunction, trace: Trace, captures: Captures, substitute: Substitution
) -> TracedFunction:
    """Make each call re-read the captured arrays that need not be compiled in as constants."""
    effects, captured = substitute.effects, [m for m in trace.outside if m.origin is not None]
    effects.check(partial(captures.reach, substitute.unsubstituted_objects))
    if captured or effects.numbers:
        reachable = captures.reach(
            [*substitute.unsubstituted_objects, *substitute.unreferenced_attributes]
        )
        arrays = [m.origin for m in captured if m.origin is not None]
        replaceable = captures.release(arrays, trace.frozen, set(effects.numbers), reachable)
        for memory in captured:
            read = replaceable.get(id(memory.origin))
            if read and memory.slot is not None:
                trace.steps.replace(
                    memory.slot, _make_memory_order_reader(read, get_memory_order(read()))
                )
    return replace(traced, convention=replace(traced.convention, stores=effects.stores))


def _make_memory_order_reader(read: Callable[[], Array], order: list[int]) -> Callable[[], Array]:
    return read if order == sorted(order) else lambda: read().transpose(order)


def get_static_leaves(values: Sequence[object]) -> list[object]:
    statics = [leaf for leaf in get_tree_leaves(values) if not is_traced(leaf)]
    return get_tree_leaves([x.value if isinstance(x, Static) else x for x in statics])


def _call_user_function(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    try:
        with reraise_caught_rejections():
            return function(*args, **kwargs)
    except ValueError as error:
        # NumPy wraps the error for `array[i] = tracer` in a ValueError about sequences.
        if isinstance(error.__cause__, TreadleError):
            raise error.__cause__ from None
        raise


def _add_overlap_checks(traced: TracedFunction, trace: Trace, captures: Captures) -> TracedFunction:
    """Add to the convention all other arrays that are read, which writes must not overlap."""
    if not traced.convention.writes:
        return traced
    neighbours = {m.slot: m.name for m in trace.outside if m.slot is not None}
    tracked = {id(m.origin) for m in trace.outside if m.slot is not None}
    for snapshot, name in captures.snapshots:
        array: Array = np.asarray(snapshot.source)
        if id(snapshot.source) not in tracked or id(snapshot.source) in captures.exposed:
            neighbours[trace.steps.known(array)] = name
    return replace(traced, convention=replace(traced.convention, neighbours=neighbours))
