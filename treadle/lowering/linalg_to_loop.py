"""Imports static linalg on tensors, as other compilers print it, by turning each op into stages.

%y = linalg.generic {indexing_maps = [(i, k) -> (i, k), (i, k) -> (i)], ...}
    ins(%x : tensor<4x8xf32>) outs(%init : tensor<4xf32>) { ... arith.addf %in, %out ... }

=>  %y = loop.stage [i0: 4] {
      %0 = loop.reduce add [r0: 8] { ... loop.load %x[i0, r0] ... } : f32
      %1 = loop.load %init[i0] : f32
      %2 = loop.add %1, %0 : f32
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from treadle.dialects.program import get_entry_function

_IMPORTED = ("linalg.", "tensor.", "arith.", "builtin.unregistered")


@dataclass(frozen=True)
class ConvertLinalgToLoopPass(ModulePass):
    """Turn the linalg, tensor, arith and math ops of the entry function into stages."""

    name = "convert-linalg-to-loop"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry = get_entry_function(op)
        if any(inner.name.startswith(_IMPORTED) for inner in entry.body.ops):
            from treadle.lowering.linalg.tensors import convert_function

            convert_function(entry)
