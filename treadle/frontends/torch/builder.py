"""The builder that import rules receive, which tracks the current node."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx import Node
from xdsl.ir import SSAValue

from treadle.dialects.graph import ProgramBuilder
from treadle.dialects.index import Expr, Index
from treadle.dialects.locations import format_location
from treadle.dialects.types import (
    BFLOAT16,
    FLOAT16_DTYPES,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    Shape,
    Spec,
    get_dtype,
    spec_of,
)
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.torch.faults import Check
from treadle.frontends.torch.tensors import convert_torch_dtype, get_example_value

type Operand = SSAValue | float | Expr
type Results = SSAValue | Sequence[SSAValue | None]
type Rule = Callable[..., Results]
"""Takes the builder, then every argument of the op's schema in order.

Each result is afterwards cast, and reshaped or broadcast, to the type that PyTorch inferred.
"""


class AtenBuilder(ProgramBuilder):
    node: Node
    results: Sequence[Spec | None]
    used_result_indices: Collection[int]
    """The indices of the results that are used. A rule may return None for the others."""

    def __init__(self) -> None:
        super().__init__()
        self.checks: list[Check] = []

    def emit_runtime_check(self, invalid: SSAValue, message: str) -> None:
        """Emit a check that raises if any element of `invalid` is true, for a non-empty result."""
        failed = self.reduce("max", invalid, range(spec_of(invalid).rank))
        if not isinstance(size := self.spec.size, int):
            failed = self.apply("and", failed, self.apply("gt", self.size(size, INT64), 0))
        self.checks.append(Check(failed, message, format_location(self.location)))

    def get_promoted_dtype(self) -> DType:
        """Return the dtype to which PyTorch promotes the first two arguments."""
        operands = [get_example_value(x) if isinstance(x, Node) else x for x in self.node.args[:2]]
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        return convert_torch_dtype(elementwise_dtypes(*operands, type_promotion_kind=kind)[1])

    @property
    def spec(self) -> Spec:
        return next(spec for spec in self.results if spec)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def working(self) -> DType:
        """The compute dtype. PyTorch computes 16-bit floats in float32, and rounds each result."""
        return FLOAT32 if self.spec.dtype in FLOAT16_DTYPES else self.spec.dtype

    def operand(self, x: Operand, dtype: DType | None = None) -> SSAValue:
        """Convert a tensor, number or size to a tensor of `dtype` (default: the compute dtype)."""
        dtype = self.working if dtype is None else dtype
        if isinstance(x, SSAValue):
            return self.cast(x, dtype)
        if isinstance(x, Expr):
            return self.size(x, dtype)
        if not isinstance(x, int | float):
            raise UnsupportedError(f"takes no {type(x).__name__} here")
        with np.errstate(all="ignore"):
            if dtype == BFLOAT16 and np.float32(x).view(np.uint32) & 0xFFFF == 0x8000:
                return self.cast(self.constant(x, FLOAT64), dtype)  # A tie in float32.
            return self.constant(np.asarray(x).astype(dtype))

    def cast(self, x: SSAValue, dtype: DType) -> SSAValue:
        """Eager rounds float64 to bfloat16 once, where `graph.cast` goes through float32."""
        if (get_dtype(x), dtype) != (FLOAT64, BFLOAT16):
            return super().cast(x, dtype)
        single = self.cast(x, FLOAT32)
        rounded = self.cast(self.cast(single, dtype), FLOAT32)
        # If `single` is halfway between two bfloat16 values, this is the other one.
        mirrored = self.apply("add", single, self.apply("sub", single, rounded))
        is_tie = self.apply("eq", mirrored, self.cast(self.cast(mirrored, dtype), FLOAT32))
        distances = [
            self.apply("abs", self.apply("sub", x, self.cast(candidate, FLOAT64)))
            for candidate in (mirrored, rounded)
        ]
        is_nearer = self.apply("and", is_tie, self.apply("lt", *distances))
        return self.cast(self.apply("select", is_nearer, mirrored, rounded), dtype)

    def promote(self, x: Operand) -> SSAValue:
        """Round `x` to the result dtype, as type promotion does, then cast to the compute dtype."""
        return self.operand(self.operand(x, self.spec.dtype))

    def compute(self, function: str, *operands: Operand) -> SSAValue:
        """Apply the elementwise `function` in the compute dtype."""
        return self.apply(function, *map(self.operand, operands))

    def scaled(self, x: Operand, factor: Operand) -> SSAValue:
        return self.operand(x) if factor == 1 else self.compute("mul", x, factor)

    def build_filled_tensor(self, value: Operand, spec: Spec) -> SSAValue:
        return self.broadcast(self.operand(value, spec.dtype), spec.shape)

    def build_linear_indices(self, shape: Shape) -> SSAValue:
        """Return a tensor of `shape` that holds each element's row-major linear index."""
        return self.reshape(self.iota(Spec(INT64, shape).size), shape)

    def flat(self, x: SSAValue) -> SSAValue:
        return self.reshape(x, (spec_of(x).size,))

    def resolve_dim(self, x: SSAValue, dim: int) -> tuple[SSAValue, int]:
        """Return `x` and the normalized `dim`. As in PyTorch, a scalar has one axis of size 1."""
        rank = spec_of(x).rank
        return (x, dim % rank) if rank else (self.flat(x), 0)

    def where(self, condition: SSAValue, x: SSAValue, other: Operand) -> SSAValue:
        return self.apply("select", condition, x, self.operand(other, get_dtype(x)))


def require_static_size(size: Index | SSAValue) -> int:
    """Return `size`, or raise ShapeError if it is not a static integer."""
    if not isinstance(size, int):
        raise ShapeError(f"the size {size} must be a fixed number")
    return size


def require_static_scalar(value: Operand) -> float:
    if not isinstance(value, int | float):
        raise UnsupportedError("needs a fixed number, not one that varies between calls")
    return value
