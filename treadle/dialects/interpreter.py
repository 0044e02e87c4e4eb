"""Runs graphs and stages on NumPy arrays. On graphs, this is the oracle."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects import graph
from treadle.dialects.index import Expr, Index, evaluate
from treadle.dialects.locations import attach_error_location
from treadle.dialects.loop import CheckOp, KeepOp, LaunchOp, StageOp
from treadle.dialects.loop.evaluate import evaluate_stage
from treadle.dialects.loop.stages import NO_INVALID_INDEX
from treadle.dialects.program import (
    evaluate_shape,
    get_entry_function,
    get_module_functions,
    get_return_op,
)
from treadle.dialects.settings import get_custom_error
from treadle.dialects.types import FLOAT64, Array, DType, get_dtype, get_dtype_kind, spec_of
from treadle.errors import UnsupportedError, make_check_error
from treadle.runtime.externals import call_external


def interpret(module: ModuleOp, inputs: Sequence[Array], *, widen: bool = False) -> list[Array]:
    """Run the entry function on `inputs`. With `widen`, compute all floats in float64."""
    entry = get_entry_function(module)
    sizes = bind_sizes(entry.args, inputs)
    return Interpreter(sizes, get_module_functions(module), widen=widen).call(entry, inputs)


def bind_sizes(tensors: Sequence[SSAValue], arrays: Sequence[Array]) -> dict[str, int]:
    return {
        dim.factor: extent
        for tensor, array in zip(tensors, arrays, strict=True)
        for dim, extent in zip(spec_of(tensor).shape, array.shape, strict=True)
        if isinstance(dim, Expr) and dim.factor
    }


class Interpreter:
    def __init__(
        self,
        sizes: Mapping[str, int] | None = None,
        kernels: Mapping[str, FuncOp] | None = None,
        *,
        widen: bool = False,
    ) -> None:
        self.sizes = dict(sizes or {})
        self.kernels = kernels or {}
        self.widen = widen

    def dtype_for(self, value: SSAValue) -> DType:
        dtype = get_dtype(value)
        return FLOAT64 if self.widen and get_dtype_kind(dtype) == "f" else dtype

    def _cast_to_value_dtype(self, array: Array, value: SSAValue) -> Array:
        return np.asarray(array).astype(self.dtype_for(value), copy=False)

    def call(self, function: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        tensors = self.trace(function, inputs)
        return [tensors[value] for value in get_return_op(function).operands]

    def trace(self, function: FuncOp, inputs: Sequence[Array]) -> dict[SSAValue, Array]:
        """Run `function` on `inputs` and return the value of every tensor in it."""
        return self._run_ops(
            function.body.block,
            map(self._cast_to_value_dtype, inputs, function.args, strict=True),
            {},
        )

    def _run_ops(
        self, block: Block, arguments: Iterable[Array], outer: Mapping[SSAValue, Array]
    ) -> dict[SSAValue, Array]:
        tensors = dict(outer)
        tensors.update(zip(block.args, arguments, strict=True))
        for op in list(block.ops)[:-1]:
            tensors.update(zip(op.results, self.run(op, tensors), strict=True))
        return tensors

    def run(self, op: Operation, tensors: Mapping[SSAValue, Array]) -> list[Array]:
        """Run `op` on its inputs in `tensors` and return its results."""
        arrays = [tensors[operand] for operand in op.operands]
        with attach_error_location(op), np.errstate(all="ignore"):
            match op:
                case graph.GraphOp():
                    compute = op.evaluate_wide if self.widen else op.evaluate
                    return [self._cast_to_value_dtype(compute(self.sizes, *arrays), op.result)]
                case StageOp():
                    return [evaluate_stage(op, tensors, self.sizes, self.dtype_for)]
                case LaunchOp():
                    return self.call(self.kernels[op.kernel.data], arrays)
                case CheckOp():
                    if arrays[0] != NO_INVALID_INDEX:
                        limit = self.size(op.limit.data)
                        raise make_check_error(int(arrays[0]), limit, *get_custom_error(op))
                    return []
                case KeepOp():
                    return []
                case graph.ControlOp():
                    return self._run_control_op(op, arrays, tensors)
            raise UnsupportedError("only graphs and stages can be interpreted")

    def size(self, size: Index) -> int:
        return int(evaluate(size, self.sizes))

    def run_body(
        self, block: Block, arrays: Sequence[Array], outer: Mapping[SSAValue, Array]
    ) -> list[Array]:
        tensors = self._run_ops(block, arrays, outer)
        return [tensors[value] for value in graph.get_yield_op(block).operands]

    def _run_control_op(
        self, op: graph.ControlOp, arrays: list[Array], tensors: Mapping[SSAValue, Array]
    ) -> list[Array]:
        match op:
            case graph.IfOp():
                region = op.then_body if arrays[0] else op.else_body
                return self.run_body(region.block, arrays[1:], tensors)
            case graph.ForOp():
                for iteration in range(self.size(op.extent.data)):
                    self.sizes[op.variable.data] = iteration
                    arrays = self.run_body(op.block, arrays, tensors)
                return arrays
            case graph.WhileOp():
                while arrays[0]:
                    arrays = self.run_body(op.block, arrays[1:], tensors)
                return arrays[1:]
            case graph.BindSizeOp():
                size = int(arrays[0])
                limit = self.size(op.limit.data) if op.limit else size
                min_size = self.sizes.get(op.variable.data, 0) if op.monotonic else 0
                self.sizes[op.variable.data] = max(min(size, limit), min_size)
            case graph.BindIndexOp():
                index, limit = int(arrays[0]), self.size(op.limit.data)
                if not -limit <= index < limit:
                    raise make_check_error(index, limit)
                self.sizes[op.variable.data] = index % limit
            case graph.CallOp():
                arguments = [
                    x.astype(get_dtype(v)) for x, v in zip(arrays, op.operands, strict=True)
                ]
                specs = map(spec_of, op.results)
                expected = [(dtype, evaluate_shape(shape, self.sizes)) for dtype, shape in specs]
                results = call_external(op.callee.data, arguments, expected)
                return list(map(self._cast_to_value_dtype, results, op.results, strict=True))
        return []
