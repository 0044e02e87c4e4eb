"""The geometry that convolution and pooling share: strides, dilations and padding."""

from collections.abc import Sequence
from functools import partial

from treadle.dialects.index import Index, ceil_div, maximum, minimum
from treadle.dialects.types import format_shape
from treadle.errors import InvalidProgramError
from treadle.frontends.onnx.folding import FoldingBuilder
from treadle.frontends.onnx.node import Node
from treadle.frontends.windows import Window


def read_windows(node: Node, kernel: Sequence[int]) -> list[Window]:
    """Return the windows of `node`, with the padding from `pads`."""
    ones = [1] * (rank := len(kernel))
    sizes, strides, dilations = (
        _read_at_least(1, node, name, default)
        for name, default in (("kernel_shape", kernel), ("strides", ones), ("dilations", ones))
    )
    if sizes != tuple(kernel):
        message = f"`kernel_shape` is {format_shape(sizes)}, not {format_shape(kernel)}"
        raise InvalidProgramError(message)
    pads = _read_at_least(0, node, "pads", [0] * (2 * rank))
    return list(map(Window, sizes, strides, dilations, pads[:rank], pads[rank:], strict=True))


def _read_at_least(
    lower_bound: int, node: Node, name: str, default: Sequence[int]
) -> tuple[int, ...]:
    if min(values := node.integers(name, default)) < lower_bound:
        raise InvalidProgramError(
            f"`{name}` must be {lower_bound} or more, not {format_shape(values)}"
        )
    return values


def auto_pad(node: Node) -> str:
    if not node.text("auto_pad", ""):  # ONNX Runtime and ONNX's reference read "" as NOTSET.
        return "NOTSET"
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def distribute_padding(window: Window, total: Index, mode: str) -> Window:
    """Split `total` padding over both sides. An odd element goes last in SAME_UPPER, else first."""
    total = maximum(total, 0)
    low = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return window._replace(low=low, high=total - low)


def resolve_auto_pad(
    node: Node, extents: Sequence[Index], windows: Sequence[Window]
) -> list[Window]:
    """Return `windows`, with the padding that `auto_pad` gives in place of that of `pads`."""
    mode = auto_pad(node)

    def apply_auto_pad(window: Window, extent: Index) -> Window:
        if mode == "NOTSET":
            return window
        covered = (ceil_div(extent, window.stride) - 1) * window.stride + window.span
        return distribute_padding(window, 0 if mode == "VALID" else covered - extent, mode)

    return list(map(apply_auto_pad, windows, extents, strict=True))


def read_convolution_windows(node: Node, kernel: Sequence[int]) -> list[Window]:
    """Like `read_windows`, but reject `pads` with `auto_pad`, as ONNX Runtime's convolutions do."""
    windows, mode = read_windows(node, kernel), auto_pad(node)
    if mode != "NOTSET" and any(window.low or window.high for window in windows):
        raise InvalidProgramError(
            f"takes `pads` or `auto_pad`, not both: got {format_shape(node.sizes('pads'))} "
            f"and {mode}"
        )
    return windows


def read_pooling_windows(
    b: FoldingBuilder, node: Node, extents: Sequence[Index], kernel: Sequence[int]
) -> list[Window]:
    """Return the windows of a pooling node. `auto_pad` overrides `pads`, as in ONNX Runtime."""
    windows = resolve_auto_pad(node, extents, read_windows(node, kernel))
    is_ceil_mode = node.flag("ceil_mode")
    if auto_pad(node).startswith("SAME"):
        return windows
    compute = _compute_ceil_overhang if is_ceil_mode else partial(_compute_floor_overhang, b)
    pairs = zip(windows, extents, strict=True)
    return [window._replace(overhang=compute(window, extent)) for window, extent in pairs]


def _compute_ceil_overhang(window: Window, extent: Index) -> Index:
    stride, total = window.stride, window.low + extent + window.high
    # No window may start in the padding at the end.
    last = minimum(ceil_div(total - window.span, stride), (window.low + extent - 1) // stride)
    return maximum(last * stride + window.span - total, 0)


def _compute_floor_overhang(b: FoldingBuilder, window: Window, extent: Index) -> Index:
    """Keep one partial window if its span exceeds the padded extent by less than the stride.

    ONNX Runtime and ONNX's shape inference round `(padded - span) / stride` toward zero.
    """
    excess = window.span - (window.low + extent + window.high)
    if window.stride == 1 or extent == 0:
        return 0
    if not isinstance(excess, int) and b.assumptions.has_only_input_symbols(excess):
        # The general expression would double in length with each pooling of a chain.
        b.assumptions.assume(-excess)
        return 0
    return minimum(maximum(excess, 0), window.stride - 1)
