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
    return MeanTest(statistic, _p_value(statistic, size, overlap))


def coverage_p_value(shares: Floats, rows: int, level: float, overlap: int) -> float | None:
    """Two-sided: whether `rows` outcomes, of which these shares hit at each time, hit at `level`.

    It is Kupiec's (1995) question, asked as a score test. The binomial variance is multiplied by
    the clustering that was seen or, if all outcomes fell alike, by the most that there could be.
    """
    size, lags, rate = len(shares), lags_for(len(shares), overlap), float(shares.mean())
    if size < max(_FEWEST, 2 * (lags + 1)):
        return None
    variance = overlap / size  # of the rate, over the binomial variance of one outcome
    if 0 < rate < 1:
        variance = max(_standard_error(shares, lags) ** 2 / (rate * (1 - rate)), 1 / rows)
    statistic = abs(rate - level) / math.sqrt(variance * level * (1 - level))
    return 2 * _p_value(statistic, size, overlap)


def _p_value(statistic: float, size: int, overlap: int) -> float:
    lags = lags_for(size, overlap)
    width = (lags + 1) / size
    recovered = 1 - (overlap - 1 / overlap) / (3 * (lags + 1))  # of overlapping sums' variance
    unbiased = statistic * math.sqrt(recovered * (1 - width + width**2 / 3))
    return float(stdtr(1.5 / width, -unbiased))


def _standard_error(values: Floats, lags: int) -> float:
    """Of the mean. Bartlett's weighted autocovariances are the mean square of moving sums."""
    totals = np.cumsum(np.pad(values - values.mean(), (lags + 1, lags)))
    moving = totals[lags + 1 :] - totals[: -lags - 1]
    return math.sqrt(np.square(moving).sum() / (lags + 1)) / len(values)
