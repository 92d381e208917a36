"""A grid's candidates, the tuned score and the winning spec."""

import numpy as np
import polars as pl
import pytest

from lookalike.backtest import walk
from lookalike.errors import InvalidInputError
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.models import RefitRequest
from lookalike.specs.validation import parse
from tests.backtest.runs import HORIZON, SERIES, run, series
from tests.forecast.cases import day, fit

START = day(150)
GRID = {
    "k": [3, 40],
    "weights": ["uniform", "distance"],
    "metric": ["euclidean", "cosine"],
    "features": [["A", "b"], ["b", "c"]],
}


@pytest.mark.parametrize(
    "spec",
    [
        {"lags": {"b": 2, "c": 1}, "feature_weights": [2, 1, 0.5], "shrinkage": 0.2, "spacing": 1},
        {"aggregation": "median"},
        {"target": "kind"},
    ],
)
def test_candidates_and_tuning_equal_separate_backtests(spec):
    frame, spec = series(500, signal=1.5), SERIES | spec
    done, plain = (run(fit(frame, **spec), start=START, grid=grid) for grid in (GRID, None))
    assert done.result.r2_os == plain.result.r2_os
    assert len(done.result.candidates) == 16
    forecasts, losses = [], []
    for one in done.result.candidates:
        changes = one.model_dump(include={"k", "weights", "metric", "features"})
        for name in {"lags", "feature_weights"} & spec.keys():
            named = spec[name] if name == "lags" else dict(zip("abc", spec[name], strict=True))
            changes[name] = {key: value for key, value in named.items() if key in one.features}
        alone = run(fit(frame, **spec | changes), start=START)
        assert one.r2_os == pytest.approx(alone.result.r2_os["mean"], abs=1e-12)
        rows = alone.rows
        forecasts.append(rows["prediction"])
        losses.append(
            rows["brier"] if "brier" in rows else (rows["prediction"] - rows["target"]) ** 2
        )
    known_at, losses = plain.rows["time"].dt.offset_by(f"{HORIZON}d"), np.array(losses)
    expected = []
    for i, cutoff in enumerate(plain.rows["cutoff"]):
        known = (known_at <= cutoff).to_numpy()
        best = forecasts[losses[:, known].sum(axis=1).argmin()]
        expected.append((best if known.any() else plain.rows["prediction"])[i])
    assert done.rows["tuned"].to_list() == expected


def test_the_winning_spec_can_be_sent_to_refit():
    frame = series(signal=4)
    fitted = fit(frame, **SERIES, lags={"b": 1, "c": 1}, feature_weights={"c": 2})
    result = run(fitted, start=START, grid=GRID).result
    sent = parse(RefitRequest, result.best_spec.model_dump_json().encode())
    assert sent.apply(fitted.spec).model_dump() == result.best_spec.model_dump()
    again = run(fit(frame, **result.best_spec.model_dump()), start=START).result
    assert (again.features, again.spec.k) == (["a", "b"], 40)
    assert again.r2_os["mean"] == pytest.approx(result.candidates[0].r2_os)
    assert result.tuned.r2_os["mean"] > result.r2_os["mean"]


def test_every_k_and_weighting_shares_one_search(monkeypatch):
    searched, find = [], walk.forecast.find
    monkeypatch.setattr(walk.forecast, "find", lambda *a: searched.append(max(a[2:])) or find(*a))
    grid = {"k": [5, 70, 10], "weights": ["uniform", "distance"]}
    run(fit(series(), **SERIES), start=START, grid=grid)
    assert searched == [70]


def test_a_candidate_takes_the_benchmark_where_it_has_no_forecast():
    frame = series(300).with_columns(late=pl.when(pl.int_range(300) >= 120).then("a"))
    grid = {"k": [100], "features": [["late"]]}
    done = run(fit(frame, **SERIES, missing="drop"), start=day(100), grid=grid)
    assert done.result.candidates[0].answered == 76 / 200
    early = done.rows[30:124]
    assert early["tuned"].to_list() == early["benchmark"].to_list()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"grid": {"k": list(range(1, 502))}}, "501 candidates"),
        ({"grid": {"features": [["a"]] * 33}}, "33 combinations"),
        ({"grid": {"k": []}}, "at least 1"),
        ({"grid": {"window": ["1y"]}}, "no field 'grid.window'"),
        ({"start": "2020-01-02", "end": "2020-01-01"}, "swap them"),
    ],
)
def test_bad_requests_are_refused(fields, message):
    with pytest.raises(InvalidInputError, match=message):
        parse(BacktestRequest, fields)


@pytest.mark.parametrize("target", ["y", "kind"])
def test_later_rows_move_the_default_start_but_no_pick(target):
    frame, spec = series(600, signal=1), SERIES | {"target": target, "k": 3}
    grid = {"k": [1, 3, 9, 27]}
    whole, cut = (run(fit(data, **spec), grid=grid) for data in (frame, frame.head(200)))
    assert cut.result.start < whole.result.start
    shared = cut.rows.filter(pl.col("time") >= whole.result.start)
    assert shared["tuned"].to_list() == whole.rows["tuned"].head(shared.height).to_list()
    assert (shared["tuned"] != shared["prediction"]).any()
    own = next(one for one in whole.result.candidates if one.k == 3)
    assert own.r2_os == pytest.approx(whole.result.r2_os["mean"], abs=1e-12)
    assert own.answered == 1
