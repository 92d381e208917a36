"""Several targets and horizons from one search, and further columns beside the neighbours."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lookalike import Model
from lookalike.errors import InvalidInputError
from lookalike.search import Index
from tests.forecast.test_calibrated import bars, model

TARGETS, HORIZONS = ["stocks", "bonds", "gold"], [1, 3, 12]
MACRO = {
    "features": ["a", "b"],
    "target": TARGETS,
    "horizon": HORIZONS,
    "target_timing": "trailing",
    "accumulate": "sum",
}
PRICES = {
    "states": {"price": "close"},
    "target": ["forward_return", "forward_volatility"],
    "horizon": [1, 5, 10],
}


def months(count=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 5)), columns=["a", "b", *TARGETS])
    frame["stocks"] += 2 * frame["a"].shift(1).fillna(0)
    frame["regime"] = np.where(frame["a"] > 0, "boom", "bust")
    frame["time"] = pd.date_range("1980-01-31", periods=count, freq="ME")
    return pl.from_pandas(frame)


def test_each_outcome_is_the_mean_over_one_set_of_rows_whose_labels_had_all_ended():
    frame, now = months(), 300
    fitted = model(frame, **MACRO, k=7, scaler="none")
    points = frame["a", "b"].to_numpy()
    nearest = np.argsort(np.square(points[: now - 11] - points[now]).sum(axis=1))[:7]
    expected = [
        (
            target,
            horizon,
            np.mean([frame[target][row + 1 : row + 1 + horizon].sum() for row in nearest]),
        )
        for target in TARGETS
        for horizon in HORIZONS
    ]
    answer = fitted.predict(as_of=frame["time"][now])
    assert answer["target", "horizon"].rows() == [one[:2] for one in expected]
    assert answer["prediction"].to_list() == pytest.approx([one[2] for one in expected])
    near = fitted.neighbors(as_of=frame["time"][now])
    assert near["row"].to_list() == nearest.tolist() * 9
    assert near["query"].unique().to_list() == [0]
    means = near.group_by("target_name", "horizon", maintain_order=True).agg(pl.mean("target"))
    assert means["target"].to_list() == pytest.approx([one[2] for one in expected])


@pytest.mark.parametrize(("frame", "spec"), [(months(), MACRO), (bars(400), PRICES)])
def test_calibrated_outcomes_see_no_future_and_a_backtest_is_predict(frame, spec):
    whole, now = model(frame, **spec), frame["time"][300]
    answer = whole.predict(as_of=now)
    assert model(frame[:301], **spec).predict().equals(answer)
    rows = whole.backtest().rows.filter(pl.col("time") == now)
    shared = ["horizon", "prediction", "quantile_0.1", "trust", "effective_k"]
    assert rows[shared].equals(answer[shared])
    assert rows["target_name"].to_list() == answer["target"].to_list()


@pytest.mark.parametrize("k", [None, 10])
def test_nine_outcomes_search_as_much_as_one(k, monkeypatch):
    searched, search = [], Index.search
    monkeypatch.setattr(Index, "search", lambda *a: searched.append(len(a[1])) or search(*a))
    model(months(), **MACRO, k=k).backtest()
    nine = sum(searched)
    model(months(), **MACRO | {"target": "gold", "horizon": 12}, k=k).backtest()
    assert 2 * nine == sum(searched)


def test_a_backtest_scores_each_outcome_and_its_report_shows_each():
    done = model(months(), **MACRO).backtest()
    each = {(one.target, one.spec.horizon): one for one in done.result.outcomes}
    rows = done.rows.filter(target_name="stocks", horizon=1)
    errors = [((rows[name] - rows["target"]) ** 2).sum() for name in ("prediction", "benchmark")]
    assert each["stocks", 1].r2_os["mean"] == pytest.approx(1 - errors[0] / errors[1])
    assert (each["stocks", 1].overlap, each["gold", 12].overlap) == (1, 12)
    assert "of 9 outcomes: stocks at 1" in done.result.verdict.headline
    assert "gold at 12" in done.report()


def test_a_server_gives_what_the_process_does(server):
    frame, queries = months(), pd.DataFrame({"a": [0.0, 1.0], "b": [1.0, 0.0]}, ["x", "y"])
    local = model(frame, **MACRO, k=5)
    server.client.upload("m", frame, time="time")
    server.client.fit("m", **MACRO, k=5)
    answer = server.client.predict("m", queries)
    pd.testing.assert_frame_equal(answer, local.predict(queries))
    assert list(answer.index) == ["x"] * 9 + ["y"] * 9
    lone = server.http.post("/v1/models/m/predict", json={"queries": [[0.0, 1.0]]}).json()
    assert [one["prediction"] for one in lone["results"]] == list(answer["prediction"][:9])
    asked = {"queries": [[0.0, 1.0]], "columns": ["regime", "time"]}
    first = server.http.post("/v1/models/m/neighbors", json=asked).json()["results"][0]
    assert first["neighbors"][0]["columns"]["time"] == first["neighbors"][0]["time"]
    assert (
        server.client.backtest("m").result.outcomes[8].r2_os
        == local.backtest().result.outcomes[8].r2_os
    )


def test_a_list_of_one_is_that_one():
    single = MACRO | {"target": "gold", "horizon": 3}
    listed = model(months(), **single | {"target": ["gold"], "horizon": [3]}).predict()
    assert listed.equals(model(months(), **single).predict())
    assert "horizon" not in listed.columns


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": [1, 1]}, "listed twice"),
        ({"horizon": list(range(1, 30))}, "at most 64 outcomes"),
        ({"target": ["gold", "regime"], "accumulate": "last"}, "different kinds"),
        (
            {"features": ["bonds"], "target_timing": "forward", "accumulate": None, "horizon": 1},
            "look ahead",
        ),
        ({"target_timing": "forward", "accumulate": None}, "holds one outcome"),
    ],
)
def test_outcomes_that_cannot_go_together_are_refused(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        Model(**MACRO | changes).fit(months(), time="time")


def test_neighbors_bring_stored_and_derived_columns_but_no_later_outcome():
    frame = bars(600).with_columns(weight=pl.int_range(600) * 1.0)
    fitted = model(frame, states={"price": "close"}, horizon=5, k=6)
    near = fitted.neighbors(columns=["Close", "return_3", "weight"])
    rows = near["row"].to_numpy()
    assert near["close"].to_list() == frame["close"][rows].to_list()
    np.testing.assert_allclose(
        near["return_3"], frame["close"][rows] / frame["close"][rows - 3] - 1
    )
    assert near["column_weight"].to_list() == rows.tolist()
    with pytest.raises(InvalidInputError, match="look ahead"):
        fitted.neighbors(columns=["forward_volatility"])
