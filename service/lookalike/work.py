"""How long work is run: in chunks, by a runner that reports progress and can be cancelled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import polars as pl
from pydantic import BaseModel

from lookalike.cache import Cache
from lookalike.search import Backend

S = TypeVar("S")
C = TypeVar("C")
R = TypeVar("R")
M = TypeVar("M", bound=BaseModel)


class CancelledError(Exception):
    """The work stopped between two chunks because its runner was told to."""


@dataclass(frozen=True, eq=False)
class Shared(Generic[S]):
    """What every chunk reads: `value` in this process, `rebuild(backend, cache)` in another.

    `rebuild` must pickle: a `functools.partial` of a module-level function over plain data, such
    as a table, a spec and a cutoff.
    """

    value: S
    rebuild: Callable[[Backend, Cache], S]


class Runner(Protocol):
    def map(
        self, function: Callable[[S, C], R], shared: Shared[S], chunks: Sequence[C]
    ) -> Iterator[R]:
        """`function(shared.value, chunk)` for each chunk, lazily and in order.

        `function` is module-level and pure; chunks and results pickle. A job calls this once,
        since its progress is the share of the chunks done.
        """
        ...


@dataclass(frozen=True)
class LocalRunner:
    """Runs one chunk at a time in the calling thread; a chunk's own work uses the compute pool."""

    progress: Callable[[float], object] = lambda share: None
    cancelled: Callable[[], bool] = lambda: False

    def map(
        self, function: Callable[[S, C], R], shared: Shared[S], chunks: Sequence[C]
    ) -> Iterator[R]:
        for done, chunk in enumerate(chunks, 1):
            if self.cancelled():
                raise CancelledError
            result = function(shared.value, chunk)
            self.progress(done / len(chunks))
            yield result


@dataclass(frozen=True, eq=False)
class Evaluation(Generic[M]):
    """What a backtest or a peer study returns. Its report needs nothing else."""

    result: M
    rows: pl.DataFrame
