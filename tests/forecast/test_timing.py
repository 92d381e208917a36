"""When labels are known and which fold serves a time, with literal dates."""

from datetime import datetime
from unittest.mock import ANY

import numpy as np
import pytest

from lookalike import Model
from lookalike.errors import InvalidInputError
from tests.forecast.cases import FORWARD, day, days, fit, neighbors, predict, rows_of


def series(count):
    return {"time": days(count), "x": list(range(count)), "y": [10 * i for i in range(count)]}


def newest_usable(fitted, as_of):
    """The row with the largest x that a query as of that time can see."""
    return rows_of(fitted, [1e6], as_of=as_of)


def test_a_label_is_usable_from_the_instant_it_is_known():
    data = {"time": ["2020-01-31", "2020-02-29", "2020-03-31"], "x": [0, 1, 2], "y": [0, 1, 2]}
    fitted = fit(data, horizon="1mo", target_timing="forward", scaler="none")
    assert newest_usable(fitted, "2020-02-28T23:59:59.999999") == []
    assert newest_usable(fitted, "2020-02-29") == [0]
    assert newest_usable(fitted, "2020-03-30") == [0]
    assert newest_usable(fitted, "2020-03-31") == [1]


def test_a_window_leaves_out_its_first_instant_and_an_embargo_delays_both_ends():
    fitted = fit(series(30), window="3d", embargo="2d", k=3, scaler="none", **FORWARD)
    assert rows_of(fitted, [0], as_of=day(20)) == [15, 16, 17]
    assert rows_of(fitted, [0], k=4) == [26, 27, 28, 29]  # the last row's end is unknown


@pytest.mark.parametrize("horizon", [2, "2d"])
def test_a_trailing_target_is_read_from_the_later_row(horizon):
    spec = {"horizon": horizon, "target_timing": "trailing", "accumulate": "last"}
    fitted = fit(series(10), scaler="none", **spec)
    (near,) = neighbors(fitted, [[99]], day(6))[0]
    assert (near["row"], near["target"]) == (4, 60)
    assert fitted.summary.rows_unlabelled == 2


def test_a_trailing_span_that_rarely_lands_on_a_row_is_refused():
    with pytest.raises(InvalidInputError, match="number of rows"):
        fit(series(10), horizon="36h", target_timing="trailing")


@pytest.mark.parametrize(("gone", "known"), [([2, 3], 5), ([1, 3], None), ([3], None)])
def test_a_delisting_counts_on_along_the_clock_only_if_it_kept_it(gone, known):
    rows = [{"time": day(i), "entity": "stays", "x": 0, "y": 0} for i in range(9)]
    rows += [{"time": day(i), "entity": "gone", "x": i, "y": -i} for i in gone]
    fitted = fit(rows, horizon=2, target_timing="forward", scaler="none")
    seen = [i for i in range(20) if predict(fitted, [[3]], day(i))[0]["prediction"] == -3]
    assert min(seen, default=None) == known
    assert predict(fitted, [[3]])[0]["prediction"] == -3


def test_auto_cutoffs_come_when_rows_grow_by_a_tenth():
    results = predict(fit(series(30), **FORWARD), [[0]] * 29, days(30)[1:])
    cutoffs = sorted({result["cutoff"] for result in results})
    expected = [*range(1, 12), 13, 15, 17, 19, 21, 24, 27]
    assert cutoffs == [day(number).isoformat() + "Z" for number in expected]


@pytest.mark.parametrize(
    ("every", "as_of", "cutoff"),
    [
        ("1y", "2031-06-05", "2031-01-01T00:00:00Z"),
        ("3mo", "1970-06-30", "1970-04-01T00:00:00Z"),
        ("1mo", "1969-12-31", "1969-12-01T00:00:00Z"),
        ("1w", "1970-01-04", "1969-12-29T00:00:00Z"),
        ("5h", "1969-12-05", "1969-12-04T22:00:00Z"),
        ("1mo", "1969-11-30", None),
    ],
)
def test_calendar_cutoffs_are_period_starts(every, as_of, cutoff):
    (result,) = predict(fit(series(30), refit_every=every, **FORWARD), [[0]], as_of)
    assert result["cutoff"] == cutoff
    assert (result["prediction"] is None) == (cutoff is None)


def test_a_month_window_that_steps_back_at_a_months_end_still_finds_its_rows():
    times = [datetime(2021, 2, 28, 12), datetime(2021, 3, 1), datetime(2021, 3, 2, 12)]
    data = {"time": times, "end": times, "x": [0, 1, 2], "y": [0, 1, 2]}
    spec = {"label_time": "end", "window": "1mo", "refit_every": ["2021-03-29T23:00"]}
    fitted = fit(data, metric="mahalanobis", **spec)
    assert rows_of(fitted, [0], as_of="2021-03-30T01:00") == [0]


def test_too_few_rows_spoil_only_their_own_query():
    early, late = predict(fit(series(30), k=5, **FORWARD), [[0], [0]], [day(4), day(5)])
    assert early["prediction"] is early["quantiles"] is None
    assert "k=5 needs 5 usable rows, but there were 4" in early["reason"]
    assert (late["prediction"], late["reason"]) == (20, None)


def test_stored_states_are_predicted_as_of_their_own_time():
    fitted = fit(series(30), k=2, **FORWARD)
    (state,), (sent,) = predict(fitted, as_of=day(400)), predict(fitted, [[29]], day(29))
    assert state == sent | {"time": "1969-12-19T00:00:00Z", "entity": None, "note": ANY}
    assert "1969-12-19, 371 days before" in state["note"]


def test_a_lagged_outcome_may_be_a_feature():
    fitted = fit(series(9), features=["y"], lags={"y": 1}, **FORWARD)
    assert predict(fitted, [[30]])[0]["prediction"] == 40
    assert "no 'y'" in predict(fitted, as_of=day(0))[0]["reason"]


def test_a_label_time_copied_from_a_later_bars_open_is_known_at_its_close():
    opens = [f"2020-01-01 0{hour}:00" for hour in range(5)]
    bars = {"time": opens, "end": [*opens[2:], None, None], "x": [0] * 5, "y": [1, 3, 5, 7, 9]}
    model = Model(features=["x"], target="y", label_time="end", k=1, output="polars")
    model.fit({name: cells[:1] for name, cells in bars.items()}, time="time", known_after="1h")
    model.append({name: cells[1:] for name, cells in bars.items()})
    assert model.refit().rows()["end"].dt.hour().to_list() == [3, 4, 5, None, None]
    found = model.predict(np.zeros((2, 1)), as_of=["2020-01-01 02:59", "2020-01-01 03:00"])
    np.testing.assert_array_equal(found["prediction"], [np.nan, 1])
