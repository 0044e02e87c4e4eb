"""Gives intermediate tensors eager's strides in a graph that observes them with `as_strided`.

Tracing infers other strides for some ops, so each op is run once in eager, on zeros.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch._ops import OpOverload
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import optimization_hint, statically_known_true
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from treadle.frontends.torch.decompositions import get_decomposition_table
from treadle.frontends.torch.ops import RULES, find_import_rule
from treadle.frontends.torch.sizes import SYMBOLIC
from treadle.frontends.torch.tensors import find_memory_order
from treadle.pytorch.tracing import list_graph_modules

aten = torch.ops.aten
Decompositions = dict[Any, Callable[..., Any]]
_is_nested_op = ContextVar("is_nested_op", default=False)


def preserve_strides(module: GraphModule, table: Decompositions) -> Decompositions:
    """Return the decompositions for tracing `module`: `table` itself, if it has no as_strided."""
    nodes = (node for child in list_graph_modules(module) for node in child.graph.nodes)
    if not any("as_strided" in str(node.target) for node in nodes):
        return table
    return table | {
        op: partial(_trace_with_eager_strides, op, table.get(op))
        for op in (*get_decomposition_table(), *_list_ops_with_rules())
        if not (op.is_view or op._schema.is_mutable or torch.Tag.nondeterministic_seeded in op.tags)
    }


def _list_ops_with_rules() -> Iterator[OpOverload]:
    for name in {key.partition(".")[0] for key in RULES} - {"prims"}:
        for op in getattr(aten, name).op_overloads():
            if (
                find_import_rule(op)
                and torch._C._dispatch_has_kernel(op.name())
                and not op._can_decompose()
            ):
                yield op


def _trace_with_eager_strides(
    op: OpOverload, decompose: Callable[..., Any] | None, *args: Any, **kwargs: Any
) -> Any:
    if _is_nested_op.get():
        return decompose(*args, **kwargs) if decompose else NotImplemented
    with _is_nested_op.set(True):
        results = op(*args, **kwargs)
        try:
            with _disable_current_modes(), no_python_dispatcher():
                real_args, real_kwargs = tree_map(_make_real, (args, kwargs))
                expected = tree_leaves(op(*real_args, **real_kwargs))
        except RuntimeError, IndexError:  # The op rejects zeros, or a data-dependent size's hint.
            return results
        leaves, structure = tree_flatten(results)
        return tree_unflatten(list(map(_copy_to_layout, leaves, expected, strict=True)), structure)


def _make_real(value: Any) -> Any:
    """Replace a traced tensor with zeros in its layout, and a symbolic scalar with its hint."""
    if isinstance(value, torch.Tensor):
        shape, strides = tree_map(_make_real, (list(value.shape), list(value.stride())))
        return torch.empty_strided(shape, strides, dtype=value.dtype).zero_()
    if isinstance(value, torch.SymInt):
        return optimization_hint(value)
    return value.node.hint or 0 if isinstance(value, SYMBOLIC) else value


def _copy_to_layout(result: Any, expected: Any) -> Any:
    order = find_memory_order(expected) if isinstance(expected, torch.Tensor) else None
    if order is None or result is None or result.ndim != expected.ndim:
        return result
    if order == find_memory_order(result) and statically_known_true(result.storage_offset() == 0):
        return result
    return aten.copy.default(torch.empty_permuted(result.shape, order, dtype=result.dtype), result)
