"""The iterations of an op with a scalar body, and stages that range over them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, StringAttr, TensorType, UnregisteredOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from treadle.dialects.index import Index, Ranges
from treadle.dialects.locations import get_op_name
from treadle.dialects.loop import CheckOp, ConstantOp, LoopBuilder
from treadle.dialects.loop.stages import NO_INVALID_INDEX
from treadle.dialects.types import Shape
from treadle.lowering.linalg.reading import (
    convert_affine_expr,
    find_side_effects,
    get_static_shape,
    make_unsupported_error,
)
from treadle.lowering.linalg.scalars import Scalar, Scalars


@dataclass(frozen=True)
class Domain:
    """Loops of `extents`. Argument `n` of the body is operand `n`, read through map `n`.

    Without maps, the body's arguments are the loop variables themselves.
    """

    b: LoopBuilder
    op: Operation
    extents: tuple[int, ...]
    maps: Sequence[AffineMap] = ()
    operands: Sequence[SSAValue] = ()
    """Inside sequential loops: the op's operands, with the current value of each output."""
    fixed: Mapping[int, Index] = field(default_factory=dict)
    """Inside sequential loops: the counter of each of those loops."""

    @classmethod
    def of_structured(cls, b: LoopBuilder, op: Operation) -> Domain:
        maps = _get_indexing_maps(op)
        extents: dict[int, int] = {}
        for operand, indexing in zip(op.operands, maps, strict=True):
            shape = get_static_shape(operand, op) if indexing.results else ()
            for result, extent in zip(indexing.results, shape, strict=True):
                if isinstance(result, AffineDimExpr):
                    extents.setdefault(result.position, extent)
        if len(extents) < maps[0].num_dims:
            raise make_unsupported_error(
                op, "every loop must be, on its own, an axis of some operand"
            )
        return cls(b, op, tuple(extents[dim] for dim in sorted(extents)), maps)

    @property
    def arguments(self) -> Sequence[SSAValue]:
        return self.op.regions[0].block.args if self.op.regions else ()

    @property
    def yielded(self) -> Sequence[SSAValue]:
        terminator = self.op.regions[0].block.last_op
        assert terminator is not None
        return terminator.operands

    @property
    def output_indices(self) -> range:
        return range(len(self.op.operands) - len(self.op.results), len(self.op.operands))

    def get_operands(self) -> Sequence[SSAValue]:
        return self.operands or self.op.operands

    def find_reduced_loops(self, n: int) -> list[int]:
        """Return the loops that write each element of output operand `n` more than once."""
        kept = self.get_output_loops(n)
        return [loop for loop, extent in enumerate(self.extents) if extent > 1 and loop not in kept]

    def find_stateful_values(self) -> set[SSAValue]:
        """Return the values of the body that depend on what an earlier iteration yielded."""
        stateful: set[SSAValue] = {
            self.arguments[n] for n in self.output_indices if self.find_reduced_loops(n)
        }
        for inner in self.op.regions[0].walk():
            if not stateful.isdisjoint(inner.operands):
                stateful.update(inner.results)
        return stateful

    def at(self, point: Shape) -> Scalars:
        """Return the iteration at `point`, whose entries for `fixed` loops are ignored."""
        names = [
            None if isinstance(index, int) or loop in self.fixed else index.factor
            for loop, index in enumerate(point)
        ]
        point = tuple(self.fixed.get(loop, index) for loop, index in enumerate(point))
        ranges = Ranges().with_axes(
            (name, extent) for name, extent in zip(names, self.extents, strict=True) if name
        )
        read = partial(self._read_operand, point, ranges) if self.maps else point.__getitem__
        arguments = {x: partial(read, n) for n, x in enumerate(self.arguments)}
        return Scalars(self.b, point, ranges, arguments)

    def _read_operand(self, point: Shape, ranges: Ranges, n: int) -> Scalar:
        operand = self.get_operands()[n]
        if not isinstance(operand.type, TensorType):
            return Scalars(self.b).scalar(operand)
        index = [convert_affine_expr(self.op, result, point) for result in self.maps[n].results]
        if not all(
            map(ranges.can_prove_in_bounds, index, get_static_shape(operand, self.op), strict=True)
        ):
            raise make_unsupported_error(self.op, f"{self.maps[n]} may lead outside {operand.type}")
        return self.b.load(operand, index)

    def get_output_loops(self, n: int) -> list[int | None]:
        """Return the loop along each axis of output operand `n`; None for a constant index 0."""
        results, shape = self.maps[n].results, get_static_shape(self.op.operands[n], self.op)
        loops = [
            result.position if isinstance(result, AffineDimExpr) else None for result in results
        ]
        for result, loop, extent in zip(results, loops, shape, strict=True):
            is_covered = (result, extent) == (AffineConstantExpr(0), 1) or (
                loop is not None and loops.count(loop) == 1 and self.extents[loop] == extent
            )
            if not is_covered:
                raise make_unsupported_error(
                    self.op, f"{self.maps[n]} must write every element of its output"
                )
        return loops

    def find_checked_ops(self) -> list[Operation]:
        """Return each `cf.assert` and `tensor.extract`, in order. Raise on other side effects."""
        for op in find_side_effects(self.op):
            if get_op_name(op) != "cf.assert" or self.op not in (op, op.parent_op()):
                raise make_unsupported_error(op, "this op cannot be imported")
        return [op for op in self.op.walk() if get_op_name(op) in ("cf.assert", "tensor.extract")]

    def emit_checks(self) -> None:
        """Stop the program if, in any iteration, an assertion fails or an index is out of range."""
        for op in self.find_checked_ops() if 0 not in self.extents else ():
            first, *indices = op.operands
            if isinstance(message := op.properties.get("msg"), StringAttr):
                error = "domain", f"cf.assert failed: {message.data}"
                self._emit_check(partial(self._test_assertion, first), 1, error)
                continue
            for index, extent in zip(indices, get_static_shape(first, op), strict=True):
                self._emit_check(partial(self._test_index, index, extent), extent)

    def _test_assertion(self, condition: SSAValue, scalars: Scalars) -> SSAValue:
        return self.b.apply("select", scalars.value(condition), NO_INVALID_INDEX, self.b.index(1))

    def _test_index(self, index: SSAValue, extent: int, scalars: Scalars) -> SSAValue:
        b = self.b
        if scalars.is_inside(scalars.scalar(index), extent):
            return b.index(NO_INVALID_INDEX)
        value = scalars.value(index)
        outside = b.apply("or", b.apply("lt", value, 0), b.apply("ge", value, extent))
        return b.apply(
            "select", outside, b.apply("max", value, NO_INVALID_INDEX + 1), NO_INVALID_INDEX
        )

    def _emit_check(
        self, test: Callable[[Scalars], SSAValue], limit: int, error: tuple[str, str] | None = None
    ) -> None:
        """Emit a check. `test` returns the invalid value of one iteration, or NO_FAULT."""
        b, can_fail = self.b, True

        def test_point(point: Shape) -> SSAValue:
            nonlocal can_fail
            value = test(self.at(point))
            can_fail = not isinstance(value.owner, ConstantOp)
            return value

        extents = tuple(1 if n in self.fixed else extent for n, extent in enumerate(self.extents))
        invalid = b.stage(
            (), lambda _: b.reduce("max", extents, test_point) if extents else test_point(())
        )
        if can_fail:
            b.emit(CheckOp, [invalid.result], limit=limit, error=error)
        else:
            b.block.erase_op(invalid)


def _get_indexing_maps(op: Operation) -> list[AffineMap]:
    """Parsed text has only generic ops; a module built with xDSL may also have named ones."""
    maps: Attribute | None = None
    if get_op_name(op) == "linalg.generic":
        maps = op.properties["indexing_maps"]
    elif not isinstance(op, UnregisteredOp):
        from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation

        with suppress(NotImplementedError):
            maps = op.get_indexing_maps() if isinstance(op, LinalgStructuredOperation) else None
    if not isinstance(maps, ArrayAttr):
        raise make_unsupported_error(op, "this op cannot be imported")
    return [x.data for x in maps if isinstance(x, AffineMapAttr)]
