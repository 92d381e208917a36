"""The calibrated method: what it shows, what it learns, and that it learns only from the past."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from lookalike import Model
from lookalike.errors import InvalidInputError
from lookalike.forecast import calibration, track_record
from tests.backtest.runs import series, stocks
from tests.forecast.cases import FEATURES, day, days

OWN = {"features": FEATURES, "target": "y", "horizon": 5, "target_timing": "forward"}
PRICES = {"states": {"price": "close"}, "horizon": 5}
RANGES = {"price": "close", "high": "high", "low": "low"}


def bars(length=900, seed=0, names=1):
    """GARCH prices with Student's t shocks, and a high and a low around each."""
    rng = np.random.default_rng(seed)
    shocks, moves, variance = rng.standard_t(7, (length, names)) * (5 / 7) ** 0.5, [], 1e-4
    for shock in shocks:
        moves.append(shock * variance**0.5)
        variance = 2e-6 + 0.1 * moves[-1] ** 2 + 0.88 * variance
    close = 100 * np.exp(np.cumsum(moves, axis=0)).ravel()
    reach = np.exp(np.abs(moves).ravel() * rng.uniform(0.5, 1, len(close)) + 0.002)
    return pl.DataFrame(
        {
            "time": pl.Series(days(length)).gather(np.arange(len(close)) // names),
            "entity": [f"s{number}" for number in range(names)] * length,
            "close": close,
            "high": close * reach,
            "low": close / reach,
        }
    )


def model(frame, **spec):
    keys = {name: name for name in ("time", "entity") if name in frame.columns}
    return Model(**spec, device="cpu").fit(frame, **keys)


CASES = {
    "returns": (bars, PRICES | {"states": RANGES}),
    "volatility": (bars, PRICES | {"target": "forward_volatility", "weights": "distance"}),
    "direction": (bars, PRICES | {"target": "forward_direction"}),
    "panel": (lambda: bars(300, names=5), PRICES | {"within": "entity", "scaler": "rank"}),
    "signal": (lambda: series(signal=3), OWN | {"window": "400d", "embargo": "2d"}),
    "classes": (lambda: series(signal=3), OWN | {"target": "kind", "pool": "fold"}),
    "fixed k": (lambda: series(signal=3), OWN | {"method": "calibrated", "k": 12}),
    "spaced": (lambda: series(signal=3), OWN | {"spacing": 4, "aggregation": "median"}),
}


@pytest.mark.parametrize("case", CASES)
def test_cutting_off_the_future_changes_no_bit_and_a_backtest_is_predict(case, monkeypatch):
    monkeypatch.setattr(track_record, "_PER_DOUBLING", 32)  # so that the record is a sample
    make, spec = CASES[case]
    frame = make()
    whole = model(frame, **spec)
    rows = whole.backtest(start=day(60)).rows
    for now in (day(70), day(181), day(280)):
        past = frame.filter(pl.col("time") <= now)
        if "states" not in spec:
            known = pl.col("time") <= now - (day(5) - day(0))
            past = past.with_columns(pl.when(known).then(pl.col("y", "kind")))
        answer = whole.predict(as_of=now)
        assert answer["prediction"].null_count() == 0
        assert model(past, **spec).predict(as_of=now).equals(answer)
        shared = sorted({*rows.columns} & {*answer.columns} - {"time", "cutoff"})
        assert "trust" in shared
        assert rows.filter(pl.col("time") == now)[shared].equals(answer[shared])


def test_a_reply_shows_the_analogues_the_baseline_and_the_trust_between_them():
    frame = series(signal=3)
    fitted = model(frame, **OWN)
    [reply], near = fitted.predict().to_dicts(), fitted.neighbors()
    assert (fitted.summary.method, near.height) == ("calibrated", reply["k_used"])
    assert reply["analogues"] == pytest.approx(near["target"].mean())
    assert reply["baseline"] == pytest.approx(frame["y"][:-5].mean())
    assert 0.5 < reply["trust"] <= 1
    gap = reply["analogues"] - reply["baseline"]
    assert reply["prediction"] == pytest.approx(reply["baseline"] + reply["trust"] * gap)
    assert reply["shortfall_0.1"] < reply["quantile_0.1"] < reply["quantile_0.9"]
    assert reply["caution"] is None


def test_returns_are_brought_back_in_the_querys_own_volatility():
    frame = bars()
    fitted = model(frame, **PRICES)
    [reply], near = fitted.predict().to_dicts(), fitted.neighbors()
    sizes = np.log(frame["close"].to_pandas()).diff().abs() * np.sqrt(np.pi / 2)
    fast = 0.37 * 5**-0.43
    blend = {2: fast, 10: 0.47, 60: 0.42 * (0.53 - fast), 1000: 0.58 * (0.53 - fast)}
    units = sum(w * sizes.ewm(halflife=life).mean() for life, w in blend.items()).to_numpy()
    expected = np.mean(near["target"].to_numpy() / units[near["row"].to_numpy()]) * units[-1]
    assert reply["analogues"] == pytest.approx(expected)


def test_a_state_sent_as_a_vector_gets_the_stored_states_forecast():
    fitted = model(bars(), **PRICES)
    stored, state = fitted.predict(), fitted.analogues().query.features
    sent = fitted.predict([state], as_of=stored["time"][0])[0]
    assert (sent["prediction"], sent["quantile_0.1"]) == stored["prediction", "quantile_0.1"].row(0)


@pytest.mark.parametrize("signal", [0, 0.5, 2, 20])
def test_caution_costs_no_real_signal(signal):
    frame, spec, start = series(4000, signal, seed=1), OWN, day(800)
    ours = model(frame, **spec).backtest(start=start).result
    grid = {"k": [2, 5, 10, 20, 50, 100, 200, 500]}
    best = model(frame, **spec, k=20).backtest(start=start, grid=grid).result.candidates[0].r2_os
    assert ours.r2_os["mean"] > best - 0.01 - 0.03 * abs(best)
    assert ours.r2_os["mean"] > -0.005
    assert ours.band_coverage == pytest.approx(0.8, abs=0.04)


def test_a_signal_across_entities_is_found_in_few_periods():
    done = model(stocks(100, 60, signal=0.3), **OWN | {"horizon": 1}).backtest().result
    assert done.r2_os["mean"] > 0.06  # of a possible 0.083


def test_on_garch_prices_ranges_hold_and_forecasts_keep_up_with_the_simple_rules():
    frame, levels = bars(6000, seed=2), [0.01, 0.1, 0.9]
    done = model(frame, **PRICES, quantiles=levels).backtest()
    rows, coverage = done.rows, done.result.coverage
    assert done.result.r2_os["mean"] > -0.005
    assert coverage["0.9"] - coverage["0.1"] == pytest.approx(0.8, abs=0.02)
    assert coverage["0.01"] == pytest.approx(0.01, abs=0.004)
    breached = rows.filter(pl.col("target") <= pl.col("quantile_0.1"))
    assert breached["target"].mean() == pytest.approx(breached["shortfall_0.1"].mean(), rel=0.1)
    assert "as stated" in done.result.verdict.range
    volatility = model(frame, **PRICES, target="forward_volatility").backtest().result.r2_os
    assert volatility["ewma"] > 0.05
    assert volatility["har"] > -0.05  # on these prices it is all but the true model
    assert (
        model(frame, **PRICES, target="forward_direction").backtest().result.r2_os["mean"] > -0.005
    )


def test_with_little_history_it_leans_on_the_baseline_and_says_so():
    [reply] = model(bars(60), **PRICES).predict().to_dicts()
    assert (reply["trust"], reply["prediction"]) == (0, reply["baseline"])
    assert "little history" in reply["caution"]
    assert reply["quantile_0.1"] < 0 < reply["quantile_0.9"]


def test_the_assumed_shape_is_students_t():
    levels, t = np.array([0.01, 0.2, 0.9]), stats.t(6, scale=(4 / 6) ** 0.5)
    _, quantiles, shortfalls = calibration._student(levels)
    assert quantiles == pytest.approx(t.ppf(levels))
    assert shortfalls == pytest.approx([t.expect(ub=q, conditional=True) for q in quantiles])


@pytest.mark.parametrize("bad", [0.0, None, -1.0, 1e9])
def test_bad_highs_and_lows_cost_no_history(bad):
    frame = bars(400)
    spoilt = frame.with_columns(
        pl.when(pl.int_range(400) < 150).then(pl.lit(bad, pl.Float64)).otherwise(name).alias(name)
        for name in ("high", "low")
    )
    fitted, plain = model(spoilt, **PRICES | {"states": RANGES}), model(frame, **PRICES)
    assert fitted.summary.rows_used == plain.summary.rows_used == 400 - 21 - 5
    assert fitted.predict(as_of=day(140)).equals(plain.predict(as_of=day(140)))
    assert fitted.predict()["volatility"][0] != plain.predict()["volatility"][0]


def test_the_states_are_those_of_pandas():
    frame = bars(300)
    names = ["surge_3", "trend_10", "ewma_11", "weekday"]
    moves = np.log(frame["close"].to_pandas()).diff()
    level = {life: (moves.abs() * np.sqrt(np.pi / 2)).ewm(halflife=life).mean() for life in (3, 20)}
    expected = [
        np.log(level[3] / level[20]).iloc[-1],
        (moves.ewm(halflife=10).mean() / level[20]).iloc[-1],
        np.sqrt(moves.pow(2).ewm(halflife=11).mean()).iloc[-1],
        day(299).weekday(),
    ]
    assert model(frame, **PRICES, features=names).analogues().query.features == pytest.approx(
        expected
    )


def test_a_stored_column_is_not_hidden_by_a_scale_free_state():
    frame = bars(100).with_columns(trend_10=pl.int_range(100) * 1.0)
    assert model(frame, **PRICES, features=["trend_10"]).analogues().query.features == [99]


@pytest.mark.parametrize(
    ("frequency", "calendar"),
    [("30min", ["weekday", "clock_sin", "clock_cos"]), ("B", ["weekday"]), ("ME", [])],
)
def test_the_calendar_states_suit_the_bars(frequency, calendar):
    times = pd.date_range("2000-01-03", periods=100, freq=frequency)
    frame = bars(100).with_columns(time=pl.Series(times))
    assert model(frame, **PRICES).summary.features[5:] == calendar


def test_the_method_follows_from_k_and_from_time():
    frame = series(200)
    untimed = {"features": FEATURES, "target": "y"}
    fitted = model(frame, **OWN)
    assert fitted.refit(k=7).summary.method == "plain"
    assert fitted.refit(method="calibrated").spec.k is None
    summary = model(frame.drop("time"), **untimed).summary
    assert (summary.method, summary.k) == ("plain", 20)
    with pytest.raises(InvalidInputError, match="`method` needs a dataset with a time column"):
        model(frame.drop("time"), **untimed, method="calibrated")


def test_plain_refuses_a_level_that_its_k_cannot_resolve():
    frame, said = series(300), "quantile 0.01, which needs k of at least 100"
    fitted = model(frame, **OWN, k=100, quantiles=[0.01, 0.5])
    for ask in (
        lambda: Model(**OWN, k=20, quantiles=[0.01]),
        lambda: Model(**OWN, method="plain", quantiles=[0.01]),
        lambda: model(frame.drop("time"), features=FEATURES, target="y", quantiles=[0.01]),
        lambda: fitted.predict(k=99),
        lambda: fitted.refit(k=99),
    ):
        with pytest.raises(InvalidInputError, match=said):
            ask()
    assert model(frame, **OWN, k=2).predict()["quantile_0.1"].null_count() == 0


def test_a_quiet_entitys_range_is_not_moved_by_a_wild_ones_mean():
    frame = bars(1500, names=2)
    wild = (pl.col("close") / 100) ** 6 * (0.02 * pl.int_range(pl.len()) / 2).exp()
    frame = frame.with_columns(
        close=pl.when(pl.col("entity") == "s1").then(wild).otherwise("close")
    )
    rows = model(frame, **PRICES | {"states": {"price": "close", "jumps": "keep"}}).backtest().rows
    quiet = rows.filter(pl.col("entity") == "s0")
    assert quiet["trust"].mean() > 0.5
    assert (quiet["target"] > quiet["quantile_0.9"]).mean() < 0.13


@pytest.mark.parametrize("horizon", [1, 21])
def test_a_returns_volatility_is_the_deviation_of_one_bar(horizon):
    moves = np.random.default_rng(0).normal(0, 0.01, 3000)
    frame = pl.DataFrame({"time": days(3000), "close": np.exp(moves.cumsum())})
    rows = model(frame, **PRICES | {"horizon": horizon}).backtest().rows
    assert rows["volatility"].mean() == pytest.approx(0.01, rel=0.03)


def walk(moves):
    return pl.DataFrame({"time": days(len(moves)), "close": np.exp(np.cumsum(moves))})


@pytest.mark.parametrize(("drift", "noise", "length"), [(0.006, 0.01, 70), (1e-4, 0, 600)])
def test_a_forecast_of_a_strong_drift_lies_inside_its_own_range(drift, noise, length):
    frame = walk(np.random.default_rng(0).normal(drift, noise, length))
    [reply] = model(frame, **PRICES | {"horizon": 21}).predict().to_dicts()
    assert reply["quantile_0.1"] < reply["prediction"] < reply["quantile_0.9"]


def test_a_stale_stretch_does_not_ruin_later_ranges():
    moves = np.r_[np.zeros(100), 1e-4, np.zeros(500), np.random.default_rng(0).normal(0, 0.01, 300)]
    [reply] = model(walk(moves), **PRICES).predict().to_dicts()
    assert 1 < reply["std"] / (0.01 * 5**0.5) < 3


def test_ranges_that_are_only_rounding_are_passed_over():
    frame, early = bars(700), pl.int_range(700) < 650
    noisy = frame.with_columns(
        high=pl.when(early).then(pl.col("low") * (1 + 1e-7)).otherwise("high")
    )
    ours, plain = model(noisy, **PRICES | {"states": RANGES}), model(frame, **PRICES)
    assert ours.predict()["volatility"][0] == pytest.approx(
        plain.predict()["volatility"][0], rel=0.3
    )


def test_a_few_years_of_episodes_or_a_few_weeks_of_bars_still_get_a_forecast():
    [reply] = model(bars(1300), **PRICES, episodes="6mo").predict().to_dicts()
    assert (reply["k_used"], reply["reason"]) == (3, None)
    assert model(bars(30), **PRICES).predict()["trust"][0] == 0
    with pytest.raises(InvalidInputError, match="price has moved"):
        model(walk(np.zeros(100)), **PRICES)


def test_a_target_that_was_never_negative_gets_no_negative_quantile():
    frame = series().with_columns(y=pl.col("y").exp())
    assert model(frame, **OWN).predict()["quantile_0.1"][0] >= 0
