"""Peer covariances in skfolio's minimum-variance portfolio, tested through time.

The panel is synthetic. It was generated so that peers work, and shows nothing of markets.
"""

from skfolio import Population
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.optimization import MeanRisk
from skfolio.prior import EmpiricalPrior

from lookalike import Peers
from lookalike.peers import synthetic_panel
from lookalike.skfolio import PeerCovariance, PeerMu

peers = Peers(
    features=["size", "value", "profitability", "leverage"],
    returns="return",
    returns_timing="trailing",
    output="pandas",
).fit(synthetic_panel(entities=80, months=180))
print(peers)
peers.plot().write_html("peer_estimates.html")


def walk_forward(estimator):
    """Rebuilt yearly, from the estimates as of that date, among the stocks listed then."""
    covariance = PeerCovariance(peers, estimator)
    prior = EmpiricalPrior(mu_estimator=PeerMu(peers), covariance_estimator=covariance)
    return cross_val_predict(
        MeanRisk(prior_estimator=prior),
        peers.returns()[59:],
        cv=WalkForward(train_size=1, test_size=12),
        portfolio_params={"name": estimator, "annualization_factor": 12},
    )


tested = Population([walk_forward(estimator) for estimator in ("peer", "blend", "ledoit_wolf")])
print(tested.summary().loc[["Annualized Mean", "Annualized Standard Deviation"]])
tested.plot_cumulative_returns().write_html("peer_portfolios.html")
