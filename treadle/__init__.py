"""A tensor compiler: NumPy functions, ONNX models and .mlir files become fast native CPU code."""

from importlib import import_module
from typing import TYPE_CHECKING

from treadle.errors import (
    ArgumentError,
    BackendError,
    BoundsError,
    DTypeError,
    InputFileError,
    InvalidProgramError,
    NoMatchError,
    OptionError,
    PassFileError,
    ShapeError,
    ToolchainError,
    TreadleError,
    UnsupportedError,
)
from treadle.runtime.out_of_memory import translate_allocation_errors

if TYPE_CHECKING:
    from treadle import onnx_backend
    from treadle.api import compile
    from treadle.backend_interface import Backend
    from treadle.backends.program import MixedProgram
    from treadle.frontends.numpy.control import cond, fori_loop, while_loop
    from treadle.jitted import jit
    from treadle.kernel import Kernel
    from treadle.patterns.calls import call_external
    from treadle.patterns.reports import counting_matches
    from treadle.program import Program, load
    from treadle.runtime.externals import register_external
    from treadle.session import InferenceSession, SessionOptions

__version__ = "0.1.0"
__all__ = [
    "ArgumentError", "Backend", "BackendError", "BoundsError", "DTypeError", "InferenceSession",
    "InputFileError", "InvalidProgramError", "Kernel", "MixedProgram", "NoMatchError",
    "OptionError", "PassFileError", "Program", "SessionOptions", "ShapeError", "ToolchainError",
    "TreadleError", "UnsupportedError", "call_external", "compile", "cond", "counting_matches",
    "fori_loop", "jit", "load", "onnx_backend", "register_external", "while_loop",
]  # fmt: skip

# Imported on first use, so that `import treadle` is fast.
_DEFINING_MODULES = {
    "Backend": "treadle.backend_interface",
    "InferenceSession": "treadle.session",
    "Kernel": "treadle.kernel",
    "MixedProgram": "treadle.backends.program",
    "Program": "treadle.program",
    "SessionOptions": "treadle.session",
    "call_external": "treadle.patterns.calls",
    "compile": "treadle.api",
    "cond": "treadle.frontends.numpy.control",
    "counting_matches": "treadle.patterns.reports",
    "fori_loop": "treadle.frontends.numpy.control",
    "jit": "treadle.jitted",
    "load": "treadle.program",
    "onnx_backend": "treadle.onnx_backend",
    "register_external": "treadle.runtime.externals",
    "while_loop": "treadle.frontends.numpy.control",
}

if not TYPE_CHECKING:  # Otherwise type checkers would accept any name.

    def __getattr__(name: str) -> object:
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module 'treadle' has no attribute {name!r}")
        with translate_allocation_errors():
            module = import_module(_DEFINING_MODULES[name])
        globals()[name] = value = (
            module if module.__name__ == f"treadle.{name}" else getattr(module, name)
        )
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_DEFINING_MODULES})
