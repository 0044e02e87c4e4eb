"""Structural verification that is cheap enough to leave on.

One linear walk checks dominance and computes a fingerprint of each op: everything that its verifier
may read. That verifier, which is the slow part, runs only if the fingerprint is new, and then once
for all ops that differ only in their operands.
"""

from collections import Counter

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, ErasedSSAValue, Operation, Region, SSAValue
from xdsl.irdl.dominance import DominanceInfo
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from treadle.dialects.graph.constants import ElementsAttr
from treadle.dialects.locations import set_error_location
from treadle.dialects.loop import LaunchOp, LoopOp
from treadle.dialects.program import get_module_functions
from treadle.dialects.settings import Axes
from treadle.errors import InvalidProgramError, TreadleError

type Fingerprint = tuple[object, ...]
type EnclosingContext = tuple[object, ...]
"""The kinds of the enclosing ops, and the variables that they bind."""


class Verifier:
    """Verifies one module incrementally across passes."""

    def __init__(self) -> None:
        self.failing_op: Operation | None = None
        """The op that failed to verify."""
        self._previous: dict[Operation, Fingerprint] = {}
        self._current: dict[Operation, Fingerprint] = {}
        self._functions: dict[str, FuncOp] = {}
        self._verified: dict[Fingerprint, object] = {}
        """Keeps alive the types whose addresses are in its keys."""

    @property
    def op_count(self) -> int:
        return len(self._current)

    def verify(self, module: ModuleOp) -> bool:
        """Return whether `module` has changed. Raise `TreadleError` if it is invalid."""
        self._previous, self._current = self._current, {}
        self._functions = get_module_functions(module)
        try:
            return self._visit(module, set(), ())
        except (VerifyException, TreadleError) as problem:
            error = (
                problem if isinstance(problem, TreadleError) else _convert_verify_exception(problem)
            )
            assert self.failing_op is not None
            set_error_location(error, self.failing_op)
            raise error from None

    def _visit(self, op: Operation, visible: set[SSAValue], enclosing: EnclosingContext) -> bool:
        # This runs for every op after every pass, so it bypasses xDSL's slow sequence views.
        self.failing_op = op
        operands, results = op._operands, op.results
        if not visible.issuperset(operands):
            raise _make_dominance_error(op, visible)
        # Attributes are immutable and containers compare by identity first, so this is quick.
        types = [value._type for value in operands + results]
        fingerprint: Fingerprint
        fingerprint = enclosing, operands, types, op.properties.copy(), op.attributes.copy()
        if op.regions:
            return self._visit_nested(op, visible, enclosing, fingerprint)
        if type(op) in _FUNCTION_REFERENCING_OPS:
            enclosing = (enclosing, self._get_referenced_type(op))
            fingerprint += enclosing
        self._current[op] = fingerprint
        if self._previous.get(op) == fingerprint:
            return False
        # Layers repeat and passes clone, so most new ops are equivalent to a verified one.
        # Of a constant only the type matters, and its weights must not be read or kept alive.
        properties = [
            (name, attribute.data.spec if type(attribute) is ElementsAttr else attribute)
            for name, attribute in op.properties.items()
        ]
        cache_key = (
            type(op), enclosing, op.next_op is None, len(operands), *map(id, types),
            *properties, None, *op.attributes.items(),
        )  # fmt: skip
        if cache_key not in self._verified:
            _verify_leaf(op)
            self._verified[cache_key] = types
        return True

    def _visit_nested(
        self, op: Operation, visible: set[SSAValue], enclosing: EnclosingContext, head: Fingerprint
    ) -> bool:
        changed, layout = self._visit_regions(op, visible, enclosing)
        self.failing_op = op
        head += ([arg.type for region in op.regions for b in region.blocks for arg in b.args],)
        previous = self._previous.get(op, ())
        self._current[op] = head, layout
        if not changed and previous == (head, layout):
            return False
        _check_terminators(op)
        if isinstance(op, FuncOp | ModuleOp) and previous[:1] == (head,):
            # Their own verifiers would walk the whole body again, for what this walk has checked.
            _check_function_names(op)
        else:
            op.verify_()
        return True

    def _get_referenced_type(self, op: Operation) -> object:
        function = op.parent_op()
        if isinstance(op, LaunchOp | CallOp):
            name = op.properties.get("kernel") or op.properties.get("callee")
            name = getattr(name, "root_reference", name)
            function = self._functions.get(getattr(name, "data", ""))
        return function and function.properties.get("function_type")

    def _visit_regions(
        self, op: Operation, visible: set[SSAValue], enclosing: EnclosingContext
    ) -> tuple[bool, list[object]]:
        """Return whether any nested op has changed, and the order of the blocks and ops."""
        if isinstance(op, LoopOp):
            axes = op.properties.get("axes")
            variables = tuple(dict(axes.data)) if isinstance(axes, Axes) else None
            enclosing = (enclosing, op.name, variables or op.properties.get("variable"))
        else:
            enclosing = (enclosing, op.name)
            if op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
                visible = set()
        changed = False
        layout: list[object] = []
        for region in op.regions:
            for block in region.blocks:
                defined = [*_collect_dominating_values(block, region), *block.args]
                visible.update(defined)
                layout.append(block)
                inner = block.first_op
                while inner is not None:
                    changed |= self._visit(inner, visible, enclosing)
                    visible.update(inner.results)
                    defined += inner.results
                    layout.append(inner)
                    inner = inner.next_op
                visible.difference_update(defined)
        return changed, layout


_FUNCTION_REFERENCING_OPS = frozenset((LaunchOp, CallOp, ReturnOp))


def _convert_verify_exception(problem: VerifyException) -> TreadleError:
    return InvalidProgramError(" ".join(str(problem).split()))


def _collect_dominating_values(block: Block, region: Region) -> list[SSAValue]:
    """Return the values defined in the blocks that strictly dominate `block`."""
    if block is region.first_block:
        return []
    dominance = DominanceInfo(region)
    earlier = [other for other in region.blocks if dominance.strictly_dominates(other, block)]
    return [x for b in earlier for x in (*b.args, *(r for op in b.ops for r in op.results))]


def _make_dominance_error(op: Operation, visible: set[SSAValue]) -> TreadleError:
    position, value = next((i, x) for i, x in enumerate(op.operands) if x not in visible)
    if isinstance(value, ErasedSSAValue):
        return InvalidProgramError(f"operand {position} has been erased")
    name = f" (%{value.name_hint})" if value.name_hint else ""
    return InvalidProgramError(
        f"the definition of operand {position}{name} does not dominate this use"
    )


def _check_function_names(op: FuncOp | ModuleOp) -> None:
    if isinstance(op, ModuleOp):
        names = Counter(inner.sym_name.data for inner in op.ops if isinstance(inner, FuncOp))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise InvalidProgramError(f"two functions are called @{repeated[0]}")


def _check_terminators(op: Operation) -> None:
    if not op.has_trait(NoTerminator):
        for block in (block for region in op.regions for block in region.blocks):
            if block.last_op is None or not block.last_op.has_trait(IsTerminator):
                ending = "loop.yield" if isinstance(op, LoopOp) else "a terminator"
                raise InvalidProgramError(f"its body must end in {ending}")


def _verify_leaf(op: Operation) -> None:
    op.verify_()  # `verify` would print the whole module into its error.
    if type(dense := op.properties.get("value")) is DenseIntOrFPElementsAttr:
        expected = dense.type.element_count()
        if len(dense) != expected:
            raise InvalidProgramError(f"holds {len(dense)} elements, but its type has {expected}")
