"""Neighbours from separate episodes: nearest first, skipping rows close in time to a chosen one.

Each row *covers* a stretch of one axis, and chosen rows cover nothing twice. Under `spacing` the
axis is bars, entity by entity; under `episodes` it is the distinct times.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Floats, Ints, Mask
from lookalike.features.groups import nothing_found, record
from lookalike.forecast.fold_search import search
from lookalike.forecast.folds import FoldQueries, Folds
from lookalike.forecast.history import History
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.search import Neighbors
from lookalike.specs.times import Span
from lookalike.tables.spans import shift

_CANDIDATES_AT_ONCE = 2**22
_WIDENING = 3


@dataclass(frozen=True, eq=False)
class _Bars:
    covers: Ints  # (count, 2) by position: where a row's stretch starts and stops
    spacing: int

    @classmethod
    def of(cls, history: History, spacing: int) -> Self:
        # Entities lie more than `spacing` apart on this one axis.
        starts = (history.bars + history.entities.astype(np.int64) * spacing)[: history.count]
        return cls(np.column_stack([starts, starts + spacing + 1]), spacing)

    @property
    def nbytes(self) -> int:
        return self.covers.nbytes

    def narrow(self, queries: FoldQueries) -> tuple[FoldQueries, Ints]:
        return queries, np.full(len(queries.lo), NEVER)

    def enough(self, k: int) -> int:
        return (k - 1) * (2 * self.spacing + 1) + 1

    def has_room(self, queries: FoldQueries, limits: Ints, chosen: Neighbors) -> Mask:
        return np.ones(len(limits), np.bool_)


@dataclass(frozen=True, eq=False)
class _Episodes:
    """A *tick* is a place among the rows' distinct times."""

    covers: Ints
    ends: Ints  # by tick: when its episode is over
    stops: Ints  # by tick: the first tick by then
    earliest: Ints  # by position: the least tick from there on
    latest: Ints  # and the greatest up to there
    newest: int  # the time of a query that has none

    @classmethod
    def of(cls, history: History, span: Span) -> Self:
        clock, ticks = np.unique(history.times[: history.count], return_inverse=True)
        ends = np.maximum.accumulate(shift(clock, span))  # A short month can swap two.
        stops, earliest = clock.searchsorted(ends), np.minimum.accumulate(ticks[::-1])[::-1].copy()
        covers, latest = np.column_stack([ticks, stops[ticks]]), np.maximum.accumulate(ticks)
        return cls(covers, ends, stops, earliest, latest, int(history.times.max()))

    @property
    def nbytes(self) -> int:
        return 2 * (self.covers.nbytes + self.ends.nbytes)

    def narrow(self, queries: FoldQueries) -> tuple[FoldQueries, Ints]:
        """Without most rows of each query's own episode; and the first tick of that episode."""
        as_of = np.where(queries.as_of == NEVER, self.newest, queries.as_of)
        limits = self.ends.searchsorted(as_of, "right")
        hi = np.clip(self.earliest.searchsorted(limits), queries.lo, queries.hi)
        return replace(queries, hi=hi), limits

    def enough(self, k: int) -> int:
        return len(self.covers)

    def has_room(self, queries: FoldQueries, limits: Ints, chosen: Neighbors) -> Mask:
        """Whether a time is left for another episode. If not, no more of a panel need be read."""
        first = self.earliest.take(queries.lo, mode="clip")
        last = np.minimum(self.latest[queries.hi - 1] + 1, limits)
        taken = np.sort(np.where(chosen.rows < 0, NEVER, self.covers[chosen.rows, 0]))
        return _has_room(taken, chosen.counts, self.stops, first, last)


def spaced(folds: Folds, queries: FoldQueries, k: int) -> Neighbors:
    """The k neighbours of each query, under the model's `spacing` or `episodes`.

    The choice among a prefix of the nearest rows is a prefix of the choice among all of them, so
    widening the search until k are chosen, or the range is used up, is exact.
    """
    axis = _axis(folds)
    queries, limits = axis.narrow(queries)
    found, device = nothing_found(len(limits), k), "cpu"
    enough = min(axis.enough(k), len(axis.covers))
    waiting, width = np.arange(len(limits)), k
    while len(waiting):
        width = min(_WIDENING * width, enough)
        unfinished = []
        for members in np.array_split(waiting, -(-len(waiting) * width // _CANDIDATES_AT_ONCE)):
            some = queries[members]
            candidates = search(folds, some, width)
            chosen = _thinned(axis.covers, limits[members], candidates, k)
            device = record(found, members, chosen, device)
            more = (chosen.counts < k) & (candidates.counts == width) & (width < enough)
            unfinished.append(members[more & axis.has_room(some, limits[members], chosen)])
        waiting = np.concatenate(unfinished)
    return Neighbors(found.rows, found.distances, found.counts, device)


def _axis(folds: Folds) -> _Bars | _Episodes:
    fitted = folds.fitted
    spec, history, key = fitted.spec, fitted.history, (fitted.token, "covers")
    if (span := spec.episodes) is not None:
        return fitted.cache.get(key, lambda: _Episodes.of(history, span))
    return fitted.cache.get(key, lambda: _Bars.of(history, spec.spacing))


def _thinned(covers: Ints, limits: Ints, candidates: Neighbors, k: int) -> Neighbors:
    out = nothing_found(len(candidates.counts), k)

    def thin(part: slice) -> None:
        given = (candidates.rows[part], candidates.distances[part], candidates.counts[part])
        _thin(covers, limits[part], *given, out.rows[part], out.distances[part], out.counts[part])

    threads.run(thin, threads.slices(len(out.counts), 64))
    return Neighbors(out.rows, out.distances, out.counts, candidates.device)


@kernel
def _thin(
    covers: Ints,
    limits: Ints,
    rows: Ints,
    distances: Floats,
    counts: Ints,
    out_rows: Ints,
    out_distances: Floats,
    out_counts: Ints,
) -> None:
    starts, stops = np.empty(out_rows.shape[1], np.int64), np.empty(out_rows.shape[1], np.int64)
    for i in range(len(rows)):
        count = 0
        for j in range(counts[i]):
            start, stop = covers[rows[i, j], 0], covers[rows[i, j], 1]
            clashes = np.int64(start >= limits[i])
            for other in range(count):
                clashes += (starts[other] < stop) & (start < stops[other])
            if clashes == 0:
                starts[count], stops[count] = start, stop
                out_rows[i, count], out_distances[i, count] = rows[i, j], distances[i, j]
                count += 1
                if count == len(starts):
                    break
        out_counts[i] = count


@kernel
def _has_room(taken: Ints, counts: Ints, stops: Ints, first: Ints, last: Ints) -> Mask:
    """Whether an episode from a tick in `[first, last)` fits among the sorted `taken`."""
    out = np.zeros(len(taken), np.bool_)
    for i in range(len(taken)):
        tick = first[i]
        for start in taken[i, : counts[i]]:
            if stops[tick] <= start:
                break
            tick = stops[start]
        out[i] = tick < last[i]
    return out
