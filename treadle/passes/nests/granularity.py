"""Function, block, statement and expression passes, with the adaptors that run the finer ones.

A pass implements the one method of its granularity, which reports success (it rewrote the IR) or
failure (it left the IR unchanged). A coarser method succeeds if any finer call did.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from treadle.dialects.index import Index
from treadle.dialects.program import get_module_functions
from treadle.dialects.settings import map_indices
from treadle.passes.nests.scope import Scope


def iter_nest_functions(module: ModuleOp) -> Iterator[FuncOp]:
    """Yield the functions in nest form: those that neither take nor return tensors."""
    for function in get_module_functions(module).values():
        types = (*function.function_type.inputs, *function.function_type.outputs)
        if function.body.blocks and not any(
            isinstance(value_type, TensorType) for value_type in types
        ):
            yield function


class FunctionPass(ModulePass, ABC):
    @abstractmethod
    def rewrite_function(self, function: FuncOp) -> bool: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in iter_nest_functions(op):
            self.rewrite_function(function)


class BlockPass(FunctionPass, ABC):
    """Visits every block, innermost first. It may edit the block and add ops before its owner."""

    @abstractmethod
    def rewrite_block(self, block: Block, scope: Scope) -> bool: ...

    def rewrite_function(self, function: FuncOp) -> bool:
        return self._rewrite_nested_blocks(function.body.block, Scope())

    def _rewrite_nested_blocks(self, block: Block, scope: Scope) -> bool:
        succeeded = False
        for region in [region for op in block.ops for region in op.regions]:
            succeeded |= self._rewrite_nested_blocks(region.block, scope.inside(region))
        return self.rewrite_block(block, scope) or succeeded


class StatementPass(FunctionPass, ABC):
    """Visits every op in order, after its nested ops. It may replace or erase that op."""

    @abstractmethod
    def rewrite_statement(self, op: Operation, scope: Scope) -> bool: ...

    def rewrite_function(self, function: FuncOp) -> bool:
        return self.rewrite_block(function.body.block, Scope())

    def rewrite_block(self, block: Block, scope: Scope) -> bool:
        succeeded = False
        for op in list(block.ops):
            for region in op.regions:
                succeeded |= self.rewrite_block(region.block, scope.inside(region))
            succeeded |= self.rewrite_statement(op, scope)
        return succeeded


class ExpressionPass(StatementPass, ABC):
    """Visits every non-constant index expression."""

    @abstractmethod
    def rewrite_expression(self, index: Index, op: Operation, scope: Scope) -> Index:
        """Return the replacement for `index` in `op`. An equal expression means failure."""

    def rewrite_statement(self, op: Operation, scope: Scope) -> bool:
        return map_indices(op, lambda index: self.rewrite_expression(index, op, scope))
