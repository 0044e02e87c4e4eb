"""The description of each matched value that a pass's `condition` receives."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, Self

from treadle.dialects.index import Index, Ranges
from treadle.dialects.types import Array, DType
from treadle.patterns.lifting import SizeNeededError
from treadle.patterns.terms import Term


def _to_index(size: object) -> Index:
    if isinstance(size, SymbolicSize):
        return size.index
    if isinstance(size, float) or not hasattr(size, "__index__"):
        raise SizeNeededError(f"the condition combines a symbolic size with {size!r}")
    return operator.index(size)


def _to_size(index: Index) -> int | SymbolicSize:
    return index if isinstance(index, int) else SymbolicSize(index)


def _make_operator(function: Callable[[Index, Index], Index]) -> Callable[..., object]:
    return lambda self, other: _to_size(function(self.index, _to_index(other)))


class SymbolicSize:
    """A symbolic dimension. A comparison succeeds only if it has one result at every size."""

    def __init__(self, index: Index) -> None:
        self.index = index

    __add__ = __radd__ = _make_operator(operator.add)
    __mul__ = __rmul__ = _make_operator(operator.mul)
    __sub__ = _make_operator(operator.sub)
    __floordiv__ = _make_operator(operator.floordiv)
    __mod__ = _make_operator(operator.mod)

    def _raise_size_needed(self, *_: object) -> NoReturn:
        raise SizeNeededError(f"the condition depends on the value of {self}")

    __bool__ = __index__ = __float__ = __hash__ = __truediv__ = __and__ = __pow__ = (
        _raise_size_needed
    )
    __rsub__ = __rfloordiv__ = __rmod__ = __rtruediv__ = _raise_size_needed

    def _is_non_negative(self, index: Index) -> bool:
        result = Ranges().evaluate_constraint(index)
        return self._raise_size_needed() if result is None else result

    def __ge__(self, other: object) -> bool:
        return self._is_non_negative(self.index - _to_index(other))

    def __le__(self, other: object) -> bool:
        return self._is_non_negative(_to_index(other) - self.index)

    def __gt__(self, other: object) -> bool:
        return not self <= other

    def __lt__(self, other: object) -> bool:
        return not self >= other

    def __eq__(self, other: object) -> bool:
        return self >= other and self <= other

    def __repr__(self) -> str:
        return str(self.index)


@dataclass(frozen=True)
class Matched:
    shape: tuple[int | SymbolicSize, ...]
    dtype: DType
    _term: Term

    @classmethod
    def of(cls, term: Term) -> Self:
        return cls(tuple(map(_to_size, term.spec.shape)), term.spec.dtype, term)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | SymbolicSize:
        return _to_size(self._term.spec.size)

    @property
    def value(self) -> Array | None:
        """The elements, read-only, if they are known at compile time."""
        if (array := self._term.constant) is None:
            return None
        view = array.view()
        view.flags.writeable = False
        return view
