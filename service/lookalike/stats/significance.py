"""Whether the mean of a series is above zero by more than luck, when its terms overlap in time."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from lookalike.arrays import Floats

_FEWEST = 8  # terms


@dataclass(frozen=True)
class MeanTest:
    """None where the series is constant, or too short beside its overlap for any conclusion."""

    statistic: float | None
    p_value: float | None


def lags_for(size: int, overlap: int) -> int:
    """Bartlett lags for `size` terms, each of which spans `overlap` of them (1: no overlap).

    The usual `overlap - 1` recovers only two thirds of the variance of overlapping sums; this
    recovers over nine tenths. The floor allows for persistence that the overlap does not explain.
    """
    return max(4 * (overlap - 1), math.isqrt(size))


def diebold_mariano(gains: Floats, overlap: int) -> MeanTest:
    """One-sided (Diebold and Mariano, 1995), on the benchmark's loss less the model's, per time.

    It serves any series whose mean should be positive, such as rank correlations. The statistic
    has Newey and West's (1987) error. So wide a window makes that error noisy and too small, which
    the p-value allows for with the window's biases and equivalent degrees of freedom.
    """
    size, lags = len(gains), lags_for(len(gains), overlap)
    if size < max(_FEWEST, 2 * (lags + 1)) or not -np.inf < gains.min() < gains.max() < np.inf:
        return MeanTest(None, None)
    gains = gains / np.abs(gains).max()  # losses are squares already
    statistic = float(gains.mean() / _standard_error(gains, lags))
    width = (lags + 1) / size
    recovered = 1 - (overlap - 1 / overlap) / (3 * (lags + 1))  # of overlapping sums' variance
    unbiased = statistic * math.sqrt(recovered * (1 - width + width**2 / 3))
    return MeanTest(statistic, float(stdtr(1.5 / width, -unbiased)))


def _standard_error(values: Floats, lags: int) -> float:
    """Of the mean. Bartlett's weighted autocovariances are the mean square of moving sums."""
    totals = np.cumsum(np.pad(values - values.mean(), (lags + 1, lags)))
    moving = totals[lags + 1 :] - totals[: -lags - 1]
    return math.sqrt(np.square(moving).sum() / (lags + 1)) / len(values)
