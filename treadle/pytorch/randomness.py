"""Groups random ops, which run in PyTorch so that a seed reproduces eager's results.

An op such as `rand_like` reads only its operand's layout. With an empty tensor as operand it does
not depend on native code, so all the dropout masks of a graph are drawn before one native call.
"""

import torch
from torch._prims.rng_prims import run_with_rng_state
from torch.fx import Graph, Node

from treadle.frontends.torch.sizes import collect_free_symbols
from treadle.frontends.torch.tensors import find_memory_order, get_example_value
from treadle.pytorch.symbols import find_symbols

aten = torch.ops.aten
_READS_ONLY_LAYOUT = (
    *(aten.bernoulli.p, aten.rand_like.default, aten.randn_like.default),
    *(aten.randint_like.default, aten.randint_like.low_dtype),
    *(aten.uniform.default, aten.normal_functional.default, aten.exponential.default),
)


def detach_random_ops(graph: Graph) -> None:
    backed_symbols = find_symbols(graph).keys()
    for random_op in [node for node in graph.nodes if node.target in _READS_ONLY_LAYOUT]:
        operand = random_op.all_input_nodes[0]
        tensor = get_example_value(operand)
        if (
            tensor.is_cpu
            and find_memory_order(tensor) is not None
            and collect_free_symbols(tensor) <= backed_symbols
        ):
            with graph.inserting_before(random_op):
                random_op.update_arg(0, _build_empty_like(operand))


def annotate_recomputed_random_ops(graph: Graph) -> None:
    """Set the missing `val` metadata of the random ops that a checkpointed backward pass reruns."""
    for node in graph.find_nodes(op="call_function", target=run_with_rng_state):
        _, op, operand, *_ = node.args
        if op is aten.bernoulli.p and get_example_value(node) is None:
            node.meta["val"] = get_example_value(operand)


def _build_empty_like(operand: Node) -> Node:
    tensor, graph = get_example_value(operand), operand.graph

    def build_size_nodes(getter: torch._ops.OpOverload, sizes: tuple[int, ...]) -> list[int | Node]:
        results: list[int | Node] = list(sizes)
        for axis, size in enumerate(sizes):
            if isinstance(size, torch.SymInt):
                results[axis] = node = graph.call_function(getter, (operand, axis))
                node.meta["val"] = size
        return results

    shape = build_size_nodes(aten.sym_size.int, tensor.shape)
    strides = build_size_nodes(aten.sym_stride.int, tensor.stride())
    empty = graph.call_function(torch.empty_strided, (shape, strides), {"dtype": tensor.dtype})
    empty.meta["val"] = tensor
    return empty
