import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lookalike.runtime import cancellation, threads
from lookalike.runtime.cache import Cache


def test_every_thread_of_a_map_stops_between_items():
    done = []

    def item(number):
        done.append(number)
        time.sleep(0.001)

    with pytest.raises(cancellation.CancelledError), cancellation.when(lambda: len(done) >= 10):
        threads.run(item, range(1000))
    assert len(done) < 10 + threads.count()
    assert threads.run(abs, [-1, -2]) == [1, 2]


def test_one_who_waits_for_a_cancelled_build_builds_for_itself():
    cache, value, began = Cache(), SimpleNamespace(nbytes=1), threading.Event()

    def cancelled():
        began.set()
        time.sleep(0.1)
        raise cancellation.CancelledError

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cache.get, "key", cancelled)
        began.wait(20)
        assert cache.get("key", lambda: value) is value
        assert isinstance(first.exception(), cancellation.CancelledError)
