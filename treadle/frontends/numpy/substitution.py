"""Copies of the user's functions that see tracked arrays, and a NumPy proxy that creates them.

`np.zeros(n)`, `np.asarray(x)` and `TABLE[x]` never dispatch to a tracer. So the function that runs
is a copy whose globals, closure and defaults are substitutes. No original is patched, so other
threads and libraries are unaffected.
"""

import builtins
import sys
from abc import ABC
from annotationlib import Format, get_annotations
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from operator import is_
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Generic

import numpy as np

from treadle.frontends.numpy.bytecode import (
    ANNOTATE_ATTRIBUTES,
    analyze_name_uses,
    is_library_module,
)
from treadle.frontends.numpy.captures import Captures
from treadle.frontends.numpy.effects import Effects
from treadle.frontends.numpy.known import is_supported
from treadle.frontends.numpy.scalar_math import call_math, trace_builtin_sum, trace_min_max
from treadle.frontends.numpy.search import ATOMIC_TYPES
from treadle.frontends.numpy.stand_ins import (
    ClassProxy,
    GlobalsProxy,
    GridProxy,
    ModuleProxy,
    TypeProxy,
    has_attribute,
    is_instance,
)
from treadle.frontends.numpy.trace import Trace
from treadle.frontends.numpy.tracer import Tracer, find_tracers
from treadle.frontends.numpy.trees import DICTS, Inlined, as_node

_ARRAY_LIBRARIES = ("numpy", "scipy", "math")
_FUNCTIONS = (FunctionType, BuiltinFunctionType, type(np.sum))
_GRIDS = tuple({type(x) for x in (np.mgrid, np.ogrid, np.r_, np.c_)})
_INSPECTION_FUNCTIONS = (np.isscalar, np.iterable)
_IN_PROGRESS = object()
_IMMUTABLE_TYPE_FLAG = 1 << 8
"""The flag of an immutable type (`Py_TPFLAGS_IMMUTABLETYPE`)."""


