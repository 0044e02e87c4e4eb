"""Finds what a function may read besides its traced arguments, without running anything.

From the function, follow each global, closure cell and attribute whose name occurs in the code
reached.
"""

import pickle
import random
import sys
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    MutableMapping,
    ValuesView,
)
from contextvars import ContextVar
from datetime import datetime
from functools import partial, partialmethod
from io import IOBase
from itertools import chain
from operator import is_
from queue import Queue, SimpleQueue
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, NamedTuple
from weakref import ReferenceType

import numpy as np

from treadle.frontends.numpy.bytecode import (
    ANNOTATE_ATTRIBUTES,
    analyze_name_uses,
    is_library_module,
)
from treadle.frontends.numpy.lazy import resolve_import, resolve_submodules
from treadle.frontends.numpy.snapshots import Snapshot, has_elements
from treadle.frontends.numpy.tracer import Tracer
from treadle.frontends.numpy.trees import DICTS, Inlined, get_tree_leaves

type Variable = tuple[int, str]
"""The id of an object, a cell or a dictionary of globals, and a name in it."""

_MISSING = object()
ATOMIC_TYPES = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    np.number,
    np.bool_,
    np.dtype,
    np.ufunc,
)
_MAPPINGS: tuple[type[Mapping[object, object]], ...] = (
    *DICTS,
    MappingProxyType,
    UserDict,
    ChainMap,
)
_VIEWS = (KeysView, ValuesView, ItemsView)
_HASHED_CONTAINERS: tuple[type[Any], ...] = (set, frozenset, *_MAPPINGS)
_MUTABLE_CONTAINERS: tuple[type[Any], ...] = (list, set, deque, UserList, *_VIEWS, *_MAPPINGS)
_WRAPPED = ("__wrapped__", "__func__", "__self__", "fget", "func")
_REFLECTION = {"getattr", "hasattr", "vars", "globals", "eval", "__dict__", "attrgetter"}
_REFLECTION |= {"asdict", "astuple"}
_UNSEEDED = {"default_rng", "RandomState", "Generator", "Random", "SystemRandom", "urandom"}
_NONDETERMINISTIC_MODULES = ("time", "datetime", "secrets", "uuid")
_IGNORED_SPECIAL_METHODS = {
    "__repr__",
    "__str__",
    "__hash__",
    "__getstate__",
    "__setstate__",
    "__del__",
}
"""Special methods that cannot affect a result. Python may call any other one implicitly."""
_OPERATORS = ("__call__", "__getitem__", "__matmul__", "__mul__")
INNER_STATE = "."
"""The name given to attributes that only a library's methods read."""


class Binding(NamedTuple):
    read: Callable[[], object]
    expected: object
    name: str
    variable: Variable | None = None


ALWAYS_FAILING_BINDING = Binding(lambda: False, True, "argument")


