"""Long work in a thread of its own, so that the page stays alive and the work can be cancelled."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from passlens.core.support.errors import PasslensError

from .turns import Turns

T = TypeVar("T")

# Not for ever, since the page may be waiting for a result that the job is working out.
_PAGE_FIRST_SECONDS = 3

_unfinished: set["Job[Any]"] = set()


class CancelledError(BaseException):
    """Not an Exception, so that nothing on its way out takes it for a failure of the model."""


class Job(Generic[T]):
    """`work` gets the job, and calls its `tick` often. After `delay` seconds it waits its turn."""

    def __init__(
        self, key: Hashable, work: Callable[["Job[T]"], T], turns: Turns, delay: float = 0
    ) -> None:
        self.key = key
        self.result: T | None = None  # the work may set this early, to show a part
        self.error: str | None = None
        self.progress = 0.0
        self.place = 0  # in the server's queue, while it waits there
        self.cancelled = False
        self.ended_at = 0.0
        self._thread = threading.Thread(target=self._run, args=(work, turns, delay), daemon=True)
        _unfinished.add(self)
        self._thread.start()

    def _run(self, work: Callable[["Job[T]"], T], turns: Turns, delay: float) -> None:
        try:
            time.sleep(delay)
            with turns.job(self._wait_in_line):
                self.place = 0
                self.tick()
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

    def _wait_in_line(self, place: int) -> None:
        self.place = place
        self.tick()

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

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._jobs: dict[str, Job[Any]] = {}
        self._page_ends: set[float] = set()  # when each run of the script stops coming first

    @contextmanager
    def page_first(self) -> Iterator[None]:
        """Around a run of the script, which would otherwise share the GIL with the check."""
        end = time.monotonic() + _PAGE_FIRST_SECONDS
        self._page_ends.add(end)
        try:
            yield
        finally:
            self._page_ends.discard(end)

    def give_way(self, job: Job[Any]) -> None:
        """A `tick` for work that nobody asked for."""
        job.tick()
        while time.monotonic() < max(self._page_ends.copy(), default=0):
            time.sleep(0.02)
            job.tick()

    def get(self, name: str, key: Hashable) -> Job[Any] | None:
        """The job of this name, if it was started for this key."""
        job = self._jobs.get(name)
        return job if job is not None and job.key == key else None

    def start(
        self, name: str, key: Hashable, work: Callable[[Job[T]], T], delay: float = 0
    ) -> Job[T]:
        self.cancel(name)
        self._jobs[name] = job = Job(key, work, self._turns, delay)
        return job

    def ensure(
        self, name: str, key: Hashable, work: Callable[[Job[T]], T], delay: float = 0
    ) -> Job[T]:
        return self.get(name, key) or self.start(name, key, work, delay)

    def is_at_work(self, name: str) -> bool:
        return (job := self._jobs.get(name)) is not None and job.running and not job.place

    @property
    def place(self) -> int:
        """In the server's queue, of the job that is next. 0 if none waits."""
        jobs = list(self._jobs.values())
        return min((job.place for job in jobs if job.running and job.place), default=0)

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
