"""Comparing the PyTorch backend with eager."""

import numpy as np
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from treadle.dialects.interpreter import interpret
from treadle.frontends.torch.decompositions import get_decomposition_table
from treadle.frontends.torch.faults import DataError
from treadle.frontends.torch.importer import Importer
from treadle.frontends.torch.tensors import find_memory_order, get_example_value
from treadle.pytorch.tracing import override_python_kernels


def compile_strictly(function, dynamic=None, **options):
    """Compile with `strict` by default, so that a test cannot pass by falling back to PyTorch."""
    options = {"strict": True, **options}
    return torch.compile(function, backend="treadle", dynamic=dynamic, options=options)


def assert_same(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(
        actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True, check_stride=True
    )


def assert_matches_eager(function, *inputs):
    assert_same(compile_strictly(function)(*inputs), function(*inputs))


def interpret_function(function, *inputs):
    """Return the list of `function`'s results from the graph interpreter, without compiling."""
    functional = dispatch_functionalize(
        lambda *tensors: [x.clone() for x in tree_leaves(function(*tensors))],
        FunctionalTensorMode(),
    )
    with enable_python_dispatcher(), override_python_kernels():
        module = make_fx(functional, get_decomposition_table(), tracing_mode="fake")(*inputs)
    graph = module.graph
    constants = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    constants |= {node: getattr(module, node.target) for node in graph.find_nodes(op="get_attr")}
    importer, outputs = Importer({}, constants), graph.output_node().args[0]
    for node in graph.nodes:
        if node.op == "call_function":
            importer.add(node)
    arrays = interpret(importer.finish(outputs), [])
    if importer.checks and (failed_index := int(arrays[-1])) >= 0:
        raise DataError(importer.checks[failed_index].message)
    return list(map(convert_output, outputs, arrays[: len(outputs)], strict=True))


def convert_output(node, array):
    tensor = torch.frombuffer(bytearray(array.tobytes()), dtype=get_example_value(node).dtype)
    return tensor.view(array.shape).permute(
        np.argsort(find_memory_order(get_example_value(node))).tolist()
    )
