"""Moves the nodes of each backend into partitions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from treadle.backends.partition import partition_nodes
from treadle.backends.subgraph import Subgraph
from treadle.dialects import backend, graph
from treadle.dialects.backend import (
    BACKEND_ATTRIBUTE,
    BUILTIN,
    collect_builtin_blocks,
    get_assigned_backend,
    is_constant,
)
from treadle.dialects.index import Expr, var, variables
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.program import (
    get_entry_function,
    get_module_functions,
    get_op_variables,
    get_used_values,
)
from treadle.dialects.types import Spec, has_shape, make_tensor_type, spec_of


@dataclass(frozen=True)
class OutlinePartitionsPass(ModulePass):
    """Outline assigned nodes into functions, as large as possible without creating a cycle.

    A partition recomputes values that depend only on constants and shapes. Calls, and the nodes of
    the backends `in_order`, keep their order. With `alone`, each node is a separate partition.

    Before:
        %e = graph.exp %x attributes {backend = "native"}
        %s = graph.sin %x attributes {backend = "numpy"}
        %y = graph.add %e, %s attributes {backend = "native"}

    After:
        %s = backend.run @numpy0 with %x attributes {backend = "numpy"}
        %y = backend.run @native0 with %x, %s attributes {backend = "native"}
    """

    name = "outline-partitions"
    in_order: tuple[str, ...] = ()
    alone: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        blocks = collect_builtin_blocks(get_entry_function(op).body.block)
        outliner = _Outliner(op)
        for block in reversed(blocks):  # Inner blocks first: they may copy nodes of outer blocks.
            outliner.outline(block, self._group_ops(block))
        outliner.name_partitions()

    def _group_ops(self, block: Block) -> list[tuple[str, list[Operation]]]:
        assignment = {
            op: get_assigned_backend(op) for op in list(block.ops)[:-1] if not is_constant(op)
        }
        if self.alone:
            return [(backend_name, [op]) for op, backend_name in assignment.items()]
        ordered = [
            op
            for op, backend_name in assignment.items()
            if backend_name in self.in_order or _may_call_external(op)
        ]
        previous = {later: earlier for earlier, later in pairwise(ordered)}
        binders = {op.variable.data: op for op in assignment if isinstance(op, graph.BindOp)}

        def find_dependencies(op: Operation) -> Iterator[Operation]:
            yield from (x.owner for x in get_used_values(op) if isinstance(x.owner, Operation))
            yield from (
                binders[n] for n in (_find_free_dimensions([op]) if binders else ()) if n in binders
            )
            if op in previous:
                yield previous[op]

        return partition_nodes(assignment, find_dependencies)


def _may_call_external(op: Operation) -> bool:
    """Whether `op` may call an external function. A nested `RunOp` may contain such a call."""
    return any(isinstance(inner, graph.CallOp | backend.RunOp) for inner in op.walk())


def _is_foldable(op: Operation) -> bool:
    if isinstance(op, backend.NodeOp):
        return op.folds is not None
    return isinstance(op, graph.IotaOp | graph.SizeOp)


def _find_free_dimensions(ops: Sequence[Operation]) -> set[str]:
    inner = [x for op in ops for x in op.walk()]
    dims = [d for op in inner for x in op.operands if has_shape(x) for d in spec_of(x).shape]
    bound = {
        name for op in inner if isinstance(op, graph.ControlOp) for name in op.get_bound_sizes()
    }
    return set(filter(is_size_name, variables(*dims).union(*map(get_op_variables, inner)))) - bound


class _Outliner:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._op_indices = {op: n for n, op in enumerate(module.walk())}
        self._functions: dict[Operation, FuncOp] = {}

    def outline(self, block: Block, groups: Sequence[tuple[str, list[Operation]]]) -> None:
        """In reverse order: once its consumers are outlined, a result with uses is an output."""
        outlined = {op for backend_name, ops in groups if backend_name != BUILTIN for op in ops}
        next_op = block.last_op
        assert next_op
        for backend_name, ops in reversed(groups):
            if backend_name == BUILTIN:
                new_ops = list(map(block.detach_op, ops))
            else:
                new_ops = self._outline_group(backend_name, ops, outlined)
            block.insert_ops_before(new_ops, next_op)
            next_op = new_ops[0] if new_ops else next_op
        for op in reversed(list(block.ops)):
            if op in outlined or (is_constant(op) and not op.results[0].first_use):
                block.erase_op(op)

    def _outline_group(
        self, backend_name: str, ops: Sequence[Operation], outlined: set[Operation]
    ) -> list[Operation]:
        def is_retained(op: Operation | None) -> bool:
            return op is None or (op not in outlined and is_retained(op.parent_op()))

        outputs = [
            x for op in ops for x in op.results if any(is_retained(u.operation) for u in x.uses)
        ]
        output_producers = {x.owner for x in outputs}
        if not (roots := [op for op in ops if op in output_producers or not _is_foldable(op)]):
            return []
        inner = Subgraph.around(self._include_foldable_producers(roots, backend_name), outputs)
        extents = list(_build_extent_ops(inner))
        inputs = [*inner.inputs, *(op.result for op in extents)]
        run = backend.RunOp.from_settings(inputs, [x.type for x in outputs], (), {"partition": ""})
        run.attributes[BACKEND_ATTRIBUTE], run.location = (
            StringAttr(backend_name),
            roots[0].location,
        )
        self._functions[run] = Subgraph(inner.ops, inputs, outputs).to_function("")
        for old, new in zip(outputs, run.results, strict=True):
            new.name_hint = old.name_hint
            old.replace_uses_with_if(new, lambda use: is_retained(use.operation))
        return [*extents, run]

    def _include_foldable_producers(
        self, roots: Iterable[Operation], backend_name: str
    ) -> list[Operation]:
        found = set(pending := list(roots))
        while pending:
            producers = {
                x.owner for x in get_used_values(pending.pop()) if isinstance(x.owner, Operation)
            }
            pending += [
                op
                for op in producers - found
                if _is_foldable(op) and get_assigned_backend(op) == backend_name
            ]
            found.update(pending)
        return sorted(found, key=self._op_indices.__getitem__)

    def name_partitions(self) -> None:
        counters, used_names = Counter[str](), set(get_module_functions(self._module))
        for run in list(self._module.walk()):
            if isinstance(run, backend.RunOp) and (function := self._functions.get(run)):
                while (
                    name := f"{get_assigned_backend(run)}{counters[get_assigned_backend(run)]}"
                ) in used_names:
                    counters[get_assigned_backend(run)] += 1
                used_names.add(name)
                run.update_settings(partition=name)
                function.sym_name, function.sym_visibility = StringAttr(name), StringAttr("private")
                self._module.body.block.add_op(function)


def _build_extent_ops(subgraph: Subgraph) -> Iterator[backend.ExtentOp]:
    """Yield an op for each symbolic dimension that `subgraph` uses and no input shape supplies."""
    tensors: list[SSAValue] = list(filter(has_shape, subgraph.inputs))
    available = {dim.factor for x in tensors for dim in spec_of(x).shape if isinstance(dim, Expr)}
    for name in sorted(
        name for name in _find_free_dimensions(subgraph.ops) if name not in available
    ):
        empty = make_tensor_type(Spec(np.dtype(np.int8), (var(name), 0)))
        yield backend.ExtentOp.from_settings((), [empty], (), {"size": var(name)})
