"""The model's own earlier forecasts beside their outcomes, for a bounded sample of its rows.

The sample thins as the history grows: each doubling of the rows adds the same number. Which rows
it holds depends on their positions alone, so later rows change nothing in it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.forecast.analogy import CANDIDATES, Analogy
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.neighborhoods import find, stored
from lookalike.specs.models import Weights

_PER_DOUBLING = 2048
_DOUBLINGS = 4  # that a fold learns from; older rows are at most an eighth of its own
_FEWEST_ROWS = 30  # a forecast from fewer says nothing of later ones
_NEIGHBORS_AT_ONCE = 2**20
_GOLDEN = 0x9E3779B1  # spreads the sample over entities and weekdays, whatever their number


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """Forecasts of r stored rows, each as of its own time, in order of position.

    A *gap* is a candidate's forecast less the baseline, and a *miss* the outcome less the baseline.
    """

    positions: Ints
    strides: Floats  # how many rows each stands for
    gaps: Floats  # (r, candidates); of the last class, for classes
    misses: Floats
    squares: Floats  # (r, candidates): gap times gap, in units
    products: Floats  # (r, candidates): gap times miss, in units
    baselines: Floats
    scales: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in parts), strict=True)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def __getitem__(self, chosen: slice | Ints) -> "TrackRecord":
        return TrackRecord(*(array[chosen] for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class _Doubling:
    by_outcome: list[TrackRecord]

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in self.by_outcome)


def track_record(fitted: Fitted, k: int | None, weights: Weights, stop: int) -> TrackRecord:
    """Of rows before position `stop`: those whose labels had ended by a fold's cutoff."""

    model = fitted.whole or fitted  # One search serves all its outcomes.

    def part(doubling: int) -> TrackRecord:
        key = (model.token, "track record", k, weights, doubling)
        measured = model.cache.get(key, lambda: _measure(model, k, weights, doubling))
        return measured.by_outcome[fitted.number]

    last = max(0, ((stop - 1) // _PER_DOUBLING).bit_length() - 1)
    whole = TrackRecord.joined(
        [part(one) for one in range(max(0, last + 1 - _DOUBLINGS), last + 1)]
    )
    return whole[: whole.positions.searchsorted(stop)]


def _measure(fitted: Fitted, k: int | None, weights: Weights, doubling: int) -> _Doubling:
    stride = 1 << doubling
    cells = np.arange(_PER_DOUBLING if doubling else 0, 2 * _PER_DOUBLING)
    positions = cells * stride + (cells * _GOLDEN % 2**32 * stride >> 32)
    positions = positions[positions < fitted.history.count]
    step = max(1, _NEIGHBORS_AT_ONCE // (k or fitted.summary.k))
    parts = []
    for start in range(0, max(1, len(positions)), step):
        run = positions[start : start + step]
        each = find(fitted, stored(fitted, run), k).by_outcome()
        parts.append([_forecast(Analogy.of(one, k, weights), run, stride, k) for one in each])
    return _Doubling([TrackRecord.joined(list(own)) for own in zip(*parts, strict=True)])


def _forecast(analogy: Analogy, positions: Ints, stride: int, k: int | None) -> TrackRecord:
    fitted = analogy.found.fitted
    baseline, targets = analogy.baseline(), fitted.history.targets[positions, None]
    is_number = fitted.history.classes is None
    misses = (targets if is_number else targets == np.arange(baseline.shape[1])) - baseline
    widest, areas = analogy.neighbors(0), np.square(analogy.units)
    gaps, squares, products = np.empty((3, len(positions), 1 if k else CANDIDATES))
    for one in range(gaps.shape[1]):
        gap = analogy.estimate(analogy.neighbors(one) if one else widest) - baseline
        gaps[:, one] = gap[:, -1]
        # Added in turn, so that a class which first comes later changes no rounding.
        squares[:, one] = (gap * gap).cumsum(axis=1)[:, -1] / areas
        products[:, one] = (gap * misses).cumsum(axis=1)[:, -1] / areas
    scales = analogy.scales(widest) if is_number else analogy.units
    strides = np.full(len(positions), float(stride))
    record = TrackRecord(
        positions, strides, gaps, misses[:, -1], squares, products, baseline[:, -1], scales
    )
    ranges = analogy.found.ranges
    sound = (analogy.widest > 0) & (ranges.hi - ranges.lo >= _FEWEST_ROWS)
    return record[np.flatnonzero(sound & np.isfinite(squares + products).all(axis=1))]
