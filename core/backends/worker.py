"""Calling a function in a child process, which can be killed, and whose crash is only an error.

The two processes exchange pickles of their own making. No file of a user's is ever unpickled.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from ..runtime.sessions import how_it_ended
from ..support.errors import PasslensError, RunError

T = TypeVar("T")
Progress = Callable[[float], object]

_POLL_SECONDS = 0.1
_to_parent: IO[bytes] | None = None  # set in the child


class CrashError(RunError):
    """The child ended without a result."""


def call_in_worker(
    function: Callable[..., T], *arguments: object, progress: Progress = lambda share: None
) -> T:
    """`function` is a module's own. `progress` is called all the while, and cancels by raising."""
    # -P keeps the working folder off the child's import path.
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    messages: dict[str, Any] = {"progress": 0.0, "doing": "starting"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        talk = threading.Thread(target=_talk, args=(child, (function, arguments), messages))
        talk.start()
        try:
            while talk.is_alive():
                progress(messages["progress"])
                talk.join(_POLL_SECONDS)
            code = child.wait()
        finally:
            child.kill()
            talk.join()
    if "error" in messages:
        raise messages["error"]
    if "result" not in messages:
        how = how_it_ended(code)
        raise CrashError(f"onnxruntime crashed while {messages['doing']} ({how}).")
    result: T = messages["result"]
    return result


def _talk(child: subprocess.Popen[bytes], call: object, messages: dict[str, Any]) -> None:
    """Send the call, and keep the latest message of each kind until the child has ended."""
    assert child.stdin is not None and child.stdout is not None
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        with child.stdin:
            pickle.dump(call, child.stdin)
        while True:
            messages.update(pickle.load(child.stdout))


def report(**news: object) -> None:
    """From the child: `progress`, a share, or `doing`, which continues "crashed while"."""
    if _to_parent is not None:
        pickle.dump(news, _to_parent)  # fails once the parent has gone, which ends the child
        _to_parent.flush()


def serve() -> None:
    global _to_parent
    _to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the messages
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        report(result=function(*arguments))
    except PasslensError as error:
        report(error=error)
