"""The processes that run Graphviz. A few are kept, since starting one outlasts most layouts."""

import atexit
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..support.errors import LimitError, PasslensError
from ..support.limits import current_limits

_MOST_AT_ONCE = min(os.cpu_count() or 1, 4)
_MOST_CHARACTERS = 2_000_000  # over a worker's life, since Graphviz does not give all memory back


class LayoutError(PasslensError):
    """Graphviz gave up on a graph."""


class _Worker:
    def __init__(self) -> None:
        # -P keeps this folder off the worker's import path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("dot_worker.py"))]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self.characters = 0

    def ask(self, sources: list[str]) -> list[Any]:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests is not None and replies is not None
        self.characters += sum(map(len, sources))
        try:
            requests.write(f"{json.dumps(sources)}\n".encode())
            requests.flush()
            reply: list[Any] | str = json.loads(replies.readline())
        except (OSError, ValueError):
            reply = "Its process ended."
        if isinstance(reply, str):
            raise LayoutError(f"Graphviz could not lay out the graph. {reply}")
        return reply

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError, ValueError):
            self.process.communicate()  # which closes the pipes


_idle: list[_Worker] = []


def run_graphviz(sources: list[str], keep_going: Callable[[], None]) -> list[Any]:
    """What dot_worker.py makes of each. `keep_going` cancels by raising."""
    count = min(len(sources), _MOST_AT_ONCE)
    workers, answers = [_take_worker() for _ in range(count)], [None] * len(sources)
    seconds = current_limits().run_seconds
    deadline = time.monotonic() + seconds
    try:
        with ThreadPoolExecutor(count) as pool:
            try:
                replies = [pool.submit(w.ask, sources[n::count]) for n, w in enumerate(workers)]
                while wait(replies, timeout=0.1).not_done:
                    keep_going()
                    if time.monotonic() > deadline:
                        raise LimitError(
                            f"The layout took more than {seconds} s (PASSLENS_RUN_SECONDS)."
                        )
            except BaseException:
                for worker in workers:
                    worker.process.kill()  # or the pool would wait for it
                raise
        for number, reply in enumerate(replies):
            answers[number::count] = reply.result()
        while workers and len(_idle) < _MOST_AT_ONCE and workers[-1].characters < _MOST_CHARACTERS:
            _idle.append(workers.pop())
    finally:
        for worker in workers:
            worker.close()
    return answers


def start_worker() -> None:
    """Ahead of the first layout, which then need not wait for it."""
    _idle.append(_Worker())


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:  # as after Ctrl-C in a notebook
            worker.close()
        return worker
    return _Worker()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


if hasattr(os, "register_at_fork"):  # two processes must not talk to one worker
    os.register_at_fork(after_in_child=_idle.clear)
