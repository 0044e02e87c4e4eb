import argparse

import pytest

from treadle.errors import ToolchainError
from treadle.runtime.toolchain import (
    TOOL_NAMES,
    find_toolchain,
    get_install_prefix,
)
from treadle.runtime.workspace import ToolFailedError
from treadle.tools import doctor


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Simulate a machine without LLVM, and return the only directory on its PATH."""
    monkeypatch.delenv("TREADLE_LLVM", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "bin"


def add_tools(directory, version, suffix="", names=TOOL_NAMES):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        tool = directory / (name + suffix)
        tool.write_text(f'#!/bin/sh\necho >> "$0.runs"\necho "LLVM version {version}.1.0"\n')
        tool.chmod(0o755)


def run_doctor(*arguments):
    parser = argparse.ArgumentParser()
    doctor.add_arguments(parser)
    return doctor.run(parser.parse_args(arguments))


def test_toolchain_search_follows_priority_order(path, tmp_path, monkeypatch):
    add_tools(get_install_prefix() / "bin", 21)
    assert find_toolchain().clang == get_install_prefix() / "bin" / "clang"
    for version, suffix in (22, "-22"), (23, "-23"), (21, ""):
        add_tools(path, version, suffix)
        assert find_toolchain().clang == path / f"clang{suffix}"
        assert find_toolchain().version == version
    add_tools(tmp_path / "own", 24)
    monkeypatch.setenv("TREADLE_LLVM", str(tmp_path / "own"))
    assert find_toolchain().version == 24


def test_old_mixed_and_incomplete_toolchains_are_skipped(path):
    add_tools(path, 19, "-19")
    add_tools(path, 22, "-22", names=["mlir-opt", "clang"])
    add_tools(path, 22, names=["mlir-opt", "mlir-translate"])
    add_tools(path, 21, names=["clang"])
    with pytest.raises(ToolchainError, match="run `treadle doctor --install`"):
        find_toolchain()


def test_invalid_treadle_llvm_raises_despite_tools_on_path(path, tmp_path, monkeypatch):
    add_tools(path, 22)
    monkeypatch.setenv("TREADLE_LLVM", str(tmp_path / "own"))
    with pytest.raises(ToolchainError, match=r"TREADLE_LLVM=.*there is no mlir-opt"):
        find_toolchain()
    add_tools(tmp_path / "own", 19)
    monkeypatch.setattr(doctor, "install", lambda _: pytest.fail("that would not help"))
    with pytest.raises(ToolchainError, match="but are mlir-opt 19, mlir-translate 19, clang 19"):
        run_doctor("--install")


def test_tool_version_is_queried_once(path):
    add_tools(path, 22)
    assert find_toolchain() == find_toolchain()
    assert (path / "clang.runs").read_text() == "\n"


def test_doctor_installs_only_when_asked_and_needed(path, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "install", lambda prefix: add_tools(prefix / "bin", 21))
    with pytest.raises(ToolchainError):
        run_doctor()
    assert run_doctor("--install") == 0
    assert str(get_install_prefix() / "bin" / "mlir-opt") in capsys.readouterr().out
    monkeypatch.setattr(doctor, "install", lambda _: pytest.fail("installed twice"))
    assert run_doctor("--install") == 0


def test_toolchain_builds_shared_object(tmp_path):
    toolchain = find_toolchain()
    text = toolchain.run(
        toolchain.mlir_opt, "--convert-func-to-llvm", input="func.func @answer() { return }"
    )
    source = tmp_path / "answer.ll"
    source.write_text(toolchain.run(toolchain.mlir_translate, "--mlir-to-llvmir", input=text))
    library = toolchain.link_library([source])
    assert library.startswith(b"\x7fELF") and b"answer" in library
    with pytest.raises(ToolFailedError, match="nonsense"):
        toolchain.run(toolchain.mlir_opt, input="nonsense")
