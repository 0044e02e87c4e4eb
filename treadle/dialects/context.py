"""The dialect registry. Each dialect is imported when one of its names is first parsed."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect


def get_treadle_dialects() -> dict[str, Callable[[], Dialect]]:
    paths = {
        "backend": "backend:Backends",
        "graph": "graph:Graph",
        "loop": "loop:Loop",
        "treadle": "common:Treadle",
    }
    return {name: partial(resolve_name, f"treadle.dialects.{path}") for name, path in paths.items()}


def create_context() -> Context:
    context = Context()
    for name, load in (get_all_dialects() | get_treadle_dialects()).items():
        context.register_dialect(name, load)
    return context
