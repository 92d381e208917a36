"""Weights, averages and votes over the first k neighbours of a search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.forecast.baselines import mean_targets
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.specs.models import Weights

_ROUNDING = 1e-12  # sums of weights this close, relatively, are equal
_TASK_CELLS = 2**14  # a task's temporary arrays stay in the L2 cache
_KERNEL_CELLS = 2**17  # for tasks that make none


@dataclass(frozen=True, eq=False)
class Weighted:
    """Each query's first `used` neighbours. `weights` is 1 for the nearest and 0 past `used`."""

    found: Neighborhoods
    used: Ints  # (m,)
    positions: Ints  # (m, k)
    weights: Floats  # (m, k)

    @classmethod
    def of(cls, found: Neighborhoods, k: int, weights: Weights) -> Self:
        used, positions = found.used(k), found.positions[:, :k]
        out = cls(found, used, positions, np.empty(positions.shape))
        inverse = weights == "distance"
        out.each(
            lambda p: _weigh(found.distances[p], used[p], inverse, out.weights[p]), _KERNEL_CELLS
        )
        return out

    def each(self, task: Callable[[slice], None], cells: int = _TASK_CELLS) -> None:
        """Run `task` over slices of the queries, in parallel."""
        size, k = self.positions.shape
        step = max(1, cells // k)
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
    """The regression forecast, with the spread of the neighbours' targets."""
    levels = [*near.found.folds.fitted.spec.quantiles, 0.5]
    means, quantiles, std = _means(near), _quantiles(near, levels), np.empty(len(near.used))
    targets = near.found.folds.fitted.history.targets
    near.each(
        lambda p: _deviation(targets, near.found.positions[p], near.weights[p], means[p], std[p])
    )
    median = near.found.folds.fitted.spec.aggregation == "median"
    return Averages(_shrunk(near, quantiles[:, -1] if median else means), std, quantiles[:, :-1])


def prediction(near: Weighted) -> Floats:
    """`average(near).prediction`, for a fraction of the cost."""
    median = near.found.folds.fitted.spec.aggregation == "median"
    return _shrunk(near, _quantiles(near, [0.5])[:, 0] if median else _means(near))


def vote(near: Weighted) -> Votes:
    """The classification forecast. Among tied classes, the one with the nearest neighbour wins."""
    history = near.found.folds.fitted.history
    assert history.classes is not None
    (size, k), count = near.positions.shape, len(history.classes)
    winners, ties = np.empty(size, np.int64), np.empty(size, np.bool_)
    classes, shares = np.empty((size, k), np.int64), np.zeros((size, k))

    def task(part: slice) -> None:
        weights = near.weights[part]
        _classes(history.targets, near.found.positions[part], weights, classes[part])
        _count(classes[part], weights, np.zeros(count), shares[part], winners[part], ties[part])

    near.each(task, _KERNEL_CELLS)
    return Votes(winners, ties, classes, shares)


def _means(near: Weighted) -> Floats:
    targets, out = near.found.folds.fitted.history.targets, np.empty(len(near.used))
    near.each(
        lambda p: _mean(targets, near.found.positions[p], near.weights[p], out[p]), _KERNEL_CELLS
    )
    return out


def _quantiles(near: Weighted, wanted: list[float]) -> Floats:
    levels, rising = np.array(wanted), np.argsort(wanted)
    out = np.empty((len(near.used), len(levels)))

    def task(part: slice) -> None:
        weights = near.weights[part]
        # Hiding the padding keeps its arbitrary values from reordering equal targets.
        targets = np.where(weights > 0, near.targets(part), np.inf)
        _invert_cdf(targets, weights, targets.argsort(), levels, rising, out[part])

    near.each(task)
    return out


def _shrunk(near: Weighted, values: Floats) -> Floats:
    share = near.found.folds.fitted.spec.shrinkage
    return (1 - share) * values + share * mean_targets(near.found) if share else values


@kernel
def _weigh(distances: Floats, used: Ints, inverse: bool, out: Floats) -> None:
    for i in range(len(out)):
        nearest = distances[i, 0]
        for j in range(out.shape[1]):
            # Relative to the nearest, 1 / d cannot overflow, and exact matches take all the weight.
            weight = nearest / distances[i, j] if inverse and distances[i, j] > 0 else 1.0
            out[i, j] = weight if j < used[i] else 0.0


@kernel
def _mean(targets: Floats, positions: Ints, weights: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = weighted = 0.0
        first, same = targets[positions[i, 0]], True
        for j in range(weights.shape[1]):
            if weights[i, j] > 0:
                target = targets[positions[i, j]]
                total += weights[i, j]
                weighted += weights[i, j] * target
                same &= target == first
        out[i] = first if same and total > 0 else weighted / total


@kernel
def _deviation(
    targets: Floats, positions: Ints, weights: Floats, means: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        total = squares = 0.0
        for j in range(weights.shape[1]):
            if weights[i, j] > 0:
                gap = targets[positions[i, j]] - means[i]
                total += weights[i, j]
                squares += weights[i, j] * gap * gap
        out[i] = np.sqrt(squares / total)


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
def _classes(targets: Floats, positions: Ints, weights: Floats, out: Ints) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = np.int64(targets[positions[i, j]]) if weights[i, j] > 0 else 0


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
