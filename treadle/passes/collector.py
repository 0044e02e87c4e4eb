"""Disables Python's garbage collector during compilation."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident

_pausing_threads: set[int] = set()


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Disable the collector, which would repeatedly traverse the IR's many reference cycles.

    Release the IR before the block exits. If it survives a collection, it may be promoted to the
    old generation and stay in memory for hundreds of compilations.
    """
    if not gc.isenabled():
        yield
        return
    try:
        _pausing_threads.add(get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing_threads.discard(get_ident())


def _resume_collector() -> None:
    if _pausing_threads:
        _pausing_threads.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_collector)  # The pausing thread is not forked.
