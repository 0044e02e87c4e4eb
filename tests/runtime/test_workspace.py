import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace

import pytest

from treadle.errors import ToolchainError
from treadle.runtime.toolchain import find_toolchain
from treadle.runtime.workspace import ToolFailedError, Workspace, run_tools

CAT = [shutil.which("cat")]


def make_shell_command(script):
    return ["/bin/sh", "-c", script]


def test_pipeline_passes_text_and_leaks_no_descriptors():
    text, before = "é" * 300_000, os.listdir("/proc/self/fd")  # noqa: PTH208
    assert run_tools(CAT, make_shell_command("cat; echo"), CAT, input=text) == text + "\n"
    with pytest.raises(ToolFailedError, match="sh ended with status 3:\nwhy"):
        run_tools(CAT, make_shell_command("echo why >&2; exit 3"), CAT)
    with pytest.raises(ToolchainError, match="absent: cannot be run: No such file"):
        run_tools(make_shell_command("sleep 1000"), ["/absent"])
    assert len(os.listdir("/proc/self/fd")) <= len(before)  # noqa: PTH208


def test_full_or_read_only_disk_falls_back_to_shm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "file"))
    with Workspace() as workspace:
        assert workspace.folder.parent.name == "shm"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    free = {str(tmp_path): 0, "/dev/shm": 1 << 30}
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free[path]))
    with Workspace() as workspace:
        assert workspace.folder.parent.name == "shm"
    assert not workspace.folder.exists()
    free["/dev/shm"] = 0
    with pytest.raises(ToolchainError, match="no room for temporary files"):
        run_tools(CAT)


def test_only_stale_workspaces_of_killed_processes_are_removed(tmp_path, monkeypatch):
    def create_orphaned_workspace():
        script = """import os, treadle.runtime.workspace as w
print(w.Workspace().__enter__().folder, flush=True)
os.kill(os.getpid(), 9)"""
        result = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
        assert result.returncode == -signal.SIGKILL
        return Path(result.stdout.strip())

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stale, recent = create_orphaned_workspace(), create_orphaned_workspace()
    (other := tmp_path / "treadle-reproducer-1").mkdir()
    (alias := tmp_path / "treadle-workspace-alias").symlink_to(other)
    with Workspace() as live:
        for directory in stale, other, live.folder:
            (directory / "file").touch()
            os.utime(directory, (0, 0))
        last = create_orphaned_workspace()
        assert set(tmp_path.iterdir()) == {recent, other, alias, live.folder, last}
    assert (other / "file").exists()


def test_linking_works_with_sigchld_ignored(tmp_path):
    (source := tmp_path / "empty.c").touch()
    tools, before = find_toolchain(), signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert tools.link_library([source]).startswith(b"\x7fELF")
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_full_disk_raises_toolchain_error():
    with pytest.raises(ToolchainError, match="cannot write temporary files: No space left"):
        run_tools(
            make_shell_command("echo 'ld: final link failed: No space left on device' >&2; exit 1")
        )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_does_not_block_tool_pipeline():
    stop, results = Event(), []

    def run_until_stopped():
        while not stop.is_set():
            results.append(run_tools(CAT, CAT, input="x"))

    (read_fd, write_fd), children = os.pipe(), []
    (thread := Thread(target=run_until_stopped, daemon=True)).start()
    for _ in range(10):
        if not (child := os.fork()):
            os.close(write_fd)
            os.read(read_fd, 1)
            os._exit(0)
        children.append(child)
    stop.set()
    thread.join(60)
    finished = not thread.is_alive()
    os.close(write_fd)
    os.close(read_fd)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 10
    assert finished and set(results) == {"x"}
