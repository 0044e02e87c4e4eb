"""Imports FX nodes one at a time. A value defined elsewhere becomes an input or a constant."""

import operator
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._ops import OpOverload
from torch.fx import Node, map_arg
from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnitAttr
from xdsl.ir import SSAValue

from treadle.dialects.index import Index, Ranges, var
from treadle.dialects.locations import make_file_location, make_named_location
from treadle.dialects.program import BY_ADDRESS, get_entry_function
from treadle.dialects.types import BOOL, INT64, Spec, spec_of
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.torch.builder import AtenBuilder, Results
from treadle.frontends.torch.ops import find_import_rule
from treadle.frontends.torch.ops.views import build_strided_view
from treadle.frontends.torch.sizes import SYMBOLIC, SizeConverter, to_sympy_expr
from treadle.frontends.torch.tensors import (
    as_array,
    convert_torch_dtype,
    find_memory_order,
    get_example_value,
    is_read_in_place,
)

_FRAME_PATTERN = re.compile(r'File "(.*)", line (\d+)')
_TORCH_DIRECTORY = torch.__path__[0]


def find_node_location(node: Node) -> LocationAttr:
    """Return the location of the innermost stack frame of `node` that is outside PyTorch."""
    frames = [
        f
        for f in _FRAME_PATTERN.findall(node.stack_trace or "")
        if not f[0].startswith(_TORCH_DIRECTORY)
    ]
    if not frames:
        return make_named_location(node.name)
    return make_file_location(frames[-1][0], int(frames[-1][1]), 1)


