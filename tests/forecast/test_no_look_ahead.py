"""Nothing after t changes an answer as of t, to the last bit."""

import numpy as np
import polars as pl
import pytest

from lookalike import forecast
from lookalike.errors import InvalidInputError
from tests import naive
from tests.forecast.cases import (
    FEATURES,
    FORWARD,
    day,
    days,
    fit,
    neighbors,
    panel,
    predict,
    random_queries,
    random_spec,
    rows_of,
)


def answers(fitted, queries, time):
    listed = [*neighbors(fitted, queries, time), *neighbors(fitted, as_of=time)]
    unnumbered = [[neighbor | {"row": None} for neighbor in near] for near in listed]
    return predict(fitted, queries, time), predict(fitted, as_of=time), unnumbered


def known_by(rows, spec, time):
    """The rows up to `time`, without the labels known after it."""
    past = []
    for row, state in zip(rows, naive.states(rows, spec), strict=True):
        late = state["known"] is None or state["known"] > time
        if row["time"] <= time:
            blank = late and spec.get("target_timing") != "trailing"
            past.append(row | {spec["target"]: None, "end": None} if blank else row)
    return past


@pytest.mark.parametrize("seed", range(80))
def test_the_future_can_be_cut_off_or_replaced(seed):
    rng = np.random.default_rng(1000 + seed)
    rows, spec, time = panel(rng), random_spec(rng), day(rng.integers(60, 80))
    queries, past = random_queries(rng, spec, 3), known_by(rows, spec, time)
    # An entity that had left stays away: its return would lengthen labels that were over by then.
    staying = sorted({row["entity"] for row in rows if row["time"] > time})
    other = [
        row | {"a": 1e12, "c": None, "kind": "new", "sector": "new", "y": -1e12}
        for row in panel(rng, 60, ["0", "zz", *staying[1:]])
        if row["time"] > time
    ]
    expected = answers(fit(rows, **spec), queries, time)
    assert answers(fit(past, **spec), queries, time) == expected
    assert answers(fit(other + past[::-1], **spec), queries, time) == expected
    assert answers(fit(rows, cutoff=time, **spec), queries, time) == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_cutoff_is_the_same_as_cutting_the_data(seed):
    rng = np.random.default_rng(seed)
    rows, spec, time = panel(rng), random_spec(rng), day(70)
    queries = random_queries(rng, spec, 3)
    cut, short = fit(rows, cutoff=time, **spec), fit(known_by(rows, spec, time), **spec)
    assert cut.summary == short.summary
    assert answers(cut, queries, None) == answers(short, queries, None)


@pytest.mark.parametrize("target", ["forward_return", "forward_volatility", "forward_direction"])
@pytest.mark.parametrize("seed", range(4))
def test_market_states_need_no_later_bar(seed, target):
    rows, time = panel(np.random.default_rng(seed), 120), day(150)
    features = ["return_3", "volatility_4", "drawdown_5", "liquidity_1"]
    spec = {
        "states": {"price": "price", "volume": "volume", "jumps": "ignore"},
        "horizon": 3,
        "k": 5,
    }
    spec |= {"features": features, "target": target}
    past = [row for row in rows if row["time"] <= time]
    expected = answers(fit(rows, **spec), [[0, 1, 0, 0]], time)
    assert expected[0][0]["prediction"] is not None
    assert answers(fit(past, **spec), [[0, 1, 0, 0]], time) == expected


@pytest.mark.parametrize("scaler", ["standard", "robust"])
@pytest.mark.parametrize("window", [None, "1300d"])
def test_later_holes_do_not_change_the_rounding_of_long_folds(scaler, window):
    rng = np.random.default_rng(0)
    cells = dict(zip([*FEATURES, "y"], 1e9 + rng.normal(size=(4, 4000)), strict=True))
    frame = pl.DataFrame({"time": days(4000), **cells})
    frame[3900, "a"] = None
    spec = {"features": FEATURES, "k": 7, "missing": "median", "shrinkage": 0.5, **FORWARD}
    spec |= {"scaler": scaler, "window": window}
    queries, as_of = 1e9 + rng.normal(size=(40, 3)), [day(n) for n in rng.integers(9, 3500, 40)]
    queries[::5, 1] = np.nan
    full, short = (
        forecast.predict(fit(rows, **spec), queries, as_of).json() for rows in (frame, frame[:3501])
    )
    assert full == short


def test_a_row_is_never_its_own_neighbour():
    data = {"time": days(3), "end": days(3), "x": [0, 1, 2], "y": [0, 1, 2]}
    assert rows_of(fit(data, label_time="end", scaler="none"), [2], as_of=day(2)) == [1]


@pytest.mark.parametrize(
    "spec",
    [
        {"features": ["y"], **FORWARD},
        {"features": ["y"], "horizon": 2, "target_timing": "forward", "lags": {"y": 1}},
        {"features": ["y"], "label_time": "time"},
        {"features": ["forward_volatility"], "states": {"price": "x"}, "horizon": 1},
        {"within": "y", **FORWARD},
    ],
)
def test_an_outcome_cannot_be_read_before_it_is_known(spec):
    with pytest.raises(InvalidInputError, match="would look ahead"):
        fit({"time": days(5), "x": [1, 2, 3, 4, 5], "y": [1, 2, 3, 4, 5]}, **spec)
