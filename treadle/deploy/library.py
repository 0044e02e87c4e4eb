"""Builds a model into a C library, shared or static, that needs only libc, libm and pthreads."""

import platform
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from treadle.builds.conditions import encode_constraint
from treadle.deploy.c_interface import SOURCES, CInterface, quote_c_string
from treadle.dialects.index import Index
from treadle.errors import ToolchainError, UnsupportedError
from treadle.lowering.interface import Interface
from treadle.lowering.native import emit_assembly
from treadle.runtime.elf import remove_search_paths
from treadle.runtime.executable import pack_weights
from treadle.runtime.externals import ExternalCall
from treadle.runtime.files import digest
from treadle.runtime.loader import NATIVE_SOURCES
from treadle.runtime.target import find_target
from treadle.runtime.toolchain import COMMON_LINK_FLAGS, find_toolchain
from treadle.runtime.workspace import ToolFailedError, Workspace

MAX_WEIGHT_BYTES = 2000 << 20
"""Generated code addresses its data with 32-bit offsets."""

_UNITS = (
    SOURCES / "standalone.c",
    SOURCES / "cpus.c",
    *(NATIVE_SOURCES / f"{n}.c" for n in ("pool", "blocks", "settle")),
)
_HEADERS = (SOURCES / "standalone.h", NATIVE_SOURCES / "treadle.h", NATIVE_SOURCES / "blocks.h")

_EXPORTS = """
.globl {name}_generated_measure, {name}_generated_run, {name}_weights
.hidden {name}_generated_measure, {name}_generated_run, {name}_weights
.set {name}_generated_measure, treadle_measure
.set {name}_generated_run, treadle_run
.section .rodata.weights, "a"
.balign 64
{name}_weights:
.incbin {weights}
"""


@dataclass(frozen=True)
class Library:
    """A C library for `module`, at the affine level. Every public name begins with `name`."""

    module: ModuleOp
    requirements: Sequence[Index]
    name: str
    target: str = "host"
    sysroot: Path | None = None

    def __post_init__(self) -> None:
        interface = Interface.of(self.module)
        if calls := interface.signature.calls:
            function = ExternalCall.decode(calls[0]).name
            raise UnsupportedError(f"a C library cannot call the Python function '{function}'")
        if interface.weight_bytes > MAX_WEIGHT_BYTES:
            message = f"a C library holds at most {MAX_WEIGHT_BYTES} bytes of weights"
            raise UnsupportedError(f"{message}, and this model has {interface.weight_bytes}")

    @property
    def interface(self) -> CInterface:
        conditions = tuple(map(encode_constraint, self.requirements))
        signature = replace(Interface.of(self.module).signature, conditions=conditions)
        return CInterface(self.name, signature.strip_directories(), self.target)

    def build(self, static: bool) -> bytes:
        with Workspace() as workspace:
            directory = workspace.folder
            objects = [*self._compile_c(directory), self._assemble(directory)]
            output = directory / "library"
            if static:
                find_toolchain().run(_find_archiver(), "rcsD", output, *objects)
                return output.read_bytes()
            # The pool's threads never exit, so its code must never be unloaded.
            link_flags = COMMON_LINK_FLAGS, "-Wl,--no-undefined,-z,nodelete"
            self._run_clang("-shared", "-pthread", *objects, *link_flags, "-lm", "-o", output)
            return remove_search_paths(output.read_bytes())

    def _compile_c(self, directory: Path) -> list[Path]:
        sources = [*_UNITS, directory / "model.c"]
        sources[-1].write_text(self.interface.source())
        flags = ["-O2", "-fPIC", "-fwrapv", "-fvisibility=hidden", *_list_versioning_flags()]
        flags += [f"-I{SOURCES}", f"-I{NATIVE_SOURCES}"]
        objects = [directory / f"{source.stem}.o" for source in sources]
        for source, output in zip(sources, objects, strict=True):
            self._run_clang(*flags, "-c", source, "-o", output)
        return objects

    def _assemble(self, directory: Path) -> Path:
        """Assemble the kernels and weights. Only three symbols, prefixed by `name`, are global."""
        source, weights, output = (directory / f"kernels.{suffix}" for suffix in ("s", "bin", "o"))
        pack_weights(Interface.of(self.module).weights).tofile(weights)
        text = re.sub(r"(?m)^\s*\.globl\s.*", "", emit_assembly(self.module, self.target))
        source.write_text(
            text + _EXPORTS.format(name=self.name, weights=quote_c_string(str(weights)))
        )
        self._run_clang(*find_target(self.target).clang_flags, "-c", source, "-o", output)
        return output

    def _run_clang(self, *arguments: str | Path) -> None:
        tools, architecture = find_toolchain(), find_target(self.target).architecture
        flags = [f"--sysroot={self.sysroot}"] if self.sysroot else []
        if architecture != platform.machine():
            flags += [f"--target={architecture}-linux-gnu", "-fuse-ld=lld"]
        try:
            tools.run(tools.clang, "-Qunused-arguments", *flags, *arguments)
        except ToolFailedError as error:
            if not flags:
                raise
            raise ToolchainError(
                f"cannot build for {self.target}, which takes lld, and that target's libc and "
                f"libgcc, installed or under --sysroot. {str(error).strip()}"
            ) from None


def _list_versioning_flags() -> list[str]:
    """Return -D flags that version the runtime's symbols, so only one release shares them."""
    version = digest(map(Path.read_bytes, (*_UNITS, *_HEADERS)))[:8]
    declared = "".join(map(Path.read_text, _HEADERS))
    names = re.findall(r"(?m)^(?!typedef|static)\w[\w *]*\b(treadle_\w+)\(", declared)
    return [f"-D{name}={name}_{version}" for name in names]


def _find_archiver() -> Path:
    tools = find_toolchain()
    for name in "llvm-ar", "ar":
        if path := shutil.which(tools.run(tools.clang, f"-print-prog-name={name}").strip()):
            return Path(path)
    raise ToolchainError("a static library needs llvm-ar or ar, and there is neither")
