"""Writes a function's side effects on proxies back to the original variables and objects."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import is_
from types import CellType
from typing import Any

import numpy as np

from treadle.errors import UnsupportedError
from treadle.frontends.numpy.captures import Captures
from treadle.frontends.numpy.faults import format_user_location
from treadle.frontends.numpy.search import CaptureSearch, Variable
from treadle.frontends.numpy.stand_ins import GlobalsProxy
from treadle.frontends.numpy.trace import Trace
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer
from treadle.frontends.numpy.trees import DICTS, as_node, is_traced

_ABSENT = object()


class Effects:
    def __init__(self, trace: Trace, captures: Captures, originals: Mapping[int, object]) -> None:
        """`originals` maps the id of each proxy to the original value."""
        self._trace, self._captures, self._originals = trace, captures, originals
        self.numbers: dict[Variable, Tracer] = {}
        """The variables that are read again at each call."""
        self.stores: list[tuple[Callable[[object], None], int]] = []
        """The setters that each call runs, each with the slot of its value."""
        self._write_backs: list[Callable[[], None]] = []
        self._diverged: dict[int, str] = {}
        """The names of the original objects that diverged from their copies, keyed by id."""
        self._slots: dict[Variable, int] = {}
        self._replaced: list[str] = []
        self._restored: set[int] = set()

    def number(self, holder: object, name: str) -> Tracer | None:
        """Return a tracer for variable `name` of `holder` if it is a number that varies by call."""
        variable, captures = (id(holder), name), self._captures
        if variable not in self.numbers and captures.is_changing(variable):
            read, value, _, _ = captures.variables[variable]
            is_counter = type(value) is int and captures.is_self_modified(variable)
            if (
                is_counter or (isinstance(value, float | np.floating) and is_traced(value))
            ) and read() is value:
                slot = self._slots[variable] = self._trace.steps.add(read)
                self.numbers[variable] = self._trace.variable(slot, name, value)
        return self.numbers.get(variable)

    def watch_globals(self, scope: GlobalsProxy) -> None:
        self._write_backs.append(partial(scope.write_back, self._resolve_new_value))

    def watch_cell(self, real: CellType, substitute: CellType, name: str) -> None:
        old, initial = real.cell_contents, substitute.cell_contents

        def write_back() -> None:
            if substitute is not real and (
                real.cell_contents is not old or substitute.cell_contents is not initial
            ):
                self._diverged[id(real)] = name
            if substitute.cell_contents is not initial:
                real.cell_contents = self._resolve_new_value(name, old, substitute.cell_contents)

        self._write_backs.append(write_back)

    def watch_container(self, real: object, copy: object, name: str) -> None:
        if isinstance(real, dict) and isinstance(copy, dict):
            self._watch_items(real, real, copy, name)
        elif isinstance(real, list) and isinstance(copy, list):
            self._write_backs.append(
                partial(self._write_back_list, real, copy, real[:], copy[:], name)
            )

    def watch_instance(self, real: object, proxy: object) -> None:
        self._watch_items(real, vars(real), vars(proxy), type(real).__name__)

    def _write_back_list(
        self,
        real: list[object],
        copy: list[object],
        old: list[object],
        initial: list[object],
        name: str,
    ) -> None:
        changed = not _has_same_items(copy, initial)
        if copy is not real and (changed or not _has_same_items(real, old)):
            self._diverged[id(real)] = name
        if changed:
            real[:] = map(self._restore, copy)

    def _watch_items(
        self, holder: object, real: dict[Any, object], copy: dict[Any, object], name: str
    ) -> None:
        old, initial = dict(real), dict(copy)

        def write_back() -> None:
            changed = {key: x for key, x in copy.items() if initial.get(key, _ABSENT) is not x}
            deleted = initial.keys() - copy.keys()
            real_changed = not _has_same_items([*real.values()], [*old.values()])
            if copy is not real and (changed or deleted or real_changed):
                self._diverged[id(holder)] = name
            for key in deleted:
                self.numbers.pop((id(holder), key), None)
                real.pop(key, None)
            for key, value in changed.items():
                if type(value) in (int, float) and (id(holder), key) in self.numbers:
                    self.stores.append(
                        (partial(real.__setitem__, key), self._trace.steps.known(value))
                    )
                    continue
                if self._try_add_store(partial(real.__setitem__, key), value) and copy is not real:
                    continue
                self.numbers.pop((id(holder), key), None)
                real[key] = self._resolve_new_value(str(key), old.get(key), value)
                if holder is not real and key not in old and not isinstance(real[key], Tracer):
                    self._captures.expire()  # So that the next trace guards the new attribute.

        self._write_backs.append(write_back)

    def _try_add_store(self, assign: Callable[[object], None], value: object) -> bool:
        """If `value` is a host expression, make each call `assign` it, and return True."""
        if not isinstance(value, Tracer) or value.host_expression is None:
            return False
        self.stores.append((assign, self._trace.steps.get_expression_slot(value.host_expression)))
        return True

    def finish(self) -> None:
        for write_back in self._write_backs:
            write_back()
        for variable, slot in self._slots.items():
            read, value, _, _ = self._captures.variables[variable]
            if variable not in self.numbers or read() is not value:
                self.numbers.pop(variable, None)  # It has changed already, so it stays guarded.
                self._trace.steps.replace(slot, partial(_identity, value))

    def check(self, find_reachable: Callable[[], CaptureSearch]) -> None:
        """Reject unsupported effects. `find_reachable` finds objects reachable without a proxy."""
        for name in self._replaced:
            raise UnsupportedError(
                f"the function replaces the outside array '{name}' by a traced value; write "
                f"{name}[...] = value, or return it",
                format_user_location(),
            )
        if not self._diverged:
            return
        search = find_reachable()
        for key in {key for key, _ in [*search.visited, *search.bound]} & self._diverged.keys():
            raise UnsupportedError(
                f"the function changes '{self._diverged[key]}', and also reaches it through a "
                "library's object, a cache or super(), which tracing cannot keep in step; pass the "
                "new value as an argument",
                format_user_location(),
            )

    def _resolve_new_value(self, name: str, old: object, value: object) -> object:
        """Return the value to write back. A tracer never replaces an array that is read."""
        new = self._restore(value)
        if isinstance(new, Tracer) and new.host_expression:
            new = self._trace.steps.assign_slot(new.host_expression).example
            if new is old:
                self._captures.expire()  # Another call's number will differ.
        if type(old) is np.ndarray and isinstance(new, Tracer) and self._captures.reads(name):
            self._replaced.append(name)
            return old
        return new

    def _restore(self, value: object) -> object:
        if id(value) in self._originals:
            return self._originals[id(value)]
        if isinstance(value, Tracer):
            if value.known is not None:
                return value.known[()] if isinstance(value, ScalarTracer) else value.known
            return value
        if type(value) is tuple:
            return tuple(map(self._restore, value))
        if type(value) in DICTS and not isinstance(value, dict) and (frozen := as_node(value)):
            return frozen.rebuild(map(self._restore, frozen.children))
        if id(value) not in self._restored:
            self._restored.add(id(value))
            if type(value) is list:
                value[:] = map(self._restore, value)
            elif type(value) is dict:
                value |= {key: self._restore(x) for key, x in value.items()}
        return value


def _identity(value: object) -> object:
    return value


def _has_same_items(a: list[object], b: list[object]) -> bool:
    return len(a) == len(b) and all(map(is_, a, b, strict=True))
