"""What the routes of one running server share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from lookalike.runtime import cluster, threads
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.server.jobs import Queue
from lookalike.server.limits import Budget
from lookalike.server.settings import Settings
from lookalike.server.uploads import Uploads
from lookalike.store import Store

T = TypeVar("T")


class Service:
    """Opening one locks the data directory."""

    def __init__(self, settings: Settings) -> None:
        if settings.scheduler is not None:
            cluster.check(settings.scheduler)
        self.settings = settings
        self.backend = Backend(engine=settings.engine, device=settings.device)
        self.cache = Cache(settings.cache_bytes)
        self.store = Store(settings.data_dir, self.backend, self.cache)
        self.jobs = Queue(self.store.jobs, settings.max_jobs, settings.scheduler)
        self.budget = Budget(settings.max_in_flight_bytes)
        self.uploads = Uploads(settings)
        self._answering = ThreadPoolExecutor(max(8, 2 * threads.count()), "lookalike-query")
        self._building = ThreadPoolExecutor(max(2, threads.count()), "lookalike-reply")

    def answer(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Run a query on threads of its own, where no waiting write can hold it up."""
        return asyncio.get_running_loop().run_in_executor(self._answering, work)

    def build(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Make a reply that may take gigabytes, such as a matrix, with few others at once."""
        return asyncio.get_running_loop().run_in_executor(self._building, work)

    def close(self) -> None:
        self.jobs.close()
        self.uploads.close()
        self._answering.shutdown()
        self._building.shutdown()
        self.store.close()


def service_of(request: Request) -> Service:
    """A plain call, because FastAPI's dependencies cost more than a small search does."""
    service: Service = request.app.state.service
    return service
