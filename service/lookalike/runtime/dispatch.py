"""Handing a job's chunks to Dask workers, and their results back in order.

Each worker has the job's data pinned to it, and so has each chunk. Left to itself, Dask drops the
copy on a worker that is idle for a moment, and sends and rebuilds it again. All that a job keeps on
the cluster belongs to its connection, so it is freed however the job ends.
"""

import asyncio
import contextlib
import functools
import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import dask
import numpy as np
from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError

import lookalike
from lookalike.errors import DeviceError
from lookalike.runtime.cancellation import CancelledError
from lookalike.runtime.runner import Shared
from lookalike.runtime.worker import C, R, S, WorkerPayload, keep, run_chunk

_POLL_SECONDS = 0.1
_IN_FLIGHT = 2  # chunks given to a worker at once, so that it works while a result travels
_PREFETCH = 8  # chunks per worker that may be begun beyond the one awaited; bounds the results held
_SPARE_LOSSES = 2

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClusterRunner:
    """`timeout` is how many seconds to wait for the scheduler's answer, or for a first worker."""

    address: str
    progress: Callable[[float], object] = lambda share: None
    cancelled: Callable[[], bool] = lambda: False
    timeout: float = 15

    def map(
        self, function: Callable[[S, C], R], shared: Shared[S], chunks: Sequence[C]
    ) -> Iterator[R]:
        job = _Job(self, function, WorkerPayload(shared.rebuild, lookalike.__version__), chunks)
        with asyncio.Runner() as loop:
            try:
                for number in range(len(chunks)):
                    result = loop.run(job.wait_for(number))
                    self.progress((number + 1) / len(chunks))
                    yield result
            finally:
                loop.run(job.close())


