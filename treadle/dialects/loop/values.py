"""Scalar and vector values, and loads: the ops that stages and loop nests share."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType, TensorType, VectorType
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, MemoryReadEffect, Pure, RecursiveMemoryEffect

from treadle.dialects.functions import FUNCTIONS, Function
from treadle.dialects.index import Index, variables
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.locations import set_error_location
from treadle.dialects.settings import Indices, Number, Size, get_op_indices
from treadle.dialects.syntax import SettingsOp
from treadle.dialects.types import (
    BOOL,
    get_dtype,
    get_dtype_kind,
    get_lane_count,
    make_value_type,
    spec_of,
)
from treadle.errors import DTypeError, InvalidProgramError, ShapeError, TreadleError

LANE = "lane"
"""The lane index variable of an op with a vector result."""


class LoopOp(SettingsOp, ABC):
    def indices(self) -> list[Index]:
        return get_op_indices(self)

    def get_bound_axes(self) -> tuple[tuple[str, Index], ...]:
        """Return the variables, with their extents, that this op binds for its body."""
        return ()

    def get_local_variables(self) -> Sequence[str]:
        """Return the variables that this op binds for its own indices."""
        return ()

    def get_free_variables(self) -> frozenset[str]:
        return variables(*self.indices()).difference(self.get_local_variables())

    def get_register_values(self) -> Sequence[SSAValue]:
        """Return the operands and results that must be scalars or vectors."""
        return (*self.operands, *self.results)

    def check(self) -> None:
        """Raise a `TreadleError` if the op violates one of its invariants."""

    def verify_(self) -> None:
        try:
            check_register_types(self.get_register_values())
            self._check_scope()
            self.check()
        except TreadleError as error:
            set_error_location(error, self)
            raise

    def _check_scope(self) -> None:
        unbound = {name for name in self.get_free_variables() if not is_size_name(name)}
        bound = {name for name, _ in self.get_bound_axes()}
        if len(bound) < len(self.get_bound_axes()) or any(map(is_size_name, bound)):
            raise InvalidProgramError("axes need distinct names of the form i0, r0 or t0")
        parent = self.parent_op()
        while isinstance(parent, LoopOp) and (unbound or bound):
            outer = [name for name, _ in parent.get_bound_axes()]
            if shadowed := bound.intersection(outer):
                raise InvalidProgramError(f"{min(shadowed)} is already bound")
            unbound.difference_update(outer)
            parent = parent.parent_op()
        if unbound:
            raise InvalidProgramError(f"no loop around it binds {min(unbound)}")


def check_value_types(
    description: str, values: Sequence[SSAValue], references: Sequence[SSAValue]
) -> None:
    actual, expected = ([value.type for value in group] for group in (values, references))
    if actual != expected:
        expected_text, actual_text = (", ".join(map(str, types)) for types in (expected, actual))
        raise DTypeError(f"{description} must be ({expected_text}), not ({actual_text})")


def check_register_types(values: Sequence[SSAValue]) -> None:
    for value in values:
        is_flat = not isinstance(value.type, VectorType) or value.type.get_num_dims() == 1
        if not is_flat or value.type != make_value_type(get_dtype(value), get_lane_count(value)):
            raise DTypeError(f"expected a scalar or a vector of one axis, not {value.type}")


def get_yielded_values(block: Block) -> Sequence[SSAValue]:
    if not isinstance(block.last_op, YieldOp):
        raise InvalidProgramError("its body must end in loop.yield")
    return block.last_op.operands


@irdl_op_definition
class YieldOp(LoopOp):
    """Terminates a body and passes its values to the parent op."""

    name = "loop.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())


class ValueOp(LoopOp, ABC):
    """Computes one scalar or vector from only its operands and attributes."""

    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def check_operand_count(self, count: int, *, lanewise: bool = True) -> None:
        if len(self.operands) != count:
            raise InvalidProgramError(f"takes {count} operands, not {len(self.operands)}")
        if lanewise and any(
            get_lane_count(x) != get_lane_count(self.result) for x in self.operands
        ):
            raise ShapeError("its operands and result differ in their number of lanes")


@irdl_op_definition
class ConstantOp(ValueOp):
    """A scalar constant, or a splat if the result is a vector."""

    name = "loop.constant"
    POSITIONAL: ClassVar = ("number",)
    number = prop_def(Number)

    def check(self) -> None:
        self.check_operand_count(0)
        if isinstance(self.number.value, float) and get_dtype_kind(get_dtype(self.result)) != "f":
            raise DTypeError(f"{self.number.data} is not a value of {self.result.type}")


class IndexValueOp(ValueOp, ABC):
    POSITIONAL: ClassVar = ("index",)
    index = prop_def(Size)

    def get_local_variables(self) -> Sequence[str]:
        return (LANE,) if get_lane_count(self.result) else ()


@irdl_op_definition
class IndexOp(IndexValueOp):
    """The value of an index expression, as an i32 or i64. In a vector, it may use `lane`."""

    name = "loop.index"

    def check(self) -> None:
        self.check_operand_count(0)
        if (dtype := get_dtype(self.result)).kind != "i" or dtype.itemsize < 4:
            raise DTypeError(f"gives i32 or i64, not {self.result.type}")


@irdl_op_definition
class HoldsOp(IndexValueOp):
    """Whether an index expression is non-negative; `min` conjoins conditions. It may use `lane`."""

    name = "loop.holds"

    def check(self) -> None:
        self.check_operand_count(0)
        if get_dtype(self.result) != BOOL:
            raise DTypeError(f"gives i1, not {self.result.type}")


@irdl_op_definition
class CastOp(ValueOp):
    """Converts to the result's element type, as NumPy's `astype` does."""

    name = "loop.cast"

    def check(self) -> None:
        self.check_operand_count(1)


class FunctionOp(ValueOp, ABC):
    """Applies a function of the elementwise table, with NumPy's semantics, to each lane."""

    FUNCTION: ClassVar[Function]

    def check(self) -> None:
        self.check_operand_count(self.FUNCTION.arity)
        expected = self.FUNCTION.result_dtype([get_dtype(x) for x in self.operands])
        if expected != get_dtype(self.result):
            raise DTypeError(f"gives {expected}, not {self.result.type}")


