"""Finds passes by scanning the source, so that no registry is needed and imports are lazy.

A pass is a top-level class `...Pass` that sets `name`, in one of the packages listed below.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from xdsl.passes import ModulePass

type PassTable = dict[str, Callable[[], type[ModulePass]]]

_PACKAGE = Path(__file__).parents[1]
_PASS_CLASS = re.compile(
    r'^class (\w+Pass)\(.*\n(?:(?: .*)?\n)*?    name(?::.*)? = "([\w-]+)"', re.MULTILINE
)


def discover_passes() -> PassTable:
    """Map each pass name to a function that imports its class."""
    table: PassTable = {}
    for directory in ("passes", "lowering", "patterns", "backends"):
        for path in sorted((_PACKAGE / directory).rglob("*.py")):
            module = ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
            for class_name, name in _PASS_CLASS.findall(path.read_text("utf-8")):
                assert name not in table, f"two passes are called {name}"
                table[name] = partial(
                    resolve_name, f"{module.removesuffix('.__init__')}:{class_name}"
                )
    return table
