"""Analyses of stages that the scheduler and the loop-nest generator share."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects.index import Index, Ranges, evaluate, product, var, variables
from treadle.dialects.index.expr import (
    Monomial,
    from_terms,
    get_outer_calls,
    get_terms,
    map_factors,
)
from treadle.dialects.loop.stages import DomainOp, ReduceOp, StageOp
from treadle.dialects.loop.values import (
    LANE,
    CastOp,
    ConstantOp,
    FunctionOp,
    HoldsOp,
    IfOp,
    IndexOp,
    LoadOp,
)
from treadle.dialects.program import collect_nested_ops
from treadle.dialects.types import Shape, flatten, get_dtype, get_dtype_kind, spec_of

type AxisList = tuple[tuple[str, Index], ...]

CACHE_LINE_BYTES = 64
MAX_SHUFFLE_STRIDE = 4
"""The maximum stride at which lanes are shuffled out of a wider load instead of gathered."""
SHUFFLE_BYTES = 16
"""Shuffles within blocks of this size are cheap on every target."""


@dataclass(frozen=True)
class Read:
    """A load, with its enclosing stage and reductions, outermost first."""

    load: LoadOp
    domains: tuple[DomainOp, ...]
    guards: tuple[Index, ...]
    """The conditions of the enclosing `loop.if` ops, whichever branch contains the load."""

    @property
    def guarded(self) -> bool:
        return bool(self.guards)

    @property
    def source(self) -> SSAValue:
        return self.load.source

    @property
    def index(self) -> tuple[Index, ...]:
        return self.load.index.data

    @property
    def axes(self) -> AxisList:
        return tuple(axis for domain in self.domains for axis in domain.axes.data)

    @property
    def ranges(self) -> Ranges:
        return Ranges().with_axes(self.axes)

    @cached_property
    def address(self) -> Index:
        return self.ranges.simplify(flatten(self.index, spec_of(self.source).shape))

    @property
    def blocks(self) -> dict[str, int]:
        """The block size of each axis that the address uses only as `axis floordiv size`."""
        if not any(map(get_outer_calls, self.index)):
            return {}
        blocks: dict[str, int] = {}
        address = self.address
        for call in get_outer_calls(address):
            dividend, divisor = call.args[:2]
            name = None if isinstance(dividend, int) else dividend.factor
            if call.function == "floordiv" and name and isinstance(divisor, int):
                others = map_factors(address, {str(call): 0}.get)
                blocks |= {} if name in variables(others) else {name: divisor}
        return blocks


def collect_stage_reads(stage: StageOp) -> list[Read]:
    def collect_reads(block: Block, domains: tuple[DomainOp, ...], guards: Shape) -> Iterator[Read]:
        for op in block.ops:
            if isinstance(op, LoadOp):
                yield Read(op, domains, guards)
            elif isinstance(op, ReduceOp):
                yield from collect_reads(op.block, (*domains, op), guards)
            elif isinstance(op, IfOp) and isinstance(condition := op.condition.owner, HoldsOp):
                for body in op.regions:
                    yield from collect_reads(body.block, domains, (*guards, condition.index.data))

    return list(collect_reads(stage.block, (stage,), ()))


def collect_reductions(stage: StageOp) -> list[ReduceOp]:
    return [op for op in collect_nested_ops(stage) if isinstance(op, ReduceOp)]


def get_tensor_consumers(tensor: SSAValue) -> list[Operation]:
    """Return the ops in the block of `tensor` that use it, directly or in a nested region."""
    block = tensor.owner if isinstance(tensor.owner, Block) else tensor.owner.parent
    readers: dict[Operation, None] = {}
    for use in tensor.uses:
        op = use.operation
        while op.parent is not block and (parent := op.parent_op()):
            op = parent
        readers[op] = None
    return list(readers)


def is_view(stage: DomainOp) -> bool:
    """Return whether the body of `stage` is a single region-free op, such as a load or constant."""
    first_op = stage.block.first_op
    return first_op is not None and first_op.next_op is stage.block.last_op and not first_op.regions


def match_index_expression(value: SSAValue) -> Index | None:
    """Return the integer `value` as an index expression over axes, or None if it is not one."""
    op, dtype = value.owner, get_dtype(value)
    if dtype.kind != "i" or dtype.itemsize < 4:
        return None
    if isinstance(op, IndexOp):
        return op.index.data
    if isinstance(op, CastOp):
        return match_index_expression(op.operands[0])
    if isinstance(op, FunctionOp) and op.FUNCTION.name in ("add", "sub"):
        left, right = map(_match_small_index, op.operands)
        if left is not None and right is not None:
            return left + right if op.FUNCTION.name == "add" else left - right
    return None


def _match_small_index(value: SSAValue) -> Index | None:
    """Return `value` as an index expression, only if it is too small to overflow."""
    if isinstance(value.owner, CastOp):
        return match_index_expression(value)
    if isinstance(value.owner, ConstantOp) and abs(value.owner.number.value) < 2**20:
        return int(value.owner.number.value)
    return value.owner.index.data if isinstance(value.owner, IndexOp) else None


def has_guards(stage: StageOp) -> bool:
    return any(isinstance(op, IfOp) for op in stage.block.ops)


def estimate_op_cost(op: Operation) -> int:
    """Return the approximate instruction count of `op`, excluding its regions."""
    if isinstance(op, FunctionOp):
        parent = op.parent_op() if op.name == "loop.mul" else None
        is_fused = isinstance(parent, ReduceOp) and parent.fused_product is op
        return 0 if is_fused else op.FUNCTION.cost
    return int(isinstance(op, LoadOp | CastOp | IndexOp | HoldsOp | IfOp | ReduceOp))


def is_accumulated_product(op: Operation) -> bool:
    """Return whether `op` is the `loop.mul` that its parent reduction sums."""
    parent = op.parent_op() if op.name == "loop.mul" else None
    return isinstance(parent, ReduceOp) and parent.product is op


def estimate_instruction_count(block: Block, ranges: Ranges) -> Index:
    """Return an upper estimate of the scalar instruction count of one execution of `block`."""
    total: Index = 0
    for op in block.ops:
        total += estimate_op_cost(op)
        if isinstance(op, ReduceOp):
            trip_count = product(ranges.compute_upper_bound(extent) for _, extent in op.axes.data)
            total += trip_count * (
                1 + estimate_instruction_count(op.block, ranges.with_axes(op.axes.data))
            )
        elif isinstance(op, IfOp):
            total += estimate_instruction_count(op.then_body.block, ranges)
    return total


def get_widest_itemsize(stage: StageOp) -> int:
    """Return the item size that sets the lane count: the widest float, else the widest type."""
    dtypes = {get_dtype(op.results[0]) for op in collect_nested_ops(stage) if op.results}
    floats = [dtype for dtype in dtypes if get_dtype_kind(dtype) == "f"]
    return max(dtype.itemsize for dtype in floats or dtypes)


def round_up_lane_count(lanes: int, itemsize: int, register_bytes: int = CACHE_LINE_BYTES) -> int:
    """Round `lanes` up to a count that loads without assembling a register from partial loads.

    The default `register_bytes` is valid on every target.
    """
    unit = min(1 << (lanes - 1).bit_length(), register_bytes // max(itemsize, 4))
    return ceil(lanes / unit) * unit


def split_lane_offsets(address: Index, lanes: int) -> tuple[Index, list[int]] | None:
    """Split `address` into a uniform base and a constant offset per lane, or return None."""
    uniform: list[tuple[Monomial, int]] = []
    varying: list[tuple[Monomial, int]] = []
    for term in get_terms(address):
        names = variables(from_terms([term]))
        if LANE in names and len(names) > 1:
            return None
        (varying if names <= {LANE} else uniform).append(term)
    offsets = evaluate(from_terms(varying), {LANE: np.arange(lanes)})
    return from_terms(uniform), np.broadcast_to(offsets, lanes).tolist()


def is_blocked(stage: StageOp, axis: str) -> bool:
    """Return whether a load divides `axis`, so that vectors along it should be block-aligned."""
    indices = (index for load in stage.loads() for index in load.index.data)
    return any(
        axis in variables(*call.args) for index in indices for call in get_outer_calls(index)
    )


def find_covering_read(producer: StageOp, consumer: StageOp) -> Read | None:
    """Return the read of `producer` in `consumer`, if it loads each element once, in vectors."""
    reads = [read for read in collect_stage_reads(consumer) if read.source is producer.result]
    if len(reads) != 1 or reads[0].guarded or collect_reductions(producer):
        return None
    (read,) = reads
    visited = {var(name): extent for name, extent in read.axes if extent != 1}
    shape = spec_of(producer.result).shape
    stored = [(i, extent) for i, extent in zip(read.index, shape, strict=True) if extent != 1]
    vector = [var(name) for domain in read.domains for name in domain.vector_axes]
    is_vectorized = vector and [i for i, _ in stored[-len(vector) :]] == vector
    return (
        read if is_vectorized and len(stored) == len(visited) and dict(stored) == visited else None
    )


def compute_structural_key(stages: Iterable[StageOp]) -> Hashable:
    """Return a key that is equal for `stages` that differ only in which tensors they read."""
    value_ids: dict[SSAValue, int] = {}
    parts: list[Hashable] = []
    for stage in stages:
        for op in collect_nested_ops(stage):
            for value in (*op.operands, *op.results):
                if value not in value_ids:
                    value_ids[value] = len(value_ids)
                    parts.append(value.type)
                parts.append(value_ids[value])
            parts.append((op.name, *op.properties.items()))
    return tuple(parts)


def find_panel_read(stage: StageOp) -> Read | None:
    """Return the load that streams vectors from a packed operand `[..., panel, *reduced, lane]`."""
    for read in collect_stage_reads(stage):
        reduced = [var(name) for name, _ in read.axes[len(stage.names) :]]
        in_order = reduced and [*read.index[-len(reduced) - 1 : -1]] == reduced
        if in_order and stage.lanes:
            dtype, shape = spec_of(read.source)
            lanes = stage.lanes.data
            if shape[-1] in range(lanes, round_up_lane_count(lanes, dtype.itemsize) + 1):
                return read
    return None
