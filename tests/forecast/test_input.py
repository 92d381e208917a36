"""The forms that queries may take, and the errors for bad specs and queries."""

from datetime import timedelta, timezone

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from lookalike import forecast
from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.specs.models import ModelSpec, RefitRequest
from tests.forecast.cases import FORWARD, day, days, fit, predict

PLAIN = {"a": [1, 2, 3, 4], "b": [5, 3, 8, 1], "y": [1, 2, 3, 4], "text": list("pqpq")}
PLAIN |= {"holes": [1, None, None, float("inf")], "huge": [1, 2, 3, 1e308]}
TIMED = PLAIN | {"time": days(4), "end": [day(3)] * 3 + [day(0)]}
AB = {"features": ["a", "b"]}


def test_every_form_of_query_gives_the_same_answer():
    fitted = fit(TIMED, **AB, **FORWARD)
    rows, times = [[1, 5], [3, 8]] * 10, [day(3), day(2)] * 10
    expected = predict(fitted, rows, times)
    assert [result["prediction"] for result in expected[:2]] == [1, 1]
    frame = pl.DataFrame(rows, schema=["a", "b"], orient="row")
    east = [time.replace(tzinfo=timezone(timedelta(hours=5))) for time in times]
    for queries, as_of in [
        (np.array(rows, np.float32), np.array(times, "datetime64[ns]")),
        (np.asfortranarray(rows), [time.isoformat() for time in times]),
        (rows, np.array(times, "datetime64[s]")),
        (rows, np.array(times[:10] + east[10:], object)),
        ([{"B": b, "a": a} for a, b in rows], east),
        (frame.select("b", "a", other=pl.lit("z")), pl.Series(times)),
        (frame.with_columns(as_of=pl.Series(times).dt.date()), None),
        (frame.with_columns(as_of=pl.Series(times)).to_dicts(), None),
    ]:
        assert predict(fitted, queries, as_of) == expected


@pytest.mark.parametrize("target", ["y", "text"])
@pytest.mark.parametrize("ask", [forecast.predict, forecast.neighbors])
def test_the_frame_has_one_schema_whether_or_not_queries_are_answered(target, ask):
    fitted = fit(TIMED, target=target, **AB, **FORWARD)
    frames = [ask(fitted, *args).frame for args in ([[[1, 1]]], [[]], [[[1, 1]], day(0)])]
    assert pl.concat(frames)["reason"].is_null().to_list() == [True, False]


@pytest.mark.parametrize(
    ("data", "spec", "message"),
    [
        (PLAIN, {"features": ["aa"]}, "no column 'aa'"),
        (PLAIN, {"features": ["a", "A"]}, "listed twice"),
        (PLAIN, {"features": ["text"]}, "feature must be a number"),
        (PLAIN, {"features": ["a", "holes"]}, r"3 of 4 labelled rows \('holes' in 3\)"),
        (PLAIN, {"features": ["huge"]}, "'huge' holds 1e.308"),
        (PLAIN, {"target": "huge"}, "'huge' holds 1e.308"),
        (PLAIN, {"target": "text", "task": "regression"}, "target must be a number"),
        (PLAIN, {"target": "text", "shrinkage": 0.5}, "apply to regression"),
        (PLAIN, {"k": 5}, "k=5 needs 5 labelled rows, but the dataset has 4; lower k"),
        (PLAIN, FORWARD, "`horizon` needs a dataset with a time column"),
        (PLAIN, {"scaler": "rank"}, "time and entity"),
        (PLAIN, {"feature_weights": [1]}, "each of the 2 features"),
        (PLAIN, {"feature_weights": {"y": 1}}, "names 'y', which is not a feature"),
        (PLAIN, {"matrix": [[1]]}, "2 by 2"),
        (PLAIN, {"matrix": [[1, 2], [2, 1]]}, "semi-definite"),
        (PLAIN, {"matrix": [[1, 1], [0, 1]]}, "symmetric"),
        (TIMED, {}, "must say when each label was known"),
        (TIMED, {"horizon": 1}, "give `target_timing`"),
        (TIMED, {"label_time": "end"}, "before the row's own time in 1 rows"),
        (TIMED, {"label_time": "a"}, "needs a column of times"),
        (
            TIMED,
            {"horizon": 9, "target_timing": "trailing", "accumulate": "last"},
            "4 have no known label",
        ),
        (TIMED, {"lags": {"c": 1}, **FORWARD}, "names 'c', which is not a feature"),
        (TIMED, {"states": {"price": "a"}, "horizon": "3d"}, "number of bars"),
        (
            TIMED | {"entity": list("pqpq")},
            {"cutoff": day(-1), "scaler": "rank", **FORWARD},
            "of 0 rows",
        ),
    ],
)
def test_a_bad_spec_names_its_fault(data, spec, message):
    with pytest.raises(InvalidInputError, match=message):
        fit(data, **(AB | spec))


