"""Splits, holes, changes of bar length, bad prices and returns."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lookalike import Model
from lookalike.errors import InvalidInputError
from lookalike.features.continuity import CHANGE, HOLE, Continuity

SPEC = {"features": ["return_5", "volatility_5"], "horizon": 5, "k": 7, "missing": "drop"}
MOVES = np.random.default_rng(0).normal(0, 0.01, 200)
PRICES = 100 * np.exp(MOVES.cumsum())


def weekdays(count, start="2021-01-04"):
    return np.busday_offset(start, np.arange(count))


def spaced(start, count, step, unit):
    return np.datetime64(start, unit) + step * np.arange(count)


def fit(values, times=None, name="price", states=None, **spec):
    times = weekdays(len(values)) if times is None else times
    frame = pl.DataFrame({"time": times.astype("datetime64[us]"), name: values})
    source = {"returns" if name == "returns" else "price": name}
    return Model(states=source | (states or {}), **SPEC | spec).fit(frame, time="time")


def labels(model):
    return model.backtest(start="1900").rows["target"].to_numpy()


def scaled_from(bar, factor):
    return PRICES * np.where(np.arange(200) >= bar, factor, 1)


@pytest.mark.parametrize("factor", [1 / 2, 1 / 4, 10, 100])
@pytest.mark.parametrize("bar", [1, 2, 150, 199])
def test_a_split_stops_the_fit_and_can_be_taken_out(factor, bar):
    with pytest.raises(InvalidInputError, match=f"on {weekdays(200)[bar]}.*`states.jumps`"):
        fit(scaled_from(bar, factor))
    taken_out = fit(scaled_from(bar, factor), states={"jumps": "ignore"})
    np.testing.assert_allclose(
        labels(taken_out), labels(fit(scaled_from(bar, np.exp(-MOVES[bar])))), atol=1e-12
    )
    assert taken_out.summary.notes[0].startswith("Jumps taken out (1)")


def test_a_split_in_weekly_bars_is_caught():
    prices = np.exp(6 * MOVES.cumsum()) / np.where(np.arange(200) >= 150, 2, 1)
    with pytest.raises(InvalidInputError, match="split"):
        fit(prices, spaced("2019-01-04", 200, 7, "D"))


def test_real_moves_need_no_question():
    assert labels(fit(scaled_from(150, 0.25), states={"jumps": "keep"})).min() < -0.7
    assert labels(fit(scaled_from(150, 0.25), name="Adj Close")).min() < -0.7
    assert labels(fit(scaled_from(150, 0.6))).min() < -0.35
    assert fit(np.exp(40 * MOVES.cumsum())).summary.notes == []


def test_an_adjusted_price_in_pence_is_caught_all_the_same():
    with pytest.raises(InvalidInputError, match="change of unit"):
        fit(scaled_from(150, 100), name="Adj Close")


def test_a_split_after_the_cutoff_needs_no_question():
    model = fit(scaled_from(150, 0.25), states={"jumps": "keep"})
    assert model.refit(states={"price": "price"}, cutoff="2021-06-01").summary.notes == []


@pytest.mark.parametrize(
    ("hours", "days", "gap", "is_hole"),
    [(24, 3, 10, True), (24, 3, 4, False), (24, 40, 2, True), (7, 3, 10, False)],
)
def test_a_market_that_trades_through_the_night_has_shorter_closures(hours, days, gap, is_hole):
    dates = np.r_[np.arange(days), days + gap + np.arange(3)]
    times = (24 * dates[:, None] + np.arange(hours)).ravel() * 3_600_000_000
    breaks = Continuity.of(times, np.arange(len(times))).breaks
    assert np.flatnonzero(breaks == HOLE).tolist() == [days * hours] * is_hole


def test_no_label_or_lookback_spans_a_hole():
    times = np.r_[weekdays(100), weekdays(100, "2025-01-06")]
    model = fit(scaled_from(100, 3), times)
    assert (model.summary.rows_dropped, model.summary.rows_unlabelled) == (10, 10)
    assert np.abs(labels(model)).max() < 0.1
    assert "days before 2025-01-06" in model.summary.notes[0]
    assert "a hole of" in model.predict(as_of="2025-01-08")["reason"].item()
    bridged = fit(scaled_from(100, 3), times, states={"jumps": "keep"}, holes="bridge")
    assert labels(bridged).max() > 1.5


HOURS = (weekdays(40)[:, None] + np.arange(10, 17).astype("timedelta64[h]")).ravel()
MONTHS = spaced("2010-01", 40, 1, "M").astype("datetime64[D]")
FILINGS = np.datetime64("2010-01-20") + np.cumsum([91, 70, 84, 120] * 8)
TRADES = np.datetime64("2021-01-04", "s") + np.random.default_rng(0).geometric(0.01, 2000).cumsum()
ALL_HOURS = spaced("2021-01-01", 1500, 1, "h")


@pytest.mark.parametrize(
    ("parts", "kinds"),
    [
        ([np.delete(weekdays(100), range(50, 58))], set()),
        ([HOURS], set()),
        ([np.delete(HOURS, range(70, 105))], set()),
        ([MONTHS, np.array(["2013-04-17"], "datetime64[D]")], set()),
        ([FILINGS], set()),
        ([TRADES], set()),
        ([np.delete(weekdays(100), range(50, 70))], {HOLE}),
        ([np.delete(MONTHS, 20)], {HOLE}),
        ([np.delete(FILINGS, range(12, 20))], {HOLE}),
        ([np.delete(ALL_HOURS, range(1000, 1150))], {HOLE}),
        ([MONTHS[:1], weekdays(50)], {CHANGE}),
        ([MONTHS, weekdays(50, "2013-05-01")], {CHANGE}),
        ([weekdays(50, "2020-10-26"), HOURS], {CHANGE}),
        ([HOURS, weekdays(50, "2021-03-01")], {CHANGE}),
        ([weekdays(50), spaced("2021-03-19", 20, 7, "D")], {CHANGE}),
        ([spaced("2021-01-04", 300, 1, "m"), spaced("2021-01-04T05", 300, 5, "m")], {CHANGE}),
    ],
)
def test_breaks_are_judged_from_earlier_bars(parts, kinds):
    times = np.concatenate([part.astype("datetime64[us]") for part in parts]).astype(np.int64)
    whole = Continuity.of(times, np.arange(len(times)))
    assert set(whole.breaks.tolist()) - {0} == kinds
    half = Continuity.of(times[: len(times) // 2], np.arange(len(times) // 2))
    for name, values in vars(half).items():
        np.testing.assert_array_equal(values, getattr(whole, name)[: len(values)])


def test_neighbours_have_the_querys_bar_length():
    times = np.r_[
        spaced("2005-01", 150, 1, "M").astype("datetime64[D]"), weekdays(50, "2017-07-03")
    ]
    model, turn = fit(PRICES, times), datetime(2017, 7, 3)
    for queries in (None, np.zeros((1, 2))):
        assert model.neighbors(queries, k=30)["time"].min() > turn
    rows = model.backtest(start="1900").rows
    assert rows.filter(pl.col("time").is_between(turn - timedelta(days=140), turn)).is_empty()
    assert "of the query's bar length" in model.predict(k=60)["reason"].item()


@pytest.mark.parametrize("price", [0, -12.5])
def test_a_price_that_is_not_positive_is_named_with_its_date(price):
    model, named = fit(np.where(np.arange(200) == 194, price, PRICES)), f"{price} on 2021-10-01"
    assert named in model.summary.notes[0]
    assert named in model.predict()["reason"].item()


def test_returns_given_as_prices_and_an_empty_column_are_refused():
    with pytest.raises(InvalidInputError, match=r"holds returns, not prices.*`states.returns`"):
        fit(MOVES)
    with pytest.raises(InvalidInputError, match="'price' is empty"):
        fit(MOVES * np.nan)


@pytest.mark.parametrize("whole", [1, 100])
@pytest.mark.parametrize(("step", "size"), [(30, 0.15), (24 * 60, 1), (30 * 24 * 60, 7)])
def test_returns_in_either_unit_give_the_labels_of_their_prices(whole, step, size):
    times = spaced("2001-01-01", 200, step, "m")
    model = fit(whole * np.expm1(size * MOVES), times, "returns")
    np.testing.assert_allclose(labels(model), labels(fit(np.exp(size * MOVES.cumsum()), times)))
    assert ("percentages" in model.summary.notes[0]) == (whole == 100)


def test_returns_of_doubtful_unit_or_beyond_a_total_loss_are_asked_about():
    with pytest.raises(InvalidInputError, match="set `returns_unit`"):
        fit(10 * MOVES, name="returns")
    assert np.abs(labels(fit(10 * MOVES, name="returns", returns_unit="percent"))).max() < 0.01
    with pytest.raises(InvalidInputError, match=r"-99.99 on 2021-10-01.*missing=-99.99"):
        fit(np.where(np.arange(200) == 194, -99.99, MOVES), name="returns")


def trailing(values, times=MONTHS, **spec):
    frame = pl.DataFrame({"time": times, "x": np.arange(len(times)), "y": values})
    spec = {"features": ["x"], "target": "y", "target_timing": "trailing", "k": 1} | spec
    history = Model(**spec).fit(frame, time="time")._state.fitted.history
    return history.targets[np.argsort(history.rows)]


@pytest.mark.parametrize("horizon", [3, "3mo"])
@pytest.mark.parametrize("whole", [1, 100])
def test_a_trailing_horizon_of_several_rows_accumulates(horizon, whole):
    returns, times = np.delete(5 * MOVES[:40], 20), np.delete(MONTHS, 20)
    returns[8], returns[30] = np.nan, -1
    with pytest.raises(InvalidInputError, match="set `accumulate`"):
        trailing(returns, times, horizon=horizon)
    totals = {"compound": lambda r: np.prod(1 + r) - 1, "sum": np.sum, "last": lambda r: r[-1]}
    for how, total in totals.items():
        expected = [
            np.nan if 17 <= row < 20 or row >= 36 else whole * total(returns[row + 1 : row + 4])
            for row in range(39)
        ]
        found = trailing(whole * returns, times, horizon=horizon, accumulate=how)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_default_states_warm_up_is_no_error_in_a_short_file_with_a_hole():
    frame = pl.DataFrame(
        {"time": np.r_[weekdays(30), weekdays(30, "2022-01-03")], "p": PRICES[:60]}
    )
    summary = Model(states={"price": "p"}, horizon=1).fit(frame, time="time").summary
    assert summary.rows_dropped > summary.rows_used > 0
