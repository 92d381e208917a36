"""How much two entities' labels move together, learned from a sample of a fold's rows.

It is the slope of the products of centred labels on the overlap of their periods, over pairs of
rows that became usable together: for equal periods, their intraclass correlation.
"""

from functools import cache, partial

import numpy as np

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.forecast.history import History
from lookalike.forecast.neighborhoods import Neighborhoods

_TIMES = 512  # sampled from a fold,
_ROWS = 8  # with this many rows of each
_FIRST, _SECOND = np.triu_indices(_ROWS, 1)


def comovement(found: Neighborhoods) -> Floats:
    """For each query's fold: from 0 for unrelated entities to 1 for copies of one series."""
    fitted = found.fitted
    if fitted.history.entity_names is None or not fitted.timed:
        return np.zeros(len(found.fold_ids))
    by_fold = found.folds.remembered(
        ("comovement", fitted.number), partial(_measure, fitted.history), 1
    )
    return np.append(by_fold, 0.0)[found.fold_ids]


def _measure(history: History, lo: Ints, hi: Ints) -> Floats:
    return np.array([_slope(history, _sample(history, *ends)) for ends in zip(lo, hi, strict=True)])


@cache
def _draws() -> Floats:
    return np.random.default_rng(0).random((1 + _ROWS, _TIMES))


def _sample(history: History, lo: int, hi: int) -> Ints:
    """(rows, times) positions. A row that became usable alone goes with the next one."""
    usable_at, draws = history.usable_at[lo:hi], _draws()
    times = usable_at[(draws[0] * (hi - lo)).astype(np.int64)]
    first, last = usable_at.searchsorted(times), usable_at.searchsorted(times, "right")
    places: Ints = first + (draws[1:] * np.maximum(last - first, 2)).astype(np.int64)
    return lo + np.minimum(places, hi - lo - 1)


def _slope(history: History, sample: Ints) -> float:
    entities = history.entities[sample]
    overlaps = _overlaps(history, sample) * (entities[_FIRST] != entities[_SECOND])
    products, squares = _products(history, sample)
    expected = (overlaps**2 * (squares[_FIRST] + squares[_SECOND])).sum() / 2
    if expected == 0:  # No pair overlaps, or all the labels are the same.
        return float(overlaps.any())
    return float(np.clip((overlaps * products).sum() / expected, 0, 1))


def _overlaps(history: History, sample: Ints) -> Floats:
    starts, ends = history.times[sample], history.known_at[sample]
    ends = np.maximum(np.where(ends == NEVER, starts, ends), starts + 1)
    roots = np.sqrt(ends - starts)
    common = np.minimum(ends[_FIRST], ends[_SECOND]) - np.maximum(starts[_FIRST], starts[_SECOND])
    overlaps: Floats = np.maximum(common, 0) / (roots[_FIRST] * roots[_SECOND])
    return overlaps


def _products(history: History, sample: Ints) -> tuple[Floats, Floats]:
    """Of each pair's centred labels, and of each label with itself. A class is a one-hot vector."""
    labels = history.targets[sample]
    if history.classes is None:
        labels -= labels[0, 0]  # so that equal labels leave no rounding
        labels -= labels.mean()
        return labels[_FIRST] * labels[_SECOND], labels * labels
    codes = labels.astype(np.int64)
    shares = np.bincount(codes.ravel())[codes] / codes.size
    offsets = shares - shares.mean() / 2
    same = codes[_FIRST] == codes[_SECOND]
    return same - (offsets[_FIRST] + offsets[_SECOND]), 1 - 2 * offsets
