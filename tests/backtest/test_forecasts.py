"""A backtest's rows: `predict` at every time, benchmarks from the past alone."""

import pickle
from datetime import UTC

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lookalike import forecast
from lookalike.backtest import chunks
from lookalike.errors import InvalidInputError
from lookalike.runtime.runner import CancelledError, LocalRunner
from tests import naive
from tests.backtest.runs import HORIZON, SERIES, run, series
from tests.forecast.cases import FEATURES, FORWARD, day, days, fit, panel, random_spec
from tests.forecast.test_no_look_ahead import known_by

GRID = {"k": [1, 2, 6], "weights": ["uniform", "distance"], "scaler": ["minmax", "quantile"]}


def random_case(seed):
    rng = np.random.default_rng(seed)
    rows, spec = panel(rng, 60), random_spec(rng)
    return rows, spec | {"max_distance": 3.0} if "max_distance" in spec else spec


@pytest.mark.parametrize("seed", range(30))
def test_rows_equal_predict_to_the_last_bit(seed):
    rows, spec = random_case(seed)
    fitted = fit(rows, **spec)
    done = run(fitted, start=day(0), grid=GRID if seed % 2 else None)
    times = sorted({row["time"] for row in rows})
    answers = pl.concat(
        forecast.predict(fitted, as_of=time).frame.filter(time=time.replace(tzinfo=UTC))
        for time in times
    )
    labels = {
        (row["time"].replace(tzinfo=UTC), row["entity"]): state["y"]
        for row, state in zip(rows, naive.states(rows, spec), strict=True)
    }
    expected = [
        answer
        for answer in answers.to_dicts()
        if answer["prediction"] is not None and labels[answer["time"], answer["entity"]] is not None
    ]
    assert done.result.rows == len(expected)
    assert done.result.rows + done.result.rows_unanswered + done.result.rows_unlabelled == len(rows)
    for row, answer in zip(done.rows.to_dicts(), expected, strict=True):
        answer |= {f"quantile_{key}": value for key, value in answer.get("quantiles", {}).items()}
        answer |= {f"probability_{key}": p for key, p in answer.get("probabilities", {}).items()}
        shared = row.keys() & answer.keys()
        assert shared > {"time", "entity", "prediction", "cutoff", "novelty", "effective_k"}
        assert {key: row[key] for key in shared} == {key: answer[key] for key in shared}
        label = labels[row["time"], row["entity"]]
        assert row["target"] == (
            label if isinstance(label, str) else pytest.approx(label, rel=1e-14)
        )


@pytest.mark.parametrize("seed", range(200, 230))
def test_no_forecast_benchmark_or_tuning_reads_the_future(seed):
    rows, spec = random_case(seed)
    time = day(100)
    # Rows up to `time` keep their outcomes, so that they are scored; those not yet known change.
    past = known_by(rows, spec, time)
    junk = {"y": 1e6, "kind": "r"}[spec["target"]]
    changed = [
        row | {spec["target"]: junk} if kept[spec["target"]] != row[spec["target"]] else row
        for row, kept in zip((row for row in rows if row["time"] <= time), past, strict=True)
    ]
    later = [row | {"a": 1e9, "y": -1e6, "kind": "p"} for row in rows if row["time"] > time]
    request = {"start": day(20), "end": time, "grid": GRID}
    whole, cut, replaced = (
        run(fit(data, **spec), **request).rows.drop(
            "target", "brier", "benchmark_brier", strict=False
        )
        for data in (rows, past, changed + later)
    )
    assert cut.height > 0
    for other in (cut, replaced):
        left, right = (
            a.join(b, on=["time", "entity"], how="semi", maintain_order="left")
            for a, b in ((whole, other), (other, whole))
        )
        assert left.height >= cut.height
        assert_frame_equal(left, right, check_exact=True)


@pytest.mark.parametrize("window", [None, 1500])
@pytest.mark.parametrize("holes", [False, True])
def test_folds_equal_a_pipeline_loop_and_so_does_least_squares(window, holes):
    frame, cutoffs = series(4000, signal=1), [700, 1500, 2900, 3600]
    frame = frame.with_columns(b=pl.col("b") + 1e6, twin=2 * pl.col("a"), flat=pl.lit(0.1))
    if holes:
        frame[list(range(3, 4000, 17)), "c"] = None
    features = [*FEATURES, "twin", "flat"]
    spec = SERIES | {"features": features, "pool": "fold", "missing": "median"}
    spec |= {"refit_every": list(map(day, cutoffs)), "window": window and f"{window}d"}
    rows = run(fit(frame, **spec), start=day(0)).rows
    x, y = frame[features].to_numpy(), frame["y"].to_numpy()
    for column, model in (
        ("prediction", KNeighborsRegressor(20)),
        ("least_squares", LinearRegression()),
    ):
        expected = []
        for start, stop in zip(cutoffs, [*cutoffs[1:], 4000], strict=True):
            end = start - HORIZON + 1
            known = slice(max(0, end - (window or end)), end)
            pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)
            expected += list(pipeline.fit(x[known], y[known]).predict(x[start:stop]))
        np.testing.assert_allclose(rows[column], expected, atol=1e-8)