class Importer:
    def __init__(
        self,
        bindings: Mapping[sympy.Symbol, Index],
        constants: Mapping[Node, torch.Tensor],
        views: Collection[Node] = (),
        signed: Collection[sympy.Symbol] = (),
        hints: Mapping[str, int] | None = None,
    ) -> None:
        """Each of `views` is imported when it is first read. `signed` symbols may be negative.

        The program takes an empty tensor for each size in `hints`, followed by `inputs`.
        """
        self.inputs: list[Node] = []
        self._b = AtenBuilder()
        self.checks = self._b.checks
        self.sizes = SizeConverter(bindings)
        self._constants, self._views, self._signed = constants, views, signed
        self._values: dict[Node, Results] = {}
        self._hints = hints or {}
        for name in self._hints:
            self._b.input(f"size {name}", Spec(BOOL, (0, var(name))))

    def add(self, node: Node) -> None:
        """Import `node`. Raise TreadleError if it has no rule, or its rule rejects it."""
        if node.target is operator.getitem:
            source, index = node.args
            assert isinstance(source, Node) and isinstance(index, int)
            if isinstance(parts := self._get_value(source), Sequence) and (part := parts[index]):
                self._values[node] = part
            return
        if not isinstance(node.target, OpOverload) or not (rule := find_import_rule(node.target)):
            raise UnsupportedError("Treadle has no rule for it")
        arguments = self._bind_arguments(node, node.target)
        has_multiple_results = isinstance(get_example_value(node), tuple | list)
        b = self._b
        b.location = find_node_location(node)
        b.results = [
            None if x is None else self._get_spec(x)
            for x in (
                get_example_value(node) if has_multiple_results else [get_example_value(node)]
            )
        ]
        b.used_result_indices = {
            p for user in node.users for p in user.args[1:2] if isinstance(p, int)
        }
        b.node = node
        if all(spec is None or 0 in spec.shape for spec in b.results):
            built: Results = [None] * len(b.results)
        else:
            built = rule(b, *arguments)
        parts = built if isinstance(built, Sequence) else [built]
        converted = [
            self._convert_result(x, spec) for x, spec in zip(parts, b.results, strict=True)
        ]
        self._values[node] = converted if has_multiple_results else converted[0] or ()

    def finish(self, outputs: Sequence[Node]) -> ModuleOp:
        """Each output is in its memory order, or contiguous if it has none.

        If there are `checks`, a final i64 result is the index of the first that failed, or -1.
        """
        results = []
        for node in outputs:
            value, order = self._values[node], find_memory_order(get_example_value(node))
            assert isinstance(value, SSAValue)
            self._b.location = find_node_location(node)
            results.append((node.name, self._b.transpose(value, order) if order else value))
        if self.checks:
            failed_index = self._b.constant(-1, INT64)
            for index, check in reversed(list(enumerate(self.checks))):
                failed_index = self._b.apply("select", check.failed, index, failed_index)
            results.append(("failed check", failed_index))
        module = self._b.finish(results, self._hints)
        get_entry_function(module).attributes[BY_ADDRESS] = UnitAttr()
        return module

    def _get_spec(self, tensor: object) -> Spec:
        if not isinstance(tensor, torch.Tensor):
            raise UnsupportedError(f"a {type(tensor).__name__} is not a tensor")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
            raise UnsupportedError("only plain strided tensors are supported")
        spec = Spec(convert_torch_dtype(tensor.dtype), self.sizes.shape(tensor.shape))
        if not all(map(Ranges().proves_non_negative, spec.shape)):
            raise ShapeError(f"a size of {spec} can be negative")
        return spec

    def _convert_result(self, x: SSAValue | None, spec: Spec | None) -> SSAValue | None:
        if spec and 0 in spec.shape:
            return self._b.build_filled_tensor(0, spec)
        if x is None or spec is None:
            return None
        resize = self._b.reshape if spec_of(x).size == spec.size else self._b.broadcast
        return resize(self._b.cast(x, spec.dtype), spec.shape)

    def _bind_arguments(self, node: Node, op: OpOverload) -> list[object]:
        arguments: list[object] = []
        for index, formal in enumerate(op._schema.arguments):
            if index < len(node.args):
                actual = node.args[index]
            else:
                actual = node.kwargs.get(formal.name, formal.default_value)
            is_size = "int" in str(formal.type)
            arguments.append(
                map_arg(actual, self._import_size if is_size else self._import_operand)
            )
        return arguments

    def _import_size(self, node: Node) -> Any:
        return self.sizes.index(get_example_value(node))

    def _import_operand(self, node: Node) -> Any:
        value = get_example_value(node)
        if isinstance(value, int | float):
            return value
        if isinstance(value, torch.SymInt):
            term = to_sympy_expr(value)
            if term.is_polynomial() and term.free_symbols.isdisjoint(self._signed):
                return self.sizes.index(value)
        return self._get_value(node)

    def _get_value(self, node: Node) -> Results:
        if node not in self._values:
            if node in self._views:
                self.add(node)
            elif node in self._constants:
                self._get_spec(self._constants[node])
                self._values[node] = self._b.constant(as_array(self._constants[node]))
            else:
                self._values[node] = self._add_input(node)
                self.inputs.append(node)
        return self._values[node]

    def _add_input(self, node: Node) -> SSAValue:
        """Add a parameter for the memory of `node`, and return the view that has its shape."""
        b, value = self._b, get_example_value(node)
        if isinstance(value, SYMBOLIC):
            return b.input(node.name, Spec(convert_torch_dtype(get_scalar_dtype(value)), ()))
        dtype, shape = spec = self._get_spec(value)
        if (order := find_memory_order(value)) is not None:
            block = b.input(node.name, Spec(dtype, tuple(shape[axis] for axis in order)))
            return b.transpose(block, [order.index(axis) for axis in range(len(order))])
        if not is_read_in_place(value):
            return b.input(node.name, spec)
        span = 1 + sum(
            (n - 1) * stride for n, stride in zip(value.shape, value.stride(), strict=True)
        )
        return build_strided_view(
            b, b.input(node.name, Spec(dtype, (span,))), shape, value.stride(), 0
        )


def get_scalar_dtype(value: object) -> torch.dtype:
    """Return the dtype of the tensor in which the symbolic scalar `value` is passed."""
    return torch.float64 if isinstance(value, torch.SymFloat) else torch.int64
