"""Fork safety: a child process has one thread, and must not wait on the parent's other threads."""

import os
import sys
import time
from threading import RLock, get_ident
from traceback import walk_stack
from types import FrameType
from weakref import WeakSet

_IMPORT_TIMEOUT_SECONDS = 30


class Lock:
    """A re-entrant lock that is reset in a forked child, unless the forking thread holds it."""

    def __init__(self) -> None:
        self._lock = RLock()
        _LOCKS.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def reset_if_orphaned(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = RLock()


_LOCKS = WeakSet[Lock]()


def _reset_orphaned_locks() -> None:
    for lock in _LOCKS:
        lock.reset_if_orphaned()


def _is_importing_for_treadle(innermost: FrameType) -> bool:
    """Whether a thread is importing a Treadle module, or a module that Treadle imports."""
    importing = False
    for frame, _ in walk_stack(innermost):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "treadle" and (importing or frame.f_code.co_name == "<module>"):
            return True
        importing |= package == "importlib"
    return False


def _is_other_thread_importing() -> bool:
    stacks = sys._current_frames()
    return any(
        _is_importing_for_treadle(stacks[thread]) for thread in stacks if thread != get_ident()
    )


def _await_imports() -> None:
    """Passes are imported lazily, and a child would deadlock on a partly imported module."""
    deadline = time.monotonic() + _IMPORT_TIMEOUT_SECONDS
    while _is_other_thread_importing() and time.monotonic() < deadline:
        time.sleep(0.01)


os.register_at_fork(before=_await_imports, after_in_child=_reset_orphaned_locks)
