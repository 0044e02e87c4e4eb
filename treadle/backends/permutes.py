"""Inserts and removes the permutes that transfer tensors between backends."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.backend import (
    LAYOUTS,
    Label,
    PermuteOp,
    collect_builtin_blocks,
    get_assigned_backend,
    get_value_backend,
    is_constant,
)
from treadle.dialects.program import get_entry_function


@dataclass(frozen=True)
class InsertPermutesPass(ModulePass):
    """Permute each tensor once for each other backend that consumes it.

    Before:
        %e = graph.exp %x attributes {backend = "numpy"}
        %y = graph.mul %e, %e attributes {backend = "native"}

    After:
        %0 = backend.permute %x source = "builtin" to = "numpy"
        %e = graph.exp %0 attributes {backend = "numpy"}
        %1 = backend.permute %e source = "numpy" to = "native"
        %y = graph.mul %1, %1 attributes {backend = "native"}
    """

    name = "insert-permutes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        blocks = set(collect_builtin_blocks(get_entry_function(op).body.block))
        for tensor in [x for block in blocks for x in _list_defined_values(block)]:
            cross_backend_uses = {
                use: consumer
                for use in tensor.uses
                if not isinstance(use.operation, PermuteOp)
                and (consumer := _find_consumer_backend(use.operation, blocks))
                != get_value_backend(tensor)
            }
            for consumer in sorted(set(cross_backend_uses.values()), reverse=True):
                permuted = _insert_permute(tensor, consumer)
                for use in (
                    use for use in cross_backend_uses if cross_backend_uses[use] == consumer
                ):
                    use.operation.operands[use.index] = permuted


def _list_defined_values(block: Block) -> Iterator[SSAValue]:
    yield from block.args
    yield from (x for op in block.ops if not is_constant(op) for x in op.results)


def _find_consumer_backend(op: Operation, blocks: set[Block]) -> str:
    """Return the backend that runs `op`. A nested op runs on the backend of its enclosing op."""
    while op.parent not in blocks and (parent := op.parent_op()):
        op = parent
    return get_assigned_backend(op)


def _insert_permute(tensor: SSAValue, to: str) -> SSAValue:
    """Insert a permute directly after the definition of `tensor`, so that it dominates all uses."""
    attributes = {"source": Label(get_value_backend(tensor)), "to": Label(to)}
    permute, producer = (
        PermuteOp.from_settings([tensor], [tensor.type], (), attributes),
        tensor.owner,
    )
    start = (
        InsertPoint.at_start(producer)
        if isinstance(producer, Block)
        else InsertPoint.after(producer)
    )
    Rewriter.insert_op(permute, start)
    return permute.result


@dataclass(frozen=True)
class RemovePermutesPass(ModulePass):
    """Remove each permute whose consumer accepts the tensor's memory layout unchanged.

    Layouts come from the module's `backend.layouts` attribute, which `assign-backends` sets.

    Before, with `{native = ["dense"], numpy = ["strided", "dense"]}`:
        %0 = backend.permute %e source = "native" to = "numpy"
        %y = graph.neg %0 attributes {backend = "numpy"}

    After:
        %y = graph.neg %e attributes {backend = "numpy"}
    """

    name = "remove-permutes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        table = op.attributes.get(LAYOUTS)

        def get_layouts(name: str) -> tuple[Attribute, ...]:
            found = table.data.get(name) if isinstance(table, DictionaryAttr) else None
            return found.data if isinstance(found, ArrayAttr) else ()

        for permute in [inner for inner in op.walk() if isinstance(inner, PermuteOp)]:
            produced, accepted = map(get_layouts, permute.ends)
            if produced and produced[0] in accepted:
                Rewriter.replace_op(permute, [], [permute.tensor])
