"""What the routes of one running server share."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from fastapi import Request

from lookalike.runtime import cancellation, cluster, threads
from lookalike.runtime.cache import Cache
from lookalike.runtime.memory import Budget
from lookalike.search import Backend
from lookalike.server.jobs import Queue
from lookalike.server.settings import Settings
from lookalike.server.uploads import Uploads
from lookalike.store import Store, segments

T = TypeVar("T")

# How long after a shutdown begins a request may go on.
WRITE_GRACE_SECONDS = 30
_READ_GRACE_SECONDS = 0.5

_TRIM_SECONDS = 0.25


class Service:
    """Opening one locks the data directory."""

    def __init__(self, settings: Settings) -> None:
        if settings.scheduler is not None:
            cluster.check(settings.scheduler)
        self.settings = settings
        self.backend = Backend(engine=settings.engine, device=settings.device)
        self.cache = Cache(settings.cache_bytes)
        self.budget = Budget(settings.budget_bytes, self.cache, settings.memory_bytes // 32)
        self.store = Store(settings.data_dir, self.backend, self.cache)
        self.jobs = Queue(self.store.jobs, self.budget, settings.max_jobs, settings.scheduler)
        self.uploads = Uploads(settings)
        self._stopped_at = math.inf
        self._small = ThreadPoolExecutor(max(8, 2 * threads.count()), "lookalike-query")
        self._large = ThreadPoolExecutor(max(2, threads.count()), "lookalike-bulk")
        self._closed = threading.Event()
        self._scrubber = _started(self._scrub, "lookalike-scrub")
        self._trimmer = _started(self._trim, "lookalike-trim")

    def at_once(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Run a small query on threads of its own, where no write or large reply holds it up."""
        return _submit(self._small, work)

    def in_bulk(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Run a part of a large request, in turn with the parts of others."""
        return _submit(self._large, work)

    def stop(self) -> None:
        """Begin a shutdown."""
        self._stopped_at = min(self._stopped_at, time.monotonic())
        self.jobs.stop()

    def must_stop(self, writes: bool) -> bool:
        grace = WRITE_GRACE_SECONDS if writes else _READ_GRACE_SECONDS
        return time.monotonic() > self._stopped_at + grace

    def close(self) -> None:
        self.stop()
        self._stopped_at = -math.inf
        self.jobs.close()
        self.uploads.close()
        self._small.shutdown()
        self._large.shutdown()
        self._closed.set()
        self._scrubber.join()
        self._trimmer.join()
        self.store.close()

    def _scrub(self) -> None:
        with (
            suppress(cancellation.CancelledError),
            cancellation.when(lambda: self.must_stop(False)),
        ):
            segments.scrub(self.store.database)

    def _trim(self) -> None:
        while not self._closed.wait(_TRIM_SECONDS):
            self.budget.trim()


def _started(work: Callable[[], None], name: str) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def _submit(pool: ThreadPoolExecutor, work: Callable[[], T]) -> asyncio.Future[T]:
    def checked() -> T:
        cancellation.check()
        return work()

    return asyncio.get_running_loop().run_in_executor(pool, copy_context().run, checked)


def service_of(request: Request) -> Service:
    """A plain call, because FastAPI's dependencies cost more than a small search does."""
    service: Service = request.app.state.service
    return service
