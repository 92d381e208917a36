"""The table of estimators, with weights, spreads and votes. All work on plain arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.specs.models import Aggregation, Weights

_ROUNDING = 1e-12  # sums of weights this close, relatively, are equal
_TASK_CELLS = 2**15  # a task's temporary arrays stay in the L2 cache
_KERNEL_CELLS = 2**17  # for tasks that make none
_BY_DISTANCE: dict[Weights, bool] = {"uniform": False, "distance": True}


@dataclass(frozen=True, eq=False)
class WeightedNeighbors:
    """Each query's neighbours among n rows. A query with no weight gets NaN from an estimator."""

    positions: Ints  # (m, k), nearest first; arbitrary where the weight is 0
    weights: Floats  # (m, k)
    targets: Floats  # (n,)
    rows: Floats  # (n, d) features, unscaled
    queries: Floats  # (m, d)

    @property
    def means(self) -> Floats:
        return self._gathered[0]

    @property
    def outcomes(self) -> Floats:
        """(m, k): the neighbours' targets; infinite where the weight is 0."""
        return self._gathered[1]

    @cached_property
    def _gathered(self) -> tuple[Floats, Floats]:
        means, outcomes = np.empty(len(self.weights)), np.empty(self.weights.shape)

        def task(part: slice) -> None:
            _gather(self.targets, self.positions[part].ravel(), outcomes[part].ravel())
            _mean(outcomes[part], self.weights[part], means[part])

        in_parts(self.weights, task, 2 * _TASK_CELLS)
        return means, outcomes


ESTIMATORS: dict[Aggregation, Callable[[WeightedNeighbors], Floats]] = {
    "mean": lambda near: near.means,
    "median": lambda near: quantiles(near, [0.5])[:, 0],
}


@dataclass(frozen=True, eq=False)
class Votes:
    """Classes are places in `History.classes`."""

    winners: Ints  # (m,); -1 for a query with no forecast
    ties: Mask  # (m,)
    classes: Ints  # (m, k), of the neighbours
    shares: Floats  # (m, k): a class's share of the votes at its nearest neighbour, elsewhere 0

    def by_class(self, count: int) -> Floats:
        """(m, count) shares of the votes."""
        out = np.zeros((len(self.winners), count))
        _by_class(self.classes, self.shares, out)
        return out


def in_parts(cells: Floats, task: Callable[[slice], None], size: int = _TASK_CELLS) -> None:
    """Run `task` in parallel, over slices of the (m, k) cells' rows with about `size` of them."""
    step = max(1, size // cells.shape[1])
    threads.run(task, [slice(start, start + step) for start in range(0, max(1, len(cells)), step)])


def weigh(distances: Floats, used: Ints, k: int, weights: Weights) -> Floats:
    """(m, k) weights: 1 for each query's nearest neighbour, and 0 past its first `used`."""
    out, inverse = np.empty(distances[:, :k].shape), _BY_DISTANCE[weights]
    in_parts(out, lambda p: _weigh(distances[p], used[p], inverse, out[p]), _KERNEL_CELLS)
    return out


def deviations(near: WeightedNeighbors) -> Floats:
    """The weighted population deviation of the neighbours' targets."""
    outcomes, weights, means = near.outcomes, near.weights, near.means
    out = np.empty(len(means))
    in_parts(
        weights, lambda p: _deviation(outcomes[p], weights[p], means[p], out[p]), _KERNEL_CELLS
    )
    return out


def quantiles(near: WeightedNeighbors, wanted: list[float]) -> Floats:
    """(m, levels): the inverse of the weighted CDF of the neighbours' targets."""
    levels, rising = np.array(wanted), np.argsort(wanted)
    outcomes, out = near.outcomes, np.empty((len(near.weights), len(levels)))

    def task(part: slice) -> None:
        targets, weights = outcomes[part], near.weights[part]
        if _uniform(weights.ravel()):
            _pick(np.sort(targets), levels, out[part])
        else:
            _invert_cdf(targets, weights, targets.argsort(), levels, rising, out[part])

    in_parts(near.weights, task)
    return out


def vote(near: WeightedNeighbors, count: int) -> Votes:
    """Among `count` classes. Of those that tie, the one with the nearest neighbour wins."""
    size, k = near.weights.shape
    winners, ties = np.empty(size, np.int64), np.empty(size, np.bool_)
    classes, shares = np.empty((size, k), np.int64), np.zeros((size, k))

    def task(part: slice) -> None:
        weights = near.weights[part]
        _classes(near.targets, near.positions[part], weights, classes[part])
        _count(classes[part], weights, np.zeros(count), shares[part], winners[part], ties[part])

    in_parts(near.weights, task, _KERNEL_CELLS)
    return Votes(winners, ties, classes, shares)


@kernel
def _weigh(distances: Floats, used: Ints, inverse: bool, out: Floats) -> None:
    for i in range(len(out)):
        nearest, count = distances[i, 0], used[i]
        for j in range(out.shape[1]):
            out[i, j] = j < count
        for j in range(min(count, out.shape[1]) if inverse else 0):
            # Relative to the nearest, 1 / d cannot overflow, and exact matches take all the weight.
            out[i, j] = nearest / distances[i, j] if distances[i, j] > 0 else 1.0


@kernel
def _gather(targets: Floats, positions: Ints, out: Floats) -> None:
    """The shorter this loop, the more of its reads can miss the cache at once."""
    last = np.uint64(len(targets) - 1)
    for i in range(len(out)):
        # Adding 0 turns -0 into 0, which a sort would leave in either order.
        out[i] = targets[min(np.uint64(positions[i]), last)] + 0.0


@kernel
def _mean(targets: Floats, weights: Floats, out: Floats) -> None:
    """Also hides the targets that have no weight."""
    for i in range(len(out)):
        total = weighted = 0.0
        first, same = targets[i, 0], True
        for j in range(weights.shape[1]):
            if weights[i, j] > 0:
                total += weights[i, j]
                weighted += weights[i, j] * targets[i, j]
                same &= targets[i, j] == first
            else:
                targets[i, j] = np.inf
        out[i] = first if same and total > 0 else weighted / total


@kernel
def _deviation(targets: Floats, weights: Floats, means: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = squares = 0.0
        for j in range(weights.shape[1]):
            if weights[i, j] > 0:
                gap = targets[i, j] - means[i]
                total += weights[i, j]
                squares += weights[i, j] * gap * gap
        out[i] = np.sqrt(squares / total)


@kernel
def _uniform(weights: Floats) -> bool:
    others = 0
    for i in range(len(weights)):
        others += (weights[i] != 0) & (weights[i] != 1)
    return others == 0


@kernel
def _pick(ordered: Floats, levels: Floats, out: Floats) -> None:
    """`_invert_cdf` under equal weights, which needs only the sorted targets."""
    for i in range(len(out)):
        count = ordered.shape[1]
        if ordered[i, count - 1] == np.inf:
            count = int(np.searchsorted(ordered[i], np.inf))
        for level in range(len(levels)):
            place = math.ceil(levels[level] * count * (1 - _ROUNDING)) - 1
            out[i, level] = ordered[i, max(place, 0)] if count else np.nan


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


@kernel
def _by_class(classes: Ints, shares: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for j in range(classes.shape[1]):
            if shares[i, j] > 0:
                out[i, classes[i, j]] = shares[i, j]
