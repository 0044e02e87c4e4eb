"""Creates the backends that the options select for a program."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name

from treadle.backend_interface import Backend
from treadle.errors import OptionError
from treadle.options import Options

BackendMap = Mapping[str, Backend]
"""Backends by name: those preferred, in order, then those that only an override names."""


def _create_backend(class_path: str) -> Backend:
    backend: Backend = resolve_name(f"treadle.backends.{class_path}")()
    return backend


DEFAULT_FACTORIES: Mapping[str, Callable[[], Backend]] = {
    "native": partial(_create_backend, "native:NativeBackend"),
    "numpy": partial(_create_backend, "numpy:NumpyBackend"),
    "onnxruntime": partial(_create_backend, "onnxruntime:OnnxRuntimeBackend"),
}


def create_backends(
    options: Options, factories: Mapping[str, Callable[[], Backend]] = DEFAULT_FACTORIES
) -> BackendMap:
    """`factories` maps the name of each backend that the frontend offers to its constructor."""
    backends: dict[str, Backend] = {}
    overrides = [*(options.op_backends or {}).values(), *(options.node_backends or {}).values()]
    for requested in (*options.preferred, *overrides):
        if isinstance(requested, Backend):
            backends[requested.name] = requested
        elif requested not in backends:
            if requested not in factories:
                known = ", ".join(dict.fromkeys([*factories, *backends]))
                raise OptionError(f"this program has no backend {requested!r}; it can use {known}")
            backends[requested] = factories[requested]()
    return backends
