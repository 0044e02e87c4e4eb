"""The builder that frontends, composites and passes use to construct graphs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import UNKNOWN_LOC, ArrayAttr, LocationAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from treadle.dialects.graph import control
from treadle.dialects.graph.base import GraphOp
from treadle.dialects.graph.constants import ConstantOp, IotaOp, SizeOp
from treadle.dialects.graph.elementwise import FUNCTION_OPS, CastOp
from treadle.dialects.graph.indexing import GatherOp
from treadle.dialects.graph.reductions import MatmulOp, ReduceOp
from treadle.dialects.graph.updates import UpdateSliceOp
from treadle.dialects.graph.views import (
    BroadcastOp,
    ConcatOp,
    PadOp,
    ReindexOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
)
from treadle.dialects.index import Index, minimum, product, var
from treadle.dialects.locations import format_location
from treadle.dialects.loop.builder import make_axis_names
from treadle.dialects.program import INPUT_NAMES, OUTPUT_NAMES, OVERWRITES, SIZE_HINTS
from treadle.dialects.settings import Axes, Ints
from treadle.dialects.types import INT64, DType, Shape, Spec, get_dtype, make_tensor_type, spec_of
from treadle.errors import TreadleError

type Tensors = Sequence[SSAValue]


class GraphBuilder:
    """Infers each op's type, attaches the current location, and omits no-op views.

    Axes are counted from zero. Ops that have no method here are built with `emit`.
    """

    def __init__(
        self, insert: Callable[[Operation], object], location: LocationAttr = UNKNOWN_LOC
    ) -> None:
        self.insert = insert
        self.location = location
        self._size_counter = count()

    def emit(self, op_type: type[GraphOp], *operands: SSAValue, **settings: object) -> SSAValue:
        with self._annotate_errors(op_type):
            return self._add(op_type.make(*operands, **settings))

    @contextmanager
    def _annotate_errors(self, op_type: type[Operation]) -> Iterator[None]:
        try:
            yield
        except TreadleError as error:
            error.message = f"{op_type.name}: {error.message}"
            error.place = format_location(self.location)
            raise

    def _add(self, op: GraphOp) -> SSAValue:
        op.location = self.location
        self.insert(op)
        return op.result

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> SSAValue:
        """Build a constant. `value` is held by reference and must not be modified afterwards."""
        with np.errstate(over="ignore"):
            return self._add(ConstantOp.of(np.asarray(value, dtype)))

    def iota(self, size: Index) -> SSAValue:
        return self.emit(IotaOp, size=size)

    def size(self, size: Index, dtype: DType) -> SSAValue:
        if isinstance(size, int):
            return self.constant(size, dtype)
        return self.cast(self.emit(SizeOp, size=size), dtype)

    def apply(self, function: str, *operands: SSAValue | float) -> SSAValue:
        """Apply the elementwise `function`. Python numbers take the last tensor's dtype."""
        dtype = get_dtype([x for x in operands if isinstance(x, SSAValue)][-1])
        tensors = [x if isinstance(x, SSAValue) else self.constant(x, dtype) for x in operands]
        return self.emit(FUNCTION_OPS[function], *tensors)

    def cast(self, x: SSAValue, dtype: DType) -> SSAValue:
        return x if get_dtype(x) == dtype else self.emit(CastOp, x, to=dtype)

    def broadcast(self, x: SSAValue, shape: Sequence[Index]) -> SSAValue:
        return x if spec_of(x).shape == (*shape,) else self.emit(BroadcastOp, x, shape=(*shape,))

    def reshape(self, x: SSAValue, shape: Sequence[Index]) -> SSAValue:
        return x if spec_of(x).shape == (*shape,) else self.emit(ReshapeOp, x, shape=(*shape,))

    def transpose(self, x: SSAValue, axes: Sequence[int]) -> SSAValue:
        unchanged = list(axes) == list(range(spec_of(x).rank))
        return x if unchanged else self.emit(TransposeOp, x, axes=(*axes,))

    def slice(self, x: SSAValue, slices: Mapping[int, tuple[Index, Index, int]]) -> SSAValue:
        """Slice each axis in `slices` by its `(start, count, step)`; keep other axes in full."""
        full, selected = _complete_slices(x, {}), _complete_slices(x, slices)
        if selected == full:
            return x
        starts, shape, steps = zip(*selected, strict=True)
        return self.emit(SliceOp, x, starts=starts, steps=steps, shape=shape)

    def update_slice(
        self, x: SSAValue, slices: Mapping[int, tuple[Index, Index, int]], value: SSAValue
    ) -> SSAValue:
        """Return `x` with `value` broadcast into the region that `slice(x, slices)` selects."""
        full, selected = _complete_slices(x, {}), _complete_slices(x, slices)
        if selected == full:
            return self.broadcast(value, spec_of(x).shape)
        starts, shape, steps = zip(*selected, strict=True)
        if 0 in shape:
            return x
        return self.emit(UpdateSliceOp, x, self.broadcast(value, shape), starts=starts, steps=steps)

    def reindex(
        self, x: SSAValue, shape: Sequence[Index], source: Callable[[Shape], Sequence[Index]]
    ) -> SSAValue:
        """Return the tensor of `shape` whose element at `index` is `x[source(index)]`."""
        index = source(tuple(map(var, make_axis_names(len(shape)))))
        return self.emit(ReindexOp, x, index=(*index,), shape=(*shape,))

    def pad(
        self, x: SSAValue, low: Sequence[Index], high: Sequence[Index], fill: SSAValue | float = 0
    ) -> SSAValue:
        if all(width == 0 for width in (*low, *high)):
            return x
        scalar = fill if isinstance(fill, SSAValue) else self.constant(fill, get_dtype(x))
        return self.emit(PadOp, x, scalar, low=(*low,), high=(*high,))

    def concat(self, parts: Sequence[SSAValue], axis: int) -> SSAValue:
        return parts[0] if len(parts) == 1 else self.emit(ConcatOp, *parts, axis=axis)

    def reduce(
        self, reducer: str, x: SSAValue, axes: Sequence[int], *, keepdims: bool = False
    ) -> SSAValue:
        if not axes:
            return x
        result = self.emit(ReduceOp, x, reducer=reducer, axes=tuple(sorted(axes)))
        keepdims_shape = [1 if axis in axes else dim for axis, dim in enumerate(spec_of(x).shape)]
        return self.reshape(result, keepdims_shape) if keepdims else result

    def mean(self, x: SSAValue, axes: Sequence[int], *, keepdims: bool = False) -> SSAValue:
        total = self.reduce("add", x, axes, keepdims=keepdims)
        term_count = product(spec_of(x).shape[axis] for axis in axes)
        return self.apply("div", total, self.size(term_count, get_dtype(x)))

    def matmul(self, left: SSAValue, right: SSAValue) -> SSAValue:
        """NumPy's `matmul`, vectors included."""
        left_shape, right_shape = spec_of(left).shape, spec_of(right).shape
        row, column = len(left_shape) == 1, len(right_shape) == 1
        result = self.emit(
            MatmulOp,
            self.reshape(left, (1, *left_shape)) if row else left,
            self.reshape(right, (*right_shape, 1)) if column else right,
        )
        *batch, rows, columns = spec_of(result).shape
        return self.reshape(result, [*batch, *[rows] * (not row), *[columns] * (not column)])

    def gather(self, x: SSAValue, indices: Sequence[SSAValue], axis: int = 0) -> SSAValue:
        return self.emit(GatherOp, x, *indices, axis=axis)

    def positions(self, shape: Sequence[Index], axis: int) -> SSAValue:
        """Return the indices along `axis`, shaped to broadcast against `shape`."""
        return self.reshape(self.iota(shape[axis]), (shape[axis], *[1] * (len(shape) - axis - 1)))

    def take_along_axis(self, x: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
        """NumPy's `take_along_axis`."""
        shape = spec_of(x).shape
        others = [indices if a == axis else self.positions(shape, a) for a in range(len(shape))]
        return self.gather(x, others)

    # Control flow. Body callbacks emit their ops through this same builder.

    def branch(
        self, condition: SSAValue, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
    ) -> Tensors:
        bodies = [self._body(lambda _: then()), self._body(lambda _: otherwise())]
        types = control.get_yield_op(bodies[0]).operand_types
        return self._control(control.IfOp, [condition], types, bodies)

    def for_loop(
        self, extent: Index, initial: Tensors, body: Callable[[Index, Tensors], Tensors]
    ) -> Tensors:
        """`body(counter, carried)` returns the next carried tensors. The counter is a size."""
        name = self._size_name("step")
        block = self._body(
            lambda carried: body(_build_bounded_index(name, extent), carried), initial
        )
        types = block.arg_types
        return self._control(control.ForOp, initial, types, [block], variable=name, extent=extent)

    def while_loop(
        self, condition: SSAValue, initial: Tensors, body: Callable[[Tensors], Tensors]
    ) -> Tensors:
        """`body(carried)` returns the next condition, followed by the next carried tensors."""
        block = self._body(body, initial)
        return self._control(control.WhileOp, [condition, *initial], block.arg_types, [block])

    def bind_size(self, value: SSAValue, limit: Index | None = None) -> Index:
        """Bind the integer scalar `value` as a size in this block, clamped to `[0, limit]`."""
        name = self._size_name("size")
        self._control(control.BindSizeOp, [self.cast(value, INT64)], variable=name, limit=limit)
        return var(name) if limit is None else minimum(var(name), limit)

    def bind_index(self, value: SSAValue, extent: Index) -> Index:
        """Bind the integer scalar `value` as an index into `extent`, by NumPy's rules."""
        name = self._size_name("index")
        self._control(control.BindIndexOp, [self.cast(value, INT64)], variable=name, limit=extent)
        return _build_bounded_index(name, extent)

    def call(self, external: str, operands: Tensors, results: Sequence[Spec]) -> Tensors:
        """Emit a call to the function that is registered as `external` at run time."""
        return self._control(
            control.CallOp, operands, [*map(make_tensor_type, results)], callee=external
        )

    def _size_name(self, prefix: str) -> str:
        return f"_{prefix}{next(self._size_counter)}"

    def _body(self, build: Callable[[Tensors], Tensors], carried: Tensors = ()) -> Block:
        block = Block(arg_types=[value.type for value in carried])
        outer, self.insert = (self.insert, self.location), block.add_op
        try:
            terminator = control.YieldOp.create(operands=build(block.args))
        finally:
            self.insert, self.location = outer
        terminator.location = self.location
        block.add_op(terminator)
        return block

    def _control(
        self,
        op_type: type[control.ControlOp],
        operands: Tensors,
        types: Sequence[Attribute] = (),
        bodies: Sequence[Block] = (),
        **settings: object,
    ) -> Tensors:
        op = op_type.from_settings(operands, types, bodies, settings)
        with self._annotate_errors(op_type):
            op.check()
        op.location = self.location
        self.insert(op)
        return op.results


def _complete_slices(
    x: SSAValue, slices: Mapping[int, tuple[Index, Index, int]]
) -> list[tuple[Index, Index, int]]:
    return [slices.get(axis, (0, dim, 1)) for axis, dim in enumerate(spec_of(x).shape)]


def _build_bounded_index(name: str, extent: Index) -> Index:
    """Return the size `name` in a form that is provably below `extent` without context."""
    return minimum(var(name), max(extent - 1, 0)) if isinstance(extent, int) else var(name) % extent


class ProgramBuilder(GraphBuilder):
    """Builds a module with one function, `@main`."""

    def __init__(self) -> None:
        self.block = Block()
        self._input_names: list[str] = []
        super().__init__(self.block.add_op)

    def input(self, name: str, spec: Spec) -> SSAValue:
        self._input_names.append(name)
        return self.block.insert_arg(make_tensor_type(spec), len(self.block.args))

    def finish(
        self,
        outputs: Sequence[tuple[str, SSAValue]],
        hints: Mapping[str, int] | None = None,
        overwrites: Mapping[int, int] | None = None,
    ) -> ModuleOp:
        """Return the module. `overwrites` maps an output's index to an input it may overwrite."""
        values = [value for _, value in outputs]
        self.block.add_op(ReturnOp(*values))
        signature = self.block.arg_types, [value.type for value in values]
        function = FuncOp("main", signature, Region(self.block))
        function.attributes[INPUT_NAMES] = ArrayAttr(map(StringAttr, self._input_names))
        function.attributes[OUTPUT_NAMES] = ArrayAttr(StringAttr(name) for name, _ in outputs)
        if hints:
            function.attributes[SIZE_HINTS] = Axes(tuple(hints.items()))
        if overwrites:
            input_indices = tuple(overwrites.get(index, -1) for index in range(len(values)))
            function.attributes[OVERWRITES] = Ints(input_indices)
        return ModuleOp([function])
