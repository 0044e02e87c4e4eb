"""Operators that read, write or mask by index."""

from xdsl.ir import SSAValue

from treadle.dialects.graph import ScatterOp
from treadle.dialects.types import INT64, Shape, get_dtype, spec_of
from treadle.errors import ShapeError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.shaping import (
    build_sorted_prefix,
    get_shape_checking_rank,
    rank_of,
    reshape_along_axis,
    shape_of,
)


def gather(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.gather(node.input(), [node.input(1)], node.axis(rank_of(node.input())))


def _build_element_indices(
    b: FoldingBuilder, x: SSAValue, indices: SSAValue, axis: int
) -> list[SSAValue]:
    """Return an index tensor per axis. Unlike in NumPy, `indices` may be shorter on other axes."""
    shape = get_shape_checking_rank(indices, rank_of(x), rank_of(x))
    return [indices if other == axis else b.positions(shape, other) for other in range(len(shape))]


def _split_coordinates(b: FoldingBuilder, indices: SSAValue) -> list[SSAValue]:
    """Split the last axis of `indices` into one tensor per coordinate."""
    *outer, depth = get_shape_checking_rank(indices, 1)
    columns = (b.slice(indices, {len(outer): (k, 1, 1)}) for k in range(require_static(depth)))
    return [b.reshape(column, outer) for column in columns]


def gather_elements(b: FoldingBuilder, node: Node) -> SSAValue:
    x, indices = node.inputs()
    return b.gather(x, _build_element_indices(b, x, indices, node.axis(rank_of(x))))


def gather_nd(b: FoldingBuilder, node: Node) -> SSAValue:
    (x, indices), batch = node.inputs(), node.integer("batch_dims", 0)
    outer = get_shape_checking_rank(indices, batch + 1)[:-1]
    if batch < 0 or outer[:batch] != shape_of(x)[:batch]:
        raise ShapeError(f"{spec_of(x)} and {spec_of(indices)} must share {batch} batch axes")
    batches = [b.positions(outer, axis) for axis in range(batch)]
    return b.gather(x, [*batches, *_split_coordinates(b, indices)])


def _scatter(b: FoldingBuilder, node: Node, x: SSAValue, indices: list[SSAValue]) -> SSAValue:
    reduction = node.choice("reduction", "none", "add", "mul", "max", "min")
    combine = "set" if reduction == "none" else reduction
    return b.emit(ScatterOp, x, node.input(2), *indices, combine=combine, axis=0)


def scatter_nd(b: FoldingBuilder, node: Node) -> SSAValue:
    """Not the `mean` reduction."""
    x, indices = node.input(), node.input(1)
    if coordinates := _split_coordinates(b, indices):
        return _scatter(b, node, x, coordinates)
    # An empty index addresses the whole tensor, so add a leading axis and scatter to index 0.
    zeros = b.broadcast(b.constant(0, INT64), shape_of(indices)[:-1])
    return b.reshape(_scatter(b, node, b.reshape(x, (1, *shape_of(x))), [zeros]), shape_of(x))


def scatter_elements(b: FoldingBuilder, node: Node) -> SSAValue:
    """Not the `mean` reduction."""
    x = node.input()
    return _scatter(b, node, x, _build_element_indices(b, x, node.input(1), node.axis(rank_of(x))))


def one_hot(b: FoldingBuilder, node: Node) -> SSAValue:
    if not 0 <= node.number("depth") < 2**63:
        raise ShapeError(f"`depth` cannot be {node.number('depth')}")
    indices, depth = b.cast(node.input(), INT64), node.integer("depth")
    dims = shape_of(indices)
    axis = node.axis(len(dims) + 1)
    if node.opset >= 11:
        indices = b.apply(
            "select", b.apply("lt", indices, 0), b.apply("add", indices, depth), indices
        )
    classes = b.positions((*dims[:axis], depth, *dims[axis:]), axis)
    hot = b.apply("eq", b.reshape(indices, (*dims[:axis], 1, *dims[axis:])), classes)
    values = b.reshape(node.input(2), (2,))
    off, on = (b.slice(values, {0: (index, 1, 1)}) for index in (0, 1))
    return b.apply("select", hot, on, off)


def trilu(b: FoldingBuilder, node: Node) -> SSAValue:
    matrix: Shape = get_shape_checking_rank(x := node.input(), 2)[-2:]
    diagonal = b.apply("sub", b.positions(matrix, 1), b.positions(matrix, 0))
    first = b.reshape(node.input(1), ()) if node.has("k") else 0
    mask = b.apply("ge" if node.flag("upper") else "le", diagonal, first)
    return b.apply("select", mask, x, b.constant(0, get_dtype(x)))


def reverse_sequence(b: FoldingBuilder, node: Node) -> SSAValue:
    shape = get_shape_checking_rank(x := node.input(), 2)
    time, batch = node.axis(2, "time_axis"), node.axis(2, "batch_axis")
    steps, lengths = b.positions(shape, time), reshape_along_axis(b, node.input(1), batch, shape)
    mirrored = b.apply("sub", b.apply("sub", lengths, 1), steps)
    return b.take_along_axis(
        x, b.apply("select", b.apply("lt", steps, lengths), mirrored, steps), time
    )


def top_k(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    x = node.input()
    axis, (count,) = node.axis(rank_of(x)), node.sizes("k" if node.opset < 10 else "K", 1)
    node.ignore("sorted")  # Sorted output is valid for either value.
    count = shape_of(b.slice(x, {axis: (0, count, 1)}))[axis]  # Checks or assumes the bound.
    return build_sorted_prefix(b, x, axis, count, descending=bool(node.integer("largest", 1)))


IMPORTERS: dict[str, Importer] = {
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "OneHot": one_hot,
    "ReverseSequence": reverse_sequence,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "TopK": top_k,
    "Trilu": trilu,
}
