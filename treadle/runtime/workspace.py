"""Runs tools in a temporary directory, and cleans up both on every exit path."""

import atexit
import fcntl
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from threading import RLock
from typing import IO, Self

from treadle.errors import ToolchainError
from treadle.runtime.files import open_memory_file
from treadle.runtime.out_of_memory import (
    get_memory_limit,
    make_memory_error,
    mentions_failed_allocation,
    translate_allocation_errors,
)

Command = Sequence[str | Path]

_MIN_FREE_BYTES = 32 << 20
_SHARED_MEMORY_DIRECTORY = "/dev/shm"
_PREFIX = "treadle-workspace-"
_STALE_AGE_SECONDS = 3600
"""A newer directory may be about to be locked, or be in use by a killed process's tools."""
_DISK_FULL_MESSAGES = ("No space left on device", "Disk quota exceeded", "File too large")

_spawn_lock = RLock()
"""A child forked while a pipe's write end is open would inherit it and block the reader."""
_open_workspaces: set[Workspace] = set()


class ToolFailedError(RuntimeError):
    """A tool rejected generated input: a bug in Treadle, so not a `TreadleError`."""


class Workspace:
    def __init__(self) -> None:
        self._running: set[int] = set()
        self._files = ExitStack()

    def __enter__(self) -> Self:
        with _spawn_lock:
            self.folder = _create_temporary_directory()
            _open_workspaces.add(self)
            with suppress(OSError):  # Without lock support, no cleanup removes it either.
                _lock_directory(self.folder, self._files)
        return self

    def __exit__(self, *exception: object) -> None:
        for process in list(self._running):
            with suppress(ProcessLookupError):
                os.killpg(process, signal.SIGKILL)
            self._wait(process)
        shutil.rmtree(self.folder, ignore_errors=True)
        self._files.close()
        _open_workspaces.discard(self)

    def run(self, *commands: Command, input: str = "") -> str:
        """Pipe `input` through `commands`, and return the last command's output."""
        return self.start(*commands, input=input)()

    @translate_allocation_errors()
    def start(self, *commands: Command, input: str = "") -> Callable[[], str]:
        """Start `run`, and return a function that waits for the output."""
        with _spawn_lock, ExitStack() as pipes:
            self._check_open()
            try:
                files = map(open_memory_file, (input.encode(), b"", b""))
                source, output, errors = map(self._files.enter_context, files)
                inner = [end for _ in commands[1:] for end in _open_pipe(pipes)]
            except OSError as error:
                raise ToolchainError(f"cannot start the LLVM tools: {error.strerror}") from None
            ends = [source.fileno(), *inner, output.fileno()]
            processes = [
                (command[0], self._spawn(command, *ends[2 * n : 2 * n + 2], errors.fileno()))
                for n, command in enumerate(commands)
            ]

        def finish() -> str:
            statuses = [(tool, self._wait(process)) for tool, process in processes]
            self._check_open()
            for tool, status in statuses:
                if status:
                    raise self._make_tool_error(tool, status, _read_text(errors))
            return _read_text(output)

        return finish

    def _check_open(self) -> None:
        if self not in _open_workspaces:
            raise SystemExit  # Ends a daemon thread silently during interpreter shutdown.

    def _spawn(self, command: Command, *streams: int) -> int:
        """Start `command` in its own process group, so that its children can be killed too."""
        actions = [(os.POSIX_SPAWN_DUP2, stream, n) for n, stream in enumerate(streams)]
        spawn = partial(
            os.posix_spawn, command[0], tuple(command), file_actions=actions, setpgroup=0,
            setsigdef=[signal.SIGCHLD],  # If the host ignores it, clang cannot wait for the linker.
        )  # fmt: skip
        previous_pids = set(self._running)
        try:
            # A single C call, so that no KeyboardInterrupt occurs before the PID is recorded.
            self._running.update(map(spawn, [{**os.environ, "TMPDIR": str(self.folder)}]))
        except OSError as error:
            raise ToolchainError(f"cannot be run: {error.strerror}", str(command[0])) from None
        return (self._running - previous_pids).pop()

    def _wait(self, process: int) -> int:
        status = 0
        with suppress(ChildProcessError):  # The host ignores SIGCHLD, or reaps every child.
            status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        self._running.discard(process)
        return status

    def _make_tool_error(self, tool: str | Path, status: int, errors: str) -> Exception:
        if reason := next((reason for reason in _DISK_FULL_MESSAGES if reason in errors), None):
            message = f"cannot write temporary files: {reason}; set TMPDIR to another folder"
            return ToolchainError(message, str(self.folder.parent))
        # LLVM's tools may crash without a message when an allocation fails.
        if mentions_failed_allocation(errors) or (status < 0 and get_memory_limit()):
            reason = next(filter(mentions_failed_allocation, errors.splitlines()), "")
            return make_memory_error(reason or f"{tool} ended with status {status}")
        return ToolFailedError(f"{tool} ended with status {status}:\n{errors}")


def run_tools(*commands: Command, input: str = "") -> str:
    with Workspace() as workspace:
        return workspace.run(*commands, input=input)


def _open_pipe(exit_stack: ExitStack) -> tuple[int, int]:
    """Return the write end, then the read end."""
    reader, writer = os.pipe()
    exit_stack.callback(os.close, reader)
    exit_stack.callback(os.close, writer)
    return writer, reader


def _read_text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _lock_directory(directory: Path, exit_stack: ExitStack) -> os.stat_result:
    """Mark `directory` as in use, until `exit_stack` closes or the process exits."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    exit_stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return os.fstat(descriptor)


@cache
def _remove_stale_workspaces(parent: str) -> None:
    """Remove the directories that this user's killed processes left. Runs once per process."""
    for directory in Path(parent).glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as exit_stack:
            status = _lock_directory(directory, exit_stack)
            if status.st_uid == os.geteuid() and time.time() - status.st_mtime > _STALE_AGE_SECONDS:
                shutil.rmtree(directory)


def _create_temporary_directory() -> Path:
    """Fall back to shared memory if the disk is full or read-only."""
    for find_parent in tempfile.gettempdir, lambda: _SHARED_MEMORY_DIRECTORY:
        with suppress(OSError):
            if shutil.disk_usage(parent := find_parent()).free >= _MIN_FREE_BYTES:
                _remove_stale_workspaces(parent)
                return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    raise ToolchainError("there is no room for temporary files; set TMPDIR to a folder with some")


@atexit.register
def _close_all() -> None:
    """Close the workspaces of daemon threads."""
    with _spawn_lock:
        while _open_workspaces:
            _open_workspaces.pop().__exit__()


def _reset_in_child() -> None:
    _open_workspaces.clear()
    _spawn_lock.release()


os.register_at_fork(
    before=_spawn_lock.acquire, after_in_parent=_spawn_lock.release, after_in_child=_reset_in_child
)
