"""Lowers the `loop` dialect, after which only upstream MLIR remains."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from treadle.dialects.locations import attach_error_location
from treadle.dialects.program import get_entry_function, get_module_functions
from treadle.lowering.entry import build_launcher, build_measure, build_thunk
from treadle.lowering.functions import Kernel, lower_helper, lower_kernel
from treadle.lowering.interface import Interface
from treadle.lowering.run import build_run
from treadle.runtime.target import find_target


@dataclass(frozen=True)
class ConvertLoopToAffinePass(ModulePass):
    """Lowers kernels in nest form, and gives the entry the interface that the runtime calls.

        loop.for i0 < N {                           affine.for %i0 = 0 to %N {
          %0 = loop.load %x[i0 * 8]           ->      %at = affine.apply (d0) -> (d0 * 8) (%i0)
                 : vector<8xf32>                      %0 = vector.load %x[%at]
          ...                                         ...

    The entry becomes `@treadle_measure` and `@treadle_run`. That calls `@k.launch` for each launch
    of a kernel `@k`, which has the runtime's threads call `@k.thunk`, which calls `@k`.
    """

    name = "convert-loop-to-affine"

    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, entry = find_target(self.target), get_entry_function(op)
        interface = Interface(entry)
        symbols = interface.sizes
        kernels: dict[str, Kernel] = {}
        lowered: list[FuncOp] = []
        for name, function in get_module_functions(op).items():
            with attach_error_location(function):
                if kernel := Kernel.of(function):
                    kernels[name] = kernel
                    lowered.append(lower_kernel(kernel, target))
                    lowered += [build_thunk(kernel, symbols), build_launcher(kernel, symbols)]
                elif function is not entry:
                    lowered.append(lower_helper(function, target))
        with attach_error_location(entry):
            lowered += [
                build_run(entry, kernels, interface),
                build_measure(entry, kernels, interface.signature.symbols),
            ]
        op.body.detach_block(0)
        op.body.add_block(Block(lowered))
        op.attributes.clear()
        interface.attach_to(op)