class _Job(Generic[S, C, R]):
    def __init__(
        self,
        runner: ClusterRunner,
        function: Callable[[S, C], R],
        payload: WorkerPayload[S],
        chunks: Sequence[C],
    ) -> None:
        self._runner, self._function, self._payload, self._chunks = (
            runner,
            function,
            payload,
            chunks,
        )
        self._client: Any = None
        self._source: Any = None
        self._watcher: asyncio.Task[None] | None = None
        self._workers: dict[str, asyncio.Task[None]] = {}  # by address, while it is listed
        self._waiting: asyncio.PriorityQueue[int] = asyncio.PriorityQueue()
        self._outcomes: dict[int, asyncio.Future[R | Exception]] = {}
        self._fetches: dict[asyncio.Future[R | Exception], Any] = {}  # each with Dask's future
        self._awaited = self._offered = self._losses = self._peak_workers = 0

    async def wait_for(self, number: int) -> R:
        """Call it for each chunk in turn. The job moves only during these calls."""
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        self._awaited, self._losses = number, 0
        self._offer()
        outcome = self._outcomes[number]
        while not self._runner.cancelled():
            either: list[asyncio.Future[Any]] = [outcome, self._watcher]
            await asyncio.wait(either, timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
            if outcome.done():
                if isinstance(result := self._outcomes.pop(number).result(), Exception):
                    raise result
                return result
            if self._watcher.done():
                self._watcher.result()
        raise CancelledError

    async def close(self) -> None:
        tasks = [*filter(None, [self._watcher]), *self._workers.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._settle_fetches()
        if self._client is not None:
            with contextlib.suppress(OSError):
                await self._client.close(timeout=self._runner.timeout)

    async def _settle_fetches(self) -> None:
        """Let results on their way arrive: Dask logs an error for one freed while it travels."""
        for fetching, future in self._fetches.items():
            if not future.done():
                fetching.cancel()
        settled = asyncio.gather(*self._fetches, return_exceptions=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(settled, self._runner.timeout)

    def _offer(self) -> None:
        end = min(self._awaited + _PREFETCH * max(1, len(self._workers)), len(self._chunks))
        while self._offered < end:
            self._outcomes[self._offered] = asyncio.Future()
            self._waiting.put_nowait(self._offered)
            self._offered += 1

    async def _watch(self) -> None:
        """Follow the workers that come and go. It ends only by raising why the job cannot."""
        last_usable = time.monotonic()
        while True:
            self._follow(await self._list_workers())
            if not all(task.done() for task in self._workers.values()):
                last_usable = time.monotonic()
            elif time.monotonic() - last_usable > self._runner.timeout:
                raise DeviceError(
                    f"The scheduler at {self._runner.address} has had no usable worker for "
                    f"{self._runner.timeout:g} seconds; start one with `dask worker`."
                )
            if self._losses > self._peak_workers + _SPARE_LOSSES:
                raise DeviceError(
                    f"Workers were lost {self._losses} times over one chunk; their logs say why. "
                    "Each needs memory for the whole dataset."
                )
            await asyncio.sleep(_POLL_SECONDS)

    async def _list_workers(self) -> set[str]:
        address, timeout = self._runner.address, self._runner.timeout
        try:
            async with asyncio.timeout(timeout):
                if self._client is None:
                    self._client = Client(
                        address, timeout=2 * timeout, asynchronous=True, set_as_default=False
                    )
                    await self._client
                if self._client.status == "running":
                    return set(await self._client.scheduler.ncores_running())
        except OSError as error:
            _logger.debug("No answer from %s: %r", address, error)
        raise DeviceError(
            f"The scheduler at {address} does not answer; check the address, and that "
            "`dask scheduler` is running there."
        )

    def _follow(self, listed: set[str]) -> None:
        for address in self._workers.keys() - listed:
            _logger.warning("Worker %s has gone; others will do its chunks.", address)
            self._workers.pop(address).cancel()
            self._losses += 1
        for address in sorted(listed - self._workers.keys()):
            self._workers[address] = asyncio.create_task(self._use_worker(address))
        for task in self._workers.values():
            if task.done():
                task.result()
        self._peak_workers = max(self._peak_workers, len(listed))
        self._offer()

    async def _use_worker(self, address: str) -> None:
        if self._source is None:
            self._source = self._upload()
        payload = self._client.submit(keep, self._source, key=_key("data"), workers=[address])
        await asyncio.gather(*(self._feed(address, payload) for _ in range(_IN_FLIGHT)))

    def _upload(self) -> Any:
        """As a task, which the scheduler can run again if every worker that has the data dies.

        `scatter` has no such memory, and leaks what arrives after the job has ended.
        """
        pickled = np.frombuffer(pickle.dumps(self._payload, protocol=5), np.uint8)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self._client.submit(pickle.loads, pickled, key=_key("source"))

    async def _feed(self, address: str, payload: object) -> None:
        """Keep one chunk on the worker until the worker is lost."""
        while True:
            number = await self._waiting.get()
            outcome = self._outcomes[number]
            try:
                outcome.set_result(await self._fetch(self._submit(address, payload, number)))
            except (FutureCancelledError, KilledWorker, OSError):
                return
            except Exception as error:  # Dask's own, since a chunk's error comes as its result
                raise DeviceError(
                    f"The cluster could not load the job ({' '.join(str(error).split())[:200]}); "
                    "install the same Lookalike on the scheduler and on every worker."
                ) from error
            finally:
                if not outcome.done():
                    self._waiting.put_nowait(number)

    def _submit(self, address: str, payload: object, number: int) -> Any:
        # Inside a partial, the chunk is not searched for Dask's own keys and tasks.
        call = functools.partial(run_chunk, self._function, chunk=self._chunks[number])
        key = _key("chunk")
        return self._client.submit(call, payload, key=key, workers=[address], priority=-number)

    def _fetch(self, future: Any) -> asyncio.Future[R | Exception]:
        """Shielded: Dask fetches results together, and cancelling one would cancel the rest."""
        fetching = asyncio.ensure_future(future)
        self._fetches[fetching] = future
        fetching.add_done_callback(self._fetches.pop)
        # Marks its error as seen, should its worker be gone.
        fetching.add_done_callback(lambda done: done.cancelled() or done.exception())
        return asyncio.shield(fetching)


def _key(kind: str) -> str:
    return f"lookalike_{kind}-{uuid.uuid4().hex}"
