"""`path_N`, against stumpy's distance profile and against the same points as stored columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lookalike import Model, forecast
from lookalike.errors import InvalidInputError
from lookalike.forecast import path_search
from tests.forecast.cases import day, days, fit, neighbors, predict

SPEC = {"states": {"price": "price"}, "horizon": 3, "k": 7}


def walks(entities=3, bars=150):
    rng = np.random.default_rng(0)
    prices = 50 * np.exp(rng.normal(0, 0.02, (entities, bars)).cumsum(axis=1))
    return {
        "time": days(bars) * entities,
        "entity": np.arange(entities).repeat(bars).astype(str),
        "price": prices.ravel(),
        "x": rng.normal(5, 3, entities * bars),
    }


def listed(near):
    return [n["row"] for n in near], [n["distance"] for n in near]


def test_distances_are_those_of_stumpys_mass():
    """Pinned from stumpy 1.14.1, run on each entity's labelled log prices: it compiles slowly."""
    profile = [
        1.87051879,
        1.926808174,
        2.283170353,
        2.341635878,
        2.449088723,
        2.495982208,
        2.512365031,
    ]
    query = 7 * np.exp(np.sin(np.arange(20) / 5) / 10)
    fitted = fit(walks(), features=["path_20"], **SPEC)
    rows, distances = listed(neighbors(fitted, [{"path_20": query.tolist()}])[0])
    assert rows == [388, 389, 387, 132, 390, 240, 133]
    assert distances == pytest.approx(profile / np.sqrt(20), rel=1e-8)


