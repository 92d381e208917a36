"""The sample moments of a window of returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class Sample:
    """An entity with too few returns has a NaN mean or volatility."""

    returns: Floats  # (periods, entities); NaN if missing
    counts: Ints
    mean: Floats
    volatility: Floats

    @classmethod
    def of(cls, returns: Floats, least: int) -> Self:
        counts, mean, squares = _moments(returns)
        volatility = np.sqrt(squares / np.maximum(counts - 1, 1))
        mean[counts < least] = np.nan
        volatility[counts < max(2, least)] = np.nan
        return cls(returns, counts, mean, volatility)

    @cached_property
    def factors(self) -> Floats:
        """Z, (entities, periods), such that Z Z' is the covariance. 0 with no volatility."""
        scaled = (self.returns - self.mean) / np.sqrt(np.maximum(self.counts - 1, 1))
        scaled[np.isnan(scaled)] = 0
        return np.ascontiguousarray(scaled.T)


@kernel
def _moments(returns: Floats) -> tuple[Ints, Floats, Floats]:
    size = returns.shape[1]
    counts, mean, squares = np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
    for line in returns:
        for i in range(size):
            present = line[i] == line[i]
            counts[i] += present
            mean[i] += line[i] if present else 0.0
    for i in range(size):
        mean[i] /= counts[i]
    for line in returns:
        for i in range(size):
            gap = line[i] - mean[i]
            squares[i] += gap * gap if gap == gap else 0.0
    return counts, mean, squares
