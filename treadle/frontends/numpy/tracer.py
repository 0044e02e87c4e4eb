"""The proxies for arrays and NumPy scalars while a function is traced."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from xdsl.ir import SSAValue

from treadle.dialects.types import Array, DType, Spec
from treadle.errors import DTypeError, UnsupportedError
from treadle.frontends.numpy.conversions import Convertible
from treadle.frontends.numpy.faults import (
    TracingError,
    format_user_location,
    refusal,
    translate_numpy_error,
)
from treadle.frontends.numpy.flat import Flat
from treadle.frontends.numpy.memory import Layout, Memory, Scope, read

if TYPE_CHECKING:
    from treadle.frontends.numpy.complexes import ComplexTape
    from treadle.frontends.numpy.steps import HostExpression
    from treadle.frontends.numpy.trace import Trace


_METHODS = {
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "cumprod",
    "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat",
    "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
}  # fmt: skip
_PROPERTIES: dict[str, Callable[..., object]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
    "imag": np.imag,
    "flat": Flat,
}
_ATTRIBUTES = frozenset(dir(np.ndarray))
_POWER_OPERATOR_UFUNCS: dict[tuple[type, object], np.ufunc] = {
    (int, 2): np.square,
    (int, -1): np.reciprocal,
    (float, 0.5): np.sqrt,
}


class Tracer(NDArrayOperatorsMixin, Convertible):
    """An ndarray proxy with a known shape and dtype. Elements may be concrete until written."""

    owner: Trace
    dtype: DType
    shape: tuple[int, ...]
    memory: Memory
    writable = True
    host_expression: HostExpression | None = None
    """The host expression that computes it at each call, from scalar arguments only."""
    _layout: Layout | None
    _known: Array | None = None
    _cached: tuple[SSAValue, int, Scope] | None = None
    """The value, with the memory version and the scope for which it is valid."""

    def __init__(
        self,
        owner: Trace,
        dtype: DType,
        shape: tuple[int, ...],
        memory: Memory,
        layout: Layout | None = None,
    ) -> None:
        """If `layout` is None, the array covers all of `memory`."""
        vars(self).update(owner=owner, dtype=dtype, shape=shape, memory=memory, _layout=layout)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def builder(self) -> ComplexTape:
        return self.owner.builder

    @property
    def layout(self) -> Layout:
        return self._layout or Layout.whole(self.shape)

    @property
    def fills_memory(self) -> bool:
        return self._layout is None

    @property
    def is_row_major(self) -> bool:
        """Whether NumPy's memory order for this array is provably row-major."""
        if len(self.shape) < 2:
            return True
        return self.memory.ordered and (self._layout is None or self._layout.is_row_major)

    @property
    def known(self) -> Array | None:
        """An ndarray view of the elements, or None once a traced value is written to the memory."""
        return None if self.memory.known is None else self._known

    @property
    def value(self) -> SSAValue:
        if self._layout is None:
            return self.owner.contents(self.memory)
        if self._cached is not None:
            value, version, scope = self._cached
            if scope.open and version == self.memory.version:
                return value
        return self._cache_value(read(self.builder, self.owner.contents(self.memory), self._layout))

    def _cache_value(self, value: SSAValue) -> SSAValue:
        vars(self)["_cached"] = value, self.memory.version, self.owner.scope
        return value

    @property
    def blank(self) -> Array:
        """A zero-stride array of this shape and dtype, on which NumPy can validate an operation."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def create_view(
        self, layout: Layout | None, value: SSAValue | None = None, *, writable: bool = True
    ) -> Tracer:
        """Return a view of the same memory. If `value` is None, it is read from the memory."""
        shape = self.shape if layout is None else layout.shape
        view = Tracer(self.owner, self.dtype, shape, self.memory, layout)
        if value is not None:
            view._cache_value(value)
        if not (self.writable and writable):
            view.writable = False
        return view

    def with_concrete_elements(self, elements: Array) -> Tracer:
        self._known, self.writable = elements, elements.flags.writeable
        return self

    def as_traced(self) -> Tracer:
        """Return the same array, on which ops are recorded even if its elements are concrete."""
        return self if self.known is None else self.create_view(self._layout)

    def overwrite(self, value: SSAValue) -> None:
        if not self.writable:
            raise ValueError("assignment destination is read-only")
        self.owner.store(self.memory, self._layout, value)
        self._cache_value(value)

    def get_imitated_type(self) -> type:
        return np.ndarray

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **kwargs: object
    ) -> object:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self.owner.apply(method, name, (ufunc, *inputs), kwargs)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> object:
        name = f"{function.__module__}.{function.__name__}"
        return self.owner.apply(function, name, args, kwargs)

    def __getattr__(self, name: str) -> object:
        if name in _METHODS:
            return partial(getattr(np, name), self)
        if name in _PROPERTIES:
            return _PROPERTIES[name](self)
        if name.startswith("_") or name not in _ATTRIBUTES:
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        if callable(getattr(np.ndarray, name)):
            return partial(self._method, name)
        if self.known is not None:
            return getattr(np.asarray(self), name)
        raise translate_numpy_error(
            UnsupportedError(f"ndarray.{name} cannot be traced; use it outside the jitted function")
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("real", "imag"):
            getattr(self.as_traced(), name)[...] = value
        elif name in _ATTRIBUTES:
            raise translate_numpy_error(
                UnsupportedError(f"assigning to ndarray.{name} cannot be traced")
            )
        else:
            super().__setattr__(name, value)

    def _method(self, name: str, *args: object, **kwargs: object) -> Tracer:
        """Call the ndarray method `name`. On concrete elements it may return any type."""
        result: Any = self.owner.apply(name, f"ndarray.{name}", (self, *args), kwargs)
        return result  # type: ignore[no-any-return]

    def astype(self, *args: object, **kwargs: object) -> Tracer:
        return self._method("astype", *args, **kwargs)

    def reshape(self, *shape: object, **kwargs: object) -> Tracer:
        return self._method("reshape", shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: object) -> Tracer:
        return self._method("transpose", axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Tracer:
        return self.reshape(-1, order=order).copy()

    def conjugate(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def fill(self, value: object) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    def copy(self, *args: object, **kwargs: object) -> Tracer:
        return self._method("copy", *args, **kwargs)

    def __copy__(self) -> Tracer:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Tracer:
        return self.copy("K")

    def __getitem__(self, index: object) -> Tracer:
        if self._known is not None and (elements := self._get_concrete_array(index)) is not None:
            element: Tracer = elements[index]
            return element
        return self._method("__getitem__", index)

    def __setitem__(self, index: object, value: object) -> None:
        is_plain_store = self._known is not None and type(value) in (
            int,
            float,
            np.int64,
            np.float64,
        )
        if is_plain_store and (elements := self._get_concrete_array(index)) is not None:
            self.owner.register_write(self.memory)
            elements[index], self.memory.value = value, None
        else:
            self._method("__setitem__", index, value)

    def _get_concrete_array(self, index: object) -> Any:
        """Return the concrete array if `index` is one element: a fast path for filling tables."""
        items = index if type(index) is tuple else (index,)
        is_single_element = len(items) == len(self.shape) and all(
            type(item) is int for item in items
        )
        return self.known if is_single_element and not self.memory.sources else None

    def __pow__(self, exponent: object) -> object:
        # As in NumPy, where this also decides the dtype of a bool array's square.
        if type(exponent) in (int, float) and not isinstance(self, ScalarTracer):
            ufunc = _POWER_OPERATOR_UFUNCS.get((type(exponent), exponent))
            if ufunc is np.square or (ufunc and self.dtype.kind in "fc"):
                return ufunc(self)
        return super().__pow__(exponent)

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("len() of unsized object", format_user_location())
        return self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {Spec(self.dtype, self.shape)}>"

    @property
    def is_host_computable(self) -> bool:
        return self.known is not None or self.host_expression is not None

    def _ask[T](self, question: Callable[[Any], T], advice: str = "") -> T:
        """Return `question` of the value, which must be concrete or have a host expression."""
        if self.known is not None:
            return question(self.owner.export(self))
        self.owner.check_active()
        if self.host_expression is not None:
            return self.owner.steps.evaluate_and_guard(question, self.host_expression)
        error = TracingError(
            advice.format(self)
            or f"Python needs the value of {self}, which is not known until the call; use NumPy's "
            "functions and .astype() rather than math, float() or int(), and store it only in "
            "arrays that the function makes or is given",
            format_user_location(),
        )
        # NumPy, too, raises a TypeError for `float` of a whole array.
        raise error if question in (float, int) and self.ndim else refusal(error)

    def __contains__(self, item: object) -> bool:
        return bool(np.any(self == item))

    # Makes `isinstance` behave as for the imitated value, so that the same branch is taken.
    __class__ = property(lambda self: self.get_imitated_type())


class ScalarTracer(Tracer):
    """A NumPy scalar. It is immutable, so it has no views and `s += 1` creates a new one."""

    def get_imitated_type(self) -> type:
        return self.dtype.type

    def create_view(
        self, layout: Layout | None, value: SSAValue | None = None, *, writable: bool = True
    ) -> Tracer:
        return self.owner.result(value or read(self.builder, self.value, layout or self.layout))

    def overwrite(self, value: SSAValue) -> None:
        raise TypeError(f"a {self.dtype} scalar cannot be written to")

    def __round__(self, digits: int | None = None) -> object:
        if digits is None or self.is_host_computable or type(self) is not ScalarTracer:
            return super().__round__(digits)
        return np.round(self, digits)

    def __hash__(self) -> int:
        return hash(self._ask(lambda x: x))

    def _reject_in_place(self, other: object) -> object:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _reject_in_place
    __ipow__ = __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = _reject_in_place


def find_tracers(values: Iterable[object]) -> list[Tracer]:
    tracers = []
    for value in values:
        if isinstance(value, Tracer):
            tracers.append(value)
        elif isinstance(value, list | tuple):
            tracers += find_tracers(value)
    return tracers
