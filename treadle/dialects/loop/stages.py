"""Stage form: the definition of each element of a tensor, separate from its schedule.

    %y = loop.stage [i0: 128, i1: 64] vectorize = [i1] lanes = 16 unroll = [i0: 6] {
      %sum = loop.reduce add [r0: 32] {
        %0 = loop.load %a[i0, r0] : f32
        %1 = loop.load %b[r0, i1] : f32
        %2 = loop.mul %0, %1 : f32
        loop.yield %2
      } : f32
      loop.yield %sum
    } : tensor<128x64xf32>

The named attributes are the schedule. Removing them never changes a stage's semantics.
"""

import math
from abc import ABC
from collections.abc import Iterator, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure, SymbolTable

from treadle import limits
from treadle.dialects.functions import check_reducer
from treadle.dialects.index import Index
from treadle.dialects.loop.values import (
    FUNCTION_OPS,
    HoldsOp,
    IfOp,
    LoadOp,
    LoopOp,
    ValueOp,
    YieldOp,
    check_value_types,
    get_yielded_values,
)
from treadle.dialects.program import collect_nested_ops
from treadle.dialects.settings import (
    Axes,
    CustomError,
    Flag,
    Indices,
    Int,
    Ints,
    Size,
    Symbol,
    Word,
    Words,
)
from treadle.dialects.types import INT64, Spec, get_dtype, get_dtype_kind, get_lane_count, spec_of
from treadle.errors import DTypeError, InvalidProgramError, ShapeError

COMPUTE_LEVELS = ("tile", "use")
PREFETCHES = ("panel", "tile")
NO_INVALID_INDEX = -(2**63)
"""The operand value of `loop.check` when every index is in bounds."""


class TensorOp(LoopOp, ABC):
    """An op whose operands and results are whole tensors."""

    def get_register_values(self) -> Sequence[SSAValue]:
        return ()


class DomainOp(LoopOp, ABC):
    """Evaluates a scalar body at every point of its axes."""

    axes = prop_def(Axes)
    vectorize = opt_prop_def(Words)
    """Adjacent axes that are flattened and mapped to the lanes of a vector."""
    lanes = opt_prop_def(Int)
    """The lane count of that vector, which may span several registers."""
    unroll = opt_prop_def(Axes)
    """The unroll factor of each axis."""
    collapse = opt_prop_def(Words)
    """Adjacent axes that are collapsed into one loop, which `unroll` names by the first axis."""
    result = result_def()
    body = region_def("single_block")
    traits = traits_def(Pure())

    def get_bound_axes(self) -> tuple[tuple[str, Index], ...]:
        return self.axes.data

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.axes.data)

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def value(self) -> SSAValue:
        return get_yielded_values(self.block)[0]

    @property
    def vector_axes(self) -> tuple[str, ...]:
        return self.vectorize.data if self.vectorize else ()

    @property
    def unroll_factors(self) -> dict[str, int]:
        return _get_factors(self.unroll)

    @property
    def flattened_axis_groups(self) -> list[tuple[str, ...]]:
        """The groups of axes that are each flattened into one loop."""
        return [group.data for group in (self.vectorize, self.collapse) if group and group.data]

    @property
    def inner_axes(self) -> list[str]:
        """The axes after the first of each group, which its loop always traverses in full."""
        return [name for group in self.flattened_axis_groups for name in group[1:]]

    def get_register_tile_extent(self, axis: str) -> int:
        """Return the extent of the register tile along `axis`."""
        if self.lanes and axis == self.vector_axes[0]:
            return self.lanes.data
        return self.unroll_factors.get(axis, 1)

    def loads(self) -> Iterator[LoadOp]:
        return (op for op in collect_nested_ops(self) if type(op) is LoadOp)

    def check(self) -> None:
        values = get_yielded_values(self.block)
        if len(values) != 1 or get_lane_count(values[0]) or self.block.args:
            raise InvalidProgramError("its body takes no arguments and yields one scalar")
        if get_dtype(values[0]) != get_dtype(self.result):
            raise DTypeError(f"its body yields {values[0].type}, but it gives {self.result.type}")
        self.check_factors("unroll", self.unroll)
        if bool(self.vector_axes) != bool(self.lanes) or (self.lanes and self.lanes.data < 1):
            raise InvalidProgramError("`vectorize` and a positive `lanes` go together")
        grouped = [name for group in self.flattened_axis_groups for name in group]
        for group in self.flattened_axis_groups:
            if all(self.names[n : n + len(group)] != group for n in range(len(self.names))):
                raise InvalidProgramError("`vectorize` and `collapse` take neighbouring axes")
        unrolled = self.unroll_factors.keys() & {*self.vector_axes, *self.inner_axes}
        if unrolled or len(set(grouped)) < len(grouped):
            raise InvalidProgramError("`vectorize` takes neighbouring axes that are not unrolled")

    def check_factors(self, setting: str, factors: Axes | None) -> None:
        if factors and len(dict(factors.data)) < len(factors.data):
            raise InvalidProgramError(f"`{setting}` names an axis twice")
        for name, factor in factors.data if factors else ():
            if name not in self.names or not isinstance(factor, int) or factor < 1:
                raise InvalidProgramError(
                    f"`{setting}` takes its own axes with positive numbers, not {name}: {factor}"
                )


