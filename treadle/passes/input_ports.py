"""Describes the entry's inputs as `Port`s, with the integer ranges for random inputs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from treadle.dialects.graph import BindIndexOp, CastOp, ConcatOp, GatherOp, PadOp, ViewOp
from treadle.dialects.graph.indexing import IndexedOp
from treadle.dialects.index import evaluate
from treadle.dialects.program import get_input_names, get_input_ranges, walk_tensor_ops
from treadle.dialects.types import get_dtype, has_shape, spec_of
from treadle.runtime.artifact import Port


def make_port(name: str, tensor: SSAValue, limits: tuple[int, int] | None = None) -> Port:
    dtype, shape = spec_of(tensor)
    return Port(name, dtype, tuple(d if isinstance(d, int) else str(d) for d in shape), limits)


def get_input_ports(entry: FuncOp, sizes: Mapping[str, int] | None = None) -> list[Port]:
    limits, named = (
        compute_input_limits(entry, sizes),
        zip(get_input_names(entry), entry.args, strict=True),
    )
    return [make_port(name, argument, limits.get(name)) for name, argument in named]


def compute_input_limits(
    entry: FuncOp, sizes: Mapping[str, int] | None = None
) -> dict[str, tuple[int, int]]:
    """Return declared ranges, narrowed to the axes that inputs index. Unknown sizes count as 1."""
    limits = get_input_ranges(entry)
    extents = _find_indexed_extents(entry, defaultdict(lambda: 1, sizes or {}))
    for name, arg in zip(get_input_names(entry), entry.args, strict=True):
        if arg in extents and get_dtype(arg).kind in "iu":
            low, high = limits.get(name, (0, int(np.iinfo(get_dtype(arg)).max)))
            if max(low, -extents[arg]) <= min(high, extents[arg] - 1):
                limits[name] = max(low, -extents[arg]), min(high, extents[arg] - 1)
    return limits


def _find_indexed_extents(entry: FuncOp, sizes: Mapping[str, int]) -> dict[SSAValue, int]:
    """Map each tensor that is used as an index to the smallest extent that it indexes."""
    extents: dict[SSAValue, int] = {}

    def limit(value: SSAValue, extent: int) -> None:
        extents[value] = min(extents.get(value, extent), extent)

    for op in reversed(list(walk_tensor_ops(entry.body.block))):
        for result in filter(extents.__contains__, op.results):
            copied = _get_copied_operands(op)
            # Through arithmetic, only zero and one are likely to stay in range.
            for operand in op.operands if copied is None else copied:
                limit(operand, extents[result] if copied else min(extents[result], 2))
        if isinstance(op, IndexedOp) and has_shape(op.operands[0]):
            for index, extent in op.get_index_limits():
                limit(index, int(evaluate(extent, sizes)))
        elif isinstance(op, BindIndexOp):
            limit(op.value, int(evaluate(op.limit.data, sizes)))
    return extents


def _get_copied_operands(op: Operation) -> list[SSAValue] | None:
    if isinstance(op, GatherOp):
        return [op.operands[0]]
    return list(op.operands) if isinstance(op, ViewOp | CastOp | ConcatOp | PadOp) else None
