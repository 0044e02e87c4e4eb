"""Builds and loads a program, through the cache if the options allow it."""

from collections.abc import Callable

from treadle.options import Options
from treadle.runtime.artifact import Artifact
from treadle.runtime.cache import cached_executable
from treadle.runtime.executable import Executable
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.runtime.target import check_host_supports_target


@translate_allocation_errors()
def load_executable(key: str, build: Callable[[], Artifact], options: Options) -> Executable:
    """`key` must change whenever the source does."""
    options.require_native("a jitted function")  # Only jit callers can pass other backends.
    check_host_supports_target(options.target)
    if options.watches_passes:
        return Executable.from_artifact(build(), options.threads)
    return cached_executable([key, options.cache_key], build, options.threads)