FUNCTION_OPS = {
    name: FunctionOp.define_variant(f"loop.{name}", FUNCTION=f) for name, f in FUNCTIONS.items()
}


class AccessOp(LoopOp, ABC):
    """Accesses a tensor or a flat buffer at an index.

    The operands after `with` are integers that the index names `v0`, `v1`, ..., and last, for a
    vector, an optional mask. Masked-off lanes do not access memory.
    """

    POSITIONAL: ClassVar = ("index",)
    LEADING: ClassVar[int] = 1
    inputs = var_operand_def()
    index = prop_def(Indices)

    @property
    def source(self) -> SSAValue:
        return self.operands[self.LEADING - 1]

    @property
    def mask(self) -> SSAValue | None:
        masked = len(self.operands) > self.LEADING and get_dtype(self.operands[-1]) == BOOL
        return self.operands[-1] if masked else None

    @property
    def loaded_indices(self) -> dict[str, SSAValue]:
        if len(self.operands) == self.LEADING:
            return {}
        extra = self.operands[self.LEADING : -1 if self.mask else None]
        return {f"v{n}": value for n, value in enumerate(extra)}

    def get_local_variables(self) -> Sequence[str]:
        return list(self.loaded_indices)

    def get_register_values(self) -> Sequence[SSAValue]:
        return (*self.operands[: self.LEADING - 1], *self.operands[self.LEADING :], *self.results)

    def check_access(self, value: SSAValue | None) -> None:
        if len(self.operands) < self.LEADING or not isinstance(
            self.source.type, TensorType | MemRefType
        ):
            raise DTypeError("needs a tensor or a buffer")
        rank = spec_of(self.source).rank if isinstance(self.source.type, TensorType) else 1
        if len(self.index.data) != rank:
            raise ShapeError(f"{len(self.index.data)} indices for {self.source.type}")
        if value is not None and get_dtype(value) != get_dtype(self.source):
            raise DTypeError(f"{value.type} is not the element type of {self.source.type}")
        if any(get_dtype(x).kind != "i" or get_lane_count(x) for x in self.loaded_indices.values()):
            raise DTypeError("an index must be a signed scalar integer")
        if self.mask and (
            value is None or (get_lane_count(value) or 0) != get_lane_count(self.mask)
        ):
            raise ShapeError("the mask must have one lane for each lane of the value")


@irdl_op_definition
class LoadOp(AccessOp):
    """Reads one element, or a vector of consecutive ones. Masked lanes read as zero."""

    name = "loop.load"
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    def check(self) -> None:
        self.check_access(self.result)


@irdl_op_definition
class IfOp(LoopOp):
    """Runs one of two bodies. In a stage the condition is a `loop.holds`, which guards loads."""

    name = "loop.if"
    condition = operand_def()
    outputs = var_result_def()
    then_body = region_def("single_block")
    else_body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def check(self) -> None:
        if get_dtype(self.condition) != BOOL or get_lane_count(self.condition):
            raise DTypeError(f"the condition must be i1, not {self.condition.type}")
        for body in self.regions:
            check_value_types("the arguments of each body", body.block.args, [])
            check_value_types("what each body yields", get_yielded_values(body.block), self.results)
