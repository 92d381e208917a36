import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

import pytest

from lookalike.errors import BusyError, TooLargeError
from lookalike.runtime import cancellation, memory, threads
from lookalike.runtime.cache import Cache

MIB = 2**20


class Value:
    def __init__(self, mib):
        self.nbytes = mib * MIB


@contextmanager
def holding(budget, mib):
    with budget.claim():
        memory.reserve("other", mib * MIB)
        yield


def test_what_can_never_fit_is_413_and_what_cannot_now_is_503():
    budget = memory.Budget(100 * MIB, Cache())
    with holding(budget, 100), budget.claim():
        memory.reserve("a small thing", MIB)
        with pytest.raises(BusyError, match="the matrix"):
            memory.reserve("the matrix", 100 * MIB)
        with pytest.raises(TooLargeError, match="101 MiB"):
            memory.reserve("the matrix", 101 * MIB)
    assert budget.reserved == 0


def test_large_claims_leave_the_headroom_to_modest_ones_and_to_the_cache():
    cache = Cache()
    budget = memory.Budget(100 * MIB, cache, headroom=40 * MIB)
    cache.get("small model", lambda: Value(20))
    with holding(budget, 100), holding(budget, 10):
        assert list(cache) == ["small model"]
        with pytest.raises(BusyError), holding(budget, 11):
            pass


def test_parts_add_up_from_any_thread_and_a_repeated_one_counts_once():
    budget = memory.Budget(100 * MIB, Cache())
    with budget.claim():
        threads.run(lambda part: memory.reserve(part[0], int(part[1:]) * MIB), ["a30", "b20", "a9"])
        with memory.reserved("c", 50 * MIB):
            assert budget.reserved == 100 * MIB
        assert budget.reserved == 50 * MIB


def test_the_cache_makes_way_but_keeps_what_is_in_use():
    cache = Cache()
    budget = memory.Budget(100 * MIB, cache)
    used = cache.get("used", lambda: Value(40))
    cache.get("idle", lambda: Value(40))
    with budget.claim():
        memory.pin("the model", used)
        with budget.claim():
            memory.pin("the model", used)
            memory.reserve("the search", 10 * MIB)
            assert (budget.reserved, list(cache)) == (50 * MIB, ["used", "idle"])
            memory.reserve("the search", 50 * MIB)
            assert list(cache) == ["used"]


def test_a_context_that_outlives_its_request_holds_nothing():
    value = Value(40)
    with memory.Budget(100 * MIB, Cache()).claim():
        memory.pin("the model", value)
        lingering = copy_context()  # as a connection's timer does
    alive = weakref.ref(value)
    del value
    assert (alive(), len(lingering) > 0) == (None, True)


def test_a_job_waits_for_room_until_it_is_cancelled():
    budget, asked = memory.Budget(100 * MIB, Cache()), threading.Event()

    def job(cancelled):
        with budget.claim(waits=True), cancellation.when(cancelled):
            memory.reserve("the backtest", 60 * MIB)
            return budget.reserved

    with ThreadPoolExecutor(1) as pool:
        with holding(budget, 60):
            assert isinstance(
                pool.submit(job, lambda: True).exception(), cancellation.CancelledError
            )
            waiting = pool.submit(job, asked.set)
            asked.wait(20)
        assert waiting.result() == 60 * MIB
