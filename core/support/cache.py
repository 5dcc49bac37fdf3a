"""A cache that is bounded in bytes."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

from .limits import current_limits

T = TypeVar("T")


class Cache:
    """Drops the least recently used entries once their estimated sizes pass the limit."""

    def __init__(self, max_bytes: int | None = None) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(
            max_bytes or current_limits().cache_bytes, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()
        self._computing: weakref.WeakValueDictionary[Hashable, threading.RLock]
        self._computing = weakref.WeakValueDictionary()

    def get(self, key: Hashable, compute: Callable[[], T], size: Callable[[T], int]) -> T:
        """Threads that want the same missing entry wait for the first one to compute it."""
        with self._lock:
            turn = self._computing.setdefault(key, threading.RLock())
        with turn:
            with self._lock:
                entry = self._entries.get(key)
            if entry is None:
                value = compute()
                entry = value, max(size(value), 1)
                if entry[1] <= self._entries.maxsize:
                    with self._lock:
                        self._entries[key] = entry
        result: T = entry[0]
        return result

    def peek(self, key: Hashable) -> Any:
        """The value, or None if it is not there."""
        with self._lock:
            return self._entries.get(key, (None,))[0]

    def __contains__(self, key: Hashable) -> bool:
        with self._lock:
            return key in self._entries

    @property
    def used_bytes(self) -> int:
        return int(self._entries.currsize)
