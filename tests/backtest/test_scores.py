"""Scores against scikit-learn, SciPy and statsmodels, and verdicts on noise and on signal."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.calibration import calibration_curve

from lookalike.specs.backtests import BacktestResult
from lookalike.stats.significance import diebold_mariano, lags_for
from tests.backtest.runs import HORIZON, SERIES, of_series, run, series, stocks
from tests.bars import bars
from tests.forecast.cases import FEATURES, FORWARD, days, fit


def hac_t(values, lags):
    model = sm.OLS(np.asarray(values), np.ones(len(values)))
    return model.fit(cov_type="HAC", cov_kwds={"maxlags": lags}).tvalues[0]


@pytest.mark.parametrize(("size", "overlap"), [(12, 1), (500, 1), (500, 21), (5000, 63)])
def test_the_statistic_equals_statsmodels(size, overlap):
    values = np.random.default_rng(size).standard_t(3, size).cumsum()
    expected = hac_t(values, lags_for(size, overlap))
    assert diebold_mariano(values, overlap).statistic == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("size", "overlap"), [(40, 1), (1000, 1), (250, 21), (2500, 21)])
def test_noise_with_overlapping_labels_is_rejected_one_time_in_twenty(size, overlap):
    totals = np.random.default_rng(0).normal(size=(2000, size + overlap)).cumsum(axis=1)
    tests = [diebold_mariano(one[overlap:] - one[:-overlap], overlap) for one in totals]
    assert 0.03 < np.mean([test.p_value < 0.05 for test in tests]) < 0.07


@pytest.mark.parametrize("values", [np.ones(100), np.arange(5.0), np.arange(60.0), [np.inf] * 99])
def test_a_constant_or_short_series_has_no_test(values):
    assert diebold_mariano(np.array(values), 10).p_value is None


def test_regression_scores():
    done = of_series(signal=2)
    result, rows = done.result, done.rows.with_columns(zero=0.0, mean="benchmark")
    y, own = rows["target"], rows["prediction"]
    assert result.overlap == HORIZON
    assert result.rmse == pytest.approx(metrics.root_mean_squared_error(y, own))
    assert result.mae == pytest.approx(metrics.mean_absolute_error(y, own))
    assert result.hit_rate == (own * y > 0).mean()
    assert result.coverage["0.9"] == (y <= rows["quantile_0.9"]).mean()
    assert result.band_coverage == y.is_between(rows["quantile_0.1"], rows["quantile_0.9"]).mean()
    assert list(result.r2_os) == ["mean", "zero", "persistence", "least_squares"]
    for name, other in result.benchmarks.items():
        gains = (rows[name] - y) ** 2 - (own - y) ** 2
        assert other.rmse == pytest.approx(metrics.root_mean_squared_error(y, rows[name]))
        assert result.r2_os[name] == pytest.approx(1 - (result.rmse / other.rmse) ** 2)
        assert result.dm_statistic[name] == pytest.approx(hac_t(gains, result.lags))
    for year in result.by_year:
        some = rows.filter(rows["time"].dt.year() == year.year)
        errors = [((some[name] - some["target"]) ** 2).sum() for name in ("prediction", "mean")]
        assert year.r2_os["mean"] == pytest.approx(1 - errors[0] / errors[1])
    assert sum(year.rows for year in result.by_year) == result.rows
    assert result.panel is None
    assert BacktestResult.model_validate_json(result.model_dump_json()) == result


def test_classification_scores():
    done = of_series(signal=2, target="kind", k=37)
    result, rows = done.result, done.rows
    y, up = rows["target"], rows["probability_up"]
    assert result.accuracy == metrics.accuracy_score(y, rows["prediction"])
    assert result.benchmarks["majority"].accuracy == metrics.accuracy_score(y, rows["benchmark"])
    assert result.brier == pytest.approx(2 * metrics.brier_score_loss(y, up, pos_label="up"))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, up))
    assert result.r2_os["mean"] == pytest.approx(1 - result.brier / result.benchmarks["mean"].brier)
    assert result.classes.confusion == metrics.confusion_matrix(y, rows["prediction"]).tolist()
    came, said = calibration_curve(y, up, pos_label="up", n_bins=10)
    assert [one.frequency for one in result.classes.reliability] == pytest.approx(came)
    assert [one.probability for one in result.classes.reliability] == pytest.approx(said)


def test_panel_scores_count_each_time_once():
    frame = stocks().filter((pl.col("entity") < "s10") | (pl.col("time").dt.day() > 9))
    done = run(fit(frame, features=FEATURES, k=9, scaler="rank", weights="distance", **FORWARD))
    result, ics, spreads, gains = done.result, [], [], []
    for _, rows in done.rows.group_by("time", maintain_order=True):
        y, tenth = rows.sort("prediction")["target"], rows.height // 10
        ics.append(spearmanr(rows["prediction"], rows["target"]).statistic)
        spreads.append(y[-tenth:].mean() - y[:tenth].mean())
        gains.append((rows["target"] ** 2 - (rows["target"] - rows["prediction"]) ** 2).mean())
    assert result.panel.rank_ic == pytest.approx(np.mean(ics))
    assert result.panel.rank_ic_t == pytest.approx(hac_t(ics, result.lags))
    assert result.panel.decile_spread == pytest.approx(np.mean(spreads))
    assert result.panel.deciles[-1] - result.panel.deciles[0] == pytest.approx(np.mean(spreads))
    assert result.dm_statistic["zero"] == pytest.approx(hac_t(gains, result.lags))
    assert (result.entities, result.overlap) == (20, 1)
    assert result.panel.rank_ic > 0.4


def test_a_panel_of_two_classes_ranks_their_probabilities():
    assert (
        run(fit(stocks(), features=FEATURES, target="kind", k=25, **FORWARD)).result.panel.rank_ic
        > 0.3
    )


@pytest.mark.parametrize("target", ["forward_return", "forward_direction"])
@pytest.mark.parametrize("seed", range(8))
def test_a_random_walk_shows_no_skill_even_when_tuned(seed, target):
    spec = {"states": {"price": "Close"}, "horizon": 21, "k": 10, "target": target}
    grid = {"k": [1, 5, 25, 125], "weights": ["uniform", "distance"]}
    result = run(fit(bars(2500, seed).rename({"Date": "time"}), **spec), grid=grid).result
    assert result.r2_os["mean"] < 0
    assert result.tuned.p_value["mean"] > 0.05
    assert not result.verdict.skill
    assert result.verdict.headline.startswith("No evidence of skill")
    assert "which is no evidence of skill" in result.verdict.findings[-1]


def test_beating_the_mean_of_a_random_walks_level_is_not_skill():
    level = np.random.default_rng(1).normal(0.1, 1, 2000).cumsum()
    data = {"time": days(2000), "x": level}
    result = run(fit(data, target="x", horizon=1, target_timing="trailing", k=10)).result
    assert result.p_value["mean"] < 0.01
    assert result.verdict.headline == "No evidence of skill: persistence did as well or better."


@pytest.mark.parametrize("target", ["y", "kind"])
def test_a_planted_signal_is_found(target):
    result = of_series(signal=5, target=target).result
    assert result.r2_os["mean"] > 0.25
    assert result.verdict.skill
    assert result.verdict.headline == "Evidence of skill: the model beat every benchmark."


def test_a_straight_signal_is_conceded_to_least_squares():
    verdict = run(fit(stocks(), features=FEATURES, k=10, **FORWARD)).result.verdict
    assert verdict.headline == "Evidence of skill, but least squares did as well or better."


def test_a_short_period_proves_nothing():
    result = of_series(signal=9, request={"start": days(900)[-25]}).result
    assert result.r2_os["mean"] > 0.5
    assert "too short to test" in result.verdict.headline


@pytest.mark.parametrize("y", [0.0, 3.0, 1e150, "same"])
def test_a_constant_target_has_no_skill_and_no_nan(y):
    done = run(fit(series(200).with_columns(y=pl.lit(y)), **SERIES), grid={"k": [1, 2]})
    assert not done.result.verdict.skill
    assert BacktestResult.model_validate_json(done.result.model_dump_json()) == done.result
