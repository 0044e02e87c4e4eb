"""The matcher's view of a block: composites are expanded, and the IR is unmodified."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeGuard

import numpy as np
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import Pure

from treadle.dialects.graph import (
    ArgReduceOp,
    BroadcastOp,
    CastOp,
    CompositeOp,
    ConstantOp,
    FunctionOp,
    GraphBuilder,
    GraphOp,
    ReshapeOp,
)
from treadle.dialects.interpreter import Interpreter
from treadle.dialects.locations import get_op_location, get_op_name
from treadle.dialects.program import get_used_values
from treadle.dialects.types import FLOAT16_DTYPES, Array, Spec, has_shape, spec_of
from treadle.errors import TreadleError
from treadle.passes.graph.fold_constants import MAX_ELEMENTS


@dataclass(eq=False)
class Term:
    """One tensor: a value of the block, or one that could be computed from such values."""

    graph: TermGraph
    op: GraphOp | None
    """None for an argument, and for any other kind of op and its results."""
    inputs: tuple[Term, ...]
    type: Attribute | None
    number: int
    """The value number. Terms with equal numbers hold the same elements in the same order."""
    host: Operation | None
    """The op of the block that this is, or is a part of."""
    value: SSAValue | None = None
    is_sealed: bool = False
    """A match may pass through it, but neither begin nor end here."""
    users: list[Term] = field(default_factory=list)
    alternatives: list[Term] | None = None

    def __post_init__(self) -> None:
        self.is_fixed: bool = self.op is not None and all(x.is_fixed for x in self.inputs)
        """Whether it depends only on constants and sizes."""

    @property
    def spec(self) -> Spec:
        assert self.type is not None
        return spec_of(self.type)

    @property
    def name(self) -> str:
        return self.op.name if self.op else get_op_name(self.host) or "an input"

    @property
    def place(self) -> str | None:
        return get_op_location(self.host)

    @property
    def flat(self) -> Term:
        """The term with any reshapes stripped."""
        return self.inputs[0].flat if isinstance(self.op, ReshapeOp) else self

    @cached_property
    def layers(self) -> tuple[Term, ...]:
        """This term and its sources through reshapes, broadcasts and casts."""
        is_conversion = isinstance(self.op, ReshapeOp | BroadcastOp | CastOp)
        return (self, *self.inputs[0].layers) if is_conversion else (self,)

    @property
    def core(self) -> Term:
        return self.layers[-1]

    @cached_property
    def constant(self) -> Array | None:
        if isinstance(self.op, ConstantOp):
            return self.op.array
        if self.op is None or not self.is_fixed:
            return None
        size = self.spec.size
        if not isinstance(size, int) or (size > MAX_ELEMENTS and self.core is self):
            return None
        arrays = [x.constant for x in self.inputs]
        known = {x: a for x, a in zip(self.op.operands, arrays, strict=True) if a is not None}
        with suppress(KeyError, TreadleError):  # An operand or a size is not known.
            return Interpreter().run(self.op, known)[0]
        return None

    @cached_property
    def scalar(self) -> Array | None:
        """The value of a splat constant, or None."""
        if self.flat is not self or isinstance(self.op, BroadcastOp):
            return self.inputs[0].scalar
        array = self.constant
        if array is None or not array.size or not ConstantOp.of(array).elements.data.is_splat:
            return None
        return np.asarray(array.flat[0])

    def operands_of(self, function: str) -> tuple[Term, ...]:
        is_function = isinstance(self.op, FunctionOp) and function == self.op.FUNCTION.name
        return self.inputs if is_function else ()

    def __str__(self) -> str:
        if self.op is None or isinstance(self.op, ConstantOp):
            return self.name
        attributes = (f" {name}={getattr(self.op, name).data}" for name in self.op.properties)
        is_part = self.host is not None and self.host.name != self.name and not self.is_sealed
        return (
            self.name
            + "".join(attributes)
            + (f" within {get_op_name(self.host)}" if is_part else "")
        )


class TermGraph:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.roots: list[Term] = []
        """The live results of graph ops, in order. A composite comes before its parts."""
        self.twins: dict[int, list[Term]] = {}
        """The roots, keyed by value number."""
        self.whole: dict[Term, Term] = {}
        """Maps each part of a composite to the composite's result."""
        self.stretch: dict[Term, int] = {}
        """For each root, the number of preceding ops with side effects. No op may cross one."""
        self._effect_count = 0
        self._terms: dict[SSAValue, Term] = {}
        self._numbers: dict[Hashable, int] = {}
        for op in _find_live_ops(block):
            self._add_op(op)

    def __getitem__(self, value: SSAValue) -> Term:
        if value not in self._terms:  # An argument, or a value defined outside the block.
            owner = value.owner
            constant = owner if isinstance(owner, ConstantOp) else None
            self._terms[value] = Term(
                self, constant, (), value.type, self._get_value_number(value), constant
            )
            self._terms[value].value = value
        return self._terms[value]

    def derive(self, anchor: Term, build: Callable[..., SSAValue], *inputs: Term) -> Term:
        """Return the sealed term that `build(b, *inputs)` would add to the host of `anchor`."""
        new_terms = self._build_detached(build, inputs, anchor.host, expand=False)
        for term in new_terms:
            term.is_sealed = True
        return new_terms[-1] if new_terms else inputs[0]

    def _get_value_number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _add_op(self, op: Operation) -> None:
        inputs = tuple(self[x] for x in get_used_values(op))
        if not _is_shaped_graph_op(op):
            self._effect_count += not op.has_trait(Pure)
            new_terms = [Term(self, None, inputs, None, self._get_value_number(op), op)]
            for x in op.results:
                self._terms[x] = Term(
                    self, None, (new_terms[0],), x.type, self._get_value_number(x), op, x
                )
        else:
            *parts, result = new_terms = self._build_terms(op, inputs, op, expand=True)
            result.value = op.result
            self._terms[op.result] = result
            for part in parts:
                self.whole[part] = result
                # A 16-bit float composite is computed in f32, unlike what its parts' types say.
                part.is_sealed = result.spec.dtype in FLOAT16_DTYPES and not part.is_fixed
            for term in reversed(new_terms):
                if not (term.is_fixed or term.is_sealed) and term.flat is term:
                    self.roots.append(term)
                    self.stretch[term] = self._effect_count
                    self.twins.setdefault(term.number, []).append(term)
        for term in new_terms:
            for operand in term.inputs:
                operand.users.append(term)

    def _build_terms(
        self, op: GraphOp, inputs: Sequence[Term], host: Operation | None, *, expand: bool
    ) -> list[Term]:
        if expand and isinstance(op, CompositeOp) and not isinstance(op, ArgReduceOp):
            parts = self._build_detached(op.formula, inputs, host, expand=True)
            if parts:
                return parts
        operands = [(x.number, x.spec.shape) for x in inputs]
        commutes = isinstance(op, FunctionOp) and op.FUNCTION.commutative
        key = type(op), (frozenset if commutes else tuple)(operands), *op.properties.items()
        number = inputs[0].number if isinstance(op, ReshapeOp) else self._get_value_number(key)
        return [Term(self, op, (*inputs,), op.result.type, number, host)]

    def _build_detached(
        self,
        build: Callable[..., SSAValue],
        inputs: Sequence[Term],
        host: Operation | None,
        *,
        expand: bool,
    ) -> list[Term]:
        """Return the terms that `build` creates, result last. Its ops read placeholder values."""
        scratch = Block(arg_types=[x.type for x in inputs if x.type is not None])
        result = build(GraphBuilder(scratch.add_op), *scratch.args)
        terms: dict[SSAValue, Term] = dict(zip(scratch.args, inputs, strict=True))
        new_terms: list[Term] = []
        for op in scratch.ops if result not in terms else ():
            assert isinstance(op, GraphOp)
            new_terms += self._build_terms(op, [terms[x] for x in op.operands], host, expand=expand)
            terms[op.result] = new_terms[-1]
            if op.result is result:
                break
        return new_terms


def find_reachable_terms(
    starts: Iterable[Term], get_successors: Callable[[Term], Iterable[Term]]
) -> Iterator[Term]:
    seen, pending = set[Term](), list(starts)
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            yield term
            pending += get_successors(term)


def _is_shaped_graph_op(op: Operation) -> TypeGuard[GraphOp]:
    return isinstance(op, GraphOp) and all(map(has_shape, (*op.operands, *op.results)))


def _find_live_ops(block: Block) -> list[Operation]:
    needed: set[SSAValue] = set()
    live = []
    for op in reversed(block.ops):
        if not isinstance(op, GraphOp) or op.result in needed:
            needed.update(get_used_values(op))
            live.append(op)
    return live[::-1]
