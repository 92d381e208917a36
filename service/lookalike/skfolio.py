"""Peer means and covariances as skfolio's estimators. They need the extra `skfolio`.

>>> prior = EmpiricalPrior(mu_estimator=PeerMu(peers), covariance_estimator=PeerCovariance(peers))
>>> MeanRisk(prior_estimator=prior).fit(returns)

`returns` has a column per entity and an index of dates. The estimates are as of its last date, so a
walk-forward test never looks ahead. They are per row of `returns`, whatever the panel's period.
An entity with no last return, or no estimate, gets NaN, for which skfolio gives no weight.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from skfolio.moments import BaseCovariance, BaseMu
from sklearn.utils.validation import validate_data

from lookalike.arrays import Mask
from lookalike.errors import InvalidInputError
from lookalike.local.peers import Peers
from lookalike.peers import PeerAnswer
from lookalike.report.units import Cadence
from lookalike.specs.peers import Estimator

__all__ = ["PeerCovariance", "PeerMu"]


class PeerMu(BaseMu):  # type: ignore[misc]
    """Expected returns from fitted `Peers`."""

    def __init__(self, peers: Peers) -> None:
        self.peers = peers

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        found = _ask(self, X)
        self.mu_ = np.full(X.shape[1], np.nan)
        self.mu_[found.listed] = found.answer.frame["mean"].to_numpy() * found.scale
        return self


class PeerCovariance(BaseCovariance):  # type: ignore[misc]
    """The covariance from fitted `Peers`, by one of their `estimator`s."""

    def __init__(self, peers: Peers, estimator: Estimator = "peer", nearest: bool = True) -> None:
        super().__init__(nearest=nearest)
        self.peers, self.estimator = peers, estimator

    def fit(self, X: pd.DataFrame, y: None = None) -> Self:
        found = _ask(self, X, covariance=True, estimator=self.estimator)
        matrix = np.full((X.shape[1], X.shape[1]), np.nan)
        matrix[np.ix_(found.listed, found.listed)] = (
            np.asarray(found.answer.covariance) * found.scale
        )
        self._set_covariance(matrix)
        return self


@dataclass(frozen=True)
class _Estimates:
    answer: PeerAnswer
    listed: Mask  # the columns with a last return
    scale: float  # from the panel's period to a row of the returns


def _ask(owner: PeerMu | PeerCovariance, returns: Any, **fields: Any) -> _Estimates:
    dates = getattr(returns, "index", None)
    if isinstance(dates, pd.PeriodIndex):
        dates = dates.end_time.normalize()
    if not isinstance(dates, pd.DatetimeIndex):
        raise InvalidInputError(
            "Peer estimates are as of the returns' last date; give a pandas frame with an index of "
            "dates and a column per entity."
        )
    listed = ~np.isnan(validate_data(owner, returns, ensure_all_finite="allow-nan")[dates.argmax()])
    entities = [str(name) for name in returns.columns[listed]]
    answer = owner.peers.answer(as_of=dates.max(), entities=entities, **fields)
    if not answer.frame["mean"].count():
        raise InvalidInputError(f"No entity has a peer estimate. {answer.frame['reason'][0]}")
    periods = answer.summary.periods_per_year
    return _Estimates(answer, listed, periods / (Cadence.of(pl.Series(dates)).per_year or periods))