def test_votes_equal_a_pipeline_loop():
    frame, spec = series(signal=3), {"target": "kind", "k": 21, "pool": "fold"}
    rows = run(fit(frame, **SERIES | spec, refit_every=[day(500)]), start=day(0)).rows
    x, y = frame[FEATURES].to_numpy(), frame["kind"].to_numpy()
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier(21)).fit(x[:496], y[:496])
    assert rows["prediction"].to_list() == list(pipeline.predict(x[500:]))
    np.testing.assert_allclose(rows["probability_up"], pipeline.predict_proba(x[500:])[:, 1])


@pytest.mark.parametrize("target", ["y", "kind"])
@pytest.mark.parametrize("within", [None, "entity"])
def test_the_naive_benchmarks_equal_a_loop(target, within):
    rows = panel(np.random.default_rng(3), 80)
    spec = {"features": FEATURES, "target": target, "label_time": "end", "within": within}
    for row in run(fit(rows, **spec, embargo="2d", k=2)).rows.to_dicts():
        now = row["time"].replace(tzinfo=None)
        known = [
            r for r in rows if r["end"] and (now - r["end"]).days >= 2 and r[target] is not None
        ]
        own = sorted((r["time"], r[target]) for r in known if r["entity"] == row["entity"])
        pool = [
            r[target]
            for r in known
            if None not in map(r.get, FEATURES) and (not within or r["entity"] == row["entity"])
        ]
        if target == "y":
            assert row["benchmark"] == pytest.approx(np.mean(pool), abs=1e-12)
        else:
            assert row["benchmark"] == max("pqr", key=pool.count)
            gaps = [pool.count(name) / len(pool) - (name == row["target"]) for name in "pqr"]
            assert row["benchmark_brier"] == pytest.approx(np.square(gaps).sum())
        assert row["persistence"] == (own[-1][1] if own else row["benchmark"])


class Elsewhere:
    """Rebuilds what is shared from its pickle, as another process would."""

    def map(self, function, shared, chunks):
        function, rebuild = pickle.loads(pickle.dumps((function, shared.rebuild)))
        value = rebuild()
        return (pickle.loads(pickle.dumps(function(value, chunk))) for chunk in chunks)


@pytest.mark.parametrize("target", ["y", "kind"])
def test_chunks_and_processes_change_nothing(target, monkeypatch):
    fitted = fit(series(400, 2), cutoff=day(380), **SERIES, target=target)
    expected, shares = run(fitted, grid=GRID, start=day(0)), []
    monkeypatch.setattr(chunks, "_MAX_KEPT", 1500)
    for runner in (LocalRunner(shares.append), Elsewhere()):
        done = run(fitted, runner, grid=GRID, start=day(0))
        assert done.result == expected.result
        assert_frame_equal(done.rows, expected.rows, check_exact=True)
    assert len(shares) > 10
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_cancelling_stops_at_the_next_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_KEPT", 1500)
    shares = []
    with pytest.raises(CancelledError):
        run(fit(series(), **SERIES), LocalRunner(shares.append, lambda: len(shares) == 2))
    assert len(shares) == 2


@pytest.mark.parametrize(("length", "k", "first"), [(900, 5, 93), (900, 30, 154), (100, 30, 51)])
def test_the_default_start_waits_for_a_tenth_of_the_rows_and_five_k(length, k, first):
    result = run(fit(series(length), **SERIES | {"k": k})).result
    assert result.start == day(first).replace(tzinfo=UTC)
    assert (result.rows, result.rows_unanswered) == (length - first, 0)


@pytest.mark.parametrize(
    ("spec", "asked", "message"),
    [
        ({}, {"start": day(50)}, "such rows run from 1969-11-20"),
        ({}, {"end": day(1)}, r"`start` \(by default"),
        ({"k": 30}, {}, "lower k"),
        ({"k": 20}, {"start": day(0), "end": day(9)}, "needs 20 usable rows, but there were 9"),
        ({"max_distance": 0}, {}, "within max_distance"),
        ({}, {"grid": {"k": [1, 31]}}, "k=31 needs 31 labelled rows"),
        ({}, {"grid": {"features": [["z"]]}}, "no column 'z'"),
        ({}, {"grid": {"features": [["y"]]}}, "would look ahead"),
        ({}, {"grid": {"metric": ["matrix"]}}, "give both"),
        ({"matrix": [[1]]}, {"grid": {"features": [["w"]]}}, "own features"),
    ],
)
def test_refusals_name_the_cause(spec, asked, message):
    data = {"time": days(30), "x": range(30), "w": range(30), "y": range(30)}
    fitted = fit(data, **FORWARD, **spec)
    with pytest.raises(InvalidInputError, match=message):
        run(fitted, **asked)


def test_a_table_without_times_or_with_too_many_classes_is_refused():
    data = {"x": range(101), "y": range(101)}
    with pytest.raises(InvalidInputError, match="no time column"):
        run(fit(data))
    with pytest.raises(InvalidInputError, match="at most 100 classes"):
        run(fit(data | {"time": days(101)}, task="classification", **FORWARD))
