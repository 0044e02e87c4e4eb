"""The specializations of a jitted function, and the programs that they share."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from treadle.builds.loading import load_executable
from treadle.dialects.types import Array
from treadle.errors import TreadleError
from treadle.frontends.numpy.captures import MAX_COMPARED_BYTES, Captures
from treadle.frontends.numpy.convention import Convention
from treadle.frontends.numpy.generalize import bind, generalize, has_same_structure
from treadle.frontends.numpy.replay import Recording
from treadle.frontends.numpy.shortcuts import Function, build_call_fast_path
from treadle.frontends.numpy.steps import PathGuardError
from treadle.options import Options
from treadle.passes.collector import pause_garbage_collector
from treadle.pipeline import compile_module
from treadle.runtime.executable import Executable
from treadle.runtime.loader import Outputs

type Key = tuple[object, ...]

MAX_STATIC_SPECIALIZATIONS = 3
"""After this many specializations that differ only in sizes, the next makes them symbolic."""
_MAX_RECORDINGS = 16


@dataclass(eq=False)
class Variant:
    """The function, compiled for one call signature."""

    executable: Executable | None
    """None if the result holds no traced array."""
    convention: Convention
    captures: Captures
    statics: Sequence[object]
    """Kept alive, because the key holds their ids."""
    shortcut: Function | None = None
    """The fast path. Takes all arguments by position; returns NotImplemented if a guard fails."""

    def run(self, slots: list[object]) -> object:
        """Return NotImplemented if the scalars in `slots` select another control-flow path."""
        try:
            inputs = self.convention.fill_slots(slots)
        except PathGuardError:
            return NotImplemented
        return self.execute(inputs, slots)

    def execute(self, inputs: Sequence[object], slots: Sequence[object]) -> object:
        outputs: Outputs
        if self.convention.writes:
            self.convention.check_writes(slots)
        if self.executable is None:
            outputs = ()
        elif (outputs := self.executable.try_call(*inputs)) is NotImplemented:
            outputs = self.executable(*[np.asarray(x, order="C") for x in inputs])
        return self.convention.finish(outputs, slots)

    def make_shortcut(self, args: Sequence[object], *, fixed: bool) -> Function | None:
        # A fast path compares captured arrays even for calls that it rejects.
        if not self.executable or self.captures.compared_bytes > MAX_COMPARED_BYTES:
            return None
        guard = self.captures.hold if self.captures else None
        return build_call_fast_path(
            args, self.convention, self.executable.try_call, guard, fixed=fixed
        )


class SharedPrograms:
    """The programs of one function, which later traces may share."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.executables = WeakValueDictionary[str, Executable]()
        self._exact: deque[tuple[Key, Recording]] = deque(maxlen=_MAX_RECORDINGS)
        self._general: deque[tuple[Recording, Executable]] = deque(maxlen=_MAX_RECORDINGS)

    def serve(self, trace: Recording, key: Key) -> tuple[Executable, Mapping[int, Array], bool]:
        """Return the executable, the constants that it takes, and whether its shapes are static."""
        if (executable := self.executables.get(trace.fingerprint())) is not None:
            return executable, {}, True
        for general, executable in reversed(self._general):
            if (constants := bind(general, trace)) is not None:
                return executable, constants, not general.hints
        earlier = [(k, other) for k, other in self._exact if has_same_structure(other, trace)]
        self._exact.append((key, trace))
        same_call = [other for k, other in earlier if _strip_ids(k) == _strip_ids(key)]
        resized = [other for k, other in earlier if _strip_sizes(k) == _strip_sizes(key)]
        for traces in (resized if len(resized) >= MAX_STATIC_SPECIALIZATIONS else [], same_call):
            generalized = generalize([*traces, trace]) if traces else None
            if generalized and (constants := bind(generalized, trace)) is not None:
                with suppress(TreadleError):  # The graph may not be provably valid for every size.
                    self._general.append((generalized, self._load(generalized)))
                    return self._general[-1][1], constants, not generalized.hints
        return self._load(trace), {}, True

    def _load(self, recording: Recording) -> Executable:
        fingerprint, options = recording.fingerprint(), self.options
        build = pause_garbage_collector()(lambda: compile_module(recording.build(), options))
        executable = load_executable(fingerprint, build, options)
        self.executables[fingerprint] = executable
        return executable


def _strip_ids(key: Key) -> list[object]:
    return [part for part in key if type(part) is not int]


def _strip_sizes(key: Key) -> list[object]:
    return [
        x[0] if isinstance(x, tuple) and isinstance(x[0], np.dtype) else x for x in _strip_ids(key)
    ]
