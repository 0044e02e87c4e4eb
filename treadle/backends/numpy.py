"""The `numpy` backend: the interpreter, and the Python functions that users have registered."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from treadle.backend_interface import Backend, Run
from treadle.backends.onnx_parts import extract_submodel, make_type_proto
from treadle.backends.subgraph import Node, Subgraph
from treadle.backends.survey import SupportAnalysis
from treadle.builds.choice import MAX_CACHED_SPECIALIZATIONS
from treadle.builds.pins import NO_PINS, Pins, SpecializationRequiredError
from treadle.dialects.backend import ForeignOp, get_value_label
from treadle.dialects.interpreter import interpret
from treadle.frontends.onnx import import_model
from treadle.options import Options
from treadle.runtime.artifact import Array
from treadle.runtime.externals import call_registered, is_registered


class NumpyBackend(Backend):
    name = "numpy"

    def __init__(self) -> None:
        self._support = SupportAnalysis()

    def refusal(self, node: Node) -> str | None:
        if not isinstance(node.op, ForeignOp) or _is_custom(node):
            return None
        reason = self._support.refusal(node)
        return reason and f"{reason}, and `register_external` has no function {node.op_type!r}"

    def compile(self, subgraph: Subgraph, options: Options) -> Run:
        if subgraph.is_foreign:
            return subgraph.stepwise(
                lambda x: _bind_custom_op(x) if _is_custom(x) else _ImportedNode(x)
            )
        module = subgraph.to_module()
        return lambda *arrays: interpret(module, arrays)

    def to_numpy(self, tensor: Any) -> Any:
        """Copy `tensor`, which may alias an input or memory that an external function retains."""
        return np.array(tensor, order="C")


def _is_custom(node: Node) -> bool:
    return is_registered(node.op_type) and not node.op.regions


def _bind_custom_op(node: Node) -> Run:
    call = partial(call_registered, node.op_type, count=len(node.outputs), keywords=node.attributes)
    return lambda *arrays: call(arrays)


class _ImportedNode:
    """One ONNX node, imported for each input shape, and specialized on values where required."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._subgraph = Subgraph.around(
            [node.op], [x for x in node.outputs if get_value_label(x).text]
        )
        self._import_cached = lru_cache(MAX_CACHED_SPECIALIZATIONS)(self._import_node)

    def _import_node(self, *specs: tuple[Any, tuple[int, ...]], pins: Pins = NO_PINS) -> ModuleOp:
        return import_model(
            extract_submodel(self._subgraph, [make_type_proto(*x) for x in specs]), {}, pins
        )

    def __call__(self, *tensors: Array) -> Sequence[Array | None]:
        inputs = dict(zip(self._node.inputs, tensors, strict=True))
        named_inputs = {get_value_label(x).text: inputs[x] for x in self._subgraph.inputs}
        specs, pins = [(array.dtype, array.shape) for array in named_inputs.values()], NO_PINS
        while True:
            try:
                module = (
                    self._import_node(*specs, pins=pins)
                    if pins.values
                    else self._import_cached(*specs)
                )
                break
            except SpecializationRequiredError as error:
                if error.values <= pins.values.keys():
                    raise
                pins = Pins(values={n: named_inputs[n] for n in error.values.union(pins.values)})
        results = interpret(module, list(named_inputs.values()))
        outputs = dict(zip(self._subgraph.outputs, results, strict=True))
        return [outputs.get(x) for x in self._node.outputs]
