"""Conversions between MLIR types and NumPy dtypes and shapes.

Signless integers are signed. A tensor's encoding gives an expression for each `?`:
`tensor<?x64x?xf32, #treadle.dims<batch, length + 1>>`.
"""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefElementTypeInterface,
    MemRefType,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from treadle.dialects.index import Index, product, substitute
from treadle.dialects.index.syntax import parse_index
from treadle.dialects.settings import Setting
from treadle.errors import DTypeError, ShapeError
from treadle.limits import check_tensor

type Array = NDArray[Any]
type DType = np.dtype[Any]
type Shape = tuple[Index, ...]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
FLOAT16_DTYPES = (FLOAT16, BFLOAT16)

ELEMENT_TYPES: dict[DType, Attribute] = {
    BOOL: builtin.i1,
    FLOAT16: builtin.f16,
    BFLOAT16: builtin.bf16,
    FLOAT32: builtin.f32,
    FLOAT64: builtin.f64,
    **{np.dtype(f"int{bits}"): builtin.IntegerType(bits) for bits in (8, 16, 32, 64)},
    **{
        np.dtype(f"uint{bits}"): builtin.IntegerType(bits, builtin.Signedness.UNSIGNED)
        for bits in (8, 16, 32, 64)
    },
}
_DTYPES = {element: dtype for dtype, element in ELEMENT_TYPES.items()}


def get_float_info(dtype: DType) -> ml_dtypes.finfo:
    """Return `np.finfo(dtype)`, with support for bfloat16."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def get_dtype_kind(dtype: DType) -> str:
    """Return the NumPy kind code of `dtype` (`b`, `i`, `u` or `f`); bfloat16 is `f`."""
    return "f" if dtype == BFLOAT16 else dtype.kind


@irdl_attr_definition
class DimsAttr(Data[Shape]):
    name = "treadle.dims"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        angle = parser.Delimiter.ANGLE
        return tuple(parser.parse_comma_separated_list(angle, lambda: parse_index(parser)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(map(str, self.data))}>")


@irdl_attr_definition
class ElementType(Setting[DType]):
    name = "treadle.dtype"

    @classmethod
    def parse_value(cls, parser: AttrParser) -> DType:
        return get_dtype(parser.parse_type())

    def print_value(self, printer: Printer) -> None:
        printer.print_attribute(make_value_type(self.data))


class Spec(NamedTuple):
    """A tensor's type as a NumPy dtype and a shape of index expressions."""

    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Index:
        return product(self.shape)

    @property
    def nbytes(self) -> Index:
        return self.size * self.dtype.itemsize

    def with_substituted_sizes(self, sizes: Mapping[str, Index]) -> Spec:
        return Spec(self.dtype, tuple(substitute(dim, sizes) for dim in self.shape))

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"


def format_shape(shape: Sequence[Index]) -> str:
    return f"[{', '.join(map(str, shape))}]"


@cache
def make_value_type(dtype: DType, lanes: int | None = None) -> Attribute:
    """Return the scalar type for `dtype`, or a vector type if `lanes` is given."""
    if dtype not in ELEMENT_TYPES:
        raise DTypeError(f"{dtype} is not a supported element type")
    return VectorType(ELEMENT_TYPES[dtype], [lanes]) if lanes else ELEMENT_TYPES[dtype]


@cache
def make_buffer_type(dtype: DType) -> Attribute:
    """Return the flat memref type that represents a tensor of `dtype` in loop nests."""
    element = make_value_type(dtype)
    assert isinstance(element, MemRefElementTypeInterface)
    return MemRefType(element, [DYNAMIC_INDEX])


@lru_cache(maxsize=1 << 12)
def make_tensor_type(spec: Spec) -> TensorType:
    check_tensor(spec.shape, spec.dtype.itemsize)
    symbolic = tuple(dim for dim in spec.shape if not isinstance(dim, int))
    dims = [dim if isinstance(dim, int) else DYNAMIC_INDEX for dim in spec.shape]
    encoding = DimsAttr(symbolic) if symbolic else builtin.NoneAttr()
    return TensorType(make_value_type(spec.dtype), dims, encoding)


def get_dtype(typed: SSAValue | Attribute) -> DType:
    """Return the element type of a scalar, vector, tensor or buffer."""
    element = typed.type if isinstance(typed, SSAValue) else typed
    element = getattr(element, "element_type", element)
    if (dtype := _DTYPES.get(element)) is None:
        raise DTypeError(f"{element} is not a supported element type")
    return dtype


def get_lane_count(value: SSAValue) -> int | None:
    """Return the lane count of `value`, or None for a scalar."""
    return value.type.shape.data[0].data if type(value.type) is VectorType else None


def spec_of(typed: SSAValue | Attribute) -> Spec:
    tensor = typed.type if isinstance(typed, SSAValue) else typed
    # Cached on the type instance, like a cached property, because hashing a type is slow.
    spec: Spec | None = vars(tensor).get("spec")
    if spec is None:
        spec = vars(tensor)["spec"] = _read_spec(tensor)
    return spec


def has_shape(typed: SSAValue | Attribute) -> bool:
    """Return whether `typed` is a ranked tensor with an expression for every `?`."""
    tensor = typed.type if isinstance(typed, SSAValue) else typed
    return isinstance(tensor, TensorType) and (
        isinstance(tensor.encoding, DimsAttr) or DYNAMIC_INDEX not in tensor.get_shape()
    )


def _read_spec(tensor: Attribute) -> Spec:
    if not isinstance(tensor, TensorType):
        raise ShapeError(f"expected a ranked tensor, not {tensor}")
    names = list(tensor.encoding.data) if isinstance(tensor.encoding, DimsAttr) else []
    if len(names) != tensor.get_shape().count(DYNAMIC_INDEX):
        raise ShapeError(f"{tensor} must name each `?` once, as in #treadle.dims<rows, columns>")
    shape = tuple(names.pop(0) if dim == DYNAMIC_INDEX else dim for dim in tensor.get_shape())
    check_tensor(shape, get_dtype(tensor).itemsize)
    return Spec(get_dtype(tensor), shape)


def compute_row_major_strides(shape: Sequence[Index]) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def flatten(index: Sequence[Index], shape: Sequence[Index]) -> Index:
    """Return the row-major linear index of `index` in `shape`."""
    linear_index: Index = 0
    for coordinate, extent in zip(index, shape, strict=True):
        linear_index = linear_index * extent + coordinate
    return linear_index


def unflatten(linear_index: Index, shape: Sequence[Index]) -> Shape:
    if 0 in shape:
        return (0,) * len(shape)
    quotients = [linear_index // stride for stride in compute_row_major_strides(shape)]
    return (
        *quotients[:1],
        *(x % extent for x, extent in zip(quotients[1:], shape[1:], strict=True)),
    )
