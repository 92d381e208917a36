"""One index for many close folds under the `quantile` scaler.

A fold's *core* is its range with both ends rounded inward, so close folds share it. A midrank in
the fold is that in the core plus that in the rest, and so no gap is wider in the core. The core's
index proposes rows, and the fold's own distances rank them. If the k-th is below the core's
distance to the last proposed, no other row can be nearer.
"""

from dataclasses import dataclass

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.features.groups import by_id, record
from lookalike.features.ranks import midranks, sort_columns
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.folds import FoldQueries, Folds
from lookalike.runtime import threads
from lookalike.search import Index, Neighbors
from lookalike.search.backend import Pinned

REST = 1 / 16  # the most of a fold that its core lacks at each end
_WIDENINGS = (1.5, 6)  # times k; what is still unproven goes to its fold's own index
_SPARE = 8
_CELLS_AT_ONCE = 2**21


def suits(fitted: Fitted) -> bool:
    """`auto` folds are too far apart to share a core, and filled values differ between folds."""
    distance, history = fitted.distance, fitted.history
    plain = not (distance.mixes or distance.fills or history.paths)
    return distance.scaler.midranks and plain and fitted.spec.refit_every != "auto"


def search(folds: Folds, queries: FoldQueries, found: Neighbors) -> tuple[str, Ints]:
    """Write what can be proven into `found`. Returns the device, and the queries that are left."""
    steps = 1 << np.maximum(np.frexp((folds.hi - folds.lo) * REST)[1] - 1, 0).astype(np.int64)
    cores, ids = Folds.of(folds.fitted, -(-folds.lo // steps) * steps, folds.hi // steps * steps)
    device, waiting, k = "cpu", np.arange(len(queries.lo)), found.rows.shape[1]
    for widening in _WIDENINGS:
        width, proven = int(widening * k) + _SPARE, np.zeros(len(queries.lo), np.bool_)
        step = max(1, _CELLS_AT_ONCE // (width * queries.values.shape[1]))
        for number, places in by_id(ids[queries.fold_ids[waiting]]):
            for members in np.split(waiting[places], range(step, len(places), step)):
                core = _Core(cores, number, folds)
                part, proven[members] = core.search(queries[members], k, width)
                device = record(found, members, part, device)
        waiting = waiting[~proven[waiting]]
    return device, waiting


@dataclass(frozen=True, eq=False)
class _Core:
    cores: Folds
    number: int
    folds: Folds

    def search(self, queries: FoldQueries, k: int, width: int) -> tuple[Neighbors, Mask]:
        """The k nearest of `width` proposed rows, and whether they are the nearest of all."""
        transform, scales, ids = (
            self.cores.transform(self.number),
            self.folds.scales,
            queries.fold_ids,
        )
        pool = self.cores.pool(self.number, transform, self._first(queries), int(queries.hi.max()))
        points, ranges = transform.embed(queries.values), (queries.lo, queries.hi, queries.groups)
        proposed = pool.index.search(points, width, *pool.layout.ranges(*ranges), scales, ids)
        # In the order that settles ties, with the padding still last.
        places = np.sort(proposed.rows.view(np.uint64)).view(np.int64)
        positions, rows = pool.layout.positions(places), pool.index.rows.take(places, axis=0)
        self._add_the_rest(queries, positions, points, rows)
        index = Index(rows.reshape(-1, rows.shape[2]), transform.metric, Pinned(None))
        starts = np.arange(len(points)) * width
        near = index.search(points, k, starts, starts + proposed.counts, scales, ids)
        chosen = np.where(near.rows < 0, -1, positions.take(near.rows))
        proven = (proposed.counts < width) | (near.distances[:, -1] < proposed.distances[:, -1])
        return Neighbors(chosen, near.distances, near.counts, proposed.device), proven

    def _first(self, queries: FoldQueries) -> int:
        """Early enough for any fold of this core, so that one pool serves them all."""
        lo, hi = int(self.cores.lo[self.number]), int(self.cores.hi[self.number])
        return min(int(queries.lo.min()), max(0, lo - (hi - lo) // 8))

    def _add_the_rest(
        self, queries: FoldQueries, positions: Ints, points: Floats, rows: Floats
    ) -> None:
        """Turn the core's midranks, of (m, d) points and (m, width, d) rows, into the folds'."""
        values = self.folds.fitted.history.values.take(np.maximum(positions, 0), axis=0)

        def add(task: tuple[int, Ints]) -> None:
            fold, members = task
            ordered = self._rest(fold)
            both = np.concatenate([queries.values[members, None], values[members]], axis=1)
            ranks = midranks(ordered, both.reshape(-1, len(ordered))).reshape(both.shape)
            points[members] += ranks[:, 0]
            rows[members] += ranks[:, 1:]

        threads.run(add, by_id(queries.fold_ids))

    def _rest(self, fold: int) -> Floats:
        """The sorted values of the fold's rows outside the core."""
        fitted, lo, hi = self.folds.fitted, int(self.folds.lo[fold]), int(self.folds.hi[fold])
        values, first, last = (
            fitted.history.values,
            self.cores.lo[self.number],
            self.cores.hi[self.number],
        )
        return fitted.cache.get(
            (fitted.token, "rest", lo, hi),
            lambda: sort_columns(np.concatenate([values[lo:first], values[last:hi]])),
        )
