"""`treadle.compile`: compiles a source with options to a callable program."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, overload

from treadle.compiling import compile_natively
from treadle.errors import UnsupportedError
from treadle.options import Options
from treadle.program import Program
from treadle.runtime.artifact import Array
from treadle.runtime.out_of_memory import translate_allocation_errors
from treadle.sources import Source, open_source

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.export import ExportedProgram
    from xdsl.dialects.builtin import ModuleOp

    from treadle.backends.program import MixedProgram
    from treadle.pytorch.exported import ExportedCall


@overload
def compile(
    source: str | os.PathLike[str] | ModelProto | ModuleOp, **options: object
) -> Program | MixedProgram: ...
@overload
def compile(source: ExportedProgram, **options: object) -> ExportedCall: ...
def compile(source: object, **options: object) -> Program | MixedProgram | ExportedCall:
    """Compile a .mlir or .onnx file, an `onnx.ModelProto`, an `ExportedProgram` or a `ModuleOp`.

    One specialization handles all values of the symbolic dimensions, unless the `shapes` option
    fixes them. `treadle.options.Options` lists the options.
    """
    if (export := sys.modules.get("torch.export")) and isinstance(source, export.ExportedProgram):
        from treadle.pytorch.exported import ExportedCall

        return ExportedCall(source, options)
    settings = Options.from_keywords(options)
    return compile_source(open_source(source), settings)


@translate_allocation_errors()
def compile_source(
    source: Source, options: Options, samples: Mapping[str, Array] | None = None
) -> Program | MixedProgram:
    """Return a `Program` if the native backend is preferred and compiles all of `source`."""
    if not options.is_mixed:
        return compile_natively(source, options, samples)
    if options.preferred[0] == "native" and not options.has_overrides:
        with suppress(UnsupportedError):
            program = compile_natively(source, options.without_backends(), samples)
            if program.is_built:
                return program
    from treadle.backends.program import MixedProgram

    return MixedProgram(source, options)
