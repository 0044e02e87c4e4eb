"""Ops with no operands: constants, iota and sizes."""

import hashlib
import math
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, prop_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from treadle.dialects.graph.base import GraphOp, Kind, PrimitiveOp, Sizes
from treadle.dialects.index import evaluate, variables
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.settings import Number, Setting, Size, get_op_indices
from treadle.dialects.types import (
    INT64,
    Array,
    Shape,
    Spec,
    get_dtype_kind,
    make_tensor_type,
    spec_of,
)
from treadle.runtime.artifact import Dependency

_MAX_INLINE_ELEMENTS = 64


class Elements:
    """An array, held by reference (weights stay memory-mapped) and compared by its bits."""

    def __init__(self, array: Array, source: Dependency | None = None) -> None:
        self.array = array
        self.source = source
        """The weights file that the program text references, if any."""

    @property
    def spec(self) -> Spec:
        return Spec(self.array.dtype, self.array.shape)

    @property
    def is_repeated(self) -> bool:
        """Whether the array is a broadcast, which takes more memory when materialized."""
        return any(
            n > 1 and not stride
            for n, stride in zip(self.array.shape, self.array.strides, strict=True)
        )

    @cached_property
    def digest(self) -> bytes:
        distinct = self.array.flat[:1] if self.is_splat else self.array.ravel()
        return hashlib.sha256(distinct.view(np.uint8).data).digest()

    @cached_property
    def _sample(self) -> bytes:
        """A strided sample, which distinguishes most weights without reading them in full."""
        return self.array.flat[:: self.array.size // 16 + 1].tobytes()

    @cached_property
    def is_splat(self) -> bool:
        """Whether all elements have the same bits."""
        first = self._sample[: self.array.itemsize]
        if self._sample != first * (len(self._sample) // self.array.itemsize):
            return False
        bits = self.array.view(f"u{self.array.itemsize}")
        return not any(bits.strides) or not bits.size or bool(bits.min() == bits.max())

    def __hash__(self) -> int:
        return hash(self._sample)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Elements)
            and (self.spec, self._sample) == (other.spec, other._sample)
            and self.digest == other.digest
        )


class ElementsPrinter(Printer):
    """Prints the IR with a placeholder for each large constant."""

    def format_placeholder(self, elements: Elements) -> str:
        return "dense<elided>"


@irdl_attr_definition
class ElementsAttr(Setting[Elements]):
    """`dense<[1.0, -inf]> : tensor<2xf32>`; a single number is a splat; `"0x..."` is raw bytes.

    `file<"m.weights", 128> : tensor<2xf32>` is at that byte offset in a sidecar file.
    """

    name = "graph.elements"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> Elements:
        start = parser.pos
        in_file = parser.parse_optional_keyword("file") is not None
        if not in_file:
            parser.parse_keyword("dense")
        with parser.in_angle_brackets():
            if in_file:
                name = parser.parse_str_literal()
                parser.parse_punctuation(",")
                offset = parser.parse_integer(allow_boolean=False, allow_negative=False)
            elif parser.parse_optional_keyword("elided"):
                parser.raise_error("a dump leaves out large constants; use --emit or -o", start)
            else:
                content = parser.parse_optional_str_literal() or _parse_nested(parser)
        parser.parse_punctuation(":")
        spec = spec_of(parser.parse_type())
        try:
            if in_file:
                return _load_file_elements(Path(parser.lexer.input.name).parent, name, offset, spec)
            return Elements(_to_array(content, spec))
        except (ValueError, TypeError, OverflowError) as error:
            parser.raise_error(f"not the elements of {spec}: {error}", start)
        except OSError as error:
            parser.raise_error(f"cannot read the weights in {name!r}: {error.strerror}", start)

    def print_value(self, printer: Printer) -> None:
        array = self.data.array
        if 0 < array.size <= _MAX_INLINE_ELEMENTS:
            text = f"dense<{_format_nested(array)}>"
        elif array.size and not any(array.strides):
            text = f"dense<{_format_nested(np.asarray(array.flat[0]))}>"
        elif array.size and isinstance(printer, ElementsPrinter):
            text = printer.format_placeholder(self.data)
        else:
            text = f'dense<"0x{array.tobytes().hex().upper()}">'
        printer.print_string(f"{text} : ")
        printer.print_attribute(make_tensor_type(self.data.spec))


