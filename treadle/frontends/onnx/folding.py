"""Shape arithmetic at import time.

Exporters compute shapes with ordinary ops on small tensors. The builder here evaluates those
instead of inserting them, so an op has one importer whether or not its operands are known.
Sizes are converted to tensors only in `from_sizes`, and back only in `to_sizes`; both use `Index`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from treadle import limits
from treadle.builds.conditions import REQUIRES
from treadle.builds.pins import SpecializationRequiredError
from treadle.dialects.graph import (
    ConstantOp,
    GraphBuilder,
    GraphOp,
    ProgramBuilder,
    get_constant_array,
)
from treadle.dialects.graph.builder import Tensors
from treadle.dialects.graph.constants import get_referenced_sizes
from treadle.dialects.graph.control import ControlOp
from treadle.dialects.index import Index, Ranges, maximum, product, var, variables
from treadle.dialects.program import SizeHints, get_entry_function
from treadle.dialects.settings import Indices
from treadle.dialects.types import INT64, Array, DType, Shape, Spec, make_tensor_type, spec_of
from treadle.errors import ShapeError, UnsupportedError
from treadle.frontends.onnx.assumptions import Assumptions
from treadle.frontends.onnx.sizes import fold, is_symbolic

MAX_FOLDED_ELEMENTS = 64
"""The maximum element count of a tensor folded at import. Larger ones are left to passes."""
MAX_SPECIALIZED_ELEMENTS = 256
"""The maximum element count of an input whose value a model can be specialized to."""


class FoldingBuilder(ProgramBuilder):
    """Inserts a constant or a tensor of sizes only when an unfolded op uses it."""

    def __init__(self, assumptions: Assumptions | None = None) -> None:
        super().__init__()
        self.assumptions = assumptions or Assumptions()
        self._sizes: dict[SSAValue, Array] = {}
        """The elements of each tensor that holds symbolic sizes."""
        self._local_sizes: set[str] = set()
        """Symbolic dimensions that are valid only inside the body that defines them."""
        self.in_dry_run = False

    def from_sizes(self, sizes: Sequence[Index]) -> SSAValue:
        return self._create_size_tensor(np.array(sizes, object), INT64)

    def to_sizes(self, tensor: SSAValue, what: str = "a size") -> Shape:
        array = self.contents(tensor, what)
        limits.PARTS.check(array.size)
        return tuple(array.flat if is_symbolic(array) else map(int, array.flat))

    def extent(self, size: Index) -> Index:
        """Return `size` as a dimension that is provably non-negative, assuming `size >= 0`."""
        if isinstance(size, int):
            return size
        self.assumptions.assume(size)
        return Ranges().simplify(maximum(size, 0))

    def _create_size_tensor(self, array: Array, dtype: DType) -> SSAValue:
        if not variables(*array.flat):
            return self.constant(array, dtype)
        self._sizes[tensor := create_placeholder_tensor(Spec(dtype, array.shape))] = array
        return tensor

    def _get_known_elements(self, tensor: SSAValue) -> Array | None:
        return self._sizes[tensor] if tensor in self._sizes else get_constant_array(tensor)

    def symbols_in(self, tensor: SSAValue) -> frozenset[str]:
        """Return the symbols in `tensor`'s shape and, if it holds sizes, in its elements."""
        elements = self._sizes[tensor].flat if tensor in self._sizes else ()
        return variables(*spec_of(tensor).shape, *elements)

    def _add(self, op: GraphOp) -> SSAValue:
        if isinstance(op, ConstantOp):
            op.location = self.location
            return op.result
        known = [array for x in op.operands if (array := self._get_known_elements(x)) is not None]
        foldable = len(known) == len(op.operands) and all(map(_is_small, (op.result, *op.operands)))
        if foldable and (array := _evaluate(op, known, None)) is not None:
            op.drop_all_references()
            symbolic = is_symbolic(array)
            return (
                self._create_size_tensor(array, op.spec.dtype) if symbolic else self.constant(array)
            )
        op.set_operands([self.placed(x) for x in op.operands])
        return super()._add(op)

    def placed(self, tensor: SSAValue) -> SSAValue:
        """Materialize `tensor` in the function, so that an op can use it as an operand."""
        if isinstance(tensor.owner, ConstantOp) and tensor.owner.parent is None:
            self.block.add_op(tensor.owner)
        elif tensor in self._sizes and isinstance(tensor.owner, Block):
            b, array = GraphBuilder(self.insert, self.location), self._sizes[tensor]
            parts = [b.size(size, spec_of(tensor).dtype) for size in array.flat]
            if parts[1:]:
                parts = [b.concat([b.reshape(part, (1,)) for part in parts], 0)]
            tensor = b.reshape(parts[0], array.shape)
            self._sizes[tensor] = array
        return tensor

    def _control(
        self,
        op_type: type[ControlOp],
        operands: Tensors,
        types: Sequence[Attribute] = (),
        bodies: Sequence[Block] = (),
        **settings: object,
    ) -> Tensors:
        return super()._control(op_type, [*map(self.placed, operands)], types, bodies, **settings)

    def _body(self, build: Callable[[Tensors], Tensors], carried: Tensors = ()) -> Block:
        return super()._body(lambda values: [*map(self.placed, build(values))], carried)

    def _size_name(self, stem: str) -> str:
        name = super()._size_name(stem)
        if stem == "step" or self.insert != self.block.add_op:
            self._local_sizes.add(name)
        return name

    def are_valid_outside_bodies(self, specs: Iterable[Spec]) -> bool:
        return all(self._local_sizes.isdisjoint(variables(*spec.shape)) for spec in specs)

    def dry_run[T](self, build: Callable[[], T]) -> T:
        """Dry-run `build`. Its result may only be inspected, since its ops are discarded."""
        return self.dry_run_loop(1, (), lambda *_: build())

    def dry_run_loop[T](
        self, extent: Index, initial: Tensors, body: Callable[[Index, Tensors], T]
    ) -> T:
        """Dry-run one iteration of a `for_loop`, as `dry_run` does."""
        counter = Ranges().simplify(var(self._size_name("step")) % maximum(extent, 1))
        block = Block(arg_types=[value.type for value in initial])
        outer = self.insert, self.location, self.in_dry_run
        self.insert, self.in_dry_run = block.add_op, True
        try:
            return body(counter, block.args)
        finally:
            self.insert, self.location, self.in_dry_run = outer
            block.drop_all_references()

    def contents(self, tensor: SSAValue, what: str) -> Array:
        """Return `tensor`'s numeric or symbolic elements, or raise naming what to specialize."""
        if (array := self._get_known_elements(tensor)) is not None:
            return array
        values = self._collect_dependencies(tensor)
        unknown = [x for x in values if self._get_known_elements(x) is None]
        if sources := [x for x in unknown if not isinstance(x.owner, GraphOp)]:
            raise self._build_specialization_error(sources, what)
        arrays = {x: array for x in values if (array := self._get_known_elements(x)) is not None}
        for x in unknown:
            op = x.owner
            assert isinstance(op, GraphOp)
            result = _evaluate(op, [arrays[operand] for operand in op.operands], self.assumptions)
            if result is None:
                sizes = [self.symbols_in(value) for value in values]
                sizes += [
                    get_referenced_sizes(y.owner) for y in unknown if isinstance(y.owner, GraphOp)
                ]
                raise SpecializationRequiredError(
                    f"{what} needs fixed sizes", frozenset().union(*sizes)
                )
            arrays[x] = result
        return arrays[tensor]

    def numbers(self, tensor: SSAValue, what: str) -> Array:
        if is_symbolic(array := self.contents(tensor, what)):
            raise SpecializationRequiredError(f"{what} needs fixed sizes", variables(*array.flat))
        return array

    def _collect_dependencies(self, tensor: SSAValue) -> list[SSAValue]:
        """Return `tensor` and its transitive operands in topological order."""
        ordered: dict[SSAValue, None] = {}
        stack = [tensor]
        while stack:
            op = stack[-1].owner
            known = stack[-1] in self._sizes
            operands = op.operands if isinstance(op, GraphOp) and not known else ()
            if missing := [x for x in operands if x not in ordered]:
                stack += missing
            else:
                ordered[stack.pop()] = None
        return list(ordered)

    def _build_specialization_error(
        self, sources: Sequence[SSAValue], what: str
    ) -> UnsupportedError:
        names: dict[SSAValue, str] = dict(zip(self.block.args, self._input_names, strict=True))
        if not all(x in names for x in sources):
            return UnsupportedError(f"{what} is computed at run time, but must be a constant")
        size_hints = SizeHints(ModuleOp([]))
        for x in sources:
            if size_hints.estimate(spec_of(x).size) > MAX_SPECIALIZED_ELEMENTS:
                return UnsupportedError(
                    f"{what} depends on the values of '{names[x]}', which is too large to "
                    f"specialize to: it may have over {MAX_SPECIALIZED_ELEMENTS} elements"
                )
        quoted_names = ", ".join(f"'{names[x]}'" for x in sources)
        message = f"{what} depends on the values of {quoted_names}, but must be a constant"
        return SpecializationRequiredError(message, values=[names[x] for x in sources])

    def simplify_sizes(self, tensor: SSAValue) -> SSAValue:
        """Return `tensor` with its sizes simplified using the assumed equalities."""
        settle = self.assumptions.settle
        dtype, shape = spec_of(tensor)
        if tensor in self._sizes:
            array = self._sizes[tensor]
            sizes = np.array(list(map(settle, array.flat)), object).reshape(array.shape)
            return tensor if (sizes == array).all() else self._create_size_tensor(sizes, dtype)
        runs = {
            axis: (0, size, 1)
            for axis, dim in enumerate(shape)
            if (size := settle(dim)) != dim and Ranges().proves_non_negative(size)
        }
        return self.slice(tensor, runs) if runs else tensor

    def slice(self, x: SSAValue, runs: Mapping[int, tuple[Index, Index, int]]) -> SSAValue:
        """Assume that an interval is in bounds if that is unprovable. Padding keeps it safe."""
        try:
            return super().slice(x, runs)
        except ShapeError:
            shape = spec_of(x).shape
            runs = {axis: (i, self.extent(count), step) for axis, (i, count, step) in runs.items()}
            padding: list[Index] = [0] * len(shape)
            for axis, (start, count, step) in runs.items():
                slack = shape[axis] - (start + (count - 1) * step + 1)
                if (
                    step > 0
                    and not isinstance(slack, int)
                    and self.assumptions.has_only_input_symbols(slack)
                ):
                    self.assumptions.assume(slack)
                    padding[axis] = Ranges().simplify(maximum(-slack, 0))
            return super().slice(self.pad(x, [0] * len(shape), padding), runs)

    def reshape(self, x: SSAValue, shape: Sequence[Index]) -> SSAValue:
        """Assume `n % 4 == 0` if an axis of size `n` is split into `n floordiv 4` by 4."""
        source = spec_of(x)
        runs: dict[int, tuple[Index, Index, int]] = {}
        if source.size != product(shape):
            parts = [dim for dim in shape if isinstance(dim, int) and dim > 1]
            for axis, dim in enumerate(source.shape):
                for part in (
                    parts if variables(dim) and self.assumptions.has_only_input_symbols(dim) else ()
                ):
                    if dim % part != 0 and dim // part in shape:
                        self.assumptions.assume(-(dim % part))
                        runs[axis] = (0, dim // part * part, 1)
        return super().reshape(self.slice(x, runs), shape)

    def finish(
        self,
        outputs: Sequence[tuple[str, SSAValue]],
        hints: Mapping[str, int] | None = None,
        overwrites: Mapping[int, int] | None = None,
    ) -> ModuleOp:
        module = super().finish([(name, self.placed(x)) for name, x in outputs], hints, overwrites)
        if conditions := self.assumptions.conditions():
            get_entry_function(module).attributes[REQUIRES] = Indices(conditions)
        return module


def create_placeholder_tensor(spec: Spec) -> SSAValue:
    """Return a placeholder tensor of `spec` that has no defining op."""
    return Block(arg_types=[make_tensor_type(spec)]).args[0]


def _evaluate(op: GraphOp, arrays: list[Array], assumptions: Assumptions | None) -> Array | None:
    if any(map(is_symbolic, arrays)) or get_referenced_sizes(op):
        return fold(op, arrays, assumptions) if _is_small(op.result) else None
    limits.FILLED_BYTES.check(require_static(op.spec.size) * op.spec.dtype.itemsize)
    with np.errstate(all="ignore"):
        return np.asarray(op.evaluate({}, *arrays)).astype(op.spec.dtype)


def _is_small(tensor: SSAValue) -> bool:
    return isinstance(size := spec_of(tensor).size, int) and size <= MAX_FOLDED_ELEMENTS


def require_static(size: Index) -> int:
    """Return `size` as an int. Raise PinsNeededError if it is symbolic."""
    return require_static_shape([size])[0]


def require_static_shape(shape: Iterable[Index]) -> tuple[int, ...]:
    dims = tuple(shape)
    if symbolic := [dim for dim in dims if not isinstance(dim, int)]:
        message = f"the size {symbolic[0]} must be a fixed number"
        raise SpecializationRequiredError(message, variables(*symbolic))
    return tuple(dim for dim in dims if isinstance(dim, int))
