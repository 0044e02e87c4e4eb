# ruff: noqa: F821 (lit provides `config`)
import os
import sysconfig
from pathlib import Path

import lit.formats

config.name = "treadle"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parents[2] / "build" / "lit")

# The commands of the Python that runs lit come first, so no environment need be activated.
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment["TREADLE_CACHE_DIR"] = str(Path(config.test_exec_root) / "cache")
for name in ("HOME", "TREADLE_LLVM", "XDG_CACHE_HOME"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
