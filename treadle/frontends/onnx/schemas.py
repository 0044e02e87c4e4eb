"""ONNX's definition of an operator at an opset: its inputs, attributes and function body."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper, shape_inference
from onnx.checker import ValidationError
from xdsl.ir import SSAValue

from treadle.builds.pins import SpecializationRequiredError
from treadle.dialects.index import Index, variables
from treadle.dialects.types import DType, Spec, get_dtype, spec_of
from treadle.errors import DTypeError, InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.tensors import dtype_from_onnx, format_element_type

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""The range of opsets whose semantics the importers implement."""
_ONNX_ERRORS = (
    shape_inference.InferenceError,
    ValidationError,
    ValueError,
    IndexError,
    RuntimeError,
)
"""The exceptions that the onnx package's C++ code raises for an invalid node."""


@dataclass(frozen=True)
class Schema:
    """A copy of the parts of an `OpSchema` that every node needs, since reading those is slow."""

    source: defs.OpSchema
    opset: int
    input_names: tuple[str, ...]
    input_types: tuple[frozenset[str], ...]
    attribute_types: Mapping[str, str]
    defaults: Mapping[str, AttributeProto]
    required_inputs: frozenset[int] = frozenset()
    required_attributes: frozenset[str] = frozenset()

    def check(self, node: NodeProto) -> None:
        source = self.source
        for what, count, low, high in (
            ("inputs", len(node.input), source.min_input, source.max_input),
            ("outputs", len(node.output), source.min_output, source.max_output),
        ):
            if not low <= count <= high:
                limit = f"at least {low}" if count < low else f"at most {high}"
                raise InvalidProgramError(f"has {count} {what}; opset {self.opset} wants {limit}")
        for index, name in enumerate(node.input):
            if not name and index in self.required_inputs:
                raise InvalidProgramError(f"needs input {index}")
        if missing := self.required_attributes.difference(item.name for item in node.attribute):
            raise InvalidProgramError(f"needs `{min(missing)}`")
        for item in node.attribute:
            if item.name not in self.attribute_types:
                raise InvalidProgramError(f"has no attribute `{item.name}` in opset {self.opset}")
            kind = self.attribute_types[item.name]
            if AttributeProto.AttributeType.Name(item.type) != kind:
                raise InvalidProgramError(f"the attribute `{item.name}` must have the type {kind}")

    def check_types(self, inputs: Sequence[SSAValue | None]) -> None:
        for name, allowed, x in zip(self.input_names, self.input_types, inputs, strict=False):
            if x is not None and _format_type(dtype := get_dtype(x)) not in allowed:
                raise DTypeError(f"`{name}` cannot be {dtype} in opset {self.opset}")

    def build_function_body(
        self, node: NodeProto, inputs: Sequence[SSAValue | None]
    ) -> FunctionProto:
        source = self.source
        fixed = source.function_opset_versions  # type: ignore[attr-defined]
        versions = fixed or source.context_dependent_function_opset_versions  # type: ignore[attr-defined]
        # A body may be written in a later opset than the op that it defines.
        version = max((v for v in versions if v <= self.opset), default=min(versions))
        if fixed:
            body = source.get_function_with_opset_version(version)  # type: ignore[attr-defined]
        else:
            types = [_build_type_proto(x).SerializeToString() for x in inputs]
            try:
                body = source.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                    version, node.SerializeToString(), types
                )
            except _ONNX_ERRORS as error:
                raise InvalidProgramError(str(error)) from None
        if not body:
            sizes = variables(*[dim for x in inputs if x is not None for dim in spec_of(x).shape])
            raise SpecializationRequiredError(
                "ONNX gives no body for these inputs and attributes", sizes
            )
        return FunctionProto.FromString(body)

    def infer_outputs(self, node: NodeProto, inputs: Sequence[SSAValue | None]) -> dict[str, Spec]:
        """Return the types of the outputs for which ONNX's inference finds a shape."""
        types = {
            name: _build_type_proto(x) for name, x in zip(node.input, inputs, strict=True) if name
        }
        dims = {str(dim): dim for x in inputs if x is not None for dim in spec_of(x).shape}
        try:
            inferred = shape_inference.infer_node_outputs(self.source, node, types)
            return {name: spec for name, x in inferred.items() if (spec := _parse_spec(x, dims))}
        except (*_ONNX_ERRORS, UnsupportedError):
            return {}


@cache
def _format_type(dtype: DType) -> str:
    return f"tensor({format_element_type(helper.np_dtype_to_tensor_dtype(dtype))})"


def _parse_spec(type_proto: TypeProto, named: Mapping[str, Index]) -> Spec | None:
    tensor = type_proto.tensor_type
    dims = [
        x.dim_value if x.HasField("dim_value") else named.get(x.dim_param) for x in tensor.shape.dim
    ]
    if not tensor.HasField("shape") or None in dims:
        return None
    return Spec(dtype_from_onnx(tensor.elem_type), tuple(dim for dim in dims if dim is not None))


def _build_type_proto(value: SSAValue | None) -> TypeProto:
    if value is None:
        return TypeProto()
    dtype, shape = spec_of(value)
    dims = [dim if isinstance(dim, int) else str(dim) for dim in shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), dims)


@cache
def find_schema(op_type: str, opset: int) -> Schema:
    try:
        source = defs.get_schema(op_type, opset)
    except defs.SchemaError:
        raise UnsupportedError(f"opset {opset} has no such operator") from None
    return convert_schema(source, opset)


def convert_schema(source: defs.OpSchema, opset: int) -> Schema:
    attributes, single = source.attributes, defs.OpSchema.FormalParameterOption.Single
    return Schema(
        source,
        opset,
        tuple(parameter.name for parameter in source.inputs),
        tuple(frozenset(parameter.types) for parameter in source.inputs),
        {name: str(item.type).removeprefix("AttrType.") for name, item in attributes.items()},
        {name: item.default_value for name, item in attributes.items() if item.default_value.type},
        frozenset(n for n, parameter in enumerate(source.inputs) if parameter.option == single),
        frozenset(name for name, item in attributes.items() if item.required),
    )


def resolve_opset(op_type: str, opset: int | None) -> int:
    """Validate `opset`. An older one is accepted if `op_type` is the same in `OLDEST_OPSET`."""
    if opset is not None and 0 < opset < OLDEST_OPSET and defs.has(op_type, OLDEST_OPSET):
        unchanged = defs.get_schema(op_type, OLDEST_OPSET).since_version <= opset
        return check_opset(OLDEST_OPSET if unchanged else opset)
    return check_opset(opset)


def check_opset(opset: int | None) -> int:
    if opset is None:
        raise InvalidProgramError("no version of ONNX's own opset is imported")
    if not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        known = f"{OLDEST_OPSET} to {NEWEST_OPSET}"
        raise UnsupportedError(f"opset {opset} is not supported, only {known}")
    return opset
