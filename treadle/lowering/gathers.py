"""Lowers gathers. The indices of a resize or a padding mostly lie within one register."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate

import numpy as np
from xdsl.dialects import arith, llvm, memref, vector
from xdsl.ir import SSAValue

from treadle.dialects import upstream
from treadle.dialects.types import BOOL, INT32, INT64, get_dtype, get_lane_count, make_value_type
from treadle.lowering.emitter import INDEX, Emitter, get_bits_dtype
from treadle.runtime.target import Target

_MASKING_BYTES = 64
"""From this vector width on, every processor has masked gathers, and masked loads of bytes."""
_PERMUTES = {32: "llvm.x86.avx2.permd", 64: "llvm.x86.avx512.permvar.si.512"}


@dataclass(frozen=True)
class Gatherer:
    e: Emitter
    target: Target
    buffer: SSAValue

    def emit_gather(self, indices: SSAValue, mask: SSAValue | None = None) -> SSAValue:
        e, lanes = self.e, get_lane_count(indices) or 1
        if mask is None and self.target.slow_gathers:
            # Extracting the indices two at a time is faster, but LLVM 22 miscompiles that.
            scalars = [e.extract(indices, lane) for lane in range(lanes)]
            return self._load_scalars(e.op(arith.IndexCastOp, x, to=INDEX) for x in scalars)
        width = self.target.lanes(max(get_dtype(self.buffer).itemsize, INT32.itemsize))
        if mask is None and lanes > width and lanes.bit_count() > 1:
            # LLVM would assemble the index vector lane by lane.
            *whole, _ = e.registers(indices, width)
            rest = e.shuffle(indices, indices, range(len(whole) * width, lanes))
            return e.join([*map(self.emit_gather, (*whole, rest))])
        zeros = e.constant(0, make_value_type(get_dtype(self.buffer), lanes))
        if mask is None or self.target.vector_bytes >= _MASKING_BYTES:
            mask = mask or e.constant(True, make_value_type(BOOL, lanes))
            operands = [self.buffer, e.constant(0, INDEX), indices, mask, zeros]
            gather = upstream.GatherOp.create(operands=operands, result_types=[zeros.type])
            return e.add(gather).result
        # LLVM would branch on every lane. If any is read at all, the others may read element 0.
        return e.branch(
            e.any(mask),
            lambda: e.select(mask, self.emit_gather(e.select(mask, indices, 0)), zeros),
            lambda: zeros,
        )

    def strided(self, first: SSAValue, stride: SSAValue, lanes: int) -> SSAValue:
        indices = accumulate([first, *[stride] * (lanes - 1)], partial(self.e.op, arith.AddiOp))
        return self._load_scalars(indices)

    def _load_scalars(self, indices: Iterable[SSAValue]) -> SSAValue:
        e, dtype = self.e, get_dtype(self.buffer)
        loads = [e.op(memref.LoadOp, self.buffer, x, to=make_value_type(dtype)) for x in indices]
        return e.op(upstream.FromElementsOp, *loads, to=make_value_type(dtype, len(loads)))

    def gather_or_permute(self, indices: SSAValue) -> SSAValue:
        """Load and permute where each register's `indices` ascend by less than its length."""
        e, lanes, itemsize = self.e, get_lane_count(indices) or 1, get_dtype(self.buffer).itemsize
        width = self.target.lanes(max(itemsize, INT32.itemsize))
        can_mask = itemsize >= INT32.itemsize or self.target.vector_bytes >= _MASKING_BYTES
        if self.target.vector_bytes not in _PERMUTES or not can_mask or lanes < width // 2:
            return self.emit_gather(indices)
        windows = [*map(self._compute_window, e.registers(indices, width))]
        out_of_range = [e.cmpi("ugt", offsets, max_offset) for _, offsets, max_offset in windows]
        return e.branch(
            e.any(reduce(partial(e.op, arith.OrIOp), out_of_range)),
            lambda: self.emit_gather(indices),
            lambda: e.join([self._load_and_permute(*window) for window in windows], lanes),
        )

    def _compute_window(self, indices: SSAValue) -> Sequence[SSAValue]:
        """Return the first index, each lane's offset from it, and the maximum readable offset."""
        e, width = self.e, get_lane_count(indices) or 1
        offsets = e.op(arith.SubiOp, indices, e.shuffle(indices, indices, [0] * width))
        max_offset = e.op(
            arith.MinUIOp, e.shuffle(offsets, offsets, [width - 1] * width), width - 1
        )
        return e.extract(indices, 0), offsets, max_offset

    def _load_and_permute(
        self, first: SSAValue, offsets: SSAValue, max_offset: SSAValue
    ) -> SSAValue:
        e, dtype, width = self.e, get_dtype(self.buffer), get_lane_count(offsets) or 1
        mask = e.cmpi("ule", e.table(np.arange(width, dtype=get_dtype(max_offset))), max_offset)
        zeros = e.constant(0, make_value_type(dtype, width))
        operands = [self.buffer, e.op(arith.IndexCastOp, first, to=INDEX), mask, zeros]
        load = e.add(vector.MaskedLoadOp.create(operands=operands, result_types=[zeros.type]))
        lane_dtype = INT64 if dtype.itemsize == INT64.itemsize else INT32
        window = e.resize(
            e.bitcast(load.results[0], get_bits_dtype(dtype)), lane_dtype, signed=False
        )
        offsets = e.resize(offsets, lane_dtype, signed=False)
        if lane_dtype == INT64:  # Element n is the i32 lanes 2n and 2n + 1.
            offsets = e.op(arith.AddiOp, e.op(arith.MuliOp, offsets, 2 << 32 | 2), 1 << 32)
        i32_type = make_value_type(INT32, self.target.lanes(INT32.itemsize))
        arguments = [e.op(vector.BitcastOp, x, to=i32_type) for x in (window, offsets)]
        call = llvm.CallIntrinsicOp(_PERMUTES[self.target.vector_bytes], arguments, [i32_type])
        permuted = e.op(vector.BitcastOp, e.add(call).results[0], to=window.type)
        return e.bitcast(e.resize(permuted, get_bits_dtype(dtype), signed=False), dtype)
