"""A terminal status line that shows the progress of a long compilation and is erased afterwards."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Event, Thread
from typing import TextIO

DISPLAY_DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.2
_ERASE = "\r\x1b[K"


class _StatusLine(Thread):
    def __init__(self, terminal: TextIO) -> None:
        super().__init__(name="treadle-progress", daemon=True)
        self.terminal, self.activity, self.done = terminal, "starting", Event()

    def run(self) -> None:
        start = time.monotonic()
        if self.done.wait(DISPLAY_DELAY_SECONDS):
            return
        with suppress(OSError, ValueError):  # The terminal was closed.
            while not self.done.is_set():
                text = f"treadle: {time.monotonic() - start:.0f} s, {self.activity}"
                # A line that wrapped could not be erased.
                width = os.get_terminal_size(self.terminal.fileno()).columns or 80
                print(_ERASE + text[: width - 1], end="", file=self.terminal, flush=True)
                self.done.wait(_REFRESH_SECONDS)
            print(_ERASE, end="", file=self.terminal, flush=True)


_STATUS_LINE: ContextVar[_StatusLine | None] = ContextVar("line", default=None)


def report_progress(activity: str) -> None:
    if line := _STATUS_LINE.get():
        line.activity = activity


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Show the status line. Nothing else should print meanwhile. Nested blocks share one line."""
    if not enabled or _STATUS_LINE.get() or not _is_terminal(sys.stderr):
        yield
        return
    line = _StatusLine(sys.stderr)
    line.start()
    token = _STATUS_LINE.set(line)
    try:
        yield
    finally:
        _STATUS_LINE.reset(token)
        line.done.set()
        line.join()


def _is_terminal(stream: TextIO | None) -> bool:
    with suppress(AttributeError, OSError, ValueError):  # Closed, or has no file descriptor.
        return bool(stream and os.isatty(stream.fileno())) and os.environ.get("TERM") != "dumb"
    return False
