"""Runs a `linalg.generic` one reduction step at a time, which is right for any body.

Each loop that some output reduces becomes a `graph.for`. The other loops stay parallel.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Block, SSAValue

from treadle.dialects import graph
from treadle.dialects.index import Index, minimum, var
from treadle.dialects.types import Shape
from treadle.lowering.linalg.domain import Domain
from treadle.lowering.linalg.reading import get_static_shape


def build_sequential_loops(domain: Domain) -> Sequence[SSAValue]:
    """Return every result of `domain.op`. Its run-time checks execute in each iteration."""
    b, outputs = domain.b, domain.output_indices
    remaining = {loop for n in outputs for loop in domain.find_reduced_loops(n)} - {*domain.fixed}
    initial = domain.get_operands()[outputs.start :]
    if not remaining:
        domain.emit_checks()
        slices = [_compute_slice(domain, n) for n in outputs]
        builder = graph.GraphBuilder(b.insert)
        return [
            builder.update_slice(tensor, *update)
            for tensor, update in zip(initial, slices, strict=True)
        ]
    loop = min(remaining)
    assert domain.op.parent is not None
    name = f"_step{domain.op.parent.get_operation_index(domain.op)}_{loop}"
    extent, body = domain.extents[loop], Block(arg_types=[x.type for x in initial])
    with b.inside(body):
        operands = (*domain.op.operands[: outputs.start], *body.args)
        fixed = {**domain.fixed, loop: minimum(var(name), extent - 1)}
        results = build_sequential_loops(replace(domain, operands=operands, fixed=fixed))
        b.insert(graph.YieldOp.create(operands=results))
    attributes = {"variable": name, "extent": extent}
    b.insert(op := graph.ForOp.from_settings(initial, body.arg_types, [body], attributes))
    return op.results


def _compute_slice(domain: Domain, n: int) -> tuple[dict[int, tuple[Index, Index, int]], SSAValue]:
    """Return the slice of output operand `n` that one iteration writes, and its new elements."""
    loops, shape = domain.get_output_loops(n), get_static_shape(domain.op.operands[n], domain.op)
    ranges: dict[int, tuple[Index, Index, int]] = {
        axis: (domain.fixed[loop], 1, 1)
        for axis, loop in enumerate(loops)
        if loop is not None and loop in domain.fixed
    }

    def compute_element(index: Shape) -> SSAValue:
        counters = dict(zip(loops, index, strict=True))
        point = tuple(counters.get(loop, 0) for loop in range(len(domain.extents)))
        return domain.at(point).value(domain.yielded[n - domain.output_indices.start])

    slice_shape = tuple(1 if axis in ranges else extent for axis, extent in enumerate(shape))
    return ranges, domain.b.stage(slice_shape, compute_element).result
