from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from lookalike import Model, frames
from lookalike.errors import InvalidInputError, NotFoundError

TIMED = {"features": ["x"], "target": "y", "horizon": 1, "target_timing": "forward", "k": 1}
VALUES = {"x": [1.0, 2.0, 3.0, 4.0], "y": [5.0, 6.0, 7.0, 8.0]}


def rows(data, **options):
    return Model(**TIMED, output="polars").fit(data, **options).rows()


def test_an_index_of_times_is_the_time_column_in_utc():
    index = pd.date_range("1960-01-01 16:00", periods=4, tz="America/New_York", name="Date")
    data = pd.DataFrame(VALUES, index)
    assert rows(data)["Date"][0] == datetime(1960, 1, 1, 21, tzinfo=UTC)
    assert list(data.columns) == ["x", "y"]


def test_an_index_of_times_is_never_taken_for_an_untimed_table():
    data = pd.DataFrame(VALUES, pd.date_range("2020-01-01", periods=4))
    with pytest.raises(InvalidInputError, match="horizon"):
        Model(features=["x"], target="y", k=1).fit(data)


def test_periods_are_known_when_they_end():
    data = pd.DataFrame(VALUES, pd.period_range("2020-01", periods=4, freq="M"))
    assert rows(data)["time"][1] == datetime(2020, 2, 29, tzinfo=UTC)


def test_a_level_beside_the_times_is_the_entity():
    index = pd.MultiIndex.from_product([["NA", "0700"], pd.date_range("2020-01-01", periods=2)])
    data = pd.DataFrame(VALUES, index)
    assert Model(**TIMED).fit(data).predict()["entity"].sort_values().tolist() == ["0700", "NA"]


def test_one_ticker_under_every_column_is_dropped():
    data = pd.DataFrame(VALUES, pd.date_range("2020-01-01", periods=4, name="Date"))
    data.columns = pd.MultiIndex.from_product([["x", "y"], ["SPY"]])
    assert rows(data).columns == ["Date", "x", "y"]


def test_a_row_taken_from_a_frame_can_be_appended():
    data = pd.DataFrame(VALUES, pd.date_range("2020-01-01", periods=4, name="Date"))
    model = Model(**TIMED, output="polars").fit(data[:3])
    model.append(data.iloc[3])
    assert model.rows().equals(rows(data))


def test_an_array_of_mixed_values_is_typed_by_column():
    mixed = np.array([[1.0, "a"], [2.0, "b"]], dtype=object)
    model = Model(features=["x0"], target="x1", k=1).fit(mixed)
    assert model.predict([[1.9]])[0]["prediction"] == "b"


def test_a_bare_array_takes_names_or_is_numbered():
    array = np.array([[0, 2], [2, 4], [10, 100]])
    assert frames.to_polars(array).columns == ["x0", "x1"]
    model = Model(features=["x"], target="y", k=2).fit(array, names="x, y")
    assert model.predict(np.array([[1]]))["prediction"].tolist() == [3]


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1, 2], "y": [1]},
        pd.DataFrame({"x": [1, "a"], "y": [1, 2]}),
        pd.DataFrame([[1, 2]], columns=["x", "x"]),
        np.zeros((2, 2, 2)),
        [{"x": object()}],
        [[1, 2], [3]],
        None,
    ],
)
def test_what_is_not_a_table_is_a_clear_error(data):
    with pytest.raises(InvalidInputError):
        rows(data)


def test_a_model_needs_fitting_first():
    with pytest.raises(NotFoundError, match="call fit"):
        Model(**TIMED).predict()


def test_arrays_may_be_nested_in_keywords():
    data = pd.DataFrame({"x": np.arange(30.0), "y": 1.0}, pd.date_range("2020-01-01", periods=30))
    model = Model(**TIMED, lags={"x": np.int64(1)}).fit(data)
    for ks in (np.array([1, 2]), [np.int64(1), np.int64(2)]):
        assert [one.k for one in model.backtest(grid={"k": ks}).result.candidates] == [1, 2]


def test_options_that_list_items_take_lists():
    model = Model(features=["x"], target="y", k=2)
    model.fit(np.array([[0, 2], [1, -99], [2, 4], [10, 100]]), names=["x", "y"], missing=[-99])
    assert model.predict(np.array([[1]]))["prediction"].tolist() == [3]
    with pytest.raises(InvalidInputError, match="comma"):
        model.fit(pd.DataFrame(VALUES), missing=["1,234"])


@pytest.mark.parametrize("ask", [Model.predict, Model.neighbors])
def test_an_empty_table_of_queries_gets_an_empty_answer(ask):
    data = pd.DataFrame(VALUES, pd.date_range("2020-01-01", periods=4))
    model = Model(**TIMED).fit(data)
    for as_of in (None, "2020-01-03", data.index[:0]):
        answer = ask(model, data.head(0), as_of=as_of)
        assert answer.empty
        assert list(answer.columns) == list(ask(model, data.head(1)).columns)
    assert len(ask(model, np.empty((0, 1)))) == 0
