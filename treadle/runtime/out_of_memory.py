"""Recognizes failed allocations, which libraries and tools report in many different ways."""

import errno
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from treadle.errors import TreadleError

_FAILED_ALLOCATION = re.compile(
    r"failed to map segment|cannot map zero-fill pages|cannot allocate memory|cannot allocate TLS"
    r"|bad_alloc|out of memory|memory exhausted|alloc(?:ation)? failed",
    re.IGNORECASE,
)
"""The wording of glibc's loader, libstdc++, LLVM, GNU ld and protobuf."""


def get_memory_limit() -> int | None:
    """Return the bytes that RLIMIT_AS or RLIMIT_DATA allow, or None if both are unlimited."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def mentions_failed_allocation(text: str) -> bool:
    # Without a limit, the loader fails to map a segment only if the file system is `noexec`.
    found = _FAILED_ALLOCATION.search(text)
    return bool(found and ("map" not in found[0] or get_memory_limit()))


def make_memory_error(reason: str) -> MemoryError:
    limit = get_memory_limit()
    advice = f" (this process is limited to {limit >> 20} MiB; see `ulimit -v`)" if limit else ""
    return MemoryError(f"out of memory{advice}: {reason}")


def _is_failed_allocation(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    if isinstance(error, TreadleError):  # Its message may quote any text of the user's.
        return False
    # A thread needs address space for its stack, and C code may fail without setting an error.
    is_suspect = isinstance(error, SystemError) or "can't start new thread" in str(error)
    return bool(is_suspect and get_memory_limit()) or mentions_failed_allocation(str(error))


@contextmanager
def translate_allocation_errors() -> Iterator[None]:
    """Raise MemoryError in place of any exception that a failed allocation caused."""
    outer_error = sys.exception()
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and cause is not outer_error:
            if _is_failed_allocation(cause):
                last_line = str(cause).strip().rpartition("\n")[2]
                raise make_memory_error(last_line or "an allocation failed") from error
            cause = cause.__context__
        raise
