"""`treadle.jit`: the decorator, and the function that it returns."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from operator import attrgetter
from typing import TYPE_CHECKING, Protocol, Self, overload

from treadle.errors import ArgumentError
from treadle.frontends.numpy.shortcuts import Function
from treadle.frontends.numpy.trees import Inlined
from treadle.jitted.dispatcher import Dispatcher
from treadle.options import Options

if TYPE_CHECKING:
    from treadle.explain import Report


class Decorator(Protocol):
    def __call__[**P, R](self, function: Callable[P, R], /) -> Callable[P, R]: ...


@overload
def jit[**P, R](
    function: Callable[P, R], /, *, static_argnames: str | Iterable[str] = (), **options: object
) -> Callable[P, R]: ...
@overload
def jit(*, static_argnames: str | Iterable[str] = (), **options: object) -> Decorator: ...
def jit(
    function: Function | None = None,
    /,
    *,
    static_argnames: str | Iterable[str] = (),
    **options: object,
) -> Function:
    """Compile a NumPy function to native code, once for each combination of shapes and dtypes.

    Python floats are inputs; ints, bools, strings and the arguments in `static_argnames` are
    compiled in. An array that the function changes in place is changed for the caller.
    The other keywords are the fields of `treadle.options.Options`.
    """
    parsed_options = Options.from_keywords(options)
    names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    if function is None:
        return partial(jit, static_argnames=names, **options)
    if not callable(function):
        raise ArgumentError(f"jit takes a function, not a {type(function).__name__}")
    return Jitted(function, names, parsed_options)


class Jitted(partial[object], Inlined):
    """Pickles as its function and its options, and is recompiled after unpickling."""

    _dispatcher: Dispatcher

    def __new__(cls, function: Function, static_names: Sequence[str], options: Options) -> Self:
        dispatcher = Dispatcher(function, static_names, options)

        # Through `partial`, a closure is faster to call than a `__call__` method would be.
        def call(*args: object, **kwargs: object) -> object:
            if kwargs or (result := dispatcher.latest_fast_path(*args)) is NotImplemented:
                return dispatcher.call(args, kwargs)
            return result

        self = super().__new__(cls, call)
        update_wrapper(self, function, updated=["__dict__"] if inspect.isfunction(function) else [])
        self._dispatcher = dispatcher
        return self

    def explain(self, /, *args: object, **kwargs: object) -> Report:
        """Recompile for these arguments, time the kernels, and report what was done."""
        from treadle.explain import explain

        dispatcher = self._dispatcher
        return explain(
            getattr(self, "__name__", "function"),
            dispatcher.options,
            lambda options: Dispatcher(
                dispatcher.function, dispatcher.static_names, options
            ).prepare_call(args, kwargs),
        )

    def __getattr__(self, name: str) -> object:
        # `update_wrapper` copies only `__annotate__`, and only a function evaluates that.
        if name == "__annotations__":
            return self.__wrapped__.__annotations__
        raise AttributeError(f"a jitted function has no attribute {name!r}", name=name, obj=self)

    def __reduce__(self) -> str | tuple[object, ...]:
        name: str = getattr(self, "__qualname__", "")
        with suppress(AttributeError):
            # A decorated function's name is bound to this object.
            if attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        return Jitted, (self.__wrapped__, self._dispatcher.static_names, self._dispatcher.options)

    def __repr__(self) -> str:
        return f"treadle.jit({self.__wrapped__!r})"
