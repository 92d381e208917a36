"""How far a query's neighbours are, compared with what was usual in its fold.

The usual is the median k-th distance of a few of the fold's later rows, each searched among the
fold's rows that were usable at its own time, as a query would have been.
"""

from functools import partial

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.folds import Folds
from lookalike.forecast.neighborhoods import Neighborhoods, nearest, stored

SAMPLE = 16
_NEIGHBORS_AT_ONCE = 2**20


def novelty(found: Neighborhoods, k: int) -> Floats:
    """The k-th distance over the fold's usual one; NaN where either is undefined."""
    enough = found.counts >= k
    if not enough.any():
        return np.full(len(enough), np.nan)
    measure, step = partial(_measure, found.fitted, k), max(1, _NEIGHBORS_AT_ONCE // (SAMPLE * k))
    usual = found.folds.remembered(("usual", k), measure, step)[found.fold_ids]
    distances = found.distances[:, k - 1].copy()
    with np.errstate(all="ignore"):
        ratios = np.where((distances == 0) & (usual == 0), 1.0, distances / usual)
    return np.where(enough & (ratios < np.inf), ratios, np.nan)


def _measure(fitted: Fitted, k: int, lo: Ints, hi: Ints) -> Floats:
    ids = np.repeat(np.arange(len(lo)), SAMPLE)
    # An untimed table's order means nothing, so its sample spans all the rows.
    reach = (hi - lo) // 2 if fitted.timed else hi - lo
    back = reach[:, None] * np.arange(SAMPLE) // SAMPLE
    sample = stored(fitted, (hi[:, None] - 1 - back).ravel())
    if fitted.timed:
        ends = np.maximum(lo[ids], fitted.schedule.usable(sample.as_of)[1])
    else:
        ends, k = hi[ids], k + 1  # each row finds itself first
    queries = sample.within(lo[ids], ends, ids)
    distances = nearest(Folds(fitted, lo, hi), queries, k).distances[:, -1]
    ordered = np.sort(distances.reshape(len(lo), SAMPLE))
    sizes = (ordered < np.inf).sum(axis=1)
    return np.where(sizes > 0, ordered[np.arange(len(lo)), sizes // 2], np.nan)
