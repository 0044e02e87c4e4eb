"""The interface that a backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from treadle.runtime.arguments import to_native_byte_order

if TYPE_CHECKING:
    from treadle.backends.subgraph import Node, Subgraph
    from treadle.options import Options

type Run = Callable[..., Sequence[Any]]
"""Takes the input tensors by position, does not modify them, and returns new outputs."""

DENSE = "dense"
"""The layout of a program's inputs and outputs: C-contiguous, aligned, in native byte order."""


def to_dense_layout(value: Any) -> Any:
    """Convert an array, or each array of a list, to the dense layout. Pass other values through."""
    if isinstance(value, list):
        return [to_dense_layout(x) if isinstance(x, np.ndarray) else x for x in value]
    if hasattr(value, "__array__"):
        return np.require(to_native_byte_order(value), requirements=("C", "A"))
    return value


class Backend(ABC):
    """Runs subgraphs of a program. Pass an instance in the `backends` option."""

    name: str
    layout: str = "strided"
    """The name of its tensor layout. The default is any NumPy array."""
    also_reads: Collection[str] = (DENSE,)
    """The other layouts that it reads without a copy. Empty if a class sets only `layout`."""

    @abstractmethod
    def refusal(self, node: Node) -> str | None:
        """Return the reason that `node` is unsupported, or None if it is supported."""

    @abstractmethod
    def compile(self, subgraph: Subgraph, options: Options) -> Run:
        """Compile a `subgraph` of supported nodes. The result must be thread-safe."""

    def to_numpy(self, tensor: Any) -> Any:
        """Convert `tensor` to an array that any other backend can take ownership of."""
        return tensor

    def from_numpy(self, array: Any) -> Any:
        return array

    def __init_subclass__(cls) -> None:
        if "layout" in vars(cls) and "also_reads" not in vars(cls):
            cls.also_reads = ()


def describe_value(value: object) -> str:
    if isinstance(value, list):
        return f"sequence of {len(value)}"
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{value.dtype}{list(value.shape)}"
    return type(value).__name__