def _get_factors(setting: Axes | None) -> dict[str, int]:
    return {name: n for name, n in setting.data if isinstance(n, int)} if setting else {}


@irdl_op_definition
class StageOp(DomainOp, TensorOp):
    """A tensor, defined element by element."""

    name = "loop.stage"
    POSITIONAL: ClassVar = ("axes",)
    order = opt_prop_def(Words)
    """The loop order, outermost first, if it differs from the order of the axes."""
    tile = opt_prop_def(Axes)
    """The tile sizes of a kernel's result. The tile index varies fastest along the last axis."""
    place = opt_prop_def(Word)
    """`tile`: computed before its consumers, over their required region. `use`: in the first."""
    prefetch = opt_prop_def(Word)
    """What to prefetch: the operand's next `panel`, or the next `tile`'s inputs."""
    lead = opt_prop_def(Int)
    """The distance, in iterations, at which the operand's panel is prefetched into L1."""
    stream = opt_prop_def(Flag)
    """Whether to use non-temporal stores, for a kernel result too large to stay in cache."""

    @property
    def tile_sizes(self) -> dict[str, int]:
        return _get_factors(self.tile)

    @property
    def loop_order(self) -> tuple[str, ...]:
        return self.order.data if self.order else self.names

    def sources(self) -> list[SSAValue]:
        return list(dict.fromkeys(load.source for load in self.loads()))

    def check(self) -> None:
        super().check()
        self.check_factors("tile", self.tile)
        if spec_of(self.result).shape != tuple(extent for _, extent in self.axes.data):
            raise ShapeError(f"its axes are not the shape of {self.result.type}")
        if self.order and sorted(self.order.data) != sorted(self.names):
            raise InvalidProgramError("`order` must name every axis once")
        if self.place and self.place.data not in COMPUTE_LEVELS:
            raise InvalidProgramError(f"`place` is one of {', '.join(COMPUTE_LEVELS)}")
        if self.prefetch and self.prefetch.data not in PREFETCHES:
            raise InvalidProgramError(f"`prefetch` is one of {', '.join(PREFETCHES)}")
        self._check_body()
        _check_register_tile(self, 1, 1)

    def _check_body(self) -> None:
        body_ops = set(body := collect_nested_ops(self)[1:])
        for op in body:
            is_scalar = not any(map(get_lane_count, op.results))
            if not (is_scalar and isinstance(op, ValueOp | LoadOp | ReduceOp | IfOp | YieldOp)):
                raise InvalidProgramError(f"a stage computes scalars, and cannot hold {op.name}")
            if isinstance(op, LoadOp) and not isinstance(op.source.type, TensorType):
                raise DTypeError(f"a stage loads from tensors, not from {op.source.type}")
            if isinstance(op, IfOp) and not isinstance(op.condition.owner, HoldsOp):
                raise InvalidProgramError("in a stage, the condition of loop.if is a loop.holds")
            if isinstance(op, IfOp) and len(op.results) != 1:
                raise InvalidProgramError("in a stage, loop.if gives one value")
            values = op.operands[isinstance(op, LoadOp) :]
            if not body_ops.issuperset(value.owner for value in values):
                raise InvalidProgramError(f"its {op.name} uses a scalar from outside the stage")


