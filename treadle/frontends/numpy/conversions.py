"""The Python protocols that need the concrete value of an array or a number."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treadle.dialects.types import Array, DType


class Convertible:
    @property
    def is_host_computable(self) -> bool:
        raise NotImplementedError

    def _ask[T](self, question: Callable[[Any], T], advice: str = "") -> T:
        """Apply `question` to the concrete value. If it is unknown, raise with `advice`."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        return self._ask(
            bool,
            "cannot branch on {!r}, whose value is not known until the call; write "
            "np.where(condition, a, b), np.maximum, & and | for `and` and `or`, treadle.cond or "
            "treadle.while_loop",
        )

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return self._ask(
            lambda x: np.array(x, dtype, copy=copy),
            "{!r} cannot become a real ndarray, for a library or an outside array that is not "
            "tracked; make that array in the function with np.zeros, or pass it as an argument",
        )

    def __float__(self) -> float:
        return self._ask(float)

    def __int__(self) -> int:
        return self._ask(int)

    def __complex__(self) -> complex:
        return self._ask(complex)

    def __index__(self) -> int:
        return self._ask(operator.index)

    def __round__(self, digits: int | None = None) -> object:
        return self._ask(partial(round, ndigits=digits))

    def __trunc__(self) -> int:
        return int(self._ask(math.trunc))

    def __format__(self, format_spec: str) -> str:
        return (
            self._ask(lambda x: format(x, format_spec)) if self.is_host_computable else repr(self)
        )

    def __str__(self) -> str:
        return format(self)

    def item(self, *args: int) -> object:
        return self._ask(lambda x: x.item(*args))

    def tolist(self) -> object:
        return self._ask(lambda x: x.tolist())
