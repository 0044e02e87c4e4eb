"""Pooling, over any number of axes."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import SSAValue

from treadle.dialects.graph import ScatterOp
from treadle.dialects.index import product
from treadle.dialects.types import get_dtype
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.frontends.onnx.folding import FoldingBuilder, require_static, require_static_shape
from treadle.frontends.onnx.node import Importer, Node
from treadle.frontends.onnx.ops.windows import read_pooling_windows, read_windows
from treadle.frontends.shaping import get_shape_checking_rank, shape_of, widen_for_reduction
from treadle.frontends.windows import Window, build_window_argmax, pool


def _read_kernel_shape(node: Node) -> tuple[int, ...]:
    return require_static_shape(node.sizes("kernel_shape", len(_get_spatial_axes(node))))


def _get_spatial_axes(node: Node) -> range:
    return range(2, len(get_shape_checking_rank(node.input(), 3)))


def read_node_windows(b: FoldingBuilder, node: Node, x: SSAValue) -> list[Window]:
    return read_pooling_windows(b, node, shape_of(x)[2:], _read_kernel_shape(node))


def average_pool(b: FoldingBuilder, node: Node) -> SSAValue:
    """Not `dilations` together with `count_include_pad` and a last window that overhangs."""
    x = widen_for_reduction(b, node.input())
    windows, include_pad = read_node_windows(b, node, x), node.flag("count_include_pad")
    # ONNX's reference counts the overhang. ONNX Runtime does not, and neither does PyTorch,
    # whose exports determine the behaviour whenever there are no dilations.
    if (
        include_pad
        and node.flag("ceil_mode")
        and any(w.dilation > 1 and require_static(w.overhang) for w in windows)
    ):
        raise UnsupportedError(
            "ONNX and ONNX Runtime disagree on what a dilated window counts beyond the padding"
        )
    # Before opset 19, ONNX Runtime counts all of a kernel that is larger than the padded input.
    include_overhang = node.opset < 19 and not node.flag("ceil_mode")
    result = average_windows(b, x, windows, include_pad, include_overhang)
    return b.cast(result, get_dtype(node.input()))


def average_windows(
    b: FoldingBuilder,
    x: SSAValue,
    windows: Sequence[Window],
    include_pad: bool,
    include_overhang: bool,
) -> SSAValue:
    """Average `x` over each window. `include_overhang` applies only with `include_pad`."""
    total, extents = pool(b, "add", x, windows), shape_of(x)[2:]
    if include_pad:
        if include_overhang:
            windows = [w._replace(high=w.high + w.overhang, overhang=0) for w in windows]
        extents = tuple(w.low + n + w.high for w, n in zip(windows, extents, strict=True))
        windows = [window._replace(low=0, high=0) for window in windows]
    if all((w.low, w.high, w.overhang) == (0, 0, 0) for w in windows):
        count = b.size(product(window.size for window in windows), get_dtype(x))
    else:
        count = pool(b, "add", b.broadcast(b.constant(1, get_dtype(x)), extents), windows)
    return b.apply("div", total, count)


def max_pool(b: FoldingBuilder, node: Node) -> list[SSAValue]:
    x, column_major = node.input(), node.flag("storage_order")
    windows = read_node_windows(b, node, x)
    maxima = pool(b, "max", x, windows)
    if not node.has_output(1):
        return [maxima]
    indices = build_window_argmax(b, x, maxima, windows)
    if column_major:
        shape = shape_of(x)
        numbered = b.reshape(b.iota(product(shape)), (*shape[:2], *shape[:1:-1]))
        renumbered = b.transpose(numbered, (0, 1, *reversed(_get_spatial_axes(node))))
        indices = b.gather(b.reshape(renumbered, (product(shape),)), [indices])
    return [maxima, indices]


def max_unpool(b: FoldingBuilder, node: Node) -> SSAValue:
    x, windows = node.input(), read_windows(node, _read_kernel_shape(node))
    per_axis = zip(shape_of(x)[2:], windows, strict=True)
    shape = (*shape_of(x)[:2], *((n - 1) * w.stride + w.size - w.low - w.high for n, w in per_axis))
    if node.has("output_shape"):
        shape = node.sizes("output_shape", len(shape))
    zeros = b.broadcast(b.constant(0, get_dtype(x)), (product(shape),))
    return b.reshape(b.emit(ScatterOp, zeros, x, node.input(1), combine="set", axis=0), shape)


def lp_norm(
    b: FoldingBuilder, x: SSAValue, p: int, reduce_sum: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    if p < 1:
        raise InvalidProgramError(f"`p` must be positive, not {p}")
    wide = widen_for_reduction(b, x)
    if p == 1:
        norm = reduce_sum(b.apply("abs", wide))
    elif p == 2:
        norm = b.apply("sqrt", reduce_sum(b.apply("mul", wide, wide)))
    else:
        norm = b.apply("pow", reduce_sum(b.apply("pow", b.apply("abs", wide), p)), 1 / p)
    return b.cast(norm, get_dtype(x))


def lp_pool(b: FoldingBuilder, node: Node) -> SSAValue:
    windows = read_node_windows(b, node, node.input())
    return lp_norm(b, node.input(), node.integer("p"), lambda x: pool(b, "add", x, windows))


def global_lp_pool(b: FoldingBuilder, node: Node) -> SSAValue:
    reduce_sum = partial(b.reduce, "add", axes=_get_spatial_axes(node), keepdims=True)
    return lp_norm(b, node.input(), node.integer("p"), reduce_sum)


def global_average_pool(b: FoldingBuilder, node: Node) -> SSAValue:
    mean = b.mean(widen_for_reduction(b, node.input()), _get_spatial_axes(node), keepdims=True)
    return b.cast(mean, get_dtype(node.input()))


def global_max_pool(b: FoldingBuilder, node: Node) -> SSAValue:
    return b.reduce("max", node.input(), _get_spatial_axes(node), keepdims=True)


IMPORTERS: dict[str, Importer] = {
    "AveragePool": average_pool,
    "GlobalAveragePool": global_average_pool,
    "GlobalLpPool": global_lp_pool,
    "GlobalMaxPool": global_max_pool,
    "LpPool": lp_pool,
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
}
