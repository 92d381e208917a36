"""What a fold learns from the track record: k, its trust in the analogues, and its ranges."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import beta, ndtr, stdtrit

from lookalike.arrays import Floats, Ints
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.track_record import TrackRecord, track_record
from lookalike.specs.models import Weights

FEW_OUTCOMES = 20  # independent ones; with fewer, trust is at most their share of this
_TO_EARN, _TO_LOSE = 2, 3  # the t-statistics that move a trust of 0, or of more, off its prior
_PER_HALVING = 0.2  # of k, added to the first: each is one more chance of luck
_FEWEST_BLOCKS = 4
_PRIOR_RETURNS, _PRIOR_OTHERS = 100, 10  # independent errors that Student's t counts as
_RETURN_DEVIATION = 1.04  # in forecast volatilities, which have errors of their own
_WORST = 15  # deviations
_NEVER_NEGATIVE = 100
_DEGREES = 6  # of freedom
_ENTRY_BYTES = 2000


class Setting(NamedTuple):
    """What may differ between forecasts from one search. With no k, it is learned."""

    k: int | None
    weights: Weights
    shrinkage: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """An error is in the query's scale, and `quantiles` follow the spec's levels."""

    candidate: int
    trust: float
    outcomes: float  # how many independent ones the track record is worth
    deviation: float
    quantiles: Floats
    shortfalls: Floats  # the mean error at or below each quantile
    assumed: float  # the share of those three that comes from Student's t
    least: float  # that an outcome can be


@dataclass(frozen=True, eq=False)
class _Learned:
    """By the end of a fold's rows. Threads that race write the same values."""

    nbytes: int
    folds: dict[int, Calibration] = field(default_factory=dict)


def calibrations(fitted: Fitted, setting: Setting, stops: Ints) -> list[Calibration]:
    """Of the folds whose rows end at these positions."""
    size = _ENTRY_BYTES * (1 + min(fitted.summary.cutoffs, fitted.history.count))
    known = fitted.cache.get((fitted.token, "calibration", setting), lambda: _Learned(size)).folds
    for stop in stops.tolist():
        if stop not in known:
            known[stop] = _learn(fitted, setting, stop)
    return [known[stop] for stop in stops.tolist()]


