"""Caches that are bounded in bytes, each alone and several together."""

import itertools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from .limits import current_limits

T = TypeVar("T")

# Called before this thread works out an entry, or waits for another thread to. It may block.
before_work: ContextVar[Callable[[], None]] = ContextVar("before_work", default=lambda: None)

_uses = itertools.count()


class _Entry(NamedTuple):
    value: Any
    size: int
    last_use: int


class Pool:
    """Caches with one limit on their sum. The entry that none has used for longest goes first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.caches: weakref.WeakSet[Cache] = weakref.WeakSet()
        self.lock = threading.Lock()  # for the entries of them all

    @property
    def used_bytes(self) -> int:
        return sum(cache.used_bytes for cache in self.caches)

    def trim(self) -> None:
        while self.used_bytes > self.max_bytes:
            filled = [cache for cache in self.caches if cache.used_bytes]
            if filled:  # unless the last of them was collected just now
                min(filled, key=Cache._oldest_use)._drop_oldest()


class Cache:
    """Drops the least recently used entries once their estimated sizes pass the limit."""

    def __init__(self, max_bytes: int | None = None, pool: Pool | None = None) -> None:
        self._max_bytes = max_bytes or current_limits().cache_bytes
        self._pool = pool or Pool(self._max_bytes)
        self._lock = self._pool.lock
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._computing: weakref.WeakValueDictionary[Hashable, threading.RLock]
        self._computing = weakref.WeakValueDictionary()
        self.used_bytes = 0
        with self._lock:
            self._pool.caches.add(self)

    def get(self, key: Hashable, compute: Callable[[], T], size: Callable[[T], int]) -> T:
        """Threads that want the same missing entry wait for the first one to compute it."""
        if (entry := self._find(key)) is None:
            before_work.get()()
            with self._lock:
                turn = self._computing.setdefault(key, threading.RLock())
            with turn:
                if (entry := self._find(key)) is None:
                    value = compute()
                    entry = _Entry(value, max(size(value), 1), next(_uses))
                    self._keep(key, entry)
        result: T = entry.value
        return result

    def peek(self, key: Hashable) -> Any:
        """The value, or None if it is not there."""
        entry = self._find(key)
        return None if entry is None else entry.value

    def __contains__(self, key: Hashable) -> bool:
        with self._lock:
            return key in self._entries

    def _find(self, key: Hashable) -> _Entry | None:
        with self._lock:
            if (entry := self._entries.pop(key, None)) is not None:
                self._entries[key] = _Entry(entry.value, entry.size, next(_uses))
            return entry

    def _keep(self, key: Hashable, entry: _Entry) -> None:
        if entry.size > min(self._max_bytes, self._pool.max_bytes):
            return
        with self._lock:
            if self._entries.setdefault(key, entry) is entry:
                self.used_bytes += entry.size
            while self.used_bytes > self._max_bytes:
                self._drop_oldest()
            self._pool.trim()

    def _oldest_use(self) -> int:
        return next(iter(self._entries.values())).last_use

    def _drop_oldest(self) -> None:
        self.used_bytes -= self._entries.popitem(last=False)[1].size
