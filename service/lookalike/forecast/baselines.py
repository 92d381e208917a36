"""Forecasts that use no features: the historical mean, base rates and the latest known label."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.groups import GroupOrder
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.history import usable_times
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class RunningTotals:
    """Sums of a group's earlier values, so that no later row changes a mean's rounding."""

    layout: GroupOrder
    values: Floats
    totals: Floats  # (n, 2): the sum before each value, and its rounding error

    @classmethod
    def of(cls, fitted: Fitted, values: Floats) -> Self:
        """`values` are by position in `fitted.history`."""
        arranged = fitted.layout.arrange(values)
        return cls(fitted.layout, arranged, _accumulate(arranged, fitted.layout.group_starts()))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.totals.nbytes

    def means(self, found: Neighborhoods) -> Floats:
        """Over each query's range, within its group; NaN if that is empty."""
        lo, hi = self.layout.ranges(found.ranges.lo, found.ranges.hi, found.batch.groups)
        parts = self.totals[hi - 1] - self.totals.take(lo, axis=0, mode="clip")
        sums = parts[:, 0] + (parts[:, 1] + self.values[hi - 1])
        return np.where(hi > lo, sums / np.maximum(hi - lo, 1), np.nan)


def mean_targets(found: Neighborhoods) -> Floats:
    """The mean target over each query's range."""
    return range_means(found, "targets", lambda: found.fitted.history.targets)


def range_means(found: Neighborhoods, name: str, values: Callable[[], Floats]) -> Floats:
    """The mean over each query's range of values by position, which `name` stands for."""
    fitted = found.fitted
    key = (fitted.token, "totals", name)
    return fitted.cache.get(key, lambda: RunningTotals.of(fitted, values())).means(found)


def latest_labels(fitted: Fitted, positions: Ints) -> Floats:
    """The label of the entity's newest row that was usable at each row's time; NaN if none was."""
    return fitted.cache.get((fitted.token, "latest"), lambda: _latest(fitted))[positions]


def base_rates(found: Neighborhoods, classes: int) -> Floats:
    """(m, classes): each class's share of each query's range; 0 if that is empty."""
    fitted = found.fitted
    layout, count = fitted.layout, fitted.history.count

    def build() -> Ints:
        """Ascending keys: class * rows + place in the model's layout."""
        codes = layout.arrange(fitted.history.targets).astype(np.int64)
        return np.sort(codes * count + np.arange(count))

    keys = fitted.cache.get((fitted.token, "by class"), build)
    lo, hi = layout.ranges(found.ranges.lo, found.ranges.hi, found.batch.groups)
    starts = np.arange(classes)[:, None] * count
    counts = keys.searchsorted(starts + hi) - keys.searchsorted(starts + lo)
    rates: Floats = (counts / np.maximum(hi - lo, 1)).T
    return rates


def _latest(fitted: Fitted) -> Floats:
    history = fitted.history
    order = np.argsort(history.bars)
    times, entities = history.times[order], history.entities[order]
    usable_at = usable_times(times, history.known_at[order], fitted.spec.embargo)
    starts = np.r_[0, np.flatnonzero(np.diff(entities)) + 1, len(order)]
    labels = np.empty(len(order))
    labels[order] = _carry(times, usable_at, history.targets[order], starts)
    return labels


@kernel
def _carry(times: Ints, usable_at: Ints, targets: Floats, starts: Ints) -> Floats:
    """The arrays run by entity, each from its place in `starts`, and then by time."""
    out, arriving = np.empty(len(times)), np.full(len(times), -1)
    for entity in range(len(starts) - 1):
        stop, newest = starts[entity + 1], -1
        for i in range(starts[entity], stop):
            newest = max(newest, arriving[i])
            out[i] = targets[newest] if newest >= 0 else np.nan
            first = i + np.searchsorted(times[i:stop], usable_at[i])
            if first < stop and not np.isnan(targets[i]):
                arriving[first] = i
    return out


@kernel
def _accumulate(values: Floats, starts: Ints) -> Floats:
    out = np.empty((len(values), 2))
    for group in range(len(starts) - 1):
        total = error = 0.0
        for i in range(starts[group], starts[group + 1]):
            out[i, 0], out[i, 1] = total, error
            grown = total + values[i]
            added = grown - total  # Knuth's two-sum recovers exactly what `grown` lost
            error += (total - (grown - added)) + (values[i] - added)
            total = grown
    return out