def _get_static_shape(spec: Spec) -> tuple[int, ...]:
    shape = tuple(dim for dim in spec.shape if isinstance(dim, int))
    if len(shape) < spec.rank:
        raise ValueError("a constant has a static shape")
    return shape


def _load_file_elements(directory: Path, name: str, offset: int, spec: Spec) -> Elements:
    path = (directory / name).resolve()
    if not path.is_relative_to(directory.resolve()):
        raise ValueError(f"{name!r} is outside the program's folder")
    shape = _get_static_shape(spec)
    end, length = offset + math.prod(shape) * spec.dtype.itemsize, path.stat().st_size
    if end > length or not path.is_file():
        raise ValueError(f"they end at byte {end}, but {name!r} has {length} bytes")
    source = Dependency.on(path)
    return Elements(_get_memory_map(source)[offset:end].view(spec.dtype).reshape(shape), source)


@lru_cache(maxsize=4)
def _get_memory_map(source: Dependency) -> Array:
    """Map `source` once for all its constants, since each mapping keeps a file descriptor open."""
    return np.asarray(np.memmap(source.path, np.uint8, "r"))


def _parse_nested(parser: AttrParser) -> object:
    square = parser.Delimiter.SQUARE
    items = parser.parse_optional_comma_separated_list(square, lambda: _parse_nested(parser))
    return Number.read(Number.parse_value(parser)) if items is None else items


def _format_nested(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(_format_nested(np.asarray(row)) for row in array)}]"
    # NumPy prints the shortest digits that round-trip in the array's own precision.
    return Number.format_literal(float(str(array)) if array.dtype.kind == "f" else array.item())


def _to_array(content: object, spec: Spec) -> Array:
    shape = _get_static_shape(spec)
    if isinstance(content, str):
        return np.frombuffer(bytes.fromhex(content.removeprefix("0x")), spec.dtype).reshape(shape)
    numbers = np.array(content, object).ravel()
    if get_dtype_kind(spec.dtype) != "f" and any(isinstance(number, float) for number in numbers):
        raise ValueError("expected integers")
    if get_dtype_kind(spec.dtype) == "f" and any(
        isinstance(n, int) and n >> 14 > 0 for n in numbers
    ):
        # MLIR reads such an integer as the float's bits, which is easy to get wrong silently.
        raise ValueError("write floats with a point, or as inf or nan")
    array = np.array(content, spec.dtype)
    if array.ndim and array.shape != shape:
        raise ValueError(f"the list has the shape {list(array.shape)}")
    return np.broadcast_to(array, shape)


@irdl_op_definition
class ConstantOp(GraphOp):
    """A tensor that is known at compile time."""

    name = "graph.constant"
    KIND: ClassVar = Kind.SOURCE
    ARITY: ClassVar = 0
    POSITIONAL: ClassVar = ("elements",)
    elements = prop_def(ElementsAttr)

    @classmethod
    def of(cls, array: Array) -> Self:
        return cls.make(elements=Elements(array))

    @property
    def array(self) -> Array:
        return self.elements.data.array

    def infer(self, *specs: Spec) -> Spec:
        return self.elements.data.spec

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return self.array

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.elements.print_value(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)


def get_constant_array(value: SSAValue) -> Array | None:
    return value.owner.array if isinstance(value.owner, ConstantOp) else None


def get_referenced_sizes(op: GraphOp) -> frozenset[str]:
    """Return the symbolic sizes in the properties of `op`."""
    return frozenset(filter(is_size_name, variables(*get_op_indices(op))))


@irdl_op_definition
class IotaOp(PrimitiveOp):
    """The i64 vector 0, 1, ..., `size` - 1."""

    name = "graph.iota"
    KIND: ClassVar = Kind.SOURCE
    ARITY: ClassVar = 0
    size = prop_def(Size)

    def infer(self, *specs: Spec) -> Spec:
        return Spec(INT64, (self.size.data,))

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return np.arange(int(evaluate(self.size.data, sizes)))

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        return b.index(index[0])


@irdl_op_definition
class SizeOp(PrimitiveOp):
    """An expression over symbolic sizes, as a tensor<i64>."""

    name = "graph.size"
    KIND: ClassVar = Kind.SOURCE
    ARITY: ClassVar = 0
    POSITIONAL: ClassVar = ("size",)
    size = prop_def(Size)

    def infer(self, *specs: Spec) -> Spec:
        return Spec(INT64, ())

    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        return np.array(evaluate(self.size.data, sizes))

    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue:
        return b.index(self.size.data)
