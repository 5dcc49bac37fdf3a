import threading
from concurrent.futures import ThreadPoolExecutor

from passlens.core.support.cache import Cache


def test_the_least_recently_used_entry_goes_when_the_bytes_run_out():
    cache = Cache(max_bytes=10)
    for key in ("aaaa", "bbbb", "aaaa", "cccc", "far too large"):
        assert cache.get(key, key.upper, len) == key.upper()
    assert [key in cache for key in ("aaaa", "bbbb", "cccc")] == [True, False, True]
    assert cache.used_bytes == 8


def test_threads_that_want_the_same_entry_compute_it_once():
    cache, everyone_has_asked = Cache(), threading.Barrier(4)

    def ask(_):
        everyone_has_asked.wait()
        return cache.get("key", lambda: [*range(500_000)], len)

    with ThreadPoolExecutor(4) as pool:
        assert len({id(result) for result in list(pool.map(ask, range(4)))}) == 1
