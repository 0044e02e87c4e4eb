"""`treadle.compile(exported_program)`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeGuard

import torch
from torch._C._dynamo.guards import TensorGuards, compute_overlapping_tensors
from torch._export.utils import _get_decomp_for_cia
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.export.decomp_utils import PRESERVED_ATEN_CIA_OPS
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.utils._pytree import tree_flatten, tree_unflatten

from treadle.errors import ArgumentError, OptionError, ShapeError, UnsupportedError
from treadle.frontends.torch.decompositions import get_decomposition_table
from treadle.frontends.torch.ops import find_import_rule
from treadle.frontends.torch.sizes import to_sympy_expr
from treadle.frontends.torch.tensors import find_memory_order, get_example_value, owns_storage
from treadle.pytorch.matches import compile_with_match_check
from treadle.pytorch.memory import view
from treadle.pytorch.randomness import detach_random_ops
from treadle.pytorch.settings import Settings
from treadle.pytorch.steps import compile_graph
from treadle.pytorch.strides import preserve_strides
from treadle.pytorch.tracing import override_python_kernels

_STATE_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_make_guards: Callable[..., TensorGuards] = partial(
    TensorGuards, dynamic_dims_sizes=None, dynamic_dims_strides=None
)
"""Compares the type, dispatch keys, dtype, device, `requires_grad`, sizes and strides."""


class ExportedCall:
    """Callable like the exported module. It holds a snapshot of the weights."""

    def __init__(self, program: ExportedProgram, options: Mapping[str, object]) -> None:
        settings = Settings.from_keywords({"freeze": True, **options})
        if not settings.freeze:
            raise OptionError("an exported program is always frozen", "option freeze")
        program = _decompose(program)
        module, signature = program.graph_module, program.graph_signature
        self._in_spec, self._out_spec = program.call_spec
        self._keywords = list(self._in_spec.child(1).context)
        self._has_flat_inputs = self._in_spec.num_leaves == self._in_spec.child(
            0
        ).num_children and all(child.is_leaf() for child in self._in_spec.child(0).children())
        state = {**program.state_dict, **program.constants}
        mutated = [
            spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT
        ]
        frozen: dict[Node, torch.Tensor] = {}
        self._state: list[torch.Tensor] = []
        """Mutated state, which is shared with the module and read on every call."""
        names: list[str | None] = []
        input_nodes: list[Node] = []
        nodes = module.graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, signature.input_specs, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                input_nodes.append(node)
                names.append(node.name)
            elif spec.kind not in _STATE_KINDS:
                raise UnsupportedError(f"cannot take a {spec.kind.name.lower()}", node.name)
            elif spec.target in mutated:
                self._state.append(state[spec.target].detach())
                names.append(spec.target)
            else:
                frozen[node] = state[spec.target]
        self._mutated = [names.index(target) for target in mutated]
        user_inputs = [
            spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT
        ]
        self._literals = {
            n: x.value for n, x in enumerate(user_inputs) if isinstance(x, ConstantArgument)
        }
        self._ranks = [getattr(get_example_value(node), "ndim", None) for node in input_nodes]
        self._ranges = _list_size_ranges(program, input_nodes)
        self._names = [node.name for node in input_nodes]
        _assume_dense(module, input_nodes)
        _clone_mutation_outputs(module, len(mutated))
        detach_random_ops(module.graph)
        build = partial(compile_graph, module, frozen=frozen, guarded=False)
        self._run, self._conform = compile_with_match_check(build, settings)
        self._has_single_output = self._out_spec.is_leaf()
        self._matches_guards: Callable[..., bool] = lambda *_: False
        """Whether the arguments match the guards of the last call that needed no conversion."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == len(self._names) and self._matches_guards(*args):
            outputs = self._run(*args)
        elif self._mutated:
            outputs = self._run_and_write([*self._state, *self._flatten_arguments(args, kwargs)])
        else:
            outputs = self._run(*(inputs := self._conform(*self._flatten_arguments(args, kwargs))))
            if args and _are_same_tensors(args, inputs):
                self._matches_guards = _make_guards(*args).check
        return outputs[0] if self._has_single_output else tree_unflatten(outputs, self._out_spec)

    def _run_and_write(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The graph returns the new value of each mutated input, followed by its results."""
        first = len(self._state)
        for index in self._mutated:
            for n, other in enumerate(inputs[first:] if index >= first else ()):
                if first + n != index and _overlaps_in_memory(inputs[index], other):
                    changed = self._describe_input(index - first)
                    message = f"shares memory with {changed}, which the program changes"
                    raise ArgumentError(message, self._describe_input(n))
        outputs = self._run(*self._conform(*inputs))
        results: Sequence[Any] = outputs[len(self._mutated) :]
        for index, value in zip(self._mutated, outputs, strict=False):
            inputs[index].copy_(value)
            if index >= first:
                results = [_rebase_view(result, value, inputs[index]) for result in results]
        return results

    def _flatten_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if self._has_flat_inputs and not kwargs and len(args) == len(self._names):
            leaves = list(args)
        else:
            ordered = {name: kwargs[name] for name in self._keywords if name in kwargs}
            leaves, structure = tree_flatten((args, {**ordered, **kwargs}))
            if structure != self._in_spec:
                expected, actual = (
                    tree_unflatten(["_"] * s.num_leaves, s) for s in (self._in_spec, structure)
                )
                raise ArgumentError(f"expected arguments like {expected}, got {actual}")
        for n, (leaf, rank) in enumerate(zip(leaves, self._ranks, strict=True)):
            if rank is None:
                if n in self._literals and (
                    isinstance(leaf, torch.Tensor) or leaf != self._literals[n]
                ):
                    raise ArgumentError(
                        f"was exported as {self._literals[n]!r}, got {leaf!r}",
                        self._describe_input(n),
                    )
            elif not isinstance(leaf, torch.Tensor):
                raise ArgumentError(
                    f"expected a tensor, got {type(leaf).__name__}", self._describe_input(n)
                )
            elif leaf.ndim != rank:
                raise ShapeError(
                    f"expected {rank} axes, got {list(leaf.shape)}", self._describe_input(n)
                )
            elif leaf.requires_grad:
                leaves[n] = leaf.detach()
        for n, axis, minimum, maximum in self._ranges:
            size = leaves[n] if axis is None else leaves[n].shape[axis]
            if not minimum <= size <= maximum:
                message = (
                    f"the size {size} is outside the exported range [{minimum:g}, {maximum:g}]"
                )
                raise ShapeError(message, self._describe_input(n))
        return leaves

    def _describe_input(self, index: int) -> str:
        return f"input '{self._names[index]}'"


def _are_same_tensors(actual: Sequence[object], converted: Sequence[object]) -> bool:
    return [*map(id, actual)] == [*map(id, converted)] and all(
        type(x) is torch.Tensor for x in actual
    )


def _is_alias(other: object, tensor: torch.Tensor) -> TypeGuard[torch.Tensor]:
    return isinstance(other, torch.Tensor) and other.untyped_storage() is tensor.untyped_storage()


def _overlaps_in_memory(tensor: torch.Tensor, other: object) -> bool:
    return _is_alias(other, tensor) and bool(
        compute_overlapping_tensors([tensor, other], symbolic=False)
    )


def _rebase_view(result: object, value: torch.Tensor, target: torch.Tensor) -> object:
    """If `result` is a view of `value`, return the same view of `target`, as eager does."""
    if result is value:
        return target
    if not _is_alias(result, value) or target.stride() != value.stride():
        return result
    offset = result.storage_offset() - value.storage_offset()
    return view(target, tuple(result.shape), result.stride(), offset)


def _clone_mutation_outputs(module: GraphModule, count: int) -> None:
    """Export drops the copy in `a.copy_(b)`, but `b` may be overwritten before `a` is."""
    (output,) = module.graph.find_nodes(op="output")
    values = list(output.args[0])
    for index, value in enumerate(values[:count]):
        if not owns_storage(value):
            with module.graph.inserting_before(output), get_example_value(value).fake_mode:
                values[index] = module.graph.call_function(torch.ops.aten.clone.default, (value,))
                values[index].meta["val"] = get_example_value(value).clone()
    output.args = (tuple(values),)


def _decompose(program: ExportedProgram) -> ExportedProgram:
    defaults = torch.export.default_decompositions().materialize()
    # Export preserves these ops, whereas `torch.compile` decomposes them.
    defaults |= {op: _get_decomp_for_cia(op) for op in PRESERVED_ATEN_CIA_OPS}
    selected = {op: decompose for op, decompose in defaults.items() if not find_import_rule(op)}
    selected.pop(torch.ops.aten.bernoulli.default, None)
    selected.update(get_decomposition_table().items())
    table = preserve_strides(program.graph_module, selected)
    with override_python_kernels():
        decomposed: ExportedProgram = program.run_decompositions(table)
    # Effect tokens order side effects, which is redundant: PyTorch's ops keep their order here.
    return (
        _remove_effect_tokens(decomposed) if decomposed.graph_signature.input_tokens else decomposed
    )


def _list_size_ranges(
    program: ExportedProgram, inputs: Sequence[Node]
) -> list[tuple[int, int | None, float, float]]:
    """Return (input index, axis, min, max) tuples. PyTorch treats a minimum of 2 as 0."""
    ranges = []
    for index, value in enumerate(map(get_example_value, inputs)):
        sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and (
                bounds := program.range_constraints.get(to_sympy_expr(size))
            ):
                minimum = float(bounds.lower)
                ranges.append(
                    (index, axis, minimum if minimum > 2 else min(minimum, 0), float(bounds.upper))
                )
    return ranges


def _assume_dense(module: GraphModule, inputs: Sequence[Node]) -> None:
    """Make broadcast or sliced example inputs contiguous: later arguments need not match them."""
    values = {node: get_example_value(node) for node in module.graph.find_nodes(op="placeholder")}
    non_dense = [
        n
        for n in inputs
        if isinstance(values[n], torch.Tensor) and find_memory_order(values[n]) is None
    ]
    if non_dense:
        with (mode := values[non_dense[0]].fake_mode):
            values |= {node: values[node].contiguous() for node in non_dense}
        FakeTensorProp(module, mode).propagate_dont_convert_inputs(*values.values())
