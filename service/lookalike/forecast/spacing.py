"""Neighbours from separate episodes: nearest first, skipping rows close in time to a chosen one."""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.groups import nothing_found, record
from lookalike.forecast.folds import FoldQueries, Folds
from lookalike.forecast.history import History
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.search import Neighbors

_CANDIDATES_AT_ONCE = 2**22
_WIDENING = 3


def spaced(folds: Folds, queries: FoldQueries, k: int, spacing: int) -> Neighbors:
    """The k neighbours of each query, those of one entity more than `spacing` bars apart.

    The choice among a prefix of the nearest rows is a prefix of the choice among all of them, so
    widening the search until k are chosen, or the range is used up, is exact.
    """
    history = folds.fitted.history
    found, device = nothing_found(len(queries.lo), k), "cpu"
    enough = min((k - 1) * (2 * spacing + 1) + 1, history.count)
    waiting, width = np.arange(len(queries.lo)), k
    while len(waiting):
        width = min(_WIDENING * width, enough)
        unfinished = []
        for members in np.array_split(waiting, -(-len(waiting) * width // _CANDIDATES_AT_ONCE)):
            candidates = folds.search(queries[members], width)
            chosen = _thinned(history, candidates, k, spacing)
            device = record(found, members, chosen, device)
            more = (chosen.counts < k) & (candidates.counts == width) & (width < enough)
            unfinished.append(members[more])
        waiting = np.concatenate(unfinished)
    return Neighbors(found.rows, found.distances, found.counts, device)


def _thinned(history: History, candidates: Neighbors, k: int, spacing: int) -> Neighbors:
    out = nothing_found(len(candidates.counts), k)

    def thin(part: slice) -> None:
        rows = candidates.rows[part]
        # Entities lie more than `spacing` apart on this one axis.
        places = history.bars[rows] + history.entities[rows].astype(np.int64) * spacing
        given = (rows, candidates.distances[part], candidates.counts[part])
        _thin(places, spacing, *given, out.rows[part], out.distances[part], out.counts[part])

    threads.run(thin, threads.slices(len(out.counts), 64))
    return Neighbors(out.rows, out.distances, out.counts, candidates.device)


@kernel
def _thin(
    places: Ints,
    spacing: int,
    rows: Ints,
    distances: Floats,
    counts: Ints,
    out_rows: Ints,
    out_distances: Floats,
    out_counts: Ints,
) -> None:
    taken = np.empty(out_rows.shape[1], np.int64)
    for i in range(len(rows)):
        count = 0
        for j in range(counts[i]):
            place, clashes = places[i, j], 0
            for other in range(count):
                clashes += abs(taken[other] - place) <= spacing
            if clashes == 0:
                taken[count] = place
                out_rows[i, count], out_distances[i, count] = rows[i, j], distances[i, j]
                count += 1
                if count == len(taken):
                    break
        out_counts[i] = count
