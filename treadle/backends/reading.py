"""Reads a source as nodes to partition, with the program's signature."""

from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, ValueInfoProto
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from treadle.backends.onnx_parts import get_type_proto
from treadle.dialects.backend import get_value_label
from treadle.dialects.index import Index
from treadle.dialects.locations import get_op_location
from treadle.dialects.program import get_entry_function, get_output_names, get_return_op
from treadle.errors import UnsupportedError
from treadle.frontends.onnx import read_declared_inputs
from treadle.frontends.onnx.lifting import lift_model
from treadle.options import Options
from treadle.passes.entry import is_outlined, select_entry
from treadle.passes.input_ports import get_input_ports
from treadle.passes.specialize import get_size_constraints
from treadle.pipeline import make_runnable
from treadle.runtime.arguments import pin_shapes
from treadle.runtime.artifact import Port, Signature
from treadle.sources import Onnx, Source


class NodeProgram(NamedTuple):
    module: ModuleOp
    signature: Signature
    """Outputs have only names: their types are unknown until the program is called."""
    conditions: tuple[Index, ...] = ()


def read_nodes(source: Source, options: Options) -> NodeProgram:
    if isinstance(source, Onnx):
        module = lift_model(source.model)
        inputs = tuple(map(_make_parameter, get_entry_function(module).args))
        source.release()
        names = [get_value_label(x).text for x in _list_outputs(module)]
        return NodeProgram(module, _make_signature(pin_shapes(inputs, options.shapes or {}), names))
    module = source.read(options)
    entry = select_entry(module, options.entry)
    if is_outlined(entry):
        raise UnsupportedError(
            "kernels cannot be shared out among backends", get_op_location(entry)
        )
    make_runnable(module)
    signature = _make_signature(tuple(get_input_ports(entry)), get_output_names(entry))
    return NodeProgram(module, signature, get_size_constraints(module, options))


def _make_parameter(argument: SSAValue) -> Port:
    """Strings, sequences and other types that the importer does not support get dtype object."""
    declared = ValueInfoProto(name=get_value_label(argument).text, type=get_type_proto(argument))
    try:
        return read_declared_inputs(ModelProto(graph=GraphProto(input=[declared])))[0]
    except UnsupportedError:
        return Port(declared.name, np.dtype(object), ())


def _list_outputs(module: ModuleOp) -> list[SSAValue]:
    return list(get_return_op(get_entry_function(module)).operands)


def _make_signature(inputs: tuple[Port, ...], outputs: list[str]) -> Signature:
    return Signature(inputs, tuple(Port(name, np.dtype(object), ()) for name in outputs))
