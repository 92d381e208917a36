import statistics
from itertools import pairwise

import numpy as np
import pytest
from sklearn.covariance import LedoitWolf

from lookalike.stats.significance import diebold_mariano
from tests.peers.naive import Naive
from tests.peers.panels import SPEC, at, study, untidy

SMOOTH = {"features": ["size", "value", "profitability"]}
CASES = [
    {},
    {"features": ["leverage"]},
    {"returns_timing": "forward", "lags": {"value": 2, "size": 1}},
    {"within": "sector", "own_weight": 0.3},
    {"metric": "manhattan", "feature_weights": [1, 2, 0]},
    {"scaler": "quantile"},
    {"metric": "cosine", **SMOOTH},
    {"metric": "mahalanobis", **SMOOTH},
    {"metric": "matrix", "matrix": [[2.1, 0.37, 0], [0.37, 1.13, 0], [0, 0, 0.71]], **SMOOTH},
    {"scaler": "standard", "metric": "cosine", **SMOOTH},
    {"scaler": "robust", "feature_weights": [1, 0.5, 3], **SMOOTH},
    {"scaler": "minmax", "metric": "manhattan", **SMOOTH},
    {"scaler": "none", "metric": "mahalanobis", **SMOOTH},
]


def by_entity(frame, column):
    return dict(frame.select("entity", column).drop_nulls().rows())


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=str)
def test_peers_and_estimates(seed, case):
    frame = untidy(seed)
    naive = Naive(frame, SPEC | case)
    for period in (6, 21):
        found, expected = at(frame, as_of=naive.times[period], **case).frame, naive.peers(period)
        assert expected
        assert found["entity"].to_list() == naive.entities(period)
        for name, peers in by_entity(found, "peers").items():
            near = expected.get(name, [])
            assert [peer["entity"] for peer in peers] == [other for _, other in near]
            assert [peer["distance"] for peer in peers] == pytest.approx([d for d, _ in near])
        for column, statistic in (("mean", statistics.mean), ("volatility", statistics.stdev)):
            own, peer = naive.estimates(period, statistic)
            assert by_entity(found, column) == pytest.approx(peer)
            assert by_entity(found, f"own_{column}") == pytest.approx(own)


@pytest.mark.parametrize("estimator", ["peer", "blend"])
@pytest.mark.parametrize("case", [{}, CASES[3], {"window": 25, "own_weight": 1}], ids=str)
def test_covariance(case, estimator):
    frame = untidy(3)
    naive = Naive(frame, SPEC | case)
    names, matrices = naive.covariances(21)
    assert set(names) - set(naive.histories(21)), "a new listing should be among them"
    asked = {"entities": names[::-1], "covariance": True, "estimator": estimator}
    found = at(frame, as_of=naive.times[21], **asked, **case).covariance
    np.testing.assert_allclose(found, matrices[estimator][::-1, ::-1], atol=1e-15)


@pytest.mark.parametrize("case", [{}, CASES[2], CASES[3]], ids=str)
def test_study_scores(case):
    frame = untidy(5, entities=24, months=32)
    naive, result = Naive(frame, SPEC | case), study(frame, step=2, horizon=2, **case).result
    errors = [naive.errors(period, 2) for period in range(8, 30, 2)]
    assert result.dates == len(errors)
    for moment in ("mean", "volatility", "covariance"):
        squares = [np.square(date[moment]) for date in errors]
        totals = np.vstack(squares).sum(axis=0)
        assert result.observations[moment] == sum(map(len, squares))
        for place, name in enumerate(("own", "grand_mean", "zero"), 1):
            gains = np.array([(date[:, place] - date[:, 0]).mean() for date in squares])
            assert result.r2_os[moment][name] == pytest.approx(1 - totals[0] / totals[place])
            assert result.relative_mse[moment][name] == pytest.approx(totals[0] / totals[place])
            assert result.p_value[moment][name] == pytest.approx(diebold_mariano(gains, 1).p_value)
            assert result.dates_won[moment][name] == (gains > 0).mean()
        first_year = np.vstack(squares[:2]).sum(axis=0)
        assert result.by_year[0].r2_os[moment]["own"] == pytest.approx(
            1 - first_year[0] / first_year[1]
        )


