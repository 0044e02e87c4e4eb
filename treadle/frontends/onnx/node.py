"""The view of a node that is passed to its importer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import AttributeProto, NodeProto, helper
from xdsl.ir import SSAValue

from treadle.dialects.types import Array, DType, Shape, format_shape
from treadle.errors import InvalidProgramError, ShapeError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static_shape
from treadle.frontends.onnx.schemas import Schema
from treadle.frontends.onnx.tensors import TensorReader, dtype_from_onnx

type Subgraph = Callable[..., Sequence[SSAValue]]
"""Builds a graph's nodes on the argument tensors and returns its outputs."""


@dataclass(frozen=True)
class TensorList:
    """An ONNX sequence. It exists only at import time."""

    members: tuple[SSAValue, ...]


type Value = SSAValue | TensorList
type AnySubgraph = Callable[..., Sequence[Value]]
"""A `Subgraph` that may also return sequences."""


def as_tensor(name: str, value: Value) -> SSAValue:
    if isinstance(value, TensorList):
        raise UnsupportedError(f"'{name}' is a sequence, where only a tensor is supported")
    return value


class Node:
    """Provides operands by index and parameters by name.

    A parameter is an attribute or an input that is known at compile time: later opsets turned many
    attributes into inputs. An omitted one takes the default of the node's opset, or else the
    importer's. A node with an attribute that its importer never reads is rejected.
    """

    def __init__(
        self,
        proto: NodeProto,
        schema: Schema,
        inputs: Sequence[Value | None],
        builder: FoldingBuilder,
        tensors: TensorReader,
        inline: AnySubgraph,
    ) -> None:
        self.opset = schema.opset
        self.output_names = proto.output
        self._input_names = proto.input
        self._schema = schema
        self._inputs = inputs
        self._builder = builder
        self._tensors = tensors
        self._inline = inline
        self._attributes = {item.name: item for item in proto.attribute}
        self._unread = set(self._attributes)

    def optional(self, index: int) -> SSAValue | None:
        value = self._inputs[index] if index < len(self._inputs) else None
        return None if value is None else as_tensor(self._input_names[index], value)

    def input(self, index: int = 0) -> SSAValue:
        if (value := self.optional(index)) is None:
            raise InvalidProgramError(f"needs input {index}")
        return value

    def inputs(self, first: int = 0) -> list[SSAValue]:
        return [self.input(index) for index in range(first, len(self._inputs))]

    def values(self, first: int = 0) -> list[Value]:
        """Like `inputs`, for an operator that takes sequences too."""
        numbered = enumerate(self._inputs[first:], first)
        return [x if isinstance(x, TensorList) else self.input(n) for n, x in numbered]

    def members(self) -> list[SSAValue]:
        """Return the tensors of input 0, which must be a sequence."""
        if not isinstance(sequence := self._inputs[0], TensorList):
            raise InvalidProgramError("input 0 must be a sequence")
        return list(map(self._builder.simplify_sizes, sequence.members))

    def has_output(self, index: int) -> bool:
        """Whether the node names the optional output at `index`."""
        return index < len(self.output_names) and bool(self.output_names[index])

    def has(self, name: str) -> bool:
        """Whether the parameter `name` is present, or has a default in this opset."""
        return (
            name in self._attributes
            or name in self._schema.defaults
            or self._find_named_input(name) is not None
        )

    def ignore(self, *names: str) -> None:
        """Accept attributes that cannot change the result."""
        self._unread.difference_update(names)

    def check_all_read(self) -> None:
        if self._unread:
            raise UnsupportedError(f"the attribute `{min(self._unread)}` is not supported")

    def _find_named_input(self, name: str) -> SSAValue | None:
        names = self._schema.input_names
        return self.optional(names.index(name)) if name in names else None

    def _read_attribute(self, name: str) -> AttributeProto:
        self._unread.discard(name)
        if (item := self._attributes.get(name, self._schema.defaults.get(name))) is None:
            raise InvalidProgramError(f"needs `{name}`")
        return item

    def array(self, name: str) -> Array:
        if (value := self._find_named_input(name)) is not None:
            return self._builder.numbers(value, f"`{name}`")
        item = self._read_attribute(name)
        if item.type == AttributeProto.TENSOR:
            return self._tensors.read(item.t)
        floats = item.type in (AttributeProto.FLOAT, AttributeProto.FLOATS)
        return np.array(helper.get_attribute_value(item), np.float32 if floats else np.int64)

    def graph(self, name: str) -> Subgraph:
        build, outputs = (
            self.read_subgraph_with_sequences(name),
            [x.name for x in self._read_attribute(name).g.output],
        )
        return lambda *arguments: list(map(as_tensor, outputs, build(*arguments), strict=True))

    def read_subgraph_with_sequences(self, name: str) -> AnySubgraph:
        return partial(self._inline, self._read_attribute(name).g)

    def tensor(self, name: str, dtype: DType) -> SSAValue:
        """Return the parameter `name` as a tensor, which need not be known at compile time."""
        value = self._find_named_input(name)
        return self._builder.constant(self.array(name), dtype) if value is None else value

    def _read_scalar(self, name: str) -> Array:
        if (array := self.array(name)).size != 1:
            raise ShapeError(f"`{name}` must be one number, not {array.size}")
        return array.reshape(())

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self._read_scalar(name)) if default is None or self.has(name) else default

    def number(self, name: str, default: float | None = None) -> float:
        return float(self._read_scalar(name)) if default is None or self.has(name) else default

    def flag(self, name: str) -> bool:
        return bool(self.integer(name, 0))

    def dtype(self, name: str, default: DType | None = None) -> DType:
        code = self.integer(name, None if default is None else 0)
        return dtype_from_onnx(code) if code or default is None else default

    def text(self, name: str, default: str | None = None) -> str:
        if default is None or self.has(name):
            return self._read_attribute(name).s.decode(errors="replace")
        return default

    def texts(self, name: str) -> list[str]:
        return [item.decode(errors="replace") for item in self._read_attribute(name).strings]

    def choice(self, name: str, *choices: str) -> str:
        """Return the attribute `name`, which must be in `choices`. The first is the default."""
        text = self.text(name, choices[0])
        if text not in choices:
            raise UnsupportedError(f"`{name}` is {text!r}, not one of {', '.join(choices)}")
        return text

    def sizes(self, name: str, count: int | None = None) -> Shape:
        if (value := self._find_named_input(name)) is None:
            sizes: Shape = tuple(map(int, self.array(name).flat))
        else:
            sizes = self._builder.to_sizes(value, f"`{name}`")
        if count not in (None, len(sizes)):
            raise ShapeError(f"`{name}` needs {count} entries, not {format_shape(sizes)}")
        return sizes

    def shape(self, name: str) -> Shape:
        """Return the parameter `name` as non-negative dimensions."""
        return tuple(map(self._builder.extent, self.sizes(name)))

    def integers(self, name: str, default: Sequence[int]) -> tuple[int, ...]:
        """Return the parameter `name`, which must have as many integers as `default`."""
        return require_static_shape(self.sizes(name, len(default)) if self.has(name) else default)

    def axis(self, rank: int, name: str = "axis", default: int | None = None) -> int:
        return _normalize_axis(self.integer(name, default), rank, name)

    def axes(self, rank: int, default: Sequence[int] | None = None) -> tuple[int, ...]:
        raw_axes = self.sizes("axes") if default is None or self.has("axes") else default
        axes = tuple(_normalize_axis(axis, rank, "axes") for axis in require_static_shape(raw_axes))
        if len(set(axes)) < len(axes):
            raise ShapeError(f"`axes` names an axis twice: {format_shape(raw_axes)}")
        return axes


def _normalize_axis(axis: int, rank: int, name: str) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"`{name}` has {axis}, which is out of range for rank {rank}")
    return axis % rank


type ImporterResult = Value | Sequence[Value | None]
type Importer = Callable[[FoldingBuilder, Node], ImporterResult]
"""Builds a node's outputs. Its docstring, if it has one, is its note in the table of operators."""
