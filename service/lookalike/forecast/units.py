"""Outcomes in units of their own day's volatility, so that calm and wild days can be compared."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scaled:
    """Arrays by position, for a target that is a forward return or volatility."""

    units: Floats  # per bar, as known at the row's time
    targets: Floats
    volatilities: Floats  # over the horizon
    horizon: int
    is_volatility: bool

    @classmethod
    def of(cls, units: Floats, volatilities: Floats, returns: Floats | None, horizon: int) -> Self:
        """Outcomes are capped, so that one broken peg does not sway every mean that holds it."""
        cap = 4 + 8 / np.sqrt(horizon)
        # A return may be known where too many bars lack a price for its volatility to be.
        ratios = np.minimum(np.nan_to_num(volatilities / units, nan=1.0), cap)
        if returns is None:
            return cls(units, ratios, ratios, horizon, True)
        widest = cap * np.sqrt(horizon)
        return cls(units, np.clip(returns / units, -widest, widest), ratios, horizon, False)

    @property
    def bias(self) -> float:
        """The mean volatility over the horizon of normal moves whose deviation is 1."""
        half = self.horizon / 2
        return math.exp(math.lgamma(half + 0.5) - math.lgamma(half)) / math.sqrt(half)

    @property
    def nbytes(self) -> int:
        return self.units.nbytes * (1 if self.is_volatility else 2)
