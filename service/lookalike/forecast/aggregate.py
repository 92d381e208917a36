"""Weights, averages and votes over the first k neighbours of a search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike import threads
from lookalike.compiled import kernel
from lookalike.forecast.arrays import Floats, Ints, Mask
from lookalike.forecast.finding import Found
from lookalike.forecast.means import mean_targets
from lookalike.specs.models import Weights

_ROUNDING = 1e-12  # sums of weights this close, relatively, are equal
_TASK_CELLS = 2**14  # a task's temporary arrays stay in the L2 cache


@dataclass(frozen=True, eq=False)
class Weighted:
    """Each query's first `used` neighbours. `weights` is 1 for the nearest and 0 past `used`."""

    found: Found
    used: Ints  # (m,)
    positions: Ints  # (m, k)
    weights: Floats  # (m, k)

    @classmethod
    def of(cls, found: Found, k: int, weights: Weights) -> Self:
        used, positions = found.used(k), found.positions[:, :k]
        out = cls(found, used, positions, np.empty(positions.shape))
        inverse = weights == "distance"
        out.each(lambda part: _weigh(found.distances[part], used[part], inverse, out.weights[part]))
        return out

    def each(self, task: Callable[[slice], None]) -> None:
        """Run `task` over slices of the queries, in parallel."""
        size, k = self.positions.shape
        step = max(1, _TASK_CELLS // k)
        threads.run(task, [slice(start, start + step) for start in range(0, max(1, size), step)])

    def targets(self, part: slice) -> Floats:
        """The neighbours' targets; arbitrary past `used`."""
        return self.found.folds.fitted.history.targets.take(self.positions[part])


@dataclass(frozen=True, eq=False)
class Averages:
    """NaN for a query with no forecast."""

    prediction: Floats  # (m,)
    std: Floats  # (m,)
    quantiles: Floats  # (m, levels)


@dataclass(frozen=True, eq=False)
class Votes:
    """Classes are places in `History.classes`."""

    winners: Ints  # (m,); -1 for a query with no forecast
    ties: Mask  # (m,)
    classes: Ints  # (m, k), of the neighbours
    shares: Floats  # (m, k): a class's share of the votes at its nearest neighbour, elsewhere 0


def average(near: Weighted) -> Averages:
    """The regression forecast, under the model's `aggregation` and `shrinkage`."""
    spec = near.found.folds.fitted.spec
    levels = np.array([*spec.quantiles, 0.5])
    rising = np.argsort(levels)
    moments, quantiles = np.empty((len(near.used), 2)), np.empty((len(near.used), len(levels)))

    def task(part: slice) -> None:
        weights = near.weights[part]
        # Hiding the padding keeps its arbitrary values from reordering equal targets.
        targets = np.where(weights > 0, near.targets(part), np.inf)
        _spread(targets, weights, moments[part])
        _invert_cdf(targets, weights, targets.argsort(), levels, rising, quantiles[part])

    near.each(task)
    prediction = quantiles[:, -1] if spec.aggregation == "median" else moments[:, 0]
    if spec.shrinkage:
        prediction = (1 - spec.shrinkage) * prediction + spec.shrinkage * mean_targets(near.found)
    return Averages(prediction, moments[:, 1], quantiles[:, :-1])


def vote(near: Weighted) -> Votes:
    """The classification forecast. Among tied classes, the one with the nearest neighbour wins."""
    names = near.found.folds.fitted.history.classes
    assert names is not None
    (size, k), count = near.positions.shape, len(names)
    winners, ties = np.empty(size, np.int64), np.empty(size, np.bool_)
    classes, shares = np.empty((size, k), np.int64), np.zeros((size, k))

    def task(part: slice) -> None:
        weights = near.weights[part]
        classes[part] = np.where(weights > 0, near.targets(part), 0)
        _count(classes[part], weights, np.zeros(count), shares[part], winners[part], ties[part])

    near.each(task)
    return Votes(winners, ties, classes, shares)


@kernel
def _weigh(distances: Floats, used: Ints, inverse: bool, out: Floats) -> None:
    for i in range(len(out)):
        nearest = distances[i, 0]
        for j in range(out.shape[1]):
            # Relative to the nearest, 1 / d cannot overflow, and exact matches take all the weight.
            weight = nearest / distances[i, j] if inverse and distances[i, j] > 0 else 1.0
            out[i, j] = weight if j < used[i] else 0.0


@kernel
def _spread(targets: Floats, weights: Floats, out: Floats) -> None:
    """The weighted mean and population deviation."""
    for i in range(len(out)):
        total = weighted = squares = 0.0
        same = True
        for j in range(targets.shape[1]):
            if weights[i, j] > 0:
                total += weights[i, j]
                weighted += weights[i, j] * targets[i, j]
                same &= targets[i, j] == targets[i, 0]
        mean = targets[i, 0] if same and total > 0 else weighted / total
        for j in range(targets.shape[1]):
            if weights[i, j] > 0:
                squares += weights[i, j] * (targets[i, j] - mean) * (targets[i, j] - mean)
        out[i, 0], out[i, 1] = mean, np.sqrt(squares / total)


@kernel
def _invert_cdf(
    targets: Floats, weights: Floats, order: Ints, levels: Floats, rising: Ints, out: Floats
) -> None:
    """For each level, the smallest target with that share of the weight at or below it."""
    k = targets.shape[1]
    for i in range(len(out)):
        total = 0.0
        for j in range(k):
            total += weights[i, order[i, j]]
        place, below = 0, weights[i, order[i, 0]]
        for level in rising:
            while below < levels[level] * total * (1 - _ROUNDING) and place + 1 < k:
                place += 1
                below += weights[i, order[i, place]]
            out[i, level] = targets[i, order[i, place]] if total > 0 else np.nan


@kernel
def _count(
    classes: Ints, weights: Floats, tally: Floats, shares: Floats, winners: Ints, ties: Mask
) -> None:
    for i in range(len(classes)):
        total = most = 0.0
        for j in range(classes.shape[1]):
            total += weights[i, j]
            tally[classes[i, j]] += weights[i, j]
            most = max(most, tally[classes[i, j]])
        winners[i], ties[i] = -1, False
        for j in range(classes.shape[1]):
            votes = tally[classes[i, j]]
            if votes > 0:
                shares[i, j], tally[classes[i, j]] = votes / total, 0.0
                if votes >= most * (1 - _ROUNDING):
                    ties[i] = winners[i] >= 0
                    winners[i] = winners[i] if ties[i] else classes[i, j]
