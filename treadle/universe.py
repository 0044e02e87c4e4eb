"""Treadle's dialects and passes, for the `xdsl.universe` entry point that `xdsl-opt` loads."""

from collections.abc import Callable
from functools import partial

from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe

from treadle.dialects.context import get_treadle_dialects
from treadle.passes.discovery import PassTable, discover_passes


def _rename_pass(load: Callable[[], type[ModulePass]], name: str) -> type[ModulePass]:
    original = load()
    return type(original.__name__, (original,), {"name": name})


def _build_pass_table() -> PassTable:
    """xDSL rejects duplicate pass names, so a name that it already uses gains `treadle-`."""
    table = discover_passes()
    for name in table.keys() & XDSL_UNIVERSE.all_passes.keys():
        table[f"treadle-{name}"] = partial(_rename_pass, table.pop(name), f"treadle-{name}")
    return table


UNIVERSE = Universe(all_dialects=get_treadle_dialects(), all_passes=_build_pass_table())
