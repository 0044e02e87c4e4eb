"""Looks up, or traces and compiles, the program for each call signature."""

from collections.abc import Mapping, Sequence
from functools import partial

from treadle.errors import ArgumentError, OptionError
from treadle.frontends.numpy.captures import Captures, History, make_nondeterminism_error
from treadle.frontends.numpy.parameters import get_function_parameters
from treadle.frontends.numpy.program import get_static_leaves, trace_function
from treadle.frontends.numpy.shortcuts import Function
from treadle.frontends.numpy.spans import Spans
from treadle.frontends.numpy.tracer import Tracer
from treadle.frontends.numpy.trees import Static, flatten, get_tree_leaves, is_traced
from treadle.jitted.variants import Key, SharedPrograms, Variant
from treadle.options import Options
from treadle.runtime.executable import Executable
from treadle.runtime.forks import Lock

MAX_VARIANTS = 128
MAX_FAST_PATHS = 6
MAX_PATHS = 16


def _reject_call(*args: object) -> object:
    return NotImplemented


class Dispatcher:
    """Calls take no lock. Tracing and compiling take a per-function lock."""

    def __init__(self, function: Function, static_names: Sequence[str], options: Options) -> None:
        self.function, self.static_names, self.options = function, static_names, options
        self.names = _get_positional_names(function, static_names)
        self.static_positions = {n for n, name in enumerate(self.names) if name in static_names}
        self.shortcuts: dict[tuple[str, ...], list[Function]] = {}
        """The fast paths for each sequence of keywords, newest first."""
        self.latest_fast_path: Function = _reject_call
        """The newest fast path for calls without keywords."""
        self.variants: dict[Key, list[Variant]] = {}
        """A key has several variants if Python needed the values of scalars."""
        self.programs = SharedPrograms(options)
        self._history = History()
        self._spans = Spans()
        self._lock = Lock()

    def call(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        keywords, arguments = tuple(kwargs), (*args, *kwargs.values())
        for fast_path in self.shortcuts.get(keywords, ()):
            if (kwargs or fast_path is not self.latest_fast_path) and (
                result := fast_path(*arguments)
            ) is not NotImplemented:
                return result
        values, key, slots = self._flatten_arguments(args, kwargs)
        cached = self.variants.get(key, ())
        if (result := self._run(cached, slots, keywords)) is not NotImplemented:
            return result
        with self._lock:
            newer = [x for x in self.variants.get(key, ()) if x not in cached]
            variant = None if newer else self._specialize(key, values, keywords)
        if newer:  # Another thread has just traced the function.
            return self.call(args, kwargs)
        if variant is None:  # An enclosing trace is active, so inline this call into it.
            return self.function(*args, **kwargs)
        self._register_fast_path(variant, keywords)
        return variant.execute(variant.convention.fill_slots(slots), slots)

    def prepare_call(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[Executable, list[object]]:
        """Trace and compile without running. Return the executable and its inputs."""
        values, key, slots = self._flatten_arguments(args, kwargs)
        variant = self._specialize(key, values, tuple(kwargs))
        if variant is None or variant.executable is None:
            raise ArgumentError("with these arguments the function computes no array natively")
        inputs = variant.convention.fill_slots(slots)
        variant.convention.check_writes(slots)
        return variant.executable, inputs

    def _flatten_arguments(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[list[object], Key, list[object]]:
        values = [*args, *kwargs.values()]
        if self.static_names:
            for position in self.static_positions:
                if position < len(args):
                    values[position] = Static(values[position])
            for position, name in enumerate(kwargs, len(args)):
                if name in self.static_names:
                    values[position] = Static(values[position])
        parts: list[object] = [*kwargs]
        slots: list[object] = []
        flatten(values, parts, slots)
        return values, tuple(parts), slots

    def _run(
        self, variants: Sequence[Variant], slots: list[object], keywords: tuple[str, ...]
    ) -> object:
        for variant in variants:
            if variant.captures.hold() and (result := variant.run(slots[:])) is not NotImplemented:
                self._register_fast_path(variant, keywords)
                return result
        return NotImplemented

    def _register_fast_path(self, variant: Variant, keywords: tuple[str, ...]) -> None:
        others = self.shortcuts.get(keywords, [])
        if (fast_path := variant.shortcut) and fast_path not in others:
            self.shortcuts[keywords] = [fast_path, *others[: MAX_FAST_PATHS - 1]]
            if not keywords:
                self.latest_fast_path = fast_path

    def _specialize(
        self, key: Key, values: Sequence[object], keywords: Sequence[str]
    ) -> Variant | None:
        statics = get_static_leaves(values)
        if tracers := [x for x in statics if isinstance(x, Tracer)]:
            if tracers[0].known is None:
                tracers[0].owner.check_active()
            return None
        for variant in self.variants.get(key, ()):
            variant.captures.record_capture_changes()
        captures = Captures(self.function, statics, self._history)
        if captures.sees_live_tracer:
            return None
        args = values[: len(values) - len(keywords)]
        kwargs = dict(zip(keywords, values[len(args) :], strict=True))
        trace = partial(
            trace_function, self.function, args, kwargs, self.names, captures, self._spans
        )
        traced = trace()
        captures.settle()
        if (
            captures.may_be_nondeterministic
            and captures.hold()
            and not traced.is_equivalent_trace(trace())
        ):
            raise make_nondeterminism_error()
        variant = Variant(None, traced.convention, captures, statics)
        if traced.convention.output_count:
            variant.executable, constants, fixed = self.programs.serve(traced.recording, key)
            count = sum(map(is_traced, get_tree_leaves(values)))
            variant.convention = traced.convention.with_inputs(constants, count)
            variant.shortcut = variant.make_shortcut(values, fixed=fixed)
        older = self.variants.pop(key, [])
        current = [x for x in older if x.captures.hold()][: MAX_PATHS - 1]
        if is_full := len(self.variants) >= MAX_VARIANTS:
            del self.variants[next(iter(self.variants))]
        if is_full or len(current) < len(older):
            self.shortcuts, self.latest_fast_path = {}, _reject_call
        self.variants[key] = [variant, *current]
        return variant


def _get_positional_names(function: Function, static_names: Sequence[str]) -> list[str]:
    try:
        parameters = get_function_parameters(function)
    except ValueError:  # Some C functions have no signature.
        parameters = []
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    for name in static_names:
        if name not in names and not any(p.kind is p.VAR_KEYWORD for p in parameters):
            raise OptionError(
                f"the function has no parameter {name!r}; it takes ({', '.join(names)})",
                "option static_argnames",
            )
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
