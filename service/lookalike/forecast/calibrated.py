"""The calibrated forecast: the baseline, moved towards the analogues as far as they have earned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.forecast.analogy import Analogy
from lookalike.forecast.calibration import Calibration, Setting, calibrations
from lookalike.forecast.estimators import Votes, WeightedNeighbors
from lookalike.forecast.neighborhoods import Neighborhoods


@dataclass(frozen=True, eq=False)
class Calibrated:
    """Arrays are by query, and NaN for one with no forecast."""

    analogy: Analogy
    folds: list[Calibration]

    @classmethod
    def of(cls, found: Neighborhoods, setting: Setting) -> Self:
        learned = calibrations(found.fitted, setting, found.folds.hi)
        return cls(Analogy.of(found, setting.k, setting.weights), learned)

    @cached_property
    def candidates(self) -> Ints:
        return np.array([*(one.candidate for one in self.folds), 0])[self.analogy.found.fold_ids]

    @property
    def used(self) -> Ints:
        return self.analogy.used(self.candidates)

    @cached_property
    def neighbors(self) -> WeightedNeighbors:
        return self.analogy.neighbors(self.candidates)

    @cached_property
    def analogues(self) -> Floats:
        return self.analogy.estimate(self.neighbors)

    @cached_property
    def baseline(self) -> Floats:
        return np.where(self.analogy.widest[:, None] > 0, self.analogy.baseline(), np.nan)

    @cached_property
    def trust(self) -> Floats:
        return self.by_query("trust")

    @cached_property
    def values(self) -> Floats:
        """(m, 1) predictions, or (m, classes) probabilities."""
        return self.baseline + self.trust[:, None] * (self.analogues - self.baseline)

    def prediction(self) -> Floats | Votes:
        if self.analogy.found.fitted.history.classes is None:
            return self.values[:, 0]
        return as_votes(self.values)

    def ranges(self) -> dict[str, Floats]:
        """By column: `std`, `quantile_*`, `shortfall_*` and, for a return, `volatility`."""
        fitted, analogy = self.analogy.found.fitted, self.analogy
        levels, scaled = fitted.spec.quantiles, fitted.history.scaled
        scales = analogy.scales(analogy.neighbors(0) if self.candidates.any() else self.neighbors)
        centres, least, extra = self.values, self.by_query("least")[:, None], {}
        if scaled is not None and not scaled.is_volatility:
            centres, extra = self._centres(scales * scaled.horizon**0.5), {"volatility": scales}
        quantiles, shortfalls = (
            np.maximum(centres + scales[:, None] * self.by_query(name, len(levels)), least).T
            for name in ("quantiles", "shortfalls")
        )
        return {
            "std": scales * self.by_query("deviation"),
            **{f"quantile_{level}": one for level, one in zip(levels, quantiles, strict=True)},
            **{f"shortfall_{q}": one for q, one in zip(levels, shortfalls, strict=True) if q < 0.5},
            **extra,
        }

    def _centres(self, deviations: Floats) -> Floats:
        """Of returns. Past errors hold the drift, but Student's t needs one: it takes the
        historical mean as far as that is large beside the deviation, and so is not just noise.
        """
        mean = self.baseline[:, 0]
        drift = mean * mean**2 / (mean**2 + (deviations / 2) ** 2)
        assumed = self.by_query("assumed") * (1 - self.trust) * drift
        return np.asarray(self.trust[:, None] * self.analogues + assumed[:, None])

    def by_query(self, name: str, *width: int) -> Floats:
        """A field of each query's fold's calibration."""
        table = np.array([*(getattr(one, name) for one in self.folds), np.full(width, np.nan)])
        return np.asarray(table[np.where(self.analogy.widest > 0, self.analogy.found.fold_ids, -1)])


def as_votes(probabilities: Floats) -> Votes:
    """(m, classes) probabilities as votes. Among tied classes, the first wins."""
    shares = np.nan_to_num(probabilities)
    most = shares.max(axis=1, initial=0)
    classes = np.tile(np.arange(shares.shape[1]), (len(shares), 1))
    ties = (shares == most[:, None]).sum(axis=1) > 1
    return Votes(np.where(most > 0, shares.argmax(axis=1), -1), ties, classes, shares)
