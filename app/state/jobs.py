"""Long work in a thread of its own, so that the page stays alive and the work can be cancelled."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from passlens.core.support.errors import PasslensError

T = TypeVar("T")

_unfinished: set["Job[Any]"] = set()


class CancelledError(BaseException):
    """Not an Exception, so that nothing on its way out takes it for a failure of the model."""


class Job(Generic[T]):
    """`work` gets the job, and calls its `tick` often."""

    def __init__(self, key: Hashable, work: Callable[["Job[T]"], T]) -> None:
        self.key = key
        self.result: T | None = None  # the work may set this early, to show a part
        self.error: str | None = None
        self.progress = 0.0
        self.cancelled = False
        self.ended_at = 0.0
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        _unfinished.add(self)
        self._thread.start()

    def _run(self, work: Callable[["Job[T]"], T]) -> None:
        try:
            self.result = work(self)
        except CancelledError:
            pass
        except PasslensError as error:
            self.error = str(error)
        except Exception as error:
            self.error = f"This is a fault in Passlens: {type(error).__name__}: {error}"
            raise
        finally:
            _unfinished.discard(self)
            self.ended_at = time.monotonic()

    def tick(self, progress: float | None = None) -> None:
        if self.cancelled:
            raise CancelledError
        if progress is not None:
            self.progress = progress

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    @property
    def running(self) -> bool:
        return self._thread.is_alive() and not self.cancelled


class Jobs:
    """A visitor's jobs, at most one of each name."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job[Any]] = {}

    def get(self, name: str, key: Hashable) -> Job[Any] | None:
        """The job of this name, if it was started for this key."""
        job = self._jobs.get(name)
        return job if job is not None and job.key == key else None

    def start(self, name: str, key: Hashable, work: Callable[[Job[T]], T]) -> Job[T]:
        self.cancel(name)
        self._jobs[name] = job = Job(key, work)
        return job

    def ensure(self, name: str, key: Hashable, work: Callable[[Job[T]], T]) -> Job[T]:
        return self.get(name, key) or self.start(name, key, work)

    def is_running(self, name: str) -> bool:
        return (job := self._jobs.get(name)) is not None and job.running

    def cancel(self, name: str) -> None:
        if name in self._jobs:
            self._jobs[name].cancelled = True

    def drop(self, name: str) -> None:
        """Cancel a job and forget it, so that `ensure` starts it again."""
        if (job := self._jobs.pop(name, None)) is not None:
            job.cancelled = True

    def drop_running(self) -> None:
        for name, job in list(self._jobs.items()):
            if job.running:
                self.drop(name)

    def clear(self) -> None:
        for name in list(self._jobs):
            self.drop(name)


def wait_for_cancelled(seconds: float) -> None:
    """A cancelled job holds its model until it next ticks."""
    for job in _unfinished.copy():
        if job.cancelled:
            job.wait(seconds)
