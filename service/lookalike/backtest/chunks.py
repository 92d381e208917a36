"""Cutting a backtest into chunks: large enough to feed a GPU, short enough to be cancelled."""

import numpy as np

from lookalike.arrays import Ints
from lookalike.backtest.grid import GridModels
from lookalike.forecast import Fitted, nested_folds
from lookalike.forecast.novelty import SAMPLE
from lookalike.runtime import threads

# Each of these fills a chunk: about a third of a second, and a few hundred megabytes at most.
_SCANNED_PER_THREAD = 30 * 10**9  # values: rows in range times features
_SCANNED_ON_A_GPU = 2 * 10**12
_RELEARNED = 3 * 10**6  # values, of folds that each need a sort or a copy of their own
_KEPT_PER_THREAD = 2**20  # neighbours and other numbers per row
_MAX_KEPT = 2**22
_WIDEST_SPACING = 16  # how many times wider a search under `spacing` tends to grow


def chunks(models: GridModels, positions: Ints) -> list[Ints]:
    """Consecutive runs of `positions`, of about equal cost."""
    main = models.main
    searched = [main, *(one.fitted for one in models.searches if one.positions is not None)]
    features = sum(one.width for one in searched)
    relearned = sum(map(_relearned, searched))
    lengths, new_folds = _sizes(main, positions)
    most_scanned, most_kept = _limits(main, int(lengths.sum()), features)
    search = lengths * (features / most_scanned) + _kept(models, len(searched)) / most_kept
    costs = search * (1 + SAMPLE * (new_folds > 0)) + new_folds * (relearned / _RELEARNED)
    return np.split(positions, np.flatnonzero(np.diff(costs.cumsum().astype(np.int64))) + 1)


def _sizes(fitted: Fitted, positions: Ints) -> tuple[Ints, Ints]:
    """How many rows each row searches; and its fold's rows, if it is the fold's first, or 0."""
    history = fitted.history
    ranges = fitted.schedule.locate(history.times[positions])
    groups = np.zeros(1) if history.groups is None else history.groups[positions]
    lo, hi = fitted.layout.ranges(ranges.lo, ranges.hi, groups.astype(np.int64))
    first = np.r_[True, ranges.cutoffs[1:] != ranges.cutoffs[:-1]]
    return hi - lo, (ranges.fold_hi - ranges.fold_lo) * first


def _limits(fitted: Fitted, work: int, features: int) -> tuple[int, int]:
    route = fitted.backend.route(work, features, fitted.history.count, work)
    if route is not None and route.device != "cpu":
        return _SCANNED_ON_A_GPU, _MAX_KEPT
    count = threads.count()
    return _SCANNED_PER_THREAD * count, min(_MAX_KEPT, _KEPT_PER_THREAD * count)


def _relearned(fitted: Fitted) -> float:
    """The values that each row of a new fold costs."""
    if nested_folds.suits(fitted):
        return fitted.width * nested_folds.REST
    return fitted.width * fitted.relearns


def _kept(models: GridModels, searches: int) -> int:
    main, classes = models.main, models.main.history.classes
    widening = (
        _WIDEST_SPACING if main.spec.episodes else min(1 + main.spec.spacing, _WIDEST_SPACING)
    )
    width = max(main.summary.k, models.largest_k) * widening
    others = main.width + (0 if classes is None else len(classes))
    others += len(main.history.outcomes) * (len(main.spec.quantiles) + 12)
    return width * searches + len(models.searches) * len(models.settings) + others
