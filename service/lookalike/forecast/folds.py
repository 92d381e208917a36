"""The folds of a batch of queries, and what is learned from each on demand."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.features.distance import Transform, learn
from lookalike.features.groups import GroupOrder, Pool
from lookalike.features.moments import Moments
from lookalike.forecast.fitting import Fitted
from lookalike.runtime import cancellation, memory
from lookalike.search import Index

_ENTRY_BYTES = 200


@dataclass(frozen=True, eq=False)
class _Remembered:
    """Numbers by fold, filled in as folds are met. Threads that race write the same values."""

    nbytes: int
    values: dict[tuple[int, int], float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FoldQueries:
    """Searches to run, each with a fold: (m, d) values and (m,) arrays."""

    values: Floats
    paths: Floats | None
    as_of: Ints
    lo: Ints
    hi: Ints
    groups: Ints
    fold_ids: Ints

    def __getitem__(self, chosen: Ints) -> "FoldQueries":
        return replace(
            self, **{name: one[chosen] for name, one in vars(self).items() if one is not None}
        )


@dataclass(frozen=True, eq=False)
class Folds:
    """Distinct folds, each known by the range `[lo, hi)` of its own rows; none is empty."""

    fitted: Fitted
    lo: Ints
    hi: Ints

    @classmethod
    def of(cls, fitted: Fitted, lo: Ints, hi: Ints) -> tuple[Self, Ints]:
        """The distinct folds among these ranges, and which of them each range is."""
        keys = (lo << 32) | hi
        if (keys == keys[:1]).all():
            return cls(fitted, lo[:1], hi[:1]), np.zeros(len(keys), np.int64)
        _, firsts, ids = np.unique(keys, return_index=True, return_inverse=True)
        return cls(fitted, lo[firsts], hi[firsts]), ids

    @cached_property
    def ignored(self) -> Mask:
        """(f, d): the features that play no part in each fold."""
        ignored, paths = self.fitted.distance.ignored(self._moments), self.fitted.history.paths
        if paths is not None:
            ignored[:, list(paths.windows)] = False
        return ignored

    def remembered(
        self, name: Hashable, measure: Callable[[Ints, Ints], Floats], step: int
    ) -> Floats:
        """A number for each fold, measured once. `measure` is given `step` ranges at a time."""
        fitted = self.fitted
        size = _ENTRY_BYTES * min(fitted.summary.cutoffs, 2 * fitted.history.count)
        known = fitted.cache.get((fitted.token, name), lambda: _Remembered(size)).values
        keys = list(zip(self.lo.tolist(), self.hi.tolist(), strict=True))
        new = [key for key in keys if key not in known]
        for start in range(0, len(new), step):
            some = new[start : start + step]
            lo, hi = np.array(list(zip(*some, strict=True)))
            known.update(zip(some, measure(lo, hi).tolist(), strict=True))
        return np.array([known[key] for key in keys])

    @cached_property
    def _moments(self) -> Moments:
        fitted = self.fitted
        measure = partial(fitted.blocks.moments, self.lo, self.hi)
        if len(self.lo) != 1:
            return measure()
        ends = int(self.lo[0]), int(self.hi[0])
        if ends == fitted.schedule.live:
            return fitted.live
        return fitted.cache.get((fitted.token, "moments", ends), measure)

    @cached_property
    def scales(self) -> Floats:
        """(f, d) multipliers of gaps, under a metric that is a norm of them."""
        distance = self.fitted.distance
        if distance.scaler.midranks:
            return distance.midrank_scales(self._moments, self.hi - self.lo)
        if not distance.scaler.reads_rows:
            return distance.scales(self._moments)
        scales = [self.transform(fold).scales for fold in range(len(self.lo))]
        return np.concatenate([scale for scale in scales if scale is not None])

    def transform(self, fold: int) -> Transform:
        """What was learned from one fold's rows."""
        fitted, lo, hi = self.fitted, int(self.lo[fold]), int(self.hi[fold])

        def build() -> Transform:
            moments = Moments(*(part[fold, None].copy() for part in vars(self._moments).values()))
            rows = fitted.history.values[lo:hi]
            cancellation.check()
            sorted_bytes = 2 * rows.nbytes * fitted.distance.scaler.reads_rows
            with memory.reserved("a fold's scaler", sorted_bytes):
                return learn(rows, fitted.distance, moments)

        return fitted.cache.get((fitted.token, "transform", lo, hi), build)

    def pool(self, fold: int, transform: Transform, first: int, last: int) -> Pool:
        """An index of the fold's rows and of `[first, last)`, with room for later queries."""
        fitted, lo, hi = self.fitted, int(self.lo[fold]), int(self.hi[fold])
        step = max(256, (hi - lo) // 8)
        start = min(lo, first)
        stop = min(fitted.history.count, hi + step * (max(0, last - hi) // step + 1))

        def build() -> Pool:
            layout = GroupOrder.of(fitted.history.groups, start, stop)
            with memory.reserved("a fold's index", 28 * fitted.history.values[start:stop].size):
                rows = transform.embed(layout.arrange(fitted.history.values))
                # A view would keep the whole model in memory, uncounted, after it has gone.
                rows = np.require(rows, requirements="O")
            return Pool(layout, Index(rows, transform.metric, fitted.backend))

        return fitted.cache.get((fitted.token, "pool", lo, hi, start, stop), build)
