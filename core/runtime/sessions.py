"""onnxruntime's sessions, kept in one child process so that a crash is only an error."""

import atexit
import itertools
import pickle
import re
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..support.errors import RunError
from ..support.limits import current_limits

# The parts of onnxruntime's optimiser that change results by more than float rounding.
INEXACT_TRANSFORMERS = (
    "DoubleQDQPairsRemover",  # merges unequal quantize pairs
    "WeightBiasQuantization",  # rounds the float weights of a layer between such pairs
    "QDQSelectorActionTransformer",  # computes in 8 bits what the model computes in floats
)


class _Host:
    """It answers one request at a time. Both ends unpickle only what the other has made."""

    def __init__(self) -> None:
        # -P keeps this folder off the child's import path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("session_host.py"))]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lock = threading.Lock()
        self.closed: list[int] = []  # sessions to drop with the next request
        atexit.register(self._end)

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def ask(self, action: str, *arguments: object, seconds: float) -> Any:
        assert self._child.stdin is not None and self._child.stdout is not None
        with self._lock:
            if not self.is_alive:
                raise RunError("onnxruntime's process has ended")
            closed = [self.closed.pop() for _ in range(len(self.closed))]
            alarm = threading.Timer(seconds, self._child.kill)
            alarm.start()
            try:
                pickle.dump((closed, action, arguments), self._child.stdin, pickle.HIGHEST_PROTOCOL)
                self._child.stdin.flush()
                complaint, result = pickle.load(self._child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                how = how_it_ended(self._end())
                raise RunError(f"onnxruntime crashed, or was stopped: {how}") from None
            except BaseException:  # half a message is in the pipe
                self._end()
                raise
            finally:
                alarm.cancel()
        if complaint is not None:
            raise RunError(complaint)
        return result

    def _end(self) -> int:
        self._child.kill()
        with suppress(OSError), self._child:  # which closes the pipes
            pass
        return self._child.wait()


class Session:
    """It runs the nodes as they are, or optimised in ways that keep the results.

    Whatever goes wrong is a RunError. After a crash, only new sessions work.
    """

    _latest_host: _Host | None = None
    _starting = threading.Lock()
    _numbers = itertools.count()

    def __init__(self, model: bytes, threads: int, optimise: bool = False) -> None:
        with Session._starting:
            if Session._latest_host is None or not Session._latest_host.is_alive:
                Session._latest_host = _Host()
            self._host, self._number = Session._latest_host, next(Session._numbers)
        weakref.finalize(self, self._host.closed.append, self._number)
        left_out = list(INEXACT_TRANSFORMERS) if optimise else None
        seconds = current_limits().run_seconds
        self._host.ask("open", self._number, model, threads, left_out, seconds=seconds)

    @property
    def is_open(self) -> bool:
        return self._host.is_alive

    def run(self, feeds: Mapping[Any, Any], seconds: float | None = None) -> list[Any]:
        seconds = current_limits().run_seconds if seconds is None else seconds
        return list(self._host.ask("run", self._number, dict(feeds), seconds=seconds))


def how_it_ended(code: int) -> str | None:
    """A child process's return code in words."""
    return signal.strsignal(-code) if code < 0 else f"exit code {code}"


def without_codes(error: Exception) -> str:
    """The first line of onnxruntime's message, after its error codes."""
    return str(error).strip().split("\n")[0].split(" : ", 3)[-1]


def complaint_in(error: Exception) -> str:
    """The end of onnxruntime's message, without its codes and the paths of its source files."""
    return re.sub(r" node with name ''", "", without_codes(error))[-160:].rstrip(". ")
