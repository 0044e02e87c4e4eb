"""Binds the arguments of a NumPy call to the parameters of its tracing rule."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache

from treadle.dialects.types import Array
from treadle.frontends.numpy.tracer import Tracer

get_cached_signature = cache(inspect.signature)


def get_function_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Return the parameters without evaluating annotations, which may use type-only imports."""
    return [*inspect.signature(function, annotation_format=Format.STRING).parameters.values()]


def convert_out_to_keyword(
    key: object, args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Sequence[object], Mapping[str, object]]:
    """Turn `out` and later positional arguments into keywords, since the rules omit `out`."""
    names = _get_positional_names(key)
    if "out" not in names[: len(args)] or len(args) > len(names):
        return args, kwargs
    start = names.index("out")
    return args[:start], {**dict(zip(names[start:], args[start:], strict=False)), **kwargs}


@lru_cache(maxsize=1 << 10)
def _get_positional_names(key: object) -> list[str]:
    try:
        parameters = get_function_parameters(key) if callable(key) else []
    except ValueError:  # Some functions written in C have no signature.
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


@cache
def find_array_parameters(
    rule: Callable[..., object], positional_count: int, keywords: tuple[str, ...]
) -> tuple[list[int], list[str]]:
    """Return the indices and keywords of the arguments that must be converted to tracers."""
    signature = get_cached_signature(rule)
    bound = signature.bind(*range(positional_count), **{name: name for name in keywords}).arguments
    array_arguments = [
        x for p, x in bound.items() if signature.parameters[p].annotation in (Tracer, Array)
    ]
    return [x for x in array_arguments if isinstance(x, int)], [
        x for x in array_arguments if isinstance(x, str)
    ]
