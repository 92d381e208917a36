"""Scores of ranges and of volatility, the user's own benchmarks, and leaks."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

from lookalike.errors import InvalidInputError
from lookalike.report.backtests import render
from lookalike.stats.significance import coverage_p_value
from tests.backtest.runs import SERIES, of_series, run, series
from tests.forecast.cases import day, fit
from tests.forecast.test_calibrated import PRICES, bars


def test_pinball_is_scikit_learns_and_plain_quantiles_are_called_a_spread():
    done = of_series(k=10)
    losses = [
        mean_pinball_loss(done.rows["target"], done.rows[f"quantile_{level}"], alpha=level)
        for level in (0.1, 0.5, 0.9)
    ]
    assert done.result.pinball == pytest.approx(np.mean(losses))
    assert done.result.verdict.range.startswith("The analogues' 80% spread held")
    assert "further off than luck" in done.result.verdict.range


@pytest.mark.parametrize(("level", "overlap"), [(0.01, 1), (0.01, 21), (0.1, 21), (0.8, 5)])
def test_the_coverage_test_keeps_its_size_under_overlap_and_has_power(level, overlap):
    sums = np.random.default_rng(0).normal(size=(300, 5000 + overlap)).cumsum(axis=1)
    outcomes = (sums[:, overlap:] - sums[:, :-overlap]) / overlap**0.5

    def rejected(shift):
        hits = 1.0 * (outcomes + shift <= norm.ppf(level))
        return np.mean([coverage_p_value(one, 5000, level, overlap) < 0.05 for one in hits])

    assert rejected(0) < 0.09
    assert rejected(-0.7) > 0.9


def test_volatility_is_scored_by_qlike_and_against_ewma_and_har():
    frame, cutoff = bars(500), day(300)
    spec = PRICES | {"target": "forward_volatility", "refit_every": [cutoff]}
    done = run(fit(frame, **spec), start=cutoff)
    squares = np.log(frame["close"].to_pandas()).diff() ** 2
    past = sm.add_constant(np.column_stack([squares.rolling(n).mean() ** 0.5 for n in (1, 5, 21)]))
    ahead = (squares.rolling(5).mean() ** 0.5).shift(-5).to_numpy()
    har = sm.OLS(ahead[21:296], past[21:296]).fit().predict(past[300:495])
    np.testing.assert_allclose(done.rows["har"], har)
    np.testing.assert_allclose(done.rows["ewma"], squares.ewm(halflife=11).mean()[300:495] ** 0.5)
    ratios = (ahead[300:495] / har) ** 2
    assert done.result.benchmarks["har"].qlike == pytest.approx(
        np.mean(ratios - np.log(ratios) - 1)
    )
    assert done.result.benchmarks["zero"].qlike is None
    assert "QLIKE" in render(done.result, done.rows)


def test_the_users_own_forecast_is_a_benchmark():
    truth = 3 * (pl.col("a").abs() - 0.8)
    frame = series(signal=3).with_columns(
        pl.when(pl.int_range(900) < 800).then(truth).alias("<mine>")
    )
    done = run(fit(frame, **SERIES), start=day(200), benchmarks=["<mine>"])
    own, target = done.rows["prediction"], done.rows["target"]
    theirs = frame["<mine>"][200:].fill_null(own)
    expected = 1 - ((own - target) ** 2).sum() / ((theirs - target) ** 2).sum()
    assert done.result.r2_os["<mine>"] == pytest.approx(expected)
    assert "'<mine>' did as well or better" in done.result.verdict.headline
    assert "<mine>" not in render(done.result, done.rows)


def test_a_benchmark_without_error_wins():
    done = run(fit(series().with_columns(oracle=pl.col("y")), **SERIES), benchmarks=["oracle"])
    assert "lost to 'oracle'" in done.result.verdict.findings[1]


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("y", "y", "look ahead"),
        ("late", "y", "empty on"),
        ("zero", "y", "built-in"),
        ("a", "kind", "not of a class"),
    ],
)
def test_a_column_that_cannot_be_a_benchmark_is_refused(name, target, message):
    frame = series().with_columns(late=pl.when(pl.int_range(900) > 800).then("a"), zero="a")
    with pytest.raises(InvalidInputError, match=message):
        run(fit(frame, **SERIES | {"target": target}), benchmarks=[name])


@pytest.mark.parametrize("k", [20, None])
@pytest.mark.parametrize(
    "leak",
    [(100 * pl.col("y") + pl.col("a")).round(2), (0.05 * pl.col("y") / pl.col("y").std()).log1p()],
)
def test_a_feature_that_gives_the_target_away_is_a_leak(k, leak):
    frame = series().with_columns(c=leak)
    verdict = run(fit(frame, **SERIES | {"k": k})).result.verdict
    assert (verdict.leak, verdict.skill) == (True, False)
    assert "leak" in verdict.headline
    assert not of_series(signal=20).result.verdict.leak


@pytest.mark.parametrize("k", [20, None])
def test_a_grid_of_spacing_and_shrinkage_scores_each_as_its_own_model(k):
    frame, spec = series(500, signal=3), SERIES | {"k": k}
    grid = {"spacing": [0, 3], "shrinkage": [0, 0.5]}
    candidates = run(fit(frame, **spec), start=day(300), grid=grid).result.candidates
    assert len({one.r2_os for one in candidates}) == 4
    for one in candidates:
        alone = fit(frame, **spec, spacing=one.spacing, shrinkage=one.shrinkage)
        assert one.r2_os == pytest.approx(run(alone, start=day(300)).result.r2_os["mean"])
