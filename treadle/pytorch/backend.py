"""`torch.compile(model, backend="treadle")`.

Each graph is compiled at its first call, not when Dynamo calls the backend, so that errors reach
the caller unchanged: Dynamo would wrap them, or under `suppress_errors` run eagerly.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, TypeGuard

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from treadle.errors import OptionError, TreadleError
from treadle.frontends.torch.decompositions import get_decomposition_table
from treadle.frontends.torch.tensors import find_memory_order, get_example_value
from treadle.pytorch.matches import compile_with_deferred_match_check
from treadle.pytorch.randomness import annotate_recomputed_random_ops, detach_random_ops
from treadle.pytorch.settings import Settings
from treadle.pytorch.strides import preserve_strides
from treadle.pytorch.tracing import override_python_kernels, restore_fused_ops
from treadle.pytorch.weights import FrozenGraph, UnfrozenGraph, unmark_static_inputs

_CLONE = torch.ops.aten.clone.default


def backend(
    module: GraphModule,
    examples: Sequence[object],
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The keywords are those of `torch.compile`, whose `name` is only a label for its own tools."""
    try:
        if mode is not None:
            raise OptionError(f"Treadle has no mode {mode!r}; pass `options` instead")
        settings = Settings.from_keywords(options or {})
    except TreadleError as error:
        return partial(_raise_error, error)
    return compile_with_deferred_match_check(partial(_compile_module, module, examples), settings)


def _compile_module(
    module: GraphModule, examples: Sequence[object], settings: Settings
) -> Callable[..., Any]:
    (output,) = module.graph.find_nodes(op="output")
    results = [x.meta.get("example_value") if isinstance(x, Node) else x for x in output.args[0]]
    if settings.freeze:
        unmark_static_inputs(module, examples)

    def prepare_forward(graph: GraphModule) -> GraphModule:
        detach_random_ops(graph.graph)
        return _restore_output_layouts(results, graph)

    def compile_backward(graph: GraphModule, _: object) -> UnfrozenGraph:
        annotate_recomputed_random_ops(graph.graph)
        return UnfrozenGraph(graph, settings, guarded=False)

    restore_fused_ops(module)
    trace = aot_autograd(
        fw_compiler=lambda graph, _: UnfrozenGraph(prepare_forward(graph), settings, guarded=True),
        bw_compiler=compile_backward,
        inference_compiler=lambda graph, _: _compile_inference(prepare_forward(graph), settings),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=preserve_strides(module, get_decomposition_table()),
    )
    with override_python_kernels():
        return trace(module, examples)


def _raise_error(error: TreadleError, *_: object) -> NoReturn:
    raise error


def _restore_output_layouts(results: Sequence[object], module: GraphModule) -> GraphModule:
    """Give non-aliasing outputs the strides of eager's `results`, which decompositions may lose."""
    metadata = _get_forward_metadata()
    (output,) = module.graph.find_nodes(op="output")
    values = list(output.args[0])
    first = len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices
    is_flat = len(results) == len(metadata.output_info)  # A tensor subclass may flatten to several.
    for index, result in enumerate(results if is_flat else (), first):
        is_new = metadata.output_info[index - first].output_type is OutputType.non_alias
        if is_new and _is_backed_strided_tensor(result):
            order = find_memory_order(result)
            if order is not None and order != find_memory_order(get_example_value(values[index])):
                with module.graph.inserting_before(output):
                    copy = module.graph.call_function(_CLONE, (values[index],))
                values[index], copy.meta["val"] = copy, result
    output.args = (tuple(values),)
    return module


def _is_backed_strided_tensor(value: object) -> TypeGuard[torch.Tensor]:
    """Whether `value` is a strided tensor whose sizes are not data-dependent."""
    return (
        isinstance(value, FakeTensor)
        and value.layout == torch.strided
        and not free_unbacked_symbols(value)
    )


def _get_forward_metadata() -> ViewAndMutationMeta:
    metadata = TracingContext.get().fw_metadata
    assert metadata is not None
    return metadata


def _compile_inference(module: GraphModule, settings: Settings) -> UnfrozenGraph | FrozenGraph:
    metadata = _get_forward_metadata()
    # A graph with side effects takes tokens first, and only the static indices include them.
    first = len(metadata.tokens)
    aliased = {first + x.base_idx for x in metadata.output_info if x.base_idx is not None}
    mutated = [first + n for n in metadata.mutated_inp_runtime_indices]
    weights = [n for n in metadata.static_input_indices if n in mutated or n not in aliased]
    if settings.freeze and weights:
        return FrozenGraph(module, settings, weights, mutated)
    return UnfrozenGraph(module, settings, guarded=True)
