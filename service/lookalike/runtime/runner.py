"""How long work is run: in chunks, by a runner that reports progress and can be cancelled."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from lookalike.runtime import threads
from lookalike.runtime.cancellation import CancelledError

S = TypeVar("S")
C = TypeVar("C")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Shared(Generic[S]):
    """What every chunk reads: `value` in this process, `rebuild()` in another.

    `rebuild` must pickle: a `functools.partial` of a module-level function over plain data, such
    as a table, a spec and a cutoff.
    """

    value: S
    rebuild: Callable[[], S]


class Runner(Protocol):
    def map(
        self, function: Callable[[S, C], R], shared: Shared[S], chunks: Sequence[C]
    ) -> Iterator[R]:
        """`function(shared.value, chunk)` for each chunk, lazily and in order.

        `function` is module-level and pure; chunks and results pickle. A job calls this once,
        since its progress is the share of the chunks done.
        """
        ...


class _SerialBlas:
    """Holds NumPy's OpenBLAS to one thread while any chunk runs; the limit is process-wide.

    Its rounding changes with its thread count, and its threads contend with the compute pool's.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        """Not FAISS's own copy, which is built on OpenMP and is that engine's only parallelism."""
        return ThreadpoolController().select(threading_layer="pthreads")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_serial_blas = _SerialBlas()


def compute(function: Callable[[S, C], R], value: S, chunk: C) -> R:
    """One chunk, with the same result in any process. Every runner goes through this."""
    with _serial_blas:
        return function(value, chunk)


@dataclass(frozen=True)
class LocalRunner:
    """Runs chunks in this process; a chunk's own work uses the compute pool."""

    progress: Callable[[float], object] = lambda share: None
    cancelled: Callable[[], bool] = lambda: False

    def map(
        self, function: Callable[[S, C], R], shared: Shared[S], chunks: Sequence[C]
    ) -> Iterator[R]:
        def one(chunk: C) -> R:
            if self.cancelled():
                raise CancelledError
            return compute(function, shared.value, chunk)

        ahead = min(len(chunks), threads.count()) > 1
        results = _overlapped(one, chunks) if ahead else map(one, chunks)
        for done, result in enumerate(results, 1):
            if self.cancelled():
                raise CancelledError
            self.progress(done / len(chunks))
            yield result


def _overlapped(function: Callable[[C], R], chunks: Sequence[C]) -> Iterator[R]:
    """In order and two at a time, so that one's search, on any device, hides the other's Python."""
    with ThreadPoolExecutor(2, "lookalike-chunk") as pool:
        running: deque[Future[R]] = deque()
        for chunk in chunks:
            running.append(pool.submit(copy_context().run, function, chunk))
            if len(running) == 2:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