def test_an_explicit_drop_may_lose_most_rows_and_counts_them():
    summary = fit(PLAIN, features=["a", "holes"], missing="drop").summary
    assert (summary.rows_used, summary.rows_dropped, summary.missing) == (1, 3, {"holes": 3})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"queries": [[1, 2], [1, float("nan")]]}, "Query 1 has a missing or infinite 'b'"),
        ({"queries": [[float("inf"), 1]]}, "missing or infinite 'a'"),
        ({"queries": [{"a": 1}]}, "missing or infinite 'b'"),
        ({"queries": [{"a": 1, "b": 1, "c": 1}]}, "names 'c', which is not a feature"),
        ({"queries": [[1, 2], [1]]}, "Query 1 has 1 values"),
        ({"queries": [[1, "up"]]}, "'up' for 'b'"),
        ({"queries": [[1, [2]]]}, "for 'b'; send a number"),
        ({"queries": [[1, 10**400]]}, "for 'b'; send a number"),
        ({"queries": [[1, 1e308]]}, "'b' holds 1e.308"),
        ({"queries": [1, 2]}, "put a single query in a list"),
        ({"queries": np.zeros(2)}, "put a single query in a list"),
        ({"queries": pl.DataFrame({"a": [1]})}, "no column 'b'"),
        ({"queries": pl.DataFrame({"a": [1], "b": ["up"]})}, "'b' must be a number"),
        ({"queries": [[1, 2]], "k": 0}, "k must be a whole number"),
        ({"queries": [[1, 2]], "k": 5}, "k=5 needs 5 labelled rows"),
        ({"queries": [[1, 2]], "as_of": "soon"}, "not a time"),
        ({"queries": [[1, 2]], "as_of": [None]}, "not a time"),
        ({"queries": [[1, 2]], "as_of": np.array(["NaT"], "M8[us]")}, "empty `as_of`"),
        ({"queries": [[1, 2]], "as_of": days(2)}, "2 times for 1 queries"),
        ({"queries": [{"a": 1, "b": 2, "as_of": day(1)}], "as_of": day(1)}, "give one"),
        ({"as_of": days(2)}, "give one time"),
        ({"as_of": day(-1)}, "the first is at 1969-11-20"),
    ],
)
def test_a_bad_query_names_its_fault(arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        predict(fit(TIMED, **AB, **FORWARD), **arguments)


@pytest.mark.parametrize("arguments", [{}, {"queries": [[1, 2]], "as_of": day(1)}])
def test_an_untimed_table_has_no_as_of_and_no_latest_state(arguments):
    with pytest.raises(InvalidInputError, match="time column"):
        predict(fit(PLAIN, **AB), **arguments)


def test_within_needs_the_querys_group_and_an_unknown_one_has_no_rows():
    fitted = fit(PLAIN, within="TEXT", **AB)
    with pytest.raises(InvalidInputError, match="each query needs that value"):
        predict(fitted, [[1, 5]])
    known, unknown = predict(fitted, [{"a": 1, "b": 5, "text": group} for group in "qz"])
    assert (known["prediction"], unknown["prediction"]) == (2, None)


def test_a_huge_k_as_of_a_time_is_a_reason_but_a_huge_list_is_refused():
    fitted = fit(TIMED, **AB, **FORWARD)
    assert "there were 3" in predict(fitted, k=10**6)[0]["reason"]
    with pytest.raises(TooLargeError, match="fewer queries"):
        forecast.neighbors(fitted, np.zeros((21, 2)), day(3), 10**6)


@pytest.mark.parametrize(
    "fields",
    [
        {"target": None},
        {"horizon": 1, "label_time": "end"},
        {"horizon": "0d"},
        {"metric": "matrix"},
        {"metric": "cosine", "matrix": [[1]]},
        {"refit_every": "1mo1d"},
        {"lags": {"a": -1}},
        {"k": True},
        {"neighbours": 3},
    ],
)
def test_a_spec_refuses_contradictions(fields):
    with pytest.raises(ValidationError):
        ModelSpec(**({"features": ["a"], "target": "y"} | fields))


def test_a_refit_replaces_only_what_it_sends():
    spec = ModelSpec(features=["a"], target="y", k=3, window="1y", matrix=[[1]], label_time="end")
    spec = ModelSpec.model_validate_json(spec.model_dump_json())
    changed = RefitRequest(window=None, metric="cosine", horizon="5d", cutoff="2020-01").apply(spec)
    assert changed == ModelSpec(features=["a"], target="y", k=3, metric="cosine", horizon="5d")
    with pytest.raises(InvalidInputError, match="`features` and `target`"):
        RefitRequest(features=None).apply(spec)


@pytest.mark.parametrize(
    ("classes", "spelt"),
    [([-1, 1, 1, None], "-1"), ([0.5, 1, 1, 1], "0.5"), ([-0.0, 0, 1, 1], "0")],
)
def test_a_numeric_class_is_spelt_as_its_probabilitys_key(classes, spelt):
    fitted = fit({"a": [1, 2, 3, 4], "y": classes}, features=["a"], task="classification", k=1)
    [result] = predict(fitted, [[1]])
    assert str(result["prediction"]) == spelt
    assert result["probabilities"] == {spelt: 1}
