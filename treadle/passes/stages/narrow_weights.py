"""Stores weights in 16 bits where that is lossless and the kernel is bound by loading them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from treadle.dialects.graph import ConstantOp, get_constant_array
from treadle.dialects.index import variables
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.loop.analysis import Read, collect_stage_reads, is_accumulated_product
from treadle.dialects.program import get_entry_function
from treadle.dialects.types import BFLOAT16, FLOAT16, FLOAT32, Array
from treadle.passes.stages.cloning import collect_stages, erase_unused_ops

_MAX_READS = 32
"""Beyond this many uses of each weight, widening it costs more than fetching it."""
_SAMPLE_COUNT = 64


@dataclass(frozen=True)
class NarrowWeightsPass(ModulePass):
    """Halves float32 weights that bfloat16 or float16 holds exactly, as a 16-bit checkpoint's do.

    ```
    %w = graph.constant dense<[[0.5, -3.0, ...]]> : tensor<256x256xf32>
    loop.stage [i0: 256] vectorize = [i0] ... { ... %w[r0, i0] ... }
    ```
    becomes
    ```
    %w = graph.constant dense<[[0.5, -3.0, ...]]> : tensor<256x256xbf16>
    loop.stage [i0: 256] vectorize = [i0] ... { ... cast(%w[r0, i0]) ... }
    ```
    """

    name = "narrow-weights"
    min_bytes: int = 1 << 17

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function, narrowed = get_entry_function(op), cache(self._narrow_constant)
        for read in [
            read for stage in collect_stages(function) for read in collect_stage_reads(stage)
        ]:
            if _is_streamed(read) and (weights := narrowed(read.source)):
                b = LoopBuilder.before_op(read.load)
                Rewriter.replace_op(read.load, [], [b.cast(b.load(weights, read.index), FLOAT32)])
        erase_unused_ops(function)

    def _narrow_constant(self, tensor: SSAValue) -> SSAValue | None:
        array = get_constant_array(tensor)
        if array is None or array.dtype != FLOAT32 or array.nbytes < self.min_bytes:
            return None
        if _narrow_losslessly(array.flat[:: array.size // _SAMPLE_COUNT + 1]) is None:
            return None
        if (narrow_array := _narrow_losslessly(array)) is None:
            return None
        assert isinstance(tensor.owner, ConstantOp)
        constant = ConstantOp.of(narrow_array)
        constant.location = tensor.owner.location
        Rewriter.insert_op(constant, InsertPoint.after(tensor.owner))
        return constant.result


def _is_streamed(read: Read) -> bool:
    """Return whether a contraction loads vectors of `read`, each few or unknown times."""
    used = variables(*read.index)
    is_vector = any(used.intersection(domain.vector_axes) for domain in read.domains)
    repeats = [extent for name, extent in read.axes if name not in used]
    is_few = math.prod(n for n in repeats if isinstance(n, int)) <= _MAX_READS
    is_product = any(is_accumulated_product(use.operation) for use in read.load.result.uses)
    return is_product and is_vector and is_few and not read.load.loaded_indices


def _narrow_losslessly(array: Array) -> Array | None:
    if not np.bitwise_or.reduce(array.view(np.uint32), None) & 0xFFFF:
        upper: Array = array.view([("lower", np.uint16), ("upper", BFLOAT16)])["upper"]
        return upper
    with np.errstate(over="ignore"):
        narrow_array = array.astype(FLOAT16)
    return narrow_array if np.array_equal(narrow_array, array) else None
