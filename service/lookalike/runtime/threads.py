"""The one pool of compute threads, sized from the CPUs that the process may really use."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import pairwise
from typing import TypeVar

from lookalike.runtime import cancellation, cgroups

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def count() -> int:
    """`LOOKALIKE_THREADS`, or else the CPUs left by the affinity mask and a container's quota."""
    if chosen := os.environ.get("LOOKALIKE_THREADS"):
        return max(1, int(chosen))
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cpus, cgroups.cpus()))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count(), "lookalike")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `function` over `items` in parallel, keeping their order.

    The caller works through the items too and waits only for those already started, so calls
    may nest, and a small request makes progress while a large one fills the pool.
    """
    tasks = list(enumerate(items))
    if len(tasks) == 1:
        cancellation.check()
        return [function(tasks[0][1])]
    results: dict[int, R] = {}
    waiting, lock = iter(tasks), threading.Lock()

    def work() -> None:
        while True:
            with lock:
                task = next(waiting, None)
            if task is None:
                return
            cancellation.check()
            results[task[0]] = function(task[1])

    helpers = [
        _pool().submit(copy_context().run, work) for _ in range(min(count(), len(tasks)) - 1)
    ]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[number] for number, _ in tasks]


def slices(total: int, least: int) -> list[slice]:
    """Cut `range(total)` evenly into a slice per thread, each of at least `least` items."""
    parts = max(1, min(count(), total // max(1, least)))
    return [slice(*ends) for ends in pairwise(total * i // parts for i in range(parts + 1))]