def _learn(fitted: Fitted, setting: Setting, stop: int) -> Calibration:
    record = track_record(fitted, setting.k, setting.weights, stop)
    history, overlap = fitted.history, int(fitted.periods.overlaps(np.array([stop]))[0])
    periods = fitted.periods.numbers(record.positions)
    outcomes = _independent(record, periods, overlap)
    candidate, trust = 0, float(history.scaled is not None and history.scaled.is_volatility)
    starts = np.flatnonzero(np.diff(periods // (2 * overlap - 1), prepend=-1))
    if len(starts) >= _FEWEST_BLOCKS:
        candidate, trust = _choose(record, starts, trust)
    trust = min(trust, outcomes / FEW_OUTCOMES) * (1 - setting.shrinkage)
    if history.classes is not None:
        return Calibration(candidate, trust, outcomes, np.nan, np.empty(0), np.empty(0), 0, 0)
    errors = record.misses - trust * record.gaps[:, candidate]
    returns = history.scaled if history.scaled and not history.scaled.is_volatility else None
    if returns:  # Their range is not centred on the historical mean, which is too noisy.
        errors = errors + (1 - trust) * record.baselines
    kept = record.scales > 0
    size = _RETURN_DEVIATION * np.sqrt(returns.horizon) if returns else 1.0
    # One error over a stale price's tiny scale would otherwise widen every later range.
    errors = np.clip(errors[kept] / record.scales[kept], -_WORST * size, _WORST * size)
    weights, weight = record.strides[kept], _PRIOR_RETURNS if returns else _PRIOR_OTHERS
    share, size = weight / (weight + outcomes), size if returns else _deviation(errors, weights)
    shape = _shape(errors, weights, np.array(fitted.spec.quantiles), share, size)
    return Calibration(candidate, trust, outcomes, *shape, share, _least(fitted, stop, outcomes))


def _least(fitted: Fitted, stop: int, outcomes: float) -> float:
    """A target of the user's that has never been negative in so many outcomes cannot be."""
    history = fitted.history
    if history.scaled is not None:
        return 0.0 if history.scaled.is_volatility else -1.0
    return 0.0 if outcomes >= _NEVER_NEGATIVE and history.targets[:stop].min() >= 0 else -np.inf


def _independent(record: TrackRecord, periods: Ints, overlap: int) -> float:
    """Entities tend to move together, so n of them at one time count as the root of n."""
    if len(periods) == 0:
        return 0.0
    span = periods[-1] - periods[0] + 1
    return float(min(len(periods), span / overlap * np.sqrt(record.strides.sum() / span)))


def _choose(record: TrackRecord, starts: Ints, prior: float) -> tuple[int, float]:
    """The candidate with the least loss so far, each under the trust that it has earned.

    That is the slope of misses on gaps, shrunk to the prior by the positive-part rule of James and
    Stein (1961). Its error is clustered by blocks of time, since labels overlap and entities move
    together.
    """
    squares, products = (
        np.add.reduceat(values * record.strides[:, None], starts)
        for values in (record.squares, record.products)
    )
    largest = squares.max()
    if not 0 < largest < np.inf:
        return 0, prior
    squares, products = squares / largest, products / largest
    total, covariance = squares.sum(axis=0), products.sum(axis=0)
    with np.errstate(all="ignore"):
        slopes = covariance / total
        noise = np.square(products - slopes * squares).sum(axis=0)
        effective = total**2 / np.square(squares).sum(axis=0)  # a few blocks may hold all the gaps
        noise *= effective / np.maximum(effective - _FEWEST_BLOCKS, 0)
        needed = _TO_LOSE if prior else _TO_EARN + _PER_HALVING * np.arange(len(total))
        needed = stdtrit(effective - 1, ndtr(needed))  # as rare, with so few blocks
        kept = np.fmax(1 - needed**2 * noise / np.square(covariance - prior * total), 0)
    trusts = np.clip(prior + np.nan_to_num(kept * (slopes - prior)), 0, 1)
    gains = trusts * (2 * products - trusts * squares)
    leads = gains - gains[:, :1]
    # Where the largest k is trusted from the start, another must lead it by more than luck.
    margins = _TO_EARN * leads.std(axis=0) * np.sqrt(len(leads)) if prior else 0
    best = int(np.argmax(leads.sum(axis=0) - margins))
    return best, float(trusts[best])


def _deviation(errors: Floats, weights: Floats) -> float:
    """About 0, with one error of 1 added so that it is defined without any."""
    return float(np.sqrt(((weights * np.square(errors)).sum() + 1) / (weights.sum() + 1)))


def _shape(
    errors: Floats, weights: Floats, levels: Floats, share: float, size: float
) -> tuple[float, Floats, Floats]:
    """The deviation, quantiles and shortfalls of the errors, with a share from Student's t.

    A short record has seen none of its tail, so alone it gives too narrow a range.
    """
    deviation, quantiles, shortfalls = _student(levels)
    if len(errors) == 0:
        return size, size * quantiles, size * shortfalls
    order = np.argsort(errors, kind="stable")
    errors, weights = errors[order], weights[order] / weights.sum()
    below, sums = np.r_[0, weights.cumsum()], np.r_[0, (weights * errors).cumsum()]
    seen = np.interp(levels, below[1:] - weights / 2, errors)
    tails = np.minimum(np.interp(levels, below, sums) / levels, seen)
    spread = np.sqrt((weights * np.square(errors - sums[-1])).sum())
    return (
        float(share * size * deviation + (1 - share) * spread),
        share * size * quantiles + (1 - share) * seen,
        share * size * shortfalls + (1 - share) * tails,
    )


def _student(levels: Floats) -> tuple[float, Floats, Floats]:
    """The same three for Student's t with a deviation of 1."""
    t = stdtrit(_DEGREES, levels)
    density = (
        (1 + t**2 / _DEGREES) ** -((_DEGREES + 1) / 2) / beta(0.5, _DEGREES / 2) / _DEGREES**0.5
    )
    shortfalls = -(_DEGREES + t**2) / (_DEGREES - 1) * density / levels
    scale = np.sqrt((_DEGREES - 2) / _DEGREES)
    return 1.0, t * scale, shortfalls * scale
