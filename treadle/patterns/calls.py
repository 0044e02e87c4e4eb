"""What a replacement may call besides NumPy: a kernel of `loop` stages, or an external function."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import GraphOp
from treadle.dialects.graph.control import CallOp
from treadle.dialects.index import Expr, Index
from treadle.dialects.locations import get_op_location
from treadle.dialects.loop import StageOp
from treadle.dialects.program import get_return_op, substitute_sizes
from treadle.dialects.types import Array, Spec, spec_of
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.numpy.trace import get_operand_trace

# A trace calls the kernel by name until the sizes at the match are known.
_KERNELS = WeakValueDictionary[str, FuncOp]()


def call_external(name: str, *arguments: ArrayLike, like: Array | Sequence[Array]) -> object:
    """Call what `register_external` registered. `like` has the shape and dtype of each result."""
    templates = like if isinstance(like, Sequence) else [like]
    results = call_named(name, arguments, [Spec(np.dtype(x.dtype), x.shape) for x in templates])
    return results if isinstance(like, Sequence) else results[0]


def call_named(
    name: str, arguments: Sequence[object], results: Sequence[Spec]
) -> tuple[object, ...]:
    trace = get_operand_trace(*arguments)
    operands = [trace.tracer(argument).value for argument in arguments]
    return tuple(map(trace.array, trace.builder.call(name, operands, results)))


def register_inlined(kernel: FuncOp) -> str:
    """Register `kernel` by weak reference, and return the name by which a trace calls it."""
    for op in list(kernel.body.ops)[:-1]:
        if not isinstance(op, StageOp | GraphOp):
            message = f"a kernel holds loop.stage and graph ops, or launches, not {op.name}"
            raise UnsupportedError(message, get_op_location(op))
    _KERNELS[name := f"treadle.kernel.{id(kernel)}"] = kernel
    return name


def infer_kernel_results(kernel: FuncOp, argument_specs: Sequence[Spec]) -> list[Spec]:
    sizes = _bind_sizes(kernel, argument_specs)
    return [spec_of(x).with_substituted_sizes(sizes) for x in get_return_op(kernel).operands]


def _bind_sizes(kernel: FuncOp, argument_specs: Sequence[Spec]) -> dict[str, Index]:
    declared = [spec_of(argument) for argument in kernel.args]
    sizes = {
        dim.factor: extent
        for declared_spec, argument_spec in zip(declared, argument_specs, strict=False)
        for dim, extent in zip(declared_spec.shape, argument_spec.shape, strict=False)
        if isinstance(dim, Expr) and dim.factor
    }
    if [spec.with_substituted_sizes(sizes) for spec in declared] != list(argument_specs):
        expected, actual = (", ".join(map(str, specs)) for specs in (declared, argument_specs))
        raise ShapeError(f"the kernel @{kernel.sym_name.data} takes {expected}, not {actual}")
    return sizes


def inline_kernels(function: FuncOp) -> None:
    for call in list(function.body.ops):
        if isinstance(call, CallOp) and (kernel := _KERNELS.get(call.callee.data)):
            sizes = _bind_sizes(kernel, [spec_of(x) for x in call.operands])
            values: dict[SSAValue, SSAValue]
            values = dict(zip(kernel.args, call.operands, strict=True))
            *ops, return_op = (op.clone(values) for op in kernel.body.ops)
            for op in ops:
                substitute_sizes(op, sizes)
            Rewriter.replace_op(call, ops, list(return_op.operands))
            return_op.drop_all_references()
