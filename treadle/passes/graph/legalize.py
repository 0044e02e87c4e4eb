"""Leaves only the ops and element types that lowering accepts."""

import itertools
import math
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.graph import (
    CastOp,
    CompositeOp,
    CopyOp,
    FunctionOp,
    GraphBuilder,
    GraphOp,
    Kind,
    ReduceOp,
    ReduceWindowOp,
    ScatterOp,
    UpdateSliceOp,
)
from treadle.dialects.locations import attach_error_location
from treadle.dialects.settings import get_property_values
from treadle.dialects.types import FLOAT16_DTYPES, FLOAT32, get_dtype, get_dtype_kind, spec_of
from treadle.errors import UnsupportedError
from treadle.passes.graph.contracting_builder import ContractingBuilder
from treadle.passes.graph.matching import get_static_shape, operands_of
from treadle.passes.graph.rules import apply_rules, collect_graph_ops, rebuild, rule
from treadle.runtime.target import find_target

UNROLLED_TERMS = 4
_STORE_COST_TERMS = 8
"""The cost of storing a partial result, measured in reduction terms."""


def _computes_on_16_bit_floats(op: GraphOp) -> bool:
    if op.KIND in (Kind.SOURCE, Kind.BROADCAST, Kind.INJECTIVE):
        return False
    if isinstance(op, CastOp | CopyOp | UpdateSliceOp):
        return False
    if isinstance(op, ScatterOp) and op.combine.data == "set":
        return False
    return any(spec_of(x).dtype in FLOAT16_DTYPES for x in op.operands)


@rule(GraphOp)
def widen_16_bit_floats(op: GraphOp, b: GraphBuilder) -> SSAValue | None:
    """Compute in f32 and round the result, as NumPy does."""
    # The next f32 is not the next 16-bit float.
    if not _computes_on_16_bit_floats(op) or op.name == "graph.nextafter":
        return None
    wide = {
        x: b.cast(x, FLOAT32) if get_dtype(x) in FLOAT16_DTYPES else x
        for x in dict.fromkeys(op.operands)
    }
    return b.cast(rebuild(op, b, *[wide[x] for x in op.operands]), op.spec.dtype)


@rule(CompositeOp)
def expand_composite(op: CompositeOp, b: GraphBuilder) -> SSAValue:
    return op.expand(ContractingBuilder(b.insert, b.location), *op.operands)


@rule(ReduceOp)
def unroll_short_reduction(op: ReduceOp, b: GraphBuilder) -> SSAValue | None:
    """sum(x) = 0 + x[0] + x[1] + x[2], which vectorizes along the axes that remain."""
    source, axes, reducer = op.operands[0], sorted(op.axes.data), op.reducer.data
    dtype, shape = spec_of(source)
    extents = get_static_shape(tuple(shape[axis] for axis in axes))
    if extents is None or math.prod(extents) > UNROLLED_TERMS:
        return None
    if 0 in extents:
        return b.broadcast(b.constant(get_reducer_identity(reducer, dtype), dtype), op.spec.shape)

    def slice_element(x: SSAValue, position: tuple[int, ...]) -> SSAValue:
        runs = {axis: (start, 1, 1) for axis, start in zip(axes, position, strict=True)}
        return b.reshape(b.slice(b.broadcast(x, shape), runs), op.spec.shape)

    # Slicing the factors rather than their product leaves multiply-adds for `form-fma` to find.
    factors = operands_of(source, "mul") if reducer == "add" and source.has_one_use() else ()

    def build_term(position: tuple[int, ...]) -> SSAValue:
        elements = {x: slice_element(x, position) for x in dict.fromkeys(factors or [source])}
        return b.apply("mul", *[elements[x] for x in factors]) if factors else elements[source]

    terms = [build_term(position) for position in itertools.product(*map(range, extents))]
    if reducer == "add" and get_dtype_kind(dtype) == "f" and len(set(factors)) != 1:
        # A sum of negative zeros is positive. Squares are never negative zeros.
        terms[0] = b.apply("add", terms[0], 0)
    return reduce(partial(b.apply, reducer), terms)


@rule(ReduceWindowOp)
def separate_window(op: ReduceWindowOp, b: GraphBuilder) -> SSAValue | None:
    """Large windows that overlap are reduced down their columns first, which neighbours share."""
    attributes = get_property_values(op)
    reducer = attributes.pop("reducer")
    if len(op.window.data) < 2 or op.spec.shape[-1] in range(UNROLLED_TERMS):
        return None
    (rows, *others), (_, *strides) = attributes["window"], attributes["strides"]
    separated_cost = rows * math.prod(strides) + math.prod(others) + _STORE_COST_TERMS
    if separated_cost > rows * math.prod(others) or reducer == "mul":
        return None
    down = {name: (first, *[1] * len(rest)) for name, (first, *rest) in attributes.items()}
    across = {name: tuple(rest) for name, (_, *rest) in attributes.items()}
    columns = b.emit(ReduceWindowOp, *op.operands, reducer=reducer, **down)
    return b.emit(ReduceWindowOp, columns, reducer=reducer, **across)


RULES = (widen_16_bit_floats, expand_composite, unroll_short_reduction, separate_window)


@dataclass(frozen=True)
class LegalizePass(ModulePass):
    """Expand composites, compute f16 and bf16 in f32, and write out reductions of a few elements.

    A large window is reduced one axis at a time.
    Whatever the target still cannot run is an error that names the op, the type and the target.

    Before:
        %y = graph.sigmoid %x : tensor<8xf16>

    After:
        %0 = graph.cast %x to = f32
        %1 = graph.neg %0
        %2 = graph.exp %1
        %3 = graph.add %one, %2
        %4 = graph.div %one, %3
        %y = graph.cast %4 to = f16
    """

    name = "legalize"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = find_target(self.target)
        apply_rules(op, RULES)
        for inner in collect_graph_ops(op):
            if isinstance(inner, FunctionOp) and _computes_on_16_bit_floats(inner):
                with attach_error_location(inner):
                    raise UnsupportedError(
                        f"is not supported on {inner.spec.dtype} for the target {target.name}"
                    )
