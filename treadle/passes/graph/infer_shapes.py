"""Gives every tensor a full type, with a name or an expression for each `?`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from treadle.dialects.graph import ControlOp, GraphOp, IfOp, RepeatOp, YieldOp
from treadle.dialects.graph.base import DimensionMismatchError, check_dims_equal, is_refinement
from treadle.dialects.index import Expr, Index, var, variables
from treadle.dialects.locations import attach_error_location
from treadle.dialects.loop import LaunchOp
from treadle.dialects.program import (
    collect_size_symbols,
    get_module_functions,
    get_return_op,
    walk_tensor_ops,
)
from treadle.dialects.types import Spec, get_dtype, has_shape, make_tensor_type, spec_of
from treadle.errors import ShapeError


def _get_declared_dims(declared_type: TensorType) -> list[Index | None]:
    """Return the dimensions of `declared_type`, with None for each anonymous `?`."""
    if has_shape(declared_type):
        return list(spec_of(declared_type).shape)
    return [None if dim == DYNAMIC_INDEX else dim for dim in declared_type.get_shape()]


def _check_declared_type(declared_type: Attribute, spec: Spec) -> None:
    if is_refinement(make_tensor_type(spec), declared_type):
        return
    message = f"gives {spec}, not {declared_type}"
    if isinstance(declared_type, TensorType) and declared_type.get_num_dims() == spec.rank:
        for dim, expected in zip(spec.shape, _get_declared_dims(declared_type), strict=True):
            if expected is not None:
                check_dims_equal(dim, expected, message)
    raise ShapeError(message)


def _retype(value: SSAValue, spec: Spec) -> None:
    if value.type != (known := make_tensor_type(spec)):
        Rewriter.replace_value_with_new_type(value, known)


class _Inference:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.declared_types = {op: op.result_types for op in walk_tensor_ops(function.body.block)}
        self.anonymous: list[str] = []

    def run(self) -> None:
        with attach_error_location(self.function):
            self._name_arguments()
        # Every failed attempt removes an anonymous size, and there are only a few of those.
        while True:
            try:
                return self._propagate()
            except DimensionMismatchError as mismatch:
                if not self._unify(*mismatch.dims):
                    raise

    def _name_arguments(self) -> None:
        used_names = collect_size_symbols([arg for arg in self.function.args if has_shape(arg)])
        for arg in self.function.args:
            if not isinstance(arg.type, TensorType):
                raise ShapeError(f"argument {arg.index} must be a ranked tensor, not {arg.type}")
            shape = []
            for axis, dim in enumerate(_get_declared_dims(arg.type)):
                if dim is None:
                    name = f"arg{arg.index}_dim{axis}"
                    while name in used_names:
                        name += "_"
                    self.anonymous.append(name)
                shape.append(var(self.anonymous[-1]) if dim is None else dim)
            _retype(arg, Spec(get_dtype(arg), tuple(shape)))

    def _propagate(self) -> None:
        for op, declared_types in self.declared_types.items():
            with attach_error_location(op):
                if isinstance(op, GraphOp):
                    _check_declared_type(declared_types[0], spec := op.infer_from(op.operands))
                    _retype(op.result, spec)
                elif isinstance(op, RepeatOp):
                    for values in op.block.args, op.results:
                        for value, initial in zip(values, op.initial, strict=True):
                            _retype(value, spec_of(initial))
                elif isinstance(op, YieldOp):
                    self._propagate_yield(op)
        returned, declared = get_return_op(self.function), self.function.function_type.outputs
        with attach_error_location(returned):
            if len(returned.operands) != len(declared):
                raise ShapeError(f"gives {len(returned.operands)} values, not {len(declared)}")
            for value, expected_type in zip(returned.operands, declared, strict=True):
                _check_declared_type(expected_type, spec_of(value))
        self.function.function_type = FunctionType.from_lists(
            self.function.body.block.arg_types, returned.operand_types
        )

    def _propagate_yield(self, op: YieldOp) -> None:
        parent, specs = op.parent_op(), [*map(spec_of, op.operands)]
        assert parent is not None
        first_branch = isinstance(parent, IfOp) and op.parent_region() is parent.then_body
        expected = parent.result_types if isinstance(parent, IfOp) else parent.operand_types
        for type, spec in zip(
            self.declared_types[parent] if first_branch else expected, specs, strict=True
        ):
            _check_declared_type(type, spec)
        if first_branch:
            for result, spec in zip(parent.results, specs, strict=True):
                _retype(result, spec)

    def _unify(self, first: Index, second: Index) -> bool:
        """Make two sizes equal by fixing an anonymous one, the latest if there is a choice."""
        for name in reversed(self.anonymous):
            for dim, other in (first, second), (second, first):
                if isinstance(dim, Expr) and dim.factor == name and name not in variables(other):
                    self.anonymous.remove(name)
                    for arg in self.function.args:
                        _retype(arg, spec_of(arg).with_substituted_sizes({name: other}))
                    return True
        return False


def _needs_inference(function: FuncOp) -> bool:
    if len(function.body.blocks) != 1:
        return False
    ops = list(walk_tensor_ops(function.body.block))[:-1]
    if not all(isinstance(op, GraphOp | ControlOp | LaunchOp) for op in ops):
        return False
    types = [*function.function_type.inputs, *[x.type for op in ops for x in op.results]]
    declared = function.function_type.outputs.data
    return declared != tuple(get_return_op(function).operand_types) or not all(
        map(has_shape, types)
    )


@dataclass(frozen=True)
class InferShapesPass(ModulePass):
    """Fill in the types that the input left unknown, the function's results included.

    Each anonymous `?` of an argument gets a name. Where an op needs it to equal another size, it
    becomes that size; it is never taken to be a 1 that broadcasts.

    Before:
        func.func @main(%x: tensor<?x?xf32>, %w: tensor<4x8xf32>) -> tensor<*xf32> {
          %y = graph.matmul %x, %w

    After:
        func.func @main(%x: tensor<?x4xf32, #treadle.dims<arg0_dim0>>, %w: tensor<4x8xf32>)
            -> tensor<?x8xf32, #treadle.dims<arg0_dim0>> {
          %y = graph.matmul %x, %w : tensor<?x8xf32, #treadle.dims<arg0_dim0>>
    """

    name = "infer-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in filter(_needs_inference, get_module_functions(op).values()):
            _Inference(function).run()
