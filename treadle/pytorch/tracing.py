"""Corrects what PyTorch's tracing would compute differently from eager."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._dynamo.convert_frame import compile_lock
from torch._ops import OpOverload
from torch.fx import GraphModule, Node

from treadle.frontends.torch.resampling import list_decompositions

_EARLY_DISPATCH_KEYS = torch.DispatchKey.CompositeImplicitAutograd, torch.DispatchKey.Autograd
_FUSED_OPS = {torch.mul: torch.addcmul, torch.div: torch.addcdiv}


@contextmanager
def override_python_kernels() -> Iterator[None]:
    """Use our resampling decompositions where PyTorch applies its own before it reads the table."""

    def set_kernels(kernels: dict[tuple[OpOverload, Any], Any]) -> None:
        for (op, key), kernel in kernels.items():
            op.py_kernels[key] = kernel
            op._dispatch_cache.clear()

    with compile_lock:
        overrides = {
            (op, key): kernel
            for op, kernel in list_decompositions()
            for key in _EARLY_DISPATCH_KEYS
            if key in op.py_kernels
        }
        originals = {(op, key): op.py_kernels[key] for op, key in overrides}
        set_kernels(overrides)
        try:
            yield
        finally:
            set_kernels(originals)


def list_graph_modules(module: GraphModule) -> list[GraphModule]:
    return [child for child in module.modules() if isinstance(child, GraphModule)]


def restore_fused_ops(module: GraphModule) -> None:
    """Undo Dynamo's rewrite of `addcmul_` and `addcdiv_` as an fma, which rounds differently."""
    for child in list_graph_modules(module):
        for node in [node for node in child.graph.nodes if str(node.target) == "prims.fma.default"]:
            term, value, x = node.args
            scale = value.meta.get("example_value") if isinstance(value, Node) else value
            if term.target in _FUSED_OPS and not isinstance(scale, torch.Tensor):
                node.target = _FUSED_OPS[term.target]
                node.args, node.kwargs = (x, *term.args), {"value": value}
                child.recompile()
