"""Proxies through which a copy of the user's function accesses substitutes."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from treadle.frontends.numpy.trace import get_operand_trace, result_type
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer, find_tracers
from treadle.frontends.numpy.trees import map_leaves

type Substitute = Callable[[object, str], object]
"""Takes an original value and the name by which it was reached."""


class ClassProxy(type):
    """The metaclass of a substitute class, which delegates to that class's only base."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__mro__[1])

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, cls.__mro__[1])

    def __setattr__(cls, name: str, value: object) -> None:
        if vars(cls).get(name, cls) is not value:
            setattr(cls.__mro__[1], name, value)
            if name in vars(cls):
                super().__delattr__(name)


class TypeProxy:
    """A proxy for the builtin `type` that returns the substitute of the original type."""

    def __init__(self, substitute: Substitute) -> None:
        self._substitute = substitute

    def __call__(self, value: Any, *others: Any) -> object:
        if others:
            return type(value, *others)
        return self._substitute(
            value.get_imitated_type() if isinstance(value, Tracer) else type(value), ""
        )

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, type)

    def __getattr__(self, name: str) -> object:
        return getattr(type, name)


def has_attribute(value: object, name: str) -> bool:
    """Like `hasattr`, but for a tracer query the type that it imitates."""
    return hasattr(value.get_imitated_type() if isinstance(value, Tracer) else value, name)


def is_instance(value: object, classes: Any) -> bool:
    """Like `isinstance`, but a traced scalar is tested as a number, so it is not iterable."""
    if isinstance(value, ScalarTracer):
        return isinstance(value.get_imitated_type()(), classes)
    return isinstance(value, classes)


class GlobalsProxy(dict[str, object]):
    def __init__(
        self, original: dict[str, object], substitute: Substitute, builtins: object
    ) -> None:
        special = ("__name__", "__package__", "__spec__", "__file__")
        super().__init__({name: original[name] for name in special if name in original})
        self["__builtins__"] = builtins
        self._real, self._substitute, self._initial_names = original, substitute, frozenset(self)
        self._assigned: dict[str, object] = {}
        """The assigned globals, with their previous values."""

    def __getitem__(self, name: str) -> object:
        if len(self) > len(self._initial_names):
            self._flush_assignments()
        return self._substitute(self._real[name], name)

    def __contains__(self, name: object) -> bool:
        return name in self._real

    def get(self, name: str, default: object = None) -> Any:
        return self[name] if name in self._real else super().get(name, default)

    def _flush_assignments(self) -> None:
        for name in self.keys() - self._initial_names:
            self._assigned.setdefault(name, self._real.get(name))
            self._real[name] = self.pop(name)

    def write_back(self, restore: Callable[[str, object, object], object]) -> None:
        self._flush_assignments()
        for name, old in self._assigned.items():
            self._real[name] = restore(name, old, self._real[name])


class ModuleProxy(ModuleType):
    def __init__(self, original: ModuleType, substitute: Substitute) -> None:
        super().__init__(original.__name__)
        vars(self).update(_real=original, _substitute=substitute)

    def __getattr__(self, name: str) -> Any:
        return self._substitute(getattr(self._real, name), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)


class GridProxy:
    """A proxy for `np.mgrid`, `np.ogrid`, `np.r_` or `np.c_`."""

    def __init__(self, original: object, get_item: Any) -> None:
        self._real, self._get_item = original, get_item

    def __getitem__(self, index: object) -> object:
        index = map_leaves(_concretize_slice, index)
        items = index if type(index) is tuple else (index,)
        concatenates = self._real in (np.r_, np.c_) and str not in map(type, items)
        if not concatenates or all(x.known is not None for x in find_tracers(items)):
            return self._get_item(index)
        trace = get_operand_trace(items)
        parts = [np.r_[x] if isinstance(x, slice) else x for x in items]
        dtype = result_type(*parts)
        arrays = [np.atleast_1d(trace.array(trace.cast(x, dtype))) for x in parts]
        if self._real is np.r_:
            return np.concatenate(arrays)
        return np.concatenate([x[:, None] if x.ndim == 1 else x for x in arrays], -1)


def _concretize_slice(item: object) -> object:
    if not isinstance(item, slice):
        return item
    bounds = item.start, item.stop, item.step
    return slice(
        *[x.owner.static(x) if isinstance(x, Tracer) and x.host_expression else x for x in bounds]
    )
