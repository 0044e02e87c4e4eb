"""Converts a function op by op: constants, the tensor dialect, and linalg's structured ops."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from treadle.dialects.graph.base import PrimitiveOp
from treadle.dialects.graph.composites import SoftmaxOp
from treadle.dialects.graph.constants import ConstantOp
from treadle.dialects.graph.views import ConcatOp, ReshapeOp
from treadle.dialects.index import Index, minimum
from treadle.dialects.locations import attach_error_location, get_op_name
from treadle.dialects.loop import LoopBuilder, StageOp
from treadle.dialects.program import get_return_op
from treadle.dialects.types import Shape, flatten, get_dtype
from treadle.errors import BoundsError
from treadle.lowering.linalg.domain import Domain
from treadle.lowering.linalg.reading import (
    find_side_effects,
    get_constant_array,
    get_int_list_property,
    get_int_property,
    get_static_shape,
    make_unsupported_error,
)
from treadle.lowering.linalg.scalars import Scalars
from treadle.lowering.linalg.structured import convert_structured

_LEGAL_PREFIXES = ("graph.", "loop.", "func.return")


def convert_function(function: FuncOp) -> None:
    block = function.body.block
    for value in (*block.args, *get_return_op(function).operands):
        get_static_shape(value, function)
    foreign = [op for op in block.ops if not get_op_name(op).startswith(_LEGAL_PREFIXES)]
    live = _find_live_values(function)
    for op in foreign:
        with attach_error_location(op):
            _convert_op(LoopBuilder.before_op(op), op, live)
    converted = set(foreign)
    for op in reversed(list(block.ops)):
        if op in converted or (isinstance(op, StageOp) and op.result.first_use is None):
            block.erase_op(op)


def _find_live_values(function: FuncOp) -> set[SSAValue]:
    """Return the live values. Exporters leave dead results, such as the argmax of a softmax."""
    live: set[SSAValue] = set()
    for op in reversed(list(function.body.block.ops)):
        if not op.results or not live.isdisjoint(op.results) or find_side_effects(op):
            live.update(operand for inner in op.walk() for operand in inner.operands)
    return live


def _convert_op(b: LoopBuilder, op: Operation, live: set[SSAValue]) -> None:
    name = get_op_name(op)
    if live.isdisjoint(op.results) and not find_side_effects(op):
        return
    if name in _RULES and isinstance(op.results[0].type, TensorType):
        op.results[0].replace_all_uses_with(
            _RULES[name](b, op, get_static_shape(op.results[0], op))
        )
    elif name.startswith("linalg.") and op.results:
        convert_structured(Domain.of_structured(b, op), live)
    elif op.regions or any(isinstance(t, TensorType) for t in op.result_types):
        raise make_unsupported_error(op, "this op cannot be imported")
    else:  # An assertion, or a scalar, which is rebuilt in every stage that uses it.
        Domain(b, op, ()).emit_checks()


def _insert_op(b: LoopBuilder, op: Operation) -> SSAValue:
    b.insert(op)
    return op.results[0]


def _build_stage(b: LoopBuilder, op: PrimitiveOp) -> SSAValue:
    stage = b.stage(op.spec.shape, lambda index: op.compute(b, index))
    op.erase()
    return stage.result


def _convert_empty(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    return b.stage(shape, lambda _: b.constant(0, get_dtype(op.results[0]))).result


def _convert_reshape(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    return _build_stage(b, ReshapeOp.make(op.operands[0], shape=shape))


def _convert_from_elements(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    """Convert `tensor.from_elements`, or `tensor.splat`, which has one operand."""

    def compute_element(index: Shape) -> SSAValue:
        chosen, *others = map(Scalars(b).value, op.operands)
        for position, other in enumerate(others, 1):
            chosen = b.apply("select", b.holds(flatten(index, shape) - position), other, chosen)
        return chosen

    return b.stage(shape, compute_element).result if op.operands else _convert_empty(b, op, shape)


def _convert_generate(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    domain = Domain(b, op, get_static_shape(op.results[0], op))
    domain.emit_checks()
    return b.stage(shape, lambda index: domain.at(index).value(domain.yielded[0])).result


def _resolve_lists(b: LoopBuilder, op: Operation, first: int, *names: str) -> list[list[int]]:
    """Resolve the mixed static and dynamic lists `names`, from operand `first` on, to ints."""
    operands = iter(op.operands[first:])

    def resolve(number: int) -> int:
        found = Scalars(b).scalar(next(operands)) if number == DYNAMIC_INDEX else number
        if not isinstance(found, int):
            raise make_unsupported_error(op, "its offsets and sizes must not depend on data")
        return found

    return [list(map(resolve, get_int_list_property(op, f"static_{name}"))) for name in names]


def _convert_pad(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    source, (low, _) = op.operands[0], _resolve_lists(b, op, 1, "low", "high")
    domain = Domain(b, op, get_static_shape(op.results[0], op))
    if domain.find_checked_ops():
        raise make_unsupported_error(op, "its padding must not read a tensor or make an assertion")

    def compute_element(index: Shape) -> SSAValue:
        extents = get_static_shape(source, op)
        inner, inside = _locate_in_window(index, shape, low, extents, [1] * len(shape))
        return b.select_if_nonnegative(
            inside, lambda: b.load(source, inner), lambda: domain.at(index).value(domain.yielded[0])
        )

    return b.stage(shape, compute_element).result


def _locate_in_window(
    index: Shape, shape: Shape, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> tuple[list[Index], Index]:
    """Return `index` relative to a strided window, and a constraint that is negative outside it."""
    inner: list[Index] = []
    constraints: list[Index] = []
    for i, extent, offset, size, stride in zip(index, shape, offsets, sizes, strides, strict=True):
        last = offset + (size - 1) * stride
        inner.append((i - offset) // stride)
        constraints += [i - offset] * (offset > 0) + [last - i] * (last + 1 != extent)
        constraints += [-((i - offset) % stride)] * (stride > 1)
    return inner, -1 if 0 in sizes else minimum(*constraints) if constraints else 0


def _resolve_slice(b: LoopBuilder, op: Operation, tensor: SSAValue, first: int) -> list[list[int]]:
    """Return the offsets, sizes and strides of a slice. Raise BoundsError if outside `tensor`."""
    parameters = _resolve_lists(b, op, first, "offsets", "sizes", "strides")
    for offset, size, stride, extent in zip(*parameters, get_static_shape(tensor, op), strict=True):
        if size and not all(0 <= end < extent for end in (offset, offset + (size - 1) * stride)):
            raise BoundsError(f"{size} steps of {stride} from {offset} leave an axis of {extent}")
    return parameters


def _remap_unit_axes(
    index: Sequence[Index], shape: Sequence[Index], other: Sequence[Index]
) -> list[Index]:
    """Map `index` from `shape` to `other`, which differs only by axes of size one."""
    kept = (i for i, extent in zip(index, shape, strict=True) if extent != 1)
    return [0 if extent == 1 else next(kept) for extent in other]


def _convert_extract_slice(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    offsets, sizes, strides = _resolve_slice(b, op, op.operands[0], 1)

    def compute_element(index: Shape) -> SSAValue:
        parameters = zip(offsets, _remap_unit_axes(index, shape, sizes), strides, strict=True)
        return b.load(op.operands[0], [offset + i * stride for offset, i, stride in parameters])

    return b.stage(shape, compute_element).result


def _convert_insert_slice(b: LoopBuilder, op: Operation, shape: Shape) -> SSAValue:
    update, tensor = op.operands[:2]
    offsets, sizes, strides = _resolve_slice(b, op, tensor, 2)
    if min(strides, default=1) < 1:
        raise make_unsupported_error(op, f"its strides must be positive, not {strides}")

    def compute_element(index: Shape) -> SSAValue:
        inner, inside = _locate_in_window(index, shape, offsets, sizes, strides)
        inner = _remap_unit_axes(inner, sizes, get_static_shape(update, op))
        return b.select_if_nonnegative(
            inside, lambda: b.load(update, inner), lambda: b.load(tensor, index)
        )

    return b.stage(shape, compute_element).result


_RULES: dict[str, Callable[[LoopBuilder, Operation, Shape], SSAValue]] = {
    "arith.constant": lambda b, op, _: _insert_op(b, ConstantOp.of(get_constant_array(op))),
    "linalg.softmax": lambda b, op, _: _insert_op(
        b, SoftmaxOp.make(op.operands[0], axes=(get_int_property(op, "dimension"),))
    ),
    "tensor.empty": _convert_empty,
    "tensor.cast": _convert_reshape,
    "tensor.reshape": _convert_reshape,
    "tensor.expand_shape": _convert_reshape,
    "tensor.collapse_shape": _convert_reshape,
    "tensor.concat": lambda b, op, _: _build_stage(
        b, ConcatOp.make(*op.operands, axis=get_int_property(op, "dim"))
    ),
    "tensor.splat": _convert_from_elements,
    "tensor.from_elements": _convert_from_elements,
    "tensor.generate": _convert_generate,
    "tensor.pad": _convert_pad,
    "tensor.extract_slice": _convert_extract_slice,
    "tensor.insert_slice": _convert_insert_slice,
}