class CaptureSearch:
    def __init__(self, home: str, shared: MutableMapping[int, Snapshot]) -> None:
        self.bindings: list[Binding] = []
        self.snapshots: list[tuple[Snapshot, str]] = []
        self.generators: list[tuple[object, bytes]] = []
        self.sees_live_tracer = self.compares_identity = self.may_be_nondeterministic = False
        self.assigned: set[str] = set()
        self.indirectly_reached_ids: set[int] = set()
        """The ids of the objects that are reachable other than through a variable."""
        self.names: set[str] = set()
        self.read_names = {"argument"}
        self.keys: set[int] = set()
        """The ids of the objects used as keys of sets and mappings."""
        self._snapshot_cache = shared
        self._pending: list[tuple[object, str]] = []
        self.visited: dict[tuple[int, str], object] = {}
        self._owners: dict[int, tuple[object, set[str]]] = {}
        """Modules, classes and instances, each with the names already looked up on it."""
        self.bound: set[Variable] = set()
        self._user_package = home

    def run(self, roots: Iterable[object]) -> None:
        self._enqueue(roots, "argument")
        while self._pending:
            while self._pending:
                value, name = self._pending.pop()
                if (
                    not issubclass(type(value), ATOMIC_TYPES)
                    and (id(value), name) not in self.visited
                ):
                    self.visited[id(value), name] = value
                    self._visit(value, name)
            # Newly visited code adds names, which may be attributes of objects visited earlier.
            for owner, resolved_names in list(self._owners.values()):
                self._look_up_attributes(owner, resolved_names)
        self.may_be_nondeterministic |= bool(self.names & _UNSEEDED)

    def _enqueue(self, values: Iterable[object], name: str) -> None:
        for value in values:
            self.indirectly_reached_ids.add(id(value))
            self._pending.append((value, name))

    def _bind(self, owner: object, name: str, read: Callable[[], object]) -> None:
        if (variable := (id(owner), name)) not in self.bound:
            self.bound.add(variable)
            value = read()
            if not (isinstance(value, ModuleType) and self._is_library(value)):
                self.bindings.append(Binding(read, value, name, variable))
            self._pending.append((value, name))

    def _guard_value(self, read: Callable[[], object], name: str) -> None:
        """Like `_bind`, for a value that only library code reads and that has no substitute."""
        self.bindings.append(Binding(read, value := read(), name))
        self._enqueue([value], name)

    def _is_library(self, module: ModuleType | None) -> bool:
        return is_library_module(module, self._user_package)

    def _visit(self, value: object, name: str) -> None:
        self.may_be_nondeterministic |= _reads_clock_or_entropy(value)
        if isinstance(value, Tracer):
            self.sees_live_tracer |= value.owner.active
            if value.known is not None and not value.owner.active:
                self._visit_array(value, name)
        elif isinstance(value, Inlined):
            self._enqueue([value.__wrapped__], name)
        elif isinstance(value, FunctionType):
            self._visit_function(value, name)
        elif isinstance(value, ModuleType):
            self._visit_module(value)
        elif isinstance(value, type):
            for base in value.__mro__:
                if not self._is_library(sys.modules.get(base.__module__)):
                    self._owners.setdefault(id(base), (base, set()))
        elif isinstance(value, partial | partialmethod):
            self._enqueue([*value.args, value.keywords or None, value.func], name)
        elif isinstance(value, random.SystemRandom) or value is np.random.default_rng:
            self.may_be_nondeterministic = True
        elif isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            self.generators.append((value, pickle.dumps(value)))
        elif has_elements(value):
            self._visit_array(value, name)
        else:
            self._visit_container(value, name)
            self._owners.setdefault(id(value), (value, set()))
            self._enqueue([type(value)], "")
            if callable(value) or hasattr(type(value), "__get__"):
                wrappers = [n for n in _WRAPPED if hasattr(type(value), n) or n in _get_vars(value)]
                self._enqueue([getattr(value, n, None) for n in wrappers], name)

    def _visit_array(self, value: object, name: str) -> None:
        try:
            snapshot = self._snapshot_cache.get(id(value))
            if snapshot is None or not snapshot.holds():
                snapshot = self._snapshot_cache[id(value)] = Snapshot(value)
        except TypeError, ValueError, RuntimeError:  # Its methods may still expose its elements.
            self.bindings.append(ALWAYS_FAILING_BINDING)
            return
        if all(snapshot is not existing for existing, _ in self.snapshots):
            self.snapshots.append((snapshot, name))
        if isinstance(value, np.ma.MaskedArray):
            self._enqueue([value.mask], name)
        if snapshot.layout[0].kind == "O":
            self._enqueue(np.asarray(value).flat, name)

    def _visit_container(self, value: Any, name: str) -> None:
        if isinstance(value, _HASHED_CONTAINERS):
            self.keys.update(id(leaf) for key in value for leaf in get_tree_leaves(key))
        if isinstance(value, tuple | frozenset):
            self._enqueue(value, name)
        elif isinstance(value, _MUTABLE_CONTAINERS):
            items = list(_get_contents(value))
            self.bindings.append(Binding(partial(_has_same_contents, value, items), True, name))
            self._enqueue(items, name)
        elif isinstance(value, ReferenceType):
            self._guard_value(value, name)
        elif isinstance(value, ContextVar):
            self._guard_value(partial(value.get, _MISSING), name)
        elif isinstance(value, Iterator | Queue | SimpleQueue) and not isinstance(value, IOBase):
            # There is no way to detect whether items were consumed.
            self.bindings.append(ALWAYS_FAILING_BINDING._replace(name=name))
            self.read_names.add(name)

    def _visit_module(self, module: ModuleType) -> None:
        self._owners.setdefault(id(module), (module, set()))
        if module in (random, np.random):  # Their functions are methods of one global generator.
            self._enqueue([module.shuffle], "")

    def _visit_function(self, function: FunctionType, name: str) -> None:
        module, code = function.__globals__.get("__name__", ""), function.__code__
        package = module.partition(".")[0]
        self._enqueue([vars(function).get("__wrapped__")], name)
        if package in ("numpy", "treadle"):
            return
        cells = list(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if self._is_library(sys.modules.get(module)):  # A decorator may wrap user code.
            self._enqueue(filter(callable, (_get_cell_contents(cell) for _, cell in cells)), name)
            return
        for variable, cell in cells:
            self._bind(cell, variable, partial(_get_cell_contents, cell))
        self._enqueue(
            [function.__defaults__, *(function.__kwdefaults__ or {}).values()], "argument"
        )
        self._owners.setdefault(id(function), (function, set()))
        scope, uses = function.__globals__, analyze_name_uses(code)
        self.names |= uses.names
        self.read_names |= uses.read
        self.assigned |= uses.assigned
        self.compares_identity |= uses.compares_identity
        if name != "argument":  # A notebook reloads a module by replacing its functions' code.
            self.bindings.append(Binding(partial(getattr, function, "__code__"), code, "argument"))
        for variable in uses.globals:
            if variable in scope:
                resolve_import(scope, variable)
                self._bind(scope, variable, partial(scope.get, variable, _MISSING))
        for imported in uses.imports:
            self._enqueue(map(sys.modules.get, (imported, imported.partition(".")[0])), imported)
        if uses.names & {"globals", "eval"}:
            self._enqueue([sys.modules.get(module)], name)
        if "rvs" in uses.names:  # SciPy's distributions use NumPy's global generator.
            self._enqueue([np.random], "")

    def _look_up_attributes(self, owner: object, resolved_names: set[str]) -> None:
        attributes = _get_vars(owner)
        if isinstance(owner, ModuleType) and self._is_library(owner):
            if owner is np and "random" in self.names - resolved_names:
                resolved_names.add("random")
                self._enqueue([np.random], "")
            return
        if isinstance(owner, ModuleType):
            resolve_submodules(owner, self.names)
        is_instance = not isinstance(owner, type | ModuleType)
        bases = type(owner).__mro__[:-1] if is_instance else ()
        inherited = {name: x for base in reversed(bases) for name, x in vars(base).items()}
        if library_bases := [x for x in bases if self._is_library(sys.modules.get(x.__module__))]:
            self._guard_library_state(owner, library_bases, resolved_names)
        uses_reflection = bool(self.names & _REFLECTION)
        needs_count_guard = (
            uses_reflection and not isinstance(owner, type) and hasattr(owner, "__dict__")
        )
        if needs_count_guard and "" not in resolved_names:
            resolved_names.add("")
            count = len(attributes)
            self.bindings.append(Binding(lambda: len(vars(owner)) == count, True, "argument"))
        for name in {*attributes, *inherited} - resolved_names:
            is_special = name.startswith("__") and name.endswith("__")
            if is_special and isinstance(attributes.get(name), FunctionType):
                if name not in _IGNORED_SPECIAL_METHODS and name not in ANNOTATE_ATTRIBUTES:
                    resolved_names.add(name)
                    self._enqueue([attributes[name]], name)
            elif not is_special and (uses_reflection or name in self.names):
                resolved_names.add(name)
                if isinstance(owner, ModuleType):
                    resolve_import(vars(owner), name)
                if isinstance(inherited.get(name), MemberDescriptorType):
                    self._bind(owner, name, partial(getattr, owner, name, _MISSING))
                elif hasattr(owner, "__dict__"):
                    self._bind(owner, name, partial(_get_own_attribute, owner, name))

    def _guard_library_state(
        self, owner: object, library_bases: list[type], resolved_names: set[str]
    ) -> None:
        """Guard the state of `owner` that `library_bases`, which are not searched, may read.

        A method may read any attribute of its object, and `__getattr__` its dictionaries.
        """
        attributes, methods = (
            _get_vars(owner),
            ChainMap(*(dict(vars(base)) for base in library_bases)),
        )
        used = (methods.get(name) for name in (*self.names, *_OPERATORS))
        if INNER_STATE not in resolved_names and any(
            isinstance(x, FunctionType | property) for x in used
        ):
            resolved_names.add(INNER_STATE)
            for name in attributes:
                self._guard_value(partial(_get_own_attribute, owner, name), INNER_STATE)
        if "__getattr__" in methods:
            for table in [x for x in attributes.values() if isinstance(x, dict)]:
                for name in self.names.intersection(table) - resolved_names:
                    resolved_names.add(name)
                    self._guard_value(partial(table.get, name, _MISSING), name)


def _reads_clock_or_entropy(value: object) -> bool:
    if issubclass(type(value), ModuleType):
        return vars(value).get("__name__") in _NONDETERMINISTIC_MODULES
    if type(value) in (FunctionType, BuiltinFunctionType):
        return value.__module__ in _NONDETERMINISTIC_MODULES
    return value is datetime


def _get_vars(owner: object) -> Mapping[str, object]:
    return getattr(owner, "__dict__", {})


def _get_own_attribute(owner: object, name: str) -> object:
    return owner.__dict__.get(name, _MISSING)


def _get_cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _get_contents(container: Iterable[object]) -> Iterable[object]:
    return chain(container, container.values()) if isinstance(container, _MAPPINGS) else container


def _has_same_contents(container: Iterable[object], items: list[object]) -> bool:
    current = list(_get_contents(container))
    return len(current) == len(items) and all(map(is_, current, items, strict=True))
