"""The one path from states and times to neighbours, for predictions and backtests alike."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.groups import nothing_found, record
from lookalike.forecast.estimators import WeightedNeighbors, weigh
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.fold_search import search
from lookalike.forecast.folds import FoldQueries, Folds
from lookalike.forecast.schedule import Ranges
from lookalike.forecast.spacing import spaced
from lookalike.search import Neighbors
from lookalike.specs.models import PLAIN_K, Weights

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class QueryBatch:
    """Queries as arrays."""

    values: Floats  # (m, d), as in `History.values`
    as_of: Ints  # `NEVER` for the live fold
    groups: Ints  # under `within`, places in `History.group_names` or -1; otherwise 0
    units: Floats | None = None  # as in `Scaled`; None for vectors that were sent
    paths: Floats | None = None  # (m, any), as in `Paths.points`

    def __len__(self) -> int:
        return len(self.as_of)

    def __getitem__(self, part: slice) -> "QueryBatch":
        arrays = {name: one[part] for name, one in vars(self).items() if one is not None}
        return QueryBatch(**arrays)

    def within(self, lo: Ints, hi: Ints, fold_ids: Ints) -> FoldQueries:
        """Searches of these ranges, under these folds."""
        return FoldQueries(self.values, self.paths, self.as_of, lo, hi, self.groups, fold_ids)


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """One search. Its first k columns are what a search for k would have found."""

    fitted: Fitted
    batch: QueryBatch
    ranges: Ranges
    folds: Folds
    fold_ids: Ints  # (m,) places in `folds`; -1 with no fold, or a missing feature under `drop`
    positions: Ints  # (m, k) in `History`, nearest first; -1 past `counts`
    distances: Floats  # (m, k); infinite past `counts`
    counts: Ints  # (m,)
    device: str
    widest: Ints | None  # (m,), where k is learned: the most neighbours that the fold allows
    memo: dict[Hashable, Any] = field(default_factory=dict)  # what its outcomes have in common

    def by_outcome(self) -> list["Neighborhoods"]:
        """The same search, as each of the model's outcomes sees it."""
        if not self.fitted.history.outcomes:
            return [self]
        return [replace(self, fitted=one) for one in self.fitted.by_outcome()]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Made for the first of several outcomes that asks, and kept for the others."""
        if self.fitted.whole is None:
            return make()
        if key not in self.memo:
            self.memo[key] = make()
        return cast(T, self.memo[key])

    def used(self, k: int | None) -> Ints:
        """How many of its first k neighbours make each forecast: 0 if there is none.

        Where k is learned, how many it may take.
        """
        limit = self.fitted.spec.max_distance
        if k is None:
            assert self.widest is not None
            if limit is None and (self.distances[:, -1] < np.inf).all():
                return np.asarray(np.minimum(self.widest, self.counts))
            within = self.distances < np.inf if limit is None else self.distances <= limit
            return np.asarray(np.minimum(self.widest, within.sum(axis=1)))
        if k > self.distances.shape[1]:
            return np.zeros(len(self.counts), np.int64)
        if limit is None:
            return np.where(self.distances[:, k - 1] < np.inf, k, 0)
        return np.where(self.counts >= k, (self.distances[:, :k] <= limit).sum(axis=1), 0)


def stored(fitted: Fitted, positions: Ints) -> QueryBatch:
    """The states at these positions of `fitted.history`, each as of its own time."""
    history = fitted.history
    groups = np.zeros(len(positions)) if history.groups is None else history.groups[positions]
    values = history.values.take(positions, axis=0)
    units = None if history.units is None else history.units[positions]
    paths = None if history.paths is None else history.paths.points(history.bars[positions])
    return QueryBatch(values, history.times[positions], groups.astype(np.int64), units, paths)


def find(fitted: Fitted, batch: QueryBatch, k: int | None, at_least: int = 1) -> Neighborhoods:
    """Up to k neighbours of each query, among the rows usable as of its time.

    With no k, as many as a calibrated forecast may take, and `at_least` that many.
    Memory grows with `len(batch) * k`, so pass a long batch in parts.
    """
    ranges = fitted.schedule.locate(batch.as_of)
    searchable = ranges.fold_hi > ranges.fold_lo
    if not fitted.distance.fills and np.isnan(batch.values).any():
        searchable &= ~np.isnan(batch.values).any(axis=1)
    chosen = np.flatnonzero(searchable)
    folds, ids = Folds.of(fitted, ranges.fold_lo[chosen], ranges.fold_hi[chosen])
    fold_ids = np.full(len(batch), -1)
    fold_ids[chosen] = ids
    widest = None
    if k is None:
        widest = np.r_[fitted.periods.widest(folds.lo, folds.hi, fitted.spec), 0][fold_ids]
        k = int(widest.max(initial=1 if fitted.spec.episodes else PLAIN_K))
    k = min(max(k, at_least), fitted.history.count)
    queries = batch.within(ranges.lo, ranges.hi, fold_ids)
    if len(chosen) == len(batch):
        found = nearest(folds, queries, k)
        device = found.device
    else:
        found = nothing_found(len(batch), k)
        device = record(found, chosen, nearest(folds, queries[chosen], k), "cpu")
    return Neighborhoods(
        fitted,
        batch,
        ranges,
        folds,
        fold_ids,
        found.rows,
        found.distances,
        found.counts,
        device,
        widest,
    )


def nearest(folds: Folds, queries: FoldQueries, k: int) -> Neighbors:
    """The k neighbours of each query, under its fold and the model's `spacing` or `episodes`."""
    spec = folds.fitted.spec
    return (spaced if spec.spacing or spec.episodes else search)(folds, queries, k)


def weighted(found: Neighborhoods, k: int, weights: Weights, used: Ints) -> WeightedNeighbors:
    """The first k neighbours of a search as estimators take them, with no weight past `used`."""
    history = found.fitted.history
    positions, cells = found.once(
        ("weights", k, weights, used.tobytes()),
        lambda: (
            np.ascontiguousarray(found.positions[:, :k]),
            weigh(found.distances, used, k, weights),
        ),
    )
    return WeightedNeighbors(positions, cells, history.targets, history.values, found.batch.values)
