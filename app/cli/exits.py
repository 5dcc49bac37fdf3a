"""Exit codes. 1 means "differs", and Python and click would give it to every accident as well."""

import atexit
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from .printing import say

BAD_INPUT = 2
CRASHED = 70  # EX_SOFTWARE
# As a shell reports a process that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


@contextmanager
def exit_codes(*bad_input: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (*bad_input, OSError)
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        _leave(INTERRUPTED, "Interrupted.")
    except (click.ClickException, click.exceptions.Exit):
        raise
    except BrokenPipeError:
        _leave(PIPE_CLOSED, "")
    except expected as error:
        _leave(BAD_INPUT, f"Error: {error}")
    except MemoryError:
        _leave(BAD_INPUT, "Error: There is not enough memory.")
    except Exception:
        _leave(CRASHED, f"{traceback.format_exc()}This is a fault in Passlens.")


@contextmanager
def quick_exit() -> Iterator[None]:
    """After success the process ends without unloading its modules, which takes a twentieth of a
    short command's time. Exit handlers that were registered within the block still run.
    """
    has_succeeded = False

    @atexit.register
    def leave() -> None:
        with suppress(OSError, ValueError):
            if has_succeeded:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)

    try:
        yield
    except SystemExit as end:
        has_succeeded = not end.code
        raise


def _leave(code: int, message: str) -> None:
    with suppress(OSError):
        if message:
            say(message, error=True)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and then change the code
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)
