"""A fair queue for something scarce that visitors share, such as memory or the processor."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable

_LOOK_SECONDS = 0.2


class Ticket:
    """A place in a queue, and then a share of its room, until `leave`."""

    def __init__(self, queue: "Queue", owner: Hashable, weight: int) -> None:
        self._queue, self.owner, self.weight = queue, owner, weight
        self.admitted = threading.Event()

    @property
    def place(self) -> int:
        """1 for the next to be let in, and 0 once it is in or has left."""
        line = self._queue.line()
        return line.index(self) + 1 if self in line else 0

    def wait(self, meanwhile: Callable[[int], object]) -> None:
        """`meanwhile` gets the place now and then. If it raises, the place is given up."""
        try:
            while not self.admitted.wait(_LOOK_SECONDS):
                if place := self.place:
                    meanwhile(place)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        self._queue.remove(self)


class Queue:
    """Whoever holds least goes first, then whoever came first. A small ticket may pass a large."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._tickets: dict[Ticket, None] = {}  # in order of arrival
        # A finalizer can give back a ticket in a thread that is already in here.
        self._lock = threading.RLock()

    def join(self, owner: Hashable, weight: int = 1) -> Ticket:
        ticket = Ticket(self, owner, weight)
        with self._lock:
            self._tickets[ticket] = None
            self._admit()
        return ticket

    def remove(self, ticket: Ticket) -> None:
        with self._lock:
            self._tickets.pop(ticket, None)
            self._admit()

    def line(self) -> list[Ticket]:
        """Those who wait, the next first."""
        with self._lock:
            held = self._held()
            waiting = [each for each in list(self._tickets) if not each.admitted.is_set()]
        return sorted(waiting, key=lambda each: held[each.owner])

    def _held(self) -> Counter[Hashable]:
        held = Counter[Hashable]()
        for ticket in list(self._tickets):
            if ticket.admitted.is_set():
                held[ticket.owner] += ticket.weight
        return held

    def _admit(self) -> None:
        while True:
            free = self.room - self._held().total()
            if (fitting := next((t for t in self.line() if t.weight <= free), None)) is None:
                return
            fitting.admitted.set()