class Substitution:
    def __init__(self, trace: Trace, captures: Captures) -> None:
        self._trace, self._captures = trace, captures
        self.unsubstituted_objects: list[object] = []
        """Objects passed through unsubstituted, through which original arrays may be reached."""
        self.unreferenced_attributes: list[object] = []
        """Like `unsubstituted_objects`, for attributes that the user's code never names."""
        self._substitutes: dict[int, tuple[object, object]] = {}
        self._originals: dict[int, object] = {}
        self.effects = Effects(trace, captures, self._originals)
        self._builtins = vars(builtins) | {
            "__import__": self._import,
            "type": TypeProxy(self),
            "hasattr": has_attribute,
            "isinstance": is_instance,
            "max": partial(trace_min_max, max, np.greater),
            "min": partial(trace_min_max, min, np.less),
            "sum": trace_builtin_sum,
        }

    def __call__(self, value: object, name: str) -> Any:
        if issubclass(type(value), (*ATOMIC_TYPES, Tracer)) or not self._trace.active:
            return value
        if id(value) in self._originals:
            return value
        if id(value) not in self._substitutes and self._is_plain_class(type(value)):
            self(type(value), "")  # First, because its methods may lead back to this instance.
        if (found := self._substitutes.get(id(value))) is not None:
            if found[1] is _IN_PROGRESS:  # A container that contains itself.
                self.unsubstituted_objects.append(value)
                return value
            return found[1]
        self._substitutes[id(value)] = value, _IN_PROGRESS
        substitute = self._create_substitute(value, name)
        if substitute is value:
            self.unsubstituted_objects.append(value)
        return self._cache_substitute(value, substitute)

    def _cache_substitute(self, value: object, substitute: object) -> object:
        self._substitutes[id(value)] = value, substitute
        self._originals[id(substitute)] = value
        return substitute

    def _substitute_variable(self, owner: object, value: object, name: str) -> object:
        """Return the substitute for `value`, the contents of a global or a closure cell."""
        number = None if name in self._captures.assigned else self.effects.number(owner, name)
        return self(value, name) if number is None else number

    def _create_substitute(self, value: object, name: str) -> object:
        if type(value) is np.ndarray:
            is_trackable = is_supported(value.dtype) and value.dtype.isnative
            return (
                self._trace.track_captured_array(value, name, live=self._captures.is_live(value))
                if is_trackable
                else value
            )
        if isinstance(value, ModuleType):
            needs_substitute = _get_package(
                value.__name__
            ) in _ARRAY_LIBRARIES or not self._is_library(value)
            return ModuleProxy(value, self) if needs_substitute else value
        if isinstance(value, _FUNCTIONS) and _get_package(value.__module__) in _ARRAY_LIBRARIES:
            return value if value in _INSPECTION_FUNCTIONS else self._wrap_library_function(value)
        if isinstance(value, _GRIDS):
            return GridProxy(value, self._wrap_library_function(value.__getitem__))
        if isinstance(value, FunctionType):
            return self._substitute_function(value)
        if isinstance(value, type):
            return self._substitute_class(value)
        if type(value) is staticmethod or type(value) is classmethod:
            return type(value)(self(value.__func__, name))
        if type(value) is property:
            return property(*[self(x, name) for x in (value.fget, value.fset, value.fdel)])
        if isinstance(value, Inlined):
            inner = self(value.__wrapped__, name)
            return inner if inner is not value.__wrapped__ else value
        if type(value) is MethodType:
            return MethodType(self(value.__func__, name), self(value.__self__, name))
        if type(value) is partial:
            keywords = {key: self(x, key) for key, x in value.keywords.items()}
            return partial(self(value.func, name), *[self(x, name) for x in value.args], **keywords)
        return (
            self._substitute_container(value, name)
            if as_node(value)
            else self._substitute_instance(value)
        )

    def _is_library(self, module: ModuleType | str | None) -> bool:
        found = sys.modules.get(module) if isinstance(module, str) else module
        return is_library_module(found, self._captures.home)

    def _import(self, name: str, *args: Any, **kwargs: Any) -> object:
        return self(builtins.__import__(name, *args, **kwargs), name)

    def _wrap_library_function(self, function: Callable[..., object]) -> object:
        trace, name = self._trace, f"{function.__module__}.{function.__name__}"

        @wraps(function)
        def call_tracked(*args: object, **kwargs: object) -> object:
            tracers = find_tracers([*args, *kwargs.values()])
            if trace.active and _get_package(function.__module__) == "math":
                return call_math(function, args, kwargs)
            evaluable = all(x.known is not None or x.host_expression for x in tracers)
            if trace.active and (evaluable or function in trace.rules):
                return trace.apply(function, name, args, kwargs)
            return function(*args, **kwargs)

        return call_tracked

    def _substitute_function(self, function: FunctionType) -> object:
        original = function.__globals__
        if (
            self._is_library(original.get("__name__"))
            or analyze_name_uses(function.__code__).needs_real_globals
        ):
            return function
        if id(original) not in self._substitutes:
            scope = GlobalsProxy(
                original, partial(self._substitute_variable, original), self._builtins
            )
            self._substitutes[id(original)] = original, scope
            self.effects.watch_globals(scope)
        variables = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        unfilled: list[tuple[CellType, CellType, str]] = []
        cells = tuple(self._substitute_cell(cell, name, unfilled) for name, cell in variables)
        copy = FunctionType(function.__code__, self(original, ""), function.__name__, None, cells)
        self._cache_substitute(function, copy)
        copy.__defaults__ = self(function.__defaults__, "default")
        copy.__kwdefaults__ = self(function.__kwdefaults__, "default")
        copy.__qualname__, copy.__dict__ = function.__qualname__, function.__dict__
        copy.__annotate__, copy.__type_params__ = (
            _make_annotator(function),
            function.__type_params__,
        )
        self.unsubstituted_objects += [
            x for name, x in vars(function).items() if name != "__wrapped__"
        ]
        for cell, substitute, name in unfilled:
            substitute.cell_contents = self._substitute_variable(cell, cell.cell_contents, name)
            self.effects.watch_cell(cell, substitute, name)
        return copy

    def _substitute_cell(
        self, cell: CellType, name: str, unfilled: list[tuple[CellType, CellType, str]]
    ) -> CellType:
        if id(cell) in self._substitutes:
            found: CellType = self(cell, name)
            return found
        with suppress(ValueError):  # The cell is empty.
            # `super()` needs the original class, and finds the original methods of its bases.
            if name == "__class__":
                self.unsubstituted_objects += cell.cell_contents.__mro__[1:]
            elif self._cell_needs_substitute(cell, name):
                unfilled.append((cell, CellType(), name))
                self._cache_substitute(cell, unfilled[-1][1])
                return unfilled[-1][1]
            else:
                self.effects.watch_cell(cell, cell, name)
        return cell

    def _cell_needs_substitute(self, cell: CellType, name: str) -> bool:
        value = cell.cell_contents
        return (
            not issubclass(type(value), ATOMIC_TYPES)
            or self._substitute_variable(cell, value, name) is not value
        )

    def _substitute_container(self, value: Any, name: str) -> object:
        node = as_node(value)
        assert node is not None
        self.unsubstituted_objects += value if type(value) in DICTS else ()
        children = [self(child, name) for child in node.children]
        copy = (
            value if all(map(is_, children, node.children, strict=True)) else node.rebuild(children)
        )
        self.effects.watch_container(value, copy, name)
        return copy

    def _is_plain_class(self, kind: type) -> bool:
        """Return whether `kind` is a user class whose instances keep all state in `__dict__`."""
        bases = [base for base in kind.__mro__ if base not in (object, ABC, Generic)]
        return bool(bases) and not any(
            base.__flags__ & _IMMUTABLE_TYPE_FLAG
            or self._is_library(base.__module__)
            or vars(base).keys() & {"__slots__", "__del__"}
            for base in bases
        )

    def _substitute_class(self, original: type) -> type:
        """Return a subclass of `original` that overrides each member that has a substitute."""
        bases, names = original.__mro__[:-1], self._captures.names
        members = {name: x for base in reversed(bases) for name, x in vars(base).items()}
        if (
            type(original) is not type
            or not self._is_plain_class(original)
            or members.keys() & {"__init_subclass__", "__new__"}
            or names & {"__subclasses__", "__mro__", "__bases__"}
            or id(original) in self._captures.keys
        ):
            return original
        body = {"__module__": original.__module__, "__qualname__": original.__qualname__}
        subclass = ClassProxy(
            original.__name__, (original,), body | {"__annotate__": _make_annotator(original)}
        )
        self._cache_substitute(original, subclass)
        for name, member in members.items():
            is_special = name.startswith("__") and name.endswith("__")
            needs_substitute = isinstance(member, FunctionType) if is_special else name in names
            if name in ANNOTATE_ATTRIBUTES:
                continue
            if needs_substitute and (substitute := self(member, name)) is not member:
                # A builtin function does not bind to the instance, so its substitute must not.
                unbound = type(member) is BuiltinFunctionType
                type.__setattr__(
                    subclass, name, staticmethod(substitute) if unbound else substitute
                )
            elif not is_special:
                self.unreferenced_attributes.append(member)
        return subclass

    def _substitute_instance(self, value: object) -> object:
        """Return a proxy of `value`: an instance of the substitute class, with substitutes."""
        kind, names = self(type(value), ""), self._captures.names
        if id(value) in self._captures.keys or not (
            kind is SimpleNamespace or self._is_plain_class(type(value))
        ):
            return value
        proxy = kind() if kind is SimpleNamespace else object.__new__(kind)
        self._cache_substitute(value, proxy)
        attributes = vars(proxy)
        for name, attribute in vars(value).items():
            if name in names:
                number = self.effects.number(value, name)
                attributes[name] = self(attribute, name) if number is None else number
            else:
                attributes[name] = attribute
                self.unreferenced_attributes.append(attribute)
        self.effects.watch_instance(value, proxy)
        return proxy


def _make_annotator(original: object) -> Callable[[int], dict[str, Any]]:
    """Return an `__annotate__` function that lazily evaluates the annotations of `original`."""
    return lambda format: get_annotations(original, format=Format(format))


def _get_package(module: str | None) -> str:
    return (module or "").partition(".")[0]
