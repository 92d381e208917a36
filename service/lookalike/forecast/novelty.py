"""How far a query's neighbours are, compared with what was usual in its fold.

The usual is the median k-th distance of a few of the fold's later rows, each searched among the
fold's rows that were usable at its own time, as a query would have been.
"""

from dataclasses import dataclass, field

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.folds import FoldQueries, Folds
from lookalike.forecast.neighborhoods import Neighborhoods, nearest, stored

SAMPLE = 16
_NEIGHBORS_AT_ONCE = 2**20
_ENTRY_BYTES = 200


@dataclass(frozen=True, eq=False)
class _Usual:
    """Distances by fold, filled in as folds are met. Threads that race write the same values."""

    nbytes: int
    distances: dict[tuple[int, int], float] = field(default_factory=dict)


def novelty(found: Neighborhoods, k: int) -> Floats:
    """The k-th distance over the fold's usual one; NaN where either is undefined."""
    out = np.full(len(found.counts), np.nan)
    enough = np.flatnonzero(found.counts >= k)
    if len(enough):
        distances = found.distances[enough, k - 1]
        usual = _usual(found.folds, k)[found.fold_ids[enough]]
        with np.errstate(all="ignore"):
            ratios = np.where((distances == 0) & (usual == 0), 1.0, distances / usual)
        out[enough] = np.where(ratios < np.inf, ratios, np.nan)
    return out


def _usual(folds: Folds, k: int) -> Floats:
    fitted = folds.fitted
    size = _ENTRY_BYTES * min(fitted.summary.cutoffs, 2 * fitted.history.count)
    known = fitted.cache.get((fitted.token, "usual", k), lambda: _Usual(size)).distances
    keys = list(zip(folds.lo.tolist(), folds.hi.tolist(), strict=True))
    new = [key for key in keys if key not in known]
    step = max(1, _NEIGHBORS_AT_ONCE // (SAMPLE * k))
    for start in range(0, len(new), step):
        some = new[start : start + step]
        lo, hi = np.array(list(zip(*some, strict=True)))
        known.update(zip(some, _measure(fitted, lo, hi, k).tolist(), strict=True))
    return np.array([known[key] for key in keys])


def _measure(fitted: Fitted, lo: Ints, hi: Ints, k: int) -> Floats:
    ids = np.repeat(np.arange(len(lo)), SAMPLE)
    # An untimed table's order means nothing, so its sample spans all the rows.
    reach = (hi - lo) // 2 if fitted.timed else hi - lo
    back = reach[:, None] * np.arange(SAMPLE) // SAMPLE
    sample = stored(fitted, (hi[:, None] - 1 - back).ravel())
    if fitted.timed:
        ends = np.maximum(lo[ids], fitted.schedule.usable(sample.as_of)[1])
    else:
        ends, k = hi[ids], k + 1  # each row finds itself first
    queries = FoldQueries(sample.values, lo[ids], ends, sample.groups, ids)
    distances = nearest(Folds(fitted, lo, hi), queries, k).distances[:, -1]
    ordered = np.sort(distances.reshape(len(lo), SAMPLE))
    sizes = (ordered < np.inf).sum(axis=1)
    return np.where(sizes > 0, ordered[np.arange(len(lo)), sizes // 2], np.nan)
