import numpy as np
import pandas as pd
import pytest
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.optimization import MeanRisk
from skfolio.prior import EmpiricalPrior

from lookalike import Peers
from lookalike.errors import InvalidInputError
from lookalike.peers import synthetic_panel
from lookalike.skfolio import PeerCovariance, PeerMu

PANEL = synthetic_panel(40, 90).to_pandas()
WIDE = PANEL.pivot(index="time", columns="entity", values="return")
RETURNS = WIDE.dropna(axis=1).iloc[:, ::-2]


def peers(panel=PANEL, k=5):
    spec = {"features": ["size", "value"], "returns": "return", "returns_timing": "trailing"}
    return Peers(**spec, k=k, window=24).fit(panel, time="time", entity="entity")


def optimiser(fitted):
    prior = EmpiricalPrior(mu_estimator=PeerMu(fitted), covariance_estimator=PeerCovariance(fitted))
    return MeanRisk(prior_estimator=prior, min_weights=None, max_weights=None)


def test_the_optimiser_gets_the_estimates_of_the_last_date():
    asked = {"as_of": RETURNS.index[49], "entities": list(RETURNS)}
    fitted = optimiser(peers()).fit(RETURNS[:50])
    least = np.linalg.solve(peers().covariance(**asked), np.ones(RETURNS.shape[1]))
    assert fitted.weights_ == pytest.approx(least / least.sum(), abs=1e-4)
    means = fitted.prior_estimator_.return_distribution_.mu
    assert means == pytest.approx(peers().estimates(**asked)["mean"].to_numpy())


def test_a_walk_forward_test_does_not_see_later_rows():
    walk, then = WalkForward(train_size=36, test_size=12), PANEL["time"] <= RETURNS.index[59]
    whole = cross_val_predict(optimiser(peers()), RETURNS, cv=walk)
    early = cross_val_predict(optimiser(peers(PANEL[then])), RETURNS[:60], cv=walk)
    np.testing.assert_array_equal(whole.returns[:24], early.returns)


def test_estimates_are_per_row_of_the_returns():
    days = pd.bdate_range(end=RETURNS.index[-1] + pd.Timedelta(days=5), periods=60)
    daily = pd.DataFrame(0.0, days, RETURNS.columns)
    monthly = PeerMu(peers()).fit(RETURNS).mu_
    assert PeerMu(peers()).fit(daily).mu_ == pytest.approx(monthly / 21)


def test_an_entity_that_is_not_listed_then_has_no_estimate():
    absent = WIDE.iloc[-1].isna()
    assert absent.any()
    assert list(np.isnan(PeerMu(peers()).fit(WIDE).mu_)) == list(absent)


def test_mistakes_are_explained():
    with pytest.raises(InvalidInputError, match="index of dates"):
        PeerMu(peers()).fit(RETURNS.to_numpy())
    with pytest.raises(InvalidInputError, match="No entity has a peer estimate"):
        PeerMu(peers(k=39)).fit(RETURNS)
    with pytest.raises(InvalidInputError, match="no row for 'TYPO'"):
        PeerCovariance(peers()).fit(RETURNS.assign(TYPO=0.0))
