"""Rewrite patterns for graphs, written as plain functions and dispatched by op type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from treadle.dialects.graph import FUNCTION_OPS, GraphBuilder, GraphOp
from treadle.dialects.program import get_module_functions, walk_tensor_ops
from treadle.dialects.settings import get_property_values


@dataclass(frozen=True)
class Rule:
    """`rewrite` returns the value that replaces an op, or None before building any op.

    It may look at the ops before its own, which have all been rewritten by then.
    """

    op_types: tuple[type[GraphOp], ...]
    rewrite: Callable[[Any, GraphBuilder], SSAValue | None]


def rule[OpT: GraphOp](
    *roots: type[GraphOp] | str,
) -> Callable[[Callable[[OpT, GraphBuilder], SSAValue | None]], Rule]:
    """Make a function a rule for these op classes, or elementwise functions given by name."""
    op_types = tuple(FUNCTION_OPS[root] if isinstance(root, str) else root for root in roots)
    return lambda rewrite: Rule(op_types, rewrite)


@dataclass
class RuleSet(RewritePattern):
    """Applies the first rule that fires on an op, then does the same for each op that it built.

    New ops inherit the location of the one they replace, and ops that fall out of use are erased.
    """

    rules: Sequence[Rule]
    _by_type: dict[type[GraphOp], list[Rule]] = field(default_factory=dict, init=False)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        pending = [op]
        while pending:
            if isinstance(op := pending.pop(), GraphOp):
                pending += reversed(self._rewrite(op, rewriter))

    def _rewrite(self, op: GraphOp, rewriter: PatternRewriter) -> list[Operation]:
        built: list[Operation] = []
        if not _is_dead(op):
            if (value := self._find_replacement(op, built)) is None:
                return []
            if op.result.name_hint and isinstance(value, OpResult) and not value.name_hint:
                value.name_hint = op.result.name_hint
            rewriter.insert(built, InsertPoint.before(op))
            rewriter.replace_all_uses_with(op.result, value)
        _erase_with_operands(op, rewriter)
        return built

    def _find_replacement(self, op: GraphOp, built: list[Operation]) -> SSAValue | None:
        if type(op) not in self._by_type:
            self._by_type[type(op)] = [r for r in self.rules if isinstance(op, r.op_types)]
        b = GraphBuilder(built.append, op.location)
        for candidate in self._by_type[type(op)]:
            if (value := candidate.rewrite(op, b)) is not None:
                return value
        return None


def apply_rules(module: ModuleOp, rules: Sequence[Rule]) -> None:
    """Apply `rules` to `module`. Rules only match earlier ops, so one forward walk suffices."""
    # xDSL's walker would take as long as the rules do, and print every weight into an exception.
    pattern, rewriter = RuleSet(rules), PatternRewriter(InsertPoint.at_end(module.body.block))
    for op in collect_graph_ops(module):
        pattern.match_and_rewrite(op, rewriter)


def _is_dead(op: GraphOp) -> bool:
    """An unused op is still needed while it may have to report an index out of bounds."""
    return op.results[0].first_use is None and not op.get_indices_to_check()


def _erase_with_operands(op: GraphOp, rewriter: PatternRewriter) -> None:
    """Erase `op`, and the producers that become dead as a result."""
    worklist = [op]
    while worklist:
        op = worklist.pop()
        producers = dict.fromkeys(x.owner for x in op.operands if isinstance(x.owner, GraphOp))
        rewriter.erase(op)
        worklist += filter(_is_dead, producers)


def collect_graph_ops(module: ModuleOp) -> list[GraphOp]:
    """Return every graph op, each after the producers of its operands."""
    bodies = (function.body for function in get_module_functions(module).values())
    blocks = (block for body in bodies for block in body.blocks)
    return [op for block in blocks for op in walk_tensor_ops(block) if isinstance(op, GraphOp)]


def rebuild(op: GraphOp, b: GraphBuilder, *operands: SSAValue, **changes: object) -> SSAValue:
    """Emit a copy of `op` on `operands`, with its attributes overridden by `changes`."""
    return b.emit(type(op), *operands, **get_property_values(op) | changes)
