"""Prepares linalg text for xDSL, which supports few of its named ops and little of its syntax.

`mlir-opt` verifies the text, rewrites every named op as the `linalg.generic` that defines it, and
prints the generic form with the original locations. That is parsed with no op definitions at all.
"""

import math
import re

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, FileLineColLoc, ModuleOp, StringAttr
from xdsl.dialects.func import Func

from treadle.dialects.program import get_module_functions
from treadle.errors import InputFileError
from treadle.runtime.toolchain import find_toolchain
from treadle.runtime.workspace import ToolFailedError

_FLAGS = (
    "--inline=default-pipeline=",
    "--convert-elementwise-to-linalg",
    "--linalg-generalize-named-ops",
    "--mlir-print-op-generic",
    "--mlir-print-debuginfo",
)
_DIAGNOSTIC = re.compile(r"^(.*?):(\d+:\d+): error: (.{0,400})", re.MULTILINE)
_PACKED_BITS = re.compile(r'dense<"0x(?P<hex>\w*)"> : tensor<(?P<shape>[\dx]*)i1>')
_RESOURCE = re.compile(r"dense_resource<([^>]*)>")
_BLOB = re.compile(r'^ *(\S+): "0x\w{8}(\w*)"', re.MULTILINE)
"""A resource's name and bytes, without the alignment that precedes them."""
_VALUE_NAME = re.compile(r"%([A-Za-z_]\w*)\s*:", re.ASCII)


def generalize(text: str, filename: str) -> str:
    toolchain = find_toolchain()
    try:
        generic = toolchain.run(toolchain.mlir_opt, *_FLAGS, input=text)
    except ToolFailedError as error:
        if (match := _DIAGNOSTIC.search(str(error))) is None:
            reason = str(error).splitlines()[1:2]
            raise InputFileError(
                " ".join(["mlir-opt cannot read it:", *reason]), filename
            ) from None
        source = filename if match[1] == "<stdin>" else match[1]
        raise InputFileError(match[3], f"{source}:{match[2]}") from None
    generic = _inline_resources(_PACKED_BITS.sub(_unpack_bits, generic))
    return generic.replace('"<stdin>":', f"{StringAttr(filename)}:")


def _unpack_bits(match: re.Match[str]) -> str:
    """Unpack dense i1 data: MLIR prints one bit per element, and xDSL expects one byte."""
    packed = np.frombuffer(bytes.fromhex(match["hex"]), np.uint8)
    size = math.prod(map(int, match["shape"].split("x")[:-1]))
    bits = packed if packed.size == size else np.unpackbits(packed, count=size, bitorder="little")
    return f'dense<"0x{bits.tobytes().hex()}"> : tensor<{match["shape"]}i1>'


def _inline_resources(text: str) -> str:
    """Inline resource blobs, since xDSL keeps them in a global table where names collide."""
    body, _, resources = text.partition("\n{-#\n")
    blobs = dict(_BLOB.findall(resources))
    return _RESOURCE.sub(lambda x: f'dense<"0x{blobs[x[1]]}">' if x[1] in blobs else x[0], body)


def create_generic_context() -> Context:
    context = Context(allow_unregistered=True)
    context.load_dialect(Builtin)
    context.load_dialect(Func)
    return context


def restore_input_names(module: ModuleOp, text: str, filename: str) -> None:
    """`mlir-opt` numbers the arguments, but their locations point at the names in the text."""
    lines = text.split("\n")
    for function in get_module_functions(module).values():
        for argument in function.args if function.body.blocks else ():
            location = argument.location
            if isinstance(location, FileLineColLoc) and location.filename.data == filename:
                line = "".join(lines[location.line.data - 1 : location.line.data])
                if match := _VALUE_NAME.match(line, location.column.data - 1):
                    argument.name_hint = argument.extract_valid_name_hint(match[1])
