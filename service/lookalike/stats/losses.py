"""Forecasts beside their outcomes, in one form for numbers and for classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints, Mask
from lookalike.forecast import Weighted, prediction, vote
from lookalike.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class Losses:
    """One forecaster's record, as (m,) arrays. `prediction` is NaN where it gave none."""

    prediction: Floats  # for classes, a place in `History.classes`
    loss: Floats  # the squared error, or the Brier score
    chance: Floats | None = None  # for classes, the probability that the outcome was given

    @classmethod
    def of_numbers(cls, values: Floats, targets: Floats) -> Self:
        with np.errstate(over="ignore"):
            return cls(values, np.square(values - targets))

    @classmethod
    def of_shares(cls, winners: Ints, shares: Floats, targets: Floats) -> Self:
        """`shares` is (m, classes); a winner of -1 is no forecast."""
        chance = shares[np.arange(len(shares)), targets.astype(np.int64)]
        brier = np.einsum("ij,ij->i", shares, shares) - 2 * chance + 1
        return cls(np.where(winners < 0, np.nan, winners), brier, chance)

    @classmethod
    def of_choices(cls, classes: Floats, targets: Floats) -> Self:
        """Classes without probabilities: the loss is 1 for a miss."""
        return cls(classes, (classes != targets).astype(np.float64))

    @classmethod
    def of_neighbors(cls, near: Weighted, targets: Floats) -> Self:
        if near.found.folds.fitted.history.classes is None:
            return cls.of_numbers(prediction(near), targets)
        return cls.of_shares(*class_shares(near), targets)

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


def class_shares(near: Weighted) -> tuple[Ints, Floats]:
    """The winners of the votes, and (m, classes) shares of them."""
    classes, votes = near.found.folds.fitted.history.classes, vote(near)
    assert classes is not None
    shares = np.zeros((len(votes.winners), len(classes)))
    _by_class(votes.classes, votes.shares, shares)
    return votes.winners, shares


@kernel
def _by_class(classes: Ints, shares: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for j in range(classes.shape[1]):
            if shares[i, j] > 0:
                out[i, classes[i, j]] = shares[i, j]
