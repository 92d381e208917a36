"""What the analogues alone say, at each k that a calibrated forecast may choose.

Outcomes derived from prices are kept in units of their own day's volatility, and are brought back
in the query's.
"""

from dataclasses import dataclass, replace

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.volatility import UNIT
from lookalike.forecast import baselines
from lookalike.forecast.estimators import ESTIMATORS, WeightedNeighbors, deviations, vote
from lookalike.forecast.neighborhoods import Neighborhoods, weighted
from lookalike.specs.models import Weights
from lookalike.tables.table import find

CANDIDATES = 9  # values of k, each half the one before
_PRIOR_NEIGHBORS = 20  # how many neighbours the whole range's spread counts as


@dataclass(frozen=True, eq=False)
class Analogy:
    """A search, read under the calibrated method. Forecasts are (m, 1), or (m, classes)."""

    found: Neighborhoods
    weights: Weights
    widest: Ints  # (m,) the neighbours of the first candidate; 0 with no forecast
    units: Floats  # (m,)

    @classmethod
    def of(cls, found: Neighborhoods, k: int | None, weights: Weights) -> "Analogy":
        widest = found.used(k)
        return cls(found, weights, widest, _units(found, widest))

    def used(self, candidates: Ints | int) -> Ints:
        return np.asarray(np.maximum(self.widest >> candidates, self.widest > 0))

    def neighbors(self, candidates: Ints | int) -> WeightedNeighbors:
        """Their targets are in units."""
        found, used = self.found, self.used(candidates)
        history = found.fitted.history
        near = weighted(found, int(used.max(initial=1)), self.weights, used)
        return near if history.scaled is None else replace(near, targets=history.scaled.targets)

    def estimate(self, near: WeightedNeighbors) -> Floats:
        fitted = self.found.fitted
        if (classes := fitted.history.classes) is not None:
            return vote(near, len(classes)).by_class(len(classes))
        return (ESTIMATORS[fitted.spec.aggregation](near) * self.units)[:, None]

    def baseline(self) -> Floats:
        """The historical mean or base rates; for volatility, its mean in units."""
        found, history = self.found, self.found.fitted.history
        if history.classes is not None:
            return baselines.base_rates(found, len(history.classes))
        if history.scaled is not None and history.scaled.is_volatility:
            return (self._usual_volatility() * self.units)[:, None]
        return baselines.mean_targets(found)[:, None]

    def scales(self, widest: WeightedNeighbors) -> Floats:
        """What errors are expected to be in proportion to: the volatility that followed the
        analogues, or else the deviation of their targets.
        """
        scaled = self.found.fitted.history.scaled
        if scaled is None:
            local, usual = deviations(widest), _deviation_in_range(self.found)
        else:
            near = widest if scaled.is_volatility else replace(widest, targets=scaled.volatilities)
            bias = 1.0 if scaled.is_volatility else scaled.bias  # a return's scale is a deviation
            local, usual = near.means / bias, self._usual_volatility() / bias
        share = self.widest / (self.widest + _PRIOR_NEIGHBORS)
        return (share * local + (1 - share) * usual) * self.units

    def _usual_volatility(self) -> Floats:
        scaled = self.found.fitted.history.scaled
        assert scaled is not None
        return baselines.range_means(self.found, "volatilities", lambda: scaled.volatilities)


def _units(found: Neighborhoods, widest: Ints) -> Floats:
    """A vector that was sent without its volatility takes its analogues' average."""
    history, own = found.fitted.history, found.batch.units
    if history.scaled is None:
        return np.ones(len(widest))
    spec, features = found.fitted.spec, found.fitted.summary.features
    derived = spec.features is None or find(UNIT, found.fitted.table.frame.columns) is None
    if own is None and UNIT in features and derived and spec.scaler != "rank" and not spec.lags:
        own = np.exp(found.batch.values[:, features.index(UNIT)].copy())
    if own is not None and not np.isnan(own[widest > 0]).any():
        return own
    near = weighted(found, found.positions.shape[1], "uniform", widest)
    near = replace(near, targets=history.scaled.units)
    return near.means if own is None else np.where(np.isnan(own), near.means, own)


def _deviation_in_range(found: Neighborhoods) -> Floats:
    targets = found.fitted.history.targets
    first = targets[0]  # gaps from it keep their precision under a large offset
    squares = baselines.range_means(found, "squares", lambda: np.square(targets - first))
    variances: Floats = squares - np.square(baselines.mean_targets(found) - first)
    return np.sqrt(np.maximum(variances, 0))
