"""The float64 step that every engine shares: the one distance function, and the one order."""

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel, leaf
from lookalike.search.distances import KINDS, ROWS_AT_ONCE, measure, prefetch
from lookalike.search.metric import Metric
from lookalike.search.queries import Found, Queries, narrow, share, useful_threads
from lookalike.search.sorting import sort_pairs

_NO_MIX = np.empty((0, 0))
_ALL = np.empty((0, 0), np.int32)  # In place of candidates: every row in range.
_CACHED_VALUES = 250_000  # So few rows need no prefetching.
_VALUES_PER_THREAD = 1_000_000
_RANKED_PER_THREAD = 1_500_000


def rank(
    rows: Floats, metric: Metric, queries: Queries, candidates: NDArray[np.int32], out: Found
) -> None:
    """Write each query's nearest candidates to `out`."""
    cost = candidates.shape[1] * (rows.shape[1] + 32)  # Sorting one costs about 32 values.
    parts = threads.slices(len(candidates), _RANKED_PER_THREAD // cost)
    threads.run(lambda some: _run(rows, metric, queries.pick(some), candidates[some], out), parts)


def stream(rows: Floats, metric: Metric, queries: Queries, out: Found) -> None:
    """As `rank`, with every row in a query's range as a candidate."""
    lengths = queries.hi - queries.lo
    workers = useful_threads(int(lengths.sum()) * rows.shape[1], _VALUES_PER_THREAD)
    parts = workers // len(lengths)
    if parts <= 1:
        chunks = share(lengths, 4 * workers if workers > 1 else 1)
        threads.run(lambda some: _run(rows, metric, queries.pick(some), _ALL, out), chunks)
        return

    def nearest_in(part: int) -> Ints:
        lo, hi = narrow(queries.lo, queries.hi, part, parts)
        points, slots = queries.points[queries.slots], np.arange(len(lo))
        found = Found.empty(len(lo), out.rows.shape[1])
        some = queries._replace(points=points, slots=slots, lo=lo, hi=hi)
        _run(rows, metric, some, _ALL, found)
        return found.rows

    candidates = np.hstack(threads.run(nearest_in, range(parts)), dtype=np.int32)
    rank(rows, metric, queries, candidates, out)


def _run(
    rows: Floats, metric: Metric, queries: Queries, candidates: NDArray[np.int32], out: Found
) -> None:
    mix = _NO_MIX if metric.mix is None else metric.mix
    _nearest(rows, KINDS[metric.kind], mix, *queries, candidates, *out)


@kernel
def _nearest(
    rows: Floats,
    kind: int,
    mix: Floats,
    points: Floats,
    scales: Floats,
    slots: Ints,
    lo: Ints,
    hi: Ints,
    scale_ids: Ints,
    candidates: NDArray[np.int32],
    nearest: Ints,
    distances: Floats,
) -> None:
    """Rank each query's candidates or, if there are none, its whole range."""
    k, listed = nearest.shape[1], candidates.shape[1]
    room = 2 * k + 128
    values, ids = np.empty(2 * room), np.zeros(2 * room, np.int64)
    scratch, gaps = np.empty(4 * room + 4096, np.uint32), np.empty(ROWS_AT_ONCE * rows.shape[1])
    for q, slot in enumerate(slots):
        point, scale = points[slot], scales[scale_ids[q]]
        start, stop = (0, listed) if listed else (lo[q], hi[q])
        held, limit = int(np.int64(0)), np.inf  # The k-th distance so far.
        while start < stop:
            count = min(stop - start, room - held)
            end = _enlist(rows, candidates, q, start, count, ids, held)
            for at in range(held, end, ROWS_AT_ONCE):
                measure(rows, ids, at, point, scale, kind, mix, gaps, values)
            held = _keep_within(limit, values, ids, held, end) if limit < np.inf else end
            start += count
            if held > k + room // 4 or start == stop:
                sort_pairs(values, ids, held, scratch)
                held, limit = min(held, k), values[k - 1]
                if not listed and limit < np.inf:  # A range ascends, so no later tie can win.
                    limit = np.nextafter(limit, -1.0)
                    stop = stop if limit >= 0 else start
        _write(values, ids, held, nearest[slot], distances[slot])


@leaf
def _enlist(
    rows: Floats, candidates: NDArray[np.int32], q: int, start: int, count: int, ids: Ints, at: int
) -> int:
    """Put the next `count` rows or candidates in `ids` from `at`. Returns where they end."""
    end, features = at, rows.shape[1]
    if candidates.shape[1]:
        for i in range(count):
            row = candidates[np.uint64(q), np.uint64(start + i)]
            ids[np.uint64(end)] = row
            end += int(row >= 0)
        for i in range(at, end if rows.size > _CACHED_VALUES else at):
            for j in range(0, min(features, 64) + 7, 8):
                prefetch(rows, ids[np.uint64(i)] * features + min(j, features - 1))
    else:
        end += count
        for i in range(count):
            ids[np.uint64(at + i)] = start + i
    for i in range(ROWS_AT_ONCE):  # These are measured too, so they must be rows.
        ids[np.uint64(end + i)] = 0
    return end


@leaf
def _keep_within(limit: float, values: Floats, ids: Ints, held: int, end: int) -> int:
    for i in range(held, end):
        if values[np.uint64(i)] <= limit:
            values[np.uint64(held)], ids[np.uint64(held)] = values[np.uint64(i)], ids[np.uint64(i)]
            held += 1
    return held


@leaf
def _write(values: Floats, ids: Ints, held: int, nearest: Ints, distances: Floats) -> None:
    for i in range(held):
        nearest[i] = ids[i]
    for i in range(held):
        distances[i] = values[i]
    for i in range(held, len(nearest)):
        nearest[i], distances[i] = -1, np.inf
