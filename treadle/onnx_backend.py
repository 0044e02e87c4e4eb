"""ONNX's standard backend interface: `prepare`, `run_model`, `run_node`, `supports_device`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend.base import BackendRep, namedtupledict

from treadle.api import compile
from treadle.errors import OptionError, UnsupportedError
from treadle.runtime.arguments import to_native_byte_order

Inputs = Sequence[object] | Mapping[str, object] | np.ndarray[Any, Any]


class PreparedModel(BackendRep):
    def __init__(self, model: ModelProto, options: Mapping[str, object]) -> None:
        self._program = compile(model, **options)
        self._outputs = namedtupledict("Outputs", [output.name for output in model.graph.output])

    def run(self, inputs: Inputs, **kwargs: object) -> tuple[Any, ...]:
        """Takes one array, several, or a dict. The outputs are indexed by position or by name."""
        if kwargs:
            raise OptionError(f"`run` takes no options: give {min(kwargs)!r} to `prepare`")
        if isinstance(inputs, Mapping):
            results = self._program(**inputs)
        else:
            results = self._program(*([inputs] if isinstance(inputs, np.ndarray) else inputs))
        return self._outputs(*(results if isinstance(results, tuple) else [results]))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: ModelProto, device: str = "CPU", **options: object) -> PreparedModel:
    """`options` are those of `treadle.compile`."""
    if not supports_device(device):
        raise UnsupportedError(f"Treadle runs only on the CPU, not on {device!r}")
    # ONNX's test runner passes its own `rtol` and `atol` to the backend.
    return PreparedModel(model, {k: v for k, v in options.items() if k not in ("rtol", "atol")})


def run_model(
    model: ModelProto, inputs: Inputs, device: str = "CPU", **options: object
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[object],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **options: object,
) -> tuple[Any, ...]:
    """`inputs` has an array for each input that the node names."""
    arrays = dict(zip(filter(None, node.input), map(to_native_byte_order, inputs), strict=True))
    graph = helper.make_graph(
        [node],
        node.op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    return run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device, **options)
