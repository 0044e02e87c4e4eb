"""What `treadle.compile` returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from types import NotImplementedType
from typing import TYPE_CHECKING, NamedTuple

from treadle.builds.choice import (
    MAX_CACHED_SPECIALIZATIONS,
    Builder,
    CompiledSpecialization,
    SpecializationDispatcher,
)
from treadle.builds.conditions import decode_constraint
from treadle.deploy.saved import Portable, open_saved
from treadle.errors import UnsupportedError
from treadle.options import Options
from treadle.runtime.arguments import name_arguments, prepare_arguments
from treadle.runtime.artifact import Array, Port
from treadle.runtime.executable import Executable
from treadle.runtime.loader import Outputs, TryCall

if TYPE_CHECKING:
    from treadle.explain import Report


class Origin(NamedTuple):
    options: Options
    compile: Callable[[Options], Program]
    """Compiles the same source again."""


class OptionalInputs(NamedTuple):
    names: frozenset[str]
    compile: Callable[[frozenset[str]], Program]
    """Compiles the same source with the given subset of `names` as ordinary inputs."""


class Program:
    """Call it with arrays, by position or by name. It returns one array, or a tuple of several.

    Calls are thread-safe.
    """

    def __init__(
        self,
        inputs: tuple[Port, ...],
        general: Portable | None,
        builder: Builder | None = None,
        origin: Origin | None = None,
        optional: OptionalInputs | None = None,
    ) -> None:
        """`builder` compiles specializations for the calls that `general` cannot run."""
        self.inputs = inputs
        """Each input's name, dtype and shape. A dimension that may vary is a `str`."""
        self.usual_inputs = general.executable.signature.inputs if general else inputs
        """`inputs`, with one name for dimensions that are equal unless one of them broadcasts."""
        encoded = general.executable.signature.conditions if general else ()
        self.conditions = tuple(map(decode_constraint, encoded))
        """Expressions in the sizes of `usual_inputs`. A call that makes one negative recompiles."""
        self._general, self._builder, self._origin = general, builder, origin
        self.optional_inputs = optional.names if optional else frozenset()
        """The inputs that have a default, and can be given by name."""
        self._optional = optional
        self._compile_with_optional = (
            lru_cache(MAX_CACHED_SPECIALIZATIONS)(optional.compile) if optional else None
        )
        if builder:
            executable = general.executable if general else None
            self._select_build = SpecializationDispatcher(inputs, builder, executable).for_call
        else:
            assert general
            self._select_build = CompiledSpecialization(general.executable).checked
        self._try_recent: TryCall = lambda *_: NotImplemented

    @property
    def is_built(self) -> bool:
        """False if compilation is deferred until a call supplies sizes or values."""
        return self._general is not None

    def executable_for(self, arrays: Sequence[Array]) -> Executable:
        """Return the executable for the prepared `arrays`, compiling it if necessary."""
        build = self._select_build(arrays)
        self._try_recent = build.try_call
        return build.executable

    def __call__(self, /, *args: object, **named: object) -> Outputs:
        if named and len(args) + len(named) == len(self.inputs):
            ordered = [named.get(port.name) for port in self.inputs[len(args) :]]
            outputs = self._try_recent(*args, *ordered)
        else:
            outputs = NotImplemented if named else self._try_recent(*args)
        if outputs is NotImplemented:
            if overridden := self._resolve_optional_inputs(args, named):
                return overridden[0](**overridden[1])
            arrays = prepare_arguments(self.inputs, args, named)
            return self.executable_for(arrays)(*arrays)
        assert not isinstance(outputs, NotImplementedType)
        return outputs

    def _resolve_optional_inputs(
        self, args: Sequence[object], named: Mapping[str, object]
    ) -> tuple[Program, dict[str, object]] | None:
        """If `named` has optional inputs, return the program that takes them and its arguments."""
        if not (
            self._compile_with_optional
            and (overridden_names := self.optional_inputs.intersection(named))
        ):
            return None
        return self._compile_with_optional(overridden_names), name_arguments(
            self.inputs, overridden_names, args, named
        )

    def explain(self, /, *args: object, **named: object) -> Report:
        """Recompile for these arguments, time the kernels, and return a report."""
        if self._origin is None:
            message = (
                "a loaded or unpickled program has no source; explain the one that was compiled"
            )
            raise UnsupportedError(message)
        if overridden := self._resolve_optional_inputs(args, named):
            return overridden[0].explain(**overridden[1])
        from treadle.explain import explain

        (options, compile), arrays = self._origin, prepare_arguments(self.inputs, args, named)
        return explain("program", options, lambda x: (compile(x).executable_for(arrays), arrays))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `treadle.load` opens without the source or the compiler."""
        if self._general is None:
            raise UnsupportedError(
                "cannot save a model that is compiled anew for its inputs' sizes or values; "
                "fix those sizes with the `shapes` option, and make those values constants"
            )
        self._general.save(Path(path))

    def __reduce__(self) -> tuple[type[Program], tuple[object, ...]]:
        return Program, (self.inputs, self._general, self._builder, None, self._optional)

    def __repr__(self) -> str:
        return f"<treadle.Program ({', '.join(map(str, self.inputs))})>"


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Program:
    """Load a file that `Program.save` wrote. It contains native code, so it must be trusted."""
    saved = open_saved(Path(path), threads)
    return Program(saved.executable.signature.inputs, saved)
