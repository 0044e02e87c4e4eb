"""A model's declared inputs and outputs, and their symbolic dimensions."""

import re
from collections.abc import Collection, Sequence

from onnx import ModelProto, TypeProto, ValueInfoProto

from treadle.dialects.index.syntax import is_size_name
from treadle.errors import TreadleError, UnsupportedError
from treadle.frontends.onnx.files import Model, as_model
from treadle.frontends.onnx.tensors import dtype_from_onnx, format_element_type
from treadle.runtime.artifact import Port

_IMAGE_SIDE = 224


def _list_required_inputs(model: Model | ModelProto) -> list[ValueInfoProto]:
    graph = as_model(model).proto.graph
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


def _list_optional_inputs(model: Model) -> list[ValueInfoProto]:
    """Return the inputs with an initializer, or none before IR version 4, which listed them all."""
    graph = model.proto.graph
    defaults = {tensor.name for tensor in graph.initializer if model.proto.ir_version >= 4}
    return [value for value in graph.input if value.name in defaults]


def list_optional_input_names(model: Model) -> list[str]:
    return [value.name for value in _list_optional_inputs(model)]


def drop_defaults(model: Model, names: Collection[str]) -> None:
    """Make the optional inputs in `names` required, by deleting their initializers."""
    initializers = model.proto.graph.initializer
    for index in reversed(range(len(initializers))):
        if initializers[index].name in names:
            del initializers[index]


def read_declared_inputs(model: Model | ModelProto) -> tuple[Port, ...]:
    """Return the inputs that have no initializer. An unnamed dimension gets a unique name."""
    values = _list_required_inputs(model)
    used_names = {dim for value in values for dim in _read_dims(value)}
    return tuple(_read_input(value, used_names) for value in values)


def read_io_declarations(model: Model) -> list[list[tuple[str, str, list[int | str | None]]]]:
    """Return the declared (name, type, shape) of the inputs, outputs and optional inputs."""
    return [
        [(x.name, _format_type(x.type), _read_dims(x)) for x in group]
        for group in (
            _list_required_inputs(model),
            model.proto.graph.output,
            _list_optional_inputs(model),
        )
    ]


def _format_type(declared: TypeProto) -> str:
    """Format `declared` in the notation of ONNX's schemas."""
    match declared.WhichOneof("value"):
        case "sequence_type":
            return f"seq({_format_type(declared.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_format_type(declared.optional_type.elem_type)})"
        case "map_type":
            pairs = declared.map_type
            return f"map({format_element_type(pairs.key_type)},{_format_type(pairs.value_type)})"
    return f"tensor({format_element_type(declared.tensor_type.elem_type)})"


def _read_dims(value: ValueInfoProto) -> list[int | str | None]:
    # Some exporters write an unknown size as -1 or as "?".
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (None if dim.dim_param in ("", "?") else dim.dim_param)
        for dim in value.type.tensor_type.shape.dim
    ]


def _read_input(value: ValueInfoProto, used_names: set[int | str | None]) -> Port:
    tensor = value.type.tensor_type
    try:
        if not tensor.HasField("shape"):
            raise UnsupportedError("only tensors of a declared rank are supported")
        dtype = dtype_from_onnx(tensor.elem_type)
    except TreadleError as error:
        error.place = f"input '{value.name}'"
        raise
    shape: list[int | str] = []
    for axis, dim in enumerate(_read_dims(value)):
        name = f"{value.name}_{axis}"
        while name in used_names:
            name += "_"
        shape.append(name if dim is None else dim)
    return Port(value.name, dtype, tuple(shape))


def map_dimension_names(ports: Sequence[Port]) -> dict[str, str]:
    """Map each declared dimension name to its identifier in the graph.

    A name such as `past + 1` is not parsed: exporters write it where any length is allowed.
    """
    names: dict[str, str] = {}
    for declared in (dim for port in ports for dim in port.shape if isinstance(dim, str)):
        if declared not in names:
            name = re.sub(r"\W+", "_", declared, flags=re.ASCII)
            name = name if is_size_name(name) and name[0] != "_" else f"size_{name}"
            while name in names.values():
                name += "_"
            names[declared] = name
    return names


def estimate_size_hints(ports: Sequence[Port]) -> dict[str, int]:
    """Return sizes to schedule for, by declared name, where the default estimate is poor."""
    hints: dict[str, int] = {}
    cached = {dim for port in ports if "past" in port.name for dim in port.shape}
    for port in ports:
        rank, tokens = len(port.shape), port.dtype.kind in "iu" and "mask" not in port.name
        image = rank == 4 and port.shape[1] in (1, 3, 4) and "past" not in port.name
        for axis, dim in enumerate(port.shape):
            if not isinstance(dim, str):
                continue
            if "batch" in dim.lower() or (axis == 0 and rank > (1 if tokens else 2)):
                hints[dim] = 1
            elif image and axis >= 2:
                hints.setdefault(dim, _IMAGE_SIDE)
            elif cached and tokens and dim not in cached:
                hints.setdefault(dim, 1)  # With a key-value cache, most calls pass one token.
    return hints
