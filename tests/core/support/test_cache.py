import threading
from concurrent.futures import ThreadPoolExecutor

from passlens.core.support.cache import Cache, Pool, before_work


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


def test_the_caches_of_a_pool_share_one_limit_and_the_stalest_entry_goes():
    pool = Pool(10)
    common, mine, yours = (Cache(8, pool) for _ in range(3))
    for cache, key in ((common, "ccc"), (mine, "mmm"), (common, "ccc"), (yours, "yyyyy")):
        cache.get(key, key.upper, len)
    assert ("ccc" in common, "mmm" in mine, "yyyyy" in yours) == (True, False, True)
    assert pool.used_bytes == 8
    del yours, cache
    assert pool.used_bytes == 3


def test_only_a_miss_asks_before_it_works():
    cache, asked = Cache(), []
    token = before_work.set(lambda: asked.append("key" in cache))
    for _ in range(2):
        cache.get("key", str, len)
    before_work.reset(token)
    assert asked == [False]
