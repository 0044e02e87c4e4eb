"""Base classes of `graph` ops: shape inference, NumPy reference semantics, kind and lowering."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import BaseAttr, OptPropertyDef, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.traits import Pure

from treadle.dialects.index import Index, Ranges
from treadle.dialects.locations import set_error_location
from treadle.dialects.loop import LoopBuilder
from treadle.dialects.syntax import SettingsOp
from treadle.dialects.types import (
    Array,
    DType,
    Shape,
    Spec,
    format_shape,
    get_dtype,
    has_shape,
    make_tensor_type,
    make_value_type,
    spec_of,
)
from treadle.errors import DTypeError, InvalidProgramError, ShapeError, TreadleError

type Sizes = Mapping[str, int]
_TENSOR = BaseAttr(TensorType) | BaseAttr(UnrankedTensorType)


class Kind(Enum):
    SOURCE = auto()
    ELEMENTWISE = auto()
    BROADCAST = auto()
    INJECTIVE = auto()
    REDUCTION = auto()
    CONTRACTION = auto()
    OPAQUE = auto()
    COMPOSITE = auto()


class DimensionMismatchError(ShapeError):
    """Two dimensions that must be equal differ. Shape inference may still unify them."""

    def __init__(self, message: str, first: Index, second: Index) -> None:
        super().__init__(message)
        self.dims = first, second


class GraphOp(SettingsOp, ABC):
    """Produces one immutable tensor. In IR text, the type after `:` may be partial or absent."""

    KIND: ClassVar[Kind]
    ARITY: ClassVar[int | None] = 1
    """The operand count; None means one or more."""

    inputs = var_operand_def(_TENSOR)
    result = result_def(_TENSOR)
    traits = traits_def(Pure())

    @abstractmethod
    def infer(self, *specs: Spec) -> Spec:
        """Return the result type for operands of `specs`, or raise an error if they are invalid."""

    @abstractmethod
    def evaluate(self, sizes: Sizes, *arrays: Array) -> Array:
        """Compute the result in NumPy. The interpreter casts it to the result's element type."""

    def evaluate_wide(self, sizes: Sizes, *arrays: Array) -> Array:
        """Compute the result on float64 operands, as the reference for rounding errors."""
        return self.evaluate(sizes, *arrays)

    def get_indices_to_check(self) -> Sequence[tuple[SSAValue, Index]]:
        """Return the index tensors that need a bounds check, each with its axis's extent."""
        return ()

    @property
    def spec(self) -> Spec:
        return spec_of(self.result)

    @classmethod
    def make(cls, *operands: SSAValue, **settings: object) -> Self:
        properties = cls.wrap(settings)
        result = cls._infer_result_type(operands, properties)
        return cls.create(operands=operands, properties=properties, result_types=[result])

    @classmethod
    def _infer_result_type(
        cls, operands: Sequence[SSAValue], properties: Mapping[str, Attribute]
    ) -> Attribute:
        for name, definition in cls.get_irdl_definition().properties.items():
            if name not in properties and not isinstance(definition, OptPropertyDef):
                raise InvalidProgramError(f"needs the setting `{name}`")
        return make_tensor_type(cls.create(properties=properties).infer_from(operands))

    def infer_from(self, operands: Sequence[SSAValue]) -> Spec:
        if len(operands) != self.ARITY and (self.ARITY is not None or not operands):
            expected = "at least 1" if self.ARITY is None else self.ARITY
            raise InvalidProgramError(f"takes {expected} operands, not {len(operands)}")
        spec = self.infer(*map(spec_of, operands))
        for dim in spec.shape:
            if dim < 0 if isinstance(dim, int) else not Ranges().proves_non_negative(dim):
                raise ShapeError(f"the size {dim} in {format_shape(spec.shape)} can be negative")
        return spec

    def verify_(self) -> None:
        if not all(map(has_shape, self.operands)):
            return
        try:
            inferred = make_tensor_type(self.infer_from(self.operands))
            if not is_refinement(inferred, self.result.type):
                raise ShapeError(f"gives {inferred}, not {self.result.type}")
        except TreadleError as error:
            set_error_location(error, self)
            raise

    @classmethod
    def parse_result_types(
        cls, parser: Parser, operands: Sequence[SSAValue], properties: Mapping[str, Attribute]
    ) -> Sequence[Attribute]:
        if declared := super().parse_result_types(parser, operands, properties):
            return declared
        if all(map(has_shape, operands)):
            return [cls._infer_result_type(operands, properties)]
        return [UnrankedTensorType(make_value_type(get_dtype(operands[-1])))]


class PrimitiveOp(GraphOp, ABC):
    """An op that defines each element of its result, and so lowers to one stage."""

    @abstractmethod
    def compute(self, b: LoopBuilder, index: Shape) -> SSAValue: ...


def is_refinement(inferred: TensorType, declared: Attribute) -> bool:
    """Return whether `declared` equals `inferred`, apart from what it leaves unspecified."""
    if not isinstance(declared, TensorType):
        return True
    if has_shape(declared):
        return inferred == declared
    return (
        inferred.element_type == declared.element_type
        and inferred.get_num_dims() == declared.get_num_dims()
        and all(
            dim in (DYNAMIC_INDEX, actual)
            for dim, actual in zip(declared.get_shape(), inferred.get_shape(), strict=True)
        )
    )


def check_dims_equal(first: Index, second: Index, description: str) -> None:
    if first != second:
        raise DimensionMismatchError(f"{description}: {first} is not {second}", first, second)


def get_common_dtype(*specs: Spec) -> DType:
    if len({spec.dtype for spec in specs}) > 1:
        raise DTypeError(f"element types differ: {' and '.join(map(str, specs))}")
    return specs[0].dtype


def check_axes(axes: Sequence[int], spec: Spec) -> None:
    if len(set(axes)) < len(axes) or not all(0 <= axis < spec.rank for axis in axes):
        raise ShapeError(f"{format_shape(axes)} are not distinct axes of {spec}")


def check_lengths(rank: int, **lists: Sequence[Index]) -> None:
    for name, entries in lists.items():
        if len(entries) != rank:
            raise ShapeError(f"`{name}` needs {rank} entries, not {format_shape(entries)}")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Broadcast `shapes` as NumPy does. A symbolic size matches only itself and 1."""
    result: list[Index] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = dim
            elif dim not in (1, result[axis]):
                listed = " and ".join(map(format_shape, shapes))
                check_dims_equal(result[axis], dim, f"shapes {listed} do not broadcast")
    return tuple(result)


def broadcast_index(index: Shape, shape: Shape) -> Shape:
    """Map `index` in a broadcast result to the index in an operand of `shape`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(0 if dim == 1 else i for i, dim in zip(trailing, shape, strict=True))


def load_broadcast(b: LoopBuilder, tensor: SSAValue, index: Shape) -> SSAValue:
    return b.load(tensor, broadcast_index(index, spec_of(tensor).shape))