def _check_register_tile(op: Operation, unroll_count: int, lanes: int) -> None:
    """Check the register tile's limits. The unroll factors of nested ops multiply."""
    if isinstance(op, DomainOp):
        unroll_count *= math.prod(op.unroll_factors.values())
        lanes = max(lanes, op.lanes.data if op.lanes else 1)
        limits.LANES.check(lanes)
        limits.UNROLLED_STEPS.check(unroll_count)
        limits.REGISTER_TILE.check(unroll_count * lanes)
    for inner in (inner for region in op.regions for inner in region.ops if inner.regions):
        _check_register_tile(inner, unroll_count, lanes)


@irdl_op_definition
class ReduceOp(DomainOp):
    """Combines its body's values over its axes, in any order. Extents may use outer axes.

    A sum whose body yields a `loop.mul` is a contraction, which need not round its products.
    Compiler-generated schedules preserve the order of a float product.
    """

    name = "loop.reduce"
    POSITIONAL: ClassVar = ("reducer", "axes")
    reducer = prop_def(Word)
    until = opt_prop_def(Size)
    """Effective extent of its single axis: later terms are the identity, so tiles may skip them."""
    round_products = opt_prop_def(Flag)
    """Round each product before it is added, as when the source has separate mul and add ops."""

    @property
    def is_order_sensitive(self) -> bool:
        """Whether this is a float product: if reordered, `2 * 0.5 * 2 * ...` could overflow."""
        return self.reducer.data == "mul" and get_dtype_kind(get_dtype(self.result)) == "f"

    @property
    def product(self) -> Operation | None:
        """The `loop.mul` whose results it sums, if there is one."""
        term = self.value.owner
        if self.reducer.data != "add" or not isinstance(term, FUNCTION_OPS["mul"]):
            return None
        return term if term.parent is self.block else None

    @property
    def fused_product(self) -> Operation | None:
        """`product`, if each iteration may use a fused multiply-add."""
        return None if self.round_products and self.round_products.data else self.product

    def check(self) -> None:
        super().check()
        check_reducer(self.reducer.data, get_dtype(self.result))
        check_value_types("what its body yields", [self.value], self.results)
        if self.until and len(self.names) != 1:
            raise InvalidProgramError("`until` is for a reduction over one axis")


@irdl_op_definition
class LaunchOp(TensorOp):
    """Runs a kernel: a private function of stages, or of loops over its inputs and outputs."""

    name = "loop.launch"
    POSITIONAL: ClassVar = ("kernel",)
    LEADING: ClassVar = 0
    kernel = prop_def(Symbol)
    reuses = opt_prop_def(Ints)
    """For each result, the index of the operand whose buffer it reuses; -1 for none."""
    offsets = opt_prop_def(Indices)
    """Each result's byte offset in the arena; -1 if it is reused, yielded or returned."""
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        if not isinstance(SymbolTable.lookup_symbol(self, self.kernel.data), FuncOp):
            raise InvalidProgramError(f"there is no kernel @{self.kernel.data}")
        if self.offsets and len(self.offsets.data) != len(self.results):
            raise InvalidProgramError("`offsets` needs one entry for each result")
        check_reuses(self, self.reuses)


def check_reuses(op: Operation, reuses: Ints | None) -> None:
    if reuses is None:
        return
    tied_results = {
        n: result for n, result in zip(reuses.data, op.results, strict=False) if n != -1
    }
    valid = [
        n
        for n in tied_results
        if 0 <= n < len(op.operands) and op.operands[n].type == tied_results[n].type
    ]
    if not len(reuses.data) == len(valid) + reuses.data.count(-1) == len(op.results):
        raise InvalidProgramError(
            "`reuses` needs, for each result, -1 or an operand of its own with the same type"
        )


@irdl_op_definition
class KeepOp(TensorOp):
    """Materializes `inputs` by this point, so that their source buffers may be overwritten."""

    name = "loop.keep"
    inputs = var_operand_def(TensorType)


@irdl_op_definition
class CheckOp(TensorOp):
    """Raises IndexError for the invalid index in its operand; the minimum i64 means none.

    `error` replaces the exception's class and message, as on `graph.gather`.
    """

    name = "loop.check"
    offender = operand_def(TensorType)
    limit = prop_def(Size)
    error = opt_prop_def(CustomError)

    def check(self) -> None:
        if spec_of(self.offender) != Spec(INT64, ()):
            raise DTypeError(f"takes a tensor<i64>, not {self.offender.type}")
