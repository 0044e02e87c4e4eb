"""Resolves the lazy imports that a function refers to, so that their values can be guarded.

A failing import stays unresolved: either its code path is not taken, or it fails again there.
"""

import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_LAZY_IMPORT = getattr(types, "LazyImportType", None)
"""Python 3.14 has none."""


def resolve_import(scope: dict[str, Any], name: str) -> None:
    if type(scope.get(name)) is _LAZY_IMPORT:
        with suppress(Exception):
            scope[name] = scope[name].resolve()


def resolve_submodules(package: types.ModuleType, names: Iterable[str]) -> None:
    """Resolve `names` in `package`: after `lazy import a.b`, `a.b` is unbound until accessed."""
    for name in names:
        if f"{package.__name__}.{name}" in getattr(sys, "lazy_modules", ()):
            with suppress(Exception):
                getattr(package, name)
