"""What the visitors of a shared server take turns at: the processor and the memory."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple, TypeVar

from passlens.core.support.cache import Cache, Pool, before_work
from passlens.core.support.errors import LimitError
from passlens.core.support.limits import current_limits
from passlens.core.support.queue import Queue, Ticket
from passlens.core.support.text import format_bytes

T = TypeVar("T")
Scarce = Literal["the server", "memory"]
OnWait = Callable[[Scarce, int], None]  # it gets the place in line, and 0 when the wait is over


class Server(NamedTuple):
    # Two queues, so that a click never waits behind a check or a run of minutes.
    pages: Queue
    jobs: Queue
    memory: Queue  # in bytes, for the uploads that are open
    caches: Pool


@cache
def server() -> Server:
    limits = current_limits()
    pages, jobs = Queue(limits.max_jobs), Queue(limits.max_jobs)
    caches = Pool(max(limits.quarter_bytes, limits.cache_bytes))
    return Server(pages, jobs, Queue(limits.quarter_bytes), caches)


def pooled_cache() -> Cache:
    return Cache(pool=server().caches)


def _nothing(*_: object) -> None:
    pass


class _PageTurn:
    """Taken only when the page needs something that no cache holds."""

    def __init__(self, browser: str, on_wait: OnWait) -> None:
        self._browser, self._on_wait = browser, on_wait
        self._ticket: Ticket | None = None

    def take(self) -> None:
        if self._ticket is None:
            self._ticket = server().pages.join(self._browser)
            self.wait(self._ticket, "the server")

    def give_back(self) -> None:
        if self._ticket is not None:
            self._ticket.leave()
        self._ticket = None

    def wait(self, ticket: Ticket, what: Scarce) -> None:
        if not ticket.admitted.is_set():
            ticket.wait(partial(self._on_wait, what))
            self._on_wait(what, 0)


_page_turn: ContextVar[_PageTurn | None] = ContextVar("page_turn", default=None)


@dataclass(frozen=True)
class Turns:
    """One browser's way into the queues. Someone at their own machine waits for nobody."""

    browser: str = ""
    is_shared: bool = False

    @contextmanager
    def page(self, on_wait: OnWait) -> Iterator[None]:
        """Around a run of the script."""
        turn = _PageTurn(self.browser, on_wait)
        tokens = _page_turn.set(turn), before_work.set(turn.take if self.is_shared else _nothing)
        try:
            yield
        finally:
            turn.give_back()
            _page_turn.reset(tokens[0])
            before_work.reset(tokens[1])

    @contextmanager
    def job(self, meanwhile: Callable[[int], object] = _nothing) -> Iterator[None]:
        if not self.is_shared:
            yield
            return
        ticket = server().jobs.join(self.browser)
        ticket.wait(meanwhile)
        try:
            yield
        finally:
            ticket.leave()

    def as_job(self, work: Callable[[], T]) -> Callable[[], T]:
        """For a download, which Streamlit makes in a thread of its own."""

        def in_turn() -> T:
            with self.job():
                return work()

        return in_turn

    def open(self, make: Callable[[], T], size: int, more: Callable[[T], int]) -> T:
        """Make something once there is room for its size. It keeps that and `more` until freed."""
        if not self.is_shared:
            return make()
        memory = server().memory
        ticket = memory.join(self.browser, _fitting(size, memory))
        try:
            if not ticket.admitted.is_set():
                turn = _page_turn.get() or _PageTurn(self.browser, _nothing)
                turn.give_back()  # this wait lasts until someone leaves
                turn.wait(ticket, "memory")
            made = make()
            ticket.weight = _fitting(size + more(made), memory)
        except BaseException:
            ticket.leave()
            raise
        weakref.finalize(made, ticket.leave)
        return made


def _fitting(size: int, memory: Queue) -> int:
    """A model stays open while its successor is tried, so there must be room for two."""
    if size > memory.room // 2:
        raise LimitError(
            f"This needs about {format_bytes(size)} of memory, and one visitor of this server may "
            f"open {format_bytes(memory.room // 2)} (an eighth of PASSLENS_MEMORY_BYTES)."
        )
    return size