@pytest.mark.parametrize("window", [8, 24], ids=["singular", "full rank"])
def test_portfolios(window):
    frame, spec = untidy(2, entities=16, months=36), {"window": window, "within": "sector"}
    naive, result = Naive(frame, SPEC | spec), study(frame, **spec).result
    for scores in result.portfolios:
        if scores.estimator == "ledoit_wolf":
            continue
        held, returns = [], []
        for period in range(window, 32, 3):
            held.append(weights(naive, period, scores.strategy, scores.estimator))
            later = {name: naive.returns(name, period + 1, period + 3) for name in held[-1]}
            for end in range(period + 1, period + 4):
                returns.append(sum(w * later[name].get(end, 0) for name, w in held[-1].items()))
        trades = [
            sum(abs(new.get(name, 0) - old.get(name, 0)) for name in old | new)
            for old, new in pairwise(held)
        ]
        assert scores.returns == pytest.approx(returns)
        assert scores.volatility == pytest.approx(statistics.stdev(returns) * 12**0.5)
        assert scores.sharpe == pytest.approx(12 * statistics.mean(returns) / scores.volatility)
        assert scores.turnover == pytest.approx(statistics.mean(trades))
    assert len(result.portfolios) == 9
    assert result.portfolio_times[0].date() == naive.times[window + 1]


def weights(naive, period, strategy, estimator):
    """By the textbook's two-fund formula for the efficient frontier."""
    own, peer = naive.estimates(period, statistics.mean)
    everyone, matrices = naive.covariances(period)
    names = [name for name in everyone if name in own]
    if strategy == "equal_weight":
        return dict.fromkeys(names, 1 / len(names))
    places, ones = [*map(everyone.index, names)], np.ones(len(names))
    matrix = matrices[estimator][np.ix_(places, places)]
    means = np.array([(own if estimator == "sample" else peer)[name] for name in names])
    inverse = np.linalg.pinv(matrix, rcond=1e-10)
    a, b, c = ones @ inverse @ ones, ones @ inverse @ means, means @ inverse @ means
    d, target = a * c - b * b, b / a
    if strategy == "mean_variance":
        target += np.sqrt(max(matrix.mean() - 1 / a, 0) * d / a)
    return dict(
        zip(names, inverse @ ((c - b * target) + (a * target - b) * means) / d, strict=True)
    )


@pytest.mark.parametrize("window", [6, 40])
def test_ledoit_wolf_is_scikit_learns(window):
    frame = untidy(1, entities=20, months=40).select("time").unique()
    frame = frame.join(untidy(1, entities=20).select("entity").unique(), how="cross")
    frame = frame.sort("time", "entity")
    random = np.random.default_rng(0)
    returns = random.standard_normal((40, 1)) + random.standard_normal((40, frame.height // 40))
    returns /= 32
    frame = frame.with_columns(size=returns.reshape(-1) ** 2, **{"return": returns.reshape(-1)})
    spec = {"features": ["size"], "window": window, "step": 1, "horizon": 1}
    expected = LedoitWolf().fit(returns[-window:])
    assert 0 < expected.shrinkage_ < 1
    found = at(frame, features=["size"], window=window, covariance=True, estimator="ledoit_wolf")
    np.testing.assert_allclose(found.covariance, expected.covariance_)

    safest = LedoitWolf().fit(returns[max(0, 39 - window) : 39]).precision_.sum(axis=0)
    scores = study(frame, start=frame["time"].unique().sort()[38], **spec).result.portfolios[3]
    assert (scores.strategy, scores.estimator) == ("minimum_variance", "ledoit_wolf")
    assert scores.returns == pytest.approx([returns[39] @ safest / safest.sum()])
