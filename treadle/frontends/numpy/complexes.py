"""Complex tensors, which the tape expands to pairs of real ones as it records."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ComplexType, TensorType, f32, f64
from xdsl.ir import Attribute, SSAValue

from treadle.dialects.graph import (
    CastOp,
    ConcatOp,
    FunctionOp,
    GatherOp,
    MatmulOp,
    PadOp,
    ReduceOp,
    ScanOp,
    ScatterOp,
    ViewOp,
)
from treadle.dialects.graph.base import GraphOp
from treadle.dialects.graph.updates import UpdateSliceOp
from treadle.dialects.program import evaluate_shape
from treadle.dialects.types import BOOL, FLOAT32, DType, Spec, spec_of
from treadle.errors import UnsupportedError
from treadle.frontends.numpy.tape import Tape, Value

_DATA_MOVEMENT_OPS = (ViewOp, PadOp, ConcatOp, GatherOp, UpdateSliceOp)
_LINEAR_FUNCTIONS = ("add", "sub", "neg", "select", "set")


class Pair(Value):
    def __init__(self, real: SSAValue, imag: SSAValue) -> None:
        dtype, shape = spec_of(real)
        self.spec, self.real, self.imag = Spec(np.promote_types(dtype, "c8"), shape), real, imag

    @property
    def type(self) -> Attribute:
        return _get_complex_type(self.spec)


@lru_cache(maxsize=1 << 8)
def _get_complex_type(spec: Spec) -> Attribute:
    element = ComplexType(f32 if get_component_dtype(spec.dtype) == FLOAT32 else f64)
    tensor = TensorType(element, evaluate_shape(spec.shape, {}))
    vars(tensor)["spec"] = spec
    return tensor


def get_component_dtype(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def get_complex_parts(value: SSAValue) -> list[SSAValue]:
    return [value.real, value.imag] if type(value) is Pair else [value]


def _map_parts(build: Callable[..., SSAValue], operands: Sequence[SSAValue]) -> SSAValue:
    """Apply `build` to the real parts and to the imaginary parts. Real operands go to both."""
    if Pair not in map(type, operands):
        return build(*operands)
    return Pair(*[build(*[get_complex_parts(x)[part] for x in operands]) for part in (0, -1)])


class ComplexTape(Tape):
    def emit(self, op_type: type[GraphOp], *operands: SSAValue, **settings: object) -> SSAValue:
        emit = super().emit
        if op_type is CastOp and isinstance(to := settings["to"], np.dtype):
            return self._convert(operands[0], to)
        if Pair not in map(type, operands):
            return emit(op_type, *operands, **settings)
        if issubclass(op_type, FunctionOp):
            name: object = op_type.FUNCTION.name
        elif op_type in (ReduceOp, ScanOp, ScatterOp):
            name = settings.get("reducer") or settings["combine"]
        else:
            name = op_type.name.removeprefix("graph.")
        if issubclass(op_type, _DATA_MOVEMENT_OPS) or name in _LINEAR_FUNCTIONS:
            return _map_parts(lambda *parts: emit(op_type, *parts, **settings), operands)
        if len(operands) == 2 and (name == "mul" or op_type is MatmulOp):
            (a, b), (c, d) = map(get_complex_parts, operands)
            real = self.apply("sub", emit(op_type, a, c), emit(op_type, b, d))
            return Pair(real, self.apply("add", emit(op_type, a, d), emit(op_type, b, c)))
        if name in ("eq", "ne"):
            comparisons = [
                emit(op_type, *parts)
                for parts in zip(*map(get_complex_parts, operands), strict=True)
            ]
            return self.apply("and" if name == "eq" else "or", *comparisons)
        raise UnsupportedError(f"`{name}` of complex numbers cannot be traced; use .real and .imag")

    def _convert(self, x: SSAValue, dtype: DType) -> SSAValue:
        if dtype.kind == "c":
            real, *imag = (
                self.cast(part, get_component_dtype(dtype)) for part in get_complex_parts(x)
            )
            return self.pair(
                real, imag[0] if imag else self.constant(0, get_component_dtype(dtype))
            )
        if type(x) is not Pair:
            return super().emit(CastOp, x, to=dtype)
        if dtype == BOOL:
            return self.apply("or", *[self.cast(part, BOOL) for part in get_complex_parts(x)])
        return self.cast(x.real, dtype)

    def pair(self, real: SSAValue, imag: SSAValue) -> SSAValue:
        shape = np.broadcast_shapes(*[evaluate_shape(spec_of(x).shape, {}) for x in (real, imag)])
        return Pair(self.broadcast(real, shape), self.broadcast(imag, shape))

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> SSAValue:
        constant = super().constant
        if (np.asarray(value).dtype if dtype is None else dtype).kind != "c":
            return constant(value, dtype)
        array = np.asarray(value, dtype)
        return Pair(constant(array.real), constant(array.imag))

    def stack(self, parts: Sequence[SSAValue], axis: int) -> SSAValue:
        stack = super().stack
        return _map_parts(lambda *values: stack(values, axis), parts)

    def update_at(
        self,
        x: SSAValue,
        value: SSAValue,
        *indices: SSAValue,
        axes: tuple[int, ...],
        starts: tuple[int, ...],
        steps: tuple[int, ...],
    ) -> SSAValue:
        update = partial(super().update_at, axes=axes, starts=starts, steps=steps)
        return _map_parts(update, [x, value, *indices])

    def split(self, interleaved: SSAValue) -> SSAValue:
        """Return the complex tensor whose two parts are on the last axis of `interleaved`."""
        *shape, _ = spec_of(interleaved).shape
        parts = (self.slice(interleaved, {len(shape): (part, 1, 1)}) for part in (0, 1))
        return Pair(*[self.reshape(part, shape) for part in parts])

    def interleaved(self, value: SSAValue) -> SSAValue:
        return (
            self.stack(get_complex_parts(value), spec_of(value).rank)
            if type(value) is Pair
            else value
        )
