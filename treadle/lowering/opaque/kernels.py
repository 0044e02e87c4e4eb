"""Turns each opaque op into the launch of a kernel in nest form. Equal ops share one kernel.

%y = graph.scan %x add axis = 0       =>    %y = loop.launch @scan with %x : tensor<64xf32>
                                            ...
                                            func.func private @scan(%x: memref<?xf32>, ...
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import CopyOp, GraphOp, Kind, UpdateSliceOp
from treadle.dialects.graph.indexing import OrderingOp, ScanOp, ScatterOp
from treadle.dialects.loop import KeepOp, LaunchOp, LoopBuilder
from treadle.dialects.loop.builder import Values
from treadle.dialects.program import get_entry_function, get_module_functions, walk_tensor_ops
from treadle.dialects.types import make_buffer_type, make_tensor_type, spec_of
from treadle.lowering.opaque.lines import Step
from treadle.lowering.opaque.scan import build_scan
from treadle.lowering.opaque.scatter import plan_scatter_steps
from treadle.lowering.opaque.sort import plan_sort_steps
from treadle.lowering.opaque.update import build_copy, build_update
from treadle.passes.copies import insert_copies
from treadle.passes.storage import get_tied_operands
from treadle.runtime.target import Target, find_target

_BUILDERS: Mapping[type[GraphOp], Callable[..., None]] = {
    ScanOp: build_scan,
    UpdateSliceOp: build_update,
    CopyOp: build_copy,
}


@dataclass(frozen=True)
class BuildOpaqueKernelsPass(ModulePass):
    """Generate a kernel in nest form for each scan, sort, argsort, scatter and slice update.

    The last two work in place, as loops do. Where that is not allowed, they are given a copy.
    """

    name = "build-opaque-kernels"

    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry, functions = get_entry_function(op), get_module_functions(op)
        for keep in [x for x in walk_tensor_ops(entry.body.block) if isinstance(x, KeepOp)]:
            Rewriter.erase_op(keep)
        insert_copies(entry)
        kernels: dict[Hashable, str] = {}
        ops = walk_tensor_ops(entry.body.block)
        for opaque in [x for x in ops if isinstance(x, GraphOp) and x.KIND is Kind.OPAQUE]:
            b, tensors = LoopBuilder.before_op(opaque), list[SSAValue](opaque.operands)
            for number, step in enumerate(_plan_steps(opaque, find_target(self.target))):
                key = (
                    opaque.name,
                    frozenset(opaque.properties.items()),
                    *opaque.operand_types,
                    number,
                )
                if key not in kernels:
                    stem = opaque.name.removeprefix("graph.")
                    name = next(name for n in count() if (name := f"{stem}_{n}") not in functions)
                    kernels[key], functions[name] = name, _build_kernel(name, opaque, tensors, step)
                    op.body.block.add_op(functions[name])
                attributes = {"kernel": kernels[key], "reuses": step.reuses or None}
                types = [*map(make_tensor_type, step.results)]
                tensors = [*b.emit(LaunchOp, tensors, types, (), **attributes).results]
            Rewriter.replace_op(opaque, (), tensors[:1])


def _plan_steps(op: GraphOp, target: Target) -> list[Step]:
    if isinstance(op, OrderingOp):
        return plan_sort_steps(op, target)
    if isinstance(op, ScatterOp):
        return plan_scatter_steps(op, target)
    build = partial(_BUILDERS[type(op)], op, target)
    return [Step(build, [op.spec], [*get_tied_operands(op).values()])]


def _build_kernel(name: str, op: GraphOp, operands: Values, step: Step) -> FuncOp:
    specs = [*map(spec_of, operands), *step.results]
    body = Block(arg_types=[make_buffer_type(spec.dtype) for spec in specs])
    b = LoopBuilder(body)
    b.location = op.location
    step.build(b, body.args)
    b.insert(ReturnOp())
    kernel = FuncOp(name, (body.arg_types, ()), Region(body), "private")
    kernel.location = op.location
    return kernel
