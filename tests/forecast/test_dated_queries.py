"""Queries that carry times get the backtest's answers."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lookalike import Model
from lookalike.errors import InvalidInputError

KEYS = {"time": "time", "entity": "entity"}
STORED = {"features": ["a", "b"], "target": "y", "horizon": 1, "target_timing": "forward", "k": 3}
PRICED = {"states": {"price": "price"}, "horizon": 2}
SPECS = [
    STORED,
    STORED | {"lags": {"a": 2, "b": "3d"}, "within": "entity"},
    STORED | {"lags": {"a": 1}, "scaler": "rank"},
    PRICED | {"features": ["return_3", "a"], "lags": {"return_3": 1}, "k": 3},
    PRICED,
]


def panel(step=timedelta(days=1), entities=(7, 8, 9)):
    rng = np.random.default_rng(0)
    times = pl.DataFrame({"time": [datetime(2020, 1, 1) + n * step for n in range(90)]})
    frame = times.join(pl.DataFrame({"entity": entities}), how="cross")
    a, b, y, price = rng.normal(size=(4, frame.height))
    return frame.with_columns(a=a, b=b, y=y, price=np.exp(price / 100))


def assert_backtests(model, found, frame):
    tested = model.backtest(start="1900").rows.select("time", "entity", expected="prediction")
    keys = frame.select("time", pl.col("entity").cast(pl.String), found=pl.Series(found))
    both = keys.join(tested, on=["time", "entity"])
    assert both.height > len(found) / 2
    np.testing.assert_array_equal(both["found"], both["expected"])


@pytest.mark.parametrize("spec", SPECS)
def test_stored_rows_sent_again_get_the_backtests_answers(spec):
    frame = panel()
    model, some = Model(**spec).fit(frame, **KEYS), frame.sample(60, shuffle=True, seed=0)
    indexed = some.to_pandas().set_index("time")
    records = some.with_columns(pl.col("time").dt.to_string("iso")).to_dicts()
    for queries in (some, indexed, indexed.rename_axis(None), indexed.rename_axis("when")):
        assert_backtests(model, np.asarray(model.predict(queries)["prediction"]), some)
    assert_backtests(model, [one["prediction"] for one in model.predict(records)], some)


@pytest.mark.parametrize("spec", SPECS)
def test_later_rows_read_their_lags_and_ranks_from_each_other_too(spec):
    frame, split = panel(), datetime(2020, 3, 10)
    early, later = frame.filter(pl.col("time") <= split), frame.filter(pl.col("time") > split)
    spec = spec | {"method": "calibrated" if spec is PRICED else "plain"}
    spec |= {"k": 3, "refit_every": [datetime(2020, 3, 1)], "pool": "fold"}
    found = Model(**spec).fit(early, **KEYS).predict(later.drop("y"))["prediction"]
    assert_backtests(Model(**spec).fit(frame, **KEYS), found, later)


def test_a_row_is_its_own_neighbour_only_when_live_is_asked_for():
    frame = panel()
    model = Model(**STORED | {"k": 1}).fit(frame, **KEYS)
    assert model.predict(frame, as_of="live")["prediction"].equals(frame["y"])
    last = frame.select("time", "a", "b").tail(1).to_dicts()
    assert model.predict(last, as_of="live")[0]["prediction"] == frame["y"][-1]
    assert not (model.predict(frame)["prediction"] == frame["y"]).any()
    assert model.predict(frame.to_pandas().set_index("time").iloc[-1])["cutoff"].notna().all()


@pytest.mark.parametrize("options", [{"timezone": "Asia/Tokyo"}, {"known_after": "1h"}])
def test_times_are_read_as_the_datasets_were(options):
    frame = panel(timedelta(hours=1))
    model = Model(**STORED, lags={"a": 1}).fit(frame, **KEYS, **options)
    stored = model.rows()
    tested = model.backtest(start="1900").rows["prediction"]
    for queries in (frame, stored):
        found = model.predict(queries)["prediction"].drop_nulls()
        assert found.head(len(tested)).to_list() == tested.to_list()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda frame: frame.drop("entity"), "have no 'entity'"),
        (lambda frame: frame.drop("a"), "have no 'a'"),
        (lambda frame: pl.concat([frame, frame[:1]]), "Several queries have the time"),
        (lambda frame: frame.with_columns(pl.col("time").shift()), "Query 0 has no 'time'"),
        (lambda frame: frame.with_columns(a=pl.lit("x")), "'a' must be of the stored type"),
    ],
)
def test_rows_that_cannot_be_placed_are_refused(change, said):
    with pytest.raises(InvalidInputError, match=said):
        Model(**SPECS[1]).fit(panel(), **KEYS).predict(change(panel().tail(6)))


def test_a_changed_row_is_ranked_in_place_of_the_stored_one():
    frame = panel()
    model = Model(**STORED | {"scaler": "rank"}).fit(frame, **KEYS)
    rounded = frame.tail(30).with_columns(pl.col("a", "b").round(12))
    assert_backtests(model, model.predict(rounded)["prediction"], rounded)


def test_a_series_of_prices_is_a_row_for_each_of_its_times():
    prices = panel(entities=[7]).to_pandas().set_index("time")["price"]
    model = Model(**PRICED).fit(prices)
    assert model.predict(prices[-3:]).equals(model.predict(prices[-3:].to_frame()))
