"""Backtests with joins, against a loop that rebuilds the table as of each date."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import Model, Peers
from lookalike.errors import InvalidInputError

START, KEYS = date(2019, 1, 7), {"time": "time", "entity": "entity"}
LABELS = {"target": "y", "horizon": 1, "target_timing": "forward", "k": 3, "missing": "drop"}
MAX_AGE, DELAY = 50, 3


def after(days):
    return START + timedelta(days=int(days))


def releases(rng, name, entities):
    """Late, revised and out-of-order releases for periods of 30 days, several on one day."""
    rows = {}
    for entity in entities:
        for period in range(0, 360, 30):
            for wait in rng.choice([5, 10, 20, 40, 70], rng.integers(1, 4)):
                key = {"time": after(period + wait), "period": after(period)}
                key |= {"entity": entity} if entity else {}
                rows[*key.values()] = key | {name: rng.normal()}
    return [list(rows.values())[place] for place in rng.permutation(len(rows))]


def known(rows, name, time, lag, delay):
    """The value at `time`, and when it was published."""
    if isinstance(lag, str):
        time, lag = time - timedelta(days=int(lag[:-1])), 0
    seen = [row | {"time": row["time"] + timedelta(days=delay)} for row in rows]
    seen = sorted((row for row in seen if row["time"] <= time), key=lambda row: row["time"])
    by_period = [row for _, row in sorted({row["period"]: row for row in seen}.items())]
    if len(by_period) <= lag or (time - by_period[-1]["time"]).days > MAX_AGE:
        return None, None
    return by_period[-1 - lag][name], by_period[-1 - lag]["time"]


def case(seed):
    rng = np.random.default_rng(seed)
    bars = [
        {"time": after(day), "entity": entity, "y": rng.normal(0, 0.01)}
        for day in range(0, 400, 7)
        for entity in "abcd"
    ]
    tables = {"book": releases(rng, "book", "abcd"), "cpi": releases(rng, "cpi", [None])}
    lags = {name: [0, 1, 2, "45d"][rng.integers(4)] for name in tables}
    return bars, tables, lags


def joins(tables, until=date.max):
    return {
        name: {
            "data": pl.DataFrame([row for row in rows if row["time"] <= until]),
            **{key: key for key in ("time", "period", "entity") if key in rows[0]},
            "max_age": f"{MAX_AGE}d",
            **({"delay": f"{DELAY}d"} if name == "cpi" else {}),
        }
        for name, rows in tables.items()
    }


def rebuilt(bars, tables, lags):
    out = []
    for bar in bars:
        for name, rows in tables.items():
            own = [row for row in rows if row.get("entity", bar["entity"]) == bar["entity"]]
            value, time = known(own, name, bar["time"], lags[name], DELAY * (name == "cpi"))
            bar = bar | {name: value, f"published_{name}": time}
        out.append(bar)
    return pl.DataFrame(out, infer_schema_length=None)


@pytest.mark.parametrize("seed", range(8))
def test_backtests_equal_the_rebuilt_tables_and_later_releases_change_nothing(seed):
    bars, tables, lags = case(seed)
    frame, flat = pl.DataFrame(bars), rebuilt(bars, tables, lags)
    spec = LABELS | {"features": ["book", "cpi"], "scaler": ["standard", "rank"][seed % 2]}
    model = Model(**spec, lags=lags).fit(frame, joins=joins(tables), **KEYS)
    rows = model.backtest().rows
    assert_frame_equal(rows, Model(**spec).fit(flat, **KEYS).backtest().rows, check_exact=True)

    time = rows["time"][len(rows) // 2]
    past = frame.filter(pl.col("time") <= time)
    short = Model(**spec, lags=lags).fit(past, joins=joins(tables, time), **KEYS)
    near = model.neighbors(as_of=time)
    assert_frame_equal(short.neighbors(as_of=time), near, check_exact=True)

    near, published = near.drop_nulls("row"), ["published_book", "published_cpi"]
    assert_frame_equal(near[published], flat[near["row"]][published])
    sent = model.predict(rows.select("time", "entity"))
    assert sent["prediction"].equals(rows["prediction"])


@pytest.mark.parametrize("seed", range(3))
def test_peer_studies_equal_those_of_the_rebuilt_table(seed):
    bars, tables, lags = case(seed)
    spec = {"features": ["book", "cpi"], "returns": "y", "returns_timing": "trailing", "k": 2}
    joined = Peers(**spec, window=8, lags=lags).fit(pl.DataFrame(bars), joins=joins(tables), **KEYS)
    flat = Peers(**spec, window=8).fit(rebuilt(bars, tables, lags), **KEYS)
    assert_frame_equal(*(peers.study(step=4, horizon=4).rows for peers in (joined, flat)))


def test_a_grid_may_try_other_joined_columns():
    bars, tables, _ = case(0)
    model = Model(**LABELS, features=["book"], lags={"book": 1})
    model.fit(pl.DataFrame(bars), joins=joins(tables), **KEYS)
    result = model.backtest(grid={"features": [["Book"], ["Book", "cpi"]]}).result
    assert sorted(one.features for one in result.candidates) == [["book"], ["book", "cpi"]]
    assert result.best_spec.lags == {"book": 1}


def test_releases_are_neither_a_dataset_to_fit_nor_a_target():
    bars, tables, _ = case(0)
    with pytest.raises(InvalidInputError, match="name it in the `joins`"):
        Model(**LABELS, features=["cpi"]).fit(tables["cpi"], time="time", period="period")
    spec = LABELS | {"features": ["cpi"], "target": "cpi", "target_timing": "trailing"}
    with pytest.raises(InvalidInputError, match="is a joined column"):
        Model(**spec).fit(pl.DataFrame(bars), joins=joins(tables), **KEYS)
