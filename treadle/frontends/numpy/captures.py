"""The values that a function captures besides its traced arguments, and guards on them.

Tracing compiles most captured values into the graph, and a guard checks them at each call. Arrays,
and numbers that have been seen to change, are instead read at each call and passed as inputs.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from treadle.dialects.types import Array
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.faults import TracingError, format_user_location
from treadle.frontends.numpy.search import (
    ALWAYS_FAILING_BINDING,
    INNER_STATE,
    Binding,
    CaptureSearch,
    Variable,
)
from treadle.frontends.numpy.snapshots import Snapshot
from treadle.frontends.numpy.tracer import Tracer

MAX_COMPARED_BYTES = 1 << 12
"""In bytes."""
Read = Callable[[], Any]


@dataclass
class History:
    """Observations from earlier traces of a function."""

    snapshots: WeakValueDictionary[int, Snapshot] = field(default_factory=WeakValueDictionary)
    """Keyed by the array's id."""
    changing: set[Variable] = field(default_factory=set)
    counted: set[Variable] = field(default_factory=set)
    arrays_change: bool = False


class Captures:
    """Construct it before tracing, and call `settle` afterwards."""

    def __init__(self, function: object, statics: Sequence[object], history: History) -> None:
        self.home, self._history = _get_package_name(function), history
        self._root_ids = set(map(id, [function, getattr(function, "__self__", None), *statics]))
        search = CaptureSearch(self.home, history.snapshots)
        search.run([function, *statics])
        self.bindings, self.snapshots = search.bindings, search.snapshots
        self.names, self.keys, self.assigned = search.names, search.keys, search.assigned
        self.sees_live_tracer, self.may_be_nondeterministic = (
            search.sees_live_tracer,
            search.may_be_nondeterministic,
        )
        self.compares_identity = search.compares_identity
        self._generators, self._read_names = search.generators, search.read_names
        self._held = search.indirectly_reached_ids
        self.variables = {x.variable: x for x in self.bindings if x.variable}
        self.exposed: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self.bindings or self.snapshots)

    @property
    def compared_bytes(self) -> int:
        return sum(len(snapshot.content) for snapshot, _ in self.snapshots)

    def hold(self) -> bool:
        for read, expected, _, _ in self.bindings:
            if read() is not expected:
                return False
        return not self.snapshots or all(snapshot.holds() for snapshot, _ in self.snapshots)

    def expire(self) -> None:
        self.bindings.append(ALWAYS_FAILING_BINDING)

    def record_capture_changes(self) -> None:
        """Record in the history which captured values have changed since this trace."""
        changed = [x for x in self.variables.values() if x.read() is not x.expected]
        self._history.changing.update(x.variable for x in changed if x.variable)
        self._history.arrays_change |= any(type(x.expected) is np.ndarray for x in changed) or any(
            not snapshot.holds() for snapshot, _ in self.snapshots
        )

    def is_changing(self, variable: Variable) -> bool:
        return variable in self._history.changing and variable in self.variables

    def is_self_modified(self, variable: Variable) -> bool:
        """Return whether the function itself has been seen to modify `variable`."""
        return variable in self._history.counted

    def reads(self, name: str) -> bool:
        return name in self._read_names

    def is_live(self, array: Array) -> bool:
        """Return whether `array` should be a program input rather than a compiled-in constant."""
        return self._history.arrays_change or array.nbytes > MAX_COMPARED_BYTES

    def reach(self, roots: Iterable[object]) -> CaptureSearch:
        """Find the objects that the function can reach from `roots` without a proxy."""
        search = CaptureSearch(self.home, self._history.snapshots)
        search.names |= self.names
        search.run(roots)
        return search

    @contextmanager
    def forbid_side_effects(self, *bodies: object) -> Iterator[None]:
        """Reject side effects of `bodies` other than counters and logs: each is traced once."""
        before = self.reach(bodies).bindings
        yield
        for read, expected, name, _ in before:
            if (current := read()) is not expected and (
                self.reads(name) or not isinstance(current, int)
            ):
                raise UnsupportedError(
                    f"the body of a loop or `cond` changes '{name}', which is outside it; pass it "
                    "in the state, and return it",
                    format_user_location(),
                )

    def release(
        self,
        arrays: Sequence[Array],
        frozen: set[int],
        numbers: set[Variable],
        reachable: CaptureSearch,
    ) -> dict[int, Read]:
        """Drop the value guards of the `arrays` and `numbers` that each call passes as inputs.

        Guards remain for `frozen` arrays, whose elements Python read, and for objects that are
        `reachable` without a proxy. Return a getter for each replaceable array, keyed by its id.
        """
        self.exposed = {id(snapshot.source) for snapshot, _ in reachable.snapshots}
        unexposed = set(map(id, arrays)) - self.exposed - frozen
        replaceable: dict[int, Read] = {}
        for snapshot, _ in self.snapshots:
            if (key := id(snapshot.source)) not in unexposed:
                continue
            references = {v: x for v, x in self.variables.items() if x.expected is snapshot.source}
            if key not in self._held and self._may_be_replaced(references):
                replaceable[key], *others = (x.read for x in references.values())
                self._replace_guards(
                    references,
                    partial(_reads_same_layout, replaceable[key], others, snapshot.layout),
                )
            else:
                self._replace_guards((), partial(_has_layout, snapshot.source, snapshot.layout))
        self.snapshots = [x for x in self.snapshots if id(x[0].source) not in unexposed]
        for variable in numbers - reachable.bound:
            read, value, _, _ = self.variables[variable]
            self._replace_guards([variable], partial(_reads_same_type, read, type(value)))
        return replaceable

    def _may_be_replaced(self, references: dict[Variable, Binding]) -> bool:
        return (
            not self.compares_identity
            and any(map(self.is_changing, references))
            and all(x.read() is x.expected for x in references.values())
        )

    def _replace_guards(self, replaced: Iterable[Variable], predicate: Callable[[], bool]) -> None:
        removed = set(replaced)
        self.bindings = [x for x in self.bindings if x.variable not in removed]
        self.bindings.append(Binding(predicate, True, "argument"))

    def settle(self) -> None:
        """Validate the side effects that the function had during tracing.

        A write-only counter or log is no longer guarded. If the function modifies any other state,
        it is retraced at the next call, which keeps it correct.
        """
        if any(pickle.dumps(generator) != state for generator, state in self._generators):
            raise make_nondeterminism_error()
        for snapshot, name in self.snapshots:
            if name != INNER_STATE and not snapshot.holds():
                raise UnsupportedError(
                    f"the function changes the outside array '{name}' in a way that is not "
                    "tracked; pass it as an argument",
                    format_user_location(),
                )
        self.bindings = [x for x in self.bindings if not self._is_write_only(x)]
        if not self.hold():  # If the old state recurs, the side effect must be repeated.
            self._history.counted.update(
                x.variable for x in self.bindings if x.variable and x.read() is not x.expected
            )
            self.record_capture_changes()
            self.bindings = [ALWAYS_FAILING_BINDING]

    def _is_write_only(self, binding: Binding) -> bool:
        if binding.name in self._read_names or (current := binding.read()) is binding.expected:
            return False
        if binding.variable is None or isinstance(current, Tracer):
            return True
        numeric = isinstance(current, float | complex | np.generic | np.ndarray)
        return not (numeric or binding.variable[0] in self._root_ids)


def make_nondeterminism_error() -> TracingError:
    return TracingError(
        "the function draws random numbers or reads the clock, which would give the same at every "
        "call; get them outside and pass them as an argument",
        format_user_location(),
    )


def _has_layout(array: Any, layout: object) -> bool:
    return (array.dtype, array.shape, array.strides) == layout


def _reads_same_layout(read: Read, others: Sequence[Read], layout: object) -> bool:
    array = read()
    matches = type(array) is np.ndarray and _has_layout(array, layout)
    return matches and (not others or all(other() is array for other in others))


def _reads_same_type(read: Read, expected_type: type) -> bool:
    return type(read()) is expected_type


def _get_package_name(function: object) -> str:
    while type(function) is partial:
        function = function.func
    return (getattr(function, "__module__", None) or "").partition(".")[0]
