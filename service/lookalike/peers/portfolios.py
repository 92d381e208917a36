"""Fully invested portfolios, with short sales, from each estimator's means and covariance."""

from dataclasses import dataclass, field
from itertools import product
from typing import get_args

import numpy as np

from lookalike.arrays import Codes, Floats
from lookalike.peers import covariance
from lookalike.peers.covariance import Covariance
from lookalike.peers.estimates import PeerSet
from lookalike.specs.peers import Estimator, PortfolioScores, Strategy

ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)
_OPTIMISED: tuple[Strategy, ...] = ("minimum_variance", "mean_variance")
KINDS: list[tuple[Strategy, Estimator | None]] = [
    *product(_OPTIMISED, ESTIMATORS),
    ("equal_weight", None),
]
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Holdings:
    """One date's portfolios, in the order of `KINDS`."""

    period: int
    entities: Codes
    weights: Floats  # (kinds, entities)
    returns: Floats  # (kinds, periods held)


def hold(
    peer_set: PeerSet, period: int, entities: Codes, later: Floats, k: int, own_weight: float
) -> Holdings | None:
    """Build portfolios and keep their weights through the (periods, entities) `later` returns.

    They all choose from the same entities. A price that never moved would pass for a riskless
    asset, so it is left out. A missing later return earns 0, as cash would.
    """
    own = peer_set.own
    moved = own.volatility > _NEGLIGIBLE * np.abs(own.mean)
    chosen = peer_set.estimated(k) & moved
    if chosen.sum() < 2:
        return None
    peer_means = peer_set.estimate(own.mean, k, own_weight)
    pairs = [
        optimise(
            covariance.estimate(estimator, peer_set, chosen, k, own_weight),
            (peer_means if estimator in ("peer", "blend") else own.mean)[chosen],
        )
        for estimator in ESTIMATORS
    ]
    minimum_variance, mean_variance = zip(*pairs, strict=True)
    weights = np.array([*minimum_variance, *mean_variance, np.full(chosen.sum(), 1 / chosen.sum())])
    return Holdings(period, entities[chosen], weights, weights @ np.nan_to_num(later[:, chosen]).T)


def optimise(risks: Covariance, means: Floats) -> tuple[Floats, Floats]:
    """The weights of least variance, and of the highest mean at equal weights' variance.

    That target needs no risk aversion and no unit, and puts all estimators on one footing.
    """
    equal = np.full(len(means), 1 / len(means))
    ones, tilt = risks.solve(np.column_stack([np.ones(len(means)), means])).T
    if not ones.sum() * risks.variances.mean() > _NEGLIGIBLE:  # equal weights look riskless
        return equal, equal
    minimum_variance = ones / ones.sum()
    free = (
        tilt - tilt.sum() * minimum_variance
    )  # costs nothing, and is uncorrelated with `minimum_variance`
    spare, risk = risks.risk(equal) - risks.risk(minimum_variance), risks.risk(free)
    if spare <= 0 or risk <= _NEGLIGIBLE * risks.risk(tilt):
        return minimum_variance, minimum_variance
    return minimum_variance, minimum_variance + np.sqrt(spare / risk) * free


@dataclass(eq=False)
class Ledger:
    """The portfolios' record so far. It keeps only the latest weights."""

    weights: Floats  # (kinds, all entities)
    periods: list[int] = field(default_factory=list)  # in which each return ended
    returns: list[Floats] = field(default_factory=list)
    trades: list[Floats] = field(default_factory=list)
    exposures: list[Floats] = field(default_factory=list)

    def add(self, held: Holdings) -> None:
        weights = np.zeros_like(self.weights)
        weights[:, held.entities] = held.weights
        if self.returns:
            self.trades.append(np.abs(weights - self.weights).sum(axis=1))
        self.weights = weights
        self.periods += range(held.period + 1, held.period + 1 + held.returns.shape[1])
        self.returns.append(held.returns)
        self.exposures.append(np.abs(held.weights).sum(axis=1))

    def scores(self, periods_per_year: int) -> list[PortfolioScores]:
        if not self.returns:
            return []
        scores = []
        for at, returns in enumerate(np.hstack(self.returns)):
            mean = returns.mean() * periods_per_year
            deviation = returns.std(ddof=1) if len(returns) > 1 else None
            volatility = deviation and deviation * periods_per_year**0.5
            one = PortfolioScores(
                strategy=KINDS[at][0],
                estimator=KINDS[at][1],
                mean=mean,
                volatility=volatility,
                sharpe=mean / volatility if volatility else None,
                turnover=np.mean(self.trades, axis=0)[at] if self.trades else None,
                leverage=np.mean(self.exposures, axis=0)[at],
                returns=returns.tolist(),
            )
            scores.append(one)
        return scores
