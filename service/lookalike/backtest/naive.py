"""Benchmarks that use no features: the latest known label, and the classes' base rates."""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.forecast import Fitted, Neighborhoods
from lookalike.forecast.history import usable_times
from lookalike.runtime.jit import kernel


def latest_labels(fitted: Fitted, positions: Ints) -> Floats:
    """The label of the entity's newest row that was usable at each row's time; NaN if none was."""
    return fitted.cache.get((fitted.token, "latest"), lambda: _latest(fitted))[positions]


def base_rates(found: Neighborhoods, classes: int) -> Floats:
    """(m, classes): each class's share of each query's range; 0 if that is empty."""
    fitted = found.folds.fitted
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
