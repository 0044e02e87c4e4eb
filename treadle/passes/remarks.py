"""Remarks: a pass reports to the current listener what it did, or why it skipped a rewrite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

type Listener = Callable[[Operation, str], None]

# Per thread and per `with` block, so that concurrent compilations keep their remarks separate.
_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def remark(op: Operation, text: str) -> None:
    if listener := _LISTENER.get():
        listener(op, text)


@contextmanager
def use_remark_listener(listener: Listener | None) -> Iterator[None]:
    """Send the remarks emitted in the block to `listener`, or discard them if it is None."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