def with_points(data, length, lag=0):
    logs, points = np.log(data["price"].reshape(3, -1)), np.full((3, 150, length), np.nan)
    for end in range(length + lag, 151):
        window = logs[:, end - lag - length : end - lag]
        points[:, end - 1] = (window - window.mean(1)[:, None]) / window.std(1)[:, None]
    return data | {f"p{length}_{j}": points[:, :, j].ravel() for j in range(length)}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "extra", [{}, {"metric": "manhattan"}, {"within": "entity", "window": "60d"}, {"spacing": 4}]
)
def test_paths_equal_their_points_as_columns(extra, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(path_search, "_MAX_BLOCK_CELLS", 700)
    data, power = with_points(with_points(walks(), 5, lag=2), 12), 1 if "metric" in extra else 0.5
    columns = [name for name in data if name[0] == "p" and name != "price"]
    spec = SPEC | extra | {"scaler": "none"}
    weights = [2 / 5**power] * 5 + [1 / 12**power] * 12
    plain = fit(data, features=[*columns, "x"], feature_weights=[*weights, 0.1], **spec)
    own = {"feature_weights": [2, 0.1, 1], "lags": {"path_5": 2}}
    shapes = fit(data, features=["path_5", "x", "path_12"], **own, **spec)
    for as_of in (day(5), day(16), day(70), None):
        pairs = zip(neighbors(shapes, as_of=as_of), neighbors(plain, as_of=as_of), strict=True)
        for (rows, distances), (expected, theirs) in (map(listed, pair) for pair in pairs):
            assert (rows, distances) == (expected, pytest.approx(theirs, rel=1e-10))
    assert len(rows) == 7


@pytest.mark.parametrize("scaler", ["standard", "quantile", "rank"])
def test_beside_a_feature_a_path_counts_as_one_and_is_not_scaled(scaler):
    data = walks()
    both, shape, other = (
        fit(data, features=features, missing="drop", scaler=scaler, **SPEC | {"k": 400})
        for features in (["x", "path_3"], ["path_3"], ["x"])
    )
    by_row = [dict(zip(*listed(neighbors(one)[0]), strict=True)) for one in (both, shape)]
    prices = data["price"][[147, 148, 149]]
    for row, distance in by_row[1].items():
        correlation = np.corrcoef(np.log(prices), np.log(data["price"][row - 2 : row + 1]))[0, 1]
        assert distance**2 == pytest.approx(2 * (1 - correlation), abs=1e-9)
    alone = dict(zip(*listed(neighbors(other)[0]), strict=True))
    for row in by_row[0].keys() & by_row[1].keys() & alone.keys():
        # The folds differ by each entity's first two rows.
        assert by_row[0][row] == pytest.approx(np.hypot(by_row[1][row], alone[row]), abs=0.05)


def test_a_sent_path_in_any_form_is_the_stored_one():
    data = walks(1)
    fitted, prices, x = fit(data, features=["path_4", "x"], **SPEC), data["price"], data["x"][99]
    cell, expected = prices[96:100].tolist(), neighbors(fitted, as_of=day(99))
    frame = pl.DataFrame({"X": [x], "Path_4": [cell]})
    for queries in ([{"x": x, "PATH_4": cell}], [[cell, x]], np.array([[*cell, x]]), frame):
        assert neighbors(fitted, queries, as_of=day(99)) == expected
    assert neighbors(fitted, [[cell, x]])[0][0]["distance"] == 0
    assert predict(fitted, []) == []


def test_a_model_takes_one_path_alone_or_a_frame_of_them():
    data = walks(1)
    model = Model(features=["path_4", "x"], **SPEC).fit(pl.DataFrame(data), time="time")
    query = {"path_4": data["price"][96:100], "x": data["x"][99]}
    assert model.neighbors(query)[0]["row"] == 99
    for frame in (pd.DataFrame([query]), pl.DataFrame({name: [query[name]] for name in query})):
        assert model.neighbors(frame)["row"][0] == 99


def test_dated_prices_continue_the_stored_paths():
    frame, spec = pl.DataFrame(walks()), SPEC | {"features": ["path_10"]}
    last = pl.col("time") == day(149)
    sent = neighbors(fit(frame.filter(~last), **spec), frame.filter(last))
    stored = neighbors(fit(frame, **spec), as_of=day(149))
    for ours, theirs in zip(sent, stored, strict=True):
        assert [n["distance"] for n in ours] == [n["distance"] for n in theirs]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "list of 4 positive prices"),
        ({"path_4": 1.0}, "list of 4 positive prices"),
        ({"path_4": [1, 2, 3]}, "list of 4 positive prices"),
        ({"path_4": [1, 2, 0, 3]}, "list of 4 positive prices"),
        ({"path_4": [1, None, "a", [3]]}, "list of 4 positive prices"),
        ({"path_4": [3, 3, 3, 3]}, "never move"),
        ([1, 2], "has 2 values"),
    ],
)
def test_a_bad_path_is_named(query, message):
    with pytest.raises(InvalidInputError, match=message):
        predict(fit(walks(1), features=["path_4"], **SPEC), [query])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"features": ["path_2"]}, "at least 3 bars"),
        ({"features": ["path_5000"]}, "at most 4,096"),
        ({"metric": "cosine"}, "'euclidean' or 'manhattan'"),
        ({"missing": "median"}, "no median"),
    ],
)
def test_settings_that_mean_nothing_for_a_path_are_refused(extra, message):
    with pytest.raises(InvalidInputError, match=message):
        fit(walks(1), **SPEC | {"features": ["path_4"]} | extra)


def test_flat_and_broken_windows_are_missing_and_a_stored_column_keeps_its_name():
    data = walks(1)
    data["price"][50:55], data["price"][100] = 40, 0
    assert fit(data, features=["path_4"], **SPEC).summary.missing == {"path_4": 3 + 2 + 3}
    renamed = fit(data | {"path_4": data["x"]}, features=["path_4"], **SPEC)
    assert neighbors(renamed) == neighbors(fit(data, features=["x"], **SPEC))


@pytest.mark.parametrize("k", [7, None])
def test_later_bars_change_no_forecast(k):
    frame, spec = pl.DataFrame(walks()), SPEC | {"features": ["path_10", "return_5"], "k": k}
    whole, cut = (fit(one, **spec) for one in (frame, frame.filter(pl.col("time") <= day(120))))
    answers = [forecast.predict(one, as_of=day(120)).frame for one in (whole, cut)]
    assert answers[0].equals(answers[1])
    assert answers[0]["prediction"].null_count() == 0
