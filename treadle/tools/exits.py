"""Error handling for commands: a short message and an exit code, and a traceback only for bugs."""

import os
import signal
import sys
import traceback
from collections.abc import Callable

from treadle.errors import CompilerBugError, OptionError, TreadleError
from treadle.runtime.out_of_memory import translate_allocation_errors

EXIT_USER_ERROR = 1
USAGE = 2  # As in argparse.
BUG = 3
SIGNAL_EXIT_BASE = 128  # Plus the signal's number, as in a shell.


def run_with_error_reporting(command: str, job: Callable[[], int]) -> int:
    """Run `job`, report any error with the name `command`, and return the exit code."""
    try:
        try:
            with translate_allocation_errors():
                return job()
        finally:
            sys.stdout.flush()  # Otherwise a full disk or closed pipe is detected only at exit.
    except KeyboardInterrupt:
        return SIGNAL_EXIT_BASE + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return SIGNAL_EXIT_BASE + signal.SIGPIPE
    except TreadleError as error:
        _print_error(error.place or command, error.message)
        return USAGE if isinstance(error, OptionError) else EXIT_USER_ERROR
    except OSError as error:
        _discard_output()
        _print_error(error.filename or command, error.strerror or str(error))
        return EXIT_USER_ERROR
    except MemoryError as error:
        _print_error(command, str(error) or "out of memory")
        return EXIT_USER_ERROR
    except CompilerBugError as bug:
        _print_error(
            command, f"{bug}\nThis is a bug in that pass; please report it with this text."
        )
        return BUG
    except Exception:
        traceback.print_exc()
        _print_error(command, "this is a bug in Treadle; please report it with the text above")
        return BUG


def _print_error(place: str, message: str) -> None:
    print(f"{place}: error: {message}", file=sys.stderr)


def _discard_output() -> None:
    """Redirect a failing stdout to /dev/null, so that Python does not retry the flush at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
