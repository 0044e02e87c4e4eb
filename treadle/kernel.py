"""`treadle.Kernel`: code in the `loop` dialect, for the replacement of a pattern pass to call."""

import os
from pathlib import Path

import numpy as np

from treadle.api import compile
from treadle.dialects.context import create_context
from treadle.dialects.printing import compute_ir_fingerprint
from treadle.dialects.types import Array, Spec
from treadle.frontends.mlir import parse_text
from treadle.options import Options
from treadle.passes.entry import is_outlined, select_entry
from treadle.passes.graph.infer_shapes import InferShapesPass
from treadle.passes.manager import PassManager
from treadle.patterns.calls import call_named, infer_kernel_results, register_inlined
from treadle.runtime.externals import register_external
from treadle.sources import MlirFile


class Kernel:
    """A function as MLIR text, or the `Path` of a file. Each call binds its symbolic sizes.

    Stages and graph ops fuse with the ops around the call. A function that launches loop nests is
    already scheduled, so it is compiled separately and called like an external function.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        if isinstance(source, str):
            module = parse_text(source)
        else:
            module = MlirFile(Path(source)).read(Options())
        PassManager(create_context(), module).run([InferShapesPass()])
        self._function = select_entry(module)
        if is_outlined(self._function):
            self._name = f"treadle.kernel.{compute_ir_fingerprint(module)}"
            register_external(self._name, compile(module))
        else:
            self._name = register_inlined(self._function)

    def __call__(self, *arguments: Array) -> object:
        argument_specs = [Spec(np.dtype(x.dtype), x.shape) for x in arguments]
        results = call_named(
            self._name, arguments, infer_kernel_results(self._function, argument_specs)
        )
        return results if len(results) > 1 else results[0]
