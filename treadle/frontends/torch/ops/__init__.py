"""The import rule for each op, keyed by overload name (`max.dim`) or by op name (`add`)."""

from collections.abc import Mapping

from torch._ops import OpOverload

from treadle.frontends.torch.builder import Rule
from treadle.frontends.torch.ops import (
    elementwise,
    indexing,
    layers,
    reductions,
    sources,
    views,
    windows,
)

_RULE_MODULES = (elementwise, indexing, layers, reductions, sources, views, windows)
RULES = {name: rule for module in _RULE_MODULES for name, rule in module.RULES.items()}


def _find_rule(op: object, table: Mapping[str, Rule]) -> Rule | None:
    if not isinstance(op, OpOverload) or op._schema.is_mutable:
        return None
    overload = str(op).removeprefix("aten.")
    return table.get(overload) or table.get(overload.rpartition(".")[0])


def find_import_rule(op: object) -> Rule | None:
    return _find_rule(op, RULES)


def is_view(op: object) -> bool:
    return _find_rule(op, views.VIEWS) is not None
