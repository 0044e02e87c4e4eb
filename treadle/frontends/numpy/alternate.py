"""Double-buffers the iterations of a stencil.

`u[inside] = f(u)` reads the region that it overwrites, so each iteration would be stored and then
copied back. The next iteration overwrites the same region, so it can instead write into the buffer
of the previous iteration's input:

    u1 = update(u0, f(u0))        u1 = update(u0, f(u0))
    u2 = update(u1, f(u1))   ->   u2 = update(u0, f(u1))
    u3 = update(u2, f(u2))        u3 = update(u1, f(u2))
"""

import math
from collections.abc import Sequence

from treadle.dialects.graph import SliceOp
from treadle.dialects.graph.updates import UpdateSliceOp
from treadle.frontends.numpy.tape import Node, Value

_MIN_ELEMENTS = 1 << 12


def double_buffer_stencils(nodes: Sequence[Node]) -> None:
    updates: dict[Value, tuple[Value, object]] = {}
    """Maps each large update to its destination array and the updated region."""
    shifted: set[Value] = set()
    for node in nodes:
        if node.form.op is SliceOp and (source := node.operands[0]) in updates:
            assert isinstance(source, Node)
            if node.numbers[: source.spec.rank] != source.numbers:
                shifted.add(source)
        elif node.form.op is UpdateSliceOp:
            destination, value = node.operands
            if _count_elements(value) >= max(_MIN_ELEMENTS, _count_elements(destination) // 2):
                region = node.numbers, node.form.settings, value.spec
                updates[node] = destination, region
                if destination in shifted and updates[destination][1] == region:
                    node.operands = [updates[destination][0], value]


def _count_elements(value: Value) -> int:
    return math.prod(n for n in value.spec.shape if isinstance(n, int))
