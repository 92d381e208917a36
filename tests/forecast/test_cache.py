import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lookalike.runtime.cache import Cache


def block():
    return np.zeros(10_000, np.uint8)


def test_the_least_recently_used_value_goes_first():
    cache = Cache(25_000)
    a, b = cache.get("a", block), cache.get("b", block)
    assert cache.get("a", block) is a
    cache.get("c", block)
    assert cache.nbytes <= cache.limit
    assert cache.get("a", block) is a
    assert cache.get("b", block) is not b


def test_a_value_over_the_limit_stays_until_the_next_or_its_discard():
    cache = Cache(10)
    assert cache.get("a", block) is cache.get("a", block)
    cache.discard("a")
    cache.discard("a")
    assert cache.nbytes == 0


def test_threads_that_miss_together_build_once_and_block_no_other_key():
    cache, started, release = Cache(), threading.Event(), threading.Event()

    def slow():
        started.set()
        assert release.wait(10)
        return block()

    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(cache.get, "a", slow) for _ in range(4)]
        assert started.wait(10)
        cache.get("b", block)
        release.set()
    assert len({id(result.result()) for result in results}) == 1


def test_a_failed_build_is_not_kept():
    cache = Cache()
    with pytest.raises(ZeroDivisionError):
        cache.get("a", lambda: 1 / 0)
    assert cache.get("a", block).nbytes == 10_000
