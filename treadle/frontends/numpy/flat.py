"""`x.flat`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from treadle.dialects.types import Array, DType

if TYPE_CHECKING:
    from treadle.frontends.numpy.tracer import Tracer


class Flat:
    def __init__(self, base: Tracer) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tracer]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.array(self.base, dtype).ravel()

    def __eq__(self, other: object) -> Any:
        return self.base.flatten() == other

    def __ne__(self, other: object) -> Any:
        return self.base.flatten() != other

    def __getitem__(self, index: object) -> Tracer:
        return self.base.flatten()[index]

    def __setitem__(self, index: object, value: object) -> None:
        elements = self.base.flatten()
        elements[index] = value
        self.base[...] = elements.reshape(self.base.shape)
