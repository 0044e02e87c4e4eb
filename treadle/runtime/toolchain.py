"""Finding and running `mlir-opt`, `mlir-translate` and `clang`."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from treadle.errors import ToolchainError
from treadle.runtime.elf import remove_search_paths
from treadle.runtime.files import (
    digest,
    file_fingerprint,
    get_default_cache_directory,
    read_cache_file,
    write_cache_file,
)
from treadle.runtime.workspace import ToolFailedError, Workspace, run_tools

MIN_LLVM_VERSION = 21
TOOL_NAMES = ("mlir-opt", "mlir-translate", "clang")
COMMON_LINK_FLAGS = "-Wl,--as-needed,--strip-debug,-z,noexecstack,-z,noseparate-code"
"""Constants share the code's pages. On an unmapped page, a load with an empty mask is very slow.

The only debug information is that of the C start-up files, which names their build directories.
"""


@dataclass(frozen=True)
class Toolchain:
    mlir_opt: Path
    mlir_translate: Path
    clang: Path
    version: int
    """LLVM's major version, the same for all three."""

    @property
    def tools(self) -> tuple[Path, Path, Path]:
        return self.mlir_opt, self.mlir_translate, self.clang

    @property
    def fingerprint(self) -> str:
        return digest(map(file_fingerprint, self.tools))

    @staticmethod
    def run(tool: Path, *arguments: str | Path, input: str = "") -> str:
        """Pipe text through a tool, as in `run(toolchain.mlir_opt, "--cse", input=text)`."""
        return run_tools([tool, *arguments], input=input)

    def link_library(self, sources: Sequence[Path], flags: Sequence[str] = ()) -> bytes:
        """Compile and link .ll, .o or .c files into a shared object. `flags` go to clang.

        Debian's clang and conda-forge's each come with a linker and the C library's headers.
        """
        with Workspace() as workspace:
            return self.start_linking(workspace, sources, flags)()

    def start_linking(
        self, workspace: Workspace, sources: Sequence[Path], flags: Sequence[str]
    ) -> Callable[[], bytes]:
        """Start `link_library`, and return a function that waits for the library."""
        library = workspace.folder / "library.so"
        link_flags = ("-shared", "-fPIC", "-Wl,-Bsymbolic", COMMON_LINK_FLAGS, "-lm")
        wait = workspace.start(
            [self.clang, "-Wno-override-module", *flags, *sources, *link_flags, "-o", library]
        )

        def finish() -> bytes:
            wait()
            return remove_search_paths(library.read_bytes())

        return finish


def get_install_prefix() -> Path:
    """Where `treadle doctor --install` puts LLVM."""
    return get_default_cache_directory() / "llvm"


def find_toolchain() -> Toolchain:
    """Search TREADLE_LLVM if set; else PATH, versioned names, then `get_install_prefix`."""
    if directory := os.environ.get("TREADLE_LLVM"):
        return find_toolchain_in(directory, place=f"TREADLE_LLVM={directory}")
    for search_path, suffix in _list_search_candidates():
        with suppress(ToolchainError):
            return find_toolchain_in(search_path, suffix)
    raise ToolchainError(
        f"found no mlir-opt, mlir-translate and clang of LLVM {MIN_LLVM_VERSION} or newer; "
        "run `treadle doctor --install`"
    )


def find_toolchain_in(search_path: str, suffix: str = "", place: str | None = None) -> Toolchain:
    """Return the tools in the PATH-like `search_path`. Raise ToolchainError if unusable."""
    tools = []
    for name in TOOL_NAMES:
        tool = shutil.which(name + suffix, path=search_path)
        if tool is None:
            raise ToolchainError(f"there is no {name}{suffix} in this folder", place)
        tools.append(Path(tool).absolute())
    versions = _query_major_versions(tools)
    if len(set(versions)) > 1 or versions[0] < MIN_LLVM_VERSION:
        found = ", ".join(f"{name} {v}" for name, v in zip(TOOL_NAMES, versions, strict=True))
        raise ToolchainError(
            f"the tools must share one LLVM version, {MIN_LLVM_VERSION} or newer, but are {found}",
            place,
        )
    mlir_opt, mlir_translate, clang = tools
    return Toolchain(mlir_opt, mlir_translate, clang, versions[0])


def _list_search_candidates() -> Iterator[tuple[str, str]]:
    # Not `os.get_exec_path`: it takes the lock of `warnings`, which a fork would leave held.
    search_path = os.environ.get("PATH", os.defpath)
    yield search_path, ""
    versions = {
        int(name[-2:])
        for directory in search_path.split(os.pathsep)
        for name in glob("mlir-opt-[1-9][0-9]", root_dir=directory)  # noqa: PTH207 (a Path interns)
    }
    for version in sorted(versions, reverse=True):
        yield search_path, f"-{version}"
    with suppress(OSError):
        yield str(get_install_prefix() / "bin"), ""


def _query_major_versions(tools: Sequence[Path]) -> list[int]:
    """Cached, because starting the tools takes longer than loading a cached program."""
    key = digest(map(file_fingerprint, tools))
    if cached := read_cache_file("versions", key):
        return list(map(int, cached.split()))
    try:
        with Workspace() as workspace:
            started = [workspace.start([tool, "--version"]) for tool in tools]
            banners = [finish() for finish in started]
    except ToolFailedError as error:
        raise ToolchainError(str(error).strip()) from None
    versions = []
    for tool, banner in zip(tools, banners, strict=True):
        match = re.search(r"(?:LLVM|clang) version (\d+)", banner)
        if match is None:
            raise ToolchainError("--version names no LLVM version", str(tool))
        versions.append(match[1])
    write_cache_file("versions", key, " ".join(versions).encode())
    return list(map(int, versions))
