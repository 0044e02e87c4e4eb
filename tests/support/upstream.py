"""Runs linalg through MLIR's own lowering: an oracle that shares no code with Treadle's."""

import ctypes
import re

import numpy as np

from treadle.runtime.toolchain import find_toolchain

_TO_BUFFERS = (
    "--inline",
    "--convert-elementwise-to-linalg",
    "--linalg-generalize-named-ops",
    "--one-shot-bufferize=bufferize-function-boundaries copy-before-write"
    " function-boundary-type-conversion=identity-layout-map",
)
_TO_LLVM = (
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-math-to-funcs",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-arith-to-llvm",
    "--convert-func-to-llvm=use-bare-ptr-memref-call-conv",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
_COPY = re.compile(r"memref\.copy (\S+), (\S+) : (.*) to (.*)")


def mlir_opt(text, *flags):
    toolchain = find_toolchain()
    return toolchain.run(toolchain.mlir_opt, *flags, input=text)


def run_upstream(text, inputs, like, directory):
    """Return the results of `@main`, in arrays with the dtypes and shapes of those in `like`."""
    toolchain = find_toolchain()
    # Only a private function's results become arguments, and memref.copy would need a library.
    text = mlir_opt(text, *_TO_BUFFERS).replace("func.func @main", "func.func private @main")
    text = mlir_opt(text, "--buffer-results-to-out-params")
    text = mlir_opt(_COPY.sub(r"linalg.copy ins(\1 : \3) outs(\2 : \4)", text), *_TO_LLVM)
    source, library = directory / "upstream.ll", directory / "upstream.so"
    source.write_text(toolchain.run(toolchain.mlir_translate, "--mlir-to-llvmir", input=text))
    library.write_bytes(toolchain.link_library([source]))
    outputs = [np.zeros_like(array, order="C") for array in like]
    ctypes.CDLL(str(library)).main(*[array.ctypes for array in (*inputs, *outputs)])
    return [x.view(np.uint8) % 2 != 0 if x.dtype == bool else x for x in outputs]
