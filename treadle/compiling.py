"""Compiles a source to a fully native program, through the cache."""

import gc
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from treadle.builds.choice import RequiredSpecialization
from treadle.builds.conditions import encode_constraint
from treadle.builds.loading import load_executable
from treadle.builds.pins import NO_PINS, Pins, SpecializationRequiredError
from treadle.builds.shape_rules import ShapeRule
from treadle.deploy.saved import Portable
from treadle.errors import TreadleError
from treadle.limits import BeyondLimitError
from treadle.options import Options
from treadle.passes.collector import pause_garbage_collector
from treadle.program import OptionalInputs, Origin, Program
from treadle.runtime.artifact import Array, Artifact
from treadle.runtime.cache import read_cached_metadata, write_cached_metadata
from treadle.runtime.executable import Executable
from treadle.runtime.target import list_required_features
from treadle.sources import Onnx, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    Read = Callable[[], tuple[ModuleOp, list[ShapeRule]]]


def compile_natively(
    source: Source, options: Options, samples: Mapping[str, Array] | None = None
) -> Program:
    """`verify_each` runs the program on `samples`, with random arrays for the other inputs."""
    portable = partial(
        Portable, features=list_required_features(options.target), threads=options.threads
    )
    origin = Origin(options, partial(compile_natively, source))
    if not isinstance(source, Onnx):
        executable = _load(source.key, lambda: (source.read(options), []), options, samples)
        return Program(executable.signature.inputs, portable(executable), origin=origin)
    inputs = source.inputs(options.shapes or {})
    optional = OptionalInputs(source.optional_inputs(), partial(_compile_feeding, source, options))
    builder = partial(_load_onnx, source, options, samples)
    built = builder(NO_PINS, None)
    general = None if isinstance(built, RequiredSpecialization) else portable(built)
    # A program with static shapes never recompiles, so its pickles omit the source.
    is_final = general and all(isinstance(dim, int) for port in inputs for dim in port.shape)
    return Program(
        inputs, general, None if is_final else builder, origin, optional if optional.names else None
    )


def _compile_feeding(source: Onnx, options: Options, names: frozenset[str]) -> Program:
    return compile_natively(source.with_overridden_inputs(names), options)


def _load_onnx(
    source: Onnx,
    options: Options,
    samples: Mapping[str, Array] | None,
    pins: Pins,
    full_pins: Pins | None,
) -> Executable | RequiredSpecialization:
    def read() -> tuple[ModuleOp, list[ShapeRule]]:
        if full_pins and full_pins.key != pins.key:
            with suppress(SpecializationRequiredError):
                source.read_specialized(options, full_pins)
        return source.read_specialized(options, pins)

    key = f"{source.key} {pins.key}"
    metadata_key = ["needs", key, options.cache_key]
    try:
        if needs := read_cached_metadata(metadata_key):
            return RequiredSpecialization(*needs)
        return _load(key, read, options, samples)
    except SpecializationRequiredError as error:
        write_cached_metadata(
            metadata_key, needs := RequiredSpecialization(sorted(error.sizes), sorted(error.values))
        )
        return needs
    except BeyondLimitError:
        # Expressions that exceed the limits fold to constants once the sizes are known.
        dims = {dim for port in source.inputs(options.shapes or {}) for dim in port.shape}
        if not (
            unpinned_dims := sorted(d for d in dims if isinstance(d, str) and d not in pins.sizes)
        ):
            raise
        write_cached_metadata(metadata_key, needs := RequiredSpecialization(unpinned_dims))
        return needs
    finally:
        source.release()


def _load(
    key: str, read: Read, options: Options, samples: Mapping[str, Array] | None
) -> Executable:
    def compile_artifact() -> Artifact:
        from treadle.passes.specialize import get_size_constraints
        from treadle.pipeline import compile_module

        module, shape_rules = read()
        conditions = tuple(map(encode_constraint, get_size_constraints(module, options)))
        artifact = compile_module(module, options, samples)
        signature = replace(
            artifact.signature,
            conditions=conditions,
            shape_rules=tuple(map(ShapeRule.encode, shape_rules)),
        )
        return replace(artifact, signature=signature)

    @pause_garbage_collector()
    def build() -> Artifact:
        try:
            return compile_artifact()
        except TreadleError as error:
            failure = error.with_traceback(None)
            failure.__context__ = None
        # The traceback held the IR and the parsed model, weights included, in reference cycles.
        # Python's collector counts objects, not bytes, so they would stay for many more failures.
        gc.collect(0)
        raise failure

    return load_executable(key, build, options)
