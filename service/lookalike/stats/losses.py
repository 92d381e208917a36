"""Forecasts beside their outcomes, in one form for numbers and for classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Losses:
    """One forecaster's record, as (m,) arrays. `prediction` is NaN where it gave none."""

    prediction: Floats  # for classes, a class's number
    loss: Floats  # the squared error, or the Brier score
    probability: Floats | None = None  # for classes, the true class's

    @classmethod
    def of_numbers(cls, values: Floats, targets: Floats) -> Self:
        with np.errstate(over="ignore"):
            return cls(values, np.square(values - targets))

    @classmethod
    def of_shares(cls, winners: Ints, shares: Floats, targets: Floats) -> Self:
        """`shares` is (m, classes); a winner of -1 is no forecast."""
        probability = shares[np.arange(len(shares)), targets.astype(np.int64)]
        brier = np.einsum("ij,ij->i", shares, shares) - 2 * probability + 1
        return cls(np.where(winners < 0, np.nan, winners), brier, probability)

    @classmethod
    def of_choices(cls, classes: Floats, targets: Floats) -> Self:
        """Classes without probabilities: the loss is 1 for a miss."""
        return cls(classes, (classes != targets).astype(np.float64))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))

    @property
    def arrays(self) -> list[Floats]:
        return [array for array in vars(self).values() if array is not None]

    @property
    def answered(self) -> Mask:
        return ~np.isnan(self.prediction)

    def __getitem__(self, chosen: NDArray[Any]) -> "Losses":
        return Losses(*(array[chosen] for array in self.arrays))

    def where(self, kept: Mask, other: "Losses") -> "Losses":
        """These losses where `kept`, and the other's elsewhere."""
        if kept.all():
            return self
        pairs = zip(self.arrays, other.arrays, strict=True)
        return Losses(*(np.where(kept, own, others) for own, others in pairs))


def pinball(quantiles: Floats, targets: Floats, level: float) -> Floats:
    """The loss that a level's true quantile minimises."""
    errors = targets - quantiles
    return np.maximum(level * errors, (level - 1) * errors)


def qlike(volatilities: Floats, targets: Floats) -> float | None:
    """The mean of Patton's (2011) loss on variances, over the outcomes above 0.

    It is None if a forecast is not above 0.
    """
    moved = targets > 0
    if not (moved.any() and (volatilities[moved] > 0).all()):
        return None
    ratios = np.square(targets[moved] / volatilities[moved])
    return float(np.mean(ratios - np.log(ratios) - 1))
