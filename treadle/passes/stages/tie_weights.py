"""Stores only once a table that is also a matmul's weights, like a language model's embeddings."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import ConstantOp, get_constant_array
from treadle.dialects.index import var, variables
from treadle.dialects.loop import LoadOp, LoopBuilder
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import Array, get_dtype
from treadle.passes.stages.cloning import collect_stages, erase_unused_ops


@dataclass(frozen=True)
class TieWeightsPass(ModulePass):
    """Looks a table's rows up in packed weights that hold the same numbers, and drops the table.

    ```
    loop.load %table[v0, i1] with %row
    ```
    becomes, with panels of 32 rows,
    ```
    loop.load %packed[v0, i1, v1] with %row / 32, %row % 32
    ```
    """

    name = "tie-weights"
    min_bytes: int = 1 << 20

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = get_entry_function(op)
        constants = [x for x in function.body.ops if isinstance(x, ConstantOp)]

        @cache
        def find_packed_copy(tensor: SSAValue) -> ConstantOp | None:
            table = get_constant_array(tensor)
            if table is None or table.nbytes < self.min_bytes:
                return None
            if not all(_is_row_lookup(use.operation) for use in tensor.uses):
                return None
            return next((x for x in constants if _is_packed(table, x.array)), None)

        for load in [load for stage in collect_stages(function) for load in stage.loads()]:
            if packed := find_packed_copy(load.source):
                function.body.block.detach_op(packed)
                Rewriter.insert_op(packed, InsertPoint.at_start(function.body.block))
                _redirect_lookup(packed, load)
        erase_unused_ops(function)


def _is_row_lookup(op: Operation) -> bool:
    if not isinstance(op, LoadOp) or len(op.loaded_indices) != 1 or len(op.index.data) != 2:
        return False
    row, column = op.index.data
    return row == var("v0") and "v0" not in variables(column)


def _is_packed(table: Array, panels: Array) -> bool:
    """Whether `panels[n, column, lane]` is the table's row `n * width + lane`, bit for bit."""
    if panels.ndim != 3 or not panels.size or not np.can_cast(panels.dtype, table.dtype):
        return False
    (rows, columns), width = table.shape, panels.shape[2]
    return panels.shape[:2] == (math.ceil(rows / width), columns) and all(
        panel.T[: rows - start].astype(table.dtype).tobytes() == table[start:][:width].tobytes()
        for start, panel in zip(range(0, rows, width), panels, strict=True)
    )


def _redirect_lookup(panels: ConstantOp, load: LoadOp) -> None:
    b, (row,) = LoopBuilder.before_op(load), load.loaded_indices.values()
    indices = [b.apply(name, row, panels.array.shape[2]) for name in ("trunc_div", "rem")]
    element = b.load(panels.result, (var("v0"), load.index.data[1], var("v1")), indices)
    Rewriter.replace_op(load, [], [b.cast(element, get_dtype(load.result))])
