"""Ops that create a tensor from scalars, or copy a tensor."""

from xdsl.ir import SSAValue

from treadle.dialects.types import FLOAT64, INT64, get_dtype_kind
from treadle.frontends.torch.builder import AtenBuilder, Operand, Rule
from treadle.frontends.torch.scalars import convert_scalar, convert_single_element


def arange(b: AtenBuilder, start: Operand, step: Operand) -> SSAValue:
    wide = FLOAT64 if get_dtype_kind(b.working) == "f" else INT64
    steps = b.apply("mul", b.cast(b.iota(b.shape[0]), wide), b.operand(step, wide))
    return b.apply("add", steps, b.operand(start, wide))


def full(b: AtenBuilder, value: Operand) -> SSAValue:
    if b.spec.size == 1:
        return convert_single_element(b, value)
    return b.build_filled_tensor(convert_scalar(b, "value", value, b.spec.dtype), b.spec)


_COPIES = (
    "_to_copy", "clone", "lift_fresh_copy", "prims.convert_element_type", "prims.clone",
)  # fmt: skip
_UNINITIALIZED = ("empty", "empty_permuted", "empty_strided", "new_empty_strided")

RULES: dict[str, Rule] = {
    **dict.fromkeys(_COPIES, lambda b, x, *_: x),
    **dict.fromkeys(_UNINITIALIZED, lambda b, *_: full(b, 0)),
    "arange.start_step": lambda b, start, end, step, *_: arange(b, start, step),
    "copy": lambda b, x, source, *_: source,
    "full": lambda b, shape, value, *_: full(b, value),
    "full_like": lambda b, x, value, *_: full(b, value),
    "prims.iota": lambda b, length, start, step, *_: arange(b, start, step),
    "scalar_tensor": lambda b, value, *_: full(b, value),
}
