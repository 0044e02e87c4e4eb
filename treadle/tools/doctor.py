"""`treadle doctor`: check the toolchain, or fetch one."""

import argparse
import tempfile
from pathlib import Path

from treadle.errors import ToolchainError
from treadle.runtime.files import get_cache_directory
from treadle.runtime.toolchain import TOOL_NAMES, find_toolchain, get_install_prefix

PACKAGES = ("mlir>=21,<23", "clang>=21,<23")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        action="store_true",
        help="if there is no toolchain, fetch conda-forge's into your cache (needs no root)",
    )


def run(args: argparse.Namespace) -> int:
    try:
        toolchain = find_toolchain()
    except ToolchainError as error:
        # A directory that the user specified would take precedence over the installed toolchain.
        if not args.install or error.place is not None:
            raise
        install(get_install_prefix())
        toolchain = find_toolchain()
    print(f"{'LLVM':16}{toolchain.version}")
    for name, tool in zip(TOOL_NAMES, toolchain.tools, strict=True):
        print(f"{name:16}{tool}")
    print(f"{'cache':16}{get_cache_directory()}")
    return 0


def install(prefix: Path) -> None:
    """Fetch the tools, with the linker and C headers that clang needs, into `prefix`."""
    # Every command imports this module, and these take long to load.
    import asyncio

    import rattler
    from rattler import exceptions

    async def fetch(downloads: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            PACKAGES,
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) // 10**6
        print(f"Fetching LLVM from conda-forge ({megabytes} MB) into {prefix}", flush=True)
        await rattler.install(records, prefix, cache_dir=downloads)

    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
            asyncio.run(fetch(Path(downloads)))
    except (
        OSError,
        exceptions.GatewayError,
        exceptions.InstallerError,
        exceptions.IoError,
        exceptions.SolverError,
    ) as error:
        raise ToolchainError(f"could not install LLVM: {error}", str(prefix)) from None
